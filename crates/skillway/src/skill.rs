//! What a skill is: files, plus optional tools.

pub(crate) mod caller;
pub(crate) mod files;
pub(crate) mod fixed_tools;
pub(crate) mod offer;
pub(crate) mod source;

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use rmcp::model::{
    CallToolResult, CompleteRequestParams, CompletionInfo, GetPromptResult, JsonObject, ResourceContents, Tool,
};
use serde_json::Value;
use skillway_format::{Manifest, SkillPath};

use crate::{Caller, Error, Offer, Progress, Publication, Question, ToolPolicy};

/// Files, tools, or both.
///
/// A value is a snapshot: what it lists does not change. A [`Source`](crate::Source)
/// supplies a new value when something does.
#[async_trait]
pub trait Skill: Send + Sync + 'static {
    /// A valid skill name, such as `tide-tables`.
    fn name(&self) -> &str;

    /// What the skill does and when to use it.
    fn description(&self) -> &str;

    /// Its description if it had only these `tools`, where that is built from them.
    fn description_of(&self, _tools: &[Tool]) -> Option<String> {
        None
    }

    /// Where it comes from.
    fn origin(&self) -> Origin<'_> {
        Origin::Code
    }

    /// Its files, `SKILL.md` among them. Without any, a `SKILL.md` is rendered for it.
    fn manifest(&self) -> Option<&Manifest> {
        None
    }

    /// The bytes of a file in the manifest. The hub verifies them.
    async fn read(&self, path: &SkillPath) -> Result<Vec<u8>, Error> {
        Err(Error::UnknownFile { skill: self.name().to_owned(), path: path.to_string(), suggestion: None })
    }

    /// Present where an MCP server publishes it. The hub then reads none of its files unless it is approved.
    fn publication(&self) -> Option<&Publication> {
        None
    }

    /// Asks its server for the skill at `uri`, which the server's listing may omit. The hub
    /// then loads the source again.
    async fn discover(&self, _uri: &str) -> Result<(), Error> {
        Ok(())
    }

    /// How to use the tools, for the rendered `SKILL.md`.
    fn instructions(&self) -> Option<&str> {
        None
    }

    /// Its tools, before the policy is applied.
    fn tools(&self) -> &[Tool] {
        &[]
    }

    /// False where the tools are not known yet, and [`index`](Self::index) must find them.
    fn is_indexed(&self) -> bool {
        true
    }

    /// Whether the source already has a newer value for this skill.
    fn is_stale(&self) -> bool {
        false
    }

    /// What the user allows of the tools. The hub enforces it.
    fn policy(&self) -> &ToolPolicy {
        static OPEN: ToolPolicy = ToolPolicy::OPEN;
        &OPEN
    }

    /// Finds out which tools there are, leaving nothing running; for a published skill, what
    /// its server lists for it now. The hub then loads the source again.
    async fn index(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Starts whatever a call needs. It runs before each call, outside the call's deadline.
    async fn start(&self, _call: &ToolCall) -> Result<(), Error> {
        Ok(())
    }

    /// Runs a tool, whose arguments the hub has checked. The future is dropped to cancel it.
    async fn call(&self, call: ToolCall) -> Result<CallToolResult, Error> {
        Err(Error::failed(call.tool, "the skill lists this tool but does not implement `call`"))
    }

    /// Its prompts, resources and resource templates.
    fn offer(&self) -> &Offer {
        Offer::none()
    }

    /// The prompt whose name is `request.tool`.
    async fn get_prompt(&self, request: ToolCall) -> Result<GetPromptResult, Error> {
        Err(Error::UnknownFile { skill: self.name().to_owned(), path: request.tool, suggestion: None })
    }

    /// The resource whose URI is `request.tool`.
    async fn read_resource(&self, request: ToolCall) -> Result<Vec<ResourceContents>, Error> {
        Err(Error::UnknownFile { skill: self.name().to_owned(), path: request.tool, suggestion: None })
    }

    /// Values for an argument of one of its prompts or templates.
    async fn complete(&self, _request: CompleteRequestParams) -> Result<CompletionInfo, Error> {
        Ok(CompletionInfo::default())
    }

    /// Follows the resource at `uri`, until the stream is dropped.
    async fn subscribe(&self, _uri: &str) -> Result<Updates, Error> {
        Ok(Box::pin(futures::stream::pending()))
    }

    /// `text` without the secrets that the skill was given, fit to be kept.
    fn redact(&self, text: String) -> String {
        text
    }

    /// Runs once before the skill is first activated, read or called; again if it failed.
    async fn init(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Runs at shutdown, or when the source drops the skill, whether or not `init` has run.
    async fn close(&self) -> Result<(), Error> {
        Ok(())
    }
}

/// Where a skill comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin<'a> {
    /// A folder on this machine.
    Folder(&'a Path),
    /// An MCP server, under the name that the user gave it.
    Server(&'a str),
    /// A skill that the MCP server of this name publishes.
    Published(&'a str),
    /// The git source of this name, and the folder of our copy.
    Git(&'a str, &'a Path),
    /// The HTTP source of this name, and the folder of our copy.
    Site(&'a str, &'a Path),
    /// A value in the program.
    Code,
}

impl<'a> Origin<'a> {
    /// The folder on this machine that holds the skill's files.
    pub fn folder(self) -> Option<&'a Path> {
        match self {
            Self::Folder(folder) | Self::Git(_, folder) | Self::Site(_, folder) => Some(folder),
            Self::Server(_) | Self::Published(_) | Self::Code => None,
        }
    }
}

/// The URI of a resource, each time that it or a part of it has changed.
pub type Updates = futures::stream::BoxStream<'static, String>;

/// One call of a tool; or a request for a prompt or a resource, whose name or URI is then `tool`.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct ToolCall {
    /// The tool's name within its skill.
    pub tool: String,
    /// The arguments, by name.
    pub arguments: JsonObject,
    /// The arguments as a shell gave them, `--name value` and so on. The hub types them by
    /// the tool's schema and puts them in place of `arguments`.
    pub flags: Option<Vec<String>>,
    /// Refuse the call unless the tool is marked read-only.
    pub read_only: bool,
    /// Who is told of progress and asked questions.
    pub caller: Option<Arc<dyn Caller>>,
    /// The caller's own `_meta`, such as `traceparent`, which is passed on to a server.
    pub trace: JsonObject,
    /// Whether it comes through a plain gateway. A server then sees the caller's own
    /// capabilities, and the files of its published skills are ordinary resources.
    pub plain: bool,
    /// Whether a person has said yes to this call already, so that they are not asked again.
    pub confirmed: bool,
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
        let unanswered = Error::Unanswered { capability: question.capability() };
        let Some(caller) = &self.caller else { return Err(unanswered) };
        caller.ask_as(key, question).await.ok_or(unanswered)
    }
}

impl std::fmt::Debug for ToolCall {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ToolCall").field("tool", &self.tool).field("arguments", &self.arguments).finish_non_exhaustive()
    }
}

/// The key in a tool's `_meta` that lists further names for it.
pub(crate) const ALIASES_KEY: &str = "skillway/aliases";

/// The names to which a tool also answers, and under which it is not listed.
pub(crate) fn aliases(tool: &Tool) -> impl Iterator<Item = &str> {
    let listed = tool.meta.as_ref().and_then(|meta| meta.get(ALIASES_KEY)?.as_array());
    listed.into_iter().flatten().filter_map(Value::as_str)
}
