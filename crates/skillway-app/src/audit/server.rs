//! Asking a server everything that the extension lets a host ask, and noting what it answers.

mod entry;

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};
use skillway::Error;
use skillway::format::Listed;
use skillway::internal::{RawClient, shorten};
use skillway::limits::{MAX_LIST_PAGES, MAX_PUBLISHED_SKILLS};

use super::profile::{self, Observation, Profile, at_most};
use super::{Check, EXTENSION, Verdict};
use crate::report::Reporter;

/// Faults that are quoted for one check.
const MAX_EVIDENCE: usize = 20;

struct Audit<'a> {
    client: &'a RawClient,
    profile: Profile,
    is_modern: bool,
    reads_directories: bool,
    /// For each check: how many cases were seen, and the faults among them.
    seen: HashMap<&'static str, (usize, Vec<String>)>,
}

/// All the pages of one list.
#[derive(Default)]
struct Pages {
    items: Vec<Value>,
    count: usize,
    fault: Option<String>,
}

pub async fn run(client: &RawClient, profile: Profile, reporter: &dyn Reporter) -> Result<Vec<Check>, Error> {
    let hello = client.introduction()?;
    let settings = &hello["capabilities"]["extensions"][EXTENSION];
    let is_modern = hello["protocolVersion"].as_str().is_some_and(|version| version >= "2026-07-28");
    let mut audit = Audit {
        client,
        profile,
        is_modern,
        reads_directories: settings["directoryRead"] == true,
        seen: HashMap::new(),
    };
    let lacks =
        |declared: &Value| (!declared.is_object()).then(|| format!("its capabilities are {}", hello["capabilities"]));
    audit.note(("extension", lacks(settings)));
    audit.note(("resources", lacks(&hello["capabilities"]["resources"])));
    // A client must not ask a server that has not declared it.
    let broken = if settings.is_object() { audit.examine(reporter).await.err() } else { None };

    let lost = broken.map(|error| Check {
        id: "connection",
        claim: "Answers to the end",
        verdict: Verdict::Fail,
        evidence: vec![error.to_string()],
    });
    let is_partial = lost.is_some();
    let checks = profile.checks().map(|(id, claim)| {
        let (verdict, evidence) = match audit.seen.remove(id) {
            Some((count, faults)) if faults.is_empty() && !is_partial => {
                (Verdict::Pass, vec![format!("{count} of {count} seen")])
            }
            Some((count, mut faults)) if !faults.is_empty() => {
                let total = format!("{} of {count} seen are at fault", faults.len());
                faults.truncate(MAX_EVIDENCE);
                faults.extend((count > 1).then_some(total));
                (Verdict::Fail, faults)
            }
            _ if is_partial => (Verdict::NotEstablished, vec!["the audit broke off".to_owned()]),
            _ => (Verdict::NotEstablished, vec![audit.why_unseen(id, settings.is_object()).to_owned()]),
        };
        Check { id, claim, verdict, evidence }
    });
    Ok(lost.into_iter().chain(checks).collect())
}

/// The error in `answer` as text, if it has one.
fn refusal(answer: &Value) -> Option<String> {
    answer.get("error").map(|error| format!("error {}: {}", error["code"], error["message"]))
}

impl Audit<'_> {
    fn note(&mut self, (check, fault): Observation) {
        let (count, faults) = self.seen.entry(check).or_default();
        *count += 1;
        faults.extend(fault.map(|fault| shorten(&fault, 400)));
    }

    fn why_unseen(&self, check: &str, is_declared: bool) -> &'static str {
        match check {
            _ if !is_declared => "the extension is not declared, so nothing was asked",
            "result-type" | "cache-hints" if !self.is_modern => {
                "the server speaks a version of MCP that has no such field"
            }
            "directory" | "directory-unknown" | "complete" if !self.reads_directories => {
                "directoryRead is not declared"
            }
            "internal-errors" => "a client cannot cause one",
            _ => "the server showed no such case",
        }
    }

    /// Sends a request, and judges what every result of the extension must have.
    async fn ask(&mut self, method: &str, params: Value) -> Result<Value, Error> {
        let answer = self.client.request(method, params).await?;
        if let Some(error) = answer.get("error") {
            let is_mute = error["message"].as_str().is_none_or(|message| message.trim().is_empty());
            self.note(("error-messages", is_mute.then(|| format!("an error of {method} has no message"))));
        } else if self.is_modern && !["resources/list", "resources/read"].contains(&method) {
            let result = &answer["result"];
            self.note((
                "result-type",
                (result["resultType"] != "complete")
                    .then(|| format!("{method} has the resultType {}", result["resultType"])),
            ));
            if method.starts_with("skills/") {
                let has_hints = result["ttlMs"].is_u64()
                    && ["public", "private"].iter().any(|scope| result["cacheScope"] == *scope);
                self.note((
                    "cache-hints",
                    (!has_hints).then(|| {
                        format!("{method} has ttlMs {} and cacheScope {}", result["ttlMs"], result["cacheScope"])
                    }),
                ));
            }
        }
        Ok(answer)
    }

    async fn pages(&mut self, method: &str, mut params: Value, key: &str) -> Result<Pages, Error> {
        let mut pages = Pages::default();
        let mut cursors = HashSet::new();
        loop {
            let mut answer = self.ask(method, params.clone()).await?;
            pages.count += 1;
            let fault = refusal(&answer);
            let next = answer["result"]["nextCursor"].as_str().map(str::to_owned);
            pages.fault = match (answer.pointer_mut(&format!("/result/{key}")).map(Value::take), next) {
                (Some(Value::Array(items)), next) => {
                    pages.items.extend(items);
                    match next {
                        None => None,
                        Some(next) if !cursors.insert(next.clone()) => {
                            Some(format!("it gives the cursor {next:?} twice"))
                        }
                        _ if pages.count >= MAX_LIST_PAGES || pages.items.len() > MAX_PUBLISHED_SKILLS => {
                            Some(format!(
                                "it goes on past the audit's limit of {MAX_LIST_PAGES} pages or {MAX_PUBLISHED_SKILLS} items"
                            ))
                        }
                        Some(next) => {
                            params["cursor"] = next.into();
                            continue;
                        }
                    }
                }
                _ => fault.or_else(|| Some(format!("the result has no list of `{key}`"))),
            };
            return Ok(pages);
        }
    }

    async fn must_refuse(&mut self, check: &'static str, method: &str, uri: &str) -> Result<(), Error> {
        let answer = self.ask(method, json!({"uri": uri})).await?;
        // Before 2026-07-28, an unknown resource had a code of its own.
        let code = &answer["error"]["code"];
        let is_right = code == -32602 || (code == -32002 && method == "resources/read" && !self.is_modern);
        self.note((
            check,
            (!is_right).then(|| {
                format!("{method} of {uri} gives {}", refusal(&answer).unwrap_or_else(|| "a result".to_owned()))
            }),
        ));
        Ok(())
    }

    async fn examine(&mut self, reporter: &dyn Reporter) -> Result<(), Error> {
        let Pages { items: entries, count, fault } = self.pages("skills/list", json!({}), "skills").await?;
        if entries.is_empty() && fault.is_none() {
            reporter.warn("the server lists no skills, so none is checked.");
        }
        self.note(("list", fault));
        self.note(at_most("openai-pages", 10, count as u64, "pages"));
        self.note(at_most("claude-code-pages", 20, count as u64, "pages"));
        let is_whole = self.profile == Profile::Spec;
        let resources =
            if is_whole { self.pages("resources/list", json!({}), "resources").await?.items } else { Vec::new() };

        let mut skills: Vec<Listed> = Vec::new();
        for entry in &entries {
            skills.extend(self.entry(entry, &resources).await?);
        }
        let manifests: Vec<_> = skills.iter().map(Listed::manifest).collect();
        profile::limits(&manifests, entries.len()).into_iter().for_each(|seen| self.note(seen));
        if !is_whole {
            return Ok(());
        }
        self.nesting(&skills);

        // A resource that ends in `/SKILL.md` need not be a skill, so an error from `skills/get` is no fault.
        let listed: HashSet<&str> = entries.iter().filter_map(|entry| entry["uri"].as_str()).collect();
        let unlisted = resources.iter().filter_map(|resource| resource["uri"].as_str());
        for uri in unlisted.filter(|uri| uri.ends_with("/SKILL.md") && !listed.contains(uri)).take(MAX_EVIDENCE) {
            if let Some(entry) = self.ask("skills/get", json!({"uri": uri})).await?.pointer("/result/skill") {
                self.note((
                    "get-unlisted",
                    (entry["uri"] != uri).then(|| format!("{uri} gives the entry of {}", entry["uri"])),
                ));
                self.entry(entry, &resources).await?;
            }
        }
        self.must_refuse("get-unknown", "skills/get", "skill://no-such-skill-in-an-audit/SKILL.md").await?;
        if let Some(uri) = skills.first().map(Listed::uri) {
            let missing = format!("{}no-such-file-in-an-audit", uri.trim_end_matches("SKILL.md"));
            self.must_refuse("read-unknown", "resources/read", &missing).await?;
            for uri in [uri, &missing].into_iter().filter(|_| self.reads_directories).collect::<Vec<_>>() {
                self.must_refuse("directory-unknown", "resources/directory/read", uri).await?;
            }
        }
        Ok(())
    }

    fn nesting(&mut self, skills: &[Listed]) {
        let by_root: HashMap<&str, &Listed> =
            skills.iter().map(|skill| (skill.uri().trim_end_matches("SKILL.md"), skill)).collect();
        let uris = |skill: &'_ Listed| -> HashSet<String> {
            skill
                .manifest()
                .files()
                .iter()
                .filter_map(|file| skill.uri_of(file.path.as_str()))
                .map(str::to_owned)
                .collect()
        };
        for inner in skills {
            let root = inner.uri().trim_end_matches("/SKILL.md");
            for outer in root.match_indices('/').filter_map(|(at, _)| by_root.get(&root[..=at])) {
                let lacking = uris(inner).difference(&uris(outer)).min().cloned();
                self.note(("nested", lacking.map(|uri| format!("{} does not list {uri}", outer.uri()))));
            }
        }
    }
}
