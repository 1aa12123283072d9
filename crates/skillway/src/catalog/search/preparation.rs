//! Getting a vector for each document of an index, in the background: from memory, from the
//! cache, or else from the model.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::meaning::{Encoder, Space};
use super::vectors::{Key, Store, Vector};
use super::{Hit, Index, meaning, vectors};
use crate::limits::MAX_CACHED_VECTORS;
use crate::sys::blocking::lock;

/// Documents that are encoded, and then stored, together.
const BATCH: usize = 8;

/// An encoder, and the vectors that it has made.
pub(crate) struct Model {
    pub encoder: Box<dyn Encoder>,
    store: Store,
    known: Mutex<HashMap<Key, Vector>>,
}

/// The work for one index. It stops when that index, and all who wait for it, are gone.
#[derive(Clone)]
pub(crate) struct Preparation {
    pub space: Shared<BoxFuture<'static, Result<Arc<Space>, String>>>,
    /// How many documents are yet to be encoded, once that is known.
    pub backlog: watch::Receiver<usize>,
    _wanted: Arc<DropGuard>,
}

impl Index {
    /// Begins the work, unless it is done or under way. What has failed is tried again.
    pub fn prepare(&self, model: &Arc<Model>, stop: CancellationToken) -> Preparation {
        let mut current = lock(&self.preparation);
        current.take_if(|preparation| matches!(preparation.space.peek(), Some(Err(_))));
        let begin = || {
            let model = model.clone();
            let documents = self.documents.clone();
            let wanted = stop.clone().drop_guard();
            let (left, backlog) = watch::channel(0);
            let work = tokio::task::spawn_blocking(move || model.space(&documents, &left, &stop).map(Arc::new));
            let space = work.map(|done| done.unwrap_or_else(|error| Err(error.to_string())));
            Preparation { space: space.boxed().shared(), backlog, _wanted: Arc::new(wanted) }
        };
        current.get_or_insert_with(begin).clone()
    }
}

impl Model {
    pub fn new(encoder: impl Encoder, cache: &Path) -> Self {
        Self { encoder: Box::new(encoder), store: Store::new(cache), known: Mutex::default() }
    }

    fn space(&self, documents: &[Hit], left: &watch::Sender<usize>, stop: &CancellationToken) -> Result<Space, String> {
        let keys: Vec<Key> =
            documents.iter().map(|document| vectors::key(self.encoder.name(), &meaning::texts(document))).collect();
        let mut found = HashMap::new();
        let mut missing = HashMap::new();
        for (key, document) in keys.iter().zip(documents) {
            match lock(&self.known).get(key) {
                Some(vector) => _ = found.insert(*key, vector.clone()),
                None => _ = missing.insert(*key, document),
            }
        }
        let mut work = Work { found, missing };
        if !work.missing.is_empty() {
            self.store.read(|key, vector| work.take(key, vector));
        }
        let outcome = if work.missing.is_empty() { Ok(()) } else { self.encode(&mut work, left, stop) };

        let vectors = keys.iter().filter_map(|key| work.found.get(key).cloned()).collect();
        let mut known = lock(&self.known);
        if known.len() > MAX_CACHED_VECTORS {
            known.clear();
        }
        known.extend(work.found);
        outcome.map(|()| Space::new(vectors))
    }

    /// A cache that cannot be written costs only the time to encode again at the next start.
    fn encode(&self, work: &mut Work, left: &watch::Sender<usize>, stop: &CancellationToken) -> Result<(), String> {
        let warn = |error: &std::io::Error| tracing::warn!("the vectors for search cannot be cached: {error}");
        left.send_replace(work.missing.len());
        let writer = self.store.writer(|key, vector| work.take(key, vector)).and_then(|mut writer| {
            if writer.count > MAX_CACHED_VECTORS.max(2 * work.found.len()) {
                writer.cut(0)?;
                writer.add(work.found.iter())?;
            }
            Ok(writer)
        });
        let mut writer = writer.inspect_err(warn).ok();
        let missing: Vec<(Key, &Hit)> = work.missing.drain().collect();
        for (done, batch) in (0..).step_by(BATCH).zip(missing.chunks(BATCH)) {
            if stop.is_cancelled() {
                return Err("it was stopped".to_owned());
            }
            left.send_replace(missing.len() - done);
            let texts: Vec<_> = batch.iter().map(|(_, document)| meaning::texts(document)).collect();
            let vectors = meaning::encode(&*self.encoder, &texts).map_err(|error| error.to_string())?;
            let keys = batch.iter().map(|(key, _)| key);
            writer.take_if(|writer| {
                writer.add(batch.iter().map(|(key, _)| key).zip(&vectors)).inspect_err(warn).is_err()
            });
            work.found.extend(keys.copied().zip(vectors));
        }
        left.send_replace(0);
        Ok(())
    }
}

struct Work<'a> {
    found: HashMap<Key, Vector>,
    missing: HashMap<Key, &'a Hit>,
}

impl Work<'_> {
    fn take(&mut self, key: Key, vector: Vector) {
        if self.missing.remove(&key).is_some() {
            self.found.insert(key, vector);
        }
    }
}
