//! What a person is told about a plan and about the figures, in a terminal or in the dashboard.

use itertools::Itertools;
use skillway_config::clients::Client;
use skillway_config::clients::prompt::PromptStyle;
use skillway_config::clients::rules::{Effect, Rule};

use super::choice::BREAK_EVEN;
use super::figures::{self, AgentFigures};
use super::gateway_obstacles::rules_for;
use super::{EntryChange, Part, Placement, Plan, Via, Way};
use crate::report::{count, grouped};

pub fn is_shown(part: &&Part) -> bool {
    !part.servers.is_empty() || part.entry != EntryChange::None
}

/// What happens to a server, in one word.
pub fn verb(server: &Placement) -> &'static str {
    match (server.was, server.way) {
        (Way::Direct, Way::Direct) | (Way::Wrapped, Way::Wrapped) => "stay",
        (_, Way::Direct) => "back",
        (_, Way::Wrapped) => "wrap",
        (_, Way::Gateway | Way::Skill) => "move",
    }
}

/// What one server adds to each of its agent's requests while the agent has it directly, if that is known.
pub fn tokens(part: &Part, server: &Placement) -> Option<usize> {
    figures::tokens_of(server, &part.section, PromptStyle::of(part.section.client, &part.section.rules)?)
}

/// What follows a server's name.
pub fn summary(server: &Placement) -> String {
    let tools = server.tried.as_ref().map(|tried| count(tried.overview.tools.len(), "tool"));
    let renamed = server.key.as_ref().filter(|key| **key != server.found.name).map(|key| format!(" as {key}"));
    let renamed = renamed.unwrap_or_default();
    let change = match (server.was, server.way) {
        (Way::Direct, Way::Direct) => return server.reason.clone().unwrap_or_default(),
        (Way::Wrapped, Way::Wrapped) => "wrapped already".to_owned(),
        (_, Way::Direct) => "connected directly again".to_owned(),
        (Way::Direct, Way::Wrapped) => "started when it is called".to_owned(),
        (_, Way::Wrapped) => "back in the agent's own config, and started when it is called".to_owned(),
        (_, Way::Gateway) => format!("behind the gateway{renamed}"),
        (_, Way::Skill) => format!("as a skill{renamed}"),
    };
    let summary = tools.into_iter().chain([change]).join(", ");
    server.reason.iter().fold(summary, |summary, reason| format!("{summary}; {reason}"))
}

/// The agent's rules for a server that moves, each with the key of ours that it amounts to, or why it stops matching.
pub fn rules<'a>(part: &'a Part, server: &Placement) -> Vec<(&'a Rule, &'static str, Option<&'static str>)> {
    let rules = rules_for(&part.section, &server.found, server.tried.as_ref().map(|tried| &tried.overview));
    let outcome = |rule: &'a Rule| match (rule.why_lost(), &rule.effect) {
        (Some(reason), _) => (rule, "lost", Some(reason)),
        (None, Effect::Ask) => (rule, "confirm", None),
        (None, _) => (rule, "deny", None),
    };
    rules.into_iter().filter(|_| server.moves()).map(outcome).collect()
}

/// What the user should know about a server that moves.
pub fn notes(part: &Part, server: &Placement) -> Vec<String> {
    let mut notes: Vec<String> =
        server.found.notes.iter().filter(|_| server.moves()).map(|note| format!("it {note}")).collect();
    if part.section.client == Client::Codex && server.way == Way::Skill {
        notes.push("in Codex's sandbox a script has no network, and its server keeps no state".to_owned());
    }
    notes
}

/// The verb and the sentence for what happens to the gateway's entry.
pub fn entry_change(part: &Part) -> Option<(&'static str, String)> {
    Some(match &part.entry {
        EntryChange::None => return None,
        EntryChange::Added { name, gains } if gains.is_empty() => {
            ("add", format!("the entry `{name}`, which starts the gateway"))
        }
        EntryChange::Added { name, gains } => (
            "add",
            format!(
                "the entry `{name}`, which starts the gateway; through it the agent also gets {}",
                gains.join(", ")
            ),
        ),
        EntryChange::Mended { name } => ("mend", format!("the entry `{name}`, which starts the gateway")),
        EntryChange::Removed { name } => ("drop", format!("the entry `{name}`, which has nothing left to offer")),
    })
}

/// What the user should know about the agent's file as a whole.
pub fn remarks(part: &Part) -> Vec<String> {
    let client = part.section.client;
    let mut remarks = part.remarks.clone();
    if client.hides_switches() && part.servers.iter().any(Placement::moves) {
        remarks.push(format!(
            "a server that is switched off only in the settings of {} moves too, unless you name it as one to leave (option --keep)",
            client.id()
        ));
    }
    remarks
}

/// Whether the gateway's extra turn would cost this agent more than its tools do.
pub fn is_cheaper_direct(figures: &AgentFigures) -> bool {
    figures.tokens.is_some_and(|(before, _)| figures.style != Some(PromptStyle::Schemas) || before < BREAK_EVEN)
}

/// What to say if the user has asked for a way that saves some agents no tokens.
pub fn caution(plan: &Plan) -> Option<String> {
    let moves = |client: Client| {
        plan.parts.iter().any(|part| part.section.client == client && part.servers.iter().any(Placement::moves))
    };
    let losers = plan.figures.iter().filter(|figures| is_cheaper_direct(figures) && moves(figures.client));
    let agents = losers.map(|figures| figures.client.id()).join(", ");
    (plan.via != Via::Auto && !agents.is_empty()).then(|| {
        format!(
            "For {}, the way that you asked for costs more than it saves: finding a tool takes a model turn. If you choose no way (option --via), these servers are wrapped.",
            agents
        )
    })
}

/// The tokens before and after, as two cells of a table.
pub fn token_cells(figures: &AgentFigures) -> [String; 2] {
    figures.tokens.map_or(["-", "-"].map(str::to_owned), |(before, after)| [before, after].map(grouped))
}

/// What an agent gains, in a few sentences that follow its name. The last has no full stop.
pub fn gain(figures: &AgentFigures) -> String {
    let mut parts = Vec::new();
    if figures.servers_on_demand > 0 {
        let processes = |number: usize| format!("{number} {}", if number == 1 { "process" } else { "processes" });
        let mut sentence = format!("starts {} on demand", count(figures.servers_on_demand, "server"));
        if let Some(spared) = figures.spared {
            let megabytes = grouped((spared.memory_bytes / 1_000_000) as usize);
            sentence +=
                &format!(". Before the first call, that saves {} and {megabytes} MB", processes(spared.processes));
        }
        if figures.own_processes > 0 {
            sentence += &format!(". Skillway runs {} of its own instead", processes(figures.own_processes));
        }
        parts.push(sentence);
    }
    match figures.tokens {
        None => parts
            .push("This agent's tokens are not known, as Skillway has not measured it with these settings".to_owned()),
        Some(_) if !figures.uncounted.is_empty() => {
            parts.push(format!("The tokens leave out {}, whose tools are not known", figures.uncounted.join(", ")))
        }
        Some(_) => {}
    }
    parts.join(". ")
}
