//! `skillway check`

use insta::assert_snapshot;
use skillway_testkit::Home;

use crate::each;

const FAULTY: &str = "---\n# Kept.\nname: Tide Table\ndescription: Use when: sailing\nmetadata:\n  since: 2026-01-02\n---\n\nSee [the chart](chart.md).\n";

#[test]
#[cfg_attr(windows, ignore = "its snapshot has the paths or the system messages of Unix")]
fn faults_are_shown_as_a_compiler_shows_them() {
    let home = Home::default();
    home.write("tides/SKILL.md", FAULTY).write("empty/SKILL.md", "");
    assert_snapshot!(home.run(&["check", "tides", "empty"]));
}

#[test]
fn json_and_github_formats_give_file_and_line() {
    let home = Home::default();
    home.write("a,b/tides/SKILL.md", FAULTY);
    let report = home.run(&["check", "--json", "a,b"]).json();
    assert_eq!(each(&report["problems"], "code"), ["name-invalid", "yaml-invalid", "yaml-ambiguous", "link-broken"]);
    assert_eq!(each(&report["problems"], "severity"), ["error", "error", "warning", "warning"]);
    assert_snapshot!(home.run(&["check", "--format", "github", "./a,b"]));
}

#[test]
fn warnings_fail_only_a_strict_check_and_are_no_problem_when_loading() {
    let home = Home::default();
    home.skill("s", "Posts to #general", "");
    assert_eq!((home.run(&["check", "s"]).code, home.run(&["check", "--strict", "s"]).code), (0, 1));
    assert_eq!(home.run(&["list", "s"]).stderr, "");
}

#[test]
fn a_check_of_nothing_does_not_pass() {
    let home = Home::default();
    home.write("docs/README.md", "");
    assert_eq!(
        [
            home.run(&["check", "docs"]).code,
            home.run(&["check", "missing"]).code,
            home.run(&["check", "docs/README.md"]).code
        ],
        [1, 2, 2]
    );
}

#[test]
fn a_fix_can_be_previewed_keeps_comments_and_is_what_would_be_served() {
    let home = Home::default();
    home.write("tides/skill.md", FAULTY).configure("[skills.s]\npath = 'tides'");
    let served = home.run(&["show", "tides"]).stdout;

    let preview = home.run(&["check", "--fix", "--dry-run", "tides"]);
    assert!(preview.stdout.contains("-name: Tide Table\n-description: Use when: sailing\n+name: tides\n"), "{preview}");
    assert_eq!((preview.code, home.read("tides/skill.md")), (1, FAULTY.to_owned()));

    assert_eq!(home.run(&["check", "--fix", "tides"]).code, 0);
    assert_eq!(served, FAULTY.replace("Tide Table", "tides").replace("Use when: sailing", "\"Use when: sailing\""));
    assert_eq!(home.read("tides/SKILL.md"), served);
    assert_eq!(std::fs::read_dir(home.path("tides")).unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn a_fix_keeps_a_link_and_the_files_permissions() {
    use std::os::unix::fs::PermissionsExt;
    let home = Home::default();
    home.write("store/text.md", FAULTY).link("tides/SKILL.md", "../store/text.md");
    std::fs::set_permissions(home.path("store/text.md"), std::fs::Permissions::from_mode(0o664)).unwrap();
    assert_eq!(home.run(&["check", "--fix", "tides"]).code, 0);
    assert!(home.path("tides/SKILL.md").is_symlink());
    assert!(home.read("store/text.md").contains("name: tides"));
    assert_eq!(home.path("store/text.md").metadata().unwrap().permissions().mode() & 0o777, 0o664);
}

#[test]
fn a_missing_script_is_named_in_backticks_too() {
    let home = Home::default();
    let body = "Run `python scripts/gone.py --all`, `./scripts/here.sh`, `scripts/*.py` or `scripts/<name>.py`.";
    home.skill("s", "A skill.", body).write("s/scripts/here.sh", "");
    let report = home.run(&["check", "s"]).to_string();
    assert!(report.contains("the path `scripts/gone.py` names no file"), "{report}");
    assert_eq!(report.matches("names no file").count(), 1, "{report}");
}
