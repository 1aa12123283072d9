//! Trying a tool. It runs in the daemon, as `skillway call` would have it.

use anyhow::Result;
use maud::{Markup, html};
use serde_json::json;
use skillway::internal::parameters;
use skillway::{JsonObject, Tool, ToolCall};
use skillway_app::daemon::{Daemon, Job, Work};
use skillway_app::report::Log;
use skillway_config::Usage;

use super::server::{marks, usable};
use crate::answer::{Acted, Shown, invalid};
use crate::layout::Section;
use crate::request::PageRequest;
use crate::widgets::{self, Tone, card, named, url};
use crate::{calling, files, markdown, schema_form, state};

fn tool<'a>(request: &'a PageRequest) -> Result<&'a Tool> {
    let name = request.raw("tool").unwrap_or_default();
    let found = usable(request)?.unfiltered_tools().iter().find(|tool| tool.name == name);
    found.ok_or_else(|| Usage(format!("The server lists no tool `{name}`.")).into())
}

pub fn page(request: &PageRequest<'_>) -> Result<Shown> {
    let entry = usable(request)?;
    let tool = tool(request)?;
    let key = entry.server().unwrap_or_default();
    let page = &state::new_id();
    let form = html! { div #arguments { (form(key, tool, page, request.has("raw"), &JsonObject::new())) } };
    let about = html! {
        (markdown::render(tool.description.as_deref().unwrap_or("It has no description."), |_| None))
        details.file { summary { "Its schema" } (files::text(&format!("{:#}", tool.schema_as_json_value()))) }
    };
    let body = html! {
        (widgets::heading(Some((key, &named("/server", key))), &tool.name, &html! { "This runs the real tool." (marks(tool)) }, &html! {}))
        @if entry.tools().iter().all(|own| own.name != tool.name) { (widgets::callout(Tone::Warn, "It is switched off, so a call is refused.")) }
        div.split.even { (card("Arguments", &form)) div { (calling::outlet(page)) (card("About", &about)) } }
    };
    Ok(Section::Servers.page(&*tool.name, body))
}

/// The form for the arguments, as one JSON text or with a control for each.
fn form(server: &str, tool: &Tool, page: &str, is_json: bool, given: &JsonObject) -> Markup {
    let at = |path: &str| url(path, &[("name", server), ("tool", &tool.name), ("page", page)]);
    html! {
        form.calling method="post" action=(at("/server/call")) data-into="result" {
            @if is_json {
                (widgets::field("Arguments", "One JSON object.", &widgets::area("json", &format!("{:#}", json!(given)), "", 8)))
            } @else if parameters(&tool.input_schema).is_empty() {
                p.muted { "It takes no arguments." }
            } @else {
                (schema_form::controls(&tool.input_schema, given))
            }
            div.actions.pinned {
                button.primary data-busy="Running…" { "Run" }
                button.quiet formaction=(at("/server/tool/form")) data-into="arguments" {
                    @if is_json { "Use the form" } @else { "Write JSON instead" }
                }
            }
        }
    }
}

fn arguments(request: &PageRequest, tool: &Tool, complete: bool) -> Result<JsonObject> {
    match request.raw("json") {
        Some(text) => serde_json::from_str(text)
            .map_err(|error| invalid("json", format!("This is not one JSON object: {error}."))),
        None => Ok(schema_form::values(request, &tool.input_schema, complete)?),
    }
}

/// The other kind of form, with the arguments that this one holds.
pub fn other_form(request: &PageRequest<'_>) -> Result<Acted> {
    let tool = tool(request)?;
    let given = arguments(request, tool, false)?;
    let was_json = request.raw("json").is_some();
    if let Some(name) = schema_form::misfit(&tool.input_schema, &given).filter(|_| was_json) {
        return Err(invalid(
            "json",
            format!("The form cannot hold `{name}` as it is here; take that out, or run this JSON."),
        ));
    }
    Ok(Acted::Part(form(request.get("name"), tool, request.get("page"), !was_json, &given)))
}

pub async fn call(request: &PageRequest<'_>) -> Result<Acted> {
    let entry = usable(request)?;
    let tool = tool(request)?;
    let work = Work::MaskedCall(ToolCall::new(&*tool.name, arguments(request, tool, true)?));
    let mut job = Job::new(request.invocation, &request.config, entry.server().unwrap_or_default(), work)?;
    job.caller = calling::CALLER.to_owned();
    let daemon = Daemon::of(request.invocation)?;
    let call = calling::begin(|person| async move { daemon.run(job, Some(&person), &Log).await });
    calling::follow(request, call).await
}
