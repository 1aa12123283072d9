//! Passing the agent's signals on to the server, on Unix.

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::{ExitStatusExt, parent_id};
use std::process::ExitStatus;

use tokio::process::Command;
use tokio::signal::unix::{self, SignalKind};

use crate::sys::process_tree::ProcessTree;

pub(super) use rustix::process::Signal;

/// The signals with which an agent or a terminal ends a server.
pub(super) struct StopSignals {
    interrupt: unix::Signal,
    terminate: unix::Signal,
    hangup: unix::Signal,
    parent: u32,
}

impl StopSignals {
    pub fn listen() -> io::Result<Self> {
        Ok(Self {
            interrupt: unix::signal(SignalKind::interrupt())?,
            terminate: unix::signal(SignalKind::terminate())?,
            hangup: unix::signal(SignalKind::hangup())?,
            parent: parent_id(),
        })
    }

    pub async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.interrupt.recv() => Signal::INT,
            _ = self.terminate.recv() => Signal::TERM,
            _ = self.hangup.recv() => Signal::HUP,
        }
    }

    /// Whether the process that started us has died.
    pub fn has_lost_parent(&self) -> bool {
        parent_id() != self.parent
    }
}

pub(super) fn pass_on(signal: Signal, server: &ProcessTree) {
    server.signal(signal);
}

/// The status of a process that `signal` has ended.
pub(super) fn status_of(signal: Signal) -> ExitStatus {
    ExitStatus::from_raw(signal.as_raw())
}

/// The status of a server that we had to end.
pub(super) fn killed() -> ExitStatus {
    status_of(Signal::TERM)
}

/// Gives the server the `argv[0]` that the agent would have given it.
pub(super) fn keep_name(command: &mut Command, name: &OsStr) {
    if !name.as_encoded_bytes().starts_with(b"~") {
        command.arg0(name);
    }
}
