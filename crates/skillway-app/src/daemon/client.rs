//! Reaching the daemon, and starting it if there is none.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use skillway::{CallToolResult, Caller, Error};
use skillway_config::Invocation;
use tokio::io::BufReader;
use tokio_util::sync::CancellationToken;

use super::build::{self, REPLACED, STAMP};
use super::socket::{self, Stream};
use super::wire::{DaemonRequest, Order, Reply, Status, receive, send};
use super::{Files, Job, Pool, RETRY};
use crate::report::{Log, Reporter};

/// What the daemon itself inherits: how to reach the network, what Windows needs to find programs such as `npx.cmd`, and
/// no token of any caller's.
const INHERITED: [&str; 11] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "SYSTEMROOT",
    "TEMP",
    "TMP",
    "PATHEXT",
    "SKILLWAY_DAEMON_IDLE",
];

/// How long the daemon may be silent, or take to start or to leave.
const PATIENCE: Duration = Duration::from_secs(15);

/// There is no daemon and none can be had, as in a sandbox. Nothing has run.
#[derive(Debug, thiserror::Error)]
#[error("the daemon cannot be reached: {0}")]
pub struct NoDaemon(pub io::Error);

/// The outcome of `work`, or an error of the kind `TimedOut`.
async fn in_time<T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    tokio::time::timeout(PATIENCE, work).await.unwrap_or_else(|_| {
        let message =
            format!("the daemon does not answer within {PATIENCE:?}; end the process `skillway daemon` yourself");
        Err(io::Error::new(io::ErrorKind::TimedOut, message))
    })
}

/// A connection, or `None` if there is no daemon. One that is starting, leaving or making its socket anew is waited for.
async fn connect(files: &Files) -> io::Result<Option<BufReader<Stream>>> {
    loop {
        let stream = connect_once(files).await?;
        if stream.is_some() || !files.has_daemon() {
            return Ok(stream);
        }
        tokio::time::sleep(RETRY).await;
    }
}

async fn connect_once(files: &Files) -> io::Result<Option<BufReader<Stream>>> {
    if socket::ADDRESS_CAN_BE_TAKEN_OVER && !files.has_daemon() {
        return Ok(None);
    }
    let attempt = async { socket::connect(&std::fs::read_to_string(&files.address)?).await };
    match attempt.await {
        Ok(stream) => Ok(Some(BufReader::new(stream))),
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused | io::ErrorKind::ConnectionReset
            ) =>
        {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// Connects, starting a daemon if there is none. The start lock is held until the new daemon listens, so callers that
/// race start only one.
async fn connect_or_start(state: &Path) -> io::Result<BufReader<Stream>> {
    let files = Files::under(state);
    if let Some(stream) = connect(&files).await? {
        return Ok(stream);
    }
    let _starting = files.lock(&files.start).await?;
    if let Some(stream) = connect(&files).await? {
        return Ok(stream);
    }
    if build::is_replaced() {
        return Err(io::Error::other(REPLACED));
    }
    let mut command = Command::new(std::env::current_exe()?);
    let inherited =
        std::env::vars_os().filter(|(name, _)| INHERITED.iter().any(|known| name.eq_ignore_ascii_case(known)));
    command.arg("daemon").arg(state).env_clear().envs(inherited).current_dir(state.ancestors().last().unwrap_or(state));
    socket::start_daemon(command, &files.address).await?;
    connect(&files).await?.ok_or_else(|| io::Error::other("the daemon exited right after its start"))
}

/// The way to the daemon's servers.
#[derive(Clone)]
pub enum Daemon {
    /// The socket in this state folder. A daemon is started if none listens there.
    Socket(PathBuf),
    /// This process is the daemon. The token is cancelled when it abandons its jobs.
    Here(Arc<Pool>, CancellationToken),
}

impl Daemon {
    pub fn of(invocation: &Invocation) -> anyhow::Result<Self> {
        Ok(Self::Socket(invocation.places()?.state))
    }

    /// Makes sure that there is a daemon, and starts one if there is none.
    pub async fn reach(&self) -> Result<(), NoDaemon> {
        let Self::Socket(state) = self else { return Ok(()) };
        match in_time(connect_or_start(state)).await {
            // A daemon that hangs still has its servers, and each job says so.
            Err(error) if error.kind() != io::ErrorKind::TimedOut => Err(NoDaemon(error)),
            _ => Ok(()),
        }
    }

    /// Has the daemon do `job`. Dropping the future cancels it.
    pub async fn run(
        &self,
        job: Job,
        caller: Option<&Arc<dyn Caller>>,
        reporter: &dyn Reporter,
    ) -> Result<Result<CallToolResult, Error>, NoDaemon> {
        match self {
            Self::Socket(state) => run(state, &Order::Job(Box::new(job)), caller, reporter).await,
            Self::Here(pool, stopping) => {
                let stopped =
                    Error::Died { server: job.server.upstream.name.clone(), cause: "the daemon was stopped".into() };
                Ok(stopping.run_until_cancelled(pool.run(caller.cloned(), job)).await.unwrap_or(Err(stopped)))
            }
        }
    }
}

/// Has the daemon carry out an order that gives no result. One to end something starts no daemon.
pub async fn give(invocation: &Invocation, order: &Order) -> anyhow::Result<()> {
    let state = &invocation.places()?.state;
    if matches!(order, Order::OpenGateway { .. }) || status(state).await?.is_some() {
        run(state, order, None, &Log).await??;
    }
    Ok(())
}

async fn run(
    state: &Path,
    order: &Order,
    caller: Option<&Arc<dyn Caller>>,
    reporter: &dyn Reporter,
) -> Result<Result<CallToolResult, Error>, NoDaemon> {
    let job_text = serde_json::value::to_raw_value(order).map_err(|error| NoDaemon(error.into()))?;
    let program = std::env::current_exe().ok().filter(|program| program.to_str().is_some());
    let request = DaemonRequest::Run { build: STAMP.clone(), outdated: build::is_replaced(), program, job: job_text };
    let server = || if let Order::Job(job) = order { job.server.upstream.name.clone() } else { "skillway".to_owned() };
    // A daemon that is idle or of another build exits without accepting the job. We then start a new one and try again.
    for _ in 0..5 {
        let offered = in_time(async {
            let mut stream = connect_or_start(state).await?;
            let reply = send(&mut stream, &request).await.and(receive(&mut stream, &mut Vec::new()).await);
            Ok((stream, reply))
        });
        let (mut stream, reply) = match offered.await {
            // The daemon hangs but still has its servers. Running a second copy here would lose their state.
            Err(error) if error.kind() == io::ErrorKind::TimedOut => {
                return Ok(Err(Error::Start { server: server(), cause: format!("{error}. Nothing was run.").into() }));
            }
            offered => offered.map_err(NoDaemon)?,
        };
        if let Ok(Reply::Failed { kind, message }) = reply {
            return Ok(Err(Error::Relayed { kind, message }));
        } else if let Ok(Reply::Leaving) = reply {
            let mut gone = std::pin::pin!(async { receive::<Reply>(&mut stream, &mut Vec::new()).await });
            if tokio::time::timeout(Duration::from_secs(2), &mut gone).await.is_err() {
                reporter.note("waiting for the calls of another build's daemon to end; `skillway stop` ends them.");
                _ = gone.await;
            }
        } else if let Ok(Reply::Accepted) = reply {
            let lost = |error| Error::Died {
                server: server(),
                cause: format!("Skillway's daemon went away ({error})").into(),
            };
            return Ok(converse(&mut stream, caller).await.map_err(lost).flatten());
        }
    }
    Err(NoDaemon(io::Error::other("the daemon keeps exiting; is another build of Skillway in use?")))
}

async fn converse(
    stream: &mut BufReader<Stream>,
    caller: Option<&Arc<dyn Caller>>,
) -> io::Result<Result<CallToolResult, Error>> {
    loop {
        match (in_time(receive(stream, &mut Vec::new())).await?, caller) {
            (Reply::Done(outcome), _) => return Ok(outcome),
            (Reply::Log { level, data }, Some(caller)) => caller.log(&level, data),
            (Reply::Progress(progress), Some(caller)) => caller.progress(progress),
            // If the call has ended meanwhile, the reason is still to be read.
            (Reply::Ask(question), Some(caller)) => _ = send(stream, &caller.ask(question).await).await,
            (Reply::Ask(_), None) => _ = send(stream, &Value::Null).await,
            (
                Reply::Working
                | Reply::Progress(_)
                | Reply::Log { .. }
                | Reply::Accepted
                | Reply::Leaving
                | Reply::Failed { .. }
                | Reply::Status(_),
                _,
            ) => {}
        }
    }
}

async fn ask(files: &Files, request: &DaemonRequest) -> io::Result<Option<Status>> {
    in_time(async {
        let Some(mut stream) = connect(files).await? else { return Ok(None) };
        let reply = send(&mut stream, request).await.and(receive(&mut stream, &mut Vec::new()).await);
        Ok(if let Ok(Reply::Status(status)) = reply { Some(status) } else { None })
    })
    .await
}

/// What the daemon runs; `None` if there is no daemon.
pub async fn status(state: &Path) -> io::Result<Option<Status>> {
    ask(&Files::under(state), &DaemonRequest::Status).await
}

/// Ends the daemon and waits until its servers are gone. Returns what it ran.
pub async fn stop(state: &Path) -> io::Result<Option<Status>> {
    let files = Files::under(state);
    if !files.life.exists() {
        return Ok(None);
    }
    // Keep others from starting a new daemon, or we would wait for that one too.
    let _no_starts = in_time(files.lock(&files.start)).await?;
    let status = ask(&files, &DaemonRequest::Stop).await?;
    in_time(files.lock(&files.life)).await?;
    Ok(status)
}
