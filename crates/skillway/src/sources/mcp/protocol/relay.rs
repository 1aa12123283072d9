//! Our side of the conversation with a server: what it reports or asks goes to the caller.

#![expect(deprecated, reason = "MCP 2026-07-28 deprecates roots, sampling and logging, which servers still use")]

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use rmcp::model::{
    ClientCapabilities, ClientConfig, ClientJsonRpcMessage, CreateMessageRequestMethod, CreateMessageRequestParams,
    CreateMessageResult, ElicitRequestParams, ElicitResult, GetExtensions, GetMeta, Implementation, ListRootsResult,
    LoggingLevel, ProgressToken, ProtocolVersion, RequestMetaObject, ServerJsonRpcMessage, ServerNotification,
    ServerRequest, TASKS_EXTENSION_ID,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::transport::Transport;
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{Notify, broadcast, watch};
use tokio::time::{Instant, sleep_until, timeout};

use crate::limits::{ROOTS_PATIENCE, ROOTS_SETTLING};
use crate::schema::marks::APPS_EXTENSION;
use crate::sources::mcp::published::extension::EXTENSION;
use crate::sys::blocking::lock;
use crate::{Caller, Error, Progress, Question, Requester, shorten};

/// The caller of a server's latest call, who is asked for roots between calls.
pub(crate) type LatestCaller = Arc<Mutex<Option<Arc<dyn Caller>>>>;

pub(crate) struct Relay {
    pub lists_changed: Notify,
    /// How often the server has said that its tools changed, counted before any later answer is handed on.
    pub tool_changes: AtomicU64,
    users: Mutex<Users>,
    /// Told when a legacy server's session has expired, and another has taken its place.
    pub session_replaced: Notify,
    has_session: AtomicBool,
    /// The URIs of the resources that a legacy server says have changed.
    pub updates: broadcast::Sender<String>,
    /// The URIs that we have subscribed to, once for each subscriber.
    pub followed: Mutex<Vec<String>>,
    /// The callers of the requests in flight, and of some that have ended.
    waiting: Mutex<HashMap<ProgressToken, Waiter>>,
    latest: LatestCaller,
    roots: watch::Sender<RootsProgress>,
}

/// Who has made calls on a connection. A caller without an identity is the machine's own user.
#[derive(Default, PartialEq)]
enum Users {
    #[default]
    Nobody,
    One(Option<String>),
    Several,
}

impl Users {
    fn add(&mut self, identity: Option<&str>) {
        let user = Self::One(identity.map(str::to_owned));
        *self = if *self == Self::Nobody || *self == user { user } else { Self::Several };
    }
}

/// How far a server is with taking the client's roots.
#[derive(Default)]
struct RootsProgress {
    open_requests: usize,
    /// When it was last given any.
    given_at: Option<Instant>,
}

/// Put into a request's extensions, it routes that request's progress and questions to a
/// caller, for as long as the sender holds the outer `Arc`.
pub(crate) type Waiter = Weak<Arc<dyn Caller>>;

/// A transport that does the routing in the order of the wire. rmcp sends from one task and
/// handles each notification in another, so a report could overtake the next, or miss its call.
pub(crate) struct Routed<T>(pub T, pub Arc<Relay>);

impl<T: Transport<RoleClient>> Transport<RoleClient> for Routed<T> {
    type Error = T::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        if let ClientJsonRpcMessage::Request(sent) = &message
            && let Some(waiter) = sent.request.extensions().get::<Waiter>()
            && let Some(token) = sent.request.get_meta().get_progress_token()
        {
            waiter.upgrade().inspect(|caller| lock(&self.1.users).add(caller.identity()));
            let mut waiting = lock(&self.1.waiting);
            waiting.retain(|_, waiter| waiter.strong_count() > 0);
            waiting.insert(token, waiter.clone());
        }
        self.0.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = self.0.receive().await?;
        if matches!(&message, ServerJsonRpcMessage::Request(asked) if matches!(asked.request, ServerRequest::ListRootsRequest(_)))
        {
            self.1.roots.send_modify(|roots| roots.open_requests += 1);
        }
        let ServerJsonRpcMessage::Notification(notice) = &message else { return Some(message) };
        match &notice.notification {
            ServerNotification::ProgressNotification(report) => {
                let report = &report.params;
                let waiting = lock(&self.1.waiting);
                if let Some(caller) = waiting.get(&report.progress_token).and_then(Weak::upgrade) {
                    caller.progress(Progress {
                        message: report.message.clone(),
                        ..Progress::new(report.progress, report.total)
                    });
                }
            }
            ServerNotification::LoggingMessageNotification(line) => {
                if let Ok(Some(caller)) = self.1.addressee() {
                    caller.log(json!(line.params.level).as_str().unwrap_or_default(), line.params.data.clone());
                }
            }
            ServerNotification::ToolListChangedNotification(_) => {
                _ = self.1.tool_changes.fetch_add(1, Ordering::Relaxed)
            }
            ServerNotification::ResourceUpdatedNotification(update) => {
                _ = self.1.updates.send(update.params.uri.clone())
            }
            _ => {}
        }
        Some(message)
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.0.close().await
    }
}

/// What `caller` answers; if nobody can, what tells the server so.
pub(crate) async fn answer(
    caller: Option<&Arc<dyn Caller>>,
    key: Option<&str>,
    question: Question,
) -> Result<Value, Error> {
    let question = match question {
        Question::Url(link)
            if !link["url"].as_str().is_some_and(|url| url.starts_with("https://") || url.starts_with("http://")) =>
        {
            return Ok(json!({"action": "decline"}));
        }
        Question::Url(link) if !caller.is_some_and(|caller| caller.can_answer(&Question::Url(Value::Null))) => {
            // A caller who takes only forms can still show the link in one.
            let form = json!({"mode": "form", "message": link_in_words(&link), "requestedSchema": {"type": "object", "properties": {}}});
            let answer = if let Some(caller) = caller { caller.ask(Question::Form(form)).await } else { None };
            return answer.map(|answer| json!({"action": answer["action"]})).ok_or_else(|| unshown(&link));
        }
        question => question,
    };
    let nobody = match &question {
        Question::Url(link) => Err(unshown(link)),
        Question::Form(_) => Ok(json!({"action": "cancel"})),
        Question::Roots => Ok(json!({"roots": []})),
        Question::Sample(_) => Err(Error::Unanswered { capability: question.capability().to_owned() }),
    };
    let answer = match (caller, key) {
        (Some(caller), Some(key)) => caller.ask_as(key, question).await,
        (Some(caller), None) => caller.ask(question).await,
        (None, _) => None,
    };
    answer.map_or(nobody, Ok)
}

/// The `_meta` of a request of `requester`. A modern server is told with each request what its client can do.
pub(crate) fn request_meta(requester: &Requester, is_modern: bool) -> RequestMetaObject {
    let mut meta = RequestMetaObject::from(requester.trace.clone());
    let Some(caller) = requester.caller.as_ref().filter(|_| is_modern) else { return meta };
    let mut declared = json!(own_capabilities());
    if requester.plain {
        declared = json!({"extensions": {TASKS_EXTENSION_ID: {}}});
        for question in [Question::Form(Value::Null), Question::Roots, Question::Sample(Value::Null)] {
            if caller.can_answer(&question) {
                declared[question.capability()] = json!({});
            }
        }
        if caller.can_answer(&Question::Url(Value::Null)) {
            declared["elicitation"] = json!({"form": {}, "url": {}});
        }
        // Ask for all log messages. The caller filters them by its own level.
        meta.set_log_level(LoggingLevel::Debug);
    }
    if let Some(apps) = &requester.apps {
        declared["extensions"][APPS_EXTENSION] = json!(apps);
    }
    meta.set_client_capabilities(serde_json::from_value(declared).unwrap_or_default());
    meta
}

/// What we can do for any caller. Sampling and apps depend on the caller, so they are not among it: a server that
/// expects an app to be shown may answer with a form in place of doing the work.
fn own_capabilities() -> ClientCapabilities {
    let declared = json!({"roots": {}, "elicitation": {"form": {}, "url": {}}, "extensions": {EXTENSION: {}, TASKS_EXTENSION_ID: {}}});
    serde_json::from_value(declared).unwrap_or_default()
}

impl Relay {
    pub fn new(latest: LatestCaller) -> Self {
        Self {
            lists_changed: Notify::new(),
            tool_changes: AtomicU64::new(0),
            users: Mutex::default(),
            session_replaced: Notify::new(),
            has_session: AtomicBool::new(false),
            updates: broadcast::Sender::new(256),
            followed: Mutex::default(),
            waiting: Mutex::default(),
            latest,
            roots: watch::Sender::default(),
        }
    }

    /// Waits until a server that has asked for the roots has had time to apply them. A file server
    /// asks as it starts, and refuses every path in them until then.
    pub async fn wait_for_roots(&self) {
        let mut roots = self.roots.subscribe();
        let answered = async { roots.wait_for(|roots| roots.open_requests == 0).await.ok()?.given_at };
        if let Ok(Some(given_at)) = timeout(ROOTS_PATIENCE, answered).await {
            sleep_until(given_at + ROOTS_SETTLING).await;
        }
    }

    pub fn session_opened(&self) {
        if self.has_session.swap(true, Ordering::Relaxed) {
            self.session_replaced.notify_one();
        }
    }

    /// Who is to get a log message or a legacy server's question. Neither says which call it belongs to,
    /// and it may come long after that call. So once several people have used the server, nobody gets it.
    fn addressee(&self) -> Result<Option<Arc<dyn Caller>>, ErrorData> {
        if *lock(&self.users) == Users::Several {
            let message = "Several people share this server, and the request does not say whom to ask. \
                           `per_caller = true` in Skillway's config gives each their own.";
            return Err(ErrorData::internal_error(message, None));
        }
        self.sole_caller()
    }

    /// The caller of the requests in flight, if all are one conversation's.
    fn sole_caller(&self) -> Result<Option<Arc<dyn Caller>>, ErrorData> {
        let callers: Vec<Arc<dyn Caller>> =
            lock(&self.waiting).values().filter_map(|waiter| Some((*waiter.upgrade()?).clone())).collect();
        if callers.windows(2).any(|pair| pair[0].session() != pair[1].session()) {
            return Err(ErrorData::internal_error(
                "Several callers are waiting, and the request does not say whom to ask.",
                None,
            ));
        }
        Ok(callers.into_iter().next())
    }

    async fn ask<T: DeserializeOwned>(&self, question: Question) -> Result<T, ErrorData> {
        let caller = match question {
            // A request for roots reveals nothing of a caller's work, so it may go to the latest caller.
            Question::Roots => self.sole_caller()?.or_else(|| lock(&self.latest).clone()),
            _ => self.addressee()?,
        };
        let answer = answer(caller.as_ref(), None, question).await;
        let answer = answer.map_err(|error| match error {
            Error::Unanswered { .. } => ErrorData::method_not_found::<CreateMessageRequestMethod>(),
            // The server may then give the link in its result, as it would to a client that cannot open one.
            error => ErrorData::invalid_params(error.to_string(), None),
        })?;
        serde_json::from_value(answer).map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }
}

impl ClientHandler for Relay {
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(own_capabilities(), Implementation::new("skillway", env!("CARGO_PKG_VERSION")))
            .with_protocol_version(ProtocolVersion::V_2025_11_25)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.lists_changed.notify_one();
    }

    async fn on_prompt_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.lists_changed.notify_one();
    }

    async fn on_resource_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.lists_changed.notify_one();
    }

    async fn create_message(
        &self,
        request: CreateMessageRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<CreateMessageResult, ErrorData> {
        self.ask(Question::Sample(json!(request))).await
    }

    async fn create_elicitation(
        &self,
        form: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        self.ask(Question::elicitation(json!(form))).await
    }

    async fn list_roots(&self, _: RequestContext<RoleClient>) -> Result<ListRootsResult, ErrorData> {
        let answer: Result<ListRootsResult, ErrorData> = self.ask(Question::Roots).await;
        self.roots.send_modify(|roots| {
            roots.open_requests = roots.open_requests.saturating_sub(1);
            if answer.as_ref().is_ok_and(|answer| !answer.roots.is_empty()) {
                roots.given_at = Some(Instant::now());
            }
        });
        answer
    }
}

fn link_in_words(link: &Value) -> String {
    let [message, url] = ["message", "url"].map(|key| shorten(link[key].as_str().unwrap_or_default(), 4000));
    format!("{message} {url}")
}

fn unshown(link: &Value) -> Error {
    Error::failed(
        "The call",
        format!(
            "the user has to open a page first, and cannot be asked from here. Its server says: {}",
            link_in_words(link)
        ),
    )
}
