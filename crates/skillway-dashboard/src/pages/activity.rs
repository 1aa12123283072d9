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
use crate::widgets::{self, Tone, card, field, input, select, table, tick, url};

/// Each span as the query has it, with its name.
const SPANS: [(&str, &str); 5] =
    [("15m", "15 minutes"), ("1h", "1 hour"), ("24h", "24 hours"), ("7d", "7 days"), ("30d", "30 days")];
const COLUMNS: usize = 48;
const CALLS_ON_A_PAGE: u32 = 50;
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
    let part = |key| request.given(key).map(|part| format!("*{part}*"));
    let since = humantime::parse_duration(span)?;
    let filter = Filter {
        skill: part("skill"),
        tool: part("tool"),
        caller: part("caller"),
        failed: request.has("failed"),
        since: Some(since),
        run: request.given("run").map(str::to_owned),
        ..Filter::default()
    };
    let paged = Filter { before: request.get("before").parse().ok(), ..filter.clone() };
    let database = database(request)?;
    let timings = database.as_ref().map(|database| filter.timings(database)).transpose()?.unwrap_or_default();
    let content = match &database {
        Some(database) if !timings.is_empty() => html! {
            (over_time(&timings, since.as_millis() as i64, name))
            (calls_card(request, paged.calls(database, Some(CALLS_ON_A_PAGE + 1))?))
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
        (widgets::heading(None, "Activity", &html! { span #pulse .badge.good { "Live" } " Every tool call through any Skillway of yours." }, &html! {}))
        @if !request.config.history.enabled { (widgets::callout(Tone::Warn, "`[history]` is switched off in the config, so new calls are not recorded.")) }
        form.row data-search role="search" {
            @for (key, label) in [("skill", "Skill"), ("tool", "Tool"), ("caller", "Caller")] { (field(label, "", &input(key, request.get(key), "Any"))) }
            (field("In the last", "", &select("since", span, &SPANS)))
            (tick("failed", "on", "Only failures", filter.failed))
            @if let Some(run) = &filter.run { (tick("run", run, "Only one run of code", true)) }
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

/// One page of `calls`, which has the oldest first, and one call more than a page if there are older ones.
fn calls_card(request: &PageRequest, mut calls: Vec<Call>) -> Markup {
    calls.reverse();
    let has_older = calls.len() > CALLS_ON_A_PAGE as usize;
    calls.truncate(CALLS_ON_A_PAGE as usize);
    let older = calls.last().filter(|_| has_older).map(|oldest| request.with("before", &oldest.id.to_string()));
    // The calls of one run stand together, at the place of its latest call.
    let mut groups: Vec<Vec<&Call>> = Vec::new();
    for call in &calls {
        match groups.iter_mut().find(|group| call.run.is_some() && group[0].run == call.run) {
            Some(group) => group.push(call),
            None => groups.push(vec![call]),
        }
    }
    let rows = html! {
        @for group in &groups {
            @if let Some(run) = &group[0].run {
                tr.run { th colspan="6" scope="rowgroup" { a href=(url("/activity", &[("run", run), ("since", "30d")])) { "A run of code" } ", with " (count(group.len(), "call")) " here" } }
            }
            @for call in group { (row(call)) }
        }
    };
    let body = html! {
        (table(&["Time", "Tool", "Outcome", "Caller", "Took#", "Result#"], &rows))
        @if older.is_some() || request.has("before") {
            nav.pager aria-label="Pages" {
                @if request.has("before") { a.button href=(request.with("before", "")) { "Latest" } }
                @if let Some(older) = older { a.button href=(older) { "Older" } }
            }
        }
    };
    card(if request.has("before") { "Older calls" } else { "Latest calls" }, &body)
}

fn row(call: &Call) -> Markup {
    html! {
        tr.of-run[call.run.is_some()] {
            td { time datetime=(call.time) { (call.time) } }
            td.wide {
                code { (call.skill) "." (call.tool) }
                @if let Some(reason) = &call.reason { small { (widgets::prose(reason)) } }
                @if call.arguments.is_some() || call.preview.is_some() {
                    details id={"call " (call.id)} { summary { "Content" } @for text in call.arguments.iter().chain(&call.preview) { (files::text(text)) } }
                }
            }
            td { (widgets::outcome(&call.outcome)) }
            td { (call.caller.as_deref().unwrap_or("–")) }
            td.number { (duration(call.duration_ms)) }
            td.number { (files::size(call.result_bytes as u64)) }
        }
    }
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
