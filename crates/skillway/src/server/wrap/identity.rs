//! Whether two starts are the same server, and so would list the same tools.
//!
//! They are if the name, the command, the program's files, the working folder and the variables
//! agree. Variables that differ on every run are left out: the usual ones by name, and others once
//! they have been seen to change without changing the tools.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use skillway_format::Digest;
use wildmatch::WildMatch;

use super::Wrap;

/// Variables that describe one run of an agent, a shell or a terminal.
const PER_RUN_VARIABLES: &str = "_ PWD OLDPWD SHLVL RANDOM COLUMNS LINES PID PPID *_PID *_PPID *SESSION_ID *SESSION_IDS \
    *SESSIONID *THREAD_ID *RUN_ID *REQUEST_ID *INVOCATION_ID *TRACE_ID TRACEPARENT TRACESTATE JOURNAL_STREAM \
    TERM TERM_* COLORTERM TTY *_TTY WINDOWID *_WINDOW_ID TMUX TMUX_PANE STY ZELLIJ* KITTY_* WEZTERM_* ALACRITTY_* \
    GHOSTTY_* ITERM_* KONSOLE_* GNOME_TERMINAL_* WT_SESSION WSL_INTEROP STARSHIP_SESSION_KEY ATUIN_* DIRENV_* \
    SSH_AUTH_SOCK SSH_CLIENT SSH_CONNECTION DESKTOP_STARTUP_ID XDG_ACTIVATION_TOKEN XPC_* LAUNCHINSTANCEID \
    FNM_MULTISHELL_PATH NPM_CONFIG_USER_AGENT VSCODE_* CLAUDE_CODE_MESSAGING_* CLAUDE_CODE_CHILD_* \
    CLAUDE_CODE_SSE_PORT GEMINI_CLI_IDE_*";

/// An argument that names such a file is the server's data, which changes with each use.
const DATA_EXTENSIONS: [&str; 7] = ["db", "sqlite", "sqlite3", "duckdb", "log", "jsonl", "csv"];

/// How many different values a variable must have had, with the same tools, to count as per-run.
const RUNS_TO_LEARN: usize = 3;
/// How many starts are remembered for that. Several agents may take turns.
const REMEMBERED_RUNS: usize = 12;

pub(super) struct Identity {
    /// A digest of everything but the variables.
    command: Digest,
    /// The variables that are not per-run by name.
    variables: BTreeMap<String, String>,
}

/// What earlier starts of one command have shown about its variables.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct LearnedVariables {
    pub per_run: BTreeSet<String>,
    runs: Vec<Run>,
}

#[derive(Serialize, Deserialize)]
struct Run {
    tools_digest: String,
    /// One byte of each value's digest: enough to see a change, and too little to test a guess at a password.
    fingerprints: BTreeMap<String, u8>,
}

impl Identity {
    /// `program` is the file that the command resolves to.
    pub fn of(wrap: &Wrap, program: &Path) -> Self {
        let named_files = wrap.args.iter().filter_map(|arg| file_named_by(arg));
        let stamps: Vec<_> = [program.to_owned()].into_iter().chain(named_files).map(|file| stamp(&file)).collect();
        let folder = std::env::current_dir().ok();
        let command = Digest::of(format!("{:?}", (&wrap.name, &wrap.program, &wrap.args, stamps, folder)));

        let per_run: Vec<WildMatch> = PER_RUN_VARIABLES.split_whitespace().map(WildMatch::new).collect();
        let variables = wrap.environment.iter().filter_map(|(name, value)| {
            let name = name.to_string_lossy();
            let upper = name.to_ascii_uppercase();
            let value = if upper == "PATH" { real_folders(value) } else { format!("{value:?}") };
            per_run.iter().all(|pattern| !pattern.matches(&upper)).then(|| (name.into_owned(), value))
        });
        Self { command, variables: variables.collect() }
    }

    /// Names the command, whatever its variables are.
    pub fn command_key(&self) -> String {
        self.command.hex()[..32].to_owned()
    }

    /// Names the variables that count.
    pub fn variables_key(&self, learned: &LearnedVariables) -> String {
        let counted: Vec<_> = self.variables.iter().filter(|(name, _)| !learned.per_run.contains(*name)).collect();
        Digest::of(format!("{} {counted:?}", self.command)).hex()[..32].to_owned()
    }

    /// Records that a start which found no cache has listed `tools`.
    pub fn learn(&self, learned: &mut LearnedVariables, tools: &str) {
        // A mode such as `readonly` or `2` is somebody's choice, however often it changes.
        let looks_generated = |value: &str| value.trim_matches('"').len() >= 4 && value.contains(char::is_numeric);
        let candidates = self.variables.iter().filter(|(_, value)| looks_generated(value));
        let fingerprints = candidates.map(|(name, value)| (name.clone(), Digest::of(value).as_bytes()[0])).collect();
        let latest = Run { tools_digest: Digest::of(tools).hex(), fingerprints };

        for (name, fingerprint) in &latest.fingerprints {
            let earlier = learned.runs.iter().rev().filter(|run| run.fingerprints.contains_key(name));
            let alike = earlier.take(RUNS_TO_LEARN - 1).filter(|run| run.tools_digest == latest.tools_digest);
            let values: BTreeSet<u8> = alike.map(|run| run.fingerprints[name]).chain([*fingerprint]).collect();
            if values.len() == RUNS_TO_LEARN {
                learned.per_run.insert(name.clone());
            }
        }
        learned.runs.push(latest);
        learned.runs.drain(..learned.runs.len().saturating_sub(REMEMBERED_RUNS));
    }
}

/// The script or the settings file that `arg` names, alone or as in `--config=FILE`.
fn file_named_by(arg: &OsStr) -> Option<PathBuf> {
    let after_flag = arg.to_str().filter(|arg| arg.starts_with('-')).and_then(|arg| arg.split_once('='));
    let path = after_flag.map_or(Path::new(arg), |(_, value)| Path::new(value));
    let is_data = path.extension().is_some_and(|extension| DATA_EXTENSIONS.iter().any(|data| extension == *data));
    (!is_data && path.is_file()).then(|| path.to_owned())
}

fn stamp(file: &Path) -> impl std::fmt::Debug + use<> {
    (file.canonicalize().ok(), file.metadata().ok().map(|file| (file.len(), file.modified().ok())))
}

/// The folders of a `PATH` with links followed. Some version managers make a new link for each shell.
fn real_folders(path: &OsStr) -> String {
    format!("{:?}", std::env::split_paths(path).filter_map(|folder| folder.canonicalize().ok()).collect::<Vec<_>>())
}
