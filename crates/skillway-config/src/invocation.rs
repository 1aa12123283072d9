//! The inputs that decide which config is meant.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use skillway::Environment;

use crate::places::{Places, Roots, folder_in};

pub const PROJECT_FILE: &str = "skillway.toml";

/// Where and how Skillway was started. It is plain data, so it can be sent to the daemon or stored with an install.
#[derive(Clone, Serialize, Deserialize)]
pub struct Invocation {
    pub environment: Environment,
    /// The working folder.
    pub here: PathBuf,
    /// The full path of the file that `--config` names.
    pub named_config: Option<PathBuf>,
    /// The value of `--workspace`.
    pub workspace: Option<String>,
    /// The value of `serve --agent`.
    pub agent: Option<String>,
    /// Skillway's own folders. There are none on a system without a home folder.
    pub places: Option<Places>,
}

impl Invocation {
    /// With the config that `named_config` or else `SKILLWAY_CONFIG` names, and no workspace or agent.
    pub fn new(environment: Environment, here: PathBuf, named_config: Option<PathBuf>) -> Self {
        let named_config = named_config.or_else(|| folder_in(&environment, "SKILLWAY_CONFIG"));
        let named_config = named_config.map(|file| here.join(file).components().collect());
        Self { places: Places::find(&environment), environment, here, named_config, workspace: None, agent: None }
    }

    pub fn places(&self) -> Result<Places> {
        self.places.clone().context("there is no home folder; set SKILLWAY_HOME")
    }

    pub fn roots(&self) -> Result<Roots> {
        Roots::find(&self.environment)
    }

    /// The named config or else the user's, whether or not that file exists.
    pub fn config_file(&self) -> Result<PathBuf> {
        self.named_config.clone().map_or_else(|| Ok(self.places()?.config_file), Ok)
    }

    /// The folder that `SKILLWAY_PROJECT` names, or else the working folder.
    pub fn project_folder(&self) -> PathBuf {
        folder_in(&self.environment, "SKILLWAY_PROJECT").map_or_else(|| self.here.clone(), |own| self.here.join(own))
    }

    /// The nearest `skillway.toml` at or above the project's folder. A named config is used without one.
    pub fn project_file(&self) -> Option<PathBuf> {
        let start = self.named_config.is_none().then(|| self.project_folder())?;
        start.ancestors().map(|folder| folder.join(PROJECT_FILE)).find(|file| file.is_file())
    }

    /// Whether a generated skill's script would find Skillway.
    pub fn is_on_path(&self) -> bool {
        let program = self.environment.get("SKILLWAY_BIN").unwrap_or("skillway".as_ref());
        which::which_in(program, self.environment.get("PATH"), &self.here).is_ok()
    }
}
