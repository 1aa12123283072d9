//! A server marked `shared`: listed from the cache like any other, but run by the daemon.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::DeserializeOwned;
use serde_json::Value;
use skillway::format::{Manifest, SkillPath};
use skillway::internal::{ServerBacking, lock};
use skillway::mcp::{CompleteRequestParams, CompletionInfo, GetPromptResult, ResourceContents};
use skillway::{
    CallToolResult, Change, Error, ErrorKind, ItemLists, ItemProvider, ItemRequest, Origin, Publication, Question,
    Requester, Skill, Source, Supply, Tool, ToolCall, ToolPolicy, Updates, Upstream, UpstreamConfig, async_trait,
};
use skillway_config::Invocation;

use super::{Daemon, Job, NoDaemon, Work};
use crate::report::Log;

pub struct SharedServer {
    /// Never started; it only reads the cache.
    cached: Upstream,
    link: Arc<Link>,
    /// By the address of the cached skill.
    latest: Mutex<HashMap<usize, Arc<SharedSkill>>>,
}

struct Link {
    daemon: Daemon,
    invocation: Invocation,
    /// The server's key in the config.
    key: String,
    is_for_others: bool,
    policy: ToolPolicy,
    per_caller: bool,
    masks_results: bool,
}

struct SharedSkill {
    cached: Arc<dyn Skill>,
    link: Arc<Link>,
}

impl SharedServer {
    pub fn new(config: UpstreamConfig, invocation: Invocation, daemon: Daemon, masks_results: bool) -> Self {
        // Look at our own file now, before an upgrade can replace it.
        std::sync::LazyLock::force(&super::build::STAMP);
        // The daemon's hub asks for a yes and keeps the real deadline.
        let mut policy = config.policy.clone();
        policy.confirm.clear();
        policy.call_timeout = policy.call_timeout.saturating_mul(2).saturating_add(config.start_timeout);
        let environment = invocation.environment.clone();
        let link = Link {
            daemon,
            invocation,
            key: config.name.clone(),
            is_for_others: config.hides_log,
            policy,
            per_caller: config.per_caller,
            masks_results,
        };
        Self { link: Arc::new(link), cached: Upstream::new(config, environment), latest: Mutex::default() }
    }
}

#[async_trait]
impl Source for SharedServer {
    fn name(&self) -> &str {
        self.cached.name()
    }

    async fn load(&self) -> Supply {
        let mut supply = self.cached.load().await;
        let mut latest = lock(&self.latest);
        let old = std::mem::take(&mut *latest);
        for skill in &mut supply.skills {
            let address = Arc::as_ptr(skill).addr();
            let wrap = || Arc::new(SharedSkill { cached: skill.clone(), link: self.link.clone() });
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
        let questions =
            [Question::Form(Value::Null), Question::Url(Value::Null), Question::Roots, Question::Sample(Value::Null)];
        let is_unanswerable = |question: &Question| !caller.as_ref().is_some_and(|caller| caller.can_answer(question));
        let Link { daemon, invocation, key, is_for_others, .. } = &*self.link;
        // Other people must not be told local paths.
        let told = |error: Error| {
            if !is_for_others {
                return error;
            }
            tracing::warn!("{error}");
            Error::misconfigured(key)
        };
        // The config is read for each job, so that we and the user's shell agree on which running copy is current.
        let defined = invocation.config_for_call(key).and_then(|config| Ok(Job::new(invocation, &config, key, work)?));
        let defined = defined.map_err(|error| told(Error::usage(error.to_string())))?;
        let job = Job {
            is_for_others: *is_for_others,
            caller: name,
            instance: identity.filter(|_| self.link.per_caller).map(|identity| format!("caller {identity}")),
            identity: identity.map(str::to_owned),
            unanswerable: questions.into_iter().filter(is_unanswerable).collect(),
            ..defined
        };
        daemon.run(job, caller.as_ref(), &Log).await.unwrap_or_else(|NoDaemon(error)| {
            let cause = format!(
                "the daemon that runs it cannot be reached ({error}); `serve` runs its own copy unless it is `shared`"
            );
            Err(told(Error::Start { server: key.clone(), cause: cause.into() }))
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

    fn origin(&self) -> Origin<'_> {
        self.cached.origin()
    }

    fn instructions(&self) -> Option<&str> {
        self.cached.instructions()
    }

    fn tools(&self) -> &[Tool] {
        self.cached.tools()
    }

    fn policy(&self) -> &ToolPolicy {
        &self.link.policy
    }

    fn manifest(&self) -> Option<&Manifest> {
        self.cached.manifest()
    }

    async fn read(&self, path: &SkillPath) -> Result<Vec<u8>, Error> {
        let uri = self.publication().map(|publication| publication.listed().uri().to_owned()).unwrap_or_default();
        let result = self.run(Work::Read { uri, path: path.to_string() }, None).await?;
        let encoded = result.content.first().and_then(|block| block.as_text()).map_or("", |block| &block.text);
        BASE64_STANDARD.decode(encoded).map_err(|error| Error::failed(self.name(), error))
    }

    async fn call(&self, mut call: ToolCall) -> Result<CallToolResult, Error> {
        let caller = call.caller.take();
        self.run(if self.link.masks_results { Work::MaskedCall(call) } else { Work::Call(call) }, caller).await
    }

    fn items(&self) -> Option<&dyn ItemProvider> {
        Some(self)
    }

    fn backing(&self) -> &dyn ServerBacking {
        self
    }
}

#[async_trait]
impl ServerBacking for SharedSkill {
    fn description_of(&self, tools: &[Tool]) -> Option<String> {
        self.cached.backing().description_of(tools)
    }

    fn publication(&self) -> Option<&Publication> {
        self.cached.backing().publication()
    }

    /// Ignores "not found"; the next catalog lookup reports it.
    async fn discover(&self, uri: &str) -> Result<(), Error> {
        let found = self.run(Work::Discover { uri: uri.to_owned() }, None).await;
        found.map(drop).or_else(|error| if error.kind() == ErrorKind::Unavailable { Err(error) } else { Ok(()) })
    }

    fn withheld(&self, name: &str) -> Option<Error> {
        self.cached.backing().withheld(name)
    }

    fn is_indexed(&self) -> bool {
        self.cached.backing().is_indexed()
    }

    fn is_stale(&self) -> bool {
        self.cached.backing().is_stale()
    }

    async fn index(&self) -> Result<(), Error> {
        match self.publication() {
            Some(publication) => self.discover(publication.listed().uri()).await,
            None => self.run(Work::Index, None).await.map(drop),
        }
    }

    async fn start(&self, _: &Requester) -> Result<(), Error> {
        if self.is_indexed() { Ok(()) } else { self.index().await }
    }
}

#[async_trait]
impl ItemProvider for SharedSkill {
    fn lists(&self) -> &ItemLists {
        ItemLists::of(&*self.cached)
    }

    async fn get_prompt(&self, request: ItemRequest) -> Result<GetPromptResult, Error> {
        let caller = request.requester.caller.clone();
        self.answer(Work::Prompt(request), caller).await
    }

    async fn read_resource(&self, request: ItemRequest) -> Result<Vec<ResourceContents>, Error> {
        let caller = request.requester.caller.clone();
        self.answer(Work::Resource(request), caller).await
    }

    async fn complete(&self, request: CompleteRequestParams) -> Result<CompletionInfo, Error> {
        self.answer(Work::Complete(request), None).await
    }

    /// Not supported: a subscription never ends, and so would keep an old daemon from being replaced by a newer build.
    async fn subscribe(&self, _: &str) -> Result<Updates, Error> {
        Err(Error::failed(self.name(), "the resources of a `shared` server cannot be subscribed to"))
    }
}
