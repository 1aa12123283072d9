//! An HTTP reply that holds no answer, and what it says about the request.

use std::{fmt, io};

use reqwest::header::LOCATION;
use reqwest::{Response, StatusCode, Url};

use super::sse::HttpError;
use crate::sys::http::chain;

/// Bytes of a body that are kept for the error. It is more than is shown, so that a secret which the cut would split is still masked.
const MAX_BODY_BYTES: usize = 16 * 1024;
/// How servers and their SDKs say that they do not know the session, in lower case.
const LOST_SESSION: [&str; 9] = [
    "no valid session",
    "session not found",
    "invalid session id",
    "missing session id",
    "unknown session",
    "session has been terminated",
    "mcp-session-id",
    "no transport found",
    "server not initialized",
];

#[derive(Debug)]
pub(crate) struct Refusal {
    pub status: StatusCode,
    /// Where a redirect that we did not follow leads.
    location: Option<Url>,
    body: String,
}

pub(super) fn says_session_is_lost(text: &str) -> bool {
    let text = text.to_lowercase();
    LOST_SESSION.iter().any(|words| text.contains(words))
}

impl Refusal {
    pub(super) fn of(response: &Response) -> Self {
        let location =
            response.headers().get(LOCATION).and_then(|location| response.url().join(location.to_str().ok()?).ok());
        Self { status: response.status(), location, body: String::new() }
    }

    pub(super) fn saying(self, body: &[u8]) -> Self {
        Self { body: String::from_utf8_lossy(&body[..body.len().min(MAX_BODY_BYTES)]).trim().to_owned(), ..self }
    }

    /// Whether the server turned the request away for its session, so that nothing ran. MCP has 404 for that, and
    /// many servers use another status. An error under the request's own id may be about a session of the tool's.
    pub(super) fn is_about_the_session(&self, has_own_id: bool) -> bool {
        let names_it = says_session_is_lost(&self.body)
            || (!has_own_id && self.status == StatusCode::BAD_REQUEST && self.body.to_lowercase().contains("session"));
        self.status == StatusCode::NOT_FOUND
            || self.status == StatusCode::GONE
            || (self.status.is_client_error() && names_it)
    }

    pub(super) fn inside(error: &HttpError) -> Option<&Self> {
        if let HttpError::Io(error) = error { error.get_ref()?.downcast_ref() } else { None }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HTTP {}", self.status)?;
        match &self.location {
            // The query is left out, since it may repeat a key of ours.
            Some(url) if self.status.is_redirection() => {
                write!(f, ", to {}{}", url.origin().ascii_serialization(), url.path())
            }
            _ if self.body.is_empty() => Ok(()),
            _ => write!(f, ": {}", self.body),
        }
    }
}

impl std::error::Error for Refusal {}

/// rmcp's error has no variant for a status with a body, so a refusal travels through it as an I/O error.
impl From<Refusal> for HttpError {
    fn from(refusal: Refusal) -> Self {
        Self::Io(io::Error::other(refusal))
    }
}

/// The HTTP status with which a server refused a request.
pub(crate) fn status_of(error: &HttpError) -> Option<u16> {
    match error {
        HttpError::AuthRequired(_) => Some(401),
        HttpError::InsufficientScope(_) => Some(403),
        HttpError::SessionExpired => Some(404),
        HttpError::HttpStatus(error) => Some(error.status),
        error => Refusal::inside(error).map(|refusal| refusal.status.as_u16()),
    }
}

/// A transport's `error` with its causes, or the server's refusal if that is what it holds.
pub(crate) fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    error.downcast_ref().and_then(Refusal::inside).map_or_else(|| chain(error), Refusal::to_string)
}
