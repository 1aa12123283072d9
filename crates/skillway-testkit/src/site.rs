//! A scripted server on loopback HTTP, in either legacy transport, with optional authentication.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use crate::{Home, Script};

/// What a [`Site`] asks of a request.
#[derive(Clone, Copy, PartialEq)]
pub enum Authentication {
    /// Nothing.
    Open,
    /// This bearer token.
    Token(&'static str),
    /// A token from its own OAuth server, whose refresh tokens work once.
    OAuth,
}

/// What a test may look at and change while a [`Site`] runs.
#[derive(Default)]
pub struct SiteState {
    /// `METHOD PATH` of each request.
    pub requests: Vec<String>,
    /// The only session that is known. Raising it expires the one before.
    pub session: u32,
    /// Whether another session gets 400 and an error without an id, in place of 404.
    pub is_terse: bool,
    /// The number of the latest tokens.
    pub generation: u32,
    /// Whether the latest access token has been withdrawn.
    pub expired: bool,
    /// Whether new tokens are issued, but their answer is kept back.
    pub withholds_tokens: bool,
    /// The scopes that its challenge names.
    pub demanded: &'static str,
    /// Refreshes that were tried with a spent token.
    pub spent_refreshes: u32,
    /// Whether a call's answer breaks off after a resumable event, and cannot be resumed.
    pub dying: bool,
    /// Streams that wait for the answer to a request; with SSE, one stream for all under "".
    /// Each with the id that its client gave, since several clients' ids would collide.
    waiting: HashMap<String, (TcpStream, Value)>,
}

/// Serves Streamable HTTP with sessions at `/mcp`, and HTTP+SSE at `/sse` to one client at a time.
pub struct Site(Arc<Inner>);

struct Inner {
    origin: String,
    authentication: Authentication,
    state: Mutex<SiteState>,
    server: Mutex<Child>,
}

fn respond(stream: &mut TcpStream, status: u16, header: &str, body: &str) -> io::Result<()> {
    let length = body.len();
    stream.write_all(format!("HTTP/1.1 {status} X\r\n{header}Content-Type: application/json\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}").as_bytes())
}

fn field<'a>(form: &'a str, name: &str) -> &'a str {
    form.split(['?', '&']).find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')).unwrap_or_default()
}

impl Site {
    /// Starts the scripted server `name` of `home` behind a free port.
    pub fn start(home: &Home, name: &str, authentication: Authentication) -> Self {
        Self::of(home, name, authentication, Script::default())
    }

    /// The same with another script.
    pub fn of(home: &Home, name: &str, authentication: Authentication, script: Script) -> Self {
        home.rewrite_script(name, script);
        let mut command = home.command("scripted-server", &[&format!("{name}.json")]);
        let mut server = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .expect("the server starts");
        let output = BufReader::new(server.stdout.take().expect("a pipe"));
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let origin = format!("http://{}", listener.local_addr().expect("an address"));
        let site = Arc::new(Inner { origin, authentication, state: Mutex::default(), server: Mutex::new(server) });
        let answering = site.clone();
        let accepting = site.clone();
        std::thread::spawn(move || output.lines().map_while(Result::ok).for_each(|line| _ = answering.pass_on(&line)));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let site = accepting.clone();
                std::thread::spawn(move || site.handle(stream));
            }
        });
        Self(site)
    }

    /// The URL of `path`.
    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.0.origin)
    }

    /// Its state, locked.
    pub fn state(&self) -> MutexGuard<'_, SiteState> {
        self.0.state()
    }

    /// Agrees to the login at `link`, as a person would. Returns where the browser is sent.
    pub fn agree(link: &str) -> String {
        let redirect = field(link, "redirect_uri").replace("%3A", ":").replace("%2F", "/");
        format!("{redirect}?code=agreed&state={}", field(link, "state"))
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let mut server = self.0.server.lock().expect("no panic");
        _ = server.kill();
        _ = server.wait();
    }
}

impl Inner {
    fn state(&self) -> MutexGuard<'_, SiteState> {
        self.state.lock().expect("no panic")
    }

    fn pass_on(&self, line: &str) -> io::Result<()> {
        let mut state = self.state();
        let mut message = serde_json::from_str::<Value>(line)?;
        let session = state.session;
        let dying = state.dying;
        match (state.waiting.remove(&message["id"].to_string()), state.waiting.get_mut("")) {
            (Some((mut stream, _)), _) if dying => {
                stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\nid: 1\ndata: \n\n")
            }
            (Some((mut stream, id)), _) => {
                message["id"] = id;
                respond(&mut stream, 200, &format!("Mcp-Session-Id: {session}\r\n"), &message.to_string())
            }
            (None, Some((events, _))) => events.write_all(format!("event: message\ndata: {line}\n\n").as_bytes()),
            (None, None) => Ok(()),
        }
    }

    fn handle(&self, mut stream: TcpStream) -> io::Result<()> {
        let mut input = BufReader::new(stream.try_clone()?);
        let head: Vec<String> =
            input.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let header = |name: &str| {
            head.iter()
                .filter_map(|line| line.split_once(": "))
                .find(|(key, _)| key.eq_ignore_ascii_case(name))
                .map(|(_, value)| value)
        };
        let body = io::read_to_string(
            input.take(header("content-length").and_then(|length| length.parse().ok()).unwrap_or(0)),
        )?;
        let request =
            head.first().and_then(|line| line.split('?').next()).unwrap_or_default().trim_end_matches(" HTTP/1.1");
        let mut state = self.state();
        state.requests.push(request.to_owned());
        if let Some((status, answer)) = self.authorization_server(request, &body, &mut state) {
            drop(state);
            crate::eventually("tokens may be sent", || !self.state().withholds_tokens);
            return respond(&mut stream, status, "", &answer.to_string());
        }
        let token = header("authorization").and_then(|value| value.strip_prefix("Bearer "));
        let admitted = match self.authentication {
            Authentication::Open => true,
            Authentication::Token(wanted) => token == Some(wanted),
            Authentication::OAuth => token == Some(&format!("access-{}", state.generation)) && !state.expired,
        };
        if !admitted {
            let scope =
                if state.demanded.is_empty() { String::new() } else { format!(", scope=\"{}\"", state.demanded) };
            let challenge =
                format!("WWW-Authenticate: Bearer resource_metadata=\"{}/resource\"{scope}\r\n", self.origin);
            return respond(&mut stream, 401, &challenge, "");
        }
        let mut message: Value = serde_json::from_str(&body).unwrap_or_default();
        match request {
            "GET /mcp" if state.dying => return respond(&mut stream, 503, "", ""),
            "POST /mcp" if message["params"]["name"] == "noisy" && state.is_terse => {
                return respond(
                    &mut stream,
                    200,
                    "",
                    r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32603,"message":"db down"}}"#,
                );
            }
            "GET /sse" => {
                stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\nevent: endpoint\ndata: /messages?id=1\n\n")?;
                state.waiting.insert(String::new(), (stream, Value::Null));
                return Ok(());
            }
            "POST /mcp" if header("mcp-session-id").is_some_and(|session| session != state.session.to_string()) => {
                let terse = r#"{"jsonrpc":"2.0","error":{"code":-32000,"message":"Bad Request: No valid session ID provided"}}"#;
                return if state.is_terse {
                    respond(&mut stream, 400, "", terse)
                } else {
                    respond(&mut stream, 404, "", "")
                };
            }
            "POST /mcp" if !message["id"].is_null() && message["method"].is_string() => {
                let ours = json!(format!("site-{}", state.requests.len()));
                state.waiting.insert(ours.to_string(), (stream, std::mem::replace(&mut message["id"], ours)));
            }
            "POST /mcp" | "POST /messages" => respond(&mut stream, 202, "", "")?,
            _ => return respond(&mut stream, 405, "", ""),
        }
        drop(state);
        self.server
            .lock()
            .expect("no panic")
            .stdin
            .as_mut()
            .expect("a pipe")
            .write_all(format!("{message}\n").as_bytes())
    }

    fn authorization_server(&self, request: &str, body: &str, state: &mut SiteState) -> Option<(u16, Value)> {
        let origin = &self.origin;
        Some(match request {
            "GET /resource" => (200, json!({"resource": origin, "authorization_servers": [origin]})),
            "GET /.well-known/oauth-authorization-server" => {
                let [authorize, token, register] =
                    ["authorize", "token", "register"].map(|path| format!("{origin}/{path}"));
                let metadata = json!({
                    "issuer": origin, "authorization_endpoint": authorize, "token_endpoint": token, "registration_endpoint": register,
                    "response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"],
                    "token_endpoint_auth_methods_supported": ["client_secret_post"], "scopes_supported": ["read", "admin"],
                });
                (200, metadata)
            }
            "POST /register" => {
                (201, json!({"client_id": "client", "client_secret": "registered-secret", "redirect_uris": []}))
            }
            "POST /token" => {
                let is_due = field(body, "code") == "agreed"
                    || field(body, "refresh_token") == format!("refresh-{}", state.generation);
                if !is_due || field(body, "client_secret") != "registered-secret" {
                    state.spent_refreshes += 1;
                    return Some((400, json!({"error": "invalid_grant"})));
                }
                state.generation += 1;
                state.expired = false;
                let [access, refresh] = ["access", "refresh"].map(|kind| format!("{kind}-{}", state.generation));
                (
                    200,
                    json!({"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": 3600}),
                )
            }
            _ => return None,
        })
    }
}
