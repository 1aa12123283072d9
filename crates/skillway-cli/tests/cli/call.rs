//! `skillway call`: its arguments, its output and its exit codes.

use std::process::Stdio;

use insta::assert_snapshot;
use serde_json::{Value, json};
use skillway_testkit::{Home, Output, Script, eventually};

use crate::{ok, run_in, with_server};

fn reply(home: &Home, options: &[&str], result: Value) -> Output {
    home.write("result.json", json!({"result": result}).to_string());
    let input = std::fs::File::open(home.path("result.json")).unwrap();
    home.finish(home.command("skillway", &[&["call"], options, &["s", "reply", "-"]].concat()).stdin(input))
}

#[test]
fn arguments_come_as_flags_or_as_json() {
    let home = with_server(Script::default(), "");
    for words in [&["--message", "007", "--times=2"][..], &[r#"{"message": "007", "times": 2}"#]] {
        let output = home.run(&[&["call", "s", "echo"], words].concat());
        assert_eq!((&*output.stdout, &*output.stderr, output.code), ("{\"message\":\"007\",\"times\":2}\n", "", 0));
    }
}

#[test]
fn all_that_follows_the_tool_is_the_tools() {
    let text = json!({"type": "string"});
    let tool = json!({"name": "t", "inputSchema": {"properties": {"config": text, "json": {"type": "boolean"}, "instance": text, "help": text}}});
    let home = with_server(Script { tools: Some(vec![tool]), ..Script::default() }, "");
    let output = home.run(&["call", "s", "t", "--json", "--config", "x", "--instance", "-h", "--help=me"]);
    assert_eq!(output.json(), json!({"json": true, "config": "x", "instance": "-h", "help": "me"}));
}

#[test]
fn help_after_the_tool_shows_it_and_runs_nothing() {
    let home = with_server(Script::default(), "");
    assert_snapshot!(home.run(&["call", "s", "echo", "--message", "x", "--help"]));
    assert_eq!(home.times("s", "tools/call echo"), 0);
}

#[test]
fn a_mistake_runs_nothing_and_exits_2_and_a_refusal_exits_4() {
    let home = with_server(Script::default(), "deny = ['env']\nconfirm = ['count']");
    home.skill("skills/plain", "Only text.", "").configure("[skills.mine]\npath = 'skills'").run(&["refresh"]);
    let calls: [&[&str]; 9] = [
        &["s", "ecko", "--message", "x"],
        &["s", "echo", "--mesage", "x"],
        &["s", "echo"],
        &["s", "echo", "--message", "x", "--tone", "lound"],
        &["s", "echo", "{message: 1}"],
        &["plian", "echo"],
        &["plain", "echo"],
        &["s", "env"],
        &["s", "count"],
    ];
    assert_snapshot!(calls.map(|words| home.run(&[&["call"], words].concat()).to_string()).join("\n\n"));
    assert!(!home.read("s.journal").contains("tools/call"));
}

#[test]
fn a_guidance_skills_name_reaches_the_same_server() {
    let home = with_server(Script::default(), "");
    home.skill("skills/mcp-s", "Guides s.", "").configure("[skills.mine]\npath = 'skills'");
    let counts = [["s", "count"], ["mcp-s", "count"], ["mcp-s", "mcp-s.count"]]
        .map(|[skill, tool]| home.run(&["call", skill, tool]).stdout);
    assert_eq!(counts, ["1\n", "2\n", "3\n"]);
}

#[test]
fn a_tools_error_exits_1_and_structured_content_is_printed_once() {
    let home = with_server(Script::default(), "");
    let said = |text: &str| json!([{"type": "text", "text": text}]);
    let failed = reply(&home, &[], json!({"content": said("No."), "isError": true}));
    assert_eq!((&*failed.stdout, failed.code), ("No.\n", 1));
    assert_eq!(
        reply(&home, &[], json!({"content": said("{ \"a\": 1 }"), "structuredContent": {"a": 1}})).stdout,
        "{ \"a\": 1 }\n"
    );
    assert_eq!(
        reply(&home, &[], json!({"content": said("One row."), "structuredContent": {"a": 1}})).stdout,
        "One row.\n{\"a\":1}\n"
    );
    let raw = reply(&home, &["--json"], json!({"content": said("No."), "isError": true}));
    assert_eq!((&raw.json()["content"], raw.code), (&said("No."), 1));
}

#[test]
fn a_pipe_gets_the_whole_text_and_a_preview_puts_it_in_a_file() {
    let home = with_server(Script::default(), "");
    let long = "é123456789".repeat(3000);
    let result = json!({"content": [{"type": "image", "data": "iVBORw==", "mimeType": "image/png"}, {"type": "text", "text": long}]});
    let output = reply(&home, &["--preview"], result.clone());
    let paths: Vec<&str> = output.stdout.split([' ', '\n', ']']).filter_map(|word| word.strip_prefix("~/")).collect();
    assert!(output.stdout.chars().count() < 10_300, "{paths:?}");
    assert!(paths[1].ends_with(".png"), "{paths:?}");
    assert_eq!((home.read(paths[0]), std::fs::read(home.path(paths[1])).unwrap()), (long.clone(), b"\x89PNG".to_vec()));
    assert!(reply(&home, &[], result.clone()).stdout.starts_with(&long));
    assert!(reply(&home, &["--full"], result).stdout.starts_with(&long));
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let home = with_server(Script::default(), "");
    let mut child = home.command("skillway", &["call", "s", "count"]).stdout(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_server_that_dies_in_a_write_gets_it_once_and_the_next_call_works() {
    let home = with_server(Script::default(), "");
    let died = home.run(&["call", "s", "crash"]);
    assert!(died.code == 3, "{died}");
    assert!(died.stderr.contains("was not repeated"), "{died}");
    assert_eq!((&*home.run(&["call", "s", "count"]).stdout, home.times("s", "tools/call crash")), ("1\n", 1));
    assert_eq!(home.run(&["log", "s", "--stderr"]).stdout, "out of cheese\n");
}

#[test]
fn a_caller_that_is_killed_cancels_its_call_and_not_the_server() {
    let home = with_server(Script::default(), "");
    home.run(&["call", "s", "count"]);
    let mut caller = home.command("skillway", &["call", "s", "hang"]).spawn().unwrap();
    eventually("the call arrives", || home.times("s", "tools/call hang") == 1);
    caller.kill().and_then(|()| caller.wait()).unwrap();
    eventually("it is cancelled", || home.times("s", "notifications/cancelled") == 1);
    assert_eq!(home.run(&["call", "s", "count"]).stdout, "2\n");
}

#[test]
fn without_a_writable_home_or_a_socket_a_call_runs_in_process_and_says_so_once() {
    let home = with_server(Script::default(), "");
    // Permissions do not bind root, who cannot make a folder below a file either.
    home.write("state", "").write("cache", "");
    for _ in 0..2 {
        let output = home.run(&["call", "s", "count"]);
        assert_eq!((&*output.stdout, output.code, output.stderr.lines().count()), ("1\n", 0, 1), "{output}");
        assert!(output.stderr.contains("its state is not kept"));
        assert!(!home.is_running("s"));
    }
}

#[test]
fn a_misspelt_guard_is_named_and_a_long_error_is_cut() {
    let home = with_server(Script::default(), "denny = ['reply']");
    let error = json!({"error": {"code": 1, "message": "x".repeat(25_000)}}).to_string();
    let failed = home.run(&["call", "s", "reply", &error]);
    assert!(failed.stderr.contains("did you mean `deny`?"), "{failed}");
    assert!(failed.stderr.len() < 11_000, "{failed}");
}

#[test]
fn a_required_argument_with_a_default_may_be_left_out() {
    let schema = json!({"properties": {"scale": {"enum": ["css", "device"], "default": "css"}}, "required": ["scale"]});
    let tools = Some(vec![json!({"name": "shoot", "inputSchema": schema})]);
    let home = with_server(Script { tools, ..Script::default() }, "");
    assert_eq!(ok(&home, "call s shoot").json(), json!({"scale": "css"}));
    assert_eq!(ok(&home, "call s shoot --scale device").json(), json!({"scale": "device"}));
    assert_eq!(run_in(&home, "", "call s shoot --scal device").code, 2);
}

#[test]
fn a_tool_is_called_by_the_name_that_a_search_prints_and_a_server_by_its_key() {
    let home = Home::default();
    home.server("work_notes", Script::default(), "");
    assert_eq!(ok(&home, "call work-notes.echo --message a").json(), json!({"message": "a"}));
    assert_eq!(ok(&home, "show work_notes").stdout, ok(&home, "show work-notes").stdout);
    eventually("the call is recorded", || ok(&home, "log work_notes").stdout.contains("work-notes.echo"));
    home.configure(&format!(
        "[servers.'tides.org']\ncommand = {:?}\nargs = ['work_notes.json']",
        skillway_testkit::program("scripted-server")
    ));
    assert!(ok(&home, "call tides.org --help").stdout.contains("Run: skillway call tides.org TOOL"));
}

#[test]
fn a_call_whose_server_cannot_start_is_recorded() {
    let home = with_server(Script::default(), "env.KEY = '${UNSET_KEY}'");
    let failed = run_in(&home, "", "call s echo --message a");
    assert!(failed.code == 3, "{failed}");
    assert!(failed.stderr.contains("UNSET_KEY"), "{failed}");
    eventually("the call is recorded", || ok(&home, "log --failed").stderr.contains("skillway doctor"));
}

#[test]
fn the_history_has_a_call_as_soon_as_it_has_ended() {
    let home = with_server(Script::default(), "");
    for calls in 1..=5 {
        crate::ok(&home, "call s count");
        assert_eq!(crate::ok(&home, "log").stdout.lines().count(), calls);
    }
}
