//! A hub as workspaces leave it: the same skills and servers behind a narrower catalog.

use std::sync::Arc;

use tokio::sync::watch;

use super::Snapshot;
use crate::blocking::blocking;
use crate::{Change, Hub, Workspace};

/// Where the catalogs that one set of workspaces leaves are published.
pub(super) struct View {
    /// The outermost first. There is none in the view of the whole.
    pub workspaces: Vec<Workspace>,
    /// `None` until the first load ends.
    pub published: watch::Sender<Option<Snapshot>>,
}

impl View {
    pub fn new(workspaces: Vec<Workspace>) -> Arc<Self> {
        Arc::new(Self { workspaces, published: watch::Sender::new(None) })
    }

    pub async fn snapshot(&self) -> Snapshot {
        let mut published = self.published.subscribe();
        loop {
            if let Some(snapshot) = published.borrow_and_update().clone() {
                return snapshot;
            }
            _ = published.changed().await;
        }
    }

    /// Publishes this view's part of `whole`.
    pub async fn follow(self: &Arc<Self>, whole: &Snapshot, change: Change) {
        let (view, whole, previous) = (self.clone(), whole.current.clone(), self.published.borrow().clone());
        let old = previous.as_ref().map(|snapshot| snapshot.current.clone());
        let current = blocking(move || whole.narrowed(&view.workspaces, old.as_deref())).await;
        self.published.send_replace(Some(Snapshot::after(previous, current, change)));
    }
}

impl Hub {
    /// A hub that has only what `workspace` leaves of this one, for listings, search and calls
    /// alike. The two share their servers and their events, and closing one closes both.
    ///
    /// # Panics
    /// Outside a Tokio runtime.
    #[must_use]
    pub fn within(&self, workspace: Workspace) -> Self {
        let view = View::new(self.view.workspaces.iter().cloned().chain([workspace]).collect());
        self.state.add_view(&view);
        Self { view, ..self.clone() }
    }

    /// The workspace that this hub was last narrowed to.
    pub fn workspace(&self) -> Option<&Workspace> {
        self.view.workspaces.last()
    }
}
