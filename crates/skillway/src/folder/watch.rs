//! Noticing that a tree of skills may have changed. Any event only asks for a new scan.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;
use tokio::time::sleep;

use super::walk::Tree;
use crate::blocking::{blocking, lock};

/// An editor saves in several steps; they are given this long to end.
const SETTLE: Duration = Duration::from_millis(40);
/// How often to look at what no event tells of.
const POLL: Duration = Duration::from_secs(1);

/// Linux spends one watch on each folder either way, so naming them leaves out
/// `node_modules`. Elsewhere one watch covers a whole tree.
const EACH_FOLDER: bool = cfg!(target_os = "linux");

pub(super) struct Watch {
    root: PathBuf,
    /// The last scan, until its folders are watched.
    scanned: Mutex<Option<(Tree, Duration)>>,
    state: Arc<Mutex<State>>,
    events: Arc<Notify>,
}

#[derive(Default)]
struct State {
    watcher: Option<RecommendedWatcher>,
    /// Whether events cannot be relied on, so that we scan at intervals.
    polling: bool,
    /// Where the root led at the last scan.
    real_root: Option<PathBuf>,
    scan_time: Duration,
    warned: bool,
}

impl Watch {
    pub fn new(root: PathBuf) -> Self {
        Self { root, scanned: Mutex::default(), state: Arc::default(), events: Arc::default() }
    }

    /// Takes note of a scan. The watches are set later, so that they delay no listing.
    pub fn follow(&self, tree: Tree, scan_time: Duration) {
        *lock(&self.scanned) = Some((tree, scan_time));
    }

    pub async fn changed(&self) {
        loop {
            let scanned = lock(&self.scanned).take();
            if let Some((tree, scan_time)) = scanned {
                let (state, events) = (self.state.clone(), self.events.clone());
                // What happened in a folder between its scan and its watch needs another scan.
                if blocking(move || lock(&state).update(tree, scan_time, events)).await {
                    return;
                }
            }
            let (polling, real_root, scan_time) = {
                let state = lock(&self.state);
                (state.polling, state.real_root.clone(), state.scan_time)
            };
            tokio::select! {
                // A file that never stops changing keeps us scanning half the time at most.
                () = self.events.notified() => return sleep(SETTLE.max(scan_time)).await,
                () = sleep(if polling { POLL.max(scan_time * 20) } else { POLL }) => {}
            }
            let root = self.root.clone();
            let leads_to = blocking(move || {
                dunce::canonicalize(root)
                    .ok()
                    .and_then(|real| if real.is_file() { real.parent().map(PathBuf::from) } else { Some(real) })
            });
            if polling || leads_to.await != real_root {
                return;
            }
        }
    }
}

impl State {
    /// Watches what `tree` holds and nothing else. Returns whether a watch was added.
    fn update(&mut self, tree: Tree, scan_time: Duration, events: Arc<Notify>) -> bool {
        (self.real_root, self.scan_time, self.polling) = (tree.tops.first().cloned(), scan_time, tree.dangling);
        let wanted = if EACH_FOLDER { tree.folders } else { tree.tops.into_iter().collect() };
        self.watch_only(wanted, events).unwrap_or_else(|error| {
            if !std::mem::replace(&mut self.warned, true) {
                tracing::warn!("folders cannot be watched ({error}), so they are scanned at intervals");
            }
            self.polling = true;
            false
        })
    }

    fn watch_only(&mut self, mut wanted: HashSet<PathBuf>, events: Arc<Notify>) -> notify::Result<bool> {
        let watcher = match &mut self.watcher {
            Some(watcher) => watcher,
            None if wanted.is_empty() => return Ok(false),
            // Without the mask, our own reads would be events too.
            none => none.insert(RecommendedWatcher::new(
                move |_| events.notify_one(),
                Config::default().with_event_kinds(EventKindMask::CORE),
            )?),
        };
        for watched in watcher.watched_paths()? {
            if !wanted.remove(&watched.path) {
                _ = watcher.unwatch(&watched.path);
            }
        }
        let mut added = false;
        for folder in wanted {
            match watcher
                .watch(&folder, if EACH_FOLDER { RecursiveMode::NonRecursive } else { RecursiveMode::Recursive })
            {
                Ok(()) => added = true,
                Err(error) if matches!(error.kind, notify::ErrorKind::MaxFilesWatch) => return Err(error),
                // It is gone or unreadable, and its parent's watch tells when that changes.
                Err(_) => {}
            }
        }
        Ok(added)
    }
}
