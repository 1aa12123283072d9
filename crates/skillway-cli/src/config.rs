//! `config.toml`: which skills and servers there are. One bad entry costs only itself.

mod table;

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use skillway::format::{Digest, Problem, decode};
use skillway::{Endpoint, Environment, Launch, Remote, Transport, UpstreamConfig};

use crate::exit::Usage;
use crate::history;
use crate::places::Places;
use table::{Source, Table};

/// The version of the file's format, which a file may state as `version`.
const FORMAT: i64 = 1;
/// Bytes of a config file.
const MAX_BYTES: u64 = 4 * 1024 * 1024;

const OAUTH_KEYS: [&str; 5] = ["client_id", "client_secret", "client_metadata_url", "scopes", "callback_port"];
const TOP_KEYS: [&str; 5] = ["version", "history", "skills", "servers", "workspaces"];
const SKILLS_KEYS: [&str; 6] = ["path", "enabled", "git", "rev", "subdir", "url"];
const SERVER_KEYS: [&str; 20] = [
    "command",
    "args",
    "env",
    "env_file",
    "pass_env",
    "cwd",
    "description",
    "enabled",
    "allow",
    "deny",
    "pin",
    "confirm",
    "start_timeout",
    "call_timeout",
    "idle_timeout",
    "shared",
    "url",
    "headers",
    "transport",
    "oauth",
];

#[derive(Default)]
pub struct Config {
    pub folders: Vec<(String, PathBuf)>,
    pub servers: Vec<Server>,
    pub history: history::Settings,
    pub problems: Vec<Problem>,
    /// Whether it names any source or server, even one that is broken or switched off.
    pub has_entries: bool,
}

pub struct Server {
    pub upstream: UpstreamConfig,
    /// Whether `serve` too uses the daemon's copy.
    pub shared: bool,
    /// A hash of all that the config says about it, comments and layout aside.
    pub written: Digest,
}

impl Config {
    /// The server that `name` is the skill of, or the key of.
    pub fn server(&self, name: &str) -> Option<&Server> {
        let by_skill = self.servers.iter().find(|server| server.upstream.skill_name() == name);
        by_skill.or_else(|| self.servers.iter().find(|server| server.upstream.name == name))
    }

    /// Its servers keep their files in `places`.
    ///
    /// # Errors
    /// If the file as a whole has no meaning.
    pub fn read(path: &Path, environment: &Environment, places: Option<&Places>) -> Result<Self> {
        let mut bytes = Vec::new();
        if let Err(error) = std::fs::File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        {
            bail!(Usage(format!("cannot read the config {}: {error}", path.display())));
        }
        if bytes.len() as u64 > MAX_BYTES {
            bail!(Usage(format!(
                "the config {} is larger than the limit of {MAX_BYTES} bytes; is it the right file?",
                path.display()
            )));
        }
        let parsed = decode(&bytes).and_then(|text| Self::parse(Source { text: &text, path }, environment));
        let mut config = parsed.map_err(|problem| Usage(problem.in_file(path).to_string()))?;
        for (server, places) in
            config.servers.iter_mut().map(|server| &mut server.upstream).zip(places.into_iter().cycle())
        {
            server.cache = Some(places.cache.join("servers"));
            server.tokens = Some(places.state.join("logins"));
            server.log = Some(places.state.join("logs").join(format!("{}.log", server.skill_name())));
        }
        Ok(config)
    }

    fn parse(source: Source, environment: &Environment) -> Result<Self, Problem> {
        // The parser's own rendering quotes the line, which may hold a secret.
        let document = toml_edit::Document::parse(source.text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            let advice = match source.text.get(..offset).and_then(|before| before.lines().last()) {
                _ if source.text.trim_start().starts_with('{') => {
                    "it looks like JSON; write each server as [servers.NAME] with `command` and `args`"
                }
                _ if source.text.get(offset..).is_some_and(|rest| rest.starts_with('\u{a0}')) => {
                    "it has a no-break space, as text copied from a web page does; type it anew"
                }
                Some(line) if line.contains('\\') => "a path with backslashes goes in single quotes",
                _ => "correct this line",
            };
            Problem::error("config-invalid", format!("this is not valid TOML: {}; {advice}", error.message()))
                .at(source.text, offset)
        })?;
        let top = Table::top(source, document.as_table());
        if let Some(version) = top.integer("version")?.filter(|version| *version > FORMAT) {
            return Err(
                top.fault("version", format!("is {version}, and this Skillway reads only {FORMAT}; upgrade Skillway"))
            );
        }

        let base =
            std::path::absolute(source.path).ok().and_then(|file| Some(file.parent()?.to_owned())).unwrap_or_default();
        let mut config = Self { problems: top.unknown_keys(&TOP_KEYS), ..Self::default() };
        if let Some(table) = top.table("history")? {
            config.problems.extend(table.unknown_keys(&["enabled", "content"]));
            config.history.enabled = table.boolean("enabled")?.unwrap_or(config.history.enabled);
            config.history.content = table.boolean("content")?.unwrap_or(config.history.content);
        }
        let history = config.history;
        for entry in top.entries("servers") {
            let server = config.entry(entry, &SERVER_KEYS, |table, problems| {
                let written = Digest::of(format!("{} {} {history:?}", table.name(), table.normalised()));
                Ok(Server {
                    upstream: server(table, &base, problems)?,
                    shared: table.boolean("shared")? == Some(true),
                    written,
                })
            });
            config.servers.extend(server);
        }
        for entry in top.entries("skills") {
            let folder = config.entry(entry, &SKILLS_KEYS, |table, _| folder(table, &base, environment));
            config.folders.extend(folder);
        }
        if top.has("workspaces") {
            config.problems.push(top.unsupported("workspaces", "they are ignored"));
        }
        Ok(config)
    }

    /// Reads one `[servers.*]` or `[skills.*]`, unless it is switched off or has a fault.
    fn entry<T>(
        &mut self,
        table: Result<Table, Problem>,
        keys: &[&str],
        read: impl FnOnce(&Table, &mut Vec<Problem>) -> Result<T, Problem>,
    ) -> Option<T> {
        self.has_entries = true;
        let table = table.map_err(|problem| self.problems.push(problem)).ok()?;
        self.problems.extend(table.unknown_keys(keys));
        let entry = table
            .boolean("enabled")
            .and_then(|enabled| enabled.unwrap_or(true).then(|| read(&table, &mut self.problems)).transpose());
        entry.map_err(|problem| self.problems.push(problem.skipping(table.name()))).ok()?
    }
}

fn folder(table: &Table, base: &Path, environment: &Environment) -> Result<(String, PathBuf), Problem> {
    if let Some(key) = ["git", "url"].into_iter().find(|key| table.has(key)) {
        return Err(table.unsupported(key, "give a `path` to a copy"));
    }
    let path = table
        .text("path")?
        .filter(|path| !path.is_empty())
        .ok_or_else(|| table.fault("path", "is missing; give the folder that holds the skills"))?;
    let path = environment.expand_path(&path).map_err(|error| table.fault("path", format!("has no value: {error}")))?;
    Ok((table.name().to_owned(), base.join(path).components().collect()))
}

fn launch(table: &Table, base: &Path) -> Result<Launch, Problem> {
    let command = table.text("command")?.filter(|command| !command.trim().is_empty());
    let command = command
        .ok_or_else(|| table.fault("command", "is missing; give the program that starts the server, or a `url`"))?;
    let mut launch = Launch::new(command, table.list("args")?.unwrap_or_default());
    launch.env = table.map("env")?;
    launch.env_file = table.text("env_file")?;
    launch.pass_env = table.patterns("pass_env")?.unwrap_or_default();
    launch.cwd = table.text("cwd")?;
    launch.base = base.to_owned();
    Ok(launch)
}

fn remote(table: &Table, url: String, problems: &mut Vec<Problem>) -> Result<Remote, Problem> {
    let mut remote = Remote::new(url);
    remote.headers = table.map("headers")?;
    remote.transport = match table.text("transport")?.map(|name| name.to_lowercase()).as_deref() {
        None => None,
        Some("http") => Some(Transport::Http),
        Some("sse") => Some(Transport::Sse),
        Some(_) => return Err(table.fault("transport", "must be \"http\" or \"sse\", or be left out to try both")),
    };
    if let Some(oauth) = table.table("oauth")? {
        problems.extend(oauth.unknown_keys(&OAUTH_KEYS));
        remote.client_id = oauth.text("client_id")?;
        remote.client_secret = oauth.text("client_secret")?;
        remote.client_metadata_url = oauth.text("client_metadata_url")?;
        remote.scopes = oauth.patterns("scopes")?.unwrap_or_default();
        let port = oauth.integer("callback_port")?.map(u16::try_from).transpose();
        remote.callback_port = port.map_err(|_| oauth.fault("callback_port", "must be a port, up to 65535"))?;
    }
    Ok(remote)
}

fn server(table: &Table, base: &Path, problems: &mut Vec<Problem>) -> Result<UpstreamConfig, Problem> {
    let (endpoint, foreign): (Endpoint, &[&str]) = match table.text("url")? {
        Some(url) => (remote(table, url, problems)?.into(), &["command", "args", "env", "env_file", "pass_env", "cwd"]),
        None => (launch(table, base)?.into(), &["headers", "transport", "oauth"]),
    };
    if let Some(key) = foreign.iter().find(|key| table.has(key)) {
        let kind = if table.has("url") { "url" } else { "command" };
        return Err(table.fault(key, format!("does not go with `{kind}`; remove one of them")));
    }
    let mut server = UpstreamConfig::new(table.name(), endpoint);
    server.description = table.text("description")?;
    server.policy.allow = table.patterns("allow")?;
    server.policy.deny = table.patterns("deny")?.unwrap_or_default();
    server.policy.pin = table.patterns("pin")?.unwrap_or_default();
    server.policy.confirm = table.patterns("confirm")?.unwrap_or_default();
    server.idle_timeout = table.duration("idle_timeout")?.unwrap_or(server.idle_timeout);
    for (key, timeout) in
        [("start_timeout", &mut server.start_timeout), ("call_timeout", &mut server.policy.call_timeout)]
    {
        *timeout = table.duration(key)?.unwrap_or(*timeout);
        if timeout.is_zero() {
            return Err(table.fault(key, "is zero, which leaves no time at all; give a time such as \"10m\""));
        }
    }
    Ok(server)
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
            key in prop::sample::select(SERVER_KEYS.to_vec()),
            value in prop::sample::select(vec!["1", "-1", "1e400", "nan", "true", "''", "'x'", "'5m'", "[]", "[1, 'a']", "[[]]", "{}", "{a = []}", "2026-01-01"]),
        ) {
            let text = format!("[servers.good]\ncommand = 'x'\n[servers.odd]\n{key} = {value}\nCommand = 'x'\n");
            if let Ok(config) = Config::parse(Source { text: &text, path: Path::new("config.toml") }, &Environment::default()) {
                prop_assert_eq!(&config.servers[0].upstream.name, "good");
                prop_assert!(config.servers.len() == 2 || config.problems.iter().any(|problem| problem.line.is_some()));
            } else {
                prop_assert_eq!(value, "1e400");
            }
        }
    }
}
