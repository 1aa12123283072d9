//! The copies of a server that runs once for each caller.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::runner::{Lease, Runner};
use crate::sources::mcp::UpstreamConfig;
use crate::sys::blocking::lock;
use crate::{Error, Requester};

/// The running copies of one server, keyed by the caller's identity.
#[derive(Default)]
pub(crate) struct Copies(Mutex<HashMap<String, Arc<Runner>>>);

impl Copies {
    /// A lease on the copy that is to serve `call`: its caller's own, or else `common`.
    pub fn lease(&self, common: &Arc<Runner>, requester: &Requester) -> Result<Lease, Error> {
        let config = &common.config;
        let Some(identity) =
            requester.caller.as_ref().and_then(|caller| caller.identity()).filter(|_| config.per_caller)
        else {
            return common.join_for(requester);
        };
        let mut copies = lock(&self.0);
        copies.retain(|own, copy| own == identity || copy.running().is_some());
        if !copies.contains_key(identity) && copies.len() >= config.max_callers {
            let reason =
                format!("{} callers have a copy of it running, which is its `max_callers`; try later", copies.len());
            return Err(Error::Start { server: config.name.clone(), cause: reason.into() });
        }
        let copy = copies.entry(identity.to_owned()).or_insert_with(|| {
            // A copy's lists may reveal its caller's work, so they are never added to the catalog.
            let copy = Runner::new(
                UpstreamConfig { cache: None, approvals: None, ..config.clone() },
                common.environment.clone(),
            );
            copy.listings.assume(common.listings.current());
            copy
        });
        copy.join_for(requester)
    }

    /// `text` without the secrets of any copy's latest run.
    pub fn mask(&self, text: String) -> String {
        lock(&self.0).values().fold(text, |text, copy| copy.mask(&text))
    }

    pub async fn close(&self) {
        let copies = std::mem::take(&mut *lock(&self.0));
        futures::future::join_all(copies.values().map(|copy| copy.close())).await;
    }
}
