//! Setup and its undoing, each with its plan shown first.

use anyhow::{Result, bail};
use clap::ValueEnum;
use maud::{Markup, html};
use serde_json::json;
use skillway::format::Digest;
use skillway_app::editing::import;
use skillway_app::report::Reporter;
use skillway_app::setup::figures::AgentFigures;
use skillway_app::setup::{Options, Part, Placement, Plan, Via, explain, journal};
use skillway_config::Usage;

use super::importing;
use crate::answer::Acted;
use crate::request::PageRequest;
use crate::widgets::{self, Button, Tone, badge, callout, field, prose, table, url};

const NAMED: &str = "Setup works on your own config, and this dashboard was started with `--config`.";

pub(super) fn card(request: &PageRequest) -> Markup {
    let ways = [
        ("", "Whichever suits the agent"),
        ("wrap", "Its own entries, started on demand"),
        ("mcp", "One entry that starts the gateway"),
        ("skills", "A generated skill for each server"),
    ];
    let body = html! {
        @if request.invocation.named_config.is_some() { (callout(Tone::Plain, NAMED)) } @else {
            p.muted { "Has each agent's MCP servers start only when they are called, and puts them behind the gateway where that saves tokens. To make the plan, it starts each server once." }
            form #setup method="post" action="/setup/plan" data-into="plan" {
                details {
                    summary { "Options" }
                    div.row {
                        (field("Leave these servers where they are", "", &widgets::input("keep", "", "browser, database")))
                        (field("An agent gets", "", &widgets::select("via", "", &ways)))
                    }
                    (widgets::tick("project", "on", &format!("Also include the servers that came with the project {}", request.short(&request.invocation.here)), false))
                }
                div.actions {
                    button.primary data-busy="Trying each server…" { "Show the plan" }
                    button formaction="/setup/undo" { "Undo setup…" }
                }
            }
            div #plan {}
        }
    };
    widgets::card("Setup", &body)
}

fn refuse_if_named(request: &PageRequest) -> Result<()> {
    if request.invocation.named_config.is_some() {
        bail!(Usage(NAMED.to_owned()));
    }
    Ok(())
}

fn server(part: &Part, server: &Placement) -> Markup {
    let (tone, label) = match explain::verb(server) {
        "wrap" => (Tone::Good, "Wrapped"),
        "move" => (Tone::Good, "Moves"),
        "back" => (Tone::Plain, "Direct again"),
        _ => (Tone::Plain, "Stays"),
    };
    html! {
        li {
            div {
                strong { (server.found.name) }
                small { (prose(&explain::summary(server))) }
                @for (rule, _, reason) in explain::rules(part, server) {
                    @match reason {
                        None => small { code { (rule.written) } " still holds" },
                        Some(reason) => (callout(Tone::Warn, &format!("`{}` stops matching: {reason}", rule.written))),
                    }
                }
                @for note in explain::notes(part, server) { small { (prose(&note)) } }
            }
            (badge(tone, label))
        }
    }
}

/// The tokens that each agent sends under these two headings, and what else it gains.
pub(super) fn figures(figures: &[AgentFigures], [first, second]: [&str; 2]) -> Markup {
    let rows = html! {
        @for figures in figures {
            @let [before, after] = explain::token_cells(figures);
            tr { td.wide { (figures.client.id()) small { (explain::gain(figures)) } } td.number { (before) } td.number { (after) } }
        }
    };
    table(&["Agent", &format!("{first}#"), &format!("{second}#")], &rows)
}

pub async fn plan(request: &PageRequest<'_>) -> Result<Acted> {
    refuse_if_named(request)?;
    let keep = request.list("keep");
    let inputs = inputs(request)?;
    let via = Via::from_str(request.get("via"), false).unwrap_or_default();
    let options =
        Options { files: Vec::new(), clients: Vec::new(), keep, via, yes: request.has("project"), dry_run: false };
    let plan = Plan::make(request.invocation, &options, request).await?;
    let written: Vec<_> = plan
        .changed_files()?
        .into_iter()
        .chain(plan.installs.iter().map(|(_, folder)| folder.clone()))
        .chain(plan.uninstalls.clone())
        .collect();
    let shown = html! {
        @for part in plan.parts.iter().filter(explain::is_shown) {
            h3 { (part.section.client.id()) " " span.muted { (request.short(&part.section.location.path)) } }
            ul.rows {
                @for own in &part.servers { (server(part, own)) }
                @if let Some((verb, text)) = explain::entry_change(part) {
                    li { div { small { (prose(&text)) } } (badge(Tone::Good, match verb { "add" => "Added", "mend" => "Mended", _ => "Removed" })) }
                }
                @for remark in explain::remarks(part) { li { small { (prose(&remark)) } } }
            }
        }
        (widgets::problems(&plan.problems))
        @if !plan.figures.is_empty() { h3 { "Tokens for its servers in every request" } (figures(&plan.figures, ["Before", "After"])) }
        @if let Some(text) = explain::caution(&plan) { (callout(Tone::Plain, &text)) }
        @if written.is_empty() { (callout(Tone::Plain, if plan.parts.is_empty() { "No agent's config was found." } else { "There is nothing to change." })) } @else {
            h3 { "To be changed" }
            ul.rows { @for path in &written { li { code { (request.short(path)) } } } }
        }
    };
    let run = (!written.is_empty()).then(|| url("/setup/run", &[("id", &request.dashboard.plans.put((plan, inputs)))]));
    Ok(Acted::Part(
        html! { (shown) @if let Some(run) = run { (Button { class: "primary", with: Some("setup"), into: Some("plan"), ..Button::default() }.to(&run, "Carry out this plan")) } },
    ))
}

/// The seal of all that a plan is made from: the options, our configs, and the agents' servers.
fn inputs(request: &PageRequest) -> Result<String> {
    let (files, _) = import::read(request.invocation, &[], |_| None)?;
    let configs = [Some(request.invocation.config_file()?), request.invocation.project_file()];
    let configs = configs.map(|file| Some(Digest::of(std::fs::read(file?).ok()?).hex()));
    let options = ["keep", "via", "project"].map(|name| request.get(name));
    Ok(request.seal(json!([options, configs, importing::seal_of_servers(request, &files)])))
}

/// Carries out the plan that was shown or, if that is out of date, shows a new one.
pub async fn run(request: &PageRequest<'_>) -> Result<Acted> {
    let (shown, made_from) = request.dashboard.plans.take(request.get("id"))?;
    if made_from != inputs(request)? {
        request.warn(
            "The options or a config changed after that plan was made, so nothing was done. This is the new plan.",
        );
        return plan(request).await;
    }
    shown.carry_out(request.invocation, request)?;
    request.dashboard.live.expect_change().await;
    Ok(Acted::reload("Setup is done. Restart your agents."))
}

/// Shows what it would do or, if that is what was `seen`, does it.
pub fn undo(request: &PageRequest<'_>) -> Result<Acted> {
    refuse_if_named(request)?;
    let mut report = Vec::new();
    let mut outcome = journal::undo(request.invocation, true, &mut report);
    let seen = request.seal(json!(report));
    let is_real = outcome.is_ok() && request.get("seen") == seen;
    if is_real {
        report.clear();
        outcome = journal::undo(request.invocation, false, &mut report);
    } else if request.has("seen") {
        request.warn("A file changed after that list was made, so nothing was undone.");
    }
    Ok(Acted::Part(html! {
        @if !report.is_empty() { h3 { @if is_real { "Undone" } @else { "Undoing would leave these" } } }
        ul.rows {
            @for undone in &report {
                li { div { code { (request.short(&undone.path)) } @if let Some(kept) = &undone.kept { small { (prose(kept)) } } } (badge(Tone::Plain, undone.outcome)) }
            }
        }
        @match outcome {
            Err(error) => (callout(Tone::Bad, &format!("Undoing stopped; try again once this is mended: {error:#}"))),
            Ok(()) if report.is_empty() => (callout(Tone::Plain, "There is nothing to undo.")),
            Ok(()) if is_real => (callout(Tone::Good, "Setup is undone. Restart your agents.")),
            Ok(()) => (Button { class: "primary", into: Some("plan"), ..Button::default() }.to(&url("/setup/undo", &[("seen", &seen)]), "Undo it")),
        }
    }))
}
