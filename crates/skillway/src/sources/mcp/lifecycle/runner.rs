//! When a server runs: started once for all who ask, kept while in use, stopped when idle.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use skillway_format::Listed;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SetOnce};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::opening::Opening;
use crate::sources::mcp::listing::{Listing, Listings};
use crate::sources::mcp::protocol::connection::Connection;
use crate::sources::mcp::protocol::relay::LatestCaller;
use crate::sources::mcp::server_skill::explained;
use crate::sources::mcp::{Running, UpstreamConfig};
use crate::sys::blocking::{blocking, lock};
use crate::sys::presence::Presence;
use crate::sys::secret_command;
use crate::{Environment, Error, Requester};

/// The pause before a restart doubles from this with each failure after the first.
const FIRST_BACK_OFF: Duration = Duration::from_millis(100);
const MAX_BACK_OFF: Duration = Duration::from_secs(5);

/// How long a first call waits for a modern server to confirm that it will tell of changes.
const SUBSCRIBE_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// The server stops again as soon as it is listed.
    Index,
    /// The server stays until it is idle.
    Call,
}

pub(crate) struct Runner {
    pub config: UpstreamConfig,
    pub listings: Listings,
    pub environment: Environment,
    latest_caller: LatestCaller,
    places: Arc<Semaphore>,
    /// The concurrency permits of each caller who has a call in flight, keyed by the caller's identity.
    shares: Mutex<HashMap<String, Arc<Semaphore>>>,
    state: Mutex<State>,
    tasks: TaskTracker,
    closed: CancellationToken,
}

struct State {
    /// The latest run. It takes no new users once its `stop` is cancelled.
    run: Option<Arc<Run>>,
    users: usize,
    idle_since: Instant,
    /// Whether the run has served a call, and so may hold state.
    called: bool,
    /// Failed starts and crashes since the last answered call.
    failures: u32,
}

/// One life of the server's process.
struct Run {
    started: SetOnce<Result<Arc<Connection>, Error>>,
    stop: CancellationToken,
    ended: CancellationToken,
}

/// Keeps the server running while it is held.
pub(crate) struct Lease {
    runner: Arc<Runner>,
    run: Arc<Run>,
    /// Whether this lease is the one that started the run.
    first: bool,
    /// Concurrency permits for a call: one for the server, one for the caller.
    places: Vec<OwnedSemaphorePermit>,
}

impl Lease {
    /// Waits until the server runs. Concurrent callers share one start and its fate.
    pub async fn connected(self) -> Result<(Self, Arc<Connection>), Error> {
        let connection = self.run.started.wait().await.clone()?;
        Ok((self, connection))
    }

    pub fn runner(&self) -> &Runner {
        &self.runner
    }

    pub fn note_success(&self) {
        lock(&self.runner.state).failures = 0;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut state = lock(&self.runner.state);
        if state.run.as_ref().is_some_and(|run| Arc::ptr_eq(run, &self.run)) {
            state.users -= 1;
            state.idle_since = Instant::now();
            if state.users == 0 && !state.called {
                self.run.stop.cancel();
            }
        }
    }
}

fn places(count: usize) -> Arc<Semaphore> {
    Arc::new(Semaphore::new(count.min(Semaphore::MAX_PERMITS)))
}

impl Runner {
    pub fn new(config: UpstreamConfig, environment: Environment) -> Arc<Self> {
        let state = Mutex::new(State { run: None, users: 0, idle_since: Instant::now(), called: false, failures: 0 });
        Arc::new(Self {
            listings: Listings::new(&config),
            places: places(config.max_calls),
            shares: Mutex::default(),
            config,
            environment,
            latest_caller: LatestCaller::default(),
            state,
            tasks: TaskTracker::new(),
            closed: CancellationToken::new(),
        })
    }

    async fn lease(self: &Arc<Self>, purpose: Purpose) -> Result<(Lease, Arc<Connection>), Error> {
        self.join_or_start(purpose).connected().await
    }

    fn join_or_start(self: &Arc<Self>, purpose: Purpose) -> Lease {
        let mut state = lock(&self.state);
        let has_died = |run: &Run| {
            run.started.get().is_some_and(|started| !started.as_ref().is_ok_and(|connection| connection.is_alive()))
        };
        let live = state.run.clone().filter(|run| !run.stop.is_cancelled() && !has_died(run));
        let first = live.is_none();
        let run = live.unwrap_or_else(|| {
            let run = Arc::new(Run {
                started: SetOnce::new(),
                stop: self.closed.child_token(),
                ended: CancellationToken::new(),
            });
            let previous = state.run.replace(run.clone());
            state.users = 0;
            state.called = false;
            self.tasks.spawn(self.clone().live(run.clone(), previous, purpose));
            run
        });
        state.users += 1;
        state.called |= purpose == Purpose::Call;
        Lease { runner: self.clone(), run, first, places: Vec::new() }
    }

    pub async fn index(self: &Arc<Self>) -> Result<(), Error> {
        self.index_and(|_| ()).await
    }

    /// Like [`index`](Self::index), and passes the server's process id to `inspect` before the server is stopped.
    pub async fn index_and(self: &Arc<Self>, inspect: impl FnOnce(u32)) -> Result<(), Error> {
        let was_listed = self.listings.current().is_some();
        let (lease, connection) = self.lease(Purpose::Index).await?;
        if was_listed && !lease.first {
            self.list(&connection, true).await?;
        }
        connection.process_id().map(inspect);
        let run = lease.run.clone();
        drop(lease);
        if run.stop.is_cancelled() {
            run.ended.cancelled().await;
        }
        Ok(())
    }

    /// A lease for one call of `requester`, which starts the server if need be.
    pub fn join_for(self: &Arc<Self>, requester: &Requester) -> Result<Lease, Error> {
        let full = |reason: String| Error::Start {
            server: self.config.name.clone(),
            cause: format!("{reason}; nothing was run, so try later").into(),
        };
        let in_all = self.config.max_calls;
        let each = self.config.max_calls_per_caller;
        let place = self.places.clone().try_acquire_owned();
        let mut held =
            vec![place.map_err(|_| full(format!("it has {in_all} calls in flight, which is its `max_calls`")))?];
        if let Some(identity) = requester.caller.as_ref().and_then(|caller| caller.identity()) {
            let mut shares = lock(&self.shares);
            shares.retain(|_, share| Arc::strong_count(share) > 1);
            let place = shares.entry(identity.to_owned()).or_insert_with(|| places(each)).clone().try_acquire_owned();
            held.push(place.map_err(|_| full(format!("you have {each} calls in flight there, which is the limit")))?);
        }
        if requester.caller.is_some() {
            lock(&self.latest_caller).clone_from(&requester.caller);
        }
        let mut lease = self.join_or_start(Purpose::Call);
        lease.places = held;
        Ok(lease)
    }

    /// The running server, for a request that belongs to no caller.
    pub async fn connection(self: &Arc<Self>) -> Result<(Lease, Arc<Connection>), Error> {
        self.lease(Purpose::Call).await
    }

    pub fn running(&self) -> Option<Running> {
        let state = lock(&self.state);
        let run = state.run.as_ref().filter(|run| !run.ended.is_cancelled())?;
        let process_id = run.started.get().and_then(|started| started.as_ref().ok()?.process_id());
        Some(Running {
            process_id,
            calls: state.users,
            idle: if state.users > 0 { Duration::ZERO } else { state.idle_since.elapsed() },
        })
    }

    /// `text` without the secrets of the latest run.
    pub fn mask(&self, text: &str) -> String {
        let run = lock(&self.state).run.clone();
        let connection = run.as_ref().and_then(|run| run.started.get()?.as_ref().ok());
        connection.map_or_else(|| text.to_owned(), |connection| connection.secrets().mask(text))
    }

    pub async fn close(&self) {
        self.closed.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Runs the server from start to stop. This is a task of its own, so that a caller who leaves cannot cut it short.
    async fn live(self: Arc<Self>, run: Arc<Run>, previous: Option<Arc<Run>>, purpose: Purpose) {
        let _ended = run.ended.clone().drop_guard();
        // Two copies at once would fight over a port or a lock file.
        if let Some(previous) = previous {
            previous.ended.cancelled().await;
        }
        let started = self.start(&run, purpose).await;
        // A start that we gave up ourselves says nothing about the server.
        let is_telling = started.is_ok() || !run.stop.is_cancelled();
        let failure = started.as_ref().err().cloned();
        let runner = self.clone();
        let record = move || {
            if is_telling {
                runner.config.record_start(failure.as_ref());
            }
            let cache = runner.config.cache.as_ref().filter(|_| failure.is_none())?;
            Presence::announce(cache, &runner.config.skill_name())
        };
        let _presence = blocking(record).await;
        match started {
            Ok(connection) => {
                self.tend(&run, &connection, purpose).await;
                run.stop.cancel();
                connection.close().await;
                self.listings.set_live(false);
            }
            Err(error) => {
                lock(&self.state).failures += 1;
                _ = run.started.set(Err(error));
            }
        }
    }

    async fn start(&self, run: &Run, purpose: Purpose) -> Result<Arc<Connection>, Error> {
        let failures = lock(&self.state).failures;
        if failures > 1 {
            run.stop
                .run_until_cancelled(sleep((FIRST_BACK_OFF * (1 << (failures - 2).min(10))).min(MAX_BACK_OFF)))
                .await;
        }
        // Indexing probes again, for the server may have been upgraded.
        let known = self.listings.current().filter(|_| purpose == Purpose::Call);
        let config = &self.config;
        let environment = &run.stop.run_until_cancelled(self.environment_with_secrets()).await.ok_or_else(|| {
            Error::Start { server: config.name.clone(), cause: "it was stopped while starting".into() }
        })??;
        let latest_caller = &self.latest_caller;
        let opening = Opening {
            config,
            environment,
            latest_caller,
            stop: &run.stop,
            tasks: &self.tasks,
            began: Instant::now(),
            verbatim: false,
        };
        let (connection, listing) = opening
            .open(known.as_deref(), &self.unlisted())
            .await
            .map_err(|error| config.sandbox.iter().fold(error, explained))?;
        self.store(listing, purpose == Purpose::Index).await;
        Ok(Arc::new(connection))
    }

    /// Runs the commands of the server's secrets. Nothing keeps their output but the server's process or connection.
    pub async fn environment_with_secrets(&self) -> Result<Environment, Error> {
        let values = secret_command::run_all(&self.config.secrets, &self.environment).await.map_err(|reason| {
            let error = Error::Start { server: self.config.name.clone(), cause: reason.into() };
            if self.config.hides_log {
                tracing::warn!("{error}");
                return Error::misconfigured(&self.config.name);
            }
            error
        })?;
        Ok(self.environment.with_secrets(values))
    }

    /// Brings the list of tools up to date before `call` is judged by it.
    pub async fn catch_up(&self, connection: &Connection, requester: &Requester) -> Result<(), Error> {
        let caught_up = async {
            let _turn = connection.listing_turn.lock().await;
            if connection.has_announced_a_change()
                || (requester.read_only && connection.has_changed_in_silence().await?)
            {
                self.list_in_turn(connection, false).await?;
            }
            Ok(())
        };
        let outcome = timeout(self.config.start_timeout, caught_up).await.unwrap_or_else(|_| Err(self.too_slow()));
        // If the server gives no list, it can still judge the arguments. It would not refuse a write, though.
        outcome.or_else(|error| if requester.read_only { Err(error) } else { Ok(()) })
    }

    fn too_slow(&self) -> Error {
        Error::failed(&self.config.name, "it did not list its tools in time")
    }

    async fn list(&self, connection: &Connection, always_write: bool) -> Result<(), Error> {
        let _turn = connection.listing_turn.lock().await;
        self.list_in_turn(connection, always_write).await
    }

    async fn list_in_turn(&self, connection: &Connection, always_write: bool) -> Result<(), Error> {
        let listed = timeout(self.config.start_timeout, connection.list(&self.unlisted())).await;
        let listing = listed.map_err(|_| self.too_slow())??;
        let sse = self.listings.current().is_some_and(|known| known.sse);
        self.store(Listing { sse, ..listing }, always_write).await;
        Ok(())
    }

    fn unlisted(&self) -> Vec<String> {
        self.listings.current().map(|listing| listing.skills.unlisted.clone()).unwrap_or_default()
    }

    /// Takes a listing that is fresh from the server, which withdraws any approval of other content.
    async fn store(&self, listing: Listing, always_write: bool) {
        self.withdraw_approvals(listing.skills.entries.clone()).await;
        self.listings.store(listing, always_write).await;
    }

    async fn withdraw_approvals(&self, entries: Vec<Value>) {
        if entries.is_empty() {
            return;
        }
        let config = self.config.clone();
        blocking(move || {
            let listed = entries.iter().filter(|_| config.approvals_folder().is_some_and(|folder| folder.is_dir()));
            listed.flat_map(Listed::read).for_each(|listed| config.publication(listed).withdraw_if_changed());
        })
        .await;
    }

    /// Puts the server's present entry for the skill at `uri` into the listing.
    pub async fn get_skill(self: &Arc<Self>, uri: &str) -> Result<(), Error> {
        let (_lease, connection) = self.lease(Purpose::Call).await?;
        let late = |_| Error::failed(&self.config.name, "it did not answer skills/get in time");
        let entry = timeout(self.config.start_timeout, connection.get_skill(uri)).await.map_err(late)??;
        self.withdraw_approvals(vec![entry.clone()]).await;
        let mut listing = Arc::unwrap_or_clone(self.listings.current().unwrap_or_default());
        listing.skills.update(uri, entry);
        self.listings.store(listing, false).await;
        Ok(())
    }

    /// Like [`get_skill`](Self::get_skill), for a skill that was listed before and may since have been removed.
    pub async fn recheck_skill(self: &Arc<Self>, uri: &str) -> Result<(), Error> {
        let (lease, connection) = self.lease(Purpose::Call).await?;
        // A server that has only just started has been listed whole.
        if !lease.first && self.get_skill(uri).await.is_err() {
            self.list(&connection, false).await?;
        }
        Ok(())
    }

    /// Serves callers until the server dies, becomes idle, or is told to stop.
    async fn tend(&self, run: &Run, connection: &Arc<Connection>, purpose: Purpose) {
        // The very first call may change a list, so the subscription should stand by then.
        let mut watch = std::pin::pin!(futures::future::maybe_done(connection.watch_lists()));
        if purpose == Purpose::Call {
            _ = timeout(SUBSCRIBE_TIMEOUT, watch.as_mut()).await;
        }
        _ = run.started.set(Ok(connection.clone()));
        let follow_changes = async {
            watch.as_mut().await;
            let Some(mut lists) = watch.as_mut().take_output() else { return };
            loop {
                lists.changed().await;
                if let Err(reason) = self.list(connection, false).await {
                    tracing::warn!("the server `{}` changed its lists, and then: {reason}", self.config.name);
                }
                // Pause, so that a server which announces a change after every list cannot cause a busy loop.
                sleep(FIRST_BACK_OFF).await;
            }
        };
        tokio::select! {
            biased;
            () = run.stop.cancelled() => {}
            () = connection.lost() => lock(&self.state).failures += 1,
            () = self.idle(run) => {}
            _ = follow_changes => {}
        }
    }

    async fn idle(&self, run: &Run) {
        let limit = self.config.idle_timeout;
        if limit.is_zero() {
            return std::future::pending().await;
        }
        loop {
            let remaining = {
                let state = lock(&self.state);
                let remaining = if state.users > 0 { limit } else { limit.saturating_sub(state.idle_since.elapsed()) };
                if remaining.is_zero() {
                    // Under the lock, so that nobody joins a run that is about to end.
                    return run.stop.cancel();
                }
                remaining
            };
            sleep(remaining).await;
        }
    }
}
