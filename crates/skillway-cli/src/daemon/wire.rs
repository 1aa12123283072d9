//! What goes over the daemon's socket: a line of JSON each way at a time, one job to a
//! connection. Both ends are the same build, or the daemon makes way.

use std::io;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use skillway::mcp::CompleteRequestParams;
use skillway::{CallToolResult, ErrorKind, JsonObject, Progress, Question, ToolCall, Workspace};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::config::Sources;

/// `Status` and `Stop` keep their form, so that any build can stop any other.
#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Status,
    Stop,
    /// The job is text, so that a daemon of another build need not understand it.
    Run {
        build: String,
        /// Whether that build is no longer the one on disk, so that no daemon makes way for it.
        #[serde(default)]
        outdated: bool,
        job: Box<serde_json::value::RawValue>,
    },
}

/// Something to do with one server, and all that decides what that server is.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub sources: Sources,
    pub cache: PathBuf,
    pub environment: Vec<(String, String)>,
    pub server: String,
    pub instance: Option<String>,
    /// What the caller's workspace comes to for this server.
    pub filter: Option<Workspace>,
    pub caller: String,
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
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    /// Until the client has this, nothing has run, and it may try again.
    Accepted,
    /// The daemon is making way, and ends this connection when its calls are done.
    Leaving,
    Progress(Progress),
    /// The client's next line is the answer, or `null`.
    Ask(Question),
    Done(CallToolResult),
    Failed {
        kind: ErrorKind,
        message: String,
    },
    Status(serde_json::Value),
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
