//! From the environment, the config and any PATH arguments to a hub.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use skillway::{Environment, FolderSource, Hub, Upstream};

use crate::config::Config;
use crate::exit::Usage;
use crate::places::{Places, usual_skill_folders};

/// What every command is run with.
pub struct Context {
    environment: Environment,
    /// The file that `--config` names.
    config_file: Option<PathBuf>,
}

impl Context {
    pub fn new(config_file: Option<PathBuf>) -> Self {
        Self { environment: std::env::vars_os().collect(), config_file }
    }

    /// The file that holds the config, or would.
    pub fn config_file(&self) -> Result<PathBuf> {
        self.config_file.clone().map_or_else(|| Ok(Places::find(&self.environment)?.config_file), Ok)
    }

    /// A hub of the skills under `paths` or, without any, of what is configured. If it is
    /// `watched`, it follows edits.
    pub fn hub(&self, paths: &[PathBuf], watched: bool) -> Result<Hub> {
        let mut hub = Hub::builder();
        let mut folders = Vec::new();
        for path in paths {
            must_exist(path)?;
            let name = path.canonicalize()?.file_name().unwrap_or_default().to_string_lossy().into_owned();
            folders.push(FolderSource::new(name, path));
        }
        if paths.is_empty() {
            let file = self.config_file()?;
            let config = if self.config_file.is_some() || file.exists() {
                Config::read(&file, &self.environment)?
            } else {
                Config::default()
            };
            if !config.has_entries && self.config_file.is_none() {
                folders.extend(
                    usual_skill_folders(&self.environment)
                        .into_iter()
                        .map(|(name, folder)| FolderSource::if_present(name, folder)),
                );
            }
            folders.extend(config.folders.into_iter().map(|(name, folder)| FolderSource::new(name, folder)));
            // Servers come first and so keep their names: the user chose those, unlike a skill's.
            let cache = Places::find(&self.environment).ok().map(|places| places.cache.join("servers"));
            for mut server in config.servers {
                server.cache.clone_from(&cache);
                hub = hub.source(Upstream::new(server, self.environment.clone()));
            }
            hub = hub.problems(config.problems);
        }
        Ok(folders
            .into_iter()
            .fold(hub, |hub, folder| hub.source(if watched { folder.watched() } else { folder }))
            .start())
    }

    /// Runs `command` on a hub of what is configured, and stops any server that it started.
    pub async fn with_hub<T>(&self, command: impl AsyncFnOnce(&Hub) -> Result<T>) -> Result<T> {
        let hub = self.hub(&[], false)?;
        let outcome = command(&hub).await;
        hub.close().await;
        outcome
    }
}

/// A PATH argument is a folder, or one skill's `SKILL.md`.
pub fn must_exist(path: &Path) -> Result<()> {
    let is_skill_md = path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(skillway::format::SKILL_MD));
    match path.metadata() {
        Ok(metadata) if metadata.is_dir() || is_skill_md => Ok(()),
        Ok(_) => bail!(Usage(format!(
            "{} is a file; give a folder of skills, a SKILL.md, or a config file after --config",
            path.display()
        ))),
        Err(error) => bail!(Usage(format!("{}: {error}; give a folder of skills", path.display()))),
    }
}
