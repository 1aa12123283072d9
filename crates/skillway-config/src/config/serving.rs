//! How `serve` presents the skills: the same options as flags, under `[serve]`, and in a `server.json`.

use clap::ValueEnum;
use serde::Deserialize;
use skillway::Server;
use skillway::format::Problem;

use super::table::Table;

pub const KEYS: [&str; 8] = [
    "surface",
    "name",
    "instructions",
    "max_inline_binary_bytes",
    "vision",
    "max_inline_image_bytes",
    "fast_path",
    "no_code",
];

#[derive(Clone, Copy, PartialEq, ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Surface {
    /// Six fixed tools and the pinned ones, and skills for the clients that load them over MCP
    Lazy,
    /// A plain gateway: the servers' own tools, prompts and resources
    Direct,
    /// The eight tools of agentskills-mcp-server 0.6, and skills for the clients that load them over MCP
    Agentskills,
    /// The Skills extension alone
    None,
}

#[derive(Clone, Default, clap::Args, Deserialize)]
#[serde(default)]
pub struct Serving {
    /// Which tools to offer [default: lazy]
    #[arg(long, value_enum)]
    pub surface: Option<Surface>,
    /// The server's name, as clients see it
    #[arg(long)]
    pub name: Option<String>,
    /// The instructions that clients get when they connect
    #[arg(long, value_name = "TEXT")]
    instructions: Option<String>,
    /// The size in bytes of the largest binary file that a reply may contain [default: 65536]
    #[arg(long, value_name = "N")]
    max_inline_binary_bytes: Option<usize>,
    /// Return a skill's image files as images, for a model that accepts them
    #[arg(long)]
    vision: bool,
    /// The size in bytes of the largest image that --vision returns [default: 5242880]
    #[arg(long, value_name = "N")]
    max_inline_image_bytes: Option<usize>,
    /// If there is only one short skill, put its instructions in a tool's description
    #[arg(long)]
    fast_path: bool,
    /// Do not offer the tool `run_code`
    #[arg(long)]
    no_code: bool,
}

impl Serving {
    pub(super) fn read(table: &Table) -> Result<Self, Problem> {
        let size = |key: &str| {
            table.integer(key)?.map(usize::try_from).transpose().map_err(|_| table.fault(key, "must not be negative"))
        };
        let surface = table.text("surface")?.map(|name| Surface::from_str(&name, true)).transpose();
        Ok(Self {
            surface: surface.map_err(|_| table.fault("surface", "must be lazy, direct, agentskills or none"))?,
            name: table.text("name")?,
            instructions: table.text("instructions")?,
            max_inline_binary_bytes: size("max_inline_binary_bytes")?,
            vision: table.boolean("vision")? == Some(true),
            max_inline_image_bytes: size("max_inline_image_bytes")?,
            fast_path: table.boolean("fast_path")? == Some(true),
            no_code: table.boolean("no_code")? == Some(true),
        })
    }

    /// These options, with the values of `below` for those that are not set.
    pub fn over(self, below: Self) -> Self {
        Self {
            surface: self.surface.or(below.surface),
            name: self.name.or(below.name),
            instructions: self.instructions.or(below.instructions),
            max_inline_binary_bytes: self.max_inline_binary_bytes.or(below.max_inline_binary_bytes),
            vision: self.vision || below.vision,
            max_inline_image_bytes: self.max_inline_image_bytes.or(below.max_inline_image_bytes),
            fast_path: self.fast_path || below.fast_path,
            no_code: self.no_code || below.no_code,
        }
    }

    pub fn apply(self, server: Server) -> Server {
        let server =
            server.vision(self.vision).fast_path(self.fast_path).run_code(!self.no_code).surface(match self.surface {
                Some(Surface::Lazy) | None => skillway::Surface::Lazy,
                Some(Surface::Direct) => skillway::Surface::Direct,
                Some(Surface::Agentskills) => skillway::Surface::Agentskills,
                Some(Surface::None) => skillway::Surface::None,
            });
        let server = self.name.into_iter().fold(server, Server::name);
        let server = self.instructions.into_iter().fold(server, Server::instructions);
        let server = self.max_inline_binary_bytes.into_iter().fold(server, Server::max_inline_binary_bytes);
        self.max_inline_image_bytes.into_iter().fold(server, Server::max_inline_image_bytes)
    }
}
