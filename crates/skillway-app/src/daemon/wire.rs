//! What goes over the daemon's socket: lines of JSON, with one job to a connection. If the client is of another build,
//! the daemon exits so that the client can start its own.

use std::io;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use skillway::{CallToolResult, Error, ErrorKind, Progress, Question};
use skillway_config::Invocation;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::Job;

/// `Status` and `Stop` keep their form, so that any build can stop any other.
#[derive(Serialize, Deserialize)]
pub(crate) enum DaemonRequest {
    Status,
    Stop,
    /// The [`Order`] is text, so that a daemon of another build need not understand it.
    Run {
        build: String,
        /// Whether that build is no longer the one on disk, so that no daemon makes way for it.
        #[serde(default)]
        outdated: bool,
        /// The client's own file, which may be another copy of the daemon's.
        #[serde(default)]
        program: Option<PathBuf>,
        job: Box<serde_json::value::RawValue>,
    },
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    Job(Box<Job>),
    /// End every copy of these servers, and the calls that they are running.
    StopServers(Vec<String>),
    /// Serve the config over HTTP at `address`, until that is closed or the daemon ends.
    OpenGateway {
        invocation: Box<Invocation>,
        address: String,
    },
    CloseGateway,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Reply {
    /// Until the client has this, nothing has run, and it may try again.
    Accepted,
    /// The daemon is about to exit. It closes this connection when its running calls have ended.
    Leaving,
    /// Sent every few seconds during a job, so that the client can tell a slow tool from a daemon that hangs.
    Working,
    Progress(Progress),
    Log {
        level: String,
        data: Value,
    },
    /// The client's next line is the answer, or `null`.
    Ask(Question),
    /// The job has ended.
    Done(Result<CallToolResult, Error>),
    /// Sent in place of `Accepted`. It keeps its form, since the client may be of another build.
    Failed {
        kind: ErrorKind,
        message: String,
    },
    Status(Status),
}

pub(crate) async fn send(output: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    output.write_all(&line).await
}

/// The next message. `line` keeps a part of it, so the future may be dropped and made again.
pub(crate) async fn receive<T: DeserializeOwned>(
    input: &mut (impl AsyncBufRead + Unpin),
    line: &mut Vec<u8>,
) -> io::Result<T> {
    // A message of a server's may grow in being written again.
    let room = (3 * skillway::limits::MAX_MESSAGE_BYTES).saturating_sub(line.len());
    input.take(room as u64).read_until(b'\n', line).await?;
    if !line.ends_with(b"\n") {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(serde_json::from_slice(&std::mem::take(line))?)
}

/// What the daemon runs.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub pid: u32,
    pub uptime_seconds: u64,
    pub servers: Vec<RunningServer>,
    /// The root of its HTTP gateway, as `http://127.0.0.1:7433`.
    pub gateway: Option<String>,
    /// What the gateway's clients need, on a system that cannot tell whose program a client is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gateway_token: Option<String>,
    /// Why the gateway does not serve just what the config says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gateway_lag: Option<String>,
}

#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct RunningServer {
    pub name: String,
    pub instance: Option<String>,
    pub pid: Option<u32>,
    /// The number of calls in flight.
    pub calls: usize,
    pub idle_seconds: u64,
    /// The folder that it inherited, if it did.
    pub folder: Option<String>,
}

impl RunningServer {
    pub fn doing(&self) -> String {
        match self.calls {
            0 => format!("idle for {} s", self.idle_seconds),
            calls => format!("calls in flight: {calls}"),
        }
    }
}
