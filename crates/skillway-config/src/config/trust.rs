//! Recording that the user trusts a project's config and its lock with exactly their present content.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use skillway::format::{Digest, Problem};

use super::placeholders::references;
use crate::{lock, stored};

pub const UNTRUSTED: &str = "config-untrusted";

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Trusted,
    /// Another content was trusted.
    Changed,
    Unknown,
}

#[derive(Default, Serialize, Deserialize)]
struct Record {
    path: String,
    digest: String,
    /// The digest of the lock. There are two while we replace it, and none if the project had no lock.
    #[serde(default)]
    locks: Vec<String>,
    /// The names of the user's secrets that the project's servers may have.
    #[serde(default)]
    secrets: BTreeSet<String>,
}

impl Record {
    fn read(state: &Path, file: &Path) -> Option<Self> {
        stored::read(&record_of(state, file)).ok()?
    }

    fn accepts_lock(&self, lock: &[u8]) -> bool {
        self.locks.contains(&Digest::of(lock).to_string()) || (self.locks.is_empty() && lock.is_empty())
    }

    /// The user has seen the references that an edit of their own adds.
    fn allow_new_references(&mut self, old: &[u8], new: &[u8]) {
        let [old, new] = [old, new].map(|bytes| references(&String::from_utf8_lossy(bytes)));
        self.secrets.extend(new.difference(&old).cloned());
    }
}

/// Trust is also bound to the place, since the same `./run.sh` is another program elsewhere.
pub fn record_of(state: &Path, file: &Path) -> PathBuf {
    stored::about(&state.join("trust"), file.parent().unwrap_or(file))
}

/// The standing of `file` with these `bytes`, and with its lock as that is now.
pub fn standing(state: &Path, file: &Path, bytes: &[u8]) -> Standing {
    let Some(record) = Record::read(state, file) else { return Standing::Unknown };
    let is_same = record.digest == Digest::of(bytes).to_string()
        && lock::bytes_for(file).is_ok_and(|lock| record.accepts_lock(&lock));
    if is_same { Standing::Trusted } else { Standing::Changed }
}

/// Whether `lock` is the trusted lock of the project's `file`.
pub(super) fn accepts_lock(state: &Path, file: &Path, lock: &[u8]) -> bool {
    Record::read(state, file).unwrap_or_default().accepts_lock(lock)
}

/// Those of the user's secrets that the servers of the project's `file` may have.
pub fn allowed_secrets(state: &Path, file: &Path) -> BTreeSet<String> {
    Record::read(state, file).unwrap_or_default().secrets
}

/// Trusts `file` and its lock with these bytes. The user was shown that they use the `secrets`.
pub fn grant(state: &Path, file: &Path, bytes: &[u8], lock: &[u8], secrets: BTreeSet<String>) -> Result<()> {
    let path = file.to_string_lossy().into_owned();
    let record =
        Record { path, digest: Digest::of(bytes).to_string(), locks: vec![Digest::of(lock).to_string()], secrets };
    stored::write(&record_of(state, file), &record)
}

/// Keeps `file` trusted after we have changed it from `old`, which was trusted or empty, to `new`.
pub fn follow_edit(state: &Path, file: &Path, old: &[u8], new: &[u8]) -> Result<()> {
    let mut record = Record::read(state, file).unwrap_or_default();
    record.path = file.to_string_lossy().into_owned();
    record.digest = Digest::of(new).to_string();
    // A project that is begun anew has no lock. One that is there without a config has to be trusted by the user.
    if old.is_empty() && !lock::path_for(file).exists() {
        record.locks.clear();
    }
    record.allow_new_references(old, new);
    stored::write(&record_of(state, file), &record)
}

/// Runs `write`, which replaces the lock `old` by `new`. If `old` was trusted, the project is trusted wherever a kill falls.
pub(crate) fn while_replacing_lock(
    state: &Path,
    file: &Path,
    old: &[u8],
    new: &[u8],
    write: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let record =
        Record::read(state, file).filter(|record| file.ends_with(crate::PROJECT_FILE) && record.accepts_lock(old));
    let Some(mut record) = record else { return write() };
    record.locks = [new, old].map(|lock| Digest::of(lock).to_string()).into();
    record.allow_new_references(old, new);
    stored::write(&record_of(state, file), &record)?;
    write()?;
    record.locks.truncate(1);
    stored::write(&record_of(state, file), &record)
}

/// Returns whether there was any.
pub fn revoke(state: &Path, file: &Path) -> Result<bool> {
    stored::remove(&record_of(state, file))
}

impl Standing {
    /// Why `file` and each of its `servers` are left out.
    pub(super) fn problems(self, file: &Path, servers: &[String]) -> Vec<Problem> {
        let cause = match self {
            Self::Changed if lock::path_for(file).exists() => "or its lock has changed since it was trusted",
            Self::Changed => "has changed since it was trusted",
            _ => "is not trusted",
        };
        let problem = |subject: &str| {
            let message = format!(
                "{subject} {cause}, so nothing in it runs; the user can review and trust it with `skillway trust` or `skillway sync`"
            );
            Problem::warning(UNTRUSTED, message).in_file(file)
        };
        match servers {
            [] => vec![problem("this file")],
            _ => servers.iter().map(|name| problem(&format!("the file that has `{name}`")).skipping(name)).collect(),
        }
    }
}
