//! `[skills.NAME]`

use std::path::{Path, PathBuf};

use skillway::format::Problem;
use skillway::{Environment, GitSource, Mirrored, SiteSource};

use super::package::Package;
use super::package::Place;
use super::table::Table;

pub(super) const KEYS: [&str; 13] = [
    "path",
    "enabled",
    "follow",
    "git",
    "rev",
    "subdir",
    "url",
    "headers",
    "params",
    "skills",
    "max_response_bytes",
    "max_retries",
    "timeout",
];

#[derive(Clone)]
pub enum Skills {
    Folder(PathBuf),
    /// A git or HTTP source that follows its origin.
    Mirror(Mirrored),
    /// A package, or a git or HTTP source that stays at what the lock says.
    Package(Box<Package>),
}

impl Skills {
    /// A text that is equal for two sources that load the same skills. It may hold secrets.
    pub fn key(&self) -> String {
        match self {
            Self::Folder(folder) => format!("{folder:?}"),
            Self::Mirror(Mirrored::Git(git)) => format!("{:?}", (&git.url, &git.rev, &git.subdir)),
            Self::Mirror(Mirrored::Site(site)) => {
                let limits = (site.max_response_bytes, site.max_retries, site.timeout);
                format!("{:?}", (&site.url, &site.headers, &site.params, &site.skills, limits))
            }
            Self::Mirror(other) => format!("{other:?}"),
            Self::Package(package) => {
                let origin = if let Place::Mirror(origin) = &package.place {
                    Self::Mirror(origin.clone()).key()
                } else {
                    String::new()
                };
                format!("{origin} {:?} {} {}", package.file, package.request, serde_json::json!(package.locked))
            }
        }
    }
}

pub(super) fn read(table: &Table, file: &Path, environment: &Environment) -> Result<Skills, Problem> {
    let base = file.parent().unwrap_or(file);
    let kinds = [("git", &KEYS[3..6]), ("url", &KEYS[6..]), ("path", &KEYS[..1])];
    let missing = || table.fault("path", "is missing; give the folder that holds the skills, or `git` or `url`");
    let (kind, own) = kinds.into_iter().find(|(kind, _)| table.has(kind)).ok_or_else(missing)?;
    if let Some(key) =
        KEYS.iter().find(|key| !["enabled", "follow"].contains(key) && !own.contains(key) && table.has(key))
    {
        return Err(table.fault(key, format!("does not go with `{kind}`; remove one of them")));
    }
    let place =
        table.text(kind)?.filter(|text| !text.trim().is_empty()).ok_or_else(|| table.fault(kind, "is empty"))?;
    let origin = match kind {
        "git" => Mirrored::Git(git(table, place, base)?),
        "url" => Mirrored::Site(site(table, place)?),
        _ => return Ok(Skills::Folder(super::path(table, "path", base, environment)?.ok_or_else(missing)?)),
    };
    Ok(match table.boolean("follow")? {
        Some(true) => Skills::Mirror(origin),
        _ => Skills::Package(Box::new(Package::of_skills(table, origin, file)?)),
    })
}

pub(super) fn git(table: &Table, url: String, base: &Path) -> Result<GitSource, Problem> {
    let is_path = !url.contains(':') && !url.starts_with(['~', '$']);
    let mut git = GitSource::new(if is_path { base.join(url).to_string_lossy().into_owned() } else { url });
    git.rev = table.text("rev")?;
    git.subdir = table.text("subdir")?;
    Ok(git)
}

fn site(table: &Table, url: String) -> Result<SiteSource, Problem> {
    let count = |key: &str| {
        table
            .integer(key)?
            .map(u32::try_from)
            .transpose()
            .map_err(|_| table.fault(key, "must be between 0 and 4294967295"))
    };
    let mut site = SiteSource::new(url);
    site.headers = table.map("headers")?;
    site.params = table.map("params")?;
    site.skills = table.patterns("skills")?;
    site.max_response_bytes = count("max_response_bytes")?.map_or(site.max_response_bytes, u64::from);
    site.max_retries = count("max_retries")?.unwrap_or(site.max_retries);
    site.timeout = table.duration("timeout")?.unwrap_or(site.timeout);
    Ok(site)
}
