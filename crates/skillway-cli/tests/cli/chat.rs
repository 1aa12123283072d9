//! `skillway chat -p`, against a scripted model.

use std::path::{Path, PathBuf};

use insta::assert_snapshot;
use serde_json::{Value, json};
use skillway_testkit::{Home, Output, Page, Pages, Script, Shelf, program};

use crate::{each, ok, publish, stock, with_server};

const PATH: &str = "/v1/chat/completions";

fn page(status: u16, body: impl ToString) -> Page {
    Page { status, headers: "Retry-After: 0\r\n".to_owned(), body: body.to_string().into() }
}

fn streamed(deltas: impl IntoIterator<Item = Value>) -> Page {
    let events = deltas.into_iter().map(|delta| format!("data: {}\n\n", json!({"choices": [{"delta": delta}]})));
    let usage = json!({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 2}});
    page(200, format!("{}data: {usage}\n\ndata: [DONE]\n\n", events.collect::<String>()))
}

fn says(text: &str) -> Page {
    streamed(text.split_inclusive(' ').map(|word| json!({"content": word})))
}

/// Several calls at once. A text in place of arguments is sent as it is.
fn calls<const N: usize>(calls: [(&str, Value); N]) -> Page {
    streamed(calls.into_iter().enumerate().map(|(index, (name, arguments))| {
        let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
        json!({"tool_calls": [{"index": index, "id": format!("c{index}"), "function": {"name": name, "arguments": arguments}}]})
    }))
}

fn activates(name: &str) -> Page {
    calls([("activate_skill", json!({"name": name}))])
}

/// The output, and the body of each request.
fn chat(home: &Home, flags: &[&str], answers: Vec<Page>) -> (Output, Vec<Value>) {
    let model = Pages::start();
    let url = model.script(PATH, answers).url("");
    let mut command =
        home.command("skillway", &[&["chat", "--base-url", &url, "--model", "m", "-p", "Go."], flags].concat());
    let output = home.finish(command.env("SKILLWAY_API_KEY", "sk-Secret1"));
    let requests = model.requests();
    assert!(requests.iter().all(|request| request.contains("Bearer sk-Secret1")));
    assert!(!output.to_string().contains("sk-Secret1"));
    (
        output,
        requests.iter().map(|request| serde_json::from_str(request.split_once('\n').unwrap().1).unwrap()).collect(),
    )
}

fn offered(request: &Value) -> Vec<&str> {
    request["tools"].as_array().unwrap().iter().map(|tool| tool["function"]["name"].as_str().unwrap()).collect()
}

fn results(requests: &[Value]) -> Vec<&str> {
    let messages = requests.last().unwrap()["messages"].as_array().unwrap().iter();
    messages.filter(|message| message["role"] == "tool").map(|message| message["content"].as_str().unwrap()).collect()
}

fn examples_folder() -> PathBuf {
    std::path::absolute(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples")).unwrap()
}

/// The example config, with its servers as they are built already.
fn example() -> Home {
    let home = Home::default();
    let folder = examples_folder();
    let mut config = std::fs::read_to_string(folder.join("skillway.toml")).unwrap().replace("command = \"cargo\"", "");
    for server in ["math-server", "files-server"] {
        let by_cargo = format!("args = [\"run\", \"--quiet\", \"--bin\", \"{server}\"");
        config =
            config.replace(&by_cargo, &format!("command = {:?}\nargs = [", program(server))).replace("[, \"--\",", "[");
    }
    home.configure(
        &config.replace("\"skills\"", &format!("{:?}", folder.join("skills"))).replace("\".\"", &format!("{folder:?}")),
    );
    home
}

#[test]
fn a_question_goes_from_the_catalog_through_one_server_to_its_answer() {
    let home = example();
    let script = vec![activates("mcp-math"), calls([("math_fibonacci", json!({"n": 10}))]), says("It is 55.")];
    let (output, requests) = chat(&home, &[], script);
    assert_eq!((offered(&requests[0]), results(&requests)[1]), (vec!["activate_skill"], "55"));
    assert!(!requests[0].to_string().contains("186"));
    assert!(requests[1].to_string().contains("\"maximum\":186"));
    assert_eq!(requests[0]["messages"][0], requests[2]["messages"][0]);
    let guidance = results(&requests)[0].replace(examples_folder().to_str().unwrap(), "examples").replace('\\', "/");
    assert_snapshot!(format!(
        "{}\n======\n{guidance}\n======\n{output}",
        requests[0]["messages"][0]["content"].as_str().unwrap()
    ));
    // A server that has ever started is indexed.
    let listed = ok(&home, "list --json").json();
    let is_indexed = |name| {
        listed["skills"].as_array().unwrap().iter().any(|skill| skill["name"] == name && skill["indexed"] == true)
    };
    assert_eq!(["mcp-math", "mcp-files"].map(is_indexed), [true, false]);
    assert_eq!(each(&ok(&home, "log --json").json()["calls"], "caller"), ["chat"]);
}

#[test]
fn a_second_flow_lists_files_and_gives_json_events() {
    let script = vec![activates("files"), calls([("files_list_directory", json!(""))]), says("Two things.")];
    let (output, requests) = chat(&example(), &["--json"], script);
    assert!(results(&requests)[1].contains("supplies.csv"));
    let events: Value = output.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect();
    assert_eq!(each(&events, "type"), ["call", "activated", "result", "call", "result", "text", "answer"]);
    assert_eq!(
        events[6],
        json!({"type": "answer", "text": "Two things.", "prompt_tokens": 30, "completion_tokens": 6})
    );
}

#[test]
fn a_thousand_tools_cost_little_and_any_one_can_be_found_and_called() {
    let home = Home::default();
    for server in 0..100 {
        let tools = (0..10).map(|tool| crate::tool(&format!("gauge_{server}x{tool}"), true)).collect();
        home.server(&format!("harbour-service-{server}"), Script { tools: Some(tools), ..Script::default() }, "");
    }
    ok(&home, "refresh");
    let activate = calls([("activate_skill", json!({"name": "harbour-service-73", "tools": ["gauge_73x4"]}))]);
    let call = calls([("harbour-service-73_gauge_73x4", json!({"text": "a"}))]);
    let (_, requests) = chat(
        &home,
        &[],
        vec![calls([("search_skills", json!({"query": "gauge_73x4"}))]), activate, call, says("Done.")],
    );
    let first = format!("{}{}", requests[0]["messages"][0], requests[0]["tools"]);
    let tokens = tiktoken_rs::o200k_base().unwrap().encode_ordinary(&first).len();
    crate::announce(&format!("The first request of a chat with 100 servers has {tokens} tokens."));
    assert!(tokens <= 1500);
    assert!(offered(&requests[0]) == ["activate_skill", "search_skills"]);
    assert!(results(&requests)[0].starts_with("- skill `harbour-service-73`, tool `gauge_73x4`"));
    assert_eq!((offered(&requests[2]).len(), results(&requests)[2]), (6, r#"{"text":"a"}"#));
}

#[test]
fn what_is_not_read_only_is_refused_without_a_terminal_unless_a_flag_allows_it() {
    let home = with_server(Script::default(), "");
    let script = || {
        let several = [
            ("s_count", json!({})),
            ("s_echo", json!("{\"message\": ")),
            ("echo", json!({})),
            ("s_echo", json!({"message": "\u{1b}[2J"})),
        ];
        vec![activates("s"), calls(several), says("\u{1b}]0;x\u{7} \u{9b}Done.")]
    };
    let (output, requests) = chat(&home, &[], script());
    let expected = ["no terminal to ask on", "not a JSON object", "Did you mean `s_echo`", "[2J"];
    assert!(
        results(&requests)[1..].iter().zip(expected).all(|(result, said)| result.contains(said)),
        "{:?}",
        results(&requests)
    );
    assert_eq!(
        (home.times("s", "tools/call count"), &requests[2]["messages"][4]["tool_calls"][1]["function"]["arguments"]),
        (0, &json!("{}"))
    );
    assert!(output.code == 0, "{output}");
    assert!(!output.to_string().contains(['\u{1b}', '\u{7}', '\u{9b}']), "{output}");
    assert_eq!(results(&chat(&home, &["--allow", "s.co*"], script()).1)[1], "1");
    assert!(!home.is_running("s"));
}

#[test]
fn a_turn_survives_or_explains_what_endpoints_do() {
    let home = with_server(Script::default(), "");
    let error = |status, message: &str| page(status, json!({"error": {"message": message}}));
    let whole = page(
        200,
        format!("{:#}", json!({"choices": [{"message": {"content": [{"type": "text", "text": "Whole."}]}}]})),
    );
    let broken =
        |rest: &str| page(200, format!("data: {}\n\n{rest}", json!({"choices": [{"delta": {"content": "Half"}}]})));
    let long = calls([("s_echo", json!({"message": "x".repeat(5000)}))]);
    let full = error(400, "The maximum context length is 9.");
    let unnumbered = [("one", ""), ("two", "{bad"), ("activate_skill", r#"{"name": "s"}"#)];
    let unnumbered = json!({"tool_calls": unnumbered.map(|(name, arguments)| json!({"function": {"name": name, "arguments": arguments}}))});
    let cases = [
        (vec![whole], 0, "Whole.", 1),
        (
            vec![error(429, "Too many tokens."), error(400, "Unknown: stream_options"), error(503, ""), says("Fine.")],
            0,
            "Fine.",
            4,
        ),
        (vec![page(0, ""), says("Back.")], 0, "Back.", 2),
        (vec![page(0, "")], 3, "the connection to", 2),
        (vec![error(429, "Slow.")], 3, "HTTP 429: Slow; try again later", 4),
        (vec![error(401, "Bad key sk-Secret1")], 3, "Bad key [secret]; check the key in SKILLWAY_API_KEY", 1),
        (
            vec![broken("data: {\"error\": {\"message\": \"Overloaded\"}}\n\n")],
            3,
            "failed while it answered: Overloaded",
            1,
        ),
        (vec![broken("data: {\"object\": \"error\", \"message\": \"Oops\"}\n\ndata: [DONE]\n")], 3, "Oops", 1),
        (vec![page(200, json!({"choices": [{"message": unnumbered}]})), says("Ok.")], 0, "+ s is active", 2),
        (vec![streamed([unnumbered.clone()]), says("Ok.")], 0, "+ s is active", 2),
        (vec![broken("")], 3, "broke off", 1),
        (vec![page(200, "<html>")], 3, "not one of Chat Completions", 1),
        (vec![activates("s"), long, full.clone(), says("Fits.")], 0, "its longest result is cut", 4),
        (vec![full], 1, "too long for the model's context", 1),
        (vec![activates("s")], 1, "limit of 3 rounds", 3),
    ];
    for (script, code, said, count) in cases {
        let (output, requests) = chat(&home, &["--max-rounds", "3"], script);
        assert!((output.code, requests.len()) == (code, count), "{said}: {output}");
        assert!(output.to_string().contains(said), "{said}: {output}");
    }
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let dead = home.run(&["chat", "--base-url", &format!("http://{closed}"), "-p", "Go."]);
    assert!(dead.code == 3, "{dead}");
    assert!(dead.stderr.contains("is the server running"), "{dead}");
}

#[test]
fn an_endpoint_from_a_dot_env_file_gets_no_key_and_names_its_own_model() {
    let home = Home::default();
    let model = Pages::start();
    model.script(PATH, vec![says("Hello.")]).put("/v1/models", json!({"data": [{"id": "only"}]}).to_string());
    assert_eq!(home.run(&["chat", "-p", "Go."]).code, 2);
    home.write(".env", format!("OPENAI_BASE_URL={}\nOPENAI_API_KEY=Secret1", model.url("/v1")));
    let output = home.finish(home.command("skillway", &["chat", "-p", "Go."]).env("OPENROUTER_API_KEY", "Secret2"));
    let requests = model.requests().concat();
    assert!(output.stdout == "Hello.\n", "{output} {requests}");
    assert!(requests.contains("\"only\""), "{output} {requests}");
    assert!(!requests.contains("Secret"), "{output} {requests}");
}

#[cfg(unix)]
#[test]
fn an_active_skills_script_runs_with_a_yes_and_within_bounds() {
    let home = Home::default();
    home.skill("skills/tool", "Has scripts.", "")
        .skill("skills/other", "Too.", "")
        .write("skills/other/a.sh", "touch ran");
    home.write(
        "skills/tool/scripts/say",
        "#!/usr/bin/env sh\nprintf '<%s>' \"$@\" \"$SKILLWAY_API_KEY\"; sleep 60 & exit 3",
    );
    home.write("skills/tool/flood.sh", "yes").write("skills/tool/notes.md", "touch ran");
    home.write("skills/tool/odd.sh", "#!/usr/bin/env -S A=1 absent run").write("run", "touch ran");
    let run = |skill, path| ("run_script", json!({"skill": skill, "path": path, "args": ["a b", "$(touch ran)", 7]}));
    let script = || {
        let several = [
            run("tool", "scripts/say"),
            run("tool", "flood.sh"),
            run("tool", "../other/a.sh"),
            run("other", "a.sh"),
            run("tool", "notes.md"),
            run("tool", "odd.sh"),
        ];
        vec![activates("tool"), calls(several), says("Done.")]
    };
    let (_, requests) = chat(&home, &["skills"], script());
    assert!(!offered(&requests[0]).contains(&"run_script"));
    assert!(offered(&requests[1]).contains(&"run_script"));
    assert!(results(&requests)[1].contains("--allow tool.run_script"));

    let (_, requests) = chat(&home, &["skills", "--allow", "*", "--script-timeout", "3"], script());
    let expected = [
        "status: 3.\n[stdout]\n<a b><$(touch ran)><7><>",
        "stopped at the limit of 3s",
        "..",
        "not an active skill",
        "not a script",
        "needs `absent`",
    ];
    let results = results(&requests);
    assert!(
        results[1..].iter().zip(expected).all(|(result, said)| result.contains(said) && result.len() < 20_000),
        "{results:?}"
    );
    assert!(results.len() == 7);
    assert!(!home.path("ran").exists());
}

#[test]
fn a_published_skill_keeps_its_approval_and_its_mark_and_runs_nothing() {
    let home = Home::default();
    let mut shelf = Shelf::default();
    publish(&mut shelf, "skill://pdf", "Fill it.", &[("a.md", "Use ink."), ("scripts/a.sh", "")]);
    home.server("docs", stock(&home, "docs", &shelf), "");
    let read = || calls([("read_skill_file", json!({"skill": "docs:pdf", "path": "a.md"}))]);
    let (_, refused) = chat(&home, &[], vec![activates("docs:pdf"), read(), says("No.")]);
    assert!(results(&refused)[0].contains("skillway approve docs:pdf"));
    assert!(results(&refused)[1].contains("not active"));
    ok(&home, "approve --yes docs:pdf");
    let (_, requests) = chat(&home, &[], vec![activates("docs:pdf"), read(), says("Yes.")]);
    assert!(
        results(&requests)
            .iter()
            .zip(["Fill it.", "Use ink."])
            .all(|(text, said)| text.starts_with("[This comes from") && text.contains(said))
    );
    assert!(!offered(&requests[2]).contains(&"run_script"));
}

#[test]
fn what_a_provider_wants_back_is_sent_back_and_a_choice_at_a_schemas_top_is_not_sent() {
    let choice = json!({"anyOf": [{"properties": {"id": {}}, "required": ["id"]}, {"properties": {"url": {}}}]});
    let tools = Some(vec![json!({"name": "get", "inputSchema": choice})]);
    let home = with_server(Script { tools, ..Script::default() }, "");
    let function = json!({"name": "activate_skill", "arguments": r#"{"name":"s"}"#});
    let extra = json!({"signature": "x"});
    let thinks = ["Let me ", "see."].map(|part| json!({"reasoning_content": part}));
    let call = json!({"tool_calls": [{"index": 0, "id": "c", "function": function, "extra_content": extra}]});
    let (_, requests) = chat(&home, &[], vec![streamed(thinks.into_iter().chain([call])), says("Done.")]);
    let said = &requests[1]["messages"][2];
    assert_eq!((&said["reasoning_content"], &said["tool_calls"][0]["extra_content"]), (&json!("Let me see."), &extra));
    let mounted = requests[1]["tools"].as_array().unwrap().iter().find(|tool| tool["function"]["name"] == "s_get");
    assert_eq!(
        mounted.unwrap()["function"]["parameters"],
        json!({"type": "object", "properties": {"id": {}, "url": {}}})
    );
}

#[test]
fn reasoning_goes_back_to_the_endpoint_under_the_key_that_it_used() {
    let piece = |fields: Value| json!({"reasoning": "Hm. ", "reasoning_details": [fields]});
    let thinking = streamed([
        piece(json!({"type": "reasoning.text", "index": 0, "text": "First "})),
        piece(json!({"type": "reasoning.text", "index": 0, "text": "this.", "signature": "sig"})),
        piece(json!({"type": "reasoning.encrypted", "index": 0, "data": "opaque"})),
        json!({"tool_calls": [{"index": 0, "id": "c", "function": {"name": "activate_skill", "arguments": "{}"}}]}),
    ]);
    let (_, requests) = chat(&example(), &[], vec![thinking, says("Done.")]);
    let said = &requests[1]["messages"][2];
    assert_eq!(said["reasoning"], "Hm. Hm. Hm. ");
    let text = json!({"type": "reasoning.text", "index": 0, "text": "First this.", "signature": "sig"});
    assert_eq!(said["reasoning_details"], json!([text, {"type": "reasoning.encrypted", "index": 0, "data": "opaque"}]));
}

#[test]
fn a_model_that_takes_tools_only_through_the_responses_api_is_asked_there() {
    let reasoning = json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "opaque"});
    let call = json!({"type": "function_call", "call_id": "c1", "name": "activate_skill", "arguments": r#"{"name":"mcp-math"}"#});
    let done = |item: &Value| json!({"type": "response.output_item.done", "item": item});
    let stream = |events: Vec<Value>| {
        let end = json!({"type": "response.completed", "response": {"status": "completed", "error": null, "output": [reasoning, call]}});
        page(
            200,
            events
                .iter()
                .chain([&end])
                .map(|event| format!("event: {}\ndata: {event}\n\n", event["type"]))
                .collect::<String>(),
        )
    };
    let message = json!({"type": "message", "content": [{"type": "output_text", "text": "Ready."}]});
    let words = json!({"type": "response.output_text.delta", "delta": "Ready."});
    let model = Pages::start();
    model.script(PATH, vec![page(400, json!({"error": {"message": "To use function tools, use /v1/responses."}}))]);
    model.script(
        "/v1/responses",
        vec![stream(vec![done(&reasoning), done(&call)]), stream(vec![words, done(&message)])],
    );
    assert_eq!(ok(&example(), &format!("chat --base-url {} --model m -p Go.", model.url(""))).stdout, "Ready.\n");
    let requests = model.requests();
    assert_eq!(requests.len(), 3);
    let last: Value = serde_json::from_str(requests[2].split_once('\n').unwrap().1).unwrap();
    assert_eq!(last["tools"][0]["name"], "activate_skill");
    assert_eq!(last["store"], false);
    assert_eq!(last["input"].as_array().unwrap()[2..4], [reasoning, call]);
    assert_eq!(last["input"][4]["type"], "function_call_output");
    assert_eq!(last["input"][4]["call_id"], "c1");
}

#[test]
fn each_call_of_code_or_of_a_workflow_needs_the_yes_that_a_plain_call_does() {
    let home = crate::with_two_servers();
    let code = "await tools.notes.find(); await tools.notes.purge(); return 'purged'";
    home.write(
        "mine/recipes/workflows/tidy.js",
        format!("/* ---\ndescription: Tidies.\nservers: [notes]\n--- */\n{code}"),
    );
    let script = || {
        vec![
            activates("recipes"),
            calls([("run_code", json!({"code": code})), ("recipes_tidy", json!({}))]),
            says("Done."),
        ]
    };

    let (_, requests) = chat(&home, &["--allow", "recipes.*"], script());
    assert!(!offered(&requests[0]).contains(&"run_code"));
    assert!(offered(&requests[1]).contains(&"run_code"));
    for refusal in &results(&requests)[1..] {
        assert!(refusal.contains("--allow notes.purge"), "{refusal}");
    }
    assert_eq!((home.times("notes", "tools/call find"), home.times("notes", "tools/call purge")), (2, 0));
    assert_eq!(results(&chat(&home, &["--allow", "notes.purge"], script()).1)[1..], ["purged", "purged"]);
}
