//! Telling a client what has changed. The eras differ only in how a notice is sent.

use std::sync::Arc;

use rmcp::model::{
    PromptListChangedNotification, ResourceListChangedNotification, ResourceUpdatedNotification,
    ResourceUpdatedNotificationParam, ServerNotification, ToolListChangedNotification,
};
use skillway_format::Digest;
use tokio::sync::watch;

use super::{Shared, prompts, uri};
use crate::Catalog;
use crate::hub::Snapshot;

/// Follows the hub for one client.
pub(super) struct Notices {
    shared: Arc<Shared>,
    snapshots: watch::Receiver<Option<Snapshot>>,
    /// What the client may have seen. Before the first load it has seen nothing.
    seen: Option<Snapshot>,
}

impl Notices {
    pub fn new(shared: Arc<Shared>) -> Self {
        let mut snapshots = shared.hub.snapshots();
        let seen = snapshots.borrow_and_update().clone();
        Self { shared, snapshots, seen }
    }

    /// Waits for the next change. `subscribed` gives the URIs whose content the client follows.
    pub async fn next(&mut self, subscribed: impl Fn() -> Vec<String>) -> Vec<ServerNotification> {
        let (old, new) = loop {
            if self.snapshots.changed().await.is_err() {
                return std::future::pending().await;
            }
            let new = self.snapshots.borrow_and_update().clone();
            if let Some(pair) = std::mem::replace(&mut self.seen, new.clone()).zip(new) {
                break pair;
            }
        };
        let mut notices = Vec::new();
        if let Some(lazy) = &self.shared.lazy {
            if !Arc::ptr_eq(&old.announced, &new.announced) && lazy.tools(&old.announced) != lazy.tools(&new.announced)
            {
                notices.push(ServerNotification::ToolListChangedNotification(ToolListChangedNotification::default()));
            }
            let listed =
                |catalog| prompts::offered(catalog).map(|entry| (entry.name(), entry.manifest().frontmatter()));
            if !listed(&old.current).eq(listed(&new.current)) {
                notices
                    .push(ServerNotification::PromptListChangedNotification(PromptListChangedNotification::default()));
            }
        }
        // The extension has no notice of its own, so this one also stands for `skills/list`.
        let (before, after) = (old.current.entries(), new.current.entries());
        let same = |(a, b): (&Arc<crate::Entry>, &Arc<crate::Entry>)| {
            Arc::ptr_eq(a, b) || (a.name() == b.name() && a.manifest() == b.manifest())
        };
        if before.len() != after.len() || !before.iter().zip(after).all(same) {
            notices
                .push(ServerNotification::ResourceListChangedNotification(ResourceListChangedNotification::default()));
        }
        for address in
            subscribed().into_iter().filter(|address| digest(&old.current, address) != digest(&new.current, address))
        {
            notices.push(ServerNotification::ResourceUpdatedNotification(ResourceUpdatedNotification::new(
                ResourceUpdatedNotificationParam::new(address),
            )));
        }
        notices
    }
}

/// The digest of a file; for a folder, the revision of its skill.
fn digest(catalog: &Catalog, address: &str) -> Option<Digest> {
    let (entry, path) = uri::resolve(catalog, address)?;
    let manifest = entry.manifest();
    manifest
        .file(&path)
        .map(|file| file.digest)
        .or_else(|| (!manifest.children(&path).is_empty()).then(|| manifest.revision()))
}
