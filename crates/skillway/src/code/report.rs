//! What is said when code fails: the line, the cause, and the calls that had run. None of those is undone or repeated.

use std::fmt::Write;

use itertools::Itertools;
use serde_json::Value;

use super::messages::Failure;
use crate::error::{Error, ErrorKind};
use crate::results::shape::Shape;
use crate::text::{prefix, shorten};

/// Lines of the list of calls. Those in the middle go first.
const MAX_LINES: usize = 30;
const MAX_LOG_CHARS: usize = 3000;

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Done,
    Failed,
    NotRun,
    Unknown,
}

struct Call {
    tool: String,
    arguments: String,
    ending: Ending,
    /// The shape of its result, for the first call of each tool. A wrong guess at that is why most code fails.
    shape: Option<String>,
}

/// The calls of one run, in the order in which they began.
#[derive(Default)]
pub(super) struct Calls(Vec<Call>);

impl Calls {
    /// Returns the call's place.
    pub fn begin(&mut self, skill: &str, tool: &str, arguments: &str) -> usize {
        let tool = shorten(&format!("{skill}.{tool}"), 100);
        self.0.push(Call { tool, arguments: shorten(arguments, 80), ending: Ending::Unknown, shape: None });
        self.0.len() - 1
    }

    pub fn end(&mut self, at: usize, outcome: &Result<Value, Error>) {
        let is_first = !self.0.iter().any(|other| other.tool == self.0[at].tool && other.shape.is_some());
        let call = &mut self.0[at];
        call.shape =
            outcome.as_ref().ok().filter(|_| is_first).map(|value| Shape::of(value, &|_| Some(true)).text(300));
        call.ending = match outcome {
            Ok(_) => Ending::Done,
            Err(Error::Start { .. } | Error::LoginNeeded { .. }) => Ending::NotRun,
            Err(error) => match error.kind() {
                ErrorKind::Usage | ErrorKind::Refused => Ending::NotRun,
                ErrorKind::Failed => Ending::Failed,
                ErrorKind::Unavailable => Ending::Unknown,
            },
        };
    }

    /// The error for a run of `code` that ended in `failure`.
    pub fn error(&self, code: &str, failure: &Failure, logs: &[String]) -> Error {
        let source = failure.line.and_then(|line| code.lines().enumerate().take(line).last());
        let mut text = match source {
            Some((at, line)) => format!(
                "The code failed at line {}: {}\n  {} | {}",
                at + 1,
                failure.message,
                at + 1,
                shorten(line, 200)
            ),
            None => format!("The code failed: {}", failure.message),
        };
        let has_run = self.0.iter().any(|call| call.ending != Ending::NotRun);
        text.push_str(if has_run {
            "\n\nBefore that, it had made these calls, which are not undone:"
        } else {
            "\n\nNo tool had run."
        });
        let mut lines = if has_run { self.lines() } else { Vec::new() };
        if lines.len() > MAX_LINES {
            lines.splice(MAX_LINES / 3..lines.len() - 2 * MAX_LINES / 3, ["…".to_owned()]);
        }
        lines.iter().for_each(|line| _ = write!(text, "\n- {line}"));
        let log = logs.iter().flat_map(|line| [prefix(line, MAX_LOG_CHARS), "\n"]).take(2 * MAX_LOG_CHARS).join("");
        if !log.is_empty() {
            let shown = prefix(&log, MAX_LOG_CHARS);
            _ = write!(
                text,
                "\n\nIt had logged:\n{}{}",
                shown.trim_end(),
                if shown.len() < log.len() { "…" } else { "" }
            );
        }
        let kind = match failure.kind {
            // These two kinds promise that nothing was run.
            Some(ErrorKind::Usage | ErrorKind::Refused) if has_run => ErrorKind::Failed,
            None if !has_run && failure.message.starts_with("SyntaxError") => ErrorKind::Usage,
            kind => kind.unwrap_or(ErrorKind::Failed),
        };
        Error::Relayed { kind, message: text }
    }

    /// A line for each row of calls that were to one tool and ended alike.
    fn lines(&self) -> Vec<String> {
        let mut begun = 0;
        let line = |row: &[Call]| {
            let last = &row[row.len() - 1];
            let numbers = if row.len() == 1 {
                (begun + 1).to_string()
            } else {
                format!("{} to {}", begun + 1, begun + row.len())
            };
            begun += row.len();
            let ending = match last.ending {
                Ending::Done => "done",
                Ending::Failed => "failed",
                Ending::NotRun => "refused, and not run",
                Ending::Unknown => "not finished, and may or may not have taken effect",
            };
            let shape = row
                .iter()
                .find_map(|call| call.shape.as_ref())
                .map(|shape| format!("; gave {shape}"))
                .unwrap_or_default();
            format!(
                "{numbers}: {}{} {}: {ending}{shape}",
                last.tool,
                if row.len() == 1 { "" } else { ", the last with" },
                last.arguments
            )
        };
        self.0.chunk_by(|a, b| a.tool == b.tool && a.ending == b.ending).map(line).collect()
    }
}
