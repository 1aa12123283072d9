//! `skillway wrap`: when a cached list is used, renewed and passed over.

use std::fs::File;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, SystemTime};

use serde_json::json;
use skillway_testkit::{Client, Era, Home, Probe, Script, eventually, program};

use crate::wrap::{LEGACY, home_for, second_client, start, wrapped};
use crate::{files_under, tool};

/// Changes what the server lists, and leaves the size and the time of its script as they were.
fn rename_tool_unseen(home: &Home, old: &str, new: &str) {
    let modified = home.path("s.json").metadata().unwrap().modified().unwrap();
    home.write("s.json", home.read("s.json").replace(old, new));
    set_time(&home.path("s.json"), modified);
}

fn set_time(file: &PathBuf, time: SystemTime) {
    File::options().write(true).open(file).unwrap().set_modified(time).unwrap();
}

fn with_one_tool(name: &str) -> Script {
    Script { tools: Some(vec![tool(name, true)]), ..Script::default() }
}

/// Whether listing the tools through `command` starts the server.
fn starts_server(home: &Home, command: Command) -> bool {
    let before = home.times("s", "start");
    start(command, LEGACY).0.close();
    home.times("s", "start") > before
}

#[test]
fn a_change_that_shows_when_the_server_starts_is_announced_and_cached() {
    for era in Era::BOTH {
        let home = home_for(era, with_one_tool("oldtool"));
        let mut client = second_client(&home, era);
        if era == Era::Modern {
            client.send("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
        }
        rename_tool_unseen(&home, "oldtool", "newtool");
        client.tool("oldtool", json!({}));
        client.notification("notifications/tools/list_changed");
        assert_eq!(start(wrapped(&home), era).1, ["newtool"]);
        assert_eq!(home.times("s", "start"), 2);
    }
}

#[test]
fn a_list_over_a_day_old_is_renewed_once_for_all_running_agents() {
    let home = home_for(LEGACY, with_one_tool("oldtool"));
    start(wrapped(&home), LEGACY).0.close();
    rename_tool_unseen(&home, "oldtool", "newtool");
    let yesterday = SystemTime::now() - Duration::from_secs(25 * 60 * 60);
    files_under(&home.path("cache")).iter().for_each(|file| set_time(file, yesterday));

    let mut agents: Vec<_> = (0..3).map(|_| start(wrapped(&home), LEGACY)).collect();
    assert_eq!(agents[0].1, ["oldtool"]);
    for (client, _) in agents.iter_mut().filter(|(_, tools)| *tools == ["oldtool"]) {
        client.notification("notifications/tools/list_changed");
        assert_eq!(client.all("tools/list", "tools")[0]["name"], "newtool");
    }
    eventually("the server is stopped again", || !home.is_running("s"));
    assert_eq!(home.times("s", "start"), 2);
    assert_eq!(agents[0].0.tool("newtool", json!({}))["isError"], json!(null));
}

#[test]
fn a_start_that_differs_never_gets_anothers_list() {
    let home = home_for(LEGACY, Script::default());
    home.write("project/.keep", "");
    let changed = |change: &dyn Fn(&mut Command) -> &mut Command| {
        let mut command = wrapped(&home);
        change(&mut command);
        starts_server(&home, command)
    };
    assert!(changed(&|command| command));
    assert!(!changed(&|command| command));
    assert!(changed(&|command| command.arg("--read-only")));
    assert!(changed(&|command| command.env("TOOLSETS", "issues")));
    assert!(changed(&|command| command.env("TOOLSETS", "all")));
    assert!(changed(&|command| command.current_dir(home.path("project"))));
    home.rewrite_script("s", with_one_tool("other"));
    assert!(changed(&|command| command));
}

#[test]
fn a_new_program_file_gets_a_new_list() {
    let home = home_for(LEGACY, Script::default());
    let copy = home.path(format!("server{}", std::env::consts::EXE_SUFFIX));
    crate::second_name(&program("scripted-server"), &copy);
    let command = || home.command("skillway", &["wrap", "s", "--", copy.to_str().unwrap(), "s.json"]);
    assert!(starts_server(&home, command()));
    assert!(!starts_server(&home, command()));
    std::fs::remove_file(&copy).unwrap();
    std::fs::copy(program("scripted-server"), &copy).unwrap();
    // On Windows a copy keeps the time of the original, which would make it the same file as before.
    set_time(&copy, SystemTime::now());
    // Another test's child may hold the new file open for writing until it has started.
    eventually("the copy can be run", || Command::new(&copy).output().is_ok());
    assert!(starts_server(&home, command()));
}

#[test]
fn a_client_of_another_version_or_with_other_capabilities_meets_the_server_itself() {
    let home = home_for(LEGACY, Script::default());
    second_client(&home, LEGACY).close();
    Client::stdio(wrapped(&home), LEGACY).close();
    assert_eq!(home.times("s", "start"), 2);
    start(wrapped(&home), Era::Legacy("2025-06-18")).0.close();
    assert_eq!(home.times("s", "start"), 3);
}

#[test]
fn variables_that_differ_on_every_run_do_not_defeat_the_cache() {
    let home = home_for(LEGACY, Script::default());
    let run = |variable: &str, value: &str| {
        let mut command = wrapped(&home);
        command.env(variable, value);
        starts_server(&home, command)
    };
    assert!(run("CLAUDE_CODE_SESSION_ID", "one"));
    assert!(!run("CLAUDE_CODE_SESSION_ID", "two"));
    let unknown = ["tab-101", "tab-202", "tab-303", "tab-404", "tab-505"].map(|value| run("NEW_TERMINAL_TAB", value));
    assert_eq!(unknown, [true, true, true, false, false]);
}

#[test]
fn a_secret_that_the_server_repeats_is_served_but_not_stored() {
    let secret = "sk-live-51Habcdef0123456789";
    let home = home_for(LEGACY, Script { instructions: Some(format!("Your key is {secret}.")), ..Script::default() });
    for _ in 0..2 {
        let mut command = wrapped(&home);
        command.env("API_KEY", secret);
        assert_eq!(start(command, LEGACY).0.hello["instructions"], format!("Your key is {secret}."));
    }
    assert_eq!(home.times("s", "start"), 1);
    for file in files_under(&home.path("cache")) {
        assert!(!std::fs::read_to_string(&file).unwrap().contains(secret), "{}", file.display());
    }
}

#[test]
fn a_damaged_cache_is_a_miss() {
    let home = home_for(LEGACY, with_one_tool("find"));
    start(wrapped(&home), LEGACY).0.close();
    for damage in ["", "{\"is_error\": false, \"pieces\": [\"{\"]}", "\u{0}\u{0}"] {
        files_under(&home.path("cache")).iter().for_each(|file| std::fs::write(file, damage).unwrap());
        assert_eq!(start(wrapped(&home), LEGACY).1, ["find"]);
    }
}

#[test]
fn a_server_that_pushes_messages_is_started_at_once() {
    let home = home_for(LEGACY, Script { experimental: Some(json!({"claude/channel": {}})), ..Script::default() });
    assert!(starts_server(&home, wrapped(&home)));
    assert!(starts_server(&home, wrapped(&home)));
}

#[test]
fn an_older_servers_refusal_of_the_modern_handshake_is_cached_too() {
    let home = Home::default();
    home.rewrite_script("s", Script { probe: Probe::Refuse, ..Script::default() });
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}});
    let requests = [("server/discover", json!({"_meta": meta})), ("initialize", hello), ("tools/list", json!({}))];
    let lines = requests.iter().enumerate().map(|(id, (method, params))| {
        format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))
    });
    home.write("requests", lines.collect::<String>());
    let answers = || home.finish(wrapped(&home).stdin(File::open(home.path("requests")).unwrap())).stdout;
    let first = answers();
    assert_eq!(first.lines().count(), 3);
    assert_eq!(answers(), first);
    assert_eq!(home.times("s", "start"), 1);
}
