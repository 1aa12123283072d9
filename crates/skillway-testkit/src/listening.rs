//! A `skillway serve` on a free loopback port.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};

/// It is killed when this is dropped.
pub struct Listening {
    /// Its URL, without a route.
    pub root: String,
    child: Child,
    log: Log,
}

type Log = Arc<Mutex<Vec<String>>>;

pub(crate) fn start(mut command: Command) -> (Child, String, Log) {
    let asks_for_a_token = command.get_args().any(|word| word == "--print-token");
    let mut child =
        command.args(["--listen", "127.0.0.1:0"]).stderr(Stdio::piped()).spawn().expect("the server starts");
    let lines = BufReader::new(child.stderr.take().expect("a pipe")).lines().map_while(Result::ok);
    let log = Log::default();
    let kept = log.clone();
    let mut lines = lines.inspect(move |line| kept.lock().expect("no panic").push(line.clone()));
    let root = lines
        .find_map(|line| Some(format!("http://{}", line.split_once("listening at http://")?.1.split('/').next()?)));
    let root = root.unwrap_or_else(|| panic!("the server does not say where it listens: {log:?}"));
    let (sender, printed) = std::sync::mpsc::channel();
    let token_in =
        |line: String| Some(line.split_once("the header `Authorization: Bearer ")?.1.split('`').next()?.to_owned());
    std::thread::spawn(move || lines.filter_map(token_in).for_each(|token| _ = sender.send(token)));
    if !cfg!(target_os = "linux") && !asks_for_a_token {
        // The token is in the message that has just begun, unless the server has stored ones and so prints none.
        let token = printed.recv_timeout(std::time::Duration::from_millis(500));
        let address = root.trim_start_matches("http://").to_owned();
        crate::web::RUN_TOKENS.lock().expect("no panic").extend(token.map(|token| (address, token)));
    }
    (child, root, log)
}

pub(crate) fn exit_of(child: &mut Child) -> ExitStatus {
    crate::eventually("the server exits", || child.try_wait().is_ok_and(|status| status.is_some()));
    child.wait().expect("an exit status")
}

pub(crate) fn end(child: &mut Child) {
    _ = child.kill();
    _ = child.wait();
}

impl Listening {
    /// Starts `command`, which is a `skillway serve`.
    pub fn start(command: Command) -> Self {
        let (child, root, log) = start(command);
        Self { root, child, log }
    }

    /// The URL of `path`.
    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.root)
    }

    /// The lines of its standard error so far.
    pub fn log(&self) -> Vec<String> {
        self.log.lock().expect("no panic").clone()
    }

    /// Asks it to stop.
    #[cfg(unix)]
    pub fn terminate(&self) {
        let sent = Command::new("sh").args(["-c", &format!("kill -s TERM {}", self.child.id())]).status();
        assert!(sent.is_ok_and(|status| status.success()));
    }

    /// Waits for it to exit.
    pub fn exit(&mut self) -> ExitStatus {
        exit_of(&mut self.child)
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        end(&mut self.child);
    }
}
