use skillway_format::lint;

use crate::{manifest, skill_md};

fn warnings(text: &str, files: &[&str]) -> Vec<(&'static str, usize)> {
    let warnings = lint(text.as_bytes(), &manifest(text, files));
    warnings.iter().map(|warning| (warning.code, warning.line.expect("a line"))).collect()
}

#[test]
fn a_sound_skill_gets_no_advice() {
    let text = skill_md(
        "name: tides\ndescription: \"Issue #1\"\nallowed-tools: Read Bash(a, b)\nmetadata:\n  day: '2026-01-02'",
    ) + "[a](docs/a%20b.md#top) [b](./docs/) [c](https://example.com) [d](#here) <me@example.com> `[e](gone.md)`";
    assert_eq!(warnings(&text, &["docs/a b.md"]), []);
}

#[test]
fn broken_links_are_found_on_their_lines() {
    let text = skill_md("name: tides\ndescription: x") + "[a](gone.md)\n![b](../out.png)\n[c](Docs/A.md)\n";
    assert_eq!(warnings(&text, &["docs/a.md"]), [("link-broken", 7), ("link-broken", 8), ("link-broken", 9)]);
}

#[test]
fn frontmatter_that_will_surprise_its_author_is_pointed_out() {
    let text = skill_md("name: tides\ndescription: Posts to #general\nallowed-tools: Read, Grep\nversion: 1.2.0");
    assert_eq!(warnings(&text, &[]), [("description-cut", 3), ("allowed-tools-commas", 4), ("key-unknown", 5)]);
}

#[test]
fn values_that_parsers_read_differently_are_pointed_out() {
    for value in ["yes", "Off", "2026-01-02", "12:30", "0755", "1e3", "1_000", "!!str 1"] {
        let text = skill_md(&format!("name: tides\ndescription: x\nmetadata:\n  key: {value}"));
        assert_eq!(warnings(&text, &[]), [("yaml-ambiguous", 5)], "{value}");
    }
}

#[test]
fn a_body_is_too_long_by_lines_or_by_tokens() {
    for body in ["line\n".repeat(501), "word ".repeat(5001)] {
        assert_eq!(warnings(&(skill_md("name: tides\ndescription: x") + &body), &[]), [("body-too-long", 5)]);
    }
}
