//! Standing in for one stdio server, so that it runs only when a client needs it.
//!
//! This is the one place where Skillway relays raw messages: its job is to be invisible.
//!
//! | Module | Job |
//! |---|---|
//! | `identity` | Decides whether two starts are the same server, and so may share a cache |
//! | `cache` | Keeps the server's answers to the handshake and the lists |
//! | `transcript` | Remembers what the client has said, to repeat it to the server later |
//! | `gate` | Applies the user's `deny`, `allow` and `confirm` |
//! | `review` | Notices changes to the server's tools, and withholds those that are not approved |
//! | `launcher` | Makes the server's command, with its secrets and its sandbox |
//! | `last_start` | Records a start that failed, for the dashboard |
//! | `calls` | Times the tool calls in flight, and reports each to the history |
//! | `session` | Decides what happens to each message. It does no I/O on the pipes |
//! | `pump` | Moves the bytes, and starts and stops the process |

mod cache;
mod calls;
mod gate;
mod identity;
mod last_start;
mod launcher;
mod message;
mod pump;
mod review;
mod session;
mod transcript;

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::broadcast;

use crate::policy::tool_lock::ToolLock;
use crate::sys::sandbox::Sandbox;
use crate::sys::secret_command::SecretCommand;
use crate::{CallEvent, Environment, ToolPolicy};
pub use last_start::wrapped_start_failure;

/// A stand-in for the stdio MCP server that a command starts.
///
/// It answers the handshake and the lists from what that server last said. At the first other
/// request it starts the server, repeats the client's handshake to it, and from then on passes
/// every message on unchanged.
pub struct Wrap {
    name: String,
    program: OsString,
    args: Vec<OsString>,
    environment: Environment,
    cache: Option<PathBuf>,
    rules: RulesReader,
    start_rules: StartReader,
    record: Option<PathBuf>,
    events: broadcast::Sender<CallEvent>,
}

/// What the user has set for a wrapped server. By default nothing is filtered or timed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct WrapRules {
    /// Its `allow`, `deny` and `confirm` apply.
    pub policy: ToolPolicy,
    /// How long the server may take to answer the repeated handshake.
    pub start_timeout: Option<Duration>,
    /// How long a call may go without an answer or a progress report.
    pub call_timeout: Option<Duration>,
    /// How long the server keeps running with nothing to do.
    pub idle_timeout: Option<Duration>,
    /// Whether events hold the beginning of each call's arguments and result.
    pub event_content: bool,
    /// How changes to its tools are treated.
    pub tool_lock: ToolLock,
}

/// What the user has set for each start of a wrapped server.
#[derive(Clone, Default)]
pub struct StartRules {
    /// What confines it.
    pub sandbox: Option<Sandbox>,
    /// The secrets that it may get. One is put in place of each `${NAME}` in its arguments and variables.
    pub secrets: Vec<SecretCommand>,
    /// The names of those that it also gets as variables.
    pub secret_variables: Vec<String>,
}

type StartReader = Box<dyn FnMut() -> Result<StartRules, String> + Send>;

/// Returns the current rules, or why they cannot be read.
type RulesReader = Box<dyn FnMut() -> Result<Arc<WrapRules>, String> + Send>;

impl Wrap {
    /// A stand-in for `program`, which gets exactly `environment` and our working folder.
    /// `name` is the server's name in errors and events.
    pub fn new(name: impl Into<String>, program: OsString, args: Vec<OsString>, environment: Environment) -> Self {
        Self {
            name: name.into(),
            program,
            args,
            environment,
            cache: None,
            rules: Box::new(|| Ok(Arc::default())),
            start_rules: Box::new(|| Ok(StartRules::default())),
            record: None,
            events: broadcast::Sender::new(1024),
        }
    }

    /// Keeps the server's answers in `folder`. Without a cache, the server starts at the first message.
    #[must_use]
    pub fn cache(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cache = Some(folder.into());
        self
    }

    /// Has `read` called before each tool call and list, so that an edit holds at once. While it
    /// returns an error, calls are refused with that reason.
    #[must_use]
    pub fn rules(mut self, read: impl FnMut() -> Result<Arc<WrapRules>, String> + Send + 'static) -> Self {
        self.rules = Box::new(read);
        self
    }

    /// Has `read` called before each start of the server. If it returns an error, the server does not start.
    #[must_use]
    pub fn start_rules(mut self, read: impl FnMut() -> Result<StartRules, String> + Send + 'static) -> Self {
        self.start_rules = Box::new(read);
        self
    }

    /// The file in which its tools are remembered. While the rules cannot be read, only the tools in it are shown.
    #[must_use]
    pub fn record(mut self, file: PathBuf) -> Self {
        self.record = Some(file);
        self
    }

    /// One event for each tool call, as [`Hub::events`](crate::Hub::events) gives them.
    pub fn events(&self) -> broadcast::Receiver<CallEvent> {
        self.events.subscribe()
    }

    /// Serves the client on standard input and output, and returns how the server ended. A signal
    /// that asks us to stop is passed on to the server, or counts as its end if it is not running.
    ///
    /// # Errors
    /// If the program cannot be found or started, or a message is over the size limit.
    pub async fn stdio(self) -> io::Result<ExitStatus> {
        pump::run(self).await
    }
}
