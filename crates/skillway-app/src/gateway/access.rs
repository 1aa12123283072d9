//! Who a request is from: a bearer token of ours, or an OAuth issuer's. The library keeps to the `Grant`.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use futures::StreamExt;
use itertools::Itertools;
use skillway::Grant;
use skillway::internal::lock;
use skillway_config::Config;
use skillway_config::places::stamp_of;
use skillway_config::tokens::{self, Token, Tokens};

use super::admission::is_stream;
use super::jwt::{Fault, Issuer, LEEWAY};
use super::probes::METADATA;
use super::{Gateway, has_authentication};
use crate::assembly::live::Live;

/// How often the file is read though it looks the same, and how often a stream's token is looked at again.
const RECHECK: Duration = Duration::from_secs(1);

pub(super) struct Access {
    /// Whether tokens are required. Once true it stays true, even if the file of tokens is deleted.
    is_on: AtomicBool,
    known: Mutex<Known>,
    issuer: Mutex<Option<Arc<Issuer>>>,
    /// Who is let in while there are no tokens.
    pub without_tokens: WithoutTokens,
}

/// Who may use a server that has neither tokens nor OAuth.
#[derive(Clone)]
pub enum WithoutTokens {
    Anyone,
    /// Programs of the user who runs it.
    ThisUser,
    /// Whoever has this token, which lasts as long as the server.
    Token(String),
}

impl WithoutTokens {
    /// Lets in the user alone: by their programs' owner, or where this system cannot tell that, by a token.
    pub fn for_the_user(wants_token: bool) -> Result<Self> {
        Ok(if wants_token || !skillway::internal::can_tell_users_apart() {
            Self::Token(tokens::new_secret()?)
        } else {
            Self::ThisUser
        })
    }

    pub fn token(&self) -> Option<&str> {
        if let Self::Token(token) = self { Some(token) } else { None }
    }
}

/// Marks a request that a program of our own user has sent.
#[derive(Clone)]
pub(super) struct FromThisUser;

/// The file of tokens, as it was last read.
#[derive(Default)]
struct Known {
    stamp: (PathBuf, Option<(SystemTime, u64)>),
    read: Option<Instant>,
    by_hash: HashMap<String, Token>,
}

/// Marks a request that may read `/metrics`.
#[derive(Clone)]
pub(super) struct MayReadMetrics;

/// What let a request in, so that a stream can end with it.
enum Proof {
    Hash(String),
    /// The second at which a JWT expires, and the rules that it passed.
    Until(u64, Arc<Issuer>),
}

impl Access {
    /// # Errors
    /// If the file of tokens is there and cannot be read.
    pub fn new(live: &Live, without_tokens: WithoutTokens) -> Result<Self> {
        let config = live.loaded().config;
        Tokens::read(&tokens::file(&live.invocation, &config)?)?;
        let is_on = live.options.serves_others && has_authentication(&live.invocation, &config)?;
        Ok(Self { is_on: is_on.into(), known: Mutex::default(), issuer: Mutex::default(), without_tokens })
    }

    /// The token of this hash, by the file as it is now.
    fn token(&self, live: &Live, config: &Config, hash: &str) -> Option<Token> {
        let file = tokens::file(&live.invocation, config).ok()?;
        let seen = stamp_of(&file);
        let stamp = (file, seen);
        let mut known = lock(&self.known);
        if known.stamp != stamp || known.read.is_none_or(|read| read.elapsed() > RECHECK) {
            // If the file is unreadable, let nobody in: it may have revoked a token.
            let all = Tokens::read(&stamp.0).unwrap_or_else(|error| {
                if known.stamp != stamp || !known.by_hash.is_empty() {
                    tracing::error!("{error:#}");
                }
                Tokens::default()
            });
            known.by_hash = all.tokens.into_iter().map(|token| (token.hash.clone(), token)).collect();
            known.stamp = stamp;
            known.read = Some(Instant::now());
        }
        known.by_hash.get(hash).cloned()
    }

    fn issuer(&self, config: &Config) -> Option<Arc<Issuer>> {
        let wanted = config.http.oauth.as_ref()?;
        let mut issuer = lock(&self.issuer);
        issuer.take_if(|issuer| issuer.config != *wanted);
        Some(issuer.get_or_insert_with(|| Issuer::new(wanted.clone())).clone())
    }
}

/// A refusal with its challenge (RFC 6750, section 3; RFC 9728, section 5.1). It is the same
/// whether or not the workspace or the server in `path` exists.
fn challenge(
    gateway: &Gateway,
    config: &Config,
    request: &Request,
    status: StatusCode,
    fault: Option<(&str, &str)>,
) -> Response {
    let mut parts = vec![r#"realm="skillway""#.to_owned()];
    parts.extend(fault.map(|(code, reason)| format!(r#"error="{code}", error_description="{reason}""#)));
    if let Some((oauth, url)) = config.http.oauth.as_ref().zip(config.http.reach.url.as_ref()) {
        let scopes = oauth.scopes.iter().map(|scope| &*scope.name).join(" ");
        let path = Some(request.uri().path()).filter(|path| !path.contains(['"', '\\'])).unwrap_or_default();
        parts.push(format!(r#"resource_metadata="{url}{METADATA}{path}", scope="{}""#, scopes));
    }
    let message = fault.map_or_else(
        || "This server needs a token: send it as `Authorization: Bearer TOKEN`.".to_owned(),
        |(_, reason)| format!("The token is refused: {reason}."),
    );
    let mut response = gateway.refuse(request, status, fault.map_or("no_token", |(code, _)| code), &message);
    response.headers_mut().extend(
        HeaderValue::try_from(format!("Bearer {}", parts.join(", ")))
            .ok()
            .map(|value| (header::WWW_AUTHENTICATE, value)),
    );
    response
}

/// Whether the scopes behind `grant` reach the route at `path`. It does not look at what exists.
fn reaches(grant: &Grant, path: &str) -> bool {
    match path.strip_prefix("/workspaces/").and_then(|rest| rest.split('/').next()) {
        Some(workspace) => grant.allows(workspace),
        None if path == "/metrics" => grant.allows_everything(),
        None => *grant != Grant::new(grant.caller()),
    }
}

pub(super) async fn authenticate(State(gateway): State<Arc<Gateway>>, mut request: Request, next: Next) -> Response {
    let live = &gateway.live;
    let access = &gateway.access;
    let config = live.loaded().config;
    // Remove the header here, so that the token never reaches a server.
    let given = request.headers_mut().remove(header::AUTHORIZATION);
    let credentials = given.as_ref().and_then(|value| value.to_str().ok()?.trim().split_once(' '));
    let secret =
        credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, secret)| secret.trim());
    if !access.is_on.load(Ordering::Relaxed) {
        if !has_authentication(&live.invocation, &config).unwrap_or_default() {
            match &access.without_tokens {
                WithoutTokens::ThisUser if request.extensions().get::<FromThisUser>().is_none() => {
                    let message = "This server answers only programs of the user who runs it. \
                                   They can let others in with `skillway token create NAME`.";
                    return gateway.refuse(&request, StatusCode::FORBIDDEN, "other_user", message);
                }
                WithoutTokens::Token(own) if secret.map(tokens::hash) != Some(tokens::hash(own)) => {
                    return challenge(&gateway, &config, &request, StatusCode::UNAUTHORIZED, None);
                }
                _ => {}
            }
            request.extensions_mut().insert(MayReadMetrics);
            return next.run(request).await;
        }
        if let Err(error) = live.serve_others().await {
            tracing::error!("{error:#}");
            return gateway.refuse(&request, StatusCode::SERVICE_UNAVAILABLE, "config", "The server is not ready.");
        }
        access.is_on.store(true, Ordering::Relaxed);
    }
    let Some(secret) = secret else { return challenge(&gateway, &config, &request, StatusCode::UNAUTHORIZED, None) };

    let checked = match access.issuer(&config).filter(|_| !secret.starts_with(tokens::PREFIX)) {
        Some(issuer) => {
            let url = config.http.reach.url.as_deref().unwrap_or_default();
            let audiences = ["", "/", "/mcp", request.uri().path()].map(|path| format!("{url}{path}"));
            issuer.check(secret, &audiences).await.map(|(grant, until)| (grant, false, Proof::Until(until, issuer)))
        }
        None => match access.token(live, &config, &tokens::hash(secret)) {
            Some(token) if token.has_expired() => Err(Fault::Invalid("it has expired")),
            Some(token) => Ok((token.grant(), token.metrics, Proof::Hash(token.hash))),
            None => Err(Fault::Invalid("it is not a token of this server, or was revoked")),
        },
    };
    let (grant, proof) = match checked {
        Ok((grant, _, Proof::Until(..))) if !reaches(&grant, request.uri().path()) => {
            let fault = ("insufficient_scope", "none of its scopes reaches this route");
            return challenge(&gateway, &config, &request, StatusCode::FORBIDDEN, Some(fault));
        }
        Ok((grant, observes, proof)) => {
            if observes || grant.allows_everything() {
                request.extensions_mut().insert(MayReadMetrics);
            }
            (grant, proof)
        }
        Err(Fault::Invalid(reason)) => {
            return challenge(&gateway, &config, &request, StatusCode::UNAUTHORIZED, Some(("invalid_token", reason)));
        }
        Err(Fault::NoKeys) => {
            return gateway.refuse(
                &request,
                StatusCode::SERVICE_UNAVAILABLE,
                "no_keys",
                "The issuer's keys cannot be fetched; try again later.",
            );
        }
    };
    request.extensions_mut().insert(grant.clone());
    if !is_stream(&request) {
        return next.run(request).await;
    }
    let response = next.run(request).await;
    let ended = async move {
        while gateway.still_holds(&proof, &grant) {
            tokio::time::sleep(RECHECK).await;
        }
    };
    let is_endless = response
        .headers()
        .get(header::CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
    response.map(|body| if is_endless { Body::from_stream(body.into_data_stream().take_until(ended)) } else { body })
}

impl Gateway {
    fn still_holds(&self, proof: &Proof, grant: &Grant) -> bool {
        match proof {
            Proof::Until(expiry, issuer) => {
                self.live.loaded().config.http.oauth.as_ref() == Some(&issuer.config)
                    && SystemTime::UNIX_EPOCH.elapsed().is_ok_and(|now| now.as_secs() <= expiry.saturating_add(LEEWAY))
            }
            Proof::Hash(hash) => {
                let token = self.access.token(&self.live, &self.live.loaded().config, hash);
                token.is_some_and(|token| !token.has_expired() && token.grant() == *grant)
            }
        }
    }
}
