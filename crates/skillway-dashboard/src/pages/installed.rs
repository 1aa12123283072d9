//! The skills that Skillway wrote into agents' folders.

use std::path::Path;

use anyhow::Result;
use maud::{Markup, html};
use skillway::format::SKILL_MD;
use skillway_app::install::{self, InstallState, Installed, Origins, SkillFolders};
use skillway_config::Usage;

use super::skills;
use crate::answer::{Acted, Shown};
use crate::files;
use crate::layout::Section;
use crate::request::PageRequest;
use crate::widgets::{self, Button, Tone, badge, url};

fn at(path: &str, installed: &Installed) -> String {
    url(path, &[("folder", &installed.folder.to_string_lossy())])
}

/// The install that the request names. No other folder can be meant.
fn chosen(request: &PageRequest) -> Result<Installed> {
    let folder = Path::new(request.raw("folder").unwrap_or_default());
    let found =
        install::inventory(request.invocation, request)?.into_iter().find(|installed| installed.folder == folder);
    Ok(found.ok_or_else(|| Usage("Skillway has installed nothing there.".to_owned()))?)
}

fn row(request: &PageRequest, installed: &Installed, state: Option<&InstallState>) -> Markup {
    let question = format!("Delete {}?", request.short(&installed.folder));
    html! {
        li {
            div {
                a.name href=(at("/installed", installed)) { (installed.name) }
                @if let Some(workspace) = &installed.record.workspace { " " (badge(Tone::Plain, &format!("workspace {workspace}"))) }
                small { (request.short(&installed.folder)) @if let Some(agent) = installed.agents.first() { " · " (agent) } }
                @if let Some(state) = state.filter(|state| !matches!(state, InstallState::Current | InstallState::Outdated(None))) { small { (widgets::prose(&state.detail())) } }
            }
            div.actions {
                @if let Some(state) = state { (badge(if *state == InstallState::Current { Tone::Good } else { Tone::Warn }, state.word())) }
                @if state == Some(&InstallState::Outdated(None)) { (Button { busy: Some("Updating…"), ..Button::default() }.to(&at("/installed/update", installed), "Update")) }
                (Button { class: "danger", confirm: Some(&question), ..Button::default() }.to(&at("/installed/remove", installed), "Remove"))
            }
        }
    }
}

pub fn list(request: &PageRequest<'_>) -> Result<Shown> {
    let all = install::inventory(request.invocation, request)?;
    let (shown, pager) = request.paged(&all);
    let text = "Open a server, a workspace or a skill, and generate it into your agents' folders. Such an agent needs no MCP entry.";
    let body = html! {
        @if all.is_empty() { (widgets::empty("Nothing is installed", text, &html! { a.button href="/servers" { "Go to the servers" } })) } @else {
            // Comparing one with its source may start a server, which no GET does.
            form method="post" action=(url("/installed/check", &[("page", request.get("page"))])) data-into="installs" data-auto {}
            div #installs { ul.card.rows { @for installed in shown { (row(request, installed, None)) } } p.working { "Comparing them with their sources…" } }
            (pager)
        }
    };
    Ok(skills::frame(request, &body))
}

pub async fn check(request: &PageRequest<'_>) -> Result<Acted> {
    let all = install::inventory(request.invocation, request)?;
    let mut origins = Origins::beside(request.invocation, request.hub);
    let mut rows = Vec::new();
    for installed in request.paged(&all).0 {
        rows.push(row(request, installed, Some(&origins.state(installed).await)));
    }
    origins.close().await;
    Ok(Acted::Part(html! { ul.card.rows { @for row in rows { (row) } } }))
}

pub fn one(request: &PageRequest<'_>) -> Result<Shown> {
    let installed = chosen(request)?;
    let lead = html! { code { (request.short(&installed.folder)) } p { "Made from " (installed.record.skill) ", and read by " (installed.agents.join(", ")) "." } };
    let body = html! {
        (widgets::heading(Some(("Installed", "/skills/installed")), &installed.name, &lead, &html! {}))
        section.card {
            @for (path, bytes) in installed.files() {
                (files::folded(path, bytes.len(), &html! {}, path == SKILL_MD, &files::rendered(path, &bytes, |_| None).unwrap_or_else(|| files::source(path, &bytes))))
            }
        }
    };
    Ok(Section::Skills.page(installed.name, body))
}

pub async fn update(request: &PageRequest<'_>) -> Result<Acted> {
    let installed = chosen(request)?;
    let mut origins = Origins::beside(request.invocation, request.hub);
    let outcome = install::update(&mut origins, &installed, false, request).await;
    origins.close().await;
    Ok(Acted::reload(format!("`{}` is {}.", installed.name, outcome?)))
}

pub fn remove(request: &PageRequest<'_>) -> Result<Acted> {
    let installed = chosen(request)?;
    SkillFolders::new(request.invocation)?.remove(&installed.folder, false)?;
    Ok(Acted::reload(format!("Removed `{}`.", installed.name)))
}
