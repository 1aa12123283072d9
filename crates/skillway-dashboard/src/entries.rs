//! The config's entries as they are written, which also has those that are off or have a fault.

use std::path::PathBuf;

use anyhow::{Result, bail};
use itertools::Itertools;
use serde_json::{Value, json};
use skillway_app::editing::{self, dependents};
use skillway_config::document::{Object, members, texts};
use skillway_config::edit::Editor;
use skillway_config::{PROJECT_FILE, Refusal, Usage, is_same_name};
use wildmatch::WildMatch;

use crate::request::PageRequest;

/// One `[section.KEY]`.
pub(crate) struct ConfigEntry {
    pub key: String,
    /// By their names in lower case. It has secrets.
    pub fields: Object,
    pub is_project: bool,
    /// Whether it is a server that an agent wraps. Our config then has only its rules, or nothing.
    pub is_wrapped: bool,
    /// The package that brings it. Our config then has only its rules too.
    pub package: Option<String>,
}

impl ConfigEntry {
    fn of(editor: &Editor, section: &str) -> Vec<Self> {
        let entry = |(key, entry): (&String, &Value)| {
            let fields = members(entry).map(|(name, value)| (name.to_lowercase(), value.clone())).collect();
            Self { key: key.clone(), fields, is_project: editor.is_project, is_wrapped: false, package: None }
        };
        editor.entries(section).map(entry).collect()
    }

    /// An entry that no file of ours has.
    fn empty(key: &str) -> Self {
        Self { key: key.to_owned(), fields: Object::new(), is_project: false, is_wrapped: false, package: None }
    }

    pub fn get(&self, field: &str) -> &Value {
        self.fields.get(field).unwrap_or_default()
    }

    pub fn text(&self, field: &str) -> String {
        texts(self.get(field)).concat()
    }

    pub fn list(&self, field: &str) -> Option<Vec<String>> {
        self.fields.get(field).map(texts)
    }

    pub fn is_off(&self) -> bool {
        self.get("enabled") == false
    }

    /// `field` with `item` in it or not.
    pub fn listing<'a>(&self, field: &'a str, item: &str, is_in: bool) -> (&'a str, Value) {
        let mut list = self.list(field).unwrap_or_default();
        list.extend(list.iter().all(|own| own != item).then(|| item.to_owned()));
        if is_in { (field, list.into()) } else { self.without(field, &[item]) }
    }

    /// `field` without `items`. A list that ends up empty goes, unless that would include everything.
    pub fn without<'a>(&self, field: &'a str, items: &[&str]) -> (&'a str, Value) {
        let mut list = self.list(field).unwrap_or_default();
        list.retain(|own| !items.contains(&own.as_str()));
        (field, if list.is_empty() && field != "include" { Value::Null } else { list.into() })
    }

    /// The `deny` and `allow` that switch the tool which goes by `names` on or off.
    pub fn switching_tool(&self, names: &[&str], is_on: bool) -> Result<Vec<(&'static str, Value)>> {
        let name = names.first().copied().unwrap_or_default();
        if !is_on {
            return Ok(vec![self.listing("deny", name, true)]);
        } else if let Some(reason) = self.lock("deny", names) {
            bail!(Refusal(format!("{reason}; change that pattern there.")));
        }
        let allowed = (self.matches("allow", names) == Some(false)).then(|| self.listing("allow", name, true));
        Ok([self.without("deny", names)].into_iter().chain(allowed).collect())
    }

    /// Whether a pattern in `field` matches one of `names`; `None` if there is no such list.
    pub fn matches(&self, field: &str, names: &[&str]) -> Option<bool> {
        let matches = |pattern: &String| names.iter().any(|name| WildMatch::new(pattern).matches(name));
        Some(self.list(field)?.iter().any(matches))
    }

    /// Why a switch cannot take one of `names` out of `field`: a pattern there covers it.
    pub fn lock(&self, field: &str, names: &[&str]) -> Option<String> {
        let covers = |pattern: &String| {
            !names.contains(&&**pattern) && names.iter().any(|name| WildMatch::new(pattern).matches(name))
        };
        self.list(field)?
            .into_iter()
            .find(covers)
            .map(|pattern| format!("Set by {pattern} under {field} in the config"))
    }
}

impl PageRequest<'_> {
    /// The entries of a section that count, in order of name. Those of another program's config have no fields.
    pub fn written(&self, section: &'static str) -> Vec<ConfigEntry> {
        let editors = [false, true].map(|is_project| Editor::open(self.invocation, is_project));
        let mut in_files: Vec<ConfigEntry> =
            editors.iter().flatten().flat_map(|editor| ConfigEntry::of(editor, section)).collect();
        let mut all = Vec::new();
        if ["skills", "packages"].contains(&section) {
            let counts = |entry: &ConfigEntry| {
                let is_its = |(file, name): &(PathBuf, String)| {
                    *name == entry.key && file.ends_with(PROJECT_FILE) == entry.is_project
                };
                self.config.source_names.iter().any(is_its)
            };
            // A project's entry comes later, and hides the user's of its name.
            all.extend(in_files.drain(..).rev().filter(counts).unique_by(|entry| entry.key.clone()));
        }
        for place in self.config.entries.iter().filter(|place| place.section == section) {
            let position =
                in_files.iter().position(|entry| entry.key == place.key && entry.is_project == place.is_project);
            all.push(
                position.map_or_else(|| ConfigEntry::empty(&place.key), |position| in_files.swap_remove(position)),
            );
        }
        for name in self.config.wrapped_names.iter().filter(|_| section == "servers") {
            match all.iter_mut().find(|entry| is_same_name(&entry.key, name)) {
                Some(entry) => entry.is_wrapped = true,
                None => all.push(ConfigEntry { is_wrapped: true, ..ConfigEntry::empty(name) }),
            }
        }
        for package in self.config.packages().filter(|_| section == "servers") {
            for name in package.locked.iter().flat_map(|locked| locked.servers.keys()) {
                let own = ConfigEntry { is_project: package.file.ends_with(PROJECT_FILE), ..ConfigEntry::empty(name) };
                let entry = match all.iter().position(|entry| is_same_name(&entry.key, name)) {
                    Some(at) => &mut all[at],
                    None => all.push_mut(own),
                };
                if ["command", "url"].iter().all(|key| entry.get(key).is_null()) {
                    entry.package = Some(package.name.clone());
                }
            }
        }
        all.sort_by_key(|entry| entry.key.to_lowercase());
        all
    }

    /// The entry that the field `name` means.
    pub fn entry(&self, section: &'static str) -> Result<ConfigEntry> {
        let name = self.get("name");
        // A guidance skill stands in for its server.
        let name =
            self.catalog.get(name).and_then(|entry| entry.server()).filter(|_| section == "servers").unwrap_or(name);
        let found = self.written(section).into_iter().filter(|entry| is_same_name(&entry.key, name));
        let missing = || Usage(format!("The config has no `{name}` under {section}."));
        Ok(found.min_by_key(|entry| entry.key != name).ok_or_else(missing)?)
    }

    /// What a form that edits `fields` has to send back as `seen`.
    pub fn seen(&self, entry: &ConfigEntry, fields: &[&str]) -> String {
        self.seal(json!(fields.iter().map(|field| entry.get(field)).collect::<Vec<_>>()))
    }

    /// Refuses a form that was filled in over other values than the file has now.
    pub fn still(&self, entry: &ConfigEntry, fields: &[&str]) -> Result<()> {
        if self.get("seen") != self.seen(entry, fields) {
            bail!(Refusal(format!(
                "`{}` was changed in the file after this page was loaded, so nothing was written. Load the page again to see how.",
                entry.key
            )));
        }
        Ok(())
    }

    /// Gives an entry the values that `change` makes of it, as it is in the file that is written.
    pub async fn change(
        &self,
        section: &'static str,
        change: impl FnOnce(&ConfigEntry) -> Result<Vec<(&'static str, Value)>>,
    ) -> Result<ConfigEntry> {
        let found = self.entry(section)?;
        let mut editor = Editor::open(self.invocation, found.is_project)?;
        let entry = ConfigEntry::of(&editor, section).into_iter().find(|entry| entry.key == found.key);
        let has_only_rules = found.is_wrapped || found.package.is_some();
        let entry = entry.or_else(|| has_only_rules.then(|| ConfigEntry::empty(&found.key)));
        let entry = entry.ok_or_else(|| editor.missing(&[section], &found.key))?;
        let values = change(&entry)?;
        if values.is_empty() {
            return Ok(entry);
        }
        editor.set(section, &entry.key, values)?;
        if has_only_rules {
            editor.section(section).retain(|key, rules| *key != entry.key || members(rules).next().is_some());
        }
        self.save(&editor).await.map(|()| entry)
    }

    /// Deletes `entry` from a section that keeps nothing else of it.
    pub async fn delete(&self, section: &'static str, entry: &ConfigEntry) -> Result<Editor> {
        let mut editor = Editor::open(self.invocation, entry.is_project)?;
        editor.section(section).shift_remove(&entry.key).ok_or_else(|| editor.missing(&[section], &entry.key))?;
        self.save(&editor).await.map(|()| editor)
    }

    /// What would stop working without the server, package or source of skills `entry`.
    pub fn dependents(&self, entry: &ConfigEntry) -> Vec<String> {
        dependents::of_entry(self.invocation, &self.config, Some(&self.catalog), &entry.key)
    }

    /// Asks `question`, and then deletes such an entry with all that was kept for it.
    pub async fn remove(&self, section: &'static str, entry: &ConfigEntry, question: &str) -> Result<()> {
        self.ask(question, &self.dependents(entry))?;
        let editor = self.delete(section, entry).await?;
        editing::forget(&editor, self.invocation, &self.config, std::slice::from_ref(&entry.key), self).await
    }

    /// Checks and writes an edit.
    pub async fn save(&self, editor: &Editor) -> Result<()> {
        editor.check(&self.invocation.environment)?;
        editing::save(editor, self.invocation, self)?;
        self.dashboard.live.expect_change().await;
        Ok(())
    }
}
