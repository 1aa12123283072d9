//! Trying a tool. It runs in the daemon, as `skillway call` would have it.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use maud::{Markup, html};
use serde_json::{Value, json};
use skillway::internal::parameters;
use skillway::{ArgumentFault, Caller, Error, Progress, Question, Tool, ToolCall, async_trait};
use skillway_app::daemon::{Daemon, Job, Work};
use skillway_app::report::Log;
use skillway_config::Usage;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::server::{marks, usable};
use crate::answer::{Acted, Invalid, Shown, invalid};
use crate::layout::Section;
use crate::request::PageRequest;
use crate::state::{Asked, RunningCall};
use crate::widgets::{self, Tone, badge, card, named, url};
use crate::{files, markdown, schema_form};

const CALLER: &str = "dashboard";

struct Person(mpsc::Sender<Asked>);

#[async_trait]
impl Caller for Person {
    fn name(&self) -> &str {
        CALLER
    }

    fn session(&self) -> u64 {
        0
    }

    fn progress(&self, _: Progress) {}

    async fn ask(&self, question: Question) -> Option<Value> {
        let (Question::Form(form), (reply, answer)) = (question, oneshot::channel()) else { return None };
        self.0.send((form, reply)).await.ok()?;
        answer.await.ok()
    }
}

fn tool<'a>(request: &'a PageRequest) -> Result<&'a Tool> {
    let name = request.raw("tool").unwrap_or_default();
    let found = usable(request)?.unfiltered_tools().iter().find(|tool| tool.name == name);
    found.ok_or_else(|| Usage(format!("The server lists no tool `{name}`.")).into())
}

pub fn page(request: &PageRequest<'_>) -> Result<Shown> {
    let entry = usable(request)?;
    let tool = tool(request)?;
    let key = entry.server().unwrap_or_default();
    let is_raw = request.has("raw");
    let form = html! {
        form method="post" action=(url("/server/call", &[("name", key), ("tool", &tool.name)])) data-into="result" {
            @if is_raw { (widgets::field("Arguments", "One JSON object.", &widgets::area("json", "{}", "", 8))) }
            @else if parameters(&tool.input_schema).is_empty() { p.muted { "It takes no arguments." } }
            @else { (schema_form::controls(&tool.input_schema)) }
            div.actions.pinned {
                button.primary data-busy="Running…" { "Run" }
                a href=(request.with("raw", if is_raw { "" } else { "on" })) { @if is_raw { "Use the form" } @else { "Write JSON instead" } }
            }
        }
    };
    let about = html! {
        (markdown::render(tool.description.as_deref().unwrap_or("It has no description."), |_| None))
        details.file { summary { "Its schema" } (files::text(&format!("{:#}", tool.schema_as_json_value()))) }
    };
    let body = html! {
        (widgets::heading(Some((key, &named("/server", key))), &tool.name, &html! { "This runs the real tool." (marks(tool)) }, &html! {}))
        @if entry.tools().iter().all(|own| own.name != tool.name) { (widgets::callout(Tone::Warn, "It is switched off, so a call is refused.")) }
        div.split.even { (card("Arguments", &form)) div { div #result {} (card("About", &about)) } }
    };
    Ok(Section::Servers.page(&*tool.name, body))
}

pub async fn call(request: &PageRequest<'_>) -> Result<Acted> {
    let entry = usable(request)?;
    let tool = tool(request)?;
    let arguments = match request.raw("json") {
        Some(text) => serde_json::from_str(text)
            .map_err(|error| invalid("json", format!("This is not one JSON object: {error}.")))?,
        None => schema_form::values(request, &tool.input_schema)?,
    };
    let work = Work::MaskedCall(ToolCall::new(&*tool.name, arguments));
    let mut job = Job::new(request.invocation, &request.config, entry.server().unwrap_or_default(), work)?;
    job.caller = CALLER.to_owned();
    let daemon = Daemon::of(request.invocation)?;
    let (asker, questions) = mpsc::channel(1);
    let person: Arc<dyn Caller> = Arc::new(Person(asker));
    let outcome = AbortOnDropHandle::new(tokio::spawn(async move { daemon.run(job, Some(&person), &Log).await }));
    follow(request, RunningCall { began: Instant::now(), outcome, questions, asked: None }).await
}

pub async fn answer(request: &PageRequest<'_>) -> Result<Acted> {
    let id = request.get("id");
    let calls = &request.dashboard.calls;
    let mut flight = calls.take(id)?;
    if let Some((form, reply)) = flight.asked.take() {
        let schema = form["requestedSchema"].as_object().cloned().unwrap_or_default();
        match schema_form::values(request, &schema) {
            _ if request.get("answer") != "accept" => _ = reply.send(json!({"action": "decline"})),
            Ok(content) => _ = reply.send(json!({"action": "accept", "content": content})),
            Err(faults) => {
                calls.put_back(id, RunningCall { asked: Some((form, reply)), ..flight });
                return Err(faults.into());
            }
        }
    }
    follow(request, flight).await
}

/// Waits for the call's end or its next question.
async fn follow(request: &PageRequest<'_>, mut flight: RunningCall) -> Result<Acted> {
    let outcome = tokio::select! {
        outcome = &mut flight.outcome => outcome??,
        Some((form, reply)) = flight.questions.recv() => {
            let id = request.dashboard.calls.put(RunningCall { asked: Some((form.clone(), reply)), ..flight });
            return Ok(Acted::Part(question(&id, &form)));
        }
    };
    let (verdict, shown) = match &outcome {
        Ok(result) if result.is_error == Some(true) => {
            (badge(Tone::Bad, "The tool reports an error"), files::result(result))
        }
        Ok(result) => (badge(Tone::Good, "Done"), files::result(result)),
        Err(Error::Arguments { faults, .. }) if let Some(faults) = beside_controls(request, faults) => {
            return Err(faults.into());
        }
        Err(error) => (badge(Tone::Bad, "No result"), files::text(&error.to_string())),
    };
    Ok(Acted::Part(card(
        "Result",
        &html! { p { (verdict) " " span.muted { (flight.began.elapsed().as_millis()) " ms" } } (shown) },
    )))
}

fn question(id: &str, form: &Value) -> Markup {
    let body = html! {
        form method="post" action=(url("/server/answer", &[("id", id)])) data-into="result" {
            (files::text(form["message"].as_str().unwrap_or_default()))
            @if let Some(schema) = form["requestedSchema"].as_object() { (schema_form::controls(schema)) }
            div.actions { button.primary name="answer" value="accept" data-busy="Running…" { "Go ahead" } button name="answer" value="decline" { "Decline" } }
        }
    };
    card("The call asks", &body)
}

/// The hub's complaints about the arguments, if each is about one of the form's controls.
fn beside_controls(request: &PageRequest, faults: &[ArgumentFault]) -> Option<Invalid> {
    let place = |fault: &ArgumentFault| {
        let own = fault.parameter.as_deref().map(schema_form::control_name);
        let control = own.into_iter().chain(["json".to_owned()]).find(|control| request.raw(control).is_some());
        Some((control?, fault.message.clone()))
    };
    faults.iter().map(place).collect::<Option<_>>().map(Invalid)
}
