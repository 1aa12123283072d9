//! `skillway log`

use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, named_params};
use serde_json::{Map, Value, json};

use crate::context::Context;
use crate::exit::{Exit, Usage};
use crate::{history, output};

const FILTER: &str =
    "id > :after AND time_ms >= :since AND (:skill IS NULL OR skill GLOB :skill) AND (:tool IS NULL OR tool GLOB :tool)
    AND (:caller IS NULL OR caller GLOB :caller) AND (NOT :failed OR outcome != 'ok')";

#[derive(clap::Args)]
pub struct Args {
    /// Only this skill's calls; `*` is a wildcard here and in the other filters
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

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    if let Some(name) = args.skill.as_ref().filter(|_| args.stderr) {
        return stderr(context, name, args.json);
    }
    let database = history::open(&context.places()?.history())?;
    if args.totals {
        let sums =
            "skill, tool, count(*) AS calls, sum(outcome != 'ok') AS failures, round(avg(duration_ms), 1) AS mean_ms,
            round(max(duration_ms), 1) AS longest_ms, sum(result_bytes) AS result_bytes";
        let totals = select(
            &database,
            &format!("SELECT {sums} FROM calls WHERE {FILTER} GROUP BY skill, tool ORDER BY calls DESC, skill, tool"),
            args,
            0,
        )?;
        return print(&totals, "totals", args, |row| {
            format!(
                "{}.{}  calls {}  failures {}  mean {} ms  longest {} ms  {} bytes",
                text(&row["skill"]),
                text(&row["tool"]),
                row["calls"],
                row["failures"],
                row["mean_ms"],
                row["longest_ms"],
                row["result_bytes"]
            )
        });
    }

    let columns = "id, strftime('%Y-%m-%dT%H:%M:%fZ', time_ms / 1000.0, 'unixepoch') AS time, caller, skill, tool, duration_ms, outcome, argument_bytes, result_bytes, arguments, preview";
    let latest = |limit: i64, after| {
        select(
            &database,
            &format!(
                "SELECT * FROM (SELECT {columns} FROM calls WHERE {FILTER} ORDER BY id DESC LIMIT {limit}) ORDER BY id"
            ),
            args,
            after,
        )
    };
    let mut after: i64 = database.query_row("SELECT coalesce(max(id), 0) FROM calls", [], |row| row.get(0))?;
    let mut calls = latest(args.limit.into(), 0)?;
    if !args.follow {
        return print(&calls, "calls", args, describe);
    }
    loop {
        for call in &calls {
            if args.json {
                output::line(call)?
            } else {
                output::line(describe(call))?
            }
            after = after.max(call["id"].as_i64().unwrap_or(0));
        }
        io::stdout().flush()?;
        std::thread::sleep(Duration::from_millis(200));
        calls = latest(-1, after)?;
    }
}

fn print(rows: &[Value], key: &str, args: &Args, describe: impl Fn(&Value) -> String) -> Result<Exit> {
    if args.json {
        output::json(&json!({key: rows}))?;
    } else if rows.is_empty() {
        output::note("No recorded call matches.");
    } else {
        rows.iter().try_for_each(|row| output::line(describe(row)))?;
    }
    Ok(Exit::Done)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("-")
}

fn describe(call: &Value) -> String {
    let content: String = ["arguments", "preview"]
        .iter()
        .filter_map(|key| Some(format!("\n    {key}: {}", call[key].as_str()?)))
        .collect();
    let [time, outcome, skill, tool, caller] =
        ["time", "outcome", "skill", "tool", "caller"].map(|key| text(&call[key]));
    let duration = call["duration_ms"].as_f64().unwrap_or_default();
    format!(
        "{time}  {outcome:11} {duration:8.1} ms  {skill}.{tool}  {} → {} bytes  {caller}{content}",
        call["argument_bytes"], call["result_bytes"]
    )
}

/// Each row as an object, by the names of its columns.
fn select(database: &Connection, query: &str, args: &Args, after: i64) -> Result<Vec<Value>> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let since = args.since.map_or(0, |since| now.saturating_sub(*since).as_millis() as i64);
    let filter = named_params! {":after": after, ":since": since, ":skill": args.skill, ":tool": args.tool, ":caller": args.caller, ":failed": args.failed};
    let mut statement = database.prepare(query)?;
    let names: Vec<String> = statement.column_names().map(str::to_owned).collect();
    let rows = statement.query_map(filter, |row| {
        let cell = |at| {
            row.get_ref(at).map(|cell| match cell {
                ValueRef::Integer(number) => number.into(),
                ValueRef::Real(number) => number.into(),
                cell => cell.as_str().ok().into(),
            })
        };
        names
            .iter()
            .enumerate()
            .map(|(at, name)| Ok((name.clone(), cell(at)?)))
            .collect::<rusqlite::Result<Map<_, _>>>()
            .map(Value::from)
    })?;
    Ok(rows.collect::<rusqlite::Result<_>>()?)
}

fn stderr(context: &Context, name: &str, as_json: bool) -> Result<Exit> {
    let config = context.config()?;
    let Some(server) = config.server(name) else {
        bail!(Usage(format!("there is no server `{name}`; `skillway list` shows them")))
    };
    let log = server.upstream.log.as_ref().and_then(|file| std::fs::read_to_string(file).ok()).unwrap_or_default();
    match log.trim_end() {
        log if as_json => output::json(&json!({"server": server.upstream.name, "stderr": log}))?,
        "" => output::note(format_args!("`{name}` has logged nothing.")),
        log => output::line(log)?,
    }
    Ok(Exit::Done)
}
