//! What the config says about the server that `wrap` stands in for.
//!
//! Only that server's entry is read, so a fault elsewhere in the file stops no call.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use skillway::format::Problem;
use skillway::internal::WrapRules;

use super::layers::{MAX_BYTES, text_of};
use super::server_rules::{Limits, tighten};
use super::table::Table;
use super::{Config, ConfigText, foreign, is_same_name, parse_toml, server, trust};
use crate::config::HistorySettings;
use crate::document::read_bounded;
use crate::invocation::Invocation;
use crate::places::stamp_of;

/// Reads the rules of one wrapped server, and again whenever a config file changes.
pub struct WrapRulesReader {
    server: String,
    invocation: Invocation,
    file: PathBuf,
    state: PathBuf,
    latest: Option<(Stamp, Result<Arc<WrapRules>, String>)>,
    history: HistorySettings,
}

/// The time and size of the user's config and of the project's.
type Stamp = [Option<(SystemTime, u64)>; 2];

impl WrapRulesReader {
    pub fn new(server: String, invocation: Invocation) -> anyhow::Result<Self> {
        let file = invocation.config_file()?;
        let state = invocation.places()?.state;
        Ok(Self { server, invocation, file, state, latest: None, history: HistorySettings::default() })
    }

    /// Whether calls are recorded, as of the last read.
    pub fn records_calls(&self) -> bool {
        self.history.enabled
    }

    pub fn current(&mut self) -> Result<Arc<WrapRules>, String> {
        let project = self.invocation.project_file();

        let stamp = [stamp_of(&self.file), project.as_deref().and_then(stamp_of)];
        // A fault is looked at anew each time, since mending a file's permissions changes no stamp.
        if let Some((_, rules @ Ok(_))) = self.latest.as_ref().filter(|(known, _)| *known == stamp) {
            return rules.clone();
        }
        let rules = self.read(project.as_deref()).map(Arc::new).map_err(|problem| problem.to_string());
        self.latest.insert((stamp, rules)).1.clone()
    }

    fn read(&mut self, project: Option<&Path>) -> anyhow::Result<WrapRules> {
        let mut rules = WrapRules::default();
        let file = self.file.clone();
        let bytes = read_bounded(&file, MAX_BYTES)?;
        let text = text_of(&file, bytes.as_deref().unwrap_or_default())?;
        if self.invocation.named_config.is_some() && (bytes.is_none() || foreign::is_foreign(&file, &text)) {
            // An agent's own file has no rules of ours, and the agent applies those that it has.
            return Config::load(&Invocation { places: None, ..self.invocation.clone() }).map(|_| rules);
        }
        let source = ConfigText { text: &text, path: &file };
        let document = parse_toml(source)?;
        let top = Table::top(source, document.as_table());
        let history = top.table("history")?;
        let switch = |key: &str| history.as_ref().map_or(Ok(None), |table| table.boolean(key));
        // Where the user's wish is unclear, nothing is recorded.
        self.history.enabled = switch("enabled").is_ok_and(|enabled| enabled != Some(false));
        rules.event_content = switch("content") == Ok(Some(true));
        self.add_entry(&top, &mut rules)?;

        let Some(project) = project else { return Ok(rules) };
        let bytes = read_bounded(project, MAX_BYTES);
        let content = bytes.as_ref().ok().and_then(Option::as_deref).unwrap_or_default();
        // These keys only restrict, so they still apply if a trusted file has been edited since.
        if trust::standing(&self.state, project, content) != trust::Standing::Unknown {
            let text = text_of(project, &bytes?.unwrap_or_default())?;
            let source = ConfigText { text: &text, path: project };
            self.add_entry(&Table::top(source, parse_toml(source)?.as_table()), &mut rules)?;
        }
        Ok(rules)
    }

    fn add_entry(&self, top: &Table, rules: &mut WrapRules) -> Result<(), Problem> {
        for table in top.entries("servers") {
            let table = table?;
            if !is_same_name(table.name(), &self.server) {
                continue;
            }
            // In an entry that is there for its rules alone, a misspelt key is a rule that would not hold.
            if !table.has("command") && !table.has("url") {
                table.strictly(&server::KEYS)?;
            }
            let limits = Limits::read(&table)?;
            tighten(&mut rules.policy, &limits.policy);
            rules.start_timeout = limits.start_timeout.or(rules.start_timeout);
            rules.call_timeout = limits.call_timeout.or(rules.call_timeout);
            rules.idle_timeout = limits.idle_timeout.or(rules.idle_timeout).filter(|timeout| !timeout.is_zero());
        }
        Ok(())
    }
}
