//! One entry of a `server.json` as a source: one skill, held to that entry's rules.

use std::sync::{Arc, Mutex};

use skillway::format::{Manifest, Problem, SkillPath};
use skillway::internal::lock;
use skillway::{Change, Error, Origin, Skill, Source, Supply, async_trait};
use skillway_config::agentskills::SkillRules;

/// `inner` is named by the skill's id, and holds its folder.
pub struct SingleSkill {
    inner: Box<dyn Source>,
    rules: SkillRules,
    latest: Mutex<Option<Arc<Bounded>>>,
}

struct Bounded {
    skill: Arc<dyn Skill>,
    max_file_bytes: u64,
}

impl SingleSkill {
    pub fn new(inner: impl Source, rules: SkillRules) -> Self {
        Self { inner: Box::new(inner), rules, latest: Mutex::default() }
    }

    /// Checks the skill against its `trust`. If a file changes later, the hub's own check fails and reloads this
    /// source, which checks again.
    async fn verify(&self, skill: &Arc<dyn Skill>) -> Result<(), String> {
        let Some(trust) = self.rules.trust.clone() else { return Ok(()) };
        let id = self.name().to_owned();
        let skill = skill.clone();
        let verify = move || match skill.origin().folder().zip(skill.manifest()) {
            Some((folder, manifest)) => trust.verify(&id, folder, manifest),
            None => Err("it has no files".to_owned()),
        };
        tokio::task::spawn_blocking(verify).await.map_err(|error| error.to_string())?
    }
}

#[async_trait]
impl Source for SingleSkill {
    fn name(&self) -> &str {
        self.inner.name()
    }

    async fn load(&self) -> Supply {
        let id = self.name();
        let mut supply = self.inner.load().await;
        // A `SKILL.md` in a subfolder is one of this skill's files, and not a second skill.
        let own =
            supply.skills.drain(..).filter(|skill| skill.origin().folder().is_some_and(|folder| folder.ends_with(id)));
        let Some(skill) = own.min_by_key(|skill| skill.origin().folder().map(|folder| folder.iter().count())) else {
            let missing = Problem::error("no-skill", format!("the folder of `{id}` has no SKILL.md; check its `root`"));
            let is_explained = supply.problems.iter().any(|problem| problem.severity == missing.severity);
            supply.problems.extend((!is_explained).then(|| missing.skipping(id)));
            return supply;
        };
        if let Err(reason) = self.verify(&skill).await {
            let message = format!("`{id}` is refused by its `trust`: {reason}");
            supply.problems.push(Problem::error("skill-untrusted", message).skipping(id));
            return supply;
        }
        let mut latest = lock(&self.latest);
        latest.take_if(|latest| !Arc::ptr_eq(&latest.skill, &skill));
        let max_file_bytes = self.rules.max_file_bytes.unwrap_or(u64::MAX);
        supply.skills.push(latest.get_or_insert_with(|| Arc::new(Bounded { skill, max_file_bytes })).clone());
        supply
    }

    async fn changed(&self) -> Change {
        self.inner.changed().await
    }

    async fn close(&self) {
        self.inner.close().await;
    }
}

#[async_trait]
impl Skill for Bounded {
    fn name(&self) -> &str {
        self.skill.name()
    }

    fn description(&self) -> &str {
        self.skill.description()
    }

    fn origin(&self) -> Origin<'_> {
        self.skill.origin()
    }

    fn manifest(&self) -> Option<&Manifest> {
        self.skill.manifest()
    }

    async fn read(&self, path: &SkillPath) -> Result<Vec<u8>, Error> {
        match self.manifest().and_then(|manifest| manifest.file(path.as_str())) {
            Some(file) if file.size > self.max_file_bytes => Err(Error::Forbidden {
                reason: format!(
                    "`{path}` has {} bytes, and `max_file_bytes` allows {}.",
                    file.size, self.max_file_bytes
                ),
            }),
            _ => self.skill.read(path).await,
        }
    }
}
