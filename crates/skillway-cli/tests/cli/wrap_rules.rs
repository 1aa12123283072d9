//! `skillway wrap`: the filters and time limits that a user sets under `[servers.NAME]`.

use serde_json::{Value, json};
use skillway_testkit::{Client, Era, Script, eventually, text};

use crate::wrap::{LEGACY, home_for, second_client, start, wrapped};
use crate::{each, ok};

#[test]
fn a_denied_tool_is_neither_listed_nor_run_and_starts_nothing() {
    for era in Era::BOTH {
        let home = home_for(era, Script::default());
        home.configure("[servers.s]\nallow = ['e*', 'count']\ndeny = ['env']");
        assert_eq!(start(wrapped(&home), era).1, ["echo", "count"]);
        let (mut client, tools) = start(wrapped(&home), era);
        assert_eq!(tools, ["echo", "count"]);
        assert_eq!(client.tool("env", json!({}))["isError"], true);
        assert_eq!(client.tool("crash", json!({}))["isError"], true);
        assert_eq!(home.times("s", "start"), 1);
        assert_eq!(text(&client.tool("count", json!({}))), "1");
        client.close();
        assert!(crate::ok(&home, "log").stdout.contains("reason: The skill `s` has no tool `env`"));
    }
}

#[test]
fn a_rule_holds_from_the_next_call_after_it_is_saved() {
    let home = home_for(LEGACY, Script::default());
    let mut client = second_client(&home, LEGACY);
    assert_eq!(text(&client.tool("count", json!({}))), "1");
    home.write("config.toml", "\u{feff}# mine\r\n[servers.S]\r\ndeny = ['count']\r\n");
    assert_eq!(client.tool("count", json!({}))["isError"], true);
    assert_eq!(home.times("s", "tools/call count"), 1);
}

#[test]
fn a_denied_call_cannot_hide_in_a_batch_or_behind_a_repeated_key() {
    let home = home_for(LEGACY, Script::default());
    home.configure("[servers.s]\ndeny = ['count']");
    let (mut client, _) = start(wrapped(&home), LEGACY);
    for line in [
        r#"[{"jsonrpc":"2.0","id":90,"method":"tools/call","params":{"name":"count"}}]"#,
        r#"{"jsonrpc":"2.0","id":91,"method":"tools/call","params":{"name":"echo","name":"count"}}"#,
        r#"{"jsonrpc":"2.0","id":92,"method":"ping","method":"tools/call","params":{"name":"count"}}"#,
        r#"{"jsonrpc":"2.0","id":93,"method":"tools\/call","params":{"n\u0061me":"c\u006funt"}}"#,
        r#"{"jsonrpc":"2.0","method":"tools/call","params":{"name":"count"}}"#,
    ] {
        client.write_line(line);
    }
    assert_eq!(text(&client.tool("echo", json!({}))), "{}");
    assert_eq!(home.times("s", "tools/call count"), 0);
}

#[test]
fn a_tool_under_confirm_runs_only_after_a_yes() {
    for era in Era::BOTH {
        let home = home_for(era, Script::default());
        home.configure("[servers.s]\nconfirm = ['count']");
        let mut client = second_client(&home, era);
        let mut answer_with = |answer: Value| client.converse(json!({"name": "count", "arguments": {}}), &answer);
        let (questions, refused) = answer_with(json!({"action": "decline"}));
        assert!(questions[0]["params"]["message"].as_str().unwrap().contains("s.count"), "{questions:?}");
        assert_eq!(refused["isError"], true);
        assert_eq!(home.times("s", "start"), 1);
        let (_, result) = answer_with(json!({"action": "accept", "content": {"confirm": true}}));
        assert_eq!(text(&result), "1");

        let unasked = Client::stdio(wrapped(&home), era).tool("count", json!({}));
        assert!(text(&unasked).contains("needs a person's yes"), "{unasked}");
        assert_eq!(home.times("s", "tools/call count"), 1);
    }
}

#[test]
fn a_yes_for_a_cached_tool_does_not_hold_for_a_changed_one() {
    for era in Era::BOTH {
        let home = home_for(era, Script::default());
        home.configure("[servers.s]\nconfirm = ['count']");
        let mut client = second_client(&home, era);
        let mut script = crate::parsed(&home, "s.json");
        script["tools"] = json!([crate::tool("count", false)]);
        home.write("s.json", script.to_string());
        let mut call = || client.converse(json!({"name": "count", "arguments": {}}), &json!({"action": "accept"})).1;
        assert!(text(&call()).contains("have changed since the user said yes"));
        assert_eq!(text(&call()), "1");
    }
}

#[test]
fn calls_are_refused_while_the_servers_rules_cannot_be_read() {
    let home = home_for(LEGACY, Script::default());
    let mut client = second_client(&home, LEGACY);
    for (config, cause) in [
        ("[servers.s\ndeny = ['env']", "config.toml"),
        ("[servers.s]\ndeny = 3", "servers.s.deny"),
        ("[servers.s]\ndney = ['env']", "dney"),
    ] {
        home.write("config.toml", config);
        let refused = client.tool("count", json!({}));
        assert_eq!(refused["isError"], true);
        assert!(text(&refused).contains(cause), "{refused}");
    }
    home.write("config.toml", "[servers.other]\ndeny = 3");
    assert_eq!(text(&client.tool("count", json!({}))), "1");
}

#[test]
fn a_call_timeout_ends_a_silent_call_and_progress_keeps_one_alive() {
    let home = home_for(LEGACY, Script::default());
    home.configure("[servers.s]\ncall_timeout = '2s'");
    let mut client = second_client(&home, LEGACY);
    let slow = json!({"name": "slow", "arguments": {"steps": 30, "pause": 100}, "_meta": {"progressToken": 1}});
    assert_eq!(text(&client.result("tools/call", slow)), "done");
    let overdue = client.tool("hang", json!({}));
    assert!(text(&overdue).contains("call_timeout"), "{overdue}");
    eventually("the server is told", || home.times("s", "cancelled hang") == 1);
    client.close();
    assert_eq!(each(&ok(&home, "log --json").json()["calls"], "outcome"), ["ok", "unavailable"]);
}

#[test]
fn an_idle_timeout_stops_the_server_and_the_next_call_starts_it_again() {
    let home = home_for(LEGACY, Script::default());
    let mut client = second_client(&home, LEGACY);
    home.configure("[servers.s]\nidle_timeout = '100ms'");
    client.tool("spawn", json!({}));
    eventually("the server and its child have stopped", || !home.is_running("s"));
    assert_eq!(text(&client.tool("count", json!({}))), "1");
    assert_eq!(home.times("s", "start"), 3);
}
