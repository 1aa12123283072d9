//! Running code and workflows. Each call that they make is an ordinary [`Hub::call`] by the same caller.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use itertools::Itertools;
use rmcp::model::{CallToolResult, ContentBlock, JsonObject};
use serde_json::{Value, json};
use skillway_format::Workflow;
use skillway_format::limits::MAX_CODE_BYTES;
use tokio::sync::oneshot;

use super::Hub;
use crate::catalog::{Entry, workflows};
use crate::code::{Output, Pause, Program, Run, Wanted};
use crate::error::{Error, ErrorKind};
use crate::limits::{MAX_CODE_RUNS, MAX_MESSAGE_BYTES};
use crate::results::{self, Results};
use crate::schema::marks::is_read_only;
use crate::skill::call::{CodeScope, PermissionRequest, Requester, ToolCall};
use crate::skill::result_notes::{add_remark, take_remark};
use crate::sys::blocking::lock;
use crate::text::shorten;

/// Different remarks on the calls of one run that are passed on.
const MAX_REMARKS: usize = 3;

/// A place among the runs that are under way.
struct Place<'a> {
    hub: &'a Hub,
    identity: Option<String>,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut runs = lock(&self.hub.state.runs);
        runs.iter().position(|other| *other == self.identity).map(|at| runs.swap_remove(at));
    }
}

/// What the requests of one run share.
struct Session<'a> {
    hub: &'a Hub,
    requester: Requester,
    kept: Option<&'a Results>,
    pause: Pause,
    remarks: std::sync::Mutex<Vec<String>>,
}

impl Hub {
    /// Runs JavaScript with top-level `await` and `return`, and gives what it logs and returns as text.
    ///
    /// `await tools.SKILL.TOOL(arguments)` is a [`call`](Self::call) by `requester`. It gives the structured content,
    /// else the parsed JSON, else the text, and throws a tool's error. The code has no files, network or modules, and keeps to
    /// the [`limits`](crate::limits). Dropping the future stops it and cancels its calls.
    ///
    /// The engine runs on a thread. Code that hangs in a built-in function is refused in time, but keeps that thread busy.
    ///
    /// ```
    /// # use skillway::{Hub, Requester, SkillBuilder};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), skillway::Error> {
    /// let hub = Hub::new();
    /// hub.register(SkillBuilder::new("dice", "Rolls dice.").tool("roll", "Rolls one.", async |()| Ok(4)).build()?).await?;
    ///
    /// let result = hub.run_code("return await tools.dice.roll() + await tools.dice.roll()", Requester::default()).await?;
    /// assert_eq!(result.content[0].as_text().unwrap().text, "8");
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    /// If the code fails. The message has its line, and the calls that it had made.
    pub async fn run_code(&self, code: &str, requester: Requester) -> Result<CallToolResult, Error> {
        self.run_code_with(code, &JsonObject::new(), requester, None).await
    }

    /// The same with a value for `input`, and with the long results that `readResult` can give.
    pub(crate) async fn run_code_with(
        &self,
        code: &str,
        input: &JsonObject,
        mut requester: Requester,
        kept: Option<&Results>,
    ) -> Result<CallToolResult, Error> {
        if code.len() > MAX_CODE_BYTES {
            return Err(Error::usage(format!(
                "The code has {} bytes, and the limit is {MAX_CODE_BYTES}. Nothing was run.",
                code.len()
            )));
        }
        let _place = self.take_place(&requester)?;
        let _in_flight = self.state.calls.token();
        let pause = Pause::default();
        let CodeScope { requests, is_nested, .. } = requester.code.get_or_insert_default().clone();
        requester.caller = requester.caller.map(|caller| pause.watch(caller));
        requester.join_run();
        requester.plain = false;
        requester.apps = None;
        let session = Session { hub: self, requester, kept, pause, remarks: std::sync::Mutex::default() };

        let carry_out = |wanted| session.carry_out(wanted).boxed();
        let run = Run {
            engine: self.state.engine.as_ref(),
            carry_out: &carry_out,
            pause: &session.pause,
            requests: &requests,
        };
        let program = Program { code: code.to_owned(), input: json!(input).to_string(), only_compiled: false };
        let mut output = run.until_done(program).await?;
        // Code that calls a workflow needs the returned value alone.
        output.logs.retain(|_| !is_nested);
        let mut result = as_result(output);
        if let Some(remark) = Some(lock(&session.remarks).join(" ")).filter(|remark| !remark.is_empty()) {
            add_remark(&mut result, remark);
        }
        Ok(result)
    }

    /// Runs a workflow for a `call` that has been admitted. The future is boxed, since it calls the hub again.
    pub(super) fn run_workflow<'a>(
        &'a self,
        workflow: &'a Arc<Workflow>,
        call: ToolCall,
    ) -> BoxFuture<'a, Result<CallToolResult, Error>> {
        let mut requester = call.requester;
        let outer = requester.code.take();
        requester.read_only |= workflow.read_only;
        requester.code = Some(CodeScope {
            workflow: Some(workflow.clone()),
            is_nested: outer.is_some(),
            ..outer.unwrap_or_default()
        });
        async move { self.run_code_with(&workflow.code, &call.arguments, requester, None).await }.boxed()
    }

    /// `entry`, or a newer one if `tool` is a workflow whose file has changed. A published one must be approved.
    pub(super) async fn with_current_workflow(&self, entry: Arc<Entry>, tool: &str) -> Result<Arc<Entry>, Error> {
        let bare = entry.unqualified(tool).unwrap_or(tool);
        let file = entry
            .own()
            .skill
            .manifest()
            .and_then(|manifest| workflows::files(manifest).find(|(name, _)| *name == bare));
        match file {
            Some((_, file)) => Ok(Box::pin(self.read_file(entry.name(), &file.path)).await?.0),
            None => Ok(entry),
        }
    }

    fn take_place(&self, requester: &Requester) -> Result<Place<'_>, Error> {
        let identity = requester.identity().map(str::to_owned);
        let [in_all, per_caller] = MAX_CODE_RUNS;
        let mut runs = lock(&self.state.runs);
        if runs.len() >= in_all
            || runs.iter().filter(|other| identity.is_some() && **other == identity).count() >= per_caller
        {
            let message = format!(
                "Too much code is running: the limit is {in_all} runs at once, and {per_caller} of one caller. Nothing was run; try again later."
            );
            return Err(Error::Relayed { kind: ErrorKind::Refused, message });
        }
        runs.push(identity.clone());
        Ok(Place { hub: self, identity })
    }
}

/// Refuses a `call` of a tool of `entry` if it comes from a workflow that has not declared that server.
pub(super) fn refuse_if_undeclared(entry: &Entry, call: &ToolCall) -> Result<(), Error> {
    let Some(workflow) = call.code.as_ref().and_then(|code| code.workflow.as_ref()) else { return Ok(()) };
    let name = &workflow.name;
    let reason = if !workflow.servers.iter().any(|server| entry.aliases().contains(&server.as_str())) {
        format!("The workflow `{name}` does not declare `{}` in its `servers`, so nothing was run.", entry.name())
    } else if entry.workflow(&call.tool).is_some() {
        // The other one would reach servers that this one has not declared.
        format!("The workflow `{name}` cannot call another workflow, so nothing was run.")
    } else {
        return Ok(());
    };
    Err(Error::Forbidden { reason })
}

impl Session<'_> {
    async fn carry_out(&self, wanted: Wanted) -> Result<Value, Error> {
        match wanted {
            Wanted::Call { skill, tool, arguments } => self.call(&skill, tool, &arguments).await,
            Wanted::KeptResult { path } => {
                let gone = || Error::usage(format!("No result is kept at `{}`.", shorten(&path, 100)));
                Ok(results::parsed_or_text(&self.kept.and_then(|kept| kept.get(&path)).ok_or_else(gone)?))
            }
        }
    }

    async fn call(&self, skill: &str, tool: String, arguments: &str) -> Result<Value, Error> {
        let name = shorten(&format!("{skill}.{tool}"), 200);
        if arguments.len() > MAX_MESSAGE_BYTES {
            return Err(Error::usage(format!(
                "The arguments of `{name}` are over the limit of {MAX_MESSAGE_BYTES} bytes; nothing was run."
            )));
        }
        let arguments = serde_json::from_str(arguments).map_err(|error| {
            Error::usage(format!(
                "`{name}` takes one object with its arguments ({}); nothing was run.",
                shorten(&error.to_string(), 200)
            ))
        })?;
        let mut call = ToolCall { requester: self.requester.clone(), ..ToolCall::new(tool, arguments) };
        self.ask_permission(skill, &mut call).await?;
        let mut result = self.hub.call(skill, call).await?;
        if let Some(remark) = take_remark(&mut result).map(|remark| format!("`{name}`: {remark}")) {
            let mut remarks = lock(&self.remarks);
            if remarks.len() < MAX_REMARKS && !remarks.contains(&remark) {
                remarks.push(remark);
            }
        }
        if result.is_error == Some(true) {
            let text = result.content.iter().filter_map(results::text_of).join("\n");
            return Err(Error::failed(
                name,
                if text.is_empty() { results::value_of(&result).to_string() } else { text },
            ));
        }
        Ok(results::value_of(&result))
    }

    /// Where the requester allows calls one by one, gets their yes for `call` as for one that the model makes itself.
    async fn ask_permission(&self, skill: &str, call: &mut ToolCall) -> Result<(), Error> {
        let Some(permissions) = self.requester.permissions.as_ref().filter(|_| !call.read_only) else { return Ok(()) };
        self.hub.ensure_indexed(&self.hub.find(skill).await?).await?;
        let entry = self.hub.find(skill).await?;
        refuse_if_undeclared(&entry, call)?;
        let (tool, _) = entry.tool(&call.tool)?;
        // The hub then refuses it if the tool has lost its mark since. A workflow's own calls are asked for.
        call.read_only = is_read_only(tool);
        if call.read_only || entry.workflow(&tool.name).is_some() {
            return Ok(());
        }
        let (reply, answer) = oneshot::channel();
        let request = PermissionRequest {
            tool: format!("{}.{}", entry.provider_name(), tool.name),
            arguments: call.arguments.clone(),
            reply,
        };
        let asking = async {
            permissions.send(request).await.ok()?;
            answer.await.ok()
        };
        let answer = self
            .pause
            .during(asking)
            .await
            .unwrap_or_else(|| Err("Nobody could be asked, so nothing was run.".to_owned()));
        answer.map_err(|reason| Error::Forbidden { reason })
    }
}

/// The logs as one block, and then the returned value: text as it is, a tool's images as images, and anything else as JSON.
fn as_result(Output { logs, returned }: Output) -> CallToolResult {
    let log = (!logs.is_empty()).then(|| ContentBlock::text(logs.join("\n")));
    let blocks = |json: String| {
        let media = serde_json::from_str(&json)
            .ok()
            .filter(|blocks: &Vec<ContentBlock>| blocks.iter().any(|block| results::text_of(block).is_none()));
        media.unwrap_or_else(|| vec![ContentBlock::text(serde_json::from_str::<String>(&json).unwrap_or(json))])
    };
    CallToolResult::success(log.into_iter().chain(returned.into_iter().flat_map(blocks)).collect())
}
