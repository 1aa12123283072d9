//! What a server said about itself, kept on disk so that it need not run to be listed.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use rmcp::model::Tool;
use serde::{Deserialize, Serialize};
use skillway_format::{Digest, Problem};
use tokio::sync::watch;

use super::published::extension::Skills;
use super::{Endpoint, UpstreamConfig};
use crate::sys::blocking::{blocking_in_turn, lock};
use crate::{ItemLists, write_atomically};

/// The version of the cache's format. It is part of the file's name, so that two versions of
/// Skillway never read or replace each other's files.
const FORMAT: u32 = 1;

/// How often to look for a `refresh` by another process.
const POLL: Duration = Duration::from_secs(2);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Listing {
    /// Whether it has to be opened with `initialize`, which spares the next start a probe.
    pub legacy: bool,
    /// Whether it speaks only the legacy HTTP+SSE transport.
    pub sse: bool,
    /// Its own description.
    pub about: Option<String>,
    pub instructions: Option<String>,
    pub tools: Vec<Tool>,
    #[serde(default)]
    pub offer: ItemLists,
    #[serde(default)]
    pub skills: Skills,
    /// Present if its list of tools has more than one page.
    #[serde(default)]
    pub tools_on_first_page: Option<usize>,
    #[serde(default)]
    pub declares_resources: bool,
    /// The names of its `experimental` capabilities.
    #[serde(default)]
    pub experimental: Vec<String>,
    /// What was wrong with its list, each to follow "the server `x`".
    pub skipped: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Stored<L> {
    version: u32,
    #[serde(flatten)]
    listing: L,
}

type Stamp = Option<(SystemTime, u64)>;

/// One server's latest listing, in memory and on disk.
pub(crate) struct Listings {
    latest: watch::Sender<Option<Arc<Listing>>>,
    file: Option<Arc<CacheFile>>,
}

struct CacheFile {
    path: PathBuf,
    seen: Mutex<Seen>,
}

/// The file as we last read or wrote it.
#[derive(Default)]
struct Seen {
    stamp: Stamp,
    fault: Option<Problem>,
    /// Whether the latest listing is that of a server which is running.
    live: bool,
}

fn stamp(path: &Path) -> Stamp {
    let metadata = std::fs::metadata(path).ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}

impl Listings {
    pub fn new(config: &UpstreamConfig) -> Self {
        let key = match &config.endpoint {
            // Each entry has its own login, and what a server lists may be that account's.
            Endpoint::Url(remote) => Digest::of(format!("{} {}", remote.key(), config.skill_name())),
            endpoint => endpoint.key(),
        };
        let name = format!("{}.v{FORMAT}.json", &key.hex()[..32]);
        let file =
            config.cache.as_ref().map(|folder| Arc::new(CacheFile { path: folder.join(name), seen: Mutex::default() }));
        Self { latest: watch::Sender::new(None), file }
    }

    pub fn current(&self) -> Option<Arc<Listing>> {
        self.latest.borrow().clone()
    }

    /// Starts from another copy's listing, so that the first start needs no probe of the protocol era.
    pub fn assume(&self, listing: Option<Arc<Listing>>) {
        self.latest.send_replace(listing);
    }

    pub fn subscribe(&self) -> watch::Receiver<Option<Arc<Listing>>> {
        self.latest.subscribe()
    }

    /// Takes the listing from the cache, if the file is new to us. Returns what is wrong with it.
    pub async fn read_cache(&self) -> Option<Problem> {
        let file = self.file.clone()?;
        let latest = self.latest.clone();
        blocking_in_turn(move || {
            let mut seen = lock(&file.seen);
            let now = stamp(&file.path);
            let is_new = std::mem::replace(&mut seen.stamp, now) != now && now.is_some();
            if is_new && seen.live {
                // Another copy of the server, with other variables, may list other tools.
                // What ours says holds; it is only announced again.
                latest.send_modify(|listing| *listing = listing.as_deref().cloned().map(Arc::new));
            } else if is_new {
                let read =
                    std::fs::read(&file.path).and_then(|bytes| Ok(serde_json::from_slice::<Stored<Listing>>(&bytes)?));
                seen.fault =
                    read.map(|stored| latest.send_replace(Some(Arc::new(stored.listing)))).err().map(|error| {
                        Problem::warning(
                            "cache-unreadable",
                            format!(
                                "this cached list of tools cannot be read ({error}); `skillway refresh` writes it anew"
                            ),
                        )
                    });
            }
            Some(seen.fault.clone()?.in_file(&file.path))
        })
        .await
    }

    /// Waits until another process has written the cache.
    pub async fn cache_replaced(&self) {
        let Some(file) = &self.file else { return std::future::pending().await };
        loop {
            tokio::time::sleep(POLL).await;
            let file = file.clone();
            if blocking_in_turn(move || lock(&file.seen).stamp != stamp(&file.path)).await {
                return;
            }
        }
    }

    pub fn set_live(&self, live: bool) {
        if let Some(file) = &self.file {
            lock(&file.seen).live = live;
        }
    }

    /// Takes a listing from the running server. It is written to the cache if it has changed, or if `always` is set.
    pub async fn store(&self, listing: Listing, always: bool) {
        self.set_live(true);
        let listing = Arc::new(listing);
        let is_news = self.latest.send_if_modified(|latest| {
            let is_news = latest.as_ref() != Some(&listing);
            if is_news {
                *latest = Some(listing.clone());
            }
            is_news
        });
        let Some(file) = self.file.clone() else { return };
        blocking_in_turn(move || {
            let mut seen = lock(&file.seen);
            if is_news || always || seen.stamp.is_none() || seen.fault.is_some() {
                let json = serde_json::to_vec(&Stored { version: FORMAT, listing: &*listing }).map_err(io::Error::other);
                seen.fault = json.and_then(|json| write_atomically(&file.path, &json)).err().map(|error| {
                    Problem::warning("cache-unwritable", format!("cannot be written ({error}), so its server is indexed again in each run; make the folder writable"))
                });
                seen.stamp = stamp(&file.path);
            }
        })
        .await;
    }
}
