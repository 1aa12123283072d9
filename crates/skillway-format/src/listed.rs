//! One entry of the Skills extension's `skills/list` or `skills/get`, as a host must read it.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::name::same_name;
use crate::{Digest, Document, FileEntry, Frontmatter, Manifest, Problem, SKILL_MD, SkillPath, is_valid_name};

/// Bytes of a URI.
const MAX_URI: usize = 4096;

/// A skill that a server lists, with a manifest that its files can be verified against.
#[derive(Clone, Debug, PartialEq)]
pub struct Listed {
    manifest: Manifest,
    /// The URI of each file, as the server spelt it.
    uris: BTreeMap<SkillPath, String>,
    breaches: Vec<Problem>,
}

fn fault<T>(code: &'static str, message: impl Into<String>) -> Result<T, Problem> {
    Err(Problem::error(code, message))
}

/// A server's text, fit for a message.
fn quoted(text: &str) -> String {
    format!("{:?}", &text[..text.floor_char_boundary(200)])
}

impl Listed {
    /// Reads `entry`.
    ///
    /// # Errors
    /// The first reason for which it must not be loaded. A skill whose `resources` is
    /// `"dynamic"` cannot be verified, and gives the code `skill-dynamic`.
    pub fn read(entry: &Value) -> Result<Self, Problem> {
        let is_uri = |uri: &&str| uri.len() <= MAX_URI && uri.contains(':') && !uri.contains(char::is_control);
        let uri = entry["uri"].as_str().filter(is_uri).unwrap_or_default();
        let Some(root) = uri.strip_suffix("/SKILL.md") else {
            return fault("entry-uri", "its `uri` is not that of a SKILL.md");
        };
        let (frontmatter, breaches) = frontmatter(&entry["frontmatter"])?;
        let folder = percent_decode_str(root.rsplit(['/', ':']).next().unwrap_or(root)).decode_utf8_lossy();
        if !same_name(&folder, frontmatter.name()) {
            let name = frontmatter.name();
            return fault("entry-name", format!("it is named `{name}`, but its URI's folder is {}", quoted(&folder)));
        }
        let resources = match &entry["resources"] {
            Value::Array(resources) => resources,
            other if other == "dynamic" => {
                return fault("skill-dynamic", "its content is dynamic, so it can be neither verified nor approved");
            }
            _ => return fault("entry-resources", "it has no list of `resources`, as in a draft of the extension"),
        };

        let mut files = Vec::new();
        let mut uris = BTreeMap::new();
        for resource in resources {
            let address = resource["uri"].as_str().unwrap_or_default();
            let Some(path) = Some(address).filter(is_uri).and_then(|address| path_within(root, address)) else {
                return fault("entry-path", format!("{} is not a file inside its folder", quoted(address)));
            };
            let Some(digest) = resource["digest"].as_str().and_then(Digest::parse) else {
                return fault(
                    "entry-digest",
                    format!("the digest of {path} is not `sha256:` and 64 lower-case digits"),
                );
            };
            let Some(size) = resource["size"].as_u64() else {
                return fault("entry-size", format!("{path} has no `size` in bytes"));
            };
            if uris.insert(path.clone(), address.to_owned()).is_some() {
                return fault("entry-duplicate", format!("it lists {path} twice"));
            }
            files.push(FileEntry { path, size, digest });
        }
        if uris.get(SKILL_MD).is_none_or(|own| own != uri) {
            return fault("entry-resources", "its `resources` lack its own SKILL.md");
        }
        Ok(Self { manifest: Manifest::new(frontmatter, files), uris, breaches })
    }

    /// The URI of its `SKILL.md`, which names the skill on its server.
    pub fn uri(&self) -> &str {
        self.uri_of(SKILL_MD).unwrap_or_default()
    }

    /// The URI of the file at `path`, if that is listed.
    pub fn uri_of(&self, path: &str) -> Option<&str> {
        self.uris.get(path).map(String::as_str)
    }

    /// Its frontmatter and files.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The rules of the format that its frontmatter breaks, though its meaning is clear.
    pub fn breaches(&self) -> &[Problem] {
        &self.breaches
    }
}

fn frontmatter(listed: &Value) -> Result<(Frontmatter, Vec<Problem>), Problem> {
    let (Some(fields), Some(name)) = (listed.as_object(), listed["name"].as_str()) else {
        return fault("entry-frontmatter", "it has no `frontmatter` with a name, as in a draft of the extension");
    };
    if !is_valid_name(name) {
        return fault("entry-name", format!("{} is not a valid name: {}", quoted(name), crate::rules::NAME_RULE));
    } else if listed["description"].as_str().is_none_or(|text| text.trim().is_empty()) {
        return fault("entry-frontmatter", "its frontmatter has no description");
    }
    let frontmatter = Frontmatter::from_valid(fields.clone());
    match Document::load(frontmatter.with_body("").as_bytes(), name) {
        Ok(document) => Ok((frontmatter, document.repairs().to_vec())),
        Err(problem) => fault("entry-frontmatter", problem.message),
    }
}

/// The path of `uri` below `root`, if no reading of it leads elsewhere.
fn path_within(root: &str, uri: &str) -> Option<SkillPath> {
    let written = uri.strip_prefix(root)?.strip_prefix('/')?;
    let decoded = percent_decode_str(written).decode_utf8().ok()?;
    let is_as_written =
        |path: &SkillPath| path.as_str() == decoded && decoded.split('/').count() == written.split('/').count();
    SkillPath::new(&decoded).ok().filter(is_as_written)
}
