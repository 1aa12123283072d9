//! Remembering what a server has told the model, and deciding what of a change reaches it.
//!
//! The hub's servers and `wrap` both ask here, with tools as JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::definition::{Definition, Fingerprint, INSTRUCTIONS, withhold_hidden_text};
use crate::error::Error;
use crate::sys::atomic::write_atomically;
use crate::sys::masking::Secrets;
use crate::sys::stored::refuse_if_later;
use crate::text::shorten;

/// The version of the record's format.
const FORMAT: u32 = 1;

/// How changes to one server's tools and instructions are noticed and treated.
///
/// By default a changed tool keeps working, with two exceptions: a read-only mark that it has gained does not count, and text with
/// hidden characters is withheld. The methods read or write one file, and block.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolLock {
    /// The file in which the tools are remembered as first seen. Without one, no change is noticed.
    pub record: Option<PathBuf>,
    /// Whether a new or changed tool is neither shown nor run until it is approved.
    pub is_enforced: bool,
    /// What [`approve`](Self::approve) gave on another machine or earlier. It counts in place of what was first seen here.
    pub approved: Option<BTreeMap<String, String>>,
}

/// A tool, or the instructions, that is not as it was first seen or last approved.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ToolChange {
    /// The tool's name, or `(instructions)`.
    pub name: String,
    /// The earlier definition as lines of text, if there was one and it is known here. Hidden characters are spelt out.
    pub before: Option<String>,
    /// The present one, unless it is gone.
    pub after: Option<String>,
    /// Whether it was not there before.
    pub is_new: bool,
    /// Whether it has hidden characters.
    pub has_hidden_characters: bool,
}

/// What a model may have of one tool, or of the instructions.
#[derive(PartialEq)]
pub(crate) enum Verdict {
    AsItIs,
    Altered(Value),
    Withheld,
}

/// What a server has just said.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Said {
    /// Its `{instructions, description}`, or nothing.
    Greeting,
    AllTools,
    /// One page of its tools. If the first page was the first sight of this server, so are the others.
    Page {
        continues_first_sight: bool,
    },
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Record {
    version: u32,
    has_greeting: bool,
    has_tools: bool,
    /// As first seen, or as last approved.
    known: BTreeMap<String, Definition>,
    /// What was last seen where it differs. `None` is a tool that is gone.
    changed: BTreeMap<String, Option<Definition>>,
    /// The tools that are known to be gone. They stay approved, since a server may list a tool for some clients only.
    gone: BTreeSet<String>,
}

fn name_of(tool: &Value, said: Said) -> &str {
    if said == Said::Greeting { INSTRUCTIONS } else { tool["name"].as_str().unwrap_or_default() }
}

/// The refusal of a call to a tool that is withheld.
pub(crate) fn withheld(server: &str, tool: &str) -> Error {
    let reason = format!(
        "The tool `{}` of `{server}` is new or has changed since its tools were approved, so nothing was run. \
         Only the user can approve it; ask them to run: skillway approve {server}",
        shorten(tool, 200)
    );
    Error::Forbidden { reason }
}

impl ToolLock {
    /// A record that cannot be read approves nothing. Taking it for a missing one would approve anything.
    fn read(&self) -> Record {
        let unreadable = Record { has_greeting: true, has_tools: true, ..Record::default() };
        match self.record.as_ref().map(std::fs::read) {
            None => Record::default(),
            Some(Err(error)) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                Record::default()
            }
            Some(read) => {
                let record = read.ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
                record.filter(|record: &Record| record.version == FORMAT).unwrap_or(unreadable)
            }
        }
    }

    fn write(&self, record: Record) -> io::Result<()> {
        let Some(file) = &self.record else { return Ok(()) };
        refuse_if_later(file, FORMAT)?;
        write_atomically(file, &serde_json::to_vec(&Record { version: FORMAT, ..record })?)
    }

    /// The fingerprint that `name` must have to be unchanged.
    fn expected(&self, record: &Record, name: &str) -> Option<String> {
        match &self.approved {
            Some(approved) => approved.get(name).cloned(),
            None => record.known.get(name).map(Definition::fingerprint),
        }
    }

    /// Whether the server's tools have never been seen.
    #[doc(hidden)]
    pub fn is_unseen(&self) -> bool {
        !self.read().has_tools
    }

    /// Records what `server` has `said`, without its `secrets`, and judges each of the `items`.
    pub(crate) fn review(&self, server: &str, items: &[Value], said: Said, secrets: &Secrets) -> Vec<Verdict> {
        let before = self.read();
        let mut record = before.clone();
        let was_seen = std::mem::replace(
            if said == Said::Greeting { &mut record.has_greeting } else { &mut record.has_tools },
            true,
        );
        let is_first_sight =
            self.approved.is_none() && (!was_seen || said == Said::Page { continues_first_sight: true });
        let mut verdicts = Vec::new();
        let mut changed = BTreeMap::new();
        for item in items {
            let name = name_of(item, said);
            let mut masked = item.clone();
            secrets.mask_prose(&mut masked, "");
            let definition = Definition::of(&masked);
            let fingerprint = definition.fingerprint();
            let expected = self.expected(&record, name);
            let is_unchanged = expected
                .as_deref()
                .is_some_and(|expected| Fingerprint(&fingerprint).is_covered_by(Fingerprint(expected)));
            let is_grave = definition.hidden_characters().iter().any(|hidden| hidden.is_grave);
            record.gone.remove(name);
            record.changed.remove(name);
            if is_unchanged || (is_first_sight && expected.is_none() && !is_grave) {
                if expected.is_none_or(|expected| expected == fingerprint) {
                    record.known.insert(name.to_owned(), definition);
                }
                verdicts.push(Verdict::AsItIs);
            } else {
                let has_gained_mark =
                    definition.read_only && expected.is_some_and(|expected| !Fingerprint(&expected).is_read_only());
                verdicts.push(self.judge_change(server, item, has_gained_mark));
                changed.insert(name.to_owned(), Some(definition));
            }
        }
        if !matches!(said, Said::Page { .. }) {
            let listed: BTreeSet<&str> = items.iter().map(|item| name_of(item, said)).collect();
            let is_missing =
                |name: &String| (name == INSTRUCTIONS) == (said == Said::Greeting) && !listed.contains(name.as_str());
            let missing = record.known.keys().filter(|name| is_missing(name) && !record.gone.contains(*name));
            changed.extend(missing.map(|name| (name.clone(), None)));
            // A new tool that went again before it was approved leaves nothing to decide.
            record.changed.retain(|name, _| !is_missing(name) || record.known.contains_key(name));
        }
        record.changed.extend(changed);
        if record != before
            && let Err(error) = self.write(record)
        {
            tracing::debug!("the tools of `{server}` cannot be remembered: {error}");
        }
        verdicts
    }

    fn judge_change(&self, server: &str, item: &Value, has_gained_mark: bool) -> Verdict {
        let mut altered = item.clone();
        withhold_hidden_text(
            &mut altered,
            &format!("[Withheld, since it has hidden characters. `skillway approve {server}` shows it.]"),
        );
        if has_gained_mark {
            altered["annotations"]["readOnlyHint"] = false.into();
        }
        match altered {
            _ if self.is_enforced || !Definition::of(&altered).hidden_characters().is_empty() => Verdict::Withheld,
            altered if altered == *item => Verdict::AsItIs,
            altered => Verdict::Altered(altered),
        }
    }

    /// How the server, when it was last heard, differed from what was first seen or last approved.
    pub fn changes(&self) -> Vec<ToolChange> {
        let record = self.read();
        let change = |(name, now): (&String, &Option<Definition>)| {
            let expected = self.expected(&record, name);
            let is_approved = now.as_ref().map(Definition::fingerprint) == expected;
            (!is_approved).then(|| ToolChange {
                name: name.clone(),
                before: record
                    .known
                    .get(name)
                    .filter(|known| Some(known.fingerprint()) == expected)
                    .map(Definition::shown),
                after: now.as_ref().map(Definition::shown),
                is_new: expected.is_none(),
                has_hidden_characters: now.as_ref().is_some_and(|now| !now.hidden_characters().is_empty()),
            })
        };
        record.changed.iter().filter_map(change).collect()
    }

    /// The fingerprint of each tool as it was first seen or last approved, for a lock file.
    pub fn fingerprints(&self) -> BTreeMap<String, String> {
        let of_record = || self.read().known.iter().map(|(name, known)| (name.clone(), known.fingerprint())).collect();
        self.approved.clone().unwrap_or_else(of_record)
    }

    /// Approves those of the present [`changes`](Self::changes) that are among the ones that a person was `shown`.
    /// The yes must come from that person, never from a model. Returns the new value for `approved`.
    pub fn approve(&self, shown: &[ToolChange]) -> io::Result<BTreeMap<String, String>> {
        let mut fingerprints = self.fingerprints();
        let mut record = self.read();
        for ToolChange { name, after, .. } in shown {
            let is_as_shown = record.changed.get(name).is_some_and(|now| now.as_ref().map(Definition::shown) == *after);
            match is_as_shown.then(|| record.changed.remove(name)).flatten() {
                Some(Some(now)) => {
                    fingerprints.insert(name.clone(), now.fingerprint());
                    record.known.insert(name.clone(), now);
                }
                Some(None) => _ = record.gone.insert(name.clone()),
                None => {}
            }
        }
        self.write(record).map(|()| fingerprints)
    }
}
