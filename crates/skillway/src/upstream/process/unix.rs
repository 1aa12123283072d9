//! A process and its descendants on Unix: a process group, with a watchdog.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

/// Ends the group `$1` when its own input closes, which happens however we die, `kill -9`
/// included. Linux's parent-death signal would reach only the launcher, and macOS has none.
const WATCHDOG: &str = r#"read -r _; kill -s TERM -- "-$1" && sleep 1 && kill -s KILL -- "-$1""#;

pub(super) struct Tree {
    leader: Child,
    group: Pid,
    /// Absent on a system without a shell.
    watchdog: Option<Child>,
}

impl Tree {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let leader = command.process_group(0).spawn()?;
        let group = leader.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).ok_or(io::ErrorKind::NotFound)?;
        let mut watchdog = Command::new("/bin/sh");
        watchdog
            .args(["-c", WATCHDOG, "skillway-watchdog", &group.as_raw_nonzero().to_string()])
            .env_clear()
            .env("PATH", "/usr/bin:/bin");
        let watchdog =
            watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn();
        Ok(Self { leader, group, watchdog: watchdog.ok() })
    }

    pub fn id(&self) -> Option<u32> {
        self.leader.id()
    }

    pub fn take_pipes(&mut self) -> (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>) {
        (self.leader.stdin.take(), self.leader.stdout.take(), self.leader.stderr.take())
    }

    /// Waits for the process that we started, whatever its descendants do.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.leader.wait().await
    }

    /// Asks what is left of the group to end, and kills it after `grace`.
    pub async fn end(mut self, grace: Duration) {
        if kill_process_group(self.group, Signal::TERM).is_ok() {
            let emptied = tokio::time::timeout(grace, async {
                _ = self.leader.wait().await;
                while test_kill_process_group(self.group).is_ok() {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
            });
            if emptied.await.is_err() {
                _ = kill_process_group(self.group, Signal::KILL);
            }
        }
        _ = self.leader.kill().await;
        if let Some(mut watchdog) = self.watchdog {
            _ = watchdog.kill().await;
        }
    }
}
