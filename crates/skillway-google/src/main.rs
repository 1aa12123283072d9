//! The nine tools as an MCP server, with the two skills on the Skills extension.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use skillway::{Hub, Server, Surface};
use skillway_google::{Credentials, Google};
use tokio::net::TcpListener;

const INSTRUCTIONS: &str = "Reads Google Docs and Google Slides. Pass a link as it was given. For a whole file, call \
get_document_text or get_presentation_content once. slide_index counts from 0. Nothing here can change a file.";

/// An MCP server that reads Google Docs and Slides.
#[derive(Parser)]
#[command(version, after_help = "Example:\n  skillway add google -- skillway-google --credentials /path/to/key.json")]
struct Args {
    /// A service account's key or an authorised user's file, in JSON [default: $GOOGLE_CREDENTIALS_FILE]
    #[arg(long, value_name = "FILE")]
    credentials: Option<PathBuf>,
    /// Serve HTTP on this loopback address, in place of standard input and output
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// Ask this address in place of Google's APIs: a proxy, or a mock
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
}

fn connect(args: &Args) -> Result<Google> {
    let file = args.credentials.clone().or(std::env::var_os("GOOGLE_CREDENTIALS_FILE").map(PathBuf::from));
    let file = file.context("name a credentials file, with --credentials or GOOGLE_CREDENTIALS_FILE")?;
    let api = args
        .endpoint
        .as_deref()
        .unwrap_or("https://docs.googleapis.com")
        .parse()
        .context("the endpoint is not an address")?;
    let client = skillway::internal::Network::of_this_process().client_for(&api).map_err(anyhow::Error::msg)?;
    let client =
        client.timeout(std::time::Duration::from_secs(60)).redirect(reqwest::redirect::Policy::none()).build()?;
    Ok(args
        .endpoint
        .iter()
        .try_fold(Google::with_client(client, Credentials::from_file(file)?), |google, url| google.endpoint(url))?)
}

async fn serve(google: Google, listen: Option<SocketAddr>) -> Result<()> {
    let hub = Hub::new();
    hub.register(google.docs()).await?;
    hub.register(google.slides()).await?;
    let server = Server::new(hub).surface(Surface::Registered).name("skillway-google").instructions(INSTRUCTIONS);
    let Some(address) = listen else { return Ok(server.stdio().await?) };
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    eprintln!("skillway-google is listening at http://{}/mcp", listener.local_addr()?);
    Ok(server.http(listener).await?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let args = Args::parse();
    let outcome = match connect(&args) {
        Ok(google) => serve(google, args.listen).await.map_err(|error| (error, 1)),
        Err(error) => Err((error, 2)),
    };
    let Err((error, code)) = outcome else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::from(code)
}
