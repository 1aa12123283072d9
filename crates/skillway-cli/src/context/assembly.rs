//! From the config and any PATH arguments to a hub.

use std::path::PathBuf;

use anyhow::Result;
use skillway::format::Problem;
use skillway::{FolderSource, Hub, HubBuilder, MirrorSource, Source, Upstream};

use super::{Context, missing_sources, must_exist};
use crate::agentskills::{Rules, Single};
use crate::config::workspace::{ask_for_include, says_nothing};
use crate::config::{Config, Server, Skills};
use crate::daemon::{Shared, Work};
use crate::model::Model;
use crate::places::Places;

impl Context {
    /// A hub of the skills under `paths` or, without any, of what is configured; within the
    /// chosen workspace. If it is `watched`, it follows edits.
    pub fn hub(&self, paths: &[PathBuf], watched: bool) -> Result<Hub> {
        self.narrowed(&self.config_of(paths)?, watched)
    }

    /// The config or, with `paths`, one of those and what guards them.
    pub fn config_of(&self, paths: &[PathBuf]) -> Result<Config> {
        if paths.is_empty() {
            return self.config();
        }
        let mut config = Config::default();
        (config.has_entries, config.history.enabled) = (true, false);
        // A file that cannot be read may well have a guard.
        if self.serves_http {
            let stored = self.config()?;
            (config.http, config.workspaces, config.broken) = (stored.http, stored.workspaces, stored.broken);
        } else if self.workspace.is_some() {
            config.workspaces.extend(self.chosen(&self.config()?)?.cloned());
        }
        for path in paths {
            must_exist(path)?;
            let name = path.canonicalize()?.file_name().unwrap_or_default().to_string_lossy().into_owned();
            config.folders.push((name, Skills::Folder(path.clone())));
        }
        Ok(config)
    }

    /// A hub of what the chosen workspace leaves of `config`.
    pub fn narrowed(&self, config: &Config, watched: bool) -> Result<Hub> {
        let (workspace, hub) = (self.chosen(config)?, self.hub_of(config, watched)?);
        Ok(workspace.and_then(|workspace| hub.within_named(&workspace.name)).unwrap_or(hub))
    }

    /// A hub of all that `config` has.
    pub fn hub_of(&self, config: &Config, watched: bool) -> Result<Hub> {
        Ok(self.parts_of(config, watched)?.start())
    }

    /// What such a hub is made of. A source keeps its key for as long as its entry says the same.
    pub fn parts_of(&self, config: &Config, watched: bool) -> Result<HubBuilder> {
        // An agent that had only servers of its own is not to gain the other agents' skills by their move.
        let has_moved_servers =
            self.agent.is_some() && config.servers.iter().any(|server| server.wrapped_in.is_empty());
        let uses_usual_folders =
            !config.has_entries && !has_moved_servers && self.named_config.is_none() && !self.serves_others;
        let usual = uses_usual_folders
            .then(|| self.agents(config).ok())
            .flatten()
            .map(|agents| agents.usual_folders(&self.here));
        let (mut workspaces, mut problems) = (config.workspaces.clone(), config.problems.clone());
        if self.serves_others {
            problems.extend(workspaces.iter_mut().flat_map(|workspace| config.widen_denials(workspace)));
            for workspace in workspaces.iter_mut().filter(|workspace| says_nothing(workspace)) {
                workspace.include = Some(Vec::new());
                let message = format!("{}. Until then it has none", ask_for_include(workspace));
                problems.push(Problem::warning("config-workspace-empty", message));
            }
        }
        let hub = Hub::builder().problems(problems).event_content(config.history.content);
        let mut hub = workspaces.into_iter().fold(hub, HubBuilder::workspace);
        let places = self.places().ok();
        if let Some(places) = &places {
            hub = hub.encoder(Model::of(places), places.vectors());
        }
        // Servers come first and so keep their names: the user chose those, unlike a skill's.
        for server @ Server { upstream, shared, file, .. } in &config.servers {
            let (mut upstream, team) = (upstream.clone(), (self.serves_others, config.http.max_requests_per_caller));
            (upstream.hides_log, upstream.max_calls_per_caller) = team;
            let key = format!("server {} {file:?} {team:?} {:?}", server.variant(), upstream.description);
            hub = if *shared || self.uses_daemon {
                let job = self.job(&upstream.name, Work::Index)?;
                hub.keyed_source(key, Shared::new(upstream, self.environment.clone(), self.places()?.state, job))
            } else {
                hub.keyed_source(key, Upstream::new(upstream, self.environment.clone()))
            };
        }
        let follow = |folder: FolderSource| {
            let folder = places.iter().map(Places::manifests).fold(folder, FolderSource::cached);
            if watched { folder.watched() } else { folder }
        };
        for (name, folder) in usual.into_iter().flatten() {
            hub = hub.keyed_source(format!("usual {folder:?}"), follow(FolderSource::if_present(name, folder)));
        }
        for (name, skills) in &config.folders {
            let rules = config.agentskills.as_ref().and_then(|agentskills| agentskills.rules.get(name));
            let key = format!("skills {name:?} {}", skills.key());
            hub = match skills {
                Skills::Folder(folder) => with_source(hub, key, follow(FolderSource::new(name, folder)), rules),
                Skills::Mirror(origin) => {
                    let is_refreshed =
                        self.refreshing.as_ref().is_some_and(|names| names.is_empty() || names.contains(name));
                    let mirror =
                        MirrorSource::new(name, origin.clone(), &self.places()?.mirrors(), self.environment.clone());
                    let mirror = match watched {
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

    /// Runs `command` on a hub of what is configured, and stops any server that it started.
    pub async fn with_hub<T>(&self, command: impl AsyncFnOnce(&Hub) -> Result<T>) -> Result<T> {
        let hub = self.hub(&[], false)?;
        let outcome = command(&hub).await;
        let error = outcome.as_ref().err().and_then(anyhow::Error::downcast_ref);
        if let Some(skillway::Error::UnknownSkill { name, filtered: false, .. }) = error {
            if self.config().is_ok_and(|config| config.is_off(name)) {
                crate::output::note(format_args!("note: the config has the server `{name}` with `enabled = false`."));
            }
            crate::output::problems(missing_sources(&*hub.catalog().await));
        }
        hub.close().await;
        outcome
    }
}

fn with_source(hub: HubBuilder, key: String, source: impl Source, rules: Option<&Rules>) -> HubBuilder {
    match rules {
        Some(rules) => hub.source(Single::new(source, rules.clone())),
        None => hub.keyed_source(key, source),
    }
}
