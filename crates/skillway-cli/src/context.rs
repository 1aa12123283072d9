//! From the environment, the config and any PATH arguments to a hub.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use skillway::format::Problem;
use skillway::{
    CallToolResult, Catalog, Environment, FolderSource, Hub, HubBuilder, MirrorSource, Source, ToolCall, Upstream,
    Workspace,
};

use crate::agents::Agents;
use crate::agentskills::{Rules, Single};
use crate::config::{Config, Server, Skills, Sources};
use crate::daemon::{Job, Shared, Work};
use crate::exit::Usage;
use crate::history::Recorder;
use crate::places::{Places, Roots, folder_in};

/// What every command is run with.
#[derive(Clone)]
pub struct Context {
    pub environment: Environment,
    /// The working folder.
    pub here: PathBuf,
    /// The file that `--config` names.
    pub named_config: Option<PathBuf>,
    pub workspace: Option<String>,
    /// The agent that `serve` works for.
    pub agent: Option<String>,
    /// The git and HTTP sources whose origins are asked at once and waited for; all if it is empty.
    pub refreshing: Option<Vec<String>>,
}

impl Context {
    pub fn new(named_config: Option<PathBuf>, workspace: Option<String>) -> Self {
        let environment: Environment = std::env::vars_os().collect();
        let named_config = named_config.or_else(|| folder_in(&environment, "SKILLWAY_CONFIG"));
        let named_config = named_config.map(|file| std::path::absolute(&file).unwrap_or(file));
        Self {
            environment,
            here: std::env::current_dir().unwrap_or_default(),
            named_config,
            workspace,
            agent: None,
            refreshing: None,
        }
    }

    pub fn places(&self) -> Result<Places> {
        Places::find(&self.environment)
    }

    pub fn roots(&self) -> Result<Roots> {
        Roots::find(&self.environment)
    }

    pub fn agents(&self, config: &Config) -> Result<Agents> {
        Ok(Agents::new(&self.roots()?, &config.agents))
    }

    /// Whether a generated skill's script would find Skillway.
    pub fn is_on_path(&self) -> bool {
        let program = self.environment.get("SKILLWAY_BIN").unwrap_or("skillway".as_ref());
        which::which_in(program, self.environment.get("PATH"), &self.here).is_ok()
    }

    pub fn sources(&self) -> Result<Sources> {
        let is_named = self.named_config.is_some();
        Ok(Sources { file: self.config_file()?, is_named, here: self.here.clone(), agent: self.agent.clone() })
    }

    /// The config; an empty one if the user has none.
    pub fn config(&self) -> Result<Config> {
        Ok(Config::load(&self.sources()?, &self.environment, self.places().ok().as_ref())?)
    }

    /// The workspace that `--workspace` names.
    pub fn chosen<'a>(&self, config: &'a Config) -> Result<Option<&'a Workspace>> {
        self.workspace.as_deref().map(|name| config.workspace(name)).transpose()
    }

    /// `work` on `server`, as the daemon has to be told it.
    pub fn job(&self, server: &str, work: Work) -> Result<Job> {
        let environment = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
            .collect();
        Ok(Job {
            sources: self.sources()?,
            cache: self.places()?.cache,
            environment,
            server: server.to_owned(),
            instance: None,
            filter: None,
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

    /// Starts the server of `job` here, makes one call, and stops it.
    pub async fn call_in_process(&self, config: Config, job: Job, call: ToolCall) -> Result<CallToolResult> {
        let server = job.server;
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
        let result = job.filter.map_or_else(|| hub.clone(), |filter| hub.within(filter)).call(&skill, call).await;
        tokio::join!(hub.close(), recorder.close());
        Ok(result?)
    }

    /// The file that holds the config, or would.
    pub fn config_file(&self) -> Result<PathBuf> {
        self.named_config.clone().map_or_else(|| Ok(self.places()?.config_file), Ok)
    }

    /// A hub of the skills under `paths` or, without any, of what is configured; within the
    /// chosen workspace. If it is `watched`, it follows edits.
    pub fn hub(&self, paths: &[PathBuf], watched: bool) -> Result<Hub> {
        let mut config = if paths.is_empty() || self.workspace.is_some() { self.config()? } else { Config::default() };
        let workspace = self.chosen(&config)?.cloned();
        if !paths.is_empty() {
            config = Config::default();
            config.has_entries = true;
        }
        for path in paths {
            must_exist(path)?;
            let name = path.canonicalize()?.file_name().unwrap_or_default().to_string_lossy().into_owned();
            config.folders.push((name, Skills::Folder(path.clone())));
        }
        let hub = self.hub_of(config, watched)?;
        Ok(workspace.map_or_else(|| hub.clone(), |workspace| hub.within(workspace)))
    }

    /// A hub of all that `config` has.
    pub fn hub_of(&self, config: Config, watched: bool) -> Result<Hub> {
        let uses_usual_folders = !config.has_entries && self.named_config.is_none();
        let usual = uses_usual_folders
            .then(|| self.agents(&config).ok())
            .flatten()
            .map(|agents| agents.usual_folders(&self.here));
        let mut hub = Hub::builder().problems(config.problems).event_content(config.history.content);
        // Servers come first and so keep their names: the user chose those, unlike a skill's.
        for Server { upstream, shared, .. } in config.servers {
            hub = if shared {
                let job = self.job(&upstream.name, Work::Index)?;
                hub.source(Shared::new(upstream, self.environment.clone(), self.places()?.state, job))
            } else {
                hub.source(Upstream::new(upstream, self.environment.clone()))
            };
        }
        let follow = |folder: FolderSource| if watched { folder.watched() } else { folder };
        for (name, folder) in usual.into_iter().flatten() {
            hub = hub.source(follow(FolderSource::if_present(name, folder)));
        }
        for (name, skills) in config.folders {
            let rules = config.agentskills.as_ref().and_then(|manner| manner.rules.get(&name));
            hub = match skills {
                Skills::Folder(folder) => with_source(hub, follow(FolderSource::new(name, folder)), rules),
                Skills::Mirror(origin) => {
                    let is_refreshed =
                        self.refreshing.as_ref().is_some_and(|names| names.is_empty() || names.contains(&name));
                    let mirror = MirrorSource::new(name, origin, &self.places()?.mirrors(), self.environment.clone());
                    let mirror = match watched {
                        true => mirror.watched(),
                        false if is_refreshed => mirror.thorough(),
                        false => mirror,
                    };
                    with_source(hub, mirror, rules)
                }
            };
        }
        Ok(hub.start())
    }

    /// Runs `command` on a hub of what is configured, and stops any server that it started.
    pub async fn with_hub<T>(&self, command: impl AsyncFnOnce(&Hub) -> Result<T>) -> Result<T> {
        let hub = self.hub(&[], false)?;
        let outcome = command(&hub).await;
        let error = outcome.as_ref().err().and_then(anyhow::Error::downcast_ref);
        if let Some(skillway::Error::UnknownSkill { filtered: false, .. }) = error {
            crate::output::problems(missing_sources(&*hub.catalog().await));
        }
        hub.close().await;
        outcome
    }
}

fn with_source(hub: HubBuilder, source: impl Source, rules: Option<&Rules>) -> HubBuilder {
    match rules {
        Some(rules) => hub.source(Single::new(source, rules.clone())),
        None => hub.source(source),
    }
}

/// Why a skill that the user expects may be missing.
pub fn missing_sources(catalog: &Catalog) -> impl Iterator<Item = &Problem> {
    let is_a_cause = |problem: &&Problem| {
        problem.code == "source-unavailable" || (problem.code.starts_with("config-") && problem.skipped.is_some())
    };
    catalog.problems().iter().filter(is_a_cause)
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
