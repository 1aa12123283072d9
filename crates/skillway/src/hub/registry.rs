//! The skills that the program puts into a hub by itself, at any time.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use skillway_format::{Frontmatter, is_valid_name};

use crate::catalog::describe;
use crate::render::Naming;
use crate::skill::{aliases, fixed_tools};
use crate::sys::blocking::lock;
use crate::{Change, Error, Hub, ItemLists, Skill, Source, Supply};

#[derive(Default)]
pub(super) struct Registry(Mutex<Vec<(Arc<dyn Skill>, Naming)>>);

/// What a skill claims: each kind of thing, and its name.
fn claims(skill: &dyn Skill, naming: Naming) -> Vec<(&'static str, String)> {
    let offer = ItemLists::of(skill);
    let tools = skill.tools().iter().flat_map(|tool| aliases(tool).chain([&*tool.name]));
    let named = tools.map(|name| ("tool", name)).chain(offer.prompts.iter().map(|prompt| ("prompt", &*prompt.name)));
    let addresses = offer.resources.iter().map(|it| &it.uri).chain(offer.templates.iter().map(|it| &it.uri_template));
    let named = named.map(|(kind, name)| (kind, naming.of(skill.name(), name)));
    named.chain(addresses.map(|address| ("resource", address.clone()))).collect()
}

fn taken(name: &str, holder: String) -> Error {
    let newcomer = format!("the new skill `{name}`");
    let advice = "Rename it, or unregister the other.";
    Error::Taken { name: name.to_owned(), holder, newcomer, advice: advice.to_owned() }
}

impl Registry {
    pub fn naming(&self, skill: &Arc<dyn Skill>) -> Option<Naming> {
        lock(&self.0).iter().find(|(own, _)| Arc::ptr_eq(own, skill)).map(|(_, naming)| *naming)
    }

    fn add(&self, skill: Arc<dyn Skill>, naming: Naming) -> Result<(), Error> {
        let name = skill.name();
        let mut registered = lock(&self.0);
        if registered.iter().any(|(other, _)| other.name() == name) {
            return Err(taken(name, "a skill of the program".to_owned()));
        }
        let of = |kind: &str, skill: &str| format!("a {kind} of the skill `{skill}`");
        let mut holders = std::collections::HashMap::new();
        for (other, naming) in registered.iter() {
            holders.extend(claims(&**other, *naming).into_iter().map(|claim| (claim, other.name())));
        }
        for (kind, claimed) in claims(&*skill, naming) {
            let holder = match holders.insert((kind, claimed.clone()), name) {
                Some(holder) => of(kind, holder),
                None if kind == "tool" && fixed_tools::NAMES.contains(&claimed.as_str()) => {
                    "one of Skillway's own tools".to_owned()
                }
                None => continue,
            };
            let advice = "Rename one; `register_prefixed` does that for tools and prompts.";
            return Err(Error::Taken { name: claimed, holder, newcomer: of(kind, name), advice: advice.to_owned() });
        }
        registered.push((skill, naming));
        Ok(())
    }
}

#[async_trait]
impl Source for Registry {
    fn name(&self) -> &str {
        "program"
    }

    async fn load(&self) -> Supply {
        Supply::new(lock(&self.0).iter().map(|(skill, _)| skill.clone()).collect(), Vec::new())
    }

    fn is_trusted(&self) -> bool {
        true
    }
}

impl Hub {
    /// Adds a skill, also while serving; clients are told. Over MCP its tools keep their names.
    ///
    /// # Errors
    /// [`Error::Taken`] if its name is in use, or another registered skill has one of its tools'
    /// names; [`Error::Invalid`] if it breaks a rule of the format. Nothing is added then.
    pub async fn register(&self, skill: impl Skill) -> Result<(), Error> {
        self.enrol(Arc::new(skill), Naming::Own).await
    }

    /// As [`register`](Self::register), but over MCP each tool and prompt is `SKILL_NAME`.
    pub async fn register_prefixed(&self, skill: impl Skill) -> Result<(), Error> {
        self.enrol(Arc::new(skill), Naming::Prefixed).await
    }

    /// Removes a registered skill, and closes it. Returns whether there was one.
    pub async fn unregister(&self, name: &str) -> bool {
        let removed = lock(&self.state.registry.0).extract_if(.., |(skill, _)| skill.name() == name).count() > 0;
        self.state.reload(&self.state.registered, Change::External).await;
        removed
    }

    async fn enrol(&self, skill: Arc<dyn Skill>, naming: Naming) -> Result<(), Error> {
        let name = skill.name();
        let invalid = |reason: &str| Error::Invalid { skill: name.to_owned(), reason: reason.to_owned() };
        Frontmatter::new(name, skill.description()).map_err(|problem| invalid(&problem.message))?;
        if !is_valid_name(name) {
            return Err(invalid("a name has lower-case letters, digits and single hyphens"));
        } else if self.state.closed.is_cancelled() {
            return Err(Error::failed(name, "the hub is closed"));
        } else if let Some(holder) = self.state.whole.snapshot().await.current.get(name) {
            let is_own = holder.name() == name;
            return Err(taken(name, describe(if is_own { holder.own() } else { holder.provider() })));
        }
        self.state.registry.add(skill, naming)?;
        self.state.reload(&self.state.registered, Change::External).await;
        Ok(())
    }
}
