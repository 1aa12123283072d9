//! The cache of packages' files. Each content has a folder that is named by its digest, and that holds:
//!
//! - `listing.json`, with each file's digest. The lock has the digest of this list.
//! - `omissions.txt`, on what the copy goes without.
//! - An empty file in `users/` for each package that has used it.
//! - The files themselves, in one folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use skillway::format::{Digest, SkillPath};
use skillway::internal::{ExportedFile, Snapshot};
use skillway::{GitSource, Mirrored};
use skillway_config::lock::Locked;
use skillway_config::package::{Package, Place};
use skillway_config::places::{Places, children, create_private};
use skillway_config::{Invocation, Refusal};

use super::fetch::{self, Fetcher};

const LISTING: &str = "listing.json";
const OMISSIONS: &str = "omissions.txt";

/// The copy of one package.
pub(crate) struct Copy {
    root: PathBuf,
    /// Each file's digest, and whether it is a program.
    pub files: BTreeMap<String, (String, bool)>,
    pub omissions: Vec<String>,
}

impl Copy {
    /// The copy of what `package` is locked at, if the cache has it.
    pub fn open(package: &Package, places: &Places) -> Option<Self> {
        let digest = package.locked.as_ref()?.digest.as_ref()?;
        let folder = places.package(digest);
        let listing = fs::read(folder.join(LISTING)).ok().filter(|bytes| Digest::of(bytes).to_string() == *digest)?;
        let omissions =
            fs::read_to_string(folder.join(OMISSIONS)).unwrap_or_default().lines().map(str::to_owned).collect();
        Some(Self { root: package.root(places)?, files: serde_json::from_slice(&listing).ok()?, omissions })
    }

    /// A file of it, if that is as it was locked.
    fn read(&self, path: &str) -> Option<ExportedFile> {
        let (digest, executable) = self.files.get(path)?;
        let bytes = fs::read(Some(self.root.join(path)).filter(|file| file.is_file())?).ok()?;
        (Digest::of(&bytes).hex() == *digest).then_some(ExportedFile { bytes, executable: *executable })
    }

    /// The files that are missing or changed, among those that `matter`.
    pub fn damaged(&self, matter: impl Fn(&str) -> bool + Sync) -> Vec<String> {
        self.files
            .par_iter()
            .map(|(path, _)| path)
            .filter(|path| matter(path) && self.read(path).is_none())
            .cloned()
            .collect()
    }

    pub fn snapshot(&self) -> Snapshot {
        let files = self.files.keys().filter_map(|path| Some((SkillPath::new(path).ok()?, self.read(path)?)));
        Snapshot { files: files.collect(), ..Snapshot::default() }
    }
}

fn user_mark(folder: &Path, package: &Package, places: &Places) -> PathBuf {
    folder.join("users").join(package.data(places).file_name().unwrap_or_default())
}

/// Makes the data folder of `package`, and notes that it uses its copy.
pub(crate) fn prepare(package: &Package, places: &Places) -> std::io::Result<()> {
    let Some(locked) = &package.locked else { return Ok(()) };
    if !locked.servers.is_empty() {
        create_private(&package.data(places))?;
    }
    let mark = locked.digest.as_ref().map(|digest| user_mark(&places.package(digest), package, places));
    mark.filter(|mark| !mark.exists())
        .map_or(Ok(()), |mark| ExportedFile { bytes: Vec::new(), executable: false }.write_new(&mark))
}

/// Keeps `snapshot`, which is what `package` is locked at. In a copy that is there already, only damaged files are replaced.
pub(crate) fn put(package: &Package, snapshot: &Snapshot, places: &Places) -> Result<()> {
    let write = || {
        let digest = package.locked.as_ref().and_then(|locked| locked.digest.as_ref());
        if let Some((digest, root)) = digest.zip(package.root(places)) {
            let folder = places.package(digest);
            create_private(&folder)?;
            let alone = fs::File::create(folder.join("lock"))?;
            alone.lock()?;
            let copy = Copy::open(package, places);
            let is_new = !root.exists();
            snapshot.files.par_iter().try_for_each(|(path, file)| {
                let target = root.join(path.as_str());
                if !is_new {
                    if copy.as_ref().is_some_and(|copy| copy.read(path.as_str()).is_some()) {
                        return Ok(());
                    }
                    _ = fs::remove_file(&target).or_else(|_| fs::remove_dir_all(&target));
                }
                file.write_new(&target)
            })?;
            fs::create_dir_all(root)?;
            fs::write(folder.join(OMISSIONS), snapshot.omissions.join("\n"))?;
            // This comes last, so a copy that was cut short does not count.
            fs::write(folder.join(LISTING), snapshot.listing())?;
        }
        prepare(package, places)
    };
    write().with_context(|| format!("cannot write to {}", places.packages().display()))
}

/// Fetches what `package` is locked at, verifies it, and keeps it.
pub(crate) async fn restore(package: &Package, places: &Places, fetcher: &Fetcher) -> Result<()> {
    let Some(locked) = package.locked.as_ref().filter(|locked| locked.digest.is_some()) else { return Ok(()) };
    let snapshot = fetch_locked(package, locked, fetcher).await?;
    if Some(Digest::of(snapshot.listing()).to_string()) != locked.digest {
        let left_out = snapshot.omissions.first().map(|omission| format!(" ({omission})")).unwrap_or_default();
        bail!(Refusal(format!(
            "its origin no longer has the content that the lock records{left_out}, so it is refused; run `skillway update {}` to review and accept the new content",
            package.name
        )));
    }
    let package = package.clone();
    let places = places.clone();
    tokio::task::spawn_blocking(move || put(&package, &snapshot, &places)).await?
}

async fn fetch_locked(package: &Package, locked: &Locked, fetcher: &Fetcher) -> Result<Arc<Snapshot>> {
    let (origin, subdir) = match (&package.place, &locked.git, &locked.url) {
        (_, Some(url), _) => {
            let mut git = GitSource::new(url);
            git.subdir.clone_from(&locked.subdir);
            (Mirrored::Git(git), None)
        }
        (_, _, Some(url)) | (Place::Url(url), ..) => {
            return Ok(Arc::new(fetch::unpack(&fetcher.download(url).await?)?));
        }
        (Place::Path(file), ..) => return Ok(Arc::new(fetch::unpack(&fetch::read_file(file)?)?)),
        (Place::Mirror(origin), ..) => (origin.clone(), locked.subdir.as_ref()),
        (Place::Registry { .. }, ..) => {
            bail!("the lock does not say where its files are; run `skillway update {}`", package.name)
        }
    };
    match (fetcher.mirror(&origin, locked.commit.as_deref()).await, &locked.tag) {
        (Ok(whole), _) => Ok(subdir.map_or(whole.clone(), |subdir| Arc::new(whole.below(subdir)))),
        (Err(_), Some(tag)) if fetcher.mirror(&origin, Some(tag)).await.is_ok() => bail!(moved_tag(package, tag)),
        (Err(error), _) => Err(error),
    }
}

pub(crate) fn moved_tag(package: &Package, tag: &str) -> Refusal {
    Refusal(format!(
        "its tag `{tag}` no longer leads to the commit that is locked, so it is refused; if you expect that, run `skillway update {} --rev {tag}`",
        package.name
    ))
}

/// Gets the files of `package` if the cache lacks them, without reading those that it has.
pub(crate) async fn restore_if_missing(package: &Package, invocation: &Invocation) -> Result<()> {
    let places = invocation.places()?;
    let listing =
        package.locked.as_ref().and_then(|locked| Some(places.package(locked.digest.as_ref()?).join(LISTING)));
    if listing.is_some_and(|listing| !listing.exists()) {
        let restored = restore(package, &places, &Fetcher::new(&invocation.environment)).await;
        restored.with_context(|| format!("the package `{}` cannot be fetched", package.name))?;
    }
    Ok(prepare(package, &places)?)
}

/// Deletes each copy that only `package` has used.
pub(crate) fn forget(package: &Package, places: &Places) -> std::io::Result<()> {
    for folder in children(&places.packages()) {
        if fs::remove_file(user_mark(&folder, package, places)).is_ok() && children(&folder.join("users")).is_empty() {
            fs::remove_dir_all(folder)?;
        }
    }
    Ok(())
}
