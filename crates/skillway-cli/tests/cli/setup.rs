//! `skillway setup`, on agents' files in a scratch home.

use std::process::Command;

use insta::assert_snapshot;
use serde_json::{Value, json};
use skillway_testkit::{Authentication, Client, Era, Home, Script, Site, eventually, program, text};

use crate::{each, ok, ok_in, parsed, run_in};

/// The entry of a scripted server, as most clients spell it.
pub fn entry(home: &Home, name: &str) -> Value {
    home.rewrite_script(name, Script::default());
    json!({"command": program("scripted-server"), "args": [home.path(format!("{name}.json"))]})
}

/// The same with `count`, `env` and 30 long tools, which are worth the gateway to an agent that sends every schema.
pub fn big_entry(home: &Home, name: &str) -> Value {
    let entry = entry(home, name);
    let long = |at| json!({"name": format!("t{at}"), "description": "A tale. ".repeat(400), "inputSchema": {}});
    let tools = ["count", "env"].map(|name| crate::tool(name, false)).into_iter().chain((0..30).map(long));
    home.rewrite_script(name, Script { tools: Some(tools.collect()), ..Script::default() });
    entry
}

pub fn write_servers(home: &Home, file: &str, servers: Value) {
    home.write(file, format!("{:#}\n", json!({"mcpServers": servers})));
}

/// Every file of the home but our state and the scripted servers' own.
#[cfg(target_os = "linux")]
fn contents(home: &Home) -> std::collections::BTreeMap<std::path::PathBuf, Vec<u8>> {
    let is_kept = |file: &std::path::PathBuf| {
        !["state", "cache"].iter().any(|folder| file.starts_with(home.path(folder)))
            && file.extension().is_none_or(|kind| kind != "journal" && kind != "alive")
    };
    crate::files_under(&home.path(""))
        .into_iter()
        .filter(is_kept)
        .map(|file| (file.clone(), std::fs::read(file).unwrap()))
        .collect()
}

/// Starts Skillway as an agent with this entry would, which passes on only `variables`.
pub fn as_agent(home: &Home, folder: &str, entry: &Value, variables: &[(&str, &str)]) -> Client {
    let word = |value: &Value| value.as_str().unwrap().to_owned();
    let mut command = Command::new(word(&entry["command"]));
    command.args(entry["args"].as_array().unwrap().iter().map(word)).current_dir(home.path(folder)).env_clear();
    let is_always_passed = |name: &str| name == "HOME" || (cfg!(windows) && name != "SKILLWAY_HOME");
    command.envs(home.variables().into_iter().filter(|(name, _)| is_always_passed(name)));
    command.envs(variables.iter().copied());
    command.envs(entry["env"].as_object().into_iter().flatten().map(|(name, value)| (name, word(value))));
    Client::stdio(command, Era::Legacy("2025-11-25").answering())
}

#[test]
#[cfg(target_os = "linux")]
fn setup_is_idempotent_and_undo_restores_every_clients_file_byte_for_byte() {
    let home = Home::default();
    let notes = entry(&home, "notes");
    let command = &notes["command"];
    let script = &notes["args"][0];
    let jsonc = |top: &str, entry: &Value| {
        format!("\u{feff}// kept\r\n{{\r\n\t\"{top}\": {{\r\n\t\t\"notes\": {entry},\r\n\t}},\r\n}}")
    };
    let usual = [
        ".claude.json",
        ".config/Claude/claude_desktop_config.json",
        ".cursor/mcp.json",
        ".gemini/settings.json",
        ".pi/agent/mcp.json",
        ".codeium/windsurf/mcp_config.json",
        ".cline/data/settings/cline_mcp_settings.json",
    ];
    let mut files = usual.map(|file| (file, jsonc("mcpServers", &notes))).to_vec();
    files.extend([
        (".config/Code/User/mcp.json", jsonc("servers", &notes)),
        (".config/zed/settings.json", jsonc("context_servers", &notes)),
        (".config/opencode/opencode.jsonc", jsonc("mcp", &json!({"type": "local", "command": [command, script]}))),
        (".codex/config.toml", format!("model = 'm'\r\n\r\n# kept\r\n[mcp_servers.notes]\r\ncommand = {command} # why\r\nargs = [{script}]")),
        (".config/goose/config.yaml", format!("# kept\nextensions:\n  notes:\n    type: stdio\n    cmd: {command}\n    args:\n    - {script}\nMODE: auto\n")),
    ]);
    files.iter().for_each(|(file, text)| _ = home.write(file, text));
    let before = contents(&home);
    assert_eq!((run_in(&home, "", "setup").code, run_in(&home, "", "setup --dry-run").code), (4, 0));
    assert_eq!(contents(&home), before);

    assert_eq!(each(&ok(&home, "setup --yes --json").json()["agents"], "via"), ["wrap"; 12]);
    for (file, _) in &files {
        let text = home.read(file);
        assert!(text.contains(" kept"), "{text}");
        assert!(text.contains("wrap"), "{text}");
    }
    assert!(ok(&home, "setup --yes").stdout.contains("nothing to change"));
    assert_eq!(each(&ok(&home, "list --json").json()["skills"], "name"), ["notes"]);
    ok(&home, "setup --undo");
    assert_eq!(contents(&home), before);

    let plan = ok(&home, "setup --yes --via mcp --json").json();
    assert_eq!(each(&plan["agents"], "entry"), ["skillway"; 12]);
    for (file, _) in &files {
        let text = home.read(file);
        assert!(text.contains(" kept"), "{text}");
        assert!(text.contains("--agent"), "{text}");
        assert!(!text.contains("scripted-server"), "{text}");
    }
    assert_eq!(parsed(&home, "config.toml")["servers"].as_object().unwrap().len(), 1);
    let after = contents(&home);
    assert!(ok(&home, "setup --yes --via mcp").stdout.contains("nothing to change"));
    ok(&home, "setup --undo --dry-run");
    assert_eq!(contents(&home), after);
    ok(&home, "setup --undo");
    assert_eq!(contents(&home), before);
    assert!(!home.is_running("notes"));
}

#[test]
fn a_projects_servers_stay_that_projects_and_a_tracked_file_must_be_named() {
    let home = Home::default();
    write_servers(&home, "app/.mcp.json", json!({"db": entry(&home, "db")}));
    let original = home.read("app/.mcp.json");
    assert!(ok_in(&home, "app", "setup --dry-run").stdout.contains("stay   db"));
    assert!(home.times("db", "start") == 0);

    let git = |args: &[&str]| {
        Command::new("git").args(args).current_dir(home.path("app")).env("HOME", home.path("")).output()
    };
    if git(&["init"]).and_then(|_| git(&["add", "."])).is_ok() {
        assert!(ok_in(&home, "app", "setup --yes").stdout.contains("git tracks this file"));
        assert_eq!(home.read("app/.mcp.json"), original);
    } else {
        crate::announce("SKIPPED: leaving a tracked file alone needs git");
    }
    ok_in(&home, "app", "setup --yes .mcp.json");
    assert!(home.read("app/.mcp.json").contains("skillway"));
    assert!(home.read("config.toml").is_empty());
    assert_eq!(["app", ""].map(|folder| run_in(&home, folder, "call db count").code), [0, 2]);
    ok(&home, "setup --undo");
    assert_eq!((home.read("app/.mcp.json"), home.path("app/skillway.toml").exists()), (original, false));
}

#[test]
fn doctor_names_an_agents_file_that_cannot_be_read() {
    let home = Home::default();
    home.write(".cursor/mcp.json", r#"{"mcpServers": {"#);
    let report = ok(&home, "doctor").stdout;
    assert!(report.lines().any(|line| line.starts_with("warning agents: ") && line.contains("mcp.json")), "{report}");
}

#[test]
fn doctor_spots_a_later_server_and_undo_keeps_later_edits() {
    let home = Home::default();
    write_servers(&home, ".cursor/mcp.json", json!({"notes": entry(&home, "notes")}));
    ok(&home, "setup --yes");
    assert!(!ok(&home, "doctor").stdout.contains("starts whenever"));
    let mut servers = parsed(&home, ".cursor/mcp.json")["mcpServers"].take();
    servers["later"] = entry(&home, "later");
    write_servers(&home, ".cursor/mcp.json", servers);
    assert!(ok(&home, "doctor").stdout.contains("`later`, which starts whenever"));

    ok(&home, "setup --yes");
    ok(&home, "add mine -- x");
    home.write(
        ".cursor/mcp.json",
        home.read(".cursor/mcp.json").replacen('{', "{\n  // mine\n  \"theme\": \"dark\",", 1),
    );
    ok(&home, "setup --undo");
    let servers = json!({"notes": entry(&home, "notes"), "later": entry(&home, "later")});
    assert_eq!(parsed(&home, ".cursor/mcp.json"), json!({"theme": "dark", "mcpServers": servers}));
    assert_eq!(parsed(&home, "config.toml"), json!({"servers": {"mine": {"command": "x"}}}));
    assert!(home.read(".cursor/mcp.json").contains("// mine"));
}

#[test]
#[cfg(target_os = "linux")]
fn clines_old_file_and_its_unexpanded_references_count_for_nothing() {
    let home = Home::default();
    let old = ".config/Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json";
    write_servers(&home, old, json!({"deleted": {"command": "x"}}));
    let kept = json!({"command": "x", "env": {"KEY": "${env:KEY}"}});
    write_servers(&home, ".cline/data/settings/cline_mcp_settings.json", json!({"kept": kept}));
    ok(&home, "import");
    assert_eq!(parsed(&home, "config.toml")["servers"].as_object().unwrap().keys().collect::<Vec<_>>(), ["kept"]);
    let failed = home.finish(home.command("skillway", &["refresh"]).env("KEY", "${env:KEY}"));
    assert!(failed.to_string().contains("the variable KEY is not set"), "{failed}");
}

#[test]
fn the_plan_says_what_happens_to_each_server_and_why() {
    let home = Home::default();
    let site = Site::start(&home, "private", Authentication::OAuth);
    let servers = json!({
        "notes": entry(&home, "notes"), "kept": entry(&home, "kept"), "off": {"command": "x", "disabled": true},
        "unset": {"command": "${NOT_SET}"}, "private": {"type": "http", "url": site.url("/mcp")},
        "pinned": {"command": "approved-server", "args": ["--safe"]},
    });
    write_servers(&home, ".claude.json", servers);
    let denied = json!({"deniedMcpServers": [{"serverCommand": ["approved-server", "--safe"]}]});
    home.write(".claude/settings.json", denied.to_string());
    let done = ok(&home, "setup --yes --keep kept").stdout;
    // Cut off what varies: the memory, which is measured and only on Linux, and the date in the backup folder's name.
    let lines = done.lines().map(|line| {
        let line = line.split_inclusive(" on demand").next().unwrap_or_default();
        line.split_inclusive("0001-").next().unwrap_or_default()
    });
    assert_snapshot!(lines.collect::<Vec<_>>().join("\n"));
}

#[test]
fn wrapping_changes_only_the_command_and_the_server_shows_in_our_commands_without_a_copy() {
    let home = Home::default();
    let mut notes = entry(&home, "notes");
    notes["env"] = json!({"TOKEN": "hunter2-hunter2"});
    notes["timeout"] = 3000.into();
    notes["someNewSetting"] = true.into();
    write_servers(&home, ".claude.json", json!({"notes": notes}));
    ok(&home, "setup --yes");

    let mut expected = notes.clone();
    expected["command"] = json!(program("skillway"));
    expected["args"] = json!(["wrap", "notes", "--", notes["command"], notes["args"][0]]);
    assert_eq!(parsed(&home, ".claude.json")["mcpServers"], json!({"notes": expected}));
    assert_eq!(text(&as_agent(&home, "", &expected, &[]).tool("count", json!({}))), "1");

    assert_eq!(each(&ok(&home, "list --json").json()["skills"], "name"), ["notes"]);
    assert_eq!(ok(&home, "call notes env").json()["env"]["TOKEN"], "hunter2-hunter2");
    ok(&home, "install notes --agent codex");
    assert!(!home.path("config.toml").exists());
    let is_backup =
        |file: &std::path::PathBuf| file.starts_with(home.path("state/setup")) || file.ends_with(".claude.json");
    for file in crate::files_under(&home.path("")).iter().filter(|file| !is_backup(file)) {
        let content = std::fs::read(file).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&content).contains("hunter2"), "{}", file.display());
    }
}

#[test]
fn a_renamed_program_knows_the_entries_that_it_wrapped() {
    let home = Home::default();
    let renamed = home.path(format!("bridge{}", std::env::consts::EXE_SUFFIX));
    std::fs::copy(program("skillway"), &renamed).unwrap();
    let run = |args: &[&str]| {
        let mut command = Command::new(&renamed);
        command.args(args).env_clear().envs(home.variables()).current_dir(home.path(""));
        // Another test's child may hold the copy open for a moment.
        let mut output = None;
        eventually("the copy starts", || {
            output = command.output().ok();
            output.is_some()
        });
        output.unwrap().stdout
    };
    write_servers(&home, ".claude.json", json!({"notes": entry(&home, "notes")}));

    run(&["setup", "--yes"]);
    let wrapped_once = parsed(&home, ".claude.json");
    assert_eq!(wrapped_once["mcpServers"]["notes"]["args"][0], "wrap");
    run(&["setup", "--yes"]);
    assert_eq!(parsed(&home, ".claude.json"), wrapped_once);
    let listed: Value = serde_json::from_slice(&run(&["list", "--json"])).unwrap();
    assert_eq!(each(&listed["skills"], "name"), ["notes"]);
}

#[test]
fn import_and_a_named_config_see_through_a_wrapped_entry() {
    let home = Home::default();
    let notes = entry(&home, "notes");
    write_servers(&home, ".cursor/mcp.json", json!({"notes": notes}));
    ok(&home, "setup --yes");
    assert_eq!(ok(&home, "--config .cursor/mcp.json call notes count").stdout, "1\n");
    ok(&home, "import");
    let imported = parsed(&home, "config.toml")["servers"]["notes"].take();
    assert_eq!(imported["command"], notes["command"]);
    assert_eq!(imported["args"], notes["args"]);
    assert_eq!(each(&ok(&home, "list --json").json()["skills"], "name"), ["notes"]);
    let offered = crate::serve(&home, &["--agent", "cursor"]).all("prompts/list", "prompts");
    assert_eq!(offered, [json!(null); 0]);
}

#[test]
fn a_rule_by_command_that_comes_later_has_the_server_unwrapped() {
    let home = Home::default();
    let notes = entry(&home, "notes");
    write_servers(&home, ".claude.json", json!({"notes": notes}));
    ok(&home, "setup --yes");
    let allowed = json!({"allowedMcpServers": [{"serverCommand": [notes["command"], notes["args"][0]]}]});
    home.write(".claude/settings.json", allowed.to_string());
    assert!(run_in(&home, "", "doctor").stdout.contains("`skillway setup` unwraps it"));
    ok(&home, "setup --yes");
    assert_eq!(parsed(&home, ".claude.json")["mcpServers"]["notes"], notes);
}

#[test]
fn an_agent_without_servers_is_connected_to_our_skills_and_may_look_them_up_unasked() {
    let home = Home::default();
    home.write(".claude.json", "{}\n");
    assert!(ok(&home, "setup --yes").stdout.contains("nothing to change"));
    home.skill("mine/recipes", "Finds recipes.", "Cook.").configure("[skills.mine]\npath = 'mine'");
    ok(&home, "setup --yes");
    let mut agent = as_agent(&home, "", &parsed(&home, ".claude.json")["mcpServers"]["skillway"], &[]);
    assert!(text(&agent.tool("activate_skill", json!({"name": "recipes"}))).contains("Cook."));
    let allowed = ["activate_skill", "search_skills", "read_skill_file"].map(|tool| format!("mcp__skillway__{tool}"));
    assert_eq!(parsed(&home, ".claude/settings.json"), json!({"permissions": {"allow": allowed}}));
    ok(&home, "setup --undo");
    assert_eq!(home.read(".claude.json"), "{}\n");
    assert!(!home.path(".claude/settings.json").exists());
}

#[test]
fn each_agent_has_a_row_of_figures_and_an_unmeasured_one_shows_no_saving() {
    let home = Home::default();
    let big = big_entry(&home, "big");
    for file in [".claude.json", ".cursor/mcp.json", ".gemini/settings.json"] {
        write_servers(&home, file, json!({"big": big}));
    }
    let planned = ok(&home, "setup --yes --json").json()["tokens"].take();
    let current = ok(&home, "cost --json").json()["agents"].take();
    for rows in [planned, current] {
        assert_eq!(each(&rows, "agent"), ["claude-code", "gemini-cli", "cursor"]);
        let tokens = |row: usize, when: &str| rows[row][when].as_u64();
        assert_eq!(tokens(0, "before"), tokens(0, "after"));
        assert!(tokens(0, "before").unwrap() < 400, "{rows:#}");
        assert_eq!([tokens(2, "before"), tokens(2, "after")], [None, None]);
        assert!(tokens(1, "before").unwrap() > 30_000, "{rows:#}");
        assert!(tokens(1, "after").unwrap() < 1500, "{rows:#}");
        assert_eq!(rows[2]["servers_on_demand"], 1);
    }
}

#[test]
fn the_bulk_of_claude_codes_file_is_kept_byte_for_byte() {
    let home = Home::default();
    let history: Vec<Value> =
        (0..5000).map(|line| json!({"display": format!("é \"mcpServers\": {{ {line}")})).collect();
    let project = json!({"history": history, "mcpServers": {"notes": entry(&home, "notes")}});
    let original =
        format!("{:#}", json!({"projects": {home.path("app").to_str().unwrap(): project}, "cache": history}));
    home.write(".claude.json", &original).write("app/.keep", "");
    ok_in(&home, "app", "setup --yes");
    let written = home.read(".claude.json");
    let [start, end] = ["\"command\"", "\"cache\""].map(|mark| original.rfind(mark).unwrap());
    assert!(written.contains("\"wrap\""));
    assert!(written.starts_with(&original[..start]));
    assert!(written.ends_with(&original[end..]));
    ok(&home, "setup --undo");
    assert!(home.read(".claude.json") == original);
}

#[test]
fn a_skillway_in_a_runners_cache_gives_the_agents_a_copy_that_outlasts_the_cache() {
    let name = format!("skillway{}", std::env::consts::EXE_SUFFIX);
    for cache in [".npm/_npx/1f/node_modules/skillway-linux-x64", "elsewhere/archive-v0/1f/bin", ".cache/pipx/1f/bin"] {
        let home = Home::default();
        home.rewrite_script("s", Script::default());
        let server = json!({"command": skillway_testkit::program("scripted-server"), "args": [home.path("s.json")]});
        home.write(".cursor/mcp.json", json!({"mcpServers": {"s": server}}).to_string());
        let cached = home.path(cache).join(&name);
        std::fs::create_dir_all(home.path(cache)).unwrap();
        let original = skillway_testkit::program("skillway");
        crate::second_name(&original, &cached);
        let run = |program: &std::path::Path, args: &[&str]| {
            home.finish(
                std::process::Command::new(program)
                    .args(args)
                    .current_dir(home.path(""))
                    .env_clear()
                    .envs(home.variables()),
            )
        };
        assert!(run(&cached, &["setup", "--yes"]).stderr.contains("temporary cache"), "{cache}");
        std::fs::remove_file(cached).unwrap();
        let written =
            std::path::PathBuf::from(parsed(&home, ".cursor/mcp.json")["mcpServers"]["s"]["command"].as_str().unwrap());
        assert_eq!(written, home.path("state/bin").join(&name));
        assert_eq!(run(&written, &["--version"]).code, 0);
    }
}
