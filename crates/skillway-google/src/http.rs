//! Sending one request to Google, for an API or for a token, and trying it again where that may help.

use std::time::Duration;

use reqwest::{RequestBuilder, Response, Url};
use serde_json::Value;
use skillway::{retry_after, shorten};

use crate::Error;

const RETRIES: u32 = 4;
/// The pause before the first retry is between this and twice this, and then doubles.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// A longer `Retry-After` is not waited for.
const MAX_PAUSE: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 64 * 1024 * 1024;

/// An address that may be sent a secret.
pub(crate) fn safe_url(text: &str) -> Result<Url, Error> {
    let is_here = |url: &Url| matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    let url = Url::parse(text).ok().filter(|url| url.scheme() == "https" || (url.scheme() == "http" && is_here(url)));
    url.ok_or_else(|| {
        Error::Setup(format!("{:?} must be an https:// address, or one on this machine", shorten(text, 200)))
    })
}

pub(crate) fn unreachable(error: reqwest::Error) -> Error {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    Error::Unreachable(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
}

/// The status and the JSON of the last attempt. Every request of ours may safely be repeated.
pub(crate) async fn send(request: impl Fn() -> RequestBuilder) -> Result<(u16, Value), Error> {
    let mut retries = 0;
    loop {
        let back_off = (FIRST_PAUSE * (1 << retries)).mul_f64(1.0 + fastrand::f64());
        let mut pause = back_off;
        let answer = async {
            let response = request().send().await?;
            pause = retry_after(response.headers()).unwrap_or(back_off);
            Ok::<_, reqwest::Error>((response.status().as_u16(), read(response).await?))
        };
        let answer = answer.await;
        let may_pass = match &answer {
            Ok((status, _)) => matches!(status, 429 | 500..),
            Err(error) => !error.is_timeout() && !error.is_builder(),
        };
        if !may_pass || retries == RETRIES || pause > MAX_PAUSE {
            let (status, body) = answer.map_err(unreachable)?;
            let too_long =
                || Error::Unreachable(format!("its answer is longer than the limit of {MAX_ANSWER_BYTES} bytes"));
            return Ok((status, body.ok_or_else(too_long)?));
        }
        tokio::time::sleep(pause).await;
        retries += 1;
    }
}

/// `None` if it is too long, and null if it is not JSON.
async fn read(mut response: Response) -> reqwest::Result<Option<Value>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if bytes.len() + chunk.len() > MAX_ANSWER_BYTES {
            return Ok(None);
        }
        bytes.extend(chunk);
    }
    Ok(Some(serde_json::from_slice(&bytes).unwrap_or_default()))
}
