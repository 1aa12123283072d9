//! `skillway login` and `skillway logout`

use anyhow::Result;
use serde_json::json;
use skillway_app::consent::login::{self, Pending};
use skillway_app::report::is_web;
use skillway_config::Invocation;

use crate::exit::Exit;
use crate::{browser, output};

#[derive(clap::Args)]
pub struct Args {
    /// A server with a `url`
    name: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct LoginArgs {
    #[command(flatten)]
    server: Args,
    /// Only print the link; open it anywhere, and paste the address that it leads to
    #[arg(long)]
    no_browser: bool,
}

pub async fn login(invocation: &Invocation, args: LoginArgs) -> Result<Exit> {
    let Args { name, json } = args.server;
    let login = Pending::begin(invocation, &name).await?;
    output::say(format_args!(
        "Open this link to log in to `{name}`:\n\n  {}\n\nIf the browser is on another machine, paste here the address that it ends at.",
        login.url()
    ));
    if !args.no_browser && is_web(login.url()) {
        browser::open(&invocation.environment, login.url());
    }
    let pasted = async {
        let line = tokio::task::spawn_blocking(|| {
            std::io::stdin().lines().map_while(Result::ok).find(|line| line.contains('?'))
        })
        .await;
        if let Ok(Some(line)) = line { line.trim().to_owned() } else { std::future::pending().await }
    };
    login.finish(pasted).await?;
    if json {
        output::json(&json!({"server": name, "logged_in": true}))?
    } else {
        output::line(format_args!("Logged in to `{name}`."))?
    }
    Ok(Exit::Done)
}

pub async fn logout(invocation: &Invocation, Args { name, json }: Args) -> Result<Exit> {
    let had_login = login::logout(invocation, &name).await?;
    match had_login {
        _ if json => output::json(&json!({"server": name, "logged_out": had_login}))?,
        true => output::line(format_args!(
            "Logged out of `{name}`. Its tokens are deleted here; the service may still list the grant."
        ))?,
        false => output::line(format_args!("There was no login to `{name}`."))?,
    }
    Ok(Exit::Done)
}
