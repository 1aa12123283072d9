//! Asking a running server what it offers.

use std::collections::HashSet;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rmcp::model::{
    ClientRequest, ListPromptsRequest, ListResourceTemplatesRequest, ListResourcesRequest, ListToolsRequest,
    PaginatedRequestParams,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use skillway_format::Digest;

use super::connection::Connection;
use super::tolerance;
use crate::limits::{MAX_LIST_BYTES, MAX_LIST_PAGES, MAX_REFERENCES, MAX_TOOLS};
use crate::skill::fixed_tools;
use crate::sources::mcp::listing::Listing;
use crate::sys::blocking::lock;
use crate::text::json_size;
use crate::{Error, shorten};

/// Resources and prompts are extras, which must not hold up a server's tools for long.
const EXTRAS_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_REPORTS: usize = 100;
/// How long a list of tools counts as current for a server that would not announce a change.
const FRESH_FOR: Duration = Duration::from_secs(1);

/// What a connection keeps of its latest list of tools, to tell whether that is still current.
#[derive(Clone, Copy)]
pub(crate) struct LastListing {
    digest: Digest,
    at: Instant,
    /// The changes that the server had announced when it was asked.
    announced: u64,
}

/// The items of every page of a list.
#[derive(Default)]
pub(crate) struct Pages {
    pub items: Vec<Value>,
    /// Whether there were more than the limit.
    pub is_cut: bool,
    first_page_length: Option<usize>,
}

fn digest_of(tools: &[Value]) -> Digest {
    Digest::of(serde_json::to_vec(tools).unwrap_or_default())
}

impl Connection {
    /// Whether the server has announced a change of its tools since they were listed.
    pub fn has_announced_a_change(&self) -> bool {
        lock(&self.last_listed)
            .is_some_and(|listed| listed.announced != self.relay.tool_changes.load(Ordering::Relaxed))
    }

    /// Whether a server that would not announce a change now has other tools than it last listed.
    pub async fn has_changed_in_silence(&self) -> Result<bool, Error> {
        let listed =
            lock(&self.last_listed).filter(|listed| listed.at.elapsed() > FRESH_FOR && !self.announces_changes());
        let Some(listed) = listed else { return Ok(false) };
        let has_changed = digest_of(&self.tools().await?.items) != listed.digest;
        if !has_changed {
            *lock(&self.last_listed) = Some(LastListing { at: Instant::now(), ..listed });
        }
        Ok(has_changed)
    }

    /// `unlisted` has the URIs of skills that its listing of those may omit.
    pub async fn list(&self, unlisted: &[String]) -> Result<Listing, Error> {
        let info = self.info()?;
        let mask = |text: &str| self.secrets().mask(text);
        let mut listing = Listing {
            legacy: info.protocol_version.has_initialize(),
            about: info.server_info.as_ref().and_then(|server| server.description.as_deref()).map(mask),
            instructions: info.instructions.as_deref().map(mask),
            declares_resources: info.capabilities.resources.is_some(),
            experimental: info.capabilities.experimental.iter().flatten().map(|(name, _)| mask(name)).collect(),
            ..Listing::default()
        };
        let has_resources = info.capabilities.resources.is_some();
        let has_prompts = info.capabilities.prompts.is_some();
        let announced = self.relay.tool_changes.load(Ordering::Relaxed);
        let (tools, resources, templates, prompts) = tokio::join!(
            self.tools(),
            self.extras(has_resources, "resources", |page| ClientRequest::ListResourcesRequest(
                ListResourcesRequest::with_param(page)
            )),
            self.extras(has_resources, "resourceTemplates", |page| ClientRequest::ListResourceTemplatesRequest(
                ListResourceTemplatesRequest::with_param(page)
            )),
            self.extras(has_prompts, "prompts", |page| ClientRequest::ListPromptsRequest(
                ListPromptsRequest::with_param(page)
            )),
        );
        let Pages { items: tools, is_cut: cut, first_page_length } = match tools {
            // A server of only prompts or resources need not know the method.
            Err(Error::Failed { .. } | Error::Protocol { .. }) if info.capabilities.tools.is_none() => Pages::default(),
            tools => tools?,
        };

        let digest = digest_of(&tools);
        let task_tools = tools.iter().filter(|tool| tool["execution"]["taskSupport"] == "required");
        *lock(&self.task_tools) = task_tools.filter_map(|tool| tool["name"].as_str().map(str::to_owned)).collect();
        listing.tools_on_first_page = first_page_length.filter(|length| *length < tools.len());
        let mut names = HashSet::new();
        for mut tool in tools {
            self.secrets().mask_prose(&mut tool, "");
            let (tool, fault) = tolerance::tool(tool);
            listing.skipped.extend(fault);
            match tool {
                Some(tool) if names.insert(tool.name.clone()) => listing.tools.push(tool),
                // A server that ignores the cursor repeats a page, which loses nothing.
                Some(tool) if listing.skipped.len() < MAX_REPORTS && !listing.tools.contains(&tool) => {
                    listing
                        .skipped
                        .push(format!("lists two tools named {:?}; the second is left out", shorten(&tool.name, 100)));
                }
                _ => {}
            }
        }
        listing.skipped.truncate(MAX_REPORTS);
        listing.skipped.extend(cut.then(|| {
            format!("lists more than the limit of {MAX_TOOLS} tools, {MAX_LIST_PAGES} pages or {MAX_LIST_BYTES} bytes; the rest is left out")
        }));
        let offer = &mut listing.offer;
        offer.prompts = self.decoded(prompts);
        offer.resources = self.decoded(resources);
        offer.templates = self.decoded(templates);
        let counts = [offer.prompts.len(), offer.resources.len(), offer.templates.len()];
        listing.skipped.extend(counts.contains(&MAX_REFERENCES).then(|| {
            format!("lists the limit of {MAX_REFERENCES} prompts, resources or templates; any more are not listed")
        }));
        listing.skills = self.skills(unlisted, offer).await;
        // Such tools are for hosts without the extension, and would go around approval and verification.
        listing.tools.retain(|tool| !(listing.skills.is_declared && fixed_tools::gives_files(&tool.name)));
        let addresses = offer.references().map(|(address, _)| address);
        offer.of_skills = addresses.filter(|address| listing.skills.covers(address)).collect();
        *lock(&self.last_listed) = Some(LastListing { digest, at: Instant::now(), announced });
        Ok(listing)
    }

    pub(crate) async fn tools(&self) -> Result<Pages, Error> {
        self.pages("tools", MAX_TOOLS, |page| ClientRequest::ListToolsRequest(ListToolsRequest::with_param(page))).await
    }

    /// Prompts, resources or templates, masked. One that cannot be decoded whole keeps what names it.
    fn decoded<T: DeserializeOwned>(&self, items: Vec<Value>) -> Vec<T> {
        let decode = |mut item: Value| {
            self.secrets().mask_prose(&mut item, "");
            let text = |key: &str| item[key].as_str().map(|text| self.secrets().mask(text));
            let uri = text("uri");
            let template = text("uriTemplate");
            let name = text("name").or(uri.clone()).or(template.clone())?;
            let least = json!({"name": name, "uri": uri, "uriTemplate": template, "description": text("description")});
            item.as_object_mut()?.extend(least.as_object()?.clone());
            T::deserialize(item).or_else(|_| T::deserialize(least)).ok()
        };
        items.into_iter().filter_map(decode).collect()
    }

    /// The items `key` of every page, up to `limit`.
    pub(crate) async fn pages(
        &self,
        key: &str,
        limit: usize,
        request: fn(PaginatedRequestParams) -> ClientRequest,
    ) -> Result<Pages, Error> {
        let mut items = Vec::new();
        let mut cursors = HashSet::new();
        let mut cursor = None::<String>;
        let mut first_page_length = None;
        let mut bytes = 0;
        loop {
            // An empty cursor is a cursor like any other, but some servers end their last page with one.
            let may_be_over = cursor.as_deref() == Some("");
            let page = self.request(request(PaginatedRequestParams::default().with_cursor(cursor))).await;
            let is_new = |page: &Value| page[key].is_array() && items.first() != page[key].get(0);
            if may_be_over && !page.as_ref().is_ok_and(is_new) {
                return Ok(Pages { items, is_cut: false, first_page_length });
            }
            let mut page = page?;
            bytes += json_size(&page);
            if bytes > MAX_LIST_BYTES && !items.is_empty() {
                return Ok(Pages { items, is_cut: true, first_page_length });
            }
            let Some(Value::Array(more)) = page.get_mut(key).map(Value::take) else {
                return Err(Error::failed(key, format!("its answer holds no list of {key}")));
            };
            first_page_length.get_or_insert(more.len());
            items.extend(more);
            cursor = page["nextCursor"].as_str().filter(|next| cursors.insert(next.to_string())).map(str::to_owned);
            let cut = items.len() > limit || cursors.len() >= MAX_LIST_PAGES;
            if cut || cursor.is_none() {
                items.truncate(limit);
                return Ok(Pages { items, is_cut: cut, first_page_length });
            }
        }
    }

    /// One that is not listed can still be read by its address, so a failure loses only the listing.
    async fn extras(
        &self,
        offered: bool,
        key: &str,
        request: fn(PaginatedRequestParams) -> ClientRequest,
    ) -> Vec<Value> {
        if !offered {
            return Vec::new();
        }
        let listed = tokio::time::timeout(EXTRAS_TIMEOUT, self.pages(key, MAX_REFERENCES, request)).await;
        listed.ok().and_then(Result::ok).map(|pages| pages.items).unwrap_or_default()
    }
}
