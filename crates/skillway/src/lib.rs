//! Package tools as a skill once; then call it in process, or serve it over MCP on any transport.
//!
//! **A skill is files plus optional tools.** A folder has files. An MCP server has tools, and its
//! `SKILL.md` is rendered from them. A Rust value may have both. A [`Hub`] holds them all, and a
//! [`Server`] offers a hub over MCP. It runs on Tokio. Beside `skillway`, the examples need:
//!
//! ```toml
//! serde = { version = "1", features = ["derive"] }
//! tokio = { version = "1", features = ["macros", "rt", "net"] }
//! ```
//!
//! # Make a skill, and call it
//!
//! A tool is a closure. Its schema comes from its argument's type, doc comments included.
//!
//! ```
//! use skillway::{Hub, SkillBuilder, ToolCall, schemars};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Visitor {
//!     /// Whom to greet.
//!     name: String,
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), skillway::BoxError> {
//! let greeter = SkillBuilder::new("greeter", "Greets visitors.")
//!     .instructions("Greet each visitor once, by name.")
//!     .tool("greet", "Says hello.", async |Visitor { name }| Ok(format!("Hello, {name}!")))
//!     .read_only()
//!     .build()?;
//!
//! let hub = Hub::new();
//! hub.register(greeter).await?;
//!
//! let result = hub.call("greeter", ToolCall::with("greet", [("name", "Ada")])).await?;
//! assert_eq!(result.content[0].as_text().unwrap().text, "Hello, Ada!");
//!
//! // No protocol is involved, but the checks are the same: this runs nothing.
//! assert!(hub.call("greeter", ToolCall::with("greet", [("nmae", "Ada")])).await.is_err());
//! hub.close().await;
//! # Ok(())
//! # }
//! ```
//!
//! [`SkillBuilder`] also takes JSON schemas, files, prompts and resources. For a type of your own,
//! implement [`Skill`]; only its name and description are required.
//!
//! # Serve it
//!
//! One line chooses the transport. Registered tools are offered under their own names, and skills
//! may be registered and unregistered meanwhile. [`Surface`] has the other ways to offer them.
//!
//! ```no_run
//! # use skillway::{Hub, Server};
//! # use tokio::net::TcpListener;
//! # async fn run(hub: Hub, transport: &str) -> std::io::Result<()> {
//! let server = Server::new(hub.clone()).name("greeter").version("1.0.0");
//! match transport {
//!     "http" => server.http(TcpListener::bind("127.0.0.1:7433").await?).await?,
//!     "sse" => server.sse(TcpListener::bind("127.0.0.1:7433").await?).await?,
//!     _ => server.stdio().await?,
//! }
//! hub.close().await;
//! # Ok(())
//! # }
//! ```
//!
//! Or mount it in your own axum 0.8 router, here at `/agents/mcp`:
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() {
//! # let hub = skillway::Hub::new();
//! let app: axum::Router = axum::Router::new().nest("/agents", skillway::Server::new(hub).router());
//! # assert!(app.has_routes());
//! # }
//! ```
//!
//! # Add folders and other servers
//!
//! A [`Source`] supplies skills: a [`FolderSource`], an [`Upstream`] MCP server, a [`MirrorSource`]
//! of a repository or a site, or your own. A server starts when it is first needed.
//!
//! ```
//! use skillway::{FolderSource, Hub, Launch, Upstream, UpstreamConfig};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), skillway::BoxError> {
//! # let folder = tempfile::tempdir()?;
//! # let skills = folder.path();
//! std::fs::create_dir(skills.join("tides"))?;
//! std::fs::write(
//!     skills.join("tides/SKILL.md"),
//!     "---\nname: tides\ndescription: Lists high and low tides.\n---\nAsk for the harbour.",
//! )?;
//! let git = UpstreamConfig::new("git", Launch::new("uvx", ["mcp-server-git"]));
//!
//! let hub = Hub::builder()
//!     .source(FolderSource::new("mine", skills))
//!     .source(Upstream::new(git, std::env::vars_os().collect()))
//!     .start();
//! assert_eq!(hub.catalog().await.entries().len(), 2);
//! assert_eq!(hub.activate("tides").await?.instructions(), "Ask for the harbour.");
//! hub.close().await;
//! # Ok(())
//! # }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | List, get or search skills | [`Hub::catalog`], [`Hub::find`], [`Hub::search`] |
//! | Search by meaning | [`HubBuilder::encoder`] |
//! | Read a skill's instructions or files | [`Hub::activate`], [`Hub::read`] |
//! | Add or remove one | [`Hub::register`], [`Hub::register_prefixed`], [`Hub::unregister`] |
//! | Report progress or ask the user, in a tool | [`Requester::progress`], [`Requester::ask`] |
//! | Give your own model loop skills that it loads on demand | [`Conversation`] |
//! | Run JavaScript that calls tools | [`Hub::run_code`], with the default feature `code` |
//! | Confine a server, lock its tools, or fetch its secrets | [`Sandbox`], [`ToolLock`] and [`SecretCommand`], in its [`UpstreamConfig`] |
//! | See every call | [`Hub::events`] |
//! | Hide skills and tools | [`Hub::within`]; for each caller over HTTP, a [`Grant`] |

mod catalog;
mod code;
mod error;
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing;
mod hub;
pub mod limits;
mod policy;
mod render;
mod results;
mod schema;
mod server;
mod skill;
mod sources;
mod surfaces;
mod sys;
mod text;

pub use async_trait::async_trait;
pub use catalog::search::{Encoder, Hit};
pub use catalog::{Catalog, Entry};
pub use error::{ArgumentFault, BoxError, Cause, Error, ErrorKind, ServerLog};
pub use hub::{Activation, CallEvent, Content, Hub, HubBuilder, Outcome, SearchResults};
pub use policy::ToolPolicy;
pub use policy::approval::{Approval, Changes, Publication};
pub use policy::grant::Grant;
pub use policy::tool_lock::{ToolChange, ToolLock};
pub use policy::workspace::Workspace;

pub use rmcp::model::{CallToolResult, ContentBlock, JsonObject, Tool};
pub use rmcp::schemars;

pub use server::Server;
pub use skill::call::{Requester, ToolCall};
pub use skill::caller::{Caller, Progress, Question};
pub use skill::items::{ItemLists, ItemProvider, ItemRequest, Updates};
pub use skill::source::{Change, Source, Supply};
pub use skill::{Origin, Skill};
pub use skillway_format as format;
pub use sources::builder::{BuiltSkill, SkillBuilder};
pub use sources::folder::FolderSource;
pub use sources::mcp::{Endpoint, Launch, Remote, Transport, Upstream, UpstreamConfig, migrate_logins};
pub use sources::mirror::{GitSource, MirrorSource, Mirrored, SiteSource};
pub use surfaces::Surface;
pub use surfaces::conversation::Conversation;

pub use sys::sandbox::Sandbox;
pub use sys::secret_command::SecretCommand;
pub use sys::variables::{Environment, VariableError};

use internal::{INSTALL_RECORD, ServerBacking, nearest, shorten, write_atomically};

/// What the other Skillway crates need of this one. It is not public API, and may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::catalog::workflows::paths_to_read as workflow_paths;
    pub use crate::code::{EngineCommand, serve_engine};
    pub use crate::render::{signature, summary};
    pub use crate::results::Preview;
    pub use crate::schema::parameters::{Parameter, parameters};
    pub use crate::server::wrap::{StartRules, Wrap, WrapRules, wrapped_start_failure};
    pub use crate::skill::backing::ServerBacking;
    pub use crate::skill::call::PermissionRequest;
    pub use crate::skill::files::{ExportedFile, INSTALL_RECORD};
    pub use crate::skill::result_notes::{restore_unknown_fields, take_remark};
    pub use crate::sources::folder::{CheckedSkill, withheld_in};
    pub use crate::sources::mcp::published::extension::EXTENSION as SKILLS_EXTENSION;
    pub use crate::sources::mcp::{Login, RawClient, Running, ServerOverview};
    pub use crate::sources::mirror::snapshot::{Snapshot, download};
    pub use crate::surfaces::export::{ExportOptions, Exported};
    pub use crate::sys::atomic::{is_due_for_a_sweep, write_atomically, write_if_unchanged};
    pub use crate::sys::blocking::lock;
    pub use crate::sys::env_file::parse_env_file;
    pub use crate::sys::http::{body_within, chain, retry_after};
    pub use crate::sys::network::Network;
    pub use crate::sys::own_program;
    pub use crate::sys::peer::{can_tell_users_apart, is_from_this_user};
    pub use crate::sys::presence::running_servers;
    pub use crate::sys::process_tree::ProcessTree;
    pub use crate::sys::secrets;
    pub use crate::sys::stored::refuse_if_later;
    pub use crate::text::shorten;
    pub use crate::text::suggest::{nearest, suggestion_or};
}

/// The protocol's types for prompts, resources and completions.
pub mod mcp {
    pub use rmcp::ErrorData;
    pub use rmcp::model::{
        ArgumentInfo, CompleteRequestParams, CompletionInfo, GetPromptResult, Prompt, PromptArgument, PromptMessage,
        Reference, Resource, ResourceContents, ResourceTemplate, Role, ToolAnnotations,
    };
}
