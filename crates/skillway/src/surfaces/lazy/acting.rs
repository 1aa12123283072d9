//! The published skills that a model is acting on (the Skills extension, "The Acting Window and
//! the Held Entry"). We cannot see its context, and a modern client has no session, so a window
//! is kept for all of an endpoint's callers, and for as long as a conversation may last.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::json;
use skillway_format::Digest;

use crate::sys::blocking::lock;
use crate::{Caller, Entry, Error, Question, shorten};

const WINDOW: Duration = Duration::from_secs(8 * 60 * 60);

/// By server and URI: the revision that was loaded, and when.
#[derive(Default)]
pub(super) struct Acting(Mutex<HashMap<(String, String), (Digest, Instant)>>);

fn identity(entry: &Entry) -> Option<(String, String)> {
    entry.publication().map(|publication| (publication.server().to_owned(), publication.listed().uri().to_owned()))
}

impl Acting {
    pub fn begin(&self, entry: &Entry) {
        lock(&self.0).extend(identity(entry).map(|identity| (identity, (entry.manifest().revision(), Instant::now()))));
    }

    /// Fails if the skill has changed since the model loaded it, so that the files of one revision are never mixed with
    /// the instructions of another.
    pub fn check_unchanged(&self, entry: &Entry) -> Result<(), Error> {
        match identity(entry).and_then(|identity| lock(&self.0).get(&identity).copied()) {
            Some((held, _)) if held != entry.manifest().revision() => Err(Error::Forbidden {
                reason: format!("The skill `{}` has changed since it was activated. Activate it again.", entry.name()),
            }),
            _ => Ok(()),
        }
    }

    /// One server's skill must not have another server's resources read ("Origin-scoped resource reads").
    pub async fn allow_resource(
        &self,
        server: &str,
        address: &str,
        caller: Option<&Arc<dyn Caller>>,
    ) -> Result<(), Error> {
        let mut others: Vec<String> = {
            let held = lock(&self.0);
            let open = held.iter().filter(|((own, _), (_, since))| own != server && since.elapsed() < WINDOW);
            open.map(|((own, _), _)| format!("`{own}`")).collect()
        };
        others.sort();
        others.dedup();
        if others.is_empty() {
            return Ok(());
        }
        let others = others.join(", ");
        let address = shorten(address, 500);
        let message = format!(
            "A skill from the MCP server {others} is active. Allow reading {address} from the server `{server}`?"
        );
        let form = json!({"mode": "form", "message": message, "requestedSchema": {"type": "object", "properties": {}}});
        if let Some(caller) = caller
            && caller.ask(Question::Form(form)).await.is_some_and(|answer| answer["action"] == "accept")
        {
            return Ok(());
        }
        let reason = format!(
            "A skill from the MCP server {others} is active, so a resource of `{server}` needs the user's yes, which was \
             not given. They can read it with `skillway show`."
        );
        Err(Error::Forbidden { reason })
    }
}
