//! The three layouts of an HTTP site: the `/.well-known/agent-skills` index in its versions 0.2
//! and 0.1, and the static folders of agentskills' HTTP provider.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use futures::StreamExt;
use reqwest::Url;
use serde_json::{Value, json};
use skillway_format::{Digest, Problem, SKILL_MD, SkillPath, clash, decode, is_valid_name};

use super::archive::Unpacker;
use super::http::{Answer, Getter, Page};
use super::store::{Fetched, Files, Item, State, Store, Update, Validators};
use crate::limits::{
    DEFAULT_MAX_RESPONSE_BYTES, MAX_ARCHIVE_BYTES, MAX_ARCHIVE_FILES, MAX_MIRROR_BYTES, MAX_MIRROR_FILES,
    MAX_PUBLISHED_SKILLS,
};
use crate::skill::files::ExportedFile;
use crate::sys::blocking::blocking;
use crate::{Environment, shorten};

pub(crate) const SCHEMA: &str = "https://schemas.agentskills.io/discovery/0.2.0/schema.json";
const WELL_KNOWN: [&str; 2] = [".well-known/agent-skills/index.json", ".well-known/skills/index.json"];
const FOLDERS: [&str; 3] = ["references", "scripts", "assets"];
/// Skills that are fetched at once.
const MAX_PARALLEL_FETCHES: usize = 6;

/// An HTTP site that holds skills. Its texts may hold `${VARIABLES}`.
#[derive(Clone)]
#[non_exhaustive]
pub struct SiteSource {
    /// The site, a folder on it, or its index.
    pub url: String,
    /// Sent with each request to that origin, and to no other.
    pub headers: BTreeMap<String, String>,
    /// Added to the query of those requests.
    pub params: BTreeMap<String, String>,
    /// The skills' folders under `url`, for a site without an index.
    pub skills: Option<Vec<String>>,
    /// Bytes of one answer.
    pub max_response_bytes: u64,
    /// How often a request is tried again after a failure that may pass.
    pub max_retries: u32,
    /// The longest pause before the first retry, which then doubles.
    pub retry_backoff: Duration,
    /// The longest pause of all. A site that asks for a longer one is not tried again.
    pub max_retry_delay: Duration,
    /// How long one request may take.
    pub timeout: Duration,
}

/// The URL, the headers and the parameters may hold secrets, so they are not shown.
impl std::fmt::Debug for SiteSource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SiteSource").finish_non_exhaustive()
    }
}

/// One check of a site.
struct Visit<'a> {
    getter: Getter,
    state: &'a State,
    store: &'a Store,
    /// The index, or where it would be.
    index: Url,
    has_digests: bool,
}

impl SiteSource {
    /// The site at `url`.
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            headers: BTreeMap::new(),
            params: BTreeMap::new(),
            skills: None,
            max_response_bytes: DEFAULT_MAX_RESPONSE_BYTES,
            max_retries: 2,
            retry_backoff: Duration::from_millis(500),
            max_retry_delay: Duration::from_secs(30),
            timeout: Duration::from_secs(30),
        }
    }

    pub(super) async fn fetch(
        &self,
        state: &State,
        store: &Store,
        environment: &Environment,
        may_retry: bool,
    ) -> Result<Update, String> {
        let getter = Getter::new(self, environment, may_retry).await?;
        let (url, index, fresh_for) = match &self.skills {
            Some(names) => (below(getter.base(), "index.json"), json!({"skills": names}), None),
            None => find_index(&getter).await?,
        };
        let entries = index["skills"].as_array().map_or(&[][..], Vec::as_slice);
        if let Some(schema) = index.get("$schema").filter(|schema| *schema != SCHEMA) {
            return Err(format!(
                "its index has the unknown `$schema` {}; this Skillway knows 0.2.0 and 0.1",
                shorten(&schema.to_string(), 200)
            ));
        } else if entries.len() > MAX_PUBLISHED_SKILLS {
            return Err(format!("its index has {} skills, and the limit is {MAX_PUBLISHED_SKILLS}", entries.len()));
        }
        let visit = &Visit { getter, state, store, index: url, has_digests: index.get("$schema").is_some() };

        let mut update = Update { fresh_for, ..Update::default() };
        let mut seen = HashSet::new();
        let mut wanted = Vec::new();
        let base = visit.getter.base();
        let found_in = visit.index.path();
        if !found_in.starts_with(base.path().trim_end_matches('/')) && found_in.starts_with("/.well-known/") {
            let message =
                "there is no index below its `url`, so the whole site's is used; check the path, or leave it out";
            update.faults.push(Problem::warning("source-index", message));
        }
        for entry in entries {
            match entry.as_str().or(entry["name"].as_str()).unwrap_or_default() {
                name if is_folder_name(name) && seen.insert(name.to_lowercase()) => {
                    wanted.push(async move { (name, visit.skill(name, entry).await) })
                }
                name => update.faults.push(Problem::error(
                    "source-entry",
                    format!("{:?} is not a valid name for a skill, or is listed twice", shorten(name, 100)),
                )),
            }
        }
        let mut results = futures::stream::iter(wanted).buffered(MAX_PARALLEL_FETCHES);
        let mut bytes = 0;
        let mut count = 0;
        while let Some((name, result)) = results.next().await {
            let fetched = result.unwrap_or_else(|reason| {
                update.faults.push(match state.items.contains_key(name) {
                    true if visit.getter.is_down() => {
                        Problem::warning("source-cached", format!("`{name}` is served from the cache: {reason}"))
                    }
                    true => {
                        Problem::error("source-cached", format!("`{name}` is served from the cache, because {reason}"))
                    }
                    false => Problem::error("source-refused", format!("`{name}`: {reason}")).skipping(name),
                });
                Fetched::Kept
            });
            if let Fetched::New(_, files) = &fetched {
                bytes += size(files);
                count += files.len();
            }
            if bytes > MAX_MIRROR_BYTES || count > MAX_MIRROR_FILES {
                return Err(format!(
                    "it has more than the limit of {MAX_MIRROR_BYTES} bytes or {MAX_MIRROR_FILES} files"
                ));
            }
            update.items.insert(name.to_owned(), fetched);
        }
        Ok(update)
    }
}

fn size(files: &Files) -> u64 {
    files.values().map(|file| file.bytes.len() as u64).sum()
}

fn is_folder_name(name: &str) -> bool {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) && name.len() <= 128;
    is_valid_name(name) || (is_plain && name.starts_with(|c: char| c.is_ascii_alphanumeric()) && !name.ends_with('.'))
}

/// `path` below the folder at `base`. No character of it has a meaning in the URL.
fn below(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    _ = url.path_segments_mut().map(|mut parts| _ = parts.pop_if_empty().extend(path.split('/')));
    url
}

fn as_json(page: &Page) -> Result<Value, String> {
    let text = decode(&page.bytes).map_err(|problem| problem.message)?;
    serde_json::from_str(&text).map_err(|error| format!("its JSON is invalid, {error}"))
}

/// Many sites answer any unknown path with a page of their own, or with 403.
async fn find_index(getter: &Getter) -> Result<(Url, Value, Option<Duration>), String> {
    let base = getter.base();
    let mut root = getter.base().clone();
    root.set_path("");
    let mut places = vec![base.clone()];
    if !base.path().ends_with(".json") {
        places = WELL_KNOWN.iter().chain(&["index.json"]).map(|path| below(base, path)).collect();
        places.extend(WELL_KNOWN.map(|path| below(&root, path)).into_iter().filter(|_| *base != root));
    }
    let mut tried = Vec::new();
    let mut wants_credentials = false;
    for place in &places {
        let said = match getter.get(place, None).await? {
            Answer::Found(page) => match as_json(&page) {
                Ok(index) if index["skills"].is_array() => return Ok((page.url, index, page.fresh_for)),
                Ok(_) => "not an index: it has no list of `skills`".to_owned(),
                Err(reason) => format!("not an index: {reason}"),
            },
            Answer::Refused(status) => {
                wants_credentials |= status == 401;
                format!("HTTP {status}")
            }
            Answer::Unchanged => continue,
        };
        tried.push(format!("{} ({said})", getter.shown(place)));
    }
    if wants_credentials {
        return Err("it wants a token, or refuses the one given (HTTP 401); check its `headers`".to_owned());
    }
    Err(format!(
        "there is no index at {}; check its `url` and `headers`, or name its folders in `skills`",
        tried.join(", ")
    ))
}

impl Visit<'_> {
    async fn skill(&self, name: &str, entry: &Value) -> Result<Fetched, String> {
        let old = self.state.items.get(name);
        let fetched =
            if self.has_digests { self.artifact(entry, old).await? } else { self.files(name, entry, old).await? };
        match &fetched {
            Fetched::New(_, files) if !files.contains_key(SKILL_MD) => Err("it has no SKILL.md at its top".to_owned()),
            Fetched::New(_, files) if let Some([a, b]) = clash(files.keys()) => Err(format!(
                "its files `{}` and `{}` would clash on some file systems",
                shorten(a.as_str(), 200),
                shorten(b.as_str(), 200)
            )),
            _ => Ok(fetched),
        }
    }

    /// An entry of version 0.2: one download, which is used only if it has the listed digest.
    async fn artifact(&self, entry: &Value, old: Option<&Item>) -> Result<Fetched, String> {
        let is_archive = match entry["type"].as_str() {
            Some(kind @ ("archive" | "skill-md")) => kind == "archive",
            _ => return Err(format!("its type {} is not known", shorten(&entry["type"].to_string(), 50))),
        };
        let listed = entry["digest"].as_str().and_then(Digest::parse).ok_or("its entry has no valid `digest`")?;
        let url =
            entry["url"].as_str().and_then(|url| self.index.join(url).ok()).ok_or("its entry has no valid `url`")?;
        let validators = Validators::from([("digest".to_owned(), listed.to_string())]);
        if old.is_some_and(|old| old.validators == validators) {
            return Ok(Fetched::Kept);
        }
        let bytes = match self.getter.get(&url, None).await? {
            Answer::Found(page) => page.bytes,
            answer => return Err(self.refusal(&url, &answer)),
        };
        let files = blocking(move || match Digest::of(&bytes) {
            actual if actual != listed => {
                Err(format!("its download has the digest {actual} where the index says {listed}"))
            }
            _ if !is_archive => Ok([(SkillPath::skill_md(), ExportedFile::guessed(bytes))].into()),
            _ => match Unpacker::new(MAX_ARCHIVE_FILES, MAX_ARCHIVE_BYTES).compressed(&bytes) {
                Ok((files, outside)) if outside.is_empty() => Ok(files),
                Ok((_, outside)) => Err(format!(
                    "its archive is refused: `{}` is a link that leads outside",
                    shorten(outside[0].as_str(), 200)
                )),
                Err(reason) => Err(format!("its archive is refused: {reason}")),
            },
        });
        Ok(Fetched::New(validators, files.await?))
    }

    fn refusal(&self, url: &Url, answer: &Answer) -> String {
        let status = if let Answer::Refused(status) = answer { *status } else { 304 };
        format!("{} answers with HTTP {status}", self.getter.shown(url))
    }

    /// A folder of files: those that its entry or its own index lists, or else those that its `SKILL.md` names.
    async fn files(&self, name: &str, entry: &Value, old: Option<&Item>) -> Result<Fetched, String> {
        let folder = below(&self.index.join(".").map_err(|error| error.to_string())?, name);
        let listing = match entry {
            Value::String(_) => match self.getter.get(&below(&folder, "index.json"), None).await? {
                Answer::Found(page) => as_json(&page).ok(),
                _ => None,
            },
            entry if entry["files"].is_array() => Some(entry.clone()),
            _ => return Err("its entry has no `files`, and the index has no `$schema`".to_owned()),
        };
        let mut validators = Validators::new();
        let mut files = Files::new();
        let mut pending = listing.as_ref().map(listed_paths).transpose()?.unwrap_or_default();
        let mut next = Some(SkillPath::skill_md());
        while let Some(path) = next {
            let url = below(&folder, path.as_str());
            let kept =
                old.and_then(|old| old.validators.get(path.as_str()).zip(self.store.read(name, old, path.as_str())));
            let found =
                match (self.getter.get(&url, kept.as_ref().map(|(validator, _)| validator.as_str())).await?, kept) {
                    (Answer::Found(page), _) => Some((page.validator, page.bytes)),
                    (Answer::Unchanged, Some((validator, bytes))) => Some((Some(validator.clone()), bytes)),
                    _ if listing.is_none() && path.as_str() != SKILL_MD => None,
                    (answer, _) => return Err(self.refusal(&url, &answer)),
                };
            if let Some((validator, bytes)) = found {
                if listing.is_none() && path.as_str() == SKILL_MD {
                    pending = named_paths(&String::from_utf8_lossy(&bytes));
                }
                validators.extend(validator.map(|validator| (path.to_string(), validator)));
                files.insert(path, ExportedFile::guessed(bytes));
            }
            pending.remove(SKILL_MD);
            if files.len() + pending.len() > MAX_ARCHIVE_FILES || size(&files) > MAX_ARCHIVE_BYTES {
                return Err(format!(
                    "it has more than the limit of {MAX_ARCHIVE_FILES} files or {MAX_ARCHIVE_BYTES} bytes"
                ));
            }
            next = pending.pop_first();
        }
        Ok(Fetched::New(validators, files))
    }
}

fn listed_paths(listing: &Value) -> Result<BTreeSet<SkillPath>, String> {
    let names = |key: &str| listing[key].as_array().into_iter().flatten().filter_map(Value::as_str);
    let in_folders = FOLDERS.iter().flat_map(|folder| names(folder).map(move |name| format!("{folder}/{name}")));
    let paths = names("files").map(str::to_owned).chain(in_folders);
    paths.map(|path| SkillPath::new(&path).map_err(|error| shorten(&error.to_string(), 300))).collect()
}

fn named_paths(text: &str) -> BTreeSet<SkillPath> {
    let words =
        text.split(|c: char| !c.is_alphanumeric() && !"/._-".contains(c)).map(|word| word.trim_end_matches('.'));
    let is_in_a_folder = |path: &SkillPath| {
        path.as_str().split_once('/').is_some_and(|(first, rest)| FOLDERS.contains(&first) && rest.contains('.'))
    };
    words.flat_map(SkillPath::new).filter(is_in_a_folder).collect()
}
