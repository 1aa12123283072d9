//! One OAuth login, from finding the issuer to storing the tokens.

use std::sync::Arc;

use itertools::Itertools;
use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, AuthorizationRequest, AuthorizationSession,
    CredentialStore, InMemoryCredentialStore,
};

use super::issuer_client::IssuerClient;
use super::store::{LoginStore, store_error};
use crate::sys::http::chain;
use crate::{Environment, Error, Remote, shorten};

/// A login that waits for a person to agree in their browser.
pub struct Login {
    server: String,
    tokens: LoginStore,
    session: AuthorizationSession,
    /// The new tokens go here first, so that a failed login leaves the old ones.
    granted: InMemoryCredentialStore,
    metadata: AuthorizationMetadata,
    registered_secret: Option<String>,
    remote: Remote,
}

/// `error` with its causes, and the setting that may help.
fn explain(error: &AuthError, remote: &Remote) -> String {
    let advice = match error {
        AuthError::AuthorizationServerMismatch { received_issuer, .. } => format!(
            "; if you trust that issuer for this server, set `oauth.issuer = {:?}`",
            shorten(received_issuer, 200)
        ),
        AuthError::RegistrationFailed(_) if remote.client_id.is_none() => {
            "; register an app with the service, and set `oauth.client_id` and any `oauth.client_secret`".to_owned()
        }
        // rmcp passes over an address that it refuses, so these errors may not name that cause.
        AuthError::DiscoveryRequestFailed { .. }
        | AuthError::AuthorizationServersUnavailable { .. }
        | AuthError::MetadataError(_)
            if !remote.private_network =>
        {
            "; if the server or its issuer is in a private network, set `oauth.private_network = true`".to_owned()
        }
        _ => String::new(),
    };
    shorten(&chain(error), 1000) + &advice
}

/// Finds the issuer of the server, whose latest refusal was `challenge`.
async fn discover(
    remote: &Remote,
    environment: &Environment,
    challenge: Option<&str>,
) -> Result<(AuthorizationManager, AuthorizationMetadata), AuthError> {
    let target = remote.prepare(environment).map_err(AuthError::InternalError)?;
    let client = IssuerClient::new(&target, remote.private_network)?;
    let manager = if remote.private_network {
        // Only this constructor lets rmcp follow a pointer to a private IP address.
        let mut manager = AuthorizationManager::new_allowing_private_addresses(target.url).await?;
        manager.with_client(client.without_redirects.clone())?;
        manager
    } else {
        AuthorizationManager::new_with_oauth_http_client(target.url, Arc::new(client.clone())).await?
    };
    let mut metadata = match manager.resolve_metadata_from_challenge(challenge).await {
        Ok(found) => found.metadata,
        Err(error) => match (&error, &remote.issuer) {
            (AuthError::AuthorizationServerMismatch { expected_issuer, .. }, Some(issuer)) => {
                client.metadata_under_another_name(expected_issuer, issuer).await.ok_or(error)?
            }
            _ => return Err(error),
        },
    };
    metadata.issuer = remote.issuer.clone().or(metadata.issuer);
    Ok((manager, metadata))
}

impl Login {
    pub(crate) async fn begin(
        server: &str,
        tokens: LoginStore,
        remote: &Remote,
        environment: &Environment,
        redirect: &str,
    ) -> Result<Self, Error> {
        let begin = async {
            let record = tokens.read().map_err(store_error)?;
            let (mut manager, mut metadata) = discover(remote, environment, record.challenge.as_deref()).await?;
            if !remote.scopes.is_empty() {
                // rmcp would add `offline_access` if it saw that the issuer has it.
                metadata.scopes_supported = None;
            }
            let granted = InMemoryCredentialStore::new();
            manager.set_metadata(metadata.clone());
            manager.set_credential_store(granted.clone());
            let scopes: Vec<String> = if remote.scopes.is_empty() {
                // Ask for the scopes in the challenge, or else the resource's, and never for all that the issuer has
                // (Authorization, "Scope Selection Strategy"). Asking for more must not lose what was granted before.
                let same_issuer = record.metadata.is_some_and(|known| known.issuer == metadata.issuer);
                let held = record
                    .credentials
                    .filter(|_| same_issuer)
                    .into_iter()
                    .flat_map(|credentials| credentials.granted_scopes);
                manager.select_initial_scopes(&[]).await.into_iter().chain(held).sorted().dedup().collect()
            } else {
                remote.scopes.clone()
            };
            let expand = |text: &Option<String>| {
                text.as_ref()
                    .map(|text| environment.expand(text))
                    .transpose()
                    .map_err(|error| AuthError::InternalError(error.to_string()))
            };
            let mut request =
                AuthorizationRequest::new(redirect).with_scopes(scopes.clone()).with_initial_scope_selection();
            request.client_id = expand(&remote.client_id)?;
            request.client_secret = expand(&remote.client_secret)?;
            request.client_metadata_url = expand(&remote.client_metadata_url)?;
            let takes_documents = metadata
                .additional_fields
                .get("client_id_metadata_document_supported")
                .is_some_and(|supported| *supported == true);
            let mut registered_secret = None;
            // The session would register too, but would keep the secret that a refresh needs.
            if request.client_id.is_none() && !(takes_documents && request.client_metadata_url.is_some()) {
                let client = manager
                    .register_client("Skillway", redirect, &scopes.iter().map(String::as_str).collect_vec())
                    .await?;
                registered_secret.clone_from(&client.client_secret);
                request.client_id = Some(client.client_id);
                request.client_secret = client.client_secret;
            }
            let session = AuthorizationSession::new(manager, request).await.map_err(|(_, error)| error)?;
            Ok(Self {
                server: server.to_owned(),
                tokens,
                session,
                granted,
                metadata,
                registered_secret,
                remote: remote.clone(),
            })
        };
        begin.await.map_err(|error| Error::Login { server: server.to_owned(), reason: explain(&error, remote) })
    }

    /// The page on which the person agrees.
    pub fn url(&self) -> &str {
        self.session.get_authorization_url()
    }

    /// Takes the URL that their browser was sent back to, and stores the tokens.
    pub async fn finish(self, callback: &str) -> Result<(), Error> {
        let server = self.server;
        let parameter =
            |name: &str| Some(Url::parse(callback).ok()?.query_pairs().find(|(key, _)| key == name)?.1.into_owned());
        if let Some(code) = parameter("error") {
            let said = [code].into_iter().chain(parameter("error_description")).join(": ");
            return Err(Error::Login { server, reason: format!("the service refused it ({})", shorten(&said, 500)) });
        }
        let store = async {
            self.session.handle_callback_url(callback).await?;
            let credentials = self.granted.load().await?;
            let _lock = self.tokens.lock().await.map_err(store_error)?;
            let change = self.tokens.change(move |record| {
                record.metadata = Some(self.metadata);
                record.client_secret = self.registered_secret;
                record.credentials = credentials;
            });
            change.await.map_err(store_error)
        };
        store.await.map_err(|error| Error::Login { server, reason: explain(&error, &self.remote) })
    }
}
