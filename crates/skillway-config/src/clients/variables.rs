//! From each client's way of writing a variable to `${NAME}`. No value is ever looked up.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Client;
use super::entry::Surroundings;

/// How deep defaults may nest.
const MAX_NESTING: usize = 16;
/// Variables that systems set. An editor's input of such a name gets the prefix `INPUT_`, so that it does not take
/// their value.
const SET_BY_SYSTEMS: [&str; 10] =
    ["HOME", "HOST", "HOSTNAME", "LANG", "LANGUAGE", "NAME", "PATH", "PWD", "USER", "USERNAME"];

/// Translates the texts of one entry.
pub(super) struct Translator<'a> {
    surroundings: &'a Surroundings<'a>,
    entry: &'a Value,
    /// Variables that stand for a value which the client kept elsewhere, with its words for that.
    pub stand_ins: BTreeMap<String, String>,
    /// References that cannot be written as `${NAME}`, and so stay as plain text.
    pub unknown: Vec<String>,
    /// Whether any text names the project's folder.
    pub is_anchored: bool,
    is_in_argument: bool,
}

/// Escapes `text` so that our config takes no part of it for a `${VARIABLE}`.
pub fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(is_name_char)
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// What lies between a leading `opening` and its closing brace, and what follows.
fn braced<'a>(text: &'a str, opening: &str) -> Option<(&'a str, &'a str)> {
    let inner = text.strip_prefix(opening)?;
    let mut depth = 0;
    let (end, _) = inner.char_indices().take(4096).find(|(_, c)| {
        depth += i32::from(*c == '{') - i32::from(*c == '}');
        depth < 0
    })?;
    Some((&inner[..end], &inner[end + 1..]))
}

impl<'a> Translator<'a> {
    pub fn new(surroundings: &'a Surroundings, entry: &'a Value) -> Self {
        Self {
            surroundings,
            entry,
            stand_ins: BTreeMap::new(),
            unknown: Vec::new(),
            is_anchored: false,
            is_in_argument: false,
        }
    }

    /// Like [`text`](Self::text), for an argument. A `${NAME}` that the entry's own `env` sets stays as it is: programs
    /// such as mcp-remote expand it themselves, which keeps the secret out of the command line.
    pub fn argument(&mut self, text: &str) -> String {
        self.is_in_argument = true;
        let translated = self.text(text);
        self.is_in_argument = false;
        translated
    }

    pub fn text(&mut self, text: &str) -> String {
        match text.strip_prefix("~/") {
            Some(rest) => format!("${{HOME}}/{}", self.scan(rest, 0)),
            None => self.scan(text, 0),
        }
    }

    fn scan(&mut self, mut rest: &str, depth: usize) -> String {
        let mut done = String::new();
        let mut plain = String::new();
        while let Some(c) = rest.chars().next() {
            match Some(rest).filter(|_| depth < MAX_NESTING).and_then(|rest| self.reference(rest, depth)) {
                Some((reference, after)) => {
                    // A `$` just before a reference would escape it, so it goes into a default of its own.
                    let words = plain.trim_end_matches('$');
                    let dollars = &plain[words.len()..];
                    done += &literal(words);
                    done.extend((!dollars.is_empty()).then(|| format!("${{SKILLWAY_DOLLAR:-{dollars}}}")));
                    done += &reference;
                    plain.clear();
                    rest = after;
                }
                None => {
                    plain.push(c);
                    rest = &rest[c.len_utf8()..];
                }
            }
        }
        done + &literal(&plain)
    }

    /// Our spelling of the reference that `text` begins with, and what follows it.
    fn reference<'t>(&mut self, text: &'t str, depth: usize) -> Option<(String, &'t str)> {
        let bare = || {
            let rest = text.strip_prefix('$').filter(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))?;
            Some(rest.split_at(rest.find(|c| !is_name_char(c)).unwrap_or(rest.len())))
                .filter(|(name, _)| !name.is_empty())
        };
        match self.surroundings.client {
            Client::ClaudeDesktop | Client::Codex | Client::Zed => None,
            Client::OpenCode => {
                let (inner, rest) = braced(text, "{")?;
                Some((
                    self.by_kind(inner, &text[..text.len() - rest.len()]).filter(|_| !inner.starts_with("input"))?,
                    rest,
                ))
            }
            Client::Goose => {
                let (name, rest) = braced(text, "${").or_else(bare)?;
                let given = ["envs", "env"].iter().find_map(|key| crate::document::scalar(&self.entry[key][name]));
                let is_asked_for =
                    || self.entry["env_keys"].as_array().is_some_and(|names| names.iter().any(|key| key == name));
                Some((
                    given.map(|value| literal(&value)).or_else(|| is_asked_for().then(|| format!("${{{name}}}")))?,
                    rest,
                ))
            }
            Client::Gemini if !text.starts_with("${") => {
                let in_percents =
                    || text.strip_prefix('%')?.split_once('%').filter(|(name, _)| cfg!(windows) && is_name(name));
                bare().or_else(in_percents).map(|(name, rest)| (format!("${{{name}}}"), rest))
            }
            _ => {
                let (inner, rest) = braced(text, "${")?;
                let written = &text[..text.len() - rest.len()];
                if self.is_in_argument
                    && self.entry["env"][inner].as_str().is_some_and(|value| !value.contains(written))
                {
                    return None;
                }
                let reference = self.of_the_editor(inner).or_else(|| match inner.split_once(":-") {
                    Some((name, default)) if is_name(name.trim_start_matches("env:")) => {
                        Some(format!("${{{}:-{}}}", name.trim_start_matches("env:"), self.scan(default, depth + 1)))
                    }
                    _ if is_name(inner) => Some(written.to_owned()),
                    _ => self.by_kind(inner, written),
                });
                self.unknown.extend(
                    reference
                        .is_none()
                        .then(|| skillway::internal::shorten(written.split(':').next().unwrap_or_default(), 40)),
                );
                Some((reference?, rest))
            }
        }
    }

    fn of_the_editor(&mut self, name: &str) -> Option<String> {
        match name {
            "userHome" => Some("${HOME}".to_owned()),
            "pathSeparator" | "/" => Some(std::path::MAIN_SEPARATOR.to_string()),
            "workspaceFolderBasename" => Some(literal(&self.surroundings.folder?.file_name()?.to_string_lossy())),
            "workspaceFolder" | "workspaceRoot" | "CLAUDE_PLUGIN_ROOT" | "CLAUDE_PROJECT_DIR" => {
                // In the user's file it means whichever project is open, where a server starts.
                let anchor = self.surroundings.anchor.map_or(".".into(), |anchor| anchor.to_string_lossy());
                self.is_anchored |= anchor == ".";
                Some(literal(&anchor))
            }
            _ => None,
        }
    }

    /// `env:NAME`, `input:ID` or `file:PATH`.
    fn by_kind(&mut self, inner: &str, written: &str) -> Option<String> {
        let (kind, subject) = inner.split_once(':')?;
        let label = match kind {
            "env" => return is_name(subject).then(|| format!("${{{subject}}}")),
            "input" => subject,
            "file" => subject.rsplit(['/', '\\']).next()?,
            _ => return None,
        };
        let name = skillway::format::slug(label)?.replace('-', "_").to_uppercase();
        let name = if SET_BY_SYSTEMS.contains(&&*name) { format!("INPUT_{name}") } else { name };
        let config = self.surroundings.config;
        let mut inputs = config["inputs"].as_array().or(config["mcp"]["inputs"].as_array()).into_iter().flatten();
        let default = inputs.find(|input| input["id"] == subject).and_then(|input| input["default"].as_str());
        self.stand_ins.insert(name.clone(), written.to_owned());
        Some(match default.filter(|default| !default.contains(['{', '}'])) {
            Some(default) => format!("${{{name}:-{default}}}"),
            None => format!("${{{name}}}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use skillway::Environment;

    use super::*;

    fn meaning(client: Client, text: &str) -> Result<String, skillway::VariableError> {
        let surroundings = Surroundings { client, config: &Value::Null, folder: None, anchor: None };
        Environment::from_iter([("A", "1")]).expand(&Translator::new(&surroundings, &Value::Null).text(text))
    }

    #[test]
    fn a_dollar_before_a_reference_stays_a_dollar() {
        assert_eq!(meaning(Client::Cursor, "$${env:A} $A ${config:x}").unwrap(), "$1 $A ${config:x}");
        assert_eq!(meaning(Client::Gemini, "$$A $5").unwrap(), "$1 $5");
        assert_eq!(meaning(Client::OpenCode, "${env:A} ${A}").unwrap(), "$1 ${A}");
    }

    #[test]
    fn an_input_never_stands_for_a_variable_of_the_system() {
        let unset = |name: &str| Err(skillway::VariableError::Unset(name.to_owned()));
        assert_eq!(meaning(Client::VsCode, "${input:pwd}"), unset("INPUT_PWD"));
        assert_eq!(meaning(Client::VsCode, "${input:db-user}"), unset("DB_USER"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_text_gives_valid_syntax_and_codex_has_no_variables(text in "(\\$|\\{|\\}|\\$\\{|:-|env:|A|é){0,10}") {
            prop_assert_eq!(meaning(Client::Codex, &text), Ok(text.clone()));
            for client in Client::ALL {
                prop_assert_ne!(meaning(client, &text), Err(skillway::VariableError::Syntax), "{:?}", client);
            }
        }
    }
}
