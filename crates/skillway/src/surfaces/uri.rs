//! `skill://` URIs (the Skills extension, "Resource Mapping"), and the types of files.

use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::{Catalog, Entry};

const SCHEME: &str = "skill://";

/// All but RFC 3986's unreserved characters and the separator.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');

/// The URI of a skill's folder. `team:pdf` is `skill://_team/pdf`, and no name holds a `_`.
pub(crate) fn root(entry: &Entry) -> String {
    let path = entry
        .name()
        .split_once(':')
        .map_or_else(|| entry.name().to_owned(), |(source, name)| format!("_{source}/{name}"));
    of_path(&path)
}

pub(crate) fn of_path(path: &str) -> String {
    format!("{SCHEME}{}", utf8_percent_encode(path, ESCAPED))
}

/// The path of `uri` below the folder `root`, if it lies there.
pub(crate) fn within(root: &str, uri: &str) -> Option<String> {
    let rest = uri.strip_prefix(root).filter(|rest| !rest.contains(['?', '#']))?;
    let path = if rest.is_empty() { rest } else { rest.strip_prefix('/')? };
    Some(percent_decode_str(path).decode_utf8().ok()?.into_owned())
}

pub(crate) fn of_file(root: &str, path: &str) -> String {
    format!("{root}/{}", utf8_percent_encode(path, ESCAPED))
}

/// The skill that `uri` lies in, and the path within it, which is empty for its folder.
pub(crate) fn resolve<'a>(catalog: &'a Catalog, uri: &str) -> Option<(&'a Arc<Entry>, String)> {
    let path =
        percent_decode_str(uri.strip_prefix(SCHEME).filter(|path| !path.contains(['?', '#']))?).decode_utf8().ok()?;
    let (first, rest) = path.split_once('/').unwrap_or((&path, ""));
    let (name, rest) = match first.strip_prefix('_') {
        Some(source) => rest
            .split_once('/')
            .map_or((format!("{source}:{rest}"), ""), |(name, rest)| (format!("{source}:{name}"), rest)),
        None if first.contains(':') => return None,
        None => (first.to_owned(), rest),
    };
    // A URI's last folder must be the skill's own name, so a server's name for its guide is none.
    Some((catalog.get(&name).filter(|entry| entry.name() == name)?, rest.to_owned()))
}

/// Whether the folder `path` of `outer` holds exactly the skill `inner`, as that is served.
pub(crate) fn holds(outer: &Entry, path: &str, inner: &Entry) -> bool {
    let prefix = format!("{path}/");
    let manifest = inner.manifest();
    let within = outer
        .manifest()
        .files()
        .iter()
        .filter_map(|file| Some((file.path.as_str().strip_prefix(&prefix)?, file.digest)));
    path.rsplit('/').next() == Some(manifest.frontmatter().name())
        && within.eq(manifest.files().iter().map(|file| (file.path.as_str(), file.digest)))
}

/// The URI that a skill is listed under. One that is nested in another lies under that one's
/// ("Nested Skills"), unless it is served as a copy: one URI cannot have two contents.
pub(crate) fn listed_root(entry: &Entry, by_folder: &std::collections::HashMap<&Path, &Arc<Entry>>) -> String {
    let Some(folder) = entry.origin().folder().filter(|_| !by_folder.is_empty()) else { return root(entry) };
    let outermost = folder.ancestors().skip(1).filter_map(|above| {
        let outer = by_folder.get(above).filter(|outer| outer.manifest().over_limit().is_none())?;
        let path = folder.strip_prefix(above).ok()?.iter().map(|part| part.to_string_lossy()).join("/");
        holds(outer, &path, entry).then(|| of_file(&root(outer), &path))
    });
    outermost.last().unwrap_or_else(|| root(entry))
}

/// The media type of the file at `path`. Whether it `is_text`, where known, overrules its name.
pub(crate) fn mime_type(path: &str, is_text: Option<bool>) -> &'static str {
    let guess = match Path::new(path).extension().and_then(|extension| extension.to_str()) {
        // The tables know `.ts` as a video.
        Some("ts" | "mts") => Some("text/typescript"),
        Some("md") => Some("text/markdown"),
        _ => mime_guess::from_path(path).first_raw(),
    };
    guess.unwrap_or(if is_text == Some(true) { "text/plain" } else { "application/octet-stream" })
}

/// What goes before the `ui://` address of an app of `skill`, to tell it from another server's. A host shows an app only from such an address.
pub(crate) fn app_prefix(skill: &str) -> String {
    format!("ui://{}/", utf8_percent_encode(skill, ESCAPED))
}
