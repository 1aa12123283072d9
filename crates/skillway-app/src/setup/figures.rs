//! What each agent sends to its model for its servers, and the processes that it is spared.
//!
//! The plan, `cost` and the dashboard all take their figures from here.

use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use skillway::format::SKILL_MD;
use skillway::internal::ServerOverview;
use skillway::{Server, ToolPolicy, Upstream};
use skillway_config::agent_files::as_direct_server;
use skillway_config::clients::own_entry::is_plain;
use skillway_config::clients::prompt::PromptStyle;
use skillway_config::clients::rules::{Projects, Rules};
use skillway_config::clients::{Client, ClientFile, Found, Location, Section};
use skillway_config::document::{Document, at, members};
use skillway_config::edit::Editor;
use skillway_config::{Config, Invocation};

use super::{Part, Placement, Way, drift, kept_in, moving};
use crate::assembly::HubOptions;
use crate::cost::prompt::{Connected, tokens_of_server, tokens_of_servers};
use crate::editing::import;
use crate::install::Generated;
use crate::{cost, gateway};

/// Tokens around a skill's name and description in an agent's list of skills.
const PER_SKILL: usize = 40;

/// What a running server holds.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Footprint {
    pub processes: usize,
    pub memory_bytes: u64,
}

/// One agent's gain.
pub struct AgentFigures {
    pub client: Client,
    /// The tokens in each request, before and after. `None` where we have not measured that agent.
    pub tokens: Option<(usize, usize)>,
    pub style: Option<PromptStyle>,
    /// The servers whose tools are not known, and so are in neither figure.
    pub uncounted: Vec<String>,
    /// How many local servers no longer start with the agent, and what those held where that is known.
    pub servers_on_demand: usize,
    pub spared: Option<Footprint>,
    /// How many of our own processes start with it instead.
    pub own_processes: usize,
    /// How it reaches each of its servers, by the name that it knows the server under.
    pub ways: Vec<(String, Way)>,
}

impl std::iter::Sum for Footprint {
    fn sum<I: Iterator<Item = Self>>(footprints: I) -> Self {
        footprints.fold(Self::default(), |sum, one| Self {
            processes: sum.processes + one.processes,
            memory_bytes: sum.memory_bytes + one.memory_bytes,
        })
    }
}

/// `found` as its agent would have it here; `None` if it is switched off here.
fn as_connected(found: &Found, client: Client, rules: &Rules, mut overview: ServerOverview) -> Option<Connected> {
    let restrictions = rules.restrictions(&found.name, true);
    if found.is_off_in_entry() || restrictions.is_off {
        return None;
    }
    if client == Client::Gemini {
        overview.tools.truncate(overview.tools_on_first_page);
    }
    let own = |key: &str| found.own_fields.get(key).map(skillway_config::document::texts);
    let mut policy = ToolPolicy::default();
    policy.allow = own("allow");
    policy.deny = [own("deny").unwrap_or_default(), restrictions.deny].concat();
    overview.tools.retain(|tool| policy.allows(&tool.name));
    Some(Connected { name: found.name.clone(), overview, is_declared: found.written["exposure"] == "direct" })
}

pub(super) fn connected(server: &Placement, section: &Section) -> Option<Connected> {
    as_connected(&server.found, section.client, &section.rules, server.tried.as_ref()?.overview.clone())
}

/// What one server adds to each request while the agent has it directly.
pub fn tokens_of(server: &Placement, section: &Section, style: PromptStyle) -> Option<usize> {
    Some(tokens_of_server(style, section.client, &connected(server, section)?))
}

/// What the skill `name` adds to the agent's list of skills, if it is or will be in one of its folders.
fn tokens_as_skill(
    name: &str,
    client: Client,
    installs: &[(Generated, PathBuf)],
    invocation: &Invocation,
) -> Result<usize> {
    let agents = invocation.agents(&Config::default())?;
    let Some(agent) = agents.get(client.id()) else { return Ok(0) };
    let folders = [agents.folders(agent, None), agents.folders(agent, Some(&invocation.here))].concat();
    let tokens = folders.iter().map(|folder| folder.join(name)).find_map(|place| {
        let planned =
            installs.iter().find(|(_, own)| *own == place).into_iter().flat_map(|(skill, _)| &skill.exported.files);
        let planned =
            planned.into_iter().find(|(path, _)| path.as_str() == SKILL_MD).map(|(_, file)| file.bytes.clone());
        let bytes = planned.or_else(|| std::fs::read(place.join(SKILL_MD)).ok())?;
        let document = skillway::format::Document::load(&bytes, name).ok()?;
        Some(PER_SKILL + cost::tokens(&format!("{} {}", place.display(), document.description())))
    });
    Ok(tokens.unwrap_or_default())
}

/// An agent's servers in one state of the files.
#[derive(Default)]
struct Load {
    /// Those in its own files, wrapped or not.
    own: Vec<Connected>,
    /// Our gateway as the agent sees it, and the servers behind that.
    gateway: Option<Connected>,
    behind_gateway: Vec<Connected>,
    /// The lines in its list of skills for the servers that it has as skills.
    skill_tokens: usize,
    uncounted: Vec<String>,
    /// The names of the local servers that do not start with it.
    on_demand: Vec<String>,
    own_processes: usize,
    ways: Vec<(String, Way)>,
}

impl Load {
    /// `config` is ours as that agent would be served it, before its own rules are applied. `installs` are yet to be written.
    async fn of(
        client: Client,
        files: &[ClientFile],
        rules: &Rules,
        mut config: Config,
        installs: &[(Generated, PathBuf)],
        invocation: &Invocation,
    ) -> Result<Self> {
        let of_client = || files.iter().flat_map(|file| file.sections.iter().map(move |section| (file, section)));
        let of_client = || of_client().filter(|(_, section)| section.client == client);
        let mut load = Self::default();
        let mut seen = Vec::new();
        // A project's entry comes later, and hides the user's of its name.
        let servers: Vec<_> =
            of_client().flat_map(|(_, section)| section.servers.iter().map(move |found| (section, found))).collect();
        for (section, found) in servers.into_iter().rev() {
            if seen.contains(&&found.name) || as_connected(found, client, rules, ServerOverview::default()).is_none() {
                continue;
            }
            seen.push(&found.name);
            load.ways.push((found.name.clone(), if found.wrapped_as.is_some() { Way::Wrapped } else { Way::Direct }));
            load.on_demand.extend(found.wrapped_as.as_ref().map(|_| found.name.clone()));
            let base = section
                .location
                .project
                .as_ref()
                .map_or(invocation.config_file()?, |project| project.join(skillway_config::PROJECT_FILE));
            let overview = match as_direct_server(found, client, &base, invocation) {
                Ok(server) => Upstream::new(server, invocation.environment.clone()).cached_overview().await,
                Err(_) => None,
            };
            match overview {
                Some(overview) => load.own.extend(as_connected(found, client, rules, overview)),
                None => load.uncounted.push(found.name.clone()),
            }
        }
        load.own_processes = load.on_demand.len();

        let entries = of_client().flat_map(|(file, section)| {
            section.ours.iter().map(|name| (name, &at(file.document.value(), &section.keys)[name]))
        });
        let entry: Option<(&String, &Value)> = entries.into_iter().find(|(_, entry)| is_plain(entry, client));
        let sections: Vec<&Section> = of_client().map(|(_, section)| section).collect();
        config.apply_rules_of(client, rules, &sections, &[]);
        for server in config.servers.iter().filter(|server| entry.is_some() || server.name_for(client).is_some()) {
            let name = server.name_for(client).unwrap_or(&server.upstream.name).to_owned();
            load.on_demand
                .extend(matches!(server.upstream.endpoint, skillway::Endpoint::Command(_)).then(|| name.clone()));
            load.ways.push((name.clone(), if entry.is_some() { Way::Gateway } else { Way::Skill }));
            load.skill_tokens += tokens_as_skill(&server.upstream.skill_name(), client, installs, invocation)?;
            match Upstream::new(server.upstream.clone(), invocation.environment.clone()).cached_overview().await {
                Some(mut overview) => {
                    overview.tools.retain(|tool| server.upstream.policy.allows(&tool.name));
                    load.behind_gateway.extend(as_connected(&Found::only_named(&name), client, rules, overview));
                }
                None => load.uncounted.push(name),
            }
        }
        if let Some((name, _)) = entry {
            let invocation = &Invocation { agent: Some(client.id().to_owned()), ..invocation.clone() };
            let hub = HubOptions::default().builder(invocation, &config)?.start();
            // An agent that calls tools from code is not sent their definitions, so no server need be asked for them.
            config.agent_calls_from_code = false;
            let server =
                gateway::for_agent(Server::new(hub.clone()).surface(skillway::Surface::Lazy), invocation, &config);
            let (instructions, tools) = server.idle_prompt().await;
            hub.close().await;
            let mut overview = ServerOverview::default();
            overview.instructions = Some(instructions);
            overview.tools = tools;
            overview.has_resources = true;
            load.gateway = Some(Connected { name: name.clone(), overview, is_declared: false });
            load.own_processes += 1;
        }
        Ok(load)
    }

    fn tokens(&self, client: Client, style: PromptStyle) -> usize {
        tokens_of_servers(style, client, self.own.iter().chain(&self.gateway)) + self.skill_tokens
    }
}

/// The figures of each agent in a plan. `editors` are our configs before and after.
pub(super) async fn of_plan(
    parts: &[Part],
    documents: &[Document],
    editors: [&[Editor; 2]; 2],
    installs: &[(Generated, PathBuf)],
    invocation: &Invocation,
) -> Result<Vec<AgentFigures>> {
    let clients: Vec<Client> = parts.iter().map(|part| part.section.client).sorted().dedup().collect();
    let mut figures = Vec::new();
    for client in clients {
        let own: Vec<&Part> = parts.iter().filter(|part| part.section.client == client).collect();
        let rules = &own[0].section.rules;
        let mut loads = Vec::new();
        for (is_after, editors) in [false, true].into_iter().zip(editors) {
            let mut files: Vec<ClientFile> = Vec::new();
            for part in &own {
                let document = &documents[part.document];
                if files.iter().all(|file| file.document.path != document.path) {
                    let document = if is_after { document.clone() } else { document.unchanged()? };
                    let location = Location { named: false, ..part.section.location_of_file() };
                    let options = skillway_config::clients::ReadOptions {
                        projects: Projects::ThisOne,
                        ..invocation.read_options(kept_in(&location, invocation))
                    };
                    files.push(ClientFile::read(&location, document, options)?);
                }
            }
            let config = moving::planned_config(editors, Some(client), true, invocation)?;
            loads.push(Load::of(client, &files, rules, config, installs, invocation).await?);
        }
        let [before, after] = &loads[..] else { continue };

        let style = PromptStyle::of(client, rules);
        let servers = own.iter().flat_map(|part| &part.servers);
        let spared: Vec<&Placement> = servers
            .filter(|server| server.was == Way::Direct && server.way != Way::Direct && server.found.is_local())
            .collect();
        figures.push(AgentFigures {
            client,
            tokens: style.map(|style| (before.tokens(client, style), after.tokens(client, style))),
            style,
            uncounted: after.uncounted.clone(),
            ways: after.ways.clone(),
            servers_on_demand: spared.len(),
            spared: sum_if_any(spared.iter().filter_map(|server| server.tried.as_ref()?.footprint)),
            own_processes: after.own_processes.saturating_sub(before.own_processes),
        });
    }
    Ok(figures)
}

fn sum_if_any(footprints: impl Iterator<Item = Footprint>) -> Option<Footprint> {
    Some(footprints.sum::<Footprint>()).filter(|sum| sum.processes > 0)
}

/// The figures of each agent as things are: "before" is with every server connected directly. It starts nothing.
pub async fn current(invocation: &Invocation) -> Result<Vec<AgentFigures>> {
    let Some(roots) = invocation.roots().ok().filter(|_| invocation.named_config.is_none()) else {
        return Ok(Vec::new());
    };
    let (files, _) = import::read(invocation, &[], |location| kept_in(location, invocation).map(Into::into))?;
    let seen = drift::seen(invocation)?;
    let mut figures = Vec::new();
    for client in Client::ALL {
        let has_servers = |file: &ClientFile| {
            let is_used = |section: &Section| members(at(file.document.value(), &section.keys)).next().is_some();
            file.sections.iter().any(|section| section.client == client && is_used(section))
        };
        if !files.iter().any(has_servers) {
            continue;
        }
        let rules = Rules::load(client, &roots, &invocation.here, Projects::ThisOne, None);
        let config = Config::load(&Invocation { agent: Some(client.id().to_owned()), ..invocation.clone() })?;
        let load = Load::of(client, &files, &rules, config, &[], invocation).await?;
        let style = PromptStyle::of(client, &rules);
        let direct = |style: PromptStyle| tokens_of_servers(style, client, load.own.iter().chain(&load.behind_gateway));
        figures.push(AgentFigures {
            client,
            tokens: style.map(|style| (direct(style), load.tokens(client, style))),
            style,
            servers_on_demand: load.on_demand.len(),
            spared: sum_if_any(load.on_demand.iter().filter_map(|name| seen.footprint_of(client, name))),
            own_processes: load.own_processes,
            uncounted: load.uncounted,
            ways: load.ways,
        });
    }
    Ok(figures)
}
