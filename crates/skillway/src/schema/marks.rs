//! What a server says about a tool beside its schema.

use rmcp::model::Tool;
use serde_json::Value;

/// Whether a tool's server says that it changes nothing.
pub(crate) fn is_read_only(tool: &Tool) -> bool {
    tool.annotations.as_ref().is_some_and(|hints| hints.read_only_hint == Some(true))
}

/// Whether a tool is only for its server's own app to call (MCP Apps, `_meta.ui.visibility`), and not for a model.
pub(crate) fn is_for_apps_only(tool: &Tool) -> bool {
    let audiences = tool.meta.as_ref().and_then(|meta| meta.get("ui")?.get("visibility")?.as_array());
    audiences.is_some_and(|audiences| audiences.iter().all(|audience| audience != "model"))
}

/// Whether a tool's server says that each call needs the user's yes, whatever the agent has been allowed.
pub(crate) fn needs_the_user(tool: &Tool) -> bool {
    tool.meta.as_ref().and_then(|meta| meta.get("anthropic/requiresUserInteraction")) == Some(&Value::Bool(true))
}
