//! The daemon's pipe and its process on Windows.
//!
//! By default only a pipe's owner and administrators can write to it. Its name is random and
//! is kept in the owner's profile, so nobody else can make a pipe of that name first.

#[path = "windows/detached.rs"]
mod detached;

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::Path;
use std::process::Command;

use tokio::net::windows::named_pipe::{ClientOptions, NamedPipeServer, ServerOptions};

use detached::Detached;
pub use tokio::net::windows::named_pipe::NamedPipeClient as Stream;

const ERROR_PIPE_BUSY: i32 = 231;

/// Any user can list the names of pipes, and make one of a name that has become free. So the address that a killed
/// daemon has left must not be used.
pub const ADDRESS_CAN_BE_TAKEN_OVER: bool = true;

pub struct Listener {
    name: String,
    next: NamedPipeServer,
}

impl Listener {
    pub fn bind(folder: &Path) -> io::Result<Self> {
        let name = format!(
            r"\\.\pipe\skillway-{:x}{:x}",
            RandomState::new().hash_one(folder),
            RandomState::new().hash_one(folder)
        );
        Ok(Self { next: ServerOptions::new().first_pipe_instance(true).create(&name)?, name })
    }

    pub fn address(&self) -> String {
        self.name.clone()
    }

    /// A named pipe has no file that could be deleted.
    pub fn is_reachable(&self) -> bool {
        true
    }

    pub async fn accept(&mut self) -> io::Result<NamedPipeServer> {
        self.next.connect().await?;
        Ok(std::mem::replace(&mut self.next, ServerOptions::new().create(&self.name)?))
    }
}

pub async fn connect(address: &str) -> io::Result<Stream> {
    loop {
        match ClientOptions::new().open(address) {
            Err(error) if error.raw_os_error() == Some(ERROR_PIPE_BUSY) => {
                tokio::time::sleep(std::time::Duration::from_millis(5)).await
            }
            opened => return opened,
        }
    }
}

/// Starts the daemon, and waits until it has written its `address`.
pub async fn start_daemon(command: Command, address: &Path) -> io::Result<()> {
    let old_address = std::fs::read(address).ok();
    let daemon = Detached::spawn(&command)?;
    while !std::fs::read(address).is_ok_and(|new| Some(new) != old_address) {
        if daemon.has_exited() {
            return Err(io::Error::other("the daemon did not start"));
        }
        tokio::time::sleep(super::RETRY).await;
    }
    Ok(())
}

/// Called by the daemon, to leave the terminal of the process that started it.
pub fn detach_self() {}
