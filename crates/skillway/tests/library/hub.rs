use std::sync::Arc;

use futures::FutureExt;
use serde_json::json;
use skillway::{ErrorKind, JsonObject, Outcome, ToolCall};

use crate::{Recorder, hub_of};

fn recorder(name: &'static str) -> Recorder {
    Recorder::new(name, ["work", "panic", "hang", "refuse"].map(|name| json!({"name": name, "inputSchema": {}})).into())
}

fn call(tool: &str) -> ToolCall {
    ToolCall::new(tool, JsonObject::new())
}

#[tokio::test]
async fn init_runs_once_before_use_and_close_runs_for_all_though_each_fails() {
    let log = Arc::default();
    let hub = hub_of(["a", "b", "unused"].map(|name| Recorder { log: Arc::clone(&log), ..recorder(name) }));
    hub.search("work", 5).await;
    let (first, second) = tokio::join!(hub.call("a", call("work")), hub.call("a", call("work")));
    assert!(first.is_ok());
    assert!(second.is_ok());
    assert!(hub.activate("b").await.is_ok());
    hub.close().await;
    assert_eq!(*log.lock().unwrap(), ["a init", "a work", "a work", "b init", "a close", "b close", "unused close"]);
}

#[tokio::test]
async fn every_call_emits_one_event_however_it_ends() {
    let hub = hub_of([recorder("a")]);
    let mut events = hub.events();
    for tool in ["work", "refuse", "panic", "missing", "work"] {
        _ = hub.call("a", call(tool)).await;
    }
    assert!(hub.call("a", call("hang")).now_or_never().is_none());
    let outcomes: Vec<Outcome> = std::iter::from_fn(|| events.try_recv().ok()).map(|event| event.outcome).collect();
    let failed = Outcome::Error(ErrorKind::Failed);
    let unknown = Outcome::Error(ErrorKind::Usage);
    assert_eq!(outcomes, [Outcome::Done, Outcome::ToolError, failed, unknown, Outcome::Done, Outcome::Cancelled]);
}

#[tokio::test]
async fn a_skill_with_an_invalid_name_is_a_problem_and_costs_only_itself() {
    let catalog = hub_of([recorder("Not Valid"), recorder("valid")]).catalog().await;
    assert_eq!(catalog.entries().iter().map(|entry| entry.name()).collect::<Vec<_>>(), ["valid"]);
    assert_eq!(catalog.problems().iter().map(|problem| problem.code).collect::<Vec<_>>(), ["name-invalid"]);
}
