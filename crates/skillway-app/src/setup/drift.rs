//! What `setup` remembers of the agents' files, and what has changed in them since.

use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use skillway::Environment;
use skillway_config::agent_files::{WrappedEntry, WrappedRecord};
use skillway_config::clients::own_entry::is_plain;
use skillway_config::clients::rules::Effect;
use skillway_config::clients::{Client, ClientFile, Section};
use skillway_config::document::{at, field, texts};
use skillway_config::edit::Editor;
use skillway_config::{Invocation, stored};

use super::figures::Footprint;
use super::gateway_obstacles::rules_for;
use super::recall::{self, Moved};
use super::rewrite::NeededVariables;
use super::{Plan, Way, kept_in};
use crate::editing::import;

/// What setup has seen.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Seen {
    clients: Vec<String>,
    /// The servers that it left where they were, each after its file.
    left: Vec<(PathBuf, String)>,
    /// What each server held when it was tried, after its agent and its name.
    #[serde(default)]
    footprints: Vec<(String, String, Footprint)>,
}

impl Seen {
    pub fn footprint_of(&self, client: Client, server: &str) -> Option<Footprint> {
        self.footprints
            .iter()
            .find(|(agent, name, _)| agent == client.id() && name == server)
            .map(|(.., footprint)| *footprint)
    }
}

fn file(state: &Path) -> PathBuf {
    state.join("setup").join("seen.json")
}

pub(super) fn seen(invocation: &Invocation) -> Result<Seen> {
    Ok(stored::read(&file(&invocation.places()?.state))?.unwrap_or_default())
}

pub(super) fn remember(mut seen: Seen, plan: &Plan, invocation: &Invocation) -> Result<()> {
    let state = invocation.places()?.state;
    let mut wrapped: WrappedRecord = stored::read(&WrappedRecord::file(&state))?.unwrap_or_default();
    for part in &plan.parts {
        let path = &part.section.location.path;
        let agent = part.section.client.id();
        seen.clients.push(agent.to_owned());
        for server in &part.servers {
            let name = &server.found.name;
            seen.left.retain(|(left_in, left)| left_in != path || left != name);
            seen.left
                .extend((server.way == Way::Direct && !server.found.is_off()).then(|| (path.clone(), name.clone())));
            if let Some(footprint) = server.tried.as_ref().and_then(|tried| tried.footprint) {
                seen.footprints.retain(|(own_agent, own_name, _)| own_agent != agent || own_name != name);
                seen.footprints.push((agent.to_owned(), name.clone(), footprint));
            }
            // A settled server may be one that the user has not agreed to.
            if server.way == Way::Wrapped && !server.is_settled {
                let entry = WrappedEntry::of(path, &server.found);
                wrapped.entries.retain(|known| known.file != entry.file || known.name != entry.name);
                wrapped.entries.push(entry);
            }
        }
    }
    seen.clients.sort();
    seen.clients.dedup();
    seen.left.sort();
    if !wrapped.entries.is_empty() {
        stored::write(&WrappedRecord::file(&state), &wrapped)?;
    }
    stored::write(&file(&state), &seen)
}

pub(super) fn forget(state: &Path) {
    _ = stored::remove(&file(state));
    _ = stored::remove(&WrappedRecord::file(state));
}

/// What another `setup` would mend, for each agent that uses Skillway; and, for no agent in particular, the files that cannot be read.
pub async fn findings(invocation: &Invocation) -> Result<Vec<(Option<Client>, String)>> {
    let seen = seen(invocation)?;
    let (files, unread) = import::read(invocation, &[], |location| kept_in(location, invocation).map(Into::into))?;
    let editors = [Editor::open(invocation, false)?, Editor::open_or_untrusted(invocation)?];
    let sections = || files.iter().flat_map(|file| file.sections.iter().map(move |section| (file, section)));
    let uses_us = |client: Client| {
        let has_ours = |section: &Section| {
            !section.ours.is_empty() || section.servers.iter().any(|found| found.wrapped_as.is_some())
        };
        seen.clients.iter().any(|id| id == client.id())
            || sections().any(|(_, section)| section.client == client && has_ours(section))
    };
    let mut findings = Vec::new();
    let used: Vec<_> = sections().filter(|(_, section)| uses_us(section.client)).collect();
    for (file, section) in used {
        let scope = usize::from(section.location.project.is_some());
        let mut messages = of_own_servers(section, &seen);
        for moved in recall::moved(section, &file.document, &editors[scope], invocation).await? {
            messages.extend(of_moved_server(&moved, section, &editors[scope]));
        }
        messages.extend(missing_variables(file, section, &editors[..=scope], invocation));
        findings.extend(messages.into_iter().map(|message| (Some(section.client), message)));
    }
    findings.extend(unread.iter().map(|problem| (None, problem.to_string())));
    Ok(findings)
}

fn of_own_servers(section: &Section, seen: &Seen) -> Vec<String> {
    let path = &section.location.path;
    let findings = section.servers.iter().filter(|found| !found.is_off()).filter_map(|found| {
        let name = &found.name;
        let by_command = found.rules.iter().find(|rule| rule.effect == Effect::ByCommand);
        match (&found.wrapped_as, by_command) {
            (Some(_), Some(rule)) => {
                Some(format!("`{name}` is wrapped, and {rule} depends on its own command; `skillway setup` unwraps it"))
            }
            (None, None) if found.is_local() && !seen.left.contains(&(path.clone(), name.clone())) => Some(format!(
                "{} has the server `{name}`, which starts whenever that agent does; `skillway setup` makes it start on demand",
                path.display()
            )),
            _ => None,
        }
    });
    findings.collect()
}

/// Each restriction or permission that a server has lost by its move.
fn of_moved_server(moved: &Moved, section: &Section, editor: &Editor) -> Vec<String> {
    let name = &moved.found.name;
    let mut lost = moved.lost.clone();
    if moved.is_of_first_release {
        let allowed = rules_for(section, &moved.found, None).into_iter().filter(|rule| rule.effect == Effect::Allow);
        lost.extend(allowed.map(|rule| format!("has an allow rule, {rule}, which no longer matches")));
        let entry =
            editor.entries("servers").find(|(key, _)| **key == moved.key).map(|(_, entry)| entry).unwrap_or_default();
        let has_filters = ["allow", "deny", "confirm"].iter().any(|key| !field(entry, key).is_null());
        if has_filters && texts(field(entry, "agents")).len() > 1 {
            lost.push("is bound by the filters of every agent that has it".to_owned());
        }
        if section.client == Client::Gemini && texts(field(entry, "pass_env")) == ["*"] {
            lost.push("sees the variables that are meant for the agent's other servers".to_owned());
        }
        if lost.is_empty() {
            lost.push("was moved there by an earlier version, which did not choose a way for each agent".to_owned());
        }
    }
    let remedy = if moved.has_backup {
        "`skillway setup` mends that"
    } else {
        "put it back into the agent's own config, and run `skillway setup`"
    };
    lost.iter().map(|lost| format!("`{name}` is in Skillway's config, but it {lost}; {remedy}")).collect()
}

fn missing_variables(file: &ClientFile, section: &Section, editors: &[Editor], invocation: &Invocation) -> Vec<String> {
    let client = section.client;
    let entries = section.ours.iter().map(|name| &at(file.document.value(), &section.keys)[name]);
    let findings =
        entries.filter(|entry| is_plain(entry, client) && !client.passes_its_variables()).filter_map(|entry| {
            let needed = NeededVariables::of(editors, client, invocation);
            let is_given = |name: &String| {
                [name.clone(), Environment::private_name(name)]
                    .iter()
                    .any(|name| entry.to_string().contains(&format!("\"{name}\"")))
            };
            let missing =
                needed.referenced.into_iter().chain(needed.inherited).filter(|name| !is_given(name)).join(", ");
            let remedy = if client == Client::ClaudeDesktop {
                "set that in the entry's `env`"
            } else {
                "`skillway setup` mends that"
            };
            (!missing.is_empty())
                .then(|| format!("{} does not give Skillway {}; {remedy}", section.location.path.display(), missing))
        });
    findings.collect()
}
