//! From the environment, the config and any PATH arguments to a hub.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use skillway::{CallToolResult, Environment, FolderSource, Hub, ToolCall, Upstream};

use crate::config::{Config, Server};
use crate::daemon::{Job, Shared, Work};
use crate::exit::Usage;
use crate::history::Recorder;
use crate::places::{Places, usual_skill_folders};

/// What every command is run with.
pub struct Context {
    pub environment: Environment,
    /// The file that `--config` names.
    config_file: Option<PathBuf>,
}

impl Context {
    pub fn new(config_file: Option<PathBuf>) -> Self {
        Self { environment: std::env::vars_os().collect(), config_file }
    }

    pub fn places(&self) -> Result<Places> {
        Places::find(&self.environment)
    }

    /// The config; an empty one if the user has none.
    pub fn config(&self) -> Result<Config> {
        let file = self.config_file()?;
        if self.config_file.is_none() && !file.exists() {
            Ok(Config::default())
        } else {
            Config::read(&file, &self.environment, self.places().ok().as_ref())
        }
    }

    /// `work` on `server`, as the daemon has to be told it.
    pub fn job(&self, server: &str, instance: Option<String>, work: Work) -> Result<Job> {
        let environment = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
            .collect();
        let (config_file, folder) =
            (std::path::absolute(self.config_file()?)?, std::env::current_dir().unwrap_or_default());
        Ok(Job {
            config_file,
            cache: self.places()?.cache,
            folder,
            environment,
            server: server.to_owned(),
            instance,
            caller: "shell".to_owned(),
            work,
        })
    }

    /// Records the calls of `hub`, which was made of the config or of `paths`.
    pub fn recorder(&self, hub: &Hub, paths: &[PathBuf]) -> Recorder {
        let config = paths.is_empty().then(|| self.config().ok()).flatten();
        let file =
            config.as_ref().filter(|config| config.history.enabled).and_then(|_| Some(self.places().ok()?.history()));
        // The daemon records the calls that it runs.
        let shared = config.iter().flat_map(|config| &config.servers).filter(|server| server.shared);
        Recorder::start(hub, file, shared.map(|server| server.upstream.skill_name()).collect())
    }

    /// Starts `server` here, makes one call, and stops it.
    pub async fn call_in_process(&self, config: Config, server: &str, call: ToolCall) -> Result<CallToolResult> {
        let Some(server) =
            config.servers.into_iter().map(|server| server.upstream).find(|upstream| upstream.name == server)
        else {
            bail!(Usage(format!("the server `{server}` is no longer in the config")));
        };
        let skill = server.skill_name();
        let hub = Hub::builder()
            .source(Upstream::new(server, self.environment.clone()))
            .event_content(config.history.content)
            .start();
        // Where there can be no daemon there is often no history either, which needs no second note.
        let file = self.places()?.history();
        let can_record = config.history.enabled && crate::history::open(&file).is_ok();
        let recorder = Recorder::start(&hub, can_record.then_some(file), Vec::new());
        let result = hub.call(&skill, call).await;
        tokio::join!(hub.close(), recorder.close());
        Ok(result?)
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
            let config = self.config()?;
            if !config.has_entries && self.config_file.is_none() {
                folders.extend(
                    usual_skill_folders(&self.environment)
                        .into_iter()
                        .map(|(name, folder)| FolderSource::if_present(name, folder)),
                );
            }
            folders.extend(config.folders.into_iter().map(|(name, folder)| FolderSource::new(name, folder)));
            // Servers come first and so keep their names: the user chose those, unlike a skill's.
            for Server { upstream, shared, .. } in config.servers {
                hub = if shared {
                    let job = self.job(&upstream.name, None, Work::Index)?;
                    hub.source(Shared::new(upstream, self.environment.clone(), self.places()?.state, job))
                } else {
                    hub.source(Upstream::new(upstream, self.environment.clone()))
                };
            }
            hub = hub.problems(config.problems).event_content(config.history.content);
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
