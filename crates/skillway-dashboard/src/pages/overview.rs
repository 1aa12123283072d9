//! Overview: what each agent gains, what runs, and what needs attention.

use std::cmp::Reverse;
use std::time::Duration;

use anyhow::Result;
use maud::{Markup, html};
use skillway::Approval;
use skillway::format::Severity;
use skillway::internal::shorten;
use skillway_app::consent::tools;
use skillway_app::cost::{self, COUNTER};
use skillway_app::daemon::Status;
use skillway_app::health::{self, Finding};
use skillway_app::history::query::Filter;
use skillway_app::report::{count, grouped};
use skillway_app::setup::figures;

use super::{activity, gateway, importing, servers, setup, skills};
use crate::answer::Shown;
use crate::charts;
use crate::layout::Section;
use crate::request::PageRequest;
use crate::widgets::{self, Button, Tone, badge, card, named, prose, url};

/// Bars in sight, and items that need attention of one kind.
const IN_SIGHT: usize = 14;
const EACH_KIND: usize = 5;

pub async fn page(request: &PageRequest<'_>) -> Result<Shown> {
    let status = request.status().await?;
    let entries = request.catalog.entries();
    let servers = entries.iter().filter(|entry| entry.server().is_some()).count();
    let lead = html! { (count(servers, "MCP server")) " and " (grouped(entries.len() - servers)) @if entries.len() - servers == 1 { " other skill" } @else { " other skills" } "." };
    let is_new = servers == 0 && request.written("servers").is_empty();
    let body = html! {
        @if is_new {
            (widgets::heading(None, "Welcome to Skillway", &html! { "Your agents keep their tools, and a server starts only when it is called." }, &html! {}))
            (importing::first_server())
        } @else {
            (widgets::heading(None, "Overview", &lead, &html! { a.button.primary href="/servers/new" { "Add a server" } }))
        }
        div.split.even[is_new] {
            @if !is_new { (widgets::lazy("tokens", "/tokens", "Counting tokens…")) }
            @if is_new { (card("Needs attention", &widgets::lazy_and_live("attention", "/attention", "Looking…"))) (gateway::card(request, &status)?) } @else {
                div {
                    (card("Needs attention", &widgets::lazy_and_live("attention", "/attention", "Looking…")))
                    (card("Running", &html! { div #running data-live="2" { (running(request, &status)?) } }))
                    (gateway::card(request, &status)?)
                }
            }
        }
    };
    Ok(Section::Overview.page("Overview", body))
}

fn running(request: &PageRequest, status: &Status) -> Result<Markup> {
    let [wrapped, served] = servers::running_elsewhere(request, status)?;
    let elsewhere = wrapped
        .iter()
        .map(|server| (server, "wrapped"))
        .chain(served.iter().map(|server| (server, "in an agent's gateway")));
    let all_wrapped = request.config.wrapped_names.len().max(wrapped.len());
    Ok(html! {
        @if status.servers.is_empty() && wrapped.is_empty() && served.is_empty() { p.muted { "Skillway runs no server now. One starts at its first call." } }
        @if all_wrapped > 0 { p.muted { "Wrapped servers that agents are running: " (wrapped.len()) " of " (all_wrapped) "." } }
        ul.rows {
            @for server in &status.servers {
                li {
                    div { a href=(named("/server", &server.name)) { (server.name) } small { (server.doing()) @if let Some(pid) = server.pid { ", process " (pid) } } }
                    (widgets::button(&named("/server/stop", &server.name), "Stop"))
                }
            }
            @for ((name, copies), how) in elsewhere {
                li {
                    div {
                        @if request.config.server(name).is_some() { a href=(named("/server", name)) { (name) } } @else { (name) }
                        small { "Started by " (count(*copies, "agent")) }
                    }
                    (badge(Tone::Plain, how))
                }
            }
        }
    })
}

/// The gateway's `idle` tokens beside the `schemas` that it stands in for. Only some agents send those, so this
/// shows no saving: that is in each agent's own figures.
pub(super) fn totals(schemas: usize, idle: usize, unindexed: usize) -> Markup {
    let remark = match unindexed {
        0 => "tokens a turn, for an agent that sends them all".to_owned(),
        _ => format!("tokens a turn, without {} not yet indexed", count(unindexed, "server")),
    };
    widgets::figures(&[
        ("All schemas", grouped(schemas), &remark),
        ("The gateway", grouped(idle), "tokens a turn, in their place"),
    ])
}

pub async fn tokens(request: &PageRequest<'_>) -> Result<Shown> {
    let (idle, mut costs) = cost::measure(request.hub, |entry| entry.server().is_some() && entry.is_indexed()).await;
    costs.sort_by_key(|cost| Reverse(cost.direct));
    let most = costs.iter().flat_map(|cost| [cost.direct.unwrap_or_default(), cost.idle]).max().unwrap_or_default();
    let (first, rest) = costs.split_at(costs.len().min(IN_SIGHT));
    let chart = html! {
        (charts::costs_legend())
        (charts::costs(first, most))
        @if !rest.is_empty() { details #more-costs { summary { (count(rest.len(), "more server")) } (charts::costs(rest, most)) } }
        p.muted { "A server's bar is its line in the catalog and its pinned tools; the total also has Skillway's own tools. Activating a skill adds its instructions. Counted in " (COUNTER) "." }
    };
    let agents = figures::current(request.invocation).await?;
    Ok(Shown::Part(match costs.is_empty() {
        true => widgets::empty(
            "No tools to count yet",
            "A server is counted once it is on and its tools are known.",
            &servers::index_button(request),
        ),
        false => {
            html! {
                @if !agents.is_empty() { (card("Tokens that each agent sends for its servers", &setup::figures(&agents, ["Direct", "Now"]))) }
                (totals(costs.iter().filter_map(|cost| cost.direct).sum(), idle, 0))
                (card("Tokens by server", &chart))
            }
        }
    }))
}

pub async fn attention(request: &PageRequest<'_>) -> Result<Shown> {
    let mut items: Vec<(Tone, String, String)> = Vec::new();
    // `rest` is the page that has those which do not fit.
    let mut add = |all: Vec<(Tone, String, String)>, rest: &str| {
        let more = all.get(EACH_KIND).map(|(tone, ..)| {
            (*tone, format!("And {} more like these", grouped(all.len() - EACH_KIND)), rest.to_owned())
        });
        items.extend(all.into_iter().take(EACH_KIND).chain(more));
    };
    let failed = request.config.servers.iter().map(|server| &server.upstream).filter_map(|server| {
        let (tone, what) = match server.last_failure() {
            Some(skillway::Error::LoginNeeded { .. }) => (Tone::Warn, "needs a login"),
            Some(_) => (Tone::Bad, "did not start"),
            None => {
                servers::failure_in_agent(request, &server.name).map(|_| (Tone::Bad, "did not start for an agent"))?
            }
        };
        Some((tone, format!("`{}` {what}", server.name), named("/server", &server.name)))
    });
    add(failed.collect(), "/servers");
    let faults = request
        .catalog
        .problems()
        .iter()
        .filter(|problem| !health::is_repair(problem) && problem.code != "tool-withheld");
    let faults = faults.map(|problem| {
        (widgets::tone_of(problem), shorten(&skills::problem_text(problem), 400), "/skills/problems".to_owned())
    });
    add(faults.collect(), "/skills/problems");
    let changed = tools::changed(&request.config).into_iter().map(|(server, changes)| {
        (
            Tone::Warn,
            format!("`{}` has {}", server.upstream.name, count(changes.len(), "changed tool")),
            "/review".to_owned(),
        )
    });
    add(changed.collect(), "/review");
    let checks = [
        (health::of_agents(request.invocation).await, "/agents"),
        (health::of_tokens(request.invocation, &request.config), "/access"),
    ];
    for (findings, page) in checks {
        let item = |finding: Finding| {
            let tone = if finding.severity? == Severity::Error { Tone::Bad } else { Tone::Warn };
            Some((tone, shorten(&finding.message, 400), page.to_owned()))
        };
        add(findings.into_iter().filter_map(item).collect(), page);
    }
    let hour = Filter { failed: true, since: Some(Duration::from_secs(3600)), ..Filter::default() };
    if let Some(failed) = activity::database(request)?
        .map(|database| hour.timings(&database))
        .transpose()?
        .filter(|failed| !failed.is_empty())
    {
        let address = url("/activity", &[("failed", "on"), ("since", "1h")]);
        add(vec![(Tone::Warn, format!("{} failed in the last hour", count(failed.len(), "call")), address)], "");
    }
    let changed = request
        .catalog
        .entries()
        .iter()
        .filter(|entry| entry.publication().is_some_and(|own| matches!(own.approval(), Approval::Withdrawn(_))));
    let changed = changed.map(|entry| {
        (Tone::Warn, format!("`{}` has changed since you approved it", entry.name()), named("/skill", entry.name()))
    });
    add(changed.collect(), "/review");
    let unindexed = servers::unindexed(request).len();
    Ok(Shown::Part(html! {
        @if items.is_empty() && unindexed == 0 { p.muted { "Nothing does." } }
        ul.rows {
            @for (tone, text, address) in &items { li class={"marked " (tone.class())} { a href=(address) { (prose(text)) } } }
            @if unindexed > 0 {
                li.marked.plain { span { "The tools of " (count(unindexed, "server")) " are not known yet" } (Button { busy: Some("Starting…"), ..Button::default() }.to("/servers/index", "Index")) }
            }
        }
    }))
}
