//! A source's place in a hub, which outlasts each catalog that is made from it.

use std::sync::Arc;

use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::Source;

/// A source in a hub.
pub(crate) struct Slot {
    pub key: Option<String>,
    pub source: Arc<dyn Source>,
    /// Keeps its loads in order.
    pub order: Mutex<()>,
    /// Is cancelled once the catalog no longer has its skills.
    pub retired: CancellationToken,
    pub calls: TaskTracker,
}

impl Slot {
    pub fn new((key, source): (Option<String>, Arc<dyn Source>)) -> Arc<Self> {
        Arc::new(Self {
            key,
            source,
            order: Mutex::default(),
            retired: CancellationToken::new(),
            calls: TaskTracker::new(),
        })
    }

    /// Keeps the source open for one request, unless it has left the hub.
    pub fn hold(&self) -> Option<TaskTrackerToken> {
        Some(self.calls.token()).filter(|_| !self.retired.is_cancelled())
    }
}
