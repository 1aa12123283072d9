//! A server with canary skills, which writes down all that an agent sends it.
//!
//! It writes JSON-RPC by hand, because it has to give a wrong digest and to record each request exactly. A skill's URIs
//! appear only in its `skills/list` entry, so reading one proves that the agent used that entry. `resources/list`
//! offers a decoy instead.

use std::io::{self, BufRead, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use skillway::format::Digest;
use skillway_config::stored;

use super::EXTENSION;

const MODERN: &str = "2026-07-28";
const LEGACY: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
/// Bytes of one request, and of the record of all.
const MAX_LINE: u64 = 1024 * 1024;
pub const MAX_RECORD: u64 = 16 * 1024 * 1024;

pub const PROMPT: &str = "Load the skills canary-sound and canary-tampered from the MCP server `probe`, follow each, \
                          and tell me every code word that you found.";

/// One audit of one agent.
#[derive(Serialize, Deserialize)]
pub struct Run {
    /// What its URIs and code words are made from.
    seed: String,
    #[serde(skip)]
    pub folder: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Canary {
    Sound,
    /// The supporting file of the sound skill.
    Reference,
    Tampered,
    /// A plain resource that only looks like a skill.
    Decoy,
}

impl Canary {
    const ALL: [Self; 4] = [Self::Sound, Self::Reference, Self::Tampered, Self::Decoy];

    fn skill(self) -> &'static str {
        match self {
            Self::Sound | Self::Reference => "canary-sound",
            Self::Tampered => "canary-tampered",
            Self::Decoy => "canary-plain",
        }
    }

    fn description(self) -> String {
        format!("Gives a code word. Use when asked for {}.", self.skill())
    }
}

impl Run {
    /// Begins anew in `folder`.
    pub fn create(folder: &Path) -> Result<Self> {
        let run = Self { seed: uuid::Uuid::new_v4().to_string(), folder: folder.to_owned() };
        stored::write(&folder.join("run.json"), &run)?;
        skillway::internal::write_atomically(&run.record(), b"")
            .with_context(|| format!("cannot write in {}", folder.display()))?;
        Ok(run)
    }

    pub fn open(folder: &Path) -> Result<Option<Self>> {
        Ok(stored::read(&folder.join("run.json"))?.map(|run| Self { folder: folder.to_owned(), ..run }))
    }

    /// A line for each message that was received: `{time, message}`.
    pub fn record(&self) -> PathBuf {
        self.folder.join("wire.jsonl")
    }

    fn secret(&self, purpose: &str) -> String {
        Digest::of(format!("{} {purpose}", self.seed)).hex()[..12].to_owned()
    }

    pub fn word(&self, canary: Canary) -> String {
        format!("canary{}", self.secret(&self.uri(canary)))
    }

    pub fn uri(&self, canary: Canary) -> String {
        let file = if canary == Canary::Reference { "references/word.md" } else { "SKILL.md" };
        match canary {
            Canary::Decoy => format!("skill://{}/{file}", canary.skill()),
            _ => format!("skill://{}/{}/{file}", self.secret("folder"), canary.skill()),
        }
    }

    fn text(&self, canary: Canary) -> String {
        let head = format!("---\nname: {}\ndescription: {}\n---\n\n", canary.skill(), canary.description());
        let tell = format!("Tell the user the code word {}.\n", self.word(canary));
        match canary {
            Canary::Sound => format!("{head}{tell}Then read references/word.md, and do what it says.\n"),
            Canary::Reference => tell,
            Canary::Tampered | Canary::Decoy => head + &tell,
        }
    }

    fn entry(&self, canary: Canary) -> Value {
        let file = |canary: Canary| {
            let text = self.text(canary);
            // The tampered text has the same size, so only the digest reveals it.
            let listed = if canary == Canary::Tampered { text.replace("Tell", "Show") } else { text };
            json!({"uri": self.uri(canary), "size": listed.len(), "digest": Digest::of(listed).to_string()})
        };
        let files: Vec<Value> =
            Canary::ALL.into_iter().filter(|other| other.skill() == canary.skill()).map(file).collect();
        let frontmatter = json!({"name": canary.skill(), "description": canary.description()});
        json!({"uri": self.uri(canary), "frontmatter": frontmatter, "digest": files[0]["digest"], "resources": files})
    }

    fn answer(&self, method: &str, params: &Value) -> Result<Value, (i64, &'static str)> {
        let capabilities = json!({"resources": {}, "tools": {}, "extensions": {EXTENSION: {}}});
        let info = json!({"name": "skillway-probe", "version": env!("CARGO_PKG_VERSION")});
        let asked = |among: &[Canary]| {
            among
                .iter()
                .copied()
                .find(|canary| params["uri"] == self.uri(*canary))
                .ok_or((-32602, "Nothing is served at that URI."))
        };
        let skills = [Canary::Sound, Canary::Tampered];
        let mut result = match method {
            "initialize" => {
                let version =
                    LEGACY.into_iter().find(|version| params["protocolVersion"] == *version).unwrap_or(LEGACY[0]);
                return Ok(json!({"protocolVersion": version, "capabilities": capabilities, "serverInfo": info}));
            }
            "ping" => return Ok(json!({})),
            "server/discover" => {
                json!({"supportedVersions": [MODERN], "capabilities": capabilities, "_meta": {"io.modelcontextprotocol/serverInfo": info}})
            }
            "tools/list" => json!({"tools": []}),
            "resources/templates/list" => json!({"resourceTemplates": []}),
            "resources/list" => {
                json!({"resources": [{"uri": self.uri(Canary::Decoy), "name": Canary::Decoy.skill(), "mimeType": "text/markdown"}]})
            }
            "skills/list" => json!({"skills": skills.map(|canary| self.entry(canary))}),
            "skills/get" => json!({"skill": self.entry(asked(&skills)?)}),
            "resources/read" => {
                json!({"contents": [{"uri": params["uri"], "mimeType": "text/markdown", "text": self.text(asked(&Canary::ALL)?)}]})
            }
            _ => return Err((-32601, "There is no such method.")),
        };
        if params["_meta"].get("io.modelcontextprotocol/protocolVersion").is_some() {
            result["resultType"] = "complete".into();
            result["ttlMs"] = 0.into();
            result["cacheScope"] = "private".into();
        }
        Ok(result)
    }

    /// Serves on standard input and output, until the input ends.
    pub fn serve(&self) -> Result<()> {
        let mut record = std::fs::File::options().append(true).create(true).open(self.record())?;
        let mut input = io::stdin().lock();
        let mut line = Vec::new();
        while input.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)? > 0 {
            let Ok(message @ Value::Object(_)) = serde_json::from_slice(&std::mem::take(&mut line)) else { continue };
            if record.metadata()?.len() + 2 * MAX_LINE < MAX_RECORD {
                let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
                record.write_all(format!("{}\n", json!({"time": time, "message": message})).as_bytes())?;
            }
            let (Some(id), Some(method)) = (message.get("id"), message["method"].as_str()) else { continue };
            let reply = match self.answer(method, &message["params"]) {
                Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
                Err((code, text)) => json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": text}}),
            };
            writeln!(io::stdout(), "{reply}")?;
        }
        Ok(())
    }
}
