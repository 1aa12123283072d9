//! Our side of the conversation with a server: what it reports or asks goes to the caller.

#![expect(deprecated, reason = "MCP 2026-07-28 deprecates roots, which servers still ask for")]

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use rmcp::model::{
    ClientCapabilities, ClientConfig, ElicitRequestParams, ElicitResult, ElicitationCapability,
    FormElicitationCapability, Implementation, ListRootsResult, ProgressNotificationParam, ProgressToken,
    ProtocolVersion,
};
use rmcp::service::{NotificationContext, RequestContext};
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
    /// The callers of the requests in flight.
    waiting: Mutex<HashMap<ProgressToken, Option<Arc<dyn Caller>>>>,
    latest: LatestCaller,
}

/// Routes a request's progress and questions to its caller until it is dropped.
pub(super) struct Route<'a>(&'a Relay, ProgressToken);

impl Drop for Route<'_> {
    fn drop(&mut self) {
        lock(&self.0.waiting).remove(&self.1);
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

    pub fn route(&self, token: ProgressToken, caller: Option<Arc<dyn Caller>>) -> Route<'_> {
        lock(&self.waiting).insert(token.clone(), caller);
        Route(self, token)
    }

    /// Nothing in a legacy server's question says which call it belongs to. It is put only
    /// where all the calls in flight are one conversation's, never to the wrong person.
    async fn ask<T: DeserializeOwned>(&self, question: Question) -> Result<T, ErrorData> {
        let callers: Vec<Arc<dyn Caller>> = lock(&self.waiting).values().flatten().cloned().collect();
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
        let capabilities = ClientCapabilities::builder().enable_roots().enable_elicitation_with(forms).build();
        ClientConfig::new(capabilities, Implementation::new("skillway", env!("CARGO_PKG_VERSION")))
            .with_protocol_version(ProtocolVersion::V_2025_11_25)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.notify_one();
    }

    async fn on_progress(&self, report: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        if let Some(Some(caller)) = lock(&self.waiting).get(&report.progress_token) {
            caller.progress(Progress { progress: report.progress, total: report.total, message: report.message });
        }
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
