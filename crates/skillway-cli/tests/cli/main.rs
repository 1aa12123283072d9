//! The `skillway` binary, driven as a person and as an agent would drive it.

#![expect(clippy::unwrap_used, reason = "a failed test may panic")]

mod budgets;
mod call;
mod cases;
mod check;
mod commands;
mod config;
mod daemon;
mod extension;
mod fixed_tools;
mod folders;
mod notices;
mod relay;
mod remote;
mod results;
mod servers;
mod transports;

use std::io::Write;
use std::path::{Path, PathBuf};

use base64::Engine;
use serde_json::{Value, json};
use skillway::format::Digest;
use skillway_testkit::{Client, Era, Home, Script};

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
