//! What Skillway itself adds to a result's `_meta`, for the surface or the command that presents the result.

use serde_json::Value;

use crate::CallToolResult;

/// No server's own key may begin with this.
pub(crate) const OWN_PREFIX: &str = "skillway/";
/// The fields of a server's result that MCP does not define. [`CallToolResult`] has no other place for them.
pub(crate) const UNKNOWN_FIELDS: &str = "skillway/unknownFields";
/// A sentence for the model about the call, such as that an argument may have been ignored.
const REMARK: &str = "skillway/remark";

pub(crate) fn add_remark(result: &mut CallToolResult, text: String) {
    result.meta.get_or_insert_default().insert(REMARK.to_owned(), text.into());
}

/// Removes and returns what the caller should be told about the call that gave `result`.
pub fn take_remark(result: &mut CallToolResult) -> Option<String> {
    let remark = result.meta.as_mut()?.shift_remove(REMARK)?;
    result.meta.take_if(|meta| meta.is_empty());
    remark.as_str().map(str::to_owned)
}

/// Moves the unknown fields of `result`, which is about to be written out, back to where its server had them.
pub fn restore_unknown_fields(result: &mut Value) {
    let Some(result) = result.as_object_mut() else { return };
    let Some(Value::Object(meta)) = result.get_mut("_meta") else { return };
    let Some(Value::Object(fields)) = meta.shift_remove(UNKNOWN_FIELDS) else { return };
    if meta.is_empty() {
        result.shift_remove("_meta");
    }
    for (key, value) in fields {
        result.entry(key).or_insert(value);
    }
}
