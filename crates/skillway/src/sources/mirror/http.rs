//! GET for an HTTP source: its headers and parameters go to its own origin alone, a failure that
//! may pass is tried again, and no answer is longer than the limit.

use std::net::IpAddr;
use std::sync::OnceLock;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use reqwest::header::{CACHE_CONTROL, ETAG, HeaderName, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED, LOCATION};
use reqwest::{Client, Response, Url, redirect};

use super::SiteSource;
use crate::sources::mcp::remote::Target;
use crate::sys::http::{body_within, chain, retry_after};
use crate::{Environment, Remote, shorten};

const MAX_REDIRECTS: usize = 5;
const MAX_FRESHNESS: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) struct Getter {
    client: Client,
    target: Target,
    params: Vec<(String, String)>,
    max_bytes: u64,
    backoff: ExponentialBuilder,
    max_pause: Duration,
    /// Set when a request could not connect even after its retries. The remaining requests then fail at once.
    lost: OnceLock<String>,
}

pub(super) enum Answer {
    Found(Page),
    /// The file has not changed since the validator was issued.
    Unchanged,
    /// The server refused with this status, and a retry would not help.
    Refused(u16),
}

pub(super) struct Page {
    /// Where it was, after any redirects.
    pub url: Url,
    pub bytes: Vec<u8>,
    /// Its ETag, or else its date.
    pub validator: Option<String>,
    pub fresh_for: Option<Duration>,
}

/// Why a request failed.
enum Failure {
    /// The connection failed.
    Lost(String),
    /// The server cannot answer now, and may have said for how long.
    Busy(String, Option<Duration>),
    Lasting(String),
}

fn header(response: &Response, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

fn is_private_address(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            address.is_private() || address.is_loopback() || address.is_link_local() || address.is_unspecified()
        }
        IpAddr::V6(address) => {
            address.is_unique_local()
                || address.is_loopback()
                || address.is_unicast_link_local()
                || address.is_unspecified()
        }
    }
}

/// Whether the host of `url` is an address in a private network, or a name of one.
async fn is_private(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).trim_end_matches('.');
    if host == "localhost" || host.ends_with(".localhost") {
        return true;
    }
    // A name that only a proxy can look up is the proxy's to judge.
    let found = tokio::net::lookup_host((host, 0)).await;
    found.is_ok_and(|mut addresses| addresses.any(|address| is_private_address(address.ip())))
}

/// Whether a link from the source at `base` to `url` would reach into a private network that the user did not name.
/// A company's own site may link to its other hosts by name.
async fn leads_inside(base: &Url, url: &Url) -> bool {
    let is_name = url.domain().is_some_and(|name| !name.trim_end_matches('.').ends_with("localhost"));
    url.host() != base.host() && is_private(url).await && !(is_name && is_private(base).await)
}

impl Getter {
    pub async fn new(site: &SiteSource, environment: &Environment, may_retry: bool) -> Result<Self, String> {
        let mut target = Remote { headers: site.headers.clone(), ..Remote::new(&site.url) }.prepare(environment)?;
        let mut params: Vec<(String, String)> = target.url.query_pairs().into_owned().collect();
        target.url.set_query(None);
        for (name, value) in &site.params {
            let value = environment.expand(value).map_err(|error| format!("in `params.{name}`, {error}"))?;
            target.secrets.note(name, &value);
            params.push((name.clone(), value));
        }
        // An archive that is served with `Content-Encoding: gzip` must keep its bytes, or its digest would not match.
        let builder = target.network.client_for(&target.url)?.no_brotli().no_gzip().no_deflate();
        let client = builder.redirect(redirect::Policy::none()).timeout(site.timeout).build();
        let client = client.map_err(|error| format!("no HTTP client can be made: {}", chain(&error)))?;
        Ok(Self {
            client,
            target,
            params,
            max_bytes: site.max_response_bytes,
            backoff: ExponentialBuilder::new()
                .with_min_delay(site.retry_backoff)
                .with_max_delay(site.max_retry_delay)
                .with_max_times(if may_retry { site.max_retries as usize } else { 0 }),
            max_pause: site.max_retry_delay,
            lost: OnceLock::new(),
        })
    }

    pub fn base(&self) -> &Url {
        &self.target.url
    }

    pub fn is_down(&self) -> bool {
        self.lost.get().is_some()
    }

    /// `url` for a message: its path, without any secret.
    pub fn shown(&self, url: &Url) -> String {
        shorten(&self.target.secrets.mask(url.path()), 200)
    }

    pub async fn get(&self, url: &Url, validator: Option<&str>) -> Result<Answer, String> {
        let is_own = url.origin() == self.base().origin();
        let attempt = async || match self.lost.get().filter(|_| is_own) {
            Some(reason) => Err(Failure::Lasting(reason.clone())),
            None => self.follow(url.clone(), validator).await,
        };
        let pause = |failure: &Failure, planned: Option<Duration>| match failure {
            Failure::Lasting(_) => None,
            Failure::Busy(_, Some(asked)) => planned.and(Some(*asked)).filter(|asked| *asked <= self.max_pause),
            Failure::Busy(_, None) | Failure::Lost(_) => {
                planned.map(|longest| longest.min(self.max_pause).mul_f64(fastrand::f64()))
            }
        };
        attempt.retry(self.backoff).adjust(pause).await.map_err(|failure| match failure {
            Failure::Lost(reason) if is_own => self.lost.get_or_init(|| reason).clone(),
            Failure::Lost(reason) | Failure::Busy(reason, _) | Failure::Lasting(reason) => reason,
        })
    }

    async fn follow(&self, mut url: Url, validator: Option<&str>) -> Result<Answer, Failure> {
        let shown = self.shown(&url);
        let lasting = |reason: &str| Failure::Lasting(format!("{shown} {reason}"));
        let broken = |error: reqwest::Error| {
            let error = error.without_url();
            let reason = self
                .target
                .unreachable(&error)
                .unwrap_or_else(|| format!("{shown}: {}", self.target.secrets.mask(&chain(&error))));
            Failure::Lost(reason)
        };
        for _ in 0..=MAX_REDIRECTS {
            let base = self.base();
            if url.scheme() != "https" && url.scheme() != base.scheme() {
                return Err(lasting("leads to an address that is less secure than the source's own"));
            } else if leads_inside(base, &url).await {
                return Err(lasting("leads to a private address"));
            }
            let response = self.request(&url, validator).send().await.map_err(broken)?;
            match response.status().as_u16() {
                200 => {
                    let validator = header(&response, ETAG).or(header(&response, LAST_MODIFIED)).map(str::to_owned);
                    let fresh_for = header(&response, CACHE_CONTROL).and_then(freshness);
                    let too_long = || {
                        lasting(&format!(
                            "is longer than the limit of {} bytes; `max_response_bytes` allows more",
                            self.max_bytes
                        ))
                    };
                    let bytes = body_within(response, self.max_bytes).await.map_err(broken)?.ok_or_else(too_long)?;
                    return Ok(Answer::Found(Page { url, bytes, validator, fresh_for }));
                }
                304 if validator.is_some() => return Ok(Answer::Unchanged),
                301..=303 | 307 | 308 => {
                    url = header(&response, LOCATION)
                        .and_then(|next| url.join(next).ok())
                        .ok_or_else(|| lasting("redirects to nowhere"))?;
                }
                status @ (408 | 425 | 429 | 500..=599) => {
                    return Err(Failure::Busy(
                        format!("{shown} answers with HTTP {status}"),
                        retry_after(response.headers()),
                    ));
                }
                status => return Ok(Answer::Refused(status)),
            }
        }
        Err(lasting(&format!("redirects more than {MAX_REDIRECTS} times")))
    }

    fn request(&self, url: &Url, validator: Option<&str>) -> reqwest::RequestBuilder {
        let mut url = url.clone();
        let base = self.base();
        let is_own = url.origin() == base.origin();
        for (name, value) in self.params.iter().filter(|_| is_own) {
            if url.query_pairs().all(|(given, _)| given != *name) {
                url.query_pairs_mut().append_pair(name, value);
            }
        }
        let request =
            self.client.get(url).headers(self.target.headers.clone().into_iter().filter(|_| is_own).collect());
        match validator {
            Some(tag) if tag.ends_with('"') => request.header(IF_NONE_MATCH, tag),
            Some(date) => request.header(IF_MODIFIED_SINCE, date),
            None => request,
        }
    }
}

fn freshness(cache_control: &str) -> Option<Duration> {
    let said = cache_control.to_lowercase();
    let seconds = said.split(',').find_map(|part| part.trim().strip_prefix("max-age=")?.parse().ok());
    let seconds = if said.contains("no-cache") || said.contains("no-store") { 0 } else { seconds? };
    Some(Duration::from_secs(seconds).min(MAX_FRESHNESS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_private_address_is_told_however_it_is_spelt() {
        let private = ["10.1.2.3", "0x7f.1", "[::ffff:192.168.0.1]", "[fe80::1]", "a.LOCALHOST."];
        for host in private.into_iter().chain(["192.0.2.1"]) {
            let url = Url::parse(&format!("http://{host}/")).unwrap();
            assert_eq!(is_private(&url).await, private.contains(&host), "{host}");
        }
    }
}
