//! Changing our config on a person's word: adding, importing and removing entries.

pub mod dependents;
pub(crate) mod forget_packages;
pub mod import;
pub mod typed;
pub mod workflow;

use std::path::PathBuf;

use anyhow::Result;
use skillway_config::edit::Editor;
use skillway_config::{Config, Invocation, Server, Skills};

use crate::daemon::{self, Order};
use crate::report::Reporter;

/// Writes the edit, and reports each token that lost a workspace by it.
pub fn save(editor: &Editor, invocation: &Invocation, reporter: &dyn Reporter) -> Result<()> {
    for (token, workspace) in editor.save(invocation)? {
        reporter.note(&format!("the token `{token}` no longer reaches `{workspace}`."));
    }
    Ok(())
}

/// Stops the entries `removed`, which the config had `before`, and deletes what was kept for them.
pub async fn forget(
    editor: &Editor,
    invocation: &Invocation,
    before: &Config,
    removed: &[String],
    reporter: &dyn Reporter,
) -> Result<()> {
    let now = invocation.config()?;
    let is_removed = |server: &&Server| {
        // A source of skills may have the name of a server that stays.
        let stays = now.server(&server.upstream.name).is_some_and(|kept| kept.file == server.file);
        !stays
            && server.file == editor.path()
            && removed.contains(server.package.as_ref().unwrap_or(&server.upstream.name))
    };
    let servers = before.servers.iter().filter(is_removed);
    let names = removed.iter().chain(servers.clone().map(|server| &server.upstream.name));
    daemon::give(invocation, &Order::StopServers(names.cloned().collect())).await?;
    forget_packages::forget(invocation, editor.path(), before, removed, reporter)?;
    servers
        .clone()
        .filter_map(|server| server.upstream.tool_lock.record.as_ref())
        .for_each(|record| _ = std::fs::remove_file(record));

    let mirrors = invocation.places()?.mirrors();

    let sources = before.folders.iter().filter(|(name, _)| now.folders.iter().all(|(kept, _)| kept != name));
    let copies =
        sources.map(|(_, skills)| if let Skills::Mirror(origin) = skills { origin.forget(&mirrors) } else { Ok(()) });
    for error in servers.map(|server| server.upstream.forget_skills()).chain(copies).filter_map(Result::err) {
        reporter.warn(&format!("its cached skills cannot be deleted: {error}"));
    }
    Ok(())
}

/// What a new entry leaves for the user to do.
pub fn advise(invocation: &Invocation, editor: &Editor, had_entries: bool, reporter: &dyn Reporter) {
    let has_skills = |(_, folder): &(_, PathBuf)| folder.read_dir().is_ok_and(|mut skills| skills.next().is_some());
    let usual = invocation.agents(&Config::default()).map(|agents| agents.usual_folders(&invocation.here));
    if !editor.is_trusted_after_saving() {
        reporter.note(
            "nothing in that file runs until you trust it. Run `skillway sync` to review it and connect your agents.",
        );
    } else if !had_entries && !editor.is_project && usual.is_ok_and(|folders| folders.iter().any(has_skills)) {
        reporter.note(
            "with a config, the agents' own skill folders are no longer served; `skillway add NAME PATH` serves one.",
        );
    }
}
