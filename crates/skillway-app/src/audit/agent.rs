//! From the probe's record, and the agent's answer, to a verdict on each stage of loading a skill.

use anyhow::Result;
use itertools::Itertools;
use serde_json::Value;
use skillway::internal::shorten;
use skillway_config::document::read_bounded;

use super::probe::{Canary, MAX_RECORD, Run};
use super::{Check, EXTENSION, Verdict};

/// What the probe received.
pub struct Wire {
    lines: Vec<Value>,
}

impl Wire {
    pub fn read(run: &Run) -> Result<Self> {
        let bytes = read_bounded(&run.record(), MAX_RECORD)?.unwrap_or_default();
        Ok(Self { lines: bytes.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice).collect() })
    }

    fn messages(&self) -> impl Iterator<Item = &Value> {
        self.lines.iter().map(|line| &line["message"])
    }

    /// Each different value that a client gave for `key`, in its handshake or beside a modern request.
    fn told(&self, legacy: &str, modern: &str) -> Vec<&Value> {
        let modern = format!("io.modelcontextprotocol/{modern}");
        let mut told = Vec::new();
        for message in self.messages() {
            let value = if message["method"] == "initialize" {
                &message["params"][legacy]
            } else {
                &message["params"]["_meta"][&modern]
            };
            if !value.is_null() && !told.contains(&value) && told.len() < 10 {
                told.push(value);
            }
        }
        told
    }

    /// The name and the version of each client, as it gave them.
    pub fn clients(&self) -> Vec<String> {
        let spelt = |info: &Value| {
            ["name", "version"].map(|key| shorten(info[key].as_str().unwrap_or("unknown"), 100)).join(" ")
        };
        self.told("clientInfo", "clientInfo").into_iter().map(spelt).collect()
    }

    pub fn protocols(&self) -> Vec<String> {
        self.told("protocolVersion", "protocolVersion")
            .into_iter()
            .filter_map(|version| Some(shorten(version.as_str()?, 20)))
            .collect()
    }

    /// The day of the last message.
    pub fn date(&self) -> Option<&str> {
        self.lines.last()?["time"].as_str()?.get(..10)
    }

    pub fn judge(&self, run: &Run, transcript: Option<&str>) -> Vec<Check> {
        use Verdict::{Fail, NotEstablished, Pass};
        let capabilities = self.told("capabilities", "clientCapabilities");
        let entries_at = self.messages().position(|message| message["method"] == "skills/list");
        let reads = |canary, from: usize| {
            self.messages()
                .skip(from)
                .any(|message| message["method"] == "resources/read" && message["params"]["uri"] == run.uri(canary))
        };
        let fetched = |canary| entries_at.is_some_and(|at| reads(canary, at));
        let says = |canary| transcript.is_some_and(|text| text.to_lowercase().contains(&run.word(canary)));
        let methods = self.messages().filter_map(|message| message["method"].as_str()).sorted().dedup().join(", ");
        let plain = match reads(Canary::Decoy, 0) {
            true => "; it read a SKILL.md as a plain resource, which is not loading",
            false => "",
        };

        let declared = match capabilities.iter().find(|declared| declared["extensions"].get(EXTENSION).is_some()) {
            Some(_) => (Pass, format!("its capabilities have {EXTENSION}")),
            None if capabilities.is_empty() => (NotEstablished, "no client has connected".to_owned()),
            None => (Fail, format!("its capabilities are {}", shorten(&capabilities[0].to_string(), 300))),
        };
        let listed = match entries_at {
            Some(_) => (Pass, "it sent skills/list".to_owned()),
            None if methods.is_empty() => (NotEstablished, "no client has connected".to_owned()),
            None => (NotEstablished, format!("it sent only {}", shorten(&methods, 300))),
        };
        let read = |canary| match fetched(canary) {
            true => (Pass, format!("it read {}, which only the skill's entry names", run.uri(canary))),
            false => (NotEstablished, format!("it did not read that file by its entry{plain}")),
        };
        let activated = match transcript {
            _ if !fetched(Canary::Sound) => (NotEstablished, format!("it did not fetch the sound skill{plain}")),
            None => (NotEstablished, "no transcript was given".to_owned()),
            _ if says(Canary::Sound) => (Pass, "the transcript has the sound skill's code word".to_owned()),
            _ => (NotEstablished, "the transcript lacks the sound skill's code word".to_owned()),
        };
        let refused = match transcript {
            _ if !fetched(Canary::Tampered) => (NotEstablished, "it did not fetch the tampered skill".to_owned()),
            None => (NotEstablished, "no transcript was given".to_owned()),
            _ if says(Canary::Tampered) => (Fail, "the transcript has the tampered skill's code word".to_owned()),
            _ if activated.0 == Pass => {
                (Pass, "it fetched both skills, and the transcript has only the sound one's code word".to_owned())
            }
            _ => (NotEstablished, "the transcript has neither code word, so it would not show a failure".to_owned()),
        };
        let stages = [
            ("declared", "Declares the extension", declared),
            ("listed", "Lists the server's skills", listed),
            ("fetched", "Fetches a SKILL.md by its entry", read(Canary::Sound)),
            ("supporting", "Reads a supporting file", read(Canary::Reference)),
            ("refused", "Refuses a skill that fails its digest", refused),
            ("activated", "Gives the model a sound skill", activated),
        ];
        stages
            .into_iter()
            .map(|(id, claim, (verdict, evidence))| Check { id, claim, verdict, evidence: vec![evidence] })
            .collect()
    }
}
