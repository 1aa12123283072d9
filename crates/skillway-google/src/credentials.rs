//! Access tokens, from a service account's key or an authorised user's refresh token.

use std::io::Read;
use std::path::Path;
use std::time::{Duration, SystemTime};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, Url};
use rustls_pki_types::PrivateKeyDer;
use rustls_pki_types::pem::PemObject;
use serde_json::{Value, json};
use skillway::internal::shorten;
use skillway::{BoxError, async_trait};
use tokio::sync::Mutex;

use crate::http::{safe_url, send};
use crate::{Error, text};

/// What a service account's tokens are asked for. A [`TokenSource`] of your own needs no more.
pub const SCOPES: [&str; 2] =
    ["https://www.googleapis.com/auth/documents.readonly", "https://www.googleapis.com/auth/presentations.readonly"];

const TOKEN_URI: &str = "https://oauth2.googleapis.com/token";
const MAX_FILE_BYTES: u64 = 64 * 1024;
/// A token is replaced this long before it expires.
const MARGIN: u64 = 60;

/// Gives OAuth access tokens for Google's APIs.
#[async_trait]
pub trait TokenSource: Send + Sync + 'static {
    /// A token that is valid now. `client` is the one that the API is asked with.
    async fn token(&self, client: &Client) -> Result<String, BoxError>;

    /// Is told that Google refused `token`, and is then asked once more.
    async fn refused(&self, _token: &str) {}

    /// The address that a file has to be shared with, if it is known.
    fn account(&self) -> Option<&str> {
        None
    }

    /// The Google Cloud project whose quota the requests use, if that is not the token's own.
    fn quota_project(&self) -> Option<&str> {
        None
    }
}

/// A token that the caller has got by itself.
#[async_trait]
impl TokenSource for String {
    async fn token(&self, _: &Client) -> Result<String, BoxError> {
        Ok(self.clone())
    }
}

/// The content of a credentials file of the type `service_account` or `authorized_user`.
pub struct Credentials {
    grant: Grant,
    account: Option<String>,
    quota_project: Option<String>,
    token_uri: Url,
    /// The latest token, and the time until which it is used. Callers wait here for one exchange.
    latest: Mutex<Option<(String, u64)>>,
}

enum Grant {
    ServiceAccount { key: RsaKeyPair, key_id: String },
    User { client_id: String, client_secret: String, refresh_token: String },
}

/// In seconds since 1970. Unlike a monotonic clock, it goes on while a laptop sleeps.
fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().as_ref().map_or(0, Duration::as_secs)
}

impl Credentials {
    /// Reads the JSON file at `path`. No other place is ever looked in.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let mut bytes = Vec::new();
        let in_file = |reason: String| Error::Setup(format!("{}: {reason}", path.display()));
        match std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)) {
            Err(error) => Err(in_file(format!("cannot be read: {error}"))),
            Ok(size) if size as u64 > MAX_FILE_BYTES => {
                Err(in_file(format!("is larger than the limit of {MAX_FILE_BYTES} bytes; is it the right file?")))
            }
            Ok(_) => {
                let json = skillway::format::decode(&bytes).map_err(|problem| in_file(problem.message))?;
                Self::from_json(&json).map_err(|error| in_file(error.to_string()))
            }
        }
    }

    /// The same from the file's text.
    pub fn from_json(json: &str) -> Result<Self, Error> {
        let refuse = |reason: &str| Error::Setup(format!("{reason}; download the credentials from Google anew"));
        let file: Value =
            serde_json::from_str(json).map_err(|error| refuse(&format!("this is not valid JSON: {error}")))?;
        let optional =
            |key: &str| Some(text(&file, &format!("/{key}")).trim().to_owned()).filter(|value| !value.is_empty());
        let field = |key: &str| optional(key).ok_or_else(|| refuse(&format!("`{key}` is missing")));
        let (grant, account) = match optional("type").as_deref() {
            Some("service_account") => {
                // A key that went through a variable often has its line breaks spelt out.
                let key = match PrivateKeyDer::from_pem_slice(field("private_key")?.replace("\\n", "\n").as_bytes()) {
                    Ok(PrivateKeyDer::Pkcs8(key)) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok(),
                    Ok(PrivateKeyDer::Pkcs1(key)) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok(),
                    _ => None,
                };
                let key = key.ok_or_else(|| refuse("`private_key` is not an RSA key of 2048 bits or more, in PEM"))?;
                (
                    Grant::ServiceAccount { key, key_id: optional("private_key_id").unwrap_or_default() },
                    Some(field("client_email")?),
                )
            }
            // Google's own Python library writes a user's file without a type.
            kind @ (Some("authorized_user") | None) if kind.is_some() || optional("refresh_token").is_some() => {
                let client_id = field("client_id")?;
                let client_secret = field("client_secret")?;
                (Grant::User { client_id, client_secret, refresh_token: field("refresh_token")? }, optional("account"))
            }
            _ => {
                let reason =
                    "its `type` must be service_account or authorized_user; an OAuth client's own file is neither";
                return Err(Error::Setup(reason.to_owned()));
            }
        };
        let token_uri = safe_url(optional("token_uri").as_deref().unwrap_or(TOKEN_URI))?;
        Ok(Self { grant, account, quota_project: optional("quota_project_id"), token_uri, latest: Mutex::default() })
    }

    /// The body of the request for a token (RFC 7523; RFC 6749, section 6).
    fn request(&self) -> Result<String, Error> {
        let mut form = form_urlencoded::Serializer::new(String::new());
        match &self.grant {
            Grant::ServiceAccount { key, key_id } => {
                let mut header = json!({"alg": "RS256", "typ": "JWT"});
                if !key_id.is_empty() {
                    header["kid"] = key_id.as_str().into();
                }
                let now = now();
                let claims = json!({"iss": self.account, "scope": SCOPES.join(" "), "aud": self.token_uri.as_str(), "iat": now, "exp": now + 3600});
                let signed = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
                let mut signature = vec![0; key.public_modulus_len()];
                key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
                    .map_err(|_| Error::Token("the request cannot be signed with this key".to_owned()))?;
                form.append_pair("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer")
                    .append_pair("assertion", &format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
            }
            // The scopes are those that the user granted.
            Grant::User { client_id, client_secret, refresh_token } => form.extend_pairs([
                ("grant_type", "refresh_token"),
                ("client_id", client_id),
                ("client_secret", client_secret),
                ("refresh_token", refresh_token),
            ]),
        };
        Ok(form.finish())
    }
}

#[async_trait]
impl TokenSource for Credentials {
    async fn token(&self, client: &Client) -> Result<String, BoxError> {
        let mut latest = self.latest.lock().await;
        if let Some((token, _)) = latest.as_ref().filter(|(_, until)| now() < *until) {
            return Ok(token.clone());
        }
        let form = self.request()?;
        let request = || {
            client
                .post(self.token_uri.clone())
                .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
                .body(form.clone())
        };
        let (status, answer) = send(request).await?;
        let Some(token) = answer["access_token"].as_str().filter(|_| status == 200) else {
            let said = shorten(&format!("{} {}", text(&answer, "/error"), text(&answer, "/error_description")), 300);
            let advice = "check that the credentials have not been revoked, and this machine's clock";
            return Err(Error::Token(format!("HTTP {status} {}; {advice}", said.trim())).into());
        };
        let life = answer["expires_in"].as_u64().unwrap_or(3600).saturating_sub(MARGIN);
        Ok(latest.insert((token.to_owned(), now().saturating_add(life))).0.clone())
    }

    async fn refused(&self, token: &str) {
        self.latest.lock().await.take_if(|(latest, _)| latest == token);
    }

    fn account(&self) -> Option<&str> {
        self.account.as_deref()
    }

    fn quota_project(&self) -> Option<&str> {
        self.quota_project.as_deref()
    }
}

impl std::fmt::Debug for Credentials {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Credentials").field("account", &self.account).finish_non_exhaustive()
    }
}
