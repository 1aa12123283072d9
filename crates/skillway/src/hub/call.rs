//! The only route to a tool: resolve, authorise, check arguments, set a deadline, run, and
//! emit one event.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use itertools::Itertools;
use rmcp::model::CallToolResult;
use serde_json::json;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::code::refuse_if_undeclared;
use super::deadline::Deadline;
use super::state::{catching_panics, init};
use crate::policy::{check_confirmation, confirmation_form};
use crate::schema::marks::{is_read_only, needs_the_user};
use crate::schema::parameters::parameters;
use crate::schema::parse_flags;
use crate::skill::result_notes::add_remark;
use crate::text::json_size;
use crate::{Change, Entry, Error, ErrorKind, Hub, Question, ToolCall, render, shorten};

/// Characters of the arguments and of the result in an event.
pub(crate) const EXCERPT_CHARS: usize = 1000;
/// How often a call is judged again, for a tool that changes each time that a person has said yes.
const MAX_JUDGEMENTS: usize = 3;

/// A call that has ended, one way or another.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CallEvent {
    /// The skill that has the tool: a server's own name, even where a guidance skill was named.
    pub skill: String,
    /// The tool, as the caller named it.
    pub tool: String,
    /// From the request to the answer, a server's start included.
    pub duration: Duration,
    /// How it ended.
    pub outcome: Outcome,
    /// Who made it.
    pub caller: Option<String>,
    /// The size of its arguments as JSON.
    pub argument_bytes: usize,
    /// The size of its result as JSON.
    pub result_bytes: usize,
    /// The beginning of its arguments, if the hub was built to include that.
    pub arguments: Option<String>,
    /// The beginning of its result or its error, likewise.
    pub preview: Option<String>,
    /// Why there was no result, as far as that can be told without a value from the arguments or text from the server.
    pub reason: Option<String>,
    /// For a call that code makes, and for that of a workflow, an id that all calls of that run share.
    pub run: Option<String>,
    /// Whether it passed every check, and so was handed to its skill.
    pub is_admitted: bool,
}

impl CallEvent {
    /// The event of a call that has just begun. It counts as cancelled until it has an outcome.
    pub(crate) fn begun(skill: &str, tool: &str, caller: Option<String>) -> Self {
        Self {
            skill: shorten(skill, 200),
            tool: shorten(tool, 200),
            duration: Duration::ZERO,
            outcome: Outcome::Cancelled,
            caller,
            argument_bytes: 0,
            result_bytes: 0,
            arguments: None,
            preview: None,
            reason: None,
            run: None,
            is_admitted: false,
        }
    }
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
struct EventOnDrop<'a> {
    hub: &'a Hub,
    began: Instant,
    event: CallEvent,
}

impl Drop for EventOnDrop<'_> {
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
        let caller = call.caller.as_ref().map(|caller| caller.name().to_owned());
        let event = CallEvent { run: call.run.clone(), ..CallEvent::begun(skill, &call.tool, caller) };
        let mut report = EventOnDrop { hub: self, began: Instant::now(), event };
        // Boxed, since each wrapper around a future would hold and move another copy of it.
        let result = catching_panics(skill, Box::pin(self.run(skill, call, &mut report.event))).await;
        report.event.outcome = match &result {
            Ok(result) if result.is_error == Some(true) => Outcome::ToolError,
            Ok(_) => Outcome::Done,
            Err(error) => Outcome::Error(error.kind()),
        };
        report.event.reason = result.as_ref().err().and_then(Error::without_content);
        result.map_err(|error| match error {
            Error::UnknownTool { skill, tool, hint, .. } if self.view.conceals() => {
                Error::UnknownTool { skill, tool, hint, filtered: false }
            }
            error => error,
        })
    }

    /// The entry of `skill`, and what keeps a new configuration from closing its source meanwhile.
    pub(super) async fn hold(&self, skill: &str) -> Result<(Arc<Entry>, [TaskTrackerToken; 2]), Error> {
        let mut catalog = self.catalog().await;
        loop {
            let entry = catalog.resolve(skill)?;
            match entry.provider().source.hold() {
                Some(held) => return Ok((entry.clone(), [held, self.state.calls.token()])),
                None => catalog = self.catalog_after(&catalog).await,
            }
        }
    }

    /// Judges `asked` by what the server lists now, gets any yes that it needs, and starts the server.
    /// Returns the call as it is to be sent, and the entry that admitted it.
    ///
    /// The cached list is tried first, so that a call which a filter or a person refuses starts nothing.
    async fn authorise(
        &self,
        skill: &str,
        mut entry: Arc<Entry>,
        mut asked: ToolCall,
    ) -> Result<(Arc<Entry>, ToolCall), Error> {
        // The daemon, which may run the server, knows nothing of this caller's workspaces.
        asked.read_only |= entry.allows_only_if_read_only(&asked.tool);
        let mut judged = None;
        if entry.is_current() {
            let mut verdict = admit(&entry, asked.clone());
            if verdict.is_err() && entry.server().is_some() && entry.refuse_if_filtered(&asked.tool).is_ok() {
                // The server may have gained the tool or the parameter since it was listed, so ask it.
                // It keeps running, since a corrected call usually follows.
                start(&entry, &asked).await?;
                Box::pin(self.index(&entry, Change::Learned)).await?;
                entry = self.catalog().await.resolve(skill)?.clone();
                verdict = admit(&entry, asked.clone());
            }
            judged = Some(confirm(&entry, verdict?).await?);
        } else {
            entry.refuse_if_filtered(&asked.tool)?;
        }

        // A start lists the tools anew, and they may also change while a person is being asked.
        for _ in 0..MAX_JUDGEMENTS {
            start(&entry, &asked).await?;
            if let Some(call) = judged.take_if(|_| !entry.provider().skill.backing().is_stale()) {
                return Ok((entry, call));
            }
            Box::pin(self.state.reload(&entry.provider().source, Change::Learned)).await;
            let earlier = std::mem::replace(&mut entry, self.catalog().await.resolve(skill)?.clone());
            let mut call = admit(&entry, asked.clone())?;
            if let Some(judged) = &judged {
                // A yes holds only for the definition that it was given for.
                let is_same = earlier.tool_for(judged)?.0 == entry.tool_for(&call)?.0;
                call.confirmed = judged.confirmed && is_same;
            }
            if !needs_confirmation(&entry, &call) {
                init(entry.provider()).await?;
                return Ok((entry, call));
            }
            judged = Some(confirm(&entry, call).await?);
        }
        Err(Error::failed(full_name(&entry, &asked), "its server keeps changing it, so nothing was run"))
    }

    async fn run(&self, skill: &str, call: ToolCall, event: &mut CallEvent) -> Result<CallToolResult, Error> {
        let (entry, _held) = self.hold(skill).await?;
        entry.provider_name().clone_into(&mut event.skill);
        refuse_if_undeclared(&entry, &call)?;
        let entry = self.with_current_workflow(entry, &call.tool).await?;
        let (entry, mut call) = self.authorise(skill, entry, call).await?;
        // The tool may have become a workflow meanwhile.
        refuse_if_undeclared(&entry, &call)?;

        let provider = &entry.provider().skill;
        // Masked before it is cut, or half a secret could be left.
        let excerpt = |text: String| shorten(&provider.backing().redact(text), EXCERPT_CHARS);
        event.tool.clone_from(&call.tool);
        event.is_admitted = true;
        event.argument_bytes = json_size(&call.arguments);
        let has_content = self.state.event_content.load(Ordering::Relaxed);
        event.arguments = has_content.then(|| excerpt(json!(call.arguments).to_string()));
        let remark = remark_on_undeclared(&entry, &call);
        let sample = self.sample(&entry, &call);
        call.stray_keys.clear();
        let mut result = match entry.workflow(&call.tool) {
            Some(workflow) => {
                entry.name().clone_into(&mut event.skill);
                event.run = Some(call.requester.join_run().to_owned());
                self.run_workflow(workflow, call).await
            }
            None => Deadline::new(&entry, &mut call).run(full_name(&entry, &call), provider.call(call)).await,
        };
        if let (Ok(result), Some(remark)) = (&mut result, remark) {
            add_remark(result, remark);
        }
        event.result_bytes = result.as_ref().map_or(0, json_size);
        if let (Ok(result), Some(sample)) = (&result, sample) {
            self.observe(&entry, sample, result, event.result_bytes).await;
        }
        event.preview = has_content.then(|| {
            excerpt(match &result {
                Ok(result) => result.content.iter().filter_map(|block| Some(&*block.as_text()?.text)).join(" "),
                Err(error) => error.to_string(),
            })
        });
        result
    }
}

/// Makes the skill that provides the tools of `entry` ready for `call`. For a server, that starts it.
async fn start(entry: &Entry, call: &ToolCall) -> Result<(), Error> {
    init(entry.provider()).await?;
    entry.provider().skill.backing().start(call).await
}

fn full_name(entry: &Entry, call: &ToolCall) -> String {
    format!("{}.{}", entry.provider_name(), call.tool)
}

/// Refuses a call that must not run. Otherwise returns it with its tool's bare name and the arguments that will be sent.
fn admit(entry: &Entry, mut call: ToolCall) -> Result<ToolCall, Error> {
    let (tool, checker) = entry.tool_for(&call)?;
    call.tool = tool.name.to_string();
    if call.read_only && !is_read_only(tool) {
        return Err(Error::NotReadOnly { tool: full_name(entry, &call) });
    }
    let wrong = |call: &ToolCall, faults| Error::Arguments {
        tool: full_name(entry, call),
        faults,
        signature: render::signature(tool),
    };
    if let Some(words) = call.flags.take() {
        call.arguments =
            parse_flags(tool, &words).map_err(|faults| wrong(&call, faults.into_iter().map(Into::into).collect()))?;
    }
    // A tool must not run without an argument that was only put in the wrong place.
    let may_take_any = call.lacks_arguments && !checker.lists_parameters();
    let misplaced = call.stray_keys.iter().filter(|key| may_take_any || checker.is_like_a_parameter(key));
    let mut faults: Vec<_> = misplaced
        .map(|key| {
            format!(
                "`{}` is outside `arguments`, which must have all of the tool's own, or be {{}}.",
                shorten(key, 100)
            )
            .into()
        })
        .collect();
    faults.extend(checker.faults(&mut call.arguments));
    if faults.is_empty() { Ok(call) } else { Err(wrong(&call, faults)) }
}

/// Whether the policy or the tool's own definition wants a yes that `call` does not have yet.
fn needs_confirmation(entry: &Entry, call: &ToolCall) -> bool {
    // A plain gateway's client sees the definition, and so asks by itself.
    let is_marked = !call.plain && entry.tool(&call.tool).is_ok_and(|(tool, _)| needs_the_user(tool));
    !call.confirmed && (is_marked || entry.provider().skill.policy().needs_confirmation(&call.tool))
}

/// Asks a person, if `call` needs that.
async fn confirm(entry: &Entry, mut call: ToolCall) -> Result<ToolCall, Error> {
    if !needs_confirmation(entry, &call) {
        return Ok(call);
    }
    let tool = full_name(entry, &call);
    let form = confirmation_form(&tool, call.arguments.iter().map(|(name, value)| (name.as_str(), value.to_string())));
    let answer = match &call.caller {
        Some(caller) => caller.ask(Question::Form(form)).await,
        None => None,
    };
    check_confirmation(tool, answer.as_ref())?;
    call.confirmed = true;
    Ok(call)
}

/// Tells a model of the arguments that the tool does not declare. Most servers ignore those in silence, and the result then looks right.
fn remark_on_undeclared(entry: &Entry, call: &ToolCall) -> Option<String> {
    let (tool, checker) = entry.tool_for(call).ok().filter(|_| !call.plain)?;
    let names = checker
        .undeclared(&call.arguments)
        .chain(&call.stray_keys)
        .take(10)
        .map(|name| format!("`{}`", shorten(name, 100)))
        .join(", ");
    let declared = || shorten(&parameters(&tool.input_schema).iter().map(|parameter| parameter.name).join(", "), 500);
    (!names.is_empty()).then(|| {
        format!("The tool does not declare {names}, so that may have had no effect. It declares: ({}).", declared())
    })
}
