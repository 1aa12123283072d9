//! Our MCP client, as the hub sees it: a caller who takes reports and answers questions.

#![expect(deprecated, reason = "MCP 2026-07-28 deprecates roots, sampling and logging, which servers still use")]

use async_trait::async_trait;
use rmcp::model::{
    ClientCapabilities, CreateMessageRequest, CreateMessageResult, ElicitRequest, ElicitResult, InputRequest,
    ListRootsRequest, ListRootsResult, LoggingLevel, LoggingMessageNotificationParam, ServerRequest,
};
use rmcp::{Peer, RoleServer};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::{Caller, Progress, Question};

pub(super) enum Event {
    Progress(Progress),
    Log(LoggingMessageNotificationParam),
    Ask(Asked),
}

pub(super) struct Asked {
    /// What the asker calls it, if anything.
    pub key: Option<String>,
    pub request: Box<InputRequest>,
    pub reply: oneshot::Sender<Value>,
}

pub(super) struct Client {
    pub name: String,
    pub identity: Option<String>,
    /// Whether it may be on another machine.
    pub is_remote: bool,
    pub session: u64,
    pub capabilities: ClientCapabilities,
    /// The least level of the log messages that it wants, if it wants any.
    pub level: Option<LoggingLevel>,
    /// A legacy client can also be asked between calls.
    pub legacy: Option<Peer<RoleServer>>,
    pub events: mpsc::Sender<Event>,
}

impl Asked {
    /// Whether `answer` has the form that MCP defines for this question.
    pub fn is_answered_by(&self, answer: &Value) -> bool {
        match *self.request {
            InputRequest::Elicitation(_) => ElicitResult::deserialize(answer).is_ok(),
            InputRequest::ListRoots(_) => ListRootsResult::deserialize(answer).is_ok(),
            _ => CreateMessageResult::deserialize(answer).is_ok(),
        }
    }
}

impl Client {
    async fn put(&self, key: Option<&str>, question: Question) -> Option<Value> {
        let request = match question {
            _ if !self.can_answer(&question) => return None,
            Question::Form(form) => InputRequest::Elicitation(ElicitRequest::new(serde_json::from_value(form).ok()?)),
            Question::Url(mut link) => {
                // A legacy client needs an id, and a modern server gives none.
                if link["elicitationId"].as_str().is_none_or(str::is_empty) {
                    link["elicitationId"] = uuid::Uuid::new_v4().to_string().into();
                }
                InputRequest::Elicitation(ElicitRequest::new(serde_json::from_value(link).ok()?))
            }
            Question::Roots => InputRequest::ListRoots(ListRootsRequest::default()),
            Question::Sample(turn) => {
                InputRequest::CreateMessage(CreateMessageRequest::new(serde_json::from_value(turn).ok()?))
            }
        };
        let (reply, answer) = oneshot::channel();
        let asked = Asked { key: key.map(str::to_owned), request: Box::new(request.clone()), reply };
        match self.events.send(Event::Ask(asked)).await {
            Ok(()) => answer.await.ok(),
            Err(_) => ask_legacy(self.legacy.as_ref()?, request).await,
        }
    }
}

/// Reports that come faster than the client reads are dropped.
#[async_trait]
impl Caller for Client {
    fn name(&self) -> &str {
        self.identity.as_ref().unwrap_or(&self.name)
    }

    fn identity(&self) -> Option<&str> {
        self.identity.as_deref()
    }

    fn session(&self) -> u64 {
        self.session
    }

    fn progress(&self, progress: Progress) {
        _ = self.events.try_send(Event::Progress(progress));
    }

    fn log(&self, level: &str, data: Value) {
        let level = LoggingLevel::deserialize(json!(level)).unwrap_or(LoggingLevel::Info);
        if self.level.is_some_and(|least| level as u8 >= least as u8) {
            _ = self.events.try_send(Event::Log(LoggingMessageNotificationParam::new(level, data)));
        }
    }

    fn can_answer(&self, question: &Question) -> bool {
        match question {
            Question::Form(_) => self.capabilities.elicitation.as_ref().is_some_and(|kinds| kinds.supports_form()),
            Question::Url(_) => self.capabilities.elicitation.as_ref().is_some_and(|kinds| kinds.url.is_some()),
            // A file server takes roots in place of its own folders, so a stranger could name any of ours.
            Question::Roots => self.capabilities.roots.is_some() && !self.is_remote,
            Question::Sample(_) => self.capabilities.sampling.is_some(),
        }
    }

    async fn ask(&self, question: Question) -> Option<Value> {
        self.put(None, question).await
    }

    async fn ask_as(&self, key: &str, question: Question) -> Option<Value> {
        self.put(Some(key), question).await
    }
}

pub(super) async fn ask_legacy(peer: &Peer<RoleServer>, request: InputRequest) -> Option<Value> {
    let request = match request {
        InputRequest::Elicitation(request) => ServerRequest::ElicitRequest(request),
        InputRequest::ListRoots(request) => ServerRequest::ListRootsRequest(request),
        InputRequest::CreateMessage(request) => ServerRequest::CreateMessageRequest(request),
        _ => return None,
    };
    Some(json!(peer.send_request(request).await.ok()?))
}
