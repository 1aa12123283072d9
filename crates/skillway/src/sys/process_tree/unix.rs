//! A process and its descendants on Unix: a process group, with a watchdog.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

/// Ends the process or the group `$1` when its own input closes, which happens however we die, `kill -9`
/// included. Linux's parent-death signal would reach only the launcher, and macOS has none.
const WATCHDOG: &str = r#"read -r _; kill -s TERM -- "$1" && sleep 1 && kill -s KILL -- "$1""#;

/// A child process with all that it starts. None of it outlives this value, or this process.
pub struct ProcessTree {
    leader: Child,
    /// Absent if the process shares our group.
    group: Option<Pid>,
    /// Absent on a system without a shell.
    watchdog: Option<Child>,
}

fn pid_of(child: &Child) -> Option<Pid> {
    Pid::from_raw(child.id()?.try_into().ok()?)
}

impl ProcessTree {
    /// Starts a process in a group of its own, so that its descendants can be ended with it.
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let leader = command.process_group(0).spawn()?;
        let group = pid_of(&leader).ok_or(io::ErrorKind::NotFound)?;
        Ok(Self { leader, group: Some(group), watchdog: watch(-group.as_raw_nonzero().get()) })
    }

    /// Starts a process in our own group, where it can use the terminal and gets the signals that our
    /// parent sends to the group. We then end only the process itself.
    pub fn spawn_in_our_group(mut command: Command) -> io::Result<Self> {
        let leader = command.spawn()?;
        let pid = pid_of(&leader).ok_or(io::ErrorKind::NotFound)?;
        Ok(Self { leader, group: None, watchdog: watch(pid.as_raw_nonzero().get()) })
    }

    /// Returns whether there was a process to get the signal.
    pub fn signal(&self, signal: Signal) -> bool {
        match self.group {
            Some(group) => kill_process_group(group, signal).is_ok(),
            None => pid_of(&self.leader).is_some_and(|pid| kill_process(pid, signal).is_ok()),
        }
    }

    /// The id of the process that we started, until it has been waited for.
    pub fn id(&self) -> Option<u32> {
        self.leader.id()
    }

    /// Its standard input, output and error, where those are piped.
    pub fn take_pipes(&mut self) -> (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>) {
        (self.leader.stdin.take(), self.leader.stdout.take(), self.leader.stderr.take())
    }

    /// Waits for the process that we started, whatever its descendants do.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.leader.wait().await
    }

    /// Asks what is left of the group to end, and kills it after `grace`.
    pub async fn end(mut self, grace: Duration) {
        if self.signal(Signal::TERM) {
            let emptied = tokio::time::timeout(grace, async {
                _ = self.leader.wait().await;
                while self.group.is_some_and(|group| test_kill_process_group(group).is_ok()) {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
            });
            if emptied.await.is_err() {
                self.signal(Signal::KILL);
            }
        }
        _ = self.leader.kill().await;
        if let Some(mut watchdog) = self.watchdog {
            _ = watchdog.kill().await;
        }
    }
}

/// Starts the watchdog of `target`: a process id, or a group's with a minus sign.
fn watch(target: i32) -> Option<Child> {
    let mut watchdog = Command::new("/bin/sh");
    watchdog.args(["-c", WATCHDOG, "skillway-watchdog", &target.to_string()]).env_clear().env("PATH", "/usr/bin:/bin");
    watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn().ok()
}
