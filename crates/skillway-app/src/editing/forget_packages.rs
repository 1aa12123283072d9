//! Taking away all that was kept for a package.

use std::path::Path;

use anyhow::Result;
use skillway_config::lock::{Lock, Locked};
use skillway_config::package::Package;
use skillway_config::{Config, Invocation};

use crate::assembly::package_contents::store;
use crate::install::{self, SkillFolders};
use crate::report::{Level, Reporter};

/// Puts `new` in place of the package `name`, and takes out the tools and installs of what it no longer has.
pub(crate) fn replace_in(lock: &mut Lock, name: &str, new: Option<Locked>) {
    let parts = |locked: &Locked| {
        locked.skills.values().map(|skill| &skill.name).chain(locked.servers.keys()).cloned().collect::<Vec<_>>()
    };
    let old = lock.packages.remove(name);
    lock.packages.extend(new.map(|new| (name.to_owned(), new)));
    let kept: Vec<String> = lock.packages.values().flat_map(parts).collect();
    for gone in old.iter().flat_map(parts).filter(|part| !kept.contains(part)) {
        lock.installs.retain(|_, install| install.skill != gone);
        if old.as_ref().is_some_and(|old| old.servers.contains_key(&gone)) {
            lock.tools.remove(&gone);
        }
    }
}

/// Forgets the entries `removed`, which the config `file` had when the config was as `before`.
pub(crate) fn forget(
    invocation: &Invocation,
    file: &Path,
    before: &Config,
    removed: &[String],
    reporter: &dyn Reporter,
) -> Result<()> {
    let places = invocation.places()?;
    let now = Config::load(invocation)?;
    Lock::edit(file, &places.state, |lock| {
        for name in removed {
            replace_in(lock, name, None);
            if now.server(name).is_none_or(|kept| kept.file != file) {
                lock.tools.remove(name);
                lock.installs.retain(|_, install| install.skill != *name);
            }
        }
    })?;
    let packages: Vec<&Package> =
        before.packages().filter(|package| package.file == file && removed.contains(&package.name)).collect();
    for package in &packages {
        if let Err(error) = store::forget(package, &places) {
            reporter.warn(&format!("the cached files of `{}` cannot be deleted: {error}", package.name));
        }
        _ = skillway_config::stored::remove(&package.earlier_lock(&places));
        let data = package.data(&places);
        if std::fs::remove_dir(&data).is_err() && data.exists() {
            reporter.note(&format!(
                "the data of its servers is kept in {}; delete that if you do not need it.",
                data.display()
            ));
        }
    }
    let skill_folders = SkillFolders::new(invocation)?;
    let is_removed = |name: &String| packages.iter().any(|package| package.name == *name && !package.is_only_skills);
    let has_installs = packages.iter().any(|package| !package.is_only_skills);
    for installed in if has_installs { install::inventory(invocation, reporter)? } else { Vec::new() } {
        let Some(name) = installed.record.package.as_ref().filter(|name| is_removed(name)) else { continue };
        // It may have been installed from another config's package of that name.
        if Config::load(&installed.origin).is_ok_and(|now| now.packages().all(|package| package.name != *name))
            && (installed.origin.project_file().as_deref() == Some(file) || installed.origin.config_file()? == file)
        {
            match skill_folders.remove(&installed.folder, false) {
                Ok(()) => reporter.say(Level::Plain, &format!("removed   {}", installed.folder.display())),
                Err(error) => reporter.warn(&format!("{error:#}")),
            }
        }
    }
    Ok(())
}
