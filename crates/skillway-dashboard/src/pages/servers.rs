//! Servers: the list, and how each stands.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use futures::future::join_all;
use itertools::Itertools;
use maud::{Markup, html};
use skillway::Entry;
use skillway::format::Problem;
use skillway::internal::{running_servers, shorten, wrapped_start_failure};
use skillway_app::daemon::Status;
use skillway_app::report::{Level, Reporter, count};
use skillway_config::is_same_name;
use skillway_config::secrets::describe;

use super::importing;
use crate::answer::{Acted, Shown};
use crate::entries::ConfigEntry;
use crate::layout::Section;
use crate::request::PageRequest;
use crate::widgets::{self, Button, Tone, badge, named};

/// The catalog's entry for the server `key`, if it is on and has no fault.
pub(super) fn entry_of<'a>(request: &'a PageRequest, key: &str) -> Option<&'a Arc<Entry>> {
    let entry = request.catalog.get(&request.config.server(key)?.upstream.skill_name());
    let is_its = |entry: &&Arc<Entry>| entry.server() == Some(key);
    entry.filter(is_its).or_else(|| request.catalog.entries().iter().find(is_its))
}

/// Why Skillway's own last start of the server `key` failed, whichever of its processes tried it.
pub(super) fn failure(request: &PageRequest, key: &str) -> Option<skillway::Error> {
    request.config.server(key)?.upstream.last_failure()
}

/// Why the wrapped server `key` did not start, the last time that an agent tried it.
pub(super) fn failure_in_agent(request: &PageRequest, key: &str) -> Option<String> {
    let name = request.config.wrapped_names.iter().find(|name| is_same_name(name, key))?;
    wrapped_start_failure(&request.invocation.places().ok()?.wrapped_servers(), name)
}

/// The servers that run outside the daemon, each with the number of its copies: those that agents have started through
/// `wrap`, and those of an agent's own `serve`.
pub(super) fn running_elsewhere(request: &PageRequest, status: &Status) -> Result<[BTreeMap<String, usize>; 2]> {
    let places = request.invocation.places()?;
    let copies = |cache: PathBuf| {
        let others = running_servers(&cache).into_iter().filter(|(_, process)| *process != status.pid);
        others.map(|(skill, _)| skill).counts().into_iter().collect()
    };
    Ok([places.wrapped_servers(), places.servers()].map(copies))
}

/// The skills' names of all servers that run.
pub(super) fn running(request: &PageRequest) -> Result<Vec<String>> {
    let places = request.invocation.places()?;
    let all = [places.wrapped_servers(), places.servers()].into_iter().flat_map(|cache| running_servers(&cache));
    Ok(all.map(|(skill, _)| skill).collect())
}

/// What the config says is wrong with the server `key`.
pub(super) fn problems<'a>(request: &'a PageRequest, key: &'a str) -> impl Iterator<Item = &'a Problem> {
    let subject = format!("servers.{key}");
    request.catalog.problems().iter().filter(move |problem| problem.is_about(&subject))
}

/// The badge of `server`. `running` is what the function of that name gives.
pub(super) fn standing(request: &PageRequest, server: &ConfigEntry, running: &[String]) -> Markup {
    let is_running = request.config.server(&server.key).is_some_and(|own| running.contains(&own.upstream.skill_name()));
    match (entry_of(request, &server.key), failure(request, &server.key)) {
        _ if server.is_off() => badge(Tone::Plain, "Off"),
        (None, _) => badge(Tone::Bad, "Config fault"),
        (_, Some(_)) if is_running => badge(Tone::Warn, "Running, but a new start failed"),
        (_, None) if failure_in_agent(request, &server.key).is_some() => badge(Tone::Bad, "Did not start for an agent"),
        _ if is_running => badge(Tone::Good, "Running"),
        (_, Some(skillway::Error::LoginNeeded { .. })) => badge(Tone::Warn, "Needs a login"),
        (_, Some(_)) => badge(Tone::Bad, "Did not start"),
        _ if problems(request, &server.key).any(|problem| problem.code == "tool-withheld") => {
            badge(Tone::Warn, "Tools withheld")
        }
        (Some(entry), _) if !entry.is_indexed() => badge(Tone::Warn, "Not indexed"),
        _ => badge(Tone::Plain, "Ready"),
    }
}

/// The servers whose tools are not known, and that have not failed already.
pub(super) fn unindexed<'a>(request: &'a PageRequest) -> Vec<&'a Arc<Entry>> {
    let is_untried =
        |entry: &&Arc<Entry>| !entry.is_indexed() && entry.server().is_some_and(|key| failure(request, key).is_none());
    request.catalog.entries().iter().filter(is_untried).collect()
}

pub(super) fn index_button(request: &PageRequest) -> Markup {
    let button = Button { id: Some("index"), busy: Some("Starting each server…"), ..Button::default() };
    html! { @if let number @ 1.. = unindexed(request).len() { (button.to("/servers/index", &format!("Index {}", count(number, "server")))) } }
}

pub async fn page(request: &PageRequest<'_>) -> Result<Shown> {
    let servers = request.written("servers");
    let running = running(request)?;
    let rows = html! {
        @for server in &servers {
            @let entry = entry_of(request, &server.key).filter(|entry| entry.is_indexed());
            tr {
                td.wide {
                    a.name href=(named("/server", &server.key)) { (server.key) }
                    @if server.is_project { " " (badge(Tone::Plain, "project")) }
                    @if server.is_wrapped { " " (badge(Tone::Plain, "wrapped")) }
                    @if server.package.is_some() { " " (badge(Tone::Plain, "package")) }
                    small.line { (entry.map_or_else(|| describe(&server.fields), |entry| shorten(entry.description(), 200))) }
                }
                td { (standing(request, server, &running)) }
                td.number {
                    @match entry.map(|entry| (entry.tools().len(), entry.unfiltered_tools().len())) {
                        Some((on, all)) if on < all => { (on) " of " (all) }
                        Some((on, _)) => (on),
                        None => "–",
                    }
                }
            }
        }
    };
    let actions = html! { (index_button(request)) a.button.primary href="/servers/new" { "Add a server" } };
    let body = html! {
        (widgets::heading(None, "Servers", &html! { "Each MCP server is a skill, and runs only when one of its tools is called." }, &actions))
        @if servers.is_empty() { (importing::first_server()) } @else {
            (widgets::filter("servers", "Filter the servers"))
            div #servers .card.flush data-live="3" { (widgets::table(&["Server", "State", "Tools#"], &rows)) }
        }
    };
    Ok(Section::Servers.page("Servers", body))
}

pub async fn index(request: &PageRequest<'_>) -> Result<Acted> {
    let outcomes = join_all(unindexed(request).into_iter().map(|entry| request.hub.refresh(entry.name()))).await;
    let indexed = outcomes.iter().flatten().count();
    if indexed < outcomes.len() {
        request.say(Level::Error, &format!("{} did not start.", count(outcomes.len() - indexed, "server")));
    }
    Ok(Acted::reload(if indexed == 0 { String::new() } else { format!("Indexed {}.", count(indexed, "server")) }))
}
