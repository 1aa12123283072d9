//! agentskills-mcp-server's `server.json` in place of our config, by the rules of its versions 0.6 and 0.7.

mod trust;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use skillway::format::Problem;
use skillway::internal::{nearest, shorten};
use skillway::{Catalog, Environment, Mirrored, Server, SiteSource};

use crate::config::{Config, Serving, Skills, Surface};
use crate::document::{as_plain_text, members};

pub use trust::Trust;

/// The address at which agentskills-mcp-server serves `--transport streamable-http`.
pub const ADDRESS: &str = "127.0.0.1:8000";

const KEYS: [&str; 14] = [
    "name",
    "instructions",
    "skills",
    "mode",
    "skill_paths",
    "listed_skill_ids",
    "page_size",
    "max_skills",
    "max_total_bytes",
    "surface",
    "max_inline_binary_bytes",
    "vision",
    "max_inline_image_bytes",
    "fast_path",
];
const FS_OPTIONS: [&str; 2] = ["root", "max_file_bytes"];
const HTTP_OPTIONS: [&str; 13] = [
    "base_url",
    "headers",
    "params",
    "resource_manifest",
    "file_manifest",
    "max_response_bytes",
    "allow_private_network",
    "require_tls",
    "timeout",
    "max_retries",
    "retry_backoff",
    "max_retry_delay",
    "skill_manifest",
];

/// What the file says beyond its sources and the options of `serve`.
#[derive(Default)]
pub struct AgentskillsOptions {
    /// By id.
    pub rules: BTreeMap<String, SkillRules>,
    paths: BTreeMap<String, String>,
    listed: Option<Vec<String>>,
    page_size: usize,
    providers: BTreeSet<String>,
}

/// What the file demands of one skill.
#[derive(Clone)]
pub struct SkillRules {
    pub max_file_bytes: Option<u64>,
    pub trust: Option<Trust>,
}

pub fn is_its_config(document: &Value) -> bool {
    document["skills"].is_array() && document.get("mcpServers").is_none()
}

/// An object of the file, and the place of its keys, such as `skills[2].options.`.
struct Part<'a>(&'a Value, String);

impl Part<'_> {
    fn fault(&self, key: &str, complaint: &str) -> Problem {
        Problem::error("config-invalid", format!("`{}{key}` {complaint}", self.1))
    }

    /// The value at `key`. An error never quotes it, since it may be a secret. A value from a `${VAR}` is always text,
    /// so text such as "true" or "5" is also parsed.
    fn get<T: DeserializeOwned>(&self, key: &str, kind: &str) -> Result<Option<T>, Problem> {
        let value = &self.0[key];
        let spelt = || serde_json::from_str(&value.as_str()?.to_lowercase()).ok();
        Option::<T>::deserialize(value).ok().or_else(spelt).ok_or_else(|| self.fault(key, &format!("must be {kind}")))
    }

    fn text(&self, key: &str) -> Result<Option<String>, Problem> {
        self.get(key, "text")
    }

    fn required(&self, key: &str) -> Result<String, Problem> {
        self.text(key)?.filter(|text| !text.is_empty()).ok_or_else(|| self.fault(key, "is missing or empty; give it"))
    }

    fn seconds(&self, key: &str) -> Result<Option<Duration>, Problem> {
        let seconds = self.get::<f64>(key, "a number of seconds")?.map(Duration::try_from_secs_f64);
        seconds.transpose().map_err(|_| self.fault(key, "must be a number of seconds"))
    }

    fn unknown_keys(&self, known: &[&str]) -> Vec<Problem> {
        let unknown = members(self.0).filter(|(key, _)| !known.contains(&key.as_str()) && !key.starts_with(['$', '_']));
        let report = |key: &str| {
            let hint = nearest(key, known.iter().copied()).map(|meant| format!("; did you mean `{meant}`?"));
            let message =
                format!("`{}{}` is not known, and is ignored{}", self.1, shorten(key, 100), hint.unwrap_or_default());
            Problem::warning("config-key-unknown", message)
        };
        unknown.take(100).map(|(key, _)| report(key)).collect()
    }
}

/// Each `${VAR}` in each text, in one pass. One that is unset is empty, and is put into `unset`.
fn expand(value: &mut Value, environment: &Environment, unset: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| expand(item, environment, unset)),
        Value::Object(fields) => fields.values_mut().for_each(|item| expand(item, environment, unset)),
        Value::String(text) => {
            let mut expanded = String::new();
            let mut rest = text.as_str();
            while let Some((before, (name, after))) =
                rest.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
            {
                let found = if name.is_empty() {
                    Some("${}".into())
                } else {
                    environment.get(name).map(|it| it.to_string_lossy())
                };
                unset.extend(found.is_none().then(|| name.to_owned()));
                expanded = expanded + before + &found.unwrap_or_default();
                rest = after;
            }
            *text = expanded + rest;
        }
        _ => {}
    }
}

/// Relative paths start from `here`, the working folder.
pub fn read(mut document: Value, file: &Path, here: &Path, environment: &Environment) -> Result<Config, Problem> {
    let mut unset = BTreeSet::new();
    expand(&mut document, environment, &mut unset);
    let mut config = parse(&Part(&document, String::new()), here).map_err(|problem| problem.in_file(file))?;
    config.problems.extend(unset.iter().map(|name| {
        Problem::warning(
            "config-variable",
            format!("the variable `{}` is not set, and is taken as empty", shorten(name, 100)),
        )
    }));
    config.problems.iter_mut().for_each(|problem| problem.path = Some(file.to_owned()));
    Ok(config)
}

fn parse(top: &Part, here: &Path) -> Result<Config, Problem> {
    let entries = top.0["skills"].as_array().map_or(&[][..], Vec::as_slice);
    let is_signed = entries.iter().any(|entry| !entry["trust"].is_null());
    if entries.is_empty() {
        return Err(top.fault("skills", "is empty; give each skill's `id` and `provider`"));
    }
    let surface = match top.text("mode")?.map(|mode| mode.to_lowercase()).as_deref() {
        Some("native") => Surface::None,
        // A file with `trust` is for version 0.7, which offers no tools.
        None if is_signed => Surface::None,
        Some("legacy") | None => Surface::Agentskills,
        Some(_) => return Err(top.fault("mode", "must be \"legacy\" or \"native\"")),
    };
    let mut serving = Serving::default();
    for key in crate::config::SERVING_KEYS.into_iter().filter(|key| !top.0[key].is_null()) {
        let spelt = top.0[key].as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
        let one = [top.0[key].clone()]
            .into_iter()
            .chain(spelt)
            .find_map(|value| Serving::deserialize(json!({key: value})).ok());
        serving =
            serving.over(one.ok_or_else(|| top.fault(key, "has a value that `skillway serve --help` does not allow"))?);
    }
    serving.surface.get_or_insert(surface);

    let mut agentskills = AgentskillsOptions {
        paths: top.get("skill_paths", "an object of paths")?.unwrap_or_default(),
        listed: top.get("listed_skill_ids", "a list of ids")?,
        page_size: top.get::<std::num::NonZeroUsize>("page_size", "a whole number above 0")?.map_or(100, usize::from),
        ..AgentskillsOptions::default()
    };
    let mut config = Config { has_entries: true, serving, problems: top.unknown_keys(&KEYS), ..Config::default() };
    for (at, entry) in entries.iter().enumerate() {
        let part = Part(entry, format!("skills[{at}]."));
        config.problems.extend(part.unknown_keys(&["id", "provider", "options", "trust"]));
        let read = part.required("id").and_then(|id| {
            let fault = match entry["trust"].is_null() {
                _ if agentskills.rules.contains_key(&id) => Some(part.fault("id", "is the same as that of an earlier entry; remove one")),
                true if is_signed => Some(part.fault("trust", "is missing, and other skills have it; give it, with `require_signature: false` if the skill is unsigned")),
                _ => None,
            };
            fault.map_or_else(|| skill(&part, &id, here, &mut config.problems).map_err(|it| it.skipping(&id)), Err).map(|it| (id, it))
        });
        match read {
            Ok((id, (provider, skills, rules))) => {
                agentskills.providers.insert(provider);
                agentskills.paths.entry(id.clone()).or_insert_with(|| id.clone());
                agentskills.rules.insert(id.clone(), rules);
                config.folders.push((id, skills));
            }
            Err(problem) => config.problems.push(problem),
        }
    }
    config.agentskills = Some(agentskills);
    Ok(config)
}

fn skill(
    entry: &Part,
    id: &str,
    here: &Path,
    problems: &mut Vec<Problem>,
) -> Result<(String, Skills, SkillRules), Problem> {
    let options = Part(&entry.0["options"], format!("{}options.", entry.1));
    let trust = Some(Part(&entry.0["trust"], format!("{}trust.", entry.1))).filter(|trust| !trust.0.is_null());
    problems.extend(trust.iter().flat_map(|trust| trust.unknown_keys(&trust::KEYS)));
    let rules = SkillRules {
        max_file_bytes: options.get("max_file_bytes", "a whole number")?,
        trust: trust.as_ref().map(trust::Trust::read).transpose()?,
    };
    let provider = entry.required("provider")?.to_lowercase();
    let (skills, known) = match provider.as_str() {
        _ if id.contains(['/', '\\']) || id.starts_with('.') => {
            return Err(entry.fault("id", "must be the name of the skill's folder"));
        }
        "fs" => {
            let folder = here.join(options.text("root")?.unwrap_or_default()).join(id);
            (Skills::Folder(folder.components().collect()), &FS_OPTIONS[..])
        }
        "http" => (Skills::Mirror(Mirrored::Site(site(&options, id, problems)?)), &HTTP_OPTIONS[..]),
        _ => return Err(entry.fault("provider", "must be \"fs\" or \"http\"")),
    };
    problems.extend(options.unknown_keys(known));
    Ok((provider, skills, rules))
}

fn site(options: &Part, id: &str, problems: &mut Vec<Problem>) -> Result<SiteSource, Problem> {
    // The variables have been expanded already.
    let literal = |text: String| crate::clients::literal(&text);
    let map = |key| {
        let map: BTreeMap<String, Value> = options.get(key, "an object")?.unwrap_or_default();

        Ok::<_, Problem>(map.into_iter().map(|(name, value)| (name, literal(as_plain_text(&value)))).collect())
    };
    let mut site = SiteSource::new(literal(options.required("base_url")?));
    if options.get("require_tls", "true or false")? == Some(true) && !site.url.to_lowercase().starts_with("https:") {
        return Err(options.fault("base_url", "must begin with https://, as `require_tls` is set"));
    } else if options.get("allow_private_network", "true or false")? == Some(false) {
        let note = "is false, but Skillway reaches the `base_url` that you give it wherever that is";
        problems.push(Problem::warning("config-ignored", options.fault("allow_private_network", note).message));
    }
    site.headers = map("headers")?;
    site.params = map("params")?;
    site.skills = Some(vec![id.to_owned()]);
    site.max_response_bytes = options.get("max_response_bytes", "a whole number")?.unwrap_or(site.max_response_bytes);
    site.max_retries = options.get("max_retries", "a whole number")?.unwrap_or(site.max_retries);
    site.timeout = options.seconds("timeout")?.unwrap_or(site.timeout);
    site.retry_backoff = options.seconds("retry_backoff")?.unwrap_or(site.retry_backoff);
    site.max_retry_delay = options.seconds("max_retry_delay")?.unwrap_or(site.max_retry_delay);
    Ok(site)
}

impl AgentskillsOptions {
    pub fn apply(&self, server: Server) -> Server {
        let server = self.listed.iter().fold(server.page_size(self.page_size), Server::listed_skills);
        self.paths.iter().fold(server, |server, (id, path)| server.skill_path(id, path))
    }

    /// The report that agentskills-mcp-server prints for `--check`.
    pub fn report(&self, catalog: &Catalog, surface: Option<Surface>, is_ready: bool) -> Value {
        let is_native = surface == Some(Surface::None);
        json!({
            "status": if is_ready { "ready" } else { "failed" },
            "scope": "localServerConstruction",
            "mode": if is_native { "native" } else { "legacy" },
            "mcpSdkVersion": concat!("skillway ", env!("CARGO_PKG_VERSION")),
            "skillCount": catalog.entries().len(),
            "providerTypes": self.providers,
            "requiresProtocol": null,
            "requiresExtension": is_native.then_some(skillway::internal::SKILLS_EXTENSION),
            "directoryRead": true,
            "transportTested": false,
            "authenticationTested": false,
            "hostBehaviorTested": false,
            "clientGuidance": if is_native { "The client must implement the Skills extension." } else { "Any MCP client can use the tools." },
            "problems": catalog.problems(),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_variable_is_expanded_once_wherever_it_stands(before in "[a$}é]{0,4}", value in "(\\$\\{A\\}|x){0,2}", after in "[a$}{é]{0,2}") {
            let mut text = json!([{"k": format!("{before}${{A}}${{B}}{after}")}]);
            let mut unset = BTreeSet::new();
            expand(&mut text, &[("A", &value)].into_iter().collect(), &mut unset);
            prop_assert_eq!((text, unset), (json!([{"k": format!("{before}{value}{after}")}]), ["B".to_owned()].into()));
        }
    }
}
