//! The Skills extension (SEP-2640): entries with manifests, and their files as resources.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rmcp::ErrorData;
use rmcp::model::{
    DIRECTORY_MIME_TYPE, GetSkillResult, ListResourcesResult, ListSkillsResult, ReadResourceResult, Resource,
    ResourceContents, ResourceTemplate, Skill, SkillFrontmatter, SkillResource, SkillResources,
};
use skillway_format::{FileEntry, SKILL_MD};

use super::paging::{PAGE_ITEMS, Page, TTL_MS, page, paged, position};
use crate::surfaces::uri;
use crate::{Catalog, Entry, ErrorKind, Hub, shorten};

/// Which skills the extension has, and where.
#[derive(Clone, Default)]
pub(super) struct Layout {
    /// The path in a skill's URI, by its name or its folder's.
    pub paths: HashMap<String, String>,
    /// The skills that `skills/list` shows, or `None` for all.
    pub listed: Option<HashSet<String>>,
    pub page_size: Option<usize>,
    /// Whether registered skills that are only tools are left out.
    pub hides_bare: bool,
}

impl Layout {
    /// Servers "SHOULD NOT serve" a skill over the limits; the catalog has a problem for each.
    /// Another server's skill is passed on only if it is approved, and valid as it is.
    fn has(&self, entry: &Entry) -> bool {
        entry.manifest().over_limit().is_none()
            && !(self.hides_bare && entry.is_bare())
            && entry.publication().is_none_or(|own| own.listed().breaches().is_empty() && own.approval().allows())
    }

    /// The URI of a skill's folder, if one was chosen.
    fn chosen_root(&self, entry: &Entry) -> Option<String> {
        let path = entry.folder_name().and_then(|folder| self.paths.get(folder)).or(self.paths.get(entry.name()))?;
        let name = entry.manifest().frontmatter().name();
        let is_whole = path.rsplit('/').next() == Some(name);
        Some(uri::of_path(&if is_whole {
            path.clone()
        } else {
            format!("{path}/{name}").trim_start_matches('/').to_owned()
        }))
    }

    /// The skill that `address` lies in, and the path within it.
    pub fn resolve<'a>(&self, catalog: &'a Catalog, address: &str) -> Option<(&'a Arc<Entry>, String)> {
        let entries = catalog.entries().iter().take_while(|_| !self.paths.is_empty());
        let chosen = entries.filter_map(|entry| Some((entry, uri::within(&self.chosen_root(entry)?, address)?)));
        chosen.min_by_key(|(_, path)| path.len()).or_else(|| uri::resolve(catalog, address))
    }
}

/// One page of the skills that are `shown`, each with the URI of its folder.
fn published<'a>(
    layout: &Layout,
    catalog: &'a Catalog,
    cursor: Option<&str>,
    shown: Option<&HashSet<String>>,
) -> Result<Page<(&'a Entry, String)>, ErrorData> {
    let is_shown = |entry: &Entry| {
        shown.is_none_or(|shown| entry.folder_name().into_iter().chain([entry.name()]).any(|name| shown.contains(name)))
    };
    let entries =
        catalog.entries_after(position(cursor)?.as_deref()).iter().filter(|entry| is_shown(entry) && layout.has(entry));
    let size = layout.page_size.unwrap_or(PAGE_ITEMS);
    let (entries, next) = page(entries, cursor, size, |entry| entry.name(), |entry| entry.manifest().files().len())?;
    let by_folder: HashMap<_, _> =
        catalog.nests().filter_map(|entry| Some((entry.origin().folder()?, entry))).collect();
    let root = |entry| layout.chosen_root(entry).unwrap_or_else(|| uri::listed_root(entry, &by_folder));
    Ok((entries.into_iter().map(|entry| (&**entry, root(entry))).collect(), next))
}

fn skill(entry: &Entry, root: &str) -> Skill {
    let manifest = entry.manifest();
    let mut frontmatter = SkillFrontmatter::new(manifest.frontmatter().name(), manifest.frontmatter().description());
    let others = manifest.frontmatter().fields().iter().filter(|(key, _)| *key != "name" && *key != "description");
    frontmatter.extra = others.map(|(key, value)| (key.clone(), value.clone())).collect();
    let files = manifest
        .files()
        .iter()
        .map(|file| SkillResource::new(uri::of_file(root, file.path.as_str()), file.digest.to_string(), file.size));
    Skill::new(uri::of_file(root, SKILL_MD), frontmatter, SkillResources::Files(files.collect()))
}

/// A file as a resource. A skill's `SKILL.md` has its name and description ("Resource Metadata").
fn resource(entry: &Entry, address: String, file: &FileEntry) -> Resource {
    let path = file.path.as_str();
    let frontmatter = entry.manifest().frontmatter();
    let resource = match path {
        SKILL_MD => Resource::new(address, frontmatter.name()).with_description(frontmatter.description()),
        _ => Resource::new(address, path.rsplit('/').next().unwrap_or(path)),
    };
    resource.with_mime_type(uri::mime_type(path, None)).with_size(file.size)
}

/// The published skill that `address` lies in, and the path within it.
fn locate<'a>(layout: &Layout, catalog: &'a Catalog, address: &str) -> Result<(&'a Arc<Entry>, String), ErrorData> {
    let (entry, path) = layout.resolve(catalog, address).ok_or_else(|| not_served(address))?;
    match entry.manifest().over_limit() {
        Some(problem) => Err(ErrorData::invalid_params(problem.message, None)),
        None if layout.has(entry) => Ok((entry, path)),
        None => Err(not_served(address)),
    }
}

fn not_served(address: &str) -> ErrorData {
    ErrorData::invalid_params(
        format!("Nothing of that kind is served at {}; skills/list shows what is.", shorten(address, 300)),
        None,
    )
}

pub(super) fn list_skills(
    layout: &Layout,
    catalog: &Catalog,
    cursor: Option<&str>,
) -> Result<ListSkillsResult, ErrorData> {
    let (entries, next) = published(layout, catalog, cursor, layout.listed.as_ref())?;
    Ok(paged!(ListSkillsResult, entries.iter().map(|(entry, root)| skill(entry, root)).collect(), next))
}

pub(super) fn get_skill(layout: &Layout, catalog: &Catalog, address: &str) -> Result<GetSkillResult, ErrorData> {
    let (outer, path) = locate(layout, catalog, address)?;
    let entry = match path.strip_suffix("/SKILL.md") {
        Some(folder) => catalog.entries().iter().find(|inner| {
            inner.name().ends_with(folder.rsplit('/').next().unwrap_or(folder))
                && layout.has(inner)
                && uri::holds(outer, folder, inner)
        }),
        None => Some(outer).filter(|_| path == SKILL_MD),
    };
    let found = entry.zip(address.strip_suffix("/SKILL.md")).ok_or_else(|| not_served(address))?;
    Ok(GetSkillResult::new(skill(found.0, found.1)).with_ttl_ms(TTL_MS))
}

/// Only each skill's `SKILL.md` is listed, since agents show this list to their model.
pub(super) fn list_resources(
    layout: &Layout,
    catalog: &Catalog,
    cursor: Option<&str>,
) -> Result<ListResourcesResult, ErrorData> {
    let (entries, next) = published(layout, catalog, cursor, None)?;
    let resources = entries.iter().filter_map(|(entry, root)| {
        Some(resource(entry, uri::of_file(root, SKILL_MD), entry.manifest().file(SKILL_MD)?))
    });
    Ok(paged!(ListResourcesResult, resources.collect(), next))
}

pub(super) fn template() -> ResourceTemplate {
    ResourceTemplate::new("skill://{skill}/{+path}", "skill-file").with_description("A file of a skill")
}

pub(super) fn read_directory(
    layout: &Layout,
    catalog: &Catalog,
    address: &str,
    cursor: Option<&str>,
) -> Result<ListResourcesResult, ErrorData> {
    let address = address.strip_suffix('/').unwrap_or(address);
    let (entry, path) = locate(layout, catalog, address)?;
    let mut children = entry.manifest().children(&path);
    if children.is_empty() {
        return Err(not_served(address));
    }
    children.sort_by_key(|(name, _)| *name);
    let (children, next) = page(children.into_iter(), cursor, PAGE_ITEMS, |(name, _)| name, |_| 0)?;
    let resources = children.into_iter().map(|(name, file)| match file {
        Some(file) => resource(entry, uri::of_file(address, name), file),
        None => Resource::new(uri::of_file(address, name), name).with_mime_type(DIRECTORY_MIME_TYPE),
    });
    Ok(paged!(ListResourcesResult, resources.collect(), next))
}

/// Reading starts no server: what is read must be what was listed.
pub(super) async fn read(layout: &Layout, hub: &Hub, address: &str) -> Result<ReadResourceResult, ErrorData> {
    let catalog = hub.catalog().await;
    let (entry, path) = locate(layout, &catalog, address)?;
    let path = &entry.manifest().file(&path).ok_or_else(|| not_served(address))?.path;
    let (_, bytes) = hub.read_file(entry.name(), path).await.map_err(|error| match error.kind() {
        ErrorKind::Usage => not_served(address),
        _ => ErrorData::internal_error(error.to_string(), None),
    })?;
    // A control character takes six bytes in JSON, so a file of them is smaller in base64.
    let is_dense =
        |text: &String| text.bytes().filter(|byte| *byte < 0x20 && !b"\t\r\n".contains(byte)).count() > text.len() / 20;
    let contents = match String::from_utf8(bytes.into_bytes()) {
        Ok(text) if path.as_str() == SKILL_MD || !is_dense(&text) => {
            ResourceContents::text(text, address).with_mime_type(uri::mime_type(path.as_str(), Some(true)))
        }
        other => {
            let bytes = other.map_or_else(|error| error.into_bytes(), String::into_bytes);
            ResourceContents::blob(BASE64_STANDARD.encode(bytes), address)
                .with_mime_type(uri::mime_type(path.as_str(), Some(false)))
        }
    };
    Ok(ReadResourceResult::new(vec![contents]).with_ttl_ms(TTL_MS))
}
