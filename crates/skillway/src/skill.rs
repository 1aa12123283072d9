//! What a skill is: files, plus optional tools.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use rmcp::model::{CallToolResult, JsonObject, Tool};
use skillway_format::{Manifest, SkillPath};

use crate::{Caller, Error, Publication, ToolPolicy};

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

    /// The resources and prompts that [`fetch`](Self::fetch) is known to give.
    fn references(&self) -> &[Reference] {
        &[]
    }

    /// The resource or prompt whose address is `request.tool`.
    async fn fetch(&self, request: ToolCall) -> Result<CallToolResult, Error> {
        Err(Error::UnknownFile { skill: self.name().to_owned(), path: request.tool, suggestion: None })
    }

    /// `text` without the secrets that the skill was given, fit to be kept.
    fn redact(&self, text: String) -> String {
        text
    }

    /// Runs once before the skill is first activated, read or called; again if it failed.
    async fn init(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Runs at shutdown, or when the source drops the skill, if `init` has succeeded.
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

/// A server's resource, template or prompt.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Reference {
    /// Its URI; for a prompt, `prompt:NAME?ARGUMENT={ARGUMENT}`.
    pub address: String,
    /// What it is.
    pub description: String,
}

impl Reference {
    /// The reference at `address`.
    pub fn new(address: impl Into<String>, description: impl Into<String>) -> Self {
        Self { address: address.into(), description: description.into() }
    }
}

/// One call of a tool.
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
    /// `traceparent` and its companions, which are passed on to a server.
    pub trace: JsonObject,
}

impl ToolCall {
    /// A call of `tool`.
    pub fn new(tool: impl Into<String>, arguments: JsonObject) -> Self {
        Self { tool: tool.into(), arguments, ..Self::default() }
    }
}

impl std::fmt::Debug for ToolCall {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ToolCall").field("tool", &self.tool).field("arguments", &self.arguments).finish_non_exhaustive()
    }
}

/// Whether a tool's server says that it changes nothing.
pub(crate) fn is_read_only(tool: &Tool) -> bool {
    tool.annotations.as_ref().is_some_and(|hints| hints.read_only_hint == Some(true))
}
