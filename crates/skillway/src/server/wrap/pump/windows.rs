//! Windows has no signals to pass on: an agent terminates us, and our job object then ends the server.

use std::ffi::OsStr;
use std::io;
use std::os::windows::process::ExitStatusExt;
use std::process::ExitStatus;

use tokio::process::Command;

use crate::sys::process_tree::ProcessTree;

#[derive(Clone, Copy)]
pub(super) struct Signal;

pub(super) struct StopSignals;

impl StopSignals {
    pub fn listen() -> io::Result<Self> {
        Ok(Self)
    }

    pub async fn next(&mut self) -> Signal {
        std::future::pending().await
    }

    pub fn has_lost_parent(&self) -> bool {
        false
    }
}

pub(super) fn pass_on(_: Signal, _: &ProcessTree) {}

pub(super) fn status_of(_: Signal) -> ExitStatus {
    killed()
}

/// The status of a server that we had to end.
pub(super) fn killed() -> ExitStatus {
    ExitStatus::from_raw(1)
}

pub(super) fn keep_name(_: &mut Command, _: &OsStr) {}
