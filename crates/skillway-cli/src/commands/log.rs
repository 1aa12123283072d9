//! `skillway log`

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use skillway_app::history;
use skillway_app::history::query::{self, Call, Filter, Total};
use skillway_config::Invocation;

use crate::exit::Exit;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Only the calls of this skill or server, or of SKILL.TOOL. In every filter, `*` is a wildcard and letter case is ignored
    skill: Option<String>,
    /// Only this tool's calls
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Only this caller's: `shell`, or an agent's own name
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    /// Only calls that did not succeed
    #[arg(long)]
    failed: bool,
    /// Only calls within this time, such as 10m or 2d
    #[arg(long, value_name = "TIME")]
    since: Option<humantime::Duration>,
    /// How many of the latest calls
    #[arg(long, short = 'n', value_name = "N", default_value_t = 20)]
    limit: u32,
    /// Go on printing calls as they end; with --json, one object a line
    #[arg(long, short, conflicts_with = "totals")]
    follow: bool,
    /// Print counts and times for each tool
    #[arg(long)]
    totals: bool,
    /// Print the end of the server's standard error in place of its calls
    #[arg(long, requires = "skill", conflicts_with_all = ["follow", "totals", "failed", "since", "tool", "caller"])]
    stderr: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(invocation: &Invocation, args: &Args) -> Result<Exit> {
    if let Some(name) = args.skill.as_ref().filter(|_| args.stderr) {
        return stderr(invocation, name, args.json);
    }
    let places = invocation.places()?;
    // The daemon writes down its latest calls before it answers. The history can be read without that answer too.
    _ = tokio::time::timeout(Duration::from_secs(1), skillway_app::daemon::status(&places.state)).await;
    let file = places.history();
    calls(invocation, args, &file).map_err(|error| history::advise_if_its_own(&file, error))
}

fn calls(invocation: &Invocation, args: &Args, file: &std::path::Path) -> Result<Exit> {
    let database = history::open(file)?;
    let skill_of = |name: &String| Some(invocation.config().ok()?.server(name)?.upstream.skill_name());
    let mut filter = Filter {
        skill: args.skill.as_ref().and_then(skill_of).or(args.skill.clone()),
        tool: args.tool.clone(),
        caller: args.caller.clone(),
        failed: args.failed,
        since: args.since.map(Into::into),
        ..Filter::default()
    };
    if args.totals {
        return print(&filter.totals(&database)?, "totals", args, |total| {
            let Total { skill, tool, calls, failures, mean_ms, longest_ms, result_bytes } = total;
            format!(
                "{skill}.{tool}  calls {calls}  failures {failures}  mean {mean_ms:.1} ms  longest {longest_ms:.1} ms  {result_bytes} bytes"
            )
        });
    }

    let last = query::last_id(&database)?;
    let mut calls = filter.calls(&database, Some(args.limit))?;
    if !args.follow {
        let exit = print(&calls, "calls", args, describe)?;
        if args.failed && !args.json && calls.iter().any(|call| call.outcome == "unavailable") {
            output::say("`skillway doctor` says why a server is unavailable.");
        }
        return Ok(exit);
    }
    filter.after = last;
    loop {
        for call in &calls {
            output::line(if args.json { json!(call).to_string() } else { describe(call) })?;
            filter.after = filter.after.max(call.id);
        }
        io::stdout().flush()?;
        std::thread::sleep(Duration::from_millis(200));
        calls = filter.calls(&database, None)?;
    }
}

fn print<T: Serialize>(rows: &[T], key: &str, args: &Args, describe: impl Fn(&T) -> String) -> Result<Exit> {
    if args.json {
        output::json(&json!({key: rows}))?;
    } else if rows.is_empty() {
        output::say("No recorded call matches.");
    } else {
        rows.iter().try_for_each(|row| output::line(describe(row)))?;
    }
    Ok(Exit::Done)
}

fn describe(call: &Call) -> String {
    let Call { time, outcome, duration_ms, skill, tool, argument_bytes, result_bytes, .. } = call;
    let content: String = [("reason", &call.reason), ("arguments", &call.arguments), ("preview", &call.preview)]
        .iter()
        .filter_map(|(key, text)| Some(format!("\n    {key}: {}", text.as_ref()?)))
        .collect();
    let caller = call.caller.as_deref().unwrap_or("-");
    format!(
        "{time}  {outcome:11} {duration_ms:8.1} ms  {skill}.{tool}  {argument_bytes} → {result_bytes} bytes  {caller}{content}"
    )
}

fn stderr(invocation: &Invocation, name: &str, as_json: bool) -> Result<Exit> {
    let config = invocation.config()?;
    let server = config.named(name)?;
    match server.stderr().trim_end() {
        log if as_json => output::json(&json!({"server": server.upstream.name, "stderr": log}))?,
        "" => output::say(format_args!("`{name}` has logged nothing.")),
        log => output::line(log)?,
    }
    Ok(Exit::Done)
}
