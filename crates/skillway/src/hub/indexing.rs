//! Asking servers for their tools, when an activation or a search first needs them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};

use super::state::{catching_panics, init};
use crate::sys::blocking::lock;
use crate::{Change, Entry, Error, Hub, Requester};

/// Servers that a search starts at once. Each can take 200 MB and seconds of CPU.
const AT_ONCE: usize = 4;
/// How long searches leave a server alone that failed, or that one of them waited for in vain.
const RESPITE: Duration = Duration::from_secs(120);

pub(super) struct Indexing {
    slots: Semaphore,
    failures: Mutex<HashMap<String, (Instant, Error)>>,
}

impl Default for Indexing {
    fn default() -> Self {
        Self { slots: Semaphore::new(AT_ONCE), failures: Mutex::default() }
    }
}

impl Hub {
    /// Starts the server of `skill`, caches its tools anew, and stops it unless it is in use.
    /// For a published skill, it gets that skill's entry anew.
    pub async fn refresh(&self, skill: &str) -> Result<Arc<Entry>, Error> {
        let entry = self.find(skill).await?;
        let _slot = self.state.indexing.slots.acquire().await;
        self.index(&entry, Change::External).await?;
        self.find(skill).await
    }

    /// Starts the server of `skill`, if it has one, and takes what that lists.
    pub(crate) async fn start(&self, skill: &str) -> Result<(), Error> {
        let entry = self.find(skill).await?;
        let provider = entry.provider();
        if entry.publication().is_none() {
            init(provider).await?;
            catching_panics(skill, provider.skill.backing().start(&Requester::default())).await?;
        }
        if !entry.is_current() {
            self.state.reload(&provider.source, Change::Learned).await;
        }
        Ok(())
    }

    pub(crate) async fn index(&self, entry: &Entry, change: Change) -> Result<(), Error> {
        let provider = entry.provider();
        catching_panics(entry.provider_name(), provider.skill.backing().index()).await?;
        self.state.reload(&provider.source, change).await;
        Ok(())
    }

    pub(super) async fn ensure_indexed(&self, entry: &Arc<Entry>) -> Result<(), Error> {
        if entry.is_current() {
            return Ok(());
        }
        let indexing = self.index_in_background(entry, false).await;
        indexing.unwrap_or_else(|error| Err(Error::failed(entry.provider_name(), error)))
    }

    /// A slow first start goes on when its caller gives up, so that the next one finds it done.
    fn index_in_background(&self, entry: &Arc<Entry>, queued: bool) -> JoinHandle<Result<(), Error>> {
        let hub = self.clone();
        let entry = entry.clone();
        tokio::spawn(async move {
            let _slot = if queued { hub.state.indexing.slots.acquire().await.ok() } else { None };
            if entry.provider().skill.backing().is_stale() {
                hub.state.reload(&entry.provider().source, Change::Learned).await;
                return Ok(());
            }
            hub.index(&entry, Change::Learned).await
        })
    }

    /// Indexes every server that needs it, those named in `query` first. Returns why some
    /// are still missing.
    pub(crate) async fn index_all(&self, query: &str, patience: Duration) -> Vec<Error> {
        let catalog = self.catalog().await;
        let mut wanted: Vec<_> =
            catalog.entries().iter().filter(|entry| !entry.is_current() && entry.is_for_model()).collect();
        let query = query.to_lowercase();
        wanted.sort_by_key(|entry| !query.contains(entry.provider_name()));

        let deadline = Instant::now() + patience;
        let failures = &self.state.indexing.failures;
        let attempts = wanted.into_iter().map(|entry| async move {
            let server = entry.provider_name().to_owned();
            let recent = lock(failures).get(&server).filter(|(when, _)| when.elapsed() < RESPITE).cloned();
            if let Some((_, error)) = recent.filter(|_| !entry.provider().skill.backing().is_stale()) {
                return Some(error);
            }
            let error = match timeout_at(deadline, self.index_in_background(entry, true)).await {
                Ok(Ok(indexed)) => indexed.err()?,
                _ => Error::Start { server: server.clone(), cause: "it is still starting; try again later".into() },
            };
            lock(failures).insert(server, (Instant::now(), error.clone()));
            Some(error)
        });
        join_all(attempts).await.into_iter().flatten().collect()
    }
}
