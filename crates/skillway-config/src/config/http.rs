//! `[http]`: who may reach the HTTP server, and how much they may ask of it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::Url;
use skillway::format::Problem;
use skillway::limits::{MAX_MESSAGE_BYTES, MAX_SESSIONS, MAX_SESSIONS_PER_CALLER};
use skillway::{Environment, Workspace};

use super::table::Table;

const KEYS: [&str; 14] = [
    "url",
    "allowed_hosts",
    "allowed_origins",
    "tokens_file",
    "oauth",
    "max_connections",
    "max_requests",
    "max_requests_per_caller",
    "max_sessions",
    "max_sessions_per_caller",
    "requests_per_second",
    "max_body_bytes",
    "read_timeout",
    "drain_timeout",
];
const OAUTH_KEYS: [&str; 4] = ["issuer", "jwks_url", "audience", "scopes"];

#[derive(Clone)]
pub struct Http {
    pub reach: Reach,
    pub tokens_file: Option<PathBuf>,
    pub oauth: Option<OAuth>,
    pub max_connections: usize,
    pub max_requests: usize,
    pub max_requests_per_caller: usize,
    pub requests_per_second: usize,
    pub max_body_bytes: usize,
    /// For a request's head, for its body, and for a client that does not read its answer.
    pub read_timeout: Duration,
    pub drain_timeout: Duration,
}

/// The settings that are fixed when the server starts, and that a reload does not change.
#[derive(Clone, PartialEq)]
pub struct Reach {
    /// Where clients reach it, without a slash at the end.
    pub url: Option<String>,
    /// The allowed hosts, including that of `url`.
    pub hosts: Vec<String>,
    pub origins: Vec<String>,
    /// The limit for all callers together, and the limit for each.
    pub max_sessions: [usize; 2],
}

#[derive(Clone, PartialEq)]
pub struct OAuth {
    pub issuer: String,
    pub jwks_url: Option<Url>,
    /// In place of the server's own URLs.
    pub audience: Option<Vec<String>>,
    pub scopes: Vec<OAuthScope>,
}

#[derive(Clone, PartialEq)]
pub struct OAuthScope {
    pub name: String,
    /// What a token calls it.
    pub claim: String,
    /// `*` is all.
    pub workspaces: Vec<String>,
    pub read_only: bool,
}

impl Default for Http {
    fn default() -> Self {
        Self {
            reach: Reach {
                url: None,
                hosts: Vec::new(),
                origins: Vec::new(),
                max_sessions: [MAX_SESSIONS, MAX_SESSIONS_PER_CALLER],
            },
            tokens_file: None,
            oauth: None,
            max_connections: 4096,
            max_requests: 1024,
            max_requests_per_caller: 128,
            requests_per_second: 100,
            max_body_bytes: MAX_MESSAGE_BYTES,
            read_timeout: Duration::from_secs(20),
            drain_timeout: Duration::from_secs(30),
        }
    }
}

impl Http {
    /// The scopes that name none of `workspaces`. `table` is what it was read from.
    pub(super) fn stray_scopes(&self, table: &Table, workspaces: &[Workspace]) -> Vec<Problem> {
        let is_stray =
            |name: &&String| *name != "*" && workspaces.iter().all(|own| own.name != Workspace::new(name).name);
        let strays = self.oauth.iter().flat_map(|oauth| &oauth.scopes).filter_map(|scope| {
            let name = &scope.name;
            let stray = scope.workspaces.iter().find(is_stray)?;
            let complaint =
                format!("gives the scope `{name}` the workspace `{stray}`, which this file lacks; correct the name");
            Some(table.about(Problem::warning, "config-workspace-unknown", "oauth", complaint))
        });
        strays.collect()
    }
}

/// Whether nobody on the way can read or change what goes to `url`.
pub fn is_private(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    url.scheme() == "https" || host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

fn url(table: &Table, key: &str) -> Result<Option<Url>, Problem> {
    let is_plain =
        |url: &Url| ["http", "https"].contains(&url.scheme()) && url.username().is_empty() && url.fragment().is_none();
    let parse = |text: String| Url::parse(text.trim()).ok().filter(is_plain);
    let fault = || table.fault(key, "must be a URL such as \"https://tools.example.com\"");
    table.text(key)?.map(|text| parse(text).ok_or_else(fault)).transpose()
}

fn oauth(table: &Table) -> Result<OAuth, Problem> {
    table.strictly(&OAUTH_KEYS)?;
    for key in ["issuer", "jwks_url"] {
        if url(table, key)?.is_some_and(|url| !is_private(&url)) {
            return Err(table.fault(key, "must begin with https://, or anyone on the way could supply the keys"));
        }
    }
    let mut scopes = Vec::new();
    for scope in table.entries("scopes") {
        let scope = scope?;
        scope.strictly(&["workspaces", "read_only", "claim"])?;
        if !scope.name().bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte)) {
            return Err(scope.fault("workspaces", "is under a name that no OAuth scope can have"));
        }
        let workspaces = scope
            .patterns("workspaces")?
            .ok_or_else(|| scope.fault("workspaces", "is missing; name some, or \"*\" for all"))?;
        if workspaces.iter().any(|name| name != "*" && name.contains(['*', '?'])) {
            return Err(scope.fault("workspaces", "must hold whole names, or \"*\" for all"));
        }
        scopes.push(OAuthScope {
            name: scope.name().to_owned(),
            claim: scope.text("claim")?.filter(|claim| !claim.is_empty()).unwrap_or_else(|| scope.name().to_owned()),
            workspaces,
            read_only: scope.boolean("read_only")? == Some(true),
        });
    }
    if scopes.is_empty() {
        return Err(table.fault("scopes", "is missing, so nobody would get in; write scopes.NAME.workspaces = [\"…\"]"));
    }
    let issuer =
        table.text("issuer")?.ok_or_else(|| table.fault("issuer", "is missing; give the `iss` of the tokens"))?;
    Ok(OAuth {
        issuer: issuer.trim().to_owned(),
        jwks_url: url(table, "jwks_url")?,
        audience: table.patterns("audience")?,
        scopes,
    })
}

/// A fault here fails the whole config, since serving without the intended authentication would be worse.
pub(super) fn read(table: &Table, base: &Path, environment: &Environment) -> Result<Http, Problem> {
    table.strictly(&KEYS)?;
    let mut http = Http::default();
    let public = url(table, "url")?;
    if public.as_ref().is_some_and(|url| url.path() != "/" || url.query().is_some()) {
        return Err(table.fault("url", "must be the site alone, without /mcp or another path"));
    }
    let reach = &mut http.reach;
    reach.hosts = table.patterns("allowed_hosts")?.unwrap_or_default();
    if reach.hosts.iter().any(|host| host.contains(['/', '*'])) {
        return Err(table.fault("allowed_hosts", "must hold whole names, such as \"tools.example.com\""));
    }
    reach.hosts.extend(public.as_ref().and_then(Url::host_str).map(str::to_owned));
    reach.url = public.map(|url| url.origin().ascii_serialization());
    reach.origins = table.patterns("allowed_origins")?.unwrap_or_default();
    if reach.origins.iter().any(|origin| !origin.contains("://") || origin.contains('*')) {
        return Err(table.fault("allowed_origins", "must hold whole origins, such as \"https://app.example.com\""));
    }
    http.tokens_file = super::path(table, "tokens_file", base, environment)?;
    http.oauth = table.table("oauth")?.map(|table| oauth(&table)).transpose()?;
    if http.oauth.is_some() && reach.url.is_none() {
        return Err(table.fault("url", "is missing; OAuth needs the address that clients use"));
    }
    let [in_all, per_caller] = &mut reach.max_sessions;
    for (key, limit) in [
        ("max_connections", &mut http.max_connections),
        ("max_requests", &mut http.max_requests),
        ("max_requests_per_caller", &mut http.max_requests_per_caller),
        ("max_sessions", in_all),
        ("max_sessions_per_caller", per_caller),
        ("requests_per_second", &mut http.requests_per_second),
        ("max_body_bytes", &mut http.max_body_bytes),
    ] {
        *limit = table.limit(key)?.unwrap_or(*limit);
    }
    if http.max_body_bytes > MAX_MESSAGE_BYTES {
        return Err(
            table.fault("max_body_bytes", format_args!("must be at most {MAX_MESSAGE_BYTES}, the limit of a message"))
        );
    }
    for (key, time) in [("read_timeout", &mut http.read_timeout), ("drain_timeout", &mut http.drain_timeout)] {
        *time = table.duration(key)?.unwrap_or(*time);
        if time.is_zero() || time.as_secs() > 86_400 {
            return Err(table.fault(key, "must be more than zero, and at most a day"));
        }
    }
    Ok(http)
}
