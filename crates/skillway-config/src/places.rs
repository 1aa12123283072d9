//! Where things are kept on this machine.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use etcetera::BaseStrategy;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use skillway::Environment;

/// Skillway's own folders.
#[derive(Clone, Serialize, Deserialize)]
pub struct Places {
    pub config_file: PathBuf,
    pub cache: PathBuf,
    /// Logins, the history, logs and the daemon's socket.
    pub state: PathBuf,
}

pub fn folder_in(environment: &Environment, variable: &str) -> Option<PathBuf> {
    environment.get(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

impl Places {
    /// `None` on a system without a home folder.
    pub fn find(environment: &Environment) -> Option<Self> {
        if let Some(home) = folder_in(environment, "SKILLWAY_HOME") {
            let home = std::path::absolute(home).ok()?;
            return Some(Self {
                config_file: home.join("config.toml"),
                cache: home.join("cache"),
                state: home.join("state"),
            });
        }
        let platform = etcetera::choose_base_strategy().ok()?;
        Some(Self {
            config_file: platform.config_dir().join("skillway").join("config.toml"),
            cache: platform.cache_dir().join("skillway"),
            state: platform
                .state_dir()
                .map_or_else(|| platform.cache_dir().join("skillway-state"), |state| state.join("skillway")),
        })
    }

    pub fn mirrors(&self) -> PathBuf {
        self.cache.join("sources")
    }

    pub fn packages(&self) -> PathBuf {
        self.cache.join("packages")
    }

    /// The folder for the package whose files have this `digest`.
    pub fn package(&self, digest: &str) -> PathBuf {
        self.packages().join(
            digest.trim_start_matches("sha256:").chars().filter(char::is_ascii_hexdigit).take(32).collect::<String>(),
        )
    }

    pub fn vectors(&self) -> PathBuf {
        self.cache.join("vectors")
    }

    pub fn shapes(&self) -> PathBuf {
        self.cache.join("shapes")
    }

    pub fn manifests(&self) -> PathBuf {
        self.cache.join("manifests")
    }

    pub fn servers(&self) -> PathBuf {
        self.cache.join("servers")
    }

    pub fn wrapped_servers(&self) -> PathBuf {
        self.cache.join("wrapped")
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

/// The folders under which other programs keep their settings.
pub struct Roots {
    pub home: PathBuf,
    /// `~/.config`, which some use on every platform.
    pub xdg: PathBuf,
    /// The platform's own folder for applications' settings.
    pub apps: PathBuf,
    environment: Environment,
}

impl Roots {
    /// Reads only `environment`, since the daemon's own variables do not name the caller's home.
    pub fn find(environment: &Environment) -> Result<Self> {
        let variable = if cfg!(windows) { "USERPROFILE" } else { "HOME" };
        let home =
            folder_in(environment, variable).with_context(|| format!("there is no home folder; set {variable}"))?;
        let xdg = folder_in(environment, "XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config"));
        let apps = match std::env::consts::OS {
            "windows" => folder_in(environment, "APPDATA").unwrap_or_else(|| home.join("AppData/Roaming")),
            "macos" => home.join("Library/Application Support"),
            _ => xdg.clone(),
        };
        Ok(Self { home, xdg, apps, environment: environment.clone() })
    }

    pub fn variable(&self, name: &str) -> Option<PathBuf> {
        folder_in(&self.environment, name)
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.variable(name).map(|value| value.to_string_lossy().into_owned())
    }

    pub fn codex(&self) -> PathBuf {
        self.variable("CODEX_HOME").unwrap_or_else(|| self.home.join(".codex"))
    }

    pub fn gemini(&self) -> PathBuf {
        self.variable("GEMINI_CLI_HOME").unwrap_or_else(|| self.home.clone()).join(".gemini")
    }

    pub fn devin(&self) -> PathBuf {
        if cfg!(windows) { &self.apps } else { &self.xdg }.join("devin")
    }

    pub fn pi(&self) -> PathBuf {
        self.variable("PI_CODING_AGENT_DIR").unwrap_or_else(|| self.home.join(".pi/agent"))
    }

    pub fn claude(&self) -> PathBuf {
        self.variable("CLAUDE_CONFIG_DIR").unwrap_or_else(|| self.home.join(".claude"))
    }
}

/// The one spelling of `path`, with links followed as far as it exists.
pub fn real(path: &Path) -> PathBuf {
    let resolved = path.ancestors().find_map(|known| {
        let rest = path.strip_prefix(known).ok()?;
        Some(dunce::canonicalize(known).ok()?.components().chain(rest.components()).collect())
    });
    resolved.unwrap_or_else(|| path.to_owned())
}

/// The paths in `folder`, in order. There are none if it cannot be read.
pub fn children(folder: &Path) -> Vec<PathBuf> {
    let children: Vec<PathBuf> =
        folder.read_dir().into_iter().flatten().flatten().map(|file| file.path()).sorted().collect();
    children
}

/// The time and the size of a file, by which a change is noticed; `None` if it is missing.
pub fn stamp_of(file: &Path) -> Option<(SystemTime, u64)> {
    let file = file.metadata().ok()?;
    Some((file.modified().ok()?, file.len()))
}
