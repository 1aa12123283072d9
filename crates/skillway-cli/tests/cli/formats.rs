//! What a release has stored opens in every later one, and what a later one has stored is left alone.
//!
//! Each folder of `tests/cases/formats` is a home as one version of the formats wrote it. A sample is never changed.
//! `1-released` is from the binary of commit 308863f, which released version 1, and `1` is from an earlier one.
//! `1-agents` has four agents as the `setup` of version 1 left them.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use skillway::format::Digest;
use skillway_testkit::{Authentication, Client, Era, Home, Output, Script, Shelf, Site, program, text};

use crate::setup::as_agent;
use crate::{each, files_under, listening, parsed, publish, stock};

/// A home with what a sample relies on and does not hold: its servers.
struct World {
    home: Home,
    site: Site,
}

fn sample(version: impl std::fmt::Display) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/cases/formats/{version}"))
}

fn programs() -> PathBuf {
    program("skillway").parent().unwrap().to_owned()
}

impl World {
    fn new() -> Self {
        let home = Home::default();
        let mut shelf = Shelf::default();
        publish(&mut shelf, "skill://acme/pdf", "Fill the form.", &[("more.md", "Use ink.")]);
        home.rewrite_script("docs", stock(&home, "docs", &shelf));
        ["notes", "kept", "db", "tides"].into_iter().for_each(|name| home.rewrite_script(name, Script::default()));
        Self { site: Site::start(&home, "s", Authentication::OAuth), home }
    }

    fn of(version: impl std::fmt::Display) -> Self {
        let world = Self::new();
        world.site.state().generation = 1;
        world.copy(&sample(version), &world.home.path(""), |[own, blank]| [blank, own]);
        world
    }

    /// Copies files with each of this machine's names and its blank turned into the other.
    fn copy(&self, from: &Path, to: &Path, order: fn([String; 2]) -> [String; 2]) {
        let hash = |folder: &str| Digest::of(self.home.path(folder).to_str().unwrap()).hex();
        let names = [
            (self.home.path("").to_str().unwrap().trim_end_matches('/').to_owned(), "@HOME@"),
            (programs().to_str().unwrap().to_owned(), "@BIN@"),
            (self.site.url(""), "@SITE@"),
            (Digest::of(self.site.url("/mcp")).hex()[..32].to_owned(), "@URL@"),
            (hash("work"), "@WORK@"),
            (hash(".claude/skills/docs"), "@INSTALLED@"),
            (hash("out/docs"), "@EXPORTED@"),
            (hash(".pi/agent/skills/tides-pi"), "@IN_PI@"),
        ];
        let names = names.map(|(own, blank)| order([own, blank.to_owned()]));
        let fill = |text: &str| names.iter().fold(text.to_owned(), |text, [old, new]| text.replace(old, new));
        for file in files_under(from) {
            let copy = to.join(fill(file.strip_prefix(from).unwrap().to_str().unwrap()));
            fs::create_dir_all(copy.parent().unwrap()).and_then(|()| fs::copy(&file, &copy)).unwrap();
            if let Ok(text) = fs::read_to_string(&file) {
                fs::write(copy, fill(&text)).unwrap();
            }
        }
    }

    fn run_in(&self, folder: &str, line: &str) -> Output {
        let path = std::env::join_paths([programs(), "/usr/bin".into(), "/bin".into()]).unwrap();
        let mut command = self.home.command("skillway", &line.split(' ').collect::<Vec<_>>());
        self.home.finish(command.current_dir(self.home.path(folder)).env("PATH", path).env("TIDE_TOKEN", "tide"))
    }

    #[track_caller]
    fn ok(&self, line: &str) -> Output {
        let output = self.run_in("", line);
        assert_eq!(output.code, 0, "{line}: {output}");
        output
    }
}

#[test]
#[ignore = "writes the sample of a new version: SKILLWAY_FORMAT=2 cargo test a_sample -- --ignored"]
fn a_sample_is_written() {
    let world = World::new();
    let to = sample(std::env::var("SKILLWAY_FORMAT").unwrap());
    assert!(!to.exists(), "a sample is never changed");
    let home = &world.home;
    // A command that named this home would be another server in the next.
    let entry = |name| json!({"command": "sh", "args": ["-c", format!("exec scripted-server $HOME/{name}.json")]});
    home.write("docs-entry.json", json!({"mcpServers": {"docs": entry("docs")}}).to_string());
    home.write(".cursor/mcp.json", json!({"mcpServers": {"notes": entry("notes"), "kept": entry("kept")}}).to_string());
    home.skill("mine/recipes", "Finds recipes.", "Cook.").skill("work/own/deploy", "Deploys.", "Push.");
    home.write("work/skillway.toml", "[skills.own]\npath = 'own'\n");
    for line in [
        "import docs-entry.json",
        &format!("add s {}", world.site.url("/mcp")),
        "add mine mine",
        "workspace add review --include docs --deny docs.crash",
        "trust work",
        "approve docs:pdf --yes",
        "install docs --agent claude-code",
        "export docs --to out",
        "call docs count",
        "stop",
        "audit agent new codex",
        "setup --yes --keep kept",
    ] {
        world.ok(line);
    }
    home.write("secret", world.ok("token create ada --workspace review").stdout.trim());
    crate::remote::log_in(home, true);
    for file in files_under(&home.path("")) {
        let name = file.strip_prefix(home.path("")).unwrap().to_str().unwrap();
        let is_the_worlds = !name.contains('/') && !name.starts_with("config") && name != "secret";
        if is_the_worlds
            || name.ends_with(".lock")
            || ["state/daemon", "state/logs"].iter().any(|own| name.starts_with(own))
        {
            fs::remove_file(&file).unwrap();
        }
    }
    world.copy(&home.path(""), &to, |pair| pair);
}

#[test]
fn all_that_version_1_stored_opens_whole() {
    ["1", "1-released"].into_iter().for_each(opens_whole);
}

fn opens_whole(sample: &str) {
    let world = World::of(sample);
    let home = &world.home;
    let listed = world.run_in("work", "list --json").json();
    assert_eq!(each(&listed["skills"], "name"), ["deploy", "docs", "docs:pdf", "notes", "recipes", "s"]);
    assert_eq!((&listed["skills"][1]["indexed"], &listed["skills"][2]["approval"]), (&json!(true), &json!("approved")));
    assert_eq!((&listed["problems"], home.times("docs", "start")), (&json!([]), 0));
    assert_eq!(each(&world.ok("log --json").json()["calls"], "tool"), ["count"]);
    assert!(world.ok("show docs:pdf more.md").stdout.contains("Use ink."));
    assert_eq!(world.ok("call s count").stdout, "1\n");
    assert_eq!(world.run_in("", "audit agent report codex --json").json()["agent"], "codex");
    assert!(!world.run_in("", "doctor").stdout.contains("`kept`"));

    let gateway = listening(home, &[]);
    let mut client = Client::at(gateway.url("/workspaces/review/mcp"), &home.read("secret"), Era::Modern);
    assert!(text(&client.call("docs", "crash", json!({}))).contains("has no tool `crash`"));

    let mut script = std::process::Command::new("sh");
    script.args([".claude/skills/docs/scripts/call", "count"]).current_dir(home.path("")).env_clear();
    script.envs(home.variables()).env("PATH", programs().join("").to_str().unwrap().to_owned() + ":/usr/bin:/bin");
    assert_eq!(home.finish(&mut script).stdout, "1\n");
    let installed = world.run_in("work", "installed --json").json();
    assert!(matches!(each(&installed["skills"], "state")[..], ["current" | "outdated"]), "{installed}");
    // A folder that is not known to be ours would be refused.
    assert_eq!(world.ok("export docs --to out --full-docs --json").json()["skills"][0]["outcome"], "updated");
    world.ok("uninstall docs");
    world.ok("setup --undo");
    let servers = parsed(home, ".cursor/mcp.json")["mcpServers"].take();
    assert_eq!(servers.as_object().unwrap().keys().collect::<Vec<_>>(), ["notes", "kept"]);
}

#[test]
fn a_login_of_version_1_that_two_entries_could_own_goes_to_neither() {
    let world = World::of(1);
    world.home.configure(&format!("[servers.other]\nurl = '{}'\nenabled = false", world.site.url("/mcp")));
    assert!(world.run_in("", "call s count").stderr.contains("skillway login"));
    world.ok("remove other");
    assert!(world.run_in("", "call s count").stderr.contains("skillway login"));
}

#[test]
fn a_backup_of_version_1_that_is_cut_short_is_not_restored() {
    for length in [0, 40] {
        let world = World::of(1);
        let mut files = files_under(&world.home.path("state/setup")).into_iter();
        let backup = files.find(|file| file.to_str().unwrap().ends_with("before-mcp.json")).unwrap();
        fs::File::options().write(true).open(backup).unwrap().set_len(length).unwrap();
        let current = world.home.read(".cursor/mcp.json");
        assert!(world.run_in("", "setup --undo").stderr.contains("is damaged"));
        assert_eq!(world.home.read(".cursor/mcp.json"), current);
    }
}

#[test]
fn the_entries_that_the_setup_of_version_1_wrote_keep_working() {
    let World { home, .. } = &World::of("1-agents");
    let mut claude = as_agent(home, "", &parsed(home, ".claude.json")["mcpServers"]["skillway"], &[]);
    assert_eq!(text(&claude.call("notes", "count", json!({}))), "1");
    let mut codex = as_agent(home, "", &parsed(home, ".codex/config.toml")["mcp_servers"]["skillway"], &[]);
    assert_eq!(text(&codex.call("db", "count", json!({}))), "1");
}

#[test]
fn doctor_names_what_the_setup_of_version_1_lost_and_setup_gives_it_back() {
    let world = World::of("1-agents");
    let home = &world.home;
    let first_files = ["1-before-.claude.json", "2-before-config.toml", "3-before-settings.json", "4-before-mcp.json"];
    let first_files = first_files.map(|name| home.read(&format!("state/setup/0001-2026-12-29/{name}")));
    let warnings = || {
        let report = world.ok("doctor").stdout;
        report.lines().filter(|line| line.starts_with("warning")).collect::<Vec<_>>().join("\n")
    };
    insta::assert_snapshot!(warnings());

    world.ok("setup --yes");
    assert_eq!(warnings(), "");
    let claude = parsed(home, ".claude.json")["mcpServers"].take();
    assert_eq!(claude.as_object().unwrap().keys().collect::<Vec<_>>(), ["db", "notes"]);
    assert_eq!(claude["notes"]["timeout"], 3000);
    assert_eq!(as_agent(home, "", &claude["db"], &[]).all("tools/list", "tools").len(), 10);
    assert_eq!(parsed(home, ".codex/config.toml")["mcp_servers"]["db"]["enabled_tools"], json!(["echo", "count"]));
    assert!(!home.path(".pi/agent/skills/tides-pi").exists());

    world.ok("setup --undo");
    let files = [".claude.json", ".codex/config.toml", ".gemini/settings.json", ".pi/agent/mcp.json"];
    assert_eq!(files.map(|file| home.read(file)), first_files);
}

#[test]
fn a_file_of_a_later_version_is_named_and_left_as_it_is() {
    let cases: [(&str, &[&str]); 11] = [
        ("config.toml", &["list", "remove docs"]),
        ("config.tokens.json", &["token list", "token create bob", "token revoke ada"]),
        ("state/trust/", &["trust work", "trust --revoke work"]),
        ("state/approvals/", &["approve docs:pdf --yes", "revoke docs:pdf"]),
        ("state/logins/", &["call s count", "logout s"]),
        ("docs/.skillway-install.json", &["installed", "install docs --agent claude-code", "uninstall docs"]),
        (
            "state/installs/",
            &["export docs --to out --full-docs", "install docs --agent claude-code", "uninstall docs"],
        ),
        ("journal.json", &["setup --undo"]),
        ("seen.json", &["doctor", "setup --yes"]),
        ("run.json", &["audit agent report codex", "audit agent new codex"]),
        ("calls.sqlite", &["log"]),
    ];
    for (part, lines) in cases {
        let world = World::of(1);
        let mut files = files_under(&world.home.path(""));
        files.retain(|file| file.to_str().unwrap().contains(part) && !file.to_str().unwrap().contains("-config."));
        for file in &files {
            match file.extension().unwrap().to_str().unwrap() {
                "sqlite" => rusqlite::Connection::open(file).unwrap().pragma_update(None, "user_version", 99).unwrap(),
                "toml" => fs::write(file, "version = 99\n").unwrap(),
                _ => fs::write(file, r#"{"version": 99, "shape": "new"}"#).unwrap(),
            }
        }
        files.push(world.home.path(".cursor/mcp.json"));
        let contents = || files.iter().map(|file| fs::read(file).ok()).collect::<Vec<_>>();
        let before = contents();
        for line in lines {
            let output = world.run_in("", line);
            assert!(output.to_string().contains("; upgrade "), "{part}, {line}: {output}");
            assert!(contents() == before, "{part}, {line}");
        }
    }
}
