//! The checks on one skill's entry and its files.

use std::collections::BTreeSet;

use base64::Engine;
use serde_json::{Value, json};
use skillway::Error;
use skillway::format::{Digest, Listed, SKILL_MD, SkillPath, VerifyError};
use skillway_config::document::members;

use super::{Audit, refusal};
use crate::audit::profile::Profile;

/// The checks that reading an entry makes, each with the codes of its faults.
const OF_READING: [(&str, &[&str]); 5] = [
    ("entry-uri", &["entry-uri", "entry-name"]),
    ("entry-frontmatter", &["entry-frontmatter"]),
    ("entry-resources", &["entry-resources"]),
    ("entry-paths", &["entry-path", "entry-duplicate"]),
    ("entry-digests", &["entry-digest", "entry-size"]),
];

fn bytes_of(answer: &Value) -> Result<Vec<u8>, String> {
    let contents = &answer["result"]["contents"][0];
    let blob = || base64::prelude::BASE64_STANDARD.decode(contents["blob"].as_str()?).ok();
    let bytes = contents["text"].as_str().map(Into::into).or_else(blob);
    bytes.ok_or_else(|| refusal(answer).unwrap_or_else(|| "the result has neither text nor a blob".to_owned()))
}

/// RFC 3986's `reg-name`, or with `more` its path segment.
fn is_valid_segment(segment: &str, more: &str) -> bool {
    !segment.is_empty()
        && segment.chars().all(|c| c.is_ascii_alphanumeric() || "-._~!$&'()*+,;=%".contains(c) || more.contains(c))
}

impl Audit<'_> {
    /// Returns the skill, unless it cannot be read or is dynamic.
    pub(super) async fn entry(&mut self, entry: &Value, resources: &[Value]) -> Result<Option<Listed>, Error> {
        let uri = entry["uri"].as_str().unwrap_or("an entry without a URI");
        let is_dynamic = entry["resources"] == "dynamic";
        self.note(("openai-static", is_dynamic.then(|| format!("{uri} is dynamic"))));
        let mut judged = entry.clone();
        if is_dynamic && self.profile == Profile::Spec {
            // Its frontmatter must agree all the same.
            let bytes = bytes_of(&self.ask("resources/read", json!({"uri": uri})).await?).unwrap_or_default();
            judged["resources"] = json!([{"uri": uri, "size": bytes.len(), "digest": Digest::of(&bytes).to_string()}]);
        }
        if let Some(digest) = entry.get("digest") {
            self.top_level_digest(uri, digest).await?;
        }
        let listed = match Listed::read(&judged) {
            Ok(listed) => listed,
            Err(problem) => {
                let check = OF_READING.iter().find(|(_, codes)| codes.contains(&problem.code));
                check
                    .into_iter()
                    .for_each(|(check, _)| self.note((check, Some(format!("{uri}: {}", problem.message)))));
                return Ok(None);
            }
        };
        for (check, _) in &OF_READING[..if is_dynamic { 3 } else { 5 }] {
            let breach = listed.breaches().first().filter(|_| *check == "entry-frontmatter");
            self.note((check, breach.map(|breach| format!("{uri}: {}", breach.message))));
        }
        if self.profile != Profile::ClaudeCode {
            self.files(&listed, is_dynamic).await?;
        }
        if self.profile == Profile::Spec {
            self.address(&listed, resources, is_dynamic);
            let answer = self.ask("skills/get", json!({"uri": uri})).await?;
            let gotten = &answer["result"]["skill"];
            let is_same = gotten == entry || Listed::read(gotten).is_ok_and(|gotten| gotten == listed);
            let fault = || refusal(&answer).unwrap_or_else(|| "the entry is not the listed one".to_owned());
            self.note(("get", (!is_same).then(|| format!("{uri}: {}", fault()))));
            if self.reads_directories {
                self.folders(&listed, is_dynamic).await?;
            }
        }
        Ok((!is_dynamic).then_some(listed))
    }

    async fn top_level_digest(&mut self, uri: &str, digest: &Value) -> Result<(), Error> {
        if self.profile == Profile::ClaudeCode {
            let actual = bytes_of(&self.ask("resources/read", json!({"uri": uri})).await?)
                .map(|bytes| Digest::of(bytes).to_string());
            let actual = actual.unwrap_or_else(|fault| fault);
            self.note((
                "claude-code-digest",
                (*digest != actual).then(|| format!("{uri} lists {digest}, and its read gives {actual}")),
            ));
        }
        Ok(())
    }

    async fn files(&mut self, listed: &Listed, is_dynamic: bool) -> Result<(), Error> {
        for path in listed.manifest().files().iter().map(|file| &file.path) {
            let uri = listed.uri_of(path.as_str()).unwrap_or_default();
            let answer = self.ask("resources/read", json!({"uri": uri})).await?;
            let verified = bytes_of(&answer).map(|bytes| listed.manifest().verify(path, bytes));
            let fault = match &verified {
                Ok(Ok(_) | Err(VerifyError::Frontmatter)) => None,
                Ok(Err(error)) => Some(error.to_string()),
                Err(fault) => Some(fault.clone()),
            };
            if *path == SkillPath::skill_md() && fault.is_none() {
                self.note((
                    "frontmatter",
                    verified
                        .as_ref()
                        .is_ok_and(Result::is_err)
                        .then(|| format!("{uri} has other frontmatter, or none that is valid YAML")),
                ));
                let kind = &answer["result"]["contents"][0]["mimeType"];
                self.note((
                    "metadata",
                    (!is_markdown(kind)).then(|| format!("{uri} is read with the mimeType {kind}")),
                ));
            }
            if !is_dynamic || verified.is_err() {
                self.note(("content", fault.map(|fault| format!("{uri}: {fault}"))));
            }
        }
        Ok(())
    }

    /// Its URI, and what `resources/list` says of it.
    fn address(&mut self, listed: &Listed, resources: &[Value], is_dynamic: bool) {
        let uri = listed.uri();
        let frontmatter = listed.manifest().frontmatter();
        let root = uri.trim_end_matches(SKILL_MD);
        self.note(("scheme", (!uri.starts_with("skill://")).then(|| uri.to_owned())));
        let mut segments = root.split_once("://").map_or(root, |(_, path)| path).trim_end_matches('/').split('/');
        let are_valid = segments.next().is_some_and(|first| is_valid_segment(first, ""))
            && segments.all(|segment| is_valid_segment(segment, ":@"));
        self.note(("segments", (!are_valid).then(|| uri.to_owned())));

        for resource in
            resources.iter().filter(|resource| resource["uri"].as_str().is_some_and(|uri| uri.starts_with(root)))
        {
            if resource["uri"] == uri {
                let is_right = is_markdown(&resource["mimeType"])
                    && resource["name"] == frontmatter.name()
                    && resource["description"] == frontmatter.description();
                self.note(("metadata", (!is_right).then(|| format!("resources/list has {resource}"))));
                let bare = members(&resource["_meta"]).find(|(key, _)| frontmatter.fields().contains_key(*key));
                self.note(("meta-prefix", bare.map(|(key, _)| format!("{uri} has `{key}` in its _meta"))));
            } else if !is_dynamic && resource["mimeType"] != "inode/directory" {
                self.is_listed(listed, &resource["uri"]);
            }
        }
    }

    fn is_listed(&mut self, listed: &Listed, uri: &Value) {
        let has_it =
            listed.manifest().files().iter().filter_map(|file| listed.uri_of(file.path.as_str())).any(|own| uri == own);
        self.note(("complete", (!has_it).then(|| format!("{} does not list {uri}", listed.uri()))));
    }

    async fn folders(&mut self, listed: &Listed, is_dynamic: bool) -> Result<(), Error> {
        let root = listed.uri().trim_end_matches("/SKILL.md");
        let files: Vec<&str> =
            listed.manifest().files().iter().filter_map(|file| listed.uri_of(file.path.as_str())).collect();
        let above = files
            .iter()
            .flat_map(|uri| uri.match_indices('/').filter(|(at, _)| *at >= root.len()).map(|(at, _)| &uri[..at]));
        let folders: BTreeSet<&str> = above.collect();
        for folder in &folders {
            let pages = self.pages("resources/directory/read", json!({"uri": folder}), "resources").await?;
            let is_child = |uri: &&&str| uri.rsplit_once('/').is_some_and(|(parent, _)| parent == *folder);
            let is_shown = |uri: &str| {
                pages.items.iter().any(|child| {
                    child["uri"] == uri && (child["mimeType"] == "inode/directory") == folders.contains(uri)
                })
            };
            let missing = files.iter().chain(&folders).filter(is_child).find(|uri| !is_shown(uri));
            let stray =
                pages.items.iter().map(|child| child["uri"].as_str().unwrap_or_default()).find(|uri| !is_child(&uri));
            let fault = (pages.fault.clone())
                .or(missing.map(|uri| format!("it lacks {uri}, or has it as another kind")))
                .or(stray.map(|uri| format!("{uri:?} is not its child")));
            self.note(("directory", fault.map(|fault| format!("{folder}: {fault}"))));
            for child in pages.items.iter().filter(|_| !is_dynamic) {
                if child["mimeType"] != "inode/directory" {
                    self.is_listed(listed, &child["uri"]);
                } else if !folders.iter().any(|folder| child["uri"] == *folder) {
                    // A folder with no listed file may be empty.
                    let inner =
                        self.pages("resources/directory/read", json!({"uri": child["uri"]}), "resources").await?;
                    let unlisted = inner.items.iter().filter(|item| item["mimeType"] != "inode/directory");
                    unlisted.for_each(|item| self.is_listed(listed, &item["uri"]));
                }
            }
        }
        Ok(())
    }
}

fn is_markdown(kind: &Value) -> bool {
    kind.as_str().is_some_and(|kind| kind.split(';').next() == Some("text/markdown"))
}
