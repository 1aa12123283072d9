//! Where agents keep skills.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use itertools::Itertools;
use skillway::internal::nearest;

use crate::clients::Client;
use crate::error::Usage;
use crate::places::{Roots, real};

/// Each agent's id, then the folder that holds its `skills` in a project and for the user, and
/// the others that it was seen to read in both places.
const KNOWN: [(&str, &str, &str, &[&str]); 15] = [
    ("claude-code", ".claude", "$CLAUDE", &[]),
    ("codex", ".agents", "$CODEX", &[".agents", ".codex"]),
    ("cursor", ".agents", ".cursor", &[]),
    ("github-copilot", ".agents", ".copilot", &[]),
    ("gemini-cli", ".agents", "$GEMINI", &[".agents", ".gemini"]),
    ("opencode", ".agents", "$XDG/opencode", &[".agents", ".claude", ".opencode"]),
    ("amp", ".agents", "$XDG/agents", &[]),
    ("cline", ".agents", ".agents", &[]),
    ("antigravity", ".agents", ".gemini/antigravity", &[]),
    ("windsurf", ".windsurf", ".codeium/windsurf", &[]),
    ("goose", ".goose", "$XDG/goose", &[]),
    ("roo", ".roo", ".roo", &[]),
    ("kiro-cli", ".kiro", ".kiro", &[]),
    ("openclaw", "", ".openclaw", &[]),
    ("pi", ".pi", "$PI", &[".agents"]),
];
/// Agents that use another's folders.
const ALIASES: [(&str, &str); 5] =
    [("vscode", "github-copilot"), ("zed", "cline"), ("warp", "cline"), ("replit", "amp"), ("universal", "amp")];

/// The known agent that `id` is probably a misspelling of. An id like none of them is allowed, as the user's own name
/// for `serve --agent`.
pub fn meant_by(id: &str) -> Option<&'static str> {
    let known = Client::ALL.map(Client::id).into_iter().chain(KNOWN.map(|(id, ..)| id));
    if known.clone().any(|known| known.eq_ignore_ascii_case(id)) { None } else { nearest(id, known) }
}

#[derive(Clone, Default)]
pub struct Agent {
    pub id: String,
    /// Its folder of skills for the user.
    pub user: Option<PathBuf>,
    /// The same for a project, from the project's folder.
    pub project: Option<PathBuf>,
    pub is_detected: bool,
    /// More folders that it reads, from the home folder and from a project's.
    pub also: Vec<PathBuf>,
}

pub struct Agents {
    pub all: Vec<Agent>,
    home: PathBuf,
}

impl Agents {
    /// One of `custom` replaces the known agent of its name.
    pub fn new(roots: &Roots, custom: &[Agent]) -> Self {
        let known = KNOWN.iter().filter(|(id, ..)| custom.iter().all(|agent| agent.id != *id));
        let known = known.map(|&(id, project, user, also)| {
            let own = match user {
                "$CLAUDE" => roots.claude(),
                "$CODEX" => roots.codex(),
                "$GEMINI" => roots.gemini(),
                "$PI" => roots.pi(),
                _ => user.strip_prefix("$XDG/").map_or_else(|| roots.home.join(user), |rest| roots.xdg.join(rest)),
            };
            // Other agents use the same skill folders as these two, so those folders do not show that they are
            // installed.
            let is_detected = match id {
                "amp" => roots.xdg.join("amp").is_dir(),
                "cline" => roots.home.join(".cline").is_dir(),
                _ => own.is_dir(),
            };
            Agent {
                id: id.to_owned(),
                user: Some(own.join("skills")),
                project: Some(Path::new(project).join("skills")),
                is_detected,
                also: also.iter().map(|folder| Path::new(folder).join("skills")).collect(),
            }
        });
        Self { all: known.chain(custom.iter().cloned()).collect(), home: roots.home.clone() }
    }

    pub fn get(&self, id: &str) -> Option<&Agent> {
        let find = |id: &str| self.all.iter().find(|agent| agent.id.eq_ignore_ascii_case(id));
        find(id).or_else(|| find(ALIASES.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(id))?.1))
    }

    pub fn detected(&self) -> impl Iterator<Item = &Agent> {
        self.all.iter().filter(|agent| agent.is_detected)
    }

    /// The agents that `--agent` names; `detected` stands for all on this machine.
    pub fn chosen(&self, ids: &[String]) -> Result<Vec<&Agent>> {
        let mut chosen = Vec::new();
        for id in ids {
            match self.get(id) {
                Some(agent) => chosen.push(agent),
                None if id == "detected" => chosen.extend(self.detected()),
                None => {
                    let known: Vec<&str> = self.all.iter().map(|agent| agent.id.as_str()).collect();
                    let hint = nearest(id, known.iter().copied()).map(|meant| format!("did you mean `{meant}`? "));
                    bail!(Usage(format!(
                        "there is no agent `{id}`; {}The agents are {}, and [agents.NAME] in the config adds one",
                        hint.unwrap_or_default(),
                        known.join(", ")
                    )));
                }
            }
        }
        Ok(chosen.into_iter().unique_by(|agent| &agent.id).collect())
    }

    /// The folders that `agent` reads, its own first: those of `project`, or else the user's.
    pub fn folders(&self, agent: &Agent, project: Option<&Path>) -> Vec<PathBuf> {
        let own = project.map_or_else(|| agent.user.clone(), |project| Some(project.join(agent.project.as_ref()?)));
        let also = agent.also.iter().map(|folder| project.unwrap_or(&self.home).join(folder));
        own.into_iter().chain(also).unique_by(|folder| real(folder)).collect()
    }

    /// Every folder where skills often are, each with its source's name. The project's come
    /// first, so that they win a name.
    pub fn usual_folders(&self, project: &Path) -> Vec<(&'static str, PathBuf)> {
        let of = |project| self.all.iter().flat_map(move |agent| self.folders(agent, project));
        let shared = Path::new(".agents").join("skills");
        // Skip a plain `skills` folder: a project may use that name for anything.
        let in_project = [project.join(&shared)]
            .into_iter()
            .chain(of(Some(project)).filter(|folder| *folder != project.join("skills")))
            .chain([".cursor", ".github"].map(|agent| project.join(agent).join("skills")));
        let of_user = [self.home.join(&shared)].into_iter().chain(of(None));
        let folders = in_project.map(|folder| ("project", folder)).chain(of_user.map(|folder| ("user", folder)));
        // One agent's folder is often a link to another's.
        folders.unique_by(|(_, folder)| real(folder)).collect()
    }
}
