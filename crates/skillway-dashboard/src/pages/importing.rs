//! Taking servers from the agents' configs, or from pasted JSON.

use anyhow::Result;
use itertools::Itertools;
use maud::{Markup, html};
use serde_json::json;
use skillway_app::editing::advise;
use skillway_app::editing::import::{self, Adopted};
use skillway_app::report::{self, count};
use skillway_config::clients::{ClientFile, Location};
use skillway_config::document::{Document, at, members};
use skillway_config::edit::Editor;
use skillway_config::merge::Outcome;

use crate::answer::{Acted, invalid};
use crate::request::PageRequest;
use crate::widgets::{self, Button, Tone, badge, named};

const EXAMPLE: &str = r#"{
  "mcpServers": {
    "memory": { "command": "npx", "args": ["-y", "@modelcontextprotocol/server-memory"] }
  }
}"#;

fn look_button(class: &str) -> Markup {
    Button { class, into: Some("found"), busy: Some("Looking…"), ..Button::default() }
        .to("/servers/import", "Import from your agents")
}

/// What to do when there is no server.
pub(super) fn first_server() -> Markup {
    let actions = html! { (look_button("primary")) a.button href="/servers/new" { "Add a server" } };
    let text = "Copy the servers that your agents have already, or add one by its command or URL. Your agents' own files are only read.";
    html! { (widgets::empty("Bring your first MCP server", text, &actions)) div #found {} }
}

pub(super) fn cards() -> Markup {
    let paste = html! {
        form method="post" action="/servers/paste" {
            (widgets::field("JSON", "From a server's README or any client's config, with one server or several.", &widgets::area("json", "", EXAMPLE, 7)))
            button data-busy="Adding…" { "Add from JSON" }
        }
    };
    let look = html! { p.muted { "Looks through the configs of the agents on this machine, and shows what it finds first." } (look_button("")) };
    html! { (widgets::card("Or paste JSON", &paste)) (widgets::card("Or import", &look)) div #found {} }
}

/// Writes what `editor` has adopted, and goes on to try it.
async fn finish(request: &PageRequest<'_>, editor: &Editor, adopted: &Adopted) -> Result<Acted> {
    request.save(editor).await?;
    report::problems(request, &adopted.problems);
    advise(request.invocation, editor, request.config.has_entries, request);
    Ok(match &adopted.servers.iter().filter(|server| server.outcome != Outcome::Unchanged).collect::<Vec<_>>()[..] {
        [] => {
            let names = adopted.servers.iter().map(|server| &*server.name).join("`, `");
            Acted::go("/servers", format!("The config has that already, as `{}`.", names))
        }
        [one] => Acted::Go {
            to: Some(named("/server", &one.name)),
            said: format!("Added `{}`.", one.name),
            then: Some("refresh"),
        },
        all => Acted::Go {
            to: Some("/servers".to_owned()),
            said: format!("Added {}.", count(all.len(), "server")),
            then: Some("index"),
        },
    })
}

pub async fn paste(request: &PageRequest<'_>) -> Result<Acted> {
    let invocation = request.invocation;
    let text = request.given("json").ok_or_else(|| invalid("json", "Paste a server's JSON here."))?;
    let mut lines = text
        .trim_start_matches('\u{feff}')
        .lines()
        .map(|line| if line.trim_start().starts_with("```") { "" } else { line });
    let text = lines.join("\n");
    let location = Location { path: invocation.here.join("pasted.json"), client: None, project: None, named: true };
    let fault = |problem: skillway::format::Problem| {
        invalid(
            "json",
            format!(
                "{}{}",
                problem.line.map_or_else(|| "The JSON: ".to_owned(), |line| format!("Line {line}: ")),
                problem.message
            ),
        )
    };
    let read = |text: String| Document::of(&location.path, Some(text.into_bytes()));
    // A README often shows only the inside of the braces.
    let mut document =
        read(text.clone()).or_else(|problem| read(format!("{{{text}\n}}")).map_err(|_| problem)).map_err(fault)?;
    if members(document.value()).any(|(_, entry)| entry["type"] == "local" || entry["type"] == "remote") {
        document = read(json!({"mcp": document.value()}).to_string()).map_err(fault)?;
    }
    if ["command", "url"].iter().any(|key| document.value()[key].is_string()) {
        return Err(invalid("json", format!("Give the server a name, as in {}", json!({"NAME": {"command": "…"}}))));
    }
    let file = ClientFile::read(&location, document, invocation.read_options(None)).map_err(fault)?;
    let mut editor = Editor::open(invocation, false)?;
    let mut adopted = import::adopt(&mut editor, &[file], true, request);
    adopted.problems.iter_mut().for_each(|problem| problem.path = None);
    match adopted.problems.first() {
        _ if !adopted.servers.is_empty() => finish(request, &editor, &adopted).await,
        Some(problem) => Err(invalid("json", &problem.message)),
        None => Err(invalid("json", "This has no server, or only Skillway itself.")),
    }
}

/// Shows what there is or, with `seen`, takes just that.
pub async fn import(request: &PageRequest<'_>) -> Result<Acted> {
    let mut editor = Editor::open(request.invocation, false)?;
    let (files, unread) = import::read(request.invocation, &[], |_| None)?;
    // The list shows what a project's servers run, so to accept it is the user's yes to them.
    let adopted = import::adopt(&mut editor, &files, true, request);
    let seen = seal_of_servers(request, &files);
    if request.get("seen") == seen {
        return finish(request, &editor, &adopted).await;
    }
    let new = adopted.servers.iter().filter(|server| server.outcome != Outcome::Unchanged).count();
    let rows = html! {
        @for server in &adopted.servers {
            tr {
                td.wide { strong { (server.name) } small { code { (server.runs) } } }
                td { (server.client) small { (request.short(&server.file)) } }
                td { @match server.outcome {
                    Outcome::Added => (badge(Tone::Good, "New")),
                    Outcome::Merged => (badge(Tone::Warn, "Adds settings")),
                    Outcome::Unchanged => (badge(Tone::Plain, "Has it")),
                } }
            }
        }
    };
    let body = html! {
        @if request.has("seen") { (widgets::callout(Tone::Warn, "An agent's config has changed meanwhile, so nothing was imported. This is what it has now.")) }
        @if adopted.servers.is_empty() { p.muted { "No agent on this machine has an MCP server in its config." } } @else {
            (widgets::table(&["Server", "From", "Here"], &rows))
        }
        (widgets::problems(unread.iter().chain(&adopted.problems)))
        @if new > 0 {
            (Button { class: "primary", into: Some("found"), ..Button::default() }.to(&widgets::url("/servers/import", &[("seen", &seen)]), &format!("Import {}", count(new, "server"))))
        }
    };
    Ok(Acted::Part(widgets::card("In your agents' configs", &body)))
}

/// A seal that changes when a server's entry in one of the agents' `files` does, and not with the rest of those files.
pub(super) fn seal_of_servers(request: &PageRequest, files: &[ClientFile]) -> String {
    let sections =
        files.iter().flat_map(|file| file.sections.iter().map(|section| at(file.document.value(), &section.keys)));
    request.seal(json!(sections.collect::<Vec<_>>()))
}
