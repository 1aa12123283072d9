//! `skillway refresh`

use anyhow::Result;
use serde_json::json;
use skillway_app::health::refresh::{self, RefreshedServer};
use skillway_app::report::count;
use skillway_config::Invocation;

use crate::exit::Exit;
use crate::output::{self, Stderr};

#[derive(clap::Args)]
pub struct Args {
    /// The servers, and the git and HTTP sources; all by default
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(invocation: &Invocation, args: Args) -> Result<Exit> {
    let print = |RefreshedServer { name, tools, skills }: &RefreshedServer| match tools {
        _ if args.json => Ok(()),
        Ok(tools) if *skills == 0 => output::line(format_args!("{name}: {}", count(*tools, "tool"))),
        Ok(tools) => output::line(format_args!("{name}: {}, {}", count(*tools, "tool"), count(*skills, "skill"))),
        Err(error) => {
            output::error(error);
            Ok(())
        }
    };
    let mut refreshed = refresh::run(invocation, &args.names, print, &Stderr).await?;
    if args.json {
        refreshed.servers.sort_by(|a, b| a.name.cmp(&b.name));
        let server = |RefreshedServer { name, tools, skills }: &RefreshedServer| {
            let error = tools.as_ref().err().map(ToString::to_string);
            json!({"name": name, "tools": tools.as_ref().ok(), "skills": skills, "error": error})
        };
        let servers: Vec<_> = refreshed.servers.iter().map(server).collect();
        let sources: Vec<_> =
            refreshed.sources.iter().map(|(name, skills)| json!({"name": name, "skills": skills})).collect();
        output::json(&json!({"servers": servers, "sources": sources, "problems": refreshed.problems}))?;
    } else {
        refreshed
            .sources
            .iter()
            .try_for_each(|(name, skills)| output::line(format_args!("{name}: {}", count(*skills, "skill"))))?;
        output::problems(&refreshed.problems);
    }
    Ok(refreshed.failures.into_iter().map(Exit::from).max().unwrap_or(Exit::Done))
}
