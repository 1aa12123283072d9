//! Reading HTTP answers and their errors.

use std::error::Error as StdError;
use std::time::{Duration, SystemTime};

use reqwest::header::{HeaderMap, RETRY_AFTER};

/// `Retry-After`, as seconds or as a date (RFC 9110, section 10.2.3). Some servers give a fraction.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let asked = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until = || Some(httpdate::parse_http_date(asked).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
    asked.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).or_else(until)
}

/// The body of `response`, unless it is longer than `limit`.
pub async fn body_within(mut response: reqwest::Response, limit: u64) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    let announced = response.content_length().unwrap_or(0);
    while announced.max(body.len() as u64) <= limit {
        match response.chunk().await? {
            Some(chunk) => body.extend_from_slice(&chunk),
            None => return Ok(Some(body)),
        }
    }
    Ok(None)
}

/// An error with all its causes, which is where reqwest says what happened.
pub fn chain(error: &(dyn StdError + 'static)) -> String {
    let mut messages: Vec<String> =
        std::iter::successors(Some(error), |error| (*error).source()).map(ToString::to_string).collect();
    messages.dedup_by(|inner, outer| outer.contains(inner.as_str()));
    messages.join(": ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_seconds_or_a_date() {
        let pause = |text: &str| retry_after(&HeaderMap::from_iter([(RETRY_AFTER, text.parse().unwrap())]));
        let asked = ["2", " 0.5", "Sun, 06 Nov 1994 08:49:37 GMT", "-1", "NaN", "1e99", "soon"].map(pause);
        assert_eq!(
            asked.map(|pause| Some(pause?.as_millis())),
            [Some(2000), Some(500), Some(0), None, None, None, None]
        );
    }
}
