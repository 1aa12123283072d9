//! From a client's file to its sections of servers. One bad entry costs only itself.

use std::path::{Path, PathBuf};

use serde_json::Value;
use skillway::Environment;
use skillway::format::Problem;
use skillway::internal::shorten;

use super::entry::{self, Found, Surroundings, plain_kind};
use super::rules::{Projects, Rules, is_override};
use super::{Client, Location};
use crate::document::{Document, at, members, texts};
use crate::invocation::Invocation;
use crate::places::{Roots, real};

/// Entries of one section.
const MAX_ENTRIES: usize = 1000;

/// One table of servers in a client's file.
pub struct Section {
    pub client: Client,
    pub location: Location,
    /// The keys that lead to it.
    pub keys: Vec<String>,
    pub servers: Vec<Found>,
    /// The names of the entries that start Skillway itself.
    pub ours: Vec<String>,
    pub problems: Vec<Problem>,
    pub rules: Rules,
}

/// The circumstances in which a client's file is read.
#[derive(Clone, Copy)]
pub struct ReadOptions<'a> {
    /// The project that the agent works in.
    pub here: &'a Path,
    pub environment: &'a Environment,
    /// Paths inside this project are written from its folder.
    pub kept_in: Option<&'a Path>,
    pub projects: Projects,
}

impl Invocation {
    /// How to read an agent's file in the working folder. Paths inside the project `kept_in` are made relative to it.
    pub fn read_options<'a>(&'a self, kept_in: Option<&'a Path>) -> ReadOptions<'a> {
        ReadOptions { here: &self.here, environment: &self.environment, kept_in, projects: Projects::AllKnown }
    }
}

/// A client's config, with that client's rules carried into each server.
pub struct ClientFile {
    pub document: Document,
    /// If two sections have a server of the same name, the later one counts.
    pub sections: Vec<Section>,
}

impl ClientFile {
    pub fn read(location: &Location, document: Document, options: ReadOptions) -> Result<Self, Problem> {
        let ReadOptions { here, environment, kept_in, projects } = options;
        let anchor = |folder: &Path| match kept_in
            .and_then(|project| Some(real(folder).strip_prefix(real(project)).ok()?.to_owned()))
        {
            Some(inner) if inner.as_os_str().is_empty() => PathBuf::from("."),
            inner => inner.unwrap_or_else(|| folder.to_owned()),
        };
        let roots = Roots::find(environment).ok().filter(|_| location.client.is_some());
        let rules = |client: Client, location: &Location| match (&roots, &location.project) {
            (Some(roots), Some(project)) => Rules::load(client, roots, project, Projects::ThisOne, Some(&document)),
            (Some(roots), None) => Rules::load(client, roots, here, projects, Some(&document)),
            (None, _) => Rules::within(client, &document, here),
        };
        let mut sections = sections(location, &document, here, anchor, rules)?;
        for section in &mut sections {
            let is_projects = section.location.project.is_some();
            section.servers.iter_mut().for_each(|server| section.rules.carry(server, is_projects));
        }
        Ok(Self { document, sections })
    }
}

fn sections(
    location: &Location,
    document: &Document,
    here: &Path,
    anchor: impl Fn(&Path) -> PathBuf,
    rules: impl Fn(Client, &Location) -> Rules,
) -> Result<Vec<Section>, Problem> {
    let config = document.value();
    let client = location.client.unwrap_or_else(|| Client::guess(&location.path, config));
    let private = members(&config["projects"])
        .find(|(folder, _)| client == Client::ClaudeCode && real(Path::new(folder)) == real(here));
    let mut places: Vec<(Vec<&str>, Location)> =
        tables(client, config).into_iter().map(|keys| (keys, location.clone())).collect();
    if let Some((folder, _)) = private.filter(|(_, project)| project["mcpServers"].is_object()) {
        // The user's own file needs no consent, though these servers are the project's.
        places.push((
            vec!["projects", folder, "mcpServers"],
            Location { project: Some(here.to_owned()), named: true, ..location.clone() },
        ));
    }
    if places.is_empty()
        && location.named
        && location.client.is_none()
        && members(config).next().is_some()
        && client != Client::ClaudeCode
    {
        let keys: Vec<&str> = members(config).map(|(key, _)| key.as_str()).collect();
        let message = format!(
            "has no servers under mcpServers, servers, mcp_servers, mcp, context_servers or extensions; its keys are {}",
            shorten(&keys.join(", "), 300)
        );
        return Err(Problem::error("config-unknown", message).in_file(&location.path));
    }

    let off = private.map(|(_, project)| texts(&project["disabledMcpServers"])).unwrap_or_default();
    let sections = places.into_iter().map(|(keys, location)| {
        let keys: Vec<String> = keys.into_iter().map(str::to_owned).collect();
        let table = at(config, &keys);
        let folder =
            location.project.clone().or_else(|| location.client.is_none().then(|| location.path.parent().map(real))?);
        let anchor = folder.as_deref().map(&anchor);
        let surroundings = Surroundings { client, config, folder: folder.as_deref(), anchor: anchor.as_deref() };
        let mut section = Section::new(client, rules(client, &location), location, keys);
        if !table.is_object() && !table.is_null() {
            section.complain(Problem::error(
                "config-invalid",
                format!("`{}` must hold servers by name", section.keys.join(".")),
            ));
        }
        for (at, (name, written)) in members(table).enumerate() {
            if at == MAX_ENTRIES {
                let message = format!(
                    "has {} servers, and the limit is {MAX_ENTRIES}; the rest are left out",
                    members(table).count()
                );
                section.complain(Problem::error("config-too-large", message));
                break;
            } else if !is_setting(&section, name, written) {
                section.add(name, written, &surroundings, off.contains(name));
            }
        }
        section
    });
    Ok(sections.collect())
}

impl Client {
    /// The keys of each table in which it may keep servers, the usual one first.
    pub fn tables(self) -> &'static [&'static [&'static str]] {
        match self {
            Client::Codex => &[&["mcp_servers"]],
            Client::OpenCode => &[&["mcp"], &["mcp", "servers"]],
            Client::VsCode => &[&["servers"], &["mcpServers"], &["mcp", "servers"]],
            Client::Zed => &[&["context_servers"]],
            Client::Goose => &[&["extensions"]],
            _ => &[&["mcpServers"]],
        }
    }
}

/// The keys of each table of servers that the file has.
fn tables(client: Client, config: &Value) -> Vec<Vec<&'static str>> {
    let is_table =
        |keys: &&&[&str]| !at(config, keys).is_null() && at(config, keys).get("type").is_none_or(Value::is_object);
    let mut found: Vec<Vec<&str>> = client.tables().iter().filter(is_table).map(|keys| keys.to_vec()).collect();
    // A plugin's file has its servers at the top.
    if found.is_empty()
        && members(config).any(|(_, entry)| entry["command"].is_string() || entry["url"].is_string())
        && members(config).all(|(_, entry)| entry.is_object())
        && matches!(client, Client::ClaudeCode | Client::Other)
    {
        found.push(Vec::new());
    }
    found
}

/// Whether a key among the servers is a comment, a setting, or a part of the client itself.
fn is_setting(section: &Section, name: &str, written: &Value) -> bool {
    let kind = written["type"].as_str();
    match section.client {
        Client::Codex | Client::OpenCode if section.location.project.is_some() && is_override(written) => true,
        _ if name.starts_with(['/', '#', '_', '$']) && !written.is_object() => true,
        Client::OpenCode => section.keys.len() == 1 && ["servers", "timeout"].contains(&name) && kind.is_none(),
        Client::Pi => is_override(written),
        Client::Goose => kind.is_some_and(|kind| !["stdio", "sse", "streamablehttp"].contains(&&*plain_kind(kind))),
        _ => false,
    }
}

impl Section {
    pub fn new(client: Client, rules: Rules, location: Location, keys: Vec<String>) -> Self {
        Self { client, location, keys, servers: Vec::new(), ours: Vec::new(), problems: Vec::new(), rules }
    }

    /// The location that its whole file was read from. Claude Code's user file also has sections of projects.
    pub fn location_of_file(&self) -> Location {
        let is_inside_users_file = self.keys.first().is_some_and(|key| key == "projects");
        Location { project: self.location.project.clone().filter(|_| !is_inside_users_file), ..self.location.clone() }
    }

    pub fn names(&self) -> Vec<String> {
        self.servers.iter().map(|server| server.name.clone()).collect()
    }

    fn complain(&mut self, problem: Problem) {
        self.problems.push(problem.in_file(&self.location.path));
    }

    fn add(&mut self, name: &str, written: &Value, surroundings: &Surroundings, is_off: bool) {
        match entry::translate(name, written, surroundings) {
            Err(reason) => self.complain(
                Problem::error("config-invalid", format!("the server `{name}` {reason}"))
                    .skipping(name)
                    .about(&format!("servers.{name}")),
            ),
            Ok(found) if found.is_skillway() => self.ours.push(found.name),
            Ok(mut found) => {
                if is_off {
                    found.switch_off();
                }
                self.servers.push(found);
            }
        }
    }

    /// Its problems, and what the user should know about each server.
    pub fn all_problems(&self) -> Vec<Problem> {
        let notes = self.servers.iter().flat_map(|server| {
            let notes = server.notes.iter().chain(&server.loss);
            notes.map(|note| {
                Problem::warning("config-note", format!("the server `{}` {note}", server.name))
                    .about(&format!("servers.{}", server.name))
                    .in_file(&self.location.path)
            })
        });
        self.problems.iter().chain(&self.rules.problems).cloned().chain(notes).collect()
    }
}
