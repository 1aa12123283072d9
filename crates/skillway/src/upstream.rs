//! An MCP server as a skill: listed from a cache, started by its first call.

mod connection;
mod launch;
mod listing;
mod pipe;
mod process;
mod runner;
mod secrets;
pub(crate) mod tolerance;
mod variables;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use rmcp::model::{CallToolResult, Tool};
use skillway_format::{Problem, is_valid_name, slug};

pub use launch::Launch;
pub use variables::{Environment, VariableError};

use crate::blocking::lock;
use crate::limits::{DEFAULT_IDLE_TIMEOUT, DEFAULT_START_TIMEOUT};
use crate::render::description::describe;
use crate::{Change, Error, Origin, Skill, Source, Supply, ToolCall, ToolPolicy};
use listing::Listing;
use runner::{Purpose, Runner};

/// What the user said about one MCP server.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct UpstreamConfig {
    /// Its name. The skill's is the same, or a slug of it.
    pub name: String,
    /// How to start it.
    pub launch: Launch,
    /// Replaces the description that is built from its tools.
    pub description: Option<String>,
    /// Which of its tools exist, are pinned or need a yes, and how long a call may take.
    pub policy: ToolPolicy,
    /// How long it may take to start and list its tools.
    pub start_timeout: Duration,
    /// How long it runs after its last call. Zero keeps it until we exit.
    pub idle_timeout: Duration,
    /// Where its list of tools is kept between runs; nowhere by default.
    pub cache: Option<PathBuf>,
}

impl UpstreamConfig {
    /// A server with the default timeouts and no filter.
    pub fn new(name: impl Into<String>, launch: Launch) -> Self {
        Self {
            name: name.into(),
            launch,
            description: None,
            policy: ToolPolicy::default(),
            start_timeout: DEFAULT_START_TIMEOUT,
            idle_timeout: DEFAULT_IDLE_TIMEOUT,
            cache: None,
        }
    }
}

/// A source of one skill, whose tools are those of an MCP server.
///
/// Nothing runs until a tool is called or the server has to be indexed. It then runs until
/// it is idle or the hub closes, and never outlives this process.
pub struct Upstream {
    skill_name: String,
    runner: Arc<Runner>,
    latest: Mutex<Option<Arc<ServerSkill>>>,
}

impl Upstream {
    /// `environment` gives the values of `${VARIABLES}`, and what the server inherits.
    pub fn new(config: UpstreamConfig, environment: Environment) -> Self {
        let name = &config.name;
        let skill_name =
            if is_valid_name(name) { name.clone() } else { slug(name).unwrap_or_else(|| "server".to_owned()) };
        Self { skill_name, runner: Runner::new(config, environment), latest: Mutex::default() }
    }

    fn is_latest(&self, listing: Option<&Arc<Listing>>) -> bool {
        lock(&self.latest).as_ref().is_some_and(|skill| skill.is_of(listing))
    }
}

#[async_trait]
impl Source for Upstream {
    fn name(&self) -> &str {
        "server"
    }

    async fn load(&self) -> Supply {
        let config = &self.runner.config;
        let mut problems = Vec::from_iter(self.runner.listings.read_cache().await);
        let listing = self.runner.listings.current();
        let skipped = listing.iter().flat_map(|listing| &listing.skipped);
        problems.extend(
            skipped.map(|reason| Problem::warning("tool-invalid", format!("the server `{}` {reason}", config.name))),
        );

        if !self.is_latest(listing.as_ref()) {
            let description = match (config.description.as_deref().filter(|text| !text.trim().is_empty()), &listing) {
                (Some(description), _) => description.to_owned(),
                (None, Some(listing)) => {
                    let tools: Vec<&Tool> =
                        listing.tools.iter().filter(|tool| config.policy.allows(&tool.name)).collect();
                    describe(&self.skill_name, listing.about.as_deref(), listing.instructions.as_deref(), &tools)
                }
                (None, None) => "MCP server; activate it to see its tools.".to_owned(),
            };
            *lock(&self.latest) = Some(Arc::new(ServerSkill {
                name: self.skill_name.clone(),
                description,
                listing,
                runner: self.runner.clone(),
            }));
        }
        Supply::new(lock(&self.latest).iter().map(|skill| skill.clone() as Arc<dyn Skill>).collect(), problems)
    }

    async fn changed(&self) -> Change {
        let mut listings = self.runner.listings.subscribe();
        tokio::select! {
            _ = async { listings.wait_for(|listing| !self.is_latest(listing.as_ref())).await.is_ok() } => Change::Learned,
            () = self.runner.listings.cache_replaced() => Change::External,
        }
    }

    fn known_skill(&self) -> Option<&str> {
        Some(&self.skill_name)
    }

    async fn close(&self) {
        self.runner.close().await;
    }
}

/// The server as it was last listed.
struct ServerSkill {
    name: String,
    description: String,
    listing: Option<Arc<Listing>>,
    runner: Arc<Runner>,
}

impl ServerSkill {
    fn is_of(&self, listing: Option<&Arc<Listing>>) -> bool {
        self.listing.as_ref().map(Arc::as_ptr) == listing.map(Arc::as_ptr)
    }
}

#[async_trait]
impl Skill for ServerSkill {
    fn name(&self) -> &str {
        &self.name
    }

    fn description(&self) -> &str {
        &self.description
    }

    fn origin(&self) -> Origin<'_> {
        Origin::Server(&self.runner.config.name)
    }

    fn instructions(&self) -> Option<&str> {
        self.listing.as_ref()?.instructions.as_deref()
    }

    fn tools(&self) -> &[Tool] {
        self.listing.as_ref().map_or(&[], |listing| &listing.tools)
    }

    fn is_indexed(&self) -> bool {
        self.listing.is_some()
    }

    fn is_stale(&self) -> bool {
        !self.is_of(self.runner.listings.current().as_ref())
    }

    fn policy(&self) -> &ToolPolicy {
        &self.runner.config.policy
    }

    async fn index(&self) -> Result<(), Error> {
        self.runner.index().await
    }

    async fn start(&self) -> Result<(), Error> {
        self.runner.lease(Purpose::Call).await.map(drop)
    }

    async fn call(&self, call: ToolCall) -> Result<CallToolResult, Error> {
        self.runner.call(call).await
    }
}
