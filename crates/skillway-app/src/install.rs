//! Writing skills out, and knowing afterwards which folders are ours and whether they were edited.

mod batch;
mod folder;
mod inventory;
mod of_packages;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use futures::StreamExt;
use serde::{Deserialize, Serialize};
use skillway::Hub;
use skillway::format::{Digest, SKILL_MD};
use skillway::internal::{ExportOptions, Exported, INSTALL_RECORD};
use skillway_config::agents::{Agent, Agents};
use skillway_config::places::real;
use skillway_config::{Invocation, Refusal, Usage, stored};

use crate::assembly;
use crate::report::Reporter;

pub use batch::{Batch, InstallReport, restore, update};
pub use inventory::{InstallState, Installed, Origins, inventory, inventory_where, known_to_agent, select};
pub use of_packages::unlock_installs;

const GENERATED_AT_ONCE: usize = 4;

// How a skill is generated.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default)]
pub struct Style {
    /// Document every tool whole, however long that makes the skill
    #[arg(long)]
    pub full_docs: bool,
    /// Make the script call the Skillway at this URL instead of local servers
    #[arg(long, value_name = "URL")]
    pub endpoint: Option<String>,
    /// Use another name. This works only for a single skill
    #[arg(long = "as", value_name = "NAME")]
    pub rename: Option<String>,
}

/// What a folder was made from, and what it held then. It may be committed, so it has no local path.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub skill: String,
    /// For a skill that an MCP server publishes, `SERVER:URI`. Its name is only a label.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub published: Option<String>,
    /// The package that has the skill.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
    /// The agent whose own version of the skill this is, where the package has one for each.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version_for: Option<String>,
    pub workspace: Option<String>,
    /// Whether it is one skill for all the servers of that workspace. It stays so, whatever the config says later.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_aggregate: bool,
    #[serde(flatten)]
    pub style: Style,
    pub files: BTreeMap<String, String>,
}

impl Record {
    /// What to ask a hub for.
    pub fn source(&self) -> &String {
        self.published.as_ref().unwrap_or(&self.skill)
    }
}

/// What our state holds about a folder that we wrote.
#[derive(Clone, Serialize, Deserialize)]
struct Receipt {
    folder: PathBuf,
    /// The file that `--config` named.
    config: Option<PathBuf>,
    /// The working folder, which decides on a project's config.
    here: PathBuf,
    /// The record of an exported skill. An export leaves no record in its own folder.
    export: Option<Record>,
}

#[derive(Clone)]
pub struct Generated {
    pub record: Record,
    pub exported: Exported,
    /// For an aggregate, the members that it lacks because their servers cannot be had now.
    pub missing_members: Vec<String>,
    /// The versions that its package has for particular agents.
    versions: Vec<Generated>,
    /// Whether the project's own config supplies it, so that a colleague can install it too.
    is_projects: bool,
}

impl Generated {
    /// A folder that is made of nothing but these files.
    pub(crate) fn of(exported: Exported) -> Self {
        let files =
            exported.files.iter().map(|(path, file)| (path.to_string(), Digest::of(&file.bytes).to_string())).collect();
        let record = Record {
            skill: exported.name.clone(),
            published: None,
            package: None,
            version_for: None,
            workspace: None,
            is_aggregate: false,
            style: Style::default(),
            files,
        };
        Self { record, exported, missing_members: Vec::new(), versions: Vec::new(), is_projects: false }
    }

    /// A member that this aggregate lacks, and that the `installed` one has.
    fn lost_member(&self, installed: &Record) -> Option<&String> {
        self.missing_members.iter().find(|member| installed.files.contains_key(&format!("references/{member}.md")))
    }
}

/// What writing a skill to a folder comes to.
#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Added,
    Updated,
    Unchanged,
}

impl Change {
    fn word(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Updated => "updated",
            Self::Unchanged => "unchanged",
        }
    }
}

/// `skill` as a folder. It starts no server but one that publishes it.
pub async fn generate(
    invocation: &Invocation,
    hub: &Hub,
    skill: &str,
    style: &Style,
) -> Result<Generated, skillway::Error> {
    let mut options = ExportOptions::default();
    options.full_docs = style.full_docs;
    options.endpoint = style.endpoint.clone();
    options.rename = style.rename.clone();
    options.home = invocation.roots().ok().map(|roots| roots.home);
    let plain = Generated::of(hub.export(skill, &options).await?);
    let workspace = hub.workspace().map(|workspace| workspace.name);
    let entry = hub.find(skill).await.ok().filter(|entry| entry.publication().is_some());
    let published = entry
        .as_ref()
        .and_then(|entry| entry.publication())
        .map(|own| format!("{}:{}", own.server(), own.listed().uri()));
    let missing_members = missing_members(hub, skill).await;
    let is_aggregate = is_aggregate(hub, skill);
    let skill = entry.as_ref().map_or(skill, |entry| entry.name()).to_owned();
    Ok(Generated {
        record: Record { skill, published, workspace, is_aggregate, style: style.clone(), ..plain.record },
        missing_members,
        ..plain
    })
}

fn is_aggregate(hub: &Hub, skill: &str) -> bool {
    hub.workspace().is_some_and(|workspace| workspace.aggregate && workspace.name == skill)
}

/// The `hub` of a workspace, with this in place of the `aggregate` that the config gives it.
pub fn with_aggregate(hub: Hub, aggregate: bool) -> Hub {
    let Some(mut workspace) = hub.workspace().filter(|workspace| workspace.aggregate != aggregate) else { return hub };
    workspace.aggregate = aggregate;
    hub.within(workspace)
}

async fn missing_members(hub: &Hub, skill: &str) -> Vec<String> {
    if !is_aggregate(hub, skill) {
        return Vec::new();
    }
    let catalog = hub.catalog().await;
    let unlisted = catalog
        .entries()
        .iter()
        .filter(|entry| !entry.is_indexed())
        .filter_map(|entry| entry.names().last().map(str::to_owned));
    let misconfigured = catalog.problems().iter().filter(|problem| problem.code.starts_with("config-"));
    unlisted.chain(misconfigured.filter_map(|problem| problem.skipped.as_deref().map(str::to_owned))).collect()
}

/// The skills `named`, or all in scope, with their servers indexed first; and why some cannot be had.
pub async fn generate_all(
    invocation: &Invocation,
    hub: &Hub,
    named: &[String],
    style: &Style,
    reporter: &dyn Reporter,
) -> Result<(Vec<Generated>, Vec<anyhow::Error>)> {
    let aggregate = hub.workspace().filter(|workspace| workspace.aggregate).map(|workspace| workspace.name);
    let aggregate = aggregate.as_ref();
    let mut names = if named.is_empty() { hub.exportable().await } else { Vec::new() };
    for name in named {
        names.push(if Some(name) == aggregate { name.clone() } else { hub.find(name).await?.name().to_owned() });
    }
    let mut seen = std::collections::HashSet::new();
    names.retain(|name| seen.insert(name.clone()));
    if style.rename.is_some() && names.len() != 1 {
        bail!(Usage(format!(
            "only a single skill can get another name (option --as), and here are {}; choose one",
            names.len()
        )));
    }

    let needs_all = aggregate.is_some_and(|name| names.contains(name));
    let mut errors: Vec<anyhow::Error> = Vec::new();
    for (name, error) in assembly::index(hub, |name| needs_all || seen.contains(name), reporter).await {
        names.retain(|wanted| *wanted != name || Some(wanted) == aggregate);
        errors.push(error.into());
    }
    if named.is_empty() && style.rename.is_none() {
        // Indexing may have shown more of these.
        for entry in hub.catalog().await.entries() {
            let Some(publication) = entry.publication() else { continue };
            names.retain(|name| name != entry.name());
            match publication.approval().allows() {
                true => names.push(entry.name().to_owned()),
                false => reporter.note(&format!("`{0}` is left out; it needs `skillway approve {0}`.", entry.name())),
            }
        }
    }
    // The bare name comes first, and so keeps the folder.
    names.sort_by_key(|name| name.contains(':'));
    let mut skills = Vec::new();
    let mut owners = HashMap::new();
    let generating: Vec<_> = names.iter().map(|name| generate(invocation, hub, name, style)).collect();
    let generated: Vec<_> = futures::stream::iter(generating).buffered(GENERATED_AT_ONCE).collect().await;
    for (name, outcome) in names.iter().zip(generated) {
        match outcome {
            Ok(skill) => match *owners.entry(skill.exported.name.clone()).or_insert(name) {
                owner if owner == name => skills.push(skill),
                owner => errors.push(clash(name, owner, Path::new(&skill.exported.name)).into()),
            },
            Err(error) => errors.push(error.into()),
        }
    }
    Ok((skills, errors))
}

fn clash(skill: &str, owner: &str, folder: &Path) -> Refusal {
    Refusal(format!(
        "`{skill}` and `{owner}` would both be written to the folder {}; take `{skill}` alone, under another name (option --as NAME)",
        folder.display()
    ))
}

/// The folders that we write, and our receipts for them.
pub struct SkillFolders<'a> {
    invocation: &'a Invocation,
    receipts: PathBuf,
    /// Whether the user has agreed to lose their edits of a folder.
    discards_edits: bool,
}

impl<'a> SkillFolders<'a> {
    pub fn new(invocation: &'a Invocation) -> Result<Self> {
        Ok(Self { invocation, receipts: invocation.places()?.state.join("installs"), discards_edits: false })
    }

    /// The same, but it replaces and deletes our folders even if they were edited.
    #[must_use]
    pub fn discarding_edits(self) -> Self {
        Self { discards_edits: true, ..self }
    }

    /// The record of `folder`, if we wrote it. A link never counts as ours, wherever it leads.
    fn record(&self, folder: &Path) -> Result<Option<Record>> {
        if !folder.symlink_metadata().is_ok_and(|folder| folder.is_dir()) {
            return Ok(None);
        }
        let of_export =
            || Ok(stored::read::<Receipt>(&stored::about(&self.receipts, folder))?.and_then(|receipt| receipt.export));
        stored::read(&folder.join(INSTALL_RECORD))?.map_or_else(of_export, |record| Ok(Some(record)))
    }

    /// What installing `skill` as `folder` would do, or its refusal.
    pub fn check(&self, skill: &Generated, folder: &Path) -> Result<Change> {
        self.judge(skill, folder, false)
    }

    fn judge(&self, skill: &Generated, folder: &Path, is_export: bool) -> Result<Change> {
        let is_empty = !folder.is_symlink() && folder.read_dir().is_ok_and(|mut children| children.next().is_none());
        if folder.symlink_metadata().is_err() || is_empty {
            return Ok(Change::Added);
        }
        let is_as_wanted = folder::edits(folder, &skill.record.files).is_empty();
        let name = &skill.record.skill;
        let place = folder.display();
        match self.record(folder)? {
            None if is_as_wanted => Ok(Change::Unchanged),
            None => bail!(Refusal(format!(
                "`{name}` was not written, for {place} is there and is not Skillway's; move that, or give the skill another name (option --as NAME)"
            ))),
            Some(record) if record.source() != skill.record.source() && !is_as_wanted => {
                bail!(clash(name, &record.skill, folder))
            }
            Some(Record { workspace: Some(workspace), .. })
                if skill.record.workspace.as_ref() != Some(&workspace) && !is_as_wanted =>
            {
                bail!(Refusal(format!(
                    "{place} is limited to the workspace `{workspace}`, and this would lift that limit; remove it first, or give the skill another name (option --as NAME)"
                )))
            }
            Some(record) if is_as_wanted => {
                // An exported folder lacks the record by which installs are found.
                let is_complete =
                    (is_export || has_record(folder)) && folder::has_its_programs(folder, &skill.exported);
                Ok(if is_complete && record == skill.record { Change::Unchanged } else { Change::Updated })
            }
            Some(record) if let Some(member) = skill.lost_member(&record) => bail!(Refusal(format!(
                "{place} is kept as it is, since `{member}` is not available and would be lost from it; `skillway doctor` says why"
            ))),
            Some(record) => self.refuse_if_edited(folder, &record).map(|()| Change::Updated),
        }
    }

    /// Writes `skill` as `folder`, unless that would destroy something. An export leaves no record in it.
    pub fn put(&self, skill: &Generated, folder: &Path, is_export: bool, reporter: &dyn Reporter) -> Result<Change> {
        stored::refuse_if_later(&stored::about(&self.receipts, folder))?;
        // An export over an install leaves it installed.
        let is_export = is_export && !has_record(folder);
        let change = self.judge(skill, folder, is_export)?;
        if change != Change::Unchanged {
            let record = (!is_export).then(|| stored::bytes(&skill.record)).transpose()?;
            folder::replace(folder, &skill.exported, record)?;
            let config = self.invocation.named_config.clone();
            let here = self.invocation.here.clone();
            let receipt =
                Receipt { folder: real(folder), config, here, export: is_export.then(|| skill.record.clone()) };
            // A sandbox may let us write the skill and not our state.
            if let Err(error) = stored::write(&stored::about(&self.receipts, folder), &receipt) {
                reporter.warn(&format!(
                    "{error:#}; Skillway may later fail to recognise that it wrote {}",
                    folder.display()
                ));
            }
        }
        Ok(change)
    }

    fn refuse_if_edited(&self, folder: &Path, record: &Record) -> Result<()> {
        match &folder::edits(folder, &record.files)[..] {
            [] => Ok(()),
            _ if self.discards_edits => Ok(()),
            edits => bail!(Refusal(format!(
                "{} has edits ({}), and was left as it is; move or delete it yourself if you do not need them",
                folder.display(),
                skillway::internal::shorten(&edits.join(", "), 200)
            ))),
        }
    }

    /// Deletes a folder that we wrote and that nobody has edited.
    pub fn remove(&self, folder: &Path, dry_run: bool) -> Result<()> {
        let receipt = stored::about(&self.receipts, folder);
        stored::refuse_if_later(&receipt)?;
        match self.record(folder)? {
            Some(record) => self.refuse_if_edited(folder, &record)?,
            None if folder.symlink_metadata().is_ok() => {
                bail!(Refusal(format!("{} is not Skillway's, and was left alone", folder.display())))
            }
            None => return Ok(()),
        }
        if !dry_run {
            folder::remove(folder)?;
            _ = std::fs::remove_file(receipt);
        }
        Ok(())
    }
}

fn has_record(folder: &Path) -> bool {
    folder.join(INSTALL_RECORD).is_file()
}

/// Where `skill` goes so that each of `chosen` sees it once: each folder, with the agents that it serves.
pub fn places_for<'a>(
    skill: &Generated,
    chosen: &[&'a Agent],
    agents: &Agents,
    project: Option<&Path>,
) -> Result<Vec<(PathBuf, Vec<&'a str>)>> {
    let name = &skill.exported.name;
    let mut reads: Vec<(&Agent, Vec<PathBuf>)> =
        chosen.iter().map(|agent| (*agent, agents.folders(agent, project))).collect();
    // An agent that also reads other agents' folders chooses last, so that it can use a copy that is there already.
    reads.sort_by_key(|(_, folders)| folders.len());
    let mut places: Vec<(PathBuf, Vec<&str>)> = Vec::new();
    for (agent, folders) in reads {
        let folders: Vec<PathBuf> = folders.iter().map(|folder| folder.join(name)).collect();
        let Some(folder) = folders.iter().find(|folder| folder.join(SKILL_MD).exists()).or(folders.first()) else {
            let key = if project.is_some() { "project" } else { "path" };
            bail!(Usage(format!("[agents.{}] in the config has no `{key}`; give it one", agent.id)));
        };
        match places.iter_mut().find(|(place, _)| folders.iter().any(|folder| real(folder) == real(place))) {
            Some((_, served)) => served.push(&agent.id),
            None => places.push((folder.clone(), vec![&agent.id])),
        }
    }
    Ok(places)
}
