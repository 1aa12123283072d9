//! A hub as workspaces leave it: the same skills and servers behind a narrower catalog.

use std::sync::{Arc, Mutex};

use tokio::sync::watch;

use super::Snapshot;
use crate::policy::grant::Allowance;
use crate::policy::workspace::Choice;
use crate::sys::blocking::{blocking, lock};
use crate::{Change, Hub, Workspace};

/// One narrowing of a hub.
#[derive(Clone)]
pub(super) enum Layer {
    Fixed(Workspace),
    /// Whichever of the hub's workspaces has this name.
    Named(String),
    /// The union of what these allow. The caller must not learn that anything else exists.
    Granted(Vec<Allowance>),
}

/// A narrowed view of the hub: a set of workspaces, and the latest catalogs that they leave.
pub(super) struct View {
    /// The outermost first. There is none in the view of the whole.
    layers: Vec<Layer>,
    /// The workspaces that `layers` currently resolve to.
    workspaces: Mutex<Vec<Choice>>,
    /// `None` until the first load ends.
    pub published: watch::Sender<Option<Snapshot>>,
}

/// A workspace that is no longer among the `named` leaves nothing.
fn resolve(layers: &[Layer], named: &[Workspace]) -> Vec<Choice> {
    let find = |name: &str| named.iter().find(|workspace| workspace.name == name).cloned();
    let allowed = |allowance: &Allowance| {
        let workspace = allowance.workspace.as_deref().map_or_else(|| Some(Workspace::default()), find)?;
        Some(Workspace { read_only: workspace.read_only || allowance.read_only, ..workspace })
    };
    let resolve = |layer: &Layer| match layer {
        Layer::Fixed(workspace) => vec![workspace.clone()],
        Layer::Named(name) => Vec::from_iter(find(name)),
        Layer::Granted(allowances) => allowances.iter().filter_map(allowed).collect(),
    };
    layers.iter().map(resolve).collect()
}

impl View {
    pub fn new(layers: Vec<Layer>, named: &[Workspace]) -> Arc<Self> {
        Arc::new(Self { workspaces: resolve(&layers, named).into(), layers, published: watch::Sender::new(None) })
    }

    /// Whether a skill of this name would be a member.
    pub fn has(&self, name: &str) -> bool {
        lock(&self.workspaces)
            .iter()
            .all(|choice| choice.iter().any(|workspace| workspace.for_skill(&[name]).is_some()))
    }

    /// Whether what it hides must look like what does not exist, even in an error's kind.
    pub fn conceals(&self) -> bool {
        self.layers.iter().any(|layer| matches!(layer, Layer::Granted(_)))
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
    pub async fn follow(&self, whole: &Snapshot, named: &[Workspace], change: Change) {
        let whole = whole.current.clone();
        let previous = self.published.borrow().clone();
        let workspaces = resolve(&self.layers, named);
        let is_same = std::mem::replace(&mut *lock(&self.workspaces), workspaces.clone()) == workspaces;
        let old = previous.as_ref().filter(|_| is_same).map(|snapshot| snapshot.current.clone());
        let conceals = self.conceals();
        let current = blocking(move || whole.narrowed(&workspaces, conceals, old.as_deref())).await;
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
        self.narrowed(Layer::Fixed(workspace))
    }

    /// Like [`within`](Self::within), for one of the hub's [own workspaces](crate::HubBuilder::workspace). The view
    /// follows changes to that workspace, and is empty while the workspace does not exist.
    pub fn within_named(&self, name: &str) -> Option<Self> {
        self.has_workspace(name).then(|| self.narrowed(Layer::Named(name.to_owned())))
    }

    /// A hub that is within one of them has no other.
    pub(crate) fn has_workspace(&self, name: &str) -> bool {
        self.view.layers.iter().all(|layer| !matches!(layer, Layer::Named(own) if own != name))
            && lock(&self.state.workspaces).iter().any(|workspace| workspace.name == name)
    }

    pub(crate) fn granted(&self, allowances: Vec<Allowance>) -> Self {
        self.narrowed(Layer::Granted(allowances))
    }

    fn narrowed(&self, layer: Layer) -> Self {
        let layers = self.view.layers.iter().cloned().chain([layer]).collect();
        let view = View::new(layers, &lock(&self.state.workspaces));
        self.state.add_view(&view);
        Self { view, ..self.clone() }
    }

    /// The workspace that this hub was last narrowed to.
    pub fn workspace(&self) -> Option<Workspace> {
        let choices = lock(&self.view.workspaces);
        choices.iter().rev().find_map(|choice| match &choice[..] {
            [workspace] if !workspace.name.is_empty() => Some(workspace.clone()),
            _ => None,
        })
    }
}
