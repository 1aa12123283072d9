//! An MCP client's config in place of ours: what `import` would make of it, without a file.

use std::path::Path;

use skillway::format::Problem;

use super::Config;
use crate::clients::{ClientFile, Location};
use crate::config::agentskills;
use crate::document::{Document, Object};
use crate::invocation::Invocation;

pub fn is_foreign(path: &Path, text: &str) -> bool {
    let is_codex = || text.parse::<toml_edit::DocumentMut>().is_ok_and(|document| document.contains_key("mcp_servers"));
    !Document::is_toml(path, text) || (text.contains("mcp_servers") && is_codex())
}

pub(super) fn read(path: &Path, bytes: Vec<u8>, invocation: &Invocation) -> Result<Config, Problem> {
    let environment = &invocation.environment;
    let location = Location::named(path, environment);
    let document = Document::of(path, Some(bytes))?;
    if agentskills::is_its_config(document.value()) {
        return agentskills::read(document.value().clone(), path, &invocation.here, environment);
    }
    let file = ClientFile::read(&location, document, invocation.read_options(None))?;
    let servers = file.sections.iter().flat_map(|section| &section.servers);
    let servers: Object = servers.map(|server| (server.name.clone(), server.fields.clone().into())).collect();
    let mut config = Config::of_entries(servers, path, environment)?;
    config.problems.extend(file.sections.iter().flat_map(|section| section.all_problems()));
    Ok(config)
}
