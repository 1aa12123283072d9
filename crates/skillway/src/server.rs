//! A hub as an MCP server, on standard input and output or over HTTP, in both protocol eras.

mod digests;
mod extension;
mod flight;
mod handler;
mod http;
mod notices;
mod paging;
mod prompts;
mod stdio;
pub(crate) mod uri;

use std::io;
use std::sync::Arc;

use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::lazy::Lazy;
use crate::{Error, Hub, Tool, Workspace};

/// Which tools a [`Server`] offers. The Skills extension is on in each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Surface {
    /// Five fixed tools and the pinned ones, and a prompt for each skill.
    #[default]
    Lazy,
    /// No tools and no prompts: the extension alone.
    None,
}

/// Offers a [`Hub`] over MCP.
///
/// ```no_run
/// use skillway::{FolderSource, Hub, Server};
///
/// # async fn run() -> std::io::Result<()> {
/// let hub = Hub::builder().source(FolderSource::new("mine", "skills").watched()).start();
/// Server::new(hub.clone()).stdio().await?;
/// hub.close().await;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Server {
    hub: Hub,
    surface: Surface,
    workspaces: Vec<Workspace>,
    known: Vec<String>,
}

/// What all of a server's connections share.
struct Shared {
    hub: Hub,
    /// Absent on the surface without tools.
    lazy: Option<Lazy>,
    parked: flight::Parked,
    /// Ends open subscriptions, which would otherwise hold up a shutdown.
    closing: CancellationToken,
}

impl Server {
    /// A server with the default surface.
    pub fn new(hub: Hub) -> Self {
        Self { hub, surface: Surface::default(), workspaces: Vec::new(), known: Vec::new() }
    }

    /// Chooses the tools.
    #[must_use]
    pub fn surface(mut self, surface: Surface) -> Self {
        self.surface = surface;
        self
    }

    /// Over HTTP, also serves what `workspace` leaves, at `/workspaces/NAME/mcp`.
    #[must_use]
    pub fn workspace(mut self, workspace: Workspace) -> Self {
        self.workspaces.push(workspace);
        self
    }

    /// Leaves skills out of the catalog that a model always sees, because its agent lists them
    /// already. They can still be found, activated and called.
    #[must_use]
    pub fn known_to_client(mut self, skills: impl IntoIterator<Item: Into<String>>) -> Self {
        self.known.extend(skills.into_iter().map(Into::into));
        self
    }

    /// What a model is given on every turn: the instructions, and the tools.
    pub async fn idle_prompt(&self) -> (String, Vec<Tool>) {
        let catalog = self.hub.catalog().await;
        self.lazy(&self.hub).map(|lazy| (lazy.instructions(), lazy.tools(&catalog))).unwrap_or_default()
    }

    /// What a model is given when it activates `skill`.
    pub async fn activation(&self, skill: &str) -> Result<String, Error> {
        Lazy::new(self.hub.clone(), true, Vec::new()).activate(skill).await
    }

    /// Serves one client on standard input and output, until it closes the input.
    pub async fn stdio(self) -> io::Result<()> {
        stdio::serve(self.shared(self.hub.clone(), CancellationToken::new())).await
    }

    /// Serves Streamable HTTP at `/mcp` until the future is dropped.
    ///
    /// # Errors
    /// If `listener` is not on a loopback address: there is no authentication.
    pub async fn http(self, listener: TcpListener) -> io::Result<()> {
        let closing = CancellationToken::new();
        let _close_streams = closing.clone().drop_guard();
        let workspaces = self.workspaces.iter().map(|workspace| {
            (format!("/workspaces/{}/mcp", Workspace::new(&workspace.name).name), self.hub.within(workspace.clone()))
        });
        let endpoints = workspaces.chain([("/mcp".to_owned(), self.hub.clone())]);
        http::serve(endpoints.map(|(path, hub)| (path, self.shared(hub, closing.clone()))).collect(), listener).await
    }

    /// Both transports reach only callers on this machine.
    fn lazy(&self, hub: &Hub) -> Option<Lazy> {
        (self.surface == Surface::Lazy).then(|| Lazy::new(hub.clone(), true, self.known.clone()))
    }

    fn shared(&self, hub: Hub, closing: CancellationToken) -> Arc<Shared> {
        Arc::new(Shared { lazy: self.lazy(&hub), hub, parked: flight::Parked::default(), closing })
    }
}
