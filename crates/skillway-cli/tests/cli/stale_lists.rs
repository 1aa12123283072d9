//! A cached list never decides against what the server lists now.

use serde_json::{Value, json};
use skillway_testkit::{Client, Era, Home, Script, eventually, text};

use crate::{listening, ok, serve, token, tool, with_server};

fn listing(tools: Vec<Value>) -> Script {
    Script { tools: Some(tools), ..Script::default() }
}

fn call_read_only(client: &mut Client) -> Value {
    client.tool("call_read_only_tool", json!({"skill": "s", "tool": "act"}))
}

#[test]
fn a_tool_or_a_parameter_that_a_stopped_server_has_gained_works_at_once() {
    let strict = |name: &str, parameter: &str| json!({"name": name, "inputSchema": {"type": "object", "properties": {parameter: {}}, "additionalProperties": false}});
    let home = with_server(listing(vec![strict("first", "old")]), "");
    ok(&home, "refresh");
    home.rewrite_script("s", listing(vec![strict("first", "fresh")]));
    assert_eq!(ok(&home, "call s first --fresh 1").stdout, "{\"fresh\":1}\n");

    ok(&home, "stop");
    home.rewrite_script("s", listing(vec![strict("second", "old")]));
    assert_eq!(text(&serve(&home, &[]).call("s", "second", json!({}))), "{}");

    home.rewrite_script("s", listing(vec![strict("third", "old")]));
    assert_eq!(text(&serve(&home, &["--surface", "direct"]).tool("third", json!({}))), "{}");
}

#[test]
fn a_tool_that_has_lost_its_read_only_mark_does_not_run_as_read_only() {
    for is_quiet in [false, true] {
        let tools = |is_read_only| vec![tool("act", is_read_only), tool("relist", false)];
        let home = with_server(Script { is_quiet, list_delay: 300, ..listing(tools(true)) }, "");
        let mut client = serve(&home, &[]);
        assert_eq!(text(&call_read_only(&mut client)), "{}");
        client.call("s", "relist", json!({"tools": tools(false)}));
        if is_quiet {
            eventually("the list is asked for again", || call_read_only(&mut client)["isError"] == true);
        } else {
            assert!(text(&call_read_only(&mut client)).contains("is not marked read-only"));
            assert_eq!(home.times("s", "tools/call act"), 1);
        }
    }
}

#[test]
fn a_read_only_token_gets_no_write_from_a_shared_server_whose_cached_mark_is_old() {
    let home = with_server(listing(vec![tool("act", true)]), "shared = true");
    ok(&home, "refresh");
    home.rewrite_script("s", listing(vec![tool("act", false)]));
    let secret = token(&home, "reader --read-only");
    let server = listening(&home, &[]);
    let result = Client::at(server.url("/mcp"), &secret, Era::Modern).call("s", "act", json!({}));
    assert_eq!(result["isError"], true);
    assert_eq!(home.times("s", "tools/call act"), 0);
}

#[test]
fn a_yes_holds_only_for_the_definition_that_it_was_given_for() {
    let questions_for = |home: &Home| {
        let mut client = Client::stdio(home.command("skillway", &["serve"]), Era::Modern.answering());
        let request = json!({"name": "call_tool", "arguments": {"skill": "s", "tool": "act"}});
        client.converse(request, &json!({"action": "accept"})).0.len()
    };
    let home = with_server(listing(vec![tool("act", true)]), "confirm = ['act']");
    ok(&home, "refresh");
    assert_eq!(questions_for(&home), 1);
    home.rewrite_script("s", listing(vec![tool("act", false)]));
    assert_eq!(questions_for(&home), 2);
    assert_eq!(home.times("s", "tools/call act"), 2);
}
