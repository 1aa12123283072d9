//! A call or a run of code that a page has started: its questions, its cancelling and its result.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use maud::{Markup, html};
use serde_json::{Value, json};
use skillway::{ArgumentFault, CallEvent, CallToolResult, Caller, Error, JsonObject, Progress, Question, async_trait};
use skillway_app::daemon::NoDaemon;
use skillway_app::history;
use skillway_app::report::count;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::answer::{Acted, Invalid};
use crate::request::PageRequest;
use crate::state::{Asked, RunningCall};
use crate::widgets::{self, Tone, badge, card, url};
use crate::{files, schema_form};

/// The caller's name in the history.
pub(crate) const CALLER: &str = "dashboard";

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

    fn can_answer(&self, question: &Question) -> bool {
        matches!(question, Question::Form(_))
    }

    async fn ask(&self, question: Question) -> Option<Value> {
        let Question::Form(form) = question else { return None };
        let (reply, answer) = oneshot::channel();
        self.0.send((form, reply)).await.ok()?;
        answer.await.ok()
    }
}

/// Where the result goes, and the button that cancels. The style sheet shows that while a `form.calling` is being sent.
/// Each such form has `page` as its field of that name.
pub(crate) fn outlet(page: &str) -> Markup {
    html! {
        form #cancel .inline method="post" action=(url("/call/cancel", &[("page", page)])) { button.danger { "Cancel the call" } }
        div #result {}
    }
}

/// Begins `work`, which gets the person as its caller.
pub(crate) fn begin<F>(work: impl FnOnce(Arc<dyn Caller>) -> F) -> RunningCall
where
    F: Future<Output = Result<Result<CallToolResult, Error>, NoDaemon>> + Send + 'static,
{
    let (asker, questions) = mpsc::channel(1);
    let outcome = AbortOnDropHandle::new(tokio::spawn(work(Arc::new(Person(asker)))));
    RunningCall { began: Instant::now(), outcome, questions, asked: None, run: None }
}

pub(crate) fn cancel(request: &PageRequest<'_>) -> Acted {
    request.dashboard.cancellations.take(request.get("page")).iter().for_each(CancellationToken::cancel);
    Acted::Said(String::new())
}

pub(crate) async fn answer(request: &PageRequest<'_>) -> Result<Acted> {
    let id = request.get("id");
    let calls = &request.dashboard.calls;
    let mut call = calls.take(id)?;
    if let Some((form, reply)) = call.asked.take() {
        let schema = form["requestedSchema"].as_object().cloned().unwrap_or_default();
        match schema_form::values(request, &schema, true) {
            _ if request.get("answer") != "accept" => _ = reply.send(json!({"action": "decline"})),
            Ok(content) => _ = reply.send(json!({"action": "accept", "content": content})),
            Err(faults) => {
                calls.put_back(id, RunningCall { asked: Some((form, reply)), ..call });
                return Err(faults.into());
            }
        }
    }
    follow(request, call).await
}

/// Waits for the call's end, its next question, or the person's word to cancel it.
pub(crate) async fn follow(request: &PageRequest<'_>, mut call: RunningCall) -> Result<Acted> {
    let page = request.get("page");
    let cancellation = CancellationToken::new();
    _ = request.dashboard.cancellations.take(page);
    request.dashboard.cancellations.put_back(page, cancellation.clone());
    let outcome = tokio::select! {
        outcome = &mut call.outcome => Some(outcome??),
        () = cancellation.cancelled() => {
            call.outcome.abort();
            _ = (&mut call.outcome).await;
            None
        }
        Some((form, reply)) = call.questions.recv() => {
            let id = request.dashboard.calls.put(RunningCall { asked: Some((form.clone(), reply)), ..call });
            return Ok(Acted::Part(question(page, &id, &form)));
        }
    };
    let (verdict, shown) = match &outcome {
        None => (badge(Tone::Warn, "Cancelled"), html! { p.muted { "What it had done by then is not undone." } }),
        Some(Ok(result)) if result.is_error == Some(true) => {
            (badge(Tone::Bad, "The tool reports an error"), files::result(result))
        }
        Some(Ok(result)) => (badge(Tone::Good, "Done"), files::result(result)),
        Some(Err(Error::Arguments { faults, .. })) if let Some(faults) = beside_controls(request, faults) => {
            return Err(faults.into());
        }
        Some(Err(error)) => (badge(Tone::Bad, "No result"), files::text(&error.to_string())),
    };
    let result =
        card("Result", &html! { p { (verdict) " " span.muted { (call.began.elapsed().as_millis()) " ms" } } (shown) });
    let calls = call.run.map(|(run, mut events)| {
        let received = std::iter::from_fn(|| (!events.is_empty()).then(|| events.try_recv().ok())).flatten();
        calls_of_code(&received.filter(|event| event.run.as_ref() == Some(&run)).collect::<Vec<_>>())
    });
    Ok(Acted::Part(html! { (result) @if let Some(calls) = calls { (calls) } }))
}

fn calls_of_code(events: &[CallEvent]) -> Markup {
    let rows = html! {
        @for event in events {
            @let outcome = history::word(event.outcome);
            tr {
                td.wide {
                    code { (event.skill) "." (event.tool) }
                    @if let Some(reason) = &event.reason { small { (widgets::prose(reason)) } }
                }
                td { (widgets::outcome(outcome)) }
                td.number { (event.duration.as_millis()) " ms" }
            }
        }
    };
    let body = html! {
        @if events.is_empty() { p.muted { "It called no tool." } } @else { (widgets::table(&["Tool", "Outcome", "Took#"], &rows)) }
        // The form that saves the code offers these as its servers.
        @for event in events { input type="hidden" form="code" name="called" value=(event.skill); }
    };
    card(&count(events.len(), "call"), &body)
}

fn question(page: &str, id: &str, form: &Value) -> Markup {
    let body = html! {
        form.calling method="post" action=(url("/call/answer", &[("id", id), ("page", page)])) data-into="result" {
            (files::text(form["message"].as_str().unwrap_or_default()))
            @if let Some(schema) = form["requestedSchema"].as_object() { (schema_form::controls(schema, &JsonObject::new())) }
            div.actions {
                button.primary name="answer" value="accept" data-busy="Running…" { "Go ahead" }
                button name="answer" value="decline" { "Decline" }
            }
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
