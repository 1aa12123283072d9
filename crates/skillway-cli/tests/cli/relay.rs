//! What passes between a client and a server during a call, for each pair of eras.

use serde_json::{Value, json};
use skillway_testkit::{Client, Era, Home, Probe, Script, eventually, text};

use crate::{serve, with_server};

/// Runs `test` for each era of client and of server, on stdio, on HTTP and through the daemon.
fn for_each_pair(more: &str, test: impl Fn(&Home, &mut Client)) {
    for (era, probe) in Era::BOTH.into_iter().flat_map(|era| [(era, Probe::Refuse), (era, Probe::Answer)]) {
        for (connect, shared) in
            [(Client::stdio as fn(_, _) -> Client, false), (Client::http, false), (Client::stdio, true)]
        {
            println!("{era:?} client, {probe:?} server, shared: {shared}");
            let home = with_server(
                Script { probe, talkative: true, ..Script::default() },
                &format!("shared = {shared}\n{more}"),
            );
            test(&home, &mut connect(home.command("skillway", &["serve"]), era.answering()));
        }
    }
}

fn params(tool: &str) -> Value {
    json!({"name": "call_tool", "arguments": {"skill": "s", "tool": tool}})
}

/// Many calls, since the reports and the answer arrive together and threads could reorder them.
#[test]
fn progress_arrives_under_the_clients_token_and_the_clients_meta_reaches_the_server() {
    for_each_pair("", |_, client| {
        for _ in 0..50 {
            let mut request = params("progress");
            request["_meta"] = json!({"progressToken": "mine", "traceparent": "00-trace-01", "callId": 1});
            let seen: Value = serde_json::from_str(&text(&client.result("tools/call", request))).unwrap();
            assert_eq!(seen["traceparent"], "00-trace-01");
            assert_eq!(seen["callId"], 1);
            for step in [1.0, 2.0] {
                let report = client.notification("notifications/progress");
                assert_eq!(
                    (&report["progressToken"], report["progress"].as_f64(), &report["message"]),
                    (&json!("mine"), Some(step), &json!("working"))
                );
            }
        }
    });
}

#[test]
fn a_cancellation_reaches_the_server() {
    for_each_pair("", |home, client| {
        client.send_then_cancel("tools/call", params("hang"), || {
            eventually("the call arrives", || home.times("s", "tools/call hang") == 1)
        });
        eventually("it is cancelled", || home.times("s", "cancelled hang") == 1);
    });
}

#[test]
fn a_form_and_roots_are_asked_of_the_client() {
    for_each_pair("", |_, client| {
        let filled = json!({"action": "accept", "content": {"colour": "teal"}});
        let (questions, result) = client.converse(params("ask"), &filled);
        assert_eq!((&questions[0]["params"]["message"], text(&result)), (&json!("Which colour?"), filled.to_string()));
        let roots = json!({"roots": [{"uri": "file:///work"}]});
        let (questions, result) = client.converse(params("roots"), &roots);
        assert_eq!((&questions[0]["method"], text(&result)), (&json!("roots/list"), roots.to_string()));
    });
}

#[test]
fn a_tool_under_confirm_runs_only_on_a_yes() {
    for_each_pair("confirm = ['count']", |home, client| {
        let (questions, declined) = client.converse(params("count"), &json!({"action": "decline"}));
        assert_eq!((questions.len(), &questions[0]["params"]["message"]), (1, &json!("Allow s.count?")));
        assert_eq!(
            (text(&declined).as_str(), home.times("s", "tools/call count")),
            ("The user did not allow `s.count`. Nothing was run.", 0)
        );
        let (questions, allowed) = client.converse(params("count"), &json!({"action": "accept", "content": {}}));
        assert_eq!((questions.len(), text(&allowed).as_str()), (1, "1"));
    });
}

#[test]
fn a_request_state_works_once() {
    let home = with_server(Script::default(), "confirm = ['count']");
    let mut client = Client::stdio(home.command("skillway", &["serve"]), Era::Modern.answering());
    let mut again = params("count");
    again["requestState"] = client.result("tools/call", params("count"))["requestState"].take();
    again["inputResponses"] = json!({"answer": {"action": "accept"}});
    assert_eq!(text(&client.result("tools/call", again.clone())), "1");
    assert_eq!((client.error_code("tools/call", again), home.times("s", "tools/call count")), (-32602, 1));
}

#[test]
fn where_nobody_can_be_asked_the_server_is_told_so() {
    for probe in [Probe::Refuse, Probe::Answer] {
        let home = with_server(Script { probe, talkative: true, ..Script::default() }, "");
        assert_eq!(text(&serve(&home, &[]).call("s", "ask", json!({}))), r#"{"action":"cancel"}"#);
        assert_eq!(home.run(&["call", "s", "ask"]).stdout, "{\"action\":\"cancel\"}\n");
        assert_eq!(home.run(&["call", "s", "roots"]).stdout, "{\"roots\":[]}\n");
    }
}

#[test]
fn a_request_that_the_client_cannot_take_is_still_answered() {
    for (probe, answer) in [(Probe::Refuse, "-32601"), (Probe::Answer, "an answer from the client (`sampling`)")] {
        let home = with_server(Script { probe, talkative: true, ..Script::default() }, "");
        assert!(text(&serve(&home, &[]).call("s", "sample", json!({}))).contains(answer));
    }
}

#[test]
fn a_legacy_servers_question_is_never_put_to_the_wrong_caller() {
    let home = with_server(Script { talkative: true, ..Script::default() }, "");
    let mut other = home.command("skillway", &["call", "s", "hang"]).spawn().unwrap();
    eventually("the other call arrives", || home.times("s", "tools/call hang") == 1);
    assert!(home.run(&["call", "s", "ask"]).stdout.contains("does not say whom to ask"));
    other.kill().and_then(|()| other.wait()).unwrap();
}

#[test]
fn a_servers_resources_and_prompts_are_read_through_its_skill() {
    for more in ["", "shared = true"] {
        let home = with_server(Script { talkative: true, ..Script::default() }, more);
        let mut client = serve(&home, &[]);
        let activation = text(&client.tool("activate_skill", json!({"name": "s"})));
        assert!(activation.ends_with("- `prompt:greet?who={who}` Greets.\n- `note://first` First"), "{activation}");
        let mut read = |path: &str| text(&client.tool("read_skill_file", json!({"skill": "s", "path": path})));
        assert_eq!(
            [read("note://first"), read("prompt:greet?who=a%26b")],
            ["Text of note://first", r#"Greet {"who":"a&b"}"#]
        );
        assert_eq!(home.run(&["show", "s", "note://first"]).stdout, "Text of note://first\n");
    }
}

#[test]
fn progress_increases_even_if_the_servers_does_not() {
    let home = with_server(Script { talkative: true, ..Script::default() }, "");
    let mut client = serve(&home, &[]);
    let mut request = params("progress");
    request["_meta"] = json!({"progressToken": 1});
    request["arguments"]["arguments"] = json!({"stuck": true});
    client.result("tools/call", request);
    let steps = [(); 2].map(|()| client.notification("notifications/progress")["progress"].as_f64().unwrap());
    assert_eq!(steps, [1.0, 1.0_f64.next_up()]);
}

#[test]
fn an_answer_after_the_calls_deadline_does_not_reach_the_server() {
    let home = with_server(Script { probe: Probe::Answer, talkative: true, ..Script::default() }, "call_timeout = 1");
    let mut client = Client::stdio(home.command("skillway", &["serve"]), Era::Modern.answering());
    let mut again = params("ask");
    again["requestState"] = client.result("tools/call", params("ask"))["requestState"].take();
    again["inputResponses"] = json!({"answer": {"action": "accept", "content": {}}});
    // Nothing tells of a deadline that passes while its call waits.
    std::thread::sleep(std::time::Duration::from_millis(1100));
    assert_eq!(client.result("tools/call", again)["isError"], true);
    client.call("s", "count", json!({}));
    assert_eq!(home.times("s", "tools/call ask"), 1);
}
