//! Arguments as models and clients really send them, and lists that strict clients accept.

use serde_json::{Value, json};
use skillway_testkit::{Client, Era, Home, Script, text};

use crate::{ok, serve, with_server};

fn with_schema(schema: Value, more: &str) -> Home {
    with_server(Script { tools: Some(vec![json!({"name": "log", "inputSchema": schema})]), ..Script::default() }, more)
}

fn sent(result: &Value) -> Value {
    serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap_or_else(|_| panic!("{result}"))
}

#[test]
fn a_clients_own_keys_are_dropped_and_a_misplaced_argument_is_refused() {
    let home = with_schema(json!({"type": "object", "properties": {"dry_run": {"type": "boolean"}}}), "pin = ['log']");
    let mut client = serve(&home, &[]);
    let plain = client.tool("call_tool", json!({"skill": "s", "tool": "log", "wait_for_previous": true}));
    assert_eq!(text(&plain), "{}");
    assert_eq!(text(&client.tool("s_log", json!({"wait_for_previous": true}))), "{}");
    assert_eq!(sent(&client.tool("call_tool", json!({"skill": "s", "tool": "log", "sessionId": "7"}))), json!({}));
    assert_ne!(client.tool("search_skills", json!({"query": "log", "limit": "3", "sessionId": "7"}))["isError"], true);
    for (key, value) in [("dry_run", json!(true)), ("dryRun", json!(true)), ("params", json!({"dry_run": true}))] {
        assert_eq!(
            client.tool("call_tool", json!({"skill": "s", "tool": "log", key: value}))["isError"],
            true,
            "{key}"
        );
    }
    assert_eq!(home.times("s", "tools/call log"), 3);
}

#[test]
fn text_becomes_the_declared_type_and_nullable_takes_null() {
    let properties = json!({
        "body": {"type": "object"}, "count": {"type": "integer"}, "note": {"type": "string"},
        "state": {"type": "string", "enum": ["open"], "nullable": true}, "owner": {"allOf": [{"type": "object"}], "nullable": true},
    });
    let home = with_schema(json!({"type": "object", "properties": properties}), "");
    let mut client = serve(&home, &[]);
    let result = client.call(
        "s",
        "log",
        json!({"body": "{\"to\": 1}", "count": "3", "note": "3", "state": null, "owner": null}),
    );
    assert_eq!(sent(&result), json!({"body": {"to": 1}, "count": 3, "note": "3", "state": null, "owner": null}));
    assert_eq!(client.call("s", "log", json!({"note": null}))["isError"], true);
}

#[test]
fn an_argument_that_the_tool_does_not_declare_is_pointed_out() {
    let home = with_schema(json!({"type": "object", "properties": {"max_count": {"type": "integer"}}}), "");
    let remark = "The tool does not declare `limit`, so that may have had no effect. It declares: (max_count).";
    let result = serve(&home, &[]).call("s", "log", json!({"limit": 30}));
    assert_eq!(sent(&result), json!({"limit": 30}));
    assert_eq!(result["content"][1]["text"], format!("[{remark}]"));
    let called = ok(&home, r#"call s log {"limit":30}"#);
    assert_eq!(called.json(), json!({"limit": 30}));
    assert!(called.stderr.contains(remark), "{called}");
}

#[test]
fn an_odd_schema_is_listed_as_a_plain_one_and_still_checked_whole() {
    let choice = |name: &str| json!({"properties": {name: {"type": "array"}}, "required": [name]});
    let tools = vec![
        json!({"name": "php", "inputSchema": {"type": "object", "properties": [], "required": null}, "outputSchema": {"type": "array"}}),
        json!({"name": "either", "inputSchema": {"oneOf": [choice("ids"), choice("names")]}}),
    ];
    let home = with_server(Script { tools: Some(tools), ..Script::default() }, "pin = ['*']");
    ok(&home, "refresh");
    let list = json!({"type": "array", "items": {}});
    for (surface, prefix) in [("lazy", "s_"), ("direct", "")] {
        let mut client =
            Client::stdio(home.command("skillway", &["serve", "--surface", surface]), Era::Legacy("2025-11-25"));
        let listed = client.all("tools/list", "tools");
        let tool = |name: &str| listed.iter().find(|tool| tool["name"] == format!("{prefix}{name}")).unwrap();
        assert_eq!(tool("php")["inputSchema"], json!({"type": "object"}));
        assert_eq!(tool("php").get("outputSchema"), None);
        assert_eq!(
            tool("either")["inputSchema"],
            json!({"type": "object", "properties": {"ids": list, "names": list}})
        );
        assert_eq!(client.tool(&format!("{prefix}either"), json!({}))["isError"], true);
    }
}
