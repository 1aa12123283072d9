//! The messages so far, kept in a form that an endpoint accepts whatever went wrong.

use itertools::Itertools;
use serde_json::{Value, json};

use super::stream::Reply;

/// Characters below which cutting a result gains nothing.
const SHORT: usize = 600;
const FORGOTTEN: &str =
    "Earlier turns have been dropped. If you lack an active skill's instructions, activate it again.";

#[derive(Default)]
pub struct Transcript {
    /// Each begins with the user's message.
    turns: Vec<Vec<Value>>,
    /// What the user has done since the last message, which goes before the next: each skill, and the text.
    notes: Vec<(String, String)>,
    has_forgotten: bool,
}

impl Transcript {
    pub fn begin(&mut self, message: &str) {
        let parts = self.notes.iter().map(|(_, note)| note.as_str()).chain([message]).join("\n\n");
        self.turns.push(vec![json!({"role": "user", "content": parts})]);
    }

    /// Tells the model, with the next message, what the user has done with `skill`.
    pub fn note(&mut self, skill: &str, text: String) {
        self.notes.push((skill.to_owned(), text));
    }

    /// Drops the notes on any skill that is no longer `active`, for one may be too long to send.
    pub fn keep_notes_on(&mut self, active: &[String]) {
        self.notes.retain(|(skill, _)| active.contains(skill));
    }

    fn push(&mut self, message: Value) {
        self.turns.last_mut().into_iter().for_each(|turn| turn.push(message.clone()));
    }

    pub fn said(&mut self, reply: &Reply) {
        self.notes.clear();
        let mut message = json!({"role": "assistant", "content": reply.text});
        // Some servers refuse a history with arguments that are not JSON.
        let calls = reply.calls.iter().map(|call| {
            let arguments = Value::Object(call.parsed().unwrap_or_default()).to_string();
            let mut said =
                json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}});
            call.extra.iter().for_each(|extra| said["extra_content"] = extra.clone());
            said
        });
        for (key, reasoning) in &reply.reasoning {
            message[key] = reasoning.clone();
        }
        if !reply.calls.is_empty() {
            message["tool_calls"] = calls.collect();
        }
        self.push(message);
    }

    pub fn result(&mut self, id: &str, text: String) {
        self.push(json!({"role": "tool", "tool_call_id": id, "content": text}));
    }

    /// Closes a turn that did not end with an answer. One that the model never saw is forgotten.
    pub fn settle(&mut self) {
        self.turns.pop_if(|turn| turn.len() == 1);
        let turn = self.turns.last().map_or(&[][..], Vec::as_slice);
        let Some(at) = turn.iter().rposition(|message| message["role"] == "assistant") else { return };
        let Some(calls) = turn[at]["tool_calls"].as_array() else { return };
        let open: Vec<Value> = calls.iter().skip(turn.len() - at - 1).map(|call| call["id"].clone()).collect();
        for id in open {
            self.result(
                id.as_str().unwrap_or_default(),
                "The user cancelled this. It may or may not have taken effect.".to_owned(),
            );
        }
        self.push(json!({"role": "assistant", "content": "[This turn was cut short.]"}));
    }

    pub fn with(&self, system: &str) -> Vec<Value> {
        let system = if self.has_forgotten { format!("{system}\n\n{FORGOTTEN}") } else { system.to_owned() };
        [json!({"role": "system", "content": system})].into_iter().chain(self.turns.iter().flatten().cloned()).collect()
    }

    /// Makes it shorter, and says how; `None` if it cannot be.
    pub fn shrink(&mut self) -> Option<String> {
        if self.turns.len() > 1 {
            let dropped = self.turns.drain(..self.turns.len() / 2).count();
            self.has_forgotten = true;
            return Some(format!(
                "it forgets the oldest {}, with any skill's instructions in them",
                crate::report::count(dropped, "turn")
            ));
        }
        let length = |message: &Value| message["content"].as_str().map_or(0, |text| text.chars().count());
        let results = self.turns.iter_mut().flatten().filter(|message| message["role"] == "tool");
        let longest = results.filter(|message| length(message) > SHORT).max_by_key(|message| length(message))?;
        let kept: String = longest["content"].as_str()?.chars().take(length(longest) / 4).collect();
        longest["content"] = format!("{kept}\n[The rest is cut, as the context is full.]").into();
        Some("its longest result is cut".to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_context_loses_whole_turns_from_the_oldest_on_and_never_the_latest() {
        let mut transcript = Transcript::default();
        for message in ["1", "2", "3", "4", "5"] {
            transcript.begin(message);
            transcript.said(&Reply::default());
        }
        let mut firsts = Vec::new();
        while transcript.shrink().is_some() {
            firsts.push(transcript.with("")[1]["content"].clone());
        }
        assert_eq!(firsts, ["3", "4", "5"]);
        assert!(transcript.with("")[0].to_string().contains("activate it again"));
    }

    #[test]
    fn instructions_that_were_never_sent_go_with_their_skill() {
        let mut transcript = Transcript::default();
        for skill in ["big", "small"] {
            transcript.note(skill, skill.to_uppercase());
        }
        transcript.keep_notes_on(&["small".to_owned()]);
        transcript.begin("Hi.");
        assert_eq!(transcript.with("")[1]["content"], "SMALL\n\nHi.");
    }
}
