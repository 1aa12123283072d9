//! The daemon's life: listening, doing jobs, and leaving when there is no more to keep.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use skillway::{CallToolResult, Caller, ErrorKind, Progress, Question, async_trait, write_atomically};
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::gateway::Gateway;
use super::pool::Pool;
use super::socket::{self, Listener};
use super::wire::{Job, Order, Reply, Request, Status, receive, send};
use super::{BUILD, Files, REPLACED};
use crate::config::agents::Wrapped;
use crate::context::Context;
use crate::signals;

/// How long the daemon stays with no server running; `SKILLWAY_DAEMON_IDLE` gives other seconds.
const IDLE: Duration = Duration::from_secs(60);
const TICK: Duration = Duration::from_millis(500);
/// How long a connection may take to say what it wants.
const GREETING: Duration = Duration::from_secs(30);

struct Daemon {
    state: PathBuf,
    pool: Pool,
    gateway: Gateway,
    build: String,
    began: Instant,
    /// Take no more jobs, and leave when those in hand are done.
    leaving: CancellationToken,
    /// Abandon those too.
    stopping: CancellationToken,
    jobs: TaskTracker,
    /// The socket is gone, so whoever waits for that may start a successor.
    closed: CancellationToken,
}

/// Runs the daemon. Its starter reads one line: `ready`, or why not.
pub async fn serve(state: PathBuf) -> io::Result<()> {
    socket::detach_self();
    let (files, build) = (Files::under(&state), BUILD.clone());
    let opened = async {
        // A predecessor may still be stopping its servers.
        let life = files.lock(&files.life).await?;
        let listener = Listener::bind(&files.folder)?;
        write_atomically(&files.address, listener.address().as_bytes())?;
        io::Result::Ok((life, listener, signals::stop_requested()?))
    };
    let opened = opened.await;
    _ = writeln!(io::stdout(), "{}", opened.as_ref().map_or_else(ToString::to_string, |_| "ready".to_owned()));
    let (_life, mut listener, signal) = opened?;

    let stopping = CancellationToken::new();
    let daemon = Arc::new(Daemon {
        pool: Pool::new(state.clone()),
        state,
        gateway: Gateway::default(),
        build,
        began: Instant::now(),
        leaving: stopping.child_token(),
        stopping,
        jobs: TaskTracker::new(),
        closed: CancellationToken::new(),
    });
    let connections = TaskTracker::new();
    let accepting = async {
        loop {
            match listener.accept().await {
                Ok(stream) => _ = connections.spawn(daemon.clone().converse(stream)),
                Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    };
    // It listens until its last job has ended, so that it can still be seen and stopped.
    let drained = async {
        daemon.leaving.cancelled().await;
        daemon.jobs.close();
        daemon.jobs.wait().await;
    };
    tokio::select! {
        () = accepting => {}
        () = daemon.until_idle(&connections, &files.address) => {}
        () = drained => {}
        () = signal => daemon.stopping.cancel(),
    }
    daemon.leaving.cancel();
    _ = std::fs::remove_file(&files.address);
    drop(listener);
    daemon.closed.cancel();
    daemon.gateway.close().await;
    connections.close();
    connections.wait().await;
    daemon.pool.close().await;
    Ok(())
}

impl Daemon {
    /// Also returns once our folder has been deleted, for then nobody can reach us.
    async fn until_idle(&self, connections: &TaskTracker, address: &Path) {
        let seconds = std::env::var("SKILLWAY_DAEMON_IDLE")
            .ok()
            .and_then(|seconds| Duration::try_from_secs_f64(seconds.parse().ok()?).ok());
        let mut busy = Instant::now();
        while address.exists() && busy.elapsed() <= seconds.unwrap_or(IDLE) {
            tokio::time::sleep(TICK).await;
            if self.pool.sweep().await || !connections.is_empty() || self.gateway.url().await.is_some() {
                busy = Instant::now();
            }
        }
    }

    async fn converse(self: Arc<Self>, stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        let mut line = Vec::new();
        let Some(Ok(request)) =
            self.closed.run_until_cancelled(tokio::time::timeout(GREETING, receive(&mut stream, &mut line))).await
        else {
            return Ok(());
        };
        match request? {
            Request::Run { build, outdated: true, .. } if build != self.build => {
                send(&mut stream, &Reply::Failed { kind: ErrorKind::Unavailable, message: format!("{REPLACED}.") })
                    .await?;
            }
            Request::Run { build, .. } if build != self.build || self.leaving.is_cancelled() => {
                self.leaving.cancel();
                send(&mut stream, &Reply::Leaving).await?;
                self.closed.cancelled().await;
            }
            Request::Run { job, .. } => {
                let _in_hand = self.jobs.token();
                let order = serde_json::from_str(job.get())?;
                send(&mut stream, &Reply::Accepted).await?;
                self.stopping.run_until_cancelled(self.carry_out(order, &mut stream)).await.transpose()?;
            }
            request @ (Request::Status | Request::Stop) => {
                let status = Status {
                    pid: std::process::id(),
                    uptime_seconds: self.began.elapsed().as_secs(),
                    servers: self.pool.describe(),
                    gateway: self.gateway.url().await,
                };
                if matches!(request, Request::Stop) {
                    self.stopping.cancel();
                }
                send(&mut stream, &Reply::Status(status)).await?;
            }
        }
        Ok(())
    }

    async fn carry_out(
        &self,
        order: Order,
        stream: &mut BufReader<impl AsyncRead + AsyncWrite + Unpin>,
    ) -> io::Result<()> {
        match order {
            Order::Job(job) => return self.run(*job, stream).await,
            Order::StopServers(servers) => self.pool.stop(&servers).await,
            Order::CloseGateway => self.gateway.close().await,
            Order::OpenGateway { setting, address } => {
                let context = Context { wrapped: Wrapped::NamedByAWorkspace, ..setting.context(&self.state) };
                let opened = self.gateway.open(context, &address, self.leaving.child_token());
                if let Err(error) = opened.await {
                    return send(stream, &Reply::Failed { kind: ErrorKind::Failed, message: format!("{error:#}") })
                        .await;
                }
            }
        }
        send(stream, &Reply::Done(CallToolResult::success(Vec::new()))).await
    }

    /// A client that goes away ends this with an error, and so cancels its job.
    async fn run(&self, job: Job, stream: &mut BufReader<impl AsyncRead + AsyncWrite + Unpin>) -> io::Result<()> {
        static SESSIONS: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
        let (notices, mut outbox) = mpsc::channel(256);
        let session = SESSIONS.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        let mut work =
            std::pin::pin!(self.pool.run(Arc::new(Client { name: job.caller.clone(), session, notices }), job));
        // The client answers in the order in which it is asked.
        let mut unanswered = std::collections::VecDeque::new();
        let mut line = Vec::new();
        let outcome = loop {
            tokio::select! {
                biased;
                Some((notice, reply)) = outbox.recv() => {
                    unanswered.extend(reply);
                    send(stream, &notice).await?;
                }
                outcome = &mut work => break outcome,
                answer = receive::<Option<Value>>(stream, &mut line) => {
                    let answer = answer?;
                    unanswered.pop_front().map(|reply| reply.send(answer));
                }
            }
        };
        send(
            stream,
            &outcome.map_or_else(|error| Reply::Failed { kind: error.kind(), message: error.to_string() }, Reply::Done),
        )
        .await
    }
}

/// The other end of a connection, as a hub sees it.
struct Client {
    name: String,
    session: u64,
    notices: mpsc::Sender<(Reply, Option<oneshot::Sender<Option<Value>>>)>,
}

#[async_trait]
impl Caller for Client {
    fn name(&self) -> &str {
        &self.name
    }

    fn session(&self) -> u64 {
        self.session
    }

    fn progress(&self, progress: Progress) {
        _ = self.notices.try_send((Reply::Progress(progress), None));
    }

    async fn ask(&self, question: Question) -> Option<Value> {
        let (reply, answer) = oneshot::channel();
        self.notices.send((Reply::Ask(question), Some(reply))).await.ok()?;
        answer.await.ok()?
    }
}
