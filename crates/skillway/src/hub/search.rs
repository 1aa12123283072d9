//! A hub's search: by meaning where its encoder and the vectors are ready, and by keywords until then.

use std::sync::Arc;
use std::time::Duration;

use crate::catalog::search::{Likeness, Model, Preparation, is_readable};
use crate::limits::SEARCH_PATIENCE;
use crate::sys::blocking::blocking;
use crate::{Catalog, Error, Hit, Hub};

/// How long a search waits for missing vectors when only a few documents lack them. A missed result costs a whole model
/// turn.
const SHORT_WAIT: Duration = Duration::from_secs(3);
const FEW: usize = 150;

/// What a search found.
#[derive(Debug)]
#[non_exhaustive]
pub struct SearchResults {
    /// The best first.
    pub hits: Vec<Hit>,
    /// Why some servers' tools could not be searched.
    pub missed: Vec<Error>,
    /// False if keywords alone were compared.
    pub by_meaning: bool,
}

impl Hub {
    /// The `limit` skills and tools that best match `query`. Servers that were never indexed
    /// are indexed first.
    pub async fn search(&self, query: &str, limit: usize) -> SearchResults {
        let missed = self.index_all(query, SEARCH_PATIENCE).await;
        SearchResults { missed, ..self.search_known(query, limit).await }
    }

    /// Searches only the tools that are already indexed, and so starts no server.
    #[doc(hidden)]
    pub async fn search_known(&self, query: &str, limit: usize) -> SearchResults {
        let catalog = self.catalog().await;
        let query = query.to_owned();
        let mut ready = None;
        if let Some((model, mut preparation)) = is_readable(&query).then(|| self.prepare(&catalog)).flatten() {
            tokio::select! {
                biased;
                space = &mut preparation.space => ready = Some((model, space)),
                Ok(_) = preparation.backlog.wait_for(|backlog| *backlog > FEW) => {}
                () = tokio::time::sleep(SHORT_WAIT) => {}
            }
        }
        blocking(move || {
            let likeness = ready.and_then(|(model, space)| {
                let likeness =
                    space.map_err(Into::into).and_then(|space| Likeness::new(&*model.encoder, space, &query));
                likeness.inspect_err(|error| tracing::warn!("search is by keywords alone: {error}")).ok()
            });
            let hits = catalog.index().search(&query, likeness.as_ref(), limit);
            SearchResults { hits, missed: Vec::new(), by_meaning: likeness.is_some() }
        })
        .await
    }

    /// Has the [encoder](crate::HubBuilder::encoder), if one is available, make the vectors that the current
    /// catalog lacks. The first search would begin that otherwise. `progress` is told how many are
    /// left. If the future is dropped, the work goes on.
    pub async fn prepare_search(&self, mut progress: impl FnMut(usize) + Send) -> Result<(), Error> {
        let Some((_, mut preparation)) = self.prepare(&*self.catalog().await) else { return Ok(()) };
        while preparation.backlog.changed().await.is_ok() {
            progress(*preparation.backlog.borrow_and_update());
        }
        preparation.space.await.map(drop).map_err(|reason| Error::failed("search by meaning", reason))
    }

    fn prepare(&self, catalog: &Catalog) -> Option<(Arc<Model>, Preparation)> {
        let model = self.state.model.as_ref().filter(|model| model.encoder.is_available())?;
        Some((model.clone(), catalog.index().prepare(model, self.closing())))
    }
}
