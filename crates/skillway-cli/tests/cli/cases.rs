//! Skills as people really write them: each folder of `tests/cases/skills`, with its `expected.json`.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use skillway_testkit::Home;

use crate::{announce, each, files_under, read_resource, serve, verify};

/// Runs `test` on a home that holds each case in its folder `case`.
fn for_each_case(test: impl Fn(&str, &Home, &Value)) {
    let cases: Vec<_> = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases/skills"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert_eq!(cases.len(), 24);
    for case in cases {
        let home = Home::default();
        let name = case.file_name().unwrap().to_str().unwrap();
        for file in files_under(&case) {
            home.write(Path::new("case").join(file.strip_prefix(&case).unwrap()), fs::read(&file).unwrap());
        }
        let expected: Value = serde_json::from_str(&home.read("case/expected.json")).unwrap();
        if expected["links"].is_object() && !cfg!(unix) {
            announce(&format!("SKIPPED: the case {name} needs symbolic links"));
            continue;
        }
        #[cfg(unix)]
        for (link, target) in expected["links"].as_object().into_iter().flatten() {
            home.link(&format!("case/{link}"), target.as_str().unwrap());
        }
        test(name, &home, &expected);
    }
}

#[test]
fn every_case_is_listed_as_expected() {
    for_each_case(|name, home, expected| {
        let listed = home.run(&["list", "--json", "case"]).json();
        let skills: Vec<Value> = listed["skills"]
            .as_array()
            .unwrap()
            .iter()
            .map(|skill| json!([skill["name"], skill["description"]]))
            .collect();
        let wanted =
            Vec::from_iter((expected["loads"] == true).then(|| json!([expected["name"], expected["description"]])));
        assert_eq!(skills, wanted, "{name}");
        let paths = each(&listed["problems"], "path");
        assert_eq!(!paths.is_empty(), expected["warning"] == true, "{name}: {listed:#}");
        assert!(
            paths.iter().all(|path| path.to_lowercase().ends_with("skill.md") || path.ends_with("maze-walk")),
            "{name}: {paths:?}"
        );
    });
}

#[test]
fn every_case_is_served_valid_and_a_valid_one_byte_for_byte() {
    for_each_case(|name, home, expected| {
        let mut client = serve(home, &["case"]);
        let skills = client.all("skills/list", "skills");
        assert_eq!(skills.len(), usize::from(expected["loads"] == true), "{name}");
        let Some(skill) = skills.first() else { return };
        verify(&mut client, skill);

        let skill_name = expected["name"].as_str().unwrap();
        assert_eq!(skill["uri"], format!("skill://{skill_name}/SKILL.md"));
        let served = read_resource(&mut client, skill["uri"].as_str().unwrap());
        home.write(format!("served/{skill_name}/SKILL.md"), &served);
        assert_eq!(home.run(&["check", "served"]).code, 0, "{name}");
        if expected["warning"] == false {
            assert_eq!(served, fs::read(home.path(format!("case/{skill_name}/SKILL.md"))).unwrap(), "{name}");
        }
    });
}

#[test]
fn binary_empty_and_oddly_named_files_come_back_byte_for_byte() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases/skills/binary-and-odd-files/jar-labels");
    let mut client = serve(&Home::default(), &[folder]);
    let paths = [
        "SKILL.md",
        "assets/legacy.txt",
        "assets/stamp.bin",
        "references/size%20%232%20at%2050%25.md",
        "scripts/__init__.py",
    ];
    let uris = paths.map(|path| format!("skill://jar-labels/{path}"));
    assert_eq!(each(&client.all("skills/list", "skills")[0]["resources"], "uri"), uris);
    for (path, uri) in paths.iter().zip(&uris) {
        let on_disk = path.replace("%20", " ").replace("%23", "#").replace("%25", "%");
        assert_eq!(read_resource(&mut client, uri), fs::read(Path::new(folder).join(on_disk)).unwrap());
    }
}
