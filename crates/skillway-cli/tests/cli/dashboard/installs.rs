//! Generating, and the states of installed skills.

use skillway_testkit::Home;

use super::{Ui, address};
use crate::{ok, with_two_servers};

const NOTES: &str = ".codex/skills/notes";

fn state(home: &Home) -> String {
    ok(home, "installed --json").json()["skills"][0]["state"].as_str().unwrap().to_owned()
}

fn at(path: &str, home: &Home, folder: &str) -> String {
    let folder = home.path(folder).components().collect::<std::path::PathBuf>();
    format!(
        "{path}?folder={}",
        form_urlencoded::byte_serialize(folder.as_os_str().as_encoded_bytes()).collect::<String>()
    )
}

/// The hidden fields of a preview, as its page would send them.
fn hidden_fields(preview: &str) -> Vec<(&str, &str)> {
    let inputs = preview.split("form=\"options\" name=\"").skip(1);
    inputs.map(|input| input.split('"').collect::<Vec<_>>()).map(|parts| (parts[0], parts[2])).collect()
}

#[test]
fn aggregate_is_an_option_of_one_install_and_writes_no_config() {
    let home = with_two_servers();
    home.configure("[workspaces.both]\ninclude = ['notes', 'tides']");
    let before = home.read("config.toml");
    let ui = Ui::start(&home, &[]);
    ui.act("/generate/install?workspace=both", &[("aggregate", "on"), ("agent", "codex")]);
    assert!(home.path(".codex/skills/both/references/tides.md").exists());
    assert_eq!(home.read("config.toml"), before);
    assert_eq!(state(&home), "current");
}

#[test]
fn a_stale_preview_installs_nothing_and_a_workspace_replaces_an_install_only_after_a_yes() {
    let home = with_two_servers();
    home.configure("[workspaces.w]\ninclude = ['notes']");
    let ui = Ui::start(&home, &[]);
    let preview = ui.part("/generate/preview?skill=notes", &[]);
    ui.act("/server/switch?name=notes&tool=purge&list=deny", &[]);
    let refused = ui.act("/generate/install?skill=notes&agent=codex", &hidden_fields(&preview));
    assert!(refused["notes"].to_string().contains("changed after the preview"), "{refused}");
    assert!(!home.path(NOTES).exists());
    let preview = ui.part("/generate/preview?skill=notes", &[]);
    ui.part("/generate/install?skill=notes&agent=codex", &hidden_fields(&preview));

    let script = || home.read(&format!("{NOTES}/scripts/call"));
    assert!(ui.question("/generate/install?workspace=w&agent=codex", &[]).contains("was installed by itself"));
    assert!(!script().contains("--workspace"));
    ui.agree("/generate/install?workspace=w&agent=codex", &[]);
    assert!(script().contains("--workspace"));

    let refusal = ui.part("/generate/install?skill=notes&agent=codex", &[]);
    assert!(refusal.contains("give the skill another name</p>"), "{refusal}");
}

#[test]
fn an_install_after_an_export_is_listed_and_stays_so_and_a_disabled_server_is_not_gone() {
    let home = with_two_servers();
    let ui = Ui::start(&home, &[]);
    ui.act("/generate/export?skill=notes&folder=.codex/skills", &[]);
    assert!(ui.part("/generate/install?skill=notes&agent=codex", &[]).contains(">updated<"));
    ui.act("/generate/export?skill=notes&folder=.codex/skills&full_docs=on&endpoint=http://127.0.0.1:1", &[]);
    assert_eq!(state(&home), "current");
    ui.agree("/server/enable?name=notes", &[]);
    assert_eq!(state(&home), "switched off");
}

#[cfg(unix)]
#[test]
fn a_script_that_lost_its_mode_is_outdated_and_update_all_mends_it() {
    use std::os::unix::fs::PermissionsExt;

    let home = with_two_servers();
    ok(&home, "install notes tides --agent codex");
    std::fs::set_permissions(home.path(NOTES).join("scripts/call"), PermissionsExt::from_mode(0o644)).unwrap();
    assert_eq!(state(&home), "outdated");
    assert_eq!(Ui::start(&home, &[]).act("/installed/update-all", &[])["said"], "Updated 1 skill.");
    assert_eq!(state(&home), "current");
}

#[test]
fn an_edited_install_shows_that_it_is_outdated_too_and_is_compared_restored_and_removed() {
    let home = with_two_servers();
    let folder = ".agents/skills/recipes";
    let edit = || _ = home.skill(folder, "Finds recipes.", "Fry.");
    ok(&home, "install recipes --agent cline");
    edit();
    home.skill("mine/recipes", "Finds recipes.", "Bake.");
    let ui = Ui::start(&home, &[]);
    assert!(ui.part("/installed/check", &[]).contains(">edited</span><span class=\"badge warn\">outdated<"));
    assert_eq!(ui.act("/installed/update-all", &[])["said"], "");

    let comparison = ui.part(&at("/installed/compare", &home, folder), &[]);
    assert!(comparison.contains("<del>- Bake.</del><ins>+ Fry.</ins>"), "{comparison}");
    ui.agree(&address(&comparison, "/installed/restore"), &[]);
    assert_eq!(state(&home), "current");

    edit();
    let remove = at("/installed/remove", &home, folder);
    let question = ui.question(&remove, &[]);
    ["cline", "codex", "Your edit of `SKILL.md`"]
        .iter()
        .for_each(|part| assert!(question.contains(part), "{question}"));
    ui.agree(&remove, &[]);
    assert!(!home.path(folder).exists());
}
