//! The daemon's running servers: one process for each distinct server config.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::future::join_all;
use itertools::Itertools;
use serde_json::{Value, json};
use skillway::format::{Digest, SkillPath};
use skillway::internal::lock;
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
        let mut views = lock(&self.views);
        views.entry(filter).or_insert_with_key(|filter| self.hub.within(filter.clone())).clone()
    }

    async fn run(
        &self,
        mut work: Work,
        filter: Option<Workspace>,
        caller: Option<Arc<dyn Caller>>,
    ) -> Result<CallToolResult, Error> {
        if let Work::Call(ToolCall { requester, .. })
        | Work::MaskedCall(ToolCall { requester, .. })
        | Work::Prompt(ItemRequest { requester, .. })
        | Work::Resource(ItemRequest { requester, .. }) = &mut work
        {
            requester.caller = caller;
        }
        match work {
            Work::Call(call) => self.within(filter).call(&self.skill, call).await,
            Work::MaskedCall(call) => self.mask(self.within(filter).call(&self.skill, call).await),
            Work::Prompt(request) => self.hub.get_prompt(&self.skill, request).await.map(carrying),
            Work::Resource(request) => self.hub.read_resource(&self.skill, request).await.map(carrying),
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
        let meaning = upstream.endpoint.meaning(&upstream.without_secrets(&environment), !job.server.is_shared);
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
            let mut slots = lock(&self.slots);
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
        let retired: Vec<Arc<Slot>> =
            lock(&self.slots).extract_if(|key, _| outdated(key)).map(|(_, slot)| slot).collect();
        let closings = retired.into_iter().map(|slot| (slot.jobs.is_empty(), self.closing.spawn(slot.close())));
        join_all(closings.filter_map(|(is_idle, closing)| is_idle.then_some(closing))).await;
    }

    /// Forgets the servers that have stopped. Returns whether any is left.
    pub async fn sweep(&self) -> bool {
        let stopped: Vec<_> =
            lock(&self.slots).extract_if(|_, slot| slot.jobs.is_empty() && slot.upstream.running().is_none()).collect();
        join_all(stopped.into_iter().map(|(_, slot)| self.closing.spawn(slot.close()))).await;
        !lock(&self.slots).is_empty()
    }

    /// Waits until the history has every call that has ended.
    pub async fn flush_history(&self) {
        let slots: Vec<Arc<Slot>> = lock(&self.slots).values().cloned().collect();
        join_all(slots.iter().map(|slot| slot.recorder.flush())).await;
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
        let servers: Vec<RunningServer> = lock(&self.slots).iter().filter_map(describe).sorted().collect();
        servers
    }

    /// Ends every copy of `servers` at once, whatever it is doing.
    pub async fn stop(&self, servers: &[String]) {
        let stopped: Vec<_> = lock(&self.slots).extract_if(|key, _| servers.contains(&key.server)).collect();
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
