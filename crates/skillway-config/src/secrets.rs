//! What in a server's entry looks like a secret that is written out, and the entry without it.

use itertools::Itertools;
use serde_json::Value;
use skillway::internal::secrets::{find_in, is_secret, is_setting};

use crate::document::{Object, members, scalar, texts};

mod editable;

pub use editable::{editable, edited};

const MASK: &str = "[secret]";

/// `text` without its references. A default is written out, and so stays.
fn literal_part(text: &str) -> String {
    let mut pieces = text.split("${");
    let first = pieces.next().unwrap_or_default().to_owned();
    let rests = pieces.map(|piece| piece.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_'));
    rests.fold(first, |text, rest| text + &rest.trim_start_matches(":-").replacen('}', "", 1))
}

fn is_named_secret(name: &str, value: &str) -> bool {
    let value = literal_part(value);
    let value =
        ["Bearer", "Basic", "Token"].iter().fold(value.trim(), |value, scheme| value.trim_start_matches(scheme));
    is_secret(name, value.trim())
}

/// `word` without the secrets that stand inside it, as in JSON or as a URL's password.
fn without_inner_secrets(word: &str) -> String {
    let mut ranges = find_in(word);
    ranges.retain(|range| literal_part(&word[range.clone()]).trim_matches(['}', ' ']).len() >= 4);
    ranges.sort_by_key(|range| (range.start, std::cmp::Reverse(range.end)));
    let mut shown = String::new();
    let mut copied = 0;
    for range in ranges {
        if range.start >= copied {
            shown.extend([&word[copied..range.start], MASK]);
        }
        copied = copied.max(range.end);
    }
    shown + &word[copied..]
}

/// A long run of letters and digits, as keys have and words do not.
fn is_key_like(word: &str) -> bool {
    let is_random = |run: &str| {
        run.len() >= 16 && run.contains(|c: char| c.is_ascii_digit()) && run.contains(|c: char| c.is_ascii_alphabetic())
    };
    !word.starts_with("sha256") && literal_part(word).split(|c: char| !c.is_ascii_alphanumeric()).any(is_random)
}

/// One word of a command line, or a URL.
fn masked(word: &str) -> String {
    let word = &without_inner_secrets(word);
    if let Some((before, rest)) = word.split_once("://") {
        let (address, query) = rest.split_once('?').map_or((rest, None), |(address, query)| (address, Some(query)));
        let part = |(at, part): (usize, &str)| match part.rsplit_once('@') {
            Some((user, host))
                if at == 0
                    && user != "git"
                    && !literal_part(user.split_once(':').map_or(user, |(_, password)| password)).is_empty() =>
            {
                format!("{MASK}@{host}")
            }
            _ if at > 0 && is_key_like(part) => MASK.to_owned(),
            _ => part.to_owned(),
        };
        let address = address.split('/').enumerate().map(part).join("/");
        let pairs = query.map(|query| query.split('&').map(masked_pair).join("&"));
        return format!("{before}://{}{}", address, pairs.map(|pairs| format!("?{pairs}")).unwrap_or_default());
    }
    masked_pair(word)
}

fn masked_pair(word: &str) -> String {
    // A database's connection string has several.
    let is_gap = |c: char| c == ';' || (c == ' ' && !word.contains([';', ':']));
    if word.contains('=') && word.trim_end_matches(is_gap).contains(is_gap) {
        let each =
            |part: &str| masked_pair(part.trim_end_matches(is_gap)) + &part[part.trim_end_matches(is_gap).len()..];
        return word.split_inclusive(is_gap).map(each).collect();
    }
    match word.split_once(['=', ':']) {
        Some((name, value)) if is_named_secret(name, value) && !name.starts_with('{') => {
            format!("{}{MASK}", &word[..word.len() - value.trim_start().len()])
        }
        _ if is_key_like(word) && !std::path::Path::new(word).exists() => MASK.to_owned(),
        _ => word.to_owned(),
    }
}

fn words(fields: &Object, key: &str) -> (Vec<String>, Vec<String>) {
    let written = fields.get(key).map(texts).unwrap_or_default();
    let show = |(at, word): (usize, &String)| match at.checked_sub(1).map(|before| &written[before]) {
        Some(flag) if flag.starts_with('-') && !word.starts_with('-') && is_named_secret(flag, word) => MASK.to_owned(),
        _ => masked(word),
    };
    let shown = written.iter().enumerate().map(show).collect();
    (written, shown)
}

/// A field's lines as they are written, and as they may be shown. Of variables, headers and a
/// URL's query, only references and plain settings are shown.
fn lines(fields: &Object, key: &str) -> (Vec<String>, Vec<String>) {
    let showable = |name: &str, value: &str| match literal_part(value).trim() {
        "" | "Bearer" | "Basic" | "Token" => value.to_owned(),
        literal if is_setting(name, literal) && !literal.contains('\n') => value.to_owned(),
        _ => MASK.to_owned(),
    };
    let (written, mut shown) = match key {
        "env" | "headers" => {
            let pairs =
                fields.get(key).into_iter().flat_map(members).filter_map(|(name, value)| Some((name, scalar(value)?)));
            let gap = if key == "env" { "=" } else { ": " };
            pairs
                .map(|(name, value)| (format!("{name}{gap}{value}"), format!("{name}{gap}{}", showable(name, &value))))
                .unzip()
        }
        _ => words(fields, key),
    };
    for url in shown.iter_mut().filter(|word| word.contains("://")) {
        let Some((address, query)) = url.split_once('?') else { continue };
        let pair = |pair: &str| {
            pair.split_once('=')
                .map_or_else(|| showable("", pair), |(name, value)| format!("{name}={}", showable(name, value)))
        };
        *url = format!("{address}?{}", query.split('&').map(pair).join("&"));
    }
    (written, shown)
}

/// The key and the name of each variable and header whose name says that it is a secret, and whose value is written out.
pub fn named_secrets(fields: &Object) -> Vec<(&'static str, String)> {
    let within = |key: &'static str| {
        let pairs = fields.get(key).into_iter().flat_map(members);
        pairs
            .filter(|(name, value)| scalar(value).is_some_and(|value| is_named_secret(name, &value)))
            .map(move |(name, _)| (key, name.clone()))
    };
    within("env").chain(within("headers")).collect()
}

/// A name for a variable that is made of `words`, such as `GITHUB_API_KEY`.
pub fn variable_name(words: &str) -> String {
    words.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).join("_").to_uppercase()
}

/// The variable that can stand for the secret under `key` and `name` of `server`, and the value with a reference to it.
pub fn as_reference(server: &str, key: &str, name: &str, value: &Value) -> (String, String) {
    let variable = variable_name(&if key == "env" { name.to_owned() } else { format!("{server} {name}") });
    let scheme = ["Bearer ", "Basic ", "Token "]
        .into_iter()
        .find(|scheme| value.as_str().is_some_and(|value| value.starts_with(scheme)));
    let reference = format!("{}${{{variable}}}", scheme.unwrap_or_default());
    (variable, reference)
}

/// The key of the first value that looks like a secret.
pub fn literal_secret(fields: &Object) -> Option<String> {
    let in_words = ["args", "url", "git"]
        .into_iter()
        .find(|key| matches!(words(fields, key), (written, shown) if written != shown));
    let mut named = ["env", "headers", "params", "oauth", "values"].into_iter().flat_map(|key| {
        fields.get(key).into_iter().flat_map(members).filter_map(move |(name, value)| Some((key, name, scalar(value)?)))
    });
    let named = named
        .find(|(_, name, value)| is_named_secret(name, value) || (*name != "client_id" && masked(value) != *value));
    named.map(|(key, name, _)| format!("{key}.{name}")).or(in_words.map(str::to_owned))
}

/// What the entry starts or reaches, in one line. Of variables and headers it gives only the names.
pub fn describe(fields: &Object) -> String {
    let url = words(fields, "url")
        .1
        .into_iter()
        .map(|url| url.split_once('?').map_or(url.clone(), |(address, _)| format!("{address}?…")));
    let parts = [
        fields.get("path").map(texts).unwrap_or_default(),
        words(fields, "git").1,
        fields.get("server").map(texts).unwrap_or_default(),
        words(fields, "command").1,
        lines(fields, "args").1,
        url.collect(),
    ];
    let mut line = parts.concat().join(" ").replace('\n', "\\n");
    for key in ["env", "headers"] {
        let names = fields.get(key).into_iter().flat_map(members).map(|(name, _)| name.as_str()).join(", ");
        line.extend((!names.is_empty()).then(|| format!(" ({key}: {})", names)));
    }
    line
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_is_told_from_a_reference_and_never_shown() {
        let secret = [
            json!({"env": {"API_KEY": "hunter22"}}),
            json!({"env": {"API_KEY": "${KEY:-hunter22}"}}),
            json!({"env": {"DB": "postgres://me:hunter22@db/app"}}),
            json!({"env": {"X": "ghp_hunter22hunter22hunter22"}}),
            json!({"headers": {"Authorization": "Bearer hunter22"}}),
            json!({"oauth": {"client_secret": "hunter22"}}),
            json!({"args": ["--token", "hunter22"]}),
            json!({"args": ["Server=db;User Id=sa;Password=hunter22;"]}),
            json!({"env": {"DB": "host=db password=hunter22 user=me"}}),
            json!({"args": ["--api-key=hunter22"]}),
            json!({"args": ["--config", r#"{"region":"eu","apiKey":"hunter22"}"#]}),
            json!({"args": ["mysql://root:p@ss/hunter22@db"]}),
            json!({"args": ["--header", "Authorization: Bearer hunter22"]}),
            json!({"url": "https://example.com/mcp?v=1&apiKey=hunter22"}),
            json!({"url": "https://example.com/s/hunter22hunter22/mcp"}),
        ];
        for fields in secret.iter().filter_map(|fields| fields.as_object()) {
            assert!(literal_secret(fields).is_some(), "{fields:?}");
            assert!(!describe(fields).contains("hunter"), "{fields:?}");
        }
        let plain = json!({
            "args": ["-y", "@scope/server-memory@2026.8.31", "--token", "${T}", "--no-auth", "--port", "Server=db;Password=${P};", "a=1; b=2"],
            "env": {"API_KEY": "${KEY}", "REGION": "eu-west-1", "DB": "postgres://me:${P}@db/app", "SSH_KEY": "~/.ssh/id"},
            "headers": {"Authorization": "Bearer ${T}"},
            "url": "https://example.com/mcp?key=${K}",
        });
        assert_eq!(literal_secret(plain.as_object().unwrap()), None);
    }

    #[test]
    fn an_edit_keeps_each_secret_that_it_leaves_alone_and_guesses_none() {
        let entry = json!({
            "args": ["--token", "first1", "--key", "second2"], "url": "https://a.example/?s=x1y2z3&t=${T}",
            "env": {"A": "a1b2c3", "B": "${B}", "TZ": "Europe/Paris"},
        });
        let fields = entry.as_object().unwrap();
        let shown = ["args", "env", "url"].map(|key| editable(fields, key));
        assert_eq!(
            shown,
            [
                "--token\n[secret]\n--key\n[secret]",
                "A=[secret]\nB=${B}\nTZ=Europe/Paris",
                "https://a.example/?s=[secret]&t=${T}"
            ]
        );
        assert_eq!(
            edited(fields, "args", &format!("-v\n{}", shown[0])).unwrap(),
            ["-v", "--token", "first1", "--key", "second2"]
        );
        assert_eq!(edited(fields, "env", "C=3\n\n A=[secret]").unwrap(), ["C=3", "A=a1b2c3"]);
        for (key, text) in
            [("args", "--key\n[secret]"), ("env", "D=[secret]"), ("url", "https://b.example/?s=[secret]&t=${T}")]
        {
            assert!(edited(fields, key, text).is_err(), "{text}");
        }
    }
}
