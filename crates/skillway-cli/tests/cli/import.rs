//! Clients' configs: each folder of `tests/cases/configs`, and those that are found on a machine.

use std::path::Path;

use insta::assert_snapshot;
use serde_json::{Value, json};
use skillway_testkit::{Home, program};

use crate::{each, files_under, ok, parsed, run_in};

/// `text` as it was written, and as other editors would save it.
fn as_saved(file: &str, text: &str) -> [String; 4] {
    let commented = if file.ends_with(".json") {
        format!("/* mine */\n{}", text.replace("{\n", "{ // a remark\n"))
    } else {
        format!("# mine\n{}", text.replace("\n\n", "\n\n# a remark\n").replace(":\n", ": # a remark\n"))
    };
    [text.to_owned(), format!("\u{feff}{text}"), text.replace('\n', "\r\n"), commented]
}

/// Our entries with the fields that an `expected.json` has.
fn essentials(servers: &Value) -> Value {
    let entry = |(name, entry): (&String, &Value)| {
        let mut kept = if entry["url"].is_null() { json!({"args": [], "env": {}}) } else { json!({"headers": {}}) };
        for key in ["command", "args", "env", "pass_env", "url", "headers", "enabled"] {
            entry.get(key).into_iter().for_each(|value| kept[key] = value.clone());
        }
        (name.clone(), kept)
    };
    servers.as_object().into_iter().flatten().map(entry).collect()
}

/// What `expected.json` has no field for: values by their JSON pointer, and a word of the messages.
fn also(case: &str) -> (Value, &'static str) {
    match case {
        "codex-stdio" => {
            (json!({"/tides/allow": ["lookup", "purge"], "/tides/deny": ["purge"], "/tides/start_timeout": 45.5}), "")
        }
        "gemini" => (json!({"/tides/deny": ["purge"], "/tides/trust": null, "/tides/call_timeout": 30}), ""),
        "windsurf" => (json!({"/docs/deny": ["purge"]}), ""),
        "goose" => (json!({"/tides/allow": null, "/tides/call_timeout": 300}), "TIDE_KEY"),
        "cline" => (json!({"/tides/allow": null, "/tides/deny": null, "/tides/call_timeout": 60}), ""),
        "transport-spellings" => {
            let http = ["a", "b", "c", "d", "e"].map(|name| (name, json!("http")));
            let all = http.into_iter().chain([("f", json!("sse")), ("g", Value::Null)]);
            (all.map(|(name, transport)| (format!("/{name}/transport"), transport)).collect(), "")
        }
        "zed" => (json!({}), "`from-extension` belongs to a Zed extension"),
        "one-bad-entry" => (json!({}), "`no-command` has neither a command nor a URL"),
        "vscode-inputs" => (json!({}), "set the variable TIDE_TOKEN"),
        _ => (json!({}), ""),
    }
}

#[test]
fn every_case_gives_its_servers_however_it_was_saved() {
    let mut files = files_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases/configs"));
    files.retain(|file| !file.ends_with("expected.json"));
    assert_eq!(files.len(), 17);
    for file in files {
        let [name, case] = [&*file, file.parent().unwrap()].map(|path| path.file_name().unwrap().to_str().unwrap());
        let expected: Value =
            serde_json::from_slice(&std::fs::read(file.with_file_name("expected.json")).unwrap()).unwrap();
        for text in as_saved(name, &std::fs::read_to_string(&file).unwrap()) {
            let home = Home::default();
            let path = format!("case/{name}");
            let said = ok(home.write(&path, &text), &format!("import {path}")).stderr;
            let servers = parsed(&home, "config.toml")["servers"].take();
            let (values, message) = also(case);
            assert_eq!(essentials(&servers), expected["servers"], "{text}");
            for (pointer, value) in values.as_object().unwrap() {
                assert_eq!(servers.pointer(pointer).unwrap_or_default(), value, "{pointer} of {case}");
            }
            assert!(said.contains(message), "{case}: {said}");

            let config = home.read("config.toml");
            ok(&home, &format!("import {path}"));
            assert_eq!((home.read("config.toml"), home.read(&path)), (config, text));
            let names = |line: &str| each(&ok(&home, line).json()["skills"], "name").join(" ");
            assert_eq!(names(&format!("list --json --config {path}")), names("list --json"), "{case}");
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn every_clients_file_is_found_and_a_projects_needs_a_yes() {
    let home = Home::default();
    let usual = |name: &str| json!({"mcpServers": {name: {"command": name}}}).to_string();
    home.write(".claude.json", usual("claude-code"))
        .write(".config/Claude/claude_desktop_config.json", usual("desktop"))
        .write(".cursor/mcp.json", usual("cursor"))
        .write(".gemini/settings.json", usual("gemini"))
        .write(".pi/agent/mcp.json", usual("pi"))
        .write(".codeium/windsurf/mcp_config.json", usual("windsurf"))
        .write(".cline/data/settings/cline_mcp_settings.json", usual("cline"))
        .write(".config/Code/User/mcp.json", usual("vscode").replace("mcpServers", "servers"))
        .write(".config/zed/settings.json", usual("zed").replace("mcpServers", "context_servers"))
        .write(".codex/config.toml", "[mcp_servers.codex]\ncommand = 'codex'")
        .write(".config/goose/config.yaml", "extensions:\n  goose: {type: stdio, cmd: goose}")
        .write(
            ".config/opencode/opencode.json",
            r#"{"mcp": {"servers": {"open": {"type": "local", "command": ["open"]}}}}"#,
        )
        .write("app/.mcp.json", usual("cloned"));
    let first = crate::ok_in(&home, "app", "import --json").json();
    assert_eq!(
        each(&first["servers"], "name").join(" "),
        "claude-code codex gemini open pi cursor vscode desktop windsurf zed goose cline"
    );
    assert_eq!(each(&first["problems"], "code"), ["config-needs-consent"]);
    for consent in ["import --json --dry-run --yes", "import --json .mcp.json"] {
        assert_eq!(each(&crate::ok_in(&home, "app", consent).json()["servers"], "outcome").last(), Some(&"added"));
    }
}

#[test]
fn the_same_server_is_merged_with_each_clients_guards_and_another_is_renamed() {
    let home = Home::default();
    let notes = json!({"command": "notes", "env": {"KEY": "hunter22"}});
    let ours = json!({"command": "/opt/skillway", "args": ["serve"]});
    home.write(
        ".claude.json",
        json!({"mcpServers": {"notes": notes, "ours": ours, "db": {"command": "a"}}}).to_string(),
    )
    .write(".claude/settings.json", r#"{"permissions": {"deny": ["mcp__notes__crash"]}}"#)
    .write(".gemini/settings.json", r#"{"mcpServers": {"broken": "#)
    .write(".cursor/mcp.json", json!({"mcpServers": {"jot": notes, "db": {"command": "b"}}}).to_string())
    .write(".cursor/cli-config.json", r#"{"permissions": {"deny": ["Mcp(jot:hang)"]}}"#);
    let said = ok(&home, "import").to_string();
    assert_snapshot!(said);
    let servers = parsed(&home, "config.toml")["servers"].take();
    assert_eq!(servers.as_object().unwrap().keys().collect::<Vec<_>>(), ["notes", "db", "db-cursor"]);
    assert_eq!(servers["notes"]["deny"], json!(["crash", "hang"]));
    assert!(!said.contains("hunter22"));
}

#[test]
fn a_clients_file_is_served_as_it_is_with_its_filters() {
    let home = Home::default();
    home.rewrite_script("s", Default::default());
    let entry = format!("command = {:?}\nargs = ['s.json']", program("scripted-server"));
    home.write(
        "codex.toml",
        format!("[mcp_servers.s]\n{entry}\nenabled_tools = ['count', 'env']\ndisabled_tools = ['env']"),
    );
    ok(&home, "import codex.toml");
    assert_eq!(home.times("s", "start"), 0);
    let codes =
        ["count", "env", "noisy"].map(|tool| run_in(&home, "", &format!("--config codex.toml call s {tool}")).code);
    assert_eq!(codes, [0, 4, 4]);
}

#[test]
fn a_timeout_in_quotes_is_a_timeout() {
    let home = Home::default();
    ok(home.write("mcp.json", r#"{"mcpServers": {"a": {"command": "a", "timeout": "90000"}}}"#), "import mcp.json");
    assert_eq!(parsed(&home, "config.toml")["servers"]["a"]["call_timeout"], 90);
}

#[test]
fn a_named_file_without_servers_says_why() {
    let home = Home::default();
    home.write("package.json", r#"{"name": "app", "version": "1"}"#).write("cut.json", "{\n\"key\": hunter22");
    for (file, cause) in
        [("package.json", "its keys are name, version"), ("cut.json", "cut.json:2"), ("gone.json", "no such file")]
    {
        let refused = home.run(&["import", file]);
        assert!(refused.code == 2, "{refused}");
        assert!(refused.stderr.contains(cause), "{refused}");
        assert!(!refused.stderr.contains("hunter"), "{refused}");
    }
}

#[test]
fn servers_whose_rules_cannot_be_read_are_not_imported_without_them() {
    let home = Home::default();
    home.write(".claude.json", r#"{"mcpServers": {"a": {"command": "a"}}}"#).write(".claude/settings.json", "{");
    assert_eq!((home.run(&["import"]).code, &*home.read("config.toml")), (4, ""));
    home.write(".claude.json", "{");
    assert_eq!([home.run(&["import"]).code, home.run(&["setup", "--yes"]).code], [2, 2]);
}

#[test]
fn what_pi_gemini_and_claude_code_hold_back_stays_held_back() {
    let home = Home::default();
    let servers = |servers: Value| json!({"mcpServers": servers});
    let pi = servers(json!({
        "some": {"command": "a", "toolExposure": {"get_*": "direct", "delete_*": "hidden"}},
        "few": {"command": "b", "exposure": "hidden", "toolExposure": {"find": "direct"}},
        "vault": {"command": "c", "env": {"KEY": "!pass show key"}},
    }));
    home.write("elsewhere/mcp.json", pi.to_string());
    home.write("work/.pi/mcp.json", servers(json!({"some": {"enabled": false}})).to_string());
    let mut gemini = servers(json!({"hub": {"command": "d"}, "db": {"command": "e"}}));
    gemini["tools"] = json!({"confirmationRequired": ["mcp_hub_merge"]});
    gemini["policyPaths"] = json!(["~/rules"]);
    home.write(".gemini/settings.json", gemini.to_string());
    home.write("work/.gemini/settings.json", json!({"mcp": {"excluded": ["db"]}}).to_string());
    let rule = |more| format!("[[rule]]\nmcpName = 'hub'\n{more}\n");
    let narrow = rule("decision = 'ask_user'\ntoolAnnotations = {destructiveHint = true}");
    home.write("rules/mine.toml", narrow + &rule("decision = 'deny'\ntoolName = 'wipe'"));
    home.write(".claude.json", servers(json!({"banned": {"command": "f"}, "other": {"command": "g"}})).to_string());
    let denied = json!({"deniedMcpServers": [{"serverName": "banned"}, {"serverCommand": ["g"]}]});
    home.write(".claude/settings.json", denied.to_string());

    let mut import = home.command("skillway", &["import"]);
    let done = home.finish(import.current_dir(home.path("work")).env("PI_CODING_AGENT_DIR", home.path("elsewhere")));
    assert!(done.code == 0, "{done}");
    assert!(!done.stderr.contains("neither a command"), "{done}");
    assert!(done.stderr.contains("`vault` gets a value by running a `!command`"), "{done}");
    assert!(done.stderr.contains("`deniedMcpServers` will not hold for `other`"), "{done}");
    let servers = parsed(&home, "config.toml")["servers"].take();
    for (pointer, value) in [
        ("/some/deny", json!(["delete_*"])),
        ("/few/allow", json!(["find"])),
        ("/hub/confirm", json!(["merge"])),
        ("/hub/deny", json!(["wipe"])),
        ("/db/enabled", json!(false)),
        ("/banned/enabled", json!(false)),
    ] {
        assert_eq!(servers.pointer(pointer), Some(&value), "{pointer}");
    }
}

#[test]
fn a_goose_server_is_told_from_its_own_parts_however_its_type_is_spelled() {
    let home = Home::default();
    let extensions = [
        "near: {type: STDIO, cmd: near}",
        "far: {type: streamable-http, uri: 'http://127.0.0.1:9/mcp'}",
        "developer: {type: builtin}",
    ];
    let folder = if cfg!(windows) { "AppData/Roaming/Block/goose/config" } else { ".config/goose" };
    home.write(format!("{folder}/config.yaml"), format!("extensions:\n  {}\n", extensions.join("\n  ")));
    let done = home.run(&["import"]);
    assert!(done.code == 0, "{done}");
    assert!(done.stderr.is_empty(), "{done}");
    let servers = json!({"near": {"command": "near"}, "far": {"url": "http://127.0.0.1:9/mcp", "transport": "http"}});
    assert_eq!(parsed(&home, "config.toml")["servers"], servers);
}
