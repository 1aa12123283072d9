//! Damaged files, killed runs and a daemon in trouble: nothing is lost, and nothing hangs.

use serde_json::json;
use skillway_testkit::{Home, Script};

use crate::setup::{entry, write_servers};
use crate::{files_under, ok, run_in, with_server, with_two_servers};

fn set_up_claude() -> Home {
    let home = Home::default();
    write_servers(&home, ".claude.json", json!({"notes": entry(&home, "notes")}));
    ok(&home, "setup --yes --via mcp");
    home
}

#[test]
fn undo_changes_nothing_if_any_backup_is_damaged() {
    let home = set_up_claude();
    let contents =
        || files_under(&home.path("")).into_iter().map(|file| std::fs::read(file).unwrap()).collect::<Vec<_>>();
    let mut backups = files_under(&home.path("state/setup"));
    backups.retain(|file| ["-before-", "-after-"].iter().any(|when| file.to_str().unwrap().contains(when)));
    assert!(backups.len() >= 3);
    for backup in backups {
        let whole = std::fs::read(&backup).unwrap();
        std::fs::write(&backup, &whole[..whole.len() - 1]).unwrap();
        let before = contents();
        let undone = run_in(&home, "", "setup --undo");
        assert!(undone.stderr.contains("is damaged"), "{undone}");
        assert!(contents() == before);
        std::fs::write(&backup, whole).unwrap();
    }
    ok(&home, "setup --undo");
}

#[test]
fn what_a_killed_setup_or_install_has_left_is_cleared() {
    let home = set_up_claude();
    let backup = "state/setup/0002-2026-12-29.unfinished/0-before-.claude.json";
    home.write(backup, "a secret");
    ok(&home, "setup --undo");
    assert!(!home.path(backup).exists());

    let home = with_two_servers();
    ok(&home, "install notes --agent codex");
    home.write(".codex/skills/.skillway-a1b2c3/new/SKILL.md", "half");
    ok(&home, "install --update");
    assert!(!home.path(".codex/skills/.skillway-a1b2c3").exists());
}

#[test]
fn an_aggregate_is_kept_while_a_member_is_down() {
    let home = with_two_servers();
    home.configure("[workspaces.all]\ninclude = ['notes', 'tides']\naggregate = true");
    ok(&home, "install --workspace all --agent codex");
    let installed = home.read(".codex/skills/all/SKILL.md");
    std::fs::remove_dir_all(home.path("cache/servers")).unwrap();
    home.write("fault", "")
        .rewrite_script("tides", Script { broken_by: Some(home.path("fault")), ..Script::default() });

    let again = run_in(&home, "", "install --workspace all --agent codex");
    assert!(again.stderr.contains("`tides` is not available and would be lost"), "{again}");
    assert_ne!(run_in(&home, "", "install --update").code, 0);
    assert_eq!(home.read(".codex/skills/all/SKILL.md"), installed);
    assert_ne!(ok(&home, "installed --json").json()["skills"][0]["state"], "current");
}

#[test]
fn doctor_and_log_name_a_history_that_is_damaged_past_its_first_page() {
    let home = with_server(Script::default(), "");
    ok(&home, "call s count");
    ok(&home, "stop");
    let mut bytes = std::fs::read(home.path("state/history/calls.sqlite")).unwrap();
    bytes[4096..].fill(0xff);
    home.write("state/history/calls.sqlite", bytes);
    for output in ["doctor", "log"].map(|line| run_in(&home, "", line)) {
        assert_eq!(output.code, 1, "{output}");
        assert!(output.to_string().contains("calls.sqlite: "), "{output}");
    }
}

#[test]
fn a_copy_of_the_same_binary_uses_the_same_daemon() {
    let home = with_server(Script::default(), "");
    assert_eq!(ok(&home, "call s count").stdout, "1\n");
    assert_eq!(crate::daemon::count_from_a_copy(&home, b"").wait_with_output().unwrap().stdout, b"2\n");
}

#[cfg(unix)]
mod on_unix {
    use rustix::process::{Pid, Signal, kill_process};

    use super::*;

    #[test]
    fn a_config_that_links_to_a_missing_file_stays_a_link() {
        let home = Home::default();
        home.link("config.toml", "dotfiles/config.toml");
        assert!(run_in(&home, "", "add cat -- cat").stderr.contains("whose folder is missing"));
        home.write("dotfiles/other", "");
        ok(&home, "add cat -- cat");
        assert!(home.path("config.toml").is_symlink());
        assert!(home.read("dotfiles/config.toml").contains("[servers.cat]"));
    }

    #[test]
    fn the_daemon_makes_a_deleted_socket_anew_and_keeps_its_servers() {
        let home = with_server(Script::default(), "");
        ok(&home, "call s count");
        std::fs::remove_file(home.read("state/daemon/address")).unwrap();
        assert_eq!(ok(&home, "call s count").stdout, "2\n");
    }

    #[test]
    fn a_paused_daemon_fails_a_call_in_hand_and_a_new_one_which_then_never_runs() {
        let home = with_server(Script::default(), "");
        ok(&home, "call s count");
        let daemon = Pid::from_raw(ok(&home, "status --json").json()["pid"].as_i64().unwrap() as i32).unwrap();
        let (in_hand, new) = std::thread::scope(|scope| {
            let in_hand = scope.spawn(|| run_in(&home, "", "call s hang"));
            skillway_testkit::eventually("the call arrives", || home.times("s", "tools/call hang") == 1);
            kill_process(daemon, Signal::STOP).unwrap();
            let new = run_in(&home, "", "call s count");
            (in_hand.join().unwrap(), new)
        });
        kill_process(daemon, Signal::CONT).unwrap();
        assert_eq!([in_hand.code, new.code], [3, 3], "{in_hand}\n{new}");
        assert_eq!(ok(&home, "call s count").stdout, "2\n");
    }
}
