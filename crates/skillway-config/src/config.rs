//! Which skills, servers and workspaces there are. One bad entry costs only itself.

pub mod agent_files;
pub mod agentskills;
pub(crate) mod foreign;
mod guards;
pub mod http;
mod last_good;
mod layers;
pub mod lock;
mod locking;
pub mod merge;
pub mod package;
pub mod placeholders;
mod server;
mod server_rules;
mod serving;
mod skills;
mod table;
pub mod trust;
pub mod workspace;
mod wrap_rules;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use skillway::format::{Digest, Problem};
use skillway::internal::suggestion_or;
use skillway::{Endpoint, Environment, UpstreamConfig, Workspace};

use crate::agents::Agent;
use crate::clients::{Client, Found};
use crate::document::{Object, toml};
use crate::error::Usage;
use server::RulesOnly;
use server_rules::AgentSettings;
use table::Table;

pub use locking::UNLOCKED;
pub use server::ENDPOINT_KEYS;

pub use serving::{KEYS as SERVING_KEYS, Serving, Surface};
pub use skills::Skills;
pub use table::ConfigText;
pub use workspace::KEYS as WORKSPACE_KEYS;
pub use wrap_rules::WrapRulesReader;

/// The version of the file's format, which a file may state as `version`.
const FORMAT: i64 = 1;

const TOP_KEYS: [&str; 10] =
    ["version", "history", "serve", "http", "skills", "servers", "packages", "secrets", "workspaces", "agents"];

#[derive(Default)]
pub struct Config {
    /// Each `[skills.*]` and `[packages.*]`, by its name.
    pub folders: Vec<(String, Skills)>,
    pub servers: Vec<Server>,
    pub workspaces: Vec<Workspace>,
    pub agents: Vec<Agent>,
    pub history: HistorySettings,
    pub serving: Serving,
    pub http: http::Http,
    /// Present if the file is agentskills' `server.json`.
    pub agentskills: Option<agentskills::AgentskillsOptions>,
    pub problems: Vec<Problem>,
    /// Every server, workspace and agent that counts, also those that are switched off or have a fault.
    pub entries: Vec<EntryPlace>,
    /// Whether the user has added any source or server, even one that is broken or switched off. Servers that `setup`
    /// moved here do not count.
    pub has_entries: bool,
    /// The entries for wrapped servers.
    pub rules_only: Vec<RulesOnly>,
    /// The names of all wrapped servers, also those that are switched off here.
    pub wrapped_names: Vec<String>,
    /// The agents' files that have gone into it.
    pub watched: Vec<PathBuf>,
    /// Whether the agent that is served calls tools from code.
    pub agent_calls_from_code: bool,
    /// Each config file that was read, with the `written` hash of each of its servers, also those that another file
    /// hides.
    pub files: Vec<(PathBuf, Vec<Digest>)>,
    /// Each config file that can have a lock, with that lock.
    pub locks: Vec<(PathBuf, Result<crate::lock::Lock, Problem>)>,
    /// The file and the name of each `[skills.*]` and `[packages.*]`, also of those that are switched off or hidden.
    pub source_names: Vec<(PathBuf, String)>,
    /// Each `[secrets.*]`, with the file whose servers may have it.
    pub secrets: Vec<(PathBuf, skillway::SecretCommand)>,
    /// The names of the servers that are switched off or have a fault.
    unusable: Vec<String>,
    /// The name and the `url` of each entry that could have a login, also those that are switched off.
    login_owners: Vec<(String, String)>,
    /// The workspaces that have a fault, by name.
    pub broken: Vec<(String, Problem)>,
}

/// `[history]` in the config.
#[derive(Clone, Copy, Debug)]
pub struct HistorySettings {
    pub enabled: bool,
    /// Whether the beginnings of arguments and results are kept.
    pub content: bool,
}

impl Default for HistorySettings {
    fn default() -> Self {
        Self { enabled: true, content: false }
    }
}

/// Where one `[section.KEY]` is written.
pub struct EntryPlace {
    pub section: &'static str,
    pub key: String,
    pub is_project: bool,
}

#[derive(Clone)]
pub struct Server {
    pub upstream: UpstreamConfig,
    /// Whether `serve` too uses the daemon's copy.
    pub shared: bool,
    /// If given, `serve --agent` offers it to these alone.
    pub agents: Option<Vec<String>>,
    pub per_agent: Vec<AgentSettings>,
    /// The agents that wrap it, each with its file, if it is not from our config.
    pub wrapped_in: Vec<(Client, PathBuf)>,
    /// The package that brings it, if one does.
    pub package: Option<String>,
    pub file: PathBuf,
    /// A hash of all that the config says about it, comments and layout aside.
    pub written: Digest,
}

impl Server {
    pub fn settings_for(&self, agent: &str) -> Option<&AgentSettings> {
        self.per_agent.iter().find(|settings| settings.agent.eq_ignore_ascii_case(agent))
    }

    /// What `client` calls it, if it is one of that agent's own servers.
    pub fn name_for(&self, client: Client) -> Option<&str> {
        let is_listed = self.agents.iter().flatten().any(|agent| agent.eq_ignore_ascii_case(client.id()));
        let by_settings = self.settings_for(client.id()).map(|settings| settings.name.as_str());
        by_settings.or(is_listed.then_some(&self.upstream.name))
    }

    /// Whether it has the command line or the address of `found`.
    pub fn is_started_by(&self, found: &Found) -> bool {
        match &self.upstream.endpoint {
            Endpoint::Command(launch) => {
                let env = crate::document::members(found.fields.get("env").unwrap_or_default());
                let env = env.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned())));
                found.list("command") == [launch.command.as_str()]
                    && found.list("args") == launch.args
                    && launch.env == env.collect()
            }
            Endpoint::Url(remote) => found.list("url") == [remote.url.as_str()],
            _ => false,
        }
    }

    /// A hash of everything that needs a separate running copy of it, except the caller's variables and folder.
    pub fn variant(&self) -> Digest {
        let variables = match &self.upstream.endpoint {
            Endpoint::Command(launch) => Some((&launch.inherited_env, &launch.withheld_env)),
            _ => None,
        };
        let UpstreamConfig { policy, tool_lock, sandbox, secrets, .. } = &self.upstream;
        Digest::of(format!("{} {policy:?} {variables:?} {tool_lock:?} {sandbox:?} {secrets:?}", self.written))
    }

    /// The end of what it last wrote to standard error, with known secrets masked.
    pub fn stderr(&self) -> String {
        self.upstream.log.as_ref().and_then(|file| std::fs::read_to_string(file).ok()).unwrap_or_default()
    }
}

impl Config {
    /// The same as [`server`](Self::server), for a name that the user gave.
    pub fn named(&self, name: &str) -> Result<&Server, Usage> {
        self.server(name).ok_or_else(|| Usage(format!("there is no server `{name}`; `skillway list` shows them")))
    }

    /// The server that `name` is the skill of, or the key of.
    pub fn server(&self, name: &str) -> Option<&Server> {
        let by_skill = self.servers.iter().find(|server| server.upstream.skill_name() == name);
        by_skill.or_else(|| self.servers.iter().find(|server| server.upstream.name == name))
    }

    /// The workspace `name`. A missing or broken one is an error, so that it never falls back to the whole catalog.
    pub fn workspace(&self, name: &str) -> Result<&Workspace> {
        let slug = Workspace::new(name).name;
        if let Some((_, problem)) = self.broken.iter().find(|(broken, _)| *broken == slug) {
            bail!(Usage(format!("the workspace `{name}` cannot be used: {problem}")));
        }
        self.workspaces.iter().find(|workspace| workspace.name == slug).ok_or_else(|| {
            let untrusted = self.problems.iter().find(|problem| problem.code == trust::UNTRUSTED);
            let names = self.workspaces.iter().map(|workspace| workspace.name.as_str());
            let hint = untrusted
                .map_or_else(|| suggestion_or(name, names, "`skillway workspace list` shows them"), Problem::to_string);
            Usage(format!("there is no workspace `{name}`; {hint}")).into()
        })
    }

    /// The config of these `[servers]`, which are in no file of ours. Relative paths start from the folder of `path`.
    pub fn of_entries(servers: Object, path: &Path, environment: &Environment) -> Result<Self, Problem> {
        let text = toml::write(&serde_json::json!({"servers": servers}));
        let mut config = Self::parse(ConfigText { text: &text, path }, environment, None)?;
        // The positions refer to the generated TOML, which the user has never seen.
        config.problems.iter_mut().for_each(|problem| (problem.line, problem.column) = (None, None));
        Ok(config)
    }

    /// Parses one file. For a project's file, `history` is the user's setting, which the project cannot change.
    ///
    /// # Errors
    /// If the file as a whole has no meaning.
    pub(crate) fn parse(
        source: ConfigText,
        environment: &Environment,
        history: Option<HistorySettings>,
    ) -> Result<Self, Problem> {
        let document = parse_toml(source)?;
        let top = Table::top(source, document.as_table());
        let base = source.path.parent().unwrap_or(source.path);
        let mut config =
            Self { problems: top.unknown_keys(&TOP_KEYS), history: history.unwrap_or_default(), ..Self::default() };
        for section in ["servers", "workspaces", "agents"] {
            let place = |key: &str| EntryPlace { section, key: key.to_owned(), is_project: history.is_some() };
            config.entries.extend(top.keys_in(section).map(place));
        }
        config.source_names = top
            .keys_in("skills")
            .chain(top.keys_in("packages"))
            .map(|name| (source.path.to_owned(), name.to_owned()))
            .collect();
        match top.table("history")? {
            Some(_) if history.is_some() => {
                config.problems.push(top.fault("history", "can be set only in the user's own config; remove it here"))
            }
            Some(table) => {
                config.problems.extend(table.unknown_keys(&["enabled", "content"]));
                config.history.enabled = table.boolean("enabled")?.unwrap_or(config.history.enabled);
                config.history.content = table.boolean("content")?.unwrap_or(config.history.content);
            }
            None => {}
        }
        if let Some(table) = top.table("serve")? {
            config.problems.extend(table.unknown_keys(&SERVING_KEYS));
            config.serving = Serving::read(&table)?;
        }
        match top.table("http")? {
            Some(_) if history.is_some() => {
                config.problems.push(top.fault("http", "can be set only in the user's own config; remove it here"))
            }
            Some(table) => config.http = http::read(&table, base, environment)?,
            None => {}
        }
        let history = config.history;
        for entry in top.entries("servers") {
            let name = entry.as_ref().ok().map(|table| table.name().to_owned());
            if let Some(table) = entry.as_ref().ok().filter(|table| RulesOnly::is_in(table)) {
                let rules = RulesOnly::read(table, source.path, environment)
                    .map_err(|problem| config.problems.push(problem.skipping(table.name())));
                config.unusable.extend(name.filter(|_| !rules.as_ref().is_ok_and(|rules| !rules.is_off)));
                config.rules_only.extend(rules);
                continue;
            }
            config.login_owners.extend(entry.as_ref().ok().and_then(server::login_owner));
            config.has_entries |= !entry.as_ref().is_ok_and(|table| table.has("per_agent") && table.has("agents"));
            let server = config.entry(entry, &server::KEYS, |table, problems| {
                Ok(Server {
                    upstream: server::upstream(table, base, environment, problems)?,
                    shared: table.boolean("shared")? == Some(true),
                    agents: server::agents(table, problems)?,
                    per_agent: server_rules::per_agent(table)?,
                    wrapped_in: Vec::new(),
                    package: None,
                    file: source.path.to_owned(),
                    written: Digest::of(format!("{} {} {history:?}", table.name(), table.normalised())),
                })
            });
            config.unusable.extend(name.filter(|_| server.is_none()));
            config.servers.extend(server);
        }
        config.files.push((source.path.to_owned(), config.servers.iter().map(|server| server.written).collect()));
        for entry in top.entries("skills") {
            config.has_entries = true;
            let folder = config.entry(entry, &skills::KEYS, |table, _| {
                Ok((table.name().to_owned(), skills::read(table, source.path, environment)?))
            });
            config.folders.extend(folder);
        }
        for entry in top.entries("packages") {
            config.has_entries = true;
            let taken = |table: &Table| {
                table.fault("git", "belongs to a package that has the same name as a [skills.NAME]; rename one of them")
            };
            let package = config.entry(entry, &package::KEYS, |table, _| {
                match top.keys_in("skills").any(|name| name == table.name()) {
                    true => Err(taken(table)),
                    false => package::Package::read(table, source.path, environment),
                }
            });
            config.folders.extend(package.map(|package| (package.name.clone(), Skills::Package(Box::new(package)))));
        }
        for entry in top.entries("secrets") {
            let secret =
                entry.and_then(|table| guards::secret(&table, base)).map_err(|problem| config.problems.push(problem));
            config.secrets.extend(secret.map(|secret| (source.path.to_owned(), secret)));
        }
        for entry in top.entries("workspaces") {
            let Ok(table) = entry.map_err(|problem| config.problems.push(problem)) else { continue };
            match workspace::read(&table, &config.workspaces) {
                Ok(workspace) => config.workspaces.push(workspace),
                Err(problem) => {
                    config.problems.push(problem.clone());
                    config.broken.push((Workspace::new(table.name()).name, problem));
                }
            }
        }
        if let Some(table) = top.table("http")? {
            config.problems.extend(config.http.stray_scopes(&table, &config.workspaces));
        }
        for entry in top.entries("agents") {
            let agent = entry.and_then(|table| {
                config.problems.extend(table.unknown_keys(&["path", "project"]));
                agent(&table, base, environment)
            });
            config.agents.extend(agent.map_err(|problem| config.problems.push(problem)));
        }
        Ok(config)
    }

    /// Whether the server `name` is switched off, and has no fault.
    pub fn is_off(&self, name: &str) -> bool {
        self.unusable.iter().any(|own| is_same_name(own, name))
            && self.problems.iter().all(|problem| problem.skipped.as_deref().is_none_or(|own| !is_same_name(own, name)))
    }

    /// Reads one `[servers.*]` or `[skills.*]`, unless it is switched off or has a fault.
    fn entry<T>(
        &mut self,
        table: Result<Table, Problem>,
        keys: &[&str],
        read: impl FnOnce(&Table, &mut Vec<Problem>) -> Result<T, Problem>,
    ) -> Option<T> {
        let table = table.map_err(|problem| self.problems.push(problem)).ok()?;
        self.problems.extend(table.unknown_keys(keys));
        let entry = table
            .boolean("enabled")
            .and_then(|enabled| enabled.unwrap_or(true).then(|| read(&table, &mut self.problems)).transpose());
        entry.map_err(|problem| self.problems.push(problem.skipping(table.name()))).ok()?
    }
}

/// The TOML of one of our config files, unless it is invalid or of a later format.
fn parse_toml<'a>(source: ConfigText<'a>) -> Result<toml_edit::Document<&'a str>, Problem> {
    // The parser's own rendering quotes the line, which may hold a secret.
    let document = toml_edit::Document::parse(source.text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            let advice = match source.text.get(..offset).and_then(|before| before.lines().last()) {
                _ if source.text.trim_start().starts_with('{') => {
                    "it looks like JSON; write each server as [servers.NAME] with `command` and `args`, or `skillway import` it"
                }
                _ if source.text.get(offset..).is_some_and(|rest| rest.starts_with('\u{a0}')) => {
                    "it has a no-break space, as text copied from a web page does; type it anew"
                }
                Some(line) if line.contains('\\') => "a path with backslashes goes in single quotes",
                _ => "correct this line",
            };
            Problem::error("config-invalid", format!("this is not valid TOML: {}; {advice}", error.message()))
                .in_file(source.path).at(source.text, offset)
        })?;
    let top = Table::top(source, document.as_table());
    if let Some(version) = top.integer("version")?.filter(|version| *version > FORMAT) {
        return Err(
            top.fault("version", format!("is {version}, and this Skillway reads only {FORMAT}; upgrade Skillway"))
        );
    }
    Ok(document)
}

fn path(table: &Table, key: &str, base: &Path, environment: &Environment) -> Result<Option<PathBuf>, Problem> {
    let Some(path) = table.text(key)?.filter(|path| !path.is_empty()) else { return Ok(None) };
    let path = environment.expand_path(&path).map_err(|error| table.fault(key, format!("has no value: {error}")))?;
    Ok(Some(base.join(path).components().collect()))
}

fn agent(table: &Table, base: &Path, environment: &Environment) -> Result<Agent, Problem> {
    let user = path(table, "path", base, environment)?;
    let project = table.text("project")?.map(PathBuf::from);
    if user.is_none() && project.is_none() {
        return Err(table.fault("path", "is missing; give the folder from which the agent loads skills"));
    } else if project.as_ref().is_some_and(|folder| folder.has_root()) {
        return Err(table.fault("project", "must start from a project's folder, as \".agents/skills\" does"));
    }
    Ok(Agent { id: table.name().to_owned(), user, project, is_detected: true, also: Vec::new() })
}

/// Whether two entries would be one skill.
pub fn is_same_name(a: &str, b: &str) -> bool {
    let slug = |name: &str| skillway::format::slug(name).unwrap_or_else(|| name.to_owned());
    a == b || slug(a) == slug(b)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn an_entry_is_loaded_or_reported_and_never_costs_its_neighbour(
            key in prop::sample::select(server::KEYS.to_vec()),
            value in prop::sample::select(vec!["1", "-1", "1e400", "nan", "true", "''", "'x'", "'5m'", "[]", "[1, 'a']", "[[]]", "{}", "{a = []}", "2026-01-01"]),
        ) {
            let text = format!("[servers.good]\ncommand = 'x'\n[servers.odd]\n{key} = {value}\nCommand = 'x'\n");
            if let Ok(config) = Config::parse(ConfigText { text: &text, path: Path::new("config.toml") }, &Environment::default(), None) {
                prop_assert_eq!(&config.servers[0].upstream.name, "good");
                prop_assert!(config.servers.len() == 2 || config.problems.iter().any(|problem| problem.line.is_some()));
            } else {
                prop_assert_eq!(value, "1e400");
            }
        }
    }
}
