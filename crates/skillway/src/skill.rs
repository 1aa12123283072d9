//! What a skill is: files, plus optional tools.

pub(crate) mod backing;
pub(crate) mod call;
pub(crate) mod caller;
pub(crate) mod files;
pub(crate) mod fixed_tools;
pub(crate) mod items;
pub(crate) mod result_notes;
pub(crate) mod source;

use std::path::Path;

use async_trait::async_trait;
use rmcp::model::{CallToolResult, Tool};
use serde_json::Value;
use skillway_format::{Manifest, SkillPath};

use crate::{Error, ItemProvider, ServerBacking, ToolCall, ToolPolicy};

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

    /// How to use the tools, for the rendered `SKILL.md`.
    fn instructions(&self) -> Option<&str> {
        None
    }

    /// Its tools, before the policy is applied.
    fn tools(&self) -> &[Tool] {
        &[]
    }

    /// What the user allows of the tools. The hub enforces it.
    fn policy(&self) -> &ToolPolicy {
        static OPEN: ToolPolicy = ToolPolicy::OPEN;
        &OPEN
    }

    /// Runs a tool, whose arguments the hub has checked. The future is dropped to cancel it.
    async fn call(&self, call: ToolCall) -> Result<CallToolResult, Error> {
        Err(Error::failed(call.tool, "the skill lists this tool but does not implement `call`"))
    }

    /// Its prompts and resources, if it has any.
    fn items(&self) -> Option<&dyn ItemProvider> {
        None
    }

    /// The MCP server behind it.
    #[doc(hidden)]
    fn backing(&self) -> &dyn ServerBacking {
        &backing::NoServer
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

/// The key in a tool's `_meta` that lists further names for it.
pub(crate) const ALIASES_KEY: &str = "skillway/aliases";

/// The names to which a tool also answers, and under which it is not listed.
pub(crate) fn aliases(tool: &Tool) -> impl Iterator<Item = &str> {
    let listed = tool.meta.as_ref().and_then(|meta| meta.get(ALIASES_KEY)?.as_array());
    listed.into_iter().flatten().filter_map(Value::as_str)
}
