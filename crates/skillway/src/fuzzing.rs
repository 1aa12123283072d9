//! The private parsers, for the targets in `fuzz`. No other build has this module.

use rmcp::model::ClientJsonRpcMessage;
use serde_json::{Value, json};

use crate::render::description::describe;
use crate::results::excerpt::{self, ReadRequest};
use crate::schema::{Checker, parse_flags};
use crate::sources::mcp::protocol::decoder::Decoder;
use crate::sources::mcp::protocol::tolerance;
use crate::sources::mcp::protocol::tool_result;
use crate::sources::mirror::archive::Unpacker;

/// A line that a server writes while a call waits.
pub fn server_output(line: &[u8]) {
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "t"}});
    let mut decoder = Decoder::default();
    decoder.expect(&serde_json::from_value::<ClientJsonRpcMessage>(call).expect("a request"));
    if let Some(message) = decoder.decode(line) {
        _ = tool_result::call_result(json!(message)["result"].take());
    }
}

/// A tool's definition, rendered and then called with these words.
pub fn tool(definition: Value, words: &[String]) {
    let Some(tool) = tolerance::tool(definition).0 else { return };
    crate::render::signature(&tool);
    assert!(describe("server", None, tool.description.as_deref(), &[&tool]).chars().count() <= 1024);
    if let Ok(mut arguments) = parse_flags(&tool, words) {
        Checker::new(&tool).faults(&mut arguments);
    }
}

/// A downloaded archive, or a bare tar file as git gives it.
pub fn archive(bytes: &[u8]) {
    const MAX_BYTES: usize = 64 * 1024;
    let unpacker = || Unpacker::new(20, MAX_BYTES as u64);
    for (files, _) in [unpacker().compressed(bytes), unpacker().tar(bytes)].into_iter().flatten() {
        assert!(files.len() <= 20);
        assert!(files.values().map(|file| file.bytes.len()).sum::<usize>() <= MAX_BYTES);
        assert!(files.keys().all(|path| path.as_str().split('/').all(|part| !["", ".", ".."].contains(&part))));
    }
}

/// Each way in which a model reads a part of a text.
pub fn excerpts(text: &str, wanted: &str) {
    let whole = || ReadRequest::whole("skill", "SKILL.md");
    _ = excerpt::of(text, &ReadRequest { section: Some(wanted), ..whole() });
    _ = excerpt::of(text, &ReadRequest { find: Some(wanted), offset: Some(wanted.len()), ..whole() });
}
