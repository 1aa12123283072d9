//! A hub as an MCP server, on standard input and output or over HTTP, in both protocol eras.

mod backlog;
mod client;
mod decoding;
mod discovery;
mod extension;
mod handler;
mod http;
mod notices;
mod origin_check;
mod outgoing;
mod paging;
mod pending_calls;
mod prompts;
mod served_hub;
mod sessions;
mod site;
mod sse;
mod stdio;
pub(crate) mod wrap;

use std::io;
use std::sync::Arc;

use rmcp::model::Implementation;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use crate::Surface;
use crate::hub::Snapshot;
use crate::limits::{MAX_SESSIONS, MAX_SESSIONS_PER_CALLER};
use crate::surfaces::lazy;
use crate::surfaces::lazy::Lazy;
use crate::{Error, Hub, Tool};
use extension::Layout;
use http::Transports;
use served_hub::ServedHub;

/// Offers a [`Hub`] over MCP.
///
/// ```no_run
/// use skillway::{FolderSource, Hub, Server};
///
/// # async fn run() -> std::io::Result<()> {
/// let hub = Hub::builder().source(FolderSource::new("mine", "skills").watched()).start();
/// Server::new(hub.clone()).name("team-skills").vision(true).stdio().await?;
/// hub.close().await;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Server {
    hub: Hub,
    surface: Surface,
    info: Implementation,
    instructions: Option<String>,
    settings: lazy::Settings,
    replaces_servers: bool,
    layout: Layout,
    allowed: origin_check::Allowed,
    public_url: Option<String>,
    /// In all, and for one caller at one route.
    max_sessions: [usize; 2],
    session_permits: Arc<Semaphore>,
}

impl Server {
    /// A server with the default surface.
    pub fn new(hub: Hub) -> Self {
        Self {
            hub,
            surface: Surface::default(),
            info: Implementation::new("skillway", env!("CARGO_PKG_VERSION")),
            instructions: None,
            settings: lazy::Settings::default(),
            replaces_servers: false,
            layout: Layout::default(),
            allowed: origin_check::Allowed::default(),
            public_url: None,
            max_sessions: [MAX_SESSIONS, MAX_SESSIONS_PER_CALLER],
            session_permits: Arc::new(Semaphore::new(MAX_SESSIONS)),
        }
    }

    /// Chooses the tools.
    pub fn surface(mut self, surface: Surface) -> Self {
        self.surface = surface;
        self
    }

    /// The name that clients are given; `skillway` by default.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.info.name = name.into();
        self
    }

    /// The version that clients are given; Skillway's own by default.
    pub fn version(mut self, version: impl Into<String>) -> Self {
        self.info.version = version.into();
        self
    }

    /// The instructions that clients get when they connect.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.instructions = Some(instructions.into());
        self
    }

    /// The size of the largest binary file that a tool's reply holds; 64 KiB by default.
    pub fn max_inline_binary_bytes(mut self, bytes: usize) -> Self {
        self.settings.reply_options.max_inline_binary_bytes = bytes;
        self
    }

    /// Gives a skill's PNG, JPEG, GIF and WebP files as images, for a model that can see.
    pub fn vision(mut self, enabled: bool) -> Self {
        self.settings.reply_options.vision = enabled;
        self
    }

    /// The size of the largest such image; 5 MiB by default.
    pub fn max_inline_image_bytes(mut self, bytes: usize) -> Self {
        self.settings.reply_options.max_inline_image_bytes = bytes;
        self
    }

    /// Where there is one skill and it is short, gives the model its instructions unasked.
    pub fn fast_path(mut self, enabled: bool) -> Self {
        self.settings.reply_options.fast_path = enabled;
        self
    }

    /// Whether `run_code` is offered beside `call_tool`, as it is by default. Workflows run either way.
    pub fn run_code(mut self, offered: bool) -> Self {
        self.settings.without_code = !offered;
        self
    }

    /// Has the extension list `skill`, which is its name or its folder's, at `skill://PATH/SKILL.md`.
    /// The skill's name is added to a path that does not end in it.
    #[doc(hidden)]
    pub fn skill_path(mut self, skill: impl Into<String>, path: &str) -> Self {
        self.layout.paths.insert(skill.into(), path.trim_matches('/').to_owned());
        self
    }

    /// Has `skills/list` show only these, by name or folder. The others can still be got by URI.
    #[doc(hidden)]
    pub fn listed_skills(mut self, skills: impl IntoIterator<Item: Into<String>>) -> Self {
        self.layout.listed = Some(skills.into_iter().map(Into::into).collect());
        self
    }

    /// The most entries on a page of `skills/list`; 250 by default.
    #[doc(hidden)]
    pub fn page_size(mut self, entries: usize) -> Self {
        self.layout.page_size = Some(entries.max(1));
        self
    }

    /// Over HTTP, also accepts requests for `host`, such as `tools.example.com`, and from its web
    /// pages; and then for any IP address. By default both must be this machine. It adds no authentication.
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.allowed.hosts.push(host.into());
        self.settings.is_remote = true;
        self
    }

    /// Over HTTP, also lets the web pages of `origin`, such as `https://app.example.com`, send requests and read the answers.
    pub fn allow_origin(mut self, origin: &str) -> Self {
        self.allowed.origins.push(origin.trim_end_matches('/').to_owned());
        self
    }

    /// Where clients reach the routes, such as `https://tools.example.com`. The scripts of the skills
    /// in the discovery index call it; by default they call the host that the index was asked for.
    pub fn public_url(mut self, url: &str) -> Self {
        self.public_url = Some(url.trim_end_matches('/').to_owned());
        self
    }

    /// The most legacy sessions and modern subscriptions that are open at once: `in_all`, and of one
    /// caller with a [`Grant`](crate::Grant) at one route. They are 10,000 and 1,000 by default.
    pub fn max_sessions(mut self, in_all: usize, per_caller: usize) -> Self {
        self.max_sessions = [in_all, per_caller].map(|limit| limit.min(Semaphore::MAX_PERMITS));
        self.session_permits = Arc::new(Semaphore::new(self.max_sessions[0]));
        self
    }

    /// Leaves skills out of the catalog that a model always sees, because its agent lists them
    /// already. They can still be found, activated and called.
    #[doc(hidden)]
    pub fn known_to_client(mut self, skills: impl IntoIterator<Item: Into<String>>) -> Self {
        self.settings.known.extend(skills.into_iter().map(Into::into));
        self
    }

    /// For an agent whose own servers are now behind [`Surface::Lazy`]: their prompts and resources are
    /// listed as before. If the agent `calls_tools_from_code`, so are their tools, and no result is shortened.
    #[doc(hidden)]
    pub fn in_place_of_servers(mut self, calls_tools_from_code: bool) -> Self {
        self.replaces_servers = true;
        self.settings.for_code = calls_tools_from_code;
        self
    }

    /// What a model is given on every turn: the instructions, and the tools.
    #[doc(hidden)]
    pub async fn idle_prompt(&self) -> (String, Vec<Tool>) {
        let served = ServedHub::new(self, self.hub.clone(), self.hub.closing());
        served.table().await;
        // That is what the next start will announce.
        let current = self.hub.catalog().await;
        let tools = served.tools_of(&Snapshot { announced: current.clone(), current }).await;
        (served.instructions().unwrap_or_default(), tools)
    }

    /// What a model is given when it activates `skill`.
    #[doc(hidden)]
    pub async fn activation(&self, skill: &str) -> Result<String, Error> {
        Lazy::new(self.hub.clone(), self.settings.clone()).activate(skill, &crate::Requester::default()).await
    }

    /// Serves one client on standard input and output, until it closes the input.
    pub async fn stdio(self) -> io::Result<()> {
        stdio::serve(ServedHub::new(&self, self.hub.clone(), self.hub.closing())).await
    }

    /// Serves Streamable HTTP at `/mcp`, and the other routes of [`router`](Self::router), until
    /// the future is dropped. It hangs up on other users' programs.
    ///
    /// # Errors
    /// If `listener` is not on a loopback address, or if the system cannot say which user connects,
    /// as is so outside Linux. There is no authentication, so use [`router`](Self::router) with your own there.
    pub async fn http(self, listener: TcpListener) -> io::Result<()> {
        http::serve(self, Transports::Both, listener).await
    }

    /// As [`http`](Self::http), but only the legacy HTTP+SSE transport, at `/sse`.
    pub async fn sse(self, listener: TcpListener) -> io::Result<()> {
        http::serve(self, Transports::Legacy, listener).await
    }

    /// The routes `/mcp`, `/workspaces/NAME/mcp` and `/servers/NAME/mcp`, each with its legacy
    /// `sse` twin, and the index under `/.well-known/agent-skills`, to merge or nest into your own.
    /// Their streams end when the hub closes.
    ///
    /// They check `Host` and `Origin`, and authenticate nobody: add your own layer for that,
    /// which may give a request a [`Grant`](crate::Grant).
    ///
    /// # Panics
    /// Outside a Tokio runtime.
    pub fn router<S: Clone + Send + Sync + 'static>(self) -> axum::Router<S> {
        let closing = self.hub.closing();
        let allowed = self.allowed.clone();
        allowed.check_routes(http::routes(self, Transports::Both, closing))
    }

    /// A whole site: those routes with what `complete` adds to them, all behind the check of
    /// `Host` and `Origin`. Its streams, which never end by themselves, end when `closing` does.
    ///
    /// # Panics
    /// Outside a Tokio runtime.
    #[doc(hidden)]
    pub fn site(
        self,
        closing: impl Future<Output = ()> + Send + 'static,
        complete: impl FnOnce(axum::Router) -> axum::Router,
    ) -> axum::Router {
        let streams = self.hub.closing();
        let ending = streams.clone();
        tokio::spawn(async move { ending.run_until_cancelled(closing).await.inspect(|()| ending.cancel()) });
        http::site(self, Transports::Both, streams, complete)
    }
}
