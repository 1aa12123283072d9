//! Where things are kept on this machine.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use etcetera::BaseStrategy;
use skillway::Environment;

/// Where agents look for a project's skills.
const PROJECT_SKILLS: [&str; 12] = [
    ".agents",
    ".claude",
    ".codex",
    ".cursor",
    ".gemini",
    ".github",
    ".goose",
    ".kiro",
    ".opencode",
    ".pi",
    ".roo",
    ".windsurf",
];
/// Where they look in the home folder.
const USER_SKILLS: [&str; 13] = [
    ".agents",
    ".claude",
    ".codex",
    ".copilot",
    ".cursor",
    ".gemini",
    ".gemini/antigravity",
    ".codeium/windsurf",
    ".kiro",
    ".openclaw",
    ".pi/agent",
    ".roo",
    ".opencode",
];
/// Where they look in the XDG config folder, on every platform.
const XDG_SKILLS: [&str; 3] = ["agents", "goose", "opencode"];

/// Skillway's own folders.
pub struct Places {
    pub config_file: PathBuf,
    pub cache: PathBuf,
    /// Logins, the history, logs and the daemon's socket.
    pub state: PathBuf,
}

fn folder_in(environment: &Environment, variable: &str) -> Option<PathBuf> {
    environment.get(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

impl Places {
    pub fn find(environment: &Environment) -> Result<Self> {
        if let Some(home) = folder_in(environment, "SKILLWAY_HOME") {
            let home = std::path::absolute(home)?;
            return Ok(Self {
                config_file: home.join("config.toml"),
                cache: home.join("cache"),
                state: home.join("state"),
            });
        }
        let platform = etcetera::choose_base_strategy().context("there is no home folder; set SKILLWAY_HOME")?;
        Ok(Self {
            config_file: platform.config_dir().join("skillway").join("config.toml"),
            cache: platform.cache_dir().join("skillway"),
            state: platform
                .state_dir()
                .map_or_else(|| platform.cache_dir().join("skillway-state"), |state| state.join("skillway")),
        })
    }

    pub fn history(&self) -> PathBuf {
        self.state.join("history").join("calls.sqlite")
    }
}

/// Makes `folder`, and any above it, for its owner alone. On Windows a profile's folders are so already.
pub fn create_private(folder: &Path) -> std::io::Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// The folders where agents keep skills, each with its source's name. The project's come
/// first, so that they win a name.
pub fn usual_skill_folders(environment: &Environment) -> Vec<(&'static str, PathBuf)> {
    let mut user = Vec::from_iter(
        ["CLAUDE_CONFIG_DIR", "CODEX_HOME"].iter().filter_map(|variable| folder_in(environment, variable)),
    );
    let home = etcetera::home_dir().ok();
    if let Some(home) = &home {
        let xdg = folder_in(environment, "XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config"));
        user.extend(
            USER_SKILLS.map(|agent| home.join(agent)).into_iter().chain(XDG_SKILLS.map(|agent| xdg.join(agent))),
        );
    }
    let here = std::env::current_dir().ok();
    let project = here.iter().flat_map(|here| PROJECT_SKILLS.map(|agent| ("project", here.join(agent))));
    let mut seen = std::collections::HashSet::new();
    let folders =
        project.chain(user.into_iter().map(|agent| ("user", agent))).map(|(name, agent)| (name, agent.join("skills")));
    // One agent's folder is often a link to another's.
    folders.filter(|(_, folder)| seen.insert(real(folder))).collect()
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}
