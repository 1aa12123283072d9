//! The errors that the command adds to the library's, and the kind of each.

use skillway::ErrorKind;
use skillway::format::Problem;

/// A fault in what the user typed or configured.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

/// Something that needs a yes which was not given, or that would destroy the user's work.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

/// Something on the network that did not answer as it should.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreachable(pub String);

/// A value that the user typed and that cannot be used. The dashboard shows the reason beside that field of its form.
#[derive(Debug, thiserror::Error)]
#[error("{reason}{}", in_a_terminal.as_ref().map(|advice| format!(", or {advice}")).unwrap_or_default())]
pub struct BadValue {
    /// The config key or the option that has the value, such as `name` or `url`.
    pub field: String,
    pub reason: String,
    /// Another next step, which follows "or". It names a command or a flag, and so is of no use in the dashboard.
    pub in_a_terminal: Option<String>,
}

impl BadValue {
    pub fn new(field: &str, reason: impl ToString) -> Self {
        Self { field: field.to_owned(), reason: reason.to_string(), in_a_terminal: None }
    }

    #[must_use]
    pub fn in_a_terminal(self, advice: &str) -> Self {
        Self { in_a_terminal: Some(advice.to_owned()), ..self }
    }
}

/// The kind of any error of an operation. It decides the exit code, and the status of a dashboard page.
pub fn kind_of(error: &anyhow::Error) -> ErrorKind {
    let is_in_config = error.downcast_ref::<Problem>().is_some_and(|problem| problem.code != "config-unwritable");
    match error.downcast_ref::<skillway::Error>() {
        Some(error) => error.kind(),
        None if error.is::<Usage>() || error.is::<BadValue>() || is_in_config => ErrorKind::Usage,
        None if error.is::<Unreachable>() => ErrorKind::Unavailable,
        None if error.is::<Refusal>() => ErrorKind::Refused,
        None => ErrorKind::Failed,
    }
}
