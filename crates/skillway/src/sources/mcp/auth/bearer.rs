//! The access token of a stored login, renewed when it is old or refused.
//!
//! rmcp's `AuthClient` renews inside the request that needs it. A refresh token works once, so a
//! request that was dropped between the exchange and the write would lose the login.

use std::sync::Arc;

use rmcp::transport::auth::{AuthError, AuthorizationManager};
use tokio::sync::Mutex;
use tokio_util::task::TaskTracker;

use super::store::LoginStore;
use crate::sources::mcp::transport::refusal::status_of;
use crate::sources::mcp::transport::sse::HttpError;

#[derive(Clone)]
pub(crate) struct Bearer {
    manager: Arc<Mutex<AuthorizationManager>>,
    tokens: LoginStore,
    /// The renewals in progress. The server's owner waits for them before it exits.
    tasks: TaskTracker,
}

impl Bearer {
    pub fn new(manager: AuthorizationManager, tokens: LoginStore, tasks: TaskTracker) -> Self {
        Self { manager: Arc::new(Mutex::new(manager)), tokens, tasks }
    }

    /// Sends a request with the token, and again with a newer one after a 401, which says that nothing ran.
    pub async fn send<T, F>(&self, send: impl Fn(Option<String>) -> F) -> Result<T, HttpError>
    where
        F: Future<Output = Result<T, HttpError>>,
    {
        let Some(token) = self.token(None).await? else { return send(None).await };
        match send(Some(token.clone())).await {
            Err(refusal) if status_of(&refusal) == Some(401) => match self.token(Some(token.clone())).await? {
                Some(newer) if newer != token => send(Some(newer)).await,
                _ => Err(refusal),
            },
            outcome => outcome,
        }
    }

    /// The stored token, or a new one if that is the `refused` one; `None` where only a login helps.
    async fn token(&self, refused: Option<String>) -> Result<Option<String>, AuthError> {
        let manager = self.manager.clone().lock_owned().await;
        // A second renewal would withdraw the token that another process has just got. Where no lock can be made, a
        // token can still be used, and rmcp refuses to renew it.
        let turn = self.tokens.turn().await.ok();
        let task = self.tasks.spawn(async move {
            let _turn = turn;
            let stored = manager.get_access_token().await?;
            if refused.as_ref() != Some(&stored) {
                return Ok(stored);
            }
            manager.refresh_token().await?;
            manager.get_access_token().await
        });
        match task.await.map_err(|error| AuthError::InternalError(error.to_string()))? {
            Err(AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_)) => Ok(None),
            token => token.map(Some),
        }
    }
}
