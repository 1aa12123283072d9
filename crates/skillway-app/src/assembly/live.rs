//! A hub that follows the config for as long as a command runs.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use futures::FutureExt;
use itertools::Itertools;
use skillway::Hub;
use skillway::format::{Problem, Severity};
use skillway_config::places::stamp_of;
use skillway_config::{Config, Invocation, trust};
use tokio::sync::{Mutex, watch};
use tokio_util::task::AbortOnDropHandle;

use super::HubOptions;
use crate::history::Recorder;

/// How often the files are checked. A change counts once two checks in a row agree, since editors write in steps.
const POLL: Duration = Duration::from_millis(500);

/// The files that decide the config, each with its time and size if it is there.
type Stamp = Vec<(PathBuf, Option<(SystemTime, u64)>)>;

pub struct Live {
    pub invocation: Invocation,
    pub hub: Hub,
    recorder: Recorder,
    pub options: HubOptions,
    /// It starts as that of `options`, and turns true when the first token is made.
    serves_others: AtomicBool,
    /// Held during a reload.
    seen: Mutex<Stamp>,
    loaded: watch::Sender<Loaded>,
    _preparing: AbortOnDropHandle<()>,
}

#[derive(Clone)]
pub struct Loaded {
    /// The one in force.
    pub config: Arc<Config>,
    /// Why the files as a whole were not taken.
    pub fault: Option<String>,
    /// The fault of each entry that is as it was before that fault, or is left out if it is new.
    held_back: Vec<Problem>,
}

impl Loaded {
    /// How the config in force differs from what the files say, if it does.
    pub fn lag(&self) -> Option<String> {
        let of_entries = self.held_back.iter().map(Problem::reason).join("; ");
        match &self.fault {
            Some(fault) => Some(format!("the last good config stays in force: {fault}")),
            None if of_entries.is_empty() => None,
            None => Some(format!("the last good config stays in force for each entry that has a fault: {of_entries}")),
        }
    }
}

/// What to do with a config in which one entry has a new fault.
#[derive(Clone, Copy, PartialEq)]
pub enum OnFault {
    /// Keep that entry as it last was, since clients are using it, and take the rest.
    Keep,
    /// Take it without that entry, as a fresh start would.
    Skip,
}

fn stamp(invocation: &Invocation, agents_files: &[PathBuf]) -> Stamp {
    let project = invocation.project_file();
    let trust =
        project.as_ref().zip(invocation.places().ok()).map(|(file, places)| trust::record_of(&places.state, file));

    let configs = invocation.config_file().ok().into_iter().chain(project);
    let files = configs
        .flat_map(|file| [skillway_config::lock::path_for(&file), file])
        .chain(trust)
        .chain(agents_files.iter().cloned());
    files.map(|file| (file.clone(), stamp_of(&file))).collect()
}

/// A stamp from before `config` was read, with the agents' files that reading it has shown to matter.
fn with_agents_files(earlier: Stamp, invocation: &Invocation, config: &Config) -> Stamp {
    let mut now = stamp(invocation, &config.watched);
    for (file, state) in &mut now {
        *state = earlier.iter().find(|(known, _)| known == file).map_or(*state, |(_, state)| *state);
    }
    now
}

/// Has the vectors for search made before they are asked for. It never returns.
async fn keep_searchable(hub: Hub) {
    let mut catalog = hub.catalog().await;
    loop {
        // A failure is logged by the search that meets it.
        let prepared = hub.prepare_search(|_| ()).then(|_| std::future::pending());
        catalog = tokio::select! { next = hub.catalog_after(&catalog) => next, never = prepared => never };
    }
}

impl Live {
    pub fn start(invocation: Invocation, options: HubOptions) -> Result<Self> {
        let options = HubOptions { watched: true, ..options };
        let own_files = stamp(&invocation, &[]);
        let config = options.config(&invocation)?;
        let stamp = with_agents_files(own_files, &invocation, &config);
        let hub = options.start_with(&invocation, &config)?;
        let recorder = Recorder::start(&hub, options.recording(&invocation, &config));
        let loaded = watch::Sender::new(Loaded { config: Arc::new(config), fault: None, held_back: Vec::new() });
        let preparing = AbortOnDropHandle::new(tokio::spawn(keep_searchable(hub.clone())));
        let serves_others = options.serves_others.into();
        Ok(Self {
            invocation,
            hub,
            recorder,
            options,
            serves_others,
            seen: Mutex::new(stamp),
            loaded,
            _preparing: preparing,
        })
    }

    /// Makes the hub what it would be had it been started for other people.
    pub async fn serve_others(&self) -> Result<()> {
        let _no_reload = self.seen.lock().await;
        self.serves_others.store(true, Ordering::Relaxed);
        self.apply(&self.loaded().config).await
    }

    async fn apply(&self, config: &Config) -> Result<()> {
        let options = HubOptions { serves_others: self.serves_others.load(Ordering::Relaxed), ..self.options.clone() };
        self.hub.reconfigure(options.builder(&self.invocation, config)?).await;
        Ok(())
    }

    /// What is in force now.
    pub fn loaded(&self) -> Loaded {
        self.loaded.borrow().clone()
    }

    /// Has the next [`sync`](Self::sync) read the files: two edits within one tick of the clock look like one.
    pub async fn expect_change(&self) {
        self.seen.lock().await.clear();
    }

    /// Brings the hub up to date with the files.
    pub async fn sync(&self, on_fault: OnFault) -> Loaded {
        let mut seen = self.seen.lock().await;
        let now = self.stamp();
        if *seen != now {
            let old = self.loaded();
            let reloaded = self.reload(&old, on_fault).await;
            self.loaded
                .send_replace(reloaded.unwrap_or_else(|error| Loaded { fault: Some(format!("{error:#}")), ..old }));
            *seen = with_agents_files(now, &self.invocation, &self.loaded().config);
        }
        self.loaded()
    }

    fn stamp(&self) -> Stamp {
        stamp(&self.invocation, &self.loaded().config.watched)
    }

    async fn reload(&self, last: &Loaded, on_fault: OnFault) -> Result<Loaded> {
        let old = &last.config;
        let mut config = self.options.config(&self.invocation)?;
        let mut held_back = Vec::new();
        if on_fault == OnFault::Keep {
            let file = self.invocation.config_file()?;
            let had_entries = old.has_entries || old.servers.iter().any(|server| server.wrapped_in.is_empty());
            if had_entries && !config.has_entries && !file.metadata().is_ok_and(|file| file.len() > 0) {
                bail!("{} is gone or empty", file.display());
            }
            held_back.extend(config.problems.iter().filter(|problem| self.holds_back(problem, last)).cloned());
            if let Some(fault) = held_back.iter().find(|fault| !config.restore_entry(old, fault)) {
                bail!(fault.clone());
            }
            if config.http.reach != old.http.reach {
                tracing::warn!(
                    "restart Skillway to apply the changes to the URL, the allowed hosts and origins, and the session limits."
                );
            }
        }
        self.apply(&config).await?;
        self.recorder.recording.send_replace(self.options.recording(&self.invocation, &config));
        Ok(Loaded { config: Arc::new(config), fault: None, held_back })
    }

    /// Whether `problem` keeps its part of the config from being taken. One that was there at the start does not.
    fn holds_back(&self, problem: &Problem, last: &Loaded) -> bool {
        let is_among = |problems: &[Problem]| problems.iter().any(|known| known.message == problem.message);
        // The misspelt key may have been meant to restrict access.
        let is_unsafe = problem.code == "config-key-unknown" && self.serves_others.load(Ordering::Relaxed);
        (problem.severity == Severity::Error || is_unsafe)
            && (!is_among(&last.config.problems) || is_among(&last.held_back))
    }

    /// Applies each change of the files, and says so. It never returns.
    pub async fn follow(&self) {
        if !self.options.paths.is_empty() && !self.options.serves_http {
            return std::future::pending().await;
        }
        let mut last = self.stamp();
        loop {
            tokio::time::sleep(POLL).await;
            let now = self.stamp();
            if std::mem::replace(&mut last, now) == last && *self.seen.lock().await != last {
                match self.sync(OnFault::Keep).await.lag() {
                    Some(lag) => tracing::warn!("{lag}"),
                    None => tracing::info!("The config was reloaded."),
                }
            }
        }
    }

    pub async fn close(&self) {
        self.hub.close().await;
        self.recorder.close().await;
    }
}
