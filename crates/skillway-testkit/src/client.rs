//! An MCP client that writes and reads raw JSON.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, Sender, channel};

use serde_json::{Value, json};

use crate::PATIENCE;
use crate::web::agent;

const MODERN: &str = "2026-07-28";

/// How a client opens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Era {
    /// With `server/discover`, and metadata in every request.
    Modern,
    /// With `initialize`, naming this version.
    Legacy(&'static str),
}

impl Era {
    /// One of each.
    pub const BOTH: [Self; 2] = [Self::Modern, Self::Legacy("2025-11-25")];

    /// A client of this era that declares forms and roots.
    pub fn answering(self) -> Manner {
        Manner(self, json!({"elicitation": {"form": {}}, "roots": {}}))
    }
}

/// A client's era and its capabilities. An era alone declares none.
pub struct Manner(Era, Value);

impl Manner {
    /// A client of `era` that declares `capabilities`.
    pub fn new(era: Era, capabilities: Value) -> Self {
        Self(era, capabilities)
    }
}

impl From<Era> for Manner {
    fn from(era: Era) -> Self {
        Self(era, json!({}))
    }
}

enum Wire {
    Stdio(Option<ChildStdin>),
    Http { url: String, session: Option<String>, token: Option<String> },
}

/// A connection to a server that the client has started, and kills when it is dropped.
pub struct Client {
    /// The result of `initialize` or `server/discover`.
    pub hello: Value,
    era: Era,
    capabilities: Value,
    /// Absent if the server is somebody else's.
    child: Option<Child>,
    wire: Wire,
    inbox: (Sender<Value>, Receiver<Value>),
    /// Messages that came while another was being waited for.
    unread: VecDeque<Value>,
    last_id: u64,
}

/// All the text blocks of a tool's result.
pub fn text(result: &Value) -> String {
    let blocks = result["content"].as_array().into_iter().flatten();
    blocks.filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n")
}

/// Sends each line of `input` that holds a message, bare or as an event, to `inbox`.
fn forward(input: impl Read + Send + 'static, inbox: Sender<Value>, events: bool) {
    std::thread::spawn(move || {
        for line in BufReader::new(input).lines().map_while(Result::ok) {
            let data = if events { line.strip_prefix("data:").unwrap_or_default().trim() } else { &line };
            if !data.is_empty() {
                _ = inbox.send(serde_json::from_str(data).unwrap_or_else(|_| json!({"garbage": data})));
            }
        }
    });
}

impl Client {
    /// Starts `command` and speaks to it on its standard input and output.
    pub fn stdio(mut command: Command, manner: impl Into<Manner>) -> Self {
        command.stderr(Stdio::null());
        Self::stdio_logging(command, manner)
    }

    /// The same, with standard error left as `command` has it.
    pub fn stdio_logging(mut command: Command, manner: impl Into<Manner>) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("the server starts");
        let inbox = channel();
        forward(child.stdout.take().expect("a pipe"), inbox.0.clone(), false);
        Self::open(Wire::Stdio(child.stdin.take()), Some(child), inbox, manner.into())
    }

    /// Starts `command`, a `skillway serve`, on a free loopback port and speaks HTTP to it.
    pub fn http(command: Command, manner: impl Into<Manner>) -> Self {
        Self::http_at(command, manner, "/mcp")
    }

    /// The same, on another route.
    pub fn http_at(command: Command, manner: impl Into<Manner>, route: &str) -> Self {
        let (child, root, _) = crate::listening::start(command);
        Self::open(Wire::Http { url: root + route, session: None, token: None }, Some(child), channel(), manner.into())
    }

    /// Speaks HTTP to a server that runs already, with a bearer token.
    pub fn at(url: String, token: &str, manner: impl Into<Manner>) -> Self {
        Self::open(
            Wire::Http { url, session: None, token: Some(format!("Bearer {token}")) },
            None,
            channel(),
            manner.into(),
        )
    }

    /// The id of a legacy client's HTTP session.
    pub fn session(&self) -> &str {
        let Wire::Http { session: Some(session), .. } = &self.wire else { panic!("the client has no session") };
        session
    }

    fn open(
        wire: Wire,
        child: Option<Child>,
        inbox: (Sender<Value>, Receiver<Value>),
        Manner(era, capabilities): Manner,
    ) -> Self {
        let mut client =
            Self { hello: Value::Null, era, capabilities, child, wire, inbox, unread: VecDeque::new(), last_id: 0 };
        client.hello = match era {
            Era::Modern => client.result("server/discover", json!({})),
            Era::Legacy(version) => {
                let hello = client.result("initialize", json!({"protocolVersion": version, "capabilities": client.capabilities, "clientInfo": {"name": "test", "version": "1"}}));
                client.notify("notifications/initialized", json!({}));
                hello
            }
        };
        client
    }

    /// The endpoint of an HTTP server.
    pub fn url(&self) -> &str {
        let Wire::Http { url, .. } = &self.wire else { panic!("the client does not speak HTTP") };
        url
    }

    /// The id of the server's process.
    pub fn process_id(&self) -> u32 {
        self.child.as_ref().expect("its own server").id()
    }

    fn transmit(&mut self, message: &Value) {
        let (url, session, token) = match &mut self.wire {
            Wire::Stdio(_) => return self.write_line(&message.to_string()),
            Wire::Http { url, session, token } => (url, session, token),
        };
        let mut request = agent()
            .post(&*url)
            .header("Content-Type", "application/json")
            .header("Accept", "application/json, text/event-stream");
        if let Some(token) = token {
            request = request.header("Authorization", &*token);
        }
        if let Some(session) = session {
            request = request.header("Mcp-Session-Id", &*session);
        }
        if let (Era::Modern, Some(method)) = (self.era, message["method"].as_str()) {
            request = request.header("MCP-Protocol-Version", MODERN).header("Mcp-Method", method);
            if let Some(name) = message["params"]["name"].as_str().or(message["params"]["uri"].as_str()) {
                request = request.header("Mcp-Name", name);
            }
        }
        let response = request.send(message.to_string()).expect("the server answers");
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok()).map(str::to_owned);
        *session = header("Mcp-Session-Id").or(session.take());
        let events = header("Content-Type").is_some_and(|kind| kind.contains("event-stream"));
        forward(response.into_body().into_reader(), self.inbox.0.clone(), events);
    }

    /// Writes `line` to the server's input as it is.
    pub fn write_line(&mut self, line: &str) {
        let Wire::Stdio(Some(input)) = &mut self.wire else { panic!("the client has no open input to write to") };
        input.write_all(format!("{line}\n").as_bytes()).expect("the server reads");
    }

    /// Sends a notification.
    pub fn notify(&mut self, method: &str, params: Value) {
        self.transmit(&json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    /// Sends a request without waiting, and returns its id.
    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        let request = self.request(method, params);
        self.transmit(&request);
        self.last_id
    }

    fn request(&mut self, method: &str, mut params: Value) -> Value {
        if self.era == Era::Modern {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = MODERN.into();
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = self.capabilities.clone();
        }
        self.last_id += 1;
        json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params})
    }

    /// Sends a request, waits for `meanwhile`, and cancels it: by hanging up where that is the way.
    pub fn send_then_cancel(&mut self, method: &str, params: Value, meanwhile: impl FnOnce()) {
        if self.era != Era::Modern || matches!(self.wire, Wire::Stdio(_)) {
            let id = self.send(method, params);
            meanwhile();
            return self.notify("notifications/cancelled", json!({"requestId": id}));
        }
        let name = params["name"].as_str().unwrap_or_default().to_owned();
        let body = self.request(method, params).to_string();
        let address = self.url().trim_start_matches("http://").trim_end_matches("/mcp");
        let mut stream = std::net::TcpStream::connect(address).expect("the server listens");
        let head = format!(
            "POST /mcp HTTP/1.1\r\nHost: {address}\r\nContent-Type: application/json\r\nAccept: application/json, text/event-stream\r\n\
             MCP-Protocol-Version: {MODERN}\r\nMcp-Method: {method}\r\nMcp-Name: {name}\r\n{}Content-Length: {}\r\n\r\n",
            crate::web::own_authorization(address),
            body.len()
        );
        stream.write_all((head + &body).as_bytes()).expect("the server reads");
        meanwhile();
    }

    /// Calls a tool, and gives `answer` to each question on the way. Returns those and the result.
    #[track_caller]
    pub fn converse(&mut self, mut params: Value, answer: &Value) -> (Vec<Value>, Value) {
        let mut questions = Vec::new();
        let mut id = self.send("tools/call", params.clone());
        loop {
            let message = self.wait_for("an answer or a question", |message| {
                message["id"] == id || (message["method"].is_string() && !message["id"].is_null())
            });
            if message["method"].is_string() {
                self.transmit(&json!({"jsonrpc": "2.0", "id": message["id"], "result": answer}));
                questions.push(message);
            } else if let Some(asked) = message["result"]["inputRequests"].as_object() {
                params["inputResponses"] = asked.keys().map(|key| (key.clone(), answer.clone())).collect();
                params["requestState"] = message["result"]["requestState"].clone();
                questions.extend(asked.values().cloned());
                id = self.send("tools/call", params.clone());
            } else {
                return (questions, message["result"].clone());
            }
        }
    }

    #[track_caller]
    fn wait_for(&mut self, what: &str, is_it: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(message) = self.unread.iter().position(&is_it).and_then(|at| self.unread.remove(at)) {
                return message;
            }
            let Ok(message) = self.inbox.1.recv_timeout(PATIENCE) else {
                panic!("{what} never came; unread: {:?}", self.unread)
            };
            assert!(message["jsonrpc"] == "2.0", "the server sent something that is not JSON-RPC: {message}");
            self.unread.push_back(message);
        }
    }

    /// The whole answer to the request `id`.
    #[track_caller]
    pub fn answer(&mut self, id: u64) -> Value {
        self.wait_for("an answer", |message| message["id"] == id && message["method"].is_null())
    }

    /// The answers that have come and that no test has taken.
    pub fn unread_answers(&mut self) -> Vec<Value> {
        self.unread.extend(self.inbox.1.try_iter());
        self.unread.iter().filter(|message| message["method"].is_null()).cloned().collect()
    }

    /// The parameters of the next notification of `method`.
    #[track_caller]
    pub fn notification(&mut self, method: &str) -> Value {
        self.wait_for(method, |message| message["method"] == method)["params"].take()
    }

    /// The result of a request that must succeed.
    #[track_caller]
    pub fn result(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        let mut answer = self.answer(id);
        assert!(answer["error"].is_null(), "{method} failed: {answer}");
        answer["result"].take()
    }

    /// The code of a request that must fail.
    #[track_caller]
    pub fn error_code(&mut self, method: &str, params: Value) -> i64 {
        let id = self.send(method, params);
        let answer = self.answer(id);
        answer["error"]["code"].as_i64().unwrap_or_else(|| panic!("{method} did not fail: {answer}"))
    }

    /// The items `key` of every page of a list.
    #[track_caller]
    pub fn all(&mut self, method: &str, key: &str) -> Vec<Value> {
        let mut items = Vec::new();
        let mut params = json!({});
        loop {
            let mut page = self.result(method, params);
            items.append(page[key].as_array_mut().expect("a list"));
            match page["nextCursor"].take() {
                Value::Null => return items,
                cursor => params = json!({"cursor": cursor}),
            }
        }
    }

    /// The result of an MCP tool.
    #[track_caller]
    pub fn tool(&mut self, name: &str, arguments: Value) -> Value {
        self.result("tools/call", json!({"name": name, "arguments": arguments}))
    }

    /// The result of a skill's tool, through `call_tool`.
    #[track_caller]
    pub fn call(&mut self, skill: &str, tool: &str, arguments: Value) -> Value {
        self.tool("call_tool", json!({"skill": skill, "tool": tool, "arguments": arguments}))
    }

    /// Asks for every change notice and for those of `uris`, in the way of its era.
    pub fn listen(&mut self, uris: &[&str]) {
        if self.era == Era::Modern {
            let kinds = json!({"toolsListChanged": true, "promptsListChanged": true, "resourcesListChanged": true, "resourceSubscriptions": uris});
            self.send("subscriptions/listen", json!({"notifications": kinds}));
            self.notification("notifications/subscriptions/acknowledged");
            return;
        }
        if let Wire::Http { url, session: Some(session), .. } = &self.wire {
            let stream = agent()
                .get(url)
                .header("Accept", "text/event-stream")
                .header("Mcp-Session-Id", session)
                .call()
                .expect("a stream");
            forward(stream.into_body().into_reader(), self.inbox.0.clone(), true);
        }
        for uri in uris {
            self.result("resources/subscribe", json!({"uri": uri}));
        }
    }

    /// Closes the server's input, as an agent does when it quits, and waits for its exit.
    pub fn close(&mut self) -> ExitStatus {
        self.wire = Wire::Stdio(None);
        self.exit()
    }

    /// Waits for the server to exit.
    pub fn exit(&mut self) -> ExitStatus {
        crate::listening::exit_of(self.child.as_mut().expect("its own server"))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.child.iter_mut().for_each(crate::listening::end);
    }
}
