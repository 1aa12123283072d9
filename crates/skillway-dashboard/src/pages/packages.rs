//! Packages: the list, one package, and adding and removing one.

use anyhow::Result;
use maud::{Markup, html};
use serde_json::json;
use skillway_app::editing::advise;
use skillway_app::editing::typed::Typed;
use skillway_app::packages::add::{Addition, Wanted};
use skillway_app::packages::{SourceOptions, entry_for, of_locked, revision, rollback};
use skillway_app::report::{Level, Reporter, count};
use skillway_config::Usage;
use skillway_config::edit::Editor;
use skillway_config::package::{Package, Place};
use skillway_config::secrets::describe;

use crate::answer::{Acted, Shown, invalid};
use crate::entries::ConfigEntry;
use crate::layout::Section;
use crate::request::PageRequest;
use crate::widgets::{self, Button, Tone, area, badge, card, field, input, named, tick, url};

/// Each `[packages.*]`, and each `[skills.*]` that the lock has, with its section.
fn entries(request: &PageRequest) -> Vec<(&'static str, ConfigEntry)> {
    let sources = request.written("skills").into_iter().filter(|entry| package(request, &entry.key).is_ok());
    request
        .written("packages")
        .into_iter()
        .map(|entry| ("packages", entry))
        .chain(sources.map(|entry| ("skills", entry)))
        .collect()
}

pub(super) fn package<'a>(request: &'a PageRequest, name: &str) -> Result<&'a Package, Usage> {
    request
        .config
        .packages()
        .find(|package| package.name == name)
        .ok_or_else(|| Usage(format!("There is no package `{name}`.")))
}

fn chosen(request: &PageRequest) -> Result<(&'static str, ConfigEntry), Usage> {
    let name = request.get("name");
    entries(request)
        .into_iter()
        .find(|(_, entry)| entry.key == name)
        .ok_or_else(|| Usage(format!("There is no package `{name}`.")))
}

/// What the lock has for `entry`, or why it has nothing.
fn standing(request: &PageRequest, entry: &ConfigEntry) -> Markup {
    match package(request, &entry.key).map(|package| &package.locked) {
        _ if entry.is_off() => badge(Tone::Plain, "Off"),
        Err(_) => badge(Tone::Bad, "Config fault"),
        Ok(None) => badge(Tone::Warn, "Not locked"),
        Ok(Some(locked)) => {
            html! { span.muted { (count(locked.skills.len(), "skill")) ", " (count(locked.servers.len(), "server")) } }
        }
    }
}

fn origin(request: &PageRequest, entry: &ConfigEntry) -> String {
    let locked = package(request, &entry.key).ok().and_then(|package| package.locked.as_ref());
    locked.into_iter().fold(describe(&entry.fields), |origin, locked| format!("{origin} · {}", revision(locked)))
}

pub fn page(request: &PageRequest<'_>) -> Shown {
    let all = entries(request);
    let list = html! {
        ul.card.rows {
            @for (_, entry) in &all {
                li {
                    div {
                        a.name href=(named("/package", &entry.key)) { (entry.key) }
                        @if entry.is_project { " " (badge(Tone::Plain, "project")) }
                        small { (origin(request, entry)) }
                    }
                    (standing(request, entry))
                }
            }
        }
    };
    let hint = "A git URL, `OWNER/REPO`, a folder, a bundle, or a name in the MCP Registry.";
    let form = html! {
        form #package method="post" action="/packages/add" data-into="proposal" {
            (field("Address", hint, &input("source", "", "anthropics/skills")))
            details {
                summary { "More options" }
                (field("Plugins", "For a marketplace. `*` is all of them.", &input("plugins", "", "")))
                (field("Only these skills", "", &input("skills", "", "pdf, docx")))
                (field("Branch, tag, commit or version", "", &input("rev", "", "")))
                (field("Another name", "", &input("name", "", "")))
                (field("Values that its server asks for", "One a line. Give a secret as `NAME=${VARIABLE}`.", &area("values", "", "NAME=value", 2)))
                (tick("project", "on", &format!("Only for the project {}", request.short(&request.invocation.here)), false))
            }
            button.primary data-busy="Reading…" { "Show what it has" }
        }
    };
    let check = Button { busy: Some("Asking…"), into: Some("proposal"), ..Button::default() };
    let actions = html! { @if !all.is_empty() { (check.to("/packages/outdated", "Check for updates")) } };
    let lead = html! { "Skills and servers from elsewhere. Each stays at what the lock says until you update it." };
    let if_none =
        "A package is a repository of skills, a plugin or a bundle. You see all that it brings before it is added.";
    let body = html! {
        (widgets::heading(None, "Packages", &lead, &actions))
        div #proposal {}
        div.split {
            @if all.is_empty() { (widgets::empty("No packages yet", if_none, &html! {})) } @else { (list) }
            (card("Add a package", &form))
        }
    };
    Section::Packages.page("Packages", body)
}

pub fn one(request: &PageRequest<'_>) -> Result<Shown> {
    let (section, entry) = chosen(request)?;
    let name = &entry.key;
    let package = package(request, name).ok();
    let check = Button { class: "primary", busy: Some("Asking…"), into: Some("proposal"), ..Button::default() };
    let actions = html! {
        (widgets::danger_button(&named("/package/remove", name), "Remove"))
        @if package.is_some() { (check.to(&named("/packages/changes", name), "Check for an update")) }
    };
    let subject = format!("{section}.{name}");
    let body = html! {
        (widgets::heading(Some(("Packages", "/packages")), name, &html! { (origin(request, &entry)) }, &actions))
        (widgets::problems(request.catalog.problems().iter().filter(|problem| problem.is_about(&subject))))
        div #proposal {}
        @if let Some(package) = package {
            div.split { (card("What it brings", &contents(request, package))) (card("Other versions", &versions(request, package)?)) }
        }
    };
    Ok(Section::Packages.page(name, body))
}

fn contents(request: &PageRequest, package: &Package) -> Markup {
    let Some(locked) = &package.locked else {
        return html! { p.muted { "The lock does not have it yet. An update puts it there." } };
    };
    html! {
        ul.rows {
            @for name in locked.servers.keys() { li { a.name href=(named("/server", name)) { (name) } (badge(Tone::Plain, "MCP server")) } }
            @for name in locked.skills.values().map(|skill| &skill.name) {
                li { @if request.catalog.get(name).is_some() { a.name href=(named("/skill", name)) { (name) } } @else { strong { (name) } } (badge(Tone::Plain, "skill")) }
            }
        }
        @if !locked.servers.is_empty() { details { summary { "As the lock has it" } (lines(&of_locked(package))) } }
    }
}

fn versions(request: &PageRequest, package: &Package) -> Result<Markup> {
    let earlier = rollback::earlier(package, &request.invocation.places()?).and_then(|earlier| earlier.locked);
    let roll_back = Button { busy: Some("Rolling back…"), ..Button::default() };
    Ok(html! {
        @match earlier {
            Some(earlier) => {
                p { "Before its last update it was at " (revision(&earlier)) "." }
                p { (roll_back.to(&named("/package/rollback", &package.name), "Roll back")) }
            }
            None => p.muted { "After an update, you can roll it back here." },
        }
        @if matches!(package.place, Place::Mirror(_) | Place::Registry { .. }) {
            form.row method="post" action=(named("/packages/changes", &package.name)) data-into="proposal" {
                (field("Go to", "", &input("rev", "", "A tag, commit or version")))
                button data-busy="Asking…" { "Compare" }
            }
        }
    })
}

/// Lines that describe a package. They hold its author's text, so nothing in them is taken as markup.
fn lines(lines: &[String]) -> Markup {
    crate::files::text(&skillway_app::report::without_options(&lines.join("\n")))
}

/// Shows what the source in the form has or, if that is what was `seen`, adds it.
pub async fn add(request: &PageRequest<'_>) -> Result<Acted> {
    let invocation = request.invocation;
    let source = request.given("source").ok_or_else(|| invalid("source", "Give the package's address."))?;
    let editor = Editor::open(invocation, request.has("project"))?;
    let typed = Typed { invocation, project: editor.is_project.then(|| editor.folder()) };
    let values: Vec<String> =
        request.get("values").lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned).collect();
    let options = SourceOptions {
        rev: request.given("rev"),
        registry: invocation.environment.get("SKILLWAY_REGISTRY").and_then(|url| url.to_str()),
        skills: &request.list("skills"),
        values: &values,
        ..SourceOptions::default()
    };
    let (fallback_name, fields) =
        entry_for(&typed.pasted_path(source), &options, &typed).map_err(|error| invalid("source", error))?;
    let wanted = Wanted { name: request.given("name").map(str::to_owned), fallback_name, fields, at: None };
    let mut addition = Addition::new(invocation, editor.clone())?;
    let errors = addition.propose_all(wanted, &request.list("plugins")).await?;
    errors.iter().for_each(|error| request.say(Level::Error, &format!("{error:#}")));

    let preview = addition.preview();
    let locked: Vec<_> =
        addition.proposals.iter().map(|proposal| (&proposal.fields, proposal.resolved.locked())).collect();
    let seen = request.seal(json!([preview, locked, editor.is_project]));
    if request.get("seen") == seen {
        let added = count(addition.proposals.len(), "package");
        if request.has("sandbox") {
            addition.confine()?;
        }
        addition.carry_out(true, request).await?;
        advise(invocation, &editor, editor.has_entries(), request);
        request.dashboard.live.expect_change().await;
        return Ok(Acted::go("/packages", format!("Added {added}.")));
    } else if request.has("seen") {
        request.warn(
            "The package or your options changed after that preview, so nothing was added. This is what it has now.",
        );
    }
    let button = |class, sandbox, label| {
        let button =
            Button {
                class, busy: Some("Adding…"), with: Some("package"), into: Some("proposal"), ..Button::default()
            };
        button.to(&url("/packages/add", &[("seen", &seen), ("sandbox", sandbox)]), label)
    };
    let body = html! {
        (lines(&preview))
        @if !addition.is_needed() { p.muted { "There is nothing to add that the config does not have." } }
        @else if addition.unconfined().is_empty() { (button("primary", "", "Add it")) }
        @else {
            p.muted { "Its servers run on this machine. A sandbox hides your credentials from them, and limits where they write." }
            div.actions { (button("primary", "on", "Add it in a sandbox")) (button("", "", "Add it without a sandbox")) }
        }
    };
    Ok(Acted::Part(card("What it has", &body)))
}

pub async fn remove(request: &PageRequest<'_>) -> Result<Acted> {
    let (section, entry) = chosen(request)?;
    request.remove(section, &entry, &format!("Remove `{}`, with its skills and its servers?", entry.key)).await?;
    Ok(Acted::go("/packages", format!("Removed `{}`.", entry.key)))
}
