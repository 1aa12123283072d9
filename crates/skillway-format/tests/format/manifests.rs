use skillway_format::{Digest, FileEntry, Frontmatter, Manifest, SkillPath, VerifyError, outline};

use crate::{manifest, skill_md};

#[test]
fn a_digest_is_sha256_in_the_extensions_spelling() {
    assert_eq!(
        Digest::of("abc").to_string(),
        "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    );
}

#[test]
fn only_the_listed_bytes_verify() {
    let text = skill_md("name: tides\ndescription: x");
    let manifest = manifest(&text, &[]);
    let path = SkillPath::skill_md();
    assert_eq!(&*manifest.verify(&path, text.clone().into()).unwrap(), text.as_bytes());
    assert!(matches!(manifest.verify(&path, format!("{text}!").into()), Err(VerifyError::Size { .. })));
    assert!(matches!(manifest.verify(&path, text.replace("Body", "Evil").into()), Err(VerifyError::Digest { .. })));
    assert!(matches!(manifest.verify(&SkillPath::new("other").unwrap(), vec![]), Err(VerifyError::Unlisted(_))));

    let lying = Manifest::new(Frontmatter::new("tides", "harmless").unwrap(), manifest.files().to_vec());
    assert_eq!(lying.verify(&path, text.into()), Err(VerifyError::Frontmatter));
}

#[test]
fn a_revision_follows_content_and_not_order() {
    let text = skill_md("name: tides\ndescription: x");
    assert_eq!(manifest(&text, &["a", "b"]).revision(), manifest(&text, &["b", "a"]).revision());
    assert_ne!(manifest(&text, &["a", "b"]).revision(), manifest(&text, &["a", "c"]).revision());
}

#[test]
fn a_folder_lists_each_child_once() {
    let manifest = manifest(&skill_md("name: tides\ndescription: x"), &["a/b/c", "a/b/d", "a/b.md", "ab"]);
    let names =
        |folder| manifest.children(folder).iter().map(|(name, file)| (*name, file.is_some())).collect::<Vec<_>>();
    assert_eq!(names(""), [("SKILL.md", true), ("a", false), ("ab", true)]);
    assert_eq!(names("a"), [("b.md", true), ("b", false)]);
    assert_eq!(names("ab"), []);
}

#[test]
fn the_extensions_limits_are_inclusive() {
    let with_files = |count: usize, size: u64| {
        let files = (0..count).map(|n| {
            let mut file = FileEntry::of(SkillPath::new(&n.to_string()).unwrap(), b"");
            file.size = size;
            file
        });
        Manifest::new(Frontmatter::new("tides", "x").unwrap(), files).over_limit().map(|problem| problem.message)
    };
    assert_eq!(with_files(512, 32 * 1024), None);
    assert!(with_files(513, 0).unwrap().contains("513 files"));
    assert!(with_files(1, (16 << 20) + 1).unwrap().contains("16777217 bytes"));
}

#[test]
fn a_path_cannot_leave_the_skill_on_any_platform() {
    for path in ["", ".", "/etc/passwd", "../a", "a/../../b", "a\\..\\b", "C:/a", "c:a", "a\0b"] {
        assert!(SkillPath::new(path).is_err(), "{path}");
    }
    assert_eq!(SkillPath::new("./a//b c.md").unwrap().as_str(), "a/b c.md");
}

#[test]
fn sections_are_exact_slices_and_skip_code_and_frontmatter() {
    let text = "---\nname: x\n---\n# One\n## `Two`\n```\n# no\n```\n# Three\nend";
    let sections: Vec<_> = outline(text).into_iter().map(|section| (section.title, &text[section.range])).collect();
    let expected = [
        ("One", "# One\n## `Two`\n```\n# no\n```\n"),
        ("Two", "## `Two`\n```\n# no\n```\n"),
        ("Three", "# Three\nend"),
    ];
    assert_eq!(sections, expected.map(|(title, text)| (title.to_owned(), text)));
}
