//! Getting an origin's files into memory.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
use skillway::format::SkillPath;
use skillway::internal::{ExportedFile, Snapshot, download, lock};
use skillway::{Environment, Mirrored};
use skillway_config::document::read_bounded;
use skillway_config::{Refusal, Skills, Unreachable, Usage};
use tokio::sync::OnceCell;

/// The limits of a bundle, and of a package in a local folder.
const MAX_BYTES: u64 = 256 * 1024 * 1024;
const MAX_FILES: usize = 100_000;

type Fetched = Arc<OnceCell<Result<Arc<Snapshot>, String>>>;

/// Fetches each repository once, however many packages are in it.
pub struct Fetcher {
    pub(crate) environment: Environment,
    fetched: Mutex<HashMap<String, Fetched>>,
}

impl Fetcher {
    pub fn new(environment: &Environment) -> Self {
        Self { environment: environment.clone(), fetched: Mutex::default() }
    }

    /// What `origin` has now, or at the revision `at`.
    pub(crate) async fn mirror(&self, origin: &Mirrored, at: Option<&str>) -> Result<Arc<Snapshot>> {
        let mut origin = origin.clone();
        match (&mut origin, at) {
            (Mirrored::Git(git), Some(at)) => git.rev = Some(at.to_owned()),
            (_, Some(_)) => bail!(Usage("a site has no revisions; leave the revision out (option --rev)".to_owned())),
            (_, None) => {}
        }
        let cell = lock(&self.fetched).entry(Skills::Mirror(origin.clone()).key()).or_default().clone();
        let fetched = cell.get_or_init(|| async { origin.snapshot(&self.environment).await.map(Arc::new) }).await;
        Ok(fetched.clone().map_err(Unreachable)?)
    }

    pub(crate) async fn download(&self, url: &str) -> Result<Vec<u8>> {
        let bytes = download(url, MAX_BYTES, &self.environment).await.map_err(Unreachable)?;
        Ok(bytes.ok_or_else(|| Unreachable("there is no such file at its address".to_owned()))?)
    }
}

pub(crate) fn read_file(path: &Path) -> Result<Vec<u8>> {
    Ok(read_bounded(path, MAX_BYTES)?.ok_or_else(|| Usage(format!("there is no {}", path.display())))?)
}

pub(crate) fn unpack(bundle: &[u8]) -> Result<Snapshot> {
    Ok(Snapshot::of_archive(bundle).map_err(|reason| Refusal(format!("the bundle is refused: {reason}")))?)
}

/// The files in `root`, without version control and dependencies. No link is followed.
pub(crate) fn read_folder(root: &Path) -> Result<Snapshot> {
    let is_own = |entry: &walkdir::DirEntry| {
        entry.depth() == 0
            || ![".git", "node_modules", ".venv", "__pycache__", "target"].iter().any(|name| entry.file_name() == *name)
    };
    let mut snapshot = Snapshot::default();
    let mut bytes_left = MAX_BYTES;
    for entry in walkdir::WalkDir::new(root).min_depth(1).into_iter().filter_entry(is_own) {
        let entry = entry.with_context(|| format!("cannot read {}", root.display()))?;
        let relative =
            entry.path().strip_prefix(root)?.iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/");
        let Ok(path) = SkillPath::new(&relative) else { continue };
        if entry.file_type().is_symlink() {
            snapshot
                .omissions
                .push(format!("`{path}` is a link, which Skillway does not follow to find skills or servers"));
        } else if entry.file_type().is_file() {
            let Some(left) =
                bytes_left.checked_sub(entry.metadata()?.len()).filter(|_| snapshot.files.len() < MAX_FILES)
            else {
                bail!(Usage(format!(
                    "{} has more than {MAX_FILES} files or {MAX_BYTES} bytes; name the package's own folder",
                    root.display()
                )));
            };
            bytes_left = left;
            snapshot.files.insert(path, ExportedFile { bytes: read_file(entry.path())?, executable: false });
        }
    }
    Ok(snapshot)
}
