//! The limits on requests: how many at once, how often, how large and how slow. A refusal runs nothing.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use serde_json::json;
use skillway::Grant;
use skillway::internal::{lock, shorten};
use skillway_config::document::Object;
use skillway_config::http::Http;

use super::Gateway;
use crate::report::EVENT_TARGET;

/// Bytes of all the bodies that are in hand. Parsing one takes several times its size.
const MAX_BODIES_BYTES: usize = 128 * 1024 * 1024;
/// Bytes of a body that are always taken, so that a few large ones cannot shut out everybody else.
const SMALL_BODY_BYTES: usize = 64 * 1024;
/// Seconds of their rate that a caller may use at once.
const BURST_SECONDS: NonZeroU32 = NonZeroU32::new(2).expect("it is not zero");
/// Extra requests that a caller at their limit may still send, only to cancel a call or answer its question.
const SPARE_PLACES: usize = 4;
/// Callers who are remembered before the idle ones are forgotten.
const TIDY_AT: usize = 1024;

#[derive(Default)]
pub(super) struct Admission {
    pub in_flight: AtomicUsize,
    body_bytes: AtomicUsize,
    callers: Mutex<HashMap<String, Account>>,
}

struct Account {
    in_flight: usize,
    /// Open event streams. Each holds a connection until it ends.
    streams: usize,
    /// With the rate that it was made for, since the config may change.
    limiter: Option<(NonZeroU32, DefaultDirectRateLimiter)>,
    last_request: Instant,
}

/// A request's share of the limits, until it is dropped.
struct Ticket {
    gateway: Arc<Gateway>,
    caller: Option<String>,
    body_bytes: usize,
    /// Whether it is one of the spare places.
    is_spare: bool,
}

/// A status, a word for the metrics, and what the client is told.
type Refusal = (StatusCode, &'static str, String);

/// Whether its answer may be a stream that never ends by itself. Those count as sessions.
pub(super) fn is_stream(request: &Request) -> bool {
    request.method() == Method::GET
        || request.headers().get("mcp-method").is_some_and(|method| method == "subscriptions/listen")
}

fn too_many(limits: &Http) -> Refusal {
    let said = format!("You have {} requests in flight, which is the limit", limits.max_requests_per_caller);
    (StatusCode::TOO_MANY_REQUESTS, "caller_requests", said)
}

/// Whether `body` is a notification or an answer, which starts no work.
fn is_no_request(body: &[u8]) -> bool {
    let lacks = |message: Object| !["id", "method"].iter().all(|key| message.contains_key(*key));
    body.len() <= SMALL_BODY_BYTES && serde_json::from_slice(body).is_ok_and(lacks)
}

impl Admission {
    fn adjust(&self, caller: Option<&str>, change: impl FnOnce(&mut Account)) {
        caller.and_then(|caller| lock(&self.callers).get_mut(caller).map(change));
    }

    /// Returns whether the place is a spare one.
    fn charge(&self, caller: &str, is_stream: bool, limits: &Http) -> Result<bool, Refusal> {
        let mut callers = lock(&self.callers);
        // The limiter counts in nanoseconds.
        let rate = NonZeroU32::new(limits.requests_per_second.min(1_000_000_000) as u32).unwrap_or(NonZeroU32::MIN);
        if callers.len() >= TIDY_AT && !callers.contains_key(caller) {
            callers.retain(|_, account| {
                account.in_flight + account.streams > 0
                    || account.last_request.elapsed().as_secs() < BURST_SECONDS.get().into()
            });
        }
        let account = callers.entry(caller.to_owned()).or_insert(Account {
            in_flight: 0,
            streams: 0,
            limiter: None,
            last_request: Instant::now(),
        });
        account.last_request = Instant::now();
        account.limiter.take_if(|(made_for, _)| *made_for != rate);
        let quota = Quota::per_second(rate).allow_burst(rate.saturating_mul(BURST_SECONDS));
        let (_, limiter) = account.limiter.get_or_insert_with(|| (rate, RateLimiter::direct(quota)));
        if limiter.check().is_err() {
            return Err((
                StatusCode::TOO_MANY_REQUESTS,
                "rate",
                format!("You are over the limit of {rate} requests a second"),
            ));
        } else if account.in_flight >= limits.max_requests_per_caller.saturating_add(SPARE_PLACES) {
            return Err(too_many(limits));
        } else if is_stream && account.streams >= limits.reach.max_sessions[1] {
            return Err((
                StatusCode::TOO_MANY_REQUESTS,
                "caller_streams",
                format!("You have {} streams open, which is the limit", account.streams),
            ));
        }
        account.in_flight += 1;
        Ok(account.in_flight > limits.max_requests_per_caller)
    }
}

impl Ticket {
    fn take(gateway: &Arc<Gateway>, request: &Request, limits: &Http) -> Result<Self, Refusal> {
        // Without tokens an address stands for its caller, and this machine's own programs are not limited.
        let stranger = || {
            request
                .extensions()
                .get::<SocketAddr>()
                .map(SocketAddr::ip)
                .filter(|ip| !ip.is_loopback())
                .map(|ip| ip.to_string())
        };
        let caller = request.extensions().get::<Grant>().map(|grant| grant.caller().to_owned()).or_else(stranger);
        let is_spare =
            caller.as_ref().map_or(Ok(false), |caller| gateway.admission.charge(caller, is_stream(request), limits))?;
        let others = gateway.admission.in_flight.fetch_add(1, Ordering::Relaxed);
        let ticket = Self { gateway: gateway.clone(), caller, body_bytes: 0, is_spare };
        if others >= limits.max_requests {
            return Err((
                StatusCode::SERVICE_UNAVAILABLE,
                "requests",
                format!("The server has {} requests in flight, which is the limit", limits.max_requests),
            ));
        }
        Ok(ticket)
    }

    async fn read(&mut self, body: Body, limits: &Http) -> Result<Vec<u8>, Refusal> {
        let too_large = |size: u64| {
            let said = format!("The body has {size} bytes or more, and the limit is {}", limits.max_body_bytes);
            Some((StatusCode::PAYLOAD_TOO_LARGE, "body_size", said))
                .filter(|_| size > limits.max_body_bytes as u64)
                .map_or(Ok(()), Err)
        };
        too_large(body.size_hint().lower())?;
        let mut chunks = body.into_data_stream();
        let mut bytes = Vec::new();
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| (StatusCode::BAD_REQUEST, "body_broken", "The body broke off".to_owned()))?;
            self.body_bytes += chunk.len();
            let in_hand = self.gateway.admission.body_bytes.fetch_add(chunk.len(), Ordering::Relaxed) + chunk.len();
            too_large(self.body_bytes as u64)?;
            if in_hand > MAX_BODIES_BYTES && self.body_bytes > SMALL_BODY_BYTES {
                return Err((
                    StatusCode::SERVICE_UNAVAILABLE,
                    "bodies",
                    format!("The server holds its limit of {MAX_BODIES_BYTES} bytes of requests"),
                ));
            }
            bytes.extend(chunk);
        }
        if self.is_spare && !is_no_request(&bytes) { Err(too_many(limits)) } else { Ok(bytes) }
    }
}

/// A caller's open stream.
struct Stream(Arc<Gateway>, Option<String>);

impl Stream {
    fn of(ticket: &Ticket) -> Self {
        ticket.gateway.admission.adjust(ticket.caller.as_deref(), |account| account.streams += 1);
        Self(ticket.gateway.clone(), ticket.caller.clone())
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.0.admission.adjust(self.1.as_deref(), |account| account.streams -= 1);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let admission = &self.gateway.admission;
        admission.in_flight.fetch_sub(1, Ordering::Relaxed);
        admission.body_bytes.fetch_sub(self.body_bytes, Ordering::Relaxed);
        admission.adjust(self.caller.as_deref(), |account| account.in_flight -= 1);
    }
}

pub(super) async fn admit(State(gateway): State<Arc<Gateway>>, mut request: Request, next: Next) -> Response {
    let config = gateway.live.loaded().config;
    let limits = &config.http;
    let body = std::mem::take(request.body_mut());
    let admitted = match Ticket::take(&gateway, &request, limits) {
        Ok(mut ticket) => {
            let late = |_| {
                (
                    StatusCode::REQUEST_TIMEOUT,
                    "body_slow",
                    format!("The body did not come within {:?}", limits.read_timeout),
                )
            };
            let bytes = tokio::time::timeout(limits.read_timeout, ticket.read(body, limits)).await;
            bytes.map_err(late).flatten().map(|bytes| (ticket, bytes))
        }
        Err(refusal) => Err(refusal),
    };
    let (ticket, bytes) = match admitted {
        Ok(admitted) => admitted,
        Err((status, reason, said)) => {
            return gateway.refuse(&request, status, reason, &format!("{said}; nothing was run."));
        }
    };
    let is_stream = is_stream(&request);
    let response = next.run(request.map(|_| bytes.into())).await;
    if response.body().size_hint().exact().is_some() {
        return response;
    }
    // A call that answers in events is in flight until the last.
    let held = if is_stream { (Some(Stream::of(&ticket)), None) } else { (None, Some(ticket)) };
    response.map(|body| Body::from_stream(body.into_data_stream().inspect(move |_| _ = &held)))
}

impl Gateway {
    /// Counts and logs a refusal.
    pub(super) fn refuse(&self, request: &Request, status: StatusCode, reason: &str, message: &str) -> Response {
        self.metrics.refused(reason);
        let caller = request.extensions().get::<Grant>().map(Grant::caller);
        let peer = request.extensions().get::<SocketAddr>();
        let path = shorten(request.uri().path(), 200);
        tracing::info!(target: EVENT_TARGET, "{}", json!({"event": "refused", "status": status.as_u16(), "reason": reason, "message": message, "path": path, "caller": caller, "peer": peer}));
        let is_passing = matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE);
        (status, is_passing.then_some([(header::RETRY_AFTER, "1")]), format!("{message}\n")).into_response()
    }
}
