//! One workspace: its members and tools, what it costs, and how a client reaches it.

use std::sync::Arc;

use anyhow::{Result, bail};
use maud::{Markup, html};
use serde_json::{Value, json};
use skillway::internal::{shorten, summary};
use skillway::{Entry, Hub, Workspace};
use skillway_app::cost;
use skillway_app::gateway::{DEFAULT_ADDRESS, client_config};
use skillway_app::report::count;
use skillway_config::Usage;

use super::{overview, server, skills};
use crate::answer::{Acted, Shown};
use crate::entries::ConfigEntry;
use crate::layout::Section;
use crate::request::PageRequest;
use crate::widgets::{self, Button, Tone, card, copyable, named, setting, switch as switch_to, url};

/// The hub of the workspace `name`.
pub(super) fn hub(request: &PageRequest, name: &str) -> Result<Hub> {
    let workspace = request.config.workspace(name)?;
    request.hub.within_named(&workspace.name).ok_or_else(|| Usage(format!("there is no workspace `{name}`")).into())
}

fn action(key: &str, more: &[(&str, &str)]) -> String {
    url("/workspace/switch", &[&[("name", key)], more].concat())
}

pub(super) fn aggregate_switch(workspace: &Workspace) -> Markup {
    let hint = "Generate one skill for all its servers, in place of one for each.";
    setting(&action(&workspace.name, &[("flag", "aggregate")]), "Aggregate", hint, workspace.aggregate)
}

pub async fn page(request: &PageRequest<'_>) -> Result<Shown> {
    let written = request.entry("workspaces")?;
    let key = &written.key;
    let question = format!("Delete the workspace {}?", written.key);
    let delete = Button { class: "danger", confirm: Some(&question), ..Button::default() }
        .to(&named("/workspace/remove", key), "Delete");
    let heading = |lead, actions| widgets::heading(Some(("Workspaces", "/workspaces")), key, &lead, &actions);
    let workspace = match request.config.workspace(key) {
        Ok(workspace) => workspace,
        Err(fault) => {
            return Ok(Section::Workspaces
                .page(key, html! { (heading(html! {}, delete)) (widgets::callout(Tone::Bad, &fault.to_string())) }));
        }
    };
    let inside = hub(request, key)?.catalog().await;
    let has_all = written.list("include").is_none_or(|names| names.iter().any(|name| name == "*"));
    let options = html! {
        (setting(&action(key, &[("flag", "all")]), "Every skill", "All are members, also those that you add later.", has_all))
        (setting(&action(key, &[("flag", "read_only")]), "Read-only", "Only tools that their server marks read-only.", workspace.read_only))
        (aggregate_switch(workspace))
    };
    let description = html! {
        form method="post" action=(url("/workspace/describe", &[("name", key), ("seen", &request.seen(&written, &["description"]))])) {
            (widgets::field("Description", "That of the aggregate skill.", &widgets::area("description", &written.text("description"), "Use when…", 2)))
            button { "Save the description" }
        }
    };
    let (servers, mut others): (Vec<&Arc<Entry>>, _) =
        skills::matching(request, request.get("q")).await.into_iter().partition(|entry| entry.server().is_some());
    others.sort_by_key(|entry| inside.get(entry.name()).is_none() && !request.has("q"));
    let (others, pager) = request.paged(&others);
    let is_known = |name: &str| request.catalog.get(name).is_some() || request.config.server(name).is_some();
    let list = |entries: &[&Arc<Entry>]| html! { ul.members { @for entry in entries { (member(&written, workspace, entry, inside.get(entry.name()), has_all)) } } };
    let body = html! {
        (heading(html! { div #roll .line data-live { (count(inside.entries().len(), "member")) @for (at, entry) in inside.entries().iter().take(30).enumerate() { @if at == 0 { ": " } @else { ", " } (entry.name()) } } }, html! { (delete) a.button.primary href=(url("/generate", &[("workspace", &workspace.name)])) { "Generate skills" } }))
        (widgets::lazy("tokens", &named("/workspace/tokens", key), "Counting tokens…"))
        div.split {
            section.card {
                h2 { "Members and tools" }
                form data-search role="search" { input type="hidden" name="name" value=(key); input type="search" name="q" value=(request.get("q")) aria-label="Search for members" placeholder="Search for members"; }
                div #members data-live {
                    @for name in workspace.include.iter().flatten().filter(|name| !name.contains(['*', '?']) && !is_known(name)) {
                        (setting(&action(key, &[("drop", name)]), name, "It is a member, but it is off or gone.", true))
                    }
                    (widgets::problems(inside.problems().iter().filter(|problem| problem.code == "config-workspace-unknown" && !problem.is_about(&format!("workspaces.{}.include", workspace.name)))))
                    @if !servers.is_empty() { h3 { "Servers" } (list(&servers)) }
                    @if !others.is_empty() { h3 { "Skills" } (list(others)) (pager) }
                    @if servers.is_empty() && others.is_empty() { p.muted { "There is no such server or skill." } }
                }
            }
            div { (card("Settings", &html! { div #options data-live { (options) } (description) })) (card("Connect", &connect(request, workspace).await?)) }
        }
    };
    Ok(Section::Workspaces.page(key, body))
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
            @if let Some(inside) = inside.filter(|_| !entry.tools().is_empty()) {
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
    let gateway = status.gateway.clone();
    let root = gateway.clone().unwrap_or_else(|| format!("http://{DEFAULT_ADDRESS}"));
    let endpoint = format!("{root}/workspaces/{}/mcp", workspace.name);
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
        @if gateway.is_none() { p.muted { "It answers once you " a href="/" { "start the gateway" } "." } }
        (copyable("A client that connects by URL", &format!("{:#}", client_config(&endpoint, status.gateway_token.as_deref()))))
        details { summary { "Without the gateway" } (copyable("A client that starts Skillway", &format!("{started:#}"))) }
    })
}

pub async fn tokens(request: &PageRequest<'_>) -> Result<Shown> {
    let (idle, costs) = cost::measure(&hub(request, request.get("name"))?, |entry| entry.server().is_some()).await;
    let unknown = costs.iter().filter(|cost| cost.direct.is_none()).count();
    Ok(Shown::Part(html! {
        (overview::totals(costs.iter().filter_map(|cost| cost.direct).sum(), idle))
        @if unknown > 0 { (widgets::callout(Tone::Warn, &format!("The tools of {} are not known yet, and not counted.", count(unknown, "server")))) }
    }))
}

pub async fn switch(request: &PageRequest<'_>) -> Result<Acted> {
    let is_on = request.has("on");
    let flag = if is_on { true.into() } else { Value::Null };
    let edit = |written: &ConfigEntry| match request.get("flag") {
        "aggregate" => Ok(vec![("aggregate", flag)]),
        "read_only" => Ok(vec![("read_only", flag)]),
        "all" => Ok(vec![written.listing("include", "*", is_on)]),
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
        request.still(entry, &["description"]).map(|()| vec![("description", request.given("description").into())])
    };
    request.change("workspaces", edit).await.map(|_| Acted::reload("Saved the description."))
}

pub async fn remove(request: &PageRequest<'_>) -> Result<Acted> {
    Ok(Acted::go("/workspaces", format!("Deleted `{}`.", request.delete("workspaces").await?)))
}
