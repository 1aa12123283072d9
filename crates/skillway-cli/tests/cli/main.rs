//! The `skillway` binary, driven as a person and as an agent would drive it.

#![expect(clippy::unwrap_used, reason = "a failed test may panic")]

mod access;
mod agentskills;
mod apps;
mod audit;
mod bounds;
mod budgets;
mod call;
mod cases;
mod chat;
mod check;
mod code;
mod commands;
mod config;
mod daemon;
mod dashboard;
mod direct;
mod editing;
mod export;
mod extension;
mod fixed_tools;
mod folders;
#[cfg(unix)]
mod formats;
mod import;
mod install;
mod locked_tools;
mod logins;
mod mirrors;
mod model;
mod notices;
mod oauth;
mod odd_clients;
mod odd_servers;
mod operation;
mod other_people;
mod package_formats;
mod packages;
mod pins;
mod published;
mod real_configs;
mod real_skills;
mod recovery;
mod relay;
mod reloading;
mod remote;
mod rescanning;
mod results;
#[cfg(target_os = "linux")]
mod sandbox;
mod search;
#[cfg(unix)]
mod secrets;
mod servers;
mod setup;
mod setup_gateway;
mod stale_lists;
mod tasks;
mod transports;
#[cfg(windows)]
mod windows;
mod workflows;
mod workspaces;
mod wrap;
mod wrap_cache;
mod wrap_rules;

use std::io::Write;
use std::path::{Path, PathBuf};

use base64::Engine;
use serde_json::{Value, json};
use skillway::format::Digest;
use skillway_testkit::{Answer, Client, Era, Home, Listening, Output, Script, Shelf};

/// A home with the scripted server `s`, and `more` lines in its entry.
fn with_server(script: Script, more: &str) -> Home {
    let home = Home::default();
    home.server("s", script, more);
    home
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// Runs `skillway` with the words of `line`, and asserts that it succeeds.
#[track_caller]
fn ok(home: &Home, line: &str) -> Output {
    ok_in(home, "", line)
}

/// The same in a folder of the home.
#[track_caller]
fn ok_in(home: &Home, folder: &str, line: &str) -> Output {
    let output = run_in(home, folder, line);
    assert_eq!(output.code, 0, "{line}: {output}");
    output
}

fn run_in(home: &Home, folder: &str, line: &str) -> Output {
    home.finish(home.command("skillway", &line.split(' ').collect::<Vec<_>>()).current_dir(home.path(folder)))
}

/// What a JSON or TOML file of the home means.
fn parsed(home: &Home, file: &str) -> Value {
    let text = home.read(file);
    let text = text.trim_start_matches('\u{feff}');
    if file.ends_with(".toml") {
        toml_edit::de::from_str(text).unwrap()
    } else {
        jsonc_parser::parse_to_serde_value(text, &Default::default()).unwrap()
    }
}

/// A tool with one optional parameter, which a scripted server answers as `echo` does.
fn tool(name: &str, read_only: bool) -> Value {
    json!({
        "name": name, "description": format!("Does {name}."), "annotations": {"readOnlyHint": read_only},
        "inputSchema": {"type": "object", "properties": {"text": {"type": "string"}}},
    })
}

/// A home with the servers `notes` and `tides`, which both have `find`, and the skill `recipes`.
fn with_two_servers() -> Home {
    let home = Home::default();
    let script = |other| Script { tools: Some(vec![tool("find", true), tool(other, false)]), ..Script::default() };
    home.server("notes", script("purge"), "").server("tides", script("record"), "");
    home.skill("mine/recipes", "Finds recipes.", "Cook.").configure("[skills.mine]\npath = 'mine'");
    home
}

fn skill_md(name: &str, body: &str) -> String {
    format!("---\nname: {name}\ndescription: Handles {name}.\n---\n\n{body}\n")
}

/// Lists the skill in the folder `root` truthfully, in place of any that was there. Returns its entry.
fn publish<'a>(shelf: &'a mut Shelf, root: &str, body: &str, more: &[(&str, &str)]) -> &'a mut Value {
    let name = root.rsplit('/').next().unwrap();
    let uri = format!("{root}/SKILL.md");
    let text = skill_md(name, body);
    let mut resources = Vec::new();
    for (path, text) in [("SKILL.md", &*text)].iter().chain(more) {
        shelf.files.insert(format!("{root}/{path}"), (*text).to_owned());
        resources
            .push(json!({"uri": format!("{root}/{path}"), "size": text.len(), "digest": Digest::of(text).to_string()}));
    }
    shelf.listed.retain(|entry| entry["uri"] != uri);
    shelf.listed.push_mut(json!({"uri": uri, "frontmatter": {"name": name, "description": format!("Handles {name}.")}, "resources": resources}))
}

/// Has the scripted server `server` publish `shelf` from now on. Returns the script for it.
fn stock(home: &Home, server: &str, shelf: &Shelf) -> Script {
    let file = home.path(format!("{server}.shelf"));
    skillway::internal::write_atomically(&file, &serde_json::to_vec(shelf).unwrap()).unwrap();
    Script { shelf: Some(file), ..Script::default() }
}

/// A modern client of `skillway serve`, with `args` after it.
fn serve(home: &Home, args: &[&str]) -> Client {
    Client::stdio(home.command("skillway", &[&["serve"], args].concat()), Era::Modern)
}

/// A client of each era on each transport.
fn every_client<'a>(home: &'a Home, args: &'a [&str]) -> impl Iterator<Item = Client> + 'a {
    let connections =
        Era::BOTH.into_iter().flat_map(|era| [(era, Client::stdio as fn(_, _) -> _), (era, Client::http)]);
    connections.map(move |(era, connect)| connect(home.command("skillway", &[&["serve"], args].concat()), era))
}

fn listening(home: &Home, args: &[&str]) -> Listening {
    Listening::start(home.command("skillway", &[&["serve"], args].concat()))
}

/// A new token, made with the words of `line`.
fn token(home: &Home, line: &str) -> String {
    ok(home, &format!("token create {line}")).stdout.trim().to_owned()
}

/// One request to `url`. A POST is a legacy client's `initialize`.
fn request(method: &str, url: &str, token: Option<&str>, more: &[(&str, &str)]) -> Answer {
    let hello =
        json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}).to_string();
    let bearer = token.map(|token| format!("Bearer {token}"));
    let mut headers = vec![("Content-Type", "application/json"), ("Accept", "application/json, text/event-stream")];
    headers.extend(bearer.iter().map(|bearer| ("Authorization", &**bearer)).chain(more.iter().copied()));
    skillway_testkit::fetch(method, url, &headers, if method == "POST" { &body } else { "" })
}

/// The field `key` of each of `items`.
fn each<'a>(items: &'a Value, key: &str) -> Vec<&'a str> {
    items.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap_or("null")).collect()
}

fn read_resource(client: &mut Client, uri: &str) -> Vec<u8> {
    let content = client.result("resources/read", json!({"uri": uri}))["contents"][0].take();
    assert_eq!(content["uri"], uri);
    let blob = || base64::prelude::BASE64_STANDARD.decode(content["blob"].as_str().unwrap()).unwrap();
    content["text"].as_str().map_or_else(blob, Into::into)
}

/// Reads every file of a listed skill, as a host would, and asserts its size and digest.
fn verify(client: &mut Client, skill: &Value) {
    for file in skill["resources"].as_array().unwrap() {
        let bytes = read_resource(client, file["uri"].as_str().unwrap());
        assert_eq!(
            (json!(bytes.len()), json!(Digest::of(&bytes).to_string())),
            (file["size"].clone(), file["digest"].clone()),
            "{file}"
        );
    }
}

/// Says something that the test runner does not hide.
fn announce(text: &str) {
    _ = writeln!(std::io::stderr(), "{text}");
}

/// Puts `program` at `path` too, so that it can be run and deleted there. A link is quicker than a copy, but Windows may
/// refuse to delete one while another test runs the program.
fn second_name(program: &std::path::Path, path: &std::path::Path) {
    if cfg!(windows) || std::fs::hard_link(program, path).is_err() {
        std::fs::copy(program, path).unwrap();
    }
}
