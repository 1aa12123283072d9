//! Which way each server takes. When in doubt it is wrapped, since that changes nothing that an agent's rules name.

use anyhow::Result;
use skillway_config::clients::prompt::PromptStyle;
use skillway_config::clients::rules::{Effect, RuleScope};
use skillway_config::clients::{Client, Section};
use skillway_config::document::{Document, at, members};
use skillway_config::edit::Editor;
use skillway_config::places::real;
use skillway_config::secrets::literal_secret;
use skillway_config::{Config, Invocation};

use super::decision::{Decision, Decisions, ServerAt, servers};
use super::gateway_obstacles::{lost_freedom, lost_restrictions, rule_against_entry, rules_for};
use super::{Options, Part, Placement, Via, Way, figures, moving, rewrite, tracked, trial};
use crate::editing::import::has_consent;
use crate::report::{Reporter, grouped};

/// With fewer tokens of tools in each request, the turns that find a tool cost a task more than the
/// gateway saves. It is the break-even point of `docs/performance.md`.
pub(super) const BREAK_EVEN: usize = 16_500;

/// Settles the servers that have to stay as they are whatever they would list, so that they are not started.
pub(super) fn those_that_stay(
    parts: &[Part],
    invocation: &Invocation,
    options: &Options,
    reporter: &dyn Reporter,
) -> Decisions {
    // This may ask the user, so it is done once for each part.
    let obstacle = |part: &Part| {
        part.servers.first()?;
        part.file_obstacle.clone().or_else(|| obstacle_of_section(part, invocation, options, reporter))
    };
    let obstacles: Vec<Option<String>> = parts.iter().map(obstacle).collect();
    let mut decisions = Decisions::new();
    for (at, Part { section, .. }, server) in servers(parts) {
        let found = &server.found;
        let is_switch =
            |scope| matches!(scope, RuleScope::Admin | RuleScope::User) || section.location.project.is_some();
        let is_off = found.is_off_in_entry()
            || found.rules.iter().any(|rule| rule.effect == Effect::Off && is_switch(rule.scope));
        let by_command = found.rules.iter().find(|rule| rule.effect == Effect::ByCommand);
        let (way, reason) = match (&obstacles[at.0], by_command) {
            _ if options.keep.contains(&found.name) => (server.way, "--keep names it".to_owned()),
            (Some(obstacle), _) => (server.way, obstacle.clone()),
            (None, Some(rule)) => {
                (Way::Direct, format!("{rule} depends on its command or address, which has to stay as it is"))
            }
            _ if is_off => (server.way, "it is switched off".to_owned()),
            _ if found.is_confined => (server.way, format!("it {}", found.loss.as_deref().unwrap_or_default())),
            _ => continue,
        };
        decisions.push((at, Decision::Settle(way, reason)));
    }
    decisions
}

fn obstacle_of_section(
    part: &Part,
    invocation: &Invocation,
    options: &Options,
    reporter: &dyn Reporter,
) -> Option<String> {
    if let Some(file) = part.section.rules.problems.first().and_then(|problem| problem.path.as_ref()) {
        return Some(format!("the agent's rules in {} cannot be read, and may restrict it", file.display()));
    }
    let project = part.section.location.project.as_deref()?;
    if real(project) != real(&invocation.here) {
        return Some(format!("it belongs to another project; run setup in {}", project.display()));
    }
    (!has_consent(&part.section.location, part.servers.iter().map(|server| &server.found), options.yes, reporter))
        .then(|| "it came with this project and needs a yes; include the project's servers (option --yes)".to_owned())
}

/// Gives each server that is not settled yet the way that its agent should have, unless something stands against that.
pub(super) fn by_obstacles(
    parts: &[Part],
    documents: &[Document],
    editors: &[Editor; 2],
    invocation: &Invocation,
    options: &Options,
) -> Result<Decisions> {
    let mut decisions = Decisions::new();
    let agents = invocation.agents(&Config::default())?;
    for (part_at, part) in parts.iter().enumerate() {
        let client = part.section.client;
        let sends_schemas = matches!(client, Client::Gemini | Client::OpenCode);
        let (wanted, for_all) = match options.via {
            Via::Auto if sends_schemas => (Way::Gateway, entry_obstacle(part, documents, false)),
            Via::Auto | Via::Wrap => (Way::Wrapped, None),
            Via::Mcp => (Way::Gateway, entry_obstacle(part, documents, true)),
            Via::Skills if agents.get(client.id()).is_none() => {
                (Way::Skill, Some(format!("{} loads no skills", client.id())))
            }
            Via::Skills if !invocation.is_on_path() => {
                (Way::Skill, Some("`skillway` is not on PATH, so a generated skill's script could not run".to_owned()))
            }
            Via::Skills => (Way::Skill, None),
        };
        let for_all = for_all.or_else(|| config_obstacle(part, &editors[part.scope()], invocation, options));
        let editor = &editors[part.scope()];
        for (server_at, server) in part.servers.iter().enumerate().filter(|(_, server)| !server.is_settled) {
            let obstacle =
                || own_obstacle(server, &part.section, editor, wanted, options.via, invocation).or(for_all.clone());
            let decision = match (wanted != Way::Wrapped).then(obstacle) {
                Some(None) => Decision::Take(wanted),
                obstacle => Decision::FallBack(options.via, obstacle.flatten()),
            };
            decisions.push(((part_at, server_at), decision));
        }
    }
    Ok(decisions)
}

/// The servers of `client` that are to go behind the gateway.
pub(super) fn behind_gateway(parts: &[Part], client: Client) -> impl Iterator<Item = (ServerAt, &Part, &Placement)> {
    servers(parts).filter(move |(_, part, server)| part.section.client == client && server.way == Way::Gateway)
}

fn entry_obstacle(part: &Part, documents: &[Document], may_extend_list: bool) -> Option<String> {
    let name = rewrite::entry_name(&part.section, documents[part.document].value());
    let rule = rule_against_entry(&part.section, &name, may_extend_list)?;
    Some(format!("{rule} would keep the agent from using the gateway"))
}

/// Why the servers of a project cannot go into its `skillway.toml`.
fn config_obstacle(part: &Part, editor: &Editor, invocation: &Invocation, options: &Options) -> Option<String> {
    let project = part.section.location.project.as_deref().filter(|_| !part.servers.is_empty())?;
    let file = editor.path().display();
    if invocation.roots().is_ok_and(|roots| real(&roots.home) == real(project)) {
        Some("it belongs to the home folder as a project, and a skillway.toml there would apply to every project below it".to_owned())
    } else if real(editor.folder()) != real(project) {
        Some(format!(
            "it belongs to this folder alone, while {file} applies to other folders too; `skillway import --project` copies it there"
        ))
    } else if !editor.is_trusted() {
        Some(format!("it would go into {file}, which is not trusted; read that and run `skillway trust`"))
    } else if tracked::is_tracked(editor.path()) && (!part.is_tracked || options.files.is_empty()) {
        Some(format!("it would go into {file}, which git tracks; `skillway import --project` copies it there"))
    } else {
        None
    }
}

/// Why this server cannot take the way `wanted`, which is the gateway or a skill.
fn own_obstacle(
    server: &Placement,
    section: &Section,
    editor: &Editor,
    wanted: Way,
    via: Via,
    invocation: &Invocation,
) -> Option<String> {
    let found = &server.found;
    let Some(tried) = &server.tried else { return trial::why_untried(found, section.client, invocation) };
    let overview = &tried.overview;
    let lost = lost_restrictions(section, found, Some(overview)).into_iter().next();
    if let Some(lost) = lost.or_else(|| lost_freedom(section, found, overview, via == Via::Auto)) {
        return Some(format!("it {lost}"));
    }
    if wanted == Way::Skill {
        let is_lost = |effect: &Effect| matches!(effect, Effect::Ask | Effect::Off | Effect::Only(_));
        if let Some(rule) = rules_for(section, found, Some(overview)).into_iter().find(|rule| is_lost(&rule.effect)) {
            return Some(format!("it is subject to {rule}, which a skill's script would not obey"));
        } else if found.own_fields.contains_key("confirm") {
            return Some("the agent asks before its tools run, which a skill's script cannot do".to_owned());
        }
    }
    let headers = found.own_fields.get("headers").into_iter().flat_map(members);
    let has_credentials = headers.into_iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"));
    if via == Via::Auto && !found.is_local() && !has_credentials {
        return Some("it is a remote server, and may want the agent's own login for a call".to_owned());
    } else if tried.may_ask_for_login {
        return Some(trial::login_advice(&section.location.path, found));
    }
    let secret =
        literal_secret(&found.own_fields).filter(|_| editor.is_project || tracked::is_tracked(editor.path()))?;
    Some(format!(
        "it has a secret written out in `{secret}`, and {} may be shared; use a variable",
        editor.path().display()
    ))
}

/// The agent approves all of the gateway's calls or none, so this wraps each server whose own approval differs.
pub(super) fn by_approval(parts: &[Part], documents: &[Document], editors: &[Editor; 2], client: Client) -> Decisions {
    let is_approved = |server: &Placement| client.approves_all_of(&server.found.written);
    let gateway_is_approved = |part: &Part| {
        let file = documents[part.document].value();
        match at(file, &part.section.keys).get(rewrite::entry_name(&part.section, file)) {
            Some(entry) => client.approves_all_of(entry),
            None => {
                moving::offered(&editors[..=part.scope()], client).is_empty() && part.behind_gateway().all(is_approved)
            }
        }
    };
    let reason = "its `trust` differs from that of the other servers behind the gateway, which has one for all";
    let differing =
        behind_gateway(parts, client).filter(|(_, part, server)| is_approved(server) != gateway_is_approved(part));
    differing.map(|(at, ..)| (at, Decision::FallBack(Via::Auto, Some(reason.to_owned())))).collect()
}

/// What to tell the user if the gateway would save `client` too few tokens to be worth its extra turn.
pub(super) fn why_gateway_does_not_pay(parts: &[Part], editors: &[Editor; 2], client: Client) -> Option<String> {
    // If the agent already searches the gateway, one more server behind it costs no extra turn.
    let has_gateway = parts.iter().any(|part| part.section.client == client && !part.section.ours.is_empty());
    if has_gateway && moving::offered(editors, client).iter().any(|(_, entry)| moving::was_moved_for(entry, client)) {
        return None;
    }
    let each = behind_gateway(parts, client)
        .filter_map(|(_, part, server)| figures::tokens_of(server, &part.section, PromptStyle::Schemas));
    let tokens: usize = each.sum();
    (tokens < BREAK_EVEN).then(|| format!("the gateway is not used: it would take {} tokens out of each request, and is worth its extra model turn only from {}", grouped(tokens), grouped(BREAK_EVEN)))
}
