//! Whether a server's last start failed, and why. Every process that starts the server keeps the same record.
//!
//! The record is a file in the cache, named by the server's name and its command or address. So it outlasts a restart and
//! a change of the server's rules, and an entry with a corrected command has none.

use std::path::PathBuf;

use crate::sys::atomic::write_atomically;
use crate::{Error, UpstreamConfig};

impl UpstreamConfig {
    fn failure_file(&self) -> Option<PathBuf> {
        Some(self.cache.as_ref()?.join("failures").join(format!("{}.v1.json", self.identity())))
    }

    /// Why the last attempt to start it failed, unless that succeeded. It blocks.
    #[doc(hidden)]
    pub fn last_failure(&self) -> Option<Error> {
        serde_json::from_slice(&std::fs::read(self.failure_file()?).ok()?).ok()
    }

    /// A cache that cannot be written is reported with the server's list of tools, and so not here. It blocks.
    pub(super) fn record_start(&self, failure: Option<&Error>) {
        let Some(file) = self.failure_file() else { return };
        _ = match failure {
            Some(error) => write_atomically(&file, serde_json::json!(error).to_string().as_bytes()),
            None => std::fs::remove_file(file),
        };
    }
}
