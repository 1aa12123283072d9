//! A tool call on its way: passing its progress and its questions on to our own client.
//!
//! A legacy client is asked by a request of ours. A modern one is answered with
//! `input_required`; the call waits here, and goes on when the client comes back.

#![expect(deprecated, reason = "MCP 2026-07-28 deprecates roots, which servers still ask for")]

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use rmcp::model::{
    CallToolRequestParams, CallToolResult, ClientCapabilities, ElicitRequest, InputRequest, InputRequiredResult,
    ListRootsRequest, ProgressNotificationParam, ServerRequest,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, Peer, RoleServer};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::Shared;
use crate::blocking::lock;
use crate::lazy::shell::REQUEST_KEY;
use crate::limits::MAX_PARKED_CALLS;
use crate::{Caller, Progress, Question, ToolCall, shorten};

/// How long a call waits for a modern client to come back with its answer.
const PARKING: Duration = Duration::from_secs(10 * 60);
/// The keys of W3C Trace Context, which MCP carries in `_meta`.
const TRACE_KEYS: [&str; 3] = ["traceparent", "tracestate", "baggage"];
const ANSWER_KEY: &str = "answer";

enum Event {
    Progress(Progress),
    Ask(Box<InputRequest>, oneshot::Sender<Value>),
}

struct Flight {
    tool: String,
    call: BoxFuture<'static, Option<CallToolResult>>,
    events: mpsc::Receiver<Event>,
}

/// Calls that wait for an answer, by the unguessable state that their client was given.
#[derive(Default)]
pub(super) struct Parked(Mutex<HashMap<String, (Flight, oneshot::Sender<Value>)>>);

pub(super) enum Landing {
    /// `None` if there is no such tool.
    Done(Option<CallToolResult>),
    Asking(InputRequiredResult),
}

/// Our client, as the hub sees it.
struct Client {
    name: String,
    session: u64,
    capabilities: ClientCapabilities,
    /// A legacy client can also be asked between calls.
    legacy: Option<Peer<RoleServer>>,
    events: mpsc::Sender<Event>,
}

#[async_trait]
impl Caller for Client {
    fn name(&self) -> &str {
        &self.name
    }

    fn session(&self) -> u64 {
        self.session
    }

    /// Reports that come faster than the client reads are dropped.
    fn progress(&self, progress: Progress) {
        _ = self.events.try_send(Event::Progress(progress));
    }

    async fn ask(&self, question: Question) -> Option<Value> {
        let request = match question {
            Question::Form(form) if self.capabilities.elicitation.as_ref()?.supports_form() => {
                InputRequest::Elicitation(ElicitRequest::new(serde_json::from_value(form).ok()?))
            }
            Question::Roots if self.capabilities.roots.is_some() => {
                InputRequest::ListRoots(ListRootsRequest::default())
            }
            _ => return None,
        };
        let (reply, answer) = oneshot::channel();
        match self.events.send(Event::Ask(Box::new(request.clone()), reply)).await {
            Ok(()) => answer.await.ok(),
            Err(_) => ask_legacy(self.legacy.as_ref()?, request).await,
        }
    }
}

async fn ask_legacy(peer: &Peer<RoleServer>, request: InputRequest) -> Option<Value> {
    let request = match request {
        InputRequest::Elicitation(request) => ServerRequest::ElicitRequest(request),
        InputRequest::ListRoots(request) => ServerRequest::ListRootsRequest(request),
        _ => return None,
    };
    Some(json!(peer.send_request(request).await.ok()?))
}

/// Runs a call, or goes on with a parked one, until it ends or has to ask a modern client.
/// Dropping the future cancels the call.
pub(super) async fn fly(
    shared: &Arc<Shared>,
    session: u64,
    request: CallToolRequestParams,
    context: &RequestContext<RoleServer>,
) -> Result<Landing, ErrorData> {
    let is_legacy = context.protocol_version().is_none_or(|version| version.has_initialize());
    let mut flight = match &request.request_state {
        Some(state) => resume(shared, state, &request)?,
        None => {
            let (sender, events) = mpsc::channel(256);
            let mut origin = ToolCall::new(request.name.clone(), request.arguments.unwrap_or_default());
            origin.trace = TRACE_KEYS
                .iter()
                .filter_map(|key| Some(((*key).to_owned(), context.meta.get(*key)?.clone())))
                .collect();
            origin.caller = Some(Arc::new(Client {
                name: context.client_info().map_or_else(|| "mcp".to_owned(), |client| shorten(&client.name, 60)),
                session,
                capabilities: context.client_capabilities().unwrap_or_default(),
                legacy: is_legacy.then(|| context.peer.clone()),
                events: sender,
            }));
            let shell = context.meta.get(REQUEST_KEY).filter(|_| request.name == "call_tool");
            let (shared, shell) = (shared.clone(), shell.and_then(|shell| serde_json::from_value(shell.clone()).ok()));
            Flight {
                tool: request.name.into_owned(),
                call: Box::pin(async move {
                    match (shared.lazy.as_ref()?, shell) {
                        (lazy, Some(shell)) => Some(lazy.call_for_shell(origin, shell).await),
                        (lazy, None) => lazy.call(origin).await,
                    }
                }),
                events,
            }
        }
    };

    // Asked from within this request's task, a question travels on this request's HTTP stream.
    let mut questions = FuturesUnordered::new();
    let mut result = None;
    loop {
        tokio::select! {
            biased;
            Some(event) = flight.events.recv() => match event {
                Event::Progress(report) => {
                    if let Some(token) = context.meta.get_progress_token() {
                        let mut notice = ProgressNotificationParam::new(token, report.progress);
                        (notice.total, notice.message) = (report.total, report.message);
                        _ = context.peer.notify_progress(notice).await;
                    }
                }
                Event::Ask(..) if result.is_some() => {}
                Event::Ask(question, reply) if is_legacy => questions.push(async { ask_legacy(&context.peer, *question).await.map(|answer| reply.send(answer)) }),
                Event::Ask(question, reply) => return park(shared, flight, *question, reply),
            },
            Some(_) = questions.next() => {}
            done = &mut flight.call, if result.is_none() => result = Some(done),
            // Only once the last progress has gone out.
            () = async {}, if result.is_some() => return Ok(Landing::Done(result.flatten())),
        }
    }
}

fn park(
    shared: &Arc<Shared>,
    flight: Flight,
    question: InputRequest,
    reply: oneshot::Sender<Value>,
) -> Result<Landing, ErrorData> {
    let mut parked = lock(&shared.parked.0);
    if parked.len() >= MAX_PARKED_CALLS {
        return Err(ErrorData::internal_error(
            format!("{MAX_PARKED_CALLS} calls wait for an answer already, which is the limit."),
            None,
        ));
    }
    let state = uuid::Uuid::new_v4().to_string();
    parked.insert(state.clone(), (flight, reply));
    let (shared, expired) = (Arc::downgrade(shared), state.clone());
    tokio::spawn(async move {
        tokio::time::sleep(PARKING).await;
        shared.upgrade().and_then(|shared| lock(&shared.parked.0).remove(&expired));
    });
    Ok(Landing::Asking(InputRequiredResult::new(Some([(ANSWER_KEY.to_owned(), question)].into()), Some(state))))
}

/// A state works once, so a repeated request can never run a tool twice.
fn resume(shared: &Shared, state: &str, request: &CallToolRequestParams) -> Result<Flight, ErrorData> {
    let found = lock(&shared.parked.0).remove(state).filter(|(flight, _)| flight.tool == request.name);
    let (flight, reply) = found.ok_or_else(|| {
        ErrorData::invalid_params("No call waits under that requestState; it was answered or has expired.", None)
    })?;
    if let Some(answer) = request.input_responses.as_ref().and_then(|answers| answers.get(ANSWER_KEY)) {
        _ = reply.send(answer.clone());
    }
    Ok(flight)
}
