//! From a server's config entry to the command that starts it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;
use skillway_format::Digest;
use tokio::process::Command;
use wildmatch::WildMatch;

use crate::limits::MAX_CHAIN;
use crate::sys::env_file::parse_env_file;
use crate::sys::masking::Secrets;
use crate::sys::variables::{Environment, PRIVATE_PREFIX, canonical, is_basic};

/// Counts the Skillways above a process, so that one which is its own server stops.
const DEPTH: &str = "SKILLWAY_DEPTH";

/// How to start a server that speaks on its standard input and output.
///
/// Every text may hold `${VARIABLES}` and begin with `~/`. They are expanded at each start,
/// and nowhere else.
#[derive(Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Launch {
    /// The program: a path, or a name to look up in `PATH`. No shell reads it.
    pub command: String,
    /// Its arguments.
    pub args: Vec<String>,
    /// Variables to set.
    pub env: BTreeMap<String, String>,
    /// A file of further variables, in `.env` form. Those of `env` win.
    pub env_file: Option<String>,
    /// Names of our own variables to pass on beside the basic ones; `*` is a wildcard.
    pub pass_env: Vec<String>,
    /// More such names, which depend on the agent that we serve. Unlike `pass_env`, they do not make it another server.
    pub inherited_env: Vec<String>,
    /// Names of our own variables that it does not get, unless one of those two lists names them exactly.
    /// `SKILLWAY_DEPTH`, which counts the Skillways that start one another, may be among them.
    pub withheld_env: Vec<String>,
    /// Its working folder.
    pub cwd: Option<String>,
    /// The folder that a relative `command`, `env_file` or `cwd` starts from.
    pub base: PathBuf,
    /// The folder that it inherits if it has no `cwd`; ours by default.
    pub working_folder: PathBuf,
}

/// Arguments and variables may be secrets, so they are not shown.
impl std::fmt::Debug for Launch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Launch").field("command", &self.command).finish_non_exhaustive()
    }
}

impl Launch {
    /// Runs `command` with these arguments.
    pub fn new(command: impl Into<String>, args: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { command: command.into(), args: args.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Tells one configuration from another. Variables count unexpanded: a new token is the
    /// same server, and an agent that passes us none must still find the cache.
    pub(super) fn key(&self) -> Digest {
        let has_paths = self.command.contains(std::path::is_separator) && Path::new(&self.command).is_relative();
        let base = (has_paths || self.cwd.is_some() || self.env_file.is_some()).then(|| self.base.to_string_lossy());
        // A command such as `python server.py` is a different server in each project.
        let names_a_file_here = |arg: &String| Path::new(arg).is_relative() && self.working_folder.join(arg).is_file();
        let here = (self.cwd.is_none() && self.args.iter().any(names_a_file_here))
            .then(|| self.here().to_string_lossy().into_owned());
        Digest::of(
            json!([self.command, self.args, self.env, self.env_file, self.pass_env, self.cwd, base, here]).to_string(),
        )
    }

    fn here(&self) -> PathBuf {
        std::path::absolute(self.working_folder.join(".")).unwrap_or_default()
    }

    /// A hash of the program, arguments, folder and variables that the server would get.
    pub(super) fn meaning(&self, ours: &Environment, inherited: bool) -> Result<Digest, String> {
        let (command, _) = self.prepare(ours)?;
        let command = command.as_std();
        // Variables that describe the caller's terminal and shell do not make it a different server.
        let counts = |name: &str| {
            let is_basic = is_basic(name) && !self.env.contains_key(name);
            ![DEPTH, "_", "PWD", "OLDPWD", "SHLVL"].contains(&name)
                && (!is_basic || (inherited && !["TERM", "SHELL", "WSL_INTEROP"].contains(&name)))
        };
        let variables: Vec<_> = command.get_envs().filter(|(name, _)| counts(&name.to_string_lossy())).collect();
        // A working folder that was deleted and created again counts as a different folder. Windows cannot delete one.
        let folder = command.get_current_dir().filter(|_| cfg!(unix));
        let born = folder.and_then(|folder| folder.metadata().ok()?.created().ok());
        Ok(Digest::of(format!(
            "{:?} {:?} {:?} {born:?} {variables:?}",
            command.get_program(),
            command.get_args().collect::<Vec<_>>(),
            command.get_current_dir()
        )))
    }

    /// The command, and the secrets that it carries; or why there is none. It blocks.
    pub(super) fn prepare(&self, ours: &Environment) -> Result<(Command, Secrets), String> {
        let depth = ours.get(DEPTH).and_then(|depth| depth.to_str()?.parse().ok()).unwrap_or(0_usize);
        if depth >= MAX_CHAIN {
            return Err(format!(
                "{depth} Skillways are starting one another, which is the limit; remove Skillway itself from its own servers"
            ));
        }
        let mut secrets = Secrets::default();
        let mut expand = |place: &str, text: &str| {
            ours.expand_noting(&ours.with_home(text), &mut |name, value| secrets.note(name, value))
                .map_err(|error| format!("in `{place}`, {error}"))
        };
        let program = expand("command", &self.command)?;

        let cwd = self.cwd.as_ref().map(|cwd| expand("cwd", cwd)).transpose()?.map(|cwd| self.base.join(cwd));
        let mut given = match &self.env_file {
            Some(file) => read_env_file(&self.base.join(expand("env_file", file)?))?,
            None => Vec::new(),
        };
        for (name, value) in &self.env {
            given.push((name.clone(), expand(&format!("env.{name}"), value)?));
        }

        // An argument may also name one of the entry's own variables. Ours win, as they do in `env`.
        let own = given.iter().map(|(name, value)| (OsString::from(name), OsString::from(value)));
        let for_args: Environment = own.chain(ours.iter().map(|(name, value)| (name.clone(), value.clone()))).collect();
        let args = self
            .args
            .iter()
            .map(|arg| for_args.expand_noting(&ours.with_home(arg), &mut |name, value| secrets.note(name, value)));
        let args = args.collect::<Result<Vec<_>, _>>().map_err(|error| format!("in `args`, {error}"))?;
        let mut env = BTreeMap::new();
        let passed_names = [&self.pass_env[..], &self.inherited_env].concat();
        let passed: Vec<_> = passed_names.iter().map(|name| WildMatch::new_case_insensitive(name)).collect();
        for (name, value) in ours.iter() {
            let text = name.to_string_lossy();
            let is_among = |names: &[String]| names.iter().any(|own| own.eq_ignore_ascii_case(&text));
            if text.starts_with(PRIVATE_PREFIX) || (is_among(&self.withheld_env) && !is_among(&passed_names)) {
                continue;
            }
            if !is_basic(&text) {
                if !passed.iter().any(|pattern| pattern.matches(&text)) {
                    continue;
                }
                // Most of a whole environment is no secret, and masking it would garble a server's words.
                let note = if passed_names.iter().all(|pattern| pattern == "*") {
                    Secrets::note_if_named
                } else {
                    Secrets::note
                };
                note(&mut secrets, &text, &value.to_string_lossy());
            } else if text.to_ascii_uppercase().ends_with("PROXY") {
                secrets.note_if_named("", &value.to_string_lossy());
            }
            env.insert(name.clone(), value.clone());
        }
        for (name, value) in given {
            secrets.note(&name, &value);
            env.insert(canonical(name.into()), value.into());
        }
        if depth > 0 || !self.withheld_env.iter().any(|name| name == DEPTH) {
            env.insert(DEPTH.into(), (depth + 1).to_string().into());
        }
        args.iter().for_each(|arg| secrets.note_if_named("", arg));
        // `--token VALUE` and `--token=VALUE`; other arguments are names of packages and files.
        let flagged = args
            .windows(2)
            .map(|pair| (pair[0].as_str(), pair[1].as_str()))
            .chain(args.iter().filter_map(|arg| arg.split_once('=')));
        flagged.filter(|(flag, _)| flag.starts_with("--")).for_each(|(flag, value)| secrets.note_if_named(flag, value));

        if let Some(cwd) = cwd.as_ref().filter(|cwd| !cwd.is_dir()) {
            return Err(
                secrets.mask(&format!("its `cwd`, {}, is not a folder; correct it in the config", cwd.display()))
            );
        }
        let mut command = Command::new(
            self.find(&program, env.get(&OsString::from("PATH"))).map_err(|reason| secrets.mask(&reason))?,
        );
        command.args(args).env_clear().envs(env);
        if let Some(cwd) = cwd.or_else(|| Some(self.here()).filter(|here| here.is_dir())) {
            command.current_dir(cwd);
        }
        Ok((command, secrets))
    }

    /// Looks the program up as a shell would, which on Windows turns `npx` into `npx.cmd`.
    fn find(&self, program: &str, path: Option<&OsString>) -> Result<PathBuf, String> {
        let base = std::path::absolute(self.base.join(".")).unwrap_or_default();
        which::which_in(program, path, &base).map_err(|_| {
            let first_word = program.split_whitespace().next().unwrap_or_default();
            if first_word != program && which::which_in(first_word, path, &base).is_ok() {
                format!("`command` must be the program alone, `{first_word}`; put its arguments in `args`")
            } else if program.contains(std::path::is_separator) {
                format!("{} is missing or not executable; correct `command` in the config", base.join(program).display())
            } else {
                let path = path.map(|path| path.to_string_lossy()).unwrap_or_default();
                format!("the command `{first_word}` was not found; install it, or give its full path in the config. PATH was: {path}")
            }
        })
    }
}

/// No message quotes a line, since it may hold a secret.
fn read_env_file(path: &Path) -> Result<Vec<(String, String)>, String> {
    let fault = |reason: String| format!("its `env_file`, {}, {reason}", path.display());
    let bytes = std::fs::read(path).map_err(|error| fault(format!("cannot be read: {error}")))?;
    let text = skillway_format::decode(&bytes).map_err(|problem| fault(format!("cannot be read: {problem}")))?;
    if text.split("\r\n").any(|line| line.contains('\r')) {
        return Err(fault("has lines that end in a bare carriage return; save it with LF or CRLF".to_owned()));
    }
    let (pairs, unread_lines) = parse_env_file(&text);
    if let Some(line) = unread_lines.first() {
        tracing::warn!("{}:{line} is not NAME=value, and is ignored", path.display());
    }
    Ok(pairs)
}
