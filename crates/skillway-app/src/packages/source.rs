//! From the SOURCE that a person types to the keys of a package's entry.

use std::path::Path;

use anyhow::{Result, bail};
use skillway_config::Usage;
use skillway_config::document::Object;
use skillway_config::secrets::variable_name;

use crate::assembly::package_contents::formats::github_url;
use crate::editing::typed::{Typed, repository_page};
use crate::report::is_web;

/// What was typed beside the source.
#[derive(Default)]
pub struct SourceOptions<'a> {
    /// Whether a folder is meant as a git repository.
    pub is_git: bool,
    pub rev: Option<&'a str>,
    pub subdir: Option<&'a str>,
    pub registry: Option<&'a str>,
    pub skills: &'a [String],
    /// Each as `NAME=VALUE`.
    pub values: &'a [String],
}

/// The keys of the entry for `source`, and the name that it has if its manifest gives none.
pub fn entry_for(source: &str, options: &SourceOptions, typed: &Typed) -> Result<(String, Object)> {
    let expanded = typed.invocation.environment.expand_path(source).unwrap_or_default();
    let on_disk = [source, &expanded]
        .into_iter()
        .map(|path| typed.invocation.here.join(path))
        .find(|path| path.exists() && !expanded.is_empty());
    let (address, fragment) =
        source.split_once('#').map_or((source, None), |(address, rev)| (address, Some(rev.to_owned())));
    let (shorthand, inner) = address.split_at(address.match_indices('/').nth(1).map_or(address.len(), |(at, _)| at));
    let is_file_name = |address: &str| {
        [".mcpb", ".dxt", ".json"]
            .iter()
            .any(|ending| address.split('?').next().is_some_and(|path| path.ends_with(ending)))
    };
    let is_registry_name = address
        .split_once('/')
        .is_some_and(|(space, _)| space.contains('.') && !space.starts_with('.') && inner.is_empty());
    let wants_git = options.is_git || options.rev.is_some() || options.subdir.is_some();

    let (key, place, rev, subdir) = if let Some(path) = &on_disk {
        let is_bare = path.join("HEAD").is_file() && path.join("objects").is_dir();
        (
            if wants_git || is_bare { "git" } else { "path" },
            typed.spelt(&skillway_config::places::real(path)),
            None,
            None,
        )
    } else if let Some((repository, rev, subdir)) = repository_page(address).filter(|_| !address.ends_with(".mcpb")) {
        ("git", repository.into(), rev, subdir)
    } else if is_web(address) && is_file_name(address) {
        ("url", address.into(), None, None)
    } else if address.contains(':') && !Path::new(address).is_absolute() {
        ("git", address.into(), fragment, None)
    } else if is_registry_name || (options.registry.is_some() && !address.contains('/')) {
        let (name, version) =
            address.split_once('@').map_or((address, None), |(name, version)| (name, Some(version.to_owned())));
        ("server", name.into(), version, None)
    } else if let Some(url) = github_url(shorthand).filter(|_| !is_file_name(address)) {
        ("git", url.into(), fragment, Some(inner.trim_matches('/').to_owned()).filter(|inner| !inner.is_empty()))
    } else {
        bail!(Usage(format!(
            "there is no file or folder `{source}`; give OWNER/REPO, a URL, a path or a registry's name such as io.example/weather, \
             or add a server with `skillway add {source} URL` or `skillway add {source} -- COMMAND`"
        )));
    };

    let rev = options.rev.map(str::to_owned).or(rev);
    let subdir = options.subdir.map(str::to_owned).or(subdir);
    let named_by = on_disk
        .map(|path| skillway_config::places::real(&path).to_string_lossy().into_owned())
        .or_else(|| place.as_str().map(str::to_owned));
    let name = name_for(&format!("{}/{}", named_by.unwrap_or_default(), subdir.as_deref().unwrap_or_default()));
    let registry = options.registry.filter(|_| key == "server").map(str::to_owned);
    let mut fields = Object::from_iter([(key.to_owned(), place)]);
    let more = [("registry", registry), ("rev", rev), ("subdir", subdir)];
    fields.extend(more.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?.into()))));
    fields.extend(
        (!options.skills.is_empty() && options.skills != ["*"]).then(|| ("skills".to_owned(), options.skills.into())),
    );
    fields.extend(
        (!options.values.is_empty())
            .then(|| values(options.values).map(|values| ("values".to_owned(), values.into())))
            .transpose()?,
    );
    Ok((name, fields))
}

/// The last part of `path` that says something. Many repositories are called `skills`, and go by their owner's name too.
fn name_for(path: &str) -> String {
    let parts: Vec<&str> = path
        .split(['/', '\\', ':'])
        .map(|part| part.trim_end_matches(".git"))
        .filter(|part| !part.is_empty())
        .collect();
    let is_common = |part: &&&str| ["skills", "agent-skills", "agents", "plugins", ".claude", ".agents"].contains(part);
    let common = parts.iter().rev().take_while(is_common).count();
    let telling = parts.len().checked_sub(common + 1).map_or("", |at| parts[at]);
    let name = if common == 0 { telling.to_owned() } else { format!("{telling}-{}", parts[parts.len() - 1]) };
    skillway::format::slug(&name).unwrap_or_else(|| "package".to_owned())
}

/// A name that is given several times has a list.
fn values(pairs: &[String]) -> Result<Object> {
    let mut lists = std::collections::BTreeMap::<String, Vec<&str>>::new();
    for pair in pairs {
        let Some((name, value)) = pair.split_once('=').filter(|(name, _)| !variable_name(name).is_empty()) else {
            bail!(Usage("write each value as NAME=VALUE (option --set)".to_owned()));
        };
        let as_variable = variable_name(name);
        lists
            .entry(if as_variable.eq_ignore_ascii_case(name) { name.to_owned() } else { as_variable })
            .or_default()
            .push(value);
    }
    Ok(lists
        .into_iter()
        .map(|(name, list)| (name, if let [one] = list[..] { one.into() } else { list.into() }))
        .collect())
}
