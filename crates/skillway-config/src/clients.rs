//! The MCP clients whose configs we read: where their files are, and which is which.

mod entry;
pub mod own_entry;
pub mod prompt;
mod read;
pub mod rules;
mod variables;
pub mod wrapping;

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::Value;
use skillway::Environment;

use crate::document::members;
use crate::places::{Roots, real};

pub use entry::{Found, extend_list};
pub use read::{ClientFile, ReadOptions, Section};
pub use variables::literal;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Client {
    ClaudeCode,
    Codex,
    Gemini,
    OpenCode,
    Pi,
    Cursor,
    VsCode,
    ClaudeDesktop,
    Windsurf,
    Zed,
    Goose,
    Cline,
    /// Any that writes `mcpServers`.
    Other,
}

/// A client's config file.
#[derive(Clone)]
pub struct Location {
    pub path: PathBuf,
    /// `None` where only the content can tell.
    pub client: Option<Client>,
    /// The project that it belongs to, unless it is the user's.
    pub project: Option<PathBuf>,
    /// Whether the user named the file. That counts as agreeing to its servers.
    pub named: bool,
}

impl Client {
    pub const ALL: [Self; 12] = [
        Self::ClaudeCode,
        Self::Codex,
        Self::Gemini,
        Self::OpenCode,
        Self::Pi,
        Self::Cursor,
        Self::VsCode,
        Self::ClaudeDesktop,
        Self::Windsurf,
        Self::Zed,
        Self::Goose,
        Self::Cline,
    ];

    /// What `--agent` and the config call it.
    pub fn id(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
            Self::Gemini => "gemini-cli",
            Self::OpenCode => "opencode",
            Self::Pi => "pi",
            Self::Cursor => "cursor",
            Self::VsCode => "vscode",
            Self::ClaudeDesktop => "claude-desktop",
            Self::Windsurf => "windsurf",
            Self::Zed => "zed",
            Self::Goose => "goose",
            Self::Cline => "cline",
            Self::Other => "other",
        }
    }

    /// The client that `id` names, in any letter case.
    pub fn named(id: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|client| client.id().eq_ignore_ascii_case(id))
    }

    fn user_files(self, roots: &Roots) -> Vec<PathBuf> {
        let Roots { home, xdg, apps, .. } = roots;
        let editor = apps.join("Code/User");
        // These two use `~/.config` on macOS too.
        let unless_windows =
            |windows: &str, others: &str| if cfg!(windows) { apps.join(windows) } else { xdg.join(others) };
        match self {
            Self::ClaudeCode => {
                vec![roots.variable("CLAUDE_CONFIG_DIR").unwrap_or_else(|| home.clone()).join(".claude.json")]
            }
            Self::Codex => vec![roots.codex().join("config.toml")],
            Self::Gemini => vec![roots.gemini().join("settings.json")],
            Self::OpenCode => {
                let usual =
                    ["config.json", "opencode.json", "opencode.jsonc"].map(|file| xdg.join("opencode").join(file));
                usual.into_iter().chain(roots.variable("OPENCODE_CONFIG")).collect()
            }
            Self::Pi => vec![roots.pi().join("mcp.json")],
            Self::Cursor => vec![home.join(".cursor/mcp.json")],
            Self::VsCode => vec![editor.join("mcp.json"), editor.join("settings.json")],
            Self::ClaudeDesktop => {
                let packages = roots.variable("LOCALAPPDATA").and_then(|local| local.join("Packages").read_dir().ok());
                let packaged = packages.into_iter().flatten().flatten();
                let packaged = packaged.filter(|package| package.file_name().to_string_lossy().starts_with("Claude_"));
                let folders = packaged.map(|package| package.path().join("LocalCache/Roaming")).chain([apps.clone()]);
                folders.map(|folder| folder.join("Claude/claude_desktop_config.json")).collect()
            }
            Self::Windsurf => [home.join(".codeium/windsurf"), home.join(".codeium"), roots.devin()]
                .map(|folder| folder.join("mcp_config.json"))
                .into(),
            Self::Zed => vec![unless_windows("Zed/settings.json", "zed/settings.json")],
            Self::Goose => vec![unless_windows("Block/goose/config/config.yaml", "goose/config.yaml")],
            Self::Cline => {
                let [new, old] = [home.join(".cline/data"), editor.join("globalStorage/saoudrizwan.claude-dev")]
                    .map(|folder| folder.join("settings/cline_mcp_settings.json"));
                // It copies the old file once, and then leaves it as it was.
                if new.is_file() { vec![new] } else { vec![new, old] }
            }
            Self::Other => Vec::new(),
        }
    }

    /// The user's file that a first server would go into, if the client is on this machine.
    pub fn main_file(self, roots: &Roots) -> Option<PathBuf> {
        let mut files = self.user_files(roots);
        files.retain(|file| self != Self::VsCode || file.ends_with("mcp.json"));
        let has_folder = |file: &&PathBuf| {
            !file.ends_with("config.json")
                && file.parent().is_some_and(|folder| folder != roots.home && folder.is_dir())
        };
        files.iter().find(|file| file.is_file()).or_else(|| files.iter().find(has_folder)).cloned()
    }

    fn project_files(self) -> &'static [&'static str] {
        match self {
            Self::ClaudeCode => &[".mcp.json"],
            Self::Codex => &[".codex/config.toml"],
            Self::Gemini => &[".gemini/settings.json"],
            Self::OpenCode => {
                &[".opencode/opencode.json", ".opencode/opencode.jsonc", "opencode.json", "opencode.jsonc"]
            }
            Self::Cursor => &[".cursor/mcp.json"],
            Self::VsCode => &[".vscode/mcp.json", ".vscode/settings.json"],
            Self::Windsurf => &[".devin/mcp_config.json"],
            Self::Zed => &[".zed/settings.json"],
            Self::Pi => &[".pi/mcp.json"],
            Self::ClaudeDesktop | Self::Goose | Self::Cline | Self::Other => &[],
        }
    }

    /// The client whose file this is, by its keys and else by its name.
    fn guess(path: &Path, config: &Value) -> Self {
        let has = |key: &str| config.get(key).is_some();
        let any_entry_has = |keys: &[&str]| {
            members(&config["mcpServers"]).any(|(_, entry)| keys.iter().any(|key| entry.get(key).is_some()))
        };
        let is_opencode =
            |section: &Value| members(section).any(|(_, entry)| entry["type"] == "local" || entry["type"] == "remote");
        match path.file_name().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            _ if has("mcp_servers") => Self::Codex,
            _ if has("context_servers") => Self::Zed,
            _ if has("mcpServers")
                && (has("mcp") || any_entry_has(&["httpUrl", "includeTools", "excludeTools", "trust"])) =>
            {
                Self::Gemini
            }
            ".claude.json" => Self::ClaudeCode,
            "claude_desktop_config.json" => Self::ClaudeDesktop,
            "cline_mcp_settings.json" => Self::Cline,
            "mcp_config.json" if has("mcpServers") => Self::Windsurf,
            "settings.json" if has("mcpServers") => Self::Gemini,
            _ if has("mcpServers") => Self::Other,
            _ if has("extensions") => Self::Goose,
            _ if is_opencode(&config["mcp"]) || is_opencode(&config["mcp"]["servers"]) => Self::OpenCode,
            _ if has("servers") || config["mcp"].get("servers").is_some() => Self::VsCode,
            _ if has("mcp") => Self::OpenCode,
            _ => Self::Other,
        }
    }
}

impl Location {
    /// The clients' files that exist: the user's, and then those of `project`.
    pub fn find_all(roots: &Roots, project: &Path) -> Vec<Self> {
        let user = Client::ALL.into_iter().flat_map(|client| {
            client.user_files(roots).into_iter().map(move |path| Self {
                path,
                client: Some(client),
                project: None,
                named: false,
            })
        });
        let of_project = Client::ALL.into_iter().flat_map(|client| {
            let files = client.project_files().iter().map(|file| project.join(file));
            files.map(move |path| Self { path, client: Some(client), project: Some(project.to_owned()), named: false })
        });
        user.chain(of_project).filter(|found| found.path.is_file()).unique_by(|found| real(&found.path)).collect()
    }

    /// The file that the user named, with all that its place says about it.
    pub fn named(path: &Path, environment: &Environment) -> Self {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let is_users = |client: &Client| {
            Roots::find(environment)
                .is_ok_and(|roots| client.user_files(&roots).iter().any(|file| real(file) == real(&path)))
        };
        let of_project = Client::ALL.into_iter().find_map(|client| {
            let file = client.project_files().iter().find(|file| path.ends_with(file))?;
            Some((client, real(path.ancestors().nth(Path::new(file).components().count())?)))
        });
        let (client, project) = match Client::ALL.into_iter().find(is_users) {
            Some(client) => (Some(client), None),
            None => of_project.unzip(),
        };
        Self { path, client, project, named: true }
    }
}
