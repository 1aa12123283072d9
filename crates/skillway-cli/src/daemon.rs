//! The process that keeps servers, and their state, between shell calls.
//!
//! It holds no configuration of its own. Each job brings the caller's config file, folder and
//! variables, and gets the server that those mean.

mod build;
mod client;
mod gateway;
mod pool;
mod service;
mod shared;
#[cfg_attr(unix, path = "daemon/socket/unix.rs")]
#[cfg_attr(windows, path = "daemon/socket/windows.rs")]
mod socket;
mod wire;

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use client::{Unreachable, give, run_job, status, stop};
pub use service::serve;
pub use shared::Shared;
pub use wire::{Job, Order, Setting, Status, Work};

/// The pause between two looks at a lock or a socket.
const RETRY: Duration = Duration::from_millis(10);

/// The daemon's files, in a folder that only its owner can enter.
struct Files {
    folder: PathBuf,
    /// Holds the address of the socket while there is a daemon.
    address: PathBuf,
    /// Locked by the daemon for as long as it lives.
    life: PathBuf,
    /// Locked by whoever is starting one.
    start: PathBuf,
}

impl Files {
    fn under(state: &Path) -> Self {
        let folder = state.join("daemon");
        Self {
            address: folder.join("address"),
            life: folder.join("life.lock"),
            start: folder.join("start.lock"),
            folder,
        }
    }

    /// Waits for the lock on `path`, which is held until the file is dropped.
    async fn lock(&self, path: &Path) -> io::Result<File> {
        crate::places::create_private(&self.folder)?;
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
