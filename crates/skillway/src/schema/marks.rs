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

/// The id of the MCP Apps extension.
pub(crate) const APPS_EXTENSION: &str = "io.modelcontextprotocol/ui";

/// The `ui://` resource that shows a tool's app, under the key of today or that of the first draft.
pub(crate) fn app_link(tool: &Tool) -> Option<&str> {
    let meta = tool.meta.as_ref()?;
    meta.get("ui").and_then(|ui| ui.get("resourceUri")).or(meta.get("ui/resourceUri"))?.as_str()
}

/// Whether an app may call a tool, which it may unless `_meta.ui.visibility` says otherwise.
pub(crate) fn is_for_apps(tool: &Tool) -> bool {
    let audiences = tool.meta.as_ref().and_then(|meta| meta.get("ui")?.get("visibility")?.as_array());
    audiences.is_none_or(|audiences| audiences.iter().any(|audience| audience == "app"))
}

/// Points a tool at the address under which we offer its app.
pub(crate) fn relink_app(tool: &mut Tool, offered_as: impl Fn(&str) -> String) {
    for (key, value) in tool.meta.iter_mut().flat_map(|meta| meta.iter_mut()) {
        let link = match key.as_str() {
            "ui" => value.get_mut("resourceUri"),
            "ui/resourceUri" => Some(value),
            _ => None,
        };
        if let Some(Value::String(uri)) = link {
            *uri = offered_as(uri);
        }
    }
}
