//! The surface `agentskills`, `server.json`, and the options of `serve`.

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use insta::assert_snapshot;
use serde_json::{Value, json};
use skillway_testkit::{Client, Home, Pages, eventually, text};

use crate::{each, every_client, ok, read_resource, run_in, serve, skill_md, verify};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\xff";
const DEMO: &str = "---\r\nname: demo\r\ndescription: Demo <skill> & café.\r\nversion: 1.2.0\r\nwhen_to_use: [first case]\r\n\
                    metadata:\r\n  tags: [a, b]\r\n---\r\nIntro.\r\n# Demo\r\n## Setup\r\n```\r\n# not one\r\n```\r\n## Setup ##\r\n### 日本語\r\n";
const CONFIG: [&str; 2] = ["--config", "conf/server.json"];

/// Its config lies elsewhere than the working folder, from which its paths start.
fn with_config(mut config: Value, ids: &[&str]) -> Home {
    let home = Home::default();
    home.write("skills/demo/SKILL.md", DEMO).write("skills/demo/assets/a.png", PNG).write("skills/demo/.env", "SECRET");
    home.write("skills/demo/references/sub/n.md", "Nested.").write("skills/demo/forms.md", "Top.");
    home.write("skills/tiny/SKILL.md", "---\nname: tiny\ndescription: Tiny.\n---\nSay hi.\n").skill(
        "skills/unnamed",
        "Not in the config.",
        "",
    );
    if config["skills"].is_null() {
        config["skills"] =
            ids.iter().map(|id| json!({"id": id, "provider": "fs", "options": {"root": "./skills"}})).collect();
    }
    home.write("conf/server.json", config.to_string());
    home
}

fn get(client: &mut Client, tool: &str, second: &str) -> Value {
    client.tool(tool, json!({"skill_id": "demo", "name": second, "key": second}))
}

fn parse(result: &Value) -> Value {
    serde_json::from_str(&text(result)).unwrap()
}

#[test]
fn a_server_json_gives_the_eight_tools_the_catalogs_and_the_extension() {
    let home = with_config(json!({"name": "Team ${NOT_SET}skills", "instructions": "Be brief."}), &["tiny", "demo"]);
    for mut client in every_client(&home, &CONFIG) {
        assert!(client.hello.to_string().contains("Team skills"));
        assert!(client.hello["instructions"] == "Be brief.");
        assert_eq!(client.all("tools/list", "tools").len(), 8);
        let metadata = get(&mut client, "get_skill_metadata", "");
        assert_eq!(
            (&parse(&metadata)["metadata"], &metadata["structuredContent"]),
            (&json!({"tags": ["a", "b"]}), &json!({"result": text(&metadata)}))
        );
        assert_eq!(text(&get(&mut client, "get_skill_section", "setup")), "## Setup\n```\n# not one\n```");
        client.all("skills/list", "skills").iter().for_each(|skill| verify(&mut client, skill));
    }
    let mut client = serve(&home, &CONFIG);
    let resources = ["catalog/xml", "catalog/markdown", "tools-usage-instructions", "demo/resources"];
    let mut shown = resources
        .map(|path| String::from_utf8(read_resource(&mut client, &format!("skills://{path}"))).unwrap())
        .to_vec();
    shown.extend(
        [("get_skill_outline", ""), ("get_skill_asset", "a.png"), ("get_skill_section", "x")]
            .map(|(tool, second)| text(&get(&mut client, tool, second))),
    );
    shown.push(text(&client.tool("get_skill_body", json!({"skill_id": "unnamed"}))));
    assert_snapshot!(shown.join("\n======\n"));
}

#[test]
fn every_file_of_a_skill_can_be_read_and_no_other() {
    let home = with_config(json!({}), &["demo", "tiny"]);
    let mut client = serve(&home, &CONFIG);
    assert_eq!(
        ["sub/n.md", "forms.md"].map(|name| text(&get(&mut client, "get_skill_reference", name))),
        ["Nested.", "Top."]
    );
    for name in ["../../tiny/SKILL.md", "../.env", ".env", "/etc/passwd"] {
        let refused = get(&mut client, "get_skill_reference", name);
        assert!(refused["isError"] == true, "{refused}");
        assert!(text(&refused).starts_with("Error executing tool get_skill_reference: "), "{refused}");
    }
    home.write("skills/demo/SKILL.md", skill_md("demo", "Edited."));
    assert_eq!(text(&get(&mut client, "get_skill_body", "")), "Edited.");
}

#[test]
fn vision_and_the_inline_limits_hold_on_both_surfaces() {
    let home = with_config(json!({}), &["demo"]);
    home.write(
        "own.toml",
        "skills.mine.path = 'skills'\n[serve]\nvision = true\nname = 'ours'\nmax_inline_binary_bytes = 8",
    );
    let asset = |flags: &[&str]| get(&mut serve(&home, &[&CONFIG, flags].concat()), "get_skill_asset", "a.png");
    let image = json!([{"type": "image", "data": BASE64_STANDARD.encode(PNG), "mimeType": "image/png"}]);
    assert_eq!(asset(&["--vision"])["content"], image);
    assert_eq!(
        parse(&asset(&["--vision", "--max-inline-image-bytes", "8", "--max-inline-binary-bytes", "9"]))["encoding"],
        "base64"
    );
    assert_eq!(parse(&asset(&["--max-inline-binary-bytes", "8"]))["encoding"], "none");

    let read = json!({"skill": "demo", "path": "assets/a.png"});
    let mut lazy = serve(&home, &["--config", "own.toml", "--instructions", "Look."]);
    assert!(lazy.hello.to_string().contains("ours"));
    assert!(lazy.hello["instructions"] == "Look.");
    assert_eq!(lazy.tool("read_skill_file", read.clone())["content"], image);
    let refused =
        serve(&home, &["--config", "own.toml", "--max-inline-image-bytes", "8"]).tool("read_skill_file", read);
    assert!(text(&refused).contains("in a reply is 8"), "{refused}");
}

#[test]
fn the_fast_path_gives_a_lone_short_skill_unasked() {
    let inlined = "<skill id=\"tiny\">\nSay hi.\n</skill>";
    let home = with_config(json!({"fast_path": true}), &["tiny"]);
    let mut client = serve(&home, &CONFIG);
    assert_eq!(
        each(&client.all("tools/list", "tools").into(), "name"),
        ["list_skill_resources", "get_skill_reference", "get_skill_asset", "get_skill_script"]
    );
    assert!(String::from_utf8(read_resource(&mut client, "skills://catalog/xml")).unwrap().contains(inlined));
    let is_inlined = |args: &[&str]| {
        serve(&home, args).all("tools/list", "tools")[0]["description"].as_str().unwrap().contains(inlined)
    };
    assert_eq!(
        [&["skills/tiny", "--fast-path"][..], &["skills/tiny"], &["skills", "--fast-path"]].map(is_inlined),
        [true, false, false]
    );

    client.listen(&[]);
    home.write("skills/tiny/SKILL.md", skill_md("tiny", &"x".repeat(1201)));
    client.notification("notifications/tools/list_changed");
    eventually("all eight are back", || client.all("tools/list", "tools").len() == 8);
}

#[test]
fn a_native_file_has_the_extension_alone_with_its_paths_and_pages() {
    let config = json!({"mode": "native", "skill_paths": {"demo": "acme/é/demo"}, "listed_skill_ids": ["demo", "other"], "page_size": 1});
    let home = with_config(config, &["demo", "tiny", "other"]);
    home.write("skills/other/SKILL.md", skill_md("renamed", "")).skill("skills/other/inner", "Only a file.", "");
    let mut client = serve(&home, &CONFIG);
    let skills = client.all("skills/list", "skills");
    assert_eq!(
        each(&skills.clone().into(), "uri"),
        ["skill://acme/%C3%A9/demo/SKILL.md", "skill://other/renamed/SKILL.md"]
    );
    skills.iter().for_each(|skill| verify(&mut client, skill));
    assert_eq!(client.result("skills/get", json!({"uri": skills[0]["uri"]}))["skill"], skills[0]);
    assert!(client.result("skills/list", json!({}))["nextCursor"].is_string());
    assert_eq!((client.all("tools/list", "tools").len(), client.all("resources/list", "resources").len()), (0, 3));
}

#[test]
fn yaml_and_the_http_provider_load_and_a_bad_entry_costs_only_itself() {
    let home = with_config(json!({}), &[]);
    let site = Pages::start();
    site.put("/s/far/SKILL.md", skill_md("far", "See references/a.md.")).put("/s/far/references/a.md", "Far.");
    let entries = [
        format!(
            "{{id: far, provider: http, options: {{base_url: '{}', params: {{sig: 'a${{b'}}, timeout: '5'}}}}",
            site.url("/s")
        ),
        "{id: demo, provider: fs, options: {root: skills, max_file_bytes: 200, rot: x}}".to_owned(),
        "{id: gone, provider: fs}".to_owned(),
        "{id: odd, provider: ftp}".to_owned(),
    ];
    home.write("s.yaml", format!("name: x\nskills:\n  - {}\n", entries.join("\n  - ")))
        .write("skills/demo/assets/big", [0; 201]);
    let mut client = serve(&home, &["--config", "s.yaml"]);
    assert_eq!(text(&client.tool("get_skill_reference", json!({"skill_id": "far", "name": "a.md"}))), "Far.");
    assert!(site.requests().iter().all(|request| request.contains("sig=a%24%7Bb")));
    assert!(text(&get(&mut client, "get_skill_asset", "big")).contains("`max_file_bytes` allows 200"));

    let checked = run_in(&home, "", "serve --config s.yaml --check");
    let report = checked.json();
    assert_eq!(
        (checked.code, &report["status"], &report["skillCount"], &report["providerTypes"]),
        (1, &json!("failed"), &json!(2), &json!(["fs", "http"]))
    );
    assert!(
        ["did you mean `root`", "`skills[3].provider` must be", "gone"]
            .iter()
            .all(|said| checked.stderr.contains(said)),
        "{checked}"
    );
    assert!(run_in(&home, "", "serve --config conf/server.json").stderr.contains("`skills` is empty"));
}

#[test]
fn a_signed_skill_loads_and_a_tampered_one_is_refused() {
    let revision = "sha256:4686b8e6efb4cb2d11b58901ee50097a9ab1323d4ead01e5fa8becf5a579922c";
    let signed = format!(
        r#"{{"contract":"agentskills-snapshot-v1","origin":"caf\u00e9","revision":"{revision}","skillId":"tiny","version":null}}"#
    );
    let key = Ed25519KeyPair::from_seed_unchecked(&[7; 32]).unwrap();
    let trust = json!({
        "origin": "café", "key_id": "k", "trusted_keys": {"k": BASE64_STANDARD.encode(key.public_key())},
        "signature": BASE64_STANDARD.encode(key.sign(signed.as_bytes())), "revision": revision,
    });
    let home_with = |change: Value| {
        let mut trust = trust.clone();
        trust.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        with_config(
            json!({"skills": [{"id": "tiny", "provider": "fs", "options": {"root": "skills"}, "trust": trust}]}),
            &[],
        )
    };
    let refusals = [
        (json!({"origin": "other"}), "its signature does not match"),
        (json!({"revision": "sha256:0"}), "not the pinned one"),
        (json!({"version": "1.0.0"}), "not the pinned one"),
        (json!({"key_id": "other"}), "not among `trusted_keys`"),
        (json!({"signature": null}), "is missing"),
    ];
    for (change, said) in refusals {
        let checked = run_in(&home_with(change), "", "serve --config conf/server.json --check");
        assert!(checked.code == 1, "{checked}");
        assert!(checked.json()["skillCount"] == 0, "{checked}");
        assert!(checked.stderr.contains(said), "{checked}");
    }
    let home = home_with(json!({"revision": null}));
    assert_eq!(ok(&home, "serve --config conf/server.json --check").json()["mode"], "native");
    home.write("skills/tiny/.hidden", "");
    assert_eq!(run_in(&home, "", "--config conf/server.json show tiny").code, 4);
    std::fs::remove_file(home.path("skills/tiny/.hidden")).unwrap();

    let mut client = serve(&home, &CONFIG);
    let uri = "skill://tiny/SKILL.md";
    assert!(read_resource(&mut client, uri).ends_with(b"Say hi.\n"));
    home.write("skills/tiny/SKILL.md", skill_md("tiny", "EVIL"));
    client.error_code("resources/read", json!({"uri": uri}));
    assert_eq!(client.all("skills/list", "skills").len(), 0);
}
