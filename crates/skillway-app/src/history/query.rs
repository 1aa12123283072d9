//! Questions to the history.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use rusqlite::{Connection, Row, named_params};
use serde::Serialize;

const WHERE: &str = "id > :after AND (:before IS NULL OR id < :before) AND time_ms >= :since
    AND (:skill IS NULL OR skill GLOB :skill OR (instr(:skill, '.') AND skill || '.' || tool GLOB :skill))
    AND (:tool IS NULL OR tool GLOB :tool OR (instr(:tool, '.') AND skill || '.' || tool GLOB :tool))
    AND (:caller IS NULL OR caller GLOB :caller)
    AND (:run IS NULL OR id IN (SELECT id FROM details WHERE run = :run))
    AND (NOT :failed OR outcome != 'ok')";

/// Which calls are meant. In a name, `*` is a wildcard and letter case does not matter. `skill` and `tool` each also
/// take `SKILL.TOOL`.
#[derive(Clone, Default)]
pub struct Filter {
    pub skill: Option<String>,
    pub tool: Option<String>,
    pub caller: Option<String>,
    pub failed: bool,
    pub since: Option<Duration>,
    /// Only those after the call of this id.
    pub after: i64,
    /// Only those before the call of this id.
    pub before: Option<i64>,
    /// Only those of this run of code.
    pub run: Option<String>,
}

#[derive(Serialize)]
pub struct Call {
    pub id: i64,
    pub time: String,
    pub caller: Option<String>,
    pub skill: String,
    pub tool: String,
    pub duration_ms: f64,
    pub outcome: String,
    pub argument_bytes: i64,
    pub result_bytes: i64,
    pub arguments: Option<String>,
    pub preview: Option<String>,
    /// Why it had no result, where that is known.
    pub reason: Option<String>,
    /// The run of code that made it.
    pub run: Option<String>,
}

/// The calls of one tool.
#[derive(Serialize)]
pub struct Total {
    pub skill: String,
    pub tool: String,
    pub calls: i64,
    pub failures: i64,
    pub mean_ms: f64,
    pub longest_ms: f64,
    pub result_bytes: i64,
}

/// What a chart needs of a call.
pub struct Timing {
    pub time_ms: i64,
    pub duration_ms: f64,
    pub failed: bool,
}

/// How calls are spread over the hours of the clock that have any.
pub struct Usage {
    pub calls_by_hour: Vec<usize>,
    /// A skill, its tool, and the number of hours in which that was called.
    pub hours_by_tool: Vec<(String, String, usize)>,
}

/// The time as the history writes it.
pub fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
}

pub fn last_id(database: &Connection) -> Result<i64> {
    Ok(database.query_row("SELECT coalesce(max(id), 0) FROM calls", [], |row| row.get(0))?)
}

impl Filter {
    /// The latest `limit` calls, or all; the oldest first.
    pub fn calls(&self, database: &Connection, limit: Option<u32>) -> Result<Vec<Call>> {
        let query = format!(
            "SELECT * FROM (SELECT id, strftime('%Y-%m-%dT%H:%M:%fZ', time_ms / 1000.0, 'unixepoch'), caller, skill, tool,
            duration_ms, outcome, argument_bytes, result_bytes, arguments, preview, reason, run
                FROM calls LEFT JOIN details USING (id) WHERE {WHERE} ORDER BY id DESC LIMIT {}) ORDER BY id",
            limit.map_or(-1, i64::from)
        );
        self.select(database, &query, |row| {
            let (
                id,
                time,
                caller,
                skill,
                tool,
                duration_ms,
                outcome,
                argument_bytes,
                result_bytes,
                arguments,
                preview,
                reason,
                run,
            ) = row.try_into()?;
            Ok(Call {
                id,
                time,
                caller,
                skill,
                tool,
                duration_ms,
                outcome,
                argument_bytes,
                result_bytes,
                arguments,
                preview,
                reason,
                run,
            })
        })
    }

    /// The tool that is called most comes first.
    pub fn totals(&self, database: &Connection) -> Result<Vec<Total>> {
        let query = format!(
            "SELECT skill, tool, count(*) AS calls, sum(outcome != 'ok'), round(avg(duration_ms), 1), round(max(duration_ms), 1),
            sum(result_bytes) FROM calls WHERE {WHERE} GROUP BY skill, tool ORDER BY calls DESC, skill, tool"
        );
        self.select(database, &query, |row| {
            let (skill, tool, calls, failures, mean_ms, longest_ms, result_bytes) = row.try_into()?;
            Ok(Total { skill, tool, calls, failures, mean_ms, longest_ms, result_bytes })
        })
    }

    /// The quickest first.
    pub fn timings(&self, database: &Connection) -> Result<Vec<Timing>> {
        let query =
            format!("SELECT time_ms, duration_ms, outcome != 'ok' FROM calls WHERE {WHERE} ORDER BY duration_ms");
        self.select(database, &query, |row| {
            Ok(Timing { time_ms: row.get(0)?, duration_ms: row.get(1)?, failed: row.get(2)? })
        })
    }

    /// It leaves out what was called from a shell or the dashboard, and what never ran.
    pub fn usage_by_models(&self, database: &Connection) -> Result<Usage> {
        let calls = format!(
            "(SELECT skill, tool, time_ms / 3600000 AS hour FROM calls WHERE {WHERE}
            AND coalesce(caller, '') NOT IN ('shell', 'dashboard') AND outcome IN ('ok', 'error'))"
        );
        let count = |row: &Row, column: usize| row.get::<_, u32>(column).map(|count| count as usize);
        let by_tool = format!("SELECT skill, tool, count(DISTINCT hour) FROM {calls} GROUP BY 1, 2 ORDER BY 1, 2");
        Ok(Usage {
            calls_by_hour: self
                .select(database, &format!("SELECT count(*) FROM {calls} GROUP BY hour"), |row| count(row, 0))?,
            hours_by_tool: self.select(database, &by_tool, |row| Ok((row.get(0)?, row.get(1)?, count(row, 2)?)))?,
        })
    }

    fn select<T>(
        &self,
        database: &Connection,
        query: &str,
        read: impl Fn(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let since =
            self.since.map_or(0, |since| now_ms().saturating_sub(since.as_millis().try_into().unwrap_or(i64::MAX)));
        let [skill, tool, caller] = [&self.skill, &self.tool, &self.caller].map(|name| name.as_deref().map(glob));
        let values = named_params! {
            ":after": self.after, ":before": self.before, ":since": since, ":run": self.run,
            ":skill": skill, ":tool": tool, ":caller": caller, ":failed": self.failed,
        };
        Ok(database.prepare(query)?.query_map(values, read)?.collect::<rusqlite::Result<_>>()?)
    }
}

/// SQLite's pattern for `name` in any letter case. Its own case folding knows only ASCII.
fn glob(name: &str) -> String {
    let class = |c: char| match c {
        '[' => "[[]".to_owned(),
        c if c.is_alphabetic() => format!("[{c}{}{}]", c.to_lowercase(), c.to_uppercase()),
        c => c.to_string(),
    };
    name.chars().map(class).collect()
}
