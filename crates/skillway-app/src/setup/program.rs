//! The path by which agents' configs start Skillway. It has to outlast the run of `setup` that writes it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use skillway::internal::ExportedFile;
use skillway_config::Invocation;
use skillway_config::places::{create_private, real};

use crate::report::Reporter;

/// The folders, or the beginnings of their names, in which npx, pnpm, Yarn, Bun and uv keep a program that they run once.
const RUNNERS_FOLDERS: [&str; 6] = ["_npx", "dlx", "dlx-", "bunx-", "archive-v", "environments-v"];

fn is_in_a_cache(program: &Path, invocation: &Invocation) -> bool {
    let is_a_runners = |name: &str| {
        RUNNERS_FOLDERS.iter().any(|own| name == *own || (own.ends_with(['-', 'v']) && name.starts_with(own)))
    };
    let caches = invocation.roots().into_iter().flat_map(|roots| {
        let usual =
            [".cache", "Library/Caches", ".local/pipx/.cache", "pipx/.cache"].map(|folder| roots.home.join(folder));
        usual.into_iter().chain(roots.variable("XDG_CACHE_HOME"))
    });
    caches.into_iter().any(|cache| program.starts_with(real(&cache)))
        || program.iter().filter_map(|name| name.to_str()).any(is_a_runners)
}

/// Where the running program has to be copied, if it lies in a cache that may be cleaned.
fn place_of_copy(program: &Path, invocation: &Invocation) -> Result<Option<PathBuf>> {
    let name = format!("skillway{}", std::env::consts::EXE_SUFFIX);
    let place = invocation.places()?.state.join("bin").join(name);
    Ok((is_in_a_cache(&real(program), invocation) && real(program) != real(&place)).then_some(place))
}

pub(super) fn lasting_path(invocation: &Invocation) -> Result<PathBuf> {
    let program = std::env::current_exe()?;
    if let Some(copy) = place_of_copy(&program, invocation)? {
        return Ok(copy);
    }
    // A package manager's link outlives the version that it leads to.
    let linked = which::which_in("skillway", invocation.environment.get("PATH"), &invocation.here).ok();
    let linked = linked.filter(|link| link.is_absolute() && real(link) == real(&program));
    // Agents that start a server through a shell cannot use a Windows path that begins with `\\?\`.
    Ok(linked.unwrap_or_else(|| if cfg!(windows) { real(&program) } else { program }))
}

/// Makes sure that this very program is at the [`lasting_path`].
pub(super) fn keep(invocation: &Invocation, reporter: &dyn Reporter) -> Result<()> {
    let program = std::env::current_exe()?;
    let Some(place) = place_of_copy(&program, invocation)? else { return Ok(()) };
    let bytes = std::fs::read(&program)?;
    if std::fs::read(&place).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    let copy = || {
        let folder = place.parent().unwrap_or(&place);
        create_private(folder)?;
        let scratch = tempfile::tempdir_in(folder)?;
        let new = scratch.path().join("new");
        ExportedFile { bytes, executable: true }.write_new(&new)?;
        // Windows lets a running program be renamed, but not replaced.
        std::fs::rename(&new, &place).or_else(|_| {
            std::fs::rename(&place, scratch.path().join("old")).and_then(|()| std::fs::rename(&new, &place))
        })
    };
    copy().with_context(|| format!("cannot write {}; nothing was changed", place.display()))?;
    reporter.note(&format!(
        "this Skillway runs from a temporary cache, so your agents get a copy of it, {}. Running setup again updates that copy.",
        place.display()
    ));
    Ok(())
}
