//! What other users of the machine, and callers with a token, never get by accident.

use serde_json::json;
use skillway_testkit::{Client, Era, Home, Script, text};

use crate::{listening, ok, request, run_in, serve, token, tool, with_server, with_two_servers};

/// Whether the test can act as a second user.
#[cfg(unix)]
fn is_root() -> bool {
    let is_root = rustix::process::geteuid().is_root();
    if !is_root {
        crate::announce("SKIPPED: a test of other_people.rs needs root, to act as a second user");
    }
    is_root
}

#[cfg(unix)]
const NOBODY: u32 = 65534;

#[test]
#[cfg(target_os = "linux")]
fn without_tokens_http_answers_only_the_same_user() {
    use std::os::unix::process::CommandExt;

    if !is_root() {
        return;
    }
    let home = with_server(Script::default(), "");
    let server = listening(&home, &[]);
    assert_eq!(ok(&home, &format!("call --endpoint {} s count", server.root)).stdout, "1\n");

    // Our own programs may lie where another user cannot reach them.
    let port = server.root.rsplit(':').next().unwrap();
    let script = format!(
        "exec 3<>/dev/tcp/127.0.0.1/{port}; printf 'GET /sse HTTP/1.1\\r\\nHost: localhost\\r\\n\\r\\n' >&3; head -1 <&3"
    );
    let answer = home.finish(std::process::Command::new("bash").args(["-c", &script]).current_dir("/").uid(NOBODY));
    assert!(answer.stdout.starts_with("HTTP/1.1 403"), "{answer}");
}

#[test]
fn a_printed_token_takes_the_place_of_that_check() {
    let home = with_server(Script::default(), "");
    let server = listening(&home, &["--print-token"]);
    let printed = || {
        server.log().iter().find_map(|line| Some(line.split_once("Bearer ")?.1.split(['"', '`']).next()?.to_owned()))
    };
    skillway_testkit::eventually("the token is printed", || printed().is_some());
    let status = |secret: Option<&str>| request("POST", &server.url("/mcp"), secret, &[]).status;
    assert_eq!([status(None), status(Some("skw_other")), status(printed().as_deref())], [401, 401, 200]);
}

#[test]
#[cfg(unix)]
fn what_root_writes_stays_its_owners() {
    use std::os::unix::fs::{MetadataExt, chown};

    if !is_root() {
        return;
    }
    let home = with_server(Script::default(), "");
    chown(home.path(""), Some(NOBODY), None).unwrap();
    chown(home.path("config.toml"), Some(NOBODY), Some(NOBODY)).unwrap();
    token(&home, "ci");
    ok(&home, "token revoke ci");
    ok(&home, "remove s");
    assert_eq!(home.path("config.tokens.json").metadata().unwrap().uid(), NOBODY);
    let config = home.path("config.toml").metadata().unwrap();
    assert_eq!([config.uid(), config.gid()], [NOBODY; 2]);
}

#[test]
fn a_damaged_file_of_tokens_fails_the_check_and_the_doctor() {
    let home = with_server(Script::default(), "");
    token(&home, "ci");
    home.write("config.tokens.json", &home.read("config.tokens.json")[..50]);
    for line in ["serve --check --http", "doctor"] {
        let output = run_in(&home, "", line);
        assert_eq!(output.code, 1, "{output}");
        assert!(output.to_string().contains("config.tokens.json is damaged"), "{output}");
    }
}

fn finds_in_notes(home: &Home, secret: &str) -> bool {
    let server = listening(home, &[]);
    let mut client = Client::at(server.url("/mcp"), secret, Era::Modern);
    let id = client.send("tools/call", json!({"name": "call_tool", "arguments": {"skill": "notes", "tool": "find"}}));
    text(&client.answer(id)["result"]) == "{}"
}

#[test]
fn a_workspace_that_says_nothing_gives_a_token_nothing() {
    let home = with_two_servers();
    home.configure("[workspaces.guests]\ninclude = ['*']");
    let secret = token(&home, "visitor --workspace guests");
    assert!(finds_in_notes(&home, &secret));
    home.write("config.toml", home.read("config.toml").replace("include = ['*']", ""));
    assert!(!finds_in_notes(&home, &secret));
    let refused = run_in(&home, "", "token create other --workspace guests");
    assert_eq!(refused.code, 2);
    assert!(refused.stderr.contains(r#"include = ["*"]"#), "{refused}");
}

#[test]
fn a_token_never_reaches_a_later_workspace_of_the_same_name() {
    for is_removed_by_hand in [false, true] {
        let home = with_two_servers();
        let without = home.read("config.toml");
        ok(&home, "workspace add review --include tides");
        let secret = token(&home, "contractor --workspace review");
        if is_removed_by_hand {
            home.write("config.toml", &without);
            assert!(ok(&home, "doctor").stdout.contains("`contractor` names the workspace `review`"));
            ok(&home, "workspace add review --include notes");
        } else {
            ok(&home, "workspace remove review");
            home.configure("[workspaces.review]\ninclude = ['notes']");
        }
        assert!(!finds_in_notes(&home, &secret));
    }
}

#[test]
fn a_shared_older_servers_question_or_log_reaches_nobody_once_two_people_have_used_it() {
    for shared in ["", "shared = true"] {
        let home = with_server(Script { talkative: true, ..Script::default() }, shared);
        let secrets = ["ada", "bob"].map(|name| token(&home, name));
        let server = listening(&home, &[]);
        let ask = |secret: &str| {
            let mut client = Client::at(server.url("/mcp"), secret, Era::Modern.answering());
            let request = json!({"name": "call_tool", "arguments": {"skill": "s", "tool": "ask"}});
            client.converse(request, &json!({"action": "accept"}))
        };
        assert_eq!(ask(&secrets[0]).0.len(), 1);
        let (questions, result) = ask(&secrets[1]);
        assert_eq!(questions.len(), 0);
        assert!(text(&result).contains("per_caller = true"), "{result}");
    }
}

#[test]
fn an_error_names_no_local_path_to_a_caller_with_a_token() {
    let home = Home::default();
    for (name, keys) in [("own", ""), ("shared", "shared = true")] {
        home.configure(&format!("[servers.{name}]\ncommand = './missing'\n{keys}"));
    }
    home.write("mine/broken/SKILL.md", "No frontmatter.")
        .configure("[servers.odd]\ncommand = 1\n[skills.mine]\npath = 'mine'");
    let secret = token(&home, "ada");
    let server = listening(&home, &[]);
    let mut client = Client::at(server.url("/mcp"), &secret, Era::Modern);
    let mut answers = vec![client.tool("search_skills", json!({"query": "own shared"}))];
    for name in ["own", "shared", "odd", "broken"] {
        answers.extend([client.tool("activate_skill", json!({"name": name})), client.call(name, "any", json!({}))]);
    }
    for answer in answers.iter().map(text) {
        assert!(answer.contains("Whoever runs Skillway sees why"), "{answer}");
        assert_eq!(home.anonymise(&answer), answer);
    }
}

#[test]
fn a_model_cannot_read_the_instructions_of_a_skill_that_is_for_the_user() {
    let home = Home::default();
    let text_of_skill =
        "---\nname: deploy\ndescription: Deploys.\ndisable-model-invocation: true\n---\nPush the button.";
    home.skill("mine/outer", "Holds another.", "See inside.").write("mine/outer/deploy/SKILL.md", text_of_skill);
    home.write("mine/outer/deploy/notes.md", "Some notes.");
    let mut client = serve(&home, &["mine"]);
    let mut read =
        |skill: &str, path: &str| text(&client.tool("read_skill_file", json!({"skill": skill, "path": path})));
    for (skill, path) in [("deploy", "SKILL.md"), ("deploy", "./SKILL.md"), ("outer", "deploy/SKILL.md")] {
        assert!(read(skill, path).contains("is for the user to invoke"), "{skill} {path}");
    }
    assert_eq!(read("deploy", "notes.md"), "Some notes.");
}

#[test]
fn a_shared_servers_own_errors_and_logs_pass_through_the_plain_gateway() {
    let tools = vec![json!({"name": "reply", "inputSchema": {"type": "object"}}), tool("flood", false)];
    let home = with_server(Script { tools: Some(tools), ..Script::default() }, "shared = true");
    let mut client =
        Client::stdio(home.command("skillway", &["serve", "--surface", "direct"]), Era::Legacy("2025-11-25"));
    let error = json!({"code": -32042, "message": "Log in first.", "data": {"url": "https://example.com"}});
    let id = client.send("tools/call", json!({"name": "reply", "arguments": {"error": error}}));
    assert_eq!(client.answer(id)["error"], error);
    client.tool("flood", json!({}));
    assert_eq!(client.notification("notifications/message")["data"], "more");
}
