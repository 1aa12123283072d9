//! Agents: which are on this machine, and where each loads skills from.

use anyhow::Result;
use maud::html;
use skillway_app::report::count;
use skillway_config::agents::Agent;
use skillway_config::clients::Location;
use skillway_config::edit::Editor;

use super::setup;
use crate::answer::{Acted, Shown, invalid};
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
        (widgets::heading(None, "Agents", &html! { "Put your agents' servers behind Skillway, or take that back." }, &html! {}))
        (setup::card(request))
        div.split.even { (card("On this machine", &list)) (card("A custom folder", &custom)) }
    };
    Ok(Section::Agents.page("Agents", body))
}

pub async fn add(request: &PageRequest<'_>) -> Result<Acted> {
    let name = request.given("name").ok_or_else(|| invalid("name", "Give it a name."))?;
    let path = request.given("path").ok_or_else(|| invalid("path", "Give the folder from which it loads skills."))?;
    let whole = request.invocation.environment.expand_path(path).map_err(|error| invalid("path", error))?;
    let mut editor = Editor::open(request.invocation, false)?;
    if !std::path::Path::new(&whole).is_absolute() {
        return Err(invalid("path", "Give the whole path, or one that begins with ~."));
    } else if std::path::Path::new(&whole).is_file() {
        return Err(invalid("path", "That is a file; give a folder."));
    } else if let Some(key) = editor.key("agents", name) {
        return Err(invalid("name", format!("There is an agent `{key}` already.")));
    }
    editor.set("agents", name, [("path", path.into())])?;
    request.save(&editor).await?;
    Ok(Acted::reload(format!("Added `{name}`.")))
}

pub async fn remove(request: &PageRequest<'_>) -> Result<Acted> {
    Ok(Acted::reload(format!("Removed `{}`. Its folder is untouched.", request.delete("agents").await?)))
}
