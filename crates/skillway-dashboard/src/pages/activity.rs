//! Activity: calls as they end, and their counts, failures and latency over time.

use anyhow::Result;
use maud::{Markup, html};
use skillway_app::history::Connection;
use skillway_app::history::query::{Call, Filter, Timing, now_ms};
use skillway_app::report::{count, grouped};

use crate::answer::Shown;
use crate::charts::{self, Column};
use crate::files;
use crate::layout::Section;
use crate::request::PageRequest;
use crate::widgets::{self, Tone, badge, card, field, input, select, table, tick};

/// Each span as the query has it, with its name.
const SPANS: [(&str, &str); 5] =
    [("15m", "15 minutes"), ("1h", "1 hour"), ("24h", "24 hours"), ("7d", "7 days"), ("30d", "30 days")];
const COLUMNS: usize = 48;
const LATEST_CALLS: u32 = 50;
const TOOLS: usize = 15;

/// The history, unless nothing was ever recorded.
pub(super) fn database(request: &PageRequest) -> Result<Option<Connection>> {
    Some(request.invocation.places()?.history())
        .filter(|file| file.exists())
        .map(|file| skillway_app::history::open(&file))
        .transpose()
}

fn duration(ms: f64) -> String {
    match ms {
        ..10.0 => format!("{ms:.1} ms"),
        ..1000.0 => format!("{ms:.0} ms"),
        _ => format!("{:.1} s", ms / 1000.0),
    }
}

/// Of `timings`, which has the quickest first.
fn percentile(timings: &[&Timing], percent: usize) -> f64 {
    timings.get((timings.len() * percent).div_ceil(100).saturating_sub(1)).map_or(0.0, |timing| timing.duration_ms)
}

fn failures(timings: &[&Timing]) -> usize {
    timings.iter().filter(|timing| timing.failed).count()
}

pub fn page(request: &PageRequest<'_>) -> Result<Shown> {
    let (span, name) = SPANS.into_iter().find(|(span, _)| *span == request.get("since")).unwrap_or(SPANS[2]);
    // A person types a part of a name.
    let part = |key| request.given(key).map(|part| format!("*{}*", part.replace('[', "[[]")));
    let since = humantime::parse_duration(span)?;
    let filter = Filter {
        skill: part("skill"),
        tool: part("tool"),
        caller: part("caller"),
        failed: request.has("failed"),
        since: Some(since),
        after: 0,
    };
    let database = database(request)?;
    let timings = database.as_ref().map(|database| filter.timings(database)).transpose()?.unwrap_or_default();
    let content = match &database {
        Some(database) if !timings.is_empty() => html! {
            (over_time(&timings, since.as_millis() as i64, name))
            (card("Latest calls", &calls(&filter.calls(database, Some(LATEST_CALLS))?)))
            (card("Tools called most", &totals(database, &filter)?))
        },
        Some(_) => widgets::empty(
            "No call matches",
            "Choose a longer time, or fewer filters. New calls appear here as they end.",
            &html! {},
        ),
        None => widgets::empty(
            "No calls yet",
            "Calls from your agents, from shells and from this dashboard appear here as they end.",
            &html! {},
        ),
    };
    let body = html! {
        (widgets::heading(None, "Activity", &html! { (badge(Tone::Good, "Live")) " Every tool call through any Skillway of yours." }, &html! {}))
        @if !request.config.history.enabled { (widgets::callout(Tone::Warn, "`[history]` is switched off in the config, so new calls are not recorded.")) }
        form.row data-search role="search" {
            @for (key, label) in [("skill", "Skill"), ("tool", "Tool"), ("caller", "Caller")] { (field(label, "", &input(key, request.get(key), "Any"))) }
            (field("In the last", "", &select("since", span, &SPANS)))
            (tick("failed", "on", "Only failures", filter.failed))
        }
        div #calls data-live="1" { (content) }
    };
    Ok(Section::Activity.page("Activity", body))
}

fn over_time(timings: &[Timing], span_ms: i64, span: &str) -> Markup {
    // Columns lie on a fixed grid, so that they do not shift with each second.
    let width = span_ms / COLUMNS as i64;
    let mut spans = vec![Vec::new(); COLUMNS + 1];
    for timing in timings {
        let age = (now_ms() / width - timing.time_ms / width).clamp(0, COLUMNS as i64);
        spans[COLUMNS - age as usize].push(timing);
    }
    let columns = |column: fn(&[&Timing]) -> Column| spans.iter().map(|span| column(span)).collect::<Vec<_>>();
    let counts = columns(|span| Column {
        values: [span.len() as f64, failures(span) as f64],
        remark: format!("{}, {} failed", count(span.len(), "call"), failures(span)),
    });
    let latencies = columns(|span| Column {
        values: [percentile(span, 95), percentile(span, 50)],
        remark: format!(
            "Median {}, 95th percentile {}",
            duration(percentile(span, 50)),
            duration(percentile(span, 95))
        ),
    });
    let all = timings.iter().collect::<Vec<_>>();
    let start = format!("{span} ago");
    let share = format!("{:.1}% of calls", failures(&all) as f64 * 100.0 / all.len() as f64);
    html! {
        (widgets::figures(&[
            ("Calls", grouped(all.len()), &format!("in {span}")),
            ("Failures", grouped(failures(&all)), &share),
            ("Median", duration(percentile(&all, 50)), "a call"),
            ("95th percentile", duration(percentile(&all, 95)), "a server's start included"),
        ]))
        div.split.even {
            (card("Calls", &charts::columns([("ours", "Calls"), ("failed", "Failures")], &counts, |most| count(most as usize, "call"), &start)))
            (card("Latency", &charts::columns([("direct", "95th percentile"), ("ours", "Median")], &latencies, duration, &start)))
        }
    }
}

fn calls(calls: &[Call]) -> Markup {
    let rows = html! {
        @for call in calls.iter().rev() {
            tr {
                td { time datetime=(call.time) { (call.time) } }
                td.wide {
                    code { (call.skill) "." (call.tool) }
                    @if call.arguments.is_some() || call.preview.is_some() {
                        details id={"call " (call.id)} { summary { "Content" } @for text in call.arguments.iter().chain(&call.preview) { (files::text(text)) } }
                    }
                }
                td { (badge(if call.outcome == "ok" { Tone::Good } else { Tone::Bad }, &call.outcome)) }
                td { (call.caller.as_deref().unwrap_or("–")) }
                td.number { (duration(call.duration_ms)) }
                td.number { (files::size(call.result_bytes as u64)) }
            }
        }
    };
    table(&["Time", "Tool", "Outcome", "Caller", "Took#", "Result#"], &rows)
}

fn totals(database: &Connection, filter: &Filter) -> Result<Markup> {
    let rows = html! {
        @for total in filter.totals(database)?.iter().take(TOOLS) {
            tr {
                td.wide { code { (total.skill) "." (total.tool) } }
                @for figure in [grouped(total.calls as usize), grouped(total.failures as usize), duration(total.mean_ms), duration(total.longest_ms)] { td.number { (figure) } }
            }
        }
    };
    Ok(table(&["Tool", "Calls#", "Failures#", "Mean#", "Longest#"], &rows))
}
