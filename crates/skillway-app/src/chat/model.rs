//! One request to an OpenAI-compatible endpoint, with its retries and its failures in plain words.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use backon::{ExponentialBuilder, Retryable};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, RequestBuilder, Response, redirect};
use serde_json::{Value, json};
use skillway::internal::Network;
use skillway::internal::{retry_after, shorten};
use skillway::limits::MAX_MESSAGE_BYTES;
use skillway_config::document::items_of;
use skillway_config::{Unreachable, Usage};

use super::endpoint::Endpoint;
use super::stream::{Reader, Reply, complaint};
use super::{Event, Screen};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
/// Three retries, each after twice as long a pause.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_times(3);
/// A longer `Retry-After` is not waited for.
const MAX_PAUSE: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// A local model may think for long before its first word.
const SILENCE: Duration = Duration::from_secs(10 * 60);
/// How servers say that a prompt is too long.
const FULL: [&str; 7] = [
    "context length",
    "context_length",
    "context size",
    "context window",
    "too many tokens",
    "prompt is too long",
    "maximum number of tokens",
];

pub struct Model {
    client: Client,
    pub endpoint: Endpoint,
    pub name: String,
    /// Whether to ask for token counts with `stream_options`. It turns false if the server refuses that option.
    asks_for_usage: Cell<bool>,
    /// It turns true if the server says that this model takes tools only through the Responses API.
    uses_responses_api: Cell<bool>,
}

/// The prompt does not fit the model's context. It holds what the server said.
#[derive(Debug, thiserror::Error)]
#[error(
    "this turn is too long for the model's context, even without earlier turns ({0}); ask for less, /deactivate a skill, or lower --tool-budget"
)]
pub struct ContextFull(String);

/// Why one request failed.
enum Setback {
    /// It is tried again, after `pause` if the server asks for one.
    Busy {
        error: anyhow::Error,
        status: u16,
        pause: Option<Duration>,
    },
    /// Only a first attempt is repeated for this.
    HungUp(anyhow::Error),
    Lasting(anyhow::Error),
}

/// The beginning of a body, which is enough of an error or a list.
async fn opening(mut response: Response) -> String {
    let mut bytes = Vec::new();
    while bytes.len() < 1 << 20
        && let Ok(Some(chunk)) = response.chunk().await
    {
        bytes.extend(chunk);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

impl Model {
    /// Where no model is named, it is the only one that the server has.
    pub async fn connect(endpoint: Endpoint) -> Result<Self> {
        // A redirect would take the conversation to an endpoint that nobody named.
        let client = Network::of_this_process()
            .client_for(&endpoint.base)
            .map_err(Usage)?
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(SILENCE);
        let name = endpoint.model.clone().unwrap_or_default();
        let mut model = Self {
            client: client.build()?,
            uses_responses_api: endpoint.names_responses_api.into(),
            endpoint,
            name,
            asks_for_usage: true.into(),
        };
        if model.name.is_empty() {
            let response = model.send(model.client.get(model.endpoint.url("models")).timeout(CONNECT_TIMEOUT)).await;
            let response = response.map_err(|error| model.lost(error))?;
            let listed: Value = serde_json::from_str(&opening(response).await).unwrap_or_default();
            let ids: Vec<&str> = items_of(&listed["data"]).filter_map(|model| model["id"].as_str()).collect();
            if ids.len() > 1 {
                bail!(Usage(format!("choose a model with --model: {}", shorten(&ids.join(", "), 500))));
            }
            model.name = ids.first().unwrap_or(&"default").to_string();
        }
        Ok(model)
    }

    async fn send(&self, request: RequestBuilder) -> reqwest::Result<Response> {
        let request = self.endpoint.key.iter().fold(request, |request, (_, key)| request.bearer_auth(key));
        request.send().await
    }

    fn lost(&self, error: reqwest::Error) -> anyhow::Error {
        let at = self.endpoint.shown();
        let is_connect = error.is_connect();
        let cause = anyhow::Error::new(error.without_url()).root_cause().to_string();
        anyhow!(Unreachable(match is_connect {
            true => format!("{at} cannot be reached ({cause}); is the server running, and is the address right?"),
            false => format!("the connection to {at} failed ({cause}); try again"),
        }))
    }

    /// What the server `said` with `status`, which is 200 for an error in mid-stream.
    fn refusal(&self, status: u16, said: &str) -> anyhow::Error {
        let said = self.endpoint.key.iter().fold(said.to_owned(), |said, (_, key)| said.replace(key, "[secret]"));
        // A rate limit (429) may also say "too many tokens", and does not mean that the context is full.
        let is_full = status == 413 || (status != 429 && FULL.iter().any(|words| said.to_lowercase().contains(words)));
        let said = shorten(&said, 500);
        let advice = match (status, &self.endpoint.key) {
            _ if is_full => return ContextFull(said).into(),
            (401 | 403, Some((name, _))) => format!("check the key in {name}"),
            (401 | 403, None) if self.endpoint.is_from_file => {
                "Skillway sends no key to an address that comes from a .env file; give the address with --base-url"
                    .to_owned()
            }
            (401 | 403, None) => "it needs a key; set SKILLWAY_API_KEY".to_owned(),
            (300..400 | 404 | 405, _) => {
                format!("check the model's name `{}`, and the address, which usually ends in /v1", self.name)
            }
            (400 | 422, _) => "check that the model exists, and can use tools".to_owned(),
            (402, _) => "check the account's credit".to_owned(),
            _ => "try again later".to_owned(),
        };
        let what =
            if status == 200 { "failed while it answered".to_owned() } else { format!("answers with HTTP {status}") };
        Unreachable(format!("{} {what}: {}; {advice}", self.endpoint.shown(), said.trim_end_matches('.'))).into()
    }

    /// Sends the request once.
    async fn post(&self, messages: &[Value], tools: &[Value]) -> Result<Response, Setback> {
        let mut body = json!({"model": self.name, "messages": messages, "stream": true});
        if !tools.is_empty() {
            body["tools"] = tools.into();
        }
        let asks_for_usage = self.asks_for_usage.get();
        if asks_for_usage {
            body["stream_options"] = json!({"include_usage": true});
        }
        let uses_responses_api = self.uses_responses_api.get();
        let (path, body) = if uses_responses_api {
            ("responses", super::responses::request_body(&self.name, messages, tools))
        } else {
            ("chat/completions", body)
        };
        let request = self.client.post(self.endpoint.url(path)).header(CONTENT_TYPE, "application/json");
        let response = match self.send(request.body(body.to_string())).await {
            Ok(response) if response.status().is_success() => return Ok(response),
            Ok(response) => response,
            // A proxy may close a connection that has lain idle just as it is used again.
            Err(error) if !error.is_connect() && !error.is_timeout() => return Err(Setback::HungUp(self.lost(error))),
            Err(error) => return Err(Setback::Lasting(self.lost(error))),
        };
        let status = response.status().as_u16();
        let pause = retry_after(response.headers());
        let text = opening(response).await;
        let said = serde_json::from_str(&text).ok().and_then(|answer| complaint(&answer)).unwrap_or(text);
        if asks_for_usage && said.contains("stream_options") {
            self.asks_for_usage.set(false);
            return Box::pin(self.post(messages, tools)).await;
        }
        if !uses_responses_api
            && status < 500
            && ["v1/responses", "responses api", "reasoning_effort"]
                .iter()
                .any(|words| said.to_lowercase().contains(words))
        {
            self.uses_responses_api.set(true);
            return Box::pin(self.post(messages, tools)).await;
        }
        let error = self.refusal(status, &said);
        Err(if error.is::<Unreachable>() && matches!(status, 408 | 429 | 500..) {
            Setback::Busy { error, status, pause }
        } else {
            Setback::Lasting(error)
        })
    }

    pub async fn ask(&self, messages: &[Value], tools: &[Value], screen: &mut impl Screen) -> Result<Reply> {
        let pause = |setback: &Setback, planned: Option<Duration>| match setback {
            Setback::Busy { pause, .. } => {
                planned.map(|planned| pause.unwrap_or(planned)).filter(|pause| *pause <= MAX_PAUSE)
            }
            Setback::HungUp(_) => (planned == Some(FIRST_PAUSE)).then_some(Duration::ZERO),
            Setback::Lasting(_) => None,
        };
        let tell = |setback: &Setback, pause: Duration| {
            let fault = match setback {
                Setback::Busy { status, .. } => format!("answers with HTTP {status}"),
                _ => "hung up before it answered".to_owned(),
            };
            _ = screen.show(Event::Note(&format!("The endpoint {fault}; trying again in {} s.", pause.as_secs())));
        };
        let posted = (|| self.post(messages, tools)).retry(BACKOFF).adjust(pause).notify(tell).await;
        let mut response =
            posted.map_err(|(Setback::Busy { error, .. } | Setback::HungUp(error) | Setback::Lasting(error))| error)?;

        let mut reader = Reader::default();
        let mut size = 0;
        while !reader.is_done
            && let Some(chunk) = response.chunk().await.map_err(|error| self.lost(error))?
        {
            size += chunk.len();
            if size > MAX_MESSAGE_BYTES {
                return Err(
                    self.refusal(200, &format!("its answer is longer than the limit of {MAX_MESSAGE_BYTES} bytes"))
                );
            }
            screen.show(Event::Text(reader.feed(&chunk).map_err(|said| self.refusal(200, &said))?))?;
        }
        let (reply, rest) = reader.finish().map_err(|said| self.refusal(200, &said))?;
        screen.show(Event::Text(&rest))?;
        Ok(reply)
    }
}
