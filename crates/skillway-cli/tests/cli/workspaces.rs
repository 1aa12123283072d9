//! What a workspace leaves, on every route.

use serde_json::{Value, json};
use skillway_testkit::{Client, Era, Home, text};

use crate::{each, every_client, ok, read_resource, run_in, with_two_servers};

/// `notes` has a guidance skill and pins both its tools; `review` has it alone, without `purge`.
fn reviewing(filter: &str) -> Home {
    let home = with_two_servers();
    home.write("config.toml", home.read("config.toml").replace("[servers.\"notes\"]", "[servers.notes]\npin = ['*']"));
    home.skill("mine/mcp-notes", "Guides.", "Be brief.").configure(&format!("[workspaces.review]\n{filter}"));
    ok(&home, "refresh");
    home
}

const FILTERS: [&str; 4] = [
    "include = ['notes']\ndeny = ['notes.pur*']",
    "include = ['mcp-notes']\ndeny = ['mcp-notes.purge']",
    "include = ['n*']\nallow = ['*.find']",
    "include = ['notes']\nread_only = true",
];

fn sees_only_the_workspace(client: &mut Client) {
    let seen = [
        Value::from(client.all("tools/list", "tools")).to_string(),
        Value::from(client.all("skills/list", "skills")).to_string(),
        Value::from(client.all("resources/list", "resources")).to_string(),
        Value::from(client.all("prompts/list", "prompts")).to_string(),
        text(&client.tool("activate_skill", json!({"name": "notes"}))),
        text(&client.tool("search_skills", json!({"query": "find purge record recipes"}))),
        String::from_utf8(read_resource(client, "skill://mcp-notes/SKILL.md")).unwrap(),
    ];
    for seen in seen {
        assert!(seen.contains("notes"), "{seen}");
        assert!(!["purge", "tides", "recipes"].iter().any(|hidden| seen.contains(hidden)), "{seen}");
    }
    let names = [("notes", "purge"), ("mcp-notes", "purge"), ("notes", "notes.purge"), ("notes", "notes_purge")];
    for (skill, tool) in names.into_iter().chain([("*", "notes.purge"), ("notes", "tides.find"), ("tides", "find")]) {
        assert_eq!(client.call(skill, tool, json!({}))["isError"], true, "{skill} {tool}");
        assert_eq!(client.tool("read_skill_file", json!({"skill": skill, "path": tool}))["isError"], true);
    }
    client.error_code("tools/call", json!({"name": "notes_purge", "arguments": {}}));
    client.error_code("resources/read", json!({"uri": "skill://recipes/SKILL.md"}));
    assert!(client.tool("notes_find", json!({}))["isError"].is_null());
}

#[test]
fn a_filtered_tool_has_no_name_over_mcp() {
    for filter in FILTERS {
        let home = reviewing(filter);
        let clients = every_client(&home, &["--workspace", "review"]);
        clients
            .take(if filter == FILTERS[0] { 4 } else { 1 })
            .for_each(|mut client| sees_only_the_workspace(&mut client));
        assert_eq!((home.times("notes", "tools/call purge"), home.times("tides", "tools/call find")), (0, 0));
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "its client sends no token, which only Linux allows")]
fn each_workspace_has_its_own_route() {
    let home = reviewing(FILTERS[0]);
    for era in Era::BOTH {
        let command = home.command("skillway", &["serve"]);
        sees_only_the_workspace(&mut Client::http_at(command, era, "/workspaces/review/mcp"));
    }
    let gateway = Client::http(home.command("skillway", &["serve"]), Era::Modern);
    let through = |words: &str| run_in(&home, "", &format!("call --endpoint {} {words}", gateway.url())).code;
    let calls = ["--workspace review notes purge", "--workspace gone notes purge", "notes purge"];
    assert_eq!((calls.map(through), home.times("notes", "tools/call purge")), ([4, 3, 0], 1));
}

#[test]
fn a_filtered_tool_has_no_name_in_a_shell() {
    for filter in FILTERS {
        let home = reviewing(filter);
        ok(&home, "call notes purge");
        ok(&home, "--workspace review call notes find");
        let names = ["notes purge", "mcp-notes purge", "notes notes.purge", "mcp-notes mcp-notes.purge", "tides find"];
        for words in
            names.into_iter().chain(["--skill * notes.purge", "--skill * tides.find", "--instance b notes purge"])
        {
            let refused = run_in(&home, "", &format!("--workspace review call {words}"));
            assert_eq!(refused.code, 4, "{filter}: {words}: {refused}");
        }
        assert_eq!((home.times("notes", "tools/call purge"), home.times("tides", "tools/call find")), (1, 0));
        assert!(!ok(&home, "--workspace review export --preview").stdout.contains("purge"));
        let found = ok(&home, "--workspace review search purge find --json").json();
        assert!(each(&found["results"], "tool").iter().all(|tool| ["find", "null"].contains(tool)), "{found}");
    }
}

#[test]
fn a_workspace_that_is_unknown_or_broken_is_never_the_whole_catalog() {
    let home = with_two_servers();
    home.configure("[workspaces.review]\ndeny = 7");
    for (name, cause) in [("review", "cannot be used"), ("other", "there is no workspace")] {
        for command in ["serve", "list", "call notes purge", "export --preview"] {
            let refused = run_in(&home, "", &format!("--workspace {name} {command}"));
            assert!(refused.code == 2, "{command}: {refused}");
            assert!(refused.stderr.contains(cause), "{command}: {refused}");
        }
    }
}
