//! The Skills extension (SEP-2640) as a host speaks it: entries, and the bytes of files.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::future::join_all;
use percent_encoding::percent_decode_str;
use rmcp::model::{ClientRequest, GetSkillRequest, GetSkillRequestParams, JsonObject, ListSkillsRequest};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use skillway_format::Digest;

use crate::limits::{MAX_LIST_PAGES, MAX_PUBLISHED_SKILLS, MAX_UNLISTED_SKILLS};
use crate::sources::mcp::protocol::connection::Connection;
use crate::{Error, ItemLists, ItemRequest, shorten};

/// The id of the Skills extension.
pub const EXTENSION: &str = "io.modelcontextprotocol/skills";
/// How long a server's skills may hold up its tools.
const PATIENCE: Duration = Duration::from_secs(30);

/// What a server publishes, as it said it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Skills {
    pub is_declared: bool,
    pub entries: Vec<Value>,
    /// The URIs of those that the listing omits, and that were asked for.
    pub unlisted: Vec<String>,
    /// What was wrong with the listing, to follow "the server `x`".
    pub fault: Option<String>,
}

impl Skills {
    /// Takes `entry`, which `skills/get` gave for `uri`.
    pub fn update(&mut self, uri: &str, entry: Value) {
        if let Some(known) = self.entries.iter_mut().find(|known| known["uri"] == uri) {
            *known = entry;
            return;
        }
        self.entries.push(entry);
        self.unlisted.push(uri.to_owned());
        if self.unlisted.len() > MAX_UNLISTED_SKILLS {
            let oldest = self.unlisted.remove(0);
            self.entries.retain(|entry| entry["uri"] != oldest);
        }
    }

    /// Whether `address` may name a file of a skill, however the server reads it. An unlisted
    /// skill is not known, so the usual scheme and any `SKILL.md` count too.
    pub fn covers(&self, address: &str) -> bool {
        let address = folded(address);
        let is_inside = |entry: &Value| {
            let uri = folded(entry["uri"].as_str().unwrap_or_default());
            uri.strip_suffix("skill.md/").is_some_and(|root| address.starts_with(root))
        };
        self.is_declared
            && (address.starts_with("skill:") || address.ends_with("/skill.md/") || self.entries.iter().any(is_inside))
    }

    /// Whether a resource or a prompt holds a skill's file after all, by its address or its content.
    pub fn is_among(&self, mut blocks: impl Iterator<Item = Value>) -> bool {
        let files = || self.entries.iter().filter_map(|entry| entry["resources"].as_array()).flatten();
        let is_a_file = |block: Value| {
            let contents = block.get("resource").unwrap_or(&block);
            let digest =
                bytes_of(contents).filter(|bytes| !bytes.is_empty()).map(|bytes| Digest::of(bytes).to_string());
            contents["uri"].as_str().is_some_and(|uri| self.covers(uri))
                || digest.is_some_and(|digest| files().any(|file| file["digest"] == digest))
        };
        self.is_declared && blocks.any(is_a_file)
    }
}

/// `uri` without all that a server may overlook in it, and with a slash at its end.
fn folded(uri: &str) -> String {
    let decoded = percent_decode_str(uri.split(['?', '#']).next().unwrap_or(uri)).decode_utf8_lossy().to_lowercase();
    let mut parts = Vec::new();
    for part in decoded.trim().split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")) {
        match part {
            ".." if parts.len() > 1 => _ = parts.pop(),
            ".." => {}
            _ => parts.push(part),
        }
    }
    parts.join("/") + "/"
}

fn bytes_of(contents: &Value) -> Option<Vec<u8>> {
    contents["text"].as_str().map(Into::into).or_else(|| BASE64_STANDARD.decode(contents["blob"].as_str()?).ok())
}

/// What the resources of a server that does not declare the extension show of an earlier draft.
fn draft(offer: &ItemLists) -> Option<String> {
    let find = |suffix: &str| {
        let mut addresses = offer.references().map(|(address, _)| address);
        addresses.find(|address| address.starts_with("skill://") && address.ends_with(suffix))
    };
    let signs = [
        ("index.json", "the index of an early draft"),
        ("/_manifest", "a manifest in FastMCP's own format"),
        ("/SKILL.md", "a skill's text"),
    ];
    let (address, kind) = signs.into_iter().find_map(|(suffix, kind)| Some((find(suffix)?, kind)))?;
    Some(format!(
        "has {}, {kind}, but does not declare the extension `{EXTENSION}`; its skills cannot be verified, and are only \
         resources until the server is upgraded",
        shorten(&address, 200)
    ))
}

impl Connection {
    /// Its listing, and the `unlisted` skills that it still has. A failure costs only the skills.
    pub(crate) async fn skills(&self, unlisted: &[String], offer: &ItemLists) -> Skills {
        let declares = |info: std::sync::Arc<rmcp::model::ServerPeerInfo>| {
            info.capabilities.extensions.as_ref().is_some_and(|extensions| extensions.contains_key(EXTENSION))
        };
        if !self.info().is_ok_and(declares) {
            return Skills { fault: draft(offer), ..Skills::default() };
        }
        let mut skills = Skills { is_declared: true, ..Skills::default() };
        let pages = self.pages("skills", MAX_PUBLISHED_SKILLS, |page| {
            ClientRequest::ListSkillsRequest(ListSkillsRequest::with_param(page))
        });
        skills.fault = match tokio::time::timeout(PATIENCE, pages).await {
            Ok(Ok(pages)) => {
                skills.entries = pages.items;
                pages.is_cut.then(|| {
                    format!(
                        "lists more than the limit of {MAX_PUBLISHED_SKILLS} skills or {MAX_LIST_PAGES} pages; name any of the rest by its URI"
                    )
                })
            }
            Ok(Err(error)) => Some(format!(
                "declares the Skills extension and does not list its skills, so it may speak an earlier draft: {}",
                shorten(&error.to_string(), 300)
            )),
            Err(_) => Some(format!("did not list its skills within {PATIENCE:?}; name one by its URI")),
        };
        let wanted: Vec<&String> =
            unlisted.iter().filter(|uri| skills.entries.iter().all(|entry| entry["uri"] != **uri)).collect();
        let gotten = join_all(wanted.iter().map(|uri| tokio::time::timeout(PATIENCE, self.get_skill(uri)))).await;
        for (uri, entry) in wanted.into_iter().zip(gotten) {
            entry.into_iter().flatten().for_each(|entry| skills.update(uri, entry));
        }
        skills
    }

    pub(crate) async fn get_skill(&self, uri: &str) -> Result<Value, Error> {
        let request = ClientRequest::GetSkillRequest(GetSkillRequest::new(GetSkillRequestParams::new(uri)));
        let entry = self.request(request).await?.get_mut("skill").map(Value::take);
        let wrong = || Error::failed(shorten(uri, 200), "the server's answer holds no entry for it");
        entry.filter(|entry| entry["uri"] == uri).ok_or_else(wrong)
    }

    /// What the server sends for `uri`. Nothing has verified it.
    pub(crate) async fn read_file(&self, uri: &str) -> Result<Vec<u8>, Error> {
        let result = self.read_raw(&ItemRequest::new(uri, JsonObject::new())).await?;
        let all = result["contents"].as_array().map_or(&[][..], Vec::as_slice);
        let contents = all.iter().find(|contents| contents["uri"] == uri).or(all.first());
        contents
            .and_then(bytes_of)
            .ok_or_else(|| Error::failed(shorten(uri, 200), "the server's answer holds no content"))
    }
}
