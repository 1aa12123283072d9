//! Keeping a login's tokens. rmcp speaks OAuth; this gives it a store that several processes can share.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, CredentialRefreshGuard, CredentialStore, OAuthClientConfig,
    StoredCredentials,
};
use serde::{Deserialize, Serialize};
use skillway_format::Digest;

use super::issuer_client::IssuerClient;
use super::login_migration::UNCLAIMED;
use crate::sources::mcp::Remote;
use crate::sys::blocking::blocking;
use crate::sys::stored::refuse_if_later;
use crate::{Environment, write_atomically};

/// The version of a token file's format.
pub(crate) const FORMAT: u32 = 1;

/// All that is kept of one server's login.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Record {
    version: u32,
    /// The server's latest refusal, which says where to log in and for which scopes.
    pub(super) challenge: Option<String>,
    pub(super) metadata: Option<AuthorizationMetadata>,
    /// The secret of a client that we registered ourselves. A secret from the config is never copied here.
    pub(super) client_secret: Option<String>,
    pub(super) credentials: Option<StoredCredentials>,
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

    pub(super) fn read(&self) -> io::Result<Record> {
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
    pub(super) async fn lock(&self) -> io::Result<File> {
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
            // Windows cannot lock a file that is open for appending alone.
            let file = File::options().create(true).read(true).append(true).open(path)?;
            file.lock().map(|()| file)
        })
        .await
    }

    /// The caller holds the lock.
    pub(super) async fn change(&self, change: impl FnOnce(&mut Record) + Send + 'static) -> io::Result<()> {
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
        let target = remote.prepare(environment).map_err(AuthError::InternalError)?;
        let client = Arc::new(IssuerClient::new(&target, remote.private_network)?);
        let mut manager = AuthorizationManager::new_with_oauth_http_client(self.url.clone(), client).await?;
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

pub(super) fn store_error(error: io::Error) -> AuthError {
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
