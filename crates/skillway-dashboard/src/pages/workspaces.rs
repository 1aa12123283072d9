//! Workspaces: the list, and making one.

use anyhow::Result;
use maud::{Markup, html};
use skillway::internal::shorten;
use skillway_config::edit::Editor;

use crate::answer::{Acted, Shown, invalid};
use crate::layout::Section;
use crate::request::PageRequest;
use crate::widgets::{self, Tone, badge, card, named};

/// The page of one of this section's tabs.
pub(super) fn frame(request: &PageRequest, body: &Markup) -> Shown {
    let tabs = [("Workspaces", "/workspaces"), ("Access tokens", "/access")]
        .map(|(name, path)| (name.to_owned(), path.to_owned(), request.path == path));
    let lead = html! { "A choice of servers, skills and tools for one job, with an endpoint of its own." };
    Section::Workspaces.page(
        "Workspaces",
        html! { (widgets::heading(None, "Workspaces", &lead, &html! {})) (widgets::tabs(tabs)) (body) },
    )
}

pub fn page(request: &PageRequest<'_>) -> Shown {
    let all = request.written("workspaces");
    let rows = html! {
        @for workspace in &all {
            li {
                div {
                    a.name href=(named("/workspace", &workspace.key)) { (workspace.key) }
                    small { @match workspace.list("include").map(|names| names.join(", ")).as_deref() {
                        None | Some("*") => "Every skill",
                        Some("") => "No members yet",
                        Some(names) => (shorten(names, 200)),
                    } }
                }
                div.actions {
                    @if request.config.workspace(&workspace.key).is_err() { (badge(Tone::Bad, "Config fault")) }
                    @if workspace.get("read_only") == true { (badge(Tone::Plain, "read-only")) }
                    @if workspace.get("aggregate") == true { (badge(Tone::Plain, "aggregate")) }
                }
            }
        }
    };
    let servers: Vec<_> = request.catalog.entries().iter().filter(|entry| entry.server().is_some()).collect();
    let form = html! {
        form method="post" action="/workspaces/add" {
            (widgets::field("Name", "", &widgets::input("name", "", "review")))
            @if !servers.is_empty() {
                fieldset { legend.label { "Servers" } div.choices { @for entry in servers { (widgets::tick("member", entry.name(), entry.name(), false)) } } }
            }
            p.muted { "Other skills and single tools are chosen next." }
            button.primary { "Create the workspace" }
        }
    };
    let body = html! {

        div.split.even {
            @if all.is_empty() {
                (widgets::empty("No workspaces yet", "Make one to give an agent only what a job needs, such as GitHub without merging.", &html! {}))
            } @else { section.card { ul.rows { (rows) } } }
            (card("New workspace", &form))
        }
    };
    frame(request, &body)
}

pub async fn add(request: &PageRequest<'_>) -> Result<Acted> {
    let name = request.given("name").ok_or_else(|| invalid("name", "Give it a name."))?;
    let mut editor = Editor::open(request.invocation, false)?;
    editor.add_workspace(name, &request.all("member"))?;
    request.save(&editor).await?;
    Ok(Acted::go(named("/workspace", name), format!("Created `{name}`.")))
}
