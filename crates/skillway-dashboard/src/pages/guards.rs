//! A server's sandbox, its lock on tools, and its secrets. No secret's value is ever shown or taken here.

use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;
use maud::{Markup, html};
use serde_json::{Value, json};
use skillway::{Endpoint, Sandbox};
use skillway_app::daemon::{self, Order};
use skillway_app::report::Reporter;
use skillway_config::Server;
use skillway_config::document::{Object, field as member, texts};
use skillway_config::edit::Editor;
use skillway_config::secrets::{describe, named_secrets};

use crate::answer::{Acted, invalid};
use crate::entries::ConfigEntry;
use crate::request::PageRequest;
use crate::widgets::{self, Tone, area, badge, card, field, input, named, select, tick, url};

/// The form's view of the key `sandbox`.
#[derive(PartialEq)]
struct SandboxForm {
    /// "on", "off", or empty if the entry does not say.
    state: String,
    is_preset: bool,
    has_network: bool,
    write: Vec<String>,
    hide: Vec<String>,
}

impl SandboxForm {
    fn of(value: &Value) -> Self {
        let state = match value {
            Value::Null => "",
            Value::Bool(false) => "off",
            _ => "on",
        };
        Self {
            state: state.to_owned(),
            is_preset: !value.is_object() || member(value, "preset") == true,
            has_network: member(value, "network") != false,
            write: texts(member(value, "write")),
            hide: texts(member(value, "hide")),
        }
    }

    /// The form as it was sent. A path that `stored` has is taken as it is written there.
    fn sent(request: &PageRequest, stored: &Self) -> Self {
        let paths = |key: &str, known: &[String]| {
            let path = |line: &str| {
                known
                    .iter()
                    .find(|path| path.trim() == line)
                    .cloned()
                    .unwrap_or_else(|| request.typed().pasted_path(line))
            };
            request.get(key).lines().map(str::trim).filter(|line| !line.is_empty()).map(path).collect()
        };
        Self {
            state: request.get("sandbox").to_owned(),
            is_preset: request.has("preset"),
            has_network: request.has("network"),
            write: paths("write", &stored.write),
            hide: paths("hide", &stored.hide),
        }
    }

    fn value(&self) -> Value {
        let mut table = Object::new();
        table.extend(self.is_preset.then(|| ("preset".to_owned(), true.into())));
        let lists = [("write", &self.write), ("hide", &self.hide)].into_iter().filter(|(_, paths)| !paths.is_empty());
        table.extend(lists.map(|(key, paths)| (key.to_owned(), json!(paths))));
        table.extend((!self.has_network).then(|| ("network".to_owned(), false.into())));
        match &*self.state {
            "off" => false.into(),
            "on" if self.is_preset && table.len() == 1 => true.into(),
            "on" => table.into(),
            _ => Value::Null,
        }
    }
}

pub(super) fn cards(request: &PageRequest, entry: &ConfigEntry) -> Markup {
    let Some(server) = request.config.server(&entry.key) else {
        return widgets::empty(
            "This server is off, or has a fault",
            "Its guards are shown once it can be used.",
            &html! {},
        );
    };
    let hint = "A new or changed tool is withheld from every agent until you approve it under Review.";
    let lock = widgets::setting(
        &named("/server/lock", &entry.key),
        "Lock its tools",
        hint,
        server.upstream.tool_lock.is_enforced,
    );
    html! {
        div.split.even {
            (card("Sandbox", &sandbox(request, entry, server)))
            div { (card("Secrets", &secrets(request, entry, server))) (card("Tools", &html! { div #lock data-live { (lock) } })) }
        }
    }
}

/// What holds now, from whichever entry it comes.
fn in_force(request: &PageRequest, sandbox: Option<&Sandbox>) -> Markup {
    let Some(sandbox) = sandbox else {
        return html! { p { (badge(Tone::Plain, "Not confined")) " It runs with all your rights." } };
    };
    let list = |preset: &str, paths: &[PathBuf], rest: &str| {
        let preset = sandbox.is_preset.then(|| preset.to_owned());
        preset.into_iter().chain(paths.iter().map(|path| request.short(path))).chain([rest.to_owned()]).join(", ")
    };
    let is_ours = |path: &&PathBuf| {
        let config = request.invocation.config_file().unwrap_or_default();
        let is_config = [config.with_extension("lock"), config.with_extension("tokens.json"), config].contains(path);
        is_config || request.invocation.places.iter().any(|places| [&places.state, &places.cache].contains(path))
    };
    let hidden: Vec<PathBuf> = sandbox.hide.iter().filter(|path| !is_ours(path)).cloned().collect();
    html! {
        p { (badge(Tone::Good, "Confined")) " Where the sandbox cannot be enforced, the server does not start." }
        dl.facts {
            dt { "Writes to" } dd { (list("its working folder, the folders among its arguments", &sandbox.write, "a private folder")) }
            dt { "Cannot read" } dd { (list("your usual credentials", &hidden, "Skillway's own files")) }
            dt { "Network" } dd { @if sandbox.network { "yes" } @else { "no" } }
        }
    }
}

fn sandbox(request: &PageRequest, entry: &ConfigEntry, server: &Server) -> Markup {
    if !matches!(server.upstream.endpoint, Endpoint::Command(_)) {
        return html! { p.muted { "It runs elsewhere, so there is no program here to confine." } };
    }
    let form = SandboxForm::of(entry.get("sandbox"));
    let states: &[_] = match entry.package.is_some() || form.state == "off" {
        true => &[("", "As its package says, or else off"), ("on", "On"), ("off", "Off")],
        false => &[("", "Off"), ("on", "On")],
    };
    html! {
        (in_force(request, server.upstream.sandbox.as_ref()))
        form.sandbox method="post" action=(url("/server/sandbox", &[("name", &entry.key), ("seen", &request.seen(entry, &["sandbox"]))])) {
            (field("Sandbox", "", &select("sandbox", &form.state, states)))
            div.of-sandbox {
                (tick("preset", "on", "Hide my usual credentials, and let it write to its working folder", form.is_preset))
                (tick("network", "on", "Let it use the network", form.has_network))
                (field("It may also write to", "One file or folder a line.", &area("write", &form.write.join("\n"), "~/notes", 2)))
                (field("It cannot read", "", &area("hide", &form.hide.join("\n"), "~/private", 2)))
            }
            button { "Save the sandbox" }
        }
    }
}

fn secrets(request: &PageRequest, entry: &ConfigEntry, server: &Server) -> Markup {
    let source = |name: &str| match server.upstream.secrets.iter().find(|secret| secret.name == name) {
        Some(secret) => {
            let (program, args) = secret.command.split_at(secret.command.len().min(1));
            let fields = Object::from_iter([("command".to_owned(), json!(program)), ("args".to_owned(), json!(args))]);
            (format!("`{}` gives it at each start.", describe(&fields)), badge(Tone::Good, "From a command"))
        }
        None if request.invocation.environment.expand(&format!("${{{name}}}")).is_ok() => {
            ("It comes from the environment of whoever starts Skillway.".to_owned(), badge(Tone::Plain, "Set here"))
        }
        None => ("This dashboard was started without it.".to_owned(), badge(Tone::Warn, "Not set here")),
    };
    let written_out = named_secrets(&entry.fields)
        .into_iter()
        .map(|(_, name)| (name, ("Its value stands in the config.".to_owned(), badge(Tone::Warn, "Written out"))));
    let referred = server.variables_used().into_iter().map(|name| (name.clone(), source(&name)));
    let rows: Vec<_> = referred.chain(written_out).collect();
    html! {
        @if rows.is_empty() { p.muted { "It gets no variable or secret of yours." } }
        ul.rows { @for (name, (remark, mark)) in rows { li { div { code { (name) } small { (widgets::prose(&remark)) } } (mark) } } }
        details {
            summary { "Get a secret from a command" }
            form method="post" action=(named("/server/secret", &entry.key)) {
                (field("Variable", "", &input("variable", "", "GITHUB_TOKEN")))
                (field("Command", "It runs at each start of the server, and its output is stored nowhere.", &input("command", "", "gh auth token")))
                button { "Save the secret" }
            }
        }
    }
}

/// A copy that is running has the old guards, and so must not go on.
async fn restart(request: &PageRequest<'_>, entry: &ConfigEntry, said: &str) -> Result<Acted> {
    daemon::give(request.invocation, &Order::StopServers(vec![entry.key.clone()])).await?;
    if entry.is_wrapped {
        request.note("A copy that an agent has started keeps its old settings until that agent restarts it.");
    }
    Ok(Acted::reload(said))
}

pub async fn save_sandbox(request: &PageRequest<'_>) -> Result<Acted> {
    let stored = SandboxForm::of(request.entry("servers")?.get("sandbox"));
    let sent = SandboxForm::sent(request, &stored);
    if sent == stored {
        return Ok(Acted::Said("Nothing was changed.".to_owned()));
    }
    let edit = |entry: &ConfigEntry| request.still(entry, &["sandbox"]).map(|()| vec![("sandbox", sent.value())]);
    restart(request, &request.change("servers", edit).await?, "Saved the sandbox.").await
}

pub async fn lock_tools(request: &PageRequest<'_>) -> Result<Acted> {
    let is_on = request.has("on");
    // A package's servers are locked unless an entry says otherwise.
    let is_packaged = request.entry("servers")?.package.is_some();
    let value = if is_on || is_packaged { is_on.into() } else { Value::Null };
    request.change("servers", |_| Ok(vec![("lock_tools", value)])).await.map(|_| Acted::Said(String::new()))
}

pub async fn save_secret(request: &PageRequest<'_>) -> Result<Acted> {
    let entry = request.entry("servers")?;
    let server = request.config.named(&entry.key)?;
    let is_variable = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let name = request
        .given("variable")
        .filter(is_variable)
        .ok_or_else(|| invalid("variable", "Use letters, digits and `_`."))?;
    let command = shlex::split(request.get("command")).filter(|words| !words.is_empty());
    let command = command.ok_or_else(|| invalid("command", "Give a command, with each of its quotes closed."))?;

    let mut editor = Editor::open(request.invocation, entry.is_project)?;
    if editor.entries("secrets").any(|(own, secret)| own == name && texts(member(secret, "command")) != command) {
        request.ask(
            &format!("The secret `{name}` has another command. Replace that, for every server that uses it?"),
            &[],
        )?;
    }
    editor.set("secrets", name, [("command", command.into())])?;
    if !server.variables_used().contains(name) {
        if !matches!(server.upstream.endpoint, Endpoint::Command(_)) {
            return Err(invalid(
                "variable",
                format!("First write `${{{name}}}` in its URL or in a header, under Settings."),
            ));
        }
        editor.set("servers", &entry.key, [entry.listing("secrets", name, true)])?;
    }
    request.save(&editor).await?;
    restart(request, &entry, &format!("`{name}` now comes from that command.")).await
}
