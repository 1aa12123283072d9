//! `[packages.NAME]`, and a `[skills.NAME]` from git or HTTP: what the entry asks for, and what the lock makes of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use skillway::format::{Digest, Problem};
use skillway::{Environment, Mirrored};

use super::guards::{Guards, own_name};
use super::table::{ConfigText, Table};
use super::{Config, Skills, placeholders, skills};
use crate::clients::literal;
use crate::document::{Object, members, toml};
use crate::lock::Locked;
use crate::places::Places;

pub(super) const KEYS: [&str; 13] = [
    "git",
    "path",
    "url",
    "server",
    "registry",
    "rev",
    "subdir",
    "plugin",
    "skills",
    "values",
    "sandbox",
    "lock_tools",
    "enabled",
];

/// Where a package comes from.
#[derive(Clone)]
pub enum Place {
    Mirror(Mirrored),
    /// A folder, a bundle or a `server.json` on this machine.
    Path(PathBuf),
    /// A bundle or a `server.json` on the web.
    Url(String),
    /// A server's name in an MCP Registry.
    Registry {
        server: String,
        registry: Option<String>,
        version: Option<String>,
    },
}

#[derive(Clone)]
pub struct Package {
    pub name: String,
    /// The config that has its entry.
    pub file: PathBuf,
    /// Whether that is a `[skills.*]`, which brings no servers and is locked without a question.
    pub is_only_skills: bool,
    pub place: Place,
    /// The plugin's name in a marketplace.
    pub plugin: Option<String>,
    /// The names of the skills that are wanted, unless all are.
    pub skills: Option<Vec<String>>,
    /// What its servers get for `${NAME}`. A name has several values where the server takes a list.
    pub values: BTreeMap<String, Vec<String>>,
    /// A hash of all that decides what is locked. It is the same on every machine.
    pub request: String,
    /// What the lock has for it, unless that is stale.
    pub locked: Option<Locked>,
    pub(super) guards: Guards,
}

fn request(table: &Table) -> Result<String, Problem> {
    let mut said = BTreeMap::new();
    for key in ["git", "path", "url", "server", "registry", "rev", "subdir", "plugin"] {
        said.extend(table.text(key)?.map(|text| (key, vec![text])));
    }
    said.extend(table.patterns("skills")?.map(|names| ("skills", names)));
    said.insert("values", table.keys_in("values").map(str::to_owned).collect());
    said.values_mut().for_each(|texts| texts.sort());
    Ok(Digest::of(json!(said).to_string()).hex()[..16].to_owned())
}

impl Package {
    /// The `[skills.*]` in `table`, which has been read as `origin`.
    pub(super) fn of_skills(table: &Table, origin: Mirrored, file: &Path) -> Result<Self, Problem> {
        Ok(Self { is_only_skills: true, ..Self::at(table, Place::Mirror(origin), file)? })
    }

    fn at(table: &Table, place: Place, file: &Path) -> Result<Self, Problem> {
        Ok(Self {
            name: table.name().to_owned(),
            file: file.to_owned(),
            is_only_skills: false,
            place,
            plugin: None,
            skills: None,
            values: BTreeMap::new(),
            request: request(table)?,
            locked: None,
            guards: Guards::default(),
        })
    }

    pub(super) fn read(table: &Table, file: &Path, environment: &Environment) -> Result<Self, Problem> {
        // A misspelt `sandbox` or `skills` would give the package more than was meant.
        table.strictly(&KEYS)?;
        let base = file.parent().unwrap_or(file);
        let kinds: [(&str, &[&str]); 4] =
            [("git", &["rev", "subdir"]), ("path", &[]), ("url", &[]), ("server", &["registry", "rev"])];
        let missing =
            || table.fault("git", "is missing; say where the package is, with `git`, `path`, `url` or `server`");
        let (kind, own) = kinds.into_iter().find(|(kind, _)| table.has(kind)).ok_or_else(missing)?;
        if let Some(key) = KEYS[..7].iter().find(|key| **key != kind && !own.contains(key) && table.has(key)) {
            return Err(table.fault(key, format!("does not go with `{kind}`; remove one of them")));
        }
        let text =
            table.text(kind)?.filter(|text| !text.trim().is_empty()).ok_or_else(|| table.fault(kind, "is empty"))?;
        let place = match kind {
            "git" => Place::Mirror(Mirrored::Git(skills::git(table, text, base)?)),
            "path" => Place::Path(super::path(table, "path", base, environment)?.ok_or_else(missing)?),
            "url" => Place::Url(text),
            _ => Place::Registry { server: text, registry: table.text("registry")?, version: table.text("rev")? },
        };
        let mut values = BTreeMap::new();
        if let Some(given) = table.table("values")? {
            for name in table.keys_in("values") {
                values.insert(name.to_owned(), given.texts(name)?);
            }
        }
        Ok(Self {
            plugin: table.text("plugin")?,
            skills: table.patterns("skills")?,
            values,
            guards: Guards::read(table, base, environment)?,
            ..Self::at(table, place, file)?
        })
    }

    /// The package that `fields` would be under `[packages.NAME]` in the config `file`.
    pub fn of_entry(name: &str, fields: &Object, file: &Path, environment: &Environment) -> Result<Self, Problem> {
        let text = toml::write(&json!({"packages": {name: fields}}));
        let mut config = Config::parse(ConfigText { text: &text, path: file }, environment, None)?;
        match (config.folders.pop(), config.problems.pop()) {
            (Some((_, Skills::Package(package))), _) => Ok(*package),
            (_, fault) => {
                Err(Problem::error("config-invalid", fault.as_ref().map_or("it is switched off", Problem::reason)))
            }
        }
    }

    /// This package with another entry in the lock.
    #[must_use]
    pub fn locked_as(&self, locked: Locked) -> Self {
        Self { locked: Some(locked), ..self.clone() }
    }

    /// The folder with its files, if it is locked and has any.
    pub fn root(&self, places: &Places) -> Option<PathBuf> {
        let locked = self.locked.as_ref()?;
        match (&locked.digest, &self.place) {
            (Some(digest), _) => Some(places.package(digest).join(locked.folder.as_deref().unwrap_or("package"))),
            (None, Place::Path(folder)) if folder.is_dir() => {
                Some(locked.subdir.iter().fold(folder.clone(), |above, inner| above.join(inner)))
            }
            _ => None,
        }
    }

    /// The folder in which its servers keep their data. It outlasts updates.
    pub fn data(&self, places: &Places) -> PathBuf {
        places.state.join("data").join(own_name(&self.file, &self.name))
    }

    /// The file that has what it was locked at before its last update.
    pub fn earlier_lock(&self, places: &Places) -> PathBuf {
        places.state.join("earlier-locks").join(format!("{}.json", own_name(&self.file, &self.name)))
    }

    /// The entry of one of its servers for this platform, with the package's `values` filled in; and its folders too, if there are `places`.
    pub fn filled(&self, server: &Object, places: Option<&Places>) -> Object {
        let mut values = self.values.clone();
        let folders = places
            .into_iter()
            .flat_map(|places| [("PLUGIN_ROOT", self.root(places)), ("PLUGIN_DATA", Some(self.data(places)))]);
        values.extend(
            folders.filter_map(|(name, folder)| Some((name.to_owned(), vec![literal(&folder?.to_string_lossy())]))),
        );
        let mut server = server.clone();
        let platforms = server.shift_remove("platforms").unwrap_or_default();
        server.extend(members(&platforms[std::env::consts::OS]).map(|(key, value)| (key.clone(), value.clone())));
        server.iter().map(|(key, value)| (key.clone(), fill(value, &values))).collect()
    }
}

fn fill(value: &Value, values: &BTreeMap<String, Vec<String>>) -> Value {
    // An argument that is nothing but a placeholder becomes one argument for each of its values.
    let list_for = |item: &Value| {
        let inner = item.as_str()?.strip_prefix("${")?.strip_suffix('}')?;
        Some(values.get(inner)?.iter().map(|text| json!(text)).collect())
    };
    match value {
        Value::String(text) => placeholders::replace(text, |name, _| Some(values.get(name)?.join(","))).into(),
        Value::Array(items) => {
            items.iter().flat_map(|item| list_for(item).unwrap_or_else(|| vec![fill(item, values)])).collect()
        }
        Value::Object(fields) => fields.iter().map(|(key, value)| (key.clone(), fill(value, values))).collect(),
        _ => value.clone(),
    }
}
