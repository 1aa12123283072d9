//! `[servers.NAME]`

use std::path::{Path, PathBuf};

use skillway::format::Problem;
use skillway::{Endpoint, Environment, Launch, Remote, Transport, UpstreamConfig};

use super::guards::Guards;
use super::server_rules::Limits;
use super::table::Table;

const OAUTH_KEYS: [&str; 8] = [
    "client_id",
    "client_secret",
    "client_metadata_url",
    "scopes",
    "callback_port",
    "redirect_uri",
    "issuer",
    "private_network",
];
pub(super) const KEYS: [&str; 29] = [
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
    "per_caller",
    "max_callers",
    "max_calls",
    "agents",
    "per_agent",
    "trust_skills",
    "lock_tools",
    "sandbox",
    "secrets",
    "url",
    "headers",
    "transport",
    "oauth",
];

/// The keys that say how to reach a server.
pub const ENDPOINT_KEYS: [&str; 10] =
    ["command", "args", "env", "env_file", "pass_env", "cwd", "url", "headers", "transport", "oauth"];

/// An entry with no command or address. It applies to the wrapped server or the package's server of its name.
#[derive(Clone)]
pub struct RulesOnly {
    pub name: String,
    pub is_off: bool,
    pub problem_if_unused: Problem,
    pub(super) file: PathBuf,
    pub(super) limits: Limits,
    pub(super) guards: Guards,
    /// Its other keys, on a server with no command.
    pub(super) settings: UpstreamConfig,
}

impl RulesOnly {
    /// Whether `table` is such an entry. One with a misspelt `command` is not.
    pub(super) fn is_in(table: &Table) -> bool {
        KEYS.iter().any(|key| table.has(key))
            && !ENDPOINT_KEYS.iter().any(|key| table.has(key))
            && table.unknown_keys(&KEYS).is_empty()
    }

    pub(super) fn read(table: &Table, file: &Path, environment: &Environment) -> Result<Self, Problem> {
        let mut problem_if_unused = table.about(Problem::warning, "config-invalid", "command", "is missing");
        problem_if_unused.message = format!(
            "no agent wraps a server named `{}`, so its rules apply to nothing; correct the name, delete the entry, or give it a `command` or a `url`",
            table.name()
        );
        Ok(Self {
            name: table.name().to_owned(),
            is_off: table.boolean("enabled")? == Some(false),
            problem_if_unused,
            file: file.to_owned(),
            limits: Limits::read(table)?,
            guards: Guards::read(table, file.parent().unwrap_or(file), environment)?,
            settings: with_settings(table, Launch::default().into())?,
        })
    }

    pub(super) fn apply_to(&self, server: &mut UpstreamConfig) {
        self.limits.apply_to(server);
        server.description = self.settings.description.clone().or(server.description.take());
        server.trust_skills |= self.settings.trust_skills;
        server.per_caller |= self.settings.per_caller;
        server.max_calls = server.max_calls.min(self.settings.max_calls);
    }
}

fn launch(table: &Table, base: &Path) -> Result<Launch, Problem> {
    let command = table.text("command")?.filter(|command| !command.trim().is_empty());
    let complaint = if ENDPOINT_KEYS.iter().any(|key| table.has(key)) || table.unknown_keys(&KEYS).is_empty() {
        "is missing; give the program that starts the server, or a `url`"
    } else {
        "is missing, or a rule is misspelt; correct the unknown key, since a wrapped server of this name refuses every call until then"
    };
    let command = command.ok_or_else(|| table.fault("command", complaint))?;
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
        remote.redirect_uri = oauth.text("redirect_uri")?;
        remote.issuer = oauth.text("issuer")?;
        remote.scopes = oauth.patterns("scopes")?.unwrap_or_default();
        remote.private_network = oauth.boolean("private_network")? == Some(true);
        let port = oauth.integer("callback_port")?.map(u16::try_from).transpose();
        remote.callback_port = port.map_err(|_| oauth.fault("callback_port", "must be a port, up to 65535"))?;
    }
    Ok(remote)
}

pub(super) fn upstream(
    table: &Table,
    base: &Path,
    environment: &Environment,
    problems: &mut Vec<Problem>,
) -> Result<UpstreamConfig, Problem> {
    let (endpoint, foreign): (Endpoint, &[&str]) = match table.text("url")? {
        Some(url) => (
            remote(table, url, problems)?.into(),
            &["command", "args", "env", "env_file", "pass_env", "cwd", "secrets"],
        ),
        None => (launch(table, base)?.into(), &["headers", "transport", "oauth"]),
    };
    if let Some(key) = foreign.iter().find(|key| table.has(key)) {
        let kind = if table.has("url") { "url" } else { "command" };
        return Err(table.fault(key, format!("does not go with `{kind}`; remove one of them")));
    }
    let guards = Guards::read(table, base, environment)?;
    if table.has("url") && matches!(guards.sandbox, Some(Some(_))) {
        return Err(
            table.fault("sandbox", "confines a program, and this server is reached by its `url`; remove one of them")
        );
    }
    let mut server = with_settings(table, endpoint)?;
    guards.apply_to(&mut server, true);
    Ok(server)
}

fn with_settings(table: &Table, endpoint: Endpoint) -> Result<UpstreamConfig, Problem> {
    let mut server = UpstreamConfig::new(table.name(), endpoint);
    server.description = table.text("description")?;
    server.trust_skills = table.boolean("trust_skills")? == Some(true);
    Limits::read(table)?.apply_to(&mut server);
    server.per_caller = table.boolean("per_caller")? == Some(true);
    if server.per_caller && table.boolean("shared")? == Some(true) {
        return Err(table.fault("per_caller", "does not go with `shared`; remove one of them"));
    }
    server.max_callers = table.limit("max_callers")?.unwrap_or(server.max_callers);
    server.max_calls = table.limit("max_calls")?.unwrap_or(server.max_calls);
    Ok(server)
}

/// The agents that the server is for, if it is not for all.
pub(super) fn agents(table: &Table, problems: &mut Vec<Problem>) -> Result<Option<Vec<String>>, Problem> {
    let ids = table.patterns("agents")?;
    for (id, meant) in ids.iter().flatten().filter_map(|id| Some((id, crate::agents::meant_by(id)?))) {
        let complaint = format_args!("names `{id}`, which is not an agent that setup knows; did you mean `{meant}`?");
        problems.push(table.about(Problem::warning, "config-agent-unknown", "agents", complaint));
    }
    Ok(ids)
}

/// The name and the `url` of an entry that has one, unless a header takes the place of a login.
pub(super) fn login_owner(table: &Table) -> Option<(String, String)> {
    let has_header =
        table.map("headers").is_ok_and(|all| all.keys().any(|name| name.eq_ignore_ascii_case("authorization")));
    Some((table.name().to_owned(), table.text("url").ok()?.filter(|_| !has_header)?))
}
