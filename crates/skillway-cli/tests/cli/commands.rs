//! `list`, `show`, `search`, `new` and `refresh`, as a person sees them.

use insta::assert_snapshot;
use serde_json::json;
use skillway_testkit::{Home, Script};

use crate::each;

fn furnished() -> Home {
    let home = Home::default();
    home.skill(
        "skills/tide-table",
        "Lists high and low tides for a harbour. Use when planning a boat trip.",
        "Ask for the harbour.",
    );
    home.skill("skills/bread", "Scales a recipe to a number of loaves.", "")
        .write("skills/bread/data/flour.bin", [0, 255, 10]);
    home.skill("skills/shelves", "整理书架并按主题分类。", "").write("skills/broken/SKILL.md", "No frontmatter.");
    home.configure("[skills.mine]\npath = 'skills'").server("Tool Box", Script::default(), "");
    home
}

#[test]
fn a_list_shows_skills_and_problems_and_starts_nothing() {
    let home = furnished();
    assert_snapshot!(home.run(&["list"]));
    assert_eq!(home.times("Tool Box", "start"), 0);
    assert_eq!(home.run(&["serve", "--check"]).code, 1);
}

#[test]
fn show_prints_a_skill_a_tool_a_folder_or_a_files_very_bytes() {
    let home = furnished();
    assert_snapshot!("show_server", home.run(&["show", "tool-box"]));
    assert_snapshot!("show_tool", home.run(&["show", "tool-box", "echo"]));
    assert_eq!(
        home.run(&["show", "tool-box", "echo", "--json"]).json()["tool"]["inputSchema"]["required"],
        json!(["message"])
    );
    assert_eq!(home.run(&["show", "bread", "."]).stdout, "SKILL.md\ndata/\n");
    assert_eq!(home.run(&["show", "bread", "data/flour.bin"]).bytes, [0, 255, 10]);
}

#[test]
fn a_wrong_name_is_suggested_and_not_corrected() {
    let home = furnished();
    assert_snapshot!(home.run(&["show", "tide-tabel"]), @"
    --- stderr
    error: There is no skill `tide-tabel`. Did you mean `tide-table`?
    --- exit 2
    ");
    assert!(home.run(&["show", "tool-box", "ecko"]).stderr.contains("Did you mean `echo`?"));
    assert_eq!((home.run(&["refresh", "toolbox"]).code, home.run(&["refresh", "bread"]).code), (2, 2));
}

#[test]
fn asking_for_what_was_skipped_gives_the_reason() {
    let home = furnished();
    home.configure("[servers.bad]\ncommand = 3");
    assert!(home.run(&["show", "broken"]).stderr.contains("SKILL.md:1: skipped: there is no frontmatter"));
    assert!(home.run(&["refresh", "bad"]).stderr.contains("`servers.bad.command` must be"));
    assert_eq!((home.run(&["refresh"]).code, home.run(&["refresh", "tool-box"]).code), (2, 0));
}

#[test]
fn search_stems_splits_identifiers_and_covers_skills_and_tools() {
    let home = furnished();
    let best = |query: &str| {
        let found = home.run(&["search", "--json", "--limit", "1", query]).json();
        each(&found["results"], "skill")
            .into_iter()
            .zip(each(&found["results"], "tool"))
            .map(|(skill, tool)| format!("{skill} {tool}"))
            .collect::<String>()
    };
    assert_eq!(best("listing the tide"), "tide-table null");
    assert_eq!(best("scaled recipes"), "bread null");
    assert_eq!(best("raiseCounter"), "tool-box count");
    assert_eq!(best("tool-box.env"), "tool-box env");
    assert_eq!(best("书架"), "shelves null");
    assert_eq!(best("zebra"), "");
    assert_snapshot!(home.run(&["search", "return", "arguments", "--limit", "2"]));
}

#[test]
fn a_new_skill_passes_a_strict_check_and_overwrites_nothing() {
    let home = Home::default();
    assert_eq!(home.run(&["new", "tides", "--description", "Use when: #1 --- 'sailing'"]).code, 0);
    assert_eq!(home.run(&["check", "--strict", "tides"]).code, 0);
    assert_eq!(home.run(&["list", "--json", "tides"]).json()["skills"][0]["description"], "Use when: #1 --- 'sailing'");
    assert_eq!(home.run(&["new", "tides"]).code, 2);
    let refused = home.run(&["new", "../Tide Table"]);
    assert!(refused.code == 2, "{refused}");
    assert!(refused.stderr.contains("such as `tide-table`"), "{refused}");
}

#[test]
fn a_skills_text_cannot_drive_the_terminal() {
    let home = Home::default();
    home.skill("s", r#""Red \e[31m \x9b2J text""#, "")
        .write("s/notes/SKILL.md", "---\nname: \"\\e]0;x\"\ndescription: x\nk\u{202e}: 1\n---\n");
    for args in [&["list", "s"][..], &["list", "--json", "s"], &["check", "s"], &["check", "--format", "github", "s"]] {
        let output = home.run(args).to_string();
        assert!(!output.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{output:?}");
    }
}

#[test]
fn refresh_reports_each_server_and_leaves_none_running() {
    let home = furnished();
    home.configure("[servers.absent]\ncommand = 'no-such-program'");
    let refreshed = home.run(&["refresh"]);
    assert_eq!((refreshed.code, &*refreshed.stdout), (3, "Tool Box: 10 tools\n"));
    assert!(refreshed.stderr.contains("the command `no-such-program` was not found"), "{refreshed}");
    assert!(refreshed.stderr.contains("PATH was: "), "{refreshed}");
    assert!(!home.is_running("Tool Box"));
    assert_eq!(
        home.run(&["refresh", "Tool Box", "--json"]).json()["servers"],
        json!([{"name": "Tool Box", "tools": 10, "skills": 0, "error": null}])
    );
    assert_eq!(home.times("Tool Box", "start"), 2);
}

#[test]
fn each_commands_help_opens_with_its_own_summary() {
    let home = Home::default();
    let help = home.run(&["--help"]).stdout;
    let listed = help.lines().take_while(|line| *line != "Options:").filter(|line| line.starts_with("  "));
    let commands: Vec<_> = listed.filter_map(|line| line.trim().split_once(' ')).collect();
    assert!(commands.len() > 20);
    for (name, summary) in commands.into_iter().filter(|(name, _)| *name != "help") {
        assert_eq!(home.run(&[name, "--help"]).stdout.lines().next(), Some(summary.trim()));
    }
}

#[test]
fn completions_know_the_options_of_inner_commands() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = crate::ok(&Home::default(), &format!("completions {shell}")).stdout;
        assert!(script.contains("allow-anyone"), "{shell}");
        assert!(script.contains("expires"), "{shell}");
    }
}

#[test]
#[cfg(unix)]
fn the_commands_of_the_section_on_publishing_work_as_they_are_shown() {
    let home = Home::default();
    let (_, page) = include_str!("../../../../docs/published.md").split_once("## Publishing your own").unwrap();
    let path = format!("{}:/usr/bin:/bin", skillway_testkit::program("skillway").parent().unwrap().display());
    let blocks = page.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
    for block in blocks {
        if block.contains("refresh") {
            home.skill("tides", "Lists tides.", "The second edition.");
        }
        let mut shell = std::process::Command::new("sh");
        shell.args(["-ec", block]).current_dir(home.path("")).env_clear().envs(home.variables()).env("PATH", &path);
        let output = home.finish(&mut shell);
        assert_eq!(output.code, 0, "{block}{output}");
    }
    assert!(home.read(".claude/skills/tides/SKILL.md").contains("The second edition."));
}

#[test]
fn show_takes_a_tool_as_a_search_prints_it() {
    let home = crate::with_server(Default::default(), "");
    assert_eq!(crate::ok(&home, "show s.echo").stdout, crate::ok(&home, "show s echo").stdout);
}
