//! A file in a cache that says why a server's last start failed, for other processes to read.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::atomic::write_atomically;

/// Without a cache, or with one that cannot be written, nothing is recorded. Reading and writing block.
pub(crate) struct FailureRecord {
    file: Option<PathBuf>,
}

impl FailureRecord {
    /// `key` tells the server from the others in `cache`, and has to be safe as a file's name.
    pub fn new(cache: Option<&Path>, key: &str) -> Self {
        Self { file: cache.map(|cache| cache.join("failures").join(format!("{key}.v1.json"))) }
    }

    pub fn read<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&std::fs::read(self.file.as_ref()?).ok()?).ok()
    }

    /// `reason` must have its secrets masked already.
    pub fn note_failure(&self, reason: &impl Serialize) {
        if let Some(file) = &self.file {
            _ = write_atomically(file, serde_json::json!(reason).to_string().as_bytes());
        }
    }

    pub fn note_success(&self) {
        if let Some(file) = &self.file {
            _ = std::fs::remove_file(file);
        }
    }
}
