//! The HTTP client of a login. It uses the server's proxy and certificates, keeps a server's pointers out of private
//! networks, and reads token responses as issuers really send them.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, StatusCode, Url, redirect};
use rmcp::transport::auth::{
    AuthError, AuthorizationMetadata, OAuthAddressPolicy, OAuthHttpClient, OAuthHttpClientFuture,
    OAuthHttpRedirectPolicy, OAuthHttpRequest,
};
use serde_json::{Value, json};

use crate::BoxError;
use crate::sources::mcp::remote::Target;
use crate::sys::http::body_within;
use crate::sys::network::Network;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BODY_BYTES: u64 = 1024 * 1024;
const MAX_REDIRECTS: usize = 5;

#[derive(Clone)]
pub(super) struct IssuerClient {
    pub without_redirects: Client,
    with_redirects: Client,
    policy: OAuthAddressPolicy,
}

/// Looks a name up, and leaves out the addresses that the policy forbids.
#[derive(Clone)]
struct Resolver(OAuthAddressPolicy, Network);

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let Self(policy, network) = self.clone();
        Box::pin(async move {
            let host = name.as_str();
            let is_allowed =
                |address: &SocketAddr| network.is_proxy_host(host) || policy.allows_resolved_ip(address.ip());
            let allowed: Vec<_> = tokio::net::lookup_host((host, 0)).await?.filter(is_allowed).collect();
            if allowed.is_empty() {
                return Err(format!("{host} has only private addresses").into());
            }
            Ok(Box::new(allowed.into_iter()) as Addrs)
        })
    }
}

impl IssuerClient {
    pub fn new(target: &Target, allows_private: bool) -> Result<Self, AuthError> {
        let policy = OAuthAddressPolicy::new(&target.url);
        let policy = if allows_private { policy.allowing_private_addresses() } else { policy };
        let build = |redirects| -> Result<Client, AuthError> {
            let builder = target.network.client_for(&target.url).map_err(AuthError::InternalError)?;
            Ok(builder
                .timeout(TIMEOUT)
                .redirect(redirects)
                .dns_resolver(Arc::new(Resolver(policy, target.network.clone())))
                .build()?)
        };
        let where_allowed = redirect::Policy::custom(move |hop| {
            if policy.allows_url(hop.url()) && hop.previous().len() <= MAX_REDIRECTS {
                hop.follow()
            } else {
                hop.stop()
            }
        });
        Ok(Self { without_redirects: build(redirect::Policy::none())?, with_redirects: build(where_allowed)?, policy })
    }

    async fn send(&self, client: &Client, request: reqwest::Request) -> Result<http::Response<Vec<u8>>, BoxError> {
        if !self.policy.allows_url(request.url()) {
            return Err(format!("{} is a private address", request.url().origin().ascii_serialization()).into());
        }
        let response = client.execute(request).await?;
        let mut reply = http::Response::new(Vec::new());
        *reply.status_mut() = response.status();
        *reply.headers_mut() = response.headers().clone();
        let body = body_within(response, MAX_BODY_BYTES).await?;
        *reply.body_mut() = body.ok_or_else(|| format!("the answer is over the limit of {MAX_BODY_BYTES} bytes"))?;
        Ok(reply)
    }

    /// The metadata that is published for the issuer `advertised`, if it names `issuer` instead.
    pub async fn metadata_under_another_name(&self, advertised: &str, issuer: &str) -> Option<AuthorizationMetadata> {
        let advertised = Url::parse(advertised).ok()?;
        let path = advertised.path().trim_end_matches('/');
        let openid = "/.well-known/openid-configuration";
        for place in [
            format!("/.well-known/oauth-authorization-server{path}"),
            format!("{openid}{path}"),
            format!("{path}{openid}"),
        ] {
            let request = self.without_redirects.get(advertised.join(&place).ok()?).build().ok()?;
            let reply = self.send(&self.without_redirects, request).await.ok()?;
            match serde_json::from_slice::<AuthorizationMetadata>(reply.body()) {
                Ok(metadata) if metadata.issuer.as_deref() == Some(issuer) => return Some(metadata),
                _ => {}
            }
        }
        None
    }
}

impl OAuthHttpClient for IssuerClient {
    fn execute(
        &self,
        OAuthHttpRequest { request, redirect_policy, .. }: OAuthHttpRequest,
    ) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let grant = request.body().split(|byte| *byte == b'&').find_map(|pair| pair.strip_prefix(b"grant_type="));
            let is_refresh = grant.map(|grant| grant == b"refresh_token");
            let client = if redirect_policy == OAuthHttpRedirectPolicy::Follow {
                &self.with_redirects
            } else {
                &self.without_redirects
            };
            let mut reply = self.send(client, request.try_into()?).await?;
            is_refresh.into_iter().for_each(|is_refresh| mend_token_response(&mut reply, is_refresh));
            Ok(reply)
        })
    }
}

/// Gives a token response the form of RFC 6749, section 5. A refresh token works once, so refusing a response that
/// has the next one would lose the login.
fn mend_token_response(reply: &mut http::Response<Vec<u8>>, is_refresh: bool) {
    let Ok(Value::Object(mut fields)) = serde_json::from_slice(reply.body()) else { return };
    fields.retain(|_, value| !value.is_null());
    if reply.status().is_success() && fields.contains_key("access_token") {
        *reply.status_mut() = StatusCode::OK;
        fields.entry("token_type").or_insert("Bearer".into());
        if let Some(seconds) =
            fields.get("expires_in").and_then(|given| given.as_f64().or_else(|| given.as_str()?.parse().ok()))
        {
            fields.insert("expires_in".to_owned(), json!(seconds as u64));
        }
    } else if let Some(error) = fields.get_mut("error") {
        // GitHub sends its errors with status 200.
        if reply.status().is_success() {
            *reply.status_mut() = StatusCode::BAD_REQUEST;
        }
        // After any of these only a new login helps, and that registers a new client too.
        if is_refresh && ["invalid_client", "unauthorized_client", "bad_refresh_token"].iter().any(|code| error == code)
        {
            *error = "invalid_grant".into();
        }
    }
    reply.headers_mut().insert(http::header::CONTENT_TYPE, http::HeaderValue::from_static("application/json"));
    *reply.body_mut() = Value::Object(fields).to_string().into_bytes();
}
