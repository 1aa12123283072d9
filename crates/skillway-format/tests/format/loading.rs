use serde_json::json;
use skillway_format::{Document, body};

use crate::skill_md;

/// Asserts that the frontmatter `written` is served as `served`, for these reasons.
#[track_caller]
fn corrects(written: &str, served: &str, codes: &[&str]) {
    for newline in ["\n", "\r\n"] {
        let document =
            Document::load(skill_md(written).replace('\n', newline).as_bytes(), "tides").expect("the skill loads");
        assert_eq!(document.corrected(), Some(skill_md(served).replace('\n', newline).as_str()));
        assert_eq!(document.repairs().iter().map(|repair| repair.code).collect::<Vec<_>>(), codes);
    }
}

#[track_caller]
fn refuses(text: impl AsRef<[u8]>, code: &str, line: usize) {
    let problem = Document::load(text.as_ref(), "tides").expect_err("the skill is skipped");
    assert_eq!((problem.code, problem.line), (code, Some(line)), "{problem}");
}

#[test]
fn a_valid_skill_needs_no_copy_however_it_was_saved() {
    let clean = skill_md("# a comment\nname: tides\ndescription: >\n  High water.\n  Use when: sailing.\ntags: [a, b]");
    for text in [clean.clone(), clean.replace('\n', "\r\n"), format!("\u{feff}{clean}")] {
        let document = Document::load(text.as_bytes(), "tides").unwrap();
        assert_eq!((document.corrected(), document.repairs()), (None, &[][..]));
        assert_eq!(document.description(), "High water. Use when: sailing.");
    }
}

#[test]
fn utf16_and_bare_carriage_returns_give_the_clean_file() {
    let clean = skill_md("name: tides\ndescription: Flut über null.");
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [utf16, clean.replace('\n', "\r").into_bytes(), format!("\n \n{clean}").into_bytes()] {
        let document = Document::load(&bytes, "tides").unwrap();
        assert_eq!((document.corrected(), document.repairs().len()), (Some(clean.as_str()), 1));
    }
}

#[test]
fn plain_values_are_typed_as_yaml_1_2_types_them() {
    let yaml = "name: tides\ndescription: x\nv: [yes, 2026-01-02, 0755, 0o17, 0x1F, 0b11, 1e3, 1_000, 12:30, ~, True, '1', -.5]\nempty:";
    let document = Document::load(skill_md(yaml).as_bytes(), "tides").unwrap();
    let fields = document.frontmatter().fields();
    assert_eq!(
        fields["v"],
        json!(["yes", "2026-01-02", 755, 15, 31, "0b11", 1000.0, "1_000", "12:30", null, true, "1", -0.5])
    );
    assert_eq!((&fields["empty"], document.corrected()), (&json!(null), None));
}

#[test]
fn values_that_are_not_yaml_are_put_in_quotes() {
    for (written, served) in [
        (r#"Use when: "x" \ y"#, r#""Use when: \"x\" \\ y""#),
        ("[Beta] text", r#""[Beta] text""#),
        ("`code` first", r#""`code` first""#),
        ("*bold* first", r#""*bold* first""#),
        ("!important thing", r#""!important thing""#),
        ("{{topic}}", r#""{{topic}}""#),
        ("'it's here'", r#""it's here""#),
        ("One.\n  Use when: two.", "\"One.\n  Use when: two.\""),
        ("\"One\ntwo.\"", "\"One\n  two.\""),
    ] {
        corrects(
            &format!("name: tides\ndescription: {written}\n# kept"),
            &format!("name: tides\ndescription: {served}\n# kept"),
            &["yaml-invalid"],
        );
    }
    corrects(
        "name: tides\ndescription: x\nmetadata:\n\tshort: a: b",
        "name: tides\ndescription: x\nmetadata:\n  short: \"a: b\"",
        &["yaml-invalid"],
    );
}

#[test]
fn a_no_break_space_is_mended_only_where_it_is_syntax() {
    corrects(
        "name:\u{a0}tides\ndescription: Note:\u{a0}x\nmetadata:\n\u{a0}\u{a0}by:\u{a0}me",
        "name: tides\ndescription: Note:\u{a0}x\nmetadata:\n  by: me",
        &["yaml-invalid"],
    );
}

#[test]
fn yaml_beyond_repair_is_refused_in_the_parsers_words() {
    let problem = Document::load(skill_md("description: x\nlist:\n  - a\n - b").as_bytes(), "tides").unwrap_err();
    assert!(problem.message.contains("did not find expected key"), "{problem}");
}

#[test]
fn a_repair_never_swallows_a_key_or_the_body() {
    corrects(
        "name:tides\ndescription: d\ndisable-model-invocation:true",
        "name: tides\ndescription: d\ndisable-model-invocation: true",
        &["yaml-invalid"; 2],
    );
    for rest in [" disable-model-invocation: true", "\tlicense: MIT", "\n# Title\n\nUse it well\nand often.\n"] {
        let problem =
            Document::load(skill_md(&format!("name: tides\ndescription: d\n{rest}")).as_bytes(), "tides").unwrap_err();
        assert_eq!(problem.code, "yaml-invalid", "{rest}");
    }
}

#[test]
fn a_repair_loses_no_comment_no_quotation_mark_and_no_digit() {
    let head = "name: tides\ndescription: x\n";
    corrects(
        &format!("{head}allowed-tools:\n  - Read # safe\n  # - Write\n  - 'a #b'"),
        &format!("{head}# safe\n# - Write\nallowed-tools: \"Read a #b\""),
        &["value-type"],
    );
    corrects(
        &format!("{head}metadata:\n  deep:\n    # why\n    x: [1.10, 7]"),
        &format!("{head}metadata:\n  # why\n  deep: {:?}", r#"{"x":["1.10",7]}"#),
        &["value-type"],
    );
    corrects(
        "name: tides\ndescription: \"Go\" means \"ship\"",
        r#"name: tides
description: "\"Go\" means \"ship\"""#,
        &["yaml-invalid"],
    );
    corrects("# kept\n{description: x}", "# kept\nname: tides\ndescription: x", &["name-missing"]);
}

#[test]
fn only_the_faulty_entry_is_rewritten() {
    corrects("name: Tide Table # why\ndescription:   'x'", "name: tides # why\ndescription:   'x'", &["name-invalid"]);
    corrects("description: x", "name: tides\ndescription: x", &["name-missing"]);
    corrects("name:\ndescription: x", "name: tides\ndescription: x", &["name-missing"]);
    corrects("Name: tides\nDESCRIPTION: Rise", "name: tides\ndescription: Rise", &["key-case", "key-case"]);
    corrects("name: tides\ndescription: 1.10", "name: tides\ndescription: \"1.10\"", &["value-type"]);
    corrects("name: tides\ndescription: [To do]", "name: tides\ndescription: \"[To do]\"", &["value-type"]);
    corrects("name: tides\nname: tides\ndescription: x", "name: tides\ndescription: x", &["key-repeated"]);
    corrects(
        "name: tides\nmetadata:\ncompatibility: ''\ndescription: x",
        "name: tides\ndescription: x",
        &["value-empty", "value-empty"],
    );
    corrects(
        "name: tides\ndescription: x\nlimit: .inf",
        "name: tides\ndescription: x\nlimit: \".inf\"",
        &["value-type"],
    );
    corrects(
        "name: tides\nallowed-tools:\n  - Read\n  - Bash(wc:*)\n# kept\ndescription: x",
        "name: tides\nallowed-tools: \"Read Bash(wc:*)\"\n# kept\ndescription: x",
        &["value-type"],
    );
    corrects(
        "name: tides\ndescription: x\nmetadata:\n  by: me # kept\n  version: 1.10\n  units:\n    - m",
        "name: tides\ndescription: x\nmetadata:\n  by: me # kept\n  version: \"1.10\"\n  units: \"[\\\"m\\\"]\"",
        &["value-type", "value-type"],
    );
}

#[test]
fn frontmatter_that_cannot_be_edited_in_place_is_written_afresh() {
    corrects("{description: x}", "name: tides\ndescription: x", &["name-missing"]);
}

#[test]
fn a_name_that_differs_from_its_folder_is_reported_but_needs_no_copy() {
    let document = Document::load(skill_md("name: ebb\ndescription: x").as_bytes(), "tides").unwrap();
    assert_eq!((document.frontmatter().name(), document.corrected()), ("ebb", None));
    assert_eq!((document.repairs()[0].code, document.repairs()[0].line), ("name-mismatch", Some(2)));
}

#[test]
fn a_name_of_another_script_matches_its_decomposed_folder() {
    let document = Document::load(skill_md("name: caf\u{e9}\ndescription: x").as_bytes(), "cafe\u{301}").unwrap();
    assert_eq!(document.repairs(), []);
}

#[test]
fn the_end_of_a_long_description_moves_into_the_body() {
    let long = "Tides rise. ".repeat(90) + "Last words.";
    let document =
        Document::load(skill_md(&format!("name: tides\ndescription: |\n  {long}\nlicense: MIT")).as_bytes(), "tides")
            .unwrap();
    assert_eq!(document.description(), long);
    assert_eq!(document.frontmatter().description(), "Tides rise. ".repeat(85).trim_end());
    let moved = format!("The description, continued: {}Last words.\n\nBody.", "Tides rise. ".repeat(5));
    assert_eq!(body(document.corrected().unwrap()), moved);
}

#[test]
fn limits_count_characters_not_bytes() {
    let document =
        Document::load(skill_md(&format!("name: tides\ndescription: {}", "潮".repeat(1024))).as_bytes(), "tides")
            .unwrap();
    assert_eq!(document.corrected(), None);
}

#[test]
fn a_skill_of_unknown_meaning_is_refused_at_its_line() {
    refuses("# Tides\n\n---\n", "frontmatter-missing", 1);
    refuses("", "frontmatter-missing", 1);
    refuses("---\nname: tides\ndescription: x\n", "frontmatter-unclosed", 1);
    refuses(skill_md("name: tides\ndescription: ' '"), "description-missing", 3);
    refuses(skill_md("name: tides\ndescription: a\ndescription: b"), "key-repeated", 4);
    refuses(skill_md("name: tides\n<<<<<<< HEAD\ndescription: a\n=======\n>>>>>>> other"), "yaml-invalid", 3);
    refuses(skill_md("- name\n- description"), "yaml-invalid", 2);
    refuses(b"---\nname: tides\ndescription: caf\xe9\n---\n", "encoding", 3);
}

#[test]
fn frontmatter_past_a_limit_is_refused() {
    refuses(skill_md(&format!("description: {}", "x".repeat(300_000))), "frontmatter-too-large", 1);
    for depth in [40, 5000] {
        refuses(
            skill_md(&format!("description: x\na: {}{}", "[".repeat(depth), "]".repeat(depth))),
            "frontmatter-too-large",
            3,
        );
    }
    let bomb: String = (1..12).map(|n| format!(" a{n}: &a{n} [{}],", format!("*a{},", n - 1).repeat(9))).collect();
    refuses(skill_md(&format!("description: &a0 x\nb: {{{bomb}}}")), "frontmatter-too-large", 3);
}
