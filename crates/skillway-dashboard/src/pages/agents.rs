//! Agents: which are on this machine, and where each loads skills from.

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use maud::{Markup, html};
use skillway_app::report::count;
use skillway_app::setup::figures::{self, AgentFigures};
use skillway_app::setup::{Way, explain};
use skillway_config::agents::Agent;
use skillway_config::clients::Location;
use skillway_config::edit::Editor;

use super::setup;
use crate::answer::{Acted, Shown, invalid};
use crate::files;
use crate::layout::Section;
use crate::request::PageRequest;
use crate::widgets::{self, Tone, badge, card, field, input, named};

pub fn page(request: &PageRequest<'_>) -> Result<Shown> {
    let invocation = request.invocation;
    let agents = request.invocation.agents(&request.config)?;
    let configs = Location::find_all(&invocation.roots()?, &invocation.here);
    let configs_of = |id: &str| {
        configs.iter().filter(|file| file.client.is_some_and(|client| client.id() == id)).collect::<Vec<_>>()
    };
    // Some clients have servers and load no skills.
    let ids = configs
        .iter()
        .filter_map(|file| Some(file.client?.id()))
        .filter(|id| agents.all.iter().all(|agent| agent.id != *id));
    let clients: Vec<Agent> = std::collections::BTreeSet::from_iter(ids)
        .into_iter()
        .map(|id| Agent { id: id.to_owned(), ..agents.get(id).cloned().unwrap_or_default() })
        .collect();
    let (found, others): (Vec<_>, Vec<_>) =
        agents.all.iter().chain(&clients).partition(|agent| agent.is_detected || !configs_of(&agent.id).is_empty());
    let row = |agent: &Agent, is_found: bool| {
        html! {
            li {
                div {
                    strong { (agent.id) }
                    @if let Some(folder) = agent.user.as_ref().or(agent.project.as_ref()) { small { "Skills: " (request.short(folder)) } }
                    @for file in configs_of(&agent.id) { small { "Servers: " (request.short(&file.path)) } }
                }
                @if request.config.agents.iter().any(|custom| custom.id == agent.id) { (widgets::button(&named("/agents/remove", &agent.id), "Remove")) }
                @else if is_found { (badge(Tone::Good, "Detected")) }
            }
        }
    };
    let list = html! {
        @if found.is_empty() { p.muted { "No agent was found. You can still install into the folder of any below, or add your own." } }
        ul.rows { @for agent in found { (row(agent, true)) } }
        details { summary { (count(others.len(), "other known agent")) } ul.rows { @for agent in others { (row(agent, false)) } } }
    };
    let custom = html! {
        form method="post" action="/agents/add" {
            (field("Name", "", &input("name", "", "my-agent")))
            (field("Folder", "Where it loads skills from.", &input("path", "", "~/.my-agent/skills")))
            button { "Add the agent" }
        }
    };
    let body = html! {
        (widgets::heading(None, "Agents", &html! { "How each agent reaches its servers, and what Skillway saves it." }, &html! {}))
        (widgets::lazy("reach", "/agents/reach", "Reading the agents' configs…"))
        (setup::card(request))
        div.split.even { (card("On this machine", &list)) (card("A custom folder", &custom)) }
    };
    Ok(Section::Agents.page("Agents", body))
}

/// A card for each agent that has servers.
pub async fn reach(request: &PageRequest<'_>) -> Result<Shown> {
    let all = figures::current(request.invocation).await?;
    Ok(Shown::Part(html! { div.split.even { @for figures in &all { (agent_card(request, figures)) } } }))
}

fn agent_card(request: &PageRequest, figures: &AgentFigures) -> Markup {
    let [direct, now] = explain::token_cells(figures);
    let tokens = match figures.tokens {
        Some(_) => (now, format!("a turn; {direct} without Skillway")),
        None => ("–".to_owned(), "not measured for this agent".to_owned()),
    };
    let on_demand = count(figures.servers_on_demand, "server");
    let memory = match figures.spared {
        Some(spared) => (files::size(spared.memory_bytes), format!("for {on_demand}, until one is called")),
        None if figures.servers_on_demand > 0 => ("–".to_owned(), format!("not measured; {on_demand} on demand")),
        None => ("–".to_owned(), "no server starts on demand".to_owned()),
    };
    let way = |way: Way| match way {
        Way::Direct => (Tone::Plain, "Direct", "The agent starts or reaches it by itself."),
        Way::Wrapped => (Tone::Good, "Wrapped", "It starts when one of its tools is called."),
        Way::Gateway => (Tone::Good, "Gateway", "The agent finds its tools by searching."),
        Way::Skill => (Tone::Good, "Skill", "The agent calls it through a script."),
    };
    let body = html! {
        (widgets::figures(&[("Tokens", tokens.0, &tokens.1), ("Memory spared", memory.0, &memory.1)]))
        ul.rows {
            @for (name, own) in figures.ways.iter().sorted_by_key(|(name, _)| name.to_lowercase()) {
                @let (tone, label, meaning) = way(*own);
                li {
                    div {
                        @if *own != Way::Direct && request.config.server(name).is_some() { a.name href=(named("/server", name)) { (name) } } @else { strong { (name) } }
                        small { (meaning) @if figures.uncounted.contains(name) { " Its tools are not known, and not counted." } }
                    }
                    (badge(tone, label))
                }
            }
        }
        @if figures.own_processes > 0 {
            p.muted { "In their place, the agent starts " (count(figures.own_processes, "Skillway program")) "." }
        }
    };
    card(figures.client.id(), &body)
}

pub async fn add(request: &PageRequest<'_>) -> Result<Acted> {
    let name = request.given("name").ok_or_else(|| invalid("name", "Give it a name."))?;
    let (path, _) = request.folder("path", "Give the folder from which it loads skills.")?;
    let mut editor = Editor::open(request.invocation, false)?;
    if !request.invocation.environment.expand_path(&path).is_ok_and(|path| Path::new(&path).is_absolute()) {
        return Err(invalid("path", "Give the whole path, or one that begins with ~."));
    } else if let Some(key) = editor.key("agents", name) {
        return Err(invalid("name", format!("There is an agent `{key}` already.")));
    }
    let agents = request.invocation.agents(&request.config)?;
    let known = agents.get(name);
    if let Some(folder) = known.and_then(|known| known.user.as_ref()) {
        let question = format!(
            "`{name}` is an agent that Skillway knows. Install its skills in {path}, in place of {}?",
            request.short(folder)
        );
        request.ask(&question, &[])?;
    }
    // An entry replaces a known agent whole, so it takes over that agent's folder in a project.
    let same = known.filter(|known| known.id.eq_ignore_ascii_case(name));
    let project = same.and_then(|known| known.project.as_ref()?.to_str());
    editor.set("agents", same.map_or(name, |known| &known.id), [("path", path.into()), ("project", project.into())])?;
    request.save(&editor).await?;
    Ok(Acted::reload(format!("Added `{name}`.")))
}

pub async fn remove(request: &PageRequest<'_>) -> Result<Acted> {
    let agent = request.entry("agents")?;
    request.delete("agents", &agent).await?;
    Ok(Acted::reload(format!("Removed `{}`. Its folder is untouched.", agent.key)))
}
