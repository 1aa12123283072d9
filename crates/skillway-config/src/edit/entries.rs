//! Adding, changing and removing the config's entries.

use anyhow::{Result, bail};
use serde_json::Value;

use super::Editor;
use crate::config::ENDPOINT_KEYS;
use crate::document::{Object, as_object, field, spelling};
use crate::error::{BadValue, Refusal, Usage};
use crate::secrets::literal_secret;

/// The sections whose entries supply skills, and so share their names. A package comes first, since the rules for its
/// server may stand under the same name.
const SECTIONS: [&str; 3] = ["packages", "servers", "skills"];

impl Editor {
    pub fn has_entries(&self) -> bool {
        SECTIONS.iter().any(|section| self.entries(section).next().is_some())
    }

    /// The key of the entry `name`, which has to be there.
    pub fn existing(&self, section: &str, name: &str) -> Result<String, Usage> {
        self.key(section, name).ok_or_else(|| self.missing(&[section], name))
    }

    fn find(&self, name: &str) -> Option<(&'static str, String)> {
        SECTIONS.iter().find_map(|section| Some((*section, self.key(section, name)?)))
    }

    fn refuse_secrets(&self, fields: &Object) -> Result<(), Refusal> {
        literal_secret(fields).filter(|_| self.is_project).map_or(Ok(()), |key| {
            Err(Refusal(format!(
                "`{key}` has a secret written out, and a project's config is shared; write '${{VARIABLE}}' in its place, in single quotes"
            )))
        })
    }

    /// Adds a server, a source of skills or a package. Returns false if that very entry is there.
    pub fn add(&mut self, section: &str, name: &str, fields: Object) -> Result<bool> {
        if skillway::format::slug(name).is_none() {
            bail!(BadValue::new(
                "name",
                format!("`{name}` cannot be made into a skill's name; use letters, digits and hyphens")
            ));
        }
        self.refuse_secrets(&fields)?;
        let Some((found_in, key)) = self.find(name) else {
            return Ok(self.section(section).insert(name.to_owned(), fields.into()).is_none());
        };
        let entry = &mut self.section(found_in)[&key];
        let has = |key: &&str| !field(entry, key).is_null();
        let is_server = [section, found_in] == ["servers"; 2];
        // An entry with only rules is waiting for the server of its name, and keeps those rules.
        if is_server && !ENDPOINT_KEYS.iter().any(has) {
            fields.into_iter().for_each(|(key, value)| _ = as_object(entry).entry(key).or_insert(value));
            return Ok(true);
        }
        let is_same_server = is_server
            && fields.iter().all(|(key, value)| field(entry, key) == value)
            && ENDPOINT_KEYS.into_iter().filter(has).all(|key| fields.contains_key(key));
        if is_same_server || entry.as_object() == Some(&fields) {
            return Ok(false);
        }
        let reason = format!("{} has another `{key}` already; choose a new name", self.path().display());
        bail!(BadValue::new("name", reason).in_a_terminal("`skillway remove` it first"))
    }

    /// Adds a workspace of the skills that `include` matches.
    pub fn add_workspace(&mut self, name: &str, include: &[String]) -> Result<()> {
        if let Some(key) = self.key("workspaces", name) {
            let reason = format!("there is a workspace `{key}` already; choose another name");
            bail!(BadValue::new("name", reason).in_a_terminal("change that one with `skillway workspace set`"));
        } else if skillway::format::slug(name).is_none() {
            bail!(BadValue::new(
                "name",
                format!("`{name}` cannot be made into a workspace's name; use letters, digits and hyphens")
            ));
        }
        self.set("workspaces", name, [("include", include.into())])
    }

    /// Gives the entry `key` these values, in its own spelling of each field. A null removes one.
    pub fn set<'a>(
        &mut self,
        section: &str,
        key: &str,
        values: impl IntoIterator<Item = (&'a str, Value)>,
    ) -> Result<()> {
        let values: Object = values.into_iter().map(|(field, value)| (field.to_owned(), value)).collect();
        self.refuse_secrets(&values)?;
        let entry = self.section(section).entry(key).or_insert(Value::Null);
        for (field, value) in values {
            let written = spelling(entry, &field);
            let fields = as_object(entry);
            _ = if value.is_null() { fields.shift_remove(&written) } else { fields.insert(written, value) };
        }
        Ok(())
    }

    /// Removes servers, sources of skills and packages, and returns their keys.
    pub fn remove(&mut self, names: &[String]) -> Result<Vec<String>> {
        let found = names.iter().map(|name| self.find(name).ok_or_else(|| self.missing(&SECTIONS, name)));
        let found = found.collect::<Result<Vec<_>, _>>()?;
        for (section, key) in &found {
            self.section(section).shift_remove(key);
        }
        Ok(found.into_iter().map(|(_, key)| key).collect())
    }
}
