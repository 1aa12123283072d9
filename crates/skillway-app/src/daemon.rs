//! Running a server in the daemon, which keeps it and its state between shell calls.
//!
//! The daemon reads no config for this. Each [`Job`] carries the server as the caller's config defines it, and goes over a
//! socket to the daemon's [`Pool`]. The process that listens there is [`daemon_process`](crate::daemon_process).

pub(crate) mod build;
mod client;
mod job;
mod pool;
mod shared;
#[cfg_attr(unix, path = "daemon/socket/unix.rs")]
#[cfg_attr(windows, path = "daemon/socket/windows.rs")]
pub(crate) mod socket;
pub(crate) mod wire;

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use client::{Daemon, NoDaemon, give, status, stop};
pub use job::{Job, Work};
pub use pool::Pool;
pub(crate) use shared::SharedServer;
pub use wire::{Order, Status};

/// The pause between two looks at a lock or a socket.
pub(crate) const RETRY: Duration = Duration::from_millis(10);

/// The daemon's files, in a folder that only its owner can enter.
pub(crate) struct Files {
    pub folder: PathBuf,
    /// Holds the address of the socket while there is a daemon.
    pub address: PathBuf,
    /// Locked by the daemon for as long as it lives.
    pub life: PathBuf,
    /// Locked by whoever is starting one.
    start: PathBuf,
}

impl Files {
    pub fn under(state: &Path) -> Self {
        let folder = state.join("daemon");
        Self {
            address: folder.join("address"),
            life: folder.join("life.lock"),
            start: folder.join("start.lock"),
            folder,
        }
    }

    /// Waits for the lock on `path`, which is held until the file is dropped.
    pub async fn lock(&self, path: &Path) -> io::Result<File> {
        skillway_config::places::create_private(&self.folder)?;
        let file = File::options().create(true).read(true).append(true).open(path)?;
        // A blocking wait could not be given up.
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(RETRY).await,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }

    /// Whether a daemon lives, though it may not be listening.
    fn has_daemon(&self) -> bool {
        File::open(&self.life).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}
