//! Loading the sources, and swapping in a new catalog when one of them changes.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Weak};

use futures::FutureExt;
use futures::future::join_all;
use skillway_format::Problem;
use tokio::sync::{Mutex, OnceCell, broadcast};
use tokio_util::sync::CancellationToken;

use super::CallEvent;
use super::indexing::Indexing;
use super::registry::{self, Registry};
use super::view::View;
use crate::blocking::lock;
use crate::catalog::{Member, Shelf, assemble};
use crate::{Catalog, Change, Error, Source, Supply};

/// The catalog, and the one that the MCP tool list is made from. See [`Change`].
#[derive(Clone)]
pub(crate) struct Snapshot {
    pub current: Arc<Catalog>,
    pub announced: Arc<Catalog>,
}

impl Snapshot {
    pub(super) fn after(previous: Option<Self>, current: Catalog, change: Change) -> Self {
        let current = Arc::new(current);
        let kept = previous.filter(|_| change == Change::Learned).map(|previous| previous.announced);
        Self { announced: kept.unwrap_or_else(|| current.clone()), current }
    }
}

pub(super) struct State {
    /// Each with the lock that keeps its loads in order.
    sources: Vec<(Arc<dyn Source>, Mutex<()>)>,
    pub registry: Arc<Registry>,
    shelves: Mutex<Vec<Shelf>>,
    problems: Vec<Problem>,
    pub whole: Arc<View>,
    narrower: std::sync::Mutex<Vec<Weak<View>>>,
    pub events: broadcast::Sender<CallEvent>,
    pub indexing: Indexing,
    pub closed: CancellationToken,
}

impl State {
    pub fn start(mut sources: Vec<Arc<dyn Source>>, problems: Vec<Problem>) -> Arc<Self> {
        let registry = Arc::<Registry>::default();
        sources.insert(registry::PLACE, registry.clone());
        let state = Arc::new(Self {
            registry,
            sources: sources.into_iter().map(|source| (source, Mutex::new(()))).collect(),
            shelves: Mutex::default(),
            problems,
            whole: View::new(Vec::new()),
            narrower: std::sync::Mutex::default(),
            events: broadcast::Sender::new(1024),
            indexing: Indexing::default(),
            closed: CancellationToken::new(),
        });
        tokio::spawn(state.clone().run());
        state
    }

    pub fn sources(&self) -> impl Iterator<Item = &Arc<dyn Source>> {
        self.sources.iter().map(|(source, _)| source)
    }

    async fn run(self: Arc<Self>) {
        let supplies = join_all(self.sources().map(load)).await;
        let mut shelves = self.shelves.lock().await;
        *shelves = supplies.into_iter().enumerate().map(|(at, supply)| self.shelve(at, supply, &[])).collect();
        self.publish(&shelves, Change::External).await;
        drop(shelves);

        let followers = self.sources().enumerate().map(async |(at, source)| {
            loop {
                let change = source.changed().await;
                self.reload(at, change).await;
            }
        });
        self.closed.run_until_cancelled(join_all(followers.collect::<Vec<_>>())).await;
    }

    /// Keeps `view` current for as long as it is held.
    pub fn add_view(self: &Arc<Self>, view: &Arc<View>) {
        lock(&self.narrower).push(Arc::downgrade(view));
        let (state, view) = (self.clone(), view.clone());
        tokio::spawn(async move {
            let _in_order = state.shelves.lock().await;
            let whole = state.whole.published.borrow().clone();
            if let Some(whole) = whole.filter(|_| view.published.borrow().is_none()) {
                view.follow(&whole, Change::External).await;
            }
        });
    }

    /// Loads one source again. It runs to its end even if the caller goes away.
    pub async fn reload(self: &Arc<Self>, at: usize, change: Change) {
        let state = self.clone();
        _ = tokio::spawn(async move {
            let (source, order) = &state.sources[at];
            let _in_order = order.lock().await;
            let supply = load(source).await;
            let mut shelves = state.shelves.lock().await;
            let Some(old) = shelves.get(at) else { return };
            let new = state.shelve(at, supply, &old.members);
            if new.problems == old.problems
                && new.members.iter().map(Arc::as_ptr).eq(old.members.iter().map(Arc::as_ptr))
            {
                return;
            }
            let mut dropped = by_skill(&old.members);
            for member in &new.members {
                dropped.remove(&address(member));
            }
            shelves[at] = new;
            state.publish(&shelves, change).await;
            drop(shelves);
            join_all(dropped.into_values().map(close)).await;
        })
        .await;
    }

    fn shelve(&self, at: usize, supply: Supply, known: &[Arc<Member>]) -> Shelf {
        let known = by_skill(known);
        let members = supply.skills.into_iter().map(|skill| {
            let registration = (at == registry::PLACE).then(|| self.registry.naming(&skill)).flatten();
            let member = Member { skill, source: at, ready: OnceCell::new(), registration };
            known.get(&address(&member)).cloned().unwrap_or_else(|| Arc::new(member))
        });
        let source = &self.sources[at].0;
        Shelf {
            name: source.name().to_owned(),
            trusted: source.is_trusted(),
            members: members.collect(),
            problems: supply.problems,
        }
    }

    async fn publish(&self, shelves: &[Shelf], change: Change) {
        let previous = self.whole.published.borrow().clone();
        let (shelves, problems, old) =
            (shelves.to_vec(), self.problems.clone(), previous.clone().map(|snapshot| snapshot.current));
        let built = tokio::task::spawn_blocking(move || assemble(&shelves, problems, old.as_deref())).await;
        let current = built.unwrap_or_else(|error| {
            assemble(&[], vec![Problem::error("panic", format!("the catalog could not be built: {error}"))], None)
        });
        let snapshot = Snapshot::after(previous, current, change);
        self.whole.published.send_replace(Some(snapshot.clone()));
        lock(&self.narrower).retain(|view| view.strong_count() > 0);
        let views: Vec<Arc<View>> = lock(&self.narrower).iter().filter_map(Weak::upgrade).collect();
        join_all(views.iter().map(|view| view.follow(&snapshot, change))).await;
    }

    pub async fn close(&self) {
        self.closed.cancel();
        let shelves = std::mem::take(&mut *self.shelves.lock().await);
        let members = shelves.into_iter().flat_map(|shelf| shelf.members);
        tokio::join!(join_all(members.map(close)), join_all(self.sources().map(|source| source.close())));
    }
}

fn address(member: &Member) -> usize {
    Arc::as_ptr(&member.skill).addr()
}

fn by_skill(members: &[Arc<Member>]) -> HashMap<usize, Arc<Member>> {
    members.iter().map(|member| (address(member), member.clone())).collect()
}

async fn load(source: &Arc<dyn Source>) -> Supply {
    let supply = guarded(source.name(), source.load().map(Ok)).await;
    supply.unwrap_or_else(|error| Supply::new(Vec::new(), vec![Problem::error("panic", error.to_string())]))
}

pub(crate) async fn init(member: &Member) -> Result<(), Error> {
    member.ready.get_or_try_init(|| guarded(member.skill.name(), member.skill.init())).await.copied()
}

async fn close(member: Arc<Member>) {
    if let Err(error) = guarded(member.skill.name(), member.skill.close()).await {
        tracing::warn!("{error}");
    }
}

/// Runs a skill's or a source's code, so that a panic in it fails only that one thing.
pub(super) async fn guarded<T>(subject: &str, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| Err(Error::failed(subject, "its code panicked")))
}
