//! Requests to one running server, in whichever era and over whichever transport it speaks.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CallToolResult, CancelledNotificationParam, ClientRequest, CustomRequest,
    ErrorCode, GetExtensions, InputResponses, RequestId, ServerPeerInfo, ServerResult, SubscriptionFilter,
};
use rmcp::service::{PeerRequestOptions, Subscription};
use rmcp::{ErrorData, Peer, RoleClient, ServiceError};
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use super::relay::{Relay, Waiter, answer, request_meta};
use super::survey::LastListing;
use super::tool_result;
use crate::limits::{FIRST_RENEWAL, LAST_RENEWAL, MAX_INPUT_ROUNDS};
use crate::sources::mcp::lifecycle::opening::{Link, Service};
use crate::sources::mcp::transport::refusal::describe;
use crate::sources::mcp::transport::streamable::unpacked;
use crate::sys::blocking::lock;
use crate::sys::masking::Secrets;
use crate::{Caller, Cause, Error, Question, Requester, ToolCall, shorten};

pub(crate) struct Connection {
    server: String,
    pub peer: Peer<RoleClient>,
    pub relay: Arc<Relay>,
    /// Taken when it is closed.
    service: Mutex<Option<Service>>,
    link: Link,
    /// Cancelled when only a new connection could do better, as after a new login.
    spent: CancellationToken,
    /// Whether a legacy server has been asked for all its log messages.
    is_verbose: AtomicBool,
    has_roots: OnceCell<()>,
    /// Held while the server is being listed, so that an older list never replaces a newer one.
    pub listing_turn: tokio::sync::Mutex<()>,
    pub last_listed: Mutex<Option<LastListing>>,
    /// The tools that a legacy server runs only as tasks.
    pub task_tools: Mutex<HashSet<String>>,
}

/// What a modern server needs to go on with a request: answers, and its own state.
pub(crate) type Resumption = (Option<InputResponses>, Option<String>);

impl Connection {
    pub fn new(server: &str, service: Service, link: Link) -> Self {
        let peer = service.peer().clone();
        let relay = service.service().clone();
        Self {
            server: server.to_owned(),
            peer,
            relay,
            service: Mutex::new(Some(service)),
            link,
            spent: CancellationToken::new(),
            is_verbose: AtomicBool::new(false),
            has_roots: OnceCell::new(),
            listing_turn: tokio::sync::Mutex::default(),
            last_listed: Mutex::default(),
            task_tools: Mutex::default(),
        }
    }

    /// Waits, before the first call only, until the server has the roots that it asked for as it started.
    pub async fn ready_for_calls(&self) {
        self.has_roots.get_or_init(|| self.relay.wait_for_roots()).await;
    }

    pub fn info(&self) -> Result<Arc<ServerPeerInfo>, Error> {
        self.peer.peer_info().ok_or_else(|| Error::failed(&self.server, "it did not introduce itself"))
    }

    pub fn secrets(&self) -> &Secrets {
        match &self.link {
            Link::Process(_, secrets) => secrets,
            Link::Http(site) => site.secrets(),
        }
    }

    pub fn process_id(&self) -> Option<u32> {
        if let Link::Process(process, _) = &self.link { process.id() } else { None }
    }

    pub async fn call(&self, call: ToolCall) -> Result<CallToolResult, Error> {
        let request = |(input_responses, request_state): Resumption| {
            let mut params = CallToolRequestParams::new(call.tool.clone()).with_arguments(call.arguments.clone());
            params.input_responses = input_responses;
            params.request_state = request_state;
            ClientRequest::CallToolRequest(CallToolRequest::new(params))
        };
        let needs_task = !self.is_modern() && lock(&self.task_tools).contains(&call.tool);
        let outcome = if needs_task {
            Box::pin(self.run_legacy_task(&call)).await
        } else {
            self.converse(&call.tool, &call, request).await
        };
        let mut result = match outcome {
            // The headers follow the tool's schema as it was last listed, and are checked before anything runs.
            Err(Error::Protocol { error, .. }) if error.code == ErrorCode::HEADER_MISMATCH && self.sends_headers() => {
                Box::pin(self.tools()).await?;
                Box::pin(self.converse(&call.tool, &call, request)).await
            }
            result => result,
        }?;
        if result["resultType"] == "task" {
            result = Box::pin(self.await_task(&call, result)).await?;
        }
        tool_result::call_result(result).map_err(|reason| Error::failed(self.subject(&call.tool), reason))
    }

    pub(super) fn is_modern(&self) -> bool {
        self.peer.peer_info().is_some_and(|info| !info.protocol_version.has_initialize())
    }

    /// Whether word of a change to its tools is sure to arrive before the answer that follows the change.
    pub fn announces_changes(&self) -> bool {
        let declares = |info: Arc<ServerPeerInfo>| {
            info.capabilities.tools.as_ref().is_some_and(|tools| tools.list_changed == Some(true))
        };
        matches!(self.link, Link::Process(..)) && self.info().is_ok_and(declares)
    }

    fn sends_headers(&self) -> bool {
        matches!(self.link, Link::Http(_)) && self.is_modern()
    }

    pub(super) fn subject(&self, name: &str) -> String {
        format!("{}.{}", self.server, shorten(name, 200))
    }

    /// Sends a request, and again with the caller's answers for as long as the server says
    /// that it cannot run without them (2026-07-28, "Multi Round-Trip Requests").
    pub async fn converse(
        &self,
        name: &str,
        requester: &Requester,
        request: impl Fn(Resumption) -> ClientRequest,
    ) -> Result<Value, Error> {
        let has_levels =
            |info: Arc<ServerPeerInfo>| info.protocol_version.has_initialize() && info.capabilities.logging.is_some();
        // Ask for all log messages once. Each caller then filters them by its own level.
        if requester.plain && self.info().is_ok_and(has_levels) && !self.is_verbose.swap(true, Ordering::Relaxed) {
            let request = CustomRequest::new("logging/setLevel", Some(json!({"level": "debug"})));
            _ = tokio::time::timeout(Duration::from_secs(1), self.request(ClientRequest::CustomRequest(request))).await;
        }
        let mut resumption = (None, None);
        for _ in 0..MAX_INPUT_ROUNDS {
            let mut result = self
                .exchange(request(resumption), Some(requester))
                .await?
                .map_err(|error| self.protocol_error(self.subject(name), error))?;
            if result["resultType"] != "input_required" {
                return Ok(result);
            }
            let answers = self.answers(name, requester, &result["inputRequests"]).await?;
            resumption = (
                Some(answers).filter(|answers| !answers.is_empty()),
                result["requestState"].take().as_str().map(str::to_owned),
            );
        }
        Err(Error::failed(
            self.subject(name),
            format!("it still asks for input after the limit of {MAX_INPUT_ROUNDS} rounds"),
        ))
    }

    /// The caller's answers to the `inputRequests` of a modern server.
    pub(super) async fn answers(
        &self,
        name: &str,
        requester: &Requester,
        requests: &Value,
    ) -> Result<InputResponses, Error> {
        let mut questions = Vec::new();
        for (key, asked) in requests.as_object().into_iter().flatten() {
            let question = match asked["method"].as_str() {
                Some("elicitation/create") => Question::elicitation(asked["params"].clone()),
                Some("roots/list") => Question::Roots,
                Some("sampling/createMessage") => Question::Sample(asked["params"].clone()),
                other => {
                    let method = shorten(other.unwrap_or_default(), 60);
                    let reason = format!("it asks for {method:?}, which Skillway does not relay");
                    return Err(Error::failed(self.subject(name), reason));
                }
            };
            let key = key.clone();
            let caller = requester.caller.as_ref();
            // Only a plain gateway's client knows the server's keys.
            let name = requester.plain.then(|| key.clone());
            questions.push(async move { Ok::<_, Error>((key, answer(caller, name.as_deref(), question).await?)) });
        }
        let mut answers = InputResponses::new();
        if requester.plain {
            answers.extend(futures::future::try_join_all(questions).await?);
        } else {
            for question in questions {
                answers.extend([question.await?]);
            }
        }
        Ok(answers)
    }

    /// Sends a request once, and returns its result as JSON.
    pub async fn request(&self, request: ClientRequest) -> Result<Value, Error> {
        self.exchange(request, None).await?.map_err(|error| self.protocol_error(self.server.clone(), error))
    }

    /// The server's own `error`, without the secrets that it was given.
    pub(super) fn protocol_error(&self, subject: String, error: ErrorData) -> Error {
        let mask = |text: &str| self.secrets().mask(text);
        let data = error.data.map(|data| mask(&data.to_string()));
        let message = mask(&error.message);
        let shown = data.as_ref().map(|data| format!(" {data}"));
        let reason = format!("{message}{} (error {})", shown.unwrap_or_default(), error.code.0);
        let error = ErrorData::new(error.code, message, data.and_then(|data| serde_json::from_str(&data).ok()));
        Error::Protocol { subject, reason, error: Box::new(error) }
    }

    /// Sends a request once, and returns its result or the server's own error as it came.
    pub async fn exchange(
        &self,
        request: ClientRequest,
        requester: Option<&Requester>,
    ) -> Result<Result<Value, ErrorData>, Error> {
        let caller = requester.and_then(|requester| requester.caller.clone()).map(Arc::new);
        self.exchange_for(request, requester, caller.as_ref()).await
    }

    /// Like [`exchange`](Self::exchange). The request's progress goes to `caller` for as long as that is held, also after the answer.
    pub(super) async fn exchange_for(
        &self,
        mut request: ClientRequest,
        requester: Option<&Requester>,
        caller: Option<&Arc<Arc<dyn Caller>>>,
    ) -> Result<Result<Value, ErrorData>, Error> {
        let mut options = PeerRequestOptions::no_options();
        options.meta =
            requester.map(|requester| request_meta(requester, self.is_modern())).filter(|meta| !meta.is_empty());
        if let Some(caller) = caller {
            request.extensions_mut().insert::<Waiter>(Arc::downgrade(caller));
        }
        let answered = async {
            let handle = self.peer.send_cancellable_request(request, options).await?;
            let mut pending = Pending { peer: &self.peer, id: Some(handle.id.clone()) };
            let answer = handle.await_response().await;
            pending.id = None;
            answer
        };
        let error = match answered.await {
            Ok(ServerResult::CustomResult(raw)) => return Ok(Ok(unpacked(raw.0))),
            Ok(typed) => return Ok(Ok(json!(typed))),
            Err(ServiceError::McpError(error)) => return Ok(Err(error)),
            Err(error) => error,
        };
        // One failed HTTP request says nothing of the others in flight.
        if matches!((&self.link, &error), (Link::Http(_), ServiceError::TransportClosed)) && self.is_alive() {
            return Err(Error::Died { server: self.server.clone(), cause: "its answer broke off".into() });
        }
        let (Link::Http(site), ServiceError::TransportSend(cause)) = (&self.link, &error) else {
            return Err(Error::Died {
                server: self.server.clone(),
                cause: self.explain_failure(&error.to_string()).await,
            });
        };
        let explained = site.explain_dynamic(&self.server, cause).await.inspect(|_| self.spent.cancel());
        Err(explained.unwrap_or_else(|| Error::Died {
            server: self.server.clone(),
            cause: shorten(&self.secrets().mask(&describe(&*cause.error)), 500).into(),
        }))
    }

    /// Ends the connection, and says why it failed. `symptom` is what we saw.
    pub async fn explain_failure(&self, symptom: &str) -> Cause {
        self.spent.cancel();
        match &self.link {
            Link::Process(process, secrets) => process.explain_failure(symptom, secrets).await,
            Link::Http(site) => site.secrets().mask(symptom).into(),
        }
    }

    /// Begins to listen for word that a list has changed, which in the modern era takes a subscription.
    pub async fn watch_lists(&self) -> ListWatch<'_> {
        ListWatch { subscription: self.listen_to_lists().await, connection: self, pause: FIRST_RENEWAL }
    }

    async fn listen_to_lists(&self) -> Option<Subscription> {
        let info = self.info().ok().filter(|info| !info.protocol_version.has_initialize())?;
        let mut all = SubscriptionFilter::new();
        all.tools_list_changed = Some(true);
        all.prompts_list_changed = Some(true);
        all.resources_list_changed = Some(true);
        let offered =
            Some(all.supported_by(&info.capabilities)).filter(|offered| *offered != SubscriptionFilter::new())?;
        self.peer.listen(offered).await.ok()
    }

    pub fn is_alive(&self) -> bool {
        let ended = matches!(&self.link, Link::Process(process, _) if process.is_ending());
        !(ended || self.spent.is_cancelled() || self.peer.is_transport_closed())
    }

    /// Waits until the server has gone. Over HTTP only a request finds that out.
    pub async fn lost(&self) {
        match &self.link {
            Link::Process(process, _) => process.ending().await,
            Link::Http(_) => {
                while self.is_alive() {
                    self.spent.run_until_cancelled(tokio::time::sleep(Duration::from_millis(250))).await;
                }
            }
        }
    }

    pub async fn close(&self) {
        let service = lock(&self.service).take();
        match (&self.link, service) {
            (Link::Process(process, _), _service) => process.stop().await,
            // This ends a legacy session on the server.
            (Link::Http(_), Some(mut service)) => _ = service.close_with_timeout(Duration::from_secs(3)).await,
            (Link::Http(_), None) => {}
        }
    }
}

/// A server's notices that its tools, prompts or resources have changed.
pub(crate) struct ListWatch<'a> {
    subscription: Option<Subscription>,
    connection: &'a Connection,
    pause: Duration,
}

impl ListWatch<'_> {
    /// A subscription may end at any time. It is made again, and that counts as a change, since one may have been missed.
    pub async fn changed(&mut self) {
        let Some(subscription) = &mut self.subscription else {
            let relay = &self.connection.relay;
            // A server that has lost its session has likely restarted, perhaps with other tools.
            return tokio::select! {
                () = relay.lists_changed.notified() => {}
                () = relay.session_replaced.notified() => self.connection.follow_again().await,
            };
        };
        self.subscription = match subscription.next().await {
            Ok(Some(_)) => return,
            _ => None,
        };
        while self.subscription.is_none() {
            tokio::time::sleep(self.pause).await;
            self.pause = LAST_RENEWAL.min(self.pause * 2);
            self.subscription = self.connection.listen_to_lists().await;
        }
    }
}

/// Tells the server to cancel a request that nobody waits for any more.
struct Pending<'a> {
    peer: &'a Peer<RoleClient>,
    id: Option<RequestId>,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if let (Some(id), Ok(runtime)) = (self.id.take(), tokio::runtime::Handle::try_current()) {
            let peer = self.peer.clone();
            runtime.spawn(async move { peer.notify_cancelled(CancelledNotificationParam::new(Some(id), None)).await });
        }
    }
}
