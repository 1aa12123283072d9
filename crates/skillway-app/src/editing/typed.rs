//! From what a person types, as flags or in a form, to the keys of a config entry.

use std::path::{Path, PathBuf};

use serde_json::Value;
use skillway_config::clients::literal;
use skillway_config::document::Object;
use skillway_config::places::real;
use skillway_config::{BadValue, Invocation};

use crate::assembly::must_exist;
use crate::report::is_web;

/// Makes the values of an entry from typed text. Paths are typed from the working folder, and the config is elsewhere.
pub struct Typed<'a> {
    pub invocation: &'a Invocation,
    /// The folder of the project whose config gets the entry. That file is shared, so paths inside the project are written relative.
    pub project: Option<&'a Path>,
}

impl Typed<'_> {
    /// The keys and values that `lines` stand for. The lines of `command` are the program and its arguments, those of
    /// `env` and `headers` are pairs, and most other keys have one line. No lines give a null, which removes the key.
    pub fn values(&self, key: &'static str, lines: &[String]) -> Result<Vec<(&'static str, Value)>, BadValue> {
        let bad = |reason: &str| BadValue::new(key, reason);
        let Some(first) = lines.first() else { return Ok(vec![(key, Value::Null)]) };
        let value = match key {
            "command" if is_web(first) => return Err(bad("that is a URL, and not a program")),
            "command" if first.contains('=') && !self.exists(first) => {
                return Err(bad("the program comes first; give variables by themselves"));
            }
            "command" => return Ok(self.command(first, &lines[1..])),
            "url" if !first.starts_with("${") && !is_web(&first.to_lowercase()) => {
                return Err(bad("an address begins with https:// or http://"));
            }
            "path" => self.folder(first).map_err(|error| bad(&error.to_string()))?,
            "git" if self.exists(first) => self.spelt(&real(&self.invocation.here.join(first))),
            "env" => pairs(lines, &['='], |value| value).ok_or_else(|| bad("write each variable as NAME=VALUE"))?,
            "headers" => {
                pairs(lines, &[':', '='], str::trim).ok_or_else(|| bad("write each header as 'NAME: VALUE'"))?
            }
            "args" => lines.into(),
            "shared" => true.into(),
            _ => lines.concat().into(),
        };
        Ok(vec![(key, value)])
    }

    /// Whether `text` is a program together with its arguments, as opposed to a path that has a blank in it.
    pub fn is_command_line(&self, text: &str) -> bool {
        let path = self.invocation.environment.expand_path(text).unwrap_or_default();
        // A backslash suggests a Windows path, which splitting as a shell does would damage.
        text.contains(' ') && !text.contains('\\') && !self.exists(text) && !self.exists(&path)
    }

    /// A path from a form, as the config spells it. No shell has read it, so this takes off the quotes that a file manager
    /// copies with a path, and writes a leading `$NAME` or `%NAME%` as `${NAME}`.
    pub fn pasted_path(&self, text: &str) -> String {
        if self.exists(text) {
            return text.to_owned();
        }
        let unquoted = ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote));
        let path = unquoted.unwrap_or(text);
        let (first, rest) = path.split_at(path.find(['/', '\\']).unwrap_or(path.len()));
        let variable = first.strip_prefix('$').or_else(|| first.strip_prefix('%')?.strip_suffix('%'));
        match variable.filter(|name| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')) {
            Some(name) => format!("${{{name}}}{rest}"),
            None => path.to_owned(),
        }
    }

    fn exists(&self, path: &str) -> bool {
        !path.is_empty() && self.invocation.here.join(path).exists()
    }

    /// A server whose arguments name files in the working folder also gets that folder as its `cwd`.
    fn command(&self, program: &str, arguments: &[String]) -> Vec<(&'static str, Value)> {
        let is_here = |word: &str| Path::new(word).is_relative() && self.exists(word);
        let is_path = program.contains(std::path::is_separator) && is_here(program);
        let mut values = vec![("command", if is_path { self.spelt(Path::new(program)) } else { program.into() })];
        values.extend((!arguments.is_empty()).then(|| ("args", arguments.into())));
        values.extend(arguments.iter().any(|word| is_here(word)).then(|| ("cwd", self.spelt(&self.invocation.here))));
        values
    }

    /// A path that begins with `~` or a variable is kept as it was typed.
    fn folder(&self, typed: &str) -> anyhow::Result<Value> {
        let expanded =
            if self.exists(typed) { typed.to_owned() } else { self.invocation.environment.expand_path(typed)? };
        must_exist(Path::new(&expanded))?;
        let whole = self.invocation.here.join(&expanded);
        Ok(if expanded != typed && Path::new(&expanded).is_absolute() {
            typed.into()
        } else {
            self.spelt(&real(&whole))
        })
    }

    /// `path` as the config has to spell it. Its last part may be a link, which is kept.
    pub(crate) fn spelt(&self, path: &Path) -> Value {
        let path =
            real(&self.invocation.here.join(path.parent().unwrap_or(path))).join(path.file_name().unwrap_or_default());
        let inner = self.project.and_then(|project| path.strip_prefix(real(project)).ok());
        let path: PathBuf = inner.map_or(path.clone(), |inner| Path::new(".").join(inner)).components().collect();
        literal(&path.to_string_lossy()).into()
    }
}

/// The table of names and values in `lines`, or `None` if a line has no name before one of the `separators`.
fn pairs(lines: &[String], separators: &[char], tidy: fn(&str) -> &str) -> Option<Value> {
    let pair = |line: &String| {
        let (name, value) = line.split_once(separators).filter(|(name, _)| !name.trim().is_empty())?;
        Some((name.trim().to_owned(), tidy(value).into()))
    };
    lines.iter().map(pair).collect::<Option<Object>>().map(Value::Object)
}

/// The repository, the branch and the folder that the address of a page on GitHub or GitLab names.
pub fn repository_page(address: &str) -> Option<(String, Option<String>, Option<String>)> {
    let url = reqwest::Url::parse(address).ok()?;
    let path = percent_encoding::percent_decode_str(url.path().trim_matches('/')).decode_utf8().ok()?;
    let (repository, rest) = match url.host_str()?.trim_start_matches("www.") {
        "github.com" => path.split_at(path.match_indices('/').nth(1).map_or(path.len(), |(at, _)| at)),
        // GitLab's own MCP server is under /api.
        "gitlab.com" if !path.starts_with("api/") => path.split_once("/-").unwrap_or((&path, "")),
        _ => return None,
    };
    let mut parts = rest.split('/').skip(1);
    let view = parts.next();
    if !repository.contains('/') || !matches!(view, None | Some("tree" | "blob")) {
        return None;
    }
    let rev = parts.next().map(str::to_owned);
    let mut folders: Vec<&str> = parts.collect();
    folders.pop_if(|_| view == Some("blob"));
    let mut root = url.clone();
    root.set_path(repository);
    root.set_query(None);
    root.set_fragment(None);
    Some((root.into(), rev, (!folders.is_empty()).then(|| folders.join("/"))))
}
