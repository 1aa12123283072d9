//! Waiting for a tool that runs as a task, so that its caller gets an ordinary result.
//!
//! Under 2025-11-25 the client asks for a task, and fetches its result with `tasks/result`. Under the Tasks extension
//! of 2026-07-28 the server decides, and `tasks/get` brings both the questions and the result.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rmcp::model::{ClientRequest, CustomRequest};
use rmcp::{ErrorData, Peer, RoleClient};
use serde::Deserialize;
use serde_json::{Value, json};

use super::connection::Connection;
use crate::{Error, Progress, ToolCall, shorten};

/// The pause between two polls, if the server names none; and the bounds on one that it names, in milliseconds.
const DEFAULT_POLL_MS: u64 = 1000;
const MIN_POLL_MS: u64 = 50;
const MAX_POLL_MS: u64 = 30_000;
/// How often an unchanged status is reported, which keeps the call's deadline from passing.
const REPORT_INTERVAL: Duration = Duration::from_secs(5);

fn request(method: &str, params: Value) -> ClientRequest {
    ClientRequest::CustomRequest(CustomRequest::new(method, Some(params)))
}

/// A task on the server. It is cancelled if this is dropped before the task has ended.
struct Task<'a> {
    peer: &'a Peer<RoleClient>,
    call: &'a ToolCall,
    id: String,
    has_ended: bool,
    reports: u32,
    last_report: Option<(Instant, Option<String>)>,
}

impl Task<'_> {
    fn request(&self, method: &str) -> ClientRequest {
        request(method, json!({"taskId": self.id}))
    }

    /// Reports `state` as progress, and waits until it is time to ask for the next.
    async fn report_and_pause(&mut self, state: &Value) {
        let message = state["statusMessage"].as_str().map(|message| shorten(message, 1000));
        if self.last_report.as_ref().is_none_or(|(at, last)| *last != message || at.elapsed() >= REPORT_INTERVAL) {
            self.reports += 1;
            self.last_report = Some((Instant::now(), message.clone()));
            if let Some(caller) = &self.call.caller {
                caller.progress(Progress { message, ..Progress::new(self.reports.into(), None) });
            }
        }
        let pause = state["pollIntervalMs"].as_u64().or(state["pollInterval"].as_u64()).unwrap_or(DEFAULT_POLL_MS);
        tokio::time::sleep(Duration::from_millis(pause.clamp(MIN_POLL_MS, MAX_POLL_MS))).await;
    }
}

impl Drop for Task<'_> {
    fn drop(&mut self) {
        if !self.has_ended
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let peer = self.peer.clone();
            let cancel = self.request("tasks/cancel");
            runtime.spawn(tokio::time::timeout(REPORT_INTERVAL, async move { peer.send_request(cancel).await }));
        }
    }
}

impl Connection {
    fn task<'a>(&'a self, call: &'a ToolCall, state: &Value) -> Result<Task<'a>, Error> {
        let id = state["taskId"]
            .as_str()
            .ok_or_else(|| Error::failed(self.subject(&call.tool), "its server began a task, and gave it no id"))?;
        Ok(Task { peer: &self.peer, call, id: id.to_owned(), has_ended: false, reports: 0, last_report: None })
    }

    async fn request_for(&self, call: &ToolCall, request: ClientRequest) -> Result<Value, Error> {
        self.exchange(request, Some(call)).await?.map_err(|error| self.protocol_error(self.subject(&call.tool), error))
    }

    /// Runs `call` as a task of MCP 2025-11-25, and returns its result.
    pub(super) async fn run_legacy_task(&self, call: &ToolCall) -> Result<Value, Error> {
        let caller = call.caller.clone().map(Arc::new);
        let begin = request("tools/call", json!({"name": call.tool, "arguments": call.arguments, "task": {}}));
        let begun = self.exchange_for(begin, Some(call), caller.as_ref()).await?;
        let mut begun = begun.map_err(|error| self.protocol_error(self.subject(&call.tool), error))?;
        let Some(mut state) = begun.get_mut("task").map(Value::take) else { return Ok(begun) };
        let mut task = self.task(call, &state)?;
        // This waits for the task's end, and the server sends its questions meanwhile. The polls only bring progress.
        let result = self.request_for(call, task.request("tasks/result"));
        let polls = async {
            while matches!(state["status"].as_str(), Some("working" | "input_required")) {
                task.report_and_pause(&state).await;
                state = self.request(task.request("tasks/get")).await.unwrap_or_default();
            }
            std::future::pending::<Infallible>().await
        };
        let result = tokio::select! {
            result = result => result,
            never = polls => match never {},
        };
        task.has_ended = result.is_ok();
        result
    }

    /// Waits for the task that a modern server has answered `call` with, and returns its result.
    pub(super) async fn await_task(&self, call: &ToolCall, mut state: Value) -> Result<Value, Error> {
        let mut task = self.task(call, &state)?;
        let subject = self.subject(&call.tool);
        let mut answered = HashSet::new();
        loop {
            if matches!(state["status"].as_str(), Some("working" | "input_required")) {
                task.report_and_pause(&state).await;
            }
            state = self.request_for(call, task.request("tasks/get")).await?;
            task.has_ended = !matches!(state["status"].as_str(), Some("working" | "input_required"));
            match state["status"].as_str() {
                Some("working") => {}
                Some("input_required") => {
                    // A poll may list a question again until the server has taken in its answer.
                    let mut questions = state["inputRequests"].take();
                    questions
                        .as_object_mut()
                        .into_iter()
                        .for_each(|open| open.retain(|key, _| answered.insert(key.clone())));
                    let answers = self.answers(&call.tool, call, &questions).await?;
                    if !answers.is_empty() {
                        self.request_for(
                            call,
                            request("tasks/update", json!({"taskId": task.id, "inputResponses": answers})),
                        )
                        .await?;
                    }
                }
                Some("completed") if state["result"].is_object() => return Ok(state["result"].take()),
                Some("failed") if let Ok(error) = ErrorData::deserialize(&state["error"]) => {
                    return Err(self.protocol_error(subject, error));
                }
                _ => {
                    let said = shorten(
                        &self.secrets().mask(state["statusMessage"].as_str().unwrap_or("it gave no reason")),
                        500,
                    );
                    return Err(Error::failed(
                        subject,
                        format!(
                            "its task ended as {}, without a result: {said}",
                            shorten(&state["status"].to_string(), 30)
                        ),
                    ));
                }
            }
        }
    }
}
