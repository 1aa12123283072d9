//! Values arrive exactly, and no schema, value or client makes us grow or wait without bound.

use serde_json::{Value, json};
use skillway_testkit::{Authentication, Client, Era, Script, Site, text};

use crate::{every_client, ok, tool, with_server};

#[test]
fn numbers_arrive_exactly_in_arguments_and_results() {
    let numbers = "[20000000000000000001,-9223372036854775809,0.10000000000000000001,1.50,1e+999]";
    let value: Value = serde_json::from_str(numbers).unwrap();
    assert_eq!(value.to_string(), numbers);
    let reply = json!({"result": {"content": [{"type": "text", "text": "", "_meta": {"n": value}}], "structuredContent": {"n": value}}});
    let home = with_server(Script::default(), "");
    for mut client in every_client(&home, &[]) {
        let result = client.call("s", "reply", reply.clone());
        assert_eq!(result["structuredContent"]["n"].to_string(), numbers);
        assert_eq!(result["content"][0]["_meta"]["n"].to_string(), numbers);
    }
    assert_eq!(
        ok(&home, &format!("call --json s reply {reply}")).json()["structuredContent"]["n"].to_string(),
        numbers
    );
    assert!(ok(&home, "call s echo --message a --times 20000000000000000001").stdout.contains(":20000000000000000001"));

    let site = Site::start(&home, "far", Authentication::Open);
    for (name, path) in [("http", "/mcp"), ("sse", "/sse")] {
        home.configure(&format!("[servers.{name}]\nurl = '{}'", site.url(path)));
        let result = ok(&home, &format!("call --json {name} reply {reply}")).json();
        assert_eq!(result["structuredContent"]["n"].to_string(), numbers);
    }
}

#[test]
fn a_request_that_is_too_deep_or_too_long_gets_an_error() {
    let home = with_server(Script::default(), "");
    let mut client = Client::stdio(home.command("skillway", &["serve"]), Era::Legacy("2025-11-25"));
    let deep = format!("{}1{}", r#"{"a":"#.repeat(130), "}".repeat(130));
    let long = format!(r#"{{"a":"{}"}}"#, "a".repeat(skillway::limits::MAX_MESSAGE_BYTES));
    for (id, arguments) in [(101, deep), (102, long)] {
        let params = format!(r#"{{"name":"call_tool","arguments":{arguments}}}"#);
        client.write_line(&format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{params}}}"#));
        assert_eq!(client.answer(id)["error"]["code"], -32600);
    }
    assert_eq!(text(&client.call("s", "count", json!({}))), "1");
}

#[test]
fn bad_arguments_under_json_give_an_error_object() {
    let home = with_server(Script::default(), "");
    assert_eq!(home.run(&["call", "--json", "s", "echo", "{bad"]).json()["error"]["exit"], 2);
}

#[test]
fn a_schema_that_is_too_deep_costs_only_its_own_check() {
    let deep = format!("{}{{}}{}", r#"{"properties":{"a":"#.repeat(70), "}}".repeat(70));
    let page = format!(r#"{{"tools":[{{"name":"deep","inputSchema":{deep}}},{}]}}"#, tool("plain", true));
    let home = with_server(Script { raw_page: Some(page), ..Script::default() }, "");
    ok(&home, "call s plain");
    ok(&home, "call s deep");
    assert!(ok(&home, "list").to_string().contains(r#"a schema of over 120 levels for "deep""#));
}

#[test]
fn endless_pages_end_at_a_limit_in_bytes() {
    let large =
        |number| json!({"name": format!("t{number}"), "inputSchema": {"type": "object"}, "x": "a".repeat(4 << 20)});
    let home =
        with_server(Script { tools: Some((0..10).map(large).collect()), page_size: Some(1), ..Script::default() }, "");
    assert_eq!(ok(&home, "refresh --json").json()["servers"][0]["tools"], 7);
    assert!(ok(&home, "list").to_string().contains("bytes; the rest is left out"));
}

#[test]
fn a_client_that_reads_no_answers_is_not_read_either_and_loses_none() {
    use std::io::{BufRead, BufReader, Write};
    use std::process::Stdio;
    use std::sync::atomic::{AtomicUsize, Ordering};

    const REQUESTS: usize = 5000;
    let home = with_server(Script::default(), "");
    let mut child = home.command("skillway", &["serve"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
    let sent = AtomicUsize::new(0);
    let (sent_unread, results) = std::thread::scope(|scope| {
        scope.spawn(|| {
            for id in 0..REQUESTS {
                writeln!(
                    input,
                    "{}",
                    json!({"jsonrpc": "2.0", "id": id, "method": "tools/list", "params": {"_meta": meta}})
                )
                .unwrap();
                sent.fetch_add(1, Ordering::Relaxed);
            }
        });
        // That nothing more is taken gives no event.
        let mut seen = usize::MAX;
        while std::mem::replace(&mut seen, sent.load(Ordering::Relaxed)) != seen {
            std::thread::sleep(std::time::Duration::from_secs(1));
        }
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().take(REQUESTS);
        (seen, lines.filter(|line| line.as_ref().unwrap().contains(r#""result""#)).count())
    });
    drop(input);
    child.wait().unwrap();
    assert!(sent_unread < REQUESTS / 2, "{sent_unread}");
    assert_eq!(results, REQUESTS);
}

#[cfg(target_os = "linux")]
mod under_a_memory_cap {
    use proptest::prelude::*;
    use proptest::strategy::ValueTree;
    use proptest::test_runner::TestRunner;
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    use super::*;
    use crate::serve;

    /// A schema for `{"of": {"of": … "leaf"}}` that reaches each level in several ways, some of them through each other.
    fn recursive_schema() -> impl Strategy<Value = Value> {
        let node = json!({"$ref": "#/$defs/node"});
        let inner = prop::sample::select(vec![
            node.clone(),
            json!({"allOf": [node, node]}),
            json!({"anyOf": [node, {"not": {"not": node}}]}),
            json!({"if": node, "then": node, "else": false}),
        ]);
        let extras = prop::sample::select(vec!["additionalProperties", "unevaluatedProperties", "x"]);
        let keyword = prop::sample::select(vec!["oneOf", "anyOf"]);
        (keyword, prop::collection::vec((inner, extras, 0..300_usize), 2..8)).prop_map(move |(keyword, kinds)| {
            let kind = |(number, (inner, extras, choices)): (usize, (Value, &str, usize))| {
                let names: Vec<String> = (0..=choices).map(|choice| format!("op{number}-{choice}")).collect();
                json!({"type": "object", "properties": {"of": inner, "op": {"enum": names}}, "required": ["op"], extras: false})
            };
            let kinds: Vec<Value> = kinds.into_iter().enumerate().map(kind).chain([json!({"type": "string"})]).collect();
            json!({"type": "object", "properties": {"filter": node}, "$defs": {"node": {keyword: kinds}}})
        })
    }

    fn nested(levels: usize, leaf: Value) -> Value {
        json!({"filter": (0..levels).fold(leaf, |inner, _| json!({"of": inner, "op": "op1-0"}))})
    }

    #[test]
    fn recursive_schemas_get_a_verdict_on_right_and_wrong_values() {
        let mut runner = TestRunner::deterministic();
        let wrong_leaf = prop::sample::select(vec![json!(5), json!(null), json!(["a"]), json!({"op": "none"})]);
        let case = (recursive_schema(), 1..40_usize, wrong_leaf);
        let cases: Vec<_> = (0..24).map(|_| case.new_tree(&mut runner).unwrap().current()).collect();
        let tools =
            cases.iter().enumerate().map(|(at, (schema, ..))| json!({"name": format!("t{at}"), "inputSchema": schema}));
        let home = with_server(Script { tools: Some(tools.collect()), ..Script::default() }, "");
        let mut client = serve(&home, &[]);
        let cap = Some(300 << 20);
        prlimit(Pid::from_raw(client.process_id() as i32), Resource::Data, Rlimit { current: cap, maximum: cap })
            .unwrap();

        for (at, (schema, levels, leaf)) in cases.into_iter().enumerate() {
            let right = client.call("s", &format!("t{at}"), nested(levels, "leaf".into()));
            assert_ne!(right["isError"], true, "{levels} levels of {schema}: {right}");
            let wrong = client.call("s", &format!("t{at}"), nested(levels, leaf));
            assert!(text(&wrong).starts_with("Wrong arguments"), "{levels} levels of {schema}: {wrong}");
        }
    }
}
