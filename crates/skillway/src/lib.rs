//! Serve Agent Skills over MCP, and use MCP servers as skills.
//!
//! **A skill is files plus optional tools.** A folder has files. An MCP server has tools,
//! and its `SKILL.md` is rendered from them. Five types carry everything else:
//!
//! - a [`Skill`] is one such thing, and its [`Manifest`](format::Manifest) names its files;
//! - a [`Source`] supplies skills: a [`FolderSource`], an [`Upstream`] server, or your own;
//! - a [`Catalog`] is a snapshot of all of them;
//! - the [`Hub`] keeps the catalog current, and searches, activates, reads and calls.
//!
//! A [`Server`] offers a hub over MCP.
//!
//! ```
//! use skillway::{FolderSource, Hub};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let skills = folder.path();
//! std::fs::create_dir(skills.join("tides"))?;
//! std::fs::write(
//!     skills.join("tides/SKILL.md"),
//!     "---\nname: tides\ndescription: Lists high and low tides.\n---\nAsk for the harbour.",
//! )?;
//!
//! let hub = Hub::builder().source(FolderSource::new("mine", skills)).start();
//! let found = hub.search("when is high tide?", 5).await;
//! let active = hub.activate(found.hits[0].entry.name()).await?;
//! assert_eq!(active.instructions(), "Ask for the harbour.");
//! hub.close().await;
//! # Ok(())
//! # }
//! ```

mod atomic;
mod blocking;
mod caller;
mod catalog;
mod error;
mod export;
mod folder;
mod hub;
mod lazy;
pub mod limits;
mod mirror;
mod policy;
mod publication;
mod render;
mod search;
mod server;
mod skill;
mod source;
mod suggest;
mod text;
mod upstream;
mod workspace;

pub use async_trait::async_trait;
pub use atomic::write_atomically;
pub use caller::{Caller, Progress, Question};
pub use catalog::{Catalog, Entry};
pub use error::{Error, ErrorKind};
pub use export::{ExportOptions, Exported, ExportedFile, INSTALL_RECORD};
pub use folder::{CheckedSkill, FolderSource};
pub use hub::{Activation, CallEvent, Content, Hub, HubBuilder, Outcome, SearchResults};
pub use mirror::{GitSource, MirrorSource, Mirrored, SiteSource};
pub use policy::ToolPolicy;
pub use publication::{Approval, Changes, Publication};
pub use render::{signature, summary};
pub use rmcp::model::{CallToolResult, ContentBlock, JsonObject, Tool};
pub use search::Hit;
pub use server::{Server, Surface};
pub use skill::{Origin, Reference, Skill, ToolCall};
pub use skillway_format as format;
pub use source::{Change, Source, Supply};
pub use suggest::nearest;
pub use text::shorten;
pub use upstream::{
    Endpoint, Environment, Launch, Login, RawClient, Remote, Running, Transport, Upstream, UpstreamConfig,
    VariableError,
};
pub use workspace::Workspace;
