//! The skills that Skillway wrote into agents' folders.

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use maud::{Markup, html};
use skillway::format::SKILL_MD;
use skillway_app::install::{self, InstallState, Installed, Origins, SkillFolders};
use skillway_app::report::{Level, Reporter, count};
use skillway_config::Usage;

use super::skills;
use crate::answer::{Acted, Shown};
use crate::files;
use crate::layout::Section;
use crate::request::PageRequest;
use crate::widgets::{self, Button, Tone, badge, url};

/// The state of an install that an update would mend.
const UPDATABLE: InstallState = InstallState::Outdated(None);

fn at(path: &str, installed: &Installed) -> String {
    url(path, &[("folder", &installed.folder.to_string_lossy())])
}

/// The install that the request names. No other folder can be meant.
fn chosen(request: &PageRequest) -> Result<Installed> {
    let folder = Path::new(request.raw("folder").unwrap_or_default());
    let found = install::inventory_where(request.invocation, |own| own == folder, request)?.pop();
    Ok(found.ok_or_else(|| Usage("Skillway has installed nothing there.".to_owned()))?)
}

async fn with_origins<T>(request: &PageRequest<'_>, work: impl AsyncFnOnce(&mut Origins) -> T) -> T {
    let mut origins = Origins::beside(request.invocation, request.hub);
    let outcome = work(&mut origins).await;
    origins.close().await;
    outcome
}

fn badges(state: &InstallState) -> Markup {
    html! {
        (badge(if *state == InstallState::Current { Tone::Good } else { Tone::Warn }, state.word()))
        @if let InstallState::Edited(_, source) = state { @if **source != InstallState::Current { (badges(source)) } }
    }
}

fn row(request: &PageRequest, installed: &Installed, state: Option<&InstallState>) -> Markup {
    let detail = state.filter(|state| ![InstallState::Current, UPDATABLE].contains(state)).map(InstallState::detail);
    html! {
        li {
            div {
                a.name href=(at("/installed", installed)) { (installed.name) }
                @if let Some(workspace) = &installed.record.workspace { " " (badge(Tone::Plain, &format!("workspace {workspace}"))) }
                small { (request.short(&installed.folder)) @if let Some(agent) = installed.agents.first() { " · " (agent) } }
                @if let Some(detail) = detail { small { (widgets::prose(&detail)) } }
            }
            div.actions {
                @if let Some(state) = state { (badges(state)) }
                @if state == Some(&UPDATABLE) { (Button { busy: Some("Updating…"), ..Button::default() }.to(&at("/installed/update", installed), "Update")) }
                @if matches!(state, Some(InstallState::Edited(..))) { a.button href=(at("/installed", installed)) { "Compare" } }
                (widgets::danger_button(&at("/installed/remove", installed), "Remove"))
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
            div.toolbar {
                span.muted { "An update never replaces a skill that you have edited." }
                (Button { busy: Some("Updating…"), ..Button::default() }.to("/installed/update-all", "Update all"))
            }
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
    let mut rows = Vec::new();
    let compare = async |origins: &mut Origins| {
        for installed in request.paged(&all).0 {
            rows.push(row(request, installed, Some(&origins.state(installed).await)));
        }
    };
    with_origins(request, compare).await;
    Ok(Acted::Part(html! { ul.card.rows { @for row in rows { (row) } } }))
}

pub fn one(request: &PageRequest<'_>) -> Result<Shown> {
    let installed = chosen(request)?;
    let lead = html! {
        code { (request.short(&installed.folder)) }
        p { "Made from " (installed.record.skill) ", and read by " (installed.agents.join(", ")) "." }
    };
    let remove = widgets::danger_button(&at("/installed/remove", &installed), "Remove");
    let body = html! {
        (widgets::heading(Some(("Installed", "/skills/installed")), &installed.name, &lead, &remove))
        form method="post" action=(at("/installed/compare", &installed)) data-into="comparison" data-auto {}
        div #comparison { p.working { "Comparing it with its source…" } }
        section.card {
            @for (path, bytes) in installed.files() {
                @let content = files::for_reading(path, &bytes);
                (files::folded(path, bytes.len(), &html! {}, path == SKILL_MD, &content))
            }
        }
    };
    Ok(Section::Skills.page(installed.name, body))
}

/// How the folder differs from what an install would write now.
pub async fn compare(request: &PageRequest<'_>) -> Result<Acted> {
    let installed = &chosen(request)?;
    let look =
        async |origins: &mut Origins| (origins.state(installed).await, origins.regenerate(installed, request).await);
    let (state, fresh) = with_origins(request, look).await;
    let fresh = match fresh {
        _ if state == InstallState::Current => {
            return Ok(Acted::Part(widgets::callout(Tone::Good, "It is as its source has it.")));
        }
        Ok(fresh) => fresh.exported.files,
        Err(_) => {
            return Ok(Acted::Part(widgets::callout(
                Tone::Warn,
                &format!("It cannot be compared: {}", state.detail()),
            )));
        }
    };
    let edits = installed.edits();
    let paths = fresh
        .keys()
        .map(ToString::to_string)
        .chain(installed.record.files.keys().chain(&edits).cloned())
        .sorted()
        .dedup();
    let file = |path: &str| {
        let here = installed.read(path);
        let source = fresh.get(path).map(|file| &file.bytes);
        let is_edited = edits.iter().any(|edit| edit == path);
        let mark = html! { @if is_edited { (badge(Tone::Warn, "edited")) } };
        let [old, new] = [source, here.as_ref()].map(|bytes| bytes.map_or(&[][..], Vec::as_slice));
        let content = files::difference(old, new).filter(|_| old != new);
        let content =
            content.unwrap_or_else(|| html! { p.muted { "It differs, and is no text that can be compared." } });
        (is_edited || source != here.as_ref()).then(|| files::folded(path, new.len(), &mark, true, &content))
    };
    let differing: Vec<Markup> = paths.filter_map(|path| file(&path)).collect();
    let (action, label) = if edits.is_empty() {
        ("/installed/update", "Update")
    } else {
        ("/installed/restore", "Restore from its source")
    };
    let body = html! {
        div.actions { (badges(&state)) }
        p.muted {
            @if differing.is_empty() { "Its files are as its source has them, but a script is no longer executable." }
            @else { "A line with + is only in this folder, and a line with - only in its source." }
        }
        @for file in differing { (file) }
        (Button { busy: Some("Writing…"), ..Button::default() }.to(&at(action, installed), label))
    };
    Ok(Acted::Part(widgets::card("How it differs from its source", &body)))
}

/// Updates those of `all` that are outdated. Why one cannot be is told as a note.
async fn update_each(request: &PageRequest<'_>, all: &[Installed]) -> Acted {
    let mut outcomes = Vec::new();
    let update = async |origins: &mut Origins| {
        for installed in all {
            let outcome = install::update(origins, installed, false, request).await;
            outcomes.push(outcome.map_err(|error| request.say(Level::Error, &format!("{error:#}"))));
        }
    };
    with_origins(request, update).await;
    Acted::reload(match outcomes.iter().filter(|outcome| **outcome == Ok("updated")).count() {
        0 if outcomes.iter().all(|outcome| *outcome == Ok("unchanged")) => "Nothing was outdated.".to_owned(),
        0 => String::new(),
        updated => format!("Updated {}.", count(updated, "skill")),
    })
}

pub async fn update(request: &PageRequest<'_>) -> Result<Acted> {
    Ok(update_each(request, &[chosen(request)?]).await)
}

pub async fn update_all(request: &PageRequest<'_>) -> Result<Acted> {
    Ok(update_each(request, &install::inventory(request.invocation, request)?).await)
}

/// What is lost with the folder of `installed`.
fn lost_edits(installed: &Installed) -> Vec<String> {
    installed.edits().into_iter().map(|path| format!("Your edit of `{path}` is lost.")).collect()
}

pub async fn restore(request: &PageRequest<'_>) -> Result<Acted> {
    let installed = &chosen(request)?;
    request.ask(&format!("Write {} anew?", request.short(&installed.folder)), &lost_edits(installed))?;
    with_origins(request, async |origins| install::restore(origins, installed, request).await).await?;
    Ok(Acted::reload(format!("Restored `{}`.", installed.name)))
}

pub fn remove(request: &PageRequest<'_>) -> Result<Acted> {
    let installed = chosen(request)?;
    let readers = (!installed.agents.is_empty())
        .then(|| format!("These agents read that folder, and lose the skill: {}.", installed.agents.join(", ")));
    let details: Vec<String> = readers.into_iter().chain(lost_edits(&installed)).collect();
    request.ask(&format!("Delete {}?", request.short(&installed.folder)), &details)?;
    SkillFolders::new(request.invocation)?.discarding_edits().remove(&installed.folder, false)?;
    install::unlock_installs(request.invocation, &[&installed])?;
    Ok(Acted::go("/skills/installed", format!("Removed `{}`.", installed.name)))
}
