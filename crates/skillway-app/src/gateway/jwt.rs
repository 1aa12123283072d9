//! Access tokens of an OAuth issuer, checked against its published keys.

mod signature;

use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail, ensure};
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use reqwest::Url;
use serde_json::Value;
use skillway::Grant;
use skillway::internal::{Network, body_within};
use skillway_config::document::{items_of, texts};
use skillway_config::http::{OAuth, is_private};
use skillway_config::tokens::widened;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::JoinHandle;

use signature::Token;

/// How long keys are used before they are fetched again in the background. After twice that, a request waits for them.
const KEYS_LAST: Duration = Duration::from_secs(5 * 60);
/// The least time between two fetches, so that tokens with made-up keys cannot flood the issuer.
const FETCH_PAUSE: Duration = Duration::from_secs(2);
/// How long after a failed fetch the issuer is taken to be down still.
const LULL: Duration = Duration::from_secs(60);
const FETCH_PATIENCE: Duration = Duration::from_secs(5);
const MAX_DOCUMENT_BYTES: u64 = 1024 * 1024;
/// Seconds by which the issuer's clock may differ from ours.
pub(super) const LEEWAY: u64 = 30;

pub(super) enum Fault {
    /// The token is no good, for this reason.
    Invalid(&'static str),
    /// There is nothing to check it against.
    NoKeys,
}

pub(super) struct Issuer {
    pub config: OAuth,
    keys: RwLock<Keys>,
    /// Held while they are asked for.
    fetching: Arc<Mutex<()>>,
}

#[derive(Clone, Default)]
struct Keys {
    /// Those of the last fetch that succeeded, and its time.
    all: Option<(Arc<[Jwk]>, Instant)>,
    /// When the last one ended, well or not.
    asked: Option<Instant>,
}

impl Keys {
    fn were_asked_for_within(&self, time: Duration) -> bool {
        self.asked.is_some_and(|asked| asked.elapsed() <= time)
    }

    /// Those that may have made a signature under `id`.
    fn under(&self, id: Option<&str>) -> Option<Vec<Jwk>> {
        let fits = |key: &&Jwk| {
            key.common.public_key_use.as_ref().is_none_or(|purpose| *purpose == PublicKeyUse::Signature)
                && id.is_none_or(|id| key.common.key_id.as_deref() == Some(id))
        };
        Some(self.all.as_ref()?.0.iter().filter(fits).cloned().collect())
    }
}

async fn get(client: &reqwest::Client, url: Url) -> Result<Value> {
    let response = client.get(url).send().await?.error_for_status()?;
    ensure!(is_private(response.url()), "{} is not reached over HTTPS", response.url());
    let body = body_within(response, MAX_DOCUMENT_BYTES).await?;
    let body = body.with_context(|| format!("its answer is over the limit of {MAX_DOCUMENT_BYTES} bytes"))?;
    Ok(serde_json::from_slice(&body)?)
}

impl Issuer {
    pub fn new(config: OAuth) -> Arc<Self> {
        Arc::new(Self { config, keys: RwLock::default(), fetching: Arc::default() })
    }

    /// In the order of Authorization, "Authorization Server Metadata Discovery".
    async fn discover(&self, client: &reqwest::Client) -> Result<Url> {
        let issuer = Url::parse(&self.config.issuer)?;
        let path = issuer.path().trim_end_matches('/').to_owned();
        let mut failure = String::new();
        let oauth = "/.well-known/oauth-authorization-server";
        let openid = "/.well-known/openid-configuration";
        for place in [format!("{oauth}{path}"), format!("{openid}{path}"), format!("{path}{openid}")] {
            match get(client, issuer.join(&place)?).await {
                Ok(metadata) if metadata["issuer"] != self.config.issuer => {
                    failure = format!("it calls itself {}", metadata["issuer"])
                }
                Ok(metadata) => {
                    return Ok(Url::parse(metadata["jwks_uri"].as_str().context("its metadata has no `jwks_uri`")?)?);
                }
                Err(error) if failure.is_empty() => failure = format!("{error:#}"),
                Err(_) => {}
            }
        }
        bail!("its metadata cannot be used ({failure}); check `issuer`, or give `jwks_url`")
    }

    async fn fetch(&self) -> Result<Arc<[Jwk]>> {
        let client = Network::of_this_process().client_for(&self.config.issuer.parse()?).map_err(anyhow::Error::msg)?;
        let client = client.timeout(FETCH_PATIENCE).build()?;
        let url = if let Some(url) = &self.config.jwks_url { url.clone() } else { self.discover(&client).await? };
        let set = get(&client, url).await?;
        // One key of an unknown kind must not cost the others.
        let keys = set["keys"].as_array().context("its answer has no `keys`")?.iter();
        Ok(keys.filter_map(|key| serde_json::from_value(key.clone()).ok()).collect())
    }

    fn keys(&self) -> Keys {
        self.keys.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Fetches the keys in the background, so that the fetch outlasts a caller who gives up. If it fails, the old keys
    /// stay.
    fn refresh(self: &Arc<Self>, fetching: OwnedMutexGuard<()>) -> JoinHandle<()> {
        let issuer = self.clone();
        tokio::spawn(async move {
            let _fetching = fetching;
            if issuer.keys().were_asked_for_within(FETCH_PAUSE) {
                return;
            }
            let fetched = issuer.fetch().await.inspect_err(|error| {
                tracing::warn!("the keys of {} cannot be fetched: {error:#}", issuer.config.issuer)
            });
            let mut keys = issuer.keys.write().unwrap_or_else(PoisonError::into_inner);
            let now = Instant::now();
            *keys = Keys { all: fetched.ok().map(|all| (all, now)).or(keys.all.take()), asked: Some(now) };
        })
    }

    async fn keys_for(self: &Arc<Self>, id: Option<&str>) -> Result<Vec<Jwk>, Fault> {
        let known = self.keys();
        let is_older_than = |age| known.all.as_ref().is_none_or(|(_, fetched)| fetched.elapsed() > age);
        // While the issuer is down, only the first request after a lull waits for it.
        let is_stale = is_older_than(KEYS_LAST * 2) && !known.were_asked_for_within(LULL);
        let Some(keys) = known.under(id).filter(|keys| !keys.is_empty() && !is_stale) else {
            _ = self.refresh(self.fetching.clone().lock_owned().await).await;
            return self.keys().under(id).ok_or(Fault::NoKeys);
        };
        if is_older_than(KEYS_LAST)
            && let Ok(fetching) = self.fetching.clone().try_lock_owned()
        {
            self.refresh(fetching);
        }
        Ok(keys)
    }

    /// What `token` grants, and when it expires. It must be meant for one of `audiences`.
    pub async fn check(self: &Arc<Self>, token: &str, audiences: &[String]) -> Result<(Grant, u64), Fault> {
        let token = Token::parse(token).ok_or(Fault::Invalid("it is not a token of this server"))?;
        // Refuse HMAC: anyone could use a published key as its secret and sign a token.
        if token.algorithm().starts_with("HS") {
            return Err(Fault::Invalid("it is not signed with a public key"));
        }
        if !self.keys_for(token.header["kid"].as_str()).await?.iter().any(|key| token.is_signed_by(key)) {
            return Err(Fault::Invalid("its signature matches none of the issuer's keys"));
        }
        let claims = &token.claims;
        let audiences = self.config.audience.as_deref().unwrap_or(audiences);
        if ["exp", "iss", "aud", "sub"].iter().any(|name| claims[name].is_null()) {
            return Err(Fault::Invalid("it lacks one of exp, iss, aud and sub"));
        } else if claims["iss"] != self.config.issuer {
            return Err(Fault::Invalid("it is from another issuer"));
        } else if !audiences
            .iter()
            .any(|own| claims["aud"] == *own || items_of(&claims["aud"]).any(|named| named == own))
        {
            return Err(Fault::Invalid("its audience is not this server"));
        }
        self.granted(claims)
    }

    fn granted(&self, claims: &Value) -> Result<(Grant, u64), Fault> {
        let now = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let second = |time: &Value| time.as_f64().map(|time| time as u64);
        let expiry = second(&claims["exp"]).ok_or(Fault::Invalid("it lacks one of exp, iss, aud and sub"))?;
        if expiry.saturating_add(LEEWAY) < now {
            return Err(Fault::Invalid("it has expired"));
        } else if claims.get("nbf").is_some_and(|start| second(start).is_none_or(|start| start > now + LEEWAY)) {
            return Err(Fault::Invalid("it is not valid yet"));
        }
        let subject = claims["sub"].as_str().filter(|subject| (1..=255).contains(&subject.len()));
        // No token's name has a colon.
        let grant = Grant::new(format!("oauth:{}", subject.ok_or(Fault::Invalid("its sub is empty or too long"))?));
        let held = [texts(&claims["scope"]), texts(&claims["scp"])].concat().join(" ");
        let scopes = self.config.scopes.iter().filter(|scope| held.split(' ').any(|own| own == scope.claim));
        let grant = scopes.fold(grant, |grant, scope| widened(grant, &scope.workspaces, scope.read_only));
        Ok((grant, expiry))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use skillway_testkit::Pages;

    use super::*;

    #[tokio::test]
    async fn a_key_that_was_withdrawn_while_nobody_called_is_not_taken() {
        let site = Pages::start();
        site.put("/keys", json!({"keys": [{"kty": "RSA", "kid": "old", "n": "AQAB", "e": "AQAB"}]}).to_string());
        let jwks_url = Url::parse(&site.url("/keys")).ok();
        let issuer = Issuer::new(OAuth { issuer: site.url(""), jwks_url, audience: None, scopes: Vec::new() });
        let count = async || issuer.keys_for(Some("old")).await.ok().map(|keys| keys.len());
        assert_eq!(count().await, Some(1));
        site.put("/keys", json!({"keys": []}).to_string());
        assert_eq!(count().await, Some(1));
        // One fetch has failed since.
        let all = issuer.keys().all.map(|(all, fetched)| (all, fetched - KEYS_LAST * 3));
        *issuer.keys.write().unwrap() = Keys { all, asked: Some(Instant::now() - LULL * 2) };
        assert_eq!(count().await, Some(0));
    }
}
