//! Review: what waits for a yes. Most of it is about skills that MCP servers publish: reading, approving and revoking.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use maud::{Markup, html};
use skillway::internal::shorten;
use skillway::{Approval, Changes, Entry, Publication};
use skillway_app::consent::{approval, tools};
use skillway_app::report::Reporter;
use skillway_config::Usage;
use skillway_config::document::as_plain_text;

use super::{changed_tools, skills};
use crate::answer::{Acted, Shown};
use crate::files;
use crate::layout::Section;
use crate::request::PageRequest;
use crate::widgets::{self, Button, Tone, badge, card, named, url};

pub(super) fn standing(approval: &Approval) -> Markup {
    let tone = match approval {
        Approval::Missing => Tone::Plain,
        approval if approval.allows() => Tone::Good,
        _ => Tone::Warn,
    };
    badge(tone, approval::word(approval))
}

pub fn page(request: &PageRequest<'_>) -> Shown {
    let servers = tools::changed(&request.config);
    let is_waiting = |entry: &&Arc<Entry>| entry.publication().is_some_and(|own| !own.approval().allows());
    let waiting: Vec<_> = request.catalog.entries().iter().filter(is_waiting).collect();
    let if_none = "A tool that changes, and a skill that one of your servers publishes, appear here.";
    let body = html! {
        (widgets::heading(None, "Review", &html! { "Text from servers that would instruct your agents, and that you have not read yet." }, &html! {}))
        div #waiting data-live="3" {
            @if servers.is_empty() && waiting.is_empty() { (widgets::empty("Nothing waits for you", if_none, &html! {})) }
            @for (server, _) in &servers { (changed_tools::card(server, &format!("Changed tools of {}", server.upstream.name))) }
            @if !waiting.is_empty() { h2 { "Skills that servers publish" } (skills::list(request, &waiting)) }
        }
    };
    Section::Review.page("Review", body)
}

pub fn list(request: &PageRequest<'_>) -> Shown {
    let remote: Vec<_> = request
        .catalog
        .entries()
        .iter()
        .filter(|entry| entry.publication().is_some())
        .sorted_by_cached_key(|entry| {
            !entry.publication().is_some_and(|own| matches!(own.approval(), Approval::Withdrawn(_)))
        })
        .collect();
    let text = "When one of your MCP servers publishes skills, they appear here. An agent can load one only after you approve it.";
    let body = if remote.is_empty() {
        widgets::empty("No server publishes skills", text, &html! {})
    } else {
        skills::list(request, &remote)
    };
    skills::frame(request, &body)
}

fn changes(publication: &Publication) -> Changes {
    if let Approval::Withdrawn(changes) = publication.approval() { changes } else { Changes::default() }
}

fn mark(changes: &Changes, path: &str) -> Markup {
    let has = |paths: &[String]| paths.iter().any(|own| own == path);
    html! { @if has(&changes.added) { (badge(Tone::Warn, "added")) } @else if has(&changes.changed) { (badge(Tone::Warn, "changed")) } }
}

/// How the skill stands, and what its server declares for it.
fn declared(entry: &Entry, publication: &Publication) -> Markup {
    let (tone, said) = match publication.approval() {
        Approval::Given => (Tone::Good, "You approved it as it is. Any change withdraws that.".to_owned()),
        Approval::Trusted => (Tone::Good, "Its server has `trust_skills`, so it needs no approval.".to_owned()),
        Approval::Withdrawn(changes) => {
            (Tone::Warn, format!("It has changed since you approved it, and no agent can load it now: {changes}."))
        }
        _ => (
            Tone::Plain,
            "No agent can load it until you approve it. Its text would then instruct your agent.".to_owned(),
        ),
    };
    html! {
        (widgets::callout(tone, &said))
        dl.facts {
            dt { "Address" } dd { (publication.listed().uri()) }
            @for (key, value) in entry.manifest().frontmatter().fields() {
                dt { (shorten(key, 100)) @if ["allowed-tools", "hooks"].contains(&key.as_str()) { " (grants nothing)" } }
                dd { (shorten(&as_plain_text(value), 2000)) }
            }
        }
    }
}

/// What is known without asking its server.
pub(super) fn summary(entry: &Entry, publication: &Publication) -> Markup {
    let changes = changes(publication);
    let approval = publication.approval();
    let fetch = Button {
        class: if approval.allows() { "" } else { "primary" },
        busy: Some("Fetching…"),
        into: Some("review"),
        ..Button::default()
    };
    let body = html! {
        (declared(entry, publication))
        ul.rows {
            @for file in entry.manifest().files() { li { span { code { (file.path) } " " (mark(&changes, file.path.as_str())) } span.muted { (files::size(file.size)) } } }
        }
        div.actions {
            (fetch.to(&named("/skill/review", entry.name()), if approval.allows() { "Read its files" } else { "Review its files" }))
            @if approval == Approval::Given { (Button { class: "danger", ..Button::default() }.to(&named("/skill/revoke", entry.name()), "Revoke")) }
        }
    };
    html! { div #review { (card("From an MCP server", &body)) } }
}

fn published(entry: &Entry) -> Result<&Publication, Usage> {
    entry
        .publication()
        .ok_or_else(|| Usage(format!("`{}` does not come from an MCP server, and needs no approval", entry.name())))
}

/// Asks the server anew, and shows every file, verified. The button approves just this content.
pub async fn review(request: &PageRequest<'_>) -> Result<Acted> {
    let entry = request.hub.refresh(request.get("name")).await?;
    let publication = published(&entry)?;
    let all = approval::files(request.hub, &entry).await?;
    let workflows = approval::workflows(request.hub, &entry).await?;
    let changes = changes(publication);
    let needs_a_yes = !publication.approval().allows();
    let approve =
        url("/skill/approve", &[("name", entry.name()), ("revision", &entry.manifest().revision().to_string())]);
    let body = html! {
        (declared(&entry, publication))
        @for workflow in &workflows { p { (widgets::prose(&approval::describe(workflow))) } }
        @for (path, bytes) in &all {
            @let is_changed = changes.changed.iter().any(|own| own == path);
            @let difference = publication.approved_copy(path).filter(|_| is_changed).and_then(|old| files::difference(&old, bytes));
            // What is to be approved is shown byte for byte: rendering would hide a link's address.
            @let whole = if needs_a_yes { files::exact(bytes) } else { files::for_reading(path, bytes) };
            @let obstacle = files::why_unreadable(bytes).filter(|_| needs_a_yes);
            @let is_new = is_changed || changes.added.iter().any(|own| own == path) || changes == Changes::default();
            @let marks = html! { (mark(&changes, path)) @if let Some(obstacle) = obstacle { (badge(Tone::Warn, obstacle)) } };
            @let content = html! {
                @if let Some(difference) = difference { (difference) details { summary { "The whole file" } (whole) } } @else { (whole) }
            };
            (files::folded(path, bytes.len(), &marks, is_new && obstacle.is_none(), &content))
        }
        @for path in &changes.removed { p { code { (path) } " " (badge(Tone::Warn, "removed")) } }
        @if needs_a_yes { (Button { class: "primary", into: Some("review"), ..Button::default() }.to(&approve, "Approve as it is now")) }
    };
    Ok(Acted::Part(card("From an MCP server", &body)))
}

pub async fn approve(request: &PageRequest<'_>) -> Result<Acted> {
    let entry = request.catalog.resolve(request.get("name"))?;
    if entry.manifest().revision().to_string() != request.get("revision") {
        request.warn("It has changed again since you read it, so it was not approved. This is what it has now.");
        return review(request).await;
    }
    let all = approval::files(request.hub, entry).await?;
    let unread: Vec<_> =
        all.iter().filter_map(|(path, bytes)| Some(format!("`{path}` {}.", files::why_unreadable(bytes)?))).collect();
    if !unread.is_empty() {
        request.ask("Approve it with files that you could not read here? An agent may run them.", &unread)?;
    }
    approval::approve(entry.name(), published(entry)?)?;
    Ok(Acted::reload(format!("Approved `{}`.", entry.name())))
}

pub fn revoke(request: &PageRequest<'_>) -> Result<Acted> {
    let entry = request.catalog.resolve(request.get("name"))?;
    approval::revoke(entry.name(), published(entry)?)?;
    Ok(Acted::reload("It is no longer approved. An installed copy stays until you remove it."))
}
