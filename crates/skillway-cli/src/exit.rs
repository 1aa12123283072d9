//! The exit codes.

use skillway::ErrorKind;
use skillway_config::kind_of;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    /// Done, warnings or not.
    Done = 0,
    /// A tool reported an error, or a check found one.
    Failed = 1,
    /// Wrong usage, name or arguments; nothing was run.
    Usage = 2,
    /// A server could not be started or reached, died, or timed out.
    Unavailable = 3,
    /// Refused by a filter, a missing approval or a failed verification.
    Refused = 4,
}

impl Exit {
    pub fn of(error: &anyhow::Error) -> Self {
        kind_of(error).into()
    }
}

impl From<ErrorKind> for Exit {
    fn from(kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::Usage => Self::Usage,
            ErrorKind::Unavailable => Self::Unavailable,
            ErrorKind::Refused => Self::Refused,
            _ => Self::Failed,
        }
    }
}
