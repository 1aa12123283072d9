//! What a project's config and lock would run, for the user to see before they trust them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;
use skillway_config::document::{Document, field, members};
use skillway_config::lock::{self, Lock};
use skillway_config::secrets::describe;
use skillway_config::{Config, ConfigText, Invocation, trust};

use crate::assembly::package_contents::preview;
use crate::report::count;

/// A project's files as they were read once. Those very bytes are shown, and then trusted.
pub struct ProjectReview {
    file: PathBuf,
    bytes: Vec<u8>,
    lock: Vec<u8>,
    /// Nothing of it may be started.
    pub(crate) config: Config,
    /// The name of each entry, and what it runs or reaches.
    pub entries: Vec<(String, String)>,
    /// Those of the user's secrets that its servers would get.
    pub secrets: BTreeSet<String>,
    /// Whether all of this is trusted already.
    pub is_trusted: bool,
}

impl ProjectReview {
    pub fn of(invocation: &Invocation, file: &Path) -> Result<Self> {
        let document = Document::open(file)?;
        let bytes = document.original.as_deref().unwrap_or_default().to_vec();
        let lock = lock::bytes_for(file)?;
        let config =
            Config::for_review(ConfigText { text: document.text(), path: file }, Lock::parse(&lock, file), invocation)?;
        let mut entries = Vec::new();
        for section in ["servers", "skills", "packages", "agents", "secrets"] {
            for (name, entry) in members(field(document.value(), section)) {
                let runs = describe(&members(entry).map(|(key, value)| (key.to_lowercase(), value.clone())).collect());
                let name = if section == "secrets" { format!("secret {name}") } else { name.clone() };
                let locked = config
                    .packages()
                    .filter(|package| section == "packages" && package.name == name)
                    .flat_map(preview::of_locked);
                entries.push((name.clone(), [runs].into_iter().chain(locked).join("\n    ")));
            }
        }
        let state = invocation.places()?.state;
        let users =
            Config::load(&Invocation { named_config: Some(invocation.places()?.config_file), ..invocation.clone() });
        let mut secrets = config.variables_used();
        secrets.retain(|name| users.iter().flat_map(|users| &users.secrets).any(|(_, secret)| secret.name == *name));
        secrets.retain(|name| config.secrets.iter().all(|(_, own)| own.name != *name));
        let is_trusted = trust::standing(&state, file, &bytes) == trust::Standing::Trusted
            && secrets.is_subset(&trust::allowed_secrets(&state, file));
        Ok(Self { file: file.to_owned(), bytes, lock, config, entries, secrets, is_trusted })
    }

    /// A line for each thing that it has.
    pub fn details(&self) -> Vec<String> {
        let entries = self.entries.iter().map(|(name, runs)| format!("  {name}: {runs}"));
        let secrets = self.secrets.iter().map(|name| format!("  A server here gets your secret {name}."));
        let installs = self
            .config
            .locks
            .iter()
            .filter_map(|(_, lock)| Some(&lock.as_ref().ok()?.installs))
            .filter(|installs| !installs.is_empty());
        let installs = installs.map(|installs| {
            let agents = installs.values().flat_map(|install| &install.agents).unique().join(", ");
            format!("  `skillway sync` installs {} in the project, for {agents}.", count(installs.len(), "skill"))
        });
        entries.chain(secrets).chain(installs).map(|line| skillway::format::reveal(&line)).collect()
    }

    pub fn lines(&self) -> Vec<String> {
        [format!("{} and its lock contain:", self.file.display())].into_iter().chain(self.details()).collect()
    }

    pub fn grant(&self, invocation: &Invocation) -> Result<()> {
        trust::grant(&invocation.places()?.state, &self.file, &self.bytes, &self.lock, self.secrets.clone())
    }
}
