//! A process and its descendants on Windows: a job object, which ends them when we do.

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use process_wrap::tokio::{ChildWrapper, CommandWrap, JobObject, KillOnDrop};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

/// A child process with all that it starts. None of it outlives this value, or this process.
pub struct ProcessTree(Box<dyn ChildWrapper>);

impl ProcessTree {
    /// Starts a process in a job of its own.
    pub fn spawn(command: Command) -> io::Result<Self> {
        CommandWrap::from(command).wrap(KillOnDrop).wrap(JobObject).spawn().map(Self)
    }

    /// A job changes nothing that a process can see, so there is only one way to start it.
    pub fn spawn_in_our_group(command: Command) -> io::Result<Self> {
        Self::spawn(command)
    }

    /// The id of the process that we started, until it has been waited for.
    pub fn id(&self) -> Option<u32> {
        self.0.id()
    }

    /// Its standard input, output and error, where those are piped.
    pub fn take_pipes(&mut self) -> (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>) {
        (self.0.stdin().take(), self.0.stdout().take(), self.0.stderr().take())
    }

    /// Waits for the process that we started, whatever its descendants do.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.0.inner_mut().wait().await
    }

    /// Windows has no way to ask a console program to end, so the job is killed at once.
    pub async fn end(mut self, grace: Duration) {
        _ = tokio::time::timeout(grace, Box::into_pin(self.0.kill())).await;
    }
}
