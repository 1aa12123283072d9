//! The flat sections of a skill's instructions. Clients keep their keys, so the rules are
//! agentskills' own and not CommonMark's: a heading is `#` at the start of a line, outside a fence.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use itertools::Itertools;

use crate::shorten;

/// Below this many tokens, the whole costs less than an outline and a section.
const SHORT: usize = 1000;

struct Section<'a> {
    key: String,
    title: &'a str,
    /// 0 for the text before the first heading.
    level: usize,
    text: &'a str,
}

fn tokens(text: &str) -> usize {
    text.chars().count().div_ceil(4)
}

fn heading(line: &str) -> Option<(usize, &str)> {
    let rest = line.trim_start_matches('#');
    let level = line.len() - rest.len();
    let written = rest.strip_prefix([' ', '\t'])?.trim_matches([' ', '\t']);
    let first = written.chars().next().filter(|c| !c.is_whitespace() && (1..=6).contains(&level))?;
    let title = written.trim_end_matches('#').trim_end_matches([' ', '\t']);
    Some((level, if title.is_empty() { &written[..first.len_utf8()] } else { title }))
}

/// The character of the fence that `line` is.
fn fence(line: &str) -> Option<char> {
    let rest = line.trim_start_matches([' ', '\t']);
    rest.chars().next().filter(|_| line.len() - rest.len() <= 3 && (rest.starts_with("```") || rest.starts_with("~~~")))
}

fn key(title: &str) -> String {
    // Through the upper case, `ß` becomes `ss`, as case folding has it.
    let folded = title.replace('ı', "-").to_uppercase().to_lowercase();
    let words = folded.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).join("-");
    if words.is_empty() { "section".to_owned() } else { words }
}

fn split(body: &str) -> Vec<Section<'_>> {
    let mut starts = vec![(0, 0, "(before the first heading)")];
    let mut open = None;
    let mut at = 0;
    for line in body.split('\n') {
        match (open, fence(line)) {
            (None, None) => starts.extend(heading(line).map(|(level, title)| (at, level, title))),
            (None, mark) => open = mark,
            (_, mark) => open = open.filter(|_| mark != open),
        }
        at += line.len() + 1;
    }
    let ends = starts.iter().skip(1).map(|(start, ..)| start.saturating_sub(1)).chain([body.len()]);
    let mut counts = HashMap::<String, usize>::new();
    let mut taken = HashSet::new();
    let mut sections = Vec::new();
    for (&(start, level, title), end) in starts.iter().zip(ends) {
        let text = &body[start..end];
        let stem = if level == 0 { "preamble".to_owned() } else { key(title) };
        if level == 0 && text.trim().is_empty() {
            continue;
        }
        // `Step`, `Step` and `Step 2` would otherwise have one key between the last two.
        let count = counts.entry(stem.clone()).or_insert(1);
        let mut key = stem.clone();
        while !taken.insert(key.clone()) {
            *count += 1;
            key = format!("{stem}-{count}");
        }
        sections.push(Section { key, title, level, text });
    }
    sections
}

pub(super) fn outline(id: &str, body: &str) -> String {
    let sections = split(body);
    let total = tokens(body);
    let mut text = format!("'{id}': ~{total} tokens in {} sections.\n\n", sections.len());
    for Section { key, title, level, text: own } in &sections {
        _ = writeln!(text, "{}- {key} (~{}) — {title}", "  ".repeat(level.saturating_sub(1)), tokens(own));
    }
    text + match total {
        0..SHORT => "\nIt is short, so read all of it with get_skill_body.",
        _ => {
            "\nRead one by its key with get_skill_section; it ends at the next heading of any level. For more than three, use get_skill_body."
        }
    }
}

pub(super) fn section(body: &str, key: &str) -> Result<String, String> {
    let sections = split(body);
    sections.iter().find(|section| section.key == key).map(|section| section.text.to_owned()).ok_or_else(|| {
        let keys = sections.iter().map(|section| &*section.key).join(", ");
        format!("There is no section `{}`. The keys are: {}", shorten(key, 200), shorten(&keys, 4000))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn sections_make_up_the_whole_and_each_has_its_own_key(text in "(\n#{1,7} |\n|```|~~~|#|é|a| 2|preamble){0,20}") {
            let sections = split(text.trim());
            prop_assert_eq!(sections.iter().map(|section| section.text).collect::<Vec<_>>().join("\n"), text.trim());
            for own in &sections {
                prop_assert_eq!(section(text.trim(), &own.key).unwrap(), own.text);
            }
        }
    }
}
