//! Moving bytes between the client and the server's process, and starting and ending that process.
//!
//! Each direction has a buffer, and its source is read only while that buffer is small. So a side
//! that does not read holds the other back, as it would without us.

#[cfg_attr(unix, path = "pump/unix.rs")]
#[cfg_attr(windows, path = "pump/windows.rs")]
mod signals;

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::time::{Instant, sleep_until, timeout};

use super::Wrap;
use super::cache::Cache;
use super::calls::Calls;
use super::gate::Gate;
use super::last_start;
use super::launcher::{Launcher, Prepared};
use super::review::Review;
use super::session::Session;
use crate::limits::MAX_WRAPPED_MESSAGE_BYTES;
use crate::sources::mcp::lifecycle::process::GRACE;
use crate::sources::mcp::skill_name_of;
use crate::sys::presence::Presence;
use crate::sys::process_tree::ProcessTree;
use crate::sys::sandbox;
use signals::StopSignals;

/// A source is not read while its buffer holds this much.
const BUFFER_BYTES: usize = 1024 * 1024;
/// The client is not read while it leaves this much unread, since our own answers would pile up.
const MAX_UNREAD_BYTES: usize = 64 * 1024 * 1024;
/// How long a server that has failed is still read. A child that it left behind may hold its output open.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(250);
/// How often we look whether the agent is still there, once it has closed our input.
const ORPHAN_CHECK: Duration = Duration::from_secs(1);

/// Reads whole lines. A read that is cancelled loses nothing.
struct Lines<R> {
    reader: BufReader<R>,
    partial: Vec<u8>,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    fn new(reader: R) -> Self {
        Self { reader: BufReader::with_capacity(64 * 1024, reader), partial: Vec::new() }
    }

    /// The next line with its line break; `None` at the end.
    async fn next(&mut self) -> io::Result<Option<Vec<u8>>> {
        let room = (MAX_WRAPPED_MESSAGE_BYTES + 1 - self.partial.len()) as u64;
        // A connection that was reset has ended like any other.
        _ = (&mut self.reader).take(room).read_until(b'\n', &mut self.partial).await;
        if self.partial.len() > MAX_WRAPPED_MESSAGE_BYTES {
            return Err(io::Error::other(format!("a message is over the limit of {MAX_WRAPPED_MESSAGE_BYTES} bytes")));
        }
        Ok(Some(std::mem::take(&mut self.partial)).filter(|line| !line.is_empty()))
    }
}

/// Writes some of `buffer`, and removes what was written. A write that is cancelled loses nothing.
async fn write_some(writer: &mut (impl AsyncWrite + Unpin), buffer: &mut VecDeque<u8>) -> io::Result<()> {
    let written = writer.write(buffer.as_slices().0).await?;
    buffer.drain(..written);
    if buffer.is_empty() {
        buffer.shrink_to(BUFFER_BYTES);
    }
    Ok(())
}

/// Waits for `future`, or for ever if there is none.
async fn maybe<T>(future: Option<impl Future<Output = T>>) -> T {
    match future {
        Some(future) => future.await,
        None => std::future::pending().await,
    }
}

/// The server's process.
struct Running {
    tree: ProcessTree,
    /// Absent once it is closed.
    input: Option<ChildStdin>,
    /// Absent once the server has closed it.
    output: Option<Lines<ChildStdout>>,
    status: Option<ExitStatus>,
    /// When we stop waiting for the other of its exit and the end of its output.
    give_up_at: Option<Instant>,
    _presence: Option<Presence>,
}

impl Running {
    async fn start(launcher: &mut Launcher, session: &mut Session) -> Result<Self, String> {
        let Prepared { mut command, is_confined, secrets } = launcher.prepare().await?;
        secrets.iter().for_each(|secret| session.note_secret(secret));
        if is_confined {
            session.advice = sandbox::GENERAL_HINT;
        } else {
            signals::keep_name(&mut command, &launcher.name_as_given);
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let tree = if session.may_stop_server() {
            ProcessTree::spawn(command)
        } else {
            ProcessTree::spawn_in_our_group(command)
        };
        let mut tree = tree.map_err(|error| format!("its command cannot be run: {error}"))?;
        let (input, output, _) = tree.take_pipes();
        let presence = launcher.cache.as_ref().and_then(|cache| Presence::announce(cache, &launcher.skill));
        Ok(Self { tree, input, output: output.map(Lines::new), status: None, give_up_at: None, _presence: presence })
    }

    /// Closes its input, which is how MCP asks a server to exit, and ends it if it stays.
    async fn stop(mut self) -> Option<ExitStatus> {
        self.input = None;
        let status = timeout(GRACE, self.tree.wait()).await.ok().and_then(Result::ok);
        self.tree.end(GRACE).await;
        status
    }
}

/// Looks the program up as the agent would have. Some agents expand a leading `~/` in a command, but not in an argument.
fn find_program(wrap: &Wrap) -> io::Result<PathBuf> {
    let home = wrap.environment.get("HOME").or(wrap.environment.get("USERPROFILE"));
    let in_home =
        Path::new(&wrap.program).strip_prefix("~").ok().zip(home).map(|(rest, home)| Path::new(home).join(rest));
    let program = in_home.unwrap_or_else(|| wrap.program.clone().into());
    let path = wrap.environment.get("PATH").unwrap_or("/usr/bin:/bin".as_ref());
    which::which_in(&program, Some(path), std::env::current_dir().unwrap_or_default()).map_err(|_| {
        let message = format!("the command `{}` was not found, or is not executable", program.display());
        io::Error::new(io::ErrorKind::NotFound, message)
    })
}

/// One thing that has happened.
enum Event {
    FromClient(Option<Vec<u8>>),
    FromServer(Option<Vec<u8>>),
    ServerExited(ExitStatus),
    ServerStoppedReading,
    ClientStoppedReading,
    StopSignal(signals::Signal),
    /// A write made progress, or a deadline passed.
    Nothing,
}

pub(super) async fn run(wrap: Wrap) -> io::Result<ExitStatus> {
    let last_start = last_start::record_of(wrap.cache.as_deref(), &wrap.name);
    let program = find_program(&wrap).inspect_err(|error| last_start.note_failure(&error.to_string()))?;
    let cache = Cache::open(&wrap, &program);
    let skill = skill_name_of(&wrap.name);
    let calls = Calls::new(skill.clone(), cache.named_secrets(), wrap.events);
    let review = Review::new(wrap.name.clone(), cache.named_secrets());
    let gate = Gate::new(skill.clone(), wrap.rules, review, wrap.record);
    let mut session = Session::new(wrap.name, cache, gate, calls, last_start);
    let mut launcher = Launcher {
        program,
        name_as_given: wrap.program,
        args: wrap.args,
        environment: wrap.environment,
        read_rules: wrap.start_rules,
        skill,
        cache: wrap.cache,
    };

    let (input, mut output) = rmcp::transport::io::stdio_pipes();
    let outcome = relay(&mut session, &mut launcher, Lines::new(input), &mut output).await;
    session.end();
    if session.advice == sandbox::GENERAL_HINT
        && outcome.as_ref().is_ok_and(|status| status.code().is_some_and(|code| code != 0))
    {
        tracing::warn!("the server has failed; {}", session.advice);
    }
    let flush = async {
        output.write_all(session.to_client.make_contiguous()).await?;
        output.flush().await
    };
    // A client that has asked us to stop may not read any more.
    let is_stopped = outcome.as_ref().is_ok_and(|status| status.code().is_none());
    _ = timeout(if is_stopped { DRAIN_TIMEOUT } else { Duration::MAX }, flush).await;
    outcome
}

async fn relay(
    session: &mut Session,
    launcher: &mut Launcher,
    input: Lines<impl AsyncRead + Unpin>,
    output: &mut (impl AsyncWrite + Unpin),
) -> io::Result<ExitStatus> {
    let mut signals = StopSignals::listen()?;
    let mut input = Some(input);
    let mut server: Option<Running> = None;
    let mut orphan_check = None;
    let mut needs_flush = false;
    loop {
        session.advance();
        let can_close_input = input.is_none() && session.note_client_exit();
        if let Some(running) = server.take_if(|_| !session.wants_server()) {
            running.stop().await;
        } else if server.is_none() && session.wants_server() {
            match Running::start(launcher, session).await {
                Ok(running) => server = Some(running),
                Err(reason) => session.fail_to_start(&reason),
            }
        }
        if let Some(failure) = session.failure.take() {
            return Err(io::Error::other(failure));
        }
        match &mut server {
            None if input.is_none() => return Ok(ExitStatus::default()),
            Some(running) if can_close_input => running.input = None,
            _ => {}
        }

        let reads_client = session.unsent_bytes() < BUFFER_BYTES && session.to_client.len() < MAX_UNREAD_BYTES;
        let reads_server = session.to_client.len() < BUFFER_BYTES;
        // While the client holds the server's output back, there is more of it to come.
        let give_up_at = server.as_ref().and_then(|running| running.give_up_at).filter(|_| reads_server);
        let deadline = [session.next_deadline(), give_up_at, orphan_check].into_iter().flatten().min();
        let (tree, server_input, server_output) = match &mut server {
            Some(Running { tree, input, output, status, .. }) => {
                (Some(tree).filter(|_| status.is_none()), input.as_mut(), output.as_mut())
            }
            None => (None, None, None),
        };
        let Session { to_client, to_server, .. } = session;
        let writes_client = needs_flush || !to_client.is_empty();
        let write_to_client = async {
            if !to_client.is_empty() {
                write_some(output, to_client).await?;
                needs_flush = true;
            }
            output.flush().await.inspect(|()| needs_flush = false)
        };
        let server_input = server_input.filter(|_| !to_server.is_empty());
        let event = tokio::select! {
            written = write_to_client, if writes_client => written.map_or(Event::ClientStoppedReading, |()| Event::Nothing),
            written = maybe(server_input.map(|input| write_some(input, to_server))) => {
                written.map_or(Event::ServerStoppedReading, |()| Event::Nothing)
            }
            line = maybe(server_output.map(Lines::next)), if reads_server => Event::FromServer(line?),
            line = maybe(input.as_mut().map(Lines::next)), if reads_client => Event::FromClient(line?),
            status = maybe(tree.map(ProcessTree::wait)) => Event::ServerExited(status?),
            signal = signals.next() => Event::StopSignal(signal),
            () = maybe(deadline.map(sleep_until)) => Event::Nothing,
        };

        match (event, &mut server) {
            (Event::FromClient(Some(line)), _) => session.take_from_client(&line),
            (Event::FromServer(Some(line)), _) => session.take_from_server(&line),
            (Event::FromClient(None), _) => {
                input = None;
                orphan_check = Some(Instant::now() + ORPHAN_CHECK);
            }
            (Event::ClientStoppedReading, _) => {
                input = None;
                needs_flush = false;
                session.to_client.clear();
                orphan_check.get_or_insert_with(|| Instant::now() + ORPHAN_CHECK);
            }
            (Event::StopSignal(signal), Some(running)) if running.status.is_none() => {
                signals::pass_on(signal, &running.tree);
                session.note_stop_signal();
            }
            (Event::StopSignal(signal), _) => return Ok(signals::status_of(signal)),
            (Event::FromServer(None), Some(running)) => {
                running.output = None;
                running.give_up_at.get_or_insert(Instant::now() + GRACE);
            }
            (Event::ServerExited(status), Some(running)) => {
                running.status = Some(status);
                // A launcher may exit with success and leave the server on its pipes.
                running.give_up_at = (!status.success()).then(|| Instant::now() + DRAIN_TIMEOUT);
            }
            (Event::ServerStoppedReading, Some(running)) => running.input = None,
            _ => {}
        }
        if server.as_ref().is_some_and(|running| running.input.is_none()) {
            session.to_server.clear();
        }

        // While the agent lives, it decides how long its server may take to exit.
        let is_orphaned = orphan_check.take_if(|check| *check <= Instant::now()).is_some_and(|_| {
            orphan_check = Some(Instant::now() + ORPHAN_CHECK);
            signals.has_lost_parent()
        });
        let is_overdue = give_up_at.is_some_and(|deadline| deadline <= Instant::now());
        let has_ended = |running: &mut Running| running.status.is_some() && running.output.is_none();
        if let Some(running) = server.take_if(|running| has_ended(running) || is_overdue || is_orphaned) {
            let status = running.stop().await.unwrap_or_else(signals::killed);
            if !session.note_server_exit(status) {
                return Ok(status);
            }
        }
    }
}
