//! The way to a skill's prompts and resources.

use std::sync::Arc;

use percent_encoding::percent_decode_str;
use rmcp::model::{CompleteRequestParams, CompletionInfo, ContentBlock, GetPromptResult, JsonObject, ResourceContents};

use super::deadline::within_deadline;
use super::state::{catching_panics, init};
use crate::skill::offer::PROMPT_SCHEME;
use crate::{Error, Hub, Skill, ToolCall, Updates, shorten};

impl Hub {
    /// The prompt of `skill` whose name is `request.tool`, filled with `request.arguments`.
    pub async fn get_prompt(&self, skill: &str, request: ToolCall) -> Result<GetPromptResult, Error> {
        self.ask(skill, request, |skill, request| async move { skill.get_prompt(request).await }).await
    }

    /// The resource of `skill` whose URI is `request.tool`.
    pub async fn read_resource(&self, skill: &str, request: ToolCall) -> Result<Vec<ResourceContents>, Error> {
        self.ask(skill, request, |skill, request| async move { skill.read_resource(request).await }).await
    }

    /// Values for an argument of one of the prompts or templates of `skill`.
    pub async fn complete(&self, skill: &str, request: CompleteRequestParams) -> Result<CompletionInfo, Error> {
        let call = ToolCall::new(&request.argument.name, JsonObject::new());
        self.ask(skill, call, |skill, _| async move { skill.complete(request).await }).await
    }

    /// Follows a resource of `skill`. Its server keeps running until the stream is dropped,
    /// and the stream ends if the server does.
    pub async fn subscribe(&self, skill: &str, uri: &str) -> Result<Updates, Error> {
        self.ask(skill, ToolCall::new(uri, JsonObject::new()), |skill, call| async move {
            skill.subscribe(&call.tool).await
        })
        .await
    }

    /// The resource or the prompt at `address`, as blocks.
    pub(super) async fn fetch(&self, skill: &str, address: &str) -> Result<Vec<ContentBlock>, Error> {
        let Some(prompt) = address.strip_prefix(PROMPT_SCHEME) else {
            let contents = self.read_resource(skill, ToolCall::new(address, JsonObject::new())).await?;
            return Ok(contents.into_iter().map(ContentBlock::resource).collect());
        };
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let (name, query) = prompt.split_once('?').unwrap_or((prompt, ""));
        let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        let arguments = pairs.map(|(name, value)| (decode(name), decode(value).into())).collect();
        let prompt = self.get_prompt(skill, ToolCall::new(decode(name), arguments)).await?;
        Ok(prompt.messages.into_iter().map(|message| message.content).collect())
    }

    async fn ask<T, F: Future<Output = Result<T, Error>>>(
        &self,
        skill: &str,
        request: ToolCall,
        work: impl FnOnce(Arc<dyn Skill>, ToolCall) -> F,
    ) -> Result<T, Error> {
        let (entry, _held) = self.hold(skill).await?;
        catching_panics(skill, async {
            let provider = entry.provider();
            init(provider).await?;
            provider.skill.start(&request).await?;
            let subject = shorten(&request.tool, 200);
            within_deadline(&entry, subject, request, |request| work(provider.skill.clone(), request)).await
        })
        .await
    }
}
