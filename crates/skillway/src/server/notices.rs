//! Telling a client what has changed. The eras differ only in how a notice is sent.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::BoxStream;
use rmcp::model::{
    PromptListChangedNotification, ResourceListChangedNotification, ResourceUpdatedNotification,
    ResourceUpdatedNotificationParam, ServerNotification, ToolListChangedNotification,
};
use skillway_format::Digest;
use tokio::sync::watch;

use super::extension::Layout;
use super::prompts;
use super::served_hub::ServedHub;
use crate::hub::Snapshot;
use crate::limits::{FIRST_RENEWAL, LAST_RENEWAL};
use crate::{Catalog, Error};

/// Follows the hub for one client.
pub(super) struct Notices {
    served: Arc<ServedHub>,
    snapshots: watch::Receiver<Option<Snapshot>>,
    /// What the client may have seen. Before the first load it has seen nothing.
    seen: Option<Snapshot>,
}

impl Notices {
    pub fn new(served: Arc<ServedHub>) -> Self {
        let mut snapshots = served.hub.snapshots();
        let seen = snapshots.borrow_and_update().clone();
        Self { served, snapshots, seen }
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
        let served = &*self.served;
        let mut notices = Vec::new();
        // A lone skill's old text can no longer be read, and so not be compared.
        if served.settings.reply_options.fast_path || served.tools_of(&old).await != served.tools_of(&new).await {
            notices.push(ServerNotification::ToolListChangedNotification(ToolListChangedNotification::default()));
        }
        let tables = served.table_of(&old.current).zip(served.table_of(&new.current));
        let listed =
            |catalog| prompts::offered(served, catalog).map(|entry| (entry.name(), entry.manifest().frontmatter()));
        if !listed(&old.current).eq(listed(&new.current))
            || tables.as_ref().is_some_and(|(old, new)| old.prompts.items != new.prompts.items)
        {
            notices.push(ServerNotification::PromptListChangedNotification(PromptListChangedNotification::default()));
        }
        // The extension has no notice of its own, so this one also stands for `skills/list`.
        let before = old.current.entries();
        let after = new.current.entries();
        let same = |(a, b): (&Arc<crate::Entry>, &Arc<crate::Entry>)| {
            Arc::ptr_eq(a, b) || (a.name() == b.name() && a.manifest() == b.manifest())
        };
        if (served.layout.is_some() && (before.len() != after.len() || !before.iter().zip(after).all(same)))
            || tables.is_some_and(|(old, new)| {
                old.resources.items != new.resources.items || old.templates.items != new.templates.items
            })
        {
            notices
                .push(ServerNotification::ResourceListChangedNotification(ResourceListChangedNotification::default()));
        }
        for address in subscribed() {
            let has_changed = match (&served.tool_set, &served.layout) {
                (Some(surface), _) if let Some(text) = surface.read(&new.current, &address).await => {
                    surface.read(&old.current, &address).await != Some(text)
                }
                (_, Some(layout)) => digest(layout, &old.current, &address) != digest(layout, &new.current, &address),
                (_, None) => false,
            };
            notices.extend(has_changed.then(|| updated(address)));
        }
        notices
    }
}

pub(super) fn updated(uri: String) -> ServerNotification {
    ServerNotification::ResourceUpdatedNotification(ResourceUpdatedNotification::new(
        ResourceUpdatedNotificationParam::new(uri),
    ))
}

/// The notices about a resource that a server or a registered skill has, if `uri` is one. Where
/// the server goes away, the subscription is made again, and a notice stands for those that were missed.
pub(super) async fn follow(
    served: &Arc<ServedHub>,
    uri: &str,
) -> Result<Option<BoxStream<'static, ServerNotification>>, Error> {
    let Some(direct) = &served.direct else { return Ok(None) };
    let Some(updates) = direct.subscribe(uri).await.transpose()? else { return Ok(None) };
    let following = (served.clone(), uri.to_owned(), updates);
    let notices = futures::stream::unfold(following, |(served, uri, mut updates)| async move {
        let changed = match updates.next().await {
            Some(changed) => changed,
            None => {
                let mut pause = FIRST_RENEWAL;
                updates = loop {
                    tokio::time::sleep(pause).await;
                    match served.direct.as_ref()?.subscribe(&uri).await? {
                        Ok(updates) => break updates,
                        Err(_) => pause = LAST_RENEWAL.min(pause * 2),
                    }
                };
                uri.clone()
            }
        };
        Some((updated(changed), (served, uri, updates)))
    });
    Ok(Some(notices.boxed()))
}

/// The digest of a file; for a folder, the revision of its skill.
fn digest(layout: &Layout, catalog: &Catalog, address: &str) -> Option<Digest> {
    let (entry, path) = layout.resolve(catalog, address)?;
    let manifest = entry.manifest();
    manifest
        .file(&path)
        .map(|file| file.digest)
        .or_else(|| (!manifest.children(&path).is_empty()).then(|| manifest.revision()))
}
