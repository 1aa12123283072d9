//! `config.toml`: which skills and servers there are. One bad entry costs only itself.

mod table;

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use skillway::format::{Problem, decode};
use skillway::{Environment, Launch, UpstreamConfig};

use crate::exit::Usage;
use table::{Source, Table};

/// The version of the file's format, which a file may state as `version`.
const FORMAT: i64 = 1;
/// Bytes of a config file.
const MAX_BYTES: u64 = 4 * 1024 * 1024;

const TOP_KEYS: [&str; 4] = ["version", "skills", "servers", "workspaces"];
const SKILLS_KEYS: [&str; 6] = ["path", "enabled", "git", "rev", "subdir", "url"];
const SERVER_KEYS: [&str; 19] = [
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
];

#[derive(Default)]
pub struct Config {
    pub folders: Vec<(String, PathBuf)>,
    pub servers: Vec<UpstreamConfig>,
    pub problems: Vec<Problem>,
    /// Whether it names any source or server, even one that is broken or switched off.
    pub has_entries: bool,
}

impl Config {
    /// # Errors
    /// If the file as a whole has no meaning.
    pub fn read(path: &Path, environment: &Environment) -> Result<Self> {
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
        parsed.map_err(|problem| Usage(problem.in_file(path).to_string()).into())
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
        for entry in top.entries("servers") {
            let server = config.entry(entry, &SERVER_KEYS, |table, problems| server(table, &base, problems));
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

fn server(table: &Table, base: &Path, problems: &mut Vec<Problem>) -> Result<UpstreamConfig, Problem> {
    if table.has("url") {
        return Err(table.unsupported("url", "only servers with a `command` are"));
    }
    if table.boolean("shared")? == Some(true) {
        problems.push(table.unsupported("shared", "each Skillway runs its own copy"));
    }
    let command = table.text("command")?.filter(|command| !command.trim().is_empty());
    let command =
        command.ok_or_else(|| table.fault("command", "is missing; give the program that starts the server"))?;
    let mut launch = Launch::new(command, table.list("args")?.unwrap_or_default());
    launch.env = table.map("env")?;
    launch.env_file = table.text("env_file")?;
    launch.pass_env = table.patterns("pass_env")?.unwrap_or_default();
    launch.cwd = table.text("cwd")?;
    launch.base = base.to_owned();

    let mut server = UpstreamConfig::new(table.name(), launch);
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
                prop_assert_eq!(&config.servers[0].name, "good");
                prop_assert!(config.servers.len() == 2 || config.problems.iter().any(|problem| problem.line.is_some()));
            } else {
                prop_assert_eq!(value, "1e400");
            }
        }
    }
}
