//! The daemon's pipe and its process on Windows.
//!
//! By default only a pipe's owner and administrators can write to it. Its name is random and
//! is kept in the owner's profile, so nobody else can make a pipe of that name first.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::windows::process::CommandExt;
use std::path::Path;

use tokio::net::windows::named_pipe::{ClientOptions, NamedPipeServer, ServerOptions};

pub use tokio::net::windows::named_pipe::NamedPipeClient as Stream;

const ERROR_PIPE_BUSY: i32 = 231;
const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
const CREATE_NO_WINDOW: u32 = 0x0800_0000;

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

/// What the starter does to set the daemon free of its console.
pub fn detach_child(command: &mut std::process::Command) {
    command.creation_flags(CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW);
}

/// Called by the daemon, to leave the terminal of the process that started it.
pub fn detach_self() {}
