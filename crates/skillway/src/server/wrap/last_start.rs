//! Why a wrapped server did not start, the last time that an agent tried it.
//!
//! This is kept apart from the record of Skillway's own starts. An agent gives the server its own `PATH`, variables and
//! folder, so one kind of start can fail while the other works.

use std::path::Path;

use crate::sources::mcp::skill_name_of;
use crate::sys::failure_record::FailureRecord;

pub(super) fn record_of(cache: Option<&Path>, server: &str) -> FailureRecord {
    FailureRecord::new(cache, &skill_name_of(server))
}

/// Why the last start of `server` through `wrap` failed, or `None` if no failure is recorded. It blocks, to read a file.
pub fn wrapped_start_failure(cache: &Path, server: &str) -> Option<String> {
    record_of(Some(cache), server).read()
}
