//! Putting Skillway before the agents' servers: a plan, carrying it out, and taking it back.
//!
//! A plan is made in steps, and writes nothing but the cache. Each step reads the plan so far, and returns its `decision`s:
//!
//! 1. `recall` puts back, in memory, the servers that an earlier run moved and should not have.
//! 2. `trial` starts each server once, to learn its tools and its memory.
//! 3. `choice` picks a way for each server of each agent.
//! 4. `moving` edits our config, `skills` generates skills, and `rewrite` edits the agents' files.
//! 5. `figures` counts what each agent sends before and after.

mod allow_rules;
mod backups;
mod choice;
mod decision;
pub mod drift;
pub mod explain;
pub mod figures;
#[cfg_attr(target_os = "linux", path = "setup/footprint/linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "setup/footprint/other.rs")]
mod footprint;
mod gateway_obstacles;
pub mod journal;
mod moving;
mod program;
mod recall;
mod rewrite;
mod skills;
mod tracked;
mod trial;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use skillway::format::Problem;
use skillway::internal::{ServerOverview, nearest};
use skillway_config::clients::rules::{Projects, Rules};
use skillway_config::clients::{Client, ClientFile, Found, Location, Section};
use skillway_config::document::Document;
use skillway_config::edit::Editor;
use skillway_config::places::Places;
use skillway_config::{BadValue, Invocation};

use crate::editing::import;
use crate::install::Generated;
use crate::report::Reporter;
use decision::{Decision, Decisions};
use figures::{AgentFigures, Footprint};
use recall::Recalled;

/// What the user asks for.
#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Via {
    /// Use the gateway where it saves tokens and all the agent's rules still hold; otherwise wrap
    #[default]
    Auto,
    /// Each server keeps its entry, and starts only when it is called
    Wrap,
    /// The gateway: one entry in place of the servers
    Mcp,
    /// A generated skill for each server, in the agent's own folder
    Skills,
}

/// How an agent reaches one server.
#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Direct,
    Wrapped,
    Gateway,
    Skill,
}

pub struct Options {
    /// All that are found, if there are none.
    pub files: Vec<PathBuf>,
    /// All, if there are none.
    pub clients: Vec<Client>,
    pub keep: Vec<String>,
    pub via: Via,
    pub yes: bool,
    pub dry_run: bool,
}

/// What starting a server has shown.
#[derive(Clone)]
pub struct Tried {
    pub overview: ServerOverview,
    /// `None` for a remote server, and where the platform does not tell.
    pub footprint: Option<Footprint>,
    pub may_ask_for_login: bool,
}

/// One server of one agent, and what becomes of it.
pub struct Placement {
    pub found: Found,
    pub was: Way,
    pub way: Way,
    /// Why it does not take the way that was asked for, or that would save the most.
    pub reason: Option<String>,
    /// Its key in our config, if it moves there.
    pub key: Option<String>,
    pub tried: Option<Tried>,
    /// Whether the way is decided. A server that has to stay is not even started.
    is_settled: bool,
}

/// One table of servers in a client's file, and what becomes of it.
pub struct Part {
    /// Without its servers, which are in `servers`.
    pub section: Section,
    pub servers: Vec<Placement>,
    pub entry: EntryChange,
    /// What the user should know about the agent's file as a whole.
    pub remarks: Vec<String>,
    /// The position of its file among the plan's documents.
    document: usize,
    /// Why the file is not to be written, if it is not.
    file_obstacle: Option<String>,
    is_tracked: bool,
}

/// What happens to the entry that starts our gateway.
#[derive(Clone, Default, PartialEq)]
pub enum EntryChange {
    #[default]
    None,
    /// With the servers and sources of skills in our config that the agent gains by it.
    Added {
        name: String,
        gains: Vec<String>,
    },
    Mended {
        name: String,
    },
    Removed {
        name: String,
    },
}

pub struct Plan {
    pub via: Via,
    pub parts: Vec<Part>,
    /// The clients' files, as they are to be.
    documents: Vec<Document>,
    /// The user's config and the project's, likewise.
    editors: [Editor; 2],
    pub installs: Vec<(Generated, PathBuf)>,
    /// Skills that an earlier run installed in place of servers that are now back.
    pub uninstalls: Vec<PathBuf>,
    pub figures: Vec<AgentFigures>,
    pub problems: Vec<Problem>,
}

impl Placement {
    /// The way of the entry that is in the agent's file now, or that `recall` has put back.
    fn as_written(&self) -> Way {
        if self.found.wrapped_as.is_some() { Way::Wrapped } else { Way::Direct }
    }

    /// Whether its entry goes from the agent's file into our config.
    pub fn moves(&self) -> bool {
        matches!(self.way, Way::Gateway | Way::Skill)
    }
}

impl Part {
    pub fn is_projects(&self) -> bool {
        self.section.location.project.is_some()
    }

    /// The position among a plan's editors of the config that its servers would go into.
    fn scope(&self) -> usize {
        usize::from(self.is_projects())
    }

    pub fn behind_gateway(&self) -> impl Iterator<Item = &Placement> {
        self.servers.iter().filter(|server| server.way == Way::Gateway)
    }
}

impl Plan {
    pub async fn make(invocation: &Invocation, options: &Options, reporter: &dyn Reporter) -> Result<Self> {
        let on_disk = [Editor::open(invocation, false)?, Editor::open_or_untrusted(invocation)?];
        let (mut files, mut problems) = read_files(invocation, options)?;
        let recalled = recall::put_back(&mut files, &on_disk, invocation, options).await?;
        refuse_unknown_keep(&files, &on_disk, options)?;
        let mut editors = on_disk.clone();
        recall::release(&recalled, &mut editors, invocation)?;

        let (mut parts, mut documents) = split(files, &recalled, invocation, options);
        for section in parts.iter().map(|part| &part.section) {
            let new =
                section.problems.iter().chain(&section.rules.problems).filter(|problem| !problems.contains(problem));
            problems.extend(new.cloned().collect::<Vec<_>>());
        }
        let scratch = options.dry_run.then(tempfile::tempdir).transpose()?;
        let invocation =
            &Invocation { places: Some(places_for_trial(invocation, scratch.as_ref())?), ..invocation.clone() };
        let staying = choice::those_that_stay(&parts, invocation, options, reporter);
        decision::apply(&mut parts, staying);
        let trials = trial::run(&parts, &editors, invocation, options, reporter).await;
        decision::apply(&mut parts, trials);
        choose_ways(&mut parts, &documents, &editors, invocation, options)?;

        // A server whose skill cannot be installed stays. Our config is then edited again, without that server.
        let (mut editors, installs) = loop {
            let (edited, keys) = moving::with_servers(&parts, &editors);
            decision::apply(&mut parts, keys);
            let (installs, failures) = skills::generate(&parts, &edited, invocation).await?;
            if failures.is_empty() {
                break (edited, installs);
            }
            decision::apply(&mut parts, failures);
        };
        moving::drop_copies_of_wrapped(&parts, &recalled, &mut editors);
        for position in 0..parts.len() {
            let document = &mut documents[parts[position].document];
            let rewritten =
                rewrite::file_of(&parts[position], &parts, document, &editors, &recalled, invocation, options.via)?;
            document.update(rewritten.file)?;
            parts[position].entry = rewritten.entry;
            parts[position].remarks.extend(rewritten.remarks);
        }
        for part in &mut parts {
            let Some((document, remark)) = allow_rules::file_for(part, &documents, invocation)? else { continue };
            part.remarks.push(remark);
            match documents.iter_mut().find(|known| known.path == document.path) {
                Some(known) => *known = document,
                None => documents.push(document),
            }
        }

        let uninstalls = recalled.into_iter().filter_map(|recalled| recalled.installed_skill);
        let uninstalls = uninstalls.filter(|folder| installs.iter().all(|(_, new)| new != folder)).collect();

        let figures = figures::of_plan(&parts, &documents, [&on_disk, &editors], &installs, invocation).await?;
        Ok(Self { via: options.via, parts, documents, editors, installs, uninstalls, figures, problems })
    }

    /// A plan that only gives the gateway's entry to each agent that would gain by it. No server is started or changed.
    pub fn to_connect(invocation: &Invocation, reporter: &dyn Reporter) -> Result<Self> {
        let options = Options {
            files: Vec::new(),
            clients: Vec::new(),
            keep: Vec::new(),
            via: Via::Auto,
            yes: false,
            dry_run: false,
        };
        let editors = [Editor::open(invocation, false)?, Editor::open_or_untrusted(invocation)?];
        let (files, problems) = read_files(invocation, &options)?;
        crate::report::problems(reporter, &problems);
        let (mut parts, mut documents) = split(files, &[], invocation, &options);
        for position in 0..parts.len() {
            let document = &mut documents[parts[position].document];
            let rewritten =
                rewrite::file_of(&parts[position], &parts, document, &editors, &[], invocation, options.via)?;
            if let EntryChange::Added { .. } = rewritten.entry {
                document.update(rewritten.file)?;
                parts[position].entry = rewritten.entry;
            }
        }
        Ok(Self {
            via: options.via,
            parts,
            documents,
            editors,
            installs: Vec::new(),
            uninstalls: Vec::new(),
            figures: Vec::new(),
            problems,
        })
    }

    /// Carries out such a plan, so that `setup --undo` can take it back.
    pub fn connect(&self, invocation: &Invocation, reporter: &dyn Reporter) -> Result<()> {
        program::keep(invocation, reporter)?;
        journal::apply(self, invocation, reporter).map(drop)
    }

    pub fn has_work(&self) -> Result<bool> {
        Ok(!self.changed_files()?.is_empty() || !self.installs.is_empty() || !self.uninstalls.is_empty())
    }

    /// Returns the folder of the backups, unless there was nothing to change.
    pub fn carry_out(&self, invocation: &Invocation, reporter: &dyn Reporter) -> Result<Option<PathBuf>> {
        let seen = drift::seen(invocation)?;
        if !self.parts.is_empty() {
            program::keep(invocation, reporter)?;
        }
        let backups = self.has_work()?.then(|| journal::apply(self, invocation, reporter)).transpose()?;
        if !self.parts.is_empty() {
            drift::remember(seen, self, invocation)?;
        }
        Ok(backups)
    }

    /// The files that would be written, ours first.
    pub fn changed_files(&self) -> Result<Vec<PathBuf>> {
        let ours = self.editors.iter().map(Editor::edited).collect::<Result<Vec<_>, _>>()?;
        let changed = ours.iter().chain(&self.documents).filter(|document| document.is_changed());
        Ok(changed.map(|document| document.path.clone()).collect())
    }
}

/// Gives each server that is not settled yet its way.
fn choose_ways(
    parts: &mut [Part],
    documents: &[Document],
    editors: &[Editor; 2],
    invocation: &Invocation,
    options: &Options,
) -> Result<()> {
    decision::apply(parts, choice::by_obstacles(parts, documents, editors, invocation, options)?);
    for client in [Client::Gemini, Client::OpenCode].into_iter().filter(|_| options.via == Via::Auto) {
        decision::apply(parts, choice::by_approval(parts, documents, editors, client));
        let Some(remark) = choice::why_gateway_does_not_pay(parts, editors, client) else { continue };
        let wrapped: Decisions =
            choice::behind_gateway(parts, client).map(|(at, ..)| (at, Decision::FallBack(Via::Auto, None))).collect();
        for same_part in wrapped.chunk_by(|((first, _), _), ((second, _), _)| first == second) {
            let ((part, _), _) = same_part[0];
            parts[part].remarks.push(remark.clone());
        }
        decision::apply(parts, wrapped);
    }
    Ok(())
}

/// Paths in a project's file are written from the project's folder, where its servers would move to.
fn kept_in<'a>(location: &Location, invocation: &'a Invocation) -> Option<&'a Path> {
    location.client.map(|_| &*invocation.here)
}

/// The chosen agents' files, and why some cannot be read.
fn read_files(invocation: &Invocation, options: &Options) -> Result<(Vec<ClientFile>, Vec<Problem>)> {
    let (mut files, problems) =
        import::read(invocation, &options.files, |location| kept_in(location, invocation).map(Path::to_owned))?;
    if options.files.is_empty() {
        add_empty_sections(&mut files, invocation)?;
    } else if let Some(problem) = problems.first() {
        return Err(problem.clone().into());
    }
    for file in &mut files {
        file.sections.retain(|section| options.clients.is_empty() || options.clients.contains(&section.client));
    }
    Ok((files, problems))
}

/// An agent with no table of servers yet may still be connected to what our config has.
fn add_empty_sections(files: &mut Vec<ClientFile>, invocation: &Invocation) -> Result<()> {
    let roots = invocation.roots()?;
    for client in Client::ALL {
        let mut sections = files.iter().flat_map(|file| &file.sections);
        let has_table = sections.any(|section| section.client == client && section.location.project.is_none());
        let Some(document) =
            client.main_file(&roots).filter(|_| !has_table).and_then(|path| Document::open(&path).ok())
        else {
            continue;
        };
        let location = Location { path: document.path.clone(), client: Some(client), project: None, named: false };
        let rules = Rules::load(client, &roots, &invocation.here, Projects::AllKnown, Some(&document));
        let keys = client.tables()[0].iter().map(|key| (*key).to_owned()).collect();
        let section = Section::new(client, rules, location, keys);
        match files.iter_mut().find(|file| file.document.path == document.path) {
            Some(file) => file.sections.insert(0, section),
            None => files.push(ClientFile { document, sections: vec![section] }),
        }
    }
    Ok(())
}

fn refuse_unknown_keep(files: &[ClientFile], editors: &[Editor], options: &Options) -> Result<()> {
    let in_files = files.iter().flat_map(|file| &file.sections).flat_map(|section| &section.servers);
    let in_config = editors.iter().flat_map(|editor| editor.entries("servers")).map(|(key, _)| key.as_str());
    let names: Vec<&str> = in_files.map(|server| server.name.as_str()).chain(in_config).collect();
    if let Some(name) = options.keep.iter().find(|kept| !names.contains(&kept.as_str())) {
        let hint = nearest(name, names).map(|meant| format!("; did you mean `{meant}`?")).unwrap_or_default();
        bail!(BadValue::new("keep", format!("`{name}` cannot be kept, since no agent has such a server{hint}")));
    }
    Ok(())
}

/// One part for each table of servers, and the files that they are in.
fn split(
    files: Vec<ClientFile>,
    recalled: &[Recalled],
    invocation: &Invocation,
    options: &Options,
) -> (Vec<Part>, Vec<Document>) {
    let mut parts = Vec::new();
    let mut documents = Vec::new();
    for ClientFile { document, sections } in files {
        let is_tracked = tracked::is_tracked(&document.path);
        for mut section in sections {
            let place = |found: Found| {
                let earlier = recalled.iter().find(|recalled| recalled.is(&section, &found.name));
                let way = if found.wrapped_as.is_some() { Way::Wrapped } else { Way::Direct };
                let was = earlier.map_or(way, |recalled| recalled.was);
                Placement { found, was, way, reason: None, key: None, tried: None, is_settled: false }
            };
            let servers = section.servers.iter().cloned().map(place).collect();
            section.servers.clear();
            parts.push(Part {
                section,
                servers,
                entry: EntryChange::None,
                remarks: Vec::new(),
                document: documents.len(),
                file_obstacle: tracked::why_not_writable(&document.path, is_tracked, invocation, options),
                is_tracked,
            });
        }
        documents.push(document);
    }
    (parts, documents)
}

/// Our folders; for a dry run, with a copy of the cached tool lists in `scratch`.
fn places_for_trial(invocation: &Invocation, scratch: Option<&tempfile::TempDir>) -> Result<Places> {
    let mut places = invocation.places()?;
    if let Some(scratch) = scratch {
        let lists = std::mem::replace(&mut places.cache, scratch.path().to_owned()).join("servers");
        let copies = places.cache.join("servers");
        std::fs::create_dir(&copies)?;
        for file in lists.read_dir().into_iter().flatten().flatten() {
            _ = std::fs::copy(file.path(), copies.join(file.file_name()));
        }
    }
    Ok(places)
}
