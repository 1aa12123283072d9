//! A call of a tool, and who it comes from.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use rmcp::model::JsonObject;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use skillway_format::Workflow;
use tokio::sync::{mpsc, oneshot};

use crate::{Caller, Error, Progress, Question};

/// One call of a tool. It dereferences to its [`Requester`], so a tool can write `call.progress(…)` or `call.ask(…)`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// The tool's name within its skill.
    pub tool: String,
    /// The arguments, by name.
    pub arguments: JsonObject,
    /// The arguments as a shell gave them, `--name value` and so on. The hub types them by
    /// the tool's schema and puts them in place of `arguments`.
    pub flags: Option<Vec<String>>,

    /// Whether a person has said yes to this call already, so that they are not asked again.
    pub confirmed: bool,
    /// Who it comes from.
    pub requester: Requester,
    /// The names of keys that came beside `arguments` in `call_tool`. The call is refused if one was meant for the tool.
    #[doc(hidden)]
    pub stray_keys: Vec<String>,
    /// Whether `call_tool` had no `arguments` at all, so that those keys may be meant as the arguments.
    #[doc(hidden)]
    pub lacks_arguments: bool,
}

/// Who a tool call, or a request for a prompt or a resource, comes from.
#[derive(Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Requester {
    /// Who is told of progress and asked questions.
    #[serde(skip)]
    pub caller: Option<Arc<dyn Caller>>,
    /// The caller's own `_meta`, such as `traceparent`, which is passed on to a server.
    pub trace: JsonObject,
    /// Whether it comes through the `direct` surface. A server then sees the caller's own
    /// capabilities, and the files of its published skills are ordinary resources.
    pub plain: bool,
    /// Whether it may only call tools that are marked read-only.
    pub read_only: bool,
    /// The caller's settings for the MCP Apps extension, if it shows apps.
    #[doc(hidden)]
    pub apps: Option<JsonObject>,
    /// Is asked before each call that code makes of a tool that is not read-only, where a person allows such calls one by one.
    #[doc(hidden)]
    #[serde(skip)]
    pub permissions: Option<mpsc::Sender<PermissionRequest>>,
    /// The id of the run of code that it belongs to, which its [event](crate::CallEvent::run) gets.
    #[doc(hidden)]
    pub run: Option<String>,
    /// Whether it is an agent that runs code by itself, and so is not told of `run_code`.
    #[serde(skip)]
    pub(crate) has_own_code_mode: bool,
    /// Present for a call that code makes.
    #[serde(skip)]
    pub(crate) code: Option<CodeScope>,
}

/// Asks whether code may make one call.
pub struct PermissionRequest {
    /// As `SKILL.TOOL`.
    pub tool: String,
    /// What it would be called with.
    pub arguments: JsonObject,
    /// Takes a yes, or the reason for a no.
    pub reply: oneshot::Sender<Result<(), String>>,
}

/// The run of code that a call comes from.
#[derive(Clone, Default)]
pub(crate) struct CodeScope {
    /// Its requests so far, with those of the workflows that it has called.
    pub requests: Arc<AtomicUsize>,
    /// Present if the code is a workflow, which can reach only the servers that it declares.
    pub workflow: Option<Arc<Workflow>>,
    /// Whether other code has called that workflow.
    pub is_nested: bool,
}

impl ToolCall {
    /// A call of `tool`.
    pub fn new(tool: impl Into<String>, arguments: JsonObject) -> Self {
        Self { tool: tool.into(), arguments, ..Self::default() }
    }

    /// A call of `tool` with these names and values.
    pub fn with<'a>(tool: impl Into<String>, arguments: impl IntoIterator<Item = (&'a str, impl Into<Value>)>) -> Self {
        Self::new(tool, arguments.into_iter().map(|(name, value)| (name.to_owned(), value.into())).collect())
    }
}

impl Requester {
    /// Who the caller has proved to be, if they had to.
    pub(crate) fn identity(&self) -> Option<&str> {
        self.caller.as_ref()?.identity()
    }

    /// Tells the caller, if there is one, how far the call has come.
    pub fn progress(&self, progress: f64, total: Option<f64>) {
        self.caller.iter().for_each(|caller| caller.progress(Progress::new(progress, total)));
    }

    /// Gives the caller a message for its log, if it wants those of `level`.
    pub fn log(&self, level: &str, data: impl Into<Value>) {
        if let Some(caller) = &self.caller {
            caller.log(level, data.into());
        }
    }

    /// Asks the caller, in either era of MCP, and gives the result that MCP defines for the
    /// question. `key` names it within this call. Questions that are awaited together are put together.
    ///
    /// # Errors
    /// [`Error::Unanswered`], if nobody answers.
    pub async fn ask(&self, key: &str, question: Question) -> Result<Value, Error> {
        let unanswered = Error::Unanswered { capability: question.capability().to_owned() };
        let Some(caller) = &self.caller else { return Err(unanswered) };
        caller.ask_as(key, question).await.ok_or(unanswered)
    }
}

impl Deref for ToolCall {
    type Target = Requester;

    fn deref(&self) -> &Requester {
        &self.requester
    }
}

impl DerefMut for ToolCall {
    fn deref_mut(&mut self) -> &mut Requester {
        &mut self.requester
    }
}

impl std::fmt::Debug for ToolCall {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ToolCall").field("tool", &self.tool).field("arguments", &self.arguments).finish_non_exhaustive()
    }
}

impl Requester {
    /// The id of its run of code. A new run begins if it has none.
    #[doc(hidden)]
    pub fn join_run(&mut self) -> &str {
        self.run.get_or_insert_with(|| uuid::Uuid::new_v4().simple().to_string()[..12].to_owned())
    }
}
