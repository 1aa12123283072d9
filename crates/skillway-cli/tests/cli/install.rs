//! `install`, `installed` and `uninstall`.

use serde_json::{Value, json};
use skillway_testkit::{Home, Script, text};

use crate::{each, ok, run_in, serve, tool, with_two_servers};

fn states(home: &Home) -> Vec<String> {
    let skills = ok(home, "installed --json").json()["skills"].take();
    each(&skills, "name").iter().zip(each(&skills, "state")).map(|(name, state)| format!("{name} {state}")).collect()
}

#[cfg(unix)]
fn paths(report: &Value) -> Vec<&str> {
    each(&report["skills"], "path")
}

#[test]
#[cfg(unix)]
fn each_agent_gets_a_skill_where_it_reads_and_only_once() {
    let home = with_two_servers();
    home.configure("[agents.mine]\npath = '~/my/skills'\nproject = 'my'").write("app/.keep", "").write(".kiro/x", "");
    let place = |scope: &str, agents: &str| {
        let report =
            crate::ok_in(&home, "app", &format!("install recipes --json --dry-run {scope}--agent {agents}")).json();
        paths(&report).join(" ").replace("/skills/recipes", "")
    };
    for (agent, user, project) in [
        ("claude-code", ".claude", "/.claude"),
        ("codex", ".codex", "/.agents"),
        ("cursor", ".cursor", "/.agents"),
        ("github-copilot", ".copilot", "/.agents"),
        ("gemini-cli", ".gemini", "/.agents"),
        ("opencode", ".config/opencode", "/.agents"),
        ("amp", ".config/agents", "/.agents"),
        ("cline", ".agents", "/.agents"),
        ("antigravity", ".gemini/antigravity", "/.agents"),
        ("windsurf", ".codeium/windsurf", "/.windsurf"),
        ("goose", ".config/goose", "/.goose"),
        ("roo", ".roo", "/.roo"),
        ("kiro-cli", ".kiro", "/.kiro"),
        ("openclaw", ".openclaw", ""),
        ("pi", ".pi/agent", "/.pi"),
        ("mine", "my", "/my/recipes"),
    ] {
        assert_eq!([place("", agent), place("--project ", agent)], [format!("~/{user}"), format!("~/app{project}")]);
    }
    assert_eq!(place("", "detected"), "~/.kiro ~/my");
    // OpenCode also reads Claude Code's folder.
    assert_eq!(place("", "opencode claude-code codex"), "~/.claude ~/.codex");
    assert!(states(&home).is_empty());
    assert!(run_in(&home, "", "install --agent codx").stderr.contains("`codex`?"));
}

#[test]
fn an_edited_skill_survives_an_update_and_an_uninstall() {
    let home = with_two_servers();
    home.skill("mine/passing", "Goes.", "");
    ok(&home, "install --agent claude-code");
    assert_eq!(states(&home), ["notes current", "passing current", "recipes current", "tides current"]);

    home.skill("mine/recipes", "Finds recipes.", "Bake.");
    for name in ["notes", "tides"] {
        home.rewrite_script(name, Script { tools: Some(vec![tool("new", true)]), ..Script::default() });
    }
    ok(&home, "refresh");
    std::fs::remove_dir_all(home.path("mine/passing")).unwrap();
    let edited = home.read(".claude/skills/notes/SKILL.md") + "My own words.\n";
    home.write(".claude/skills/notes/SKILL.md", &edited);
    assert_eq!(states(&home), ["notes edited", "passing source gone", "recipes outdated", "tides outdated"]);

    ok(&home, "install --update");
    assert_eq!(states(&home), ["notes edited", "passing source gone", "recipes current", "tides current"]);
    assert!(ok(&home, "installed recipes").stdout.contains("Bake."));
    assert!(home.read(".claude/skills/tides/SKILL.md").contains("new("));
    assert_eq!(run_in(&home, "", "install notes --agent claude-code").code, 4);

    home.write(".claude/skills/tides/scripts/mine.py", "print()");
    let partly = run_in(&home, "", "uninstall --all");
    assert!(partly.code == 4, "{partly}");
    assert!(partly.stderr.contains("has edits (scripts/mine.py)"), "{partly}");
    assert_eq!(states(&home), ["notes edited", "tides edited"]);
    assert_eq!(
        (home.read(".claude/skills/notes/SKILL.md"), home.path(".claude/skills/recipes").exists()),
        (edited, false)
    );
}

#[test]
fn a_folder_that_is_not_ours_is_never_touched() {
    let home = with_two_servers();
    home.skill(".claude/skills/notes", "Somebody's own.", "");
    let theirs = home.read(".claude/skills/notes/SKILL.md");
    for (line, code) in [
        ("install --agent claude-code", 4),
        ("export --to .claude/skills", 4),
        ("uninstall notes", 2),
        ("uninstall --all", 0),
    ] {
        assert_eq!(
            (run_in(&home, "", line).code, &home.read(".claude/skills/notes/SKILL.md")),
            (code, &theirs),
            "{line}"
        );
    }
}

#[test]
fn an_installed_skill_is_no_source_and_its_agent_is_told_of_it_once() {
    let home = with_two_servers();
    home.configure("[skills.agent]\npath = '.claude/skills'");
    ok(&home, "install notes recipes --agent claude-code");
    let listed = ok(&home, "list --json").json();
    assert_eq!(each(&listed["skills"], "name"), ["notes", "recipes", "tides"]);
    assert_eq!(each(&listed["problems"], "code"), ["only-installed"]);

    for (agent, is_told) in [("claude-code", false), ("gemini", true)] {
        let mut client = serve(&home, &["--agent", agent]);
        let catalog = client.all("tools/list", "tools")[0]["description"].to_string();
        assert_eq!(["- notes:", "- recipes:", "- tides:"].map(|line| catalog.contains(line)), [is_told, is_told, true]);
        assert_eq!(text(&client.call("notes", "find", json!({}))), "{}");
    }
}

#[test]
fn cost_counts_what_a_client_is_sent() {
    let home = with_two_servers();
    home.skill("mine/jotting", "Guides.", "").write(
        "mine/jotting/SKILL.md",
        "---\nname: jotting\ndescription: Guides.\nmetadata: {mcp-server: notes}\n---\n",
    );
    let report = ok(&home, "cost --json").json();
    let count = |text: &str| tiktoken_rs::o200k_base_singleton().encode_ordinary(text).len();
    let mut client = serve(&home, &[]);
    let idle = count(&Value::from(client.all("tools/list", "tools")).to_string())
        + count(client.hello["instructions"].as_str().unwrap());
    assert_eq!((&report["counter"], &report["idle"]), (&json!("o200k_base"), &json!(idle)));
    let shown = |name| {
        count(&json!({"name": name, "description": format!("Does {name}."), "inputSchema": tool(name, true)["inputSchema"]}).to_string())
    };
    assert_eq!(report["direct"], ["find", "purge", "find", "record"].map(shown).iter().sum::<usize>());
    assert_eq!(report["skills"][0]["idle"], count("- jotting (notes): Guides."));
    for skill in report["skills"].as_array().unwrap() {
        assert_eq!(skill["activated"], count(&text(&client.tool("activate_skill", json!({"name": skill["name"]})))));
    }
}

#[test]
fn a_plain_install_does_not_lift_a_workspaces_filter() {
    let home = with_two_servers();
    home.configure("[workspaces.look]\nread_only = true");
    assert!(ok(&home, "install notes --workspace look --agent codex").stderr.contains("--workspace look`"));
    assert_eq!(run_in(&home, "", "install notes --agent codex").code, 4);
    assert!(ok(&home, "installed").stdout.contains("(workspace look)"));
}

#[test]
#[cfg(unix)]
fn an_installed_skill_shows_no_file_from_outside_its_folder() {
    let home = with_two_servers();
    home.write("mine/recipes/notes.md", "Salt.").write("secret", "canary");
    ok(&home, "install recipes --agent claude-code");
    std::fs::remove_file(home.path(".claude/skills/recipes/notes.md")).unwrap();
    std::os::unix::fs::symlink(home.path("secret"), home.path(".claude/skills/recipes/notes.md")).unwrap();
    let shown = ok(&home, "installed recipes").stdout;
    assert!(shown.contains("Cook."), "{shown}");
    assert!(!shown.contains("canary"), "{shown}");
}

#[test]
fn an_endpoint_that_would_end_a_scripts_quotes_is_refused() {
    let refused = run_in(&with_two_servers(), "", "export notes --preview --endpoint http://127.0.0.1/';id;'");
    assert!(refused.code == 2, "{refused}");
    assert!(refused.stderr.contains("holds a quote"), "{refused}");
    assert!(refused.stdout.is_empty(), "{refused}");
}
