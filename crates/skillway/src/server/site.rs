//! An endpoint for each route and caller, made at its first request.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use tokio_util::sync::CancellationToken;

use super::discovery::Index;
use super::handler::Handler;
use super::served_hub::ServedHub;
use super::sessions::Sessions;
use super::{Server, sse};
use crate::limits::{MAX_ENDPOINTS, MAX_MESSAGE_BYTES};
use crate::policy::grant::Allowance;
use crate::sys::blocking::lock;
use crate::{Grant, Hub, Surface, Workspace};

/// How long a caller's endpoint, with its long results, lasts without a request or a session.
const ENDPOINT_IDLE: Duration = Duration::from_secs(60 * 60);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Place {
    Whole,
    Workspace(String),
    /// One server or registered skill by itself, as it is.
    Server(String),
}

/// Why a request has no endpoint.
pub(super) enum Absent {
    Unknown,
    Full,
}

/// A place narrowed by one set of allowances. All callers who have that set share it.
pub(super) struct Scope {
    pub hub: Hub,
    pub index: Index,
}

/// Each has sessions and results of its own, so none can be carried to another caller or workspace.
pub(super) struct Endpoint {
    pub scope: Arc<Scope>,
    pub served: Arc<ServedHub>,
    pub streamable: StreamableHttpService<Handler, Sessions>,
    pub legacy: sse::Sessions,
    used: Mutex<Instant>,
}

type EndpointKey = (Place, Option<Grant>);
type ScopeKey = (Place, Option<Vec<Allowance>>);

pub(super) struct Site {
    pub server: Server,
    closing: CancellationToken,
    scopes: Mutex<HashMap<ScopeKey, Weak<Scope>>>,
    endpoints: Mutex<HashMap<EndpointKey, Arc<Endpoint>>>,
}

impl Site {
    pub fn new(server: Server, closing: CancellationToken) -> Self {
        Self { server, closing, scopes: Mutex::default(), endpoints: Mutex::default() }
    }

    pub async fn endpoint(&self, place: Place, grant: Option<&Grant>) -> Result<Arc<Endpoint>, Absent> {
        let place = match place {
            Place::Workspace(name)
                if !self.server.hub.has_workspace(&name) || grant.is_some_and(|grant| !grant.allows(&name)) =>
            {
                return Err(Absent::Unknown);
            }
            Place::Server(name) => {
                let catalog = self.known(Place::Whole, grant)?.scope.hub.catalog().await;
                let mut servers =
                    catalog.entries().iter().filter(|entry| entry.server().is_some() || entry.registration().is_some());
                Place::Server(
                    servers
                        .find(|entry| entry.aliases().contains(&&*name))
                        .ok_or(Absent::Unknown)?
                        .provider_name()
                        .to_owned(),
                )
            }
            place => place,
        };
        self.known(place, grant)
    }

    fn known(&self, place: Place, grant: Option<&Grant>) -> Result<Arc<Endpoint>, Absent> {
        let key = (place, grant.cloned());
        let mut endpoints = lock(&self.endpoints);
        if let Some(endpoint) = endpoints.get(&key) {
            *lock(&endpoint.used) = Instant::now();
            return Ok(endpoint.clone());
        }
        endpoints.retain(|(_, grant), endpoint| {
            grant.is_none() || endpoint.served.has_sessions() || lock(&endpoint.used).elapsed() < ENDPOINT_IDLE
        });
        if endpoints.len() >= MAX_ENDPOINTS {
            return Err(Absent::Full);
        }
        let mut server = self.server.clone();
        server.settings.caller = grant.map(|grant| grant.caller().to_owned());
        server.settings.is_remote |= grant.is_some();
        if matches!(key.0, Place::Server(_)) {
            server.surface = Surface::Direct;
            server.instructions = None;
        }
        let endpoint = Endpoint::new(&server, self.scope(&key.0, grant).ok_or(Absent::Unknown)?, &self.closing);
        Ok(endpoints.entry(key).or_insert(endpoint).clone())
    }

    fn scope(&self, place: &Place, grant: Option<&Grant>) -> Option<Arc<Scope>> {
        // A remote caller without a token gets a grant for everything, because a grant also hides this machine's paths.
        let anyone = self.server.settings.is_remote.then(|| Grant::new("").everything(false));
        let allowances = grant.or(anyone.as_ref()).map(|grant| match place {
            Place::Workspace(name) => Vec::from_iter(grant.on(name)),
            Place::Whole | Place::Server(_) => grant.allowances.clone(),
        });
        let key = (place.clone(), allowances.clone());
        let mut scopes = lock(&self.scopes);
        scopes.retain(|_, scope| scope.strong_count() > 0);
        if let Some(scope) = scopes.get(&key).and_then(Weak::upgrade) {
            return Some(scope);
        }
        let whole = &self.server.hub;
        let hub = match (place, allowances) {
            (_, Some(allowances)) => whole.granted(allowances),
            (Place::Workspace(name), None) => whole.within_named(name)?,
            (_, None) => whole.clone(),
        };
        let hub = match place {
            Place::Server(name) => hub.within(Workspace { include: Some(vec![name.clone()]), ..Workspace::new(name) }),
            _ => hub,
        };
        let scope = Arc::new(Scope { hub, index: Index::default() });
        scopes.insert(key, Arc::downgrade(&scope));
        Some(scope)
    }
}

impl Endpoint {
    fn new(server: &Server, scope: Arc<Scope>, closing: &CancellationToken) -> Arc<Self> {
        // rmcp's own check of Host would cover only its route, and knows one loopback address.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_json_response(true)
            .with_max_request_body_bytes(MAX_MESSAGE_BYTES)
            .with_cancellation_token(closing.clone());
        let served = ServedHub::new(server, scope.hub.clone(), closing.clone());
        let shared = served.clone();
        let streamable =
            StreamableHttpService::new(move || Ok(Handler::new(shared.clone())), Arc::new(Sessions::new()), config);
        Arc::new(Self { scope, served, streamable, legacy: sse::Sessions::default(), used: Instant::now().into() })
    }
}
