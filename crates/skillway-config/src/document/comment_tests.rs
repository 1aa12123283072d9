//! An edit keeps every comment that is not on a removed item, in its place.

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::Document;

fn edited(file: &str, text: &str, change: impl FnOnce(&mut Value)) -> String {
    let mut document = Document::of(Path::new(file), Some(text.into())).unwrap();
    let mut wanted = document.value().clone();
    change(&mut wanted);
    document.update(wanted).unwrap_or_else(|problem| panic!("{problem}\n{text}"));
    String::from_utf8(document.bytes()).unwrap()
}

#[test]
fn a_list_that_grows_keeps_each_comment_beside_its_item() {
    let grow = |value: &mut Value| value["deny"].as_array_mut().unwrap().push("edit".into());
    for (file, before, after) in [
        (
            "a.toml",
            "deny = [\"write\", # never\n  'move', # incident\n]\n",
            "deny = [\"write\", # never\n  'move', # incident\n  \"edit\",\n]\n",
        ),
        ("a.toml", "deny = ['write'] # never\r\n", "deny = ['write', \"edit\"] # never\r\n"),
        (
            "a.json",
            "{\n\t\"deny\": [\n\t\t\"write\" // never\n\t]\n}",
            "{\n\t\"deny\": [\n\t\t\"write\", // never\n\t\t\"edit\"\n\t]\n}",
        ),
        ("a.json", "{\"deny\": [\"write\" /* never */]}", "{\"deny\": [\"write\", /* never */ \"edit\"]}"),
        ("a.yaml", "deny: # all\n- it's # never\n# end\n", "deny: # all\n- it's # never\n- \"edit\"\n# end\n"),
        ("a.yaml", "deny: [it's, 'a #b'] # never\n", "deny: [it's, 'a #b', \"edit\"] # never\n"),
    ] {
        assert_eq!(edited(file, before, grow), after);
    }
}

#[test]
fn a_removed_key_leaves_its_comments_where_it_stood() {
    let remove = |value: &mut Value| _ = value["s"].as_object_mut().unwrap().shift_remove("b");
    for (file, before, after) in [
        ("a.toml", "[s]\na = 1\n# above\nb = 2 # behind\nc = 3\n", "[s]\na = 1\n# above\n# behind\nc = 3\n"),
        ("a.toml", "[s.a]\nx = 1\n\n[s.b]\nx = 2\n[s.b.env]\ny = 3\n\n[s.c]\n", "[s.a]\nx = 1\n\n[s.c]\n"),
        ("a.toml", "[s]\nb.x = 1\na = 2\nb.y = [\n3,\n]\n", "[s]\na = 2\n"),
        (
            "a.json",
            "{\"s\": {\n  \"a\": 1,\n  // above\n  \"b\": 2 // behind\n}}",
            "{\"s\": {\n  \"a\": 1\n  // above\n  // behind\n}}",
        ),
        ("a.yaml", "s:\n  a: 1\n  # above\n  b: 2 # behind\n  c: 3\n", "s:\n  a: 1\n  # above\n  # behind\n  c: 3\n"),
    ] {
        assert_eq!(edited(file, before, remove), after);
    }
}

/// A table `top` with the texts `k0` to `k2`, and the list `list` of `i0` to `i3`. Each line
/// of an item may have a comment above it and one behind it, which name that item.
fn sample(layout: usize, has_comment: &[bool], last_comma: bool) -> (&'static str, String) {
    let (file, sign, top, pair, opening, dash, closing, end) = [
        ("a.toml", "#", "[top]", "{} = \"a # b\"", "list = [", "", "]", ""),
        ("a.json", "//", "{\"top\": {", "\"{}\": \"a // b\",", "\"list\": [", "", "]", "}}"),
        ("a.yaml", "#", "top:", "{}: 'a # b'", "list:", "- ", "", ""),
        ("a.yaml", "#", "top:", "{}: a#b", "list: [", "  ", "  ]", ""),
    ][layout];
    let keys = (0..3).map(|at| (format!("k{at}"), pair.replace("{}", &format!("k{at}"))));
    let items = (0..4).map(|at| {
        let comma = if dash != "- " && (at < 3 || last_comma) { "," } else { "" };
        (format!("i{at}"), format!("{dash}\"i{at}\"{comma}"))
    });
    let mut text = format!("{sign} first\n{top}\n");
    for (at, (name, line)) in keys.chain([("list".to_owned(), opening.to_owned())]).chain(items).enumerate() {
        text.extend(has_comment[2 * at].then(|| format!("  {sign} above-{name}\n")));
        let behind = if has_comment[2 * at + 1] { format!(" {sign} behind-{name}") } else { String::new() };
        text += &format!("  {line}{behind}\n");
    }
    (file, format!("{text}  {closing}\n{end}\n{sign} last\n"))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_edit_keeps_every_comment_that_is_not_on_a_removed_item_in_its_place(
        layout in 0..4_usize,
        has_comment in prop::collection::vec(any::<bool>(), 16),
        last_comma in any::<bool>(),
        keys in prop::collection::vec(prop::sample::select(vec![None, Some(false), Some(true)]), 4),
        list in prop::sample::subsequence(vec!["n0", "i0", "i1", "n1", "i2", "i3", "n2"], 0..=7),
    ) {
        let (file, before) = sample(layout, &has_comment, last_comma);
        let after = edited(file, &before, |value| {
            let top = value["top"].as_object_mut().unwrap();
            top["list"] = json!(list);
            for (at, change) in keys.iter().enumerate() {
                match change {
                    Some(true) => _ = top.insert(format!("k{at}"), json!(["new"])),
                    Some(false) => _ = top.shift_remove(&format!("k{at}")),
                    None => {}
                }
            }
        });

        let is_removed_item = |name: &str| name.starts_with('i') && !list.contains(&name);
        let comments = |text: &str| -> Vec<String> {
            let is_comment = |word: &&str| word.contains('-') && word.len() > 1 || ["first", "last"].contains(word);
            text.split_whitespace().filter(is_comment).map(str::to_owned).collect()
        };
        let mut expected = comments(&before);
        expected.retain(|comment| !comment.strip_prefix("behind-").is_some_and(is_removed_item));
        prop_assert_eq!(comments(&after), expected, "{}", after);

        let lines: Vec<&str> = after.lines().collect();
        for (at, line) in lines.iter().enumerate() {
            for (kind, own_line) in [("behind-", at), ("above-", at + 1)] {
                let Some((_, name)) = line.split_once(kind) else { continue };
                let is_removed_key = name.strip_prefix('k').is_some_and(|at| keys[at.parse::<usize>().unwrap()] == Some(false));
                let content = lines[own_line].split("behind-").next().unwrap();
                prop_assert!(is_removed_item(name) || is_removed_key || content.contains(name), "{}\n{}", name, after);
            }
        }
    }
}
