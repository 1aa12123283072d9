//! The config's sources of skills: folders, repositories and sites.

use anyhow::Result;
use maud::html;
use skillway_app::editing::advise;
use skillway_app::report::count;
use skillway_config::Skills;
use skillway_config::edit::Editor;
use skillway_config::secrets::describe;

use super::skills;
use crate::answer::{Acted, Shown, invalid};
use crate::request::PageRequest;
use crate::widgets::{self, Tone, badge, card, field, input, named};

pub fn page(request: &PageRequest<'_>) -> Shown {
    let all = request.written("skills");
    let skills_in = |key: &str| {
        let root = match &request.config.folders.iter().find(|(name, _)| name == key)?.1 {
            Skills::Folder(root) => root.clone(),
            Skills::Package(package) => package.root(request.invocation.places.as_ref()?)?,
            Skills::Mirror(_) => return None,
        };
        let folders = request.catalog.entries().iter().filter_map(|entry| entry.origin().folder());
        Some(count(folders.filter(|folder| folder.starts_with(&root)).count(), "skill"))
    };
    let list = html! {
        @if all.is_empty() {
            p.muted { "The config names none." @if !request.config.has_entries { " Until it has an entry, your agents' own skill folders are served." } }
        }
        ul.rows {
            @for source in &all {
                li {
                    div {
                        strong { (source.key) }
                        @if source.is_project { " " (badge(Tone::Plain, "project")) }
                        small { (describe(&source.fields)) }
                    }
                    div.actions {
                        @if source.is_off() { (badge(Tone::Plain, "Off")) }
                        @else if let Some(skills) = skills_in(&source.key) { span.muted { (skills) } }
                        (widgets::danger_button(&named("/skills/remove", &source.key), "Remove"))
                    }
                }
            }
        }
    };
    let form = html! {
        form method="post" action="/skills/add" {
            (field("Name", "", &input("name", "", "team")))
            (field("Folder", "", &input("path", "", "~/work/skills")))
            p.muted { "For a git repository, " a href="/packages" { "add a package" } "." }
            button data-busy="Reading…" { "Add the folder" }
        }
    };
    skills::frame(
        request,
        &html! { div.split { (card("Where skills come from", &list)) (card("Add a folder of skills", &form)) } },
    )
}

pub async fn add(request: &PageRequest<'_>) -> Result<Acted> {
    let path = request.given("path").ok_or_else(|| invalid("path", "Give a folder."))?;
    let typed = request.typed();
    let values = typed.values("path", &[typed.pasted_path(path)])?;
    let name = request.given("name").ok_or_else(|| invalid("name", "Give it a name."))?;
    let mut editor = Editor::open(request.invocation, false)?;
    if !editor.add("skills", name, values.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())? {
        return Err(invalid("name", "The config has this very folder already."));
    }
    request.save(&editor).await?;
    advise(request.invocation, &editor, request.config.has_entries, request);
    Ok(Acted::go("/skills", format!("Added `{name}`.")))
}

pub async fn remove(request: &PageRequest<'_>) -> Result<Acted> {
    let source = request.entry("skills")?;
    let question = format!("Stop serving the skills of `{}`? No file of yours is deleted.", source.key);
    request.remove("skills", &source, &question).await?;
    Ok(Acted::reload(format!("Removed `{}`.", source.key)))
}
