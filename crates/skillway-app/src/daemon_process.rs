//! The daemon's process: it listens, does jobs, and exits when no server has run for a while.

mod gateway;

use std::io::{self, Write};
use std::mem::discriminant;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use skillway::internal::write_atomically;
use skillway::{CallToolResult, Caller, Error, ErrorKind, Progress, Question, async_trait};
use skillway_config::kind_of;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::daemon::build::{OwnBuild, REPLACED};
use crate::daemon::socket::{self, Listener};
use crate::daemon::wire::{DaemonRequest, Reply, receive, send};
use crate::daemon::{Daemon, Files, Job, Order, Pool, RETRY, Status};
use gateway::KeptGateway;

/// How long the daemon stays with no server running; `SKILLWAY_DAEMON_IDLE` gives other seconds.
const IDLE: Duration = Duration::from_secs(60);
const TICK: Duration = Duration::from_millis(500);
/// How long a connection may take to say what it wants.
const GREETING: Duration = Duration::from_secs(30);
/// How often a client with a job in hand is told that we are still working.
const HEARTBEAT: Duration = Duration::from_secs(2);

struct Process {
    pool: Arc<Pool>,
    gateway: KeptGateway,
    build: OwnBuild,
    began: Instant,
    /// Take no more jobs, and leave when those in hand are done.
    leaving: CancellationToken,
    /// Cancel the running jobs too, and exit now.
    stopping: CancellationToken,
    jobs: TaskTracker,
    /// The socket is gone, so whoever waits for that may start a successor.
    closed: CancellationToken,
}

/// Runs the daemon until it is idle, is asked to stop, or gets `signal`. It writes one line to standard output for the
/// process that started it: `ready`, or why it is not.
pub async fn serve(state: PathBuf, signal: impl Future<Output = ()>) -> io::Result<()> {
    socket::detach_self();
    let files = Files::under(&state);
    let build = OwnBuild::open();
    let opened = async {
        // A predecessor may still be stopping its servers.
        let life = files.lock(&files.life).await?;
        io::Result::Ok((life, listen(&files)?))
    };
    let opened = opened.await;
    _ = writeln!(io::stdout(), "{}", opened.as_ref().map_or_else(ToString::to_string, |_| "ready".to_owned()));
    let (_life, listener) = opened?;

    let stopping = CancellationToken::new();
    let daemon = Arc::new(Process {
        pool: Arc::default(),
        gateway: KeptGateway::default(),
        build,
        began: Instant::now(),
        leaving: stopping.child_token(),
        stopping,
        jobs: TaskTracker::new(),
        closed: CancellationToken::new(),
    });
    let connections = TaskTracker::new();
    // It listens until its last job has ended, so that it can still be seen and stopped.
    let drained = async {
        daemon.leaving.cancelled().await;
        daemon.jobs.close();
        daemon.jobs.wait().await;
    };
    tokio::select! {
        () = daemon.accept(listener, &files, &connections) => {}
        () = daemon.until_idle(&connections, &files.address) => {}
        () = drained => {}
        () = signal => daemon.stopping.cancel(),
    }
    daemon.leaving.cancel();
    _ = std::fs::remove_file(&files.address);
    daemon.closed.cancel();
    daemon.gateway.close().await;
    connections.close();
    connections.wait().await;
    daemon.pool.close().await;
    Ok(())
}

fn listen(files: &Files) -> io::Result<Listener> {
    let listener = Listener::bind(&files.folder)?;
    write_atomically(&files.address, listener.address().as_bytes())?;
    Ok(listener)
}

impl Process {
    /// Takes connections, and makes the socket anew if it is deleted. It returns only if that fails.
    async fn accept(self: &Arc<Self>, mut listener: Listener, files: &Files, connections: &TaskTracker) {
        loop {
            match tokio::time::timeout(TICK, listener.accept()).await {
                Ok(Ok(stream)) => _ = connections.spawn(self.clone().converse(stream)),
                Ok(Err(_)) => tokio::time::sleep(RETRY).await,
                Err(_) if listener.is_reachable() || !files.address.exists() => {}
                Err(_) => {
                    drop(listener);
                    let Ok(new) = listen(files) else { return };
                    listener = new;
                }
            }
        }
    }

    async fn is_same_build(self: &Arc<Self>, stamp: &str, program: Option<&Path>) -> bool {
        if self.build.is_known_copy(stamp) {
            return true;
        }
        let Some(program) = program else { return false };
        let daemon = self.clone();
        let stamp = stamp.to_owned();
        let program = program.to_owned();
        let compared = tokio::task::spawn_blocking(move || daemon.build.compare_with(&stamp, &program)).await;
        matches!(compared, Ok(Ok(true)))
    }

    /// Returns when the daemon has been idle for long enough, or when its folder was deleted, since nobody can reach it
    /// then.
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
        let request = request?;
        let is_other_build = match &request {
            DaemonRequest::Run { build, program, .. } => !self.is_same_build(build, program.as_deref()).await,
            DaemonRequest::Status | DaemonRequest::Stop => false,
        };
        match request {
            DaemonRequest::Run { outdated: true, .. } if is_other_build => {
                send(&mut stream, &Reply::Failed { kind: ErrorKind::Unavailable, message: format!("{REPLACED}.") })
                    .await?;
            }
            DaemonRequest::Run { .. } if is_other_build || self.leaving.is_cancelled() => {
                self.leaving.cancel();
                send(&mut stream, &Reply::Leaving).await?;
                self.closed.cancelled().await;
            }
            DaemonRequest::Run { job, .. } => {
                let _in_hand = self.jobs.token();
                let order = match serde_json::from_str(job.get()) {
                    Ok(order) => order,
                    Err(error) => {
                        let message = format!("The call cannot be read ({error}); nothing was run.");
                        return send(&mut stream, &Reply::Failed { kind: ErrorKind::Usage, message }).await;
                    }
                };
                send(&mut stream, &Reply::Accepted).await?;
                self.stopping.run_until_cancelled(self.carry_out(order, &mut stream)).await.transpose()?;
            }
            request @ (DaemonRequest::Status | DaemonRequest::Stop) => {
                // `skillway log` asks for the status first, so that it shows a call that has only just ended.
                _ = tokio::time::timeout(TICK, self.pool.flush_history()).await;
                let status = Status {
                    pid: std::process::id(),
                    uptime_seconds: self.began.elapsed().as_secs(),
                    servers: self.pool.describe(),
                    gateway: self.gateway.url().await,
                    gateway_token: self.gateway.token().await,
                    gateway_lag: self.gateway.lag().await,
                };
                if matches!(request, DaemonRequest::Stop) {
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
            Order::OpenGateway { invocation, address } => {
                let daemon = Daemon::Here(self.pool.clone(), self.stopping.clone());
                if let Err(error) = self.gateway.open(*invocation, daemon, &address, self.leaving.child_token()).await {
                    return send(
                        stream,
                        &Reply::Done(Err(Error::Relayed { kind: kind_of(&error), message: format!("{error:#}") })),
                    )
                    .await;
                }
            }
        }
        send(stream, &Reply::Done(Ok(CallToolResult::default()))).await
    }

    /// A client that goes away ends this with an error, and so cancels its job.
    async fn run(&self, job: Job, stream: &mut BufReader<impl AsyncRead + AsyncWrite + Unpin>) -> io::Result<()> {
        static SESSIONS: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
        let (notices, mut outbox) = mpsc::channel(256);
        let session = SESSIONS.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        let client = Client {
            name: job.caller.clone(),
            identity: job.identity.clone(),
            unanswerable: job.unanswerable.clone(),
            session,
            notices,
        };
        let mut work = std::pin::pin!(self.pool.run(Some(Arc::new(client)), job));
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
                // A client that is putting a question to a person reads nothing meanwhile.
                () = tokio::time::sleep(HEARTBEAT), if unanswered.is_empty() => send(stream, &Reply::Working).await?,
                answer = receive::<Option<Value>>(stream, &mut line) => {
                    let answer = answer?;
                    unanswered.pop_front().map(|reply| reply.send(answer));
                }
            }
        };
        // What came with the result, such as a last log message, goes before it.
        while let Ok((notice, None)) = outbox.try_recv() {
            send(stream, &notice).await?;
        }
        send(stream, &Reply::Done(outcome)).await
    }
}

/// The other end of a connection, as a hub sees it.
struct Client {
    name: String,
    identity: Option<String>,
    unanswerable: Vec<Question>,
    session: u64,
    notices: mpsc::Sender<(Reply, Option<oneshot::Sender<Option<Value>>>)>,
}

#[async_trait]
impl Caller for Client {
    fn name(&self) -> &str {
        &self.name
    }

    fn identity(&self) -> Option<&str> {
        self.identity.as_deref()
    }

    fn can_answer(&self, question: &Question) -> bool {
        self.unanswerable.iter().all(|kind| discriminant(kind) != discriminant(question))
    }

    fn log(&self, level: &str, data: Value) {
        _ = self.notices.try_send((Reply::Log { level: level.to_owned(), data }, None));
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
