//! A path such as `../other-skill/file.md`, by which the skills of a collection refer to each other.

use crate::Catalog;

/// The skill and the path within it that `path` names, seen from `skill`. `None` if `path` stays in `skill`, or
/// leads to no skill of `catalog`, which has only what the caller may read.
pub(super) fn resolve(catalog: &Catalog, skill: &str, path: &str) -> Option<(String, String)> {
    // A published skill has no folder here, and must not make a model read what another origin has.
    let own = catalog.resolve(skill).ok()?.origin().folder()?;
    let mut parts = path.split('/').filter(|part| !matches!(*part, "" | ".")).peekable();
    let mut start = parts.peek().filter(|part| **part == "..").and(Some(own))?;
    while parts.next_if_eq(&"..").is_some() {
        start = start.parent()?;
    }
    let rest: Vec<&str> = parts.collect();
    let in_folder = |depth: usize| {
        let folder = start.join(rest[..depth].join("/"));
        Some((catalog.entries().iter().find(|entry| entry.origin().folder() == Some(&folder))?, depth))
    };
    // Installed skills lie side by side under their names, wherever their sources are.
    let by_name = || {
        Some((
            catalog
                .get(rest.first()?)
                .filter(|entry| entry.origin().folder().is_some() && Some(start) == own.parent())?,
            1,
        ))
    };
    let (entry, depth) =
        (0..=rest.len().min(crate::limits::MAX_FOLDER_DEPTH)).rev().find_map(in_folder).or_else(by_name)?;
    Some((entry.name().to_owned(), rest[depth..].join("/")))
}
