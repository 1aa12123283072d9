//! Our side of the conversation with a server: what it reports or asks goes to the caller.

#![expect(deprecated, reason = "MCP 2026-07-28 deprecates roots, which servers still ask for")]

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use rmcp::model::{
    ClientCapabilities, ClientConfig, ClientJsonRpcMessage, ElicitRequestParams, ElicitResult, ElicitationCapability,
    FormElicitationCapability, GetExtensions, GetMeta, Implementation, JsonObject, ListRootsResult, ProgressToken,
    ProtocolVersion, ServerJsonRpcMessage, ServerNotification,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::transport::Transport;
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::blocking::lock;
use crate::{Caller, Progress, Question};

/// The caller of a server's latest call, who is asked for roots between calls.
pub(super) type LatestCaller = Arc<Mutex<Option<Arc<dyn Caller>>>>;

pub(super) struct Relay {
    pub tools_changed: Notify,
    /// The callers of the requests in flight, and of some that have ended.
    waiting: Mutex<HashMap<ProgressToken, Waiter>>,
    latest: LatestCaller,
}

/// Put into a request's extensions, it routes that request's progress and questions to a
/// caller, for as long as the sender holds the outer `Arc`.
pub(super) type Waiter = Weak<Arc<dyn Caller>>;

/// A transport that does the routing in the order of the wire. rmcp sends from one task and
/// handles each notification in another, so a report could overtake the next, or miss its call.
pub(super) struct Routed<T>(pub T, pub Arc<Relay>);

impl<T: Transport<RoleClient>> Transport<RoleClient> for Routed<T> {
    type Error = T::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        if let ClientJsonRpcMessage::Request(sent) = &message
            && let Some(waiter) = sent.request.extensions().get::<Waiter>()
            && let Some(token) = sent.request.get_meta().get_progress_token()
        {
            let mut waiting = lock(&self.1.waiting);
            waiting.retain(|_, waiter| waiter.strong_count() > 0);
            waiting.insert(token, waiter.clone());
        }
        self.0.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = self.0.receive().await?;
        if let ServerJsonRpcMessage::Notification(notice) = &message
            && let ServerNotification::ProgressNotification(report) = &notice.notification
            && let Some(caller) = lock(&self.1.waiting).get(&report.params.progress_token).and_then(Weak::upgrade)
        {
            let report = &report.params;
            caller.progress(Progress {
                progress: report.progress,
                total: report.total,
                message: report.message.clone(),
            });
        }
        Some(message)
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.0.close().await
    }
}

/// What `caller` answers; if nobody can, what tells the server so.
pub(super) async fn answer(caller: Option<&Arc<dyn Caller>>, question: Question) -> Value {
    let nobody = match question {
        Question::Form(_) => json!({"action": "cancel"}),
        Question::Roots => json!({"roots": []}),
    };
    match caller {
        Some(caller) => caller.ask(question).await.unwrap_or(nobody),
        None => nobody,
    }
}

impl Relay {
    pub fn new(latest: LatestCaller) -> Self {
        Self { tools_changed: Notify::new(), waiting: Mutex::default(), latest }
    }

    /// Nothing in a legacy server's question says which call it belongs to. It is put only
    /// where all the calls in flight are one conversation's, never to the wrong person.
    async fn ask<T: DeserializeOwned>(&self, question: Question) -> Result<T, ErrorData> {
        let callers: Vec<Arc<dyn Caller>> =
            lock(&self.waiting).values().filter_map(|waiter| Some((*waiter.upgrade()?).clone())).collect();
        if callers.windows(2).any(|pair| pair[0].session() != pair[1].session()) {
            return Err(ErrorData::internal_error(
                "Several callers are waiting, and the request does not say whom to ask.",
                None,
            ));
        }
        let caller =
            callers.into_iter().next().or_else(|| lock(&self.latest).clone().filter(|_| question == Question::Roots));
        serde_json::from_value(answer(caller.as_ref(), question).await)
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }
}

impl ClientHandler for Relay {
    /// Sampling and elicitation by URL are not relayed, and so not declared.
    fn get_info(&self) -> ClientConfig {
        let forms = ElicitationCapability::new().with_form(FormElicitationCapability::new());
        let mut capabilities = ClientCapabilities::builder().enable_roots().enable_elicitation_with(forms).build();
        capabilities.extensions =
            Some([(super::skills::EXTENSION.to_owned(), JsonObject::new())].into_iter().collect());
        ClientConfig::new(capabilities, Implementation::new("skillway", env!("CARGO_PKG_VERSION")))
            .with_protocol_version(ProtocolVersion::V_2025_11_25)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.notify_one();
    }

    async fn create_elicitation(
        &self,
        form: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        self.ask(Question::Form(json!(form))).await
    }

    async fn list_roots(&self, _: RequestContext<RoleClient>) -> Result<ListRootsResult, ErrorData> {
        self.ask(Question::Roots).await
    }
}
