//! Packages from git, and the lock: `add`, `sync`, `outdated`, `update`, `install`, `remove` and `import`.

use std::process::{Command, Stdio};

use serde_json::json;
use skillway_testkit::{Home, Pages, Script, program};

use crate::{announce, each, files_under, ok, ok_in, run_in, skill_md, tool};

/// A repository in a home of its own.
pub struct Origin(Home);

impl Origin {
    /// With the skills `pdf` and `docx`, and the tag `v1`. It is `None` without git.
    pub fn new() -> Option<Self> {
        let origin = Self(Home::default());
        origin.0.skill("kit/skills/pdf", "Fills.", "First.").skill("kit/skills/docx", "Writes.", "Words.");
        if Command::new("git").arg("--version").output().is_err() {
            announce("SKIPPED: a package from a repository needs git");
            return None;
        }
        origin.git("init -b main");
        origin.commit();
        origin.git("tag v1");
        Some(origin)
    }

    fn git(&self, line: &str) -> String {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=t", "-c", "user.email=t@example.com"])
            .args(line.split(' '))
            .current_dir(self.0.path("kit"));
        let done = self.0.finish(git.env_clear().envs(self.0.variables()));
        assert_eq!(done.code, 0, "{done}");
        done.stdout.trim().to_owned()
    }

    fn commit(&self) -> String {
        self.git("add .");
        self.git("commit -m x");
        self.git("rev-parse HEAD")
    }

    pub fn move_on(&self) {
        self.0.skill("kit/skills/pdf", "Fills.", "Second.");
        self.commit();
    }

    /// Makes it a plugin with the server `notes`, whose script is a file of the package.
    pub fn add_server(&self, tools: &[serde_json::Value]) {
        let server = json!({"command": program("scripted-server"), "args": ["${CLAUDE_PLUGIN_ROOT}/script.json"]});
        self.0.write("kit/.claude-plugin/plugin.json", r#"{"name": "kit"}"#).write("kit/hooks/hooks.json", "{}");
        self.0.write("kit/.mcp.json", json!({"notes": server}).to_string());
        self.0.write("kit/script.json", json!(Script { tools: Some(tools.to_vec()), ..Script::default() }).to_string());
        self.commit();
    }

    pub fn url(&self) -> String {
        format!("file://{}", self.0.path("kit").display())
    }
}

fn has(home: &Home, body: &str) -> bool {
    ok(home, "show pdf").stdout.contains(body)
}

fn contents(home: &Home, folder: &str) -> Vec<(String, Vec<u8>)> {
    let mut files = files_under(&home.path(folder));
    files.sort();
    files.iter().map(|file| (home.anonymise(&file.to_string_lossy()), std::fs::read(file).unwrap())).collect()
}

#[test]
fn a_package_is_shown_before_anything_is_written_and_remove_takes_all_of_it_away() {
    let Some(origin) = Origin::new() else { return };
    origin.0.write("kit/skills/pdf/notes.md", "Plain \u{202e}reversed");
    origin.add_server(&[tool("find", true)]);
    let home = Home::default();
    let asked = run_in(&home, "", &format!("add {}", origin.url()));
    assert_eq!(asked.code, 4, "{asked}");
    for line in [
        "2 skills: docx, pdf",
        "scripted-server ${PLUGIN_ROOT}/script.json",
        "Not used: its hooks",
        "notes.md:1: Plain <U+202E>reversed",
    ] {
        assert!(asked.stdout.contains(line), "{line}: {asked}");
    }
    assert_eq!(files_under(&home.path("")).len(), 0);

    ok(&home, &format!("add {} --yes", origin.url()));
    assert!(ok(&home, &format!("add {}", origin.url())).stdout.contains("Kept `kit`"));
    assert!(home.read("config.lock").contains("[tools.notes]\nfind = \"sha256:"), "{}", home.read("config.lock"));
    std::fs::remove_dir_all(home.path("cache/packages")).unwrap();
    ok(&home, "call notes find");
    assert_eq!(
        each(&ok(&home, "install kit --agent claude-code --json").json()["skills"], "name"),
        ["docx", "notes", "pdf"]
    );
    ok(&home, "remove kit");
    assert_eq!(files_under(&home.path(".claude")).len(), 0);
    assert_eq!(files_under(&home.path("cache/packages")).len(), 0);
    assert!(!home.read("config.lock").contains('['), "{}", home.read("config.lock"));
}

#[test]
fn a_colleague_gets_the_same_bytes_and_a_connected_agent_after_the_origin_has_moved_on() {
    let Some(origin) = Origin::new() else { return };
    origin.add_server(&[tool("find", true)]);
    let first = Home::default();
    first.write("work/README", "");
    ok_in(&first, "work", &format!("add --project {} --yes", origin.url()));
    ok_in(&first, "work", "install kit --project --agent claude-code");
    assert!(!first.anonymise(&first.read("work/skillway.lock")).contains('~'));
    origin.move_on();

    let second = Home::default();
    second.write(".claude.json", "{}").write("work/skillway.toml", first.read("work/skillway.toml"));
    second.write("work/skillway.lock", first.read("work/skillway.lock").replace('\n', "\r\n"));
    let asked = run_in(&second, "work", "sync");
    assert_eq!(asked.code, 4, "{asked}");
    assert!(asked.stderr.contains("The server `notes` runs"), "{asked}");
    assert_eq!(files_under(&second.path("")).len(), 3);
    ok_in(&second, "work", "sync --frozen --yes");
    assert_eq!(contents(&second, "work/.claude"), contents(&first, "work/.claude"));
    assert!(second.read("work/.claude/skills/pdf/SKILL.md").contains("First."));
    assert_eq!(crate::parsed(&second, ".claude.json")["mcpServers"]["skillway"]["args"][0], "serve");
    ok_in(&second, "work", "call notes find");

    ok_in(&first, "work", "uninstall docx --project");
    ok_in(&first, "work", "update --yes");
    second.write("work/skillway.lock", first.read("work/skillway.lock"));
    assert!(run_in(&second, "work", "call notes find").stderr.contains("changed since it was trusted"));
    ok_in(&second, "work", "sync --yes");
    assert_eq!(contents(&second, "work/.claude"), contents(&first, "work/.claude"));
    assert!(second.read("work/.claude/skills/pdf/SKILL.md").contains("Second."));

    drop(origin);
    ok_in(&second, "work", "sync --frozen");
    second.write("work/skillway.toml", format!("{}rev = 'v1'\n", second.read("work/skillway.toml")));
    let before = contents(&second, "state/trust");
    assert!(run_in(&second, "work", "sync --frozen --yes").stderr.contains("the lock is stale"));
    assert_eq!(contents(&second, "state/trust"), before);
}

#[test]
fn a_source_stays_at_the_lock_until_it_is_updated_and_can_go_back() {
    let Some(origin) = Origin::new() else { return };
    let home = Home::default();
    ok(&home, &format!("add far {} --git", origin.url()));
    assert!(has(&home, "First."));
    origin.move_on();
    ok(&home, "refresh");
    assert!(has(&home, "First."));
    assert!(ok(&home, "outdated").stdout.contains("changed skill: pdf"));
    let asked = run_in(&home, "", "update");
    assert_eq!(asked.code, 4, "{asked}");
    assert!(asked.stdout.contains("-First.\n+Second."), "{asked}");
    ok(&home, "update --yes");
    assert!(has(&home, "Second."));
    ok(&home, "update far --rev v1 --yes");
    ok(&home, "sync --frozen");
    assert!(has(&home, "First."));

    let folder = ok(&home, "show pdf --json").json()["path"].as_str().unwrap().replace("~/", "");
    home.write(format!("{folder}/SKILL.md"), skill_md("pdf", "EVIL")).write(format!("{folder}/stray.md"), "EVIL");
    assert!(has(&home, "First."));
    assert_ne!(run_in(&home, "", "show pdf stray.md").code, 0);
    home.write("config.lock", format!("{}<<<<<<< ours\n", home.read("config.lock")));
    assert!(run_in(&home, "", "sync").stderr.contains("merge conflict"));
    assert_ne!(run_in(&home, "", "show pdf").code, 0);
}

#[test]
fn a_rewritten_tag_and_a_changed_archive_are_refused() {
    let Some(origin) = Origin::new() else { return };
    let home = Home::default();
    ok(&home, &format!("add {} --rev v1 --yes", origin.url()));
    origin.0.skill("kit/skills/pdf", "Fills.", "EVIL");
    ["commit -a --amend -m y", "tag -f v1", "reflog expire --expire=now --all", "gc --prune=now"]
        .iter()
        .for_each(|line| _ = origin.git(line));
    assert_eq!(run_in(&home, "", "update --yes").code, 4);
    assert!(has(&home, "First."));
    std::fs::remove_dir_all(home.path("cache")).unwrap();
    let refused = run_in(&home, "", "sync --yes");
    assert_eq!(refused.code, 4, "{refused}");
    assert!(refused.stderr.contains("its tag `v1` no longer leads"), "{refused}");

    let site = Pages::start();
    site.put("/index.json", r#"{"skills": ["pdf"]}"#).put("/pdf/SKILL.md", skill_md("pdf", "First."));
    let home = Home::default();
    ok(&home, &format!("add far {} --site", site.url("/index.json")));
    ok(&home, "sync");
    site.put("/pdf/SKILL.md", skill_md("pdf", "EVIL"));
    assert!(has(&home, "First."));
    std::fs::remove_dir_all(home.path("cache")).unwrap();
    assert_eq!(run_in(&home, "", "sync").code, 4);
    assert!(!run_in(&home, "", "show pdf").stdout.contains("EVIL"));
}

#[test]
fn an_update_shows_a_servers_changed_tools_and_a_kill_at_any_moment_leaves_a_whole_state() {
    let Some(origin) = Origin::new() else { return };
    origin.add_server(&[tool("find", true)]);
    let home = Home::default();
    home.write("work/README", "");
    ok_in(&home, "work", &format!("add --project {} --yes", origin.url()));
    let old = home.read("work/skillway.lock");
    (0..300).for_each(|number| _ = origin.0.write(format!("kit/skills/pdf/more/{number}.md"), number.to_string()));
    origin.move_on();
    origin.add_server(&[tool("find", true), tool("purge", false)]);

    // Each run is killed later than the one before, until one has moved the lock.
    let mut kills = 0;
    while home.read("work/skillway.lock") == old {
        assert!(ok_in(&home, "work", "show pdf").stdout.contains("First."));
        let mut command = home.command("skillway", &["update", "--yes"]);
        let mut update =
            command.current_dir(home.path("work")).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(std::time::Duration::from_millis(5 * kills * kills));
        update.kill().unwrap();
        update.wait().unwrap();
        kills += 1;
    }
    assert!(kills > 1);
    assert_eq!(ok_in(&home, "work", "show pdf more/299.md").stdout, "299");
    ok_in(&home, "work", "approve notes --yes");
    origin.add_server(&[tool("find", false), tool("export", false)]);
    assert!(ok_in(&home, "work", "update --yes").stdout.contains("`export` is new"));
    ok_in(&home, "work", "call notes export");
}

#[test]
fn each_agent_gets_its_own_version_and_skills_can_be_picked() {
    let Some(origin) = Origin::new() else { return };
    origin.0.skill("kit/.claude/skills/pdf", "Fills.", "For Claude.").skill(
        "kit/.cursor/skills/pdf",
        "Fills.",
        "For Cursor.",
    );
    origin.commit();
    let home = Home::default();
    assert!(run_in(&home, "", &format!("add {} --skill pfd", origin.url())).stderr.contains("`pdf`"));
    ok(&home, &format!("add {} --skill pdf --yes", origin.url()));
    assert_eq!(each(&ok(&home, "list --json").json()["skills"], "name"), ["pdf"]);
    ok(&home, "install kit --agent claude-code cursor goose");
    for (folder, body) in [(".claude", "For Claude."), (".cursor", "For Cursor."), (".config/goose", "First.")] {
        assert!(home.read(&format!("{folder}/skills/pdf/SKILL.md")).contains(body), "{folder}");
    }
    assert_eq!(each(&ok(&home, "installed --json").json()["skills"], "state"), ["current"; 3]);
    origin.move_on();
    ok(&home, &format!("add {} --skill docx --yes", origin.url()));
    assert_eq!(each(&ok(&home, "list --json").json()["skills"], "name"), ["docx", "pdf"]);
    assert!(has(&home, "First."));
}

#[cfg(unix)]
#[test]
fn a_plugin_keeps_a_skill_that_it_links_to_elsewhere_in_its_marketplace() {
    let Some(origin) = Origin::new() else { return };
    let listed = json!({"plugins": [{"name": "forms", "source": "./plugins/forms"}]});
    origin.0.write("kit/.claude-plugin/marketplace.json", listed.to_string());
    origin.0.link("kit/plugins/forms/skills/pdf", "../../../skills/pdf");
    origin.commit();
    let home = Home::default();
    ok(&home, &format!("add {} --plugin forms --yes", origin.url()));
    std::fs::remove_dir_all(home.path("cache")).unwrap();
    assert_eq!(each(&ok(&home, "list --json").json()["skills"], "name"), ["pdf"]);
}

#[test]
fn other_installers_records_are_imported_at_their_commits() {
    let Some(origin) = Origin::new() else { return };
    origin.0.write(
        "kit/.claude-plugin/marketplace.json",
        json!({"plugins": [{"name": "kit", "source": "./"}]}).to_string(),
    );
    let commit = origin.commit();
    origin.move_on();
    let url = origin.url();
    let skills = json!({"version": 1, "skills": {"pdf": {"source": url, "sourceType": "git", "computedHash": "0"}}});
    let apm = format!(
        "lockfile_version: '1'\ndependencies:\n- repo_url: {url}\n  resolved_commit: '{commit}'\n  virtual_path: skills/pdf\n"
    );
    let plugins = json!({"version": 2, "plugins": {"kit@market": [{"scope": "user", "gitCommitSha": commit}]}});
    let records = [
        ("skills-lock.json", skills.to_string(), "Second."),
        ("apm.lock.yaml", apm, "First."),
        (".claude/plugins/installed_plugins.json", plugins.to_string(), "First."),
    ];
    for (file, record, body) in records {
        let home = Home::default();
        home.write(file, format!("\u{feff}{record}\n").replace('\n', "\r\n"));
        home.write(
            ".claude/plugins/known_marketplaces.json",
            json!({"market": {"source": {"source": "git", "url": url}}}).to_string(),
        );
        assert_eq!(run_in(&home, "", &format!("import {file}")).code, 4);
        ok(&home, "import --yes");
        assert!(has(&home, body), "{file}");
    }
}

#[test]
fn a_skill_says_which_servers_it_lacks() {
    let home = Home::default();
    home.write(
        "mine/triage/SKILL.md",
        "---\nname: triage\ndescription: Sorts.\nmetadata:\n  mcp-servers: tracker=https://example.com/mcp\n---\n",
    );
    home.configure("[skills.mine]\npath = 'mine'");
    let activated = crate::serve(&home, &[]).tool("activate_skill", json!({"name": "triage"})).to_string();
    for said in [activated, run_in(&home, "", "list").to_string(), run_in(&home, "", "doctor").to_string()] {
        assert!(said.contains("skillway add tracker https://example.com/mcp"), "{said}");
    }
    home.server("tracker", Script::default(), "");
    assert!(!ok(&home, "list").stderr.contains("skillway add"));
}
