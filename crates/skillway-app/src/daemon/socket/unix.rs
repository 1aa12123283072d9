//! The daemon's socket and its process on Unix.

use std::io::{self, BufRead};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tokio::net::UnixListener;

pub use tokio::net::UnixStream as Stream;

/// Both ends check who the other is, so an address that a dead daemon has left does no harm.
pub const ADDRESS_CAN_BE_TAKEN_OVER: bool = false;

/// The shortest limit on a socket's path, that of macOS.
const MAX_PATH: usize = 100;

pub struct Listener {
    inner: UnixListener,
    path: PathBuf,
    /// Where the socket is if the daemon's own folder has too long a path.
    _folder: Option<tempfile::TempDir>,
}

impl Listener {
    pub fn bind(folder: &Path) -> io::Result<Self> {
        let elsewhere = || {
            tempfile::Builder::new().prefix("skillway").permissions(PermissionsExt::from_mode(0o700)).tempdir_in("/tmp")
        };
        let spare = (folder.join("socket").as_os_str().len() > MAX_PATH).then(elsewhere).transpose()?;
        let path = spare.as_ref().map_or(folder, |spare| spare.path()).join("socket");
        _ = std::fs::remove_file(&path);
        let inner = UnixListener::bind(&path)?;
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600))?;
        Ok(Self { inner, path, _folder: spare })
    }

    pub fn address(&self) -> String {
        self.path.to_string_lossy().into_owned()
    }

    /// False once the socket's file is gone, as after a cleaner of temporary files has run.
    pub fn is_reachable(&self) -> bool {
        self.path.exists()
    }

    pub async fn accept(&mut self) -> io::Result<Stream> {
        ours(self.inner.accept().await?.0)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.path);
    }
}

pub async fn connect(address: &str) -> io::Result<Stream> {
    ours(Stream::connect(address).await?)
}

/// Refuses another user's socket. Both ends check this, since a job carries the caller's variables and runs the owner's
/// servers.
fn ours(stream: Stream) -> io::Result<Stream> {
    if stream.peer_cred()?.uid() == rustix::process::geteuid().as_raw() {
        Ok(stream)
    } else {
        Err(io::Error::other("the socket is another user's"))
    }
}

/// Starts the daemon, and waits for the one line in which it says that it is ready, or why it is not.
pub async fn start_daemon(mut command: Command, _address: &Path) -> io::Result<()> {
    // It must not inherit a pipe or a lock, which it would hold for as long as it runs.
    close_fds::set_fds_cloexec_threadsafe(3, &[]);
    let mut daemon = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let (said, first_line) = tokio::sync::oneshot::channel();
    // The thread goes on to reap the daemon, in case we outlive it.
    std::thread::spawn(move || {
        _ = said.send(daemon.stdout.take().and_then(|output| io::BufReader::new(output).lines().next()?.ok()));
        daemon.wait()
    });
    match first_line.await.ok().flatten().as_deref() {
        Some("ready") => Ok(()),
        complaint => Err(io::Error::other(complaint.unwrap_or("the daemon did not start").to_owned())),
    }
}

/// Called by the daemon, to leave the terminal of the process that started it.
pub fn detach_self() {
    _ = rustix::process::setsid();
}
