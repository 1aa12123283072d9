//! The skills that a server publishes: listed from its entries, with each file fetched when it is read.

use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;

use async_trait::async_trait;
use skillway_format::limits::{MAX_SKILL_BYTES, MAX_SKILL_FILES};
use skillway_format::{Listed, Manifest, Problem, SkillPath, VerifyError};

use super::extension::Skills;
use crate::sources::mcp::lifecycle::runner::Runner;
use crate::sys::blocking::blocking;
use crate::{Error, Origin, Publication, ServerBacking, Skill, Supply, shorten, write_atomically};

/// One server's published skills, as they were last listed.
#[derive(Default)]
pub(crate) struct PublishedSkills {
    skills: Vec<Arc<Published>>,
    problems: Vec<Problem>,
}

struct Published {
    publication: Publication,
    runner: Arc<Runner>,
}

fn admit(entry: &serde_json::Value) -> Result<Listed, Problem> {
    let listed = Listed::read(entry)?;
    let files = listed.manifest().files().len();
    let bytes = listed.manifest().size();
    if listed.manifest().over_limit().is_none() {
        return Ok(listed);
    }
    let message =
        format!("it has {files} files of {bytes} bytes, and the limits are {MAX_SKILL_FILES} and {MAX_SKILL_BYTES}");
    Err(Problem::error("entry-too-large", message))
}

impl PublishedSkills {
    /// Takes a new listing. An unchanged skill stays the same value. It blocks.
    pub fn fill(&mut self, listing: &Skills, runner: &Arc<Runner>) {
        let config = &runner.config;
        let old = std::mem::take(self).skills;
        let old: HashMap<&str, &Arc<Published>> = old.iter().map(|skill| (skill.listed().uri(), skill)).collect();
        let about =
            |fault: &String| Problem::warning("skills-unlisted", format!("the server `{}` {fault}", config.name));
        self.problems.extend(listing.fault.as_ref().map(about));

        let mut seen = HashMap::new();
        for entry in &listing.entries {
            let uri = entry["uri"].as_str().unwrap_or_default();
            let admitted = match seen.insert(uri, entry) {
                // A server that ignores the cursor repeats a page.
                Some(earlier) if earlier == entry => continue,
                Some(_) if !uri.is_empty() => {
                    Err(Problem::error("entry-duplicate", "it lists that URI twice; the first entry counts"))
                }
                _ => admit(entry),
            };
            match admitted {
                Ok(listed) => self.skills.push(match old.get(uri).filter(|old| *old.listed() == listed) {
                    Some(&unchanged) => unchanged.clone(),
                    None => Arc::new(Published { publication: config.publication(listed), runner: runner.clone() }),
                }),
                Err(mut problem) => {
                    let name = entry["frontmatter"]["name"].as_str().or(uri.rsplit('/').nth(1)).unwrap_or_default();
                    problem.message = format!(
                        "the server `{}` publishes {:?}, and {}",
                        config.name,
                        shorten(uri, 200),
                        shorten(&problem.message, 500)
                    );
                    self.problems.push(problem.skipping(&format!("{}:{}", config.skill_name(), shorten(name, 100))));
                }
            }
        }
    }

    pub fn supply(&self) -> Supply {
        Supply::new(self.skills.iter().map(|skill| skill.clone() as Arc<dyn Skill>).collect(), self.problems.clone())
    }
}

impl Published {
    fn listed(&self) -> &Listed {
        self.publication.listed()
    }

    /// Whether the server, when last asked, listed anything else for it.
    fn is_outdated(&self) -> bool {
        let listing = self.runner.listings.current().unwrap_or_default();
        let entry = listing.skills.entries.iter().find(|entry| entry["uri"] == self.listed().uri());
        entry.is_none_or(|entry| Listed::read(entry).as_ref() != Ok(self.listed()))
    }

    async fn download(&self, uri: &str) -> Result<Vec<u8>, Error> {
        let (_lease, connection) = self.runner.connection().await?;
        let after = self.runner.config.policy.call_timeout;
        let late = || Error::Timeout { tool: shorten(uri, 200), after };
        tokio::time::timeout(after, connection.read_file(uri)).await.map_err(|_| late())?
    }

    /// Keeps a verified file, and drops those of earlier revisions.
    async fn keep(&self, name: String, bytes: Vec<u8>) {
        let publication = self.publication.clone();
        blocking(move || {
            let (Some(folder), kept) = (&publication.cache, publication.files_to_keep()) else { return };
            // Without the cache it is only fetched again.
            _ = write_atomically(&folder.join(name), &bytes);
            for file in folder.read_dir().into_iter().flatten().flatten() {
                if file.file_name().to_str().is_some_and(|name| name.len() == 64 && !kept.contains(name)) {
                    _ = std::fs::remove_file(file.path());
                }
            }
        })
        .await;
    }
}

#[async_trait]
impl Skill for Published {
    fn name(&self) -> &str {
        self.listed().manifest().frontmatter().name()
    }

    fn description(&self) -> &str {
        self.listed().manifest().frontmatter().description()
    }

    fn origin(&self) -> Origin<'_> {
        Origin::Published(self.publication.server())
    }

    fn manifest(&self) -> Option<&Manifest> {
        Some(self.listed().manifest())
    }

    async fn read(&self, path: &SkillPath) -> Result<Vec<u8>, Error> {
        let manifest = self.listed().manifest();
        let skill = format!("{}:{}", self.runner.config.skill_name(), self.name());
        let (Some(file), Some(uri)) = (manifest.file(path.as_str()), self.listed().uri_of(path.as_str())) else {
            return Err(Error::Unverified { skill, fault: Box::new(VerifyError::Unlisted(path.clone())) });
        };
        let cached = self.publication.cache.as_ref().map(|folder| folder.join(file.digest.hex()));
        let size = file.size;
        let cached = blocking(move || {
            let mut bytes = Vec::new();
            std::fs::File::open(cached.filter(|file| file.is_file())?)
                .ok()?
                .take(size + 1)
                .read_to_end(&mut bytes)
                .ok()?;
            Some(bytes)
        });
        if let Some(Ok(verified)) = cached.await.map(|bytes| manifest.verify(path, bytes)) {
            return Ok(verified.into_bytes());
        }

        let verified = self.download(uri).await.map(|bytes| manifest.verify(path, bytes));
        // "Verification on Read": the entry may be stale, and the hub then goes on from the new one.
        if matches!(verified, Ok(Err(_)) | Err(Error::Failed { .. } | Error::Protocol { .. })) {
            _ = self.index().await;
        }
        if self.is_outdated() {
            return Err(Error::Unreadable {
                skill,
                path: path.to_string(),
                reason: "it keeps changing on its server".to_owned(),
            });
        }
        let bytes = verified?.map_err(|fault| Error::Unverified { skill, fault: Box::new(fault) })?.into_bytes();
        self.keep(file.digest.hex(), bytes.clone()).await;
        Ok(bytes)
    }

    fn backing(&self) -> &dyn ServerBacking {
        self
    }
}

#[async_trait]
impl ServerBacking for Published {
    fn publication(&self) -> Option<&Publication> {
        Some(&self.publication)
    }

    async fn index(&self) -> Result<(), Error> {
        self.runner.recheck_skill(self.listed().uri()).await
    }
}
