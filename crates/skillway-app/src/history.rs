//! The history of calls: a SQLite file that every Skillway process of a user writes to.

pub mod query;

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
pub use rusqlite::Connection;
use rusqlite::{TransactionBehavior, params};
use skillway::{CallEvent, ErrorKind, Hub, Outcome};
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::watch;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// The version of the file's format, kept as its `user_version`.
const FORMAT: i64 = 1;
/// The calls that are kept; the oldest go.
const MAX_CALLS: i64 = 50_000;
/// Calls within this time share one write.
const GATHERING: Duration = Duration::from_millis(50);

const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS calls (
    id INTEGER PRIMARY KEY, time_ms INTEGER NOT NULL, caller TEXT, skill TEXT NOT NULL, tool TEXT NOT NULL,
    duration_ms REAL NOT NULL, outcome TEXT NOT NULL, argument_bytes INTEGER NOT NULL, result_bytes INTEGER NOT NULL,
    arguments TEXT, preview TEXT
); PRAGMA user_version = 1;";

/// What only some calls have. It is a table of its own, so that a Skillway which does not know it can share the file.
const DETAILS: &str = "CREATE TABLE IF NOT EXISTS details (id INTEGER PRIMARY KEY, reason TEXT, run TEXT)";

pub fn open(path: &Path) -> Result<Connection> {
    path.parent().map(skillway_config::places::create_private).transpose()?;
    // Switching to a write-ahead log does not wait for other processes, so they take turns.
    let turn = std::fs::File::options().create(true).read(true).append(true).open(path.with_extension("lock"))?;
    turn.lock()?;
    let database = Connection::open(path)?;
    database.busy_timeout(Duration::from_secs(10))?;
    match database.pragma_query_value(None, "user_version", |row| row.get::<_, i64>(0))? {
        0 => database.execute_batch(&format!("PRAGMA journal_mode = WAL; {SCHEMA}"))?,
        FORMAT => {}
        _ => bail!("{} is from a newer Skillway; upgrade this one", path.display()),
    }
    database.execute_batch(DETAILS)?;
    database.pragma_update(None, "synchronous", "NORMAL")?;
    Ok(database)
}

/// Reads every page of the file, since opening it reads only the first.
pub fn verify(path: &Path) -> Result<()> {
    let read = || match open(path)?.pragma_query_value(None, "quick_check", |row| row.get::<_, String>(0))?.as_str() {
        "ok" => Ok(()),
        _ => bail!("it is damaged"),
    };
    read().map_err(|error| with_advice(path, error))
}

/// `error`, which came from the history at `path`, with that path and the next step.
fn with_advice(path: &Path, error: anyhow::Error) -> anyhow::Error {
    anyhow::anyhow!("{}: {error:#}; delete it if it is damaged, or make its folder writable", path.display())
}

/// Adds that advice to an error of the database, and leaves any other error as it is.
pub fn advise_if_its_own(path: &Path, error: anyhow::Error) -> anyhow::Error {
    if error.is::<rusqlite::Error>() { with_advice(path, error) } else { error }
}

pub fn word(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Done => "ok",
        Outcome::Cancelled => "cancelled",
        Outcome::Error(ErrorKind::Usage) => "invalid",
        Outcome::Error(ErrorKind::Unavailable) => "unavailable",
        Outcome::Error(ErrorKind::Refused) => "refused",
        _ => "error",
    }
}

fn append(database: &mut Connection, events: &[(SystemTime, CallEvent)]) -> Result<()> {
    let batch = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for (ended, event) in events {
        let began =
            ended.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().saturating_sub(event.duration).as_millis()
                as i64;
        let duration = event.duration.as_micros() as f64 / 1000.0;
        let sizes = [event.argument_bytes as i64, event.result_bytes as i64];
        let row = params![
            began,
            event.caller,
            event.skill,
            event.tool,
            duration,
            word(event.outcome),
            sizes[0],
            sizes[1],
            event.arguments,
            event.preview
        ];
        batch.prepare_cached("INSERT INTO calls VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?.execute(row)?;
        if event.reason.is_some() || event.run.is_some() {
            let details = params![batch.last_insert_rowid(), event.reason, event.run];
            batch.prepare_cached("INSERT OR REPLACE INTO details VALUES (?, ?, ?)")?.execute(details)?;
        }
    }
    let newest_to_go = batch.last_insert_rowid() - MAX_CALLS;
    batch.execute("DELETE FROM calls WHERE id <= ?", [newest_to_go])?;
    batch.execute("DELETE FROM details WHERE id <= ?", [newest_to_go])?;
    Ok(batch.commit()?)
}

/// Which calls are recorded, and where.
#[derive(Default)]
pub struct Recording {
    pub file: Option<PathBuf>,
    /// The skills whose calls the daemon records, unless they are refused before they reach it.
    pub elsewhere: Vec<String>,
}

/// Writes a hub's calls to the history, in the background: no call waits for it or fails by it.
pub struct Recorder {
    pub recording: watch::Sender<Recording>,
    flushes: mpsc::UnboundedSender<oneshot::Sender<()>>,
    closed: CancellationToken,
    task: TaskTracker,
}

impl Recorder {
    pub fn start(hub: &Hub, recording: Recording) -> Self {
        Self::of_events(hub.events(), recording)
    }

    pub fn of_events(events: Receiver<CallEvent>, recording: Recording) -> Self {
        let (flushes, asked) = mpsc::unbounded_channel();
        let recorder = Self {
            recording: watch::Sender::new(recording),
            flushes,
            closed: CancellationToken::new(),
            task: TaskTracker::new(),
        };
        recorder.task.spawn(record(events, recorder.recording.subscribe(), asked, recorder.closed.clone()));
        recorder
    }

    /// Waits until every call so far is written.
    pub async fn flush(&self) {
        let (done, written) = oneshot::channel();
        _ = self.flushes.send(done);
        _ = written.await;
    }

    /// Writes every call so far, and records no more.
    pub async fn close(&self) {
        self.closed.cancel();
        self.task.close();
        self.task.wait().await;
    }
}

async fn record(
    mut events: Receiver<CallEvent>,
    recording: watch::Receiver<Recording>,
    mut flushes: mpsc::UnboundedReceiver<oneshot::Sender<()>>,
    closed: CancellationToken,
) {
    let mut database = None;
    let mut warned = false;
    let mut open_ended = true;
    while open_ended {
        let mut batch = Vec::new();
        let mut deadline = None;
        // Dropping this, after the write, ends the wait of whoever asked for a flush.
        let mut _flush = None;
        loop {
            let received = tokio::select! {
                biased;
                () = async { tokio::time::sleep_until(deadline.unwrap_or_else(tokio::time::Instant::now)).await }, if deadline.is_some() => break,
                received = events.recv() => received,
                () = closed.cancelled() => Err(RecvError::Closed),
                Some(done) = flushes.recv() => {
                    _flush = Some(done);
                    break;
                }
            };
            match received {
                Ok(event) if event.is_admitted && recording.borrow().elsewhere.contains(&event.skill) => {}
                Ok(event) => batch.push((SystemTime::now(), event)),
                Err(RecvError::Lagged(missed)) => {
                    tracing::warn!("the history misses {missed} calls, which came too fast")
                }
                Err(RecvError::Closed) => {
                    open_ended = false;
                    break;
                }
            }
            deadline.get_or_insert_with(|| tokio::time::Instant::now() + GATHERING);
        }
        let Some(file) = recording.borrow().file.clone().filter(|_| !batch.is_empty()) else { continue };
        let path = file.clone();
        let opened = database.take();
        let written = tokio::task::spawn_blocking(move || {
            let mut database = opened.map_or_else(|| open(&path), Ok)?;
            append(&mut database, &batch).map(|()| database)
        });
        match written.await.map_err(Into::into).flatten() {
            Ok(opened) => database = Some(opened),
            Err(error) if !std::mem::replace(&mut warned, true) => {
                tracing::warn!("calls are not recorded in {}: {error:#}", file.display())
            }
            Err(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_oldest_calls_go() {
        let folder = tempfile::tempdir().unwrap();
        let mut database = open(&folder.path().join("history.sqlite")).unwrap();
        let hub = Hub::builder().start();
        let mut events = hub.events();
        _ = hub.call("s", skillway::ToolCall::default()).await;
        let event = (SystemTime::now(), events.recv().await.unwrap());
        append(&mut database, &vec![event; MAX_CALLS as usize + 7]).unwrap();
        let kept: (i64, i64) = database
            .query_row("SELECT count(*), min(id) FROM calls", [], |row| Ok((row.get(0)?, row.get(1)?)))
            .unwrap();
        assert_eq!(kept, (MAX_CALLS, 8));
    }
}
