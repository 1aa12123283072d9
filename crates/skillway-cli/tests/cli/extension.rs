//! The Skills extension, and skills as prompts.

use serde_json::{Value, json};
use skillway_testkit::{Home, text};

use crate::{each, every_client, read_resource, serve, verify};

fn furnished() -> Home {
    let home = Home::default();
    home.write(
        "skills/pdf/SKILL.md",
        "---\nname: pdf\ndescription: Fills forms.\nversion: 2\ntags: [a]\n---\nFill it in.\n",
    );
    home.write("skills/pdf/templates/a.md", "A").write("skills/pdf/templates/eu/b.png", [0x89, 0xff]);
    home
}

#[test]
fn every_client_can_list_get_read_and_browse() {
    let home = furnished();
    for mut client in every_client(&home, &["skills"]) {
        assert_eq!(
            client.hello["capabilities"]["extensions"],
            json!({"io.modelcontextprotocol/skills": {"directoryRead": true}})
        );
        let skills = client.all("skills/list", "skills");
        assert_eq!(
            skills[0]["frontmatter"],
            json!({"name": "pdf", "description": "Fills forms.", "version": 2, "tags": ["a"]})
        );
        assert_eq!(client.result("skills/get", json!({"uri": "skill://pdf/SKILL.md"}))["skill"], skills[0]);
        verify(&mut client, &skills[0]);

        let expected = json!([
            {"uri": "skill://pdf/templates/a.md", "name": "a.md", "mimeType": "text/markdown", "size": 1},
            {"uri": "skill://pdf/templates/eu", "name": "eu", "mimeType": "inode/directory"},
        ]);
        assert_eq!(
            client.result("resources/directory/read", json!({"uri": "skill://pdf/templates"}))["resources"],
            expected
        );
        let listed = client.all("resources/list", "resources");
        assert_eq!(
            (&listed[0]["name"], &listed[0]["description"], listed.len()),
            (&json!("pdf"), &json!("Fills forms."), 1)
        );
    }
}

#[test]
fn what_is_not_served_is_invalid_params_in_every_era() {
    let home = furnished();
    for mut client in every_client(&home, &["skills"]) {
        for (method, uri) in [
            ("skills/get", "skill://nope/SKILL.md"),
            ("skills/get", "skill://pdf/templates/a.md"),
            ("skills/get", "skill://pdf/templates/SKILL.md"),
            ("resources/read", "skill://pdf/templates"),
            ("resources/read", "skill://pdf/templates/%2e%2e/SKILL.md"),
            ("resources/read", "file:///etc/passwd"),
            ("resources/directory/read", "skill://pdf/SKILL.md"),
            ("resources/directory/read", "skill://pdf/temp"),
        ] {
            assert_eq!(client.error_code(method, json!({"uri": uri})), -32602, "{method} {uri}");
        }
        for method in ["skills/list", "tools/list", "skills/get"] {
            assert_eq!(client.error_code(method, json!({"cursor": "made up"})), -32602, "{method}");
        }
    }
}

#[test]
fn every_cacheable_answer_carries_real_hints() {
    let home = furnished();
    let mut client = serve(&home, &["skills"]);
    let lists =
        ["server/discover", "tools/list", "prompts/list", "resources/list", "resources/templates/list", "skills/list"]
            .map(|method| (method, json!({})));
    let reads = ["skills/get", "resources/read"].map(|method| (method, json!({"uri": "skill://pdf/SKILL.md"})));
    for (method, params) in lists.into_iter().chain(reads) {
        let result = client.result(method, params);
        assert_eq!((&result["ttlMs"], &result["cacheScope"]), (&json!(10_000), &json!("public")), "{method}");
    }
}

#[test]
fn pages_skip_and_repeat_nothing_even_across_a_removal_and_a_restart() {
    let home = Home::default();
    let names: Vec<String> = (0..600).map(|n| format!("s{n:03}")).collect();
    names.iter().for_each(|name| _ = home.skill(&format!("skills/{name}"), "A skill.", ""));
    let mut client = serve(&home, &["skills"]);
    assert_eq!(each(&client.all("prompts/list", "prompts").into(), "name"), names);
    assert_eq!(each(&client.all("resources/list", "resources").into(), "name"), names);
    let first = client.result("skills/list", json!({}));
    assert_eq!(first["skills"].as_array().unwrap().len(), 250);

    std::fs::remove_dir_all(home.path("skills/s000")).unwrap();
    let second = serve(&home, &["skills"]).result("skills/list", json!({"cursor": first["nextCursor"]}));
    assert_eq!(second["skills"][0]["uri"], "skill://s250/SKILL.md");
}

#[test]
fn a_nested_skill_lies_under_its_parent_unless_it_is_served_as_a_copy() {
    let home = Home::default();
    home.skill("outer", "Outer.", "")
        .skill("outer/kids/inner", "Inner.", "")
        .write("outer/kids/inner/a.md", "a")
        .skill("outer/mended", "Use when: x", "");
    let mut client = serve(&home, &["outer"]);
    let skills = Value::from(client.all("skills/list", "skills"));
    assert_eq!(
        each(&skills, "uri"),
        ["skill://outer/kids/inner/SKILL.md", "skill://mended/SKILL.md", "skill://outer/SKILL.md"]
    );
    assert_eq!(skills[2]["resources"].as_array().unwrap().len(), 4);
    for skill in skills.as_array().unwrap() {
        verify(&mut client, skill);
        assert_eq!(client.result("skills/get", json!({"uri": skill["uri"]}))["skill"], *skill);
    }
}

#[test]
fn a_file_of_the_largest_size_passes_in_one_message() {
    let home = Home::default();
    let bytes: Vec<u8> = (0..(16 << 20) - 100).map(|n: u32| n as u8).collect();
    home.skill("s", "Big.", "").write("s/big.bin", &bytes);
    assert!(read_resource(&mut serve(&home, &["s"]), "skill://s/big.bin") == bytes);
}

#[test]
fn a_person_invokes_a_skill_as_a_prompt_even_one_hidden_from_the_model() {
    let home = furnished();
    home.write(
        "skills/deploy/SKILL.md",
        "---\nname: deploy\ndescription: Ships it.\ndisable-model-invocation: true\n---\nShip $ARGUMENTS.\n",
    );
    home.write("skills/lore/SKILL.md", "---\nname: lore\ndescription: Background.\nuser-invocable: false\n---\n");
    let mut client = serve(&home, &["skills"]);
    assert_eq!(each(&client.all("prompts/list", "prompts").into(), "name"), ["deploy", "pdf"]);
    let prompt = client.result("prompts/get", json!({"name": "deploy", "arguments": {"request": "v2"}}));
    insta::assert_snapshot!(home.anonymise(prompt["messages"][0]["content"]["text"].as_str().unwrap()));
    assert_eq!(client.error_code("prompts/get", json!({"name": "nope"})), -32602);

    assert!(!client.result("tools/list", json!({})).to_string().contains("deploy"));
    assert!(text(&client.tool("search_skills", json!({"query": "deploy"}))).starts_with("Nothing matches"));
    assert_eq!(client.tool("activate_skill", json!({"name": "deploy"}))["isError"], true);
}

#[test]
fn the_surface_none_is_the_extension_alone() {
    let home = furnished();
    let mut client = serve(&home, &["skills", "--surface", "none"]);
    assert_eq!(
        client.hello["capabilities"].as_object().unwrap().keys().collect::<Vec<_>>(),
        ["extensions", "resources"]
    );
    assert_eq!((client.all("skills/list", "skills").len(), client.all("tools/list", "tools").len()), (1, 0));
    assert_eq!(
        client.error_code("tools/call", json!({"name": "activate_skill", "arguments": {"name": "pdf"}})),
        -32602
    );
}

#[test]
fn the_table_of_requirements_names_tests_that_exist() {
    let here = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let read = |file| String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned();
    let tests: String = crate::files_under(&here.join("tests/cli")).into_iter().map(read).collect();
    let table = read(here.join("../../docs/conformance.md"));
    let named: Vec<&str> = table.lines().filter_map(|row| row.strip_suffix("` |")?.rsplit('`').next()).collect();
    assert!(named.len() > 30);
    named.iter().for_each(|name| assert!(tests.contains(&format!("fn {name}()")), "{name}"));
}
