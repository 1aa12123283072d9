//! Noticing that a tree of skills may have changed. Any event only asks for a new scan.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;
use tokio::time::sleep;

use super::files::{Identity, identity};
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
    /// A watch follows its folder when that is moved, so each is kept with the folder it is on.
    watched: HashMap<PathBuf, Option<Identity>>,
    /// The folder that the root was when it was watched. It may be a link, or be missing.
    root: Option<Identity>,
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
            let (polling, watched_root, scan_time) = {
                let state = lock(&self.state);
                (state.polling, state.root, state.scan_time)
            };
            tokio::select! {
                // A file that never stops changing keeps us scanning half the time at most.
                () = self.events.notified() => return sleep(SETTLE.max(scan_time)).await,
                () = sleep(if polling { POLL.max(scan_time * 20) } else { POLL }) => {}
            }
            let root = self.root.clone();
            if polling || blocking(move || identity(&root)).await != watched_root {
                return;
            }
        }
    }
}

impl State {
    /// Watches what `tree` holds and nothing else. Returns whether a watch was added.
    fn update(&mut self, tree: Tree, scan_time: Duration, events: Arc<Notify>) -> bool {
        (self.root, self.scan_time, self.polling) =
            (tree.tops.first().and_then(|root| identity(root)), scan_time, tree.dangling);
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
        // The watcher forgets a folder that is deleted, whose inode a new one may get.
        let live: HashSet<PathBuf> = watcher.watched_paths()?.into_iter().map(|watched| watched.path).collect();
        self.watched.retain(|folder, was| {
            let keep = live.contains(folder) && identity(folder) == *was && wanted.remove(folder);
            if !keep {
                _ = watcher.unwatch(folder);
            }
            keep
        });
        let mut added = false;
        for folder in wanted {
            let is = identity(&folder);
            match watcher
                .watch(&folder, if EACH_FOLDER { RecursiveMode::NonRecursive } else { RecursiveMode::Recursive })
            {
                Ok(()) => added |= self.watched.insert(folder, is).is_none(),
                Err(error) if matches!(error.kind, notify::ErrorKind::MaxFilesWatch) => return Err(error),
                // It is gone or unreadable, and its parent's watch tells when that changes.
                Err(_) => {}
            }
        }
        Ok(added)
    }
}
