//! The HTTP gateway that the daemon keeps for the dashboard. Its servers are the daemon's own.

use std::sync::Arc;

use anyhow::{Result, bail};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::config::agents::Wrapped;
use crate::context::Context;
use crate::gateway::{self, Door};
use crate::live::Live;

#[derive(Default)]
pub(super) struct Gateway(Mutex<Option<Open>>);

struct Open {
    url: String,
    token: Option<String>,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Gateway {
    /// It also ends when `stop` is cancelled.
    pub async fn open(&self, context: Context, address: &str, stop: CancellationToken) -> Result<()> {
        let mut open = self.0.lock().await;
        if let Some(open) = &*open {
            bail!("the gateway runs already, at {}; stop it first", open.url);
        }
        let context = Context { wrapped: Wrapped::NamedByAWorkspace, ..context };
        let (listener, config) = (gateway::listen_locally(address)?, context.config()?);
        let context = Context { serves_others: gateway::has_authentication(&context, &config)?, ..context };
        if !config.http.reach.hosts.is_empty() && !context.serves_others {
            bail!(
                "[http] names other hosts, and anyone there could run your tools; make a token with `skillway token create NAME`"
            );
        }
        let (url, live) = (format!("http://{}", listener.local_addr()?), Arc::new(Live::start(context, &[])?));
        let (server, stopped) = (gateway::server(&live, config.serving), stop.clone());
        let door = Door::for_the_user(false)?;
        let token = door.token().filter(|_| !live.context.serves_others).map(str::to_owned);
        let serving = gateway::Gateway::new(live.clone(), door)?.serve(server, listener, std::future::pending());
        let task = tokio::spawn(async move {
            tokio::select! {
                _ = serving => {}
                () = live.follow() => {}
                () = stopped.cancelled() => {}
            }
            live.close().await;
        });
        *open = Some(Open { url, token, stop, task });
        Ok(())
    }

    pub async fn url(&self) -> Option<String> {
        self.0.lock().await.as_ref().map(|open| open.url.clone())
    }

    pub async fn token(&self) -> Option<String> {
        self.0.lock().await.as_ref()?.token.clone()
    }

    pub async fn close(&self) {
        if let Some(open) = self.0.lock().await.take() {
            open.stop.cancel();
            _ = open.task.await;
        }
    }
}
