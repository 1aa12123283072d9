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
use skillway_config::secrets::{editable, edited};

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
const OF_A_PROGRAM: [&str; 8] = ["command", "args", "env", "cwd", "env_file", "pass_env", "secrets", "sandbox"];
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
    let transport = shown("transport");
    let mut transports = vec![("", "Try both"), ("http", "Streamable HTTP"), ("sse", "HTTP+SSE")];
    // A misspelt one is offered too, or saving the form would remove it unasked.
    transports.extend(transports.iter().all(|(known, _)| *known != transport).then_some((&*transport, &*transport)));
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
            (field("Command", "A whole command line is split, and takes the place of the arguments below.", &input("command", &shown("command"), "npx -y @modelcontextprotocol/server-memory")))
            (field("Arguments", r#"One a line. Only an empty one, or one with a line break or outer blanks, needs quotes, as in `"a\nb"`."#, &area("args", &shown("args"), "", 2)))
            (field("Variables", &secrets("`NAME=value`"), &area("env", &shown("env"), "API_KEY=${MY_API_KEY}", 2)))
        }
        div.of-url {
            (field("URL", "", &input("url", &shown("url"), "https://example.com/mcp")))
            (field("Headers", &secrets("`Name: value`"), &area("headers", &shown("headers"), "Authorization: Bearer ${MY_TOKEN}", 2)))
        }
        details {
            summary { "More settings" }
            div.of-command { (field("Working folder", "", &input("cwd", &shown("cwd"), "The caller's"))) }
            div.of-url { (field("Transport", "", &select("transport", &transport, &transports))) }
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

/// Whether the control of `key` holds other text than it was given. A browser drops or rewrites line breaks by itself.
fn is_edited(request: &PageRequest, fields: &Object, key: &str) -> bool {
    let has_lines = ["description", "args", "env", "headers"].contains(&key);
    let plain = |text: &str| {
        text.replace("\r\n", "\n").replace(['\r', '\n'], if has_lines { "\n" } else { "" }).trim().to_owned()
    };
    plain(request.get(key)) != plain(&shown(fields, key))
}

/// The parts of the field `key`, as the form now has it.
fn parts(request: &PageRequest, fields: &Object, key: &str) -> Result<Vec<String>> {
    match key {
        "description" => Ok(Vec::from_iter(request.given(key).map(str::to_owned))),
        "cwd" => Ok(Vec::from_iter(request.given(key).map(|path| request.typed().pasted_path(path)))),
        _ => edited(fields, key, request.get(key)).map_err(|fault| invalid(key, fault)),
    }
}

/// The program, and then the arguments that are to be written with it. The stored ones are left out if they are untouched.
fn command_line(request: &PageRequest, fields: &Object) -> Result<Vec<String>> {
    let typed = request.typed();
    let line = parts(request, fields, "command")?.concat();
    let mut words = match typed.is_command_line(&line) {
        true => shlex::split(&line).filter(|words| !words.is_empty()),
        false => Some(vec![line]),
    }
    .ok_or_else(|| invalid("command", "A quote here is not closed, or this is only a comment."))?;
    words[0] = typed.pasted_path(&words[0]);
    if is_edited(request, fields, "args") {
        words.extend(parts(request, fields, "args")?);
    }
    Ok(words)
}

/// The values of the controls that differ from the stored `fields`. The others stay as they are written.
fn changes(request: &PageRequest, fields: &Object, is_project: bool) -> Result<Vec<(&'static str, Value)>> {
    let (needed, what, foreign): (_, _, &[&str]) = match request.get("kind") {
        "url" => ("url", "the server's address", &OF_A_PROGRAM),
        _ => ("command", "the program that starts the server", &OF_AN_ADDRESS),
    };
    if !request.has(needed) {
        return Err(invalid(needed, format!("Give {what}.")));
    }
    let project_file = request.invocation.project_file().filter(|_| is_project);
    let typed = Typed { invocation: request.invocation, project: project_file.as_deref().and_then(Path::parent) };
    let mut changes: Vec<(&str, Value)> = Vec::new();
    for key in KEYS.into_iter().filter(|key| !foreign.contains(key) && is_edited(request, fields, key)) {
        let lines = if key == "command" { command_line(request, fields)? } else { parts(request, fields, key)? };
        for (own, value) in typed.values(key, &lines)? {
            // A command line also sets `args`, and the working folder that it implies must not replace the user's.
            if changes.iter().all(|(other, _)| *other != own) && (own != "cwd" || key == "cwd" || !request.has("cwd")) {
                changes.push((own, with_stored_types(value, fields.get(own).unwrap_or_default())));
            }
        }
    }
    let lost: Vec<&str> = foreign.iter().copied().filter(|key| fields.contains_key(*key)).collect();
    if !lost.is_empty() {
        let kind = if needed == "url" { "an address" } else { "a program" };
        let details: Vec<String> = lost.iter().map(|key| format!("`{key}`")).collect();
        request
            .ask(&format!("These settings do not go with {kind}. Delete them, with any secrets in them?"), &details)?;
    }
    Ok(lost.into_iter().map(|key| (key, Value::Null)).chain(changes).collect())
}

/// A table of variables or headers, in which each value that still reads the same is the `stored` one, such as a number.
fn with_stored_types(mut table: Value, stored: &Value) -> Value {
    for (name, value) in table.as_object_mut().into_iter().flatten() {
        if let Some(old) = stored.get(name).filter(|old| texts(old) == texts(value)) {
            value.clone_from(old);
        }
    }
    table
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
    let mut is_changed = false;
    let edit = |server: &ConfigEntry| {
        request.still(server, &KEYS)?;
        changes(request, &server.fields, server.is_project).inspect(|changes| is_changed = !changes.is_empty())
    };
    request.change("servers", edit).await?;
    Ok(match is_changed {
        true => Acted::Go { to: None, said: "Saved.".to_owned(), then: Some("refresh") },
        false => Acted::Said("Nothing was changed.".to_owned()),
    })
}
