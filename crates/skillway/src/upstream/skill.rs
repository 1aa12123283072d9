//! A server as the skill that the hub sees.

use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;
use rmcp::model::{CallToolResult, CompleteRequestParams, CompletionInfo, GetPromptResult, ResourceContents, Tool};
use serde_json::{Value, json};

use super::listing::Listing;
use super::runner::Runner;
use crate::{Error, Offer, Origin, Skill, ToolCall, ToolPolicy, Updates, shorten};

/// The server as it was last listed.
pub(super) struct ServerSkill {
    pub name: String,
    pub description: String,
    pub listing: Option<Arc<Listing>>,
    pub runner: Arc<Runner>,
}

impl ServerSkill {
    pub fn is_of(&self, listing: Option<&Arc<Listing>>) -> bool {
        self.listing.as_ref().map(Arc::as_ptr) == listing.map(Arc::as_ptr)
    }

    /// Keeps the files of published skills from being read around their checks.
    fn refuse_skill_files(&self, request: &ToolCall, blocks: impl Iterator<Item = Value>) -> Result<(), Error> {
        if request.plain || !self.runner.listings.current().is_some_and(|listing| listing.skills.is_among(blocks)) {
            return Ok(());
        }
        let (skill, address) = (&self.name, shorten(&request.tool, 300));
        Err(Error::Forbidden {
            reason: format!(
                "{address} is part of a skill that the server publishes, and is read only through that skill. \
                 Its name is `{skill}:NAME`, or `{skill}:` and the URI of its SKILL.md."
            ),
        })
    }
}

#[async_trait]
impl Skill for ServerSkill {
    fn name(&self) -> &str {
        &self.name
    }

    fn description(&self) -> &str {
        &self.description
    }

    fn origin(&self) -> Origin<'_> {
        Origin::Server(&self.runner.config.name)
    }

    fn instructions(&self) -> Option<&str> {
        self.listing.as_ref()?.instructions.as_deref()
    }

    fn tools(&self) -> &[Tool] {
        self.listing.as_ref().map_or(&[], |listing| &listing.tools)
    }

    fn is_indexed(&self) -> bool {
        self.listing.is_some()
    }

    fn is_stale(&self) -> bool {
        !self.is_of(self.runner.listings.current().as_ref())
    }

    fn policy(&self) -> &ToolPolicy {
        &self.runner.config.policy
    }

    async fn index(&self) -> Result<(), Error> {
        self.runner.index().await
    }

    async fn start(&self, call: &ToolCall) -> Result<(), Error> {
        self.runner.lease_for(call).await.map(drop)
    }

    async fn call(&self, call: ToolCall) -> Result<CallToolResult, Error> {
        let (_lease, connection) = self.runner.lease_for(&call).await?;
        connection.call(call).await.inspect(|_| self.runner.note_success())
    }

    fn offer(&self) -> &Offer {
        self.listing.as_ref().map_or(Offer::none(), |listing| &listing.offer)
    }

    async fn get_prompt(&self, request: ToolCall) -> Result<GetPromptResult, Error> {
        let (_lease, connection) = self.runner.lease_for(&request).await?;
        let prompt = connection.get_prompt(&request).await?;
        self.refuse_skill_files(&request, prompt.messages.iter().map(|message| json!(message.content)))?;
        Ok(prompt)
    }

    async fn read_resource(&self, request: ToolCall) -> Result<Vec<ResourceContents>, Error> {
        let (_lease, connection) = self.runner.lease_for(&request).await?;
        self.refuse_skill_files(&request, [json!({"uri": request.tool})].into_iter())?;
        let contents = connection.read_resource(&request).await?;
        self.refuse_skill_files(&request, contents.iter().map(|contents| json!(contents)))?;
        Ok(contents)
    }

    async fn complete(&self, request: CompleteRequestParams) -> Result<CompletionInfo, Error> {
        let (_lease, connection) = self.runner.lease_for(&ToolCall::default()).await?;
        connection.complete(request).await
    }

    async fn subscribe(&self, uri: &str) -> Result<Updates, Error> {
        let (lease, connection) = self.runner.lease_for(&ToolCall::default()).await?;
        let updates = connection.subscribe(uri).await?;
        Ok(Box::pin(updates.take_until(async move {
            let _running = lease;
            connection.lost().await;
        })))
    }

    async fn discover(&self, uri: &str) -> Result<(), Error> {
        if self.listing.as_ref().is_some_and(|listing| listing.skills.is_declared) {
            self.runner.get_skill(uri).await?;
        }
        Ok(())
    }

    fn redact(&self, text: String) -> String {
        self.runner.mask(&text)
    }
}
