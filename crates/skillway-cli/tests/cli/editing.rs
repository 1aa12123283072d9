//! `add`, `remove`, `workspace` and `trust`, and a project's config.

use insta::assert_snapshot;
use serde_json::json;
use skillway_testkit::{Client, Era, Home, Script, program};

use crate::{each, ok, ok_in, parsed, run_in};

#[test]
#[cfg_attr(windows, ignore = "its snapshot has the paths or the system messages of Unix")]
fn edits_keep_comments_and_can_be_previewed() {
    let home = Home::default();
    let original = "# Mine.\n[servers.old] # the first\ncommand = 'old' # beside\n";
    home.write("config.toml", original).skill("mine/one", "One.", "");
    ok(&home, "add db --dry-run -- db");
    assert_eq!(home.read("config.toml"), original);
    let lines = [
        "add db -e KEY=${DB_KEY} -- npx -y db",
        "add db -e KEY=${DB_KEY} -- npx -y db",
        "add db -- other",
        "add docs https://example.com/mcp -H X-Key:hunter22",
        "add mine mine",
        "add nothing gone",
        "workspace add review --include db onee --deny db.drop_*",
        "workspace set review --read-only --unset deny",
        "workspace set review --deny drop",
        "workspace list",
        "remove dbb",
    ];
    let said = lines.map(|line| format!("$ {line}\n{}\n", run_in(&home, "", line))).join("\n");
    assert_snapshot!(format!("{said}\n{}", home.anonymise(&home.read("config.toml"))));
    ok(&home, "remove db docs mine");
    ok(&home, "workspace remove review");
    assert_eq!(home.read("config.toml"), original);
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&home.path("config.toml").metadata().unwrap()) & 0o777, 0o600);
}

#[test]
fn edits_at_the_same_time_all_land() {
    let home = Home::default();
    std::thread::scope(|scope| {
        for number in 0..8 {
            let home = &home;
            scope.spawn(move || ok(home, &format!("add s{number} -- x")));
        }
    });
    assert_eq!(parsed(&home, "config.toml")["servers"].as_object().unwrap().len(), 8);
}

#[test]
fn a_literal_secret_never_goes_into_a_projects_config() {
    let home = Home::default();
    home.write("app/mcp.json", r#"{"mcpServers": {"db": {"command": "db", "args": ["--token", "hunter22"]}}}"#);
    for line in ["add --project db -e API_KEY=hunter22 -- db", "import --project mcp.json"] {
        assert_eq!((run_in(&home, "app", line).code, &*home.read("app/skillway.toml")), (4, ""));
    }
    ok_in(&home, "app", "add --project db -e API_KEY=${KEY} -- db");
    assert_eq!(each(&ok_in(&home, "app", "list --json").json()["skills"], "name"), ["db"]);
    assert_eq!(ok(&home, "list --json").json()["skills"], json!([]));
}

#[test]
fn an_untrusted_or_changed_project_starts_nothing() {
    let home = Home::default();
    home.rewrite_script("s", Script::default());
    let config =
        format!("[servers.s]\ncommand = {:?}\nargs = [{:?}]\n", program("scripted-server"), home.path("s.json"));
    home.write("app/skillway.toml", &config).write("app/src/main.rs", "").write("copy/skillway.toml", &config);
    let starts_nothing = |folder: &str, cause: &str| {
        let before = [home.times("s", "start"), home.times("s", "tools/call count")];
        for line in ["refresh", "doctor", "search count", "cost", "export --preview", "setup --yes", "serve --check"] {
            run_in(&home, folder, line);
        }
        let mut command = home.command("skillway", &["serve"]);
        command.current_dir(home.path(folder));
        let mut client = Client::stdio(command, Era::Modern);
        client.tool("search_skills", json!({"query": "count"}));
        let refused = run_in(&home, folder, "call s count");
        assert!(refused.code != 0, "{refused}");
        assert!(refused.stderr.contains(cause), "{refused}");
        assert_eq!([home.times("s", "start"), home.times("s", "tools/call count")], before);
    };
    starts_nothing("app", "is not trusted");
    assert!(ok_in(&home, "app", "add --project other -- x").stderr.contains("until you trust it"));
    starts_nothing("app", "is not trusted");

    home.write("app/skillway.toml", &config);
    ok_in(&home, "app", "trust");
    ok_in(&home, "app/src", "call s count");
    starts_nothing("copy", "is not trusted");
    home.write("app/skillway.toml", format!("{config}env.A = 'b'\n"));
    starts_nothing("app/src", "has changed since it was trusted");

    ok(&home, "trust app");
    assert!(!ok_in(&home, "app", "add --project other -- x").stderr.contains("until you trust it"));
    ok_in(&home, "app", "call s count");
    ok_in(&home, "app", "trust --revoke");
    starts_nothing("app", "is not trusted");
}

#[test]
fn a_projects_entry_replaces_or_switches_off_the_users() {
    let home = Home::default();
    home.configure("servers.a = {command = 'x', description = 'Mine.', deny = ['drop']}\nservers.b.command = 'x'\nservers.c.command = 'x'",
    )
    .write("app/skillway.toml", "servers.a = {command = 'y', description = 'Ours.'}\nservers.b.enabled = false");
    ok_in(&home, "app", "trust");
    let skills = ok_in(&home, "app", "list --json").json()["skills"].take();
    assert_eq!((each(&skills, "name"), each(&skills, "description")[0]), (vec!["a", "c"], "Ours."));
    home.write("app/skillway.toml", format!("servers.a.command = {:?}", program("scripted-server")));
    ok_in(&home, "app", "trust");
    assert_eq!(run_in(&home, "app", "call a drop").code, 4);
}

#[test]
fn slips_that_would_cost_a_server_are_named() {
    let home = crate::with_server(Default::default(), "agents = ['claude', 'Codex', 'my-bot']");
    let warnings = ok(&home, "list").stderr;
    assert_eq!(warnings.matches("not an agent that").count(), 1, "{warnings}");
    assert!(warnings.contains("names `claude`"), "{warnings}");
    assert!(warnings.contains("did you mean `claude-"), "{warnings}");
    let misspelt = home.configure("[servers.t]\ncomand = 'x'").run(&["call", "t", "echo"]);
    assert!(misspelt.stderr.contains("did you mean `command`?"), "{misspelt}");
    let quoted = home.run(&["add", "x", "--", "npx -y server"]);
    assert!(quoted.code == 2, "{quoted}");
    assert!(quoted.stderr.contains("without quotes"), "{quoted}");
}

#[test]
fn removing_a_workspace_names_the_tokens_that_had_it() {
    let home = crate::with_two_servers();
    ok(&home, "workspace add review --include notes");
    ok(&home, "token create ada --workspace review");
    ok(&home, "token create bob");
    let warnings = ok(&home, "workspace remove review").stderr;
    assert!(warnings.contains("`ada` no longer reaches `review`"), "{warnings}");
    assert!(!warnings.contains("bob"), "{warnings}");
}

#[test]
fn a_server_that_is_added_keeps_the_rules_that_were_waiting_for_it() {
    let home = Home::default();
    home.configure("[servers.notes]\ndeny = ['delete_*']");
    assert!(ok(&home, "list").stderr.contains("so its rules apply to nothing"));
    assert!(ok(&home, "add notes -- x").stdout.starts_with("Added"));
    assert!(ok(&home, "add notes -- x").stdout.starts_with("Kept"));
    assert_eq!(home.run(&["add", "notes", "--", "x", "more"]).code, 2);
    assert_eq!(crate::parsed(&home, "config.toml")["servers"]["notes"], json!({"deny": ["delete_*"], "command": "x"}));
}
