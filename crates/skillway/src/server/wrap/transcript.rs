//! What the client has said that a newly started server must hear, and what the client was told.

use serde_json::{Value, json};

use super::message::{Answer, ClientProfile, Message, id_key, notification};

/// Messages that are kept for repeating. A client that sends more gets the server started.
const MAX_MESSAGES: usize = 1000;
/// The key in a notification's `_meta` that names the `subscriptions/listen` request it belongs to.
pub(super) const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";

/// A request whose answer can be cached.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Topic {
    Discover,
    Initialize,
    Tools,
    Prompts,
    Resources,
    Templates,
    Skills,
}

impl Topic {
    fn of(method: &str) -> Option<Self> {
        Some(match method {
            "server/discover" => Self::Discover,
            "initialize" => Self::Initialize,
            "tools/list" => Self::Tools,
            "prompts/list" => Self::Prompts,
            "resources/list" => Self::Resources,
            "resources/templates/list" => Self::Templates,
            "skills/list" => Self::Skills,
            _ => return None,
        })
    }

    /// The capability under which MCP announces a change of this list.
    pub fn capability(self) -> Option<&'static str> {
        match self {
            Self::Tools => Some("tools"),
            Self::Prompts => Some("prompts"),
            Self::Resources | Self::Templates | Self::Skills => Some("resources"),
            Self::Discover | Self::Initialize => None,
        }
    }
}

/// Where the answer to one request is in the cache.
#[derive(Clone)]
pub(super) struct Lookup {
    pub topic: Topic,
    pub key: String,
}

impl Lookup {
    pub fn of(method: &str, params: &Value, client: &ClientProfile) -> Option<Self> {
        let topic = Topic::of(method)?;
        let others = params.as_object().into_iter().flatten().filter(|(name, value)| {
            !["_meta", "protocolVersion", "capabilities", "clientInfo"].contains(&name.as_str()) && !value.is_null()
        });
        let others: Value = others.map(|(name, value)| (name.clone(), value.clone())).collect();
        let mut key = json!([method, client.version, client.capabilities, others]);
        key.sort_all_objects();
        Some(Self { topic, key: key.to_string() })
    }

    /// Whether the server would give `answer` again. Most errors pass, but "no such method" lasts.
    pub fn is_worth_keeping(&self, answer: &Answer) -> bool {
        #[derive(serde::Deserialize, Default)]
        #[serde(rename_all = "camelCase")]
        struct Outline {
            code: Option<i64>,
            result_type: Option<String>,
        }
        let outline: Outline = serde_json::from_str(&answer.json).unwrap_or_default();
        match (self.topic, answer.is_error) {
            (_, false) => outline.result_type.is_none_or(|kind| kind == "complete"),
            // Older servers refuse `server/discover` with any code.
            (Topic::Discover, true) => true,
            (Topic::Initialize, true) => false,
            (_, true) => outline.code == Some(-32601),
        }
    }
}

/// One message of the client's.
pub(super) struct Said {
    pub line: String,
    pub kind: Kind,
}

pub(super) enum Kind {
    /// A handshake or a list, with the answer that the client has had.
    Cacheable { lookup: Lookup, told: Option<Answer> },
    /// An open `subscriptions/listen`, with the kinds of notification that it asks for.
    Listen { id: Value, filter: Value },
    /// `logging/setLevel`, or a notification. A later one of the same method replaces it.
    Setting { method: String },
}

#[derive(Default)]
pub(super) struct Transcript(Vec<Said>);

impl Transcript {
    pub fn messages(&self) -> &[Said] {
        &self.0
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= MAX_MESSAGES
    }

    pub fn add(&mut self, line: &str, kind: Kind) {
        let is_repeat = |said: &Said| match (&said.kind, &kind) {
            (Kind::Cacheable { lookup: old, .. }, Kind::Cacheable { lookup: new, .. }) => old.key == new.key,
            (Kind::Setting { method: old }, Kind::Setting { method: new }) => old == new,
            _ => false,
        };
        match self.0.iter().position(is_repeat) {
            Some(position) => self.0[position] = Said { line: line.to_owned(), kind },
            None if self.is_full() => {}
            None => self.0.push(Said { line: line.to_owned(), kind }),
        }
    }

    /// Forgets a request that the server does not answer, and so is not to be asked again.
    pub fn remove_request(&mut self, key: &str) {
        self.0.retain(|said| !matches!(&said.kind, Kind::Cacheable { lookup, .. } if lookup.key == key));
    }

    pub fn close_subscription(&mut self, key: &str) {
        self.0.retain(|said| !matches!(&said.kind, Kind::Listen { id, .. } if id_key(&id.to_string()) == key));
    }

    pub fn lookups(&self) -> impl Iterator<Item = &Lookup> {
        self.0.iter().filter_map(|said| match &said.kind {
            Kind::Cacheable { lookup, .. } => Some(lookup),
            _ => None,
        })
    }

    /// Records the latest answer to a request. Returns whether the client was told something else.
    pub fn update(&mut self, key: &str, answer: &Answer) -> bool {
        self.0.iter_mut().any(|said| match &mut said.kind {
            Kind::Cacheable { lookup, told } if lookup.key == key => {
                told.replace(answer.clone()).is_some_and(|told| told != *answer)
            }
            _ => false,
        })
    }

    /// The capabilities in the handshake that the client was given.
    pub fn server_capabilities(&self) -> Option<Value> {
        self.0.iter().rev().find_map(|said| match &said.kind {
            Kind::Cacheable { lookup, told: Some(told) } if lookup.topic.capability().is_none() => {
                told.decoded().get_mut("capabilities").map(Value::take)
            }
            _ => None,
        })
    }

    /// The line with which the server would accept `listen`: it leaves out what the server does not offer.
    pub fn acknowledgement(&self, listen: &Message) -> String {
        let mut accepted = listen.decoded_params()["notifications"].clone();
        if let (Some(filter), Some(capabilities)) = (accepted.as_object_mut(), self.server_capabilities()) {
            filter.retain(|kind, _| {
                kind.strip_suffix("ListChanged").is_some_and(|list| capabilities[list]["listChanged"] == true)
            });
        }
        let id: Value = super::message::decode(listen.id);
        let params = json!({"notifications": accepted, "_meta": {SUBSCRIPTION_ID: id}});
        notification("notifications/subscriptions/acknowledged", &params)
    }

    /// The lines that tell the client that the list under `capability` has changed. A modern client
    /// hears it on each subscription that asks for it.
    pub fn change_notices(&self, capability: &str, is_legacy: bool) -> Vec<String> {
        let method = format!("notifications/{capability}/list_changed");
        let subscriptions = self.0.iter().filter_map(|said| match &said.kind {
            Kind::Listen { id, filter } if filter[format!("{capability}ListChanged")] == true => {
                Some(json!({"_meta": {SUBSCRIPTION_ID: id}}))
            }
            _ => None,
        });
        subscriptions.chain(is_legacy.then(|| json!({}))).map(|params| notification(&method, &params)).collect()
    }
}

/// Whether the server that gave this handshake exists to send messages unasked, and so must run from the start.
/// That is a Claude Code channel, or a server that offers nothing which a client could ask for.
pub(super) fn is_pushing_server(handshake: &Answer) -> bool {
    let capabilities = &handshake.decoded()["capabilities"];
    let mut extras =
        ["experimental", "extensions"].into_iter().filter_map(|key| capabilities[key].as_object()).flatten();
    let offers_nothing = ["tools", "prompts", "resources"].iter().all(|key| capabilities.get(key).is_none());
    capabilities.is_object()
        && (offers_nothing || extras.any(|(name, _)| name.split('/').any(|part| part == "channel")))
}
