//! The tool calls in flight: their deadlines, and the event that each leaves for the history.

use std::collections::HashMap;
use std::time::Duration;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::broadcast;
use tokio::time::Instant;

use super::WrapRules;
use super::message::{ClientProfile, Message, decode, id_key};
use crate::hub::EXCERPT_CHARS;
use crate::sys::masking::Secrets;
use crate::{CallEvent, Error, ErrorKind, Outcome, shorten};

/// The parameters of `tools/call`, with the arguments left as text.
#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase")]
pub(super) struct CallParams<'a> {
    pub name: String,
    #[serde(borrow)]
    pub arguments: Option<&'a RawValue>,
    #[serde(borrow, rename = "_meta")]
    pub meta: Option<&'a RawValue>,
    pub request_state: Option<String>,
    #[serde(borrow)]
    pub input_responses: Option<&'a RawValue>,
}

/// One call, from its arrival to its answer.
pub(super) struct Call {
    /// The request's id as JSON text.
    pub raw_id: String,
    pub client: Option<ClientProfile>,
    /// Present once a person has said yes: what they said yes to.
    pub confirmed: Option<skillway_format::Digest>,
    event: CallEvent,
    began: Instant,
    progress_token: Value,
    time_limit: Option<Duration>,
    /// When the server was given the call, or last reported progress on it.
    last_heard: Option<Instant>,
}

pub(super) struct Calls {
    skill: String,
    pub secrets: Secrets,
    events: broadcast::Sender<CallEvent>,
    in_flight: HashMap<String, Call>,
}

impl Call {
    pub fn tool(&self) -> &str {
        &self.event.tool
    }

    pub fn is_modern(&self) -> bool {
        self.client.as_ref().is_some_and(|client| client.is_modern)
    }

    fn deadline(&self) -> Option<Instant> {
        self.last_heard?.checked_add(self.time_limit?)
    }
}

impl Calls {
    pub fn new(skill: String, secrets: Secrets, events: broadcast::Sender<CallEvent>) -> Self {
        Self { skill, secrets, events, in_flight: HashMap::new() }
    }

    /// Masked before it is cut, or half a secret could be left.
    fn excerpt(&self, text: &str) -> String {
        shorten(&self.secrets.mask(text), EXCERPT_CHARS)
    }

    pub fn begin(
        &self,
        request: &Message,
        params: &CallParams,
        legacy_client: Option<&ClientProfile>,
        rules: Option<&WrapRules>,
    ) -> Call {
        let meta: Value = decode(params.meta);
        let client = ClientProfile::of_meta(&meta).or_else(|| legacy_client.cloned());
        let arguments = params.arguments.map_or("{}", RawValue::get);
        let caller = client.as_ref().and_then(|client| client.name.as_deref()).unwrap_or("mcp");
        let mut event = CallEvent::begun(&self.skill, &params.name, Some(shorten(caller, 60)));
        event.argument_bytes = arguments.len();
        event.arguments = rules.is_some_and(|rules| rules.event_content).then(|| self.excerpt(arguments));
        Call {
            raw_id: request.raw_id().to_owned(),
            client,
            confirmed: None,
            event,
            began: Instant::now(),
            progress_token: meta["progressToken"].clone(),
            time_limit: rules.and_then(|rules| rules.call_timeout),
            last_heard: None,
        }
    }

    pub fn insert(&mut self, call: Call) {
        self.in_flight.insert(id_key(&call.raw_id), call);
    }

    pub fn remove_confirmed(&mut self) -> Vec<Call> {
        self.in_flight.extract_if(|_, call| call.confirmed.is_some()).map(|(_, call)| call).collect()
    }

    pub fn remove(&mut self, key: &str) -> Option<Call> {
        self.in_flight.remove(key)
    }

    /// Starts the clock of each call that has now been handed to the server.
    pub fn note_sent(&mut self) {
        self.in_flight.values_mut().for_each(|call| _ = call.last_heard.get_or_insert_with(Instant::now));
    }

    pub fn note_progress(&mut self, notification: &Message) {
        if self.next_deadline().is_some() {
            let token = &notification.decoded_params()["progressToken"];
            let reported = self.in_flight.values_mut().filter(|call| call.progress_token == *token);
            reported.for_each(|call| call.last_heard = Some(Instant::now()));
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.in_flight.values().filter_map(Call::deadline).min()
    }

    /// Takes out the calls that are past their deadline, each with the error that says so.
    pub fn take_overdue(&mut self) -> Vec<(Call, Error)> {
        let overdue = self.in_flight.extract_if(|_, call| call.deadline().is_some_and(|due| due <= Instant::now()));
        let with_error = |(_, call): (String, Call)| {
            let tool = format!("{}.{}", self.skill, call.tool());
            let after = call.time_limit.unwrap_or_default();
            (call, Error::Timeout { tool, after })
        };
        overdue.map(with_error).collect()
    }

    /// Reports a call that the server has answered. Returns false if the answer only asks the client
    /// for input: the client then sends the call again, and that one is reported.
    pub fn report_answer(&self, mut call: Call, response: &Message) -> bool {
        #[derive(Deserialize, Default)]
        #[serde(rename_all = "camelCase")]
        struct Outline {
            is_error: Option<bool>,
            result_type: Option<String>,
        }
        let outline: Outline = decode(response.result);
        if outline.result_type.as_deref() == Some("input_required") {
            return false;
        }
        call.event.result_bytes = response.result.map_or(0, |result| result.get().len());
        if call.event.arguments.is_some() {
            let answer: Value = decode(response.error.or(response.result));
            let texts = answer["content"].as_array().into_iter().flatten().map(|block| &block["text"]);
            let texts = texts.chain([&answer["message"]]).filter_map(Value::as_str).join(" ");
            call.event.preview = Some(self.excerpt(&texts));
        }
        let outcome = match outline.is_error {
            _ if response.error.is_some() => Outcome::Error(ErrorKind::Failed),
            Some(true) => Outcome::ToolError,
            _ => Outcome::Done,
        };
        self.report(call, outcome);
        true
    }

    pub fn report(&self, call: Call, outcome: Outcome) {
        _ = self.events.send(CallEvent { outcome, duration: call.began.elapsed(), ..call.event });
    }

    /// Reports a call that we have answered with `error` ourselves.
    pub fn report_refusal(&self, mut call: Call, error: &Error) {
        call.event.reason = error.without_content();
        self.report(call, Outcome::Error(error.kind()));
    }

    /// Reports every call that is still in flight when the session ends.
    pub fn report_all(&mut self, outcome: Outcome) {
        std::mem::take(&mut self.in_flight).into_values().for_each(|call| self.report(call, outcome));
    }
}
