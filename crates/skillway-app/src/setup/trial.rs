//! Starting each server once, as its agent would, to learn its tools and its memory.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use futures::StreamExt;
use skillway::internal::shorten;
use skillway::{Cause, Error, ServerLog, Upstream, UpstreamConfig};
use skillway_config::Invocation;
use skillway_config::agent_files::as_direct_server;
use skillway_config::clients::{Client, Found};
use skillway_config::edit::Editor;

use super::decision::{self, Decision, Decisions};
use super::{Options, Part, Tried, Via, footprint};
use crate::report::{Reporter, count};

/// Servers that are started at once. Each can take 200 MB and seconds of CPU.
const AT_ONCE: usize = 6;

/// Why a server cannot be started from here, though it may well work in its agent.
pub(super) fn why_untried(found: &Found, client: Client, invocation: &Invocation) -> Option<String> {
    let unset = found.stand_ins.iter().find(|(name, _)| invocation.environment.get(name).is_none());
    let lacks_input = unset.filter(|_| client == Client::VsCode).map(|(name, written)| {
        format!("it takes a value from {written}; set the variable {name} to it, and run setup again")
    });
    found.loss.as_ref().map(|loss| format!("it {loss}")).or(lacks_input)
}

/// Tries each server whose way is still open. One that fails is left as it is.
pub(super) async fn run(
    parts: &[Part],
    editors: &[Editor; 2],
    invocation: &Invocation,
    options: &Options,
    reporter: &dyn Reporter,
) -> Decisions {
    // A server that several agents have is started once.
    let mut servers: HashMap<String, UpstreamConfig> = HashMap::new();
    let mut tried = Vec::new();
    let mut decisions = Decisions::new();
    for (at, part, server) in decision::servers(parts) {
        let client = part.section.client;
        let base = editors[part.scope()].path();
        if server.is_settled || why_untried(&server.found, client, invocation).is_some() {
            continue;
        }
        match as_direct_server(&server.found, client, base, invocation) {
            Ok(mut config) => {
                config.log = None;
                let meaning = config.endpoint.meaning(&invocation.environment, true).map(|digest| digest.hex());
                let key =
                    format!("{meaning:?} {base:?} {:?}", skillway_config::merge::identity_of(&server.found.own_fields));
                servers.entry(key.clone()).or_insert(config);
                tried.push((at, &part.section.location.path, server, key));
            }
            Err(problem) => decisions.push((
                at,
                Decision::Settle(server.as_written(), format!("its entry has a fault: {}", problem.message)),
            )),
        }
    }

    let mut outcomes = try_all(&servers, invocation, reporter).await;
    for (at, file, server, key) in tried {
        let needs_login = match &outcomes[&key] {
            Ok(tried) => tried.may_ask_for_login,
            Err(error) => matches!(error, Error::LoginNeeded { .. }),
        };
        if needs_login
            && matches!(options.via, Via::Mcp | Via::Skills)
            && !options.dry_run
            && log_in(file, &server.found.name, reporter)
        {
            outcomes.insert(key.clone(), try_one(&servers[&key], invocation).await);
        }
        let decision = match &outcomes[&key] {
            Ok(tried) => Decision::Tried(tried.clone()),
            Err(error) => Decision::Settle(server.as_written(), why_failed(error, file, &server.found, options.via)),
        };
        decisions.push((at, decision));
    }
    decisions
}

async fn try_all(
    servers: &HashMap<String, UpstreamConfig>,
    invocation: &Invocation,
    reporter: &dyn Reporter,
) -> HashMap<String, Result<Tried, Error>> {
    if !servers.is_empty() {
        reporter.progress(&format!("Starting {} to list the tools…", count(servers.len(), "server")));
    }
    let attempts: Vec<_> = servers.iter().map(async |(key, config)| (key, try_one(config, invocation).await)).collect();
    let mut attempts = futures::stream::iter(attempts).buffer_unordered(AT_ONCE);
    let mut outcomes = HashMap::new();
    while let Some((key, outcome)) = attempts.next().await {
        let said =
            outcome.as_ref().map_or_else(|_| "failed".to_owned(), |tried| count(tried.overview.tools.len(), "tool"));
        reporter.progress(&format!("  [{}/{}] {}: {said}", outcomes.len() + 1, servers.len(), servers[key].name));
        outcomes.insert(key.clone(), outcome);
    }
    outcomes
}

async fn try_one(config: &UpstreamConfig, invocation: &Invocation) -> Result<Tried, Error> {
    let upstream = Upstream::new(config.clone(), invocation.environment.clone());
    let mut footprint = None;
    let overview = upstream.examine(|process| footprint = footprint::of_group(process)).await;
    skillway::Source::close(&upstream).await;
    Ok(Tried { overview: overview?, footprint, may_ask_for_login: upstream.may_ask_for_login().await })
}

/// A login reads standard input for as long as it lives, so it gets a process of its own.
fn log_in(file: &Path, server: &str, reporter: &dyn Reporter) -> bool {
    let login = |program| {
        let mut command = std::process::Command::new(program);
        command.arg("--config").arg(file).args(["login", "--", server]).stdout(std::io::stderr()).status()
    };
    reporter.agrees(&[], &format!("`{server}` needs a login. Log in now?"))
        && std::env::current_exe().and_then(login).is_ok_and(|status| status.success())
}

pub(super) fn login_advice(file: &Path, found: &Found) -> String {
    format!("it needs a login; run `skillway --config {file:?} login {:?}`, and then setup again", found.name)
}

fn why_failed(error: &Error, file: &Path, found: &Found, via: Via) -> String {
    let reason = match error {
        Error::LoginNeeded { .. } if matches!(via, Via::Auto | Via::Wrap) => {
            "it is a remote server, and the agent has its login".to_owned()
        }
        Error::LoginNeeded { .. } => login_advice(file, found),
        // A log may be a whole traceback, of which the last line says most.
        Error::Start { cause: Cause { reason, log: ServerLog::Text(log), .. }, .. } if !log.is_empty() => {
            let last_line = shorten(log.lines().last().unwrap_or_default(), 200);
            format!(
                "it did not start: {reason}. Its log: … {last_line}\n`skillway --config {file:?} doctor` shows more."
            )
        }
        Error::Start { cause, .. } => format!("it did not start: {cause}"),
        error => error.to_string(),
    };
    found.notes.iter().fold(reason, |reason, note| format!("{reason}\nIt {note}."))
}
