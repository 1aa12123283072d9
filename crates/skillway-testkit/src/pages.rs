//! A static site on loopback.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

/// One answer of a [`Pages`].
#[derive(Clone, Default)]
pub struct Page {
    /// Its status; with 0, the site hangs up instead.
    pub status: u16,
    /// More lines of its head, each with its line break.
    pub headers: String,
    /// Its body.
    pub body: Vec<u8>,
}

/// Serves what is put on it, with ETags.
#[derive(Clone)]
pub struct Pages {
    origin: String,
    /// By path. The last answer is repeated.
    answers: Arc<Mutex<HashMap<String, Vec<Page>>>>,
    requests: Arc<Mutex<Vec<String>>>,
    is_down: Arc<AtomicBool>,
}

impl Pages {
    /// Listens on a free port.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let origin = format!("http://{}", listener.local_addr().expect("an address"));
        let pages = Self { origin, answers: Arc::default(), requests: Arc::default(), is_down: Arc::default() };
        let serving = pages.clone();
        std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| _ = serving.answer(stream)));
        pages
    }

    /// The URL of `path`.
    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    /// Serves `body` at `path`.
    pub fn put(&self, path: &str, body: impl Into<Vec<u8>>) -> &Self {
        self.script(path, vec![Page { status: 200, headers: String::new(), body: body.into() }])
    }

    /// Gives these answers in turn.
    pub fn script(&self, path: &str, answers: Vec<Page>) -> &Self {
        self.answers.lock().expect("no panic").insert(path.to_owned(), answers);
        self
    }

    /// From now on, it hangs up on every request.
    pub fn go_down(&self) {
        self.is_down.store(true, Ordering::SeqCst);
    }

    /// Each request since the last look: the status that it got, and its head on one line, and any body on the next.
    pub fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().expect("no panic"))
    }

    fn answer(&self, mut stream: TcpStream) -> io::Result<()> {
        let mut reader = BufReader::new(&stream);
        let head: Vec<String> =
            (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
        let head = head.join(" ");
        let sent = io::read_to_string(reader.take(length.unwrap_or(0)))?;
        if self.is_down.load(Ordering::SeqCst) {
            return Ok(());
        }
        let page =
            match self.answers.lock().expect("no panic").get_mut(head.split([' ', '?']).nth(1).unwrap_or_default()) {
                Some(answers) if answers.len() > 1 => answers.remove(0),
                Some(answers) => answers[0].clone(),
                None => Page { status: 404, ..Page::default() },
            };
        let mut hasher = DefaultHasher::new();
        page.body.hash(&mut hasher);
        let tag = format!("\"{:x}\"", hasher.finish());
        let (status, body) = if head.contains(&tag) { (304, &[][..]) } else { (page.status, &page.body[..]) };
        self.requests.lock().expect("no panic").push(format!("{status} {head}\n{sent}").trim_end().to_owned());
        if status == 0 {
            return Ok(());
        }
        let length = body.len();
        write!(
            stream,
            "HTTP/1.1 {status} X\r\n{}ETag: {tag}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n",
            page.headers
        )?;
        stream.write_all(body)
    }
}
