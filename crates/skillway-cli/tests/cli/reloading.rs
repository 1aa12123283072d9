//! A running server follows its config.

use serde_json::json;
use skillway_testkit::{Client, Era, Home, Script, eventually, text};

use crate::{serve, with_server};

fn edit(home: &Home, from: &str, to: &str) {
    skillway::internal::write_atomically(
        &home.path("config.toml"),
        home.read("config.toml").replacen(from, to, 1).as_bytes(),
    )
    .unwrap();
}

fn has(client: &mut Client, skill: &str) -> bool {
    client.result("tools/list", json!({})).to_string().contains(&format!("- {skill}: "))
}

#[test]
fn a_new_server_is_announced_and_the_others_keep_their_state_and_sessions() {
    for era in Era::BOTH {
        let home = with_server(Script::default(), "");
        let mut client = Client::http(home.command("skillway", &["serve"]), era);
        assert_eq!(text(&client.call("s", "count", json!({}))), "1");
        client.listen(&[]);
        home.server("new", Script::default(), "");
        client.notification("notifications/tools/list_changed");
        assert_eq!(["s", "new"].map(|skill| text(&client.call(skill, "count", json!({})))), ["2", "1"]);
    }
}

#[test]
fn a_server_that_is_removed_ends_its_calls_first() {
    let home = with_server(Script::default(), "enabled = true");
    let mut client = serve(&home, &[]);
    let hanging = client.send("tools/call", json!({"name": "call_tool", "arguments": {"skill": "s", "tool": "hang"}}));
    eventually("the call arrives", || home.times("s", "tools/call hang") == 1);
    edit(&home, "enabled = true", "enabled = false");
    eventually("the server is gone from the catalog", || !has(&mut client, "s"));
    assert!(text(&client.call("s", "count", json!({}))).contains("There is no skill"));
    assert!(home.is_running("s"));
    client.notify("notifications/cancelled", json!({"requestId": hanging}));
    eventually("the server stops", || !home.is_running("s"));
}

#[test]
fn a_workspace_follows_its_entry_and_has_nothing_once_that_is_gone() {
    let home = with_server(Script::default(), "[workspaces.w]\ndeny = ['s.echo']");
    let mut client = serve(&home, &["--workspace", "w"]);
    assert_eq!(text(&client.call("s", "count", json!({}))), "1");
    edit(&home, "s.echo", "s.count");
    eventually("the new filter holds", || client.call("s", "count", json!({}))["isError"] == true);
    assert_ne!(client.call("s", "echo", json!({"message": "m"}))["isError"], true);
    assert_eq!(home.times("s", "start"), 1);
    edit(&home, "workspaces.w", "workspaces.other");
    eventually("nothing is left", || !has(&mut client, "s"));
}

#[test]
fn a_broken_config_leaves_the_last_good_one_in_force() {
    let home = with_server(Script::default(), "");
    let good = home.read("config.toml");
    let log = std::fs::File::create(home.path("log")).unwrap();
    let mut command = home.command("skillway", &["serve"]);
    command.stderr(log);
    let mut client = Client::stdio_logging(command, Era::Modern);
    for (at, broken) in [format!("{good}[half"), format!("{good}deny = 5"), String::new()].iter().enumerate() {
        home.write("config.toml", broken);
        eventually("it says so", || home.read("log").matches("the last good config stays").count() > at);
        assert_eq!(text(&client.call("s", "count", json!({}))), (at + 1).to_string());
    }
}

#[test]
fn an_entry_with_a_new_fault_stays_as_it_was_while_later_edits_of_others_are_taken() {
    let home = with_server(Script::default(), "deny = ['echo']");
    let mut client = serve(&home, &[]);
    assert_eq!(text(&client.call("s", "count", json!({}))), "1");
    edit(&home, "['echo']", "5");
    for name in ["first", "second"] {
        home.server(name, Script::default(), "");
        eventually("the new server is there", || has(&mut client, name));
    }
    assert_eq!(text(&client.call("s", "count", json!({}))), "2");
    assert_eq!(client.call("s", "echo", json!({"message": "m"}))["isError"], true);
}

#[test]
fn a_site_whose_address_changes_is_loaded_anew() {
    let home = Home::default();
    let pages = skillway_testkit::Pages::start();
    for (place, name) in [("old", "first"), ("new", "second")] {
        let index = json!({"skills": [{"name": name, "description": "d", "files": ["SKILL.md"]}]});
        pages.put(&format!("/{place}/.well-known/skills/index.json"), index.to_string());
        pages.put(&format!("/{place}/.well-known/skills/{name}/SKILL.md"), crate::skill_md(name, "Text."));
    }
    home.configure(&format!("skills.site.url = {:?}", pages.url("/old")));
    let mut client = serve(&home, &[]);
    assert!(has(&mut client, "first"));
    edit(&home, "/old", "/new");
    eventually("the other site is served", || has(&mut client, "second"));
}
