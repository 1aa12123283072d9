//! What only Windows has: batch files as servers and as scripts, and its forms of paths.

use std::process::Command;

use serde_json::json;
use skillway_testkit::{Client, Era, Home, Script, eventually, program, text};

use crate::{ok, parsed, with_server};

/// A home with a `npx.cmd` in a folder with a blank, beside the shell script that Node installs too; and a `PATH` with it.
fn with_npx() -> (Home, std::ffi::OsString) {
    let home = Home::default();
    home.rewrite_script("a & b", Script::default());
    let server = program("scripted-server");
    home.write("Node Files/npx.cmd", format!("@echo off\r\n\"{}\" %1\r\n", server.display()));
    home.write("Node Files/npx", "#!/bin/sh\n");
    let own = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::join_paths([home.path("Node Files")].into_iter().chain(std::env::split_paths(&own))).unwrap();
    (home, path)
}

/// `finish` reads the pipes to their end, so it returns only if the daemon has not inherited them.
#[test]
fn a_batch_file_is_added_and_called_through_the_daemon_into_a_pipe_and_stopped() {
    let (home, path) = with_npx();
    let run = |args: &[&str]| home.finish(home.command("skillway", args).env("PATH", &path));
    assert_eq!(run(&["add", "s", "--", "npx", "a & b.json"]).code, 0);
    for count in ["1\n", "2\n"] {
        let called = run(&["call", "s", "count"]);
        assert_eq!([&*called.stdout, &*called.stderr], [count, ""]);
    }
    assert_eq!(ok(&home, "log").stdout.lines().count(), 2);
    assert_eq!(ok(&home, "stop").stdout, "Stopped the daemon and 1 server.\n");
    eventually("the server behind the batch file has ended", || !home.is_running("a & b"));
}

#[test]
fn setup_wraps_a_batch_file_its_entry_works_and_undo_restores_the_config() {
    let (home, path) = with_npx();
    let original = json!({"mcpServers": {"s": {"command": "npx", "args": [home.path("a & b.json")]}}}).to_string();
    home.write(".cursor/mcp.json", &original);
    let setup = home.finish(home.command("skillway", &["setup", "--yes"]).env("PATH", &path));
    assert_eq!(setup.code, 0, "{setup}");

    let entry = parsed(&home, ".cursor/mcp.json")["mcpServers"]["s"].take();
    assert_eq!(entry["args"][0], "wrap", "{setup}");
    let mut wrapped = Command::new(entry["command"].as_str().unwrap());
    wrapped.args(entry["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
    wrapped.current_dir(home.path("")).env_clear().envs(home.variables()).env("PATH", &path);
    let mut client = Client::stdio(wrapped, Era::Legacy("2025-11-25"));
    assert_eq!(text(&client.result("tools/call", json!({"name": "count"}))), "1");
    drop(client);
    eventually("the server ends with its agent", || !home.is_running("a & b"));

    ok(&home, "setup --undo");
    assert_eq!(home.read(".cursor/mcp.json"), original);
}

#[test]
fn an_installed_skills_batch_file_calls_its_tool_and_passes_the_exit_code_on() {
    let home = with_server(Script::default(), "");
    ok(&home, "install s --agent codex");
    let call = |args: &[&str]| {
        let mut script = Command::new(home.path(r".codex\skills\s\scripts\call.cmd"));
        script.args(args).current_dir(home.path("")).env_clear().envs(home.variables());
        home.finish(script.env("SKILLWAY_BIN", program("skillway")))
    };
    assert!(call(&["echo", "--message", "two words"]).stdout.contains("\"two words\""));
    assert_eq!(call(&["nothing"]).code, 2);
}

#[test]
fn a_home_with_a_blank_works_in_its_verbatim_form() {
    let home = with_server(Script::default(), "");
    home.write("my home/config.toml", home.read("config.toml")).skill("my home/own/tea", "Brews.", "Boil.");
    let verbatim = home.path("my home").canonicalize().unwrap();
    assert!(verbatim.to_string_lossy().starts_with(r"\\?\"));
    let run = |args: &[&str]| home.finish(home.command("skillway", args).env("SKILLWAY_HOME", &verbatim));
    assert_eq!(run(&["add", "own", &verbatim.join("own").to_string_lossy()]).code, 0);
    assert!(run(&["show", "tea"]).stdout.contains("Boil."));
    assert_eq!([1, 2].map(|_| run(&["call", "s", "count"]).stdout), ["1\n", "2\n"]);
    assert_eq!(run(&["stop"]).code, 0);
}

#[test]
fn a_config_that_another_program_has_open_is_replaced_once_that_closes_it() {
    let home = with_server(Script::default(), "");
    const FILE_SHARE_READ: u32 = 1;
    let mut options = std::fs::File::options();
    let open = std::os::windows::fs::OpenOptionsExt::share_mode(options.read(true), FILE_SHARE_READ)
        .open(home.path("config.toml"));
    let has_draft = || {
        home.path("")
            .read_dir()
            .unwrap()
            .any(|file| file.unwrap().file_name().to_string_lossy().starts_with(".skillway-draft"))
    };
    std::thread::scope(|scope| {
        scope.spawn(|| ok(&home, "add t -- x"));
        eventually("the new config waits beside the old one", has_draft);
        drop(open.unwrap());
    });
    assert_eq!(parsed(&home, "config.toml")["servers"]["t"]["command"], "x");
}
