//! One HTTP request, as it is given.

use std::collections::BTreeMap;
use std::sync::Mutex;

use ureq::http::{Request, Response};
use ureq::middleware::MiddlewareNext;
use ureq::{Body, SendBody};

/// What a server answered.
#[derive(Debug)]
pub struct Answer {
    /// Its status.
    pub status: u16,
    /// Its body.
    pub bytes: Vec<u8>,
    headers: ureq::http::HeaderMap,
}

impl Answer {
    /// The value of a header; empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// Its body as text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    /// Its body as JSON.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.bytes).unwrap_or_else(|_| panic!("no JSON: {} {}", self.status, self.text()))
    }
}

/// The token that each server has printed for its run, by the server's address. Outside Linux, every server without
/// stored tokens makes one.
pub(crate) static RUN_TOKENS: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());

/// The header line with that token for a request that a test writes by hand; empty if the server has printed none.
pub fn own_authorization(address: &str) -> String {
    let tokens = RUN_TOKENS.lock().expect("no panic");
    tokens.get(address).map(|token| format!("Authorization: Bearer {token}\r\n")).unwrap_or_default()
}

/// Adds that token, so that a test which gives none is the server's own user on every platform.
fn as_own_user(mut request: Request<SendBody>, next: MiddlewareNext) -> Result<Response<Body>, ureq::Error> {
    let address = request.uri().authority().map(ToString::to_string).unwrap_or_default();
    let token = RUN_TOKENS.lock().expect("no panic").get(&address).cloned();
    if let Some(token) = token {
        request.headers_mut().entry("authorization").or_insert(format!("Bearer {token}").parse().expect("a header"));
    }
    next.handle(request)
}

pub(crate) fn agent() -> ureq::Agent {
    let config = ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0).proxy(None);
    config.middleware(as_own_user).build().into()
}

/// Sends a request, and follows no redirect. An endless stream of events is left unread.
#[track_caller]
pub fn fetch(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> Answer {
    let request = ureq::http::Request::builder().method(method).uri(url);
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let (head, mut body) =
        agent().run(request.body(body).expect("a request")).expect("the server answers").into_parts();
    let is_endless = method == "GET" && body.mime_type() == Some("text/event-stream");
    let bytes = if is_endless { Vec::new() } else { body.read_to_vec().expect("a body") };
    Answer { status: head.status.as_u16(), bytes, headers: head.headers }
}
