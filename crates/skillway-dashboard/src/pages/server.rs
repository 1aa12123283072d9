//! One server: its tools, its settings and its standard error.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail};
use maud::{Markup, html};
use serde_json::Value;
use skillway::internal::{shorten, summary};
use skillway::{Entry, Tool, Upstream};
use skillway_app::consent::login::{self, Pending};
use skillway_app::daemon::{self, Order};
use skillway_app::report::{Level, Reporter, count};
use skillway_config::Usage;
use skillway_config::secrets::describe as runs;

use super::servers::{self, entry_of};
use super::{changed_tools, guards, server_form};
use crate::answer::{Acted, Shown};
use crate::entries::ConfigEntry;
use crate::files;
use crate::layout::Section;
use crate::request::PageRequest;
use crate::widgets::{self, Button, Tone, badge, card, named, switch as switch_to, url};

pub async fn page(request: &PageRequest<'_>) -> Result<Shown> {
    let server = request.entry("servers")?;
    let status = request.status().await?;
    let key = &server.key;
    let entry = entry_of(request, &server.key);
    let open = request.get("tab");
    let at = |path: &str| named(path, key);
    let slow = |id, busy| Button { id: Some(id), busy: Some(busy), into: Some("outcome"), ..Button::default() };
    let actions = html! {
        @if let Some(entry) = entry {
            (slow("test", "Starting…").to(&at("/server/test"), "Test"))
            (slow("refresh", "Starting…").to(&at("/server/refresh"), "Refresh"))
            @if server.fields.contains_key("url") { (slow("login", "Asking…").to(&at("/server/login"), "Log in")) }
            a.button.primary href=(url("/generate", &[("skill", entry.name())])) { "Generate a skill" }
        } @else if server.is_off() {
            (Button { class: "primary", ..Button::default() }.to(&url("/server/enable", &[("name", key), ("on", "on")]), "Enable"))
        }
    };
    let lead = html! {
        div #standing .standing data-live="2" {
            (servers::standing(request, &server, &servers::running(request)?))
            @if status.servers.iter().any(|running| running.name == *key) { (widgets::button(&at("/server/stop"), "Stop")) }
            code.line { (shorten(&runs(&server.fields), 300)) }
        }
    };
    let tab = |name: &str, id: &str| (name.to_owned(), url("/server", &[("name", key), ("tab", id)]), id == open);
    let body = html! {
        (widgets::heading(Some(("Servers", "/servers")), key, &lead, &actions))
        div #condition data-live="2" {
            @match servers::failure(request, key) {
                Some(skillway::Error::LoginNeeded { .. }) => (widgets::callout(Tone::Warn, "It needs a login, or one with more rights.")),
                Some(failure) => (widgets::callout(Tone::Bad, &format!("Its last start failed. {failure}"))),
                None => {},
            }
            @if let Some(reason) = servers::failure_in_agent(request, key) {
                (widgets::callout(Tone::Bad, &format!("An agent's last start of it failed: {reason}. Restart the agent to try again.")))
            }
            (widgets::problems(servers::problems(request, key).filter(|problem| problem.code != "tool-withheld")))
            @if let Some(own) = request.config.server(key) { (changed_tools::card(own, "Changed tools")) }
        }
        div #outcome {}
        (widgets::tabs([tab("Tools", ""), tab("Settings", "settings"), tab("Sandbox and secrets", "guards"), tab("Standard error", "stderr")]))
        @match (open, entry) {
            ("settings", _) if server.is_wrapped => (wrapped_settings(request, &server)),
            ("settings", _) if server.package.is_some() => (package_settings(&server)),
            ("settings", _) => (settings(request, &server, entry)),
            ("guards", _) => (guards::cards(request, &server)),
            ("stderr", _) => div #stderr data-live="2" { (stderr(request, key)) },
            (_, Some(entry)) if entry.is_indexed() => (tools(&server, entry)),
            (_, Some(_)) => (widgets::empty("Its tools are not known yet", "Refresh starts the server once, and keeps the list.", &html! {})),
            _ if server.is_off() => (widgets::empty("This server is off", "No agent sees it. Its settings are kept.", &html! {})),
            _ => (widgets::empty("This server has a fault", "Mend it under Settings.", &html! {})),
        }
    };
    Ok(Section::Servers.page(key, body))
}

pub(super) fn marks(tool: &Tool) -> Markup {
    let hints = tool.annotations.as_ref();
    html! {
        @if hints.is_some_and(|hints| hints.read_only_hint == Some(true)) { " " (badge(Tone::Plain, "read-only")) }
        @else if hints.is_some_and(|hints| hints.destructive_hint == Some(true)) { " " (badge(Tone::Warn, "destructive")) }
    }
}

fn tools(server: &ConfigEntry, entry: &Entry) -> Markup {
    let row = |tool: &Tool| {
        let (name, query) = (&*tool.name, [("name", &*server.key), ("tool", &*tool.name)]);
        let is_on = entry.tools().iter().any(|own| own.name == name);
        let switch = |list: &str, label: &str, is_on: bool| {
            let action = url("/server/switch", &[query[0], query[1], ("list", list)]);
            html! { td.switch { (switch_to(&action, &format!("{label} {name}"), is_on, server.lock(list, &[name]).as_deref())) } }
        };
        html! {
            tr.off[!is_on] {
                (switch("deny", "Offer", is_on))
                td.wide { a.name href=(url("/server/tool", &query)) { (name) } (marks(tool)) small { (shorten(&summary(tool), 200)) }
                    @for lock in ["deny", "pin", "confirm"].iter().filter_map(|list| server.lock(list, &[name])) { small.lock { (lock) } }
                }
                (switch("pin", "Pin", server.matches("pin", &[name]) == Some(true)))
                (switch("confirm", "Ask before", server.matches("confirm", &[name]) == Some(true)))
            }
        }
    };
    html! {
        @if entry.unfiltered_tools().is_empty() { (widgets::empty("It has no tools", "Any skills that it publishes are under Skills.", &html! {})) } @else {
            div.toolbar {
                (widgets::filter("tools", "Filter the tools"))
                span.muted { "Open a tool to try it. A pinned one costs tokens on every turn, and no extra step." }
            }
            div #tools .card.flush data-live="3" { (widgets::table(&["On", "Tool", "Pin", "Ask first"], &html! { @for tool in entry.unfiltered_tools() { (row(tool)) } })) }
        }
    }
}

fn settings(request: &PageRequest, server: &ConfigEntry, entry: Option<&Arc<Entry>>) -> Markup {
    let at = |path: &str| named(path, &server.key);

    let upkeep = html! {
        div.actions {
            @if !server.is_off() { (widgets::button(&at("/server/enable"), "Disable")) }
            @if server.fields.contains_key("url") && entry.is_some() { (widgets::button(&at("/server/logout"), "Log out")) }
            (widgets::danger_button(&at("/server/remove"), "Remove"))
        }
    };
    let form = server_form::edit_form(request, server, entry.map(|entry| &**entry));
    html! { div.split { section.card { (form) } (card("Disable or remove", &upkeep)) } }
}

/// A wrapped server's command and secrets stay in its agents' files, so there is no form for them here.
fn wrapped_settings(request: &PageRequest, server: &ConfigEntry) -> Markup {
    let owners = request.config.server(&server.key).into_iter().flat_map(|server| &server.wrapped_in);
    let body = html! {
        p.muted { "Edit or remove it in the agent's own file. The switches under Tools hold for every agent." }
        ul.rows { @for (client, file) in owners { li { strong { (client.id()) } code { (request.short(file)) } } } }
    };
    card("This server is wrapped", &body)
}

/// The lock has the command of a package's server, so there is no form for it either.
fn package_settings(server: &ConfigEntry) -> Markup {
    let package = server.package.as_deref().unwrap_or_default();
    let body = html! {
        p.muted { "It changes with an update of " a href=(named("/package", package)) { (package) } ", and goes when that is removed." }
        @if !server.is_off() { (widgets::button(&named("/server/enable", &server.key), "Disable")) }
    };
    card("This server comes from a package", &body)
}

fn stderr(request: &PageRequest, key: &str) -> Markup {
    match request.config.server(key).map(|server| server.stderr()).filter(|log| !log.trim().is_empty()) {
        Some(log) => {
            html! { p.muted { "The end of what it last wrote, with known secrets masked." } (files::text(&log)) }
        }
        None => widgets::empty(
            "It has logged nothing",
            "What the server writes to standard error appears here as it runs.",
            &html! {},
        ),
    }
}

pub async fn enable(request: &PageRequest<'_>) -> Result<Acted> {
    let is_on = request.has("on");
    let server = request.entry("servers")?;
    let mut dependents = if is_on { Vec::new() } else { request.dependents(&server) };
    if server.is_wrapped && !is_on {
        dependents.push(
            "An agent wraps it, and keeps it: this only hides it from Skillway's own commands and pages.".to_owned(),
        );
    }
    if !dependents.is_empty() {
        request.ask(&format!("Disable `{}`? These depend on it:", server.key), &dependents)?;
    }
    let server =
        request.change("servers", |_| Ok(vec![("enabled", if is_on { Value::Null } else { false.into() })])).await?;
    daemon::give(request.invocation, &Order::StopServers(vec![server.key])).await?;
    Ok(Acted::reload(if is_on { "The server is on." } else { "The server is off." }))
}

pub async fn switch(request: &PageRequest<'_>) -> Result<Acted> {
    let tool = request.raw("tool").unwrap_or_default();
    let is_on = request.has("on");
    let edit = |server: &ConfigEntry| match request.get("list") {
        "deny" => server.switching_tool(&[tool], is_on),
        "pin" => Ok(vec![server.listing("pin", tool, is_on)]),
        _ => Ok(vec![server.listing("confirm", tool, is_on)]),
    };
    request.change("servers", edit).await.map(|_| Acted::Said(String::new()))
}

/// The catalog's entry for the server that the request names.
pub(super) fn usable<'a>(request: &'a PageRequest) -> Result<&'a Arc<Entry>> {
    let key = request.entry("servers")?.key;
    entry_of(request, &key).ok_or_else(|| Usage(format!("`{key}` is off, or its entry has a fault.")).into())
}

pub async fn test(request: &PageRequest<'_>) -> Result<Acted> {
    let entry = usable(request)?;
    let key = entry.server().unwrap_or_default();
    let is_running = request.status().await?.servers.iter().any(|running| running.name == key);
    let began = Instant::now();
    // A copy that is running shows nothing about the next start, and must not lose its state. So another one is started.
    let tools = if is_running {
        let copy = Upstream::new(request.config.named(key)?.upstream.clone(), request.invocation.environment.clone());
        copy.examine(|_| ()).await.map(|overview| overview.tools.len())
    } else {
        request.hub.refresh(entry.name()).await.map(|entry| entry.unfiltered_tools().len())
    };
    let tools = tools.map_err(|error| report_failure(request, key, &error));
    if tools.is_err() && is_running {
        request.note("Another copy of it is running. If it allows only one, stop that and test again.");
    }
    let seconds = began.elapsed().as_secs_f64();
    let said =
        tools.map(|tools| format!("It works: it started and listed {} in {seconds:.1} s.", count(tools, "tool")));
    Ok(Acted::Said(said.unwrap_or_default()))
}

fn report_failure(request: &PageRequest, key: &str, error: &skillway::Error) {
    match error {
        skillway::Error::LoginNeeded { .. } => request.warn(&format!("`{key}` needs a login.")),
        // The server's page has the cause.
        _ if servers::failure(request, key).is_some() => request.say(Level::Error, &format!("`{key}` did not start.")),
        _ => request.say(Level::Error, &error.to_string()),
    }
}

pub async fn refresh(request: &PageRequest<'_>) -> Result<Acted> {
    let entry = usable(request)?;
    let listed = request.hub.refresh(entry.name()).await;
    let listed = listed.map_err(|error| report_failure(request, entry.server().unwrap_or_default(), &error));
    let said = listed.map(|entry| format!("It lists {}.", count(entry.unfiltered_tools().len(), "tool")));
    Ok(Acted::reload(said.unwrap_or_default()))
}

pub async fn stop(request: &PageRequest<'_>) -> Result<Acted> {
    let key = request.get("name").to_owned();
    daemon::give(request.invocation, &Order::StopServers(vec![key.clone()])).await?;
    Ok(Acted::Said(format!("Stopped `{key}`.")))
}

pub async fn remove(request: &PageRequest<'_>) -> Result<Acted> {
    let server = request.entry("servers")?;

    if let Some(package) = &server.package {
        bail!(Usage(format!(
            "`{}` belongs to the package `{package}`; disable it, or remove that package.",
            server.key
        )));
    }
    request
        .remove("servers", &server, &format!("Remove `{}` from the config, with its approvals?", server.key))
        .await?;
    Ok(Acted::go("/servers", format!("Removed `{}`.", server.key)))
}

pub async fn login(request: &PageRequest<'_>) -> Result<Acted> {
    let pending = Pending::begin(request.invocation, request.get("name")).await?;
    let link = pending.url().to_owned();
    if !skillway_app::report::is_web(&link) {
        bail!("the server's login page is not on the web; tell whoever runs it");
    }
    let wait = url("/server/login/wait", &[("id", &request.dashboard.logins.put(pending))]);
    Ok(Acted::Part(html! {
        div.callout.plain.toolbar {
            a.button.primary href=(link) target="_blank" rel="noreferrer" { "Open the login page" }
            form.inline method="post" action=(wait) data-auto { p.working { "Waiting for you to log in there…" } }
        }
    }))
}

pub async fn await_login(request: &PageRequest<'_>) -> Result<Acted> {
    request.dashboard.logins.take(request.get("id"))?.finish(std::future::pending()).await?;
    Ok(Acted::Go { to: None, said: "Logged in.".to_owned(), then: Some("refresh") })
}

pub async fn logout(request: &PageRequest<'_>) -> Result<Acted> {
    let had_login = login::logout(request.invocation, request.get("name")).await?;
    if !had_login {
        request.note("There was no login.");
        return Ok(Acted::Said(String::new()));
    }
    // A connection that is open has the token in hand.
    daemon::give(request.invocation, &Order::StopServers(vec![request.get("name").to_owned()])).await?;
    Ok(Acted::Said("Logged out. The service may still list the grant.".to_owned()))
}
