//! Who may use the dashboard: the browser that opened the launch link, from the dashboard's own pages.
//!
//! A browser sends a host's cookies to each of its ports, so a cookie would hand the token to any
//! other server on this machine. `assets/gate.js` keeps it in the browser's storage for this very
//! port, and sends it as a header. A navigation cannot have that header, and so gets a page that
//! has only that script, which then fetches the real one.

use std::net::SocketAddr;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use skillway::format::Digest;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; media-src data:; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub(crate) struct Access {
    address: SocketAddr,
    token: String,
}

/// A page that only goes on to `link`.
pub fn leading_to(link: &str) -> Markup {
    html! { (DOCTYPE) meta http-equiv="refresh" content={"0;url=" (link)}; title { "Skillway" } a href=(link) { "Open the dashboard" } }
}

/// The page that only loads `gate.js`. It is served without a token, so it holds none of the user's data.
fn gate() -> Html<String> {
    let page = html! {
        (DOCTYPE) meta charset="utf-8"; script src="/gate.js" {} noscript { "The dashboard needs JavaScript." }
    };
    Html(page.into_string())
}

impl Access {
    pub fn new(address: SocketAddr) -> Self {
        Self { address, token: uuid::Uuid::new_v4().simple().to_string() }
    }

    pub fn link(&self) -> String {
        format!("http://{}/?token={}", self.address, self.token)
    }

    /// A keyed hash of `text` that a form can send back. Without the token it reveals nothing about the text.
    pub fn seal(&self, text: &str) -> String {
        Digest::of(format!("{} {text}", self.token)).hex()
    }

    /// A cookie that only records that this browser has opened the link. It gets a navigation the gate page and nothing
    /// else.
    fn reminder(&self) -> String {
        format!("skillway-{}=visited", self.address.port())
    }

    fn is_token(&self, given: &str) -> bool {
        verify_slices_are_equal(given.as_bytes(), self.token.as_bytes()).is_ok()
    }

    /// The answer to a request that is not to reach a page.
    pub fn intercept(&self, head: &Parts) -> Option<Response> {
        let values =
            |name: &'static str| head.headers.get_all(name).into_iter().map(|value| value.to_str().unwrap_or("?"));
        let forbid = |reason: &'static str| Some((StatusCode::FORBIDDEN, reason).into_response());
        // A page that rebinds its own name to this machine still sends that name. The port may be a tunnel's.
        let host = values("host").next().unwrap_or_default();
        let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
        let is_loopback = name.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback());
        if !is_loopback && !name.eq_ignore_ascii_case("localhost") {
            return forbid("The Host header must name this machine.\n");
        }
        let own_origin = format!("http://{host}");
        if values("origin").any(|origin| origin != own_origin) {
            return forbid("Requests from other web pages are refused.\n");
        }

        let is_from_elsewhere = values("sec-fetch-site").any(|site| site != "same-origin" && site != "none");
        let is_get = head.method == Method::GET;
        let launch = head.uri.query().and_then(|query| query.strip_prefix("token="));
        if is_get && head.uri.path() == "/" && launch.is_some_and(|token| self.is_token(token)) {
            let cookie = format!("{}; Path=/; HttpOnly; SameSite=Strict", self.reminder());
            return Some(([(header::SET_COOKIE, cookie)], gate()).into_response());
        }
        if is_get && crate::assets::find(head.uri.path()).is_some() {
            return None;
        }
        if !values("authorization").any(|value| value.strip_prefix("Bearer ").is_some_and(|token| self.is_token(token)))
        {
            let has_visited =
                values("cookie").flat_map(|list| list.split(';')).any(|pair| pair.trim() == self.reminder());
            let is_navigation = is_get && values("sec-fetch-dest").any(|destination| destination == "document");
            if has_visited && is_navigation && launch.is_none() && !is_from_elsewhere {
                return Some(gate().into_response());
            }
            let advice = "Open the link that `skillway ui` printed in its terminal. Each start has a new one.\n";
            return Some((StatusCode::UNAUTHORIZED, advice).into_response());
        }
        if is_from_elsewhere || (head.method == Method::POST && values("origin").next().is_none()) {
            return forbid("Only the dashboard's own pages may ask this.\n");
        }
        None
    }
}

/// Adds the headers that every answer has.
pub(crate) fn harden(mut response: Response) -> Response {
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("cross-origin-opener-policy", "same-origin"),
        ("cache-control", "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
