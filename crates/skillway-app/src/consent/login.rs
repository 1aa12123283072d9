//! A person's OAuth login to a server, from the link to the stored tokens.

use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use reqwest::Url;
use skillway::internal::Login;
use skillway::{Endpoint, Source, Upstream};
use skillway_config::{Invocation, Usage};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

/// How long the person has.
const PATIENCE: Duration = Duration::from_secs(10 * 60);

/// The server, and the address that its login must come back to. Port 0 stands for any free one.
fn upstream(invocation: &Invocation, name: &str) -> Result<(Upstream, String)> {
    let server = invocation.config()?.named(name)?.upstream.clone();
    let Endpoint::Url(remote) = &server.endpoint else {
        bail!(Usage(format!("`{name}` is started by a command, and takes its credentials through `env`")));
    };
    let redirect = remote
        .redirect_uri
        .clone()
        .unwrap_or_else(|| format!("http://127.0.0.1:{}/callback", remote.callback_port.unwrap_or(0)));
    Ok((Upstream::new(server, invocation.environment.clone()), redirect))
}

/// Returns whether there was a login.
pub async fn logout(invocation: &Invocation, name: &str) -> Result<bool> {
    Ok(upstream(invocation, name)?.0.logout().await?)
}

/// A login that waits for the person.
pub struct Pending {
    login: Login,
    listener: TcpListener,
}

impl Pending {
    pub async fn begin(invocation: &Invocation, name: &str) -> Result<Self> {
        let (upstream, written) = upstream(invocation, name)?;
        let is_local =
            |url: &Url| url.scheme() == "http" && matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        let Some(mut redirect) = Url::parse(&written).ok().filter(is_local) else {
            bail!(Usage(
                "`oauth.redirect_uri` must be on this machine, as http://localhost:3118/callback is".to_owned()
            ));
        };
        let host = if redirect.host_str() == Some("[::1]") { "::1" } else { "127.0.0.1" };
        let port = redirect.port().unwrap_or(80);
        let listener = TcpListener::bind((host, port)).await.with_context(|| {
            format!("the login's callback port {port} is in use; free it, or set another `oauth.callback_port`")
        })?;
        _ = redirect.set_port(Some(listener.local_addr()?.port()));
        // An issuer compares the text, so a registered address goes to it as it was written.
        let login = upstream.login(if port == 0 { redirect.as_str() } else { &written }).await;
        upstream.close().await;
        Ok(Self { login: login?, listener })
    }

    /// The link for the person. It is the authorization server's text.
    pub fn url(&self) -> &str {
        self.login.url()
    }

    /// Waits for the browser to come back, or for the address that it ended at to be `pasted`.
    pub async fn finish(self, pasted: impl Future<Output = String>) -> Result<()> {
        let Self { login, listener } = self;
        let (callback, browser) = tokio::select! {
            (path, browser) = await_browser(&listener, login.url()) => (format!("http://{}{path}", listener.local_addr()?), Some(browser)),
            line = pasted => (line, None),
            () = tokio::time::sleep(PATIENCE) => bail!("nobody logged in within ten minutes; start again"),
        };
        let outcome = login.finish(&callback).await;
        if let Some(mut browser) = browser {
            let said = if outcome.is_ok() {
                "Logged in. You can close this page."
            } else {
                "The login failed. The terminal or the page where you started it has the reason."
            };
            respond(&mut browser, "200 OK", said).await;
        }
        Ok(outcome?)
    }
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
            Ok(Some(path)) if path.split(['?', '&']).any(|pair| Some(pair) == state) => {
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
