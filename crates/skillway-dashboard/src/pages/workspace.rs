//! One workspace: its members and tools, what it costs, and how a client reaches it.

use std::sync::Arc;

use anyhow::{Result, bail};
use maud::{Markup, html};
use serde_json::{Value, json};
use skillway::format::Problem;
use skillway::internal::{shorten, summary};
use skillway::{Entry, Hub, Workspace};
use skillway_app::cost;
use skillway_app::editing::dependents;
use skillway_app::gateway::has_authentication;
use skillway_app::report::count;
use skillway_config::Usage;
use skillway_config::workspace::says_nothing;
use wildmatch::WildMatch;

use super::{gateway, overview, server, skills};
use crate::answer::{Acted, Shown};
use crate::entries::ConfigEntry;
use crate::layout::Section;
use crate::request::PageRequest;
use crate::widgets::{self, Button, Tone, card, copyable, named, setting, switch as switch_to, url};

const AGGREGATE_HINT: &str = "Generate one skill for all its servers, in place of one for each.";

/// The hub of the workspace `name`.
pub(super) fn hub(request: &PageRequest, name: &str) -> Result<Hub> {
    let workspace = request.config.workspace(name)?;
    request.hub.within_named(&workspace.name).ok_or_else(|| Usage(format!("there is no workspace `{name}`")).into())
}

fn action(key: &str, more: &[(&str, &str)]) -> String {
    url("/workspace/switch", &[&[("name", key)], more].concat())
}

pub async fn page(request: &PageRequest<'_>) -> Result<Shown> {
    let written = request.entry("workspaces")?;
    let key = &written.key;
    let delete = widgets::danger_button(&named("/workspace/remove", key), "Delete");
    let heading = |lead, actions| widgets::heading(Some(("Workspaces", "/workspaces")), key, &lead, &actions);
    let workspace = match request.config.workspace(key) {
        Ok(workspace) => workspace,
        Err(fault) => {
            return Ok(Section::Workspaces
                .page(key, html! { (heading(html! {}, delete)) (widgets::callout(Tone::Bad, &fault.to_string())) }));
        }
    };
    // Once there are tokens, the gateway is stricter than the config reads. The page shows what its clients get.
    let has_tokens = has_authentication(request.invocation, &request.config)?;
    let inside = match has_tokens {
        true => request.hub.within(request.config.for_others(workspace).0).catalog().await,
        false => hub(request, key)?.catalog().await,
    };
    let strays = if has_tokens { request.config.stray_denials(workspace) } else { Vec::new() };
    let has_all = written.list("include").is_none_or(|names| names.iter().any(|name| name == "*"));
    let options = html! {
        (setting(&action(key, &[("flag", "all")]), "Every skill", "All are members, also those that you add later.", has_all))
        (setting(&action(key, &[("flag", "read_only")]), "Read-only", "Only tools that their server marks read-only.", workspace.read_only))
        (setting(&action(key, &[("flag", "aggregate")]), "Aggregate", AGGREGATE_HINT, workspace.aggregate))
    };
    let description = html! {
        form method="post" action=(url("/workspace/describe", &[("name", key), ("seen", &request.seen(&written, &["description"]))])) {
            (widgets::field("Description", "That of the aggregate skill.", &widgets::area("description", &written.text("description"), "Use when…", 2)))
            button { "Save the description" }
        }
    };
    let (servers, others): (Vec<&Arc<Entry>>, _) =
        skills::matching(request, request.get("q")).await.into_iter().partition(|entry| entry.server().is_some());

    let (others, pager) = request.paged(&others);
    let is_about_a_tool = |problem: &&Problem| {
        problem.code == "config-workspace-unknown"
            && !problem.is_about(&format!("workspaces.{}.include", workspace.name))
            && strays.is_empty()
    };
    let is_known = |name: &str| request.catalog.get(name).is_some() || request.config.server(name).is_some();
    let list = |entries: &[&Arc<Entry>]| html! { ul.members { @for entry in entries { (member(&written, workspace, entry, inside.get(entry.name()), has_all, &strays)) } } };
    let body = html! {
        (heading(html! { div #roll .line data-live { (count(inside.entries().len(), "member")) @for (at, entry) in inside.entries().iter().take(30).enumerate() { @if at == 0 { ": " } @else { ", " } a href=(url("/workspace", &[("name", key), ("q", entry.name())])) { (entry.name()) } } } }, html! { (delete) a.button.primary href=(url("/generate", &[("workspace", &workspace.name)])) { "Generate skills" } }))
        (widgets::lazy("tokens", &named("/workspace/tokens", key), "Counting tokens…"))
        div.split {
            section.card {
                h2 { "Members and tools" }
                form data-search role="search" { input type="hidden" name="name" value=(key); input type="search" name="q" value=(request.get("q")) aria-label="Search for members" placeholder="Search for members"; }
                div #members data-live="3" {

                    @if !servers.is_empty() { h3 { "Servers" } (list(&servers)) }
                    @if !others.is_empty() { h3 { "Skills" } (list(others)) (pager) }
                    @if servers.is_empty() && others.is_empty() { p.muted { "There is no such server or skill." } }
                    // What may come and go with a switch stands below the switches, so that none of them moves.
                    @for name in workspace.include.iter().flatten().filter(|name| !name.contains(['*', '?']) && !is_known(name)) {
                        (setting(&action(key, &[("drop", name)]), name, "It is a member, but it is off or gone.", true))
                    }
                    (leftovers(key, &strays))
                    @if has_tokens && says_nothing(workspace) { (widgets::callout(Tone::Warn, "It names no members, so a client with a token gets none.")) }
                    (widgets::problems(inside.problems().iter().filter(is_about_a_tool)))
                }
            }
            div { (card("Settings", &html! { div #options data-live { (options) } (description) })) (card("Connect", &html! { div #connect data-live="3" { (connect(request, workspace).await?) } })) }
        }
    };
    Ok(Section::Workspaces.page(key, body))
}

/// Each of the `strays` under `deny`, with what it does and a button that takes it out.
fn leftovers(key: &str, strays: &[(&str, &str)]) -> Markup {
    html! {
        @for (pattern, tool) in strays {
            div.callout.warn.toolbar {
                span { (widgets::prose(&format!("The rule `{pattern}` names no server, so a client with a token gets `{tool}` from none."))) }
                (widgets::button(&action(key, &[("lift", pattern)]), "Remove the rule"))
            }
        }
    }
}

/// Each name by which a workspace may mean `tool` of `entry`.
fn full_names(entry: &Entry, tool: &str) -> Vec<String> {
    // The server's own name comes first, since it stays valid when a guidance skill is removed.
    let names = entry.names().last().into_iter().chain(entry.aliases());
    names.map(|skill| format!("{skill}.{tool}")).collect()
}

fn member(
    written: &ConfigEntry,
    workspace: &Workspace,
    entry: &Entry,
    inside: Option<&Arc<Entry>>,
    has_all: bool,
    strays: &[(&str, &str)],
) -> Markup {
    let key = &written.key;
    let name = entry.name();
    let lock =
        if has_all { Some("Every skill is a member".to_owned()) } else { written.lock("include", &entry.aliases()) };
    let tool = |inside: &Entry, tool: &skillway::Tool| {
        let is_on = inside.tools().iter().any(|own| own.name == tool.name);
        let names = full_names(entry, &tool.name);
        let is_barred =
            workspace.read_only && tool.annotations.as_ref().is_none_or(|hints| hints.read_only_hint != Some(true));
        let lock = written.lock("deny", &names.iter().map(String::as_str).collect::<Vec<_>>());
        let stray = strays.iter().find(|(_, denied)| WildMatch::new(denied).matches(&tool.name));
        let lock = lock.or(stray.map(|(pattern, _)| format!("Off for clients with a token, by the rule {pattern}")));
        let lock = if is_barred { Some("The workspace is read-only") } else { lock.as_deref() };
        html! {
            label.choice.off[!is_on] {
                (switch_to(&action(key, &[("skill", name), ("tool", &tool.name)]), &format!("Offer {}", names[0]), is_on, lock))
                span { code { (tool.name) } (server::marks(tool)) small.line { (shorten(&summary(tool), 160)) } @if let Some(lock) = lock { small.lock { (lock) } } }
            }
        }
    };
    html! {
        li {
            label.choice {
                (switch_to(&action(key, &[("skill", name)]), &format!("Include {name}"), inside.is_some(), lock.as_deref()))
                span { strong { (name) } small.line { (skills::line(entry)) } @if let Some(lock) = lock.as_ref().filter(|_| !has_all) { small.lock { (lock) } } }
            }
            // Each server has one line here, member or not, so that a switch moves no row.
            @if !entry.is_indexed() {
                div.below { (Button { class: "quiet", busy: Some("Starting…"), ..Button::default() }.to(&named("/server/refresh", name), "Index its tools")) }
            } @else if inside.is_none() && !entry.tools().is_empty() {
                div.below { (count(entry.tools().len(), "tool")) }
            } @else if let Some(inside) = inside.filter(|_| !entry.tools().is_empty()) {
                details id={"tools of " (name)} {
                    summary { (inside.tools().len()) " of " (count(entry.tools().len(), "tool")) span.hidden { " of " (name) } }
                    @for own in entry.tools() { (tool(inside, own)) }
                }
            }
        }
    }
}

async fn connect(request: &PageRequest<'_>, workspace: &Workspace) -> Result<Markup> {
    let status = request.status().await?;
    let endpoint = gateway::endpoint(&status, Some(&workspace.name));
    let mut words = vec!["serve".to_owned(), "--workspace".to_owned(), workspace.name.clone()];
    words.extend(
        request
            .invocation
            .named_config
            .iter()
            .flat_map(|file| ["--config".to_owned(), file.to_string_lossy().into_owned()]),
    );
    let started = json!({"mcpServers": {"skillway": {"command": "skillway", "args": words}}});
    Ok(html! {
        (copyable("Endpoint", &endpoint))
        @if status.gateway.is_none() { p.muted { "It answers once you " a href="/" { "start the gateway" } "." } }
        (gateway::config_for(request, &status, "A client that connects by URL", &endpoint)?)
        details #without-gateway { summary { "Without the gateway" } (copyable("A client that starts Skillway", &format!("{started:#}"))) }
    })
}

pub async fn tokens(request: &PageRequest<'_>) -> Result<Shown> {
    let (idle, costs) = cost::measure(&hub(request, request.get("name"))?, |entry| entry.server().is_some()).await;
    let unknown = costs.iter().filter(|cost| cost.direct.is_none()).count();
    Ok(Shown::Part(overview::totals(costs.iter().filter_map(|cost| cost.direct).sum(), idle, unknown)))
}

pub async fn switch(request: &PageRequest<'_>) -> Result<Acted> {
    let is_on = request.has("on");
    let flag = if is_on { true.into() } else { Value::Null };
    let edit = |written: &ConfigEntry| match request.get("flag") {
        "aggregate" => Ok(vec![("aggregate", flag)]),
        "read_only" => Ok(vec![("read_only", flag)]),
        "all" => Ok(vec![written.listing("include", "*", is_on)]),
        "" if let Some(pattern) = request.raw("lift") => Ok(vec![written.without("deny", &[pattern])]),
        "" if let Some(name) = request.given("drop") => Ok(vec![written.listing("include", name, is_on)]),
        "" => {
            let entry = request.catalog.resolve(request.get("skill"))?;
            match request.raw("tool") {
                Some(tool) => written
                    .switching_tool(&full_names(entry, tool).iter().map(String::as_str).collect::<Vec<_>>(), is_on),
                None if is_on => Ok(vec![written.listing("include", entry.name(), true)]),
                None => Ok(vec![written.without("include", &entry.aliases())]),
            }
        }
        other => bail!(Usage(format!("a workspace has no switch `{other}`"))),
    };
    request.change("workspaces", edit).await.map(|_| Acted::Said(String::new()))
}

pub async fn describe(request: &PageRequest<'_>) -> Result<Acted> {
    let edit = |entry: &ConfigEntry| {
        request.still(entry, &["description"])?;
        let is_edited = !request.get("description").lines().eq(entry.text("description").trim().lines());
        Ok(Vec::from_iter(is_edited.then(|| ("description", request.given("description").into()))))
    };
    request.change("workspaces", edit).await.map(|_| Acted::reload("Saved the description."))
}

pub async fn remove(request: &PageRequest<'_>) -> Result<Acted> {
    let workspace = request.entry("workspaces")?;
    let dependents = dependents::of_workspace(request.invocation, &request.config, &workspace.key);
    request.ask(&format!("Delete the workspace `{}`? Its endpoint stops answering.", workspace.key), &dependents)?;
    request.delete("workspaces", &workspace).await?;
    Ok(Acted::go("/workspaces", format!("Deleted `{}`.", workspace.key)))
}
