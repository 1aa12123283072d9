//! A repository, a site or an archive as it is at one moment, for whoever locks it.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::json;
use skillway_format::{Digest, Severity, SkillPath, clash};

use super::Mirrored;
use super::archive::Unpacker;
use super::git::{COMMIT, TAG};
use super::http::{Answer, Getter};
use super::site::SiteSource;
use super::store::{Fetched, Files, State, Store, Validators};
use crate::limits::{MAX_MIRROR_BYTES, MAX_MIRROR_FILES};
use crate::skill::files::ExportedFile;
use crate::sys::variables::Environment;
use crate::text::shorten;

/// Files in memory.
#[derive(Clone, Default)]
pub struct Snapshot {
    /// By their paths.
    pub files: BTreeMap<SkillPath, ExportedFile>,
    /// The commit that they are from.
    pub commit: Option<String>,
    /// The tag by which that was asked for, which should never move.
    pub tag: Option<String>,
    /// A sentence for each thing that is left out.
    pub omissions: Vec<String>,
}

impl Snapshot {
    /// The files of a `.zip` or a `.tar.gz`. It blocks.
    pub fn of_archive(bytes: &[u8]) -> Result<Self, String> {
        let (files, outside) = Unpacker::new(MAX_MIRROR_FILES, MAX_MIRROR_BYTES).compressed(bytes)?;
        if let Some(link) = outside.first() {
            return Err(format!("`{}` is a link that leads outside", shorten(link.as_str(), 200)));
        } else if let Some([a, b]) = clash(files.keys()) {
            return Err(format!(
                "its files `{}` and `{}` would clash on some file systems",
                shorten(a.as_str(), 200),
                shorten(b.as_str(), 200)
            ));
        }
        Ok(Self { files, ..Self::default() })
    }

    /// The files below `folder`.
    #[must_use]
    pub fn below(&self, folder: &str) -> Self {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let inner = self.files.iter().filter_map(|(path, file)| {
            Some((SkillPath::new(path.as_str().strip_prefix(&prefix)?).ok()?, file.clone()))
        });
        let omissions =
            self.omissions.iter().filter(|omission| omission.starts_with(&format!("`{prefix}"))).cloned().collect();
        Self { files: inner.collect(), commit: self.commit.clone(), tag: self.tag.clone(), omissions }
    }

    /// Each file's digest, and whether it is a program.
    pub fn listing(&self) -> String {
        let each = self
            .files
            .iter()
            .map(|(path, file)| (path.as_str(), json!([Digest::of(&file.bytes).hex(), file.executable])));
        each.collect::<serde_json::Value>().to_string()
    }
}

impl Mirrored {
    /// A repository is one item, whose files are at the top. A site has a folder for each.
    fn snapshot_of(
        &self,
        items: impl Iterator<Item = (String, Validators, Files)>,
        omissions: Vec<String>,
    ) -> Snapshot {
        let mut snapshot = Snapshot { omissions, ..Snapshot::default() };
        for (name, mut validators, files) in items {
            if let Self::Git(_) = self {
                snapshot =
                    Snapshot { files, commit: validators.remove(COMMIT), tag: validators.remove(TAG), ..snapshot };
            } else {
                snapshot.files.extend(
                    files
                        .into_iter()
                        .filter_map(|(path, file)| Some((SkillPath::new(&format!("{name}/{path}")).ok()?, file))),
                );
            }
        }
        snapshot
    }

    /// What the origin has now. A site's skill that is refused is among the omissions.
    #[doc(hidden)]
    pub async fn snapshot(&self, environment: &Environment) -> Result<Snapshot, String> {
        let nothing = State::default();
        let mut update = match self {
            Self::Git(git) => git.fetch(&nothing, environment).await?,
            Self::Site(site) => site.fetch(&nothing, &Store::new(Path::new("").into()), environment, true).await?,
        };
        let refused = update.faults.iter().filter(|fault| fault.severity == Severity::Error);
        update.omissions.extend(refused.map(|fault| fault.reason().to_owned()));
        let items = update.items.into_iter().filter_map(|(name, fetched)| match fetched {
            Fetched::New(validators, files) => Some((name, validators, files)),
            Fetched::Kept => None,
        });
        Ok(self.snapshot_of(items, update.omissions))
    }

    /// The copy that a [`MirrorSource`](super::MirrorSource) has made in `cache`, if it is whole. It blocks.
    #[doc(hidden)]
    pub fn copy(&self, cache: &Path) -> Option<Snapshot> {
        let store = self.store(cache);
        let state = Some(store.open()).filter(|state| state.is_whole && !state.items.is_empty())?;
        let items = state
            .items
            .iter()
            .map(|(name, item)| Some((name.clone(), item.validators.clone(), store.files(name, item)?)));
        let snapshot = self.snapshot_of(items.collect::<Option<Vec<_>>>()?.into_iter(), state.omissions);
        Some(snapshot).filter(|snapshot| snapshot.commit.is_some() || matches!(self, Self::Site(_)))
    }
}

/// The answer to a GET of `url`, under the rules for an HTTP source; `None` for the status 404 or 410.
pub async fn download(url: &str, max_bytes: u64, environment: &Environment) -> Result<Option<Vec<u8>>, String> {
    let site = SiteSource {
        max_response_bytes: max_bytes,
        timeout: std::time::Duration::from_secs(5 * 60),
        ..SiteSource::new(url)
    };
    let getter = Getter::new(&site, environment, true).await?;
    match getter.get(getter.base(), None).await? {
        Answer::Found(page) => Ok(Some(page.bytes)),
        Answer::Refused(404 | 410) | Answer::Unchanged => Ok(None),
        Answer::Refused(status) => Err(format!("{} answers with HTTP {status}", getter.shown(getter.base()))),
    }
}
