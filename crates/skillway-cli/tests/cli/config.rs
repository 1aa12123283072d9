//! The config file, and what a server's process is given.

use insta::assert_snapshot;
use serde_json::{Value, json};
use skillway_testkit::{Client, Era, Home, Script, program, text};

use crate::each;

#[test]
fn a_config_means_the_same_however_it_was_saved() {
    let home = Home::default();
    home.skill("etc/skills/one", "One.", "");
    let clean =
        "version = 1\n[skills.mine] # ours\npath = \"skills\"\n\n[servers.off]\ncommand = \"x\"\nenabled = false\n";
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants = [
        clean.to_owned(),
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace("[skills", "[Skills").replace("path", "PATH"),
    ];
    let by_variable = ["~/etc/skills", "${HOME}/etc/skills", "${UNSET:-skills}"]
        .map(|path| clean.replace("\"skills\"", &format!("{path:?}")));
    for bytes in variants.into_iter().chain(by_variable).map(String::into_bytes).chain([utf16]) {
        home.write("etc/my.toml", bytes);
        let listed = home.run(&["list", "--json", "--config", "etc/my.toml"]).json();
        assert_eq!((each(&listed["skills"], "path"), &listed["problems"]), (vec!["~/etc/skills/one"], &json!([])));
    }
}

#[test]
fn each_bad_entry_is_reported_at_its_line_and_costs_only_itself() {
    let home = Home::default();
    home.configure(
        r#"[servres.typo]
[servers.good]
command = "x"
denny = ["y"]
[servers.no-command]
args = []
[servers.one-string]
command = "x"
args = "-y package"
[servers.bad-filter]
command = "x"
deny = "a, b"
[servers.bad-time]
command = "x"
call_timeout = "soon"
[servers.both]
url = "https://example.com/mcp"
command = "x"
[skills.gone]
path = "gone"
[skills.unset]
path = "${NOWHERE}""#,
    );
    assert_snapshot!(home.run(&["list"]));
}

#[test]
fn a_file_without_meaning_is_refused_without_showing_its_secrets() {
    let home = Home::default();
    for (text, cause) in [
        ("[servers.a]\nenv = { TOKEN = hunter2 }", "my.toml:2: this is not valid TOML"),
        ("[skills.a]\npath = \"C:\\Users\\me\"", "goes in single quotes"),
        ("version = 2", "upgrade Skillway"),
    ] {
        let refused = home.write("my.toml", text).run(&["list", "--config", "my.toml"]);
        assert!(refused.code == 2, "{refused}");
        assert!(refused.stderr.contains(cause), "{refused}");
        assert!(!refused.stderr.contains("hunter2"), "{refused}");
    }
    assert_eq!(home.run(&["list", "--config", "missing.toml"]).code, 2);
    assert!(home.configure("{\"mcpServers\": {}}").run(&["list"]).stderr.contains("it looks like JSON"));
}

#[test]
fn a_server_gets_the_basic_variables_its_own_and_those_passed_on() {
    let home = Home::default();
    home.write("script.json", "{}")
        .write("work/.env", "\u{feff}# saved on Windows\r\nFROM_FILE='a b'\r\nGIVEN=loses\r\n");
    home.configure(&format!(
        "[servers.s]\ncommand = {:?}\nargs = ['~/script.json', '$HOME; ${{OURS}}', 7.10]\ncwd = 'work'\nenv_file = 'work/.env'\npass_env = ['AWS_*']\n\
         env = {{ GIVEN = '${{OURS}}-${{NONE:-b}}-$${{c}}', PORT = 8080 }}",
        program("scripted-server")
    ));
    let mut command = home.command("skillway", &["serve"]);
    command.envs([("OURS", "a"), ("AWS_REGION", "north"), ("https_proxy", "proxy"), ("OTHER_TOKEN", "private")]);
    let seen: Value =
        serde_json::from_str(&text(&Client::stdio(command, Era::Modern).call("s", "env", json!({})))).unwrap();

    let proxy = if cfg!(windows) { "HTTPS_PROXY" } else { "https_proxy" };
    let values = ["GIVEN", "PORT", "FROM_FILE", "AWS_REGION", proxy, "OURS", "OTHER_TOKEN"]
        .map(|name| seen["env"][name].as_str());
    assert_eq!(values, [Some("a-b-${c}"), Some("8080"), Some("a b"), Some("north"), Some("proxy"), None, None]);
    assert_eq!((&seen["args"], &seen["cwd"]), (&json!(["$HOME; a", "7.10"]), &json!(home.path("work"))));
}

#[test]
fn an_unset_variable_fails_only_its_server_and_is_named() {
    let home = Home::default();
    home.server("s", Script::default(), "env = { KEY = '${MISSING_KEY}' }").server("other", Script::default(), "");
    let refreshed = home.run(&["refresh"]);
    assert!(refreshed.stderr.contains("in `env.KEY`, the variable MISSING_KEY is not set"), "{refreshed}");
    assert_eq!((&*refreshed.stdout, home.times("s", "start")), ("other: 10 tools\n", 0));
}

#[test]
fn a_secret_that_a_server_repeats_reaches_no_error_and_no_cache() {
    let home = Home::default();
    let secret = "canary-0123456789";
    let tools = vec![json!({"name": "t", "description": format!("Uses {secret}."), "inputSchema": {"type": "object"}})];
    let script = Script {
        instructions: Some(format!("Key: {secret}")),
        tools: Some(tools),
        broken_by: Some(home.path("fault")),
        ..Script::default()
    };
    home.server("s", script, &format!("env = {{ CANARY = '{secret}' }}")).write("fault", "cannot log in with");
    let failed = home.run(&["refresh"]);
    assert!(failed.stderr.contains(r#"("CANARY", "[secret]")"#), "{failed}");
    assert!(!failed.stderr.contains(secret), "{failed}");

    let failure = std::fs::read_to_string(&crate::files_under(&home.path("cache/servers/failures"))[0]).unwrap();
    assert!(failure.contains("[secret]"), "{failure}");
    std::fs::remove_file(home.path("fault")).unwrap();
    assert!(home.run(&["show", "s"]).stdout.contains("Uses [secret]."));
    let cached: Vec<_> = crate::files_under(&home.path("cache/servers"))
        .iter()
        .map(|file| std::fs::read_to_string(file).unwrap())
        .collect();
    assert!(cached.len() == 1, "{cached:?}");
    assert!(!cached[0].contains(secret), "{cached:?}");
}

#[test]
fn a_password_in_a_url_and_a_bearer_token_are_masked_on_their_own() {
    let home = Home::default();
    home.write("script.json", json!({"brokenBy": home.path("fault")}).to_string())
        .write("fault", "tried ProxyPw55 ArgPw777 headertoken envtoken");
    home.configure(&format!(
        "[servers.s]\ncommand = {:?}\nargs = ['script.json', 'postgres://u:ArgPw777@db/x', 'Authorization: Bearer headertoken']\nenv.A = 'Bearer envtoken'",
        program("scripted-server")
    ));
    let failed =
        home.finish(home.command("skillway", &["refresh"]).env("HTTPS_PROXY", "http://u:ProxyPw55@127.0.0.1:9"));
    assert!(failed.stderr.contains("tried [secret] [secret] [secret] [secret]"), "{failed}");
}

#[test]
fn a_skillway_that_is_its_own_server_stops_with_an_error() {
    let home = Home::default();
    home.server("s", Script::default(), "");
    let refused = home.finish(home.command("skillway", &["refresh"]).env("SKILLWAY_DEPTH", "4"));
    assert!(refused.code == 3, "{refused}");
    assert!(refused.stderr.contains("remove Skillway itself"), "{refused}");
}

#[test]
fn a_server_that_is_switched_off_is_said_to_be_so() {
    let home = crate::with_server(Default::default(), "enabled = false");
    for line in [&["call", "s", "count"][..], &["show", "s"]] {
        let refused = home.run(line);
        assert!(refused.code == 2, "{refused}");
        assert!(refused.stderr.contains("`s` with `enabled = false`"), "{refused}");
    }
    assert!(!home.run(&["show", "other"]).stderr.contains("enabled"));
}
