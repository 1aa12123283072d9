//! What the user sees of a turn. The model's words go to standard output, and all else to
//! standard error; or everything goes to standard output as lines of JSON.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use serde_json::{Value, json};
use skillway::internal::shorten;
use skillway::{Caller, JsonObject};
use skillway_app::chat::{Event, Permission, Screen};
use skillway_app::report::harmless;
use tokio::sync::Notify;

use crate::terminal::Terminal;
use crate::{output, prompt};

/// Characters of one argument that a person is shown before they decide.
const SHOWN: usize = 2000;

#[derive(Clone, Default)]
pub struct TerminalScreen {
    as_json: bool,
    /// Whether the model's last words are still without a line break.
    is_in_line: bool,
    /// The user has asked to end the turn.
    pub interrupted: Arc<Notify>,
}

fn as_json(event: &Event) -> Value {
    match *event {
        Event::Text(text) => json!({"type": "text", "text": text}),
        Event::Call { id, name, arguments } => {
            json!({"type": "call", "id": id, "name": name, "arguments": arguments})
        }
        Event::Result { id, name, text, is_error } => {
            json!({"type": "result", "id": id, "name": name, "text": text, "is_error": is_error})
        }
        Event::Activated(skill) => json!({"type": "activated", "skill": skill}),
        Event::Deactivated(skill) => json!({"type": "deactivated", "skill": skill}),
        Event::Note(message) => json!({"type": "note", "message": message}),
        Event::Answer { text, tokens } => {
            json!({"type": "answer", "text": text, "prompt_tokens": tokens.map(|it| it[0]), "completion_tokens": tokens.map(|it| it[1])})
        }
    }
}

impl TerminalScreen {
    pub fn new(as_json: bool) -> Self {
        Self { as_json, ..Self::default() }
    }

    pub fn end_line(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.is_in_line) { writeln!(io::stdout()) } else { Ok(()) }
    }
}

impl Screen for TerminalScreen {
    /// Prints `event`. A pipe gets only the final answer, which is what a script wants.
    fn show(&mut self, event: Event) -> io::Result<()> {
        let is_live = io::stdout().is_terminal();
        let line = match event {
            Event::Text("") => return Ok(()),
            _ if self.as_json => return output::json_line(&as_json(&event)),
            Event::Text(text) if is_live => {
                self.is_in_line = !text.ends_with('\n');
                write!(io::stdout(), "{}", harmless(&text.replace('\r', "")))?;
                return io::stdout().flush();
            }
            Event::Text(_) => return Ok(()),
            Event::Answer { text, .. } if text.trim().is_empty() => "· The model gave an empty answer.".to_owned(),
            Event::Answer { .. } if is_live => return self.end_line(),
            Event::Answer { text, .. } => return output::line(text.trim()),
            Event::Call { name, arguments, .. } => {
                format!("→ {} {}", shorten(name, 100), shorten(&arguments.to_string(), 200))
            }
            Event::Result { name: "activate_skill" | "deactivate_skill", is_error: false, .. } => return Ok(()),
            Event::Result { text, is_error: true, .. } => format!("  failed: {}", shorten(text, 400)),
            Event::Result { text, .. } => format!("  {}", shorten(text, 120)),
            Event::Activated(skill) => format!("+ {skill} is active"),
            Event::Deactivated(skill) => format!("- {skill} is no longer active"),
            Event::Note(message) => format!("· {message}"),
        };
        self.end_line()?;
        output::say(line);
        Ok(())
    }

    async fn ask_to_allow(&mut self, tool: &str, arguments: &JsonObject) -> Permission {
        if !prompt::is_attended() {
            return Permission::NobodyToAsk;
        }
        // Each is JSON on one line, so that none can pass for another or push it out of sight.
        for (name, value) in arguments {
            let value = value.to_string();
            let hidden = value.chars().count().saturating_sub(SHOWN);
            let more = if hidden > 0 { format!(" [and {hidden} more characters]") } else { String::new() };
            output::say(format_args!(
                "    {}: {}{more}",
                shorten(name, 100),
                value.chars().take(SHOWN).collect::<String>()
            ));
        }
        let question = format!("  Allow {}? [y]es, [N]o, [a]lways ", shorten(tool, 200));
        match tokio::task::spawn_blocking(move || prompt::ask(&question))
            .await
            .ok()
            .flatten()
            .map(|word| word.to_lowercase())
            .as_deref()
        {
            Some("y" | "yes") => Permission::Once,
            Some("a" | "always") => Permission::Always,
            Some(_) => Permission::Refused,
            // Ctrl-C at a prompt is no signal, and still ends the turn.
            None => {
                self.interrupted.notify_waiters();
                std::future::pending().await
            }
        }
    }

    fn caller(&self, skill: String) -> Arc<dyn Caller> {
        Arc::new(Terminal { name: "chat", skill })
    }
}
