//! Generate: preview a skill's or a workspace's files, then export or install them.

use anyhow::Result;
use maud::{Markup, html};
use serde_json::json;
use skillway::Hub;
use skillway::format::SKILL_MD;
use skillway_app::install::{Batch, Generated, InstallReport, Style, with_aggregate};
use skillway_app::report::{Reporter, count};
use skillway_config::Invocation;

use super::workspace;
use crate::answer::{Acted, Shown, invalid};
use crate::files;
use crate::layout::Section;
use crate::request::PageRequest;
use crate::widgets::{self, Tone, badge, card, field, input, named, tick, url};

/// Skills in one preview.
const PREVIEWED: usize = 25;

pub fn page(request: &PageRequest<'_>) -> Result<Shown> {
    let workspace = request.given("workspace").map(|name| request.config.workspace(name)).transpose()?;
    let (subject, name, section, above) = match workspace {
        Some(workspace) => ("workspace", &*workspace.name, Section::Workspaces, named("/workspace", &workspace.name)),
        None => match request.catalog.resolve(request.get("skill"))? {
            entry if entry.server().is_some() => {
                ("skill", entry.name(), Section::Servers, named("/server", entry.name()))
            }
            entry => ("skill", entry.name(), Section::Skills, named("/skill", entry.name())),
        },
    };
    let action = |path: &str| url(path, &[(subject, name)]);
    let options = html! {

        form #options method="post" action=(action("/generate/preview")) data-into="preview" data-auto="always" {
            @if let Some(workspace) = workspace {
                (tick("aggregate", "on", "Aggregate: one skill for all its servers", workspace.aggregate))
            }
            (tick("full_docs", "on", "Document every tool whole", false))
            details {
                summary { "More options" }
                (field("Endpoint", "The script then calls the Skillway at this URL, and needs no config.", &input("endpoint", "", "http://127.0.0.1:7433")))
                (field("Another name", "For a single skill.", &input("rename", "", "")))
            }
        }
    };
    let agents = request.invocation.agents(&request.config)?;
    let (found, others): (Vec<_>, Vec<_>) = agents.all.iter().partition(|agent| agent.is_detected);
    let install = html! {
        form method="post" action=(action("/generate/install")) data-with="options" data-into="installed" {
            fieldset.field {
                legend.label { "Agents" }
                div.choices { @for agent in &found { (tick("agent", &agent.id, &agent.id, found.len() == 1)) } }
                details open[found.is_empty()] {
                    summary { "Not found on this machine" }
                    div.choices { @for agent in others { (tick("agent", &agent.id, &agent.id, false)) } }
                }
            }
            (tick("project", "on", &format!("Only for the project {}", request.short(&request.invocation.here)), false))
            button.primary data-busy="Installing…" { "Install" }
        }
        div #installed {}
    };
    let export = html! {
        form.row method="post" action=(action("/generate/export")) data-with="options" data-into="exported" {
            (field("Folder", "", &input("folder", "", "~/skills")))
            button data-busy="Writing…" { "Export" }
        }
        div #exported {}
    };
    let title = format!("Generate from {name}");
    let body = html! {
        (widgets::heading(Some((name, &above)), &title, &html! { "Nothing is written until you install or export." }, &html! {}))
        div.split {
            div #preview { p.working { "Generating…" } }
            div { (card("Options", &options)) (card("Install", &install)) (card("Export", &export)) }
        }
    };
    Ok(section.page(title, body))
}

/// The context and the hub of the page's subject, and the skill if it is one.
fn subject(request: &PageRequest) -> Result<(Invocation, Hub, Vec<String>)> {
    let invocation =
        Invocation { workspace: request.given("workspace").map(str::to_owned), ..request.invocation.clone() };
    Ok(match &invocation.workspace {
        Some(name) => {
            (invocation.clone(), with_aggregate(workspace::hub(request, name)?, request.has("aggregate")), Vec::new())
        }
        None => (invocation, request.hub.clone(), vec![request.get("skill").to_owned()]),
    })
}

fn style(request: &PageRequest) -> Style {
    let given = |name| request.given(name).map(str::to_owned);
    Style { full_docs: request.has("full_docs"), endpoint: given("endpoint"), rename: given("rename") }
}

/// The seal of the options, and that of the files of each of `skills`.
fn seals(request: &PageRequest, skills: &[Generated]) -> (String, Vec<String>) {
    let options = request.seal(json!([style(request), request.has("aggregate")]));
    (options, skills.iter().map(|skill| request.seal(json!([skill.exported.name, skill.record.files]))).collect())
}

/// The skills to write; `None` if they are no longer those that the page shows for these options.
async fn as_previewed(request: &PageRequest<'_>) -> Result<Option<(Invocation, Batch)>> {
    let (invocation, hub, names) = subject(request)?;
    let batch = Batch::generate(&invocation, &hub, &names, &style(request), request).await?;
    let (options, skills) = seals(request, &batch.skills);
    let previewed = request.all("previewed");
    let is_whole = previewed.len() == skills.len() || request.has("is_partial");
    if request.get("previewed_options") == options && !(is_whole && previewed.iter().all(|seal| skills.contains(seal)))
    {
        request.warn(
            "The source changed after the preview was made, so nothing was written. The preview is now up to date.",
        );
        return Ok(None);
    }
    Ok(Some((invocation, batch)))
}

fn errors(errors: &[anyhow::Error]) -> Markup {
    html! { @for error in errors { (widgets::callout(Tone::Bad, &format!("{error:#}"))) } }
}

pub async fn preview(request: &PageRequest<'_>) -> Result<Acted> {
    let (invocation, hub, mut names) = subject(request)?;
    let mut rest = html! {};
    let all = if names.is_empty() { hub.exportable().await } else { Vec::new() };
    if all.len() > PREVIEWED {
        let from = request.get("from").parse().unwrap_or(0_usize).min(all.len() - 1);
        let to = (from + PREVIEWED).min(all.len());
        let place =
            |from: usize| url(request.path, &[("workspace", request.get("workspace")), ("from", &from.to_string())]);
        names = all[from..to].to_vec();
        rest = html! {
            nav.pager {
                span { "Skills " (from + 1) "–" (to) " of " (all.len()) }
                @for (label, from) in [("Previous", from.checked_sub(PREVIEWED)), ("Next", Some(to).filter(|to| *to < all.len()))] {
                    @if let Some(from) = from { form.inline method="post" action=(place(from)) data-with="options" data-into="preview" { button { (label) } } }
                }
            }
        };
    }
    let batch = Batch::generate(&invocation, &hub, &names, &style(request), request).await?;
    let (options, previewed) = seals(request, &batch.skills);
    Ok(Acted::Part(html! {
        input type="hidden" form="options" name="previewed_options" value=(options);
        @for seal in previewed { input type="hidden" form="options" name="previewed" value=(seal); }
        @if all.len() > PREVIEWED { input type="hidden" form="options" name="is_partial" value="on"; }
        (errors(&batch.errors))
        @if batch.skills.is_empty() && batch.errors.is_empty() { (widgets::empty("Nothing to generate", "The workspace has no members yet.", &html! {})) }
        @for (at, skill) in batch.skills.iter().map(|skill| &skill.exported).enumerate() {
            section.card {
                h2 { (skill.name) " " (badge(Tone::Plain, &count(skill.files.len(), "file"))) }
                @for (path, file) in &skill.files {
                    @let is_open = path.as_str() == SKILL_MD && at == 0;
                    @let mark = html! { @if file.executable { (badge(Tone::Plain, "program")) } };
                    (files::folded(path.as_str(), file.bytes.len(), &mark, is_open, &files::source(path.as_str(), &file.bytes)))
                }
            }
        }
        (rest)
    }))
}

fn outcome(request: &PageRequest, report: &InstallReport) -> Markup {
    html! {
        ul.rows { @for placed in &report.skills { li { code { (request.short(&placed.path)) } (badge(Tone::Good, placed.outcome)) } } }
        (errors(&report.errors))
    }
}

pub async fn export(request: &PageRequest<'_>) -> Result<Acted> {
    let (_, folder) = request.folder("folder", "Give the folder that is to hold the skills.")?;
    let Some((invocation, batch)) = as_previewed(request).await? else { return Ok(Acted::Said(String::new())) };
    Ok(Acted::Part(outcome(request, &batch.export(&invocation, &folder, request)?)))
}

pub async fn install(request: &PageRequest<'_>) -> Result<Acted> {
    let agents = request.invocation.agents(&request.config)?;
    let chosen = Some(agents.chosen(&request.all("agent"))?).filter(|chosen| !chosen.is_empty());
    let chosen = chosen.ok_or_else(|| invalid("agent", "Choose at least one agent."))?;
    let Some((invocation, batch)) = as_previewed(request).await? else { return Ok(Acted::Said(String::new())) };
    let narrowings = batch.narrowings(&invocation, &chosen, request.has("project"))?;
    if !narrowings.is_empty() {
        request.ask("Replace what is installed there?", &narrowings)?;
    }
    let report = batch.install(&invocation, &chosen, request.has("project"), false, request)?;
    Ok(Acted::Part(
        html! { (outcome(request, &report)) @if !report.skills.is_empty() { a href="/skills/installed" { "See the installed skills" } } },
    ))
}
