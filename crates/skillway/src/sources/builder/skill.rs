//! The skill that a builder makes: its closures behind the trait.

use std::collections::BTreeMap;

use async_trait::async_trait;
use futures::StreamExt;
use percent_encoding::percent_decode_str;
use rmcp::model::{
    CallToolResult, CompleteRequestParams, CompletionInfo, ContentBlock, GetPromptResult, ResourceContents, Tool,
};
use skillway_format::{Manifest, SkillPath};

use super::{BoxError, Handler};
use crate::skill::items::match_template;
use crate::sys::http::chain;
use crate::{Error, ItemLists, ItemProvider, ItemRequest, Skill, ToolCall, ToolPolicy, Updates};

type Subscriber = Box<dyn Fn(&str) -> Updates + Send + Sync>;

/// What a [`SkillBuilder`](crate::SkillBuilder) makes.
#[derive(Default)]
pub struct BuiltSkill {
    pub(super) name: String,
    pub(super) description: String,
    pub(super) manifest: Option<Manifest>,
    pub(super) files: BTreeMap<SkillPath, Vec<u8>>,
    pub(super) policy: ToolPolicy,
    /// Each list of handlers is in the order of what it handles.
    pub(super) tools: Vec<Tool>,
    pub(super) offer: ItemLists,
    pub(super) calls: Vec<Handler<ToolCall, CallToolResult>>,
    pub(super) prompts: Vec<Handler<ItemRequest, GetPromptResult>>,
    pub(super) resources: Vec<Handler<ItemRequest, ResourceContents>>,
    pub(super) templates: Vec<Handler<ItemRequest, ResourceContents>>,
    pub(super) complete: Option<Handler<CompleteRequestParams, Vec<String>>>,
    pub(super) subscribe: Option<Subscriber>,
    pub(super) init: Option<Handler<(), ()>>,
    pub(super) close: Option<Handler<(), ()>>,
}

impl BuiltSkill {
    /// An error of ours stays what it is.
    fn failure(&self, error: BoxError) -> Error {
        error.downcast().map_or_else(|other| Error::failed(&self.name, chain(&*other)), |ours| *ours)
    }

    fn unknown(&self, path: &str) -> Error {
        Error::UnknownFile { skill: self.name.clone(), path: path.to_owned(), suggestion: None }
    }

    async fn run(&self, hook: Option<&Handler<(), ()>>) -> Result<(), Error> {
        let Some(hook) = hook else { return Ok(()) };
        hook(()).await.map_err(|error| self.failure(error))
    }
}

#[async_trait]
impl Skill for BuiltSkill {
    fn name(&self) -> &str {
        &self.name
    }

    fn description(&self) -> &str {
        &self.description
    }

    fn manifest(&self) -> Option<&Manifest> {
        self.manifest.as_ref()
    }

    async fn read(&self, path: &SkillPath) -> Result<Vec<u8>, Error> {
        self.files.get(path).cloned().ok_or_else(|| self.unknown(path.as_str()))
    }

    fn tools(&self) -> &[Tool] {
        &self.tools
    }

    fn policy(&self) -> &ToolPolicy {
        &self.policy
    }

    async fn call(&self, call: ToolCall) -> Result<CallToolResult, Error> {
        let Some(at) = self.tools.iter().position(|tool| tool.name == call.tool) else {
            return Err(self.unknown(&call.tool));
        };
        self.calls[at](call).await.or_else(|error| match error.downcast::<Error>() {
            Ok(ours) => Err(*ours),
            Err(other) => Ok(CallToolResult::error(vec![ContentBlock::text(chain(&*other))])),
        })
    }

    async fn init(&self) -> Result<(), Error> {
        self.run(self.init.as_ref()).await
    }

    async fn close(&self) -> Result<(), Error> {
        self.run(self.close.as_ref()).await
    }

    fn items(&self) -> Option<&dyn ItemProvider> {
        Some(self)
    }
}

#[async_trait]
impl ItemProvider for BuiltSkill {
    fn lists(&self) -> &ItemLists {
        &self.offer
    }

    async fn get_prompt(&self, request: ItemRequest) -> Result<GetPromptResult, Error> {
        let Some(at) = self.offer.prompts.iter().position(|prompt| prompt.name == request.address) else {
            return Err(self.unknown(&request.address));
        };
        let required =
            self.offer.prompts[at].arguments.iter().flatten().filter(|argument| argument.required == Some(true));
        let missing = required.filter(|argument| !request.arguments.contains_key(&argument.name));
        let faults: Vec<_> = missing.map(|argument| format!("`{}` is required", argument.name).into()).collect();
        if !faults.is_empty() {
            return Err(Error::Arguments { tool: request.address, faults, signature: String::new() });
        }
        self.prompts[at](request).await.map_err(|error| self.failure(error))
    }

    async fn read_resource(&self, mut request: ItemRequest) -> Result<Vec<ResourceContents>, Error> {
        let listed = self.offer.resources.iter().position(|resource| resource.uri == request.address);
        let handler = listed.map(|at| &self.resources[at]).or_else(|| {
            let mut templates = self.offer.templates.iter().zip(&self.templates);
            let (values, handler) = templates
                .find_map(|(it, handler)| Some((match_template(&it.uri_template, &request.address)?, handler)))?;
            let decode = |value| percent_decode_str(value).decode_utf8_lossy().into();
            request.arguments = values.into_iter().map(|(name, value)| (name.to_owned(), decode(value))).collect();
            Some(handler)
        });
        let Some(handler) = handler else { return Err(self.unknown(&request.address)) };
        Ok(vec![handler(request).await.map_err(|error| self.failure(error))?])
    }

    async fn complete(&self, request: CompleteRequestParams) -> Result<CompletionInfo, Error> {
        let mut completion = CompletionInfo::default();
        if let Some(complete) = &self.complete {
            completion.values = complete(request).await.map_err(|error| self.failure(error))?;
            completion.has_more = Some(completion.values.len() > CompletionInfo::MAX_VALUES);
            completion.values.truncate(CompletionInfo::MAX_VALUES);
        }
        Ok(completion)
    }

    async fn subscribe(&self, uri: &str) -> Result<Updates, Error> {
        Ok(self.subscribe.as_ref().map_or_else(|| futures::stream::pending().boxed(), |subscribe| subscribe(uri)))
    }
}

impl std::fmt::Debug for BuiltSkill {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("BuiltSkill").field("name", &self.name).finish_non_exhaustive()
    }
}
