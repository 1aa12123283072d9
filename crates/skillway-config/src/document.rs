//! A config file, ours or an agent's: read as one value, and changed without touching the rest.

mod brackets;
#[cfg(test)]
mod comment_tests;
mod folding;
mod json;
mod pairing;
mod rebase;
mod tokens;
pub mod toml;
mod values;
mod yaml;

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Map, Value};
use skillway::format::{Problem, decode};
use skillway::internal::write_if_unchanged;

use folding::Folded;
pub use values::{as_object, as_plain_text, at, field, items_of, members, object_at, scalar, spelling, texts};

/// Bytes of an agent's config. Claude Code keeps its history in the same file.
pub const MAX_BYTES: u64 = 64 * 1024 * 1024;
const BYTE_ORDER_MARK: &str = "\u{feff}";

pub type Object = Map<String, Value>;

/// What is wrong with a text, and at which byte. It never quotes the text, which holds secrets.
type Fault = (String, usize);

#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    Json,
    Toml,
    Yaml,
}

#[derive(Clone)]
pub struct Document {
    pub path: PathBuf,
    /// What the file held when it was read; `None` if there was none.
    pub original: Option<Arc<[u8]>>,
    syntax: Syntax,
    /// With a placeholder for each value in `folded`.
    text: String,
    folded: Folded,
    value: Value,
}

/// The bytes of a file, unless it is missing.
pub fn read_bounded(path: &Path, limit: u64) -> Result<Option<Vec<u8>>, Problem> {
    let mut bytes = Vec::new();
    match std::fs::File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Problem::error("config-unreadable", format!("cannot be read: {error}")).in_file(path)),
        Ok(size) => refuse_over(path, size, limit).map(|()| Some(bytes)),
    }
}

pub fn refuse_over(path: &Path, size: usize, limit: u64) -> Result<(), Problem> {
    if size as u64 <= limit {
        return Ok(());
    }
    let message = format!("is larger than the limit of {limit} bytes; is it the right file?");
    Err(Problem::error("config-too-large", message).in_file(path))
}

impl Syntax {
    fn of(path: &Path, text: &str) -> Self {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        match extension.as_str() {
            _ if text.trim_start().starts_with(['{', '/']) => Self::Json,
            "json" | "jsonc" => Self::Json,
            "yaml" | "yml" => Self::Yaml,
            _ if extension != "toml" && text.lines().any(|line| line.trim_end() == "extensions:") => Self::Yaml,
            _ => Self::Toml,
        }
    }

    fn parse(self, text: &str) -> Result<Value, Problem> {
        let (name, parsed) = match self {
            Self::Json => ("JSON", json::parse(text)),
            Self::Toml => ("TOML", toml::parse(text)),
            Self::Yaml => ("YAML", yaml::parse(text)),
        };
        let invalid = |reason: String| Problem::error("config-invalid", reason);
        match parsed {
            Ok(Value::Null) => Ok(Object::new().into()),
            Ok(value @ Value::Object(_)) => Ok(value),
            Ok(_) => Err(invalid("this is no config: it must hold keys and their values".to_owned())),
            Err((reason, at)) => {
                Err(invalid(format!("this is not valid {name}: {reason}; correct this line")).at(text, at))
            }
        }
    }
}

impl Document {
    /// A missing file is an empty document.
    pub fn open(path: &Path) -> Result<Self, Problem> {
        Self::of(path, read_bounded(path, MAX_BYTES)?)
    }

    /// The file at `path`, as it is with these bytes.
    pub fn of(path: &Path, original: Option<Vec<u8>>) -> Result<Self, Problem> {
        Self::of_shared(path, original.map(Arc::from))
    }

    fn of_shared(path: &Path, original: Option<Arc<[u8]>>) -> Result<Self, Problem> {
        let whole = decode(original.as_deref().unwrap_or_default()).map_err(|problem| problem.in_file(path))?;
        let (text, folded) = Folded::of(path, &whole);
        let syntax = Syntax::of(path, &text);
        let value = syntax.parse(&text).map_err(|problem| problem.in_file(path))?;
        Ok(Self { path: path.to_owned(), original, syntax, text, folded, value })
    }

    /// The document as it was read, without any change since.
    pub fn unchanged(&self) -> Result<Self, Problem> {
        Self::of_shared(&self.path, self.original.clone())
    }

    /// Whether a file with this text is TOML.
    pub fn is_toml(path: &Path, text: &str) -> bool {
        Syntax::of(path, text) == Syntax::Toml
    }

    pub fn value(&self) -> &Value {
        &self.value
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Changes the text in as few places as will make it mean `wanted`.
    pub fn update(&mut self, wanted: Value) -> Result<(), Problem> {
        if self.value == wanted {
            return Ok(());
        }
        let unix = self.text.replace("\r\n", "\n");
        let text = match self.syntax {
            Syntax::Json => json::edit(&unix, &self.value, &wanted),
            Syntax::Toml => toml::edit(&unix, &self.value, &wanted),
            Syntax::Yaml => yaml::edit(&unix, &self.value, &wanted),
        };
        let text = text.map(|text| if self.text.contains("\r\n") { text.replace('\n', "\r\n") } else { text });
        if text.is_some_and(|text| self.take_if_it_means(text, &wanted)) {
            return Ok(());
        }
        let message =
            "is laid out in a way that Skillway cannot edit safely, as with a repeated key; it was left alone";
        Err(Problem::error("config-uneditable", message).in_file(&self.path))
    }

    fn take_if_it_means(&mut self, text: String, wanted: &Value) -> bool {
        let value = self.syntax.parse(&text).ok().filter(|value| rebase::same(Some(value), Some(wanted)));
        value.map(|value| (self.text, self.value) = (text, value)).is_some()
    }

    /// Makes here the change from `from` to `to`, except where this document has changed the same
    /// thing in its own way. Returns the keys of those places.
    pub fn rebase(&mut self, from: &Self, to: &Self) -> Result<Vec<String>, Problem> {
        let (wanted, conflicts) = rebase::values(&from.value, &to.value, &self.value);
        // Merging lines also brings back the comments inside an entry.
        let by_lines = diffy::merge(&from.text, &self.text, &to.text);
        if !by_lines.is_ok_and(|text| self.take_if_it_means(text, &wanted)) {
            self.update(wanted)?;
        }
        Ok(conflicts)
    }

    pub fn is_changed(&self) -> bool {
        decode(self.original.as_deref().unwrap_or_default()).is_ok_and(|text| text != self.folded.unfold(&self.text))
    }

    /// What the file is to hold.
    pub fn bytes(&self) -> Vec<u8> {
        let has_mark = self.original.as_ref().is_some_and(|bytes| bytes.starts_with(BYTE_ORDER_MARK.as_bytes()));
        self.folded.unfold(&format!("{}{}", if has_mark { BYTE_ORDER_MARK } else { "" }, self.text)).into_bytes()
    }

    /// This change on top of whatever has been written to the file since it was read.
    pub fn refreshed(&self) -> Result<Self, Problem> {
        let mut current = Self::open(&self.path)?;
        if current.original == self.original {
            return Ok(self.clone());
        }
        match &current.rebase(&self.unchanged()?, self)?[..] {
            [] => Ok(current),
            [key, ..] => {
                let message = format!("something else changed `{key}` meanwhile, so nothing was written; try again");
                Err(Problem::error("config-changed", message).in_file(&self.path))
            }
        }
    }

    /// Whether the file still holds what it held when it was read.
    pub fn is_fresh(&self) -> Result<bool, Problem> {
        Ok(read_bounded(&self.path, MAX_BYTES)?.as_deref() == self.original.as_deref())
    }

    /// Writes the file, unless something else has written it since it was read.
    pub fn save(&self) -> Result<(), Problem> {
        let (code, message) = match write_if_unchanged(&self.path, self.original.as_deref(), &self.bytes()) {
            Ok(true) => return Ok(()),
            Ok(false) => {
                ("config-changed", "something else changed it meanwhile, so it was not written; try again".to_owned())
            }
            Err(error) => ("config-unwritable", format!("cannot be written: {error}")),
        };
        Err(Problem::error(code, message).in_file(&self.path))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    const SAMPLES: [(&str, &str); 4] = [
        (
            "a.json",
            "\u{feff}// kept\r\n{\r\n\t\"top\": {\r\n\t\t\"old\": {\"a\": 1},\r\n\t\t\"other\": {\"a\": 2}, // kept\r\n\t},\r\n}\r\n",
        ),
        ("a.toml", "# kept\n[top.old]\na = 1\n\n# kept\n[top.other]\na = 2\n"),
        ("b.toml", "# kept\ntop = { old = { a = 1 }, other = { a = 2 } } # kept\n"),
        ("a.yaml", "# kept\ntop:\n  old:\n    a:\n    - 1\n  # kept\n  other: {a: 2}\nmode: on\n"),
    ];

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_text_is_written_as_text_and_comments_stay(name in "n(\\PC|[\"'#:.\\\\]){0,8}", text in "(\\PC|[\"'#:\\\\\n\r\t\u{85}\u{7f}]){0,12}") {
            for (file, written) in SAMPLES {
                let mut document = Document::of(Path::new(file), Some(written.into())).unwrap();
                let mut wanted = document.value().clone();
                let top = object_at(&mut wanted, &["top"]);
                top.shift_remove("old");
                top.insert(name.clone(), json!({"args": [text], "env": {&name: text}}));
                document.update(wanted.clone()).unwrap();
                let saved = Document::of(Path::new(file), Some(document.bytes())).unwrap();
                prop_assert_eq!((saved.value(), saved.text().matches(" kept").count()), (&wanted, 2));
                prop_assert_eq!(document.bytes()[0], written.as_bytes()[0]);
            }
        }

        #[test]
        fn a_damaged_file_is_read_or_refused(cut in 0..120_usize, junk in "[\\[\\]{}\":=&*!é\n -]{0,4}") {
            for (file, written) in SAMPLES {
                let (head, tail) = written.split_at(written.floor_char_boundary(cut));
                match Document::of(Path::new(file), Some(format!("{head}{junk}{tail}").into())) {
                    Ok(document) => prop_assert!(document.value().is_object()),
                    Err(problem) => prop_assert_eq!(problem.path.as_deref(), Some(Path::new(file))),
                }
            }
        }
    }
}
