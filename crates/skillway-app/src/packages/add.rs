//! Adding packages: reading each from its origin, and after the user's yes putting it into the config and the lock.

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use skillway_config::document::{Object, field, texts};
use skillway_config::edit::Editor;
use skillway_config::lock::Lock;
use skillway_config::package::Package;
use skillway_config::placeholders::references;
use skillway_config::{Config, Invocation, Refusal, Usage};

use crate::assembly::package_contents::fetch::Fetcher;
use crate::assembly::package_contents::resolve::{self, Resolved};
use crate::assembly::package_contents::store;
use crate::consent::tools;
use crate::editing;
use crate::report::Reporter;

/// A package that the user asks for.
#[derive(Clone, Default)]
pub struct Wanted {
    /// The name that the user gave.
    pub name: Option<String>,
    /// The name to use if neither the user nor a manifest gives one.
    pub fallback_name: String,
    /// Its entry for the config.
    pub fields: Object,
    /// The revision to lock, if that is not the one that the entry leads to.
    pub at: Option<String>,
}

pub struct Proposal {
    pub fields: Object,
    pub resolved: Resolved,
    /// Whether the config and the lock have it just so already.
    pub is_there: bool,
}

/// Packages on their way into one config.
pub struct Addition<'a> {
    invocation: &'a Invocation,
    editor: Editor,
    pub config: Config,
    fetcher: Fetcher,
    pub proposals: Vec<Proposal>,
}

impl<'a> Addition<'a> {
    pub fn new(invocation: &'a Invocation, editor: Editor) -> Result<Self> {
        let has_foreign_lock =
            editor.is_project && !editor.path().exists() && skillway_config::lock::path_for(editor.path()).exists();
        if !editor.is_trusted() || has_foreign_lock {
            bail!(Refusal(format!(
                "{} or its lock is not trusted; read them and run `skillway trust` first",
                editor.path().display()
            )));
        }
        Lock::read(editor.path())?;
        Ok(Self {
            invocation,
            editor,
            config: invocation.config()?,
            fetcher: Fetcher::new(&invocation.environment),
            proposals: Vec::new(),
        })
    }

    fn package(&self, name: &str, fields: &Object) -> Result<Package> {
        Ok(Package::of_entry(name, fields, self.editor.path(), &self.invocation.environment)?)
    }

    /// What `wanted` stands for: itself, or each of the `plugins` of its marketplace. `*` is all of them.
    pub async fn spread(&self, wanted: Wanted, plugins: &[String]) -> Result<Vec<Wanted>> {
        let package = self.package(&wanted.fallback_name, &wanted.fields)?;
        let names: Vec<String> = match resolve::marketplace_of(&package, wanted.at.as_deref(), &self.fetcher).await? {
            Some((marketplace, _)) if plugins == ["*"] => marketplace.names().map(str::to_owned).collect(),
            Some((marketplace, is_plugin)) if plugins.is_empty() && package.skills.is_none() => {
                match marketplace.names().exactly_one() {
                    Ok(_) if is_plugin => Vec::new(),
                    Ok(only) => vec![only.to_owned()],
                    Err(_) => bail!(marketplace.ask_for_a_choice()),
                }
            }
            _ => plugins.iter().unique().cloned().collect(),
        };
        if names.len() > 1 && wanted.name.is_some() {
            bail!(Usage(
                "only a single package can get a name (option --name), and here are several; leave it out".to_owned()
            ));
        }
        let of_plugin = |name: &String| {
            let mut own = Wanted { fallback_name: name.clone(), ..wanted.clone() };
            own.fields.insert("plugin".to_owned(), name.clone().into());
            own
        };
        Ok(if names.is_empty() { vec![wanted] } else { names.iter().map(of_plugin).collect() })
    }

    /// Proposes `wanted`, or each of the `plugins` of its marketplace. Of several, one that cannot be added costs only
    /// itself, and its error is returned with the others'.
    pub async fn propose_all(&mut self, wanted: Wanted, plugins: &[String]) -> Result<Vec<anyhow::Error>> {
        let all = self.spread(wanted, plugins).await?;
        let is_alone = all.len() == 1;
        let mut errors = Vec::new();
        for wanted in all {
            let label = wanted.fallback_name.clone();
            match self.propose(wanted).await.with_context(|| format!("`{label}` cannot be added")) {
                Err(error) if is_alone => return Err(error),
                outcome => errors.extend(outcome.err()),
            }
        }
        Ok(errors)
    }

    /// Reads `wanted` from its origin, and adds it to the proposals.
    pub async fn propose(&mut self, mut wanted: Wanted) -> Result<()> {
        // To add from the same place again is to change that entry, at the commit that it is locked at.
        let is_same_place = |entry: &serde_json::Value| {
            ["git", "path", "url", "server", "subdir", "plugin"]
                .iter()
                .all(|key| field(entry, key) == wanted.fields.get(*key).unwrap_or_default())
        };
        let is_meant = |key: &String| wanted.name.as_ref().is_none_or(|name| name == key);
        let earlier = self
            .editor
            .entries("packages")
            .find(|(key, entry)| is_meant(key) && is_same_place(entry))
            .map(|(key, entry)| (key.clone(), entry.clone()));
        let before = earlier
            .as_ref()
            .and_then(|(key, _)| self.config.packages().find(|package| package.name == *key)?.locked.clone());
        if let Some((key, entry)) = &earlier {
            let keeps_rev = wanted.fields.get("rev").is_none_or(|rev| rev == field(entry, "rev"));
            wanted.at = before
                .as_ref()
                .filter(|locked| keeps_rev && locked.git.is_none())
                .and_then(|locked| locked.commit.clone())
                .or(wanted.at);
            wanted.fields = merged(entry, wanted.fields);
            wanted.name = Some(key.clone());
        }

        let name = wanted.name.clone().unwrap_or(wanted.fallback_name);
        let mut resolved =
            resolve::resolve(&self.package(&name, &wanted.fields)?, wanted.at.as_deref(), &self.fetcher).await?;
        let own_name = resolved
            .contents
            .name
            .clone()
            .or_else(|| resolved.locked().folder)
            .and_then(|name| skillway::format::slug(&name));
        let name = wanted.name.or(own_name).unwrap_or(name);
        resolved.package.name.clone_from(&name);
        if let Some((locked, before)) =
            resolved.package.locked.as_mut().zip(before.as_ref()).filter(|(now, before)| now.commit == before.commit)
        {
            locked.tag.clone_from(&before.tag);
        }
        check_values(&resolved)?;
        let others = self
            .config
            .servers
            .iter()
            .filter(|server| server.package.as_ref() != Some(&name))
            .map(|server| server.upstream.name.clone());
        let proposed = self.proposals.iter().flat_map(|proposal| proposal.resolved.locked().servers.into_keys());
        resolved.avoid_names(&others.chain(proposed).collect::<Vec<_>>(), before.as_ref());

        let is_there = earlier.as_ref().is_some_and(|(_, entry)| entry.as_object() == Some(&wanted.fields))
            && before == resolved.package.locked;
        match earlier {
            Some(_) => self.editor.set(
                "packages",
                &name,
                wanted
                    .fields
                    .iter()
                    .map(|(key, value)| (key.as_str(), value.clone()))
                    .chain((!wanted.fields.contains_key("skills")).then_some(("skills", serde_json::Value::Null))),
            )?,
            None => {
                _ = self
                    .editor
                    .add("packages", &name, wanted.fields.clone())
                    .context("it needs another name (option --name)")?
            }
        }
        self.proposals.push(Proposal { fields: wanted.fields, resolved, is_there });
        Ok(())
    }

    /// The lines that show each proposal.
    pub fn preview(&self) -> Vec<String> {
        let is_set = |name: &str| {
            self.invocation.environment.get(name).is_some()
                || self.config.secrets.iter().any(|(_, secret)| secret.name == name)
        };
        let lines = |Proposal { fields, resolved, .. }: &Proposal| {
            let origin = skillway_config::secrets::describe(fields);
            let heading = format!(
                "{} ({}), from {origin}",
                resolved.package.name,
                crate::assembly::package_contents::preview::revision(&resolved.locked())
            );
            [heading]
                .into_iter()
                .chain(resolved.lines(is_set).into_iter().map(|line| format!("  {line}")))
                .collect::<Vec<_>>()
        };
        self.proposals.iter().flat_map(lines).collect()
    }

    pub fn is_needed(&self) -> bool {
        self.proposals.iter().any(|proposal| !proposal.is_there)
    }

    /// The proposals that run a program on this machine, and whose entries say nothing of a sandbox.
    pub fn unconfined(&self) -> Vec<String> {
        let runs_a_program = |proposal: &&Proposal| {
            !proposal.fields.contains_key("sandbox")
                && proposal.resolved.locked().servers.values().any(|server| server.contains_key("command"))
        };
        self.proposals.iter().filter(runs_a_program).map(|proposal| proposal.resolved.package.name.clone()).collect()
    }

    pub fn confine(&mut self) -> Result<()> {
        self.unconfined().iter().try_for_each(|name| self.editor.set("packages", name, [("sandbox", true.into())]))
    }

    /// Writes the proposals. If it `starts_servers`, it also locks the tools that each has now.
    pub async fn carry_out(self, starts_servers: bool, reporter: &dyn Reporter) -> Result<()> {
        let places = self.invocation.places()?;
        self.editor.check(&self.invocation.environment)?;
        for Proposal { resolved, .. } in &self.proposals {
            store::put(&resolved.package, &resolved.snapshot, &places)?;
        }
        editing::save(&self.editor, self.invocation, reporter)?;
        let entries =
            self.proposals.iter().map(|proposal| (proposal.resolved.package.name.clone(), proposal.resolved.locked()));
        Lock::edit(self.editor.path(), &places.state, |lock| lock.packages.extend(entries))?;
        let servers: Vec<String> =
            self.proposals.iter().flat_map(|proposal| proposal.resolved.locked().servers.into_keys()).collect();
        if starts_servers {
            tools::list_and_lock(self.invocation, &servers, reporter).await?;
        }
        Ok(())
    }
}

/// The `earlier` entry with the `new` keys. Its skills and its values are added to, and all skills stay all.
fn merged(earlier: &serde_json::Value, mut new: Object) -> Object {
    let mut fields: Object =
        skillway_config::document::members(earlier).map(|(key, value)| (key.to_lowercase(), value.clone())).collect();
    match (fields.get_mut("skills"), new.shift_remove("skills")) {
        (Some(old), Some(more)) => *old = texts(old).into_iter().chain(texts(&more)).unique().collect(),
        _ => _ = fields.shift_remove("skills"),
    }
    if let Some(serde_json::Value::Object(more)) = new.shift_remove("values") {
        skillway_config::document::as_object(fields.entry("values").or_insert_with(|| Object::new().into()))
            .extend(more);
    }
    fields.extend(new);
    fields
}

/// Refuses a value that no server takes, and a secret that is written out.
fn check_values(resolved: &Resolved) -> Result<()> {
    let taken = references(&serde_json::json!(resolved.locked().servers).to_string());
    for (name, values) in &resolved.package.values {
        let is_secret = resolved.contents.inputs.get(name).is_some_and(|input| input.is_secret)
            || values.iter().any(|value| skillway::internal::secrets::is_secret(name, value));
        if !taken.contains(name) {
            let known = resolved.contents.inputs.keys().cloned().chain(resolved.needed_variables()).unique().join(", ");
            bail!(Usage(format!(
                "it takes no value `{name}`; it takes {}",
                if known.is_empty() { "none" } else { &known }
            )));
        } else if is_secret && values.iter().any(|value| references(value).is_empty()) {
            bail!(Refusal(format!(
                "`{name}` is a secret, and is not written into a file; give it as '{name}=${{VARIABLE}}' (option --set), and set that variable or define [secrets.VARIABLE]"
            )));
        }
    }
    Ok(())
}
