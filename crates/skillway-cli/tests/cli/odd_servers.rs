//! Servers that bend the protocol, and that work with the official clients.

use std::io::Write;

use serde_json::{Value, json};
use skillway_testkit::{Home, Mock, Page, Received, Script, text};

use crate::{every_client, ok, run_in, serve, with_server};

pub fn answer(request: &Received, result: Value) -> Page {
    Page::new(200, json!({"jsonrpc": "2.0", "id": request.json["id"], "result": result}))
        .with("Content-Type: application/json")
}

pub fn says(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

/// A legacy server with the tool `hello`.
pub fn plain_server(request: &Received) -> Page {
    match request.json["method"].as_str() {
        Some("initialize") => answer(
            request,
            json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}),
        ),
        Some("tools/list") => answer(request, json!({"tools": [{"name": "hello", "inputSchema": {"type": "object"}}]})),
        Some("tools/call") => answer(request, says("hello")),
        Some("server/discover") => Page::new(400, "Bad Request"),
        _ if request.route.starts_with("POST") => Page::new(202, ""),
        _ => Page::new(405, ""),
    }
}

/// A home whose server `s` is `mock`, with `more` lines in its entry.
pub fn home_of(mock: &Mock, more: &str) -> Home {
    let home = Home::default();
    home.configure(&format!("[servers.s]\nurl = '{}/mcp'\n{more}", mock.origin));
    home
}

fn is_call(request: &Received) -> bool {
    request.json["method"] == "tools/call"
}

fn as_event(page: Page) -> Page {
    Page::new(200, format!("data: {}\n\n", String::from_utf8(page.body).unwrap()))
        .with("Content-Type: text/event-stream")
}

#[test]
fn an_answer_counts_whatever_its_envelope_is_like() {
    let changes: [fn(&mut Value); 8] = [
        |answer| _ = answer.as_object_mut().unwrap().remove("jsonrpc"),
        |answer| answer["id"] = answer["id"].to_string().into(),
        |answer| answer["id"] = Value::Null,
        |answer| answer["id"] = 9999.into(),
        |answer| answer["error"] = Value::Null,
        |answer| answer["result"]["protocolVersion"] = "2024-10-07".into(),
        |answer| answer["result"]["capabilities"] = json!({"tools": [], "logging": true, "prompts": null}),
        |answer| answer["result"]["serverInfo"] = Value::Null,
    ];
    for (change, in_events) in changes.into_iter().flat_map(|change| [(change, false), (change, true)]) {
        let mock = Mock::start(move |request| {
            let page = plain_server(request);
            let Ok(mut answer) = serde_json::from_slice(&page.body) else { return page };
            change(&mut answer);
            if in_events { as_event(Page::new(200, answer)) } else { Page::new(200, answer) }
        });
        assert_eq!(text(&serve(&home_of(&mock, ""), &[]).call("s", "hello", json!({}))), "hello");
    }
}

#[test]
fn a_server_may_compress_need_its_cookie_and_be_configured_with_accept() {
    let mock = Mock::start(|request| {
        let is_known = request.header("cookie") == "node=a" || !request.body.contains("tools/");
        if !is_known || request.header("accept") != "application/json, text/event-stream" {
            return Page::new(406, "");
        }
        let page = plain_server(request).with("Set-Cookie: node=a; Path=/");
        if page.status != 200 {
            return page;
        }
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(&page.body).unwrap();
        Page { body: gzip.finish().unwrap(), ..page }.with("Content-Encoding: gzip")
    });
    assert_eq!(ok(&home_of(&mock, "headers.Accept = 'application/json'"), "call s hello").stdout, "hello\n");
}

#[test]
fn a_forgotten_session_is_replaced_and_only_a_call_that_was_turned_away_is_sent_again() {
    let error = |message: &str| {
        json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32000, "message": message}}).to_string()
    };
    let refusals = [
        (400, "Bad Request: No valid session ID provided".to_owned(), true),
        (400, error("Bad Request: Server not initialized"), true),
        (410, String::new(), true),
        (200, error("Session not found"), false),
        (500, "Unknown session".to_owned(), false),
    ];
    for (status, body, was_turned_away) in refusals {
        let mut sessions = 0;
        let mock = Mock::start(move |request| match request.json["method"].as_str() {
            Some("initialize") => {
                sessions += 1;
                plain_server(request).with(&format!("Mcp-Session-Id: {sessions}"))
            }
            Some("tools/call") if request.header("mcp-session-id") == "1" => Page::new(status, &body),
            _ => plain_server(request),
        });
        let home = home_of(&mock, "");
        let mut client = serve(&home, &[]);
        assert_eq!(text(&client.call("s", "hello", json!({}))) == "hello", was_turned_away, "{status}");
        assert_eq!(mock.count("tools/call"), if was_turned_away { 2 } else { 1 }, "{status}");
        assert_eq!(text(&client.call("s", "hello", json!({}))), "hello", "{status}");
    }
}

#[test]
fn the_error_that_is_shown_is_the_first_real_cause() {
    let refusal =
        json!({"jsonrpc": "2.0", "id": "server-error", "error": {"code": -32603, "message": "out of memory"}});
    let cases = [
        ("tools/call", Page::new(500, &refusal), "out of memory"),
        ("tools/call", as_event(Page::new(200, &refusal)), "out of memory"),
        ("tools/call", Page::new(502, "the proxy is tired"), "the proxy is tired"),
        ("initialize", Page::new(200, &refusal), "out of memory"),
        (
            "initialize",
            Page::new(307, "").with("Location: http://127.0.0.1:9/mcp/?key=1"),
            "to http://127.0.0.1:9/mcp/)",
        ),
    ];
    for (method, page, cause) in cases {
        let mock = Mock::start(
            move |request| if request.json["method"] == method { page.clone() } else { plain_server(request) },
        );
        let failed = run_in(&home_of(&mock, ""), "", "call s hello");
        assert!(failed.stderr.contains(cause), "{failed}");
    }
}

#[test]
fn no_result_becomes_an_empty_success_and_no_null_becomes_a_word() {
    let home = with_server(Script::default(), "");
    let mut client = serve(&home, &[]);
    let results = [
        (json!({"toolResult": "high at noon"}), "high at noon"),
        (json!({"toolResult": says("high at noon")}), "high at noon"),
        (json!({"content": [], "tide": "high"}), r#"{"tide":"high"}"#),
        (
            json!({"content": says("hello")["content"], "structuredContent": null, "isError": null, "_meta": null}),
            "hello",
        ),
    ];
    for (result, expected) in results {
        let got = client.call("s", "raw", json!({"json": result.to_string()}));
        assert_eq!(text(&got), expected);
        assert_eq!(got.get("structuredContent"), None);
    }
}

#[test]
fn a_results_unknown_fields_and_a_callers_meta_pass_on() {
    let mock = Mock::start(|request| match is_call(request) {
        true => as_event(answer(request, json!({"content": says("hello")["content"], "cost": {"cents": 2}}))),
        false => plain_server(request),
    });
    let home = home_of(&mock, "");
    for mut client in every_client(&home, &["--surface", "direct"]) {
        let result = client.result("tools/call", json!({"name": "hello", "_meta": {"example.com/trace": 7}}));
        assert_eq!(result["cost"], json!({"cents": 2}));
        assert!(!result.to_string().contains("unknownFields"));
        assert_eq!(mock.received().into_iter().rfind(is_call).unwrap().json["params"]["_meta"]["example.com/trace"], 7);
    }
    assert_eq!(ok(&home, "call --json s hello").json()["cost"]["cents"], 2);
}

#[test]
fn this_machine_is_reached_without_the_proxy_and_any_other_through_it() {
    let proxy = Mock::start(|request| {
        plain_server(&Received { route: request.route.replace("http://tides.example", ""), ..request.clone() })
    });
    let server = Mock::start(plain_server);
    let home = home_of(
        &server,
        "headers.Authorization = 'Bearer Zx81-secret'\n[servers.far]\nurl = 'http://tides.example/mcp'",
    );
    let call = |server: &str| {
        home.finish(home.command("skillway", &["call", server, "hello"]).env("HTTP_PROXY", &proxy.origin)).stdout
    };
    assert_eq!(call("s"), "hello\n");
    assert_eq!(proxy.received().len(), 0);
    assert_eq!(call("far"), "hello\n");
    assert_eq!(proxy.count("tools/call"), 1);
}
