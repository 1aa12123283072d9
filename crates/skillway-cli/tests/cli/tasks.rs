//! Tools that run as tasks, and servers that ask the user to open a link.

use serde_json::{Value, json};
use skillway_testkit::{Client, Era, Manner, Mock, Page, Received, eventually, text};

use crate::odd_servers::{answer, home_of, plain_server, says};
use crate::{ok, run_in, serve};

fn modern_server(request: &Received) -> Page {
    let discovery = json!({"resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}, "ttlMs": 0, "cacheScope": "private"});
    if request.json["method"] == "server/discover" { answer(request, discovery) } else { plain_server(request) }
}

fn task(status: &str) -> Value {
    json!({"resultType": "task", "taskId": "t1", "status": status, "statusMessage": "Reading.", "pollIntervalMs": 1})
}

#[test]
fn a_legacy_tool_that_needs_a_task_is_run_as_one() {
    let mock = Mock::start(|request| match request.json["method"].as_str() {
        Some("tools/list") => answer(
            request,
            json!({"tools": [{"name": "hello", "inputSchema": {}, "execution": {"taskSupport": "required"}}]}),
        ),
        Some("tools/call") if request.json["params"]["task"].is_object() => {
            answer(request, json!({"task": task("working")}))
        }
        Some("tasks/result") if request.json["params"]["taskId"] == "t1" => answer(request, says("high at noon")),
        _ => plain_server(request),
    });
    let home = home_of(&mock, "");
    assert_eq!(ok(&home, "call s hello").stdout, "high at noon\n");
    assert_eq!(text(&serve(&home, &[]).call("s", "hello", json!({}))), "high at noon");
    assert_eq!(mock.count("tasks/cancel"), 0);
}

#[test]
fn a_modern_task_reports_progress_asks_once_and_gives_its_result() {
    let form = json!({"method": "elicitation/create", "params": {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}});
    let asking = json!({"status": "input_required", "pollIntervalMs": 1, "inputRequests": {"sure": form}});
    let mut states = vec![json!({"status": "completed", "result": says("done")}), asking.clone(), asking];
    let mock = Mock::start(move |request| match request.json["method"].as_str() {
        Some("tools/call") => answer(request, task("working")),
        Some("tasks/get") if request.header("mcp-name") == "t1" => answer(request, states.pop().unwrap()),
        Some("tasks/update") => answer(request, json!({})),
        _ => modern_server(request),
    });
    let home = home_of(&mock, "");
    let mut client = Client::stdio(home.command("skillway", &["serve"]), Era::Legacy("2025-11-25").answering());
    let call =
        json!({"name": "call_tool", "arguments": {"skill": "s", "tool": "hello"}, "_meta": {"progressToken": 1}});
    let (questions, result) = client.converse(call, &json!({"action": "accept", "content": {}}));
    assert_eq!(text(&result), "done");
    assert_eq!(questions.len(), 1);
    assert_eq!(client.notification("notifications/progress")["message"], "Reading.");
    let update = mock.received().into_iter().find(|request| request.json["method"] == "tasks/update").unwrap();
    assert_eq!(update.json["params"]["inputResponses"]["sure"]["action"], "accept");
}

#[test]
fn a_cancelled_call_cancels_its_task_and_a_failed_task_says_why() {
    let server = |state: Value| {
        Mock::start(move |request| match request.json["method"].as_str() {
            Some("tools/call") => answer(request, task("working")),
            Some("tasks/get" | "tasks/cancel") => answer(request, state.clone()),
            _ => modern_server(request),
        })
    };
    let endless = server(task("working"));
    let home = home_of(&endless, "");
    let mut client = serve(&home, &[]);
    let call = json!({"name": "call_tool", "arguments": {"skill": "s", "tool": "hello"}});
    client.send_then_cancel("tools/call", call, || eventually("it is polled", || endless.count("tasks/get") > 0));
    eventually("the task is cancelled", || endless.count("tasks/cancel") == 1);

    let failing = server(json!({"status": "failed", "error": {"code": -32603, "message": "the disk is full"}}));
    assert!(run_in(&home_of(&failing, ""), "", "call s hello").stderr.contains("the disk is full"));
}

#[test]
fn a_link_to_open_reaches_every_kind_of_caller() {
    const LINK: &str = "https://login.example/device";
    let mock = Mock::start(|request| match request.json["params"]["inputResponses"]["login"]["action"].as_str() {
        _ if request.json["method"] != "tools/call" => modern_server(request),
        Some(action) => answer(request, says(action)),
        None => {
            let login =
                json!({"method": "elicitation/create", "params": {"mode": "url", "message": "Log in.", "url": LINK}});
            answer(request, json!({"resultType": "input_required", "inputRequests": {"login": login}}))
        }
    });
    let home = home_of(&mock, "");
    for era in Era::BOTH {
        for (kinds, key) in [(json!({"url": {}}), "url"), (json!({}), "message")] {
            let mut client =
                Client::stdio(home.command("skillway", &["serve"]), Manner::new(era, json!({"elicitation": kinds})));
            let call = json!({"name": "call_tool", "arguments": {"skill": "s", "tool": "hello"}});
            let (questions, result) = client.converse(call, &json!({"action": "accept"}));
            assert!(questions[0]["params"][key].as_str().unwrap().ends_with(LINK), "{questions:?}");
            assert_eq!(text(&result), "accept");
        }
    }
    assert!(text(&serve(&home, &[]).call("s", "hello", json!({}))).contains(LINK));
    assert!(run_in(&home, "", "call s hello").stderr.contains(&format!("Open this link in your browser: {LINK}")));
}
