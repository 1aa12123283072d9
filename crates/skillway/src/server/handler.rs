//! Which MCP method goes where.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, Once};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, CustomRequest, CustomResult, DiscoverResult,
    ErrorCode, GetPromptRequestMethod, GetPromptRequestParams, GetPromptResponse, GetSkillRequestParams,
    GetSkillResult, Implementation, ListPromptsResult, ListResourceTemplatesResult, ListResourcesResult,
    ListSkillsResult, ListToolsResult, PaginatedRequestParams, ProtocolVersion, ReadResourceDirectoryRequestParams,
    ReadResourceRequestParams, ReadResourceResponse, ServerCapabilities, ServerConfig, SubscribeRequestParams,
    SubscriptionFilter, Tool, UnsubscribeRequestParams,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio_util::sync::CancellationToken;

use super::flight::{Landing, fly};
use super::notices::Notices;
use super::paging::{SCOPE, TTL_MS, paged};
use super::{Shared, extension, prompts};
use crate::blocking::lock;
use crate::{lazy, shorten};

/// Resources that one client may follow.
const MAX_SUBSCRIPTIONS: usize = 10_000;

type Context = RequestContext<RoleServer>;
type Answer<T> = Result<T, ErrorData>;

/// One client's connection or, for a modern client over HTTP, one request.
pub(super) struct Handler {
    shared: Arc<Shared>,
    session: u64,
    /// The resources that a legacy client follows.
    subscribed: Arc<Mutex<BTreeSet<String>>>,
    following: Once,
    ended: CancellationToken,
}

impl Handler {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self {
            session: uuid::Uuid::new_v4().as_u64_pair().1,
            ended: shared.closing.child_token(),
            shared,
            subscribed: Arc::default(),
            following: Once::new(),
        }
    }
}

impl Drop for Handler {
    fn drop(&mut self) {
        self.ended.cancel();
    }
}

fn cursor(request: &Option<PaginatedRequestParams>) -> Option<&str> {
    request.as_ref()?.cursor.as_deref()
}

/// `result` with text in place of any block that a client of `version` would refuse it for.
fn readable_by(version: Option<ProtocolVersion>, mut result: CallToolResult) -> CallToolResult {
    let predates = |introduced: ProtocolVersion| version.as_ref().is_some_and(|version| *version < introduced);
    for block in &mut result.content {
        match block {
            ContentBlock::ResourceLink(_) if predates(ProtocolVersion::V_2025_06_18) => {
                *block = ContentBlock::text(serde_json::json!(block).to_string())
            }
            ContentBlock::Audio(_) if predates(ProtocolVersion::V_2025_03_26) => {
                *block = ContentBlock::text("[Audio, which this version of MCP cannot carry.]")
            }
            _ => {}
        }
    }
    result
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let extension = ServerCapabilities::builder()
            .enable_resources()
            .enable_resources_list_changed()
            .enable_resources_subscribe();
        let extension = extension.enable_extensions().enable_skills_with_directory_read();
        let info = match &self.shared.lazy {
            Some(lazy) => {
                let all =
                    extension.enable_tools().enable_tool_list_changed().enable_prompts().enable_prompts_list_changed();
                ServerConfig::new(all.build()).with_instructions(lazy.instructions())
            }
            None => ServerConfig::new(extension.build()),
        };
        info.with_server_info(Implementation::new("skillway", env!("CARGO_PKG_VERSION")))
    }

    async fn discover(&self, _: Context) -> Answer<DiscoverResult> {
        let result = DiscoverResult::from_server_info(self.supported_protocol_versions().into_owned(), self.get_info());
        Ok(result.with_ttl_ms(TTL_MS).with_cache_scope(SCOPE))
    }

    async fn list_tools(&self, request: Option<PaginatedRequestParams>, _: Context) -> Answer<ListToolsResult> {
        if cursor(&request).is_some_and(|cursor| !cursor.is_empty()) {
            return Err(ErrorData::invalid_params("The tools are on one page; list them without a cursor.", None));
        }
        let catalog = self.shared.hub.snapshot().await.announced;
        Ok(paged!(ListToolsResult, self.shared.lazy.iter().flat_map(|lazy| lazy.tools(&catalog)).collect(), None))
    }

    /// Lets rmcp check the `Mcp-Param-*` headers that a pinned tool's schema asks for.
    fn get_tool(&self, name: &str) -> Option<Tool> {
        let catalog = self.shared.hub.snapshots().borrow().clone()?.announced;
        lazy::pinned(&catalog).iter().find(|pin| pin.name == name).map(|pin| pin.definition())
    }

    async fn call_tool(&self, request: CallToolRequestParams, context: Context) -> Answer<CallToolResponse> {
        let name = shorten(&request.name, 200);
        // Dropping the call is what cancels it upstream.
        let landing = context.ct.run_until_cancelled(fly(&self.shared, self.session, request, &context)).await;
        match landing.ok_or_else(|| ErrorData::internal_error("The call was cancelled.", None))?? {
            Landing::Done(Some(result)) => Ok(readable_by(context.protocol_version(), result).into()),
            Landing::Done(None) => Err(ErrorData::invalid_params(
                format!("There is no tool `{name}`. A skill's tools are run with call_tool."),
                None,
            )),
            Landing::Asking(question) => Ok(CallToolResponse::InputRequired(question)),
        }
    }

    async fn list_prompts(&self, request: Option<PaginatedRequestParams>, _: Context) -> Answer<ListPromptsResult> {
        self.shared.lazy.as_ref().ok_or_else(ErrorData::method_not_found::<rmcp::model::ListPromptsRequestMethod>)?;
        prompts::list(&*self.shared.hub.catalog().await, cursor(&request))
    }

    async fn get_prompt(&self, request: GetPromptRequestParams, _: Context) -> Answer<GetPromptResponse> {
        let lazy = self.shared.lazy.as_ref().ok_or_else(ErrorData::method_not_found::<GetPromptRequestMethod>)?;
        Ok(prompts::get(lazy, request).await?.into())
    }

    async fn list_skills(&self, request: Option<PaginatedRequestParams>, _: Context) -> Answer<ListSkillsResult> {
        extension::list_skills(&*self.shared.hub.catalog().await, cursor(&request))
    }

    async fn get_skill(&self, request: GetSkillRequestParams, _: Context) -> Answer<GetSkillResult> {
        extension::get_skill(&*self.shared.hub.catalog().await, &request.uri)
    }

    async fn list_resources(&self, request: Option<PaginatedRequestParams>, _: Context) -> Answer<ListResourcesResult> {
        extension::list_resources(&*self.shared.hub.catalog().await, cursor(&request))
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Answer<ListResourceTemplatesResult> {
        Ok(extension::list_templates())
    }

    async fn read_resource(&self, request: ReadResourceRequestParams, _: Context) -> Answer<ReadResourceResponse> {
        Ok(extension::read(&self.shared.hub, &request.uri).await?.into())
    }

    async fn read_resource_directory(
        &self,
        request: ReadResourceDirectoryRequestParams,
        _: Context,
    ) -> Answer<ListResourcesResult> {
        extension::read_directory(&*self.shared.hub.catalog().await, &request.uri, request.cursor.as_deref())
    }

    /// rmcp also sends a known method here when its parameters do not decode.
    async fn on_custom_request(&self, request: CustomRequest, _: Context) -> Answer<CustomResult> {
        let needs = match &*request.method {
            "skills/get" | "resources/read" | "resources/directory/read" => "uri",
            "prompts/get" => "name",
            other => return Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, shorten(other, 200), None)),
        };
        Err(ErrorData::invalid_params(format!("{} needs `{needs}`, as a string.", request.method), None))
    }

    /// A legacy client gets every notice, for as long as its connection lasts.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        self.following.call_once(|| {
            let (mut notices, subscribed) = (Notices::new(self.shared.clone()), self.subscribed.clone());
            tokio::spawn(self.ended.clone().run_until_cancelled_owned(async move {
                loop {
                    for notice in notices.next(|| lock(&subscribed).iter().cloned().collect()).await {
                        _ = context.peer.send_notification(notice).await;
                    }
                }
            }));
        });
    }

    async fn subscribe(&self, request: SubscribeRequestParams, _: Context) -> Answer<()> {
        let mut subscribed = lock(&self.subscribed);
        if subscribed.len() >= MAX_SUBSCRIPTIONS {
            return Err(ErrorData::invalid_params(
                format!("The limit is {MAX_SUBSCRIPTIONS} subscriptions; end one first."),
                None,
            ));
        }
        subscribed.insert(request.uri);
        Ok(())
    }

    async fn unsubscribe(&self, request: UnsubscribeRequestParams, _: Context) -> Answer<()> {
        lock(&self.subscribed).remove(&request.uri);
        Ok(())
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        let mut accepted = requested.clone();
        accepted.resource_subscriptions.iter_mut().for_each(|addresses| addresses.truncate(MAX_SUBSCRIPTIONS));
        Some(accepted)
    }

    /// A modern client gets the notices that it asked for; the sink refuses the others.
    async fn listen(&self, context: SubscriptionContext) -> Answer<()> {
        let mut notices = Notices::new(self.shared.clone());
        loop {
            let batch = tokio::select! {
                batch = notices.next(|| context.accepted().resource_subscriptions.clone().unwrap_or_default()) => batch,
                () = context.cancelled() => return Ok(()),
                () = self.ended.cancelled() => return Ok(()),
            };
            for notice in batch {
                _ = context.sink().send(notice).await;
            }
        }
    }
}
