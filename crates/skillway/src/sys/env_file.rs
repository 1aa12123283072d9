//! Reading a `.env` file as editors and Node's `dotenv` do: a value is taken as it is written, with no variables in it.

/// The names and values in `text`, and the number of each line that is neither such a pair nor a comment.
///
/// A value in single quotes, double quotes or backticks may span lines. In double quotes, `\n`, `\r` and `\"` are
/// escapes. Any other value ends at a `#` that follows a blank.
pub fn parse_env_file(text: &str) -> (Vec<(String, String)>, Vec<usize>) {
    let text = text.replace("\r\n", "\n");
    let mut pairs = Vec::new();
    let mut unread_lines = Vec::new();
    let mut rest = text.as_str();
    let mut number = 1;
    while !rest.is_empty() {
        let line = rest.split('\n').next().unwrap_or_default();
        let mut length = line.len();
        let pair = line
            .split_once(['=', ':'])
            .map(|(name, value)| (name.trim().trim_start_matches("export ").trim_start(), value.trim_start()));
        match pair
            .filter(|(name, _)| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c)))
        {
            Some((name, value)) => {
                let start = line.len() - value.len();
                let value = match quoted(&rest[start..]) {
                    Some((value, end)) => {
                        length = start + end;
                        value
                    }
                    None => without_comment(&line[..start], value).to_owned(),
                };
                pairs.push((name.to_owned(), value));
            }
            None if line.trim().is_empty() || line.trim_start().starts_with('#') => {}
            None => unread_lines.push(number),
        }
        number += 1 + rest[..length].matches('\n').count();
        rest = rest.get(length + 1..).unwrap_or_default();
    }
    (pairs, unread_lines)
}

fn without_comment<'a>(before: &str, value: &'a str) -> &'a str {
    let follows_blank = |at: &usize| if *at == 0 { before } else { &value[..*at] }.ends_with([' ', '\t']);
    value[..value.match_indices('#').map(|(at, _)| at).find(follows_blank).unwrap_or(value.len())].trim_end()
}

/// The value in quotes that `text` begins with, and where its last line ends.
fn quoted(text: &str) -> Option<(String, usize)> {
    let quote = text.chars().next().filter(|c| "\"'`".contains(*c))?;
    let line_end = |at: usize| text[at..].find('\n').map_or(text.len(), |length| at + length);
    let is_last_on_its_line =
        |at: usize| matches!(text[at + 1..].trim_start_matches([' ', '\t']).chars().next(), None | Some('\n' | '#'));
    // A backslash before the last quote of a line ends a Windows path, and escapes nothing.
    let mut quotes = text.match_indices(quote).skip(1).map(|(at, _)| at);
    let end = quotes
        .find(|at| is_last_on_its_line(*at) || !text[..*at].ends_with('\\'))
        .filter(|at| is_last_on_its_line(*at))?;
    let value = &text[1..end];
    let value = if quote == '"' {
        value.replace("\\n", "\n").replace("\\r", "\r").replace("\\\"", "\"")
    } else {
        value.to_owned()
    };
    Some((value, line_end(end)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_value_is_taken_as_it_is_written() {
        let cases = [
            ("A=ebb$flow${B}", "ebb$flow${B}"),
            ("export A = high tide # a comment", "high tide"),
            ("A=pass#word", "pass#word"),
            ("A= # nothing", ""),
            (r"A=C:\new\tools", r"C:\new\tools"),
            (r#"A="C:\Tools\""#, r"C:\Tools\"),
            (r#"A="a \"b\"\nc" # a comment"#, "a \"b\"\nc"),
            ("A='one\r\ntwo\\n'", "one\ntwo\\n"),
            ("A=it's", "it's"),
            ("A=\"open", "\"open"),
            (r#"A={"a": "b=c"}"#, r#"{"a": "b=c"}"#),
        ];
        for (line, value) in cases {
            let expected = vec![("A".to_owned(), value.to_owned()), ("Z".to_owned(), "last".to_owned())];
            assert_eq!(parse_env_file(&format!("# A=no\n{line}\r\n\nZ=\"last\"")), (expected, vec![]), "{line}");
        }
        assert_eq!(parse_env_file("A='1\n2'\nno pair\n").1, [3]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn single_quotes_keep_any_value_whatever_follows(value in "[^'\r]*", noise in "[Aé=:#'\"`\\\\ \n]*") {
            prop_assert_eq!(&parse_env_file(&format!("A='{value}'\n{noise}")).0[0].1, &value);
        }
    }
}
