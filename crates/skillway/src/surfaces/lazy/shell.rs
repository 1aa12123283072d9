//! `call_tool` for a `skillway call --endpoint`, which is no model: it sends its flags as they were
//! typed, bounds a result by itself, and needs an exit code.

use rmcp::model::{CallToolResult, JsonObject, MetaObject};
use serde::Deserialize;
use serde_json::json;

use super::{Lazy, failure};
use crate::{Error, ToolCall};

/// The key in a request's `_meta` that says so. Its value is a [`Shell`].
pub(crate) const REQUEST_KEY: &str = "skillway/shell";
/// The key in a result's `_meta` that holds the [`ErrorKind`](crate::ErrorKind) of our own failure.
const ERROR_KEY: &str = "skillway/error";

#[derive(Deserialize)]
pub(crate) struct Shell {
    flags: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Target {
    skill: String,
    tool: String,
    #[serde(default)]
    arguments: JsonObject,
}

impl Lazy {
    pub async fn call_for_shell(&self, mut call: ToolCall, shell: Shell) -> CallToolResult {
        let outcome = async {
            let target = Target::deserialize(std::mem::take(&mut call.arguments));
            let Target { skill, tool, arguments } = target.map_err(|error| Error::failed(&call.tool, error))?;
            let skill = if skill == "*" { self.hub.owner_of(&tool).await?.name().to_owned() } else { skill };
            if shell.flags.as_deref().is_some_and(|flags| flags == ["--help"]) {
                return self.help(&skill, &tool).await;
            }
            self.hub.call(&skill, ToolCall { tool, arguments, flags: shell.flags, ..call }).await
        };
        outcome.await.unwrap_or_else(|error| {
            let mut result = failure(error.to_string());
            result.meta = Some(MetaObject::from(JsonObject::from_iter([(ERROR_KEY.into(), json!(error.kind()))])));
            result
        })
    }

    async fn help(&self, skill: &str, tool: &str) -> Result<CallToolResult, Error> {
        let has_tools = self.hub.find(skill).await?.publication().is_none();
        match self.hub.read(skill, tool).await? {
            crate::Content::File(_, bytes) if has_tools => {
                Ok(super::success(String::from_utf8_lossy(&bytes).into_owned()))
            }
            _ => Err(Error::UnknownFile { skill: skill.to_owned(), path: crate::shorten(tool, 200), suggestion: None }),
        }
    }
}
