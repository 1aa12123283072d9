//! The daemon: who shares a server, and when it all ends.

use std::process::Stdio;

use serde_json::{Value, json};
use skillway_testkit::{Client, Era, Home, Script, eventually, program, text};

use crate::{each, serve, with_server};

fn count(home: &Home) -> String {
    home.run(&["call", "s", "count"]).stdout.trim().to_owned()
}

fn status(home: &Home) -> Value {
    home.run(&["status", "--json"]).json()
}

#[test]
fn fifty_racing_first_calls_give_one_daemon_and_one_server() {
    let home = with_server(Script::default(), "");
    let callers: Vec<_> = (0..50)
        .map(|_| home.command("skillway", &["call", "s", "count"]).stdout(Stdio::piped()).spawn().unwrap())
        .collect();
    let mut counts: Vec<u32> = callers
        .into_iter()
        .map(|caller| String::from_utf8(caller.wait_with_output().unwrap().stdout).unwrap().trim().parse().unwrap())
        .collect();
    counts.sort_unstable();
    assert_eq!((counts, home.times("s", "start")), ((1..=50).collect(), 1));
}

#[test]
fn status_shows_what_runs_and_stop_ends_every_descendant() {
    let home = with_server(Script { stubborn: true, ..Script::default() }, "");
    assert_eq!(status(&home), json!({"running": false, "servers": []}));
    home.run(&["call", "s", "spawn"]);
    let running = status(&home);
    assert!(each(&running["servers"], "name") == ["s"], "{running}");
    assert!(running["servers"][0]["pid"].is_u64(), "{running}");
    assert!(home.run(&["status"]).stdout.contains("  s: idle for "));
    assert_eq!(home.run(&["stop"]).stdout, "Stopped the daemon and 1 server.\n");
    assert_eq!((home.is_running("s"), &status(&home)["running"]), (false, &json!(false)));
}

#[test]
fn callers_share_a_server_only_where_it_means_the_same() {
    let home = with_server(Script::default(), "env.KEY = '${KEY:-a}'");
    home.write("elsewhere/file", "");
    let count_with = |variable: (&str, &str), folder: &str, options: &[&str]| {
        let mut command = home.command("skillway", &[&["call"], options, &["s", "count"]].concat());
        home.finish(command.envs([variable]).current_dir(home.path(folder))).stdout.trim().to_owned()
    };
    assert_eq!(
        [count(&home), count_with(("UNRELATED", "x"), "", &[]), count_with(("TERM", "x"), "", &[])],
        ["1", "2", "3"]
    );
    let others = [
        count_with(("KEY", "b"), "", &[]),
        count_with(("KEY", "a"), "elsewhere", &[]),
        count_with(("KEY", "a"), "", &["--instance", "mine"]),
    ];
    assert_eq!(
        (others, count_with(("KEY", "a"), "", &["--instance", "mine"]), count(&home)),
        (["1", "1", "1"].map(String::from), "2".into(), "4".into())
    );

    let seen = home
        .finish(home.command("skillway", &["call", "s", "env"]).env("KEY", "b").current_dir(home.path("elsewhere")))
        .json();
    assert_eq!((&seen["env"]["KEY"], &seen["cwd"]), (&json!("b"), &json!("~/elsewhere")));
}

#[test]
fn a_changed_entry_replaces_its_server_and_a_comment_does_not() {
    let home = with_server(Script::default(), "");
    count(&home);
    assert_eq!(count(home.configure("# a comment")), "2");
    assert_eq!(count(home.configure("env.MODE = 'new'")), "1");
    assert_eq!(status(&home)["servers"].as_array().unwrap().len(), 1);
    assert_eq!(home.configure("deny = ['count']").run(&["call", "s", "count"]).code, 4);
}

/// Starts `call s count` from a copy of the binary that has `more` bytes at its end. Its standard error goes to the file `said`.
pub fn count_from_a_copy(home: &Home, more: &[u8]) -> std::process::Child {
    let name = program("skillway").file_name().unwrap().to_owned();
    std::fs::copy(program("skillway"), home.path(&name)).unwrap();
    std::io::Write::write_all(&mut std::fs::File::options().append(true).open(home.path(&name)).unwrap(), more)
        .unwrap();
    let mut command = std::process::Command::new(home.path(name));
    command.args(["call", "s", "count"]).env_clear().envs(home.variables()).current_dir(home.path(""));
    command.stdout(Stdio::piped()).stderr(std::fs::File::create(home.path("said")).unwrap());
    // Another test's child may hold the copy open for a moment.
    let mut child = None;
    eventually("the copy starts", || {
        child = command.spawn().ok();
        child.is_some()
    });
    child.unwrap()
}

// macOS does not run a binary that no longer has its signature's length.
#[cfg(not(target_os = "macos"))]
#[test]
fn a_changed_binary_replaces_the_daemon() {
    let home = with_server(Script::default(), "");
    count(&home);
    let old = status(&home)["pid"].take();
    assert_eq!(count_from_a_copy(&home, b"newer").wait_with_output().unwrap().stdout, b"1\n");
    assert_ne!(status(&home)["pid"], old);
}

#[cfg(unix)]
#[test]
fn a_killed_daemon_takes_its_servers_along_and_is_replaced() {
    let home = with_server(Script { stubborn: true, ..Script::default() }, "");
    count(&home);
    assert!(
        std::process::Command::new("sh")
            .args(["-c", &format!("kill -9 {}", status(&home)["pid"])])
            .status()
            .unwrap()
            .success()
    );
    eventually("the server ends", || !home.is_running("s"));
    assert_eq!(count(&home), "1");
}

#[cfg(unix)]
#[test]
fn only_its_owner_can_reach_the_socket_however_long_the_homes_path() {
    use std::os::unix::fs::PermissionsExt;
    let home = with_server(Script::default(), "");
    for folder in [String::new(), "long".repeat(30)] {
        let run = |args: &[&str]| {
            home.finish(
                home.command("skillway", &[&["--config", "config.toml"], args].concat())
                    .env("SKILLWAY_HOME", home.path(&folder)),
            )
        };
        assert_eq!([run(&["call", "s", "count"]).stdout, run(&["call", "s", "count"]).stdout], ["1\n", "2\n"]);
        let socket =
            std::path::PathBuf::from(std::fs::read_to_string(home.path(&folder).join("state/daemon/address")).unwrap());
        assert_eq!(
            [&*socket, socket.parent().unwrap()].map(|path| path.metadata().unwrap().permissions().mode() & 0o777),
            [0o600, 0o700]
        );
        run(&["stop"]);
    }
}

#[test]
fn the_daemon_leaves_when_its_servers_are_idle() {
    let home = with_server(Script::default(), "idle_timeout = 0.2");
    home.finish(home.command("skillway", &["call", "s", "count"]).env("SKILLWAY_DAEMON_IDLE", "0.1"));
    eventually("the daemon leaves", || !home.path("state/daemon/address").exists());
    assert_eq!((home.is_running("s"), count(&home)), (false, "1".to_owned()));
}

#[test]
fn only_a_shared_server_is_the_same_process_for_serve_and_the_shell() {
    for (more, expected) in [("shared = true", ["1", "2", "3"]), ("", ["1", "1", "2"])] {
        let home = with_server(Script::default(), more);
        let mut command = home.command("skillway", &["serve"]);
        command.env("PATH", "/nowhere");
        let mut client = Client::stdio(command, Era::Modern);
        assert_eq!(
            [text(&client.call("s", "count", json!({}))), count(&home), text(&client.call("s", "count", json!({})))],
            expected
        );
        assert!(client.close().success());
        assert!(home.is_running("s"));
        home.run(&["stop"]);
        assert_eq!(home.run(&["log", "--json"]).json()["calls"].as_array().unwrap().len(), 3);
    }
}

#[test]
fn the_history_has_every_processs_calls_and_their_content_only_if_asked() {
    let home = with_server(Script::default(), "");
    let mut client = serve(&home, &[]);
    client.call("s", "echo", json!({"message": "private words"}));
    client.close();
    home.run(&["call", "s", "echo"]);
    home.run(&["call", "s", "crash"]);
    home.run(&["stop"]);
    let calls = |filter: &[&str]| home.run(&[&["log", "--json"], filter].concat()).json()["calls"].take();
    let all = calls(&[]);
    assert_eq!(
        (each(&all, "caller"), each(&all, "outcome")),
        (vec!["mcp", "shell", "shell"], vec!["ok", "invalid", "unavailable"])
    );
    assert!(all[0]["argument_bytes"] == 27, "{all}");
    assert!(all[0]["result_bytes"].as_u64() > Some(27), "{all}");
    assert!(!all.to_string().contains("private"), "{all}");
    assert_eq!(each(&calls(&["s", "--failed", "--tool", "e*", "--since", "1h"]), "outcome"), ["invalid"]);
    assert_eq!((each(&calls(&["-n", "1"]), "tool"), calls(&["other"])), (vec!["crash"], json!([])));
    let totals = home.run(&["log", "--totals", "--json"]).json();
    assert_eq!((&totals["totals"][0]["calls"], &totals["totals"][0]["failures"]), (&json!(2), &json!(1)));

    let mut follower = home
        .command("skillway", &["log", "--follow", "--tool", "echo", "-n", "1"])
        .stdout(std::fs::File::create(home.path("followed")).unwrap())
        .spawn()
        .unwrap();
    eventually("it follows", || home.read("followed").contains("invalid"));
    home.configure("[history]\ncontent = true").run(&["call", "s", "echo", "--message", "kept words"]);
    eventually("the call is shown", || home.read("followed").contains(r#"preview: {"message":"kept words"}"#));
    follower.kill().and_then(|()| follower.wait()).unwrap();
}

#[test]
fn the_doctor_names_each_fault_and_its_remedy() {
    let home = with_server(Script::default(), "");
    assert_eq!(home.run(&["doctor"]).code, 0);
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    home.configure(&format!("[servers.absent]\ncommand = 'no-such-program'\n[servers.unset]\nurl = '${{NO_URL}}'\n[servers.down]\nurl = 'http://{closed}/mcp'\n[servers.odd]\ncomand = 'x'"));
    let report = home.run(&["doctor"]);
    let remedies = [
        "ok      server s: ",
        "install it, or give its full path",
        "NO_URL is not set; set it",
        "nothing listens there",
        "did you mean `command`?",
    ];
    assert!(report.code == 1, "{report}");
    assert!(remedies.iter().all(|remedy| report.stdout.contains(remedy)), "{report}");
}

#[test]
#[cfg(unix)]
fn the_daemon_keeps_no_pipe_of_its_first_caller() {
    let home = with_server(Script::default(), "");
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", "\"$0\" call s count 3>&1"]).arg(program("skillway")).env_clear().envs(home.variables());
    // This reads to the end of the pipe.
    assert_eq!(home.finish(shell.current_dir(home.path(""))).stdout, "1\n");
    assert!(home.is_running("s"));
}

#[cfg(not(target_os = "macos"))]
#[test]
fn a_daemon_that_makes_way_can_still_be_seen_and_stopped() {
    let home = with_server(Script::default(), "");
    let mut hanging = home.command("skillway", &["call", "s", "hang"]).stderr(Stdio::null()).spawn().unwrap();
    eventually("the call has arrived", || home.times("s", "tools/call hang") == 1);
    let waiting = count_from_a_copy(&home, b"newer");
    eventually("it says why it waits", || home.read("said").contains("waiting for the calls"));
    assert_eq!(home.run(&["status", "--json"]).json()["servers"][0]["calls"], 1);
    home.run(&["stop"]);
    assert_eq!((hanging.wait().unwrap().code(), waiting.wait_with_output().unwrap().stdout), (Some(3), b"1\n".into()));
}

#[test]
fn removing_a_server_stops_the_daemons_copy() {
    let home = crate::with_server(Script::default(), "");
    crate::ok(&home, "call s count");
    assert!(home.is_running("s"));
    crate::ok(&home, "remove s");
    eventually("it has stopped", || !home.is_running("s"));
}
