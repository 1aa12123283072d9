//! An HTTP server on loopback whose answers come from a closure.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::Page;

/// One request that a [`Mock`] has got.
#[derive(Clone, Debug)]
pub struct Received {
    /// The mock's own `http://127.0.0.1:PORT`.
    pub origin: String,
    /// The method and the path without its query, as `POST /mcp`.
    pub route: String,
    /// The lines of its head.
    pub head: Vec<String>,
    /// Its body.
    pub body: String,
    /// Its body as JSON, or null.
    pub json: Value,
}

impl Received {
    /// The value of the header `name`, or nothing.
    pub fn header(&self, name: &str) -> &str {
        let mut headers = self.head.iter().filter_map(|line| line.split_once(": "));
        headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value)
    }
}

/// It answers one request at a time.
pub struct Mock {
    /// Its `http://127.0.0.1:PORT`.
    pub origin: String,
    received: Arc<Mutex<Vec<Received>>>,
}

impl Page {
    /// An answer with `body`, and no further header.
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self { status, headers: String::new(), body: body.to_string().into() }
    }

    /// This answer with one more header, given as `Name: value`.
    #[must_use]
    pub fn with(self, header: &str) -> Self {
        Self { headers: format!("{}{header}\r\n", self.headers), ..self }
    }
}

fn read(stream: &TcpStream, origin: &str) -> io::Result<Received> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let route = head
        .first()
        .and_then(|line| line.split('?').next())
        .unwrap_or_default()
        .trim_end_matches(" HTTP/1.1")
        .to_owned();
    let mut request = Received { origin: origin.to_owned(), route, head, body: String::new(), json: Value::Null };
    request.body = io::read_to_string(reader.take(request.header("content-length").parse().unwrap_or(0)))?;
    request.json = serde_json::from_str(&request.body).unwrap_or_default();
    Ok(request)
}

impl Mock {
    /// Listens on a free port.
    pub fn start(mut answer: impl FnMut(&Received) -> Page + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let origin = format!("http://{}", listener.local_addr().expect("an address"));
        let mock = Self { origin: origin.clone(), received: Arc::default() };
        let received = mock.received.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Ok(request) = read(&stream, &origin) else { continue };
                let Page { status, headers, body } = answer(&request);
                received.lock().expect("no panic").push(request);
                let head = format!(
                    "HTTP/1.1 {status} X\r\n{headers}Content-Length: {}\r\nConnection: close\r\n\r\n",
                    body.len()
                );
                _ = stream.write_all(&[head.into_bytes(), body].concat());
            }
        });
        mock
    }

    /// Every request so far.
    pub fn received(&self) -> Vec<Received> {
        self.received.lock().expect("no panic").clone()
    }

    /// How many of them were JSON-RPC messages of `method`.
    pub fn count(&self, method: &str) -> usize {
        self.received().iter().filter(|request| request.json["method"] == method).count()
    }
}
