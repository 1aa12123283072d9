//! MCP Apps of pinned tools: the app's page, and the tools that the page calls.

use rmcp::model::ResourceContents;
use serde_json::json;

use super::Lazy;
use super::definitions::{Fixed, Pin, pinned};
use crate::schema::marks::{app_link, is_for_apps};
use crate::surfaces::uri::app_prefix;
use crate::{Catalog, Error, ItemRequest, Tool};

/// The tools of each server that has a pinned app, under their own names, which are those that the app calls.
/// A name that two such servers have is left out, so that no app reaches another server.
pub(super) fn tools_for_apps(catalog: &Catalog) -> Vec<Pin<'_>> {
    let with_apps = catalog.for_model().filter(|entry| entry.pinned().any(|tool| app_link(tool).is_some()));
    let tools =
        with_apps.flat_map(|entry| entry.tools_including_app_only().iter().map(|tool| (entry.provider_name(), tool)));
    let all: Vec<Pin> = tools
        .filter(|(_, tool)| is_for_apps(tool))
        .map(|(skill, tool)| Pin { name: tool.name.to_string(), skill, tool })
        .collect();
    let claims = itertools::Itertools::counts(all.iter().chain(&pinned(catalog)).map(|pin| pin.name.clone()));
    all.into_iter().filter(|pin| claims[&pin.name] == 1 && Fixed::named(&pin.name).is_none()).collect()
}

impl Lazy {
    /// The tools that only a client which shows apps is offered. It keeps them from its model.
    pub async fn tools_for_apps(&self) -> Vec<Tool> {
        let for_apps_only = |pin: &Pin| {
            let mut tool = pin.definition();
            tool.meta.get_or_insert_default().insert("ui".to_owned(), json!({"visibility": ["app"]}));
            tool
        };
        tools_for_apps(&self.hub.snapshot().await.announced).iter().map(for_apps_only).collect()
    }

    /// The page of a pinned tool's app; `None` if `request` is for anything else.
    pub async fn read_app(&self, request: &ItemRequest) -> Option<Result<Vec<ResourceContents>, Error>> {
        let catalog = Some(self.hub.catalog().await).filter(|_| request.address.starts_with("ui://"))?;
        let pins = pinned(&catalog);
        let mut links = pins.iter().filter_map(|pin| Some((pin.skill, app_link(pin.tool)?)));
        let (skill, own) = links.find(|(skill, own)| app_prefix(skill) + own == request.address)?;
        let mut read = self.hub.read_resource(skill, ItemRequest { address: own.to_owned(), ..request.clone() }).await;
        read.iter_mut()
            .flatten()
            .filter_map(crate::surfaces::direct::uri_of)
            .for_each(|uri| uri.insert_str(0, &app_prefix(skill)));
        Some(read)
    }
}
