//! The HTTP gateway that the daemon keeps for the dashboard. Its servers are the daemon's own.

use std::sync::Arc;

use anyhow::{Result, bail};
use skillway_config::Invocation;
use skillway_config::agent_files::Wrapped;
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::assembly::HubOptions;
use crate::assembly::live::Live;
use crate::daemon::Daemon;
use crate::gateway::{self, WithoutTokens};

#[derive(Default)]
pub(super) struct KeptGateway(Mutex<Option<Open>>);

struct Open {
    live: Arc<Live>,
    url: String,
    token: Option<String>,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl KeptGateway {
    /// It also ends when `stop` is cancelled.
    pub async fn open(
        &self,
        invocation: Invocation,
        daemon: Daemon,
        address: &str,
        stop: CancellationToken,
    ) -> Result<()> {
        let mut open = self.0.lock().await;
        if let Some(open) = &*open {
            bail!("the gateway runs already, at {}; stop it first", open.url);
        }
        let listener = gateway::listen_locally(address)?;
        let mut options = HubOptions {
            daemon: Some(daemon),
            serves_http: true,
            wrapped: Wrapped::NamedByAWorkspace,
            ..HubOptions::default()
        };
        let config = options.config(&invocation)?;
        options.serves_others = gateway::check_exposure(&invocation, &config, listener.local_addr()?, false)?;
        let url = format!("http://{}", listener.local_addr()?);
        let live = Arc::new(Live::start(invocation, options)?);
        let server = gateway::server(&live, config.serving);
        let stopped = stop.clone();
        let without_tokens = WithoutTokens::for_the_user(false)?;
        let token = without_tokens.token().filter(|_| !live.options.serves_others).map(str::to_owned);
        let serving =
            gateway::Gateway::new(live.clone(), without_tokens)?.serve(server, listener, std::future::pending());
        let kept = live.clone();
        let task = tokio::spawn(async move {
            tokio::select! {
                _ = serving => {}
                () = live.follow() => {}
                () = stopped.cancelled() => {}
            }
            live.close().await;
        });
        *open = Some(Open { live: kept, url, token, stop, task });
        Ok(())
    }

    pub async fn url(&self) -> Option<String> {
        self.0.lock().await.as_ref().map(|open| open.url.clone())
    }

    pub async fn token(&self) -> Option<String> {
        self.0.lock().await.as_ref()?.token.clone()
    }

    /// How the config that it serves differs from the files.
    pub async fn lag(&self) -> Option<String> {
        self.0.lock().await.as_ref()?.live.loaded().lag()
    }

    pub async fn close(&self) {
        if let Some(open) = self.0.lock().await.take() {
            open.stop.cancel();
            _ = open.task.await;
        }
    }
}
