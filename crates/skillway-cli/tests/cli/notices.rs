//! Edits while serving.

use serde_json::{Value, json};
use skillway_testkit::{Client, Home, Script, eventually};

use crate::{each, every_client, read_resource, serve, verify};

const LIST_CHANGED: &str = "notifications/resources/list_changed";

/// Follows notices until the served skills are `expected`. One edit may take several.
#[track_caller]
fn await_skills(client: &mut Client, expected: &[&str]) {
    loop {
        client.notification(LIST_CHANGED);
        if each(&client.all("resources/list", "resources").into(), "name") == expected {
            return;
        }
    }
}

#[test]
fn every_client_is_told_of_a_new_skill_an_edit_and_a_removal() {
    let home = Home::default();
    home.skill("skills/old", "Old.", "").write("skills/old/notes.md", "0");
    for (round, mut client) in every_client(&home, &["skills"]).enumerate() {
        client.listen(&["skill://old/notes.md"]);
        assert_eq!(client.all("skills/list", "skills").len(), 1);

        home.skill("skills/group/new", "Brand new.", "");
        await_skills(&mut client, &["new", "old"]);
        client.notification("notifications/prompts/list_changed");
        client.notification("notifications/tools/list_changed");
        assert!(client.result("tools/list", json!({})).to_string().contains("new: Brand new."));

        home.write("skills/old/notes.md", format!("edit {round}"));
        assert_eq!(client.notification("notifications/resources/updated")["uri"], "skill://old/notes.md");
        assert_eq!(read_resource(&mut client, "skill://old/notes.md"), format!("edit {round}").as_bytes());

        std::fs::remove_dir_all(home.path("skills/group")).unwrap();
        await_skills(&mut client, &["old"]);
    }
}

#[test]
fn bytes_that_are_read_agree_with_the_manifest_from_then_on() {
    let home = Home::default();
    home.skill("s", "A skill.", "").write("s/a.txt", "000");
    let mut client = serve(&home, &["s"]);
    for round in 100..130 {
        // The same size, and at once, before any watcher has had its say.
        home.write("s/a.txt", round.to_string());
        assert_eq!(read_resource(&mut client, "skill://s/a.txt"), round.to_string().as_bytes());
        let skill = client.result("skills/get", json!({"uri": "skill://s/SKILL.md"}))["skill"].take();
        verify(&mut client, &skill);
    }
}

#[test]
fn a_source_may_appear_late_and_be_replaced_whole() {
    let home = Home::default();
    let mut client = serve(home.configure("[skills.late]\npath = 'a/late'"), &[]);
    client.listen(&[]);
    assert_eq!(client.all("tools/list", "tools"), [] as [Value; 0]);
    home.skill("a/late/one", "One.", "");
    await_skills(&mut client, &["one"]);

    home.skill("next/two", "Two.", "");
    std::fs::rename(home.path("a/late"), home.path("before")).unwrap();
    std::fs::rename(home.path("next"), home.path("a/late")).unwrap();
    await_skills(&mut client, &["two"]);
    home.skill("a/late/three", "Three.", "");
    await_skills(&mut client, &["three", "two"]);

    std::fs::remove_dir_all(home.path("a/late/two")).unwrap();
    home.skill("a/late/two", "Made anew.", "");
    let mut await_text = |text: &str| {
        eventually("the edit shows", || client.result("skills/list", json!({})).to_string().contains(text))
    };
    await_text("Made anew.");
    home.skill("a/late/two", "Edited after that.", "");
    await_text("Edited after that.");
}

#[cfg(unix)]
#[test]
fn an_edit_behind_a_link_is_noticed() {
    let home = Home::default();
    home.skill("store/a", "A.", "")
        .skill("texts/b", "B.", "")
        .link("skills/a", "../store/a")
        .link("skills/b/SKILL.md", "../../texts/b/SKILL.md");
    let mut client = serve(&home, &["skills"]);
    assert_eq!(client.all("skills/list", "skills").len(), 2);
    for (folder, description) in [("store/a", "A again."), ("texts/b", "B again."), ("store/a", "A once more.")] {
        home.skill(folder, description, "");
        eventually("the edit shows", || client.result("skills/list", json!({})).to_string().contains(description));
    }
}

#[test]
fn using_a_server_never_changes_the_tool_list_but_a_refresh_does() {
    let home = Home::default();
    let mut client = serve(home.server("s", Script::default(), "pin = ['echo']"), &[]);
    client.listen(&[]);
    let before = client.all("tools/list", "tools");
    client.call("s", "count", json!({}));
    client.notification(LIST_CHANGED);
    assert_eq!(client.all("tools/list", "tools"), before);

    assert_eq!(home.run(&["refresh"]).code, 0);
    client.notification("notifications/tools/list_changed");
    assert_eq!(each(&client.all("tools/list", "tools").into(), "name").last(), Some(&"s_echo"));
}
