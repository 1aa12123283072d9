//! Skills: searching them, reading one, and what went wrong in loading them.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use maud::{Markup, html};
use percent_encoding::percent_decode_str;
use skillway::format::{Problem, SKILL_MD, SkillPath};
use skillway::internal::shorten;
use skillway::{Entry, Origin};
use skillway_app::report::{count, grouped};
use skillway_config::document::{MAX_BYTES, read_bounded};
use skillway_config::places::children;

use super::review;
use crate::answer::Shown;
use crate::files;
use crate::layout::Section;
use crate::request::PageRequest;
use crate::widgets::{self, Tone, badge, card, named, url};

/// Hits of one search.
const MAX_HITS: usize = 500;

/// The page of one of this section's tabs.
pub(super) fn frame(request: &PageRequest, body: &Markup) -> Shown {
    let entries = request.catalog.entries();
    let problems = request.catalog.problems();
    let remote = entries.iter().filter(|entry| entry.publication().is_some()).count();
    let tab = |name: &str, number: Option<usize>, path: &str| {
        (
            number.map_or_else(|| name.to_owned(), |number| format!("{name} · {}", grouped(number))),
            path.to_owned(),
            request.path == path,
        )
    };
    let tabs = [
        tab("All", Some(entries.len()), "/skills"),
        tab("From servers", Some(remote), "/skills/remote"),
        tab("Folders", None, "/skills/folders"),
        tab("Installed", None, "/skills/installed"),
        tab("Problems", Some(problems.len()), "/skills/problems"),
    ];
    let lead = html! { "All that an agent can load through Skillway, and the copies in agents' own folders." };
    Section::Skills
        .page("Skills", html! { (widgets::heading(None, "Skills", &lead, &html! {})) (widgets::tabs(tabs)) (body) })
}

/// The skills whose name has `query`, then those that a search finds. Without a query, all.
pub(super) async fn matching<'a>(request: &'a PageRequest<'_>, query: &str) -> Vec<&'a Arc<Entry>> {
    let catalog = &request.catalog;
    let part = query.to_lowercase();
    let by_name: Vec<_> = catalog
        .entries()
        .iter()
        .filter(|entry| entry.name().contains(&part))
        .sorted_by_key(|entry| entry.name() != part)
        .collect();
    let hits = if query.is_empty() { Vec::new() } else { request.hub.search_known(query, MAX_HITS).await.hits };
    let found = hits.iter().filter_map(|hit| catalog.get(hit.entry.name()));
    by_name.into_iter().chain(found).unique_by(|entry| entry.name()).collect()
}

fn kind(entry: &Entry) -> Markup {
    match (entry.publication(), entry.origin()) {
        (Some(publication), _) => review::standing(&publication.approval()),
        _ if entry.server().is_some() => badge(Tone::Plain, "MCP server"),
        (_, Origin::Git(..)) => badge(Tone::Plain, "git"),
        (_, Origin::Site(..)) => badge(Tone::Plain, "site"),
        _ => badge(Tone::Plain, "folder"),
    }
}

/// What a list says of `entry`.
pub(super) fn line(entry: &Entry) -> String {
    if entry.is_indexed() { shorten(entry.description(), 240) } else { "Its tools are not known yet.".to_owned() }
}

/// One page of `entries`.
pub(super) fn list(request: &PageRequest, entries: &[&Arc<Entry>]) -> Markup {
    let (entries, pager) = request.paged(entries);
    html! {
        ul.card.rows {
            @for entry in entries {
                li { div { a.name href=(named("/skill", entry.name())) { (entry.name()) } small.line { (line(entry)) } } (kind(entry)) }
            }
        }
        (pager)
    }
}

pub async fn page(request: &PageRequest<'_>) -> Shown {
    let found = matching(request, request.get("q")).await;
    let part = request.get("q").to_lowercase();
    let is_sought = |problem: &&Problem| {
        !part.is_empty() && problem.skipped.as_ref().is_some_and(|name| name.to_lowercase().contains(&part))
    };
    let skipped: Vec<&Problem> = request.catalog.problems().iter().filter(is_sought).take(widgets::PAGE_ROWS).collect();
    let is_empty = request.catalog.entries().is_empty() && request.catalog.problems().is_empty();
    let ways_to_add = html! {
        a.button href="/skills/folders" { "Add a folder" }
        a.button href="/packages" { "Add a package" }
        a.button href="/servers/new" { "Add a server" }
    };
    let body = html! {
        @if is_empty {
            (widgets::empty("No skills yet", "A skill is a folder with a `SKILL.md`, or an MCP server.", &ways_to_add))
        } @else {
            form data-search role="search" { input type="search" name="q" value=(request.get("q")) aria-label="Search the skills" placeholder="Search by name, or by what you want to do"; }
            div #found data-live {
                @if !skipped.is_empty() { (problem_list(request, &skipped)) }
                @if !found.is_empty() { (list(request, &found)) }
                @else if skipped.is_empty() { (widgets::empty("Nothing matches", "Try other words.", &html! {})) }
            }
        }

    };
    frame(request, &body)
}

/// What went wrong, and with which skill or server.
pub(super) fn problem_text(problem: &Problem) -> String {
    problem
        .skipped
        .as_ref()
        .map_or_else(|| problem.message.clone(), |name| format!("`{name}` is left out: {}", problem.reason()))
}

fn problem_list(request: &PageRequest, problems: &[&Problem]) -> Markup {
    html! {
        ul.card.rows {
            @for problem in problems {
                li {
                    div {
                        (widgets::prose(&problem_text(problem)))
                        @if let Some(path) = &problem.path { small { (request.short(path)) @if let Some(line) = problem.line { ", line " (line) } } }
                    }
                    (badge(widgets::tone_of(problem), problem.code))
                }
            }
        }
    }
}

pub fn problems(request: &PageRequest<'_>) -> Shown {
    let all: Vec<_> =
        request.catalog.problems().iter().sorted_by_key(|problem| (problem.severity, problem.code)).collect();
    let (problems, pager) = request.paged(&all);
    let body = html! {
        @if all.is_empty() { (widgets::empty("No problems", "Everything loaded as it was written.", &html! {})) }
        @else { (problem_list(request, problems)) (pager) }
    };
    frame(request, &body)
}

pub async fn one(request: &PageRequest<'_>) -> Result<Shown> {
    let entry = request.catalog.resolve(request.get("name"))?;
    let name = entry.name();
    let folder = entry.origin().folder();
    let lead = html! { (kind(entry)) " " @if let Some(folder) = folder { code { (request.short(folder)) } } p { (entry.description()) } };
    let actions = html! {
        @if let Some(server) = entry.server().or(entry.publication().map(|own| own.server())) { a.button href=(named("/server", server)) { "Its server" } }
        @if entry.publication().is_none_or(|own| own.approval().allows()) { a.button.primary href=(url("/generate", &[("skill", name)])) { "Install or export" } }
    };
    let is_its =
        |problem: &&Problem| problem.path.as_ref().zip(folder).is_some_and(|(path, folder)| path.starts_with(folder));
    let content = match entry.publication() {
        Some(publication) => review::summary(entry, publication),
        None => reader(request, entry).await?,
    };
    let body = html! {
        div #skill-heading data-live="3" { (widgets::heading(Some(("Skills", "/skills")), name, &lead, &actions)) }
        (widgets::problems(request.catalog.problems().iter().filter(is_its)))
        @if !entry.is_indexed() { (widgets::callout(Tone::Warn, "Its server's tools are not known yet, so they are missing here.")) }
        (content)
    };
    Ok(Section::Skills.page(name, body))
}

/// The list of a skill's files, beside the one that is open.
async fn reader(request: &PageRequest<'_>, entry: &Entry) -> Result<Markup> {
    let manifest = entry.manifest();
    let path = SkillPath::new(request.raw("file").unwrap_or(SKILL_MD)).map_err(skillway::Error::from)?;
    let bytes = request.hub.inspect(entry.name(), &path).await?;
    let path = path.as_str();
    let address = |file: &str| url("/skill", &[("name", entry.name()), ("file", file)]);
    let local = |link: &str| {
        let mut base = reqwest::Url::parse("file:///").ok()?;
        base.path_segments_mut().ok()?.clear().extend(path.split('/'));
        let target = base.join(link).ok().filter(|target| target.scheme() == "file")?;
        let decoded = percent_decode_str(target.path()).decode_utf8().ok()?;
        manifest.file(decoded.trim_start_matches('/')).map(|file| address(file.path.as_str()))
    };
    let rendered = files::rendered(path, &bytes, local);
    let list = html! {
        nav.files aria-label="Files" {
            @for file in manifest.files() { a href=(address(file.path.as_str())) aria-current=[(file.path.as_str() == path).then_some("page")] { (file.path) } }
        }
    };
    Ok(html! {
        div.split.reader {
            section.card {
                div.toolbar {
                    h2 { (path) }
                    @if rendered.is_some() { @if request.has("raw") { a href=(request.with("raw", "")) { "Rendered" } } @else { a href=(request.with("raw", "on")) { "Source" } } }
                }
                (rendered.filter(|_| !request.has("raw")).unwrap_or_else(|| source(entry, path, &bytes)))
            }
            (card(&count(manifest.files().len(), "file"), &list))
        }
    })
}

/// The file at `path` as its author wrote it and, if agents get other bytes, how those differ.
fn source(entry: &Entry, path: &str, served: &[u8]) -> Markup {
    let is_skill_md = |file: &PathBuf| file.file_name().is_some_and(|name| name.eq_ignore_ascii_case(SKILL_MD));
    let file = entry
        .origin()
        .folder()
        .filter(|_| path == SKILL_MD)
        .and_then(|folder| children(folder).into_iter().find(is_skill_md));
    let written = file.and_then(|file| read_bounded(&file, MAX_BYTES).ok()?);
    let Some(written) = written.filter(|written| written != served) else { return files::source(path, served) };
    html! {
        h3 { "As it is written" }
        (files::source(path, &written))
        h3 { "What Skillway changes in the copy that agents get" }
        (files::difference(&written, served).unwrap_or_else(|| files::source(path, served)))
    }
}
