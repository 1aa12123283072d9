//! Finding what is newer than the lock, and moving the lock there.

use anyhow::{Result, bail};
use futures::StreamExt;
use skillway::internal::suggestion_or;
use skillway_config::lock::{Lock, Locked};
use skillway_config::package::Package;
use skillway_config::{Config, Invocation, Usage};

use crate::assembly::package_contents::fetch::Fetcher;
use crate::assembly::package_contents::preview::revision;
use crate::assembly::package_contents::resolve::{self, Resolved};
use crate::assembly::package_contents::store::{self, Copy};
use crate::install::{self, InstallReport, Origins};
use crate::report::Reporter;

/// How many origins are asked at once.
pub(super) const AT_ONCE: usize = 8;

/// A package whose origin has something else than the lock.
pub struct Newer {
    pub old: Package,
    pub new: Resolved,
}

impl Newer {
    pub fn heading(&self) -> String {
        let old = self.old.locked.as_ref().map_or_else(|| "not locked".to_owned(), revision);
        format!("{}: {old} -> {}", self.old.name, revision(&self.new.locked()))
    }

    /// All that changes in the skills and in the commands.
    pub async fn changes(&self, invocation: &Invocation) -> Result<Vec<String>> {
        let Some(locked) = &self.old.locked else {
            return Ok(self.new.lines(|name| invocation.environment.get(name).is_some()));
        };
        let mut lines = self.new.summary_since(&self.old);
        if locked.digest.is_some() {
            // Without the old files, each file is shown whole.
            _ = store::restore_if_missing(&self.old, invocation).await;
            let old = Copy::open(&self.old, &invocation.places()?).map(|copy| copy.snapshot()).unwrap_or_default();
            lines.extend(self.new.differences_since(locked, &old));
        }
        Ok(lines)
    }
}

/// The packages and locked sources called `names`, or all if there are none.
pub fn chosen<'a>(config: &'a Config, names: &[String]) -> Result<Vec<&'a Package>> {
    if let Some(name) = names.iter().find(|name| config.packages().all(|package| package.name != **name)) {
        let otherwise = if config.server(name).is_some() {
            "`skillway approve` takes a server's changed tools"
        } else {
            "`skillway outdated` lists them"
        };
        let hint = suggestion_or(name, config.packages().map(|package| package.name.as_str()), otherwise);
        bail!(Usage(format!("the lock has no package or source `{name}`; {hint}")));
    }
    Ok(config.packages().filter(|package| names.is_empty() || names.contains(&package.name)).collect())
}

/// Those of `packages` that differ at their origins, or at the revision `at`; and why some cannot be told.
pub async fn find(
    invocation: &Invocation,
    config: &Config,
    packages: &[&Package],
    at: Option<&str>,
) -> (Vec<Newer>, Vec<anyhow::Error>) {
    let fetcher = Fetcher::new(&invocation.environment);
    let asking: Vec<_> = packages.iter().map(|package| compare(package, config, at, &fetcher)).collect();
    let outcomes: Vec<_> = futures::stream::iter(asking).buffered(AT_ONCE).collect().await;
    let mut errors = Vec::new();
    let mut newer = Vec::new();
    for (package, outcome) in packages.iter().zip(outcomes) {
        match outcome {
            Ok(found) => newer.extend(found),
            Err(error) => errors.push(error.context(format!("`{}`", package.name))),
        }
    }
    (newer, errors)
}

async fn compare(package: &Package, config: &Config, at: Option<&str>, fetcher: &Fetcher) -> Result<Option<Newer>> {
    let mut new = resolve::resolve(package, at, fetcher).await?;
    let others = config.servers.iter().filter(|server| server.package.as_ref() != Some(&package.name));
    new.avoid_names(&others.map(|server| server.upstream.name.clone()).collect::<Vec<_>>(), package.locked.as_ref());
    let now = new.locked();
    if let Some(old) = &package.locked {
        if let Some(tag) = old.tag.as_ref().filter(|_| at.is_none() && old.tag == now.tag && old.commit != now.commit) {
            bail!(store::moved_tag(package, tag));
        }
        // A commit that changes nothing in the package, as one to another plugin of its marketplace, is no update.
        let commit = if at.is_some() { now.commit.clone() } else { old.commit.clone() };
        if *old == (Locked { commit, tag: old.tag.clone(), ..now }) {
            return Ok(None);
        }
    }
    Ok(Some(Newer { old: package.clone(), new }))
}

/// Moves the lock. The files are stored first and each lock is written once, so a kill leaves the old state or the new one.
pub fn apply(invocation: &Invocation, newer: &[Newer]) -> Result<()> {
    let places = invocation.places()?;
    newer.iter().try_for_each(|Newer { new, .. }| store::put(&new.package, &new.snapshot, &places))?;
    newer.iter().try_for_each(|Newer { old, .. }| super::rollback::remember(old, &places))?;
    for of_file in newer.chunk_by(|a, b| a.old.file == b.old.file) {
        Lock::edit(&of_file[0].old.file, &places.state, |lock| {
            for Newer { old, new } in of_file {
                crate::editing::forget_packages::replace_in(lock, &old.name, Some(new.locked()));
            }
        })?;
    }
    Ok(())
}

/// Writes anew the installed skills of the `packages`, unless they were edited.
pub async fn refresh_installs(
    invocation: &Invocation,
    packages: &[String],
    reporter: &dyn Reporter,
) -> Result<InstallReport> {
    let mut origins = Origins::default();
    let mut report = InstallReport::default();
    for installed in install::inventory(invocation, reporter)? {
        if installed.record.package.as_ref().is_some_and(|package| packages.contains(package)) {
            let outcome = install::update(&mut origins, &installed, false, reporter).await;
            report.add(&installed.name, &installed.folder, &[], outcome);
        }
    }
    origins.close().await;
    Ok(report)
}
