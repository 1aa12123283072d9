//! `skillway wrap`: a client cannot tell it from the server.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use skillway_testkit::{Client, Era, Home, Probe, Script, eventually, program, text};

use crate::{each, ok};

pub const LEGACY: Era = Era::Legacy("2025-11-25");

/// The command that wraps the scripted server `s`.
pub fn wrapped(home: &Home) -> Command {
    let mut command = home.command("skillway", &["wrap", "s", "--"]);
    command.arg(program("scripted-server")).arg(home.path("s.json"));
    command
}

/// A home whose server `s` speaks in `era`, and is in no config.
pub fn home_for(era: Era, script: Script) -> Home {
    let home = Home::default();
    let probe = if era == Era::Modern { Probe::Answer } else { Probe::Refuse };
    home.rewrite_script("s", Script { probe, ..script });
    home
}

/// Connects as an agent does at its start, and returns the client with the names of the tools.
pub fn start(command: Command, era: Era) -> (Client, Vec<String>) {
    let mut client = Client::stdio(command, era.answering());
    let tools = Value::from(client.all("tools/list", "tools"));
    (client, each(&tools, "name").into_iter().map(str::to_owned).collect())
}

/// A client that got its lists from the cache, so that the server has run once and is not running.
pub fn second_client(home: &Home, era: Era) -> Client {
    start(wrapped(home), era).0.close();
    let (client, _) = start(wrapped(home), era);
    assert_eq!(home.times("s", "start"), 1);
    client
}

#[test]
fn the_handshake_and_the_lists_are_the_servers_own_and_start_nothing_the_second_time() {
    for era in Era::BOTH {
        let script =
            Script { lively: true, page_size: Some(3), instructions: Some("Be kind.".into()), ..Script::default() };
        let home = home_for(era, script);
        let everything = |command| {
            let mut client = Client::stdio(command, era);
            let lists = [("tools", "tools"), ("prompts", "prompts"), ("resources", "resources")];
            let lists = lists.map(|(method, key)| client.all(&format!("{method}/list"), key));
            let templates = client.all("resources/templates/list", "resourceTemplates");
            (client.hello.clone(), lists, templates)
        };
        let direct = everything(home.command("scripted-server", &["s.json"]));
        assert_eq!(everything(wrapped(&home)), direct);
        assert_eq!(home.times("s", "start"), 2);
        assert_eq!(everything(wrapped(&home)), direct);
        assert_eq!(home.times("s", "start"), 2);
    }
}

#[test]
fn a_ping_or_an_open_subscription_starts_nothing_and_later_notices_reach_that_subscription() {
    let home = home_for(LEGACY, Script::default());
    assert_eq!(second_client(&home, LEGACY).result("ping", json!({})), json!({}));
    assert_eq!(home.times("s", "start"), 1);

    let home = home_for(Era::Modern, Script::default());
    let mut client = second_client(&home, Era::Modern);
    let subscription = client.send("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
    client.notification("notifications/subscriptions/acknowledged");
    assert_eq!(home.times("s", "start"), 1);
    client.tool("grow", json!({}));
    let notice = client.notification("notifications/tools/list_changed");
    assert_eq!(notice["_meta"]["io.modelcontextprotocol/subscriptionId"], subscription);
}

#[test]
fn the_first_call_starts_the_server_with_the_clients_handshake_and_it_then_keeps_its_state() {
    let home = home_for(LEGACY, Script::default());
    let mut client = second_client(&home, LEGACY);
    home.write("s.journal", "");
    assert_eq!(text(&client.tool("count", json!({}))), "1");
    assert_eq!(text(&client.tool("count", json!({}))), "2");
    let heard = "start\ninitialize\nnotifications/initialized\ntools/list\ntools/call count\ntools/call count\n";
    assert_eq!(home.read("s.journal"), heard);
}

#[test]
fn every_byte_passes_unchanged_in_both_directions() {
    let home = home_for(LEGACY, Script::default());
    second_client(&home, LEGACY).close();
    let mut child = wrapped(&home).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut exchange = |line: &str| {
        writeln!(input, "{line}").unwrap();
        output.next().unwrap().unwrap()
    };
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {"elicitation": {"form": {}}, "roots": {}}});
    exchange(&json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}).to_string());

    let request = r#"{ "id":"\u0061", "novel":[1.10], "jsonrpc":"2.0", "method":"tools/call", "params":{"name":"request","task":{"ttl":1},"_meta":{"x/id":123456789012345678901234567890}}}"#;
    let answer: Value = serde_json::from_str(&exchange(request)).unwrap();
    assert_eq!(text(&answer["result"]), request);

    let result = format!(r#"{{"novel": 0.10000000000000000001, "half":"\ud83d", "long":"{}"}}"#, "x".repeat(3_000_000));
    let params = json!({"name": "raw", "arguments": {"json": result}});
    let answer = exchange(&json!({"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": params}).to_string());
    assert!(answer == format!(r#"{{"jsonrpc":"2.0","id":7,"result":{result}}}"#), "the result was changed");
    drop(input);
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_servers_questions_reach_the_client_and_the_answers_come_back() {
    for era in Era::BOTH {
        let home = home_for(era, Script { talkative: true, ..Script::default() });
        let mut client = second_client(&home, era);
        for (tool, method) in
            [("roots", "roots/list"), ("ask", "elicitation/create"), ("sample", "sampling/createMessage")]
        {
            let answer = json!({"for": tool});
            let (questions, result) = client.converse(json!({"name": tool}), &answer);
            assert_eq!(each(&questions.into(), "method"), [method]);
            assert_eq!(text(&result), answer.to_string());
        }
    }
}

#[test]
fn the_server_gets_the_agents_variables_folder_and_arguments_and_no_others() {
    let home = home_for(LEGACY, Script::default());
    home.write("project/.keep", "");
    let seen_by_server = |mut command: Command| {
        command.args(["--config", "two words", ""]).env("TOKEN", "a=b").current_dir(home.path("project"));
        text(&Client::stdio(command, LEGACY).tool("env", json!({})))
    };
    let mut direct = home.command("scripted-server", &[]);
    direct.arg(home.path("s.json"));
    let mut through_us = home.command("skillway", &["wrap", "s", "--own-env", "SKILLWAY_LOG=off", "--"]);
    through_us.arg(program("scripted-server")).arg(home.path("s.json"));
    assert_eq!(seen_by_server(through_us), seen_by_server(direct));
}

#[test]
fn the_servers_standard_error_and_exit_code_reach_the_agent() {
    let home = home_for(LEGACY, Script::default());
    let mut command = wrapped(&home);
    command.stderr(std::fs::File::create(home.path("stderr")).unwrap());
    let mut client = Client::stdio_logging(command, LEGACY);
    client.send("tools/call", json!({"name": "crash"}));
    assert_eq!(client.exit().code(), Some(7));
    assert_eq!(home.read("stderr"), "out of cheese\n");
}

#[test]
fn a_missing_program_fails_at_once_and_is_named() {
    let failed = Home::default().run(&["wrap", "s", "--", "no-such-server"]);
    assert_eq!(failed.code, 127);
    assert!(failed.stderr.contains("`no-such-server` was not found"), "{failed}");
}

#[test]
fn a_server_that_no_longer_starts_fails_the_call_and_then_the_agents_next_start() {
    let home = Home::default();
    home.rewrite_script("s", Script { broken_by: Some(home.path("broken")), ..Script::default() });
    let mut client = second_client(&home, LEGACY);
    home.write("broken", "No licence.");
    let call = client.send("tools/call", json!({"name": "count"}));
    let answer = client.answer(call);
    assert!(answer["error"]["message"].as_str().unwrap().contains("exit"), "{answer}");
    client.exit();

    home.write("hello", json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2025-11-25", "capabilities": {"elicitation": {"form": {}}, "roots": {}}}}).to_string() + "\n");
    let next = home.finish(wrapped(&home).stdin(std::fs::File::open(home.path("hello")).unwrap()));
    assert_eq!(next.code, 3);
    assert!(next.stderr.contains("No licence."), "{next}");
}

#[test]
fn a_cancellation_reaches_the_server() {
    let home = home_for(LEGACY, Script::default());
    let mut client = second_client(&home, LEGACY);
    let has_arrived = || eventually("the call arrives", || home.times("s", "tools/call hang") == 1);
    client.send_then_cancel("tools/call", json!({"name": "hang"}), has_arrived);
    eventually("the server hears of it", || home.times("s", "cancelled hang") == 1);
}

#[test]
fn the_server_ends_with_its_client() {
    let home = home_for(LEGACY, Script::default());
    let mut client = second_client(&home, LEGACY);
    client.tool("count", json!({}));
    assert!(home.is_running("s"));
    assert!(client.close().success());
    assert!(!home.is_running("s"));
}

#[test]
#[cfg(unix)]
fn a_stop_signal_reaches_a_server_that_ignores_the_end_of_its_input() {
    use std::os::unix::process::ExitStatusExt;
    let home = home_for(LEGACY, Script { stubborn: true, ..Script::default() });
    let mut client = Client::stdio(wrapped(&home), LEGACY);
    assert!(Command::new("kill").arg(client.process_id().to_string()).status().unwrap().success());
    assert_eq!(client.exit().signal(), Some(15));
    assert!(!home.is_running("s"));
}

#[test]
fn calls_go_into_the_history() {
    let home = home_for(LEGACY, Script::default());
    let mut client = second_client(&home, LEGACY);
    client.tool("count", json!({}));
    client.tool("reply", json!({"result": {"content": [], "isError": true}}));
    client.close();
    let calls = ok(&home, "log --json").json()["calls"].take();
    assert_eq!(each(&calls, "skill"), ["s", "s"]);
    assert_eq!(each(&calls, "tool"), ["count", "reply"]);
    assert_eq!(each(&calls, "outcome"), ["ok", "error"]);
}

#[test]
fn the_server_works_without_a_home_and_with_one_that_cannot_be_written() {
    let home = home_for(LEGACY, Script::default());
    home.write("cache", "A file is in the way.").write("state", "Here too.");
    let mut homeless = wrapped(&home);
    homeless.env_clear();
    for command in [wrapped(&home), wrapped(&home), homeless] {
        let (mut client, tools) = start(command, LEGACY);
        assert_eq!(tools.len(), 10);
        assert_eq!(text(&client.tool("count", json!({}))), "1");
        assert!(client.close().success());
    }
}
