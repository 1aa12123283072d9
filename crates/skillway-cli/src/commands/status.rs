//! `skillway status` and `skillway stop`

use anyhow::{Context as _, Result};
use serde_json::json;
use skillway_app::daemon::{self, Order};
use skillway_app::report::count;
use skillway_config::Invocation;

use crate::exit::Exit;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct StopArgs {
    /// Stop only these servers, and leave the daemon running
    #[arg(value_name = "SERVER")]
    servers: Vec<String>,
    /// Stop only the HTTP gateway that the dashboard started
    #[arg(long, conflicts_with = "servers")]
    gateway: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

const UNREACHABLE: &str = "the daemon cannot be reached";

pub async fn status(invocation: &Invocation, args: Args) -> Result<Exit> {
    match daemon::status(&invocation.places()?.state).await.context(UNREACHABLE)? {
        Some(status) if args.json => {
            let mut status = json!(status);
            status["running"] = true.into();
            output::json(&status)?;
        }
        None if args.json => output::json(&json!({"running": false, "servers": []}))?,
        None => output::line("The daemon is not running. `skillway call` starts it.")?,
        Some(status) => {
            output::line(format_args!(
                "The daemon is process {}, with {}.",
                status.pid,
                count(status.servers.len(), "server")
            ))?;
            for server in &status.servers {
                let part = |before: &str, value: Option<String>| {
                    value.map(|value| format!("{before}{value}")).unwrap_or_default()
                };
                output::line(format_args!(
                    "  {}{}: {}{}{}",
                    server.name,
                    part(", instance ", server.instance.clone()),
                    server.doing(),
                    part(", process ", server.pid.map(|pid| pid.to_string())),
                    part(", in ", server.folder.clone())
                ))?;
            }
            status.gateway.iter().try_for_each(|url| output::line(format_args!("Its gateway is at {url}/mcp.")))?;
            status.gateway_lag.iter().for_each(output::warn);
            if let Some(token) = &status.gateway_token {
                output::line(format_args!("Its clients need the header `Authorization: Bearer {token}`."))?;
            }
        }
    }
    Ok(Exit::Done)
}

pub async fn stop(invocation: &Invocation, args: StopArgs) -> Result<Exit> {
    let state = invocation.places()?.state;
    let (stopped, servers, said) = if args.gateway {
        let was_open =
            daemon::status(&state).await.context(UNREACHABLE)?.is_some_and(|status| status.gateway.is_some());
        daemon::give(invocation, &Order::CloseGateway).await?;
        (was_open, Vec::new(), if was_open { "Stopped the gateway." } else { "The gateway is not running." }.to_owned())
    } else if args.servers.is_empty() {
        match daemon::stop(&state).await.context(UNREACHABLE)? {
            Some(status) => {
                let said = format!("Stopped the daemon and {}.", count(status.servers.len(), "server"));
                (true, status.servers, said)
            }
            None => (false, Vec::new(), "The daemon is not running.".to_owned()),
        }
    } else {
        let mut running = daemon::status(&state).await.context(UNREACHABLE)?.unwrap_or_default().servers;
        let key = |name: &String| match running.iter().any(|server| server.name == *name) {
            true => Ok(name.clone()),
            false => Ok(invocation.config()?.named(name)?.upstream.name.clone()),
        };
        let keys = args.servers.iter().map(key).collect::<Result<Vec<_>>>()?;
        running.retain(|server| keys.contains(&server.name));
        daemon::give(invocation, &Order::StopServers(keys)).await?;
        let said = format!("Stopped {}.", count(running.len(), "server"));
        (!running.is_empty(), running, said)
    };
    if args.json {
        output::json(&json!({"stopped": stopped, "servers": servers}))?;
    } else {
        output::line(said)?;
    }
    Ok(Exit::Done)
}
