//! Making a skill from closures.

mod skill;

use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt};
use rmcp::model::{
    CallToolResult, CompleteRequestParams, ContentBlock, GetPromptResult, Prompt, Resource, ResourceContents,
    ResourceTemplate, Tool,
};
use rmcp::schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use skillway_format::{FileEntry, Frontmatter, Manifest, SkillPath};

use crate::skill::ALIASES_KEY;
use crate::{BoxError, Error, ItemRequest, ToolCall, ToolPolicy, render};

pub use skill::BuiltSkill;

type Handler<I, O> = Box<dyn Fn(I) -> BoxFuture<'static, Result<O, BoxError>> + Send + Sync>;

/// Makes a [`Skill`](crate::Skill) from tools, instructions and files, or any of them.
///
/// ```
/// use skillway::{SkillBuilder, schemars};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Pair {
///     a: f64,
///     b: f64,
/// }
///
/// let skill = SkillBuilder::new("math", "Does arithmetic.")
///     .instructions("Show your working, as in references/style.md.")
///     .file("references/style.md", "One step a line.")
///     .tool("add", "Adds two numbers.", async |Pair { a, b }| Ok(a + b))
///     .read_only()
///     .build()?;
/// # Ok::<(), skillway::Error>(())
/// ```
#[must_use]
pub struct SkillBuilder {
    skill: BuiltSkill,
    instructions: Option<String>,
    /// The first thing that was wrong, which `build` reports.
    fault: Option<String>,
}

fn boxed<I, O, F>(handler: impl Fn(I) -> F + Send + Sync + 'static) -> Handler<I, O>
where
    F: Future<Output = Result<O, BoxError>> + Send + 'static,
{
    Box::new(move |input| handler(input).boxed())
}

/// Text is itself. Anything else is JSON, and an object is also the structured result.
fn result_of(value: Value) -> CallToolResult {
    match value {
        Value::Null => CallToolResult::success(Vec::new()),
        Value::String(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
        Value::Object(_) => CallToolResult::structured(value),
        other => CallToolResult::success(vec![ContentBlock::text(other.to_string())]),
    }
}

impl SkillBuilder {
    /// `name` has lower-case letters, digits and hyphens. `description` says what the skill does
    /// and when to use it.
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        let skill = BuiltSkill { name: name.into(), description: description.into(), ..BuiltSkill::default() };
        Self { skill, instructions: None, fault: None }
    }

    /// The Markdown of its `SKILL.md`, without frontmatter. An index of the tools is added to it.
    pub fn instructions(mut self, markdown: impl Into<String>) -> Self {
        self.instructions = Some(markdown.into());
        self
    }

    /// A supporting file, at a path such as `references/forms.md`.
    pub fn file(mut self, path: &str, content: impl Into<Vec<u8>>) -> Self {
        match SkillPath::new(path) {
            Ok(path) if path == SkillPath::skill_md() => self.refuse("give the text of SKILL.md to `instructions`"),
            Ok(path) => {
                self.skill.files.insert(path, content.into());
                self
            }
            Err(error) => self.refuse(error),
        }
    }

    /// A tool whose schema is derived from its argument, a struct. A text that it returns is the
    /// result's text; any other value is given as JSON, and a struct also as the structured result.
    pub fn tool<A, R, F>(
        self,
        name: impl Into<String>,
        description: impl Into<String>,
        handler: impl Fn(A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + 'static,
        R: Serialize,
        F: Future<Output = Result<R, BoxError>> + Send + 'static,
    {
        let schema = match rmcp::handler::server::common::schema_for_input::<A>() {
            Ok(schema) => schema,
            Err(_) if std::any::TypeId::of::<A>() == std::any::TypeId::of::<()>() => {
                rmcp::handler::server::common::schema_for_empty_input()
            }
            Err(_) => return self.refuse(format!("the argument of `{}` must be a struct, or `()`", name.into())),
        };
        let tool = Tool::new(name.into(), description.into(), schema);
        let definition = Arc::new(tool.clone());
        self.raw_tool(tool, move |call| {
            let is_unit = std::any::TypeId::of::<A>() == std::any::TypeId::of::<()>();
            // A schema says less than a type: 1.0 is an integer, and may be no `u8`.
            let arguments = A::deserialize(if is_unit { Value::Null } else { call.arguments.into() });
            let running = arguments.map(&handler).map_err(|fault| Error::Arguments {
                tool: call.tool,
                faults: vec![fault.to_string().into()],
                signature: render::signature(&definition),
            });
            async move { Ok(result_of(serde_json::to_value(running?.await?)?)) }
        })
    }

    /// A tool whose arguments have this JSON Schema. Its result is as for [`tool`](Self::tool).
    pub fn json_tool<R, F>(
        self,
        name: impl Into<String>,
        description: impl Into<String>,
        schema: Value,
        handler: impl Fn(ToolCall) -> F + Send + Sync + 'static,
    ) -> Self
    where
        R: Serialize,
        F: Future<Output = Result<R, BoxError>> + Send + 'static,
    {
        let Value::Object(schema) = schema else {
            return self.refuse(format!("the schema of `{}` must be a JSON object", name.into()));
        };
        self.raw_tool(Tool::new(name.into(), description.into(), schema), move |call| {
            handler(call).map(|value| Ok(result_of(serde_json::to_value(value?)?)))
        })
    }

    /// A tool with any definition and any result, such as an image.
    pub fn raw_tool<F>(mut self, mut tool: Tool, handler: impl Fn(ToolCall) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<CallToolResult, BoxError>> + Send + 'static,
    {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
        if !(1..=128).contains(&tool.name.len()) || !tool.name.chars().all(is_allowed) {
            return self
                .refuse(format!("the tool name {:?} must be 1 to 128 letters, digits, `_`, `-` or `.`", tool.name));
        } else if self.skill.tools.iter().any(|other| other.name == tool.name) {
            return self.refuse(format!("it has two tools named `{}`", tool.name));
        } else if let Err(error) = jsonschema::validator_for(&tool.schema_as_json_value()) {
            return self.refuse(format!("the schema of `{}` cannot be used: {error}", tool.name));
        }
        Arc::make_mut(&mut tool.input_schema).entry("type").or_insert("object".into());
        self.skill.tools.push(tool);
        self.skill.calls.push(boxed(handler));
        self
    }

    /// Marks the tool before this as one that changes nothing.
    pub fn read_only(self) -> Self {
        self.amend("read_only", |tool| tool.annotations.get_or_insert_default().read_only_hint = Some(true))
    }

    /// Has the tool before this also answer to `name`, which is not listed.
    pub fn alias(self, name: &str) -> Self {
        self.amend("alias", |tool| {
            let names: Vec<&str> = crate::skill::aliases(tool).chain([name]).collect();
            let names = Value::from(names);
            tool.meta.get_or_insert_default().insert(ALIASES_KEY.to_owned(), names);
        })
    }

    /// An MCP prompt. The handler gets its arguments, with the required ones present.
    pub fn prompt<F>(mut self, prompt: Prompt, handler: impl Fn(ItemRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<GetPromptResult, BoxError>> + Send + 'static,
    {
        self.skill.offer.prompts.push(prompt);
        self.skill.prompts.push(boxed(handler));
        self
    }

    /// An MCP resource, for content that changes. What does not is better as a [`file`](Self::file).
    pub fn resource<F>(mut self, resource: Resource, handler: impl Fn(ItemRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<ResourceContents, BoxError>> + Send + 'static,
    {
        self.skill.offer.resources.push(resource);
        self.skill.resources.push(boxed(handler));
        self
    }

    /// Resources at URIs such as `db://{table}/rows`. The handler gets the URI as `address`, and the
    /// variables' decoded values as arguments.
    pub fn template<F>(
        mut self,
        template: ResourceTemplate,
        handler: impl Fn(ItemRequest) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<ResourceContents, BoxError>> + Send + 'static,
    {
        self.skill.offer.templates.push(template);
        self.skill.templates.push(boxed(handler));
        self
    }

    /// Suggests values for the arguments of its prompts and templates, the best first.
    pub fn completions<F>(mut self, handler: impl Fn(CompleteRequestParams) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Vec<String>, BoxError>> + Send + 'static,
    {
        self.skill.complete = Some(boxed(handler));
        self
    }

    /// Gives, for a resource's URI, a stream that has that URI each time the resource changes.
    /// If it ends, another is asked for.
    pub fn subscriptions<S>(mut self, updates: impl Fn(&str) -> S + Send + Sync + 'static) -> Self
    where
        S: Stream<Item = String> + Send + 'static,
    {
        self.skill.subscribe = Some(Box::new(move |uri| updates(uri).boxed()));
        self
    }

    /// Runs once before the skill is first used; again if it failed.
    pub fn on_init<F>(mut self, init: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.skill.init = Some(boxed(move |()| init()));
        self
    }

    /// Runs when the skill is unregistered or its hub closes, whether or not it was used.
    pub fn on_close<F>(mut self, close: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.skill.close = Some(boxed(move |()| close()));
        self
    }

    /// Which tools need a person's yes, and how long a call may take.
    pub fn policy(mut self, policy: ToolPolicy) -> Self {
        self.skill.policy = policy;
        self
    }

    /// The skill.
    ///
    /// # Errors
    /// [`Error::Invalid`], for the first name, path or schema that breaks a rule.
    pub fn build(self) -> Result<BuiltSkill, Error> {
        let Self { mut skill, instructions, fault } = self;
        let invalid = |reason| Error::Invalid { skill: skill.name.clone(), reason };
        let frontmatter =
            Frontmatter::new(&skill.name, &skill.description).map_err(|problem| invalid(problem.message))?;
        if let Some(reason) = fault {
            return Err(invalid(reason));
        } else if instructions.is_some() || !skill.files.is_empty() {
            let text = frontmatter.with_body(instructions.as_deref().unwrap_or_default());
            skill.files.insert(SkillPath::skill_md(), text.into_bytes());
            let files = skill.files.iter().map(|(path, bytes)| FileEntry::of(path.clone(), bytes));
            skill.manifest = Some(Manifest::new(frontmatter, files));
        }
        Ok(skill)
    }

    fn amend(mut self, method: &str, change: impl FnOnce(&mut Tool)) -> Self {
        match self.skill.tools.last_mut().map(change) {
            Some(()) => self,
            None => self.refuse(format!("`{method}` must follow a tool")),
        }
    }

    fn refuse(mut self, reason: impl ToString) -> Self {
        self.fault.get_or_insert(reason.to_string());
        self
    }
}
