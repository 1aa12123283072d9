//! What the scripted server is told to do.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The behaviour of one `scripted-server`, which reads it from the JSON file that is its
/// argument. A capture of a real server's `serverInfo`, `instructions` and `tools` is a script.
///
/// Without `tools` it offers its own, whose names say what they do: `echo`, `count`, `reply`,
/// `raw`, `crash`, `hang`, `noisy`, `env`, `grow` and `spawn`. A script may also list `flood`, and `write`,
/// which records its `id` and goes on as the tool that `then` names. `request` answers with the line
/// that called it, and `slow` reports progress `steps` times, `pause` milliseconds apart.
/// `relist` has it list the given `tools` from then on. `attempt` tries an `action` on a `target`, perhaps `inChild`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Script {
    /// Its `serverInfo`.
    pub server_info: Option<Value>,
    /// Its instructions.
    pub instructions: Option<String>,
    /// The tools to list. Any that is not one of its own answers as `echo` does.
    pub tools: Option<Vec<Value>>,
    /// What it declares under `capabilities.experimental`.
    pub experimental: Option<Value>,
    /// How it takes `server/discover`.
    pub probe: Probe,
    /// Tools on each page of the list; all by default.
    pub page_size: Option<usize>,
    /// Whether it also has a resource, a prompt, and the tools `progress`, `ask`, `roots` and `sample`.
    pub talkative: bool,
    /// Whether it has that resource and prompt, a template, completions and subscriptions. A tool
    /// named `touch` then updates the resource, and adds another.
    pub lively: bool,
    /// Whether every page of the list has a new cursor.
    pub endless: bool,
    /// The page that the empty cursor stands for, counted from 0. The page before it ends with that cursor.
    pub empty_cursor_for: Option<usize>,
    /// Whether it ignores the cursor, and so repeats its first page.
    pub repeating: bool,
    /// The result of `tools/list` as text, for one that no parser of ours could hold.
    pub raw_page: Option<String>,
    /// Milliseconds before it answers `tools/list`.
    pub list_delay: u64,
    /// Whether it neither declares nor sends word that its tools have changed.
    pub is_quiet: bool,
    /// Whether it reads and never answers.
    pub mute: bool,
    /// Milliseconds before it reads its first message.
    pub start_delay: u64,
    /// While this file exists, it does not begin to read.
    pub held_by: Option<PathBuf>,
    /// Whether it goes on running when its input is closed.
    pub stubborn: bool,
    /// While this file exists, it prints the file and its variables to stderr and exits.
    pub broken_by: Option<PathBuf>,
    /// A file that holds a [`Shelf`], read for each request. With it, the Skills extension is declared.
    pub shelf: Option<PathBuf>,
    /// A file that gets a line for each start, request and notification.
    pub journal: Option<PathBuf>,
}

/// The skills that a scripted server publishes, and what it serves for them, true or not.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Shelf {
    /// The entries of `skills/list`, which has two on a page.
    pub listed: Vec<Value>,
    /// More entries, for `skills/get` alone.
    pub unlisted: Vec<Value>,
    /// The text of each resource, by its URI.
    pub files: BTreeMap<String, String>,
    /// The bytes of each resource that is not text, in Base64.
    pub blobs: BTreeMap<String, String>,
    /// Whether it has the resources without the extension, as in an early draft.
    pub is_draft: bool,
    /// Whether a `SKILL.md` lacks its media type, and in `resources/list` its skill's name and description.
    pub omits_metadata: bool,
}

impl Shelf {
    fn resource(&self, uri: &str) -> Value {
        let entry = self.listed.iter().find(|entry| entry["uri"] == uri && !self.omits_metadata);
        let Some(fields) = entry.map(|entry| &entry["frontmatter"]) else { return json!({"uri": uri, "name": "file"}) };
        json!({"uri": uri, "name": fields["name"], "description": fields["description"], "mimeType": "text/markdown"})
    }

    /// The result of a request of the extension or for resources; `None` if there is no such thing.
    pub fn answer(&self, method: &str, params: &Value) -> Option<Value> {
        let mut result = match method {
            "skills/list" => {
                let start: usize = params["cursor"].as_str().and_then(|cursor| cursor.parse().ok()).unwrap_or(0);
                let next = (start + 2 < self.listed.len()).then(|| (start + 2).to_string());
                json!({"skills": self.listed.iter().skip(start).take(2).collect::<Vec<_>>(), "nextCursor": next})
            }
            "skills/get" => {
                json!({"skill": self.listed.iter().chain(&self.unlisted).find(|entry| entry["uri"] == params["uri"])?})
            }
            "resources/list" => {
                json!({"resources": self.files.keys().map(|uri| self.resource(uri)).collect::<Vec<_>>()})
            }
            "resources/read" if let Some(blob) = self.blobs.get(params["uri"].as_str()?) => {
                json!({"contents": [{"uri": params["uri"], "blob": blob}]})
            }
            "resources/read" => {
                let uri = params["uri"].as_str()?;
                json!({"contents": [{"uri": uri, "text": self.files.get(uri)?, "mimeType": self.resource(uri)["mimeType"]}]})
            }
            _ => return None,
        };
        result["ttlMs"] = 300_000.into();
        result["cacheScope"] = "public".into();
        Some(result)
    }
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
