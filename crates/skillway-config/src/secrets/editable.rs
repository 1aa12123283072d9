//! A field of a server's entry as text that a person edits, and the values that the edited text stands for.
//!
//! A line that is left as it was shown keeps exactly its stored value, which it may hide behind a mask.

use serde_json::Value;
use skillway::internal::parse_env_file;

use super::{MASK, lines};
use crate::document::Object;

/// The stored lines of a field, and each as it is shown.
fn stored_and_shown(fields: &Object, key: &str) -> (Vec<String>, Vec<String>) {
    let (stored, mut shown) = lines(fields, key);
    let needs_quotes =
        |word: &str| word.is_empty() || word.trim() != word || word.starts_with('"') || word.contains(char::is_control);
    for word in shown.iter_mut().filter(|word| key == "args" && needs_quotes(word)) {
        *word = Value::from(word.as_str()).to_string();
    }
    (stored, shown)
}

/// A field with one line for each of its parts. An argument that a bare line cannot hold is a JSON string, as `"a\nb"`.
pub fn editable(fields: &Object, key: &str) -> String {
    stored_and_shown(fields, key).1.join("\n")
}

/// The parts of such a `text` after editing. A variable comes as `NAME=VALUE`.
pub fn edited(fields: &Object, key: &str, text: &str) -> Result<Vec<String>, String> {
    let (stored, shown) = stored_and_shown(fields, key);
    let mut unclaimed: Vec<(&str, String)> = shown.iter().map(|line| line.trim()).zip(stored).collect();
    let mut parts = Vec::new();
    // New lines are read together, since a variable's value in quotes may span several.
    let mut new_lines = Vec::new();
    for line in text.lines() {
        // If two masked lines look the same and one was deleted, we cannot tell which secret to keep.
        let is_clear = || {
            let is_alike = |other: &str| other.trim() == line.trim();
            shown.iter().filter(|other| is_alike(other)).count() == text.lines().filter(|other| is_alike(other)).count()
        };
        match unclaimed.iter().position(|(shown, _)| *shown == line.trim()) {
            Some(at) if !line.contains(MASK) || is_clear() => {
                parts.extend(typed(key, &std::mem::take(&mut new_lines))?);
                parts.push(unclaimed.remove(at).1);
            }
            _ if line.contains(MASK) => {
                return Err(format!(
                    "`{MASK}` keeps a stored value only in a line that is left as it was; type the secret in its place in `{}`",
                    line.trim()
                ));
            }
            _ => new_lines.push(line),
        }
    }
    parts.extend(typed(key, &new_lines)?);
    Ok(parts)
}

/// The parts in `lines` that a person has typed or pasted.
fn typed(key: &str, lines: &[&str]) -> Result<Vec<String>, String> {
    if key == "env" {
        let (pairs, unread) = parse_env_file(lines.join("\n").trim_start_matches('\u{feff}'));
        if !unread.is_empty() {
            return Err("Write each variable as NAME=VALUE.".to_owned());
        }
        return Ok(pairs.into_iter().map(|(name, value)| format!("{name}={value}")).collect());
    }
    let unquoted =
        |line: &str| serde_json::from_str(line).ok().filter(|_| key == "args").unwrap_or_else(|| line.to_owned());
    Ok(lines.iter().map(|line| line.trim()).filter(|line| !line.is_empty()).map(unquoted).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn pasted_variables_are_read_as_an_env_file() {
        let text = "# Mine\nA=\"x\"\nexport B=1\nC = x # why\n\nD='two\n lines'";
        assert_eq!(edited(&Object::new(), "env", text).unwrap(), ["A=x", "B=1", "C=x", "D=two\n lines"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn adding_an_argument_keeps_every_other(mut args in prop::collection::vec("[a \n\r\t\"\\\\é=-]{0,4}", 0..6)) {
            let fields = Object::from_iter([("args".to_owned(), args.clone().into())]);
            let text = format!("{}\nnew", editable(&fields, "args"));
            args.push("new".to_owned());
            prop_assert_eq!(edited(&fields, "args", &text), Ok(args));
        }
    }
}
