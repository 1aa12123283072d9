//! What the dashboard keeps between requests.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Instant;

use serde_json::Value;
use skillway::internal::lock;
use skillway::{CallEvent, CallToolResult, Error};
use skillway_app::assembly::live::Live;
use skillway_app::daemon::NoDaemon;
use skillway_app::packages::update::Newer;
use skillway_app::setup::Plan;
use skillway_config::Usage;
use tokio::sync::{broadcast, mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::access::Access;

/// How many are kept of one kind. Beyond that the oldest is dropped.
const MAX_PARKED: usize = 16;

pub(crate) struct DashboardState {
    pub live: Live,
    pub access: Access,
    /// The calls that wait for the answer to a question.
    pub calls: Parked<RunningCall>,
    /// What cancels the call in flight of each open page, by the id that the page was given.
    pub cancellations: Parked<CancellationToken>,
    pub logins: Parked<skillway_app::consent::login::Pending>,
    /// Each with the seal of what it was made from.
    pub plans: Parked<(Plan, String)>,
    pub updates: Parked<Vec<Newer>>,
}

/// A form for the person, and where the answer goes.
pub(crate) type Asked = (Value, oneshot::Sender<Value>);

/// A call that is under way. Dropping it cancels the call.
pub(crate) struct RunningCall {
    pub began: Instant,
    pub outcome: AbortOnDropHandle<Result<Result<CallToolResult, Error>, NoDaemon>>,
    pub questions: mpsc::Receiver<Asked>,
    pub asked: Option<Asked>,
    /// For code: the id of its run, and the events among which its calls are.
    pub run: Option<(String, broadcast::Receiver<CallEvent>)>,
}

pub(crate) fn new_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// Work that waits for a person's next request, such as a plan that has been shown.
pub(crate) struct Parked<T>(Mutex<VecDeque<(String, T)>>);

impl<T> Default for Parked<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Parked<T> {
    /// Returns the id by which it is taken.
    pub fn put(&self, work: T) -> String {
        let id = new_id();
        self.put_back(&id, work);
        id
    }

    pub fn put_back(&self, id: &str, work: T) {
        let mut all = lock(&self.0);
        all.push_front((id.to_owned(), work));
        all.truncate(MAX_PARKED);
    }

    /// Removes the work and returns it, so that a second click repeats nothing.
    pub fn take(&self, id: &str) -> Result<T, Usage> {
        let mut all = lock(&self.0);
        let taken = all.iter().position(|(own, _)| own == id).and_then(|at| all.remove(at));
        taken.map(|(_, work)| work).ok_or_else(|| Usage("that is done already, or too old; start it again".to_owned()))
    }
}
