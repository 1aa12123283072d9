//! Which way each server takes. When in doubt it is wrapped, since that changes nothing that an agent's rules name.

use anyhow::Result;
use skillway_config::clients::prompt::PromptStyle;
use skillway_config::clients::rules::{Effect, Scope};
use skillway_config::clients::{Client, Section};
use skillway_config::document::{Document, at, members};
use skillway_config::edit::Editor;
use skillway_config::places::real;
use skillway_config::secrets::literal_secret;
use skillway_config::{Config, Invocation};

use super::gateway_obstacles::{lost_freedom, lost_guards, rule_against_entry, rules_for};
use super::{Options, Part, Placement, Via, Way, figures, moving, rewrite, tracked, trial};
use crate::editing::import::has_consent;
use crate::report::{Reporter, grouped};

/// With fewer tokens of tools in each request, the turns that find a tool cost a task more than the
/// gateway saves. It is the break-even point of `docs/performance.md`.
pub(super) const BREAK_EVEN: usize = 16_500;

/// Settles the servers that have to stay as they are whatever they would list, so that they are not started.
pub(super) fn settle_those_that_stay(
    part: &mut Part,
    invocation: &Invocation,
    options: &Options,
    reporter: &dyn Reporter,
) {
    if part.servers.is_empty() {
        return;
    }
    let for_all = part.file_obstacle.clone().or_else(|| obstacle_of_section(part, invocation, options, reporter));
    let section = &part.section;
    for server in &mut part.servers {
        let found = &server.found;
        let is_switch = |scope| matches!(scope, Scope::Admin | Scope::User) || section.location.project.is_some();
        let is_off = found.is_off_in_entry()
            || found.rules.iter().any(|rule| rule.effect == Effect::Off && is_switch(rule.scope));
        let by_command = found.rules.iter().find(|rule| rule.effect == Effect::ByCommand);
        let (way, reason) = match (&for_all, by_command) {
            _ if options.keep.contains(&found.name) => (server.way, "--keep names it".to_owned()),
            (Some(obstacle), _) => (server.way, obstacle.clone()),
            (None, Some(rule)) => {
                (Way::Direct, format!("{rule} depends on its command or address, which has to stay as it is"))
            }
            _ if is_off => (server.way, "it is switched off".to_owned()),
            _ if found.is_confined => (server.way, format!("it {}", found.loss.as_deref().unwrap_or_default())),
            _ => continue,
        };
        server.settle(way, reason);
    }
}

fn obstacle_of_section(
    part: &Part,
    invocation: &Invocation,
    options: &Options,
    reporter: &dyn Reporter,
) -> Option<String> {
    if let Some(file) = part.section.rules.problems.first().and_then(|problem| problem.path.as_ref()) {
        return Some(format!("the agent's rules in {} cannot be read, and may guard it", file.display()));
    }
    let project = part.section.location.project.as_deref()?;
    if real(project) != real(&invocation.here) {
        return Some(format!("it is another project's; run setup in {}", project.display()));
    }
    (!has_consent(&part.section.location, part.servers.iter().map(|server| &server.found), options.yes, reporter))
        .then(|| "it came with this project and needs a yes; name its file, or give --yes".to_owned())
}

/// Gives each server that is not settled yet its way.
pub(super) fn choose(
    parts: &mut [Part],
    documents: &[Document],
    editors: &[Editor; 2],
    invocation: &Invocation,
    options: &Options,
) -> Result<()> {
    let agents = invocation.agents(&Config::default())?;
    for part in parts.iter_mut() {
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
        for server in part.servers.iter_mut().filter(|server| !server.is_settled) {
            let obstacle =
                || own_obstacle(server, &part.section, editor, wanted, options.via, invocation).or(for_all.clone());
            match (wanted != Way::Wrapped).then(obstacle) {
                Some(None) => server.way = wanted,
                obstacle => fall_back(server, obstacle.flatten(), options.via),
            }
        }
    }
    if options.via == Via::Auto {
        for client in [Client::Gemini, Client::OpenCode] {
            wrap_those_with_another_approval(parts, documents, editors, client);
            wrap_if_gateway_does_not_pay(parts, editors, client);
        }
    }
    Ok(())
}

/// Wraps a server that is not to move. If the user asked for another way, it is left as it is instead.
pub(super) fn fall_back(server: &mut Placement, reason: Option<String>, via: Via) {
    let was_moved = matches!(server.was, Way::Gateway | Way::Skill);
    server.key = None;
    if !server.found.is_local() {
        server.settle(
            Way::Direct,
            reason.unwrap_or_else(|| "it is a remote server, so there is no process to save".to_owned()),
        );
    } else {
        server.way = if matches!(via, Via::Auto | Via::Wrap) || was_moved { Way::Wrapped } else { server.as_written() };
        server.reason = reason;
    }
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
        Some("it is the home folder's as a project, and a config there would hold in every project below".to_owned())
    } else if real(editor.folder()) != real(project) {
        Some(format!(
            "it is this folder's, and {file} holds for others too; `skillway import --project` copies it there"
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
    let lost = lost_guards(section, found, Some(overview)).into_iter().next();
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

/// The agent approves all of the gateway's calls or none. So the servers behind it must agree on that.
fn wrap_those_with_another_approval(parts: &mut [Part], documents: &[Document], editors: &[Editor; 2], client: Client) {
    for part in parts.iter_mut().filter(|part| part.section.client == client) {
        let table = at(documents[part.document].value(), &part.section.keys);
        let entry = table.get(rewrite::entry_name(&part.section, documents[part.document].value()));
        let is_approved = |server: &Placement| client.approves_all_of(&server.found.written);
        let serves_others = !moving::offered(&editors[..=part.scope()], client).is_empty();
        let gateway_is_approved = match entry {
            Some(entry) => client.approves_all_of(entry),
            None => !serves_others && part.behind_gateway().all(is_approved),
        };
        let differs =
            |server: &&mut Placement| server.way == Way::Gateway && is_approved(server) != gateway_is_approved;
        for server in part.servers.iter_mut().filter(differs) {
            let reason = "its `trust` differs from that of the other servers behind the gateway, which has one for all";
            fall_back(server, Some(reason.to_owned()), Via::Auto);
        }
    }
}

fn wrap_if_gateway_does_not_pay(parts: &mut [Part], editors: &[Editor; 2], client: Client) {
    // An agent that searches the gateway already takes no further turn for one more server.
    let has_gateway = parts.iter().any(|part| part.section.client == client && !part.section.ours.is_empty());
    if has_gateway && moving::offered(editors, client).iter().any(|(_, entry)| moving::was_moved_for(entry, client)) {
        return;
    }
    let mut own: Vec<&mut Part> = parts.iter_mut().filter(|part| part.section.client == client).collect();
    let tokens_of = |part: &Part| {
        let tokens =
            part.behind_gateway().filter_map(|server| figures::tokens_of(server, &part.section, PromptStyle::Schemas));
        tokens.sum::<usize>()
    };
    let tokens: usize = own.iter().map(|part| tokens_of(part)).sum();
    if tokens >= BREAK_EVEN {
        return;
    }
    for part in own.iter_mut().filter(|part| part.behind_gateway().next().is_some()) {
        let moving = part.servers.iter_mut().filter(|server| server.way == Way::Gateway);
        moving.for_each(|server| fall_back(server, None, Via::Auto));
        part.remarks.push(format!(
            "the gateway is not used: it would take {} tokens out of each request, and pays for its extra turn only from {}",
            grouped(tokens),
            grouped(BREAK_EVEN)
        ));
    }
}
