//! From the config and any PATH arguments to a hub.

pub mod live;
pub(crate) mod package_contents;
pub mod search_model;
mod single_skill;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use skillway::format::Problem;
use skillway::internal::EngineCommand;
use skillway::{Catalog, FolderSource, Hub, HubBuilder, MirrorSource, Source, Upstream};
use skillway_config::agent_files::Wrapped;
use skillway_config::agentskills::SkillRules;
use skillway_config::places::Places;
use skillway_config::{Config, Invocation, Server, Skills, Usage};
use skillway_embeddings::Model;

use crate::daemon::{Daemon, SharedServer};
use crate::history::Recording;
use crate::report::{self, Reporter, count};
use package_contents::fetch::Fetcher;
use package_contents::locked_source::Opener;
use single_skill::SingleSkill;

/// How a hub is made from the config. The default suits a command that runs once.
#[derive(Clone, Default)]
pub struct HubOptions {
    /// Folders of skills, in place of the config's entries.
    pub paths: Vec<PathBuf>,
    /// Whether it follows edits of skills.
    pub watched: bool,
    /// The git and HTTP sources to fetch now, and to wait for. An empty list means all.
    pub refreshing: Option<Vec<String>>,
    /// The daemon that runs every server. Without one, only the `shared` servers run in the daemon.
    pub daemon: Option<Daemon>,
    /// Whether `[http]` and the workspaces of the config apply even with `paths`.
    pub serves_http: bool,
    /// Whether the callers are other people than the user.
    pub serves_others: bool,
    /// Whether the results of the daemon's servers come with those servers' secrets masked.
    pub masks_results: bool,
    /// Which of the servers that agents wrap it has.
    pub wrapped: Wrapped,
}

impl HubOptions {
    /// Starts a hub, narrowed to the workspace that `invocation` names.
    pub fn start(&self, invocation: &Invocation) -> Result<Hub> {
        self.start_with(invocation, &self.config(invocation)?)
    }

    /// The config of such a hub. With `paths`, it has those folders and only the stored config's rules of access.
    pub fn config(&self, invocation: &Invocation) -> Result<Config> {
        if self.paths.is_empty() {
            let mut config = Config::load(invocation)?;
            config.join_agents(invocation, self.wrapped)?;
            return Ok(config);
        }
        let mut config = Config::default();
        config.has_entries = true;
        config.history.enabled = false;
        // Fail if the config is unreadable: it may require authentication.
        if self.serves_http {
            let stored = Config::load(invocation)?;
            config.http = stored.http;
            config.workspaces = stored.workspaces;
            config.broken = stored.broken;
        } else if invocation.workspace.is_some() {
            config.workspaces.extend(invocation.chosen_workspace(&Config::load(invocation)?)?.cloned());
        }
        for path in &self.paths {
            must_exist(path)?;
            let name = path.canonicalize()?.file_name().unwrap_or_default().to_string_lossy().into_owned();
            config.folders.push((name, Skills::Folder(path.clone())));
        }
        Ok(config)
    }

    /// The same for a `config` that has been read already.
    pub fn start_with(&self, invocation: &Invocation, config: &Config) -> Result<Hub> {
        let workspace = invocation.chosen_workspace(config)?;
        let hub = self.builder(invocation, config)?.start();
        Ok(workspace.and_then(|workspace| hub.within_named(&workspace.name)).unwrap_or(hub))
    }

    /// The sources and workspaces of `config`. A source keeps its key while its entry is unchanged, so a reload leaves it running.
    pub fn builder(&self, invocation: &Invocation, config: &Config) -> Result<HubBuilder> {
        // Moving an agent's servers into our config must not also give it the skills in other agents' folders.
        let has_moved_servers =
            invocation.agent.is_some() && config.servers.iter().any(|server| server.wrapped_in.is_empty());
        let uses_usual_folders =
            !config.has_entries && !has_moved_servers && invocation.named_config.is_none() && !self.serves_others;
        let usual = uses_usual_folders
            .then(|| invocation.agents(config).ok())
            .flatten()
            .map(|agents| agents.usual_folders(&invocation.here));
        let mut workspaces = config.workspaces.clone();
        let mut problems = config.problems.clone();
        for workspace in workspaces.iter_mut().filter(|_| self.serves_others) {
            let (narrowed, warnings) = config.for_others(workspace);
            *workspace = narrowed;
            problems.extend(warnings);
        }
        let hub = Hub::builder().problems(problems).event_content(config.history.content);
        let mut hub = workspaces.into_iter().fold(hub, HubBuilder::workspace);
        if let Ok(program) = skillway::internal::own_program() {
            hub = hub.engine(EngineCommand { program, argument: "engine" });
        }
        let places = invocation.places().ok();
        if let Some(places) = &places {
            hub = hub.encoder(Model::in_cache(&places.cache), places.vectors()).shapes(places.shapes());
        }
        // Servers come first and so keep their names: the user chose those, unlike a skill's.
        for server @ Server { upstream, shared, file, .. } in &config.servers {
            let mut upstream = upstream.clone();
            let team = (self.serves_others, config.http.max_requests_per_caller);
            (upstream.hides_log, upstream.max_calls_per_caller) = team;
            let key = format!("server {} {file:?} {team:?} {:?}", server.variant(), upstream.description);
            hub = if *shared || self.daemon.is_some() {
                let daemon = self.daemon.clone().map_or_else(|| Daemon::of(invocation), Ok)?;
                hub.keyed_source(key, SharedServer::new(upstream, invocation.clone(), daemon, self.masks_results))
            } else {
                hub.keyed_source(key, Upstream::new(upstream, invocation.environment.clone()))
            };
        }
        let follow = |folder: FolderSource| {
            let folder = places.iter().map(Places::manifests).fold(folder, FolderSource::cached);
            if self.watched { folder.watched() } else { folder }
        };
        for (name, folder) in usual.into_iter().flatten() {
            hub = hub.keyed_source(format!("usual {folder:?}"), follow(FolderSource::if_present(name, folder)));
        }
        let fetcher = Arc::new(Fetcher::new(&invocation.environment));
        for (name, skills) in &config.folders {
            let rules = config.agentskills.as_ref().and_then(|agentskills| agentskills.rules.get(name));
            let key = format!("skills {name:?} {}", skills.key());
            hub = match skills {
                Skills::Folder(folder) => with_source(hub, key, follow(FolderSource::new(name, folder)), rules),
                Skills::Package(package) => {
                    let opener = Opener {
                        package: (**package).clone(),
                        places: invocation.places()?,
                        environment: invocation.environment.clone(),
                        agent: invocation.agent.clone(),
                        is_watched: self.watched,
                    };
                    hub.keyed_source(key, opener.into_source(fetcher.clone()))
                }
                Skills::Mirror(origin) => {
                    let is_refreshed =
                        self.refreshing.as_ref().is_some_and(|names| names.is_empty() || names.contains(name));
                    let mirror = MirrorSource::new(
                        name,
                        origin.clone(),
                        &invocation.places()?.mirrors(),
                        invocation.environment.clone(),
                    );
                    let mirror = match self.watched {
                        true => mirror.watched(),
                        false if is_refreshed => mirror.thorough(),
                        false => mirror,
                    };
                    with_source(hub, key, mirror, rules)
                }
            };
        }
        Ok(hub)
    }

    /// Where the calls of a hub of `config` are recorded.
    pub fn recording(&self, invocation: &Invocation, config: &Config) -> Recording {
        let in_daemon = config.servers.iter().filter(|server| server.shared || self.daemon.is_some());
        Recording {
            file: invocation.places.as_ref().filter(|_| config.history.enabled).map(Places::history),
            elsewhere: in_daemon.map(|server| server.upstream.skill_name()).collect(),
        }
    }

    /// Starts a hub, runs `command` on it, and stops any server that it started.
    pub async fn run<T>(
        &self,
        invocation: &Invocation,
        reporter: &dyn Reporter,
        command: impl AsyncFnOnce(&Hub) -> Result<T>,
    ) -> Result<T> {
        let hub = self.start(invocation)?;
        let outcome = command(&hub).await;
        let error = outcome.as_ref().err().and_then(anyhow::Error::downcast_ref);
        if let Some(skillway::Error::UnknownSkill { name, filtered: false, .. }) = error {
            if invocation.config().is_ok_and(|config| config.is_off(name)) {
                reporter.note(&format!("the config has the server `{name}` with `enabled = false`."));
            }
            report::problems(reporter, missing_sources(&*hub.catalog().await));
        }
        hub.close().await;
        outcome
    }
}

fn with_source(hub: HubBuilder, key: String, source: impl Source, rules: Option<&SkillRules>) -> HubBuilder {
    match rules {
        Some(rules) => hub.source(SingleSkill::new(source, rules.clone())),
        None => hub.keyed_source(key, source),
    }
}

/// Why a skill that the user expects may be missing.
pub fn missing_sources(catalog: &Catalog) -> impl Iterator<Item = &Problem> {
    let is_a_cause = |problem: &&Problem| {
        ["source-unavailable", "source-refused"].contains(&problem.code)
            || (problem.code.starts_with("config-") && problem.skipped.is_some())
    };
    catalog.problems().iter().filter(is_a_cause)
}

/// A PATH argument is a folder, or one skill's `SKILL.md`.
pub fn must_exist(path: &Path) -> Result<()> {
    let is_skill_md = path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(skillway::format::SKILL_MD));
    match path.metadata() {
        Ok(metadata) if metadata.is_dir() || is_skill_md => Ok(()),
        Ok(_) => bail!(Usage(format!(
            "{} is a file; give a folder of skills or a SKILL.md (option --config takes a config file)",
            path.display()
        ))),
        Err(error) => bail!(Usage(format!("{}: {error}; give a folder of skills", path.display()))),
    }
}

/// Indexes each server that `is_wanted` by its skill's name and whose tools are not known. Returns those that failed.
pub async fn index(
    hub: &Hub,
    is_wanted: impl Fn(&str) -> bool,
    reporter: &dyn Reporter,
) -> Vec<(String, skillway::Error)> {
    let catalog = hub.catalog().await;
    let unknown = catalog.entries().iter().filter(|entry| !entry.is_indexed() && is_wanted(entry.name()));
    let attempts: Vec<_> =
        unknown.map(async |entry| Some((entry.name().to_owned(), hub.refresh(entry.name()).await.err()?))).collect();
    if !attempts.is_empty() {
        reporter.progress(&format!("Starting {} to list the tools…", count(attempts.len(), "server")));
    }
    futures::future::join_all(attempts).await.into_iter().flatten().collect()
}
