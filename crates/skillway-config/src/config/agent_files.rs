//! What the agents' own files add to our config: the servers that they wrap, and their current rules.
//!
//! Both are read where they are. So a wrapped server's secrets exist once, and a rule holds as soon
//! as it is written, also in a project that `setup` never saw.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use skillway::format::{Digest, Problem};
use skillway::{Endpoint, UpstreamConfig};

use super::server_rules::{allow_only, tighten};
use super::{Config, ENDPOINT_KEYS, Server, is_same_name};
use crate::clients::own_entry::variables_of;
use crate::clients::prompt::PromptStyle;
use crate::clients::rules::{Projects, Rules};
use crate::clients::wrapping::may_have_wrapped_entries;
use crate::clients::{Client, ClientFile, Found, Location, ReadOptions, Section};
use crate::config::merge::Merger;
use crate::document::{Document, MAX_BYTES, Object, at, read_bounded, texts};
use crate::invocation::Invocation;
use crate::places::Roots;
use crate::stored;

/// The entries that `setup` has wrapped, in `setup/wrapped.json`.
#[derive(Default, Serialize, Deserialize)]
pub struct WrappedRecord {
    pub entries: Vec<WrappedEntry>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct WrappedEntry {
    pub file: PathBuf,
    pub name: String,
    /// Of the entry without `wrap`. A project's server counts only while it is what the user agreed to.
    pub digest: String,
}

impl WrappedRecord {
    pub fn file(state: &Path) -> PathBuf {
        state.join("setup").join("wrapped.json")
    }
}

impl WrappedEntry {
    pub fn of(file: &Path, found: &Found) -> Self {
        let digest = Digest::of(found.written.to_string()).to_string();
        Self { file: crate::places::real(file), name: found.name.clone(), digest }
    }
}

/// Which of the wrapped servers a config is to have.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Wrapped {
    #[default]
    All,
    /// Only those that a workspace includes by name. This is for `serve`: an agent has its own wrapped servers already,
    /// and other callers must not get them unasked.
    NamedByAWorkspace,
}

impl Config {
    /// Whether a call of the server `name` depends on the agents' files. Most calls are spared reading those.
    pub fn needs_agents_for(&self, name: &str) -> bool {
        self.server(name).is_none_or(|server| server.agents.is_some() || !server.per_agent.is_empty())
    }

    /// Adds the wrapped servers, and applies each agent's rules to the servers that it has behind us.
    pub fn join_agents(&mut self, invocation: &Invocation, wrapped: Wrapped) -> anyhow::Result<()> {
        if invocation.named_config.is_some() {
            return Ok(());
        }
        let is_an_agents = |server: &Server| Client::ALL.iter().any(|client| server.name_for(*client).is_some());
        let roots = match invocation.roots() {
            Ok(roots) => roots,
            // An agent's rules may forbid some of its server's tools, so that server must not run without them.
            Err(error) if self.servers.iter().any(is_an_agents) => {
                return Err(error.context("the agents' rules cannot be read"));
            }
            Err(_) => return Ok(()),
        };
        let project = invocation.project_folder();
        let options = ReadOptions { here: &project, projects: Projects::ThisOne, ..invocation.read_options(None) };
        let wants_wrapped =
            wrapped == Wrapped::All || self.workspaces.iter().any(|workspace| workspace.include.is_some());
        if wants_wrapped {
            self.add_wrapped(invocation, &invocation.config_file()?, &roots, options, wrapped);
        }
        match invocation.agent.as_deref() {
            Some(id) => Client::named(id).into_iter().for_each(|client| self.serve_agent(client, &roots, options)),
            None => {
                // Any agent can run `skillway call` from its shell, so a shell is bound by the rules of each.
                let is_its = |client: &Client| self.servers.iter().any(|server| server.name_for(*client).is_some());
                for client in Client::ALL.into_iter().filter(is_its).collect::<Vec<_>>() {
                    self.deny_in_shell(client, &Rules::load(client, &roots, &project, Projects::ThisOne, None));
                }
            }
        }
        Ok(())
    }

    fn add_wrapped(
        &mut self,
        invocation: &Invocation,
        config_file: &Path,
        roots: &Roots,
        options: ReadOptions,
        wrapped: Wrapped,
    ) {
        let record = invocation
            .places
            .as_ref()
            .and_then(|places| stored::read::<WrappedRecord>(&WrappedRecord::file(&places.state)).ok()?);
        let record = record.unwrap_or_default();
        let mut locations = Location::find_all(roots, options.here);
        for entry in &record.entries {
            let named = Location { named: false, ..Location::named(&entry.file, options.environment) };
            if named.project.is_none() && locations.iter().all(|known| crate::places::real(&known.path) != entry.file) {
                locations.push(named);
            }
        }
        self.watched.extend(locations.iter().map(|location| location.path.clone()));

        let mut entries = Object::new();
        let mut owners = Vec::new();
        let mut merger = Merger::default();
        for file in locations.iter().filter_map(|location| read_if_it_wraps(location, options)) {
            for section in &file.sections {
                // A project's file may have come with a download, and listing a server can start it.
                let has_consent = |found: &&Found| {
                    section.location.project.is_none()
                        || section.location.named
                        || record.entries.contains(&WrappedEntry::of(&section.location.path, found))
                };
                let usable = section.servers.iter().filter(|found| !found.is_off() && !found.is_confined);
                for mut found in usable.filter(has_consent).filter_map(|found| self.as_entry(found, section.client)) {
                    let inherited = take_inherited(&mut found.fields, section.client);
                    let (key, _) = merger.merge(&mut entries, &found, section.client, &section.names());
                    owners.push((key, (section.client, section.location.path.clone()), inherited));
                }
            }
        }

        let Ok(mut found) = Self::of_entries(entries, config_file, options.environment) else { return };
        for server in &mut found.servers {
            for (_, owner, inherited) in owners.iter().filter(|(key, ..)| *key == server.upstream.name) {
                server.wrapped_in.push(owner.clone());
                if let Endpoint::Command(launch) = &mut server.upstream.endpoint {
                    launch.inherited_env.extend(inherited.iter().cloned());
                }
            }
        }
        self.wrapped_names = found.servers.iter().map(|server| server.upstream.name.clone()).collect();
        let is_named = |server: &Server| {
            let included = self.workspaces.iter().flat_map(|workspace| workspace.include.iter().flatten());
            included.into_iter().any(|name| is_same_name(name, &server.upstream.name))
        };
        found.servers.retain(|server| wrapped == Wrapped::All || is_named(server));
        found.rules_only.clone_from(&self.rules_only);
        found.unusable.clone_from(&self.unusable);
        found.locks.clone_from(&self.locks);
        found.secrets.clone_from(&self.secrets);
        let found = found.settled(invocation);
        // The daemon stops a server whose entry is no longer among those of its file.
        if let Some((_, written)) = self.files.iter_mut().find(|(file, _)| file == config_file) {
            written.extend(found.servers.iter().map(|server| server.written));
        }
        self.servers.extend(found.servers);
        self.problems.extend(found.problems);
        let is_unused =
            |name: &str| self.wrapped_names.iter().all(|own| !is_same_name(own, name)) && self.server(name).is_none();
        let unused =
            self.rules_only.iter().filter(|rules| wrapped == Wrapped::All && !rules.is_off && is_unused(&rules.name));
        let unused: Vec<Problem> = unused.map(|rules| rules.problem_if_unused.clone()).collect();
        self.problems.extend(unused);
    }

    /// A wrapped server as an entry of ours; `None` if it is not wrapped, or our config has it too.
    fn as_entry(&self, found: &Found, client: Client) -> Option<Found> {
        let mut found = Found { name: found.wrapped_as.clone()?, ..found.clone() };
        match self.servers.iter().find(|server| is_same_name(&server.upstream.name, &found.name)) {
            Some(server) if server.is_started_by(&found) => return None,
            Some(_) => found.name = format!("{}-{}", found.name, client.id()),
            None => {}
        }
        Some(found)
    }

    fn deny_in_shell(&mut self, client: Client, rules: &Rules) {
        self.watched.extend(rules.files.iter().cloned());
        for server in &mut self.servers {
            let Some(name) = server.name_for(client) else { continue };
            let restrictions = rules.restrictions(name, false);
            server.upstream.policy.deny.extend(restrictions.deny);
            server.upstream.policy.confirm.extend(restrictions.confirm);
        }
    }

    /// Makes this the config of `serve --agent`.
    fn serve_agent(&mut self, client: Client, roots: &Roots, options: ReadOptions) {
        let locations = Location::find_all(roots, options.here).into_iter().filter(|own| own.client == Some(client));
        let files = locations.filter_map(|own| ClientFile::read(&own, Document::open(&own.path).ok()?, options).ok());
        let files: Vec<ClientFile> = files.collect();
        let rules =
            Rules::load(client, roots, options.here, Projects::ThisOne, files.first().map(|file| &file.document));
        self.watched.extend(rules.files.iter().cloned());
        self.agent_calls_from_code = PromptStyle::of(client, &rules) == Some(PromptStyle::Code);

        let sections = || files.iter().flat_map(|file| file.sections.iter().map(move |section| (file, section)));
        let own_entries = sections().flat_map(|(file, section)| {
            section.ours.iter().map(|name| &at(file.document.value(), &section.keys)[name])
        });
        let own_entries: Vec<&Value> = own_entries.collect();
        let sections: Vec<&Section> = sections().map(|(_, section)| section).collect();
        self.apply_rules_of(client, &rules, &sections, &own_entries);
    }

    /// Leaves out what `client` has by itself in `sections` or has switched off, and applies its `rules` to the rest.
    pub fn apply_rules_of(&mut self, client: Client, rules: &Rules, sections: &[&Section], own_entries: &[&Value]) {
        let mut problems = Vec::new();
        self.servers.retain_mut(|server| {
            let name = server.name_for(client).unwrap_or(&server.upstream.name).to_owned();
            let was_moved = server.settings_for(client.id()).is_some();
            let is_offered_twice =
                |found: &Found| is_same_name(&found.name, &name) || (!was_moved && server.is_started_by(found));
            let mut own = sections.iter().flat_map(|section| &section.servers).filter(|found| !found.is_off_in_entry());
            let restrictions = rules.restrictions(&name, was_moved);
            if own.any(is_offered_twice) || restrictions.is_off {
                return false;
            }
            let policy = &mut server.upstream.policy;
            let mut added = skillway::ToolPolicy::default();
            added.deny = restrictions.deny;
            added.confirm = restrictions.confirm;
            tighten(policy, &added);
            restrictions.allow_lists.iter().for_each(|allowed| allow_only(policy, allowed));
            if let Some(unread) = rules.problems.first().filter(|_| was_moved) {
                policy.confirm.push("*".to_owned());
                let message =
                    format!("each call of `{name}` needs a yes until the agent's rules can be read: {unread}");
                problems.push(
                    Problem::error("config-rule-lost", message).about(&format!("servers.{}", server.upstream.name)),
                );
            }
            if let Endpoint::Command(launch) = &mut server.upstream.endpoint
                && was_moved
            {
                launch.withheld_env = own_entries.iter().flat_map(|entry| variables_of(entry, client)).collect();
                launch.withheld_env.push("SKILLWAY_DEPTH".to_owned());
            }
            true
        });
        self.problems.extend(problems);
    }
}

/// Takes `pass_env` out of a server's fields, and returns the variables that the server inherits under `client`.
/// As [`skillway::Launch::inherited_env`] they leave its cached tools the same for every agent.
fn take_inherited(fields: &mut Object, client: Client) -> Vec<String> {
    let named = fields.shift_remove("pass_env").as_ref().map(texts).unwrap_or_default();
    named.into_iter().chain(client.passes_its_variables().then(|| "*".to_owned())).collect()
}

/// The server of an agent's entry, as that agent would start it and with no filter. Relative paths
/// start from the folder of the config file `base`.
pub fn as_direct_server(
    found: &Found,
    client: Client,
    base: &Path,
    invocation: &Invocation,
) -> Result<UpstreamConfig, Problem> {
    let mut fields = found.own_fields.clone();
    let inherited = take_inherited(&mut fields, client);
    fields.retain(|key, _| ENDPOINT_KEYS.contains(&key.as_str()));
    let mut config =
        Config::of_entries(Object::from_iter([(found.name.clone(), fields.into())]), base, &invocation.environment)?;
    // A wrapped server gets its sandbox and its secrets from `wrap`, and must not run without them here.
    if let Some((name, server)) = found.wrapped_as.as_ref().zip(config.servers.first_mut()) {
        let ours = Config::load(invocation).map_err(|error| Problem::error("config-invalid", format!("{error:#}")))?;
        if let Some(fault) =
            ours.problems.iter().find(|problem| problem.skipped.as_deref().is_some_and(|own| is_same_name(own, name)))
        {
            return Err(fault.clone());
        }
        ours.rules_only
            .iter()
            .filter(|rules| is_same_name(&rules.name, name))
            .for_each(|rules| rules.guards.apply_to(&mut server.upstream, false));
        let users = ours.secrets.into_iter().filter(|(file, _)| invocation.config_file().is_ok_and(|own| own == *file));
        config.secrets = users.map(|(_, secret)| (base.to_owned(), secret)).collect();
    }
    let mut config = config.settled(invocation);
    let fault =
        || config.problems.first().cloned().unwrap_or_else(|| Problem::error("config-invalid", "it has no command"));
    let mut server = config.servers.pop().ok_or_else(fault)?.upstream;
    if let Endpoint::Command(launch) = &mut server.endpoint {
        launch.inherited_env = inherited;
    }
    server.tool_lock = skillway::ToolLock::default();
    Ok(server)
}

/// Most files wrap nothing, and are then not even parsed. A fault in one is for `doctor` to report.
fn read_if_it_wraps(location: &Location, options: ReadOptions) -> Option<ClientFile> {
    let bytes = read_bounded(&location.path, MAX_BYTES).ok()??;
    let text = skillway::format::decode(&bytes).ok()?;
    may_have_wrapped_entries(&text).then_some(())?;
    ClientFile::read(location, Document::of(&location.path, Some(bytes)).ok()?, options).ok()
}
