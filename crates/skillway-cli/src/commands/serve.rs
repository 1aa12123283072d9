//! `skillway serve`

use std::collections::HashSet;
use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use serde_json::json;
use skillway::format::Severity;
use skillway::{Catalog, Hub};
use skillway_app::assembly::HubOptions;
use skillway_app::assembly::live::Live;
use skillway_app::gateway::{self, Gateway, WithoutTokens};
use skillway_app::report::count;
use skillway_config::agent_files::Wrapped;
use skillway_config::agentskills::{self, AgentskillsOptions};
use skillway_config::tokens::{self, Tokens};
use skillway_config::{Invocation, Serving, Surface, Usage};
use tokio_util::sync::CancellationToken;

use super::list::no_skills;
use crate::exit::Exit;
use crate::{output, signals};

#[derive(clap::Args)]
pub struct Args {
    /// Folders of skills to use instead of the config
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Serve over HTTP instead of standard input and output
    #[arg(long)]
    http: bool,
    /// Serve HTTP on this address or port. An address that other machines can reach needs tokens or OAuth [default: 127.0.0.1:7433]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Let anyone who can reach the address run every tool, with no token
    #[arg(long)]
    allow_anyone_without_authentication: bool,
    /// Make a token for this run and print it, for a client that runs as another user or behind a port forwarder
    #[arg(long, conflicts_with = "allow_anyone_without_authentication")]
    print_token: bool,
    /// The log's format. With json, each line is one object, and calls and refusals are logged too
    #[arg(long, value_enum, value_name = "FORMAT", default_value_t = LogFormat::Text)]
    log_format: LogFormat,
    /// How clients connect. `streamable-http` and `sse` each serve both of those transports
    #[arg(long, value_enum, conflicts_with = "http")]
    transport: Option<Transport>,
    #[command(flatten)]
    serving: Serving,
    /// Apply this agent's own rules. Leave out other agents' servers, and the skills and servers that it has already
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    /// Load everything, report problems, and exit. The exit code is 1 if anything was skipped
    #[arg(long)]
    check: bool,
    /// With --check: print JSON
    #[arg(long, requires = "check")]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Transport {
    Stdio,
    #[value(alias = "http")]
    StreamableHttp,
    Sse,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl Args {
    pub fn is_http(&self) -> bool {
        self.http || self.listen.is_some() || self.transport.is_some_and(|transport| transport != Transport::Stdio)
    }
}

pub async fn run(invocation: &Invocation, args: Args) -> Result<Exit> {
    if args.transport == Some(Transport::Stdio) && args.is_http() {
        bail!(Usage("--listen is for HTTP; leave it out, or --transport stdio".to_owned()));
    }
    if args.log_format == LogFormat::Json && !args.check {
        output::log_json();
    }
    let invocation = &Invocation { agent: args.agent.clone(), ..invocation.clone() };
    let mut options = HubOptions {
        paths: args.paths.clone(),
        serves_http: args.is_http(),
        wrapped: Wrapped::NamedByAWorkspace,
        ..HubOptions::default()
    };
    let address = args.is_http().then(|| address(invocation, &options, &args)).transpose()?;
    let serves_others =
        address.is_some_and(|(_, has_authentication)| has_authentication) || args.allow_anyone_without_authentication;
    options.serves_others = serves_others;
    if args.check {
        let config = options.config(invocation)?;
        if args.is_http() {
            Tokens::read(&tokens::file(invocation, &config)?)?;
        }
        let catalog = options.start_with(invocation, &config)?.catalog().await;
        return check(&catalog, args.json, config.agentskills.as_ref(), args.serving.over(config.serving).surface);
    }
    let live = Arc::new(Live::start(invocation.clone(), options)?);
    let serving = args.serving.clone().over(live.loaded().config.serving.clone());
    let stop_requested = signals::stop_requested()?;
    let is_gateway = serving.surface == Some(Surface::Direct);
    let server = gateway::server(&live, serving);
    let mut http = None;
    if let Some((address, _)) = address {
        let without_tokens = match args.allow_anyone_without_authentication {
            true => WithoutTokens::Anyone,
            false => WithoutTokens::for_the_user(args.print_token)?,
        };
        let (_, listener) = http.insert((Gateway::new(live.clone(), without_tokens.clone())?, gateway::bind(address)?));
        explain_http(listener.local_addr()?, &args, serves_others, without_tokens.token());
    } else if io::stdin().is_terminal() {
        explain_stdio();
    }
    let serving = async {
        let Some((gateway, listener)) = http else {
            return tokio::select! { served = server.stdio() => served, () = stop_requested => Ok(()) };
        };
        let stopping = CancellationToken::new();
        let insisting = async {
            stop_requested.await;
            output::say("Stopping once the current requests are answered. Another signal stops at once.");
            let again = signals::stop_requested();
            stopping.cancel();
            again?.await;
            Ok(())
        };
        tokio::select! { served = gateway.serve(server, listener, stopping.cancelled()) => served, outcome = insisting => outcome }
    };
    let if_empty = no_skills(invocation, &args.paths).unwrap_or_default();
    let outcome = tokio::select! {
        outcome = serving => outcome,
        () = report(&live.hub, &if_empty, is_gateway) => Ok(()),
        () = live.follow() => Ok(()),
    };
    live.close().await;
    Ok(outcome.map(|()| Exit::Done)?)
}

/// Where to listen, and whether callers there must prove who they are.
fn address(invocation: &Invocation, options: &HubOptions, args: &Args) -> Result<(SocketAddr, bool)> {
    let config = options.config(invocation)?;
    let usual = if config.agentskills.is_some() { agentskills::ADDRESS } else { gateway::DEFAULT_ADDRESS };
    let address = gateway::resolve(args.listen.as_deref().unwrap_or(usual))?;
    let has_authentication =
        gateway::check_exposure(invocation, &config, address, args.allow_anyone_without_authentication)?;
    if has_authentication && args.allow_anyone_without_authentication {
        output::warn("this config has tokens or OAuth, so callers still need a token.");
    }
    Ok((address, has_authentication))
}

fn explain_http(address: SocketAddr, args: &Args, serves_others: bool, token: Option<&str>) {
    let url = format!("http://{address}/mcp");
    if serves_others {
        return output::say(format_args!("Skillway is listening at {url}"));
    }
    let access = match token {
        Some(token) => format!("Until it stops, clients need the header `Authorization: Bearer {token}`."),
        None => "It answers only your own programs.".to_owned(),
    };
    if args.log_format == LogFormat::Json {
        return output::say(format_args!("Skillway is listening at {url}\n{access}"));
    } else if args.transport == Some(Transport::Sse) {
        return output::say(format_args!("Skillway is listening at http://{address}/sse\n{access} Ctrl-C stops it."));
    }
    let for_claude = token.map(|token| format!(" --header \"Authorization: Bearer {token}\"")).unwrap_or_default();
    let for_codex = token.map(|_| " --bearer-token-env-var SKILLWAY_TOKEN").unwrap_or_default();
    output::say(format_args!(
        "Skillway is listening at {url}\n\
         Connect an agent:\n  \
           Claude Code  claude mcp add --transport http skillway {url}{for_claude}\n  \
           Codex        codex mcp add skillway --url {url}{for_codex}\n  \
           Others       {}\n\
         {access} Ctrl-C stops it.",
        gateway::client_config(&url, token)
    ));
}

/// Tells a person who ran `serve` in a terminal how to have an agent start it instead.
fn explain_stdio() {
    let words = std::env::args_os().skip(1).map(|word| {
        // The agent will start us in another folder.
        let is_path = word != "serve" && std::path::Path::new(&word).exists();
        std::path::absolute(&word)
            .ok()
            .filter(|_| is_path)
            .map_or(word, PathBuf::into_os_string)
            .to_string_lossy()
            .into_owned()
    });
    let command =
        std::env::current_exe().map_or_else(|_| "skillway".to_owned(), |path| path.to_string_lossy().into_owned());
    let entry = json!({"mcpServers": {"skillway": {"command": command, "args": words.collect::<Vec<_>>()}}});
    output::say(format_args!(
        "Skillway is waiting for an MCP client on standard input. Have your agent start it:\n  {entry}\nOr use --http. Ctrl-C stops it."
    ));
}

fn summary(catalog: &Catalog) -> String {
    let servers = catalog.entries().iter().filter(|entry| entry.server().is_some()).count();
    let skills = count(catalog.entries().len(), "skill");
    if servers == 0 { skills } else { format!("{skills}, with {}", count(servers, "MCP server")) }
}

/// Logs what is served, and each problem when it first appears. It never returns.
async fn report(hub: &Hub, if_empty: &str, is_gateway: bool) {
    let mut catalog = hub.catalog().await;
    output::problems(catalog.problems());
    output::say(if catalog.entries().is_empty() {
        if_empty.to_owned()
    } else {
        format!("Serving {}.", summary(&catalog))
    });
    let folders = catalog.entries().iter().filter(|entry| entry.server().is_none() && entry.publication().is_none());
    if let Some(left_out) = Some(folders.count()).filter(|left_out| is_gateway && *left_out > 0) {
        output::note(format_args!(
            "the surface `direct` offers only servers, and leaves out {}.",
            count(left_out, "skill")
        ));
    }
    loop {
        let known: HashSet<String> = catalog.problems().iter().map(ToString::to_string).collect();
        catalog = hub.catalog_after(&catalog).await;
        output::problems(catalog.problems().iter().filter(|problem| !known.contains(&problem.to_string())));
    }
}

fn check(
    catalog: &Catalog,
    as_json: bool,
    agentskills: Option<&AgentskillsOptions>,
    surface: Option<Surface>,
) -> Result<Exit> {
    let is_ready = catalog.problems().iter().all(|problem| problem.severity != Severity::Error);
    if let Some(agentskills) = agentskills {
        output::problems(catalog.problems());
        output::json(&agentskills.report(catalog, surface, is_ready))?;
    } else if as_json {
        output::json(&json!({"skills": catalog.entries().len(), "problems": catalog.problems()}))?;
    } else {
        output::problems(catalog.problems());
        output::line(format_args!(
            "Would serve {}; {}.",
            summary(catalog),
            count(catalog.problems().len(), "problem")
        ))?;
    }
    Ok(if is_ready { Exit::Done } else { Exit::Failed })
}
