//! Sending one request to Google, for an API or for a token, and trying it again where that may help.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use reqwest::{RequestBuilder, Url};
use serde_json::Value;
use skillway::internal::{body_within, chain, retry_after, shorten};

use crate::Error;

/// Four retries. The first comes after a quarter to half a second, and each later pause is twice as long.
const BACKOFF: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(250)).with_max_times(4).with_jitter();
/// A longer `Retry-After` is not waited for.
const MAX_PAUSE: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: u64 = 64 * 1024 * 1024;

/// An address that may be sent a secret.
pub(crate) fn safe_url(text: &str) -> Result<Url, Error> {
    let is_here = |url: &Url| matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    let url = Url::parse(text).ok().filter(|url| url.scheme() == "https" || (url.scheme() == "http" && is_here(url)));
    url.ok_or_else(|| {
        Error::Setup(format!("{:?} must be an https:// address, or one on this machine", shorten(text, 200)))
    })
}

pub(crate) fn unreachable(error: reqwest::Error) -> Error {
    Error::Unreachable(chain(&error))
}

/// Why an attempt is worth repeating.
enum Setback {
    /// The status and the body, and the pause that Google asks for.
    Busy(u16, Option<Value>, Option<Duration>),
    Broken(reqwest::Error),
}

/// The status and the JSON of the last attempt. Every request of ours may safely be repeated.
pub(crate) async fn send(request: impl Fn() -> RequestBuilder) -> Result<(u16, Value), Error> {
    let attempt = || async {
        let response = request().send().await.map_err(Setback::Broken)?;
        let status = response.status().as_u16();
        let asked = retry_after(response.headers());
        let body = body_within(response, MAX_ANSWER_BYTES).await.map_err(Setback::Broken)?;
        let body = body.map(|bytes| serde_json::from_slice(&bytes).unwrap_or_default());
        if matches!(status, 429 | 500..) { Err(Setback::Busy(status, body, asked)) } else { Ok((status, body)) }
    };
    let pause = |setback: &Setback, planned: Option<Duration>| match setback {
        Setback::Busy(.., Some(asked)) => planned.and(Some(*asked)).filter(|asked| *asked <= MAX_PAUSE),
        Setback::Broken(error) if error.is_timeout() || error.is_builder() => None,
        _ => planned,
    };
    match attempt.retry(BACKOFF).adjust(pause).await {
        Ok((status, Some(body))) | Err(Setback::Busy(status, Some(body), _)) => Ok((status, body)),
        Err(Setback::Broken(error)) => Err(unreachable(error)),
        _ => Err(Error::Unreachable(format!("its answer is longer than the limit of {MAX_ANSWER_BYTES} bytes"))),
    }
}
