//! What can go wrong, with the next step.

/// Why Google could not be asked, or gave no answer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The credentials or an address cannot be used. It never quotes a secret.
    #[error("{0}")]
    Setup(String),
    /// An argument names no file or slide.
    #[error("{0}")]
    Argument(String),
    /// No access token could be had.
    #[error("Google gave no access token: {0}")]
    Token(String),
    /// Google refused the request, with this status.
    #[error("{1}")]
    Refused(u16, String),
    /// Google could not be reached, or its answer not read.
    #[error("Google cannot be reached: {0}")]
    Unreachable(String),
}
