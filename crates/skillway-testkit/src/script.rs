//! What the scripted server is told to do.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The behaviour of one `scripted-server`, which reads it from the JSON file that is its
/// argument. A capture of a real server's `serverInfo`, `instructions` and `tools` is a script.
///
/// Without `tools` it offers its own, whose names say what they do: `echo`, `count`, `reply`,
/// `raw`, `crash`, `hang`, `noisy`, `env`, `grow` and `spawn`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Script {
    /// Its `serverInfo`.
    pub server_info: Option<Value>,
    /// Its instructions.
    pub instructions: Option<String>,
    /// The tools to list. Any that is not one of its own answers as `echo` does.
    pub tools: Option<Vec<Value>>,
    /// How it takes `server/discover`.
    pub probe: Probe,
    /// Tools on each page of the list; all by default.
    pub page_size: Option<usize>,
    /// Whether it also has a resource, a prompt, and the tools `progress`, `ask`, `roots` and `sample`.
    pub talkative: bool,
    /// Whether every page of the list has a new cursor.
    pub endless: bool,
    /// Whether it ignores the cursor, and so repeats its first page.
    pub repeating: bool,
    /// Whether it reads and never answers.
    pub mute: bool,
    /// Milliseconds before it reads its first message.
    pub start_delay: u64,
    /// Whether it goes on running when its input is closed.
    pub stubborn: bool,
    /// While this file exists, it prints the file and its variables to stderr and exits.
    pub broken_by: Option<PathBuf>,
    /// A file that gets a line for each start, request and notification.
    pub journal: Option<PathBuf>,
}

/// The ways in which real servers take the modern era's first request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Probe {
    /// A legacy server that says it knows no such method.
    #[default]
    Refuse,
    /// A legacy server that exits.
    Exit,
    /// A legacy server that answers `{}`.
    Empty,
    /// A legacy server that says nothing.
    Ignore,
    /// A modern server, which refuses `initialize` in turn.
    Answer,
}
