//! An MCP client's config in place of ours: what `import` would make of it, without a file.

use std::path::Path;

use serde_json::json;
use skillway::Environment;
use skillway::format::Problem;

use super::{Config, Source, Sources};
use crate::agentskills;
use crate::clients::{ClientFile, Location};
use crate::document::{Document, Object, toml};

pub(super) fn is_foreign(path: &Path, text: &str) -> bool {
    let is_codex = || text.parse::<toml_edit::DocumentMut>().is_ok_and(|document| document.contains_key("mcp_servers"));
    !Document::is_toml(path, text) || (text.contains("mcp_servers") && is_codex())
}

pub(super) fn read(sources: &Sources, bytes: Vec<u8>, environment: &Environment) -> Result<Config, Problem> {
    let path = &sources.file;
    let (location, document) = (Location::named(path, environment), Document::of(path, Some(bytes))?);
    if agentskills::is_its_config(document.value()) {
        return agentskills::read(document.value().clone(), path, &sources.here, environment);
    }
    let file = ClientFile::read(&location, document, &sources.here, environment, None)?;
    let servers = file.sections.iter().flat_map(|section| &section.servers);
    let servers: Object = servers.map(|server| (server.name.clone(), server.fields.clone().into())).collect();
    let text = toml::write(&json!({"servers": servers}));
    let mut config = Config::parse(Source { text: &text, path }, environment, None)?;
    // Those would be places in a text that nobody has seen.
    config.problems.iter_mut().for_each(|problem| (problem.line, problem.column) = (None, None));
    config.problems.extend(file.sections.iter().flat_map(|section| section.all_problems()));
    Ok(config)
}
