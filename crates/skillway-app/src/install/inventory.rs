//! Which skills are installed, and how each stands to its source.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Context;
use anyhow::{Result, bail};
use skillway::format::{SKILL_MD, SkillPath};
use skillway::internal::{INSTALL_RECORD, suggestion_or};
use skillway::{Error, ErrorKind, Hub};
use skillway_config::places::{children, real};
use skillway_config::{Config, Invocation, Usage, stored};

use super::Generated;
use super::generate_all;
use super::with_aggregate;
use super::{Receipt, Record, SkillFolders, folder, generate};
use crate::assembly::HubOptions;
use crate::report::Reporter;

pub struct Installed {
    pub name: String,
    pub folder: PathBuf,
    /// The agents that read it, those on this machine first.
    pub agents: Vec<String>,
    /// The project that it is for, unless it is the user's.
    pub project: Option<PathBuf>,
    pub record: Record,
    /// What it was installed with.
    pub origin: Invocation,
}

impl Installed {
    /// The paths in it that were changed, added or deleted since we wrote it.
    pub fn edits(&self) -> Vec<String> {
        folder::edits(&self.folder, &self.record.files)
    }

    /// The file at `path` as it is now. A record may have come with a project, and is not to lead out of its folder.
    pub fn read(&self, path: &str) -> Option<Vec<u8>> {
        let file = real(&self.folder.join(SkillPath::new(path).ok()?.as_str()));
        std::fs::read(Some(file).filter(|file| file.starts_with(&self.folder) && file.is_file())?).ok()
    }

    /// Those of its recorded files that are there, as they are now.
    pub fn files(&self) -> Vec<(&String, Vec<u8>)> {
        self.record.files.keys().filter_map(|path| Some((path, self.read(path)?))).collect()
    }
}

#[derive(Clone, PartialEq)]
pub enum InstallState {
    Current,
    /// With what stands in the way of an update, if anything does.
    Outdated(Option<String>),
    /// In these files. The second field is how it would stand without the edits.
    Edited(Vec<String>, Box<Self>),
    /// Its server, which has this name, is switched off.
    Off(String),
    /// For this reason.
    SourceGone(String),
    /// Its source cannot be reached, for this reason.
    Unknown(String),
}

impl InstallState {
    /// What it means for the user.
    pub fn detail(&self) -> String {
        match self {
            Self::Edited(files, source) => {
                let edits = format!("it has edits ({})", skillway::internal::shorten(&files.join(", "), 200));
                match &**source {
                    Self::Current => edits,
                    Self::Outdated(None) => format!("{edits}, and its source has changed too"),
                    source => format!("{edits}, and {}", source.detail()),
                }
            }
            Self::Off(server) => {
                format!("its server `{server}` is switched off, so its script fails until that is on again")
            }
            Self::SourceGone(reason) => {
                format!("its source is gone, so it gets no updates; `skillway uninstall` removes it. {reason}")
            }
            Self::Unknown(reason) => format!("its source was not reached. {reason}"),
            Self::Outdated(Some(obstacle)) => obstacle.clone(),
            Self::Outdated(None) => "`skillway install --update` refreshes it".to_owned(),
            Self::Current => String::new(),
        }
    }

    pub fn word(&self) -> &'static str {
        match self {
            Self::Current => "current",
            Self::Outdated(_) => "outdated",
            Self::Edited(..) => "edited",
            Self::Off(_) => "switched off",
            Self::SourceGone(_) => "source gone",
            Self::Unknown(_) => "unknown",
        }
    }
}

/// All that we have receipts for, and any other in the user's and this project's folders.
pub fn inventory(invocation: &Invocation, reporter: &dyn Reporter) -> Result<Vec<Installed>> {
    inventory_where(invocation, |_| true, reporter)
}

/// Those of them whose folder `is_wanted`.
pub fn inventory_where(
    invocation: &Invocation,
    is_wanted: impl Fn(&Path) -> bool,
    reporter: &dyn Reporter,
) -> Result<Vec<Installed>> {
    let skill_folders = SkillFolders::new(invocation)?;
    let agents = invocation.agents(&invocation.config()?)?;
    let warn = |error: anyhow::Error| reporter.warn(&format!("{error:#}"));
    let scopes = |here: &Path| [None, Some(here.to_owned())];
    let skill_roots = scopes(&invocation.here).into_iter().flat_map(|project| {
        agents.all.iter().flat_map(|agent| agents.folders(agent, project.as_deref())).collect::<Vec<_>>()
    });
    let found =
        skill_roots.flat_map(|skill_root| children(&real(&skill_root))).map(|folder| (folder, invocation.clone()));
    let receipts = children(&skill_folders.receipts)
        .into_iter()
        .filter_map(|file| stored::read::<Receipt>(&file).map_err(warn).ok()?);
    let receipted = receipts.map(|receipt| {
        (receipt.folder, Invocation { named_config: receipt.config, here: receipt.here, ..invocation.clone() })
    });

    let mut all = Vec::new();
    let candidates: BTreeMap<PathBuf, Invocation> = found
        .chain(receipted)
        .filter(|(folder, _)| is_wanted(folder) && folder.join(INSTALL_RECORD).is_file())
        .collect();
    for (folder, origin) in candidates {
        let Ok(Some(record)) = skill_folders.record(&folder).map_err(warn) else { continue };
        let readers = scopes(&origin.here).into_iter().map(|project| {
            let reads = |agent: &&_| {
                agents
                    .folders(agent, project.as_deref())
                    .iter()
                    .any(|skill_root| folder.parent() == Some(&real(skill_root)))
            };
            (agents.all.iter().filter(reads).collect::<Vec<_>>(), project)
        });
        let (mut readers, project) = readers.into_iter().find(|(readers, _)| !readers.is_empty()).unwrap_or_default();
        readers.sort_by_key(|agent| !agent.is_detected);
        let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let origin = Invocation { workspace: record.workspace.clone(), agent: record.version_for.clone(), ..origin };
        all.push(Installed {
            name,
            folder,
            agents: readers.iter().map(|agent| agent.id.clone()).collect(),
            project,
            record,
            origin,
        });
    }
    all.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(all)
}

/// The named config, the working folder, the workspace, and the agent whose versions of skills are meant.
type OriginKey = (Option<PathBuf>, PathBuf, Option<String>, Option<String>);

/// A hub for each config, project and workspace that something was installed from.
#[derive(Default)]
pub struct Origins {
    hubs: HashMap<OriginKey, Hub>,
    /// The hub of one config and project, which is somebody else's to close.
    lent: Option<(Invocation, Hub)>,
}

impl Origins {
    /// Reuses `hub` for the skills that were installed with the same config and folder as `invocation`.
    pub fn beside(invocation: &Invocation, hub: &Hub) -> Self {
        Self { lent: Some((invocation.clone(), hub.clone())), ..Self::default() }
    }

    fn lent_for(&self, config: &Option<PathBuf>, here: &Path) -> Option<&Hub> {
        self.lent.as_ref().filter(|(own, _)| own.named_config == *config && own.here == here).map(|(_, hub)| hub)
    }

    pub fn hub(&mut self, origin: &Invocation) -> Result<Hub> {
        let key = (origin.named_config.clone(), origin.here.clone(), origin.workspace.clone(), origin.agent.clone());
        if !self.hubs.contains_key(&key) {
            let lent = self.lent_for(&key.0, &key.1).filter(|_| key.3.is_none());
            let lent =
                lent.and_then(|hub| key.2.as_ref().map_or_else(|| Some(hub.clone()), |name| hub.within_named(name)));
            self.hubs.insert(key.clone(), lent.map_or_else(|| HubOptions::default().start(origin), Ok)?);
        }
        Ok(self.hubs[&key].clone())
    }

    fn hub_of(&mut self, installed: &Installed) -> Result<Hub> {
        let Installed { record, origin, .. } = installed;
        let hub = self.hub(origin)?;
        Ok(if record.is_aggregate { with_aggregate(hub, true) } else { hub })
    }

    /// What `installed` would be if it were installed now.
    pub async fn regenerate(&mut self, installed: &Installed, reporter: &dyn Reporter) -> Result<Generated> {
        let Installed { record, origin, .. } = installed;
        let named = std::slice::from_ref(record.source());
        let (mut skills, mut errors) =
            generate_all(origin, &self.hub_of(installed)?, named, &record.style, reporter).await?;
        // An aggregate that lacks a server for now is not to lose it.
        errors.pop().map_or(Ok(()), Err)?;
        let mut skill = skills.pop().with_context(|| format!("`{}` cannot be generated now", record.skill))?;
        skill.record.package.clone_from(&record.package);
        skill.record.version_for.clone_from(&record.version_for);
        Ok(skill)
    }

    /// It starts only the server of a published skill. Another whose tools are no longer known counts as outdated.
    pub async fn state(&mut self, installed: &Installed) -> InstallState {
        let source = self.state_without_edits(installed).await;
        let edits = installed.edits();
        if edits.is_empty() { source } else { InstallState::Edited(edits, Box::new(source)) }
    }

    async fn state_without_edits(&mut self, installed: &Installed) -> InstallState {
        let Installed { folder, record, origin, .. } = installed;
        let hub = match self.hub_of(installed) {
            Ok(hub) => hub,
            Err(error) => return InstallState::SourceGone(format!("{error:#}")),
        };
        let server = record.source().split(':').next().unwrap_or_default();
        let is_off = || origin.config().is_ok_and(|config| config.is_off(server));
        if record.published.is_some()
            && let Err(error) = hub.refresh(&record.skill).await
            && error.kind() == ErrorKind::Unavailable
        {
            return InstallState::Unknown(error.to_string());
        }
        let catalog = hub.catalog().await;
        let unreached =
            catalog.problems().iter().find(|problem| ["source-unavailable", "source-refused"].contains(&problem.code));
        match generate(origin, &hub, record.source(), &record.style).await {
            Err(_) if is_off() => InstallState::Off(server.to_owned()),
            Err(Error::Skipped { code, reason, .. }) if code.starts_with("config-") => InstallState::Unknown(reason),
            Err(Error::UnknownSkill { .. } | Error::Skipped { .. }) if let Some(problem) = unreached => {
                InstallState::Unknown(problem.message.clone())
            }
            Ok(ref now) if let Some(member) = now.missing_members.first() => {
                InstallState::Outdated(Some(format!("the tools of its member `{member}` are not known")))
            }
            Ok(now) if now.record.files == record.files && folder::has_its_programs(folder, &now.exported) => {
                InstallState::Current
            }
            Err(error @ (Error::UnknownSkill { .. } | Error::Skipped { .. })) => {
                InstallState::SourceGone(error.to_string())
            }
            Err(error) if record.published.is_some() => InstallState::Outdated(Some(error.to_string())),
            _ => InstallState::Outdated(None),
        }
    }

    pub async fn close(self) {
        let own = self
            .hubs
            .iter()
            .filter(|((config, here, _, agent), _)| agent.is_some() || self.lent_for(config, here).is_none());
        futures::future::join_all(own.map(|(_, hub)| hub.close())).await;
    }
}

/// The names of the skills that the agent of `context` loads from its own folders.
pub fn known_to_agent(invocation: &Invocation, config: &Config) -> Vec<String> {
    let Some((id, agents)) = invocation.agent.as_ref().zip(invocation.agents(config).ok()) else { return Vec::new() };
    let Some(agent) = agents.get(id) else { return Vec::new() };
    let skill_roots = [None, Some(&*invocation.here)].into_iter().flat_map(|project| agents.folders(agent, project));
    let known = skill_roots.flat_map(|skill_root| children(&skill_root)).filter_map(|folder| {
        let name = folder.file_name()?.to_str()?.to_owned();
        if let Ok(Some(Record { published: Some(_), skill, .. })) = stored::read(&folder.join(INSTALL_RECORD)) {
            return Some(skill);
        }
        // A skill with a server's name counts only if we installed it, since the user's own skill of that name lacks
        // the tools.
        let mark = if config.server(&name).is_some() { INSTALL_RECORD } else { SKILL_MD };
        folder.join(mark).is_file().then_some(name)
    });
    known.collect()
}

/// The installs of the skills `names` for the agents `ids`. An empty list means all.
pub fn select(
    invocation: &Invocation,
    names: &[String],
    ids: &[String],
    in_project: bool,
    reporter: &dyn Reporter,
) -> Result<Vec<Installed>> {
    let agents = invocation.agents(&invocation.config()?)?;
    let chosen = agents.chosen(ids)?;
    let is_named = |installed: &Installed, name: &String| {
        installed.name == *name || installed.record.skill == *name || installed.record.package.as_ref() == Some(name)
    };
    let mut all = inventory(invocation, reporter)?;
    all.retain(|installed| {
        (ids.is_empty() || chosen.iter().any(|agent| installed.agents.contains(&agent.id)))
            && (!in_project || installed.project.as_ref() == Some(&invocation.here))
    });
    if let Some(name) = names.iter().find(|name| !all.iter().any(|installed| is_named(installed, name))) {
        let hint = suggestion_or(
            name,
            all.iter().map(|installed| installed.name.as_str()),
            "`skillway installed` lists what it has",
        );
        bail!(Usage(format!("Skillway has installed no `{name}` there; {hint}")));
    }
    all.retain(|installed| names.is_empty() || names.iter().any(|name| is_named(installed, name)));
    Ok(all)
}
