//! Calling one tool for a shell: in the daemon, in this process if there can be no daemon, or on another machine.
//!
//! An agent does this for every step, so a call to a running server only reads the config and crosses a socket.
//! No folder is scanned unless the name is not a server's.

pub mod remote;
mod target;

use anyhow::Result;
use skillway::{CallToolResult, ToolCall};
use skillway_config::Invocation;

use crate::daemon::Work;
use crate::daemon::{Daemon, Job, NoDaemon, Pool};
use crate::report::{self, Reporter};

/// Runs `call` on the server of `skill`, or on its private copy called `instance`. The skill `*` is whichever has the tool.
pub async fn run(
    invocation: &Invocation,
    skill: &str,
    mut call: ToolCall,
    instance: Option<String>,
    reporter: &dyn Reporter,
) -> Result<CallToolResult> {
    let config = invocation.config_for_call(skill)?;
    let found = target::find(invocation, &config, skill, &mut call, reporter).await;
    // Show the entry's own problems: a misspelt `deny` restricts nothing, and a misspelt `command` is why there is no server.
    let entry = format!("servers.{}", found.as_ref().map_or(skill, |(server, _)| server));
    report::problems(
        reporter,
        config.problems.iter().filter(|problem| problem.is_about(&entry) && problem.skipped.is_none()),
    );
    let (server, filter) = found?;
    let caller = call.caller.take();
    let mut job = Job::new(invocation, &config, &server, Work::Call(call))?;
    job.instance = instance;
    job.filter = filter;
    let NoDaemon(error) = match Daemon::of(invocation)?.run(job.clone(), caller.as_ref(), reporter).await {
        Ok(outcome) => return Ok(outcome?),
        Err(error) => error,
    };
    reporter.note(&format!("Skillway's daemon cannot be used here ({error}), so `{server}` runs for this call alone and its state is not kept."));
    job.record_only_if_possible();
    let pool = Pool::default();
    let outcome = pool.run(caller, job).await;
    pool.close().await;
    Ok(outcome?)
}
