//! The agents' files as they are to be: with servers wrapped or gone, and with the gateway's entry where it has a use.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use serde_json::Value;
use skillway_config::clients::own_entry::{OWN_VARIABLES, OwnEntry, is_plain, names_its_agent};
use skillway_config::clients::wrapping::{WrapCommand, wrapped};
use skillway_config::clients::{Client, Section, extend_list};
use skillway_config::document::{Document, at, field, object_at, texts};
use skillway_config::edit::Editor;
use skillway_config::lock::Lock;
use skillway_config::merge::is_same_server;
use skillway_config::placeholders::references;
use skillway_config::places::folder_in;
use skillway_config::{Config, ConfigText, Invocation, is_same_name};

use super::gateway_obstacles::rule_against_entry;
use super::moving::{offered, was_moved_for};
use super::recall::Recalled;
use super::{EntryChange, Part, Via, Way};

/// What Skillway itself needs to reach a remote server as the agent did.
const NETWORK_VARIABLES: [&str; 10] = [
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "ALL_PROXY",
    "all_proxy",
    "NO_PROXY",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];

/// The arguments of the entry that stays in Codex's file under a moved server's name, switched off. A
/// project or a profile may have settings for that name, and Codex does not start if they have no entry to go with.
const PLACEHOLDER_ARGS: [&str; 5] = ["serve", "--agent", "codex", "--surface", "none"];

pub(super) fn is_placeholder(entry: &Value) -> bool {
    texts(&entry["args"]) == PLACEHOLDER_ARGS && entry["enabled"] == false
}

/// The name that the gateway's entry has in `section`, or would get.
pub(super) fn entry_name(section: &Section, file: &Value) -> String {
    let table = at(file, &section.keys);
    let there = section.ours.iter().find(|name| is_plain(&table[name], section.client)).cloned();
    let mut names =
        ["skillway".to_owned()].into_iter().chain((2..=usize::MAX).map(|number| format!("skillway-{number}")));
    there.or_else(|| names.find(|name| table.get(name).is_none())).unwrap_or_default()
}

/// What becomes of one part of an agent's file.
pub(super) struct Rewritten {
    /// The whole file.
    pub file: Value,
    pub entry: EntryChange,
    pub remarks: Vec<String>,
}

/// `document` with the servers of `part` wrapped or gone, and with the gateway's entry if it has a use there.
pub(super) fn file_of(
    part: &Part,
    parts: &[Part],
    document: &Document,
    editors: &[Editor; 2],
    recalled: &[Recalled],
    invocation: &Invocation,
    via: Via,
) -> Result<Rewritten> {
    let mut wanted = document.value().clone();
    let program = program_for(part, invocation)?;
    let name = entry_name(&part.section, &wanted);
    rewrite_servers(part, &mut wanted, &program, invocation);

    let gains = gains(parts, part, editors);
    let there = at(&wanted, &part.section.keys).get(&name).cloned();
    let removed = recalled.iter().filter(|own| own.is_of(&part.section)).find_map(|own| own.removed_entry.clone());
    let mut peers = parts.iter().filter(|other| other.section.client == part.section.client && !other.is_projects());
    let is_unconnected = peers.all(|other| {
        other.section.ours.is_empty() && other.entry == EntryChange::None && other.behind_gateway().next().is_none()
    });
    let connects = !part.is_projects()
        && (removed.is_some() || (is_unconnected && matches!(via, Via::Auto | Via::Mcp)))
        && !gains.is_empty()
        && rule_against_entry(&part.section, &name, false).is_none();
    let is_wanted = there.is_some() || connects || part.behind_gateway().next().is_some();

    let mut change = removed.clone().map_or(EntryChange::None, |name| EntryChange::Removed { name });
    let mut remarks = Vec::new();
    if is_wanted && part.file_obstacle.is_none() {
        let editors = &editors[..=part.scope()];
        let mut own = own_entry(part, editors, program, invocation);
        own.takes_over_approval = there.is_none() && gains.is_empty();
        let entry = own.write(part.section.client, &name, there.as_ref());
        if there.as_ref().is_some_and(|there| names_its_agent(there) != names_its_agent(&entry)) {
            remarks.push(format!(
                    "`{name}` now serves this agent alone, and no longer the skills in other agents' folders; `skillway add NAME PATH` serves one"
                ));
        }
        if part.section.client == Client::Gemini && !texts(&wanted["mcp"]["allowed"]).is_empty() && there.is_none() {
            extend_list(object_at(&mut wanted, &["mcp"]), "allowed", [name.clone()]);
        }
        change = match &there {
            None if removed.is_none() => EntryChange::Added { name: name.clone(), gains },
            Some(there) if *there == entry => EntryChange::None,
            _ => EntryChange::Mended { name: name.clone() },
        };
        object_at(&mut wanted, &part.section.keys).insert(name, entry);
    }
    remarks.extend(rules_that_come_to_hold(part, editors));
    Ok(Rewritten { file: wanted, entry: change, remarks })
}

fn rewrite_servers(part: &Part, file: &mut Value, program: &str, invocation: &Invocation) {
    let client = part.section.client;
    // The wrapped entry's variables stay as they are, so the places of our files go into its arguments.
    let pinned = own_variables(part, invocation).into_iter().filter(|_| !client.passes_the_shells_variables());
    let options = pinned.flat_map(|(name, value)| ["--own-env".to_owned(), format!("{name}={value}")]).collect();
    let wrap = WrapCommand { program: program.to_owned(), options };
    for server in part.servers.iter().filter(|server| server.way != server.as_written()) {
        let name = &server.found.name;
        let table = object_at(file, &part.section.keys);
        let entry = match server.way {
            Way::Direct => Some(server.found.written.clone()),
            Way::Wrapped => wrapped(&server.found.written, name, &wrap).or_else(|| table.get(name).cloned()),
            Way::Gateway | Way::Skill if client == Client::Codex && !part.is_projects() => {
                let mut placeholder = client.entry(name, program, &PLACEHOLDER_ARGS);
                placeholder["enabled"] = false.into();
                Some(placeholder)
            }
            Way::Gateway | Way::Skill => None,
        };
        _ = match entry {
            Some(entry) => table.insert(name.clone(), entry),
            None => table.shift_remove(name),
        };
    }
}

/// The servers and the sources of skills that the gateway would give the agent of `part`, and that it does not have.
fn gains(parts: &[Part], part: &Part, editors: &[Editor; 2]) -> Vec<String> {
    let client = part.section.client;
    let own = || parts.iter().filter(|other| other.section.client == client).flat_map(|other| &other.servers);
    let is_news = |(key, entry): &(&String, &Value)| {
        !was_moved_for(entry, client)
            && own().all(|server| {
                !is_same_name(&server.found.name, key) && !is_same_server(entry, &server.found.own_fields)
            })
    };
    let servers = offered(editors, client).into_iter().filter(is_news);
    let trusted = editors.iter().filter(|editor| editor.is_trusted());
    let skills = trusted
        .flat_map(|editor| editor.entries("skills").chain(editor.entries("packages")))
        .filter(|(_, entry)| *field(entry, "enabled") != false);
    servers.chain(skills).map(|(key, _)| key.clone()).collect()
}

/// Our config's rules for a name hold for each server that is wrapped under it, which the user may not expect.
fn rules_that_come_to_hold(part: &Part, editors: &[Editor]) -> Vec<String> {
    let newly_wrapped = part.servers.iter().filter(|server| server.way == Way::Wrapped && server.was != Way::Wrapped);
    let remarks = newly_wrapped.flat_map(|server| {
        editors.iter().filter(|editor| editor.is_trusted()).filter_map(|editor| {
            let (key, entry) = editor.entries("servers").find(|(key, _)| is_same_name(key, &server.found.name))?;
            let keys = ["allow", "deny", "confirm", "call_timeout"]
                .into_iter()
                .filter(|name| !field(entry, name).is_null())
                .join("`, `");
            let place = editor.path().display();
            (!keys.is_empty())
                .then(|| format!("`{}` under [servers.{key}] in {place} will hold for {}", keys, server.found.name))
        })
    });
    remarks.collect()
}

/// Whether other people check the file out, so that it must have no path of this machine.
fn is_shared(part: &Part) -> bool {
    part.is_tracked && part.is_projects() && !part.section.keys.starts_with(&["projects".to_owned()])
}

fn program_for(part: &Part, invocation: &Invocation) -> Result<String> {
    if is_shared(part) {
        return Ok("skillway".to_owned());
    }
    Ok(super::program::lasting_path(invocation)?.to_string_lossy().into_owned())
}

/// The variables that say where our own files are, if the user has set any.
fn own_variables(part: &Part, invocation: &Invocation) -> BTreeMap<String, String> {
    let set = OWN_VARIABLES.iter().filter_map(|name| Some((*name, folder_in(&invocation.environment, name)?)));
    let full = set.map(|(name, folder)| (name.to_owned(), invocation.here.join(folder).to_string_lossy().into_owned()));
    full.filter(|_| !is_shared(part)).collect()
}

fn own_entry(part: &Part, editors: &[Editor], program: String, invocation: &Invocation) -> OwnEntry {
    let client = part.section.client;
    let mut env = own_variables(part, invocation);
    // Not every agent starts a server in the project's folder.
    let project = part.section.location.project.as_ref().filter(|_| !is_shared(part));
    env.extend(project.map(|folder| ("SKILLWAY_PROJECT".to_owned(), folder.to_string_lossy().into_owned())));

    let needed = NeededVariables::of(editors, client, invocation);
    let mut referenced: BTreeMap<String, Option<String>> =
        needed.referenced.into_iter().map(|name| (name, None)).collect();
    // VS Code withholds an entry with an input from some of its agents, and ours now stands for every server.
    let stand_ins =
        part.behind_gateway().filter(|_| client != Client::VsCode).flat_map(|server| server.found.stand_ins.clone());
    referenced.extend(stand_ins.map(|(name, written)| (name, Some(written))));
    let replaced = part.behind_gateway().map(|server| server.found.written.clone()).collect();
    OwnEntry { program, env, referenced, inherited: needed.inherited, replaced, takes_over_approval: false }
}

/// The variables that a client has to give us for the servers that we offer it.
pub(super) struct NeededVariables {
    /// Those that an entry names as `${NAME}`.
    pub referenced: Vec<String>,
    /// Those that are needed under their own names.
    pub inherited: Vec<String>,
}

impl NeededVariables {
    pub fn of(editors: &[Editor], client: Client, invocation: &Invocation) -> Self {
        let mut referenced = Vec::new();
        let mut inherited = Vec::new();
        let of_packages: Vec<Value> = editors
            .iter()
            .filter(|editor| editor.is_trusted())
            .flat_map(|editor| package_servers(editor, invocation))
            .collect();
        for entry in offered(editors, client).into_iter().map(|(_, entry)| entry).chain(&of_packages) {
            referenced.extend(references(&entry.to_string()));
            let own = field(field(entry, "per_agent"), client.id());
            inherited.extend([entry, own].into_iter().flat_map(|table| texts(field(table, "pass_env"))));
            if !field(entry, "url").is_null() && !client.passes_its_variables() {
                inherited.extend(NETWORK_VARIABLES.map(str::to_owned));
            }
        }
        // Only Codex can pass a variable on if it is set; the others would make up a value, or fail.
        let can_pass = |name: &str| client == Client::Codex || invocation.environment.get(name).is_some();
        for names in [&mut referenced, &mut inherited] {
            names.retain(|name| {
                !["", "HOME", "PATH", "SKILLWAY_DOLLAR"].contains(&name.as_str())
                    && !name.contains(['*', '?'])
                    && can_pass(name)
            });
            names.sort();
            names.dedup();
        }
        Self { referenced, inherited }
    }
}

/// The entries of the servers that the packages in `editor` bring.
fn package_servers(editor: &Editor, invocation: &Invocation) -> Vec<Value> {
    let config = editor.edited().and_then(|own| {
        Config::for_review(ConfigText { text: own.text(), path: &own.path }, Lock::read(&own.path), invocation)
    });
    let packages = config.iter().flat_map(Config::packages);
    let servers = packages.flat_map(|package| {
        package
            .locked
            .iter()
            .flat_map(|locked| locked.servers.values())
            .map(|server| package.filled(server, invocation.places.as_ref()))
    });
    servers.map(Value::from).collect()
}
