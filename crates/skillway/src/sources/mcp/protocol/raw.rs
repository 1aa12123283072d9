//! A connection whose answers are handed on as the server wrote them, for judging that server.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::connection::Connection;
use super::relay::LatestCaller;
use crate::sources::mcp::UpstreamConfig;
use crate::sources::mcp::lifecycle::opening::Opening;
use crate::{Environment, Error};

/// Sends any request to an MCP server, and checks nothing: no filter, approval or verification
/// applies. It is for audits, and its answers are not for a model.
pub struct RawClient {
    connection: Connection,
    patience: Duration,
    tasks: TaskTracker,
}

impl RawClient {
    /// Starts or reaches the server, in the newest era that it speaks.
    pub async fn connect(config: &UpstreamConfig, environment: &Environment) -> Result<Self, Error> {
        let latest_caller = &LatestCaller::default();
        let stop = &CancellationToken::new();
        let tasks = &TaskTracker::new();
        let opening =
            Opening { config, environment, latest_caller, stop, tasks, began: Instant::now(), verbatim: true };
        tasks.close();
        let connected = opening.connect(None).await;
        tasks.wait().await;
        Ok(Self { connection: connected?.0, patience: config.policy.call_timeout, tasks: tasks.clone() })
    }

    /// Its `protocolVersion`, `capabilities` and `serverInfo`.
    pub fn introduction(&self) -> Result<Value, Error> {
        let info = self.connection.info()?;
        Ok(
            json!({"protocolVersion": info.protocol_version, "capabilities": info.capabilities, "serverInfo": info.server_info}),
        )
    }

    /// The answer: an object with either `result` or `error`. Known secrets are masked in an error.
    pub async fn request(&self, method: &str, params: Value) -> Result<Value, Error> {
        let request = serde_json::from_value(json!({"method": method, "params": params}));
        let exchange = self.connection.exchange(request.map_err(|error| Error::failed(method, error))?, None);
        let late = |_| Error::Timeout { tool: method.to_owned(), after: self.patience };
        Ok(match tokio::time::timeout(self.patience, exchange).await.map_err(late)?? {
            Ok(result) => json!({"result": result}),
            Err(error) => {
                json!({"error": {"code": error.code.0, "message": self.connection.secrets().mask(&error.message)}})
            }
        })
    }

    /// Ends the session, and stops a server that was started.
    pub async fn close(self) {
        self.connection.close().await;
        self.tasks.wait().await;
    }
}
