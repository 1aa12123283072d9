//! Telling a secret from a setting, by its name or its form.
//!
//! ```
//! use skillway::internal::secrets::{find_in, is_secret};
//!
//! assert!(is_secret("GITHUB_TOKEN", "abcd1234"));
//! assert!(!is_secret("TZ", "Europe/Paris"));
//! let url = "mysql://root:p@ss/w0rd@db";
//! assert_eq!(find_in(url).last().map(|range| &url[range.clone()]), Some("p@ss/w0rd"));
//! ```

use std::ops::Range;

/// A name is a secret's if its last word ends in one of these, as `apiKey` and `PGPASSWORD` do.
const SECRET_ENDINGS: &str = "token key secret password passwd passphrase authorization credential credentials cookie";
/// These count only as whole words, since `bypass` and `compat` name no secret.
const SECRET_WORDS: &str = "pass pwd pat auth oauth bearer tokens keys secrets";
/// A last word that changes nothing, as in `SECRET_VALUE`.
const NEUTRAL_WORDS: &str = "value string header json base b prod dev test staging";
/// Before `key` or `tokens`, these make it a setting, as in `PROJECT_KEY` and `MAX_TOKENS`.
const SETTING_WORDS: &str = "project space issue team sort partition primary public cache max min input output";
const SCHEMES: [&str; 3] = ["bearer ", "basic ", "token "];
/// Shorter values would be found in ordinary text.
const MIN_LENGTH: usize = 4;
/// How many of the `@` in one URL are tried as the end of its password.
const MAX_PASSWORD_ENDS: usize = 8;

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// The words of `x-apiKey2` are `x`, `api` and `key`.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for letter in name.chars() {
        spaced.extend((previous.is_ascii_lowercase() && letter.is_ascii_uppercase()).then_some(' '));
        spaced.push(if letter.is_ascii_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
        previous = letter;
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

fn is_name_of_secret(name: &str) -> bool {
    let mut words = words(name).into_iter().rev().skip_while(|word| is_among(NEUTRAL_WORDS, word));
    let Some(last) = words.next() else { return false };
    let is_setting = ["key", "keys", "tokens"].contains(&last.as_str())
        && words.next().is_some_and(|word| is_among(SETTING_WORDS, &word));
    let has_ending = SECRET_ENDINGS.split(' ').any(|ending| last.ends_with(ending));
    !is_setting && name != "PWD" && (has_ending || is_among(SECRET_WORDS, &last))
}

/// Whether `value` is a secret by what it is called: a variable, a header, a flag or a key.
/// A switch is none, and neither is the path of a file that holds one.
pub fn is_secret(name: &str, value: &str) -> bool {
    let is_switch = is_among("true false none null auto", &value.to_ascii_lowercase());
    let is_path = value.starts_with(['/', '~', '.']) && value.contains('/') && is_made_of_words(value);
    value.len() >= MIN_LENGTH && !is_switch && !is_path && is_name_of_secret(name)
}

/// Whether `value` is plainly no secret, by its name and its form.
pub fn is_setting(name: &str, value: &str) -> bool {
    is_made_of_words(value) && !is_secret(name, value) && find_in(value).is_empty()
}

/// Whether `value` has only words, short numbers and punctuation, as `Europe/Paris` and `gpt-4o-mini` do and a key does not.
pub(crate) fn is_made_of_words(value: &str) -> bool {
    let is_word = |run: &str| {
        let letters = run.bytes().filter(u8::is_ascii_alphabetic).count();
        let is_hump = |pair: &&[u8]| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
        match run.len() {
            0..=5 => true,
            length if letters == 0 => length <= 8,
            length => {
                letters == length && length < 20 && run.as_bytes().windows(2).filter(is_hump).count() <= length / 5
            }
        }
    };
    value.split(|c: char| !c.is_ascii_alphanumeric()).all(is_word)
}

/// Where `text` has secrets inside it: a URL's password, a token after `Bearer`, or the value of a
/// secret's name in JSON, a query or a connection string. One range may lie within a later one.
pub fn find_in(text: &str) -> Vec<Range<usize>> {
    let mut found = named_values(text);
    for (at, separator) in text.match_indices("://") {
        let start = at + separator.len();
        found.extend(passwords(&text[start..]).map(|range| start + range.start..start + range.end));
    }
    let lower_case = text.to_ascii_lowercase();
    for scheme in SCHEMES {
        let tokens = lower_case.match_indices(scheme).map(|(at, _)| unquoted_value(text, at + scheme.len()));
        // In "basic usage" it is an ordinary word.
        found.extend(tokens.filter(|token| scheme == SCHEMES[0] || !is_made_of_words(&text[token.clone()])));
    }
    found.retain(|range| range.len() >= MIN_LENGTH);
    found
}

/// People leave `@` and `/` unescaped in a password, so any `@` of `address` may be the one that ends it.
fn passwords(address: &str) -> impl Iterator<Item = Range<usize>> {
    let address = address.split("://").next().unwrap_or_default();
    let address = address.split(|c: char| c.is_whitespace() || c == '"').next().unwrap_or_default();
    let authority = address.split('/').next().unwrap_or_default();
    let has_only_a_port = |rest: &str| rest.bytes().all(|byte| byte.is_ascii_digit());
    let (start, searched) = match authority.split_once(':') {
        Some((user, rest)) if !has_only_a_port(rest) && !user.starts_with('[') => (user.len() + 1, address),
        // A user's name alone, as in https://TOKEN@host.
        _ => (0, authority),
    };
    let ends = searched.match_indices('@').filter(move |(end, _)| *end > start).take(MAX_PASSWORD_ENDS);
    ends.map(move |(end, _)| start..end).filter(move |range| start > 0 || !is_made_of_words(&address[range.clone()]))
}

fn unquoted_value(text: &str, start: usize) -> Range<usize> {
    let length = text[start..].find(|c: char| c.is_whitespace() || ";&,\"'".contains(c));
    start..length.map_or(text.len(), |length| start + length)
}

/// The secrets among `NAME=VALUE`, `NAME: VALUE` and `"NAME": "VALUE"`.
fn named_values(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut searched = 0;
    while let Some(separator) = text[searched..].find([':', '=']).map(|at| searched + at) {
        let before = text[searched..separator].trim_end_matches([' ', '"', '\'', '\\']);
        let name = before.rsplit(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c)).next().unwrap_or_default();
        searched = separator + 1;
        if is_name_of_secret(name) && !text[searched..].starts_with("//") {
            let value = value_at(text, searched);
            searched = value.end;
            found.extend(is_secret(name, &text[value.clone()]).then_some(value));
        }
    }
    found
}

/// The value that follows `start`, without its quotes and without a scheme such as `Bearer`.
fn value_at(text: &str, start: usize) -> Range<usize> {
    let rest = text[start..].trim_start_matches(' ');
    let quote = ["\\\"", "\"", "'"].into_iter().find(|quote| rest.starts_with(quote));
    let rest = &rest[quote.map_or(0, str::len)..];
    let has_scheme = |scheme: &&str| rest.get(..scheme.len()).is_some_and(|head| head.eq_ignore_ascii_case(scheme));
    let rest = &rest[SCHEMES.into_iter().find(has_scheme).map_or(0, str::len)..];
    let start = text.len() - rest.len();
    let Some(quote) = quote else { return unquoted_value(text, start) };
    let end = rest.match_indices(quote).find(|(at, _)| !rest[..*at].ends_with('\\'));
    start..start + end.map_or(rest.len(), |(at, _)| at)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_name_tells_a_secret_from_a_setting() {
        for name in ["API_KEY", "apiKey", "--access-token", "PGPASSWORD", "DB_PASS", "GH_PAT", "SECRET_VALUE", "KEY_2"]
        {
            assert!(is_secret(name, "hunter"), "{name}");
        }
        for name in ["GIT_AUTHOR_NAME", "MAX_TOKENS", "AUTH_MODE", "PROJECT_KEY", "BYPASS", "TOKEN_URL", "PWD"] {
            assert!(!is_secret(name, "hunter"), "{name}");
        }
    }

    #[test]
    fn a_secret_is_found_inside_a_longer_text() {
        for (text, secret) in [
            (r#"{"region":"eu","apiKey":"open \"sesame"}"#, Some(r#"open \"sesame"#)),
            (r#"{"config":"{\"token\": \"sesame\"}"}"#, Some("sesame")),
            ("{'Authorization': 'Bearer sesame'}", Some("sesame")),
            ("mysql://root:p@ss/w0rd@db", Some("p@ss/w0rd")),
            ("redis://:se/same@db:6379/0", Some("se/same")),
            ("https://ghp_0a1b2c3d@example.com/a.git", Some("ghp_0a1b2c3d")),
            ("Server=db;Password=sesame;Port=1", Some("sesame")),
            ("https://example.com:8080/@scope/name", None),
            ("ssh://deploy@example.com/a.git", None),
            ("basic usage of MAX_TOKENS=4096, auth=none, key=~/.ssh/id_rsa", None),
        ] {
            assert_eq!(find_in(text).last().map(|range| &text[range.clone()]), secret, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn every_range_lies_within_the_text(text in "(key|://|[:=@/\"' é\\\\]|Bearer |a1b2c3){0,16}") {
            prop_assert!(find_in(&text).into_iter().all(|range| text.get(range).is_some()));
        }

        #[test]
        fn a_urls_password_is_found_whatever_it_holds(password in "[a-z][a-z0-9@/#?!%]{5,8}") {
            let url = format!("mysql://root:{password}@db/app");
            prop_assert!(find_in(&url).into_iter().any(|range| url[range] == password));
        }
    }
}
