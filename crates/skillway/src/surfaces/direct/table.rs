//! What each item is called, and whose it is. A name is mapped back by this table, never by splitting it.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use rmcp::model::{Prompt, Resource, ResourceTemplate, Tool};
use skillway_format::{Digest, slug};

use super::Scope;
use crate::render::Naming;
use crate::schema::marks::{app_link, relink_app};
use crate::schema::portable::make_valid;
use crate::skill::aliases;
use crate::skill::items::match_template;
use crate::surfaces::uri::app_prefix;
use crate::{Catalog, Entry};

/// A skill, and an item's own name or URI there.
#[derive(Clone)]
pub(crate) struct Route {
    pub(super) skill: String,
    pub(super) own: String,
}

/// The items of one kind, as they are listed.
pub(crate) struct Listed<T> {
    pub items: Vec<T>,
    pub(super) routes: HashMap<String, Route>,
}

pub(crate) struct Table {
    pub tools: Listed<Tool>,
    pub prompts: Listed<Prompt>,
    pub resources: Listed<Resource>,
    pub templates: Listed<ResourceTemplate>,
    pub instructions: Option<String>,
    /// The skills that have resources, or may have unlisted ones.
    readers: Vec<Arc<Entry>>,
}

/// A tool, a prompt, a resource or a template.
pub(crate) trait Item: Clone {
    const IS_ADDRESS: bool;
    fn key(&self) -> &str;
    fn rename(&mut self, key: String);
}

macro_rules! item {
    ($type:ty, $field:ident, $is_address:expr) => {
        impl Item for $type {
            const IS_ADDRESS: bool = $is_address;

            fn key(&self) -> &str {
                &self.$field
            }

            fn rename(&mut self, key: String) {
                self.$field = key.into();
            }
        }
    };
}
item!(Tool, name, false);
item!(Prompt, name, false);
item!(Resource, uri, true);
item!(ResourceTemplate, uri_template, true);

/// What goes before a URI of `skill` that another has too. The whole is still a URI.
fn uri_prefix(skill: &str, uri: &str) -> String {
    if uri.starts_with("ui://") {
        return app_prefix(skill);
    }
    let is_scheme = |name: &String| name.starts_with(|c: char| c.is_ascii_lowercase());
    slug(skill).filter(is_scheme).unwrap_or_else(|| format!("s{}", &Digest::of(skill).hex()[..8])) + "+"
}

impl<T: Item> Listed<T> {
    /// A registered skill keeps the names that it was registered with. A server's that collide
    /// are all prefixed, so that a name never passes from one server to another.
    fn of<'a>(entries: &[&'a Arc<Entry>], naming: Naming, items: impl Fn(&'a Entry) -> &'a [T]) -> Self
    where
        T: 'a,
    {
        let all = || entries.iter().flat_map(|entry| items(entry).iter().map(move |item| (*entry, item)));
        let wanted = |entry: &Entry, item: &T| {
            entry.registration().filter(|_| !T::IS_ADDRESS).unwrap_or(naming).of(entry.provider_name(), item.key())
        };
        let mut claims: HashMap<String, usize> = HashMap::new();
        all().for_each(|(entry, item)| *claims.entry(wanted(entry, item)).or_default() += 1);
        let mut listed = Self { items: Vec::new(), routes: HashMap::new() };
        for (entry, item) in all() {
            let skill = entry.provider_name();
            let own = item.key();
            let mut key = wanted(entry, item);
            if claims[&key] > 1 && entry.registration().is_none() {
                key = if T::IS_ADDRESS { uri_prefix(skill, own) + own } else { Naming::Prefixed.of(skill, own) };
                if !T::IS_ADDRESS && (claims.contains_key(&key) || listed.routes.contains_key(&key)) {
                    // No name may hold a space, so this one ends in a hash.
                    key = Naming::Prefixed.of(skill, &format!("{own} "));
                }
            }
            if !listed.routes.contains_key(&key) {
                listed.routes.insert(key.clone(), Route { skill: skill.to_owned(), own: own.to_owned() });
                let mut item = item.clone();
                item.rename(key);
                listed.items.push(item);
            }
        }
        listed
    }

    pub fn has(&self, key: &str) -> bool {
        self.routes.contains_key(key)
    }
}

impl Table {
    pub(super) fn of(catalog: &Catalog, scope: Scope) -> Self {
        let is_offered = |entry: &&Arc<Entry>| match scope {
            Scope::Registered => entry.registration().is_some(),
            Scope::Gateway => true,
            Scope::BesideFixedTools { .. } => entry.server().is_some() && entry.is_for_model(),
        };
        let entries: Vec<&Arc<Entry>> = catalog.entries().iter().filter(is_offered).collect();
        let with_tools = if scope == (Scope::BesideFixedTools { with_tools: false }) { &[] } else { &entries[..] };
        // A script that looked for `db__query` in its agent's `mcp__db__query` still finds it, and no fixed tool is shadowed.
        let naming = if matches!(scope, Scope::BesideFixedTools { .. }) { Naming::LikeAgents } else { Naming::Own };
        let mut tools = Listed::of(with_tools, naming, Entry::tools_including_app_only);
        for tool in &mut tools.items {
            // A registered skill's author chose its schemas, and is the one to mend them.
            if catalog.get(&tools.routes[&*tool.name].skill).is_none_or(|entry| entry.registration().is_none()) {
                make_valid(tool);
            } else if !tool.input_schema.contains_key("type") {
                Arc::make_mut(&mut tool.input_schema).insert("type".into(), "object".into());
            }
        }
        for entry in with_tools {
            for alias in entry.tools().iter().flat_map(aliases) {
                let route = Route { skill: entry.provider_name().to_owned(), own: alias.to_owned() };
                tools.routes.entry(entry.registration().unwrap_or(naming).of(&route.skill, alias)).or_insert(route);
            }
        }
        let instructed: Vec<(&str, &str)> = entries
            .iter()
            .filter_map(|entry| Some((entry.provider_name(), entry.provider().skill.instructions()?)))
            .collect();
        let has_resources = |entry: &&&Arc<Entry>| {
            entry.server().is_some()
                || !entry.item_lists().resources.is_empty()
                || !entry.item_lists().templates.is_empty()
        };
        let mut resources = Listed::of(&entries, Naming::Own, |entry| &entry.item_lists().resources);
        if matches!(scope, Scope::BesideFixedTools { .. }) {
            // A published skill's files are read only through that skill, which checks its approval.
            let is_skill_file =
                |route: &Route| entries.iter().any(|entry| entry.item_lists().of_skills.contains(&route.own));
            resources.routes.retain(|_, route| !is_skill_file(route));
            resources.items.retain(|resource| resources.routes.contains_key(&resource.uri));
        }
        link_apps(&mut tools, &mut resources);
        Self {
            tools,
            prompts: Listed::of(&entries, Naming::Own, |entry| &entry.item_lists().prompts),
            resources,
            templates: Listed::of(&entries, Naming::Own, |entry| &entry.item_lists().templates),
            instructions: match instructed[..] {
                [] => None,
                [(_, text)] => Some(text.to_owned()),
                _ => Some(instructed.iter().map(|(skill, text)| format!("# {skill}\n\n{text}")).join("\n\n")),
            },
            readers: entries.iter().filter(has_resources).map(|entry| (*entry).clone()).collect(),
        }
    }

    /// What must go before a `uri` of `skill`, if it could be taken for another's. An address
    /// on the web stays as it is, for a client may open it by itself.
    pub(super) fn prefix_for(&self, skill: &str, uri: &str) -> Option<String> {
        let scheme = uri.split_inclusive(':').next().filter(|scheme| !scheme.starts_with("http"))?;
        let is_rival = |entry: &Arc<Entry>| {
            let offer = entry.item_lists();
            let is_alike = |address: &String| address.starts_with(scheme);
            let mut addresses =
                offer.resources.iter().map(|it| &it.uri).chain(offer.templates.iter().map(|it| &it.uri_template));
            entry.provider_name() != skill && addresses.any(is_alike)
        };
        let is_its_own = self.resources.routes.get(uri).is_some_and(|route| route.skill == skill);
        (!is_its_own && self.readers.iter().any(is_rival)).then(|| uri_prefix(skill, uri))
    }

    /// Finds the skill that serves `uri`. In order, this tries the listed resources, a skill's prefix, the templates, a
    /// `linked` result, a scheme that only one skill uses, and the only server if there is just one.
    pub(super) fn reader_of(&self, uri: &str, linked: Option<Route>, scope: Scope) -> Option<Route> {
        let route =
            |entry: &Arc<Entry>, own: &str| Route { skill: entry.provider_name().to_owned(), own: own.to_owned() };
        let only = |fits: &dyn Fn(&Entry) -> bool| {
            let mut fitting = self.readers.iter().filter(|entry| fits(entry));
            fitting.next().filter(|_| fitting.next().is_none()).map(|entry| route(entry, uri))
        };
        let by_prefix = || {
            let mut readers = self.readers.iter().filter(|_| scope != Scope::Registered);
            readers.find_map(|entry| {
                let prefix = uri_prefix(entry.provider_name(), uri);
                let own = uri.strip_prefix(&prefix).filter(|own| uri_prefix(entry.provider_name(), own) == prefix)?;
                Some(route(entry, own))
            })
        };
        let by_template = || {
            let fitting = self.templates.items.iter().find(|it| match_template(&it.uri_template, uri).is_some())?;
            Some(Route { own: uri.to_owned(), ..self.templates.routes[&fitting.uri_template].clone() })
        };
        let scheme = &uri[..uri.find(':').map_or(0, |at| at + 1)];
        let uses_scheme =
            |entry: &Entry| entry.item_lists().references().any(|(address, _)| address.starts_with(scheme));
        let by_guess = || (scope == Scope::Gateway).then(|| only(&uses_scheme).or_else(|| only(&|_| true))).flatten();
        self.resources.routes.get(uri).cloned().or_else(by_prefix).or_else(by_template).or(linked).or_else(by_guess)
    }
}

/// Gives each app a route, since its server need not list it. Where two servers use one address, their tools are pointed at prefixed ones.
fn link_apps(tools: &mut Listed<Tool>, resources: &mut Listed<Resource>) {
    let link_of =
        |tool: &Tool| Some(Route { skill: tools.routes[&*tool.name].skill.clone(), own: app_link(tool)?.to_owned() });
    let links: Vec<Option<Route>> = tools.items.iter().map(link_of).collect();
    let claims = links
        .iter()
        .flatten()
        .chain(resources.routes.values())
        .map(|route| (route.own.clone(), route.skill.clone()))
        .into_group_map();
    for (tool, link) in tools.items.iter_mut().zip(links) {
        let Some(link) = link else { continue };
        let is_shared = claims[&link.own].iter().any(|skill| *skill != link.skill);
        let key = if is_shared { uri_prefix(&link.skill, &link.own) + &link.own } else { link.own.clone() };
        relink_app(tool, |_| key.clone());
        resources.routes.insert(key, link);
    }
}
