//! The copies of one file from before and after a run of `setup`, and the proof that they are whole.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use serde::{Deserialize, Serialize};
use skillway::format::Digest;
use skillway::internal::write_atomically;
use skillway_config::document::{Document, members};
use skillway_config::places::create_private;

/// What the journal says of a file that a run wrote.
#[derive(Serialize, Deserialize)]
pub(super) struct JournalEntry {
    pub path: PathBuf,
    /// The names of its copies. There is none from before if there was no file.
    pub before: Option<String>,
    after: String,
    /// The digest of `before`, if there is that copy, and then of `after`. Journals of the first release have none.
    #[serde(default)]
    digests: Vec<String>,
}

pub(super) struct Copies {
    pub before: Option<Vec<u8>>,
    pub after: Vec<u8>,
}

impl JournalEntry {
    /// Writes the copies of `document`, which is the run's file of this `number`, into `folder`.
    pub fn back_up(folder: &Path, number: usize, document: &Document) -> Result<Self> {
        let mut digests = Vec::new();
        let mut copy = |when: &str, bytes: &[u8]| {
            let name = format!("{number}-{when}-{}", document.path.file_name().unwrap_or_default().to_string_lossy());
            let written = create_private(folder).and_then(|()| write_atomically(&folder.join(&name), bytes));
            written.with_context(|| format!("cannot write a backup to {}; nothing was changed", folder.display()))?;
            digests.push(Digest::of(bytes).to_string());
            anyhow::Ok(name)
        };
        let before = document.original.as_deref().map(|bytes| copy("before", bytes)).transpose()?;
        let after = copy("after", &document.bytes())?;
        Ok(Self { path: document.path.clone(), before, after, digests })
    }

    /// The copies in `folder`, if they are as they were written.
    pub fn copies(&self, folder: &Path) -> Result<Copies> {
        let mut digests = self.digests.iter();
        let mut read = |name: &String| {
            let copy = folder.join(name);
            let bytes = std::fs::read(&copy).with_context(|| format!("cannot read the backup {}", copy.display()))?;
            if digests.next().is_some_and(|digest| *digest != Digest::of(&bytes).to_string()) {
                bail!(self.damaged(&copy));
            }
            Ok(bytes)
        };
        let before = self.before.as_ref().map(&mut read).transpose()?;
        let copies = Copies { before, after: read(&self.after)? };
        if self.digests.is_empty() && !self.looks_whole(&copies) {
            bail!(self.damaged(&folder.join(self.before.as_ref().unwrap_or(&self.after))));
        }
        Ok(copies)
    }

    /// What can be told without digests. Both copies parse, and a run adds at most one section to a file.
    fn looks_whole(&self, Copies { before, after }: &Copies) -> bool {
        let parse = |bytes: &Vec<u8>| Document::of(&self.path, Some(bytes.clone())).ok();
        let Some(after) = parse(after) else { return false };
        let Some(bytes) = before else { return true };
        parse(bytes).is_some_and(|before| {
            !bytes.is_empty()
                && members(after.value()).filter(|(key, _)| before.value().get(key).is_none()).count() <= 1
        })
    }

    fn damaged(&self, copy: &Path) -> String {
        format!(
            "the backup {} is damaged, so nothing was restored or deleted. Put a whole copy there; or change {} back by hand, \
             and delete that backup's folder",
            copy.display(),
            self.path.display()
        )
    }
}
