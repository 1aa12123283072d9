//! A scratch home, and the programs that run in it.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::{Script, program};

/// A temporary folder that is `HOME`, holds `SKILLWAY_HOME`, and is the working folder.
pub struct Home {
    root: PathBuf,
    _folder: tempfile::TempDir,
}

/// What a command did. The home's own path is written as `~` in its text.
#[derive(Debug)]
pub struct Output {
    /// The exit code.
    pub code: i32,
    /// Standard output, as it came.
    pub bytes: Vec<u8>,
    /// Standard output.
    pub stdout: String,
    /// Standard error.
    pub stderr: String,
}

impl Output {
    /// Standard output as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }
}

impl std::fmt::Display for Output {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}--- stderr\n{}--- exit {}", self.stdout, self.stderr, self.code)
    }
}

impl Default for Home {
    fn default() -> Self {
        let folder = tempfile::Builder::new().prefix("skillway").tempdir().expect("a temporary folder");
        // The temporary folder of macOS lies behind a link.
        let root =
            if cfg!(unix) { folder.path().canonicalize().expect("its real path") } else { folder.path().to_owned() };
        Self { root, _folder: folder }
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        if self.path("state/daemon/address").exists() {
            self.run(&["stop"]);
        }
    }
}

impl Home {
    /// The full path of something in the home.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.join(relative)
    }

    /// Writes a file, and any folders above it.
    pub fn write(&self, relative: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> &Self {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().expect("a parent"))
            .and_then(|()| fs::write(path, bytes))
            .expect("the file is written");
        self
    }

    /// The text of a file; none if it is missing.
    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap_or_default()
    }

    /// Writes a valid skill into `folder`, named after it.
    pub fn skill(&self, folder: &str, description: &str, body: &str) -> &Self {
        let name = folder.rsplit('/').next().unwrap_or(folder);
        self.write(
            format!("{folder}/SKILL.md"),
            format!("---\nname: {name}\ndescription: {description}\n---\n\n{body}\n"),
        )
    }

    /// Makes a symbolic link.
    #[cfg(unix)]
    pub fn link(&self, relative: &str, target: &str) -> &Self {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().expect("a parent"))
            .and_then(|()| std::os::unix::fs::symlink(target, path))
            .expect("the link is made");
        self
    }

    /// Adds to the user's config, which is `config.toml` in the home.
    pub fn configure(&self, toml: &str) -> &Self {
        self.write("config.toml", format!("{}{toml}\n", self.read("config.toml")))
    }

    /// Configures a scripted server, with `more` lines in its entry.
    pub fn server(&self, name: &str, script: Script, more: &str) -> &Self {
        self.rewrite_script(name, script);
        let command = program("scripted-server");
        let script = self.path(format!("{name}.json"));
        self.configure(&format!("[servers.{name:?}]\ncommand = {command:?}\nargs = [{script:?}]\n{more}"))
    }

    /// Changes what a scripted server does from its next start, but not its configuration.
    pub fn rewrite_script(&self, name: &str, script: Script) {
        let script = Script { journal: Some(self.path(format!("{name}.journal"))), ..script };
        self.write(format!("{name}.json"), serde_json::to_vec(&script).expect("a script is JSON"));
    }

    /// How often a scripted server has recorded `event`, such as `start` or `tools/call echo`.
    pub fn times(&self, server: &str, event: &str) -> usize {
        self.read(&format!("{server}.journal")).lines().filter(|line| *line == event).count()
    }

    /// Whether a scripted server, or a child of it, is running.
    pub fn is_running(&self, server: &str) -> bool {
        fs::File::open(self.path(format!("{server}.alive"))).is_ok_and(|file| {
            let free = file.try_lock().is_ok();
            // Another test's child may hold a copy of the descriptor until it has started.
            _ = file.unlock();
            !free
        })
    }

    /// One of the workspace's programs, with an environment that knows only this home.
    pub fn command(&self, name: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program(name));
        command.args(args).current_dir(&self.root).env_clear().stdin(Stdio::null());
        command.envs(self.variables());
        command
    }

    /// That environment.
    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        let inherited = ["PATH", "PATHEXT", "SYSTEMROOT", "TEMP"]
            .into_iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?)));
        inherited.chain(["HOME", "USERPROFILE", "SKILLWAY_HOME"].map(|name| (name, self.root.clone().into()))).collect()
    }

    /// Runs `skillway` to its end.
    pub fn run(&self, args: &[&str]) -> Output {
        self.finish(&mut self.command("skillway", args))
    }

    /// Runs `command` to its end.
    pub fn finish(&self, command: &mut Command) -> Output {
        let output = command.output().expect("the command runs");
        let text = |bytes: &[u8]| self.anonymise(&String::from_utf8_lossy(bytes));
        Output {
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
            bytes: output.stdout,
        }
    }

    /// `text` with `~` in place of the home's path. The paths below it have `/` on every platform.
    pub fn anonymise(&self, text: &str) -> String {
        let root = self.root.to_string_lossy();
        if cfg!(unix) {
            return text.replace(&*root, "~");
        }
        // First as JSON writes a path, then as it is.
        [r"\\", r"\"].into_iter().fold(text.to_owned(), |text, separator| {
            let root = root.replace('\\', separator);
            let mut parts = text.split(&root);
            let first = parts.next().unwrap_or_default().to_owned();
            parts.fold(first, |done, part| {
                let (path, rest) = part.split_at(part.find([' ', '"', '`', '\n']).unwrap_or(part.len()));
                format!("{done}~{}{rest}", path.replace(separator, "/"))
            })
        })
    }
}
