//! The user's decisions on servers' tools that are new or have changed.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::join_all;
use similar::TextDiff;
use skillway::format::{hidden_characters, reveal};
use skillway::internal::shorten;
use skillway::{Hub, ToolChange};
use skillway_config::lock::{Fingerprints, Lock};
use skillway_config::{Config, Invocation, Server, is_same_name};

use crate::assembly::HubOptions;
use crate::daemon::{self, Order};
use crate::report::{Reporter, count};

/// How long we wait for a package's server to list its tools. After that they are locked when it first runs.
const PATIENCE: Duration = Duration::from_secs(30);

pub fn heading(change: &ToolChange) -> String {
    let what = match change {
        ToolChange { after: None, .. } => "is gone",
        ToolChange { is_new: true, .. } => "is new",
        _ => "has changed",
    };
    let hidden = if change.has_hidden_characters { ", and has hidden characters" } else { "" };
    format!("`{}` {what}{hidden}", reveal(&shorten(&change.name, 200)).replace('\n', "\\n"))
}

/// Each change as a heading and a diff.
pub fn describe(changes: &[ToolChange]) -> String {
    let mut lines = Vec::new();
    for change in changes {
        lines.push(heading(change));
        let Some(after) = &change.after else { continue };
        let diff = TextDiff::configure()
            .timeout(Duration::from_secs(1))
            .diff_lines(change.before.as_deref().unwrap_or_default(), after);
        let changed = diff.iter_all_changes().filter(|line| line.tag() != similar::ChangeTag::Equal);
        lines.extend(changed.map(|line| format!("  {} {}", line.tag(), line.value().trim_end())));
    }
    lines.join("\n")
}

/// The servers whose tools were not as approved when they were last heard.
pub fn changed(config: &Config) -> Vec<(&Server, Vec<ToolChange>)> {
    let all = config.servers.iter().map(|server| (server, server.upstream.tool_lock.changes()));
    all.filter(|(_, changes)| !changes.is_empty()).collect()
}

fn write_to_lock(invocation: &Invocation, config: &Config, server: &Server, tools: Fingerprints) -> Result<()> {
    let Some(file) = config.approving_file(server) else { return Ok(()) };
    Lock::edit(file, &invocation.places()?.state, |lock| {
        lock.tools.retain(|name, _| !is_same_name(name, &server.upstream.name));
        lock.tools.insert(server.upstream.name.clone(), tools);
    })
}

/// Approves the changes of `server` that the user was `shown`, here and in the lock.
pub async fn approve(invocation: &Invocation, config: &Config, server: &Server, shown: &[ToolChange]) -> Result<()> {
    let name = &server.upstream.name;
    let tools =
        server.upstream.tool_lock.approve(shown).with_context(|| format!("cannot store the approval of `{name}`"))?;
    write_to_lock(invocation, config, server, tools)?;
    daemon::give(invocation, &Order::StopServers(vec![name.clone()])).await.map(drop)
}

/// Puts into the lock the tools of each server that `is_wanted`, has been seen, and has none there yet.
pub fn lock_as_first_seen(invocation: &Invocation, is_wanted: impl Fn(&Server) -> bool) -> Result<()> {
    let config = invocation.config()?;
    for server in config.servers.iter().filter(|server| is_wanted(server)) {
        let lock = &server.upstream.tool_lock;
        if lock.approved.is_none() && !lock.is_unseen() {
            write_to_lock(invocation, &config, server, lock.fingerprints())?;
        }
    }
    Ok(())
}

/// Lists the tools of the `servers` that a package has brought or changed, and locks those that are seen for the first time.
pub async fn list_and_lock(invocation: &Invocation, servers: &[String], reporter: &dyn Reporter) -> Result<()> {
    if servers.is_empty() {
        return Ok(());
    }
    list_anew(invocation, servers, reporter).await?;
    lock_as_first_seen(invocation, |server| servers.contains(&server.upstream.name))
}

/// Starts the `servers` to list their tools, and reports each that fails and each tool that has hidden characters.
pub async fn list_anew(invocation: &Invocation, servers: &[String], reporter: &dyn Reporter) -> Result<()> {
    reporter.progress(&format!("Starting {} to list the tools…", count(servers.len(), "server")));
    let invocation = &Invocation { workspace: None, ..invocation.clone() };
    let list = async |hub: &Hub, name: &String| match tokio::time::timeout(PATIENCE, hub.refresh(name)).await {
        Ok(Ok(entry)) => {
            for (tool, text) in
                entry.unfiltered_tools().iter().map(|tool| (&tool.name, serde_json::json!(tool).to_string()))
            {
                if hidden_characters(&text).next().is_some() {
                    reporter.warn(&format!(
                        "the tool `{name}.{tool}` has hidden characters: {}",
                        shorten(&reveal(&text), 2000)
                    ));
                }
            }
        }
        Ok(Err(error)) => reporter.warn(&format!("the tools of `{name}` are not known yet: {error}")),
        Err(_) => reporter.note(&format!("`{name}` is slow to start, so its tools are not known yet.")),
    };
    let list_all = async |hub: &Hub| {
        join_all(servers.iter().map(|name| list(hub, name))).await;
        Ok(())
    };
    HubOptions::default().run(invocation, reporter, list_all).await
}
