//! From a pattern over an agent's names for tools to patterns over one server's own.

use std::collections::BTreeSet;

/// Globs for what may follow `prefix` in a name that `pattern` matches.
pub fn after(pattern: &str, prefix: &str) -> BTreeSet<String> {
    fn with_stars_skipped<'a>(rests: impl Iterator<Item = &'a str>) -> BTreeSet<&'a str> {
        rests.flat_map(|rest| [rest, rest.trim_start_matches('*')]).collect()
    }
    let mut rests = BTreeSet::from([pattern]);
    for c in prefix.chars() {
        let step = |rest| if str::starts_with(rest, '*') { Some(rest) } else { str::strip_prefix(rest, [c, '?']) };
        rests = with_stars_skipped(rests.into_iter()).into_iter().filter_map(step).collect();
    }
    // `*X` covers `*Y*X`, and any name that ends so.
    let is_covered =
        |rest: &str| rests.iter().any(|other| *other != rest && other.starts_with('*') && rest.ends_with(other));
    rests.iter().filter(|rest| !rest.is_empty() && !is_covered(rest)).map(|rest| (*rest).to_owned()).collect()
}

/// Globs that match at least the names that a hook's `matcher` does. A matcher is a regular expression.
pub fn of_matcher(matcher: &str) -> Vec<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    // `^(a|b)$` has the same choices as `a|b`.
    let whole = matcher.trim_start_matches('^').trim_end_matches('$');
    let inner = whole.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).filter(|inner| !inner.contains('('));
    let mut depth = 0;
    let choices = inner.map_or(matcher, |inner| inner.trim_start_matches("?:")).split(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == '|' && depth == 0
    });
    let glob = |choice: &str| {
        let choice = choice.trim().trim_start_matches('^').replace(".*", "*").replace(".+", "*");
        let end = choice.find(|c| !is_plain(c) && c != '*').unwrap_or(choice.len());
        // In `ab?` the `b` is optional.
        let end = if choice[end..].starts_with(['?', '{']) { end.saturating_sub(1) } else { end };
        // A whole name, such as `Bash` or `mcp__db__wipe`, is not meant to match inside another tool's.
        let is_whole_name = choice.starts_with(|c: char| c.is_ascii_uppercase()) || choice.starts_with("mcp_");
        let before = if is_whole_name { "" } else { "*" };
        format!("{before}{}*", &choice[..end]).replace("**", "*")
    };
    choices.map(glob).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use wildmatch::WildMatch;

    use super::*;

    #[test]
    fn a_matcher_covers_the_tools_that_its_expression_does_and_no_other_servers() {
        let covers = |matcher, tool| of_matcher(matcher).iter().any(|glob| WildMatch::new(glob).matches(tool));
        for matcher in
            ["", "*", ".*", "mcp__.*", "Bash|mcp__db__wipe", "^mcp__db__(wipe|drop)$", "wipe", "mcp__.*__wipes?"]
        {
            assert!(covers(matcher, "mcp__db__wipe"), "{matcher}");
        }
        for matcher in ["Bash", "^(Edit|Write)$", "mcp__files__.*", "mcp__files__(wipe|drop)", "mcp__db__ping"] {
            assert!(!covers(matcher, "mcp__db__wipe"), "{matcher}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_carried_pattern_matches_the_tools_that_it_did(pattern in "[a_*?]{0,6}", prefix in "[a_]{1,3}", tool in "[a_]{1,3}") {
            let carried = after(&pattern, &prefix).iter().any(|glob| WildMatch::new(glob).matches(&tool));
            prop_assert_eq!(carried, WildMatch::new(&pattern).matches(&format!("{prefix}{tool}")));
        }
    }
}
