//! An MCP client's config in place of ours: what `import` would make of it, without a file.

use std::path::Path;

use skillway::Environment;
use skillway::format::Problem;

use super::{Config, Sources};
use crate::agentskills;
use crate::clients::rules::Projects;
use crate::clients::{ClientFile, Location, ReadOptions};
use crate::document::{Document, Object};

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
    let options = ReadOptions { here: &sources.here, environment, kept_in: None, projects: Projects::AllKnown };
    let file = ClientFile::read(&location, document, options)?;
    let servers = file.sections.iter().flat_map(|section| &section.servers);
    let servers: Object = servers.map(|server| (server.name.clone(), server.fields.clone().into())).collect();
    let mut config = Config::of_entries(servers, path, environment)?;
    config.problems.extend(file.sections.iter().flat_map(|section| section.all_problems()));
    Ok(config)
}
