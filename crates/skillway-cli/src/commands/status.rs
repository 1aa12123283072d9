//! `skillway status` and `skillway stop`

use anyhow::{Context as _, Result};
use serde_json::{Value, json};

use crate::context::Context;
use crate::daemon;
use crate::exit::Exit;
use crate::output::{self, count};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn servers(status: &Value) -> &[Value] {
    status["servers"].as_array().map_or(&[], Vec::as_slice)
}

pub async fn status(context: &Context, args: Args) -> Result<Exit> {
    let status = daemon::status(&context.places()?.state).await.context("the daemon cannot be reached")?;
    match status {
        Some(mut status) if args.json => {
            status["running"] = true.into();
            output::json(&status)?;
        }
        None if args.json => output::json(&json!({"running": false, "servers": []}))?,
        None => output::line("The daemon is not running. `skillway call` starts it.")?,
        Some(status) => {
            output::line(format_args!(
                "The daemon is process {}, with {}.",
                status["pid"],
                count(servers(&status).len(), "server")
            ))?;
            for server in servers(&status) {
                let part = |key: &str, before: &str| {
                    if server[key].is_null() {
                        String::new()
                    } else {
                        format!(
                            "{before}{}",
                            server[key].as_str().map_or_else(|| server[key].to_string(), str::to_owned)
                        )
                    }
                };
                let doing = if server["calls"] == 0 {
                    part("idle_seconds", "idle for ") + " s"
                } else {
                    part("calls", "calls in flight: ")
                };
                output::line(format_args!(
                    "  {}{}: {doing}{}{}",
                    part("name", ""),
                    part("instance", ", instance "),
                    part("pid", ", process "),
                    part("folder", ", in ")
                ))?;
            }
        }
    }
    Ok(Exit::Done)
}

pub async fn stop(context: &Context, args: Args) -> Result<Exit> {
    let stopped = daemon::stop(&context.places()?.state).await.context("the daemon cannot be reached")?;
    match stopped {
        _ if args.json => {
            output::json(&json!({"stopped": stopped.is_some(), "servers": stopped.as_ref().map_or(&[][..], servers)}))?
        }
        Some(status) => {
            output::line(format_args!("Stopped the daemon and {}.", count(servers(&status).len(), "server")))?
        }
        None => output::line("The daemon is not running.")?,
    }
    Ok(Exit::Done)
}
