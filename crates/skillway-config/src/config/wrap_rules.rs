//! What the config says about the server that `wrap` stands in for.
//!
//! Only that server's entry is read, so a fault elsewhere in the file stops no call.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use skillway::format::Problem;
use skillway::internal::{StartRules, WrapRules};
use skillway::{Sandbox, SecretCommand};

use super::guards::{self, Guards};
use super::layers::{MAX_BYTES, text_of, trusted_lock};
use super::locking::approved_in;
use super::server_rules::{Limits, tighten};
use super::table::Table;
use super::{Config, ConfigText, foreign, is_same_name, parse_toml, server, trust};
use crate::config::HistorySettings;
use crate::document::read_bounded;
use crate::invocation::Invocation;
use crate::lock::{self, Lock};
use crate::places::stamp_of;

/// Reads the rules of one wrapped server, and again whenever a config file changes.
pub struct WrapRulesReader {
    server: String,
    invocation: Invocation,
    file: PathBuf,
    state: PathBuf,
    latest: Option<(Stamp, Result<Arc<WrapRules>, String>)>,
    start: StartRules,
    history: HistorySettings,
}

/// The time and size of the user's config and of the project's, of their locks, and of the record of trust.
type Stamp = Vec<Option<(SystemTime, u64)>>;

impl WrapRulesReader {
    pub fn new(server: String, invocation: Invocation) -> anyhow::Result<Self> {
        let file = invocation.config_file()?;
        let state = invocation.places()?.state;
        Ok(Self {
            server,
            invocation,
            file,
            state,
            latest: None,
            start: StartRules::default(),
            history: HistorySettings::default(),
        })
    }

    /// Whether calls are recorded, as of the last read.
    pub fn records_calls(&self) -> bool {
        self.history.enabled
    }

    pub fn current(&mut self) -> Result<Arc<WrapRules>, String> {
        let project = self.invocation.project_file();

        let files = [&self.file].into_iter().chain(&project).flat_map(|file| [file.clone(), lock::path_for(file)]);
        let stamp = files
            .chain(project.iter().map(|file| trust::record_of(&self.state, file)))
            .map(|file| stamp_of(&file))
            .collect();
        // A fault is looked at anew each time, since mending a file's permissions changes no stamp.
        if let Some((_, rules @ Ok(_))) = self.latest.as_ref().filter(|(known, _)| *known == stamp) {
            return rules.clone();
        }
        let rules = self.read(project.as_deref()).map(Arc::new).map_err(|problem| problem.to_string());
        self.latest.insert((stamp, rules)).1.clone()
    }

    /// The file in which the server's tools are remembered.
    pub fn tool_record(&self) -> Option<PathBuf> {
        Some(guards::tool_record(self.invocation.places.as_ref()?, &self.file, &self.server))
    }

    /// The sandbox and the secrets for a start of the server.
    pub fn for_start(&mut self) -> Result<StartRules, String> {
        let Err(fault) = self.current() else { return Ok(self.start.clone()) };
        // With rules that cannot be read a server may still start and list its tools, unless they may have a sandbox for it.
        let may_confine = |file: &PathBuf| match read_bounded(file, MAX_BYTES) {
            Ok(bytes) => {
                text_of(file, &bytes.unwrap_or_default()).map_or(true, |text| text.to_lowercase().contains("sand"))
            }
            Err(_) => true,
        };
        match [self.file.clone()].into_iter().chain(self.invocation.project_file()).any(|file| may_confine(&file)) {
            true => Err(format!("its rules cannot be read, and they may require a sandbox: {fault}")),
            false => Ok(StartRules::default()),
        }
    }

    fn read(&mut self, project: Option<&Path>) -> anyhow::Result<WrapRules> {
        let mut rules = WrapRules::default();
        rules.tool_lock.record = self.tool_record();
        self.start = StartRules::default();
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
        let guards = self.add_entry(&top, &file, &mut rules)?;
        rules.tool_lock.is_enforced = guards.lock_tools == Some(true);
        rules.tool_lock.approved = approved_in(&Lock::read(&file), &self.server, rules.tool_lock.is_enforced);
        self.start.secrets = secrets_in(&top, &file, &guards.secret_variables)?;
        self.start.secret_variables = guards.secret_variables;
        self.confine(guards.sandbox.flatten());

        let Some(project) = project else { return Ok(rules) };
        let bytes = read_bounded(project, MAX_BYTES);
        let content = bytes.as_ref().ok().and_then(Option::as_deref).unwrap_or_default();
        // These keys only restrict, so they still apply if a trusted file has been edited since.
        let standing = trust::standing(&self.state, project, content);
        if standing == trust::Standing::Unknown {
            return Ok(rules);
        }
        let text = text_of(project, &bytes?.unwrap_or_default())?;
        let source = ConfigText { text: &text, path: project };
        let document = parse_toml(source)?;
        let top = Table::top(source, document.as_table());
        let guards = self.add_entry(&top, project, &mut rules)?;
        if guards.lock_tools == Some(true) {
            rules.tool_lock.is_enforced = true;
            rules.tool_lock.approved = approved_in(&trusted_lock(project, &self.invocation), &self.server, true);
        }
        self.confine(guards.sandbox.flatten());
        if standing == trust::Standing::Trusted && !guards.secret_variables.is_empty() {
            let allowed = trust::allowed_secrets(&self.state, project);
            let own = secrets_in(&top, project, &guards.secret_variables)?;
            let is_new = |secret: &SecretCommand| {
                guards.secret_variables.contains(&secret.name)
                    && self.start.secrets.iter().all(|known| known.name != secret.name)
            };
            let own: Vec<SecretCommand> = own.into_iter().filter(is_new).collect();
            let is_granted = |name: &String| allowed.contains(name) || own.iter().any(|secret| secret.name == *name);
            self.start.secret_variables.extend(guards.secret_variables.iter().filter(|name| is_granted(name)).cloned());
            self.start.secrets.extend(own);
        }
        Ok(rules)
    }

    /// The user's sandbox comes first, and a project's does not replace it.
    fn confine(&mut self, sandbox: Option<Sandbox>) {
        if let Some(mut sandbox) = sandbox.filter(|_| self.start.sandbox.is_none()) {
            guards::complete_sandbox(&mut sandbox, &self.file, &self.server, &self.invocation);
            self.start.sandbox = Some(sandbox);
        }
    }

    /// Adds the limits that `file` has for the server to `rules`, and returns its guards.
    fn add_entry(&self, top: &Table, file: &Path, rules: &mut WrapRules) -> Result<Guards, Problem> {
        let mut guards = Guards::default();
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
            let own = Guards::read(&table, file.parent().unwrap_or(file), &self.invocation.environment)?;
            guards.lock_tools = guards.lock_tools.max(own.lock_tools);
            guards.sandbox = guards.sandbox.flatten().or(own.sandbox.flatten()).map(Some);
            guards.secret_variables.extend(own.secret_variables);
        }
        Ok(guards)
    }
}

/// The `[secrets.*]` of `file`. A fault in one counts only if it is among those that are `needed`.
fn secrets_in(top: &Table, file: &Path, needed: &[String]) -> Result<Vec<SecretCommand>, Problem> {
    let read = |table: Table| match guards::secret(&table, file.parent().unwrap_or(file)) {
        Err(_) if !needed.iter().any(|name| name == table.name()) => None,
        secret => Some(secret),
    };
    top.entries("secrets").into_iter().flatten().filter_map(read).collect()
}
