//! A server's process: fed, drained, watched, and ended together with all that it started.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::limits::MAX_MESSAGE_BYTES;
use crate::sources::mcp::transport::pace::Pace;
use crate::sys::blocking::{blocking, lock};
use crate::sys::masking::Secrets;
use crate::sys::process_tree::ProcessTree;
use crate::{Cause, ServerLog};

/// How long a server has to leave once its input is closed, and again once it is asked to.
pub(crate) const GRACE: Duration = Duration::from_millis(1500);
/// Bytes of its log that are kept. It is more than is shown, so that a secret which the cut
/// would split is still masked.
const KEPT_LOG_BYTES: usize = 32 * 1024;
const SHOWN_LOG_CHARS: usize = 1500;
/// Bytes that may wait for a server that does not read.
const MAX_UNSENT_BYTES: usize = 4 * MAX_MESSAGE_BYTES;

/// A handle to the process. When the last one is dropped, the process is ended.
#[derive(Clone)]
pub(crate) struct Process {
    shared: Arc<Shared>,
    input: mpsc::UnboundedSender<Vec<u8>>,
    _end_on_drop: Arc<DropGuard>,
}

#[derive(Default)]
struct Shared {
    /// Cancelled when the process is of no more use, whether or not it still runs.
    ending: CancellationToken,
    exited: CancellationToken,
    /// Cancelled when nothing of it is left.
    gone: CancellationToken,
    /// Whether it closed its output before we asked it to leave.
    hung_up: AtomicBool,
    /// Why the process ended, unless we ended it.
    cause: OnceLock<String>,
    log: Mutex<VecDeque<u8>>,
    log_file: Option<(PathBuf, Secrets)>,
    /// Whether the log in memory has lines that are not in its file yet.
    unsaved: AtomicBool,
    unsent: AtomicUsize,
    id: Option<u32>,
    hides_log: bool,
}

impl Process {
    /// The end of its log is kept in `log_file`, without those secrets.
    pub fn spawn(
        mut command: Command,
        log_file: Option<(PathBuf, Secrets)>,
        hides_log: bool,
    ) -> io::Result<(Self, ChildStdout)> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut tree = ProcessTree::spawn(command)?;
        let (Some(stdin), Some(stdout), Some(stderr)) = tree.take_pipes() else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let shared = Arc::new(Shared { id: tree.id(), log_file, hides_log, ..Shared::default() });
        let (input, queue) = mpsc::unbounded_channel();
        tokio::spawn(shared.clone().supervise(tree, stdin, queue, stderr));
        Ok((Self { _end_on_drop: Arc::new(shared.ending.clone().drop_guard()), shared, input }, stdout))
    }

    pub fn id(&self) -> Option<u32> {
        self.shared.id
    }

    pub fn write_line(&self, mut line: Vec<u8>) -> io::Result<()> {
        line.push(b'\n');
        if self.shared.unsent.fetch_add(line.len(), Ordering::Relaxed) > MAX_UNSENT_BYTES {
            self.abandon(Some(format!("it left more than the limit of {MAX_UNSENT_BYTES} bytes of requests unread")));
        }
        self.input.send(line).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    /// Keeps a line of its output that was not JSON-RPC with its log.
    pub fn log_stray_output(&self, line: &[u8]) {
        if !line.trim_ascii().is_empty() {
            self.shared.log(&[line, b"\n"].concat());
        }
    }

    /// Begins to end the process. `cause` is what it did wrong, if anything.
    pub fn abandon(&self, cause: Option<String>) {
        if let Some(cause) = cause {
            _ = self.shared.cause.set(cause);
        }
        self.shared.ending.cancel();
    }

    pub fn hung_up(&self) {
        self.shared.hung_up.fetch_or(!self.is_ending(), Ordering::Relaxed);
        self.abandon(None);
    }

    pub fn is_ending(&self) -> bool {
        self.shared.ending.is_cancelled()
    }

    pub async fn ending(&self) {
        self.shared.ending.cancelled().await;
    }

    pub async fn exited(&self) {
        self.shared.exited.cancelled().await;
    }

    /// Ends the process and its descendants, and waits until they are gone.
    pub async fn stop(&self) {
        self.abandon(None);
        self.shared.gone.cancelled().await;
    }

    /// Ends the process, and says why it failed and what it last logged. `symptom` is what
    /// we saw, and stands in for the cause where the process gave none.
    pub async fn explain_failure(&self, symptom: &str, secrets: &Secrets) -> Cause {
        self.stop().await;
        let reason = self.shared.cause.get().map_or(symptom, String::as_str);
        let log = secrets.mask(&String::from_utf8_lossy(lock(&self.shared.log).make_contiguous()));
        let log = log.trim();
        let log = match log.char_indices().rev().nth(SHOWN_LOG_CHARS) {
            _ if self.shared.hides_log => ServerLog::Hidden,
            None => ServerLog::Text(log.to_owned()),
            Some((at, _)) => ServerLog::Text(format!("…{}", &log[at..])),
        };
        Cause { log, ..reason.into() }
    }
}

impl Shared {
    fn log(&self, bytes: &[u8]) {
        let mut log = lock(&self.log);
        log.extend(&bytes[bytes.len().saturating_sub(KEPT_LOG_BYTES)..]);
        let excess = log.len().saturating_sub(KEPT_LOG_BYTES);
        log.drain(..excess);
        self.unsaved.store(true, Ordering::Relaxed);
    }

    /// Writes whole lines only, since a secret that is cut in two is not recognised.
    async fn save_log(&self, is_complete: bool) {
        let Some((file, secrets)) =
            self.log_file.clone().filter(|_| self.unsaved.swap(false, Ordering::Relaxed) || is_complete)
        else {
            return;
        };
        let log = Vec::from(lock(&self.log).clone());
        let text = String::from_utf8_lossy(&log);
        let start = if log.len() < KEPT_LOG_BYTES { 0 } else { text.find('\n').map_or(text.len(), |end| end + 1) };
        let end = if is_complete { text.len() } else { text.rfind('\n').map_or(0, |end| end + 1) };
        if start < end {
            let text = secrets.mask(&text[start..end]);
            _ = blocking(move || crate::write_atomically(&file, text.as_bytes())).await;
        }
    }

    async fn supervise(
        self: Arc<Self>,
        mut tree: ProcessTree,
        stdin: ChildStdin,
        queue: mpsc::UnboundedReceiver<Vec<u8>>,
        stderr: ChildStderr,
    ) {
        let _gone = self.gone.clone().drop_guard();
        let mut draining = tokio::spawn(self.clone().drain(stderr));
        // Leaving this `select!` drops its input, which is how MCP asks a server to exit.
        let own_exit = tokio::select! {
            status = tree.wait() => Some(status),
            () = self.ending.cancelled() => None,
            () = self.feed(stdin, queue) => None,
            never = async {
                loop {
                    tokio::time::sleep(Duration::from_millis(500)).await;
                    self.save_log(false).await;
                }
            } => never,
        };
        let own_doing = !self.ending.is_cancelled() || self.hung_up.load(Ordering::Relaxed);
        self.ending.cancel();
        let status = match own_exit {
            Some(status) => Some(status),
            None => timeout(GRACE, tree.wait()).await.ok(),
        };
        if own_doing {
            _ = self.cause.set(match status {
                Some(Ok(status)) => format!("it ended with {status}"),
                _ => "it closed its input or output".to_owned(),
            });
        }
        self.exited.cancel();
        tree.end(GRACE).await;
        if timeout(Duration::from_millis(250), &mut draining).await.is_err() {
            draining.abort();
        }
        self.save_log(true).await;
    }

    /// Returns when the server no longer reads.
    async fn feed(&self, mut stdin: ChildStdin, mut queue: mpsc::UnboundedReceiver<Vec<u8>>) {
        while let Some(line) = queue.recv().await {
            if stdin.write_all(&line).await.is_err() || stdin.flush().await.is_err() {
                return;
            }
            self.unsent.fetch_sub(line.len(), Ordering::Relaxed);
        }
    }

    /// A server whose stderr nobody reads freezes once the pipe is full.
    async fn drain(self: Arc<Self>, mut stderr: ChildStderr) {
        let mut buffer = vec![0; 16 * 1024];
        let mut pace = Pace::default();
        while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
            self.log(&buffer[..length]);
            pace.count(length);
            pace.wait().await;
        }
    }
}
