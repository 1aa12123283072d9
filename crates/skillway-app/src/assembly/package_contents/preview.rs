//! What a person is shown of a package, or of a change to it, before they say yes. Hidden characters are spelt out.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::{Value, json};
use skillway::format::{hidden_characters, reveal};
use skillway::internal::{Snapshot, shorten};
use skillway_config::document::{Object, members, scalar, texts};
use skillway_config::lock::Locked;
use skillway_config::package::Package;
use skillway_config::placeholders::references;

use super::resolve::Resolved;
use super::skills::{files_in, prefix};
use crate::report::difference;
use crate::report::{as_text, count};

/// How many lines with hidden characters are shown.
const MAX_HIDDEN_LINES: usize = 20;
/// The variables that every server of a package may use, and that the user need not give.
const BUILT_IN: [&str; 4] = ["PLUGIN_ROOT", "PLUGIN_DATA", "HOME", "CLAUDE_PROJECT_DIR"];

/// Text from a package, on one line.
fn one_line(text: &str) -> String {
    reveal(text).replace('\n', "\\n")
}

/// The version and the commit, as far as it has them.
pub fn revision(locked: &Locked) -> String {
    let commit = locked.commit.as_ref().map(|commit| format!("commit {}", commit.chars().take(12).collect::<String>()));
    let content = locked.digest.as_ref().filter(|_| commit.is_none()).map(|digest| digest.chars().take(19).collect());
    let parts = locked.version.iter().chain(&locked.tag).cloned().chain(commit).chain(content);
    Some(one_line(&parts.unique().join(", ")))
        .filter(|said| !said.is_empty())
        .unwrap_or_else(|| "a local folder".to_owned())
}

/// All that decides what a server of `package` runs or reaches.
pub fn command_line(package: &Package, server: &Object) -> String {
    let server = Value::from(package.filled(server, None));
    let quoted = |word: String| {
        if word.is_empty() || word.contains([' ', '"', '\'', '\t']) { format!("{word:?}") } else { word }
    };
    let pairs = |key: &str, gap: &str| {
        let is_told = |(name, value): &(&String, String)| {
            !(name.contains("PLUGIN_") && ["${PLUGIN_ROOT}", "${PLUGIN_DATA}"].contains(&value.as_str()))
        };
        let all = members(&server[key]).filter_map(|(name, value)| Some((name, scalar(value)?)));
        all.filter(is_told).map(|(name, value)| format!("{name}{gap}{}", quoted(value))).collect::<Vec<_>>()
    };
    let words = pairs("env", "=")
        .into_iter()
        .chain(["command", "url", "args"].iter().flat_map(|key| texts(&server[key])).map(quoted));
    let more = [
        ("headers", pairs("headers", ": ")),
        ("in", texts(&server["cwd"])),
        ("with your", texts(&server["pass_env"])),
        ("with the file", texts(&server["env_file"])),
    ];
    let more = more
        .into_iter()
        .filter(|(_, items)| !items.is_empty())
        .map(|(label, items)| format!("({label} {})", items.join(", ")));
    one_line(&words.chain(more).join(" "))
}

/// The skills and the servers that `package` is locked at.
pub fn of_locked(package: &Package) -> Vec<String> {
    let Some(locked) = &package.locked else { return Vec::new() };
    let names = locked.skills.values().map(|skill| &skill.name).join(", ");
    let elsewhere =
        locked.git.iter().chain(&locked.url).map(|address| format!("Its files come from {}", one_line(address)));
    let skills = (!names.is_empty()).then(|| format!("{}: {}", count(locked.skills.len(), "skill"), one_line(&names)));
    let servers = locked.servers.iter().map(|(name, server)| {
        format!(
            "The server `{}` {}: {}",
            one_line(name),
            if server.contains_key("url") { "is at" } else { "runs" },
            command_line(package, server)
        )
    });
    elsewhere.chain(skills).chain(servers).collect()
}

/// Whether `server` has `npx`, `uvx` or `docker` take whichever version is the newest.
fn follows_latest(server: &Object) -> bool {
    let args = server.get("args").map(texts).unwrap_or_default();
    let has_version = |word: &String| {
        ["@", "==", ":"].iter().any(|mark| {
            word.split(mark).skip(1).any(|rest| {
                rest.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit()) || rest.starts_with("sha256")
            })
        })
    };
    server
        .get("command")
        .and_then(Value::as_str)
        .is_some_and(|command| ["npx", "bunx", "uvx", "docker"].contains(&command))
        && !args.iter().any(has_version)
}

impl Resolved {
    /// The variables that its servers refer to, and that the user has to see to.
    pub(crate) fn needed_variables(&self) -> BTreeSet<String> {
        let servers = self
            .locked()
            .servers
            .into_values()
            .map(|server| Value::from(self.package.filled(&server, None)).to_string());
        servers.flat_map(|server| references(&server)).filter(|name| !BUILT_IN.contains(&name.as_str())).collect()
    }

    /// `is_set` tells whether a variable or a secret has a value here.
    pub fn lines(&self, is_set: impl Fn(&str) -> bool) -> Vec<String> {
        let mut lines = of_locked(&self.package);
        let needed = self.needed_variables();
        let about =
            |name: &str| self.contents.inputs.get(name).map(|input| &input.description).filter(|text| !text.is_empty());
        let about =
            |name: &str| about(name).map(|text| format!(": {}", one_line(&shorten(text, 200)))).unwrap_or_default();
        for name in &needed {
            let state = if is_set(name) { "which is set here" } else { "which is not set" };
            lines.push(format!("It gets your variable or secret {name}, {state}{}", about(name)));
        }
        let optional = self
            .contents
            .inputs
            .keys()
            .filter(|name| !needed.contains(*name) && !self.package.values.contains_key(*name));
        lines.extend(
            optional.map(|name| format!("It can take a value for {name} (option --set {name}=VALUE){}", about(name))),
        );
        lines.extend(self.remarks());
        lines
    }

    fn remarks(&self) -> Vec<String> {
        let locked = self.locked();
        let unused = (!self.contents.unused.is_empty())
            .then(|| format!("Not used: its {}", self.contents.unused.iter().join(", ")));
        let unpinned = locked.servers.iter().filter(|(_, server)| follows_latest(server));
        let unpinned = unpinned.map(|(name, _)| {
            format!("Note: `{name}` names no version of its program, so the lock holds only its command and its tools")
        });
        let broken = locked.skills.iter().filter(|(_, skill)| skill.revision.is_none() && locked.digest.is_some());
        let broken = broken
            .map(|(folder, _)| format!("Note: the skill in `{folder}` cannot be loaded; `skillway list` will say why"));
        let notes = self.contents.notes.iter().map(|note| format!("Note: {}", shorten(note, 600)));
        unused
            .into_iter()
            .chain(unpinned)
            .chain(broken)
            .chain(notes)
            .map(|line| one_line(&line))
            .chain(self.hidden_lines())
            .collect()
    }

    fn hidden_lines(&self) -> Vec<String> {
        let mut found = Vec::new();
        for folder in skill_folders(&self.locked()) {
            for (path, text) in
                files_in(&self.snapshot, &folder).filter_map(|(path, file)| Some((path, as_text(&file.bytes)?)))
            {
                let is_plain =
                    text.is_ascii() && !text.bytes().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
                let numbered = (1..).zip(text.lines()).take_while(|_| !is_plain);
                found.extend(numbered.filter_map(|(number, line)| {
                    let first = hidden_characters(line).next()?.offset;
                    let from = line.floor_char_boundary(first.saturating_sub(40));
                    Some(format!(
                        "Hidden characters in {}{path}:{number}: {}",
                        prefix(&folder),
                        shorten(&reveal(&line[from..]), 400)
                    ))
                }));
            }
        }
        let more = found.len().saturating_sub(MAX_HIDDEN_LINES);
        found.truncate(MAX_HIDDEN_LINES);
        found.extend((more > 0).then(|| format!("Hidden characters are in {} too", count(more, "more line"))));
        found
    }

    pub fn json(&self) -> Value {
        let locked = self.locked();
        let servers = locked
            .servers
            .iter()
            .map(|(name, server)| json!({"name": name, "runs": command_line(&self.package, server)}));
        json!({
            "name": self.package.name,
            "version": locked.version,
            "commit": locked.commit,
            "digest": locked.digest,
            "skills": locked.skills.values().map(|skill| &skill.name).collect::<Vec<_>>(),
            "servers": servers.collect::<Vec<_>>(),
            "needs": self.needed_variables(),
            "unused": self.contents.unused,
            "notes": self.remarks(),
        })
    }

    /// One line for each skill and server that differs from `old`.
    pub fn summary_since(&self, old: &Package) -> Vec<String> {
        let before = old.locked.clone().unwrap_or_default();
        let after = self.locked();
        let mut lines = Vec::new();
        for folder in before.skills.keys().chain(after.skills.keys()).unique() {
            lines.extend(match (before.skills.get(folder), after.skills.get(folder)) {
                (None, Some(skill)) => Some(format!("new skill: {}", skill.name)),
                (Some(skill), None) => Some(format!("removed skill: {}", skill.name)),
                (old, new) => new.filter(|_| old != new).map(|skill| format!("changed skill: {}", skill.name)),
            });
        }
        for name in before.servers.keys().chain(after.servers.keys()).unique() {
            let was = before.servers.get(name).map(|server| command_line(old, server));
            let is = after.servers.get(name).map(|server| command_line(&self.package, server));
            if was != is {
                lines.extend(
                    was.map(|line| format!("- server {name}: {line}"))
                        .into_iter()
                        .chain(is.map(|line| format!("+ server {name}: {line}"))),
                );
            }
        }
        lines.extend(
            after.git.iter().filter(|_| before.git != after.git).map(|url| format!("its files now come from {url}")),
        );
        lines.iter().map(|line| one_line(line)).collect()
    }

    /// How each file of its skills differs from that in `old`, and the names of the other files that do.
    pub(crate) fn differences_since(&self, old_locked: &Locked, old: &Snapshot) -> Vec<String> {
        let prefixes: Vec<String> =
            [old_locked, &self.locked()].into_iter().flat_map(skill_folders).map(|folder| prefix(&folder)).collect();
        let mut lines = Vec::new();
        let mut others = Vec::new();
        for path in old.files.keys().chain(self.snapshot.files.keys()).unique() {
            let [was, is] = [old, &*self.snapshot].map(|snapshot| snapshot.files.get(path).map(|file| &file.bytes[..]));
            if was == is {
                continue;
            } else if !prefixes.iter().any(|prefix| path.as_str().starts_with(prefix)) {
                others.push(path.as_str());
                continue;
            }
            match difference(was.unwrap_or_default(), is.unwrap_or_default()) {
                _ if is.is_none() => lines.push(format!("-------- {path} is removed")),
                Some(difference) => {
                    lines.push(format!("-------- {path}\n{}", reveal(difference.unified_diff().to_string().trim_end())))
                }
                None => lines.push(format!("-------- {path} has changed, and is not text or is too long to compare")),
            }
        }
        lines.extend((!others.is_empty()).then(|| {
            format!("{} outside its skills: {}", count(others.len(), "changed file"), shorten(&others.join(", "), 600))
        }));
        lines.extend(self.remarks());
        lines
    }
}

/// The folder of each version of each skill.
fn skill_folders(locked: &Locked) -> Vec<String> {
    locked
        .skills
        .iter()
        .flat_map(|(folder, skill)| [folder].into_iter().chain(skill.copies.values()))
        .cloned()
        .collect()
}
