//! One piece of work for a server, with everything that the daemon needs to start that server.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use skillway::format::Digest;
use skillway::mcp::CompleteRequestParams;
use skillway::{Endpoint, Environment, ItemRequest, Question, ToolCall, UpstreamConfig, Workspace};
use skillway_config::places::Places;
use skillway_config::{Config, Invocation, Usage};

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub(super) server: ServerDefinition,
    /// Names a private copy of the server.
    pub instance: Option<String>,
    /// What the caller's workspace allows of this server.
    pub filter: Option<Workspace>,
    /// The caller's name in the history.
    pub caller: String,
    /// Who the caller has proved to be, if they came over HTTP with a token.
    pub identity: Option<String>,
    /// The kinds of question that the caller does not answer.
    pub unanswerable: Vec<Question>,
    /// Whether errors go to other people, who must not learn this machine's paths.
    pub is_for_others: bool,
    pub work: Work,
}

/// A server as one caller's config and variables define it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ServerDefinition {
    pub upstream: UpstreamConfig,
    pub environment: Environment,
    pub is_shared: bool,
    pub config_file: PathBuf,
    /// A hash of its entry.
    pub written: Digest,
    /// A hash of its entry together with the agents' rules for it.
    pub variant: Digest,
    /// Each config file with the `written` of all its servers. The daemon stops a server that its file no longer has.
    pub current_entries: Vec<(PathBuf, Vec<Digest>)>,
    /// The history's file, unless calls are not recorded.
    pub history: Option<PathBuf>,
    /// Whether the history gets the beginnings of arguments and results.
    pub records_content: bool,
}

impl Job {
    /// A shell's job for the server whose key in `config` is `key`.
    pub fn new(invocation: &Invocation, config: &Config, key: &str, work: Work) -> Result<Self, Usage> {
        let server = config.servers.iter().find(|server| server.upstream.name == key);
        let server = server.ok_or_else(|| Usage(format!("The server `{key}` is no longer in the config.")))?;
        let mut upstream = server.upstream.clone();
        // Each caller gets a copy of their own through `instance` instead.
        upstream.per_caller = false;
        upstream.max_calls_per_caller = config.http.max_requests_per_caller;
        if let Endpoint::Url(remote) = &mut upstream.endpoint {
            remote.proxy_from_environment = true;
        }
        let server = ServerDefinition {
            upstream,
            environment: invocation.environment.clone(),
            is_shared: server.shared,
            config_file: server.file.clone(),
            written: server.written,
            variant: server.variant(),
            current_entries: config.files.clone(),
            history: invocation.places.as_ref().filter(|_| config.history.enabled).map(Places::history),
            records_content: config.history.content,
        };
        let unanswerable = vec![Question::Sample(Default::default())];
        Ok(Self {
            server,
            instance: None,
            filter: None,
            caller: "shell".to_owned(),
            identity: None,
            unanswerable,
            is_for_others: false,
            work,
        })
    }

    /// Leaves the job out of the history if that cannot be opened, so that no warning is logged.
    pub(crate) fn record_only_if_possible(&mut self) {
        self.server.history.take_if(|file| crate::history::open(file).is_err());
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Work {
    Call(ToolCall),
    /// A call whose outcome has the server's secrets masked.
    MaskedCall(ToolCall),
    /// The answer to each of these three is the result's `structured_content`.
    Prompt(ItemRequest),
    Resource(ItemRequest),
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
