//! A hub that follows the config for as long as a command runs.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use futures::FutureExt;
use skillway::Hub;
use skillway::format::{Problem, Severity};
use tokio::sync::{Mutex, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::config::{Config, trust};
use crate::context::Context;
use crate::history::Recorder;
use crate::output;

/// How often the files are looked at. A change counts once two looks agree, since editors write in steps.
const POLL: Duration = Duration::from_millis(500);

/// The files that decide the config, each with its time and size if it is there.
type Stamp = Vec<(PathBuf, Option<(SystemTime, u64)>)>;

pub struct Live {
    pub context: Context,
    pub hub: Hub,
    recorder: Recorder,
    /// The PATH arguments that stand in for the config's entries, if any.
    paths: Vec<PathBuf>,
    /// That of `context`, or true from the first token on.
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
    /// Why it is not what the files say now.
    pub fault: Option<String>,
}

/// What to do with a config in which one entry has a new fault.
#[derive(Clone, Copy, PartialEq)]
pub enum OnFault {
    /// Go on with the last good config, for clients are using that entry.
    Keep,
    /// Take it without that entry, as a fresh start would.
    Skip,
}

fn stamp(context: &Context, agents_files: &[PathBuf]) -> Stamp {
    let Ok(sources) = context.sources() else { return Stamp::new() };
    let project = sources.project_file(&context.environment);
    let trust = project.as_ref().zip(context.places().ok()).map(|(file, places)| trust::record_of(&places.state, file));
    let of = |file: &PathBuf| file.metadata().ok().and_then(|file| Some((file.modified().ok()?, file.len())));
    let files = [Some(sources.file), project, trust].into_iter().flatten().chain(agents_files.iter().cloned());
    files.map(|file| (file.clone(), of(&file))).collect()
}

/// A stamp from before `config` was read, with the agents' files that reading it has shown to matter.
fn with_agents_files(earlier: Stamp, context: &Context, config: &Config) -> Stamp {
    let mut now = stamp(context, &config.watched);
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
    /// Of the skills under `paths` or, without any, of the config.
    pub fn start(context: Context, paths: &[PathBuf]) -> Result<Self> {
        let own_files = stamp(&context, &[]);
        let config = context.config_of(paths)?;
        let stamp = with_agents_files(own_files, &context, &config);
        let hub = context.narrowed(&config, true)?;
        let recorder = Recorder::start(&hub, context.recording(&config));
        let loaded = watch::Sender::new(Loaded { config: Arc::new(config), fault: None });
        let preparing = AbortOnDropHandle::new(tokio::spawn(keep_searchable(hub.clone())));
        let serves_others = context.serves_others.into();
        Ok(Self {
            context,
            hub,
            recorder,
            paths: paths.to_vec(),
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
        let context = Context { serves_others: self.serves_others.load(Ordering::Relaxed), ..self.context.clone() };
        self.hub.reconfigure(context.parts_of(config, true)?).await;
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
            let old = self.loaded().config;
            self.loaded.send_replace(match self.reload(&old, on_fault).await {
                Ok(config) => Loaded { config: Arc::new(config), fault: None },
                Err(error) => Loaded { config: old, fault: Some(format!("{error:#}")) },
            });
            *seen = with_agents_files(now, &self.context, &self.loaded().config);
        }
        self.loaded()
    }

    fn stamp(&self) -> Stamp {
        stamp(&self.context, &self.loaded().config.watched)
    }

    async fn reload(&self, old: &Config, on_fault: OnFault) -> Result<Config> {
        let (config, file) = (self.context.config_of(&self.paths)?, self.context.config_file()?);
        let is_new = |problem: &&Problem| {
            // The misspelt key may have been a guard.
            let is_unsafe = problem.code == "config-key-unknown" && self.serves_others.load(Ordering::Relaxed);
            (problem.severity == Severity::Error || is_unsafe)
                && old.problems.iter().all(|known| known.message != problem.message)
        };
        if on_fault == OnFault::Keep {
            if let Some(problem) = config.problems.iter().find(is_new) {
                bail!(problem.clone());
            } else if (old.has_entries || old.servers.iter().any(|server| server.wrapped_in.is_empty()))
                && !config.has_entries
                && !file.metadata().is_ok_and(|file| file.len() > 0)
            {
                bail!("{} is gone or empty", file.display());
            }
        }
        if on_fault == OnFault::Keep && config.http.reach != old.http.reach {
            output::note(
                "warning: the URL, the hosts, the origins and the limits on sessions change only at the next start.",
            );
        }
        self.apply(&config).await?;
        self.recorder.recording.send_replace(self.context.recording(&config));
        Ok(config)
    }

    /// Applies each change of the files, and says so. It never returns.
    pub async fn follow(&self) {
        if !self.paths.is_empty() && !self.context.serves_http {
            return std::future::pending().await;
        }
        let mut last = self.stamp();
        loop {
            tokio::time::sleep(POLL).await;
            let now = self.stamp();
            if std::mem::replace(&mut last, now) == last && *self.seen.lock().await != last {
                match self.sync(OnFault::Keep).await.fault {
                    Some(fault) => output::note(format_args!("warning: the last good config stays in force: {fault}")),
                    None => output::note("The config was reloaded."),
                }
            }
        }
    }

    pub async fn close(&self) {
        self.hub.close().await;
        self.recorder.close().await;
    }
}
