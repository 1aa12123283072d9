//! A running server's prompts, resources, completions and subscriptions.

#![expect(deprecated, reason = "legacy servers have only `resources/subscribe`")]

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use rmcp::model::{
    ClientRequest, CompleteRequest, CompleteRequestParams, CompletionInfo, GetPromptRequest, GetPromptRequestParams,
    GetPromptResult, PromptMessage, ReadResourceRequest, ReadResourceRequestParams, ResourceContents, Role,
    ServerNotification, SubscribeRequest, SubscribeRequestParams, SubscriptionFilter, UnsubscribeRequest,
    UnsubscribeRequestParams,
};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::broadcast::error::RecvError;
use tokio::time::timeout;

use super::connection::Connection;
use super::tool_result;
use crate::sys::blocking::lock;
use crate::{Error, ItemRequest, Updates, shorten};

/// How long a new session has to take the subscriptions of the last.
const RESUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(30);

/// One of our subscribers to a legacy server's resource. The last one to go unsubscribes.
struct Follower(Arc<Connection>, String);

impl Drop for Follower {
    fn drop(&mut self) {
        let connection = self.0.clone();
        let uri = std::mem::take(&mut self.1);
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let mut followed = lock(&self.0.relay.followed);
        followed.iter().position(|other| *other == uri).map(|at| followed.swap_remove(at));
        if !followed.contains(&uri) {
            let request = UnsubscribeRequest::new(UnsubscribeRequestParams::new(uri));
            runtime.spawn(async move { connection.request(ClientRequest::UnsubscribeRequest(request)).await });
        }
    }
}

fn items(result: &mut Value, key: &str) -> Vec<Value> {
    result.get_mut(key).and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default()
}

impl Connection {
    pub async fn get_prompt(&self, asked: &ItemRequest) -> Result<GetPromptResult, Error> {
        let request = |(input_responses, request_state)| {
            let mut params = GetPromptRequestParams::new(&asked.address).with_arguments(asked.arguments.clone());
            params.input_responses = input_responses;
            params.request_state = request_state;
            ClientRequest::GetPromptRequest(GetPromptRequest::new(params))
        };
        let mut result = self.converse(&asked.address, &asked.requester, request).await?;
        let messages = items(&mut result, "messages").into_iter().map(|message| {
            let role = if message["role"] == "assistant" { Role::Assistant } else { Role::User };
            PromptMessage::new(role, tool_result::block(message["content"].clone()))
        });
        let mut prompt = GetPromptResult::new(messages.collect());
        prompt.description = result["description"].as_str().map(str::to_owned);
        Ok(prompt)
    }

    pub(crate) async fn read_raw(&self, asked: &ItemRequest) -> Result<Value, Error> {
        let request = |(input_responses, request_state)| {
            let mut params = ReadResourceRequestParams::new(&asked.address);
            params.input_responses = input_responses;
            params.request_state = request_state;
            ClientRequest::ReadResourceRequest(ReadResourceRequest::new(params))
        };
        self.converse(&asked.address, &asked.requester, request).await
    }

    pub async fn read_resource(&self, asked: &ItemRequest) -> Result<Vec<ResourceContents>, Error> {
        let contents = items(&mut self.read_raw(asked).await?, "contents").into_iter().map(|mut raw| {
            tool_result::mend_base64(&mut raw, "blob");
            let as_text = |_| raw["text"].as_str().map_or_else(|| raw.to_string(), str::to_owned);
            ResourceContents::deserialize(&raw)
                .unwrap_or_else(|error| ResourceContents::text(as_text(error), &asked.address))
        });
        Ok(contents.collect())
    }

    /// A server that offers no completions has none.
    pub async fn complete(&self, mut params: CompleteRequestParams) -> Result<CompletionInfo, Error> {
        if self.info()?.capabilities.completions.is_none() {
            return Ok(CompletionInfo::default());
        }
        params.meta = None;
        let result = self.request(ClientRequest::CompleteRequest(CompleteRequest::new(params))).await?;
        Ok(CompletionInfo::deserialize(&result["completion"]).unwrap_or_default())
    }

    /// A server that offers no subscriptions never tells of a change.
    pub async fn subscribe(self: &Arc<Self>, uri: &str) -> Result<Updates, Error> {
        let info = self.info()?;
        if info.capabilities.resources.as_ref().is_none_or(|resources| resources.subscribe != Some(true)) {
            return Ok(futures::stream::pending().boxed());
        } else if !info.protocol_version.has_initialize() {
            let mut filter = SubscriptionFilter::new();
            filter.resource_subscriptions = Some(vec![uri.to_owned()]);
            let subscription =
                self.peer.listen(filter).await.map_err(|error| Error::failed(shorten(uri, 200), error))?;
            let updates = futures::stream::unfold(subscription, async |mut subscription| {
                loop {
                    if let ServerNotification::ResourceUpdatedNotification(notice) =
                        subscription.next().await.ok()??
                    {
                        return Some((notice.params.uri, subscription));
                    }
                }
            });
            return Ok(updates.boxed());
        }
        lock(&self.relay.followed).push(uri.to_owned());
        let following = (self.relay.updates.subscribe(), Follower(self.clone(), uri.to_owned()));
        self.follow(uri).await?;
        let updates = futures::stream::unfold(following, async |(mut updates, follower)| {
            loop {
                match updates.recv().await {
                    // A server may name a part of the resource.
                    Ok(changed) if is_within(&changed, &follower.1) => return Some((changed, (updates, follower))),
                    Ok(_) => {}
                    Err(RecvError::Lagged(_)) => return Some((follower.1.clone(), (updates, follower))),
                    Err(RecvError::Closed) => return None,
                }
            }
        });
        Ok(updates.boxed())
    }

    async fn follow(&self, uri: &str) -> Result<Value, Error> {
        self.request(ClientRequest::SubscribeRequest(SubscribeRequest::new(SubscribeRequestParams::new(uri)))).await
    }

    /// Makes the subscriptions of a lost session again. Each counts as a change, since one may have been missed.
    pub(crate) async fn follow_again(&self) {
        let followed: BTreeSet<String> = lock(&self.relay.followed).iter().cloned().collect();
        let again = followed.into_iter().map(async |uri| {
            if !timeout(RESUBSCRIBE_TIMEOUT, self.follow(&uri)).await.is_ok_and(|answer| answer.is_ok()) {
                tracing::warn!("the subscription to {} cannot be made again", shorten(&uri, 200));
            }
            _ = self.relay.updates.send(uri);
        });
        futures::future::join_all(again).await;
    }
}

fn is_within(changed: &str, followed: &str) -> bool {
    changed
        .strip_prefix(followed.trim_end_matches('/'))
        .is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '#', '?']))
}
