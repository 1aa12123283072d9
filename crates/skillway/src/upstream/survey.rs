//! Asking a running server what it offers.

use std::collections::HashSet;
use std::time::Duration;

use percent_encoding::{CONTROLS, utf8_percent_encode};
use rmcp::model::{
    ClientRequest, ListPromptsRequest, ListResourceTemplatesRequest, ListResourcesRequest, ListToolsRequest,
    PaginatedRequestParams,
};
use serde_json::Value;

use super::connection::Connection;
use super::listing::Listing;
use super::{PROMPT_SCHEME, tolerance};
use crate::limits::{MAX_LIST_PAGES, MAX_REFERENCES, MAX_TOOLS};
use crate::{Error, Reference, shorten};

/// Resources and prompts are extras, which must not hold up a server's tools for long.
const EXTRAS_PATIENCE: Duration = Duration::from_secs(3);
const MAX_REPORTS: usize = 100;

impl Connection {
    /// `unlisted` has the URIs of skills that its listing of those may omit.
    pub async fn list(&self, unlisted: &[String]) -> Result<Listing, Error> {
        let info = self.info()?;
        let mask = |text: &str| self.secrets().mask(text);
        let mut listing = Listing {
            legacy: info.protocol_version.has_initialize(),
            about: info.server_info.as_ref().and_then(|server| server.description.as_deref()).map(mask),
            instructions: info.instructions.as_deref().map(mask),
            ..Listing::default()
        };
        let (has_resources, has_prompts) = (info.capabilities.resources.is_some(), info.capabilities.prompts.is_some());
        let (tools, resources, templates, prompts) = tokio::join!(
            self.pages("tools", MAX_TOOLS, |page| ClientRequest::ListToolsRequest(ListToolsRequest::with_param(page))),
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
        let (tools, cut) = match tools {
            // A server of only prompts or resources need not know the method.
            Err(Error::Failed { .. }) if info.capabilities.tools.is_none() => (Vec::new(), false),
            tools => tools?,
        };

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
            format!("lists more than the limit of {MAX_TOOLS} tools or {MAX_LIST_PAGES} pages; the rest is left out")
        }));
        listing.references = (prompts.iter().chain(&templates).chain(&resources))
            .filter_map(|item| {
                let address = item["uri"]
                    .as_str()
                    .or(item["uriTemplate"].as_str())
                    .map(str::to_owned)
                    .or_else(|| prompt_address(item))?;
                let description =
                    ["description", "title", "name"].iter().find_map(|key| item[key].as_str()).unwrap_or_default();
                Some(Reference::new(mask(&address), mask(description)))
            })
            .collect();
        listing.skills = self.skills(unlisted, &listing.references).await;
        listing.references.retain(|reference| !listing.skills.covers(&reference.address));
        Ok(listing)
    }

    /// The items `key` of every page, up to `limit`, and whether there were more.
    pub(super) async fn pages(
        &self,
        key: &str,
        limit: usize,
        request: fn(PaginatedRequestParams) -> ClientRequest,
    ) -> Result<(Vec<Value>, bool), Error> {
        let (mut items, mut cursors, mut cursor) = (Vec::new(), HashSet::new(), None);
        loop {
            let mut page = self.request(request(PaginatedRequestParams::default().with_cursor(cursor)), None).await?;
            let Some(Value::Array(more)) = page.get_mut(key).map(Value::take) else {
                return Err(Error::failed(key, format!("its answer holds no list of {key}")));
            };
            items.extend(more);
            cursor = page["nextCursor"]
                .as_str()
                .filter(|next| !next.is_empty() && cursors.insert(next.to_string()))
                .map(str::to_owned);
            let cut = items.len() > limit || cursors.len() >= MAX_LIST_PAGES;
            if cut || cursor.is_none() {
                items.truncate(limit);
                return Ok((items, cut));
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
        let listed = tokio::time::timeout(EXTRAS_PATIENCE, self.pages(key, MAX_REFERENCES, request)).await;
        listed.ok().and_then(Result::ok).map(|(items, _)| items).unwrap_or_default()
    }
}

/// `prompt:review?file={file}&tone={tone?}`
fn prompt_address(prompt: &Value) -> Option<String> {
    let encode =
        |name: &str| utf8_percent_encode(name, &const { CONTROLS.add(b'?').add(b'&').add(b'=').add(b'%') }).to_string();
    let arguments = prompt["arguments"].as_array().into_iter().flatten().filter_map(|argument| {
        let name = encode(argument["name"].as_str()?);
        Some(format!("{name}={{{name}{}}}", if argument["required"] == true { "" } else { "?" }))
    });
    let query = arguments.collect::<Vec<_>>().join("&");
    Some(format!(
        "{PROMPT_SCHEME}{}{}{query}",
        encode(prompt["name"].as_str()?),
        if query.is_empty() { "" } else { "?" }
    ))
}
