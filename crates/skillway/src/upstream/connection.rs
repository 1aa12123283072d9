//! Speaking MCP to one running server, in whichever era it knows.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CallToolResult, CancelledNotificationParam, ClientCapabilities,
    ClientConfig, ClientRequest, Implementation, ListToolsRequest, PaginatedRequestParams, ProtocolVersion, RequestId,
    ServerResult, SubscriptionFilter,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, NotificationContext, PeerRequestOptions,
    RunningService,
};
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError};
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::listing::Listing;
use super::pipe::Pipe;
use super::process::Process;
use super::secrets::Secrets;
use super::{Environment, UpstreamConfig, tolerance};
use crate::blocking::blocking;
use crate::limits::{MAX_LIST_PAGES, MAX_TOOLS};
use crate::{Error, ToolCall, shorten};

/// How long a server may leave the probe unanswered before it is taken for a legacy one.
const PROBE_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Connection {
    service: RunningService<RoleClient, Listener>,
    process: Process,
    secrets: Secrets,
}

/// Our side of the conversation. It declares no capability, as it relays none.
#[derive(Default)]
struct Listener {
    tools_changed: Arc<Notify>,
}

impl ClientHandler for Listener {
    fn get_info(&self) -> ClientConfig {
        let us = Implementation::new("skillway", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(ClientCapabilities::default(), us).with_protocol_version(ProtocolVersion::V_2025_11_25)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.notify_one();
    }
}

/// The first request to a server.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Opening {
    /// `server/discover`, then `initialize` if that is refused or ignored.
    Probe,
    Modern,
    Legacy,
}

/// Why one attempt to open a connection failed.
struct Failure {
    reason: String,
    /// How a new process might be opened with more luck.
    retry: Option<Opening>,
}

impl Connection {
    /// Starts the server and lists it.
    pub async fn open(
        config: &UpstreamConfig,
        environment: &Environment,
        opening: Opening,
        stop: &CancellationToken,
    ) -> Result<(Self, Listing), String> {
        let began = Instant::now();
        let interrupted = || async move {
            tokio::select! {
                () = stop.cancelled() => "it was stopped while starting".to_owned(),
                () = sleep(config.start_timeout.saturating_sub(began.elapsed())) => {
                    format!("it was not ready within {:?}; `start_timeout` in the config allows more time", config.start_timeout)
                }
            }
        };
        let attempt = match Self::attempt(config, environment, opening, interrupted()).await {
            Err(Failure { retry: Some(other), .. }) => Self::attempt(config, environment, other, interrupted()).await,
            attempt => attempt,
        };
        attempt.map_err(|failure| failure.reason)
    }

    async fn attempt(
        config: &UpstreamConfig,
        environment: &Environment,
        opening: Opening,
        interrupted: impl Future<Output = String>,
    ) -> Result<(Self, Listing), Failure> {
        let fatal = |reason| Failure { reason, retry: None };
        let (launch, environment) = (config.launch.clone(), environment.clone());
        let mut interrupted = std::pin::pin!(interrupted);
        let (command, secrets) = tokio::select! {
            biased;
            reason = &mut interrupted => return Err(fatal(reason)),
            prepared = blocking(move || launch.prepare(&environment)) => prepared.map_err(fatal)?,
        };
        let (process, output) =
            Process::spawn(command).map_err(|error| fatal(format!("its command cannot be run: {error}")))?;
        let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
        let lifecycle = match opening {
            Opening::Probe => {
                ClientLifecycleMode::Auto { preferred_versions, legacy_version: Some(ProtocolVersion::V_2025_11_25) }
            }
            Opening::Modern => ClientLifecycleMode::Discover { preferred_versions },
            Opening::Legacy => ClientLifecycleMode::Initialize,
        };
        let pipe = Pipe::new(
            output,
            &process,
            (opening == Opening::Probe).then(|| PROBE_PATIENCE.min(config.start_timeout / 2)),
        );
        let opened = tokio::select! {
            reason = &mut interrupted => Err(fatal(reason)),
            service = Listener::default().serve_with_lifecycle(pipe, lifecycle) => service.map_err(|error| {
                // Some older servers exit when they are probed. A newer one refuses
                // `initialize`, which it gets if it was slow to start or has been upgraded.
                let refused = matches!(error, ClientInitializeError::LegacyFallbackFailed { .. });
                let retry = if refused || opening == Opening::Legacy { Opening::Modern } else { Opening::Legacy };
                Failure { reason: format!("its handshake failed: {}", shorten(&secrets.mask(&error.to_string()), 500)), retry: Some(retry) }
            }),
        };
        let service = match opened {
            Ok(service) => service,
            Err(failure) => {
                return Err(Failure { reason: process.autopsy(&failure.reason, &secrets).await, ..failure });
            }
        };
        let connection = Self { service, process, secrets };
        let listed = tokio::select! {
            reason = &mut interrupted => Err(reason),
            listed = connection.list() => listed,
        };
        match listed {
            Ok(listing) => Ok((connection, listing)),
            Err(reason) => Err(fatal(connection.process.autopsy(&reason, &connection.secrets).await)),
        }
    }

    /// Asks for every page of the server's tools.
    pub async fn list(&self) -> Result<Listing, String> {
        let info = self.service.peer_info().ok_or("it did not introduce itself")?;
        let mut listing = Listing {
            legacy: info.protocol_version.has_initialize(),
            about: info
                .server_info
                .as_ref()
                .and_then(|server| server.description.as_deref())
                .map(|text| self.secrets.mask(text)),
            instructions: info.instructions.as_deref().map(|text| self.secrets.mask(text)),
            tools: Vec::new(),
            skipped: Vec::new(),
        };
        let (mut cursors, mut names) = (HashSet::new(), HashSet::new());
        let mut cursor = None;
        loop {
            let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
            let mut page = match self.request(ClientRequest::ListToolsRequest(request)).await {
                Ok(page) => page,
                // A server of only prompts or resources need not know the method.
                Err(ServiceError::McpError(_)) if info.capabilities.tools.is_none() => return Ok(listing),
                Err(error) => {
                    return Err(format!(
                        "it did not list its tools: {}",
                        shorten(&self.secrets.mask(&error.to_string()), 500)
                    ));
                }
            };
            let Some(Value::Array(tools)) = page.get_mut("tools").map(Value::take) else {
                return Err("its answer to `tools/list` holds no list of tools".to_owned());
            };
            let offered = listing.tools.len() + tools.len();
            for mut tool in tools.into_iter().take(MAX_TOOLS - listing.tools.len()) {
                self.secrets.mask_prose(&mut tool, "");
                let (tool, fault) = tolerance::tool(tool);
                listing.skipped.extend(fault.filter(|_| listing.skipped.len() < 100));
                match tool {
                    Some(tool) if names.insert(tool.name.clone()) => listing.tools.push(tool),
                    // A server that ignores the cursor repeats a page, which loses nothing.
                    Some(tool) if listing.skipped.len() < 100 && !listing.tools.contains(&tool) => {
                        listing.skipped.push(format!(
                            "lists two tools named {:?}; the second is left out",
                            shorten(&tool.name, 100)
                        ));
                    }
                    _ => {}
                }
            }
            cursor = page
                .get("nextCursor")
                .and_then(Value::as_str)
                .filter(|next| !next.is_empty() && cursors.insert(next.to_string()))
                .map(str::to_owned);
            if offered > MAX_TOOLS || cursors.len() >= MAX_LIST_PAGES {
                listing.skipped.push(format!(
                    "lists more than the limit of {MAX_TOOLS} tools or {MAX_LIST_PAGES} pages; the rest is left out"
                ));
                cursor = None;
            }
            if cursor.is_none() {
                return Ok(listing);
            }
        }
    }

    pub async fn call(&self, server: &str, call: ToolCall) -> Result<CallToolResult, Error> {
        let subject = format!("{server}.{}", call.tool);
        let request = CallToolRequest::new(CallToolRequestParams::new(call.tool).with_arguments(call.arguments));
        match self.request(ClientRequest::CallToolRequest(request)).await {
            Ok(result) => tolerance::call_result(result).map_err(|reason| Error::failed(subject, reason)),
            Err(ServiceError::McpError(error)) => {
                let data = error.data.map(|data| format!(" {data}")).unwrap_or_default();
                Err(Error::failed(
                    subject,
                    self.secrets.mask(&format!("{}{data} (error {})", error.message, error.code.0)),
                ))
            }
            Err(error) => Err(Error::Died {
                server: server.to_owned(),
                reason: self.process.autopsy(&error.to_string(), &self.secrets).await,
            }),
        }
    }

    /// Sends a request once, and returns its result as JSON.
    async fn request(&self, request: ClientRequest) -> Result<Value, ServiceError> {
        let handle = self.service.send_cancellable_request(request, PeerRequestOptions::no_options()).await?;
        let mut pending = Pending { peer: self.service.peer(), id: Some(handle.id.clone()) };
        let answer = handle.await_response().await;
        pending.id = None;
        match answer? {
            ServerResult::CustomResult(raw) => Ok(raw.0),
            typed => serde_json::to_value(typed).map_err(|_| ServiceError::UnexpectedResponse),
        }
    }

    /// Waits for word that the tools have changed. In the modern era that takes a subscription.
    pub async fn watch_tools(&self) -> ToolWatch<'_> {
        let offers_it = |info: Arc<rmcp::model::ServerPeerInfo>| {
            !info.protocol_version.has_initialize()
                && info.capabilities.tools.as_ref().is_some_and(|tools| tools.list_changed == Some(true))
        };
        let mut subscription = None;
        if self.service.peer_info().is_some_and(offers_it) {
            let mut filter = SubscriptionFilter::new();
            filter.tools_list_changed = Some(true);
            subscription = self.service.listen(filter).await.ok();
        }
        ToolWatch { subscription, notices: &self.service.service().tools_changed }
    }

    pub fn is_alive(&self) -> bool {
        !self.process.is_ending()
    }

    /// Waits until the server has gone or has closed its output.
    pub async fn lost(&self) {
        self.process.ending().await;
    }

    pub async fn close(&self) {
        self.process.stop().await;
    }
}

/// A server's notices that its tools have changed.
pub(super) struct ToolWatch<'a> {
    subscription: Option<rmcp::service::Subscription>,
    notices: &'a Notify,
}

impl ToolWatch<'_> {
    pub async fn changed(&mut self) {
        if let Some(subscription) = &mut self.subscription {
            if let Ok(Some(_)) = subscription.next().await {
                return;
            }
            self.subscription = None;
        }
        self.notices.notified().await;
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
