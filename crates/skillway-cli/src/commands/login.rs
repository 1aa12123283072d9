//! `skillway login` and `skillway logout`

use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use serde_json::json;
use skillway::{Endpoint, Source, Upstream};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::context::Context;
use crate::exit::{Exit, Usage};
use crate::output;

/// How long the person has.
const PATIENCE: Duration = Duration::from_secs(10 * 60);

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

/// The server, and the port that its login must come back to.
fn upstream(context: &Context, name: &str) -> Result<(Upstream, u16)> {
    let config = context.config()?;
    match config.server(name).map(|server| (&server.upstream, &server.upstream.endpoint)) {
        Some((server, Endpoint::Url(remote))) => {
            Ok((Upstream::new(server.clone(), context.environment.clone()), remote.callback_port.unwrap_or(0)))
        }
        Some(_) => bail!(Usage(format!("`{name}` is started by a command, and takes its credentials through `env`"))),
        None => bail!(Usage(format!("there is no server `{name}`; `skillway list` shows them"))),
    }
}

pub async fn login(context: &Context, args: LoginArgs) -> Result<Exit> {
    let Args { name, json } = args.server;
    let (upstream, port) = upstream(context, &name)?;
    let listener =
        TcpListener::bind(("127.0.0.1", port)).await.context("no port is free for the browser to come back to")?;
    let origin = format!("http://{}", listener.local_addr()?);
    let login = upstream.login(&format!("{origin}/callback")).await;
    upstream.close().await;
    let login = login?;

    output::note(format_args!(
        "Open this link to log in to `{name}`:\n\n  {}\n\nIf the browser is on another machine, paste here the address that it ends at.",
        login.url()
    ));
    if !args.no_browser {
        open_browser(context, login.url());
    }
    let pasted = async {
        let line = tokio::task::spawn_blocking(|| {
            std::io::stdin().lines().map_while(Result::ok).find(|line| line.contains('?'))
        })
        .await;
        if let Ok(Some(line)) = line { line.trim().to_owned() } else { std::future::pending().await }
    };
    let (callback, browser) = tokio::select! {
        (path, browser) = await_browser(&listener, login.url()) => (format!("{origin}{path}"), Some(browser)),
        line = pasted => (line, None),
        () = tokio::time::sleep(PATIENCE) => bail!("nobody logged in within ten minutes; run the command again"),
    };
    let outcome = login.finish(&callback).await;
    if let Some(mut browser) = browser {
        respond(
            &mut browser,
            "200 OK",
            if outcome.is_ok() {
                "Logged in. You can close this page."
            } else {
                "The login failed. The terminal says why."
            },
        )
        .await;
    }
    outcome?;
    if json {
        output::json(&json!({"server": name, "logged_in": true}))?
    } else {
        output::line(format_args!("Logged in to `{name}`."))?
    }
    Ok(Exit::Done)
}

pub async fn logout(context: &Context, Args { name, json }: Args) -> Result<Exit> {
    let had_login = upstream(context, &name)?.0.logout().await?;
    match had_login {
        _ if json => output::json(&json!({"server": name, "logged_out": had_login}))?,
        true => output::line(format_args!(
            "Logged out of `{name}`. Its tokens are deleted here; the service may still list the grant."
        ))?,
        false => output::line(format_args!("There was no login to `{name}`."))?,
    }
    Ok(Exit::Done)
}

/// The link is the authorization server's text, so no shell gets to read it.
fn open_browser(context: &Context, url: &str) {
    let mut command = match context.environment.get("BROWSER").filter(|browser| !browser.is_empty()) {
        _ if !url.starts_with("https://") && !url.starts_with("http://") => return,
        Some(browser) => Command::new(browser),
        None if cfg!(windows) => {
            let mut command = Command::new("rundll32");
            command.arg("url.dll,FileProtocolHandler");
            command
        }
        None => Command::new(if cfg!(target_os = "macos") { "open" } else { "xdg-open" }),
    };
    _ = command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
}

/// The path of the request that carries the state of `link`. Any page can send others here.
async fn await_browser(listener: &TcpListener, link: &str) -> (String, TcpStream) {
    let state = link.split(['?', '&']).find(|pair| pair.starts_with("state="));
    loop {
        let Ok((mut stream, _)) = listener.accept().await else { continue };
        let head = async {
            let mut lines = BufReader::new((&mut stream).take(64 * 1024)).lines();
            let first = lines.next_line().await.ok()??;
            while !lines.next_line().await.ok()??.is_empty() {}
            Some(first.split(' ').nth(1)?.to_owned())
        };
        // Browsers open connections ahead of need, and leave them silent.
        match tokio::time::timeout(Duration::from_secs(2), head).await {
            Ok(Some(path))
                if path.starts_with("/callback?") && path.split(['?', '&']).any(|pair| Some(pair) == state) =>
            {
                return (path, stream);
            }
            _ => respond(&mut stream, "404 Not Found", "This is not the login that Skillway waits for.").await,
        }
    }
}

async fn respond(stream: &mut TcpStream, status: &str, text: &str) {
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{text}",
        text.len()
    );
    _ = stream.write_all(response.as_bytes()).await;
}
