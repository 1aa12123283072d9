//! Whether a server's last start failed, and why. Every process that starts the server keeps the same record.
//!
//! The record is a file in the cache, named by the server's name and its command or address. So it outlasts a restart and
//! a change of the server's rules, and an entry with a corrected command has none.

use crate::sys::failure_record::FailureRecord;
use crate::{Error, UpstreamConfig};

impl UpstreamConfig {
    fn failure_record(&self) -> FailureRecord {
        FailureRecord::new(self.cache.as_deref(), &self.identity())
    }

    /// Why the last attempt to start it failed, unless that succeeded. It blocks.
    #[doc(hidden)]
    pub fn last_failure(&self) -> Option<Error> {
        self.failure_record().read()
    }

    /// A cache that cannot be written is reported with the server's list of tools, and so not here. It blocks.
    pub(super) fn record_start(&self, failure: Option<&Error>) {
        match failure {
            Some(error) => self.failure_record().note_failure(error),
            None => self.failure_record().note_success(),
        }
    }
}
