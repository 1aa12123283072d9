//! Noticing that a tree of skills may have changed, and where. An event only asks for a new look at its path.

mod events;
mod unrelated;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use notify::{ErrorKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::time::sleep;

use super::listing::Listing;
use super::stamp::{Identity, identity};
use super::walk::Tree;
use crate::sys::blocking::{blocking, lock};
use events::Events;

/// Linux needs a watch for each folder anyway, so naming them leaves out `node_modules`. Elsewhere one watch covers a tree.
const EACH_FOLDER: bool = cfg!(target_os = "linux");
/// An editor saves in several steps; they are given this long to end.
const SETTLE: Duration = Duration::from_millis(40);
/// How often to look at what no event tells of.
const POLL: Duration = Duration::from_secs(1);

pub(super) struct Watch {
    root: PathBuf,
    /// The last scan, until its folders are watched.
    scanned: Mutex<Option<(Tree, Duration)>>,
    state: Arc<Mutex<Watches>>,
    events: Arc<Events>,
    /// What the scan that [`changed`](Self::changed) has asked for must look at, unless that is all.
    due: Mutex<Option<HashSet<PathBuf>>>,
}

/// A watch follows its folder when that is moved, so each is kept with the folder it is on,
/// and with that folder's listing at the time.
struct Watched {
    folder: Option<Identity>,
    listing: Weak<Listing>,
}

#[derive(Default)]
struct Watches {
    watcher: Option<RecommendedWatcher>,
    /// Whether events cannot be relied on, so that we scan at intervals.
    polling: bool,
    watched: HashMap<PathBuf, Watched>,
    /// New folders without a skill, which have caused no scan. The next scan has to read them.
    unrelated: HashSet<PathBuf>,
    /// The folder that the root was when it was watched. It may be a link, or be missing.
    root: Option<Identity>,
    scan_time: Duration,
    warned: bool,
}

impl Watch {
    pub fn new(root: PathBuf) -> Self {
        Self { root, scanned: Mutex::default(), state: Arc::default(), events: Arc::default(), due: Mutex::default() }
    }

    /// Takes note of a scan. The watches are set later, so that they delay no listing.
    pub fn follow(&self, tree: Tree, scan_time: Duration) {
        *lock(&self.scanned) = Some((tree, scan_time));
    }

    /// The paths that the next scan may keep to. A scan that no event asked for looks at all.
    pub fn take_touched(&self) -> Option<HashSet<PathBuf>> {
        lock(&self.due).take()
    }

    pub async fn changed(&self) {
        loop {
            self.wait().await;
            let state = self.state.clone();
            let events = self.events.clone();
            if !blocking(move || lock(&state).pass_over_unrelated(&events)).await {
                break;
            }
        }
        let mut state = lock(&self.state);
        std::mem::take(&mut state.unrelated).into_iter().for_each(|folder| self.events.touch(Some(folder)));
        let touched = self.events.take();
        // Should a platform spell a path otherwise than we do, no change must be missed for it.
        let is_known = |path: &PathBuf| path.ancestors().any(|folder| state.watched.contains_key(folder));
        *lock(&self.due) = touched.filter(|touched| !state.polling && touched.iter().all(is_known));
    }

    async fn wait(&self) {
        loop {
            let scanned = lock(&self.scanned).take();
            if let Some((tree, scan_time)) = scanned {
                let state = self.state.clone();
                let events = self.events.clone();
                // Whoever waited for the first scan goes first.
                if lock(&state).watcher.is_none() {
                    sleep(scan_time.min(POLL)).await;
                }
                // What happened in a folder between its scan and its watch needs another look.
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
                () = self.events.arrived.notified() => return sleep(SETTLE.max(scan_time)).await,
                () = sleep(if polling { POLL.max(scan_time * 20) } else { POLL }) => {}
            }
            let root = self.root.clone();
            if polling || blocking(move || identity(&root)).await != watched_root {
                return self.events.touch(None);
            }
        }
    }
}

impl Watches {
    /// Watches what `tree` holds and nothing else. Returns whether a watch was added.
    fn update(&mut self, tree: Tree, scan_time: Duration, events: Arc<Events>) -> bool {
        self.root = tree.tops.first().and_then(|root| identity(root));
        self.scan_time = scan_time;
        self.polling = tree.dangling;
        let wanted =
            if EACH_FOLDER { tree.folders } else { tree.tops.into_iter().map(|top| (top, Weak::new())).collect() };
        self.watch_only(wanted, events).unwrap_or_else(|error| {
            if !std::mem::replace(&mut self.warned, true) {
                tracing::warn!("folders cannot be watched ({error}), so they are scanned at intervals");
            }
            self.polling = true;
            false
        })
    }

    /// Watches exactly the `wanted` folders. A folder whose listing has not changed keeps its watch.
    fn watch_only(&mut self, mut wanted: HashMap<PathBuf, Weak<Listing>>, events: Arc<Events>) -> notify::Result<bool> {
        let watcher = match &mut self.watcher {
            Some(watcher) => watcher,
            None if wanted.is_empty() => return Ok(false),
            none => {
                let events = events.clone();
                // Without the mask, our own reads would be events too.
                let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
                none.insert(RecommendedWatcher::new(move |event| events.report(event), config)?)
            }
        };
        let alive: HashSet<PathBuf> = watcher.watched_paths()?.into_iter().map(|watched| watched.path).collect();
        self.watched.retain(|path, watched| {
            let is_same = |now: &Weak<Listing>| {
                (now.strong_count() > 0 && now.ptr_eq(&watched.listing)) || identity(path) == watched.folder
            };
            // A watch ends when its folder is deleted, whose inode a new one may get.
            let keep = alive.contains(path) && wanted.get(path).is_some_and(is_same);
            if let Some(now) = keep.then(|| wanted.remove(path)).flatten() {
                watched.listing = now;
            }
            if !keep {
                _ = watcher.unwatch(path);
            }
            keep
        });
        self.watched.reserve(wanted.len());
        let mut added = false;
        for (path, listing) in wanted {
            let folder = identity(&path);
            let mode = if EACH_FOLDER { RecursiveMode::NonRecursive } else { RecursiveMode::Recursive };
            match watcher.watch(&path, mode) {
                Ok(()) => {
                    events.touch(Some(path.clone()));
                    self.watched.insert(path, Watched { folder, listing });
                    added = true;
                }
                Err(error) if matches!(error.kind, ErrorKind::MaxFilesWatch) => return Err(error),
                // It is gone or unreadable, and its parent's watch tells when that changes.
                Err(_) => {}
            }
        }
        Ok(added)
    }
}
