//! The entry that starts Skillway's gateway, as each client spells it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use skillway::Environment;

use super::{Client, extend_list};
use crate::document::{as_object, members, object_at, texts};

/// The variables that say where Skillway's own files are. An agent may not pass them on.
pub const OWN_VARIABLES: [&str; 4] = ["SKILLWAY_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME"];

/// The content of the gateway's entry.
pub struct OwnEntry {
    pub program: String,
    /// Variables with a fixed value.
    pub env: BTreeMap<String, String>,
    /// Variables that a server's entry refers to, each with the client's own words for it if it has any.
    pub referenced: BTreeMap<String, Option<String>>,
    /// Variables that a server inherits by name.
    pub inherited: Vec<String>,
    /// The entries that it replaces, as they were written.
    pub replaced: Vec<Value>,
    /// Whether it may get the approval that all of those had. It may not if it also serves other servers.
    pub takes_over_approval: bool,
}

impl Client {
    /// Whether a server gets the variables that the client has, beyond a basic few.
    pub fn passes_its_variables(self) -> bool {
        match self {
            Self::Codex | Self::ClaudeDesktop | Self::Cline => false,
            Self::ClaudeCode | Self::Gemini | Self::OpenCode | Self::Pi | Self::Cursor | Self::VsCode => true,
            Self::Windsurf | Self::Zed | Self::Goose | Self::Other => true,
        }
    }

    /// Whether it is started from the user's shell, and was seen to pass that shell's variables on.
    pub fn passes_the_shells_variables(self) -> bool {
        matches!(self, Self::ClaudeCode | Self::Gemini | Self::OpenCode | Self::Pi)
    }

    /// Its limit on a call of a server whose entry sets none, where that is known and cannot be changed for all servers.
    pub fn default_call_timeout(self) -> Option<Duration> {
        match self {
            Self::Gemini => Some(Duration::from_secs(600)),
            Self::Pi | Self::Cline | Self::Zed => Some(Duration::from_secs(60)),
            Self::Goose => Some(Duration::from_secs(300)),
            _ => None,
        }
    }

    /// The client's default time limit on a call, in the unit of its own config key.
    fn least_default_timeout(self) -> f64 {
        match self {
            Self::ClaudeCode => f64::INFINITY,
            Self::Gemini => 600_000.0,
            Self::OpenCode => 60_000.0,
            Self::Codex => 60.0,
            _ => self.default_call_timeout().unwrap_or_default().as_secs_f64(),
        }
    }

    /// Whether it is known to lack elicitation, so that a tool under `confirm` is refused.
    pub fn cannot_ask(self) -> bool {
        matches!(self, Self::Gemini | Self::OpenCode | Self::Pi | Self::Cline | Self::Zed)
    }

    /// Whether its interface can switch a server off without a trace in its file.
    pub fn hides_switches(self) -> bool {
        matches!(self, Self::Cursor | Self::VsCode)
    }

    /// The key and the value with which an entry lets all its server's tools run unasked.
    fn blanket_approval(self) -> Option<(&'static str, Value)> {
        match self {
            Self::Codex => Some(("default_tools_approval_mode", "approve".into())),
            Self::Gemini => Some(("trust", true.into())),
            _ => None,
        }
    }

    /// Whether `entry` lets all its server's tools run unasked.
    pub fn approves_all_of(self, entry: &Value) -> bool {
        self.blanket_approval().is_some_and(|(key, value)| entry[key] == value)
    }

    fn env_key(self) -> &'static str {
        match self {
            Self::OpenCode => "environment",
            Self::Goose => "envs",
            _ => "env",
        }
    }

    /// How it writes a reference to one of its own variables, if it has a way and we need one.
    fn reference_to(self, variable: &str) -> Option<String> {
        match self {
            // Gemini CLI withholds what looks like a secret unless the entry asks for it.
            Self::Gemini => Some(format!("${variable}")),
            Self::Cursor | Self::VsCode | Self::Windsurf | Self::Cline => Some(format!("${{env:{variable}}}")),
            _ => None,
        }
    }

    /// A new entry, called `name`, that runs `program` with `args`.
    pub fn entry(self, name: &str, program: &str, args: &[&str]) -> Value {
        match self {
            Self::OpenCode => json!({"type": "local", "command": ([&[program], args].concat())}),
            Self::Goose => json!({"type": "stdio", "name": name, "enabled": true, "cmd": program, "args": args}),
            Self::ClaudeCode | Self::VsCode => json!({"type": "stdio", "command": program, "args": args}),
            _ => json!({"command": program, "args": args}),
        }
    }
}

fn arguments(entry: &Value) -> Vec<String> {
    let words = [texts(&entry["command"]), texts(&entry["args"])].concat();
    words.into_iter().skip_while(|word| word != "serve" && !word.starts_with("--")).collect()
}

/// Whether `entry`, which starts Skillway, is on and serves all that the config has for `client`.
pub fn is_plain(entry: &Value, client: Client) -> bool {
    let has_config = entry[client.env_key()].get("SKILLWAY_CONFIG").is_some();
    (arguments(entry) == ["serve"] || arguments(entry) == ["serve", "--agent", client.id()])
        && !has_config
        && entry["enabled"] != false
        && entry["disabled"] != true
}

/// Whether a plain entry says which agent it serves.
pub fn names_its_agent(entry: &Value) -> bool {
    arguments(entry).len() > 1
}

/// The variables that `client` gives us only because our `entry` asks for them, and so gave no server before.
pub fn variables_of(entry: &Value, client: Client) -> Vec<String> {
    let set = members(&entry[client.env_key()]).map(|(name, _)| name.clone());
    let asked = set.chain(texts(&entry["env_vars"])).chain(texts(&entry["env_keys"]));
    asked.filter(|name| !(client.passes_its_variables() && OWN_VARIABLES.contains(&name.as_str()))).collect()
}

impl OwnEntry {
    /// The entry called `name`: a new one, or what is `there` already with what it lacks.
    pub fn write(&self, client: Client, name: &str, there: Option<&Value>) -> Value {
        let args = ["serve", "--agent", client.id()];
        let mut entry = there.cloned().unwrap_or_else(|| client.entry(name, &self.program, &args));
        if !names_its_agent(&entry) && !self.replaced.is_empty() {
            let key = if entry["args"].is_array() { "args" } else { "command" };
            entry[key]
                .as_array_mut()
                .into_iter()
                .for_each(|words| words.extend(args[1..].iter().map(|word| json!(word))));
        }
        self.pass_variables(client, &mut entry);
        let fields = as_object(&mut entry);

        // Each server keeps its own limit in our config. The client's limit on a call through us must not be shorter.
        for key in ["timeout", "tool_timeout_sec"] {
            let number = |limit: &&Value| limit.as_f64().unwrap_or(0.0);
            let set = self.replaced.iter().filter_map(|entry| entry.get(key)).chain(fields.get(key));
            let longest = set.max_by(|a, b| number(a).total_cmp(&number(b)));
            let longest = longest.filter(|limit| number(limit) > client.least_default_timeout()).cloned();
            fields.extend(longest.map(|limit| (key.to_owned(), limit)));
        }
        // No server gains an approval that it lacked.
        if let Some((key, approval)) = client.blanket_approval() {
            if !self.replaced.iter().all(|entry| client.approves_all_of(entry)) {
                fields.retain(|own, value| own != key || *value != approval);
            } else if self.takes_over_approval && !self.replaced.is_empty() {
                fields.insert(key.to_owned(), approval);
            }
        }
        entry
    }

    fn pass_variables(&self, client: Client, entry: &mut Value) {
        let mut env = self.env.clone();
        let referenced = self.referenced.iter().map(|(name, spelling)| (name, spelling.clone(), true));
        for (variable, spelling, is_private) in referenced.chain(self.inherited.iter().map(|name| (name, None, false)))
        {
            let is_there = entry[client.env_key()].get(variable).is_some();
            let fields = as_object(entry);
            match client {
                Client::Codex => extend_list(fields, "env_vars", [variable.clone()]),
                // Goose passes its variables on unasked, and refuses an entry that asks for one it lacks.
                Client::Goose if self.replaced.iter().any(|entry| texts(&entry["env_keys"]).contains(variable)) => {
                    extend_list(fields, "env_keys", [variable.clone()]);
                }
                _ if is_there => {}
                _ => {
                    let name = if is_private { Environment::private_name(variable) } else { variable.clone() };
                    env.extend(spelling.or_else(|| client.reference_to(variable)).map(|reference| (name, reference)));
                }
            }
        }
        for (variable, value) in env {
            object_at(entry, &[client.env_key()]).entry(variable).or_insert(value.into());
        }
    }
}
