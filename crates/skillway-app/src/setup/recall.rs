//! Taking back from our config the servers that an earlier `setup` moved there, so that they are planned anew.
//!
//! The first release moved every server behind the gateway, and copied some of the agents' rules to
//! where they bound every agent. Those servers are always recalled. One that this release moved is
//! recalled when the agent has gained a restriction that the gateway cannot keep, or for `--via wrap`.
//! The entry that comes back is the agent's own, from the backup.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;
use skillway::Upstream;
use skillway_config::agent_files::as_direct_server;
use skillway_config::clients::{Client, ClientFile, Found, Section};
use skillway_config::document::{Document, as_object, at, field, members, object_at, spelling, texts};
use skillway_config::edit::Editor;
use skillway_config::merge::is_same_server;
use skillway_config::{Config, Invocation};

use super::gateway_obstacles::{lost_restrictions, rule_against_entry};
use super::journal::{self, Backup};
use super::moving::{AGENTS_OWN_KEYS, offered, was_moved_for};
use super::{Options, Via, Way, kept_in, rewrite, tracked};
use crate::install::SkillFolders;

/// A server that an agent gets from our config because `setup` moved it there.
pub(super) struct Moved {
    /// Its key in our config.
    pub key: String,
    /// The agent's own entry, from the backup. Without one it has only the name, and cannot be recalled.
    pub found: Found,
    pub has_backup: bool,
    pub is_of_first_release: bool,
    /// Each restriction that it has lost, as words that follow "it".
    pub lost: Vec<String>,
}

/// A server that is back in its agent's file, in memory.
pub(super) struct Recalled {
    client: Client,
    file: PathBuf,
    table: Vec<String>,
    is_projects: bool,
    name: String,
    pub key: String,
    pub was: Way,
    pub installed_skill: Option<PathBuf>,
    /// The name of our entry, if that went with the agent's last server.
    pub removed_entry: Option<String>,
}

impl Recalled {
    pub fn is(&self, section: &Section, name: &str) -> bool {
        self.is_of(section) && self.name == name
    }

    pub fn is_of(&self, section: &Section) -> bool {
        self.file == section.location.path && self.table == section.keys
    }
}

fn read_again(section: &Section, document: Document, invocation: &Invocation) -> Result<ClientFile> {
    let location = section.location_of_file();
    Ok(ClientFile::read(&location, document, invocation.read_options(kept_in(&location, invocation)))?)
}

/// The servers of `section` that are in `editor` now. `document` is the agent's file as it is.
pub(super) async fn moved(
    section: &Section,
    document: &Document,
    editor: &Editor,
    invocation: &Invocation,
) -> Result<Vec<Moved>> {
    let client = section.client;
    let entries = offered(std::slice::from_ref(editor), client);
    if entries.is_empty() {
        return Ok(Vec::new());
    }
    let mut originals: Vec<Found> = Vec::new();
    for Backup { before, after } in journal::backups_of(&document.path, invocation)? {
        let is_gone =
            |found: &Found| [&after, document].iter().all(|own| is_absent(at(own.value(), &section.keys), &found.name));
        let earlier =
            read_again(section, before, invocation)?.sections.into_iter().filter(|own| own.keys == section.keys);
        let gone: Vec<Found> = earlier.flat_map(|own| own.servers).filter(is_gone).collect();
        originals.extend(gone);
    }

    let mut moved = Vec::new();
    for (key, entry) in entries {
        let name = field(field(field(entry, "per_agent"), client.id()), "name").as_str().unwrap_or(key);
        let mut candidates = originals.iter().filter(|found| is_same_server(entry, &found.own_fields));
        let original = candidates.clone().find(|found| found.name == name).or_else(|| candidates.next());
        let is_of_first_release = !was_moved_for(entry, client);
        // Without a backup, only `agents` or `per_agent` tells it from a server that the user added.
        if original.is_none() && (section.ours.is_empty() || (is_of_first_release && field(entry, "agents").is_null()))
        {
            continue;
        }
        let found = original.cloned().unwrap_or_else(|| Found::only_named(name));
        let direct = as_direct_server(&found, client, editor.path(), invocation);
        let overview = match direct {
            Ok(config) => Upstream::new(config, invocation.environment.clone()).cached_overview().await,
            Err(_) => None,
        };
        let mut lost = lost_restrictions(section, &found, overview.as_ref());
        let blocking = section.ours.first().and_then(|entry| rule_against_entry(section, entry, false));
        lost.extend(blocking.map(|rule| format!("cannot be reached where {rule} holds")));
        moved.push(Moved { key: key.clone(), found, has_backup: original.is_some(), is_of_first_release, lost });
    }
    Ok(moved)
}

/// Whether `table` has no server `name`. Our own placeholder for Codex does not count.
fn is_absent(table: &Value, name: &str) -> bool {
    table.get(name).is_none_or(rewrite::is_placeholder)
}

/// Puts the servers that are to be recalled back into `files`.
pub(super) async fn put_back(
    files: &mut [ClientFile],
    editors: &[Editor; 2],
    invocation: &Invocation,
    options: &Options,
) -> Result<Vec<Recalled>> {
    let mut all = Vec::new();
    for file in files {
        let path = &file.document.path;
        let mut wanted = file.document.value().clone();
        let mut recalled = Vec::new();
        for section in &file.sections {
            let editor = &editors[usize::from(section.location.project.is_some())];
            let moved = moved(section, &file.document, editor, invocation).await?;
            let is_recalled = |moved: &&Moved| {
                moved.has_backup
                    && !options.keep.contains(&moved.found.name)
                    && (moved.is_of_first_release || options.via == Via::Wrap || !moved.lost.is_empty())
            };
            let chosen: Vec<&Moved> = moved.iter().filter(is_recalled).collect();
            if chosen.is_empty()
                || tracked::why_not_writable(path, tracked::is_tracked(path), invocation, options).is_some()
            {
                continue;
            }
            let table = object_at(&mut wanted, &section.keys);
            let removed_entry = if chosen.len() == moved.len() {
                entry_that_setup_wrote(section, &file.document, invocation)?
            } else {
                None
            };
            removed_entry.iter().for_each(|name| _ = table.shift_remove(name));
            for Moved { key, found, .. } in chosen {
                table.insert(found.name.clone(), found.written.clone());
                let installed_skill = installed_skill(section, key, invocation)?;
                recalled.push(Recalled {
                    client: section.client,
                    file: path.clone(),
                    table: section.keys.clone(),
                    is_projects: section.location.project.is_some(),
                    name: found.name.clone(),
                    key: key.clone(),
                    was: if section.ours.is_empty() { Way::Skill } else { Way::Gateway },
                    installed_skill,
                    removed_entry: removed_entry.clone(),
                });
            }
        }
        if let Some(section) = file.sections.first().filter(|_| !recalled.is_empty()) {
            let mut document = file.document.clone();
            document.update(wanted)?;
            *file = read_again(section, document, invocation)?;
        }
        all.extend(recalled);
    }
    Ok(all)
}

/// The name of our entry in `section`, if `setup` added it and the user has not changed it since.
fn entry_that_setup_wrote(section: &Section, document: &Document, invocation: &Invocation) -> Result<Option<String>> {
    let backups = journal::backups_of(&document.path, invocation)?;
    let is_setups = |name: &&String| {
        let entry_in = |document: &'_ Document| at(document.value(), &section.keys).get(*name).cloned();
        let mut runs_that_wrote_it =
            backups.iter().filter(|backup| entry_in(&backup.before) != entry_in(&backup.after));
        runs_that_wrote_it.clone().next().is_some_and(|last| entry_in(&last.after) == entry_in(document))
            && runs_that_wrote_it.any(|run| entry_in(&run.before).is_none())
    };
    Ok(section.ours.iter().find(is_setups).cloned())
}

/// The skill that `setup` installed for the server `key` in the agent's own folder, unless the user has edited it.
fn installed_skill(section: &Section, key: &str, invocation: &Invocation) -> Result<Option<PathBuf>> {
    let agents = invocation.agents(&Config::default())?;
    let Some(agent) = agents.get(section.client.id()) else { return Ok(None) };
    let name = skillway::format::slug(key).unwrap_or_default();
    let installed = journal::installed_skills(invocation)?;
    let skill_folders = SkillFolders::new(invocation)?;
    let folders =
        agents.folders(agent, section.location.project.as_deref()).into_iter().map(|folder| folder.join(&name));
    let is_setups =
        |folder: &PathBuf| installed.contains(folder) && folder.exists() && skill_folders.remove(folder, true).is_ok();
    Ok(folders.into_iter().find(is_setups))
}

/// Takes each recalled server's agent out of its entry in our config.
pub(super) fn release(recalled: &[Recalled], editors: &mut [Editor; 2], invocation: &Invocation) -> Result<()> {
    for Recalled { client, key, is_projects, .. } in recalled {
        let editor = &mut editors[usize::from(*is_projects)];
        let backups = journal::backups_of(editor.path(), invocation)?;
        let Some(entry) = editor.section("servers").get_mut(key) else { continue };
        let [agents, per_agent] = ["agents", "per_agent"].map(|name| spelling(entry, name));
        let fields = as_object(entry);
        if let Some(Value::Array(ids)) = fields.get_mut(&agents) {
            ids.retain(|id| !id.as_str().is_some_and(|id| id.eq_ignore_ascii_case(client.id())));
        }
        if let Some(Value::Object(settings)) = fields.get_mut(&per_agent) {
            settings.retain(|id, _| !id.eq_ignore_ascii_case(client.id()));
        }
        fields.retain(|name, value| *name != per_agent || members(value).next().is_some());

        let remaining = texts(field(entry, "agents"));
        if remaining.iter().filter_map(|id| Client::named(id)).all(|other| was_moved_for(entry, other)) {
            backups.iter().for_each(|backup| remove_copied_restrictions(entry, key, backup));
        }
    }
    Ok(())
}

/// Removes from `entry` the filters and limits that one run of the first release copied there from the agents.
fn remove_copied_restrictions(entry: &mut Value, key: &str, run: &Backup) {
    for name in AGENTS_OWN_KEYS {
        let [before, after] =
            [&run.before, &run.after].map(|config| field(&field(config.value(), "servers")[key], name));
        let written = spelling(entry, name);
        let rest: Value = match &entry[&written] {
            _ if before == after => continue,
            now if now == after => before.clone(),
            now if name != "allow" && now.is_array() => {
                let is_copied = |item: &String| texts(after).contains(item) && !texts(before).contains(item);
                Some(texts(now).into_iter().filter(|item| !is_copied(item)).collect::<Vec<_>>())
                    .filter(|rest| !rest.is_empty())
                    .into()
            }
            _ => continue,
        };
        let fields = as_object(entry);
        _ = if rest.is_null() { fields.shift_remove(&written) } else { fields.insert(written, rest) };
    }
}
