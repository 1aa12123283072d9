//! A server marked `shared`: listed from the cache like any other, but run by the daemon.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::DeserializeOwned;
use serde_json::Value;
use skillway::format::{Manifest, SkillPath};
use skillway::mcp::{CompleteRequestParams, CompletionInfo, GetPromptResult, ResourceContents};
use skillway::{
    CallToolResult, Change, Environment, Error, ErrorKind, Offer, Origin, Publication, Question, Skill, Source, Supply,
    Tool, ToolCall, ToolPolicy, Updates, Upstream, UpstreamConfig, async_trait,
};

use super::client::{Unreachable, run_job};
use super::wire::{Job, Work};

pub struct Shared {
    /// Never started; it only reads the cache.
    cached: Upstream,
    link: Arc<Link>,
    /// By the address of the cached skill.
    latest: Mutex<HashMap<usize, Arc<SharedSkill>>>,
}

struct Link {
    state: PathBuf,
    job: Job,
    policy: ToolPolicy,
    per_caller: bool,
}

struct SharedSkill {
    cached: Arc<dyn Skill>,
    link: Arc<Link>,
}

impl Shared {
    /// `job` is what each piece of work for the daemon is made from.
    pub fn new(config: UpstreamConfig, environment: Environment, state: PathBuf, job: Job) -> Self {
        // Now, while the file is still the one that runs.
        std::sync::LazyLock::force(&super::build::STAMP);
        // The daemon's hub asks for a yes and keeps the real deadline.
        let mut policy = config.policy.clone();
        policy.confirm.clear();
        policy.call_timeout = policy.call_timeout.saturating_mul(2).saturating_add(config.start_timeout);
        Self {
            link: Arc::new(Link { state, job, policy, per_caller: config.per_caller }),
            cached: Upstream::new(config, environment),
            latest: Mutex::default(),
        }
    }
}

#[async_trait]
impl Source for Shared {
    fn name(&self) -> &str {
        self.cached.name()
    }

    async fn load(&self) -> Supply {
        let mut supply = self.cached.load().await;
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        let old = std::mem::take(&mut *latest);
        for skill in &mut supply.skills {
            let (address, wrap) = (Arc::as_ptr(skill).addr(), || {
                Arc::new(SharedSkill { cached: skill.clone(), link: self.link.clone() })
            });
            *skill = latest.entry(address).or_insert(old.get(&address).cloned().unwrap_or_else(wrap)).clone();
        }
        supply
    }

    async fn changed(&self) -> Change {
        self.cached.changed().await
    }

    fn known_skill(&self) -> Option<&str> {
        self.cached.known_skill()
    }
}

impl SharedSkill {
    async fn answer<T: DeserializeOwned>(
        &self,
        work: Work,
        caller: Option<Arc<dyn skillway::Caller>>,
    ) -> Result<T, Error> {
        let answer = self.run(work, caller).await?.structured_content.unwrap_or_default();
        serde_json::from_value(answer).map_err(|error| Error::failed(self.name(), error))
    }

    async fn run(&self, work: Work, caller: Option<Arc<dyn skillway::Caller>>) -> Result<CallToolResult, Error> {
        let name = caller.as_ref().map_or("mcp", |caller| caller.name()).to_owned();
        let identity = caller.as_ref().and_then(|caller| caller.identity());
        let questions = [Question::Form(Value::Null), Question::Roots, Question::Sample(Value::Null)];
        let is_unanswerable = |question: &Question| !caller.as_ref().is_some_and(|caller| caller.can_answer(question));
        let job = Job {
            work,
            caller: name,
            instance: identity.filter(|_| self.link.per_caller).map(|identity| format!("caller {identity}")),
            identity: identity.map(str::to_owned),
            unanswerable: questions.into_iter().filter(is_unanswerable).collect(),
            ..self.link.job.clone()
        };
        let outcome = run_job(&self.link.state, &job, caller.as_ref()).await.unwrap_or_else(|Unreachable(error)| {
            if job.is_for_others {
                tracing::warn!("the daemon cannot be reached: {error}");
                return Err(Error::misconfigured(&job.server));
            }
            Err(Error::Start {
                server: job.server.clone(),
                reason: format!(
                    "the daemon that runs it cannot be reached ({error}); `serve` runs its own copy unless it is `shared`"
                ),
            })
        });
        // The daemon's copy also serves the user's shell, and so tells its log, which follows a colon and a line break.
        outcome.map_err(|error| match error.to_string().split_once(" log:\n") {
            Some((cause, _)) if job.is_for_others => {
                Error::Relayed { kind: error.kind(), message: format!("{cause} log is for whoever runs Skillway.") }
            }
            _ => error,
        })
    }
}

#[async_trait]
impl Skill for SharedSkill {
    fn name(&self) -> &str {
        self.cached.name()
    }

    fn description(&self) -> &str {
        self.cached.description()
    }

    fn description_of(&self, tools: &[Tool]) -> Option<String> {
        self.cached.description_of(tools)
    }

    fn origin(&self) -> Origin<'_> {
        self.cached.origin()
    }

    fn instructions(&self) -> Option<&str> {
        self.cached.instructions()
    }

    fn tools(&self) -> &[Tool] {
        self.cached.tools()
    }

    fn offer(&self) -> &Offer {
        self.cached.offer()
    }

    fn is_indexed(&self) -> bool {
        self.cached.is_indexed()
    }

    fn is_stale(&self) -> bool {
        self.cached.is_stale()
    }

    fn policy(&self) -> &ToolPolicy {
        &self.link.policy
    }

    async fn index(&self) -> Result<(), Error> {
        match self.publication() {
            Some(publication) => self.discover(publication.listed().uri()).await,
            None => self.run(Work::Index, None).await.map(drop),
        }
    }

    fn manifest(&self) -> Option<&Manifest> {
        self.cached.manifest()
    }

    fn publication(&self) -> Option<&Publication> {
        self.cached.publication()
    }

    /// That there is no such skill shows in the cache.
    async fn discover(&self, uri: &str) -> Result<(), Error> {
        let found = self.run(Work::Discover { uri: uri.to_owned() }, None).await;
        found.map(drop).or_else(|error| if error.kind() == ErrorKind::Unavailable { Err(error) } else { Ok(()) })
    }

    async fn read(&self, path: &SkillPath) -> Result<Vec<u8>, Error> {
        let uri = self.publication().map(|publication| publication.listed().uri().to_owned()).unwrap_or_default();
        let result = self.run(Work::Read { uri, path: path.to_string() }, None).await?;
        let encoded = result.content.first().and_then(|block| block.as_text()).map_or("", |block| &block.text);
        BASE64_STANDARD.decode(encoded).map_err(|error| Error::failed(self.name(), error))
    }

    async fn start(&self, _: &ToolCall) -> Result<(), Error> {
        if self.is_indexed() { Ok(()) } else { self.index().await }
    }

    async fn call(&self, mut call: ToolCall) -> Result<CallToolResult, Error> {
        let caller = call.caller.take();
        self.run(call.into(), caller).await
    }

    async fn get_prompt(&self, request: ToolCall) -> Result<GetPromptResult, Error> {
        let work = Work::Prompt { name: request.tool, arguments: request.arguments, plain: request.plain };
        self.answer(work, request.caller).await
    }

    async fn read_resource(&self, request: ToolCall) -> Result<Vec<ResourceContents>, Error> {
        self.answer(Work::Resource { uri: request.tool, plain: request.plain }, request.caller).await
    }

    async fn complete(&self, request: CompleteRequestParams) -> Result<CompletionInfo, Error> {
        self.answer(Work::Complete(request), None).await
    }

    /// A job without an end would keep a daemon from ever making way for a newer one.
    async fn subscribe(&self, _: &str) -> Result<Updates, Error> {
        Err(Error::failed(self.name(), "the resources of a `shared` server cannot be followed"))
    }
}
