//! The skills as files on the web, at `/.well-known/agent-skills` (the discovery draft, 0.2.0).
//!
//! Each is what `export` makes of it, with a script that calls this server. The same skill always
//! gives the same bytes, so an index from one replica fits a download from another.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Weak};

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use flate2::Compression;
use flate2::write::GzEncoder;
use futures::StreamExt;
use serde_json::{Value, json};
use skillway_format::{Digest, Document, SKILL_MD};
use tokio::sync::Mutex;

use super::http::not_found;
use super::site::Endpoint;
use crate::limits::SEARCH_PATIENCE;
use crate::sources::mirror::SCHEMA;
use crate::surfaces::export::{ExportOptions, Exported};
use crate::sys::blocking::blocking;
use crate::{Catalog, Entry, Error, Hub};

/// Archives that are made at once.
const AT_ONCE: usize = 4;

/// The latest index of one scope.
#[derive(Default)]
pub(super) struct Index(Mutex<Built>);

#[derive(Default)]
struct Built {
    catalog: Weak<Catalog>,
    /// The endpoint that the exported scripts call.
    url: String,
    bytes: Bytes,
    /// The listing of each skill without tools, which holds for as long as its entry does.
    listings: HashMap<String, (Weak<Entry>, Value)>,
}

/// Installers take only such names, and a published skill's approval is not ours to pass on.
fn is_offered(catalog: &Catalog, name: &str) -> bool {
    let is_whole = |entry: &Arc<Entry>| {
        entry.name() == name && entry.is_indexed() && !entry.is_bare() && entry.manifest().over_limit().is_none()
    };
    name.is_ascii() && !name.contains(':') && catalog.get(name).is_none_or(is_whole)
}

fn archive(skill: &Exported) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (path, file) in &skill.files {
        let mut header = tar::Header::new_ustar();
        header.set_size(file.bytes.len() as u64);
        // A mode on disk can change while the manifest, and so a digest that we have listed, does not.
        header.set_mode(if file.bytes.starts_with(b"#!") { 0o755 } else { 0o644 });
        archive.append_data(&mut header, path.as_str(), &file.bytes[..])?;
    }
    archive.into_inner()?.finish()
}

/// The listing of the skill `name`, and what is downloaded for it.
async fn package(hub: &Hub, name: &str, url: &str) -> Result<(Value, Vec<u8>), Error> {
    let skill = hub.export(name, &ExportOptions { endpoint: Some(url.to_owned()), ..ExportOptions::default() }).await?;
    blocking(move || {
        let name = &skill.name;
        let text = skill.files.get(SKILL_MD).map_or(&[][..], |file| &file.bytes);
        let document = Document::load(text, name).map_err(|problem| Error::failed(name, problem))?;
        let (kind, place, bytes) = match skill.files.len() {
            1 => ("skill-md", format!("{name}/{SKILL_MD}"), text.to_vec()),
            _ => ("archive", format!("{name}.tar.gz"), archive(&skill).map_err(|error| Error::failed(name, error))?),
        };
        let description = document.frontmatter().description();
        let digest = Digest::of(&bytes).to_string();
        Ok((json!({"name": name, "type": kind, "description": description, "url": place, "digest": digest}), bytes))
    })
    .await
}

impl Index {
    async fn bytes(&self, hub: &Hub, url: &str) -> Bytes {
        hub.index_all("", SEARCH_PATIENCE).await;
        let mut built = self.0.lock().await;
        let catalog = hub.catalog().await;
        if built.catalog.ptr_eq(&Arc::downgrade(&catalog)) && built.url == url {
            return built.bytes.clone();
        }
        let known = &built.listings;
        let current = &catalog;
        let list = |name: String| async move {
            let entry = current
                .get(&name)
                .filter(|entry| entry.server().is_none() && entry.tools().is_empty())
                .map(Arc::downgrade);
            let listing =
                match known.get(&name).filter(|(old, _)| entry.as_ref().is_some_and(|entry| entry.ptr_eq(old))) {
                    Some((_, listing)) => listing.clone(),
                    None => {
                        package(hub, &name, url)
                            .await
                            .inspect_err(|error| tracing::warn!("the index lacks a skill: {error}"))
                            .ok()?
                            .0
                    }
                };
            Some((name, (entry.unwrap_or_default(), listing)))
        };
        let names = hub.exportable().await.into_iter().filter(|name| is_offered(current, name)).collect::<Vec<_>>();
        let all: Vec<_> =
            futures::stream::iter(names).map(list).buffered(AT_ONCE).filter_map(std::future::ready).collect().await;
        let index =
            json!({"$schema": SCHEMA, "skills": all.iter().map(|(_, (_, listing))| listing).collect::<Vec<_>>()});
        *built = Built {
            catalog: Arc::downgrade(&catalog),
            url: url.to_owned(),
            bytes: index.to_string().into(),
            listings: all.into_iter().collect(),
        };
        built.bytes.clone()
    }
}

/// The `file` below `/.well-known/agent-skills`, on a server that is reached at `url`.
pub(super) async fn answer(endpoint: &Endpoint, url: &str, file: &str, headers: &HeaderMap) -> Response {
    let hub = &endpoint.scope.hub;
    let (kind, bytes) = if file == "index.json" {
        ("application/json", endpoint.scope.index.bytes(hub, url).await)
    } else {
        let name = file.split(['/', '.']).next().unwrap_or_default();
        if hub.catalog().await.get(name).is_some_and(|entry| !entry.is_indexed()) {
            // The index may have come from another replica.
            _ = hub.refresh(name).await;
        }
        let packaged = if is_offered(&*hub.catalog().await, name) { package(hub, name, url).await.ok() } else { None };
        let Some((_, bytes)) = packaged.filter(|(listing, _)| listing["url"] == file) else { return not_found() };
        (if file.ends_with(SKILL_MD) { "text/markdown" } else { "application/gzip" }, bytes.into())
    };
    let tag = format!("\"{}\"", Digest::of(&bytes).hex());
    let is_known = headers.get(header::IF_NONE_MATCH).is_some_and(|known| *known == *tag);
    let caching = if endpoint.served.settings.caller.is_some() { "private, no-cache" } else { "no-cache" };
    let head =
        [("content-type", kind), ("etag", &tag), ("cache-control", caching), ("x-content-type-options", "nosniff")];
    if is_known { (StatusCode::NOT_MODIFIED, head).into_response() } else { (head, bytes).into_response() }
}
