//! What `/metrics` says, and the log's line for each call.

use axum::http::StatusCode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use serde_json::json;
use skillway::Hub;
use tokio::sync::broadcast::error::RecvError;

use crate::history;
use crate::report::EVENT_TARGET;

type Labels<const N: usize> = [(&'static str, String); N];

pub(super) struct Metrics {
    calls: Family<Labels<3>, Counter>,
    durations: Family<Labels<1>, Histogram>,
    responses: Family<Labels<1>, Counter>,
    refusals: Family<Labels<1>, Counter>,
    connections: Gauge,
}

/// One open connection.
pub(super) struct Counted(Gauge);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Metrics {
    pub fn new() -> Self {
        Self {
            calls: Family::default(),
            durations: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 10))),
            responses: Family::default(),
            refusals: Family::default(),
            connections: Gauge::default(),
        }
    }

    pub fn answered(&self, status: StatusCode) {
        self.responses.get_or_create(&[("status", status.as_u16().to_string())]).inc();
    }

    pub fn refused(&self, reason: &str) {
        self.refusals.get_or_create(&[("reason", reason.to_owned())]).inc();
    }

    pub fn connection(&self) -> Counted {
        self.connections.inc();
        Counted(self.connections.clone())
    }

    /// Counts and logs each call of `hub`.
    pub async fn follow(&self, hub: &Hub) {
        let mut events = hub.events();
        loop {
            let event = match events.recv().await {
                Ok(event) => event,
                Err(RecvError::Lagged(_)) => continue,
                Err(RecvError::Closed) => return std::future::pending().await,
            };
            let catalog = hub.catalog().await;
            let outcome = history::word(event.outcome);
            // A name that a caller made up would be a new series each time.
            let entry = catalog.get(&event.skill);
            let has_tool = entry.is_some_and(|entry| entry.tools().iter().any(|tool| tool.name == event.tool));
            let skill = ("skill", entry.map(|_| event.skill.clone()).unwrap_or_default());
            let tool = ("tool", if has_tool { event.tool.clone() } else { String::new() });
            self.durations.get_or_create(std::array::from_ref(&skill)).observe(event.duration.as_secs_f64());
            self.calls.get_or_create(&[skill, tool, ("outcome", outcome.to_owned())]).inc();
            let duration = event.duration.as_micros() as f64 / 1000.0;
            tracing::info!(target: EVENT_TARGET, "{}", json!({"event": "call", "caller": event.caller, "skill": event.skill, "tool": event.tool, "outcome": outcome, "duration_ms": duration}));
        }
    }

    /// All of them as OpenMetrics, with these figures of the moment: each a name, its meaning and its value.
    pub fn text(&self, figures: &[(&str, &str, usize)]) -> String {
        let mut all = Registry::with_prefix("skillway");
        let mut text = String::new();
        all.register("calls", "Tool calls that have ended", self.calls.clone());
        all.register("call_duration_seconds", "Their time, a server's start included", self.durations.clone());
        all.register("http_responses", "Answers over HTTP", self.responses.clone());
        all.register("refusals", "Requests refused for their token or by a limit", self.refusals.clone());
        all.register("connections", "Open connections", self.connections.clone());
        for (name, meaning, value) in figures {
            all.register(*name, *meaning, ConstGauge::new(*value as i64));
        }
        _ = prometheus_client::encoding::text::encode(&mut text, &all);
        text
    }
}
