//! The keys of `[servers.NAME]` that limit a server, as opposed to those that say how to reach it.
//!
//! They stand alone in the entry of a server that an agent wraps, and under `per_agent.ID`.

use std::time::Duration;

use skillway::format::Problem;
use skillway::{ToolPolicy, UpstreamConfig};
use wildmatch::WildMatch;

use super::table::Table;

const PER_AGENT_KEYS: [&str; 7] = ["name", "allow", "deny", "confirm", "start_timeout", "call_timeout", "pass_env"];

/// Filters and time limits. What is not set is left as it is.
#[derive(Clone, Default)]
pub struct Limits {
    /// Its `call_timeout` is not used.
    pub policy: ToolPolicy,
    pub start_timeout: Option<Duration>,
    pub call_timeout: Option<Duration>,
    pub idle_timeout: Option<Duration>,
}

/// `[servers.NAME.per_agent.ID]`: what that agent's own entry said, before `setup` moved the server.
#[derive(Clone)]
pub struct AgentSettings {
    pub agent: String,
    /// The agent's name for the server, which its rules use.
    pub name: String,
    pub limits: Limits,
    pub pass_env: Vec<String>,
}

impl Limits {
    pub(super) fn read(table: &Table) -> Result<Self, Problem> {
        let mut policy = ToolPolicy::default();
        policy.allow = table.patterns("allow")?;
        policy.deny = table.patterns("deny")?.unwrap_or_default();
        policy.pin = table.patterns("pin")?.unwrap_or_default();
        policy.confirm = table.patterns("confirm")?.unwrap_or_default();
        let timeout = |key: &str| match table.duration(key)? {
            Some(Duration::ZERO) => {
                Err(table.fault(key, "is zero, which leaves no time at all; give a time such as \"10m\""))
            }
            timeout => Ok(timeout),
        };
        Ok(Self {
            policy,
            start_timeout: timeout("start_timeout")?,
            call_timeout: timeout("call_timeout")?,
            idle_timeout: table.duration("idle_timeout")?,
        })
    }

    /// Adds these filters to the server's, and sets these time limits.
    pub fn apply_to(&self, server: &mut UpstreamConfig) {
        tighten(&mut server.policy, &self.policy);
        server.start_timeout = self.start_timeout.unwrap_or(server.start_timeout);
        server.policy.call_timeout = self.call_timeout.unwrap_or(server.policy.call_timeout);
        server.idle_timeout = self.idle_timeout.unwrap_or(server.idle_timeout);
    }
}

/// Makes `policy` refuse all that `other` does.
pub fn tighten(policy: &mut ToolPolicy, other: &ToolPolicy) {
    policy.deny.extend(other.deny.iter().cloned());
    policy.confirm.extend(other.confirm.iter().cloned());
    policy.pin.extend(other.pin.iter().cloned());
    other.allow.iter().for_each(|allowed| allow_only(policy, allowed));
}

/// Makes `policy` refuse each tool that is not among `allowed`.
pub fn allow_only(policy: &mut ToolPolicy, allowed: &[String]) {
    policy.allow = Some(policy.allow.take().map_or_else(|| allowed.to_vec(), |own| in_both(&own, allowed)));
}

/// The patterns of each list that the other list covers. Of two patterns that only overlap, neither is kept.
pub fn in_both(first: &[String], second: &[String]) -> Vec<String> {
    let is_covered =
        |name: &str, patterns: &[String]| patterns.iter().any(|pattern| WildMatch::new(pattern).matches(name));
    let mut both: Vec<String> = first.iter().filter(|name| is_covered(name, second)).cloned().collect();
    let more: Vec<&String> = second.iter().filter(|name| is_covered(name, first) && !both.contains(name)).collect();
    both.extend(more.into_iter().cloned());
    both
}

/// The tables under `per_agent`. They restrict access, so a misspelt key is an error.
pub(super) fn per_agent(server: &Table) -> Result<Vec<AgentSettings>, Problem> {
    let read = |table: Result<Table, Problem>| {
        let table = table?;
        table.strictly(&PER_AGENT_KEYS)?;
        Ok(AgentSettings {
            agent: table.name().to_lowercase(),
            name: table.text("name")?.unwrap_or_else(|| server.name().to_owned()),
            limits: Limits::read(&table)?,
            pass_env: table.patterns("pass_env")?.unwrap_or_default(),
        })
    };
    server.entries("per_agent").into_iter().map(read).collect()
}
