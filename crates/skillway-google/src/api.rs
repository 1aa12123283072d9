//! The two GET requests, and their refusals in plain words.

use std::sync::Arc;
use std::time::Duration;

use reqwest::{Client, Url, redirect};
use serde_json::Value;
use skillway::internal::shorten;

use crate::http::{safe_url, send, unreachable};
use crate::{Error, TokenSource, link, text};

const TIMEOUT: Duration = Duration::from_secs(60);

/// A way to Google's APIs, from which the two skills are made. Clones share their tokens.
#[derive(Clone)]
pub struct Google {
    client: Client,
    tokens: Arc<dyn TokenSource>,
    endpoint: Option<Url>,
}

impl Google {
    /// With an HTTP client of its own.
    pub fn new(tokens: impl TokenSource) -> Result<Self, Error> {
        let client = Client::builder().timeout(TIMEOUT).redirect(redirect::Policy::none()).build();
        Ok(Self::with_client(client.map_err(unreachable)?, tokens))
    }

    /// With your HTTP client, for the API and for tokens alike.
    pub fn with_client(client: Client, tokens: impl TokenSource) -> Self {
        Self { client, tokens: Arc::new(tokens), endpoint: None }
    }

    /// Asks `url` in place of both APIs' hosts: a proxy, or a mock.
    ///
    /// # Errors
    /// Unless it is HTTPS or on this machine, for it is sent the tokens.
    pub fn endpoint(self, url: &str) -> Result<Self, Error> {
        Ok(Self { endpoint: Some(safe_url(url)?), ..self })
    }

    pub(crate) async fn document(self, given: &str) -> Result<Value, Error> {
        // An editor would get the suggested words run together with those that they replace.
        let query = "?includeTabsContent=true&suggestionsViewMode=PREVIEW_WITHOUT_SUGGESTIONS";
        self.get("https://docs.googleapis.com", "document", given, query).await
    }

    pub(crate) async fn presentation(self, given: &str) -> Result<Value, Error> {
        self.get("https://slides.googleapis.com", "presentation", given, "").await
    }

    async fn get(&self, host: &str, kind: &str, given: &str, query: &str) -> Result<Value, Error> {
        let id = link::id(given, kind)?;
        let host = self.endpoint.as_ref().map_or(host, Url::as_str);
        let url = format!("{}/v1/{kind}s/{id}{query}", host.trim_end_matches('/'));
        let attempt = async || {
            let token = self.tokens.token(&self.client).await;
            let token = token
                .map_err(|error| error.downcast().map_or_else(|other| Error::Token(other.to_string()), |ours| *ours))?;
            let request = || match (self.client.get(&url).bearer_auth(&token), self.tokens.quota_project()) {
                (request, Some(project)) => request.header("x-goog-user-project", project),
                (request, None) => request,
            };
            let answer = send(request).await?;
            if answer.0 == 401 {
                self.tokens.refused(&token).await;
            }
            Ok::<_, Error>(answer)
        };
        let (status, answer) = match attempt().await? {
            (401, _) => attempt().await?,
            answer => answer,
        };
        let account = self.tokens.account().unwrap_or("the account that these credentials belong to");
        let is_about = |reason: &str| answer["error"]["details"].to_string().contains(reason);
        let advice = match status {
            200 if answer.is_object() => return Ok(answer),
            200 => "The answer is not JSON; is a proxy in the way?".to_owned(),
            401 => "The credentials are not accepted; renew them.".to_owned(),
            403 if is_about("SERVICE_DISABLED") => {
                "Enable this API in the credentials' Google Cloud project.".to_owned()
            }
            403 if is_about("SCOPE_INSUFFICIENT") => format!("Authorise again, with the scope {kind}s.readonly."),
            403 => format!("Share it with {account}, as a viewer."),
            404 => format!("Check the ID, and that it is shared with {account}."),
            400 => format!("An uploaded Office file has to be saved as a Google {kind} first."),
            _ => "Try again later.".to_owned(),
        };
        let said = shorten(text(&answer, "/error/message"), 500);
        Err(Error::Refused(
            status,
            format!("The {kind} {id} cannot be read. {advice} (HTTP {}).", format!("{status} {said}").trim()),
        ))
    }
}

impl std::fmt::Debug for Google {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Google").field("account", &self.tokens.account()).finish_non_exhaustive()
    }
}
