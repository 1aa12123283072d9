//! Putting a client's server among ours: into the entry that is the same server, or a new one.

use std::collections::HashSet;

use serde_json::Value;

use super::is_same_name;
use super::server_rules::in_both;
use crate::clients::{Client, Found, extend_list};
use crate::document::{Object, as_object, field, members, spelling, texts};

/// The keys that say which server an entry is.
const IDENTITY: [&str; 7] = ["command", "args", "env", "env_file", "cwd", "url", "headers"];

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Added,
    /// It was there, and lacked a filter or a setting.
    Merged,
    Unchanged,
}

impl Outcome {
    pub fn word(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Merged => "merged",
            Self::Unchanged => "unchanged",
        }
    }
}

#[derive(Default)]
pub struct Merger {
    /// The entries that this run has made. Such an entry is enabled if any client has it enabled.
    fresh: HashSet<String>,
}

/// Whether an entry of our config starts or reaches the same server as these fields do.
pub fn is_same_server(entry: &Value, fields: &Object) -> bool {
    let said = |value: &Value| match value {
        Value::Object(map) => (Vec::new(), map.iter().map(|(name, value)| (name.clone(), texts(value))).collect()),
        value => (texts(value), std::collections::BTreeMap::new()),
    };
    IDENTITY.iter().all(|key| said(field(entry, key)) == said(fields.get(*key).unwrap_or_default()))
}

/// The values that say which server these fields are.
pub fn identity_of(fields: &Object) -> [Option<&Value>; IDENTITY.len()] {
    IDENTITY.map(|key| fields.get(key))
}

impl Merger {
    /// Returns the key of `found`, among `servers`. `siblings` are the names in its own table of `client`'s file.
    pub fn merge(
        &mut self,
        servers: &mut Object,
        found: &Found,
        client: Client,
        siblings: &[String],
    ) -> (String, Outcome) {
        // Two identical entries in one file are meant as two servers, such as two browsers.
        let is_siblings = |key: &str| siblings.iter().any(|other| *other != found.name && is_same_name(other, key));
        let same = servers
            .iter()
            .filter(|(key, entry)| is_same_server(entry, &found.fields) && (**key == found.name || !is_siblings(key)));
        if let Some(key) = same.map(|(key, _)| key.clone()).min_by_key(|key| !is_same_name(key, &found.name)) {
            let entry = &mut servers[&key];
            let is_fresh = self.fresh.contains(&key);
            let before = entry.clone();
            tighten(entry, &found.fields);
            if is_fresh && !found.is_off() {
                as_object(entry).shift_remove("enabled");
            }
            let outcome = if *entry == before { Outcome::Unchanged } else { Outcome::Merged };
            return (key, outcome);
        }
        // An entry with only rules is waiting for the server of its name.
        let has_only_rules = |entry: &Value| ["command", "url"].iter().all(|key| field(entry, key).is_null());
        let waiting = servers.iter_mut().find(|(key, entry)| is_same_name(key, &found.name) && has_only_rules(entry));
        if let Some((key, entry)) = waiting {
            let identity = found.fields.iter().filter(|(key, _)| IDENTITY.contains(&key.as_str()));
            as_object(entry).extend(identity.map(|(key, value)| (key.clone(), value.clone())));
            tighten(entry, &found.fields);
            return (key.clone(), Outcome::Added);
        }
        // The end of a long name would be cut from its slug, and a name of no letters has none.
        let stem: String =
            skillway::format::slug(&found.name).unwrap_or_else(|| "server".to_owned()).chars().take(40).collect();
        let stem = format!("{}-{}", stem.trim_end_matches('-'), client.id());
        let mut names = [found.name.clone(), stem.clone()]
            .into_iter()
            .chain((2..=usize::MAX).map(|number| format!("{stem}-{number}")));
        let key = names.find(|name| servers.keys().all(|key| !is_same_name(key, name))).unwrap_or(stem);
        servers.insert(key.clone(), found.fields.clone().into());
        self.fresh.insert(key.clone());
        (key, Outcome::Added)
    }
}

/// One entry stands for the server in every client, so it keeps the restrictions of each.
fn tighten(entry: &mut Value, fields: &Object) {
    for (key, value) in fields.iter().filter(|(key, _)| !IDENTITY.contains(&key.as_str()) && *key != "enabled") {
        let own = spelling(entry, key);
        let entry = as_object(entry);
        match (key.as_str(), entry.get(&own)) {
            ("deny" | "confirm" | "pass_env", _) => extend_list(entry, &own, texts(value)),
            ("allow", Some(allowed)) => {
                let both = in_both(&texts(allowed), &texts(value));
                if both != texts(allowed) {
                    entry.insert(own, both.into());
                }
            }
            (_, None) if members(value).next().is_some() || !value.is_object() => _ = entry.insert(own, value.clone()),
            _ => {}
        }
    }
}
