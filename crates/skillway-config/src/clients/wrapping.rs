//! Putting `skillway wrap NAME --` before the command of a client's entry, and seeing through it.
//!
//! Nothing else in the entry changes, so every rule, variable and timeout of the client's holds as before.

use std::path::Path;
use std::sync::LazyLock;

use serde_json::Value;

use crate::document::{members, scalar};

/// The words from our program to `--`.
pub struct WrapCommand {
    pub program: String,
    /// Options of ours, which go after the server's name.
    pub options: Vec<String>,
}

/// Where an entry keeps its command line, as JSON pointers.
struct Layout {
    /// A program, or for OpenCode a list of the program and its arguments.
    command: String,
    args: String,
}

fn key_in(object: &Value, names: &[&str]) -> Option<String> {
    let is_named = |key: &&String| names.iter().any(|name| key.eq_ignore_ascii_case(name));
    members(object).filter(|(_, value)| !value.is_null()).map(|(key, _)| key).find(is_named).cloned()
}

impl Layout {
    /// Cline may nest the command under `transport`, and Zed under `command`, as `path`.
    fn of(entry: &Value) -> Option<Self> {
        [("", &["command", "cmd"][..]), ("/transport", &["command"]), ("/command", &["path"])].into_iter().find_map(
            |(parent, names)| {
                let object = entry.pointer(parent)?;
                let command = key_in(object, names).filter(|key| !object[key].is_object())?;
                let args = key_in(object, &["args"]).unwrap_or_else(|| "args".to_owned());
                Some(Self { command: format!("{parent}/{command}"), args: format!("{parent}/{args}") })
            },
        )
    }

    fn words(&self, entry: &Value) -> Vec<Value> {
        let parts = [&self.command, &self.args].into_iter().filter_map(|pointer| entry.pointer(pointer));
        parts.flat_map(|part| part.as_array().cloned().unwrap_or_else(|| vec![part.clone()])).collect()
    }

    /// `entry` with another command line.
    fn with_words(&self, entry: &Value, mut words: Vec<Value>) -> Option<Value> {
        let mut entry = entry.clone();
        let command = entry.pointer_mut(&self.command)?;
        *command = if command.is_array() { std::mem::take(&mut words).into() } else { words.remove(0) };
        let (parent, args) = self.args.rsplit_once('/')?;
        let parent = entry.pointer_mut(parent)?.as_object_mut()?;
        if !words.is_empty() {
            parent.insert(args.to_owned(), words.into());
        } else {
            parent.shift_remove(args);
        }
        Some(entry)
    }
}

/// The name of the running program's file. A user may have renamed it, and `setup` then writes that name.
static OWN_FILE_NAME: LazyLock<String> = LazyLock::new(|| {
    let name = std::env::current_exe().ok().and_then(|program| Some(program.file_name()?.to_str()?.to_owned()));
    name.unwrap_or_else(|| "skillway".to_owned())
});

/// Whether `word` names our program: by a path, with `.exe`, or as a package such as `skillway@1`.
pub(super) fn is_our_program(word: &str) -> bool {
    let name = word.rsplit(['/', '\\']).next().unwrap_or_default();
    name == *OWN_FILE_NAME || name.to_lowercase().split(['.', '@', '=']).next() == Some("skillway")
}

/// Whether a client's file with this text could have a wrapped entry. It is far quicker than parsing the file.
pub fn may_have_wrapped_entries(text: &str) -> bool {
    text.contains("wrap") && (text.contains("skillway") || text.contains(&*OWN_FILE_NAME))
}

/// The entry as it would be without us, and the name that it gives `wrap`; `None` if it is not wrapped.
pub fn unwrapped(entry: &Value) -> Option<(Value, String)> {
    let layout = Layout::of(entry)?;
    let mut words = layout.words(entry);
    let texts: Vec<String> = words.iter().map(|word| scalar(word).unwrap_or_default()).collect();
    let separator = texts.iter().position(|word| word == "--").filter(|separator| separator + 1 < texts.len())?;
    let wrap = texts[..separator].iter().position(|word| word == "wrap")?;
    let is_name = |position: &usize| !texts[*position].starts_with("--") && !texts[position - 1].starts_with("--");
    let name = texts[(wrap + 1..separator).find(is_name)?].clone();
    texts[..wrap].iter().any(|word| is_our_program(word)).then_some(())?;
    Some((layout.with_words(entry, words.split_off(separator + 1))?, name))
}

/// The entry of the server `name`, which is not wrapped yet, with `wrap` before its command.
pub fn wrapped(entry: &Value, name: &str, wrap: &WrapCommand) -> Option<Value> {
    let layout = Layout::of(entry)?;
    // A name that begins with a hyphen would be read as an option. It has the same slug without it.
    let name = Some(name.trim_start_matches('-')).filter(|name| !name.is_empty()).unwrap_or("server");
    let ours = [&wrap.program, "wrap", name].into_iter().chain(wrap.options.iter().map(String::as_str)).chain(["--"]);
    layout.with_words(entry, ours.map(Value::from).chain(layout.words(entry)).collect())
}

/// The words of `command`, if it is a program together with its arguments, as Cursor allows. A path with a blank in it is not.
pub fn split_command_line(command: &str) -> Option<Vec<String>> {
    // A backslash is a Windows path's, and escapes nothing.
    let words =
        shlex::split(&command.replace('\\', "\\\\")).filter(|words| words.len() > 1 && !Path::new(command).exists())?;
    let is_program =
        !words[0].contains(['/', '\\']) || Path::new(&words[0]).is_file() || command.starts_with(['"', '\'']);
    is_program.then_some(words)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn unwrapping_gives_back_the_entry_in_each_clients_form(args in prop::collection::vec("(--|wrap|serve|a b||\\$\\{X\\})", 1..4)) {
            let line = [vec!["npx".to_owned()], args.clone()].concat();
            let wrap = WrapCommand { program: "/bin/skillway".to_owned(), options: vec!["--own-env".into(), "A=1".into()] };
            for entry in [
                json!({"command": "npx", "args": args, "env": {"A": "1"}}),
                json!({"command": "npx"}),
                json!({"type": "local", "command": line}),
                json!({"cmd": "npx", "args": args}),
                json!({"command": {"path": "npx", "args": args}}),
                json!({"transport": {"type": "stdio", "command": "npx", "args": args}}),
            ] {
                prop_assert_eq!(unwrapped(&entry), None);
                let wrapped = wrapped(&entry, "db", &wrap).unwrap();
                prop_assert_eq!(unwrapped(&wrapped), Some((entry, "db".to_owned())));
            }
        }
    }
}
