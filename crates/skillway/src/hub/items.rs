//! Routing requests for a skill's prompts and resources.

use futures::future::BoxFuture;
use percent_encoding::percent_decode_str;
use rmcp::model::{CompleteRequestParams, CompletionInfo, ContentBlock, GetPromptResult, JsonObject, ResourceContents};

use super::deadline::Deadline;
use super::state::{catching_panics, init};
use crate::skill::items::PROMPT_SCHEME;
use crate::{Error, Hub, ItemProvider, ItemRequest, Updates, shorten};

impl Hub {
    /// The prompt of `skill` that `request` names, filled with its arguments.
    pub async fn get_prompt(&self, skill: &str, request: ItemRequest) -> Result<GetPromptResult, Error> {
        self.ask(skill, request, |items, request| items.get_prompt(request)).await
    }

    /// The resource of `skill` at the address of `request`.
    pub async fn read_resource(&self, skill: &str, request: ItemRequest) -> Result<Vec<ResourceContents>, Error> {
        self.ask(skill, request, |items, request| items.read_resource(request)).await
    }

    /// Values for an argument of one of the prompts or templates of `skill`.
    pub async fn complete(&self, skill: &str, params: CompleteRequestParams) -> Result<CompletionInfo, Error> {
        let request = ItemRequest::new(&params.argument.name, JsonObject::new());
        self.ask(skill, request, |items, _| items.complete(params)).await
    }

    /// Follows a resource of `skill`. Its server keeps running until the stream is dropped,
    /// and the stream ends if the server does.
    pub async fn subscribe(&self, skill: &str, uri: &str) -> Result<Updates, Error> {
        let request = ItemRequest::new(uri, JsonObject::new());
        self.ask(skill, request, |items, request| Box::pin(async move { items.subscribe(&request.address).await }))
            .await
    }

    /// The resource or the prompt at `address`, as blocks.
    pub(super) async fn fetch(&self, skill: &str, address: &str) -> Result<Vec<ContentBlock>, Error> {
        let Some(prompt) = address.strip_prefix(PROMPT_SCHEME) else {
            let contents = self.read_resource(skill, ItemRequest::new(address, JsonObject::new())).await?;
            return Ok(contents.into_iter().map(ContentBlock::resource).collect());
        };
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let (name, query) = prompt.split_once('?').unwrap_or((prompt, ""));
        let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        let arguments = pairs.map(|(name, value)| (decode(name), decode(value).into())).collect();
        let prompt = self.get_prompt(skill, ItemRequest::new(decode(name), arguments)).await?;
        Ok(prompt.messages.into_iter().map(|message| message.content).collect())
    }

    /// Starts the server of `skill` if need be, and runs `work` on its items within the time limit of a call.
    async fn ask<T>(
        &self,
        skill: &str,
        mut request: ItemRequest,
        work: impl FnOnce(&dyn ItemProvider, ItemRequest) -> BoxFuture<'_, Result<T, Error>>,
    ) -> Result<T, Error> {
        let (entry, _held) = self.hold(skill).await?;
        let provider = entry.provider();
        let subject = shorten(&request.address, 200);
        let Some(items) = provider.skill.items() else {
            return Err(Error::UnknownFile {
                skill: entry.provider_name().to_owned(),
                path: subject,
                suggestion: None,
            });
        };
        catching_panics(skill, async {
            init(provider).await?;
            provider.skill.backing().start(&request.requester).await?;
            let deadline = Deadline::new(&entry, &mut request.requester);
            deadline.run(subject, work(items, request)).await
        })
        .await
    }
}
