//! The `agentskills` surface: the eight tools and the `skills://` resources of
//! agentskills-mcp-server 0.6, with its names and shapes.

mod catalog;
mod sections;

use std::sync::Arc;

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use itertools::Itertools;
use rmcp::model::{CallToolResult, ContentBlock, JsonObject, Resource, ResourceTemplate, Tool, ToolAnnotations};
use serde_json::{Value, json};
use skillway_format::{SkillPath, body};

use super::ToolSet;
use super::reply_options::{ReplyOptions, as_unix_text};
use super::uri::mime_type;
use crate::hub::Snapshot;
use crate::text::suggest::did_you_mean;
use crate::{Catalog, Entry, Hub, ToolCall, nearest, shorten};

const SCHEME: &str = "skills://";
const FOLDERS: [&str; 3] = ["references", "scripts", "assets"];
/// Characters of the skills' ids, in a description or an error.
const MAX_IDS: usize = 2000;

#[derive(Clone, Copy, PartialEq)]
enum Verb {
    Metadata,
    Body,
    Outline,
    Section,
    List,
    /// A file of this folder.
    File(&'static str),
}

const TOOLS: [(&str, Verb, &str); 8] = [
    (
        "get_skill_metadata",
        Verb::Metadata,
        "Gives a skill's frontmatter as JSON: its name, its description and any more.",
    ),
    ("get_skill_body", Verb::Body, "Gives a skill's instructions. Read them before a task that the skill fits."),
    ("get_skill_outline", Verb::Outline, "Lists the sections of a skill's instructions, with their keys and sizes."),
    ("get_skill_section", Verb::Section, "Gives one section of a skill's instructions, by a key from its outline."),
    ("list_skill_resources", Verb::List, "Lists the names of a skill's references, scripts and assets."),
    ("get_skill_reference", Verb::File("references"), "Gives one of a skill's reference files."),
    (
        "get_skill_asset",
        Verb::File("assets"),
        "Gives one of a skill's assets. A binary file comes as JSON with base64.",
    ),
    ("get_skill_script", Verb::File("scripts"), "Gives the text of one of a skill's scripts, and does not run it."),
];

const RESOURCES: [(&str, &str, &str); 3] = [
    ("catalog/xml", "skills_catalog_xml", "Every skill's id and description, as XML for a system prompt."),
    ("catalog/markdown", "skills_catalog_markdown", "Every skill's id and description, as Markdown."),
    (
        "tools-usage-instructions",
        "skills_tools_usage_instructions",
        "How to use the skills' tools, for a system prompt.",
    ),
];

impl Verb {
    fn second_argument(self) -> Option<&'static str> {
        match self {
            Self::Section => Some("key"),
            Self::File(_) => Some("name"),
            _ => None,
        }
    }

    /// Whether its result is always text, which is then repeated as the structured result.
    fn is_textual(self) -> bool {
        !matches!(self, Self::File("references" | "assets"))
    }

    /// Whether it is of use to a model that has the instructions already.
    fn is_about_files(self) -> bool {
        matches!(self, Self::List | Self::File(_))
    }
}

pub(crate) struct Agentskills {
    pub hub: Hub,
    pub reply_options: ReplyOptions,
}

/// A server's rendered skill is left out, since none of these tools could call it.
fn skills(catalog: &Catalog) -> impl Iterator<Item = &Arc<Entry>> + Clone + Send {
    catalog.entries().iter().filter(|entry| entry.own().skill.manifest().is_some())
}

fn ids(catalog: &Catalog) -> String {
    let told = skills(catalog).filter(|entry| entry.is_for_model());
    shorten(&told.take(MAX_IDS).map(|entry| entry.name()).join(", "), MAX_IDS)
}

/// In agentskills, a skill's id is the name of its folder, so that name is accepted too.
fn find<'a>(catalog: &'a Catalog, id: &str) -> Result<&'a Arc<Entry>, String> {
    let found = skills(catalog).find(|entry| entry.name() == id);
    found.or_else(|| skills(catalog).find(|entry| entry.folder_name() == Some(id))).ok_or_else(|| {
        match catalog.resolve(id) {
            Err(skipped @ crate::Error::Skipped { .. }) => skipped.to_string(),
            _ => format!("There is no skill `{}`. The ids are: {}", shorten(id, 200), ids(catalog)),
        }
    })
}

fn object(properties: &[&str]) -> JsonObject {
    let typed: JsonObject = properties.iter().map(|name| ((*name).to_owned(), json!({"type": "string"}))).collect();
    rmcp::model::object(json!({"type": "object", "properties": typed, "required": properties}))
}

/// The three folders' files at any depth, and under `other` those that lie elsewhere.
fn files(entry: &Entry) -> Value {
    let paths = || entry.manifest().files().iter().map(|file| file.path.as_str());
    let within = |folder: &str, path: &'_ str| Some(path.strip_prefix(folder)?.strip_prefix('/')?.to_owned());
    let mut listing: JsonObject = FOLDERS
        .iter()
        .map(|folder| ((*folder).to_owned(), paths().filter_map(|path| within(folder, path)).collect()))
        .collect();
    let is_elsewhere =
        |path: &&str| *path != skillway_format::SKILL_MD && FOLDERS.iter().all(|folder| within(folder, path).is_none());
    let other: Vec<&str> = paths().filter(is_elsewhere).collect();
    listing.extend((!other.is_empty()).then(|| ("other".to_owned(), other.into())));
    listing.into()
}

impl Agentskills {
    async fn lone_skill(&self, catalog: &Catalog) -> Option<String> {
        self.reply_options.lone_skill(skills(catalog)).await
    }

    /// Every failure is a result, that of an unknown tool too.
    async fn answer(&self, call: ToolCall) -> CallToolResult {
        let Some((name, verb, _)) = TOOLS.into_iter().find(|(name, ..)| *name == call.tool) else {
            return CallToolResult::error(vec![ContentBlock::text(format!(
                "Unknown tool: {}",
                shorten(&call.tool, 200)
            ))]);
        };
        self.run(verb, &call.arguments).await.unwrap_or_else(|reason| {
            CallToolResult::error(vec![ContentBlock::text(format!("Error executing tool {name}: {reason}"))])
        })
    }

    async fn run(&self, verb: Verb, arguments: &JsonObject) -> Result<CallToolResult, String> {
        let argument = |key: &str| {
            arguments
                .get(key)
                .and_then(Value::as_str)
                .ok_or_else(|| format!("`{key}` is required, and must be a string."))
        };
        let id = argument("skill_id")?;
        let second = verb.second_argument().map(argument).transpose()?.unwrap_or_default();
        let catalog = self.hub.catalog().await;
        let entry = find(&catalog, id)?;
        let read = async |path| self.hub.read_file(entry.name(), &path).await.map_err(|error| error.to_string());
        let mut block = match verb {
            Verb::Metadata => ContentBlock::text(json!(entry.manifest().written_fields()).to_string()),
            Verb::List => ContentBlock::text(files(entry).to_string()),
            Verb::File(folder) => self.present(folder, second, &read(locate(entry, folder, second)?).await?.1),
            Verb::Body | Verb::Outline | Verb::Section => {
                let text = as_unix_text(&read(SkillPath::skill_md()).await?.1);
                ContentBlock::text(match verb {
                    Verb::Outline => sections::outline(id, body(&text)),
                    Verb::Section => sections::section(body(&text), second)?,
                    _ => body(&text).to_owned(),
                })
            }
        };
        let mut result = CallToolResult::success(Vec::new());
        match (entry.publication(), &mut block) {
            (Some(publication), ContentBlock::Text(own)) => {
                own.text = format!("{}\n\n{}", publication.notice(), own.text)
            }
            (publication, _) => result.content.extend(publication.map(|it| ContentBlock::text(it.notice()))),
        }
        result.structured_content =
            block.as_text().filter(|_| verb.is_textual()).map(|own| json!({"result": own.text}));
        result.content.push(block);
        Ok(result)
    }

    fn present(&self, folder: &str, name: &str, bytes: &[u8]) -> ContentBlock {
        if let Some(image) = self.reply_options.image(bytes).filter(|_| folder != "scripts") {
            return image;
        } else if let Ok(text) = str::from_utf8(bytes) {
            return ContentBlock::text(text);
        }
        let size = bytes.len();
        let limit = self.reply_options.max_inline_binary_bytes;
        let mut envelope = json!({"name": name, "media_type": mime_type(name, Some(false)), "size_bytes": size});
        if size <= limit {
            envelope["encoding"] = "base64".into();
            envelope["content"] = BASE64_STANDARD.encode(bytes).into();
        } else {
            let note = format!(
                "This binary file has {size} bytes, and the limit in a reply is {limit}. It can be read as a skill:// resource."
            );
            envelope["encoding"] = "none".into();
            envelope["note"] = note.into();
        }
        ContentBlock::text(envelope.to_string())
    }
}

/// `name` below `folder`, or else from the skill's top, so that files in other folders can be had.
fn locate(entry: &Entry, folder: &str, name: &str) -> Result<SkillPath, String> {
    let manifest = entry.manifest();
    let below = format!("{folder}/{name}");
    let from_top = name.strip_prefix("../").unwrap_or(name);
    let found = [&*below, from_top].into_iter().find_map(|path| manifest.file(SkillPath::new(path).ok()?.as_str()));
    found.map(|file| file.path.clone()).ok_or_else(|| {
        let names =
            manifest.files().iter().filter_map(|file| file.path.as_str().strip_prefix(folder)?.strip_prefix('/'));
        let hint = did_you_mean(&nearest(name, names).map(str::to_owned));
        format!(
            "The skill `{}` has no file `{}`.{hint} list_skill_resources names its files.",
            entry.name(),
            shorten(&below, 200)
        )
    })
}

#[async_trait]
impl ToolSet for Agentskills {
    async fn tools(&self, snapshot: &Snapshot) -> Vec<Tool> {
        let catalog = &*snapshot.current;
        let lone = self.lone_skill(catalog).await;
        let offered = TOOLS.into_iter().filter(|(_, verb, _)| lone.is_none() || verb.is_about_files());
        let tools = offered.map(|(name, verb, description)| {
            // Few hosts show the catalog resource to their model.
            let description = match (verb, &lone) {
                (Verb::Body, _) => format!("{description} The ids: {}", ids(catalog)),
                (Verb::List, Some(skill)) => format!("{description}\n\n{skill}"),
                _ => description.to_owned(),
            };
            let arguments: Vec<&str> = ["skill_id"].into_iter().chain(verb.second_argument()).collect();
            let mut tool = Tool::new(name, description, object(&arguments));
            tool.output_schema = verb.is_textual().then(|| object(&["result"]).into());
            tool.with_annotations(ToolAnnotations::new().read_only(true))
        });
        tools.collect()
    }

    async fn call(&self, call: ToolCall) -> Option<CallToolResult> {
        Some(self.answer(call).await)
    }

    fn resources(&self) -> Vec<Resource> {
        Vec::from(RESOURCES.map(|(path, name, description)| {
            Resource::new(format!("{SCHEME}{path}"), name).with_description(description).with_mime_type("text/plain")
        }))
    }

    fn template(&self) -> Option<ResourceTemplate> {
        let template = ResourceTemplate::new(format!("{SCHEME}{{skill_id}}/resources"), "skill_resources");
        Some(template.with_description("The names of a skill's files, as JSON.").with_mime_type("text/plain"))
    }

    async fn read(&self, catalog: &Catalog, uri: &str) -> Option<String> {
        let path = uri.strip_prefix(SCHEME)?;
        let told = skills(catalog).filter(|entry| entry.is_for_model());
        Some(match (path, self.lone_skill(catalog).await) {
            ("catalog/xml" | "catalog/markdown", Some(skill)) => format!("{skill}\n\n{}", catalog::FILE_USAGE),
            ("catalog/xml", None) => catalog::xml(told),
            ("catalog/markdown", None) => catalog::markdown(told),
            ("tools-usage-instructions", Some(_)) => catalog::FILE_USAGE.to_owned(),
            ("tools-usage-instructions", None) => format!("{}\n\n{}", catalog::USAGE, catalog::FILE_USAGE),
            _ => {
                let id = percent_encoding::percent_decode_str(path.strip_suffix("/resources")?).decode_utf8().ok()?;
                files(find(catalog, &id).ok()?).to_string()
            }
        })
    }
}
