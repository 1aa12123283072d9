//! Logging in to a server, and keeping its tokens. rmcp speaks OAuth; this gives it a store
//! that several processes can share.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, AuthorizationRequest, AuthorizationSession,
    CredentialRefreshGuard, CredentialStore, InMemoryCredentialStore, OAuthClientConfig, StoredCredentials,
};
use serde::{Deserialize, Serialize};
use skillway_format::Digest;

use super::login_migration::UNCLAIMED;
use crate::sources::mcp::Remote;
use crate::sys::blocking::blocking;
use crate::sys::http::chain;
use crate::sys::stored::refuse_if_later;
use crate::{Environment, Error, write_atomically};

/// The version of a token file's format.
pub(crate) const FORMAT: u32 = 1;

/// All that is kept of one server's login.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    version: u32,
    /// The server's latest refusal, which says where to log in and for which scopes.
    challenge: Option<String>,
    metadata: Option<AuthorizationMetadata>,
    /// The secret of a client that we registered ourselves. A secret from the config is never copied here.
    client_secret: Option<String>,
    credentials: Option<StoredCredentials>,
}

/// The file of one server's login, readable by its owner alone.
#[derive(Clone)]
pub(crate) struct LoginStore {
    path: PathBuf,
    url: Url,
}

fn file_for(folder: &Path, owner: &str) -> PathBuf {
    folder.join(format!("{}.json", &Digest::of(owner).hex()[..32]))
}

impl LoginStore {
    /// Two entries with one URL are two accounts, so the entry's `name` counts too.
    pub fn of(folder: &Path, name: &str, url: &Url) -> Self {
        Self { path: file_for(folder, &format!("{name} {url}")), url: url.clone() }
    }

    /// The file that all entries with this URL once shared.
    pub fn shared_file(&self) -> PathBuf {
        file_for(self.path.parent().unwrap_or(&self.path), self.url.as_str())
    }

    pub fn file(&self) -> &Path {
        &self.path
    }

    fn refuse_if_later(&self) -> io::Result<()> {
        refuse_if_later(&self.path, FORMAT).and_then(|()| refuse_if_later(&self.shared_file(), FORMAT))
    }

    fn read(&self) -> io::Result<Record> {
        self.refuse_if_later()?;
        match fs::read(&self.path) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                Ok(Record::default())
            }
            bytes => serde_json::from_slice(&bytes?)
                .map_err(|_| io::Error::other(format!("{} is damaged; log out and in again", self.path.display()))),
        }
    }

    /// The lock that every writer holds. A refresh token works once, so two processes must
    /// not spend it together.
    async fn lock(&self) -> io::Result<File> {
        self.lock_beside("lock").await
    }

    /// Held while a process decides whether the stored token needs renewing, and renews it.
    pub async fn turn(&self) -> io::Result<File> {
        self.lock_beside("turn").await
    }

    async fn lock_beside(&self, extension: &str) -> io::Result<File> {
        let path = self.path.with_extension(extension);
        blocking(move || {
            path.parent().map(fs::create_dir_all).transpose()?;
            let file = File::options().create(true).append(true).open(path)?;
            file.lock().map(|()| file)
        })
        .await
    }

    /// The caller holds the lock.
    async fn change(&self, change: impl FnOnce(&mut Record) + Send + 'static) -> io::Result<()> {
        let tokens = self.clone();
        blocking(move || {
            let mut record = Record { version: FORMAT, ..tokens.read()? };
            change(&mut record);
            write_atomically(&tokens.path, &serde_json::to_vec(&record)?)
        })
        .await
    }

    pub async fn note_challenge(&self, challenge: String) -> io::Result<()> {
        let _lock = self.lock().await?;
        self.change(|record| record.challenge = Some(challenge)).await
    }

    /// Returns whether there was a login.
    pub async fn forget(&self) -> io::Result<bool> {
        self.refuse_if_later()?;
        _ = fs::remove_file(self.shared_file().with_extension(UNCLAIMED));
        if !self.path.exists() {
            return Ok(false);
        }
        let _lock = self.lock().await?;
        let had_login = self.read().map_or(true, |record| record.credentials.is_some());
        fs::remove_file(&self.path).map(|()| had_login)
    }

    /// It follows a server's pointers into a private network only where the user allows that.
    async fn manager(&self, remote: &Remote) -> Result<AuthorizationManager, AuthError> {
        match remote.private_network {
            true => AuthorizationManager::new_allowing_private_addresses(self.url.clone()).await,
            false => AuthorizationManager::new(self.url.clone()).await,
        }
    }

    /// What renews the stored login; `None` without one.
    pub async fn authorise(
        &self,
        remote: &Remote,
        environment: &Environment,
    ) -> Result<Option<AuthorizationManager>, AuthError> {
        let Record { metadata: Some(metadata), credentials: Some(credentials), challenge, client_secret, .. } =
            self.read().map_err(store_error)?
        else {
            return Ok(None);
        };
        let mut manager = self.manager(remote).await?;
        // Discovery tells rmcp the resource's name, for a refresh. The tokens go only to the
        // authorization server that issued them, whichever the server names now.
        _ = manager.resolve_metadata_from_challenge(challenge.as_deref()).await;
        manager.set_metadata(metadata);
        manager.set_credential_store(self.clone());
        let mut config = OAuthClientConfig::new(credentials.client_id, self.url.as_str());
        config.client_secret = client_secret.or_else(|| environment.expand(remote.client_secret.as_ref()?).ok());
        manager.configure_client(config)?;
        Ok(Some(manager))
    }
}

fn store_error(error: io::Error) -> AuthError {
    AuthError::CredentialStoreError(error.to_string())
}

/// rmcp writes only while it refreshes a token, and holds its refresh lock then.
#[async_trait]
impl CredentialStore for LoginStore {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read().map_err(store_error)?.credentials)
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        self.change(|record| record.credentials = Some(credentials)).await.map_err(store_error)
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.change(|record| record.credentials = None).await.map_err(store_error)
    }

    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        Ok(Some(CredentialRefreshGuard::new(self.lock().await.map_err(store_error)?)))
    }
}

/// A login that waits for a person to agree in their browser.
pub struct Login {
    server: String,
    tokens: LoginStore,
    session: AuthorizationSession,
    /// The new tokens go here first, so that a failed login leaves the old ones.
    granted: InMemoryCredentialStore,
    metadata: AuthorizationMetadata,
    registered_secret: Option<String>,
}

impl Login {
    pub(crate) async fn begin(
        server: &str,
        tokens: LoginStore,
        remote: &Remote,
        environment: &Environment,
        redirect: &str,
    ) -> Result<Self, AuthError> {
        let record = tokens.read().map_err(store_error)?;
        let mut manager = tokens.manager(remote).await?;
        let metadata = manager.resolve_metadata_from_challenge(record.challenge.as_deref()).await?.metadata;
        let granted = InMemoryCredentialStore::new();
        manager.set_metadata(metadata.clone());
        manager.set_credential_store(granted.clone());

        // Asking for more must not lose what was granted before.
        let same_issuer = record.metadata.is_some_and(|known| known.issuer == metadata.issuer);
        let held = record
            .credentials
            .filter(|_| same_issuer)
            .map(|credentials| credentials.granted_scopes)
            .unwrap_or_default();
        // Ask for the scopes in the challenge, or else the resource's, and never for all that the issuer has
        // (Authorization, "Scope Selection Strategy").
        let mut scopes = [manager.select_initial_scopes(&[]).await, held, remote.scopes.clone()].concat();
        scopes.sort();
        scopes.dedup();

        let expand = |text: &Option<String>| {
            text.as_ref()
                .map(|text| environment.expand(text))
                .transpose()
                .map_err(|error| AuthError::RegistrationFailed(error.to_string()))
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
                .register_client("Skillway", redirect, &scopes.iter().map(String::as_str).collect::<Vec<_>>())
                .await?;
            registered_secret.clone_from(&client.client_secret);
            request.client_id = Some(client.client_id);
            request.client_secret = client.client_secret;
        }
        let session = AuthorizationSession::new(manager, request).await.map_err(|(_, error)| error)?;
        Ok(Self { server: server.to_owned(), tokens, session, granted, metadata, registered_secret })
    }

    /// The page on which the person agrees.
    pub fn url(&self) -> &str {
        self.session.get_authorization_url()
    }

    /// Takes the URL that their browser was sent back to, and stores the tokens.
    pub async fn finish(self, callback: &str) -> Result<(), Error> {
        let server = self.server.clone();
        let store = async {
            self.session.handle_callback_url(callback).await?;
            let credentials = self.granted.load().await?;
            let _lock = self.tokens.lock().await.map_err(store_error)?;
            let metadata = Some(self.metadata);
            let client_secret = self.registered_secret;
            self.tokens
                .change(|record| {
                    (record.metadata, record.client_secret, record.credentials) = (metadata, client_secret, credentials)
                })
                .await
                .map_err(store_error)
        };
        store.await.map_err(|error| Error::Login { server, reason: chain(&error) })
    }
}
