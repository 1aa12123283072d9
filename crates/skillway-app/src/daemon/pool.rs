//! The daemon's running servers: one process for each distinct server config.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::future::join_all;
use serde_json::{Value, json};
use skillway::format::{Digest, SkillPath};
use skillway::{
    CallToolResult, Caller, ContentBlock, Endpoint, Error, Hub, ItemRequest, ToolCall, Upstream, Workspace,
};
use tokio_util::task::TaskTracker;

use super::job::{Job, ServerDefinition, Work};
use super::wire::RunningServer;
use crate::history::{Recorder, Recording};

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    config_file: PathBuf,
    server: String,
    instance: Option<String>,
    /// What the entry says.
    written: Digest,
    /// What the agents' own rules add to that.
    variant: Digest,
    /// What that comes to in the caller's folder and environment.
    meaning: Digest,
}

struct Slot {
    hub: Hub,
    /// What each filter that callers have brought leaves of it.
    views: Mutex<HashMap<Workspace, Hub>>,
    skill: String,
    upstream: Arc<Upstream>,
    /// The folder that the server inherited, if it did.
    folder: Option<PathBuf>,
    recorder: Recorder,
    jobs: TaskTracker,
}

impl Slot {
    fn within(&self, filter: Option<Workspace>) -> Hub {
        let Some(filter) = filter else { return self.hub.clone() };
        let mut views = self.views.lock().unwrap_or_else(PoisonError::into_inner);
        views.entry(filter).or_insert_with_key(|filter| self.hub.within(filter.clone())).clone()
    }

    async fn run(
        &self,
        work: Work,
        filter: Option<Workspace>,
        caller: Option<Arc<dyn Caller>>,
    ) -> Result<CallToolResult, Error> {
        match work {
            Work::Call { tool, arguments, flags, read_only, trace, plain, confirmed, masked } => {
                let mut call = ToolCall::new(tool, arguments);
                (call.flags, call.read_only, call.trace, call.caller) = (flags, read_only, trace, caller);
                call.plain = plain;
                call.confirmed = confirmed;
                let outcome = self.within(filter).call(&self.skill, call).await;
                if masked { self.mask(outcome) } else { outcome }
            }
            Work::Prompt { name, arguments, plain } => {
                let mut request = ItemRequest::new(name, arguments);
                request.requester.plain = plain;
                request.requester.caller = caller;
                self.hub.get_prompt(&self.skill, request).await.map(carrying)
            }
            Work::Resource { uri, plain } => {
                let mut request = ItemRequest::new(uri, Default::default());
                request.requester.plain = plain;
                request.requester.caller = caller;
                self.hub.read_resource(&self.skill, request).await.map(carrying)
            }
            Work::Complete(request) => self.hub.complete(&self.skill, request).await.map(carrying),
            Work::Discover { uri } => {
                self.hub.refresh(&format!("{}:{uri}", self.skill)).await.map(|_| CallToolResult::default())
            }
            Work::Read { uri, path } => {
                let bytes = self.hub.inspect(&format!("{}:{uri}", self.skill), &SkillPath::new(&path)?).await?;
                Ok(CallToolResult::success(vec![ContentBlock::text(BASE64_STANDARD.encode(&*bytes))]))
            }
            Work::Index => self.hub.refresh(&self.skill).await.map(|_| CallToolResult::default()),
        }
    }

    fn mask(&self, outcome: Result<CallToolResult, Error>) -> Result<CallToolResult, Error> {
        fn mask(value: &mut Value, upstream: &Upstream) {
            match value {
                Value::String(text) => *text = upstream.redact(text),
                Value::Array(items) => items.iter_mut().for_each(|item| mask(item, upstream)),
                Value::Object(fields) => fields.values_mut().for_each(|field| mask(field, upstream)),
                _ => {}
            }
        }
        let mut result = json!(outcome);
        mask(&mut result, &self.upstream);
        serde_json::from_value(result)
            .map_err(|_| Error::failed(&self.skill, "its result cannot be shown without a secret"))?
    }

    /// Lets the jobs in hand finish first.
    async fn close(self: Arc<Self>) {
        self.jobs.close();
        self.jobs.wait().await;
        self.hub.close().await;
        self.recorder.close().await;
    }
}

#[derive(Default)]
pub struct Pool {
    slots: Mutex<HashMap<Key, Arc<Slot>>>,
    closing: TaskTracker,
}

impl Pool {
    fn slots(&self) -> MutexGuard<'_, HashMap<Key, Arc<Slot>>> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn run(&self, caller: Option<Arc<dyn Caller>>, job: Job) -> Result<CallToolResult, Error> {
        let ServerDefinition { upstream, environment, current_entries, .. } = job.server;
        // Other people get this in place of an error that names this machine's files.
        let for_others = job.is_for_others.then(|| Error::misconfigured(&upstream.name));
        self.retire(|key| {
            current_entries.iter().any(|(file, written)| *file == key.config_file && !written.contains(&key.written))
        })
        .await;
        let folder = match &upstream.endpoint {
            Endpoint::Command(launch) if launch.cwd.is_none() => Some(launch.working_folder.clone()),
            _ => None,
        };
        // Callers share a `shared` server's process even if their `PATH` differs.
        let meaning = upstream.endpoint.meaning(&environment, !job.server.is_shared);
        // A server that cannot start still gets a hub, so that its failed call is recorded.
        let is_misconfigured = meaning.is_err();
        let key = Key {
            config_file: job.server.config_file,
            server: upstream.name.clone(),
            instance: job.instance,
            written: job.server.written,
            variant: job.server.variant,
            meaning: meaning.unwrap_or_else(Digest::of),
        };
        let (slot, _in_hand) = {
            let mut slots = self.slots();
            let slot = slots.entry(key).or_insert_with(|| {
                let skill = upstream.skill_name();
                let upstream = Arc::new(Upstream::new(upstream, environment));
                let hub = Hub::builder().source(upstream.clone()).event_content(job.server.records_content).start();
                let recorder = Recorder::start(&hub, Recording { file: job.server.history, elsewhere: Vec::new() });
                Arc::new(Slot {
                    hub,
                    views: Mutex::default(),
                    skill,
                    upstream,
                    folder,
                    recorder,
                    jobs: TaskTracker::new(),
                })
            });
            (slot.clone(), slot.jobs.token())
        };

        slot.run(job.work, job.filter, caller).await.map_err(|error| match (error, for_others) {
            (Error::Start { .. }, Some(for_others)) if is_misconfigured => for_others,
            (Error::Login { .. }, Some(for_others)) => for_others,
            (error, Some(_)) => error.without_log(),
            (error, None) => error,
        })
    }

    /// Stops the servers that are `outdated`. An idle one is gone before its successor starts.
    async fn retire(&self, outdated: impl Fn(&Key) -> bool) {
        let retired: Vec<Arc<Slot>> = self.slots().extract_if(|key, _| outdated(key)).map(|(_, slot)| slot).collect();
        let closings = retired.into_iter().map(|slot| (slot.jobs.is_empty(), self.closing.spawn(slot.close())));
        join_all(closings.filter_map(|(is_idle, closing)| is_idle.then_some(closing))).await;
    }

    /// Forgets the servers that have stopped. Returns whether any is left.
    pub async fn sweep(&self) -> bool {
        let stopped: Vec<_> =
            self.slots().extract_if(|_, slot| slot.jobs.is_empty() && slot.upstream.running().is_none()).collect();
        join_all(stopped.into_iter().map(|(_, slot)| self.closing.spawn(slot.close()))).await;
        !self.slots().is_empty()
    }

    pub fn describe(&self) -> Vec<RunningServer> {
        let describe = |(key, slot): (&Key, &Arc<Slot>)| {
            let running = slot.upstream.running()?;
            Some(RunningServer {
                name: key.server.clone(),
                instance: key.instance.clone(),
                pid: running.process_id,
                calls: running.calls,
                idle_seconds: running.idle.as_secs(),
                folder: slot.folder.as_ref().map(|folder| folder.to_string_lossy().into_owned()),
            })
        };
        let mut servers: Vec<RunningServer> = self.slots().iter().filter_map(describe).collect();
        servers.sort();
        servers
    }

    /// Ends every copy of `servers` at once, whatever it is doing.
    pub async fn stop(&self, servers: &[String]) {
        let stopped: Vec<_> = self.slots().extract_if(|key, _| servers.contains(&key.server)).collect();
        let stop = |slot: Arc<Slot>| async move {
            slot.hub.close().await;
            slot.close().await;
        };
        join_all(stopped.into_iter().map(|(_, slot)| self.closing.spawn(stop(slot)))).await;
    }

    pub async fn close(&self) {
        self.retire(|_| true).await;
        self.closing.close();
        self.closing.wait().await;
    }
}

fn carrying(answer: impl serde::Serialize) -> CallToolResult {
    let mut result = CallToolResult::success(Vec::new());
    result.structured_content = Some(json!(answer));
    result
}
