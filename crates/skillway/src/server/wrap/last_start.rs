//! Why a wrapped server did not start, the last time that an agent tried it.
//!
//! This is kept apart from the record of Skillway's own starts. An agent gives the server its own `PATH`, variables and
//! folder, so one kind of start can fail while the other works.

use std::path::{Path, PathBuf};

use crate::sources::mcp::skill_name_of;
use crate::sys::atomic::write_atomically;

/// The record of one server. Without a cache, or with one that cannot be written, nothing is recorded.
pub(super) struct LastStart {
    file: Option<PathBuf>,
}

fn file_of(cache: &Path, server: &str) -> PathBuf {
    cache.join("failures").join(format!("{}.v1.json", skill_name_of(server)))
}

impl LastStart {
    pub fn of(cache: Option<&Path>, server: &str) -> Self {
        Self { file: cache.map(|cache| file_of(cache, server)) }
    }

    /// `reason` must have its secrets masked already.
    pub fn note_failure(&self, reason: &str) {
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

/// Why the last start of `server` through `wrap` failed, or `None` if no failure is recorded. It blocks, to read a file.
pub fn wrapped_start_failure(cache: &Path, server: &str) -> Option<String> {
    serde_json::from_slice(&std::fs::read(file_of(cache, server)).ok()?).ok()
}
