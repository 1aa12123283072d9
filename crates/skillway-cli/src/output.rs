//! Printing. Standard output holds results, standard error everything else, and no text from
//! a skill or a server reaches a terminal as a control sequence.

use std::fmt::{Debug, Display};
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use serde_json::{Value, json};
use skillway::format::Problem;
use skillway_app::report::{self, EVENT_TARGET, Level, Reporter, harmless};
use skillway_config::document::members;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::{self, Layer, SubscriberExt};

use crate::prompt::{agrees, is_attended};

/// Prints a line of the result.
pub fn line(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{}", harmless(&text.to_string()))
}

pub fn json(value: &Value) -> io::Result<()> {
    print_json(format!("{value:#}"))
}

/// The same on one line.
pub fn json_line(value: &Value) -> io::Result<()> {
    print_json(value.to_string())
}

fn print_json(text: String) -> io::Result<()> {
    writeln!(io::stdout(), "{}", escaped(text))
}

/// JSON escapes the C0 controls but not the C1 ones, which terminals also obey.
fn escaped(mut text: String) -> String {
    for c in ('\u{7f}'..='\u{9f}').filter(|c| text.contains(*c)).collect::<Vec<_>>() {
        text = text.replace(c, &format!("\\u{:04x}", u32::from(c)));
    }
    text
}

/// The person who reads standard error.
pub struct Stderr;

impl Reporter for Stderr {
    fn say(&self, level: Level, text: &str) {
        let text = harmless(text);
        let (tag, json_level) = match level {
            Level::Plain => ("", "info"),
            Level::Note => ("note: ", "info"),
            Level::Warning => ("warning: ", "warn"),
            Level::Error => ("error: ", "error"),
        };
        if LOGS_JSON.load(Ordering::Relaxed) {
            log_object(&json!({"level": json_level, "message": text}));
        } else {
            _ = writeln!(io::stderr(), "{tag}{text}");
        }
    }

    fn progress(&self, text: &str) {
        progress(text);
    }

    fn percentage(&self, label: &str, percent: Option<usize>) {
        _ = match percent {
            _ if !io::stderr().is_terminal() => Ok(()),
            Some(percent) => write!(io::stderr(), "\r{label}: {percent}%"),
            None => writeln!(io::stderr()),
        };
    }

    fn agrees(&self, details: &[String], question: &str) -> bool {
        if is_attended() {
            details.iter().for_each(say);
        }
        agrees(question)
    }
}

/// Prints a line for the person, beside the result.
pub fn say(text: impl Display) {
    Stderr.say(Level::Plain, &text.to_string());
}

pub fn note(text: impl Display) {
    Stderr.note(&text.to_string());
}

pub fn warn(text: impl Display) {
    Stderr.warn(&text.to_string());
}

pub fn error(text: impl Display) {
    Stderr.say(Level::Error, &text.to_string());
}

pub fn problems<'a>(problems: impl IntoIterator<Item = &'a Problem>) {
    report::problems(&Stderr, problems);
}

static LOGS_JSON: AtomicBool = AtomicBool::new(false);

/// From now on standard error has one JSON object a line, and also has a gateway's calls and refusals.
pub fn log_json() {
    LOGS_JSON.store(true, Ordering::Relaxed);
}

fn log_object(fields: &Value) {
    let mut line = json!({"time": humantime::format_rfc3339_millis(SystemTime::now()).to_string(), "level": "info"});
    members(fields).for_each(|(key, value)| line[key] = value.clone());
    _ = io::stderr().write_all(format!("{}\n", escaped(line.to_string())).as_bytes());
}

/// Says what is taking time, if a person is there to read it.
pub fn progress(text: impl Display) {
    if io::stderr().is_terminal() {
        say(text);
    }
}

/// Prints what the libraries log with `tracing`.
struct LogPrinter;

impl<S: tracing::Subscriber> Layer<S> for LogPrinter {
    fn enabled(&self, metadata: &tracing::Metadata, _: layer::Context<S>) -> bool {
        metadata.target() != EVENT_TARGET || LOGS_JSON.load(Ordering::Relaxed)
    }

    fn on_event(&self, event: &tracing::Event, _: layer::Context<S>) {
        let mut parts = Vec::new();
        event.record(&mut |field: &tracing::field::Field, value: &dyn Debug| {
            parts.push(if field.name() == "message" { format!("{value:?}") } else { format!("{field}={value:?}") });
        });
        let text = parts.join(" ");
        let target = event.metadata().target();
        match *event.metadata().level() {
            _ if target == EVENT_TARGET => log_object(&serde_json::from_str(&text).unwrap_or_default()),
            tracing::Level::ERROR => error(text),
            tracing::Level::WARN => warn(text),
            _ if target.starts_with("skillway_app") => say(text),
            level => say(format_args!("{level} {target}: {text}")),
        }
    }
}

/// Sends our own log to standard error. `SKILLWAY_LOG=debug` adds that of rmcp, which shows whole messages.
pub fn init_log() {
    let asked: Option<LevelFilter> = std::env::var("SKILLWAY_LOG").ok().and_then(|level| level.parse().ok());
    let targets = Targets::new().with_targets([("skillway_app", LevelFilter::INFO), (EVENT_TARGET, LevelFilter::INFO)]);
    let targets = match asked {
        Some(level) => targets.with_default(level),
        None => targets.with_target("skillway", LevelFilter::WARN),
    };
    _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(LogPrinter).with(targets));
}
