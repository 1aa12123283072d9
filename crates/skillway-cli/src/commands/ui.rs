//! `skillway ui`

use std::io::Write;

use anyhow::{Result, bail};
use serde_json::json;
use skillway_app::gateway;
use skillway_config::{Invocation, Usage, places};
use skillway_dashboard::Dashboard;

use crate::exit::Exit;
use crate::{browser, output, prompt, signals};

#[derive(clap::Args)]
pub struct Args {
    /// Listen on this loopback address or port [default: a free port]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Only print the link
    #[arg(long)]
    no_browser: bool,
    /// Print the link as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(invocation: &Invocation, args: Args) -> Result<Exit> {
    if invocation.workspace.is_some() {
        bail!(Usage("the dashboard shows every workspace; leave out --workspace".to_owned()));
    }
    let listener = gateway::listen_locally(args.listen.as_deref().unwrap_or("0"))?;
    let dashboard = Dashboard::start(invocation, listener.local_addr()?)?;
    let link = dashboard.link();
    let stop_requested = signals::stop_requested()?;
    if args.json {
        output::json_line(&json!({"url": link}))?;
    } else {
        output::say(
            "Open the dashboard with this link, and keep it to yourself: it can start programs. Ctrl-C stops it.",
        );
        output::line(&link)?;
    }
    let _page = (!args.no_browser && prompt::is_attended()).then(|| open(invocation, &link));
    let outcome = tokio::select! {
        outcome = dashboard.clone().serve(listener) => outcome,
        () = stop_requested => Ok(()),
    };
    dashboard.close().await;
    Ok(outcome.map(|()| Exit::Done)?)
}

/// Other users can read a command line, so the browser is given a private page that leads to the link.
fn open(invocation: &Invocation, link: &str) -> Result<tempfile::NamedTempFile> {
    let state = invocation.places()?.state;
    places::create_private(&state)?;
    let mut page = tempfile::Builder::new().prefix("dashboard-").suffix(".html").tempfile_in(state)?;
    page.write_all(skillway_dashboard::leading_to(link).into_string().as_bytes())?;
    browser::open(&invocation.environment, page.path());
    Ok(page)
}
