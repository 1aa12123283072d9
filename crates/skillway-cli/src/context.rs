//! What a command is run with: the environment, the config, and the ways to the daemon and the history.

mod assembly;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use skillway::format::Problem;
use skillway::{CallToolResult, Catalog, Environment, Hub, ToolCall, Upstream, Workspace};

use crate::agents::Agents;
use crate::clients::ReadOptions;
use crate::clients::rules::Projects;
use crate::config::agents::Wrapped;
use crate::config::{Config, Sources};
use crate::daemon::{Job, Setting, Work};
use crate::exit::Usage;
use crate::history::{Recorder, Recording};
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
    /// Whether every server is the daemon's copy, as if it were `shared`.
    pub uses_daemon: bool,
    /// Whether `[http]` counts, even beside PATH arguments.
    pub serves_http: bool,
    /// Whether those who call the servers are not the user.
    pub serves_others: bool,
    /// Which of the servers that agents wrap are in the config.
    pub wrapped: Wrapped,
    /// Given in the daemon, whose own variables say nothing about them.
    pub places: Option<Places>,
}

impl Context {
    pub fn new(named_config: Option<PathBuf>, workspace: Option<String>) -> Self {
        // Cline's command line shares its editor's file, and passes the editor's references on as text.
        let is_set = |(name, value): &(OsString, OsString)| *value != *format!("${{env:{}}}", name.display());
        let environment: Environment = std::env::vars_os().filter(is_set).collect();
        let named_config = named_config.or_else(|| folder_in(&environment, "SKILLWAY_CONFIG"));
        let named_config = named_config.map(|file| std::path::absolute(&file).unwrap_or(file));
        Self {
            environment,
            here: std::env::current_dir().unwrap_or_default(),
            named_config,
            workspace,
            agent: None,
            refreshing: None,
            uses_daemon: false,
            serves_http: false,
            serves_others: false,
            wrapped: Wrapped::All,
            places: None,
        }
    }

    pub fn places(&self) -> Result<Places> {
        self.places.clone().map_or_else(|| Places::find(&self.environment), Ok)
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

    /// The config with what the agents' files add to it; an empty one if the user has none.
    pub fn config(&self) -> Result<Config> {
        self.config_if(|_| true)
    }

    /// The same for a call of `server`, which seldom needs the agents' files.
    pub fn config_for_call(&self, server: &str) -> Result<Config> {
        self.config_if(|config| config.needs_agents_for(server))
    }

    fn config_if(&self, needs_agents: impl FnOnce(&Config) -> bool) -> Result<Config> {
        let sources = self.sources()?;
        let places = self.places().ok();
        let mut config = Config::load(&sources, &self.environment, places.as_ref())?;
        if needs_agents(&config) {
            config.join_agents(&sources, &self.environment, places.as_ref(), self.wrapped);
        }
        Ok(config)
    }

    /// How to read an agent's file in the working folder. Paths inside `kept_in` are written from there.
    pub fn read_options<'a>(&'a self, kept_in: Option<&'a Path>) -> ReadOptions<'a> {
        ReadOptions { here: &self.here, environment: &self.environment, kept_in, projects: Projects::AllKnown }
    }

    /// The workspace that `--workspace` names.
    pub fn chosen<'a>(&self, config: &'a Config) -> Result<Option<&'a Workspace>> {
        self.workspace.as_deref().map(|name| config.workspace(name)).transpose()
    }

    /// All that the daemon needs to see the config as we do.
    pub fn setting(&self) -> Result<Setting> {
        let variables = self.environment.iter();
        let environment = variables.filter_map(|(name, value)| Some((name.to_str()?.into(), value.to_str()?.into())));
        Ok(Setting { sources: self.sources()?, cache: self.places()?.cache, environment: environment.collect() })
    }

    /// `work` on `server`, as the daemon has to be told it.
    pub fn job(&self, server: &str, work: Work) -> Result<Job> {
        Ok(Job {
            setting: self.setting()?,
            server: server.to_owned(),
            instance: None,
            filter: None,
            caller: "shell".to_owned(),
            identity: None,
            unanswerable: vec![skillway::Question::Sample(Default::default())],
            is_for_others: self.serves_others,
            work,
        })
    }

    /// Where the calls of a hub of `config` are recorded.
    pub fn recording(&self, config: &Config) -> Recording {
        let shared = config.servers.iter().filter(|server| server.shared || self.uses_daemon);
        Recording {
            file: self.places().ok().filter(|_| config.history.enabled).map(|places| places.history()),
            elsewhere: shared.map(|server| server.upstream.skill_name()).collect(),
        }
    }

    /// Records the calls of `hub`, which was made of the config or of `paths`.
    pub fn recorder(&self, hub: &Hub, paths: &[PathBuf]) -> Recorder {
        let config = paths.is_empty().then(|| self.config().ok()).flatten();
        Recorder::start(hub, config.map(|config| self.recording(&config)).unwrap_or_default())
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
        let recorder = Recorder::start(&hub, Recording { file: can_record.then_some(file), elsewhere: Vec::new() });
        let result = job.filter.map_or_else(|| hub.clone(), |filter| hub.within(filter)).call(&skill, call).await;
        tokio::join!(hub.close(), recorder.close());
        Ok(result?)
    }

    /// The file that holds the config, or would.
    pub fn config_file(&self) -> Result<PathBuf> {
        self.named_config.clone().map_or_else(|| Ok(self.places()?.config_file), Ok)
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
