//! The only route to a tool: resolve, authorise, check arguments, set a deadline, run, and
//! emit one event.

use std::time::{Duration, Instant};

use rmcp::model::CallToolResult;

use super::state::{guarded, init};
use crate::policy::any_matches;
use crate::skill::is_read_only;
use crate::{Change, Entry, Error, ErrorKind, Hub, ToolCall, render};

/// A call that has ended, one way or another.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CallEvent {
    /// The skill, as the caller named it.
    pub skill: String,
    /// The tool, as the caller named it.
    pub tool: String,
    /// From the request to the answer, a server's start included.
    pub duration: Duration,
    /// How it ended.
    pub outcome: Outcome,
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The tool gave a result.
    Done,
    /// The tool gave a result that is marked as an error.
    ToolError,
    /// There was no result.
    Error(ErrorKind),
    /// The caller stopped waiting.
    Cancelled,
}

/// Emits the event when it is dropped, so that a cancelled call has one too.
struct Report<'a> {
    hub: &'a Hub,
    began: Instant,
    event: CallEvent,
}

impl Drop for Report<'_> {
    fn drop(&mut self) {
        self.event.duration = self.began.elapsed();
        _ = self.hub.state.events.send(self.event.clone());
    }
}

impl Hub {
    /// Runs a tool of `skill`, starting its server if need be, and returns its result as it is.
    ///
    /// A call is sent at most once. Dropping the future cancels it.
    pub async fn call(&self, skill: &str, call: ToolCall) -> Result<CallToolResult, Error> {
        let event = CallEvent {
            skill: skill.to_owned(),
            tool: call.tool.clone(),
            duration: Duration::ZERO,
            outcome: Outcome::Cancelled,
        };
        let mut report = Report { hub: self, began: Instant::now(), event };
        let result = guarded(skill, self.run(skill, call)).await;
        report.event.outcome = match &result {
            Ok(result) if result.is_error == Some(true) => Outcome::ToolError,
            Ok(_) => Outcome::Done,
            Err(error) => Outcome::Error(error.kind()),
        };
        result
    }

    async fn run(&self, skill: &str, mut call: ToolCall) -> Result<CallToolResult, Error> {
        // A call that the cached list refuses starts nothing. One that it admits is judged
        // again if the server, once started, lists something else.
        let mut entry = self.catalog().await.resolve(skill)?.clone();
        let admitted = entry.is_current();
        if admitted {
            admit(&entry, &mut call)?;
        } else {
            entry.refuse_if_filtered(&call.tool)?;
        }
        init(entry.provider()).await?;
        entry.provider().skill.start().await?;
        if !admitted || entry.provider().skill.is_stale() {
            self.state.reload(entry.provider().source, Change::Learned).await;
            entry = self.catalog().await.resolve(skill)?.clone();
            admit(&entry, &mut call)?;
            init(entry.provider()).await?;
        }

        let provider = &entry.provider().skill;
        let (tool, after) = (full_name(&entry, &call), provider.policy().call_timeout);
        tokio::time::timeout(after, provider.call(call)).await.unwrap_or(Err(Error::Timeout { tool, after }))
    }
}

fn full_name(entry: &Entry, call: &ToolCall) -> String {
    format!("{}.{}", entry.provider_name(), call.tool)
}

/// Refuses a call that must not run, and gives one that may its tool's bare name.
fn admit(entry: &Entry, call: &mut ToolCall) -> Result<(), Error> {
    let (tool, checker) = entry.tool(&call.tool)?;
    call.tool = tool.name.to_string();
    if call.read_only && !is_read_only(tool) {
        return Err(Error::NotReadOnly { tool: full_name(entry, call) });
    }
    let faults = checker.faults(&mut call.arguments);
    if !faults.is_empty() {
        return Err(Error::Arguments { tool: full_name(entry, call), faults, signature: render::signature(tool) });
    }
    if any_matches(&entry.provider().skill.policy().confirm, &call.tool) {
        return Err(Error::Unconfirmed { tool: full_name(entry, call) });
    }
    Ok(())
}
