//! An Agent Plugin, and a plugin for Claude Code or for Codex. One folder may be all three.

use anyhow::{Result, bail};
use serde_json::Value;
use skillway::internal::Snapshot;
use skillway_config::document::{items_of, members, texts};

use super::servers::{Dialect, ServerReader};
use super::{Contents, inner_path, json_at, text_at};
use crate::assembly::package_contents::skills::files_in;

pub const SCHEMAS: &str = "https://agent-plugins.org/schemas/";
const AGENT_PLUGIN_KEYS: [&str; 10] = [
    "$schema",
    "name",
    "version",
    "description",
    "author",
    "homepage",
    "repository",
    "license",
    "keywords",
    "extensions",
];
const AGENTS_MANIFESTS: [&str; 2] = [".claude-plugin/plugin.json", ".codex-plugin/plugin.json"];

/// Each kind of part that only the plugin's own agent can use, with its key in a manifest and its usual place.
const UNUSED: [(&str, &str, &str); 7] = [
    ("hooks", "hooks", "hooks"),
    ("agents", "agents", "agents"),
    ("commands", "commands", "commands"),
    ("language servers", "lspServers", ".lsp.json"),
    ("output styles", "outputStyles", "output-styles"),
    ("apps", "apps", ".app.json"),
    ("extensions", "extensions", "extensions"),
];

/// `plugin.json`, if it is that of an Agent Plugin. Other programs use that name too.
fn agent_plugin(snapshot: &Snapshot) -> Result<Option<Value>> {
    let names_the_schema =
        |bytes: &[u8]| skillway::format::decode(bytes).is_ok_and(|text| text.contains("agent-plugins.org"));
    if snapshot.files.get("plugin.json").is_some_and(|file| names_the_schema(&file.bytes)) {
        json_at(snapshot, "plugin.json")
    } else {
        Ok(None)
    }
}

pub fn has_manifest(snapshot: &Snapshot) -> bool {
    !matches!(agent_plugin(snapshot), Ok(None))
        || AGENTS_MANIFESTS.iter().any(|path| snapshot.files.contains_key(*path))
}

/// Reads the plugin in `snapshot`. `listed` is its entry in a marketplace, which may add to its manifests or stand in for them.
pub fn read(snapshot: &Snapshot, listed: Option<&Value>, contents: &mut Contents) -> Result<()> {
    let standard = agent_plugin(snapshot)?;
    let mut manifests = Vec::new();
    for path in AGENTS_MANIFESTS {
        manifests.extend(json_at(snapshot, path)?);
    }
    let is_for_one_agent = !manifests.is_empty() || listed.is_some();
    manifests.extend(listed.cloned());
    let all = || standard.iter().chain(&manifests);
    contents.name = listed.into_iter().chain(all()).find_map(|manifest| text_at(manifest, "name"));
    contents.version = all().find_map(|manifest| text_at(manifest, "version"));
    for (kind, key, place) in UNUSED {
        let is_there = snapshot.files.contains_key(place) || files_in(snapshot, place).next().is_some();
        contents.unused.extend((is_there || all().any(|manifest| !manifest[key].is_null())).then_some(kind));
    }

    // Several plugins of a marketplace may share one folder, each with its own list of skills.
    let only_listed = listed.filter(|entry| entry["strict"] == false && !entry["skills"].is_null());
    let named =
        only_listed.map_or(&manifests[..], std::slice::from_ref).iter().flat_map(|manifest| texts(&manifest["skills"]));
    let mut folders = if only_listed.is_some() { Vec::new() } else { vec!["skills".to_owned()] };
    folders.extend(named.filter_map(|path| {
        inner_path(&path).map_err(|error| contents.notes.push(format!("in `skills`, {error}"))).ok()
    }));
    contents.skill_folders = Some(folders);

    let name = contents.name.clone().unwrap_or_default();
    if let Some(manifest) = &standard {
        check_agent_plugin(manifest, contents)?;
        let reader = ServerReader { snapshot, dialect: Dialect::AgentPlugin, package: &name, settings: &Value::Null };
        add_file(&reader, "mcp.json", contents);
    }
    // These come last and so win a name, since they can refer to the user's secrets.
    let settings = manifests.iter().find_map(|manifest| manifest.get("userConfig")).unwrap_or(&Value::Null);
    let reader = ServerReader { snapshot, dialect: Dialect::Plugin, package: &name, settings };
    if is_for_one_agent {
        add_file(&reader, ".mcp.json", contents);
    }
    for declared in manifests.iter().map(|manifest| &manifest["mcpServers"]) {
        for part in if declared.is_array() { items_of(declared) } else { std::slice::from_ref(declared).iter() } {
            match part.as_str().map(|path| (path, inner_path(path))) {
                Some((_, Ok(path))) if path.ends_with(".json") && snapshot.files.contains_key(&*path) => {
                    add_file(&reader, &path, contents)
                }
                Some((path, _)) => contents
                    .notes
                    .push(format!("its servers in `{path}` are left out: the plugin has no such JSON file")),
                None => add_all(&reader, part, contents),
            }
        }
    }
    Ok(())
}

fn check_agent_plugin(manifest: &Value, contents: &mut Contents) -> Result<()> {
    if !manifest["$schema"]
        .as_str()
        .and_then(|schema| schema.strip_prefix(SCHEMAS))
        .is_some_and(|rest| rest.starts_with("1."))
    {
        bail!("its `plugin.json` needs a later version of the Agent Plugins format than 1; upgrade Skillway");
    } else if text_at(manifest, "name").is_none() {
        bail!("its `plugin.json` has no `name`");
    }
    let unknown = members(manifest).filter(|(key, _)| !AGENT_PLUGIN_KEYS.contains(&key.as_str())).take(20);
    contents
        .notes
        .extend(unknown.map(|(key, _)| format!("`{key}` in `plugin.json` is not a known key, and is ignored")));
    Ok(())
}

fn add_file(reader: &ServerReader, path: &str, contents: &mut Contents) {
    match json_at(reader.snapshot, path) {
        Ok(file) => add_all(reader, &file.unwrap_or_default(), contents),
        Err(error) => contents.notes.push(format!("its servers are left out: {error}")),
    }
}

/// `file` has its servers under `mcpServers`, or at its top.
fn add_all(reader: &ServerReader, file: &Value, contents: &mut Contents) {
    let servers = file.get("mcpServers").or(file.get("mcp_servers")).unwrap_or(file);
    members(servers)
        .filter(|(name, _)| *name != "$schema")
        .for_each(|(name, server)| reader.add(name, server, contents));
}
