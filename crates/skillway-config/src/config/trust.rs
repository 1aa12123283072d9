//! Recording that the user trusts a project's config with exactly its present content.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use skillway::format::{Digest, Problem};

use crate::stored;

pub const UNTRUSTED: &str = "config-untrusted";

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Trusted,
    /// Another content was trusted.
    Changed,
    Unknown,
}

#[derive(Serialize, Deserialize)]
struct Record {
    path: String,
    digest: String,
}

/// Trust is also bound to the place, since the same `./run.sh` is another program elsewhere.
pub fn record_of(state: &Path, file: &Path) -> PathBuf {
    stored::about(&state.join("trust"), file.parent().unwrap_or(file))
}

pub fn standing(state: &Path, file: &Path, bytes: &[u8]) -> Standing {
    match stored::read::<Record>(&record_of(state, file)) {
        Ok(Some(record)) if record.digest == Digest::of(bytes).to_string() => Standing::Trusted,
        Ok(Some(_)) => Standing::Changed,
        _ => Standing::Unknown,
    }
}

pub fn grant(state: &Path, file: &Path, bytes: &[u8]) -> Result<()> {
    let record = Record { path: file.to_string_lossy().into_owned(), digest: Digest::of(bytes).to_string() };
    stored::write(&record_of(state, file), &record)
}

/// Returns whether there was any.
pub fn revoke(state: &Path, file: &Path) -> Result<bool> {
    stored::remove(&record_of(state, file))
}

impl Standing {
    /// Why `file` and each of its `servers` are left out.
    pub(super) fn problems(self, file: &Path, servers: &[String]) -> Vec<Problem> {
        let cause = if self == Self::Changed { "has changed since it was trusted" } else { "is not trusted" };
        let problem = |subject: &str| {
            let message =
                format!("{subject} {cause}, so nothing in it runs; the user can read it and run `skillway trust`");
            Problem::warning(UNTRUSTED, message).in_file(file)
        };
        match servers {
            [] => vec![problem("this file")],
            _ => servers.iter().map(|name| problem(&format!("the file that has `{name}`")).skipping(name)).collect(),
        }
    }
}
