//! From files to one config: the user's with a trusted project's on top, or one file alone.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use skillway::format::{Digest, Problem, decode};
use skillway::limits::DEFAULT_CALL_TIMEOUT;
use skillway::{Endpoint, Workspace};

use super::agent_files::Wrapped;
use super::locking::approved_in;
use super::server_rules::{AgentSettings, tighten};
use super::{Config, ConfigText, Server, foreign, guards, is_same_name, placeholders, trust};
use crate::agents::Agents;
use crate::clients::Client;
use crate::document::{self, read_bounded};
use crate::invocation::Invocation;
use crate::lock::{self, Lock};

/// Bytes of a config in our own format.
pub(super) const MAX_BYTES: u64 = 4 * 1024 * 1024;

impl Invocation {
    /// The config with what the agents' files add to it. It is empty if the user has none.
    pub fn config(&self) -> Result<Config> {
        let mut config = Config::load(self)?;
        config.join_agents(self, Wrapped::All)?;
        Ok(config)
    }

    /// The config for a call of `server`. It reads the agents' files only if they can affect that call.
    pub fn config_for_call(&self, server: &str) -> Result<Config> {
        let mut config = Config::load(self)?;
        if config.needs_agents_for(server) {
            config.join_agents(self, Wrapped::All)?;
        }
        Ok(config)
    }

    /// The agents whose folders of skills we know, with those that `config` adds.
    pub fn agents(&self, config: &Config) -> Result<Agents> {
        Ok(Agents::new(&self.roots()?, &config.agents))
    }

    /// The workspace that `--workspace` names.
    pub fn chosen_workspace<'a>(&self, config: &'a Config) -> Result<Option<&'a Workspace>> {
        self.workspace.as_deref().map(|name| config.workspace(name)).transpose()
    }
}

pub(super) fn text_of(path: &Path, bytes: &[u8]) -> Result<String, Problem> {
    Ok(decode(bytes).map_err(|problem| problem.in_file(path))?.into_owned())
}

impl Config {
    /// Reads our own files, and none of the agents'.
    ///
    /// # Errors
    /// If a file that counts has no meaning as a whole.
    pub fn load(invocation: &Invocation) -> Result<Self> {
        let path = &invocation.config_file()?;
        let is_named = invocation.named_config.is_some();
        let bytes = match read_bounded(path, if is_named { document::MAX_BYTES } else { MAX_BYTES })? {
            None if is_named => {
                return Err(Problem::error("config-unreadable", "cannot read the config: there is no such file")
                    .in_file(path)
                    .into());
            }
            bytes => bytes.unwrap_or_default(),
        };
        let text = text_of(path, &bytes)?;
        if is_named && foreign::is_foreign(path, &text) {
            return Ok(foreign::read(path, bytes, invocation)?.settled(invocation));
        }
        document::refuse_over(path, bytes.len(), MAX_BYTES)?;
        let user = ConfigText { text: &text, path };
        let Some(path) = &invocation.project_file() else {
            return Self::layered(user, None, invocation);
        };
        // These very bytes are judged and then read, so the file cannot change in between.
        let bytes = read_bounded(path, MAX_BYTES).ok().flatten().unwrap_or_default();
        let standing = invocation
            .places
            .as_ref()
            .map_or(trust::Standing::Unknown, |places| trust::standing(&places.state, path, &bytes));
        if standing == trust::Standing::Trusted {
            let project = ConfigText { text: &text_of(path, &bytes)?, path };
            return Self::layered(user, Some(project), invocation);
        }
        let mut config = Self::layered(user, None, invocation)?;
        let unread = text_of(path, &bytes)
            .and_then(|text| Self::for_review(ConfigText { text: &text, path }, Lock::read(path), invocation));
        let names: Vec<String> =
            unread.iter().flat_map(|unread| &unread.servers).map(|server| server.upstream.skill_name()).collect();
        config.problems.extend(standing.problems(path, &names));
        config.files.push((path.clone(), Vec::new()));
        Ok(config)
    }

    /// The config that these files make together. A project's entry replaces the user's entry of the same name.
    pub fn layered(user: ConfigText, project: Option<ConfigText>, invocation: &Invocation) -> Result<Self> {
        let environment = &invocation.environment;
        let is_offered = |server: &Server| {
            let both = server.agents.as_ref().zip(invocation.agent.as_ref());
            both.is_none_or(|(agents, agent)| agents.iter().any(|id| id.eq_ignore_ascii_case(agent)))
        };
        let mut config = Self::parse(user, environment, None)?;
        let mut top = project.map(|project| Self::parse(project, environment, Some(config.history))).transpose()?;
        config.join_lock(user.path, Lock::read(user.path), invocation);
        if let Some((top, project)) = top.as_mut().zip(project) {
            top.join_lock(project.path, trusted_lock(project.path, invocation), invocation);
            top.keep_restrictions_of(&config);
            top.borrow_secrets(&config, project.path, invocation);
        }
        // This comes before the servers are narrowed to one agent, since another agent's server may have the same URL.
        migrate_logins([&config].into_iter().chain(&top), invocation);
        config.servers.retain(is_offered);
        if let Some(mut top) = top {
            top.servers.retain(is_offered);
            config.servers.retain(|server| !top.unusable.contains(&server.upstream.name));
            config.servers.retain(|server| top.folders.iter().all(|(name, _)| Some(name) != server.package.as_ref()));
            config.broken.retain(|(name, _)| top.workspaces.iter().all(|workspace| workspace.name != *name));
            overlay(&mut config.servers, top.servers, |server| server.upstream.skill_name());
            overlay(&mut config.folders, top.folders, |(name, _)| name.clone());
            overlay(&mut config.workspaces, top.workspaces, |workspace| workspace.name.clone());
            overlay(&mut config.agents, top.agents, |agent| agent.id.clone());
            overlay(&mut config.entries, top.entries, |entry| {
                format!("{} {}", entry.section, Workspace::new(&entry.key).name)
            });
            config.serving = top.serving.over(config.serving);
            config.problems.extend(top.problems);
            config.broken.extend(top.broken);
            config.unusable.extend(top.unusable);
            config.rules_only.extend(top.rules_only);
            config.files.extend(top.files);
            config.locks.extend(top.locks);
            config.source_names.extend(top.source_names);
            config.secrets.extend(top.secrets);
            config.has_entries |= top.has_entries;
        }
        config.workspaces.retain(|workspace| config.broken.iter().all(|(name, _)| *name != workspace.name));
        Ok(config.settled(invocation))
    }

    /// A project does not lift what the `user` has forbidden under the same name.
    fn keep_restrictions_of(&mut self, user: &Self) {
        for server in &mut self.servers {
            let Some(hidden) = user.server(&server.upstream.skill_name()) else { continue };
            let policy = &mut server.upstream.policy;
            let own = hidden.upstream.policy.clone();
            policy.deny.extend(own.deny);
            policy.confirm.extend(own.confirm);
            policy.allow = policy.allow.take().or(own.allow);
            server.upstream.tool_lock.is_enforced |= hidden.upstream.tool_lock.is_enforced;
            server.upstream.sandbox = hidden.upstream.sandbox.clone().or(server.upstream.sandbox.take());
            server.written = Digest::of(format!("{} {}", server.written, hidden.written));
        }
        for (_, written) in &mut self.files {
            *written = self.servers.iter().map(|server| server.written).collect();
        }
    }

    /// Lets the servers of this config, which is the project's `file`, have those of the `user`'s secrets that the user has seen them use.
    fn borrow_secrets(&mut self, user: &Self, file: &Path, invocation: &Invocation) {
        if user.secrets.is_empty() {
            return;
        }
        let allowed =
            invocation.places.as_ref().map(|places| trust::allowed_secrets(&places.state, file)).unwrap_or_default();
        let used = self.variables_used();
        for (_, secret) in user.secrets.iter().filter(|(_, secret)| used.contains(&secret.name)) {
            let name = &secret.name;
            if self.secrets.iter().any(|(_, own)| own.name == *name) {
                continue;
            } else if allowed.contains(name) {
                self.secrets.push((file.to_owned(), secret.clone()));
            } else {
                let message = format!(
                    "a server here asks for your secret `{name}`, and does not get it until you run `skillway trust` again"
                );
                self.problems.push(Problem::warning("config-secret-unseen", message).in_file(file));
            }
        }
    }

    /// The name of each variable or secret that a server refers to.
    pub fn variables_used(&self) -> BTreeSet<String> {
        let named = self.rules_only.iter().flat_map(|rules| rules.guards.secret_variables.iter().cloned());
        self.servers.iter().flat_map(Server::variables_used).chain(named).collect()
    }

    /// Gives `server` the secrets that it refers to, its approvals, and our folders for its tools and its sandbox.
    fn complete_guards(&self, server: &mut Server, invocation: &Invocation) {
        let name = server.upstream.name.clone();
        if !self.secrets.is_empty() {
            let used = server.variables_used();
            let is_granted_by = |file: &Path, secret: &String| {
                let mut rules =
                    self.rules_only.iter().filter(|rules| rules.file == file && is_same_name(&rules.name, &name));
                file == server.file || rules.any(|rules| rules.guards.secret_variables.contains(secret))
            };
            let own = self
                .secrets
                .iter()
                .filter(|(file, secret)| used.contains(&secret.name) && is_granted_by(file, &secret.name));
            server.upstream.secrets =
                own.map(|(_, secret)| secret.clone()).unique_by(|secret| secret.name.clone()).collect();
        }
        let lock = self.locks.iter().find(|(file, _)| Some(&**file) == self.approving_file(server));
        let tool_lock = &mut server.upstream.tool_lock;
        tool_lock.approved = lock.and_then(|(_, lock)| approved_in(lock, &name, tool_lock.is_enforced));
        tool_lock.record = invocation.places.as_ref().map(|places| guards::tool_record(places, &server.file, &name));
        if let Some(sandbox) = &mut server.upstream.sandbox {
            guards::complete_sandbox(sandbox, &server.file, &name, invocation);
            let package = self.packages().find(|package| Some(&package.name) == server.package.as_ref());
            if let Some((package, places)) = package.zip(invocation.places.as_ref()) {
                sandbox.package = package.root(places);
                sandbox.data = Some(package.data(places));
            }
        }
    }

    /// Applies to each server the entries that have only rules, what is set for the agent, and our folders.
    pub fn settled(mut self, invocation: &Invocation) -> Self {
        let places = invocation.places.as_ref();
        self.servers.retain(|server| {
            (server.wrapped_in.is_empty() && server.package.is_none())
                || !self.unusable.iter().any(|name| is_same_name(name, &server.upstream.name))
        });
        for server in &mut self.servers {
            let name = server.upstream.name.clone();
            for rules in self.rules_only.iter().filter(|rules| is_same_name(&rules.name, &name)) {
                rules.apply_to(&mut server.upstream);
                rules.guards.apply_to(&mut server.upstream, rules.file == server.file);
            }
            server.apply_settings_of(invocation.agent.as_deref());
        }
        let mut servers = std::mem::take(&mut self.servers);
        servers.iter_mut().for_each(|server| self.complete_guards(server, invocation));
        self.servers = servers;
        for server in self.servers.iter_mut().map(|server| &mut server.upstream) {
            if let Endpoint::Command(launch) = &mut server.endpoint {
                launch.working_folder.clone_from(&invocation.here);
            }
            server.cache = places.map(crate::places::Places::servers);
            server.approvals = places.map(|places| places.state.join("approvals"));
            server.tokens = places.map(|places| places.state.join("logins"));
            server.log = places.map(|places| places.state.join("logs").join(format!("{}.log", server.skill_name())));
        }
        self
    }
}

/// The lock of the project's `file`. These very bytes are judged and then read.
pub(super) fn trusted_lock(file: &Path, invocation: &Invocation) -> Result<Lock, Problem> {
    let bytes = lock::bytes_for(file)?;
    if invocation.places.as_ref().is_some_and(|places| trust::accepts_lock(&places.state, file, &bytes)) {
        return Lock::parse(&bytes, file);
    }
    let message =
        "has changed since it was trusted; the user can review and trust it with `skillway trust` or `skillway sync`";
    Err(Problem::warning(trust::UNTRUSTED, message).in_file(lock::path_for(file)))
}

impl Server {
    /// The name of each variable or secret that it refers to.
    pub fn variables_used(&self) -> BTreeSet<String> {
        placeholders::references(&serde_json::json!(self.upstream.endpoint).to_string())
    }

    /// Applies what `per_agent` has for `agent`. Without an agent, the caller is a shell, which any of them may use.
    fn apply_settings_of(&mut self, agent: Option<&str>) {
        let applies = |settings: &&AgentSettings| agent.is_none_or(|agent| settings.agent.eq_ignore_ascii_case(agent));
        for settings in self.per_agent.iter().filter(applies) {
            if let Endpoint::Command(launch) = &mut self.upstream.endpoint {
                launch.inherited_env.extend(settings.pass_env.iter().cloned());
            }
            let Some(agent) = agent else {
                tighten(&mut self.upstream.policy, &settings.limits.policy);
                continue;
            };
            // Our default would cut a call that the agent itself would have waited for.
            if self.upstream.policy.call_timeout == DEFAULT_CALL_TIMEOUT {
                let own = Client::named(agent).and_then(Client::default_call_timeout);
                self.upstream.policy.call_timeout = own.unwrap_or(Duration::MAX);
            }
            settings.limits.apply_to(&mut self.upstream);
        }
    }
}

/// Gives each login that is stored under a URL alone to its entry, if only one entry can own it.
fn migrate_logins<'a>(layers: impl Iterator<Item = &'a Config>, invocation: &Invocation) {
    let environment = &invocation.environment;
    let Some(places) = &invocation.places else { return };
    let mut entries: Vec<&(String, String)> = layers.flat_map(|layer| &layer.login_owners).collect();
    if entries.is_empty() {
        return;
    }
    // A file that `--config` names shares its logins with the user's own config.
    let read_users = || {
        let path = &places.config_file;
        let bytes = read_bounded(path, MAX_BYTES).ok()??;
        Config::parse(ConfigText { text: &text_of(path, &bytes).ok()?, path }, environment, None).ok()
    };
    let users = invocation.named_config.is_some().then(read_users).flatten();
    entries.extend(users.iter().flat_map(|config| &config.login_owners));
    let entries = entries.into_iter().map(|(name, url)| (name.as_str(), url.as_str()));
    skillway::migrate_logins(&places.state.join("logins"), entries, environment);
}

/// Puts `top` first, so that it also wins where names collide later.
fn overlay<T>(below: &mut Vec<T>, top: Vec<T>, name: impl Fn(&T) -> String) {
    let taken: std::collections::HashSet<String> = top.iter().map(&name).collect();
    below.retain(|item| !taken.contains(&name(item)));
    below.splice(0..0, top);
}
