//! What the user sees of a turn. The model's words go to standard output, and all else to
//! standard error; or everything goes to standard output as lines of JSON.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use serde_json::{Value, json};
use skillway::shorten;
use tokio::sync::Notify;

use crate::output::{self, harmless};

pub enum Event<'a> {
    /// The next piece of what the model says.
    Text(&'a str),
    Call {
        id: &'a str,
        name: &'a str,
        arguments: &'a Value,
    },
    Result {
        id: &'a str,
        name: &'a str,
        text: &'a str,
        is_error: bool,
    },
    Activated(&'a str),
    Deactivated(&'a str),
    Note(&'a str),
    /// The end of a turn.
    Answer {
        text: &'a str,
        tokens: Option<[u64; 2]>,
    },
}

#[derive(Clone, Default)]
pub struct Screen {
    as_json: bool,
    /// Whether the model's last words are still without a line break.
    is_in_line: bool,
    /// The user has asked to end the turn.
    pub interrupted: Arc<Notify>,
}

impl Event<'_> {
    fn json(&self) -> Value {
        match *self {
            Self::Text(text) => json!({"type": "text", "text": text}),
            Self::Call { id, name, arguments } => {
                json!({"type": "call", "id": id, "name": name, "arguments": arguments})
            }
            Self::Result { id, name, text, is_error } => {
                json!({"type": "result", "id": id, "name": name, "text": text, "is_error": is_error})
            }
            Self::Activated(skill) => json!({"type": "activated", "skill": skill}),
            Self::Deactivated(skill) => json!({"type": "deactivated", "skill": skill}),
            Self::Note(message) => json!({"type": "note", "message": message}),
            Self::Answer { text, tokens } => {
                json!({"type": "answer", "text": text, "prompt_tokens": tokens.map(|it| it[0]), "completion_tokens": tokens.map(|it| it[1])})
            }
        }
    }
}

impl Screen {
    pub fn new(as_json: bool) -> Self {
        Self { as_json, ..Self::default() }
    }

    /// A pipe gets only the final answer, which is what a script wants.
    pub fn show(&mut self, event: Event) -> io::Result<()> {
        let is_live = io::stdout().is_terminal();
        let line = match event {
            Event::Text("") => return Ok(()),
            _ if self.as_json => return output::json_line(&event.json()),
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
        output::note(line);
        Ok(())
    }

    pub fn end_line(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.is_in_line) { writeln!(io::stdout()) } else { Ok(()) }
    }
}
