//! What goes over the daemon's socket: a line of JSON each way at a time, one job to a
//! connection. Both ends are the same build, or the daemon makes way.

use std::io;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use skillway::mcp::{CompleteRequestParams, ErrorData};
use skillway::{CallToolResult, Error, ErrorKind, JsonObject, Progress, Question, ToolCall, Workspace};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::config::Sources;
use crate::context::Context;
use crate::places::Places;

/// `Status` and `Stop` keep their form, so that any build can stop any other.
#[derive(Serialize, Deserialize)]
pub(super) enum Request {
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
        setting: Setting,
        address: String,
    },
    CloseGateway,
}

/// All that decides what a caller's config means.
#[derive(Clone, Serialize, Deserialize)]
pub struct Setting {
    pub sources: Sources,
    pub cache: PathBuf,
    pub environment: Vec<(String, String)>,
}

impl Setting {
    /// The caller's context, in a daemon that keeps its files in `state`.
    pub(super) fn context(self, state: &Path) -> Context {
        let Sources { file, is_named, here, agent } = self.sources;
        Context {
            environment: self.environment.into_iter().collect(),
            here,
            named_config: is_named.then(|| file.clone()),
            workspace: None,
            agent,
            refreshing: None,
            uses_daemon: true,
            serves_http: true,
            serves_others: false,
            wrapped: crate::config::agents::Wrapped::All,
            places: Some(Places { config_file: file, cache: self.cache, state: state.to_owned() }),
        }
    }
}

/// Something to do with one server.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub setting: Setting,
    pub server: String,
    pub instance: Option<String>,
    /// What the caller's workspace comes to for this server.
    pub filter: Option<Workspace>,
    pub caller: String,
    /// Who the caller has proved to be, if they came over HTTP with a token.
    pub identity: Option<String>,
    /// The kinds of question that the caller does not answer.
    pub unanswerable: Vec<Question>,
    /// Whether errors go to other people, who are not to learn this machine's paths.
    pub is_for_others: bool,
    pub work: Work,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Work {
    Call {
        tool: String,
        arguments: JsonObject,
        flags: Option<Vec<String>>,
        read_only: bool,
        trace: JsonObject,
        plain: bool,
        confirmed: bool,
        /// Whether the secrets that the server was given are masked in the result.
        masked: bool,
    },
    /// The answer to each of these three is the result's `structured_content`.
    Prompt {
        name: String,
        arguments: JsonObject,
        plain: bool,
    },
    Resource {
        uri: String,
        plain: bool,
    },
    Complete(CompleteRequestParams),
    Index,
    /// Get the entry of the published skill at this URI anew.
    Discover {
        uri: String,
    },
    /// A file of that skill, verified. The caller's own hub sees to the approval.
    Read {
        uri: String,
        path: String,
    },
}

impl From<ToolCall> for Work {
    fn from(call: ToolCall) -> Self {
        Self::Call {
            tool: call.tool,
            arguments: call.arguments,
            flags: call.flags,
            read_only: call.read_only,
            trace: call.trace,
            plain: call.plain,
            confirmed: call.confirmed,
            masked: false,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    /// Until the client has this, nothing has run, and it may try again.
    Accepted,
    /// The daemon is making way, and ends this connection when its calls are done.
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
    Done(CallToolResult),
    Failed {
        kind: ErrorKind,
        message: String,
    },
    /// The server's own error, which a plain gateway passes on.
    ServerError {
        subject: String,
        reason: String,
        error: ErrorData,
    },
    Status(Status),
}

impl From<Result<CallToolResult, Error>> for Reply {
    fn from(outcome: Result<CallToolResult, Error>) -> Self {
        match outcome {
            Ok(result) => Self::Done(result),
            Err(Error::Protocol { subject, reason, error, .. }) => Self::ServerError { subject, reason, error: *error },
            Err(error) => Self::Failed { kind: error.kind(), message: error.to_string() },
        }
    }
}

pub(super) async fn send(output: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    output.write_all(&line).await
}

/// The next message. `line` keeps a part of it, so the future may be dropped and made again.
pub(super) async fn receive<T: DeserializeOwned>(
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
}

#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct RunningServer {
    pub name: String,
    pub instance: Option<String>,
    pub pid: Option<u32>,
    /// Those in flight.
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
