//! A hub as an MCP server, on standard input and output or over HTTP, in both protocol eras.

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

use crate::Hub;
use crate::lazy::Lazy;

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
        Self { hub, surface: Surface::default() }
    }

    /// Chooses the tools.
    #[must_use]
    pub fn surface(mut self, surface: Surface) -> Self {
        self.surface = surface;
        self
    }

    /// Serves one client on standard input and output, until it closes the input.
    pub async fn stdio(self) -> io::Result<()> {
        stdio::serve(self.shared()).await
    }

    /// Serves Streamable HTTP at `/mcp` until the future is dropped.
    ///
    /// # Errors
    /// If `listener` is not on a loopback address: there is no authentication.
    pub async fn http(self, listener: TcpListener) -> io::Result<()> {
        http::serve(self.shared(), listener).await
    }

    /// Both transports reach only callers on this machine.
    fn shared(self) -> Arc<Shared> {
        let lazy = (self.surface == Surface::Lazy).then(|| Lazy::new(self.hub.clone(), true));
        Arc::new(Shared { hub: self.hub, lazy, parked: flight::Parked::default(), closing: CancellationToken::new() })
    }
}
