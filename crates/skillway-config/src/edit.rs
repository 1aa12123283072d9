//! Changing our own config, the user's or the project's, with its comments kept.

mod entries;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

#[cfg(unix)]
use anyhow::Context as _;
use anyhow::{Result, bail};
use serde_json::Value;
use skillway::Environment;
use skillway::format::{Problem, Severity};
use skillway::internal::suggestion_or;

use crate::config::{Config, ConfigText, foreign, is_same_name, trust};
use crate::document::{Document, Object, as_object, members, object_at, spelling};
use crate::error::{BadValue, Usage};
use crate::invocation::{Invocation, PROJECT_FILE};
use crate::stored::lock_edits;
use crate::tokens::Tokens;

#[derive(Clone)]
pub struct Editor {
    document: Document,
    /// The value that the file should parse to after the edit.
    wanted: Value,
    pub is_project: bool,
    /// Whether it is the user's own config, as opposed to a project's or a named file.
    #[cfg_attr(not(unix), expect(dead_code, reason = "only Unix has a mode to narrow"))]
    is_private: bool,
    state: PathBuf,
}

impl Editor {
    pub fn open(invocation: &Invocation, is_project: bool) -> Result<Self> {
        let is_named = invocation.named_config.is_some();
        let path = match invocation.project_file() {
            _ if !is_project => invocation.config_file()?,
            _ if is_named => bail!(Usage("--project and --config name two files; give one".to_owned())),
            found => found.unwrap_or_else(|| invocation.here.join(PROJECT_FILE)),
        };
        let document = Document::open(&path)?;
        if foreign::is_foreign(&path, document.text()) {
            bail!(Usage(format!(
                "{0} is not in Skillway's format, and is only read; `skillway import {0}` copies its servers",
                path.display()
            )));
        }
        // A later format is refused here.
        Config::parse(ConfigText { text: document.text(), path: &path }, &invocation.environment, None)?;
        let is_private = !is_project && !is_named;
        Ok(Self {
            wanted: document.value().clone(),
            document,
            is_project,
            is_private,
            state: invocation.places()?.state,
        })
    }

    /// Opens the project's config. If that cannot be read and is not trusted, it is taken as empty.
    pub fn open_or_untrusted(invocation: &Invocation) -> Result<Self> {
        Self::open(invocation, true).or_else(|error| {
            let state = invocation.places()?.state;
            let path = invocation.project_file();
            invocation.config()?;
            let document = Document::of(&path.ok_or(error)?, Some(Vec::new()))?;
            Ok(Self { wanted: document.value().clone(), document, is_project: true, is_private: false, state })
        })
    }

    pub fn path(&self) -> &Path {
        &self.document.path
    }

    pub fn folder(&self) -> &Path {
        self.path().parent().unwrap_or(self.path())
    }

    /// Whether the user trusts the content that this editor opened. Saving keeps a trusted file trusted, and an
    /// untrusted one untrusted.
    pub fn is_trusted(&self) -> bool {
        !self.is_project || is_trusted(&self.state, &self.document)
    }

    /// Whether the user trusts the content that is on disk now. Use this after a save, which moves the trust from the
    /// opened content to the saved content.
    pub fn is_trusted_after_saving(&self) -> bool {
        !self.is_project || Document::open(self.path()).is_ok_and(|saved| is_trusted(&self.state, &saved))
    }

    /// The entries of `[name]`.
    pub fn entries(&self, name: &str) -> impl Iterator<Item = (&String, &Value)> {
        members(&self.wanted[spelling(&self.wanted, name)])
    }

    pub fn section(&mut self, name: &str) -> &mut Object {
        let key = spelling(&self.wanted, name);
        object_at(&mut self.wanted, &[key])
    }

    /// The key of the entry that goes by `name`.
    pub fn key(&self, section: &str, name: &str) -> Option<String> {
        let keys = || self.entries(section).map(|(key, _)| key);
        keys().find(|key| *key == name).or_else(|| keys().find(|key| is_same_name(key, name))).cloned()
    }

    /// The error for a `name` that none of `sections` has.
    pub fn missing(&self, sections: &[&str], name: &str) -> Usage {
        let names = sections.iter().flat_map(|section| self.entries(section)).map(|(key, _)| key.as_str());
        let other = if self.is_project {
            "leave out --project to edit your own config"
        } else {
            "add --project to edit the project's config"
        };
        let hint = suggestion_or(name, names, other);
        Usage(format!("{} has no entry `{name}` under [{}]; {hint}", self.path().display(), sections.join("] or [")))
    }

    /// The file as it would be written.
    pub fn edited(&self) -> Result<Document, Problem> {
        let mut document = self.document.clone();
        let mut wanted = self.wanted.clone();
        let was_there = |key: &str| self.document.value().get(key).is_some();
        as_object(&mut wanted).retain(|key, value| was_there(key) || members(value).next().is_some());
        document.update(wanted)?;
        Ok(document)
    }

    /// Refuses an edit that would add a fault to the file. Faults that it has already do not count.
    pub fn check(&self, environment: &Environment) -> Result<()> {
        let faults = |document: &Document| {
            let mut config = Config::parse(ConfigText { text: document.text(), path: self.path() }, environment, None)?;
            config.problems.retain(|problem| problem.severity == Severity::Error);
            Ok::<_, Problem>(config.problems)
        };
        let known = faults(&self.document)?;
        let is_new = |fault: &Problem| known.iter().all(|known| known.message != fault.message);
        let Some(fault) = faults(&self.edited()?)?.into_iter().find(is_new) else { return Ok(()) };
        let key = fault.subject.as_deref().and_then(|subject| subject.rsplit('.').next()).unwrap_or_default();
        bail!(BadValue::new(key, format!("{}; nothing was written", fault.reason())))
    }

    /// Writes the file. Returns each token that lost a workspace by this edit, with that workspace.
    pub fn save(&self, invocation: &Invocation) -> Result<Vec<(String, String)>> {
        let edited = self.edited()?;
        // A token knows a workspace only by name. So tokens lose a name that this edit removes, and also one that
        // it adds, since an earlier workspace of that name may have been removed by hand.
        let workspaces =
            |file: &Value| members(&file[spelling(file, "workspaces")]).map(|(key, _)| key.clone()).collect();
        let [before, after]: [BTreeSet<String>; 2] = [self.document.value(), &self.wanted].map(workspaces);
        let is_new = |name: &&String| invocation.config().is_ok_and(|config| config.workspace(name).is_err());
        let mut withdrawn = Vec::new();
        for name in before.difference(&after).chain(after.difference(&before).filter(is_new)) {
            withdrawn.extend(Tokens::withdraw_workspace(invocation, name)?);
        }
        let _alone = lock_edits(&self.state)?;
        self.write(&edited.refreshed()?)?;
        Ok(withdrawn)
    }

    /// Writes `document`, which is this file. The caller holds the [`lock_edits`].
    pub fn write(&self, document: &Document) -> Result<()> {
        if !document.is_changed() {
            return Ok(());
        }
        let keeps_trust = self.is_project && is_trusted(&self.state, document);
        #[cfg(unix)]
        if self.is_private && document.original.is_some() {
            let private = std::os::unix::fs::PermissionsExt::from_mode(0o600);
            std::fs::set_permissions(self.path(), private)
                .with_context(|| format!("cannot write {}", self.path().display()))?;
        }
        document.save()?;
        if keeps_trust {
            trust::follow_edit(
                &self.state,
                self.path(),
                document.original.as_deref().unwrap_or_default(),
                &document.bytes(),
            )
        } else {
            Ok(())
        }
    }
}

/// Whether what `document` was read from is trusted, or was nothing.
pub fn is_trusted(state: &Path, document: &Document) -> bool {
    document
        .original
        .as_ref()
        .is_none_or(|bytes| trust::standing(state, &document.path, bytes) == trust::Standing::Trusted)
}
