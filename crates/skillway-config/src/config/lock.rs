//! The lock file beside a config: the exact content that each of its sources stands for, and each server's approved tools.
//!
//! It is shared through version control, so it is sorted, has one line for each skill and tool, and holds no secret or local path.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use skillway::format::{Problem, SkillPath, decode};
use toml_edit::{Item, Table};

use crate::document::{Object, read_bounded};
use crate::stored::lock_edits;
use crate::trust;

/// The version of the file's format.
const FORMAT: i64 = 1;
const MAX_BYTES: u64 = 16 * 1024 * 1024;
const HEADING: &str = "# Written by Skillway. `skillway sync` gets what it says, and `skillway update` changes it.\n";

/// The fingerprint of each of a server's tools, by the tool's name.
pub type Fingerprints = BTreeMap<String, String>;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lock {
    version: i64,
    /// Each `[packages.*]` of the config, and each `[skills.*]` from git or HTTP.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub packages: BTreeMap<String, Locked>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tools: BTreeMap<String, Fingerprints>,
    /// The skills that are installed in the project, by their folders' names.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub installs: BTreeMap<String, LockedInstall>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Locked {
    /// A hash of what its entry in the config asks for. If that changes, this is stale.
    pub request: String,
    pub version: Option<String>,
    /// The repository that has its files, if a marketplace points to another than its own.
    pub git: Option<String>,
    /// The address of its bundle, if a `server.json` points to one.
    pub url: Option<String>,
    /// The plugin's folder in that repository, or else in what the config names.
    pub subdir: Option<String>,
    /// The tag that led to the commit.
    pub tag: Option<String>,
    pub commit: Option<String>,
    /// The digest of the list of its files' paths, digests and modes. A local folder has none, since it is read where it is.
    pub digest: Option<String>,
    /// The name of its top folder, if that is itself a skill.
    pub folder: Option<String>,
    /// By each one's folder in the package.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub skills: BTreeMap<String, LockedSkill>,
    /// Each as an entry of the config, with `${PLUGIN_ROOT}`, `${PLUGIN_DATA}` and the package's values not filled in.
    /// Under `platforms` it may have keys that replace these on `linux`, `macos` or `windows`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub servers: BTreeMap<String, Object>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct LockedSkill {
    pub name: String,
    pub revision: Option<String>,
    /// The folders of its other versions, by the agent that each is for.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub copies: BTreeMap<String, String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LockedInstall {
    pub skill: String,
    pub agents: Vec<String>,
    pub workspace: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub full_docs: bool,
}

/// `skillway.lock` for `skillway.toml`, and `config.lock` for `config.toml`.
pub fn path_for(config_file: &Path) -> PathBuf {
    match config_file.extension() {
        Some(extension) if extension == "lock" => config_file.with_extension("lock.lock"),
        _ => config_file.with_extension("lock"),
    }
}

/// What the lock file of `config_file` holds. A missing one is empty.
pub fn bytes_for(config_file: &Path) -> Result<Vec<u8>, Problem> {
    Ok(read_bounded(&path_for(config_file), MAX_BYTES)?.unwrap_or_default())
}

impl Lock {
    pub fn read(config_file: &Path) -> Result<Self, Problem> {
        Self::parse(&bytes_for(config_file)?, config_file)
    }

    pub fn parse(bytes: &[u8], config_file: &Path) -> Result<Self, Problem> {
        let path = path_for(config_file);
        let invalid = |reason: String| Problem::error("config-lock-invalid", reason).in_file(&path);
        let text = decode(bytes).map_err(|problem| problem.in_file(&path))?;
        let table = text.parse::<toml_edit::DocumentMut>().ok();
        if let Some(version) = table.and_then(|table| table.get("version")?.as_integer()).filter(|own| *own > FORMAT) {
            return Err(invalid(format!(
                "has the version {version}, and this Skillway reads only {FORMAT}; upgrade Skillway"
            )));
        }
        let lock: Self = toml_edit::de::from_str(&text).map_err(|error| {
            let cause = if text.contains("\n<<<<<<<") { "it has a merge conflict" } else { error.message() };
            let reason =
                format!("this lock cannot be read: {cause}; restore it from version control, and run `skillway sync`");
            invalid(reason).at(&text, error.span().map_or(0, |span| span.start))
        })?;
        for (name, locked) in &lock.packages {
            if locked.digest.as_ref().is_some_and(|digest| skillway::format::Digest::parse(digest).is_none()) {
                return Err(invalid(format!(
                    "`packages.{name}.digest` is not a SHA-256 digest; restore the lock from version control"
                )));
            }
            let copies = locked.skills.values().flat_map(|skill| skill.copies.values());
            let mut paths = locked.skills.keys().chain(copies).chain(&locked.subdir).chain(&locked.folder);
            if let Some(error) = paths.find_map(|path| SkillPath::new(path).err().filter(|_| path != ".")) {
                return Err(invalid(format!("in `packages.{name}`, {error}; restore the lock from version control")));
            }
        }
        Ok(Self { version: 0, ..lock })
    }

    fn text(&self) -> Result<String> {
        let mut document = toml_edit::ser::to_document(&Self { version: FORMAT, ..self.clone() })?;
        give_headers(document.as_table_mut(), &[]);
        Ok(format!("{HEADING}{document}"))
    }

    /// Changes the lock of `config_file` in one write. A project that was trusted with the old lock is trusted with the new one.
    pub fn edit(config_file: &Path, state: &Path, change: impl FnOnce(&mut Self)) -> Result<()> {
        let _alone = lock_edits(state)?;
        let old = bytes_for(config_file)?;
        let before = Self::parse(&old, config_file)?;
        let mut lock = before.clone();
        change(&mut lock);
        if lock == before {
            return Ok(());
        }
        let new = lock.text()?.into_bytes();
        let path = path_for(config_file);
        let write = || {
            skillway::internal::write_atomically(&path, &new)
                .with_context(|| format!("cannot write {}", path.display()))
        };
        trust::while_replacing_lock(state, config_file, &old, &new, write)
    }
}

/// Makes the inline tables in `table`, which is at `keys`, into tables with headers, except those that should stay one line.
fn give_headers(table: &mut Table, keys: &[&str]) {
    if matches!(keys, ["installs"] | ["packages", _, "skills"] | ["packages", _, "servers", _]) {
        return;
    }
    for (key, item) in table.iter_mut() {
        if let Some(inline) = item.as_inline_table() {
            let mut inner = inline.clone().into_table();
            inner.set_implicit(!inner.is_empty());
            give_headers(&mut inner, &[keys, &[key.get()]].concat());
            *item = Item::Table(inner);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 200, ..Default::default() })]

        #[test]
        fn any_names_and_texts_are_read_back_as_written_also_with_crlf(name in ".{0,12}", text in "(?s).{0,20}") {
            let server = Object::from_iter([("args".to_owned(), vec![text.replace(['\r', '\n'], "")].into())]);
            let mut lock = Lock::default();
            lock.packages.insert(name.clone(), Locked { servers: [(name.clone(), server)].into(), ..Locked::default() });
            lock.tools.insert(name.clone(), [(text.clone(), "sha256:0".to_owned())].into());
            lock.tools.insert(format!("{name} without tools"), Fingerprints::new());
            let written = format!("\u{feff}{}", lock.text().unwrap().replace('\n', "\r\n"));
            prop_assert!(Lock::parse(written.as_bytes(), Path::new("a.toml")).unwrap() == lock, "{written}");
            _ = Lock::parse(text.as_bytes(), Path::new("a.toml"));
        }
    }
}
