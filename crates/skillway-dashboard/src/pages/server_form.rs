//! The form that adds a server or edits one. A stored secret is in it only as a mask.

use std::path::Path;

use anyhow::Result;
use maud::{Markup, html};
use serde_json::Value;
use skillway::Entry;
use skillway_app::editing::advise;
use skillway_app::editing::typed::Typed;
use skillway_config::document::{Object, texts};
use skillway_config::edit::Editor;
use skillway_config::secrets::{editable, unmasked};

use super::importing;
use crate::answer::{Acted, Shown, invalid};
use crate::entries::ConfigEntry;
use crate::layout::Section;
use crate::request::PageRequest;
use crate::widgets::{self, area, field, input, named, select, tick};

/// The keys that the form writes: a program's, an address's, and those of both.
const KEYS: [&str; 12] = [
    "description",
    "command",
    "args",
    "env",
    "cwd",
    "url",
    "headers",
    "transport",
    "start_timeout",
    "call_timeout",
    "idle_timeout",
    "shared",
];
const OF_A_PROGRAM: [&str; 6] = ["command", "args", "env", "cwd", "env_file", "pass_env"];
const OF_AN_ADDRESS: [&str; 4] = ["url", "headers", "transport", "oauth"];

/// What the control of `key` holds at first.
fn shown(fields: &Object, key: &str) -> String {
    match fields.get(key) {
        Some(Value::Bool(is_on)) => if *is_on { "on" } else { "" }.to_owned(),
        Some(value) if key == "transport" => texts(value).concat().to_lowercase(),
        Some(value) if ["cwd", "description"].contains(&key) || key.ends_with("_timeout") => texts(value).concat(),
        _ => editable(fields, key),
    }
}

fn controls(fields: &Object) -> Markup {
    let shown = |key| shown(fields, key);
    let is_url = fields.contains_key("url");
    let secrets = |form: &str| match fields.is_empty() {
        true => format!("One {form} a line. Write `${{VARIABLE}}` to keep a secret out of the config."),
        false => format!(
            "One {form} a line. `[secret]` stands for the stored value, which is kept if you leave its line alone."
        ),
    };
    html! {
        fieldset.segments {
            legend.hidden { "How it is reached" }
            label { input type="radio" autocomplete="off" name="kind" value="command" checked[!is_url]; "A program" }
            label { input type="radio" autocomplete="off" name="kind" value="url" checked[is_url]; "An address" }
        }
        div.of-command {
            (field("Command", "A whole command line is split into its arguments.", &input("command", &shown("command"), "npx -y @modelcontextprotocol/server-memory")))
            (field("Arguments", "One a line, without quotes.", &area("args", &shown("args"), "", 2)))
            (field("Variables", &secrets("`NAME=value`"), &area("env", &shown("env"), "API_KEY=${MY_API_KEY}", 2)))
        }
        div.of-url {
            (field("URL", "", &input("url", &shown("url"), "https://example.com/mcp")))
            (field("Headers", &secrets("`Name: value`"), &area("headers", &shown("headers"), "Authorization: Bearer ${MY_TOKEN}", 2)))
        }
        details {
            summary { "More settings" }
            div.of-command { (field("Working folder", "", &input("cwd", &shown("cwd"), "The caller's"))) }
            div.of-url { (field("Transport", "", &select("transport", &shown("transport"), &[("", "Try both"), ("http", "Streamable HTTP"), ("sse", "HTTP+SSE")]))) }
            div.row {
                @for (key, label, default) in [("start_timeout", "Time to start", "2m"), ("call_timeout", "Time for a call", "5m"), ("idle_timeout", "Stop when idle for", "30m")] {
                    (field(label, "", &input(key, &shown(key), default)))
                }
            }
            (tick("shared", "on", "All agents share one running copy", !shown("shared").is_empty()))
        }
    }
}

pub fn new_page() -> Shown {
    let form = html! {
        form.server method="post" action="/servers/add" {
            (field("Name", "It is also the name of the skill.", &input("name", "", "memory")))
            (controls(&Object::new()))
            button.primary data-busy="Adding…" { "Add the server" }
        }
    };
    let body = html! {
        (widgets::heading(Some(("Servers", "/servers")), "Add a server", &html! { "It is started once, to learn its tools." }, &html! {}))
        div.split.even { (widgets::card("Describe it", &form)) div { (importing::cards()) } }
    };
    Section::Servers.page("Add a server", body)
}

pub(super) fn edit_form(request: &PageRequest, server: &ConfigEntry, entry: Option<&Entry>) -> Markup {
    let hint = match entry {
        Some(entry) if entry.origin().folder().is_some() => {
            "Its guidance skill's own description is used while that is there."
        }
        _ => "The agent picks the skill by this. Left empty, it is built from the tools.",
    };
    let built = entry.filter(|entry| entry.is_indexed()).map_or("", Entry::description);
    html! {
        form.server method="post" action=(widgets::url("/server/save", &[("name", &server.key), ("seen", &request.seen(server, &KEYS))])) {
            (field("Description of its skill", hint, &area("description", &server.text("description"), built, 3)))
            (controls(&server.fields))
            button.primary data-busy="Saving…" { "Save" }
        }
    }
}

/// The values of the controls that differ from the stored `fields`. The others stay as they are written.
fn changes(request: &PageRequest, fields: &Object, is_project: bool) -> Result<Vec<(&'static str, Value)>> {
    let (needed, foreign): (_, &[&str]) =
        if request.get("kind") == "url" { ("url", &OF_A_PROGRAM) } else { ("command", &OF_AN_ADDRESS) };
    if !request.has(needed) {
        let what = if needed == "url" { "the server's address" } else { "the program that starts the server" };
        return Err(invalid(needed, format!("Give {what}.")));
    }
    let project_file = request.invocation.project_file().filter(|_| is_project);
    let typed = Typed { invocation: request.invocation, project: project_file.as_deref().and_then(Path::parent) };
    let lines_of = |key| unmasked(fields, key, request.get(key)).map_err(|fault| invalid(key, fault));
    let mut changes: Vec<_> = foreign.iter().map(|key| (*key, Value::Null)).collect();
    for key in KEYS.into_iter().filter(|key| !foreign.contains(key) && request.get(key) != shown(fields, key).trim()) {
        let mut lines =
            if key == "description" { Vec::from_iter(request.given(key).map(str::to_owned)) } else { lines_of(key)? };
        if key == "command" {
            if typed.is_command_line(&lines[0]) {
                lines = shlex::split(&lines[0])
                    .filter(|words| !words.is_empty())
                    .ok_or_else(|| invalid(key, "A quote here is not closed, or this is only a comment."))?;
            }
            lines.extend(lines_of("args")?);
        }
        for (own, value) in typed.values(key, &lines)? {
            // A command line also sets `args`, and the working folder that it implies must not replace the user's.
            if changes.iter().all(|(other, _)| *other != own) && (own != "cwd" || key == "cwd" || !request.has("cwd")) {
                changes.push((own, value));
            }
        }
    }
    Ok(changes)
}

pub async fn add(request: &PageRequest<'_>) -> Result<Acted> {
    let name = request.given("name").ok_or_else(|| invalid("name", "Give it a name."))?;
    let fields = changes(request, &Object::new(), false)?.into_iter().filter(|(_, value)| !value.is_null());
    let mut editor = Editor::open(request.invocation, false)?;
    let added = editor.add("servers", name, fields.map(|(key, value)| (key.to_owned(), value)).collect());
    if !added? {
        return Err(invalid("name", "The config has this very server already."));
    }
    request.save(&editor).await?;
    advise(request.invocation, &editor, request.config.has_entries, request);
    Ok(Acted::Go { to: Some(named("/server", name)), said: format!("Added `{name}`."), then: Some("refresh") })
}

pub async fn save(request: &PageRequest<'_>) -> Result<Acted> {
    let edit = |server: &ConfigEntry| {
        request.still(server, &KEYS).and_then(|()| changes(request, &server.fields, server.is_project))
    };
    request.change("servers", edit).await?;
    Ok(Acted::Go { to: None, said: "Saved.".to_owned(), then: Some("refresh") })
}
