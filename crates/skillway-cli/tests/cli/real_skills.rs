//! Skills as repositories really hold them, and as they refer to each other.

use serde_json::json;
use skillway_testkit::{Home, text};

use crate::{ok, serve, skill_md};

#[cfg(unix)]
#[test]
fn a_repositorys_skill_keeps_its_dotfiles_and_links_and_what_is_missing_is_named() {
    for format in ["sha1", "sha256"] {
        let home = Home::default();
        let git = |line: &str| {
            let mut git = std::process::Command::new("git");
            git.args(["-c", "user.name=t", "-c", "user.email=t@example.com"]).args(line.split(' '));
            git.current_dir(home.path("repo"))
                .env_clear()
                .envs(home.variables())
                .output()
                .map(|output| assert!(output.status.success(), "{output:?}"))
        };
        let pointer = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 9\n", "a".repeat(64));
        home.skill("repo/skills/tides", "Lists tides.", "")
            .write("repo/skills/tides/.npmrc", "")
            .write("repo/skills/tides/chart.png", pointer);
        home.write("repo/docs/tables.md", "Tables.").write("repo/LICENSE", "Free.").write("repo/unrelated.md", "");
        home.link("repo/skills/tides/docs", "../../docs").link("repo/docs/terms", "../LICENSE");
        home.link("repo/skills/tides/loop", "..")
            .link("repo/skills/tides/gone", "nothing")
            .link("repo/skills/again", "tides");
        if git(&format!("init --object-format={format}")).is_err() {
            return crate::announce("SKIPPED: a source from a repository needs git");
        }
        let submodule = format!(
            "update-index --add --cacheinfo 160000,{},skills/vendor",
            "1".repeat(if format == "sha1" { 40 } else { 64 })
        );
        for line in ["add .", &submodule, "commit -m x"] {
            git(line).unwrap();
        }
        ok(&home, "add far repo --subdir skills");
        // The second time, the copy is not fetched again.
        for _ in 0..2 {
            let listed = ok(&home, "list --json").json();
            assert_eq!(crate::each(&listed["skills"], "name"), ["tides"]);
            assert_eq!(listed["skills"][0]["files"], json!([".npmrc", "SKILL.md", "docs/tables.md", "docs/terms"]));
            let problems = listed["problems"].to_string();
            for missing in [
                "`vendor` is left out: it is a submodule",
                "`tides/chart.png` is left out: it is in Git LFS",
                "`tides/loop`",
                "`tides/gone`",
            ] {
                assert!(problems.contains(missing), "{missing}: {problems}");
            }
        }
    }
}

#[test]
fn a_local_skill_keeps_harmless_dotfiles_and_install_names_the_others() {
    let home = Home::default();
    home.skill("mine/tides", "Lists tides.", "").configure("[skills.mine]\npath = 'mine'");
    for file in [".env.example", "setup/.zshrc", ".env.local", "keys/id_rsa", ".git/config"] {
        home.write(format!("mine/tides/{file}"), "x");
    }
    let installed = ok(&home, "install tides --agent claude-code");
    assert!(installed.stderr.replace('\\', "/").contains(": .env.local, .git, keys/id_rsa"), "{installed}");
    let is_there = |file: &str| home.path(format!(".claude/skills/tides/{file}")).exists();
    assert_eq!([".env.example", "setup/.zshrc", ".env.local", "keys"].map(is_there), [true, true, false, false]);
    assert!(ok(&home, "install tides --agent claude-code").stdout.contains("unchanged"));
}

#[test]
fn a_comment_above_the_frontmatter_is_moved_below_it() {
    for comment in ["<!-- Generated.\nDo not edit. -->", "# SPDX-License-Identifier: MIT"] {
        let home = Home::default();
        home.write("tides/SKILL.md", format!("{comment}\n{}", skill_md("tides", "Body.")));
        let served =
            text(&serve(&home, &["tides"]).tool("read_skill_file", json!({"skill": "tides", "path": "SKILL.md"})));
        assert_eq!(served, skill_md("tides", &format!("{comment}\n\nBody.")));
    }
}

#[test]
fn a_path_leads_to_another_skill_only_if_the_caller_may_read_that() {
    let home = Home::default();
    home.skill("mine/tides", "Lists tides.", "Run ${CLAUDE_SKILL_DIR}/a.md").skill("mine/charts", "Draws.", "").skill(
        "other/moon",
        "Shines.",
        "",
    );
    for skill in ["mine/tides", "mine/charts", "other/moon"] {
        home.write(format!("{skill}/a.md"), skill);
    }
    home.write("mine/notes.md", "mine/notes");
    home.configure(
        "[skills.mine]\npath = 'mine'\n[skills.other]\npath = 'other'\n[workspaces.few]\ninclude = ['tides']",
    );
    let read = |args: &[&str], path: &str| {
        text(&serve(&home, args).tool("read_skill_file", json!({"skill": "tides", "path": path})))
    };
    assert_eq!(read(&[], "../charts/a.md"), "mine/charts");
    assert_eq!(read(&[], "../moon/a.md"), "other/moon");
    assert_eq!(read(&[], "${CLAUDE_SKILL_DIR}/a.md"), "mine/tides");
    for (args, path) in
        [(&["--workspace", "few"][..], "../charts/a.md"), (&[], "../notes.md"), (&[], "../charts/../notes.md")]
    {
        assert!(read(args, path).contains("is not a path inside a skill"), "{path}");
    }
    let activated = text(&serve(&home, &[]).tool("activate_skill", json!({"name": "tides"})));
    assert!(
        home.anonymise(&activated)
            .replace('\\', "/")
            .ends_with("${CLAUDE_SKILL_DIR} is not set; it stands for ~/mine/tides"),
        "{activated}"
    );
}
