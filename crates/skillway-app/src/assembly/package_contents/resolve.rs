//! From what a package's origin has now to its entry in the lock. Nothing is written, and nothing of the package runs.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use serde_json::Value;
use skillway::Mirrored;
use skillway::format::Digest;
use skillway::internal::Snapshot;
use skillway_config::clients::literal;
use skillway_config::lock::Locked;
use skillway_config::package::{Package, Place};
use skillway_config::{Refusal, Usage, is_same_name};

use super::fetch::{self, Fetcher};
use super::formats::marketplace::{Location, Marketplace};
use super::formats::{self, Contents, bundle, plugin, server_json};
use super::registry::{self, Registry};
use super::skills;

/// A package as its origin has it.
pub struct Resolved {
    /// With its new entry for the lock.
    pub package: Package,
    /// Its files. A `server.json` that names a program or an address has none.
    pub(crate) snapshot: Arc<Snapshot>,
    pub(crate) contents: Contents,
}

impl Resolved {
    pub fn locked(&self) -> Locked {
        self.package.locked.clone().unwrap_or_default()
    }

    /// Puts the package's name before that of each server whose own is `taken`, or was so when it was locked `before`.
    pub(crate) fn avoid_names(&mut self, taken: &[String], before: Option<&Locked>) {
        let Some(locked) = &mut self.package.locked else { return };
        for (name, server) in std::mem::take(&mut locked.servers) {
            let longer = format!("{}-{name}", self.package.name);
            let is_taken = taken.iter().any(|other| is_same_name(other, &name));
            if is_taken {
                self.contents.notes.push(format!("another server has the name `{name}`, so this one is `{longer}`"));
            }
            let was_renamed = before.is_some_and(|before| before.servers.contains_key(&longer));
            locked.servers.insert(if is_taken || was_renamed { longer } else { name }, server);
        }
    }
}

/// Reads `package` at the revision `at`, or else at the one that its entry asks for.
pub(crate) async fn resolve(package: &Package, at: Option<&str>, fetcher: &Fetcher) -> Result<Resolved> {
    let mut reading = Reading {
        package,
        fetcher,
        locked: Locked::default(),
        contents: Contents { given: package.values.keys().cloned().collect(), ..Contents::default() },
        is_live: false,
    };
    let snapshot = match &package.place {
        Place::Mirror(origin) if package.is_only_skills => fetcher.mirror(origin, at).await?,
        Place::Mirror(origin) => reading.tree(fetcher.mirror(origin, at).await?).await?,
        Place::Registry { server, registry, version } => {
            let registry = Registry { url: registry.as_deref(), environment: &fetcher.environment };
            let entry = registry.entry(server, at.or(version.as_deref())).await?;
            reading.contents.notes.extend(
                (registry::status(&entry) == "deprecated").then(|| "its publisher has deprecated it".to_owned()),
            );
            reading.server_json(&entry["server"]).await?
        }
        _ if at.is_some() => {
            bail!(Usage("a file or a folder has no revisions; leave the revision out (option --rev)".to_owned()))
        }
        Place::Path(folder) if folder.is_dir() => {
            reading.is_live = true;
            reading.tree(Arc::new(fetch::read_folder(folder)?)).await?
        }
        Place::Path(file) => reading.file(&fetch::read_file(file)?).await?,
        Place::Url(url) => reading.file(&fetcher.download(url).await?).await?,
    };
    reading.finish(snapshot)
}

/// The `[skills.*]` entry `package`, with the files in `snapshot`.
pub(crate) fn of_skills(package: &Package, snapshot: Snapshot, fetcher: &Fetcher) -> Result<Resolved> {
    Reading { package, fetcher, locked: Locked::default(), contents: Contents::default(), is_live: false }
        .finish(Arc::new(snapshot))
}

/// The marketplace at the origin of `package`, if there is one; and whether that origin is also a plugin itself.
pub(crate) async fn marketplace_of(
    package: &Package,
    at: Option<&str>,
    fetcher: &Fetcher,
) -> Result<Option<(Marketplace, bool)>> {
    let snapshot = match &package.place {
        Place::Mirror(origin) => fetcher.mirror(origin, at).await?,
        Place::Path(folder) if folder.is_dir() => Arc::new(fetch::read_folder(folder)?),
        _ => return Ok(None),
    };
    Ok(Marketplace::find(&snapshot)?.map(|marketplace| (marketplace, plugin::has_manifest(&snapshot))))
}

struct Reading<'a> {
    package: &'a Package,
    fetcher: &'a Fetcher,
    locked: Locked,
    contents: Contents,
    /// Whether its files are in a local folder, and are read there.
    is_live: bool,
}

impl Reading<'_> {
    /// Whether the user has the origin on this machine, so that what it points to may be here too.
    fn is_local(&self) -> bool {
        let is_here = |url: &str| {
            url.starts_with("file://") || url.starts_with("http://127.0.0.1") || std::path::Path::new(url).is_absolute()
        };
        match &self.package.place {
            Place::Path(_) => true,
            Place::Mirror(Mirrored::Git(git)) => is_here(&git.url),
            Place::Url(url) | Place::Registry { registry: Some(url), .. } => is_here(url),
            _ => false,
        }
    }

    /// Reads a repository or a folder. Returns the files of the plugin that is meant, or else all.
    async fn tree(&mut self, whole: Arc<Snapshot>) -> Result<Arc<Snapshot>> {
        let Some(name) = &self.package.plugin else {
            if plugin::has_manifest(&whole) {
                plugin::read(&whole, None, &mut self.contents)?;
            } else if whole.files.contains_key(".mcp.json") {
                self.contents.notes.push(
                    "its `.mcp.json` is ignored, since the source is not a plugin; `skillway import` reads such a file"
                        .to_owned(),
                );
            }
            return Ok(whole);
        };
        let marketplace = Marketplace::find(&whole)?
            .ok_or_else(|| Usage("this is not a marketplace, so it has no plugins to choose from".to_owned()))?;
        let entry = marketplace.entry(name)?;
        let snapshot = match marketplace.location(entry, self.is_local())? {
            Location::Folder(folder) if folder == "." => whole,
            Location::Folder(folder) => Arc::new(whole.below(self.locked.subdir.insert(folder))),
            Location::Repository(git) => {
                self.is_live = false;
                self.locked.git = Some(git.url.clone());
                self.locked.subdir.clone_from(&git.subdir);
                self.fetcher.mirror(&Mirrored::Git(git), None).await?
            }
        };
        plugin::read(&snapshot, Some(entry), &mut self.contents)?;
        Ok(snapshot)
    }

    /// Reads a bundle or a `server.json`.
    async fn file(&mut self, bytes: &[u8]) -> Result<Arc<Snapshot>> {
        if bytes.starts_with(b"PK") {
            return self.bundle(bytes);
        }
        let file = formats::parse("server.json", bytes).context("it is neither a bundle nor a `server.json`")?;
        self.server_json(file.get("server").filter(|inner| inner["name"].is_string()).unwrap_or(&file)).await
    }

    fn bundle(&mut self, bytes: &[u8]) -> Result<Arc<Snapshot>> {
        let snapshot = fetch::unpack(bytes)?;
        bundle::read(&snapshot, &mut self.contents)?;
        Ok(Arc::new(snapshot))
    }

    async fn server_json(&mut self, file: &Value) -> Result<Arc<Snapshot>> {
        let Some(link) = server_json::read(file, &mut self.contents)? else { return Ok(Arc::default()) };
        if !link.url.starts_with("https://") && !self.is_local() {
            bail!(Refusal("its bundle is not at an HTTPS address".to_owned()));
        }
        let bytes = self.fetcher.download(self.locked.url.insert(literal(&link.url))).await?;
        if Digest::of(&bytes).hex() != link.sha256 {
            bail!(Refusal(
                "its bundle does not have the `fileSha256` that its `server.json` states; tell its publisher"
                    .to_owned()
            ));
        }
        self.bundle(&bytes)
    }

    fn finish(mut self, snapshot: Arc<Snapshot>) -> Result<Resolved> {
        let package = self.package;
        let all = skills::discover(&snapshot, &package.name);
        let is_offered = |folder: &str| {
            let holder = folder.rsplit_once('/').map_or(".", |(above, _)| above);
            self.contents
                .skill_folders
                .as_ref()
                .is_none_or(|named| folder == "." || named.iter().any(|own| own == folder || own == holder))
        };
        let chosen = skills::choose(&all, is_offered, package.skills.as_deref())?;
        let is_beside = |folder: &&String| {
            folder.starts_with("skills/")
                && package.skills.is_none()
                && self.contents.skill_folders.iter().flatten().any(|own| own == "skills")
        };
        let too_deep = all
            .keys()
            .filter(is_beside)
            .filter(|folder| !chosen.keys().any(|own| folder.starts_with(own)) && !is_offered(folder))
            .join(", ");
        self.contents.notes.extend(
            (!too_deep.is_empty())
                .then(|| format!("these are not directly in `skills`, so they are taken only if you name them (option --skill): {too_deep}")),
        );
        self.contents.notes.extend(snapshot.omissions.iter().cloned());
        let mut servers = std::mem::take(&mut self.contents.servers);
        if package.skills.is_some() && !servers.is_empty() {
            self.contents
                .notes
                .push(format!("only skills were picked, so its servers are left out: {}", servers.keys().join(", ")));
            servers.clear();
        }
        if chosen.is_empty() && servers.is_empty() && !package.is_only_skills {
            let unused = self.contents.unused.iter().join(", ");
            let only = (!unused.is_empty()).then(|| format!("it has only {unused}, which Skillway does not use"));
            bail!(Usage(
                ["it has no skills and no servers".to_owned()]
                    .into_iter()
                    .chain(only)
                    .chain(self.contents.notes)
                    .join("; ")
            ));
        }
        servers.values_mut().for_each(|server| server.sort_keys());
        let is_stored = !self.is_live && (!snapshot.files.is_empty() || package.is_only_skills);
        let mut locked = Locked {
            request: package.request.clone(),
            version: self.contents.version.clone(),
            tag: snapshot.tag.clone(),
            commit: snapshot.commit.clone(),
            digest: is_stored.then(|| Digest::of(snapshot.listing()).to_string()),
            folder: all.get(".").filter(|_| is_stored).and_then(|skill| skillway::format::slug(&skill.name)),
            skills: chosen,
            servers,
            ..self.locked
        };
        // An edit of a local folder counts at once, so a revision in the lock would not be true for long.
        locked.skills.values_mut().filter(|_| self.is_live).for_each(|skill| skill.revision = None);
        Ok(Resolved { package: package.locked_as(locked), snapshot, contents: self.contents })
    }
}
