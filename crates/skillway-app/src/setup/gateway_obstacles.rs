//! The reasons why a server's calls would not be treated as before, were it behind the gateway.

use serde_json::Value;
use skillway::internal::ServerOverview;
use skillway_config::clients::rules::{Effect, Rule, RuleScope};
use skillway_config::clients::{Client, Found, Section};
use skillway_config::document::members;

/// The keys of an entry whose meaning the gateway keeps, in lower case.
const UNDERSTOOD_KEYS: &str = "type transport transporttype command cmd args env environment envs env_keys env_vars envfile \
    cwd url httpurl serverurl uri headers http_headers env_http_headers bearer_token_env_var oauth oauthclient auth scopes \
    enabled disabled name description source bundled timeout startup_timeout_sec startup_timeout_ms tool_timeout_sec \
    includetools excludetools enabled_tools disabled_tools disabledtools available_tools exposure toolexposure \
    trust tools default_tools_approval_mode autoapprove alwaysallow";

/// The rules of `section`'s agent that make a difference to `found`.
pub(super) fn rules_for<'a>(section: &'a Section, found: &Found, overview: Option<&ServerOverview>) -> Vec<&'a Rule> {
    section.rules.concerning(found, overview.map(|overview| &overview.tools[..]))
}

/// Each thing that holds `found` back in its agent, and that the gateway cannot do. Each follows "it".
pub(super) fn lost_restrictions(section: &Section, found: &Found, overview: Option<&ServerOverview>) -> Vec<String> {
    let client = section.client;
    let mut lost = Vec::new();
    for rule in rules_for(section, found, overview) {
        if let Some(why) = rule.why_lost().filter(|_| rule.is_lost_restriction()) {
            lost.push(format!("is subject to {rule}, and {why}"));
        } else if rule.scope == RuleScope::Admin {
            lost.push(format!("is subject to an administrator's rule, {rule}"));
        } else if rule.effect == Effect::Ask && client.cannot_ask() {
            lost.push(format!("is subject to {rule}, and {} cannot ask you in the gateway's place", client.id()));
        }
    }
    lost.extend(found.loss.clone());
    lost.extend(approval_mode(&found.written).map(|setting| format!("has the approval mode `{setting}`")));
    let is_understood = |key: &str| UNDERSTOOD_KEYS.split_whitespace().any(|known| known.eq_ignore_ascii_case(key));
    let unknown = members(&found.written).filter(|(key, value)| !is_understood(key) && !value.is_null());
    lost.extend(unknown.map(|(key, _)| format!("has the setting `{key}`, which Skillway does not understand")));
    let capabilities = overview.into_iter().flat_map(|overview| &overview.experimental);
    lost.extend(capabilities.map(|name| format!("declares `{name}`, which only works on a direct connection")));
    lost.dedup();
    lost
}

/// A mode of Codex's other than its default, "approve" for the whole server, and "prompt", which `confirm` stands for.
fn approval_mode(entry: &Value) -> Option<String> {
    let general = entry["default_tools_approval_mode"].as_str().unwrap_or("auto");
    if !["auto", "approve", "prompt"].contains(&general) {
        return Some(general.to_owned());
    }
    let mut modes =
        members(&entry["tools"]).filter_map(|(tool, settings)| Some((tool, settings["approval_mode"].as_str()?)));
    modes.find(|(_, mode)| *mode != "prompt" && *mode != general).map(|(tool, mode)| format!("{mode}` for `{tool}"))
}

/// What the agent could do with `found` unasked, and could not behind the gateway. With `even_for_all_tools`,
/// an approval of the whole server counts too; the user may give the gateway one of those instead.
pub(super) fn lost_freedom(
    section: &Section,
    found: &Found,
    overview: &ServerOverview,
    even_for_all_tools: bool,
) -> Option<String> {
    let is_lost = |rule: &&Rule| {
        rule.effect == Effect::Allow && (even_for_all_tools || !section.rules.covers_all_tools(rule, &found.name))
    };
    let by_rule = rules_for(section, found, Some(overview)).into_iter().find(is_lost);
    let by_rule = by_rule.map(|rule| format!("has an allow rule, {rule}, which would stop matching"));
    let list = ["autoApprove", "alwaysAllow"].into_iter().find(|key| found.written[key][0].is_string());
    // With these three agents a marked tool is still confirmed, or the agent sees the mark itself.
    let keeps_marks = matches!(section.client, Client::ClaudeCode | Client::Codex | Client::Pi);
    let marked = overview.marked_tool().filter(|_| !keeps_marks);
    by_rule
        .or(list.map(|key| format!("has tools under `{key}`, which would stop matching")))
        .or(marked.map(|tool| format!("marks its tool `{}` for special treatment by the agent", tool.name)))
}

/// A rule of the agent's that would keep our entry from working. `setup` extends a list of allowed
/// servers only in the file that it edits anyway, and only if `may_extend_list`.
pub(super) fn rule_against_entry<'a>(section: &'a Section, name: &str, may_extend_list: bool) -> Option<&'a Rule> {
    let can_be_extended = |rule: &Rule| {
        may_extend_list
            && section.client == Client::Gemini
            && rule.is_list_of_allowed_servers()
            && rule.file == section.location.path
    };
    section.rules.against_our_entry(name).into_iter().find(|rule| !can_be_extended(rule))
}
