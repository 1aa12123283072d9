//! Tools, prompts and resources as they are: each under its own name, or prefixed where two collide.

mod table;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rmcp::model::{
    CallToolResult, CompleteRequestParams, CompletionInfo, ContentBlock, GetPromptResult, Reference, ResourceContents,
};

use crate::limits::SEARCH_PATIENCE;
use crate::sys::blocking::lock;
use crate::{Catalog, Change, Error, Hub, ItemRequest, ToolCall, Updates, shorten};
use table::Route;

pub(crate) use table::Table;

/// How long one slow server may hold up the tools of the others. Codex gives up after 10 seconds.
const PATIENCE: Duration = Duration::from_secs(8);
/// Resources that results have linked to, which are remembered with their skill.
const MAX_LINKS: usize = 1000;

/// Which skills have their tools, prompts and resources offered under their own names.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    /// Only registered skills.
    Registered,
    /// Every skill's, with nothing else beside them.
    Gateway,
    /// The prompts and resources of servers, beside the fixed tools; and their tools too, if `with_tools`.
    BesideFixedTools { with_tools: bool },
}

pub(crate) struct Direct {
    hub: Hub,
    scope: Scope,
    latest: Mutex<Option<(Arc<Catalog>, Arc<Table>)>>,
    links: Mutex<VecDeque<Route>>,
}

pub(super) fn uri_of(contents: &mut ResourceContents) -> Option<&mut String> {
    match contents {
        ResourceContents::TextResourceContents { uri, .. } | ResourceContents::BlobResourceContents { uri, .. } => {
            Some(uri)
        }
        _ => None,
    }
}

impl Direct {
    pub fn new(hub: Hub, scope: Scope) -> Self {
        Self { hub, scope, latest: Mutex::default(), links: Mutex::default() }
    }

    /// Whether it lists servers' tools, which it then has to know.
    fn has_servers_tools(&self) -> bool {
        matches!(self.scope, Scope::Gateway | Scope::BesideFixedTools { with_tools: true })
    }

    pub fn table_of(&self, catalog: &Arc<Catalog>) -> Arc<Table> {
        let mut latest = lock(&self.latest);
        latest.take_if(|(known, _)| !Arc::ptr_eq(known, catalog));
        latest.get_or_insert_with(|| (catalog.clone(), Arc::new(Table::of(catalog, self.scope)))).1.clone()
    }

    /// A gateway first asks the servers that were never indexed. One that fails costs only itself.
    pub async fn table(&self) -> Arc<Table> {
        if self.scope == (Scope::BesideFixedTools { with_tools: true }) {
            // Codex goes on without any of our tools if their list takes over a second. `call_tool` reaches the rest meanwhile.
            let hub = self.hub.clone();
            tokio::spawn(async move { hub.index_all("", SEARCH_PATIENCE).await });
        } else if self.scope == Scope::Gateway {
            let has_tools = !self.table_of(&self.hub.catalog().await).tools.items.is_empty();
            let patience = if has_tools { PATIENCE } else { SEARCH_PATIENCE };
            self.hub.index_all("", patience).await.iter().for_each(|error| tracing::warn!("{error}"));
        }
        self.table_of(&self.hub.catalog().await)
    }

    /// What is known already is found without waiting for any server.
    async fn find(&self, look: impl Fn(&Table) -> Option<Route>) -> Option<Route> {
        match look(&self.table_of(&self.hub.catalog().await)) {
            None if self.scope == Scope::Gateway => look(&*self.table().await),
            found => found,
        }
    }

    pub async fn tool(&self, name: &str) -> Option<Route> {
        let look = |table: &Table| table.tools.routes.get(name).cloned();
        let known = self.find(look).await;
        if known.is_some() || !self.has_servers_tools() {
            return known;
        }
        // The one server that the name could belong to may have gained the tool since it was listed.
        let catalog = self.hub.catalog().await;
        let servers: Vec<_> = catalog.entries().iter().filter(|entry| entry.server().is_some()).collect();
        let server = match (&servers[..], self.scope) {
            ([only], Scope::Gateway) => only,
            _ => servers.iter().find(|entry| name.starts_with(&format!("{}__", entry.provider_name())))?,
        };
        self.hub.index(server, Change::Learned).await.ok()?;
        self.find(look).await
    }

    pub async fn prompt(&self, name: &str) -> Option<Route> {
        self.find(|table| table.prompts.routes.get(name).cloned()).await
    }

    pub async fn resource(&self, uri: &str) -> Option<Route> {
        let linked = lock(&self.links).iter().rfind(|link| link.own == uri).cloned();
        self.find(|table| table.reader_of(uri, linked.clone(), self.scope)).await
    }

    /// Rewrites `request` for the skill that `route` leads to.
    fn routed(&self, route: &Route, mut request: ItemRequest) -> ItemRequest {
        request.address.clone_from(&route.own);
        request.requester.plain = self.scope == Scope::Gateway;
        request
    }

    pub async fn call(&self, route: Route, mut call: ToolCall) -> Result<CallToolResult, Error> {
        call.tool.clone_from(&route.own);
        call.plain = self.has_servers_tools();
        let mut result = self.hub.call(&route.skill, call).await?;
        self.trace_links(&route, result.content.iter_mut()).await;
        Ok(result)
    }

    /// Remembers the resources that `blocks` link to, so that a later read goes to the skill that gave the link.
    async fn trace_links(&self, route: &Route, blocks: impl Iterator<Item = &mut ContentBlock> + Send) {
        let catalog = self.hub.catalog().await;
        let uris = blocks.filter_map(|block| match block {
            ContentBlock::ResourceLink(link) => Some(&mut link.uri),
            ContentBlock::Resource(embedded) => uri_of(&mut embedded.resource),
            _ => None,
        });
        for uri in uris.filter(|uri| self.scope != Scope::Registered && uri.len() < 4096) {
            match self.table_of(&catalog).prefix_for(&route.skill, uri) {
                Some(prefix) => uri.insert_str(0, &prefix),
                None => {
                    let mut links = lock(&self.links);
                    links.push_back(Route { own: uri.clone(), ..route.clone() });
                    if links.len() > MAX_LINKS {
                        links.pop_front();
                    }
                }
            }
        }
    }

    pub async fn get_prompt(&self, route: Route, request: ItemRequest) -> Result<GetPromptResult, Error> {
        let mut prompt = self.hub.get_prompt(&route.skill, self.routed(&route, request)).await?;
        self.trace_links(&route, prompt.messages.iter_mut().map(|message| &mut message.content)).await;
        Ok(prompt)
    }

    pub async fn read(&self, route: Route, request: ItemRequest) -> Result<Vec<ResourceContents>, Error> {
        let prefix = request.address.strip_suffix(&route.own).unwrap_or_default().to_owned();
        let mut all = self.hub.read_resource(&route.skill, self.routed(&route, request)).await?;
        all.iter_mut().filter_map(uri_of).for_each(|uri| uri.insert_str(0, &prefix));
        Ok(all)
    }

    /// `None` if `uri` is none of these skills'.
    pub async fn subscribe(&self, uri: &str) -> Option<Result<Updates, Error>> {
        let route = self.resource(uri).await?;
        let prefix = uri.strip_suffix(&route.own).unwrap_or_default().to_owned();
        let updates = self.hub.subscribe(&route.skill, &route.own).await;
        Some(
            updates.map(|updates| {
                Box::pin(futures::StreamExt::map(updates, move |own| format!("{prefix}{own}"))) as Updates
            }),
        )
    }

    pub async fn complete(&self, mut request: CompleteRequestParams) -> Result<CompletionInfo, Error> {
        let (route, name) = match &mut request.r#ref {
            Reference::Prompt(prompt) => (self.prompt(&prompt.name).await, &mut prompt.name),
            Reference::Resource(template) => {
                let listed = self.table_of(&self.hub.catalog().await).templates.routes.get(&template.uri).cloned();
                (if listed.is_some() { listed } else { self.resource(&template.uri).await }, &mut template.uri)
            }
            _ => return Ok(CompletionInfo::default()),
        };
        match route {
            Some(route) => {
                *name = route.own;
                self.hub.complete(&route.skill, request).await
            }
            // Skills are prompts too, and have nothing to complete.
            None if self.scope != Scope::Gateway => Ok(CompletionInfo::default()),
            None => Err(Error::usage(format!("There is no prompt or template `{}`.", shorten(name, 200)))),
        }
    }
}
