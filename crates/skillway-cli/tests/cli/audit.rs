//! `audit server`, `audit agent` and `check --profile`.

use insta::assert_snapshot;
use serde_json::{Value, json};
use skillway_testkit::{Authentication, Client, Era, Home, Output, Probe, Script, Shelf, Site, program};

use crate::{each, every_client, ok, publish, read_resource, run_in, stock, with_two_servers};

const PROFILES: [&str; 3] = ["spec", "openai", "claude-code"];

/// The ids of the checks that have `verdict`.
fn judged(output: &Output, verdict: &str) -> String {
    let mut checks = output.json()["checks"].take();
    checks.as_array_mut().unwrap().retain(|check| check["verdict"] == verdict);
    assert!(verdict != "fail" || output.code == i32::from(checks != json!([])), "{output}");
    each(&checks, "id").join(" ")
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "its client sends no token, which only Linux allows")]
fn our_own_server_passes_every_profile_on_both_transports() {
    let home = with_two_servers();
    home.skill("mine/recipes/inner", "Nested.", "").write("mine/recipes/a b/c.bin", [0, 255]);
    (0..6).for_each(|number| _ = home.skill(&format!("mine/more-{number}"), "More.", ""));
    home.configure("[workspaces.few]\ninclude = ['notes', 'recipes', 'inner']");
    ok(&home, "refresh");
    let gateway = Client::http(home.command("skillway", &["serve"]), Era::Modern);
    let url = gateway.url().replace("/mcp", "/workspaces/few/mcp");
    let command = program("skillway");
    for target in [&[&*url][..], &["--", command.to_str().unwrap(), "serve", "--workspace", "few"]] {
        for (profile, open) in PROFILES.into_iter().zip(["get-unlisted internal-errors", "", ""]) {
            let report = home.run(&[&["audit", "server", "--json", "--profile", profile], target].concat());
            assert_eq!((&*judged(&report, "fail"), &*judged(&report, "not established")), ("", open), "{report}");
        }
    }
    assert_eq!(
        judged(&home.run(&["audit", "server", "--json", "--profile", "openai", gateway.url()]), "fail"),
        "openai-counts"
    );
}

#[test]
fn each_entry_has_the_digest_of_its_skill_md_at_its_top() {
    let home = Home::default();
    home.skill("skills/pdf", "Fills.", "").write("skills/pdf/A.md", "");
    for mut client in every_client(&home, &["skills"]) {
        let listed = client.all("skills/list", "skills").remove(0);
        let digest = skillway::format::Digest::of(read_resource(&mut client, "skill://pdf/SKILL.md")).to_string();
        assert_eq!(listed["digest"], digest);
        assert_eq!(client.result("skills/get", json!({"uri": listed["uri"]}))["skill"], listed);
    }
}

#[test]
fn each_fault_of_a_server_fails_its_own_check() {
    type Fault = fn(&mut Shelf);
    let faults: [(&str, &str, Fault); 16] = [
        ("spec", "", |_| ()),
        ("spec", "metadata", |shelf| shelf.omits_metadata = true),
        ("spec", "extension", |shelf| shelf.is_draft = true),
        ("spec", "entry-uri", |shelf| shelf.listed[0]["frontmatter"]["name"] = "other".into()),
        ("spec", "entry-resources", |shelf| shelf.listed[0]["resources"] = Value::Null),
        ("spec", "entry-paths", |shelf| shelf.listed[0]["resources"][1]["uri"] = "skill://pdf/../a".into()),
        ("spec", "entry-digests", |shelf| shelf.listed[0]["resources"][1]["size"] = Value::Null),
        ("spec", "content", |shelf| _ = shelf.files.insert("skill://pdf/a".into(), "B".into())),
        ("spec", "entry-frontmatter frontmatter", |shelf| {
            shelf.listed[0]["frontmatter"]["description"] = "x".repeat(1025).into()
        }),
        ("spec", "complete nested", |shelf| _ = publish(shelf, "skill://pdf/inner", "", &[])),
        ("spec", "scheme unique-names", |shelf| _ = publish(shelf, "git://repo/pdf", "", &[])),
        ("openai", "openai-static", |shelf| shelf.listed[0]["resources"] = "dynamic".into()),
        ("openai", "openai-sizes openai-paths", |shelf| {
            _ = publish(shelf, "skill://big", &"x".repeat(262_144), &[("a", ""), ("A", "")])
        }),
        ("openai", "openai-counts openai-pages", |shelf| {
            (0..20).for_each(|n| _ = publish(shelf, &format!("skill://s{n}"), "", &[]))
        }),
        ("claude-code", "claude-code-entries claude-code-pages", |shelf| {
            (0..100).for_each(|n| _ = publish(shelf, &format!("skill://s{n}"), "", &[]))
        }),
        ("claude-code", "claude-code-digest", |shelf| {
            shelf.listed[0]["digest"] = shelf.listed[0]["resources"][1]["digest"].clone()
        }),
    ];
    let home = Home::default();
    let script = stock(&home, "near", &Shelf::default());
    let site = Site::of(&home, "far", Authentication::Token("t"), script.clone());
    home.server("near", Script { probe: Probe::Answer, ..script }, "");
    home.configure(&format!("[servers.far]\nurl = {:?}\nheaders.Authorization = 'Bearer t'", site.url("/mcp")));
    for (profile, expected, fault) in faults {
        let mut shelf = Shelf::default();
        publish(&mut shelf, "skill://pdf", "", &[("a", "A")]);
        fault(&mut shelf);
        stock(&home, "near", &shelf);
        for server in ["near", "far"] {
            let report = run_in(&home, "", &format!("audit server {server} --json --profile {profile}"));
            assert_eq!(judged(&report, "fail"), expected, "{server}: {report}");
        }
    }
}

#[test]
fn a_folder_is_held_to_a_profiles_limits() {
    let home = Home::default();
    home.skill("skills/pdf", "Fills forms. Use when asked to.", "").write("skills/pdf/big.bin", vec![0; 1_048_577]);
    assert_eq!(PROFILES.map(|profile| run_in(&home, "", &format!("check skills --profile {profile}")).code), [0, 1, 0]);
    assert!(
        run_in(&home, "", "check skills --profile openai")
            .stdout
            .contains("pdf/big.bin: 1048577, and the limit is 1048576")
    );
}

/// Begins the audit `a`, and gives the probe's arguments.
fn probe(home: &Home) -> Vec<String> {
    let entry = ok(home, "audit agent new a --json").json()["mcpServers"]["probe"].take();
    entry["args"]
        .as_array()
        .unwrap()
        .iter()
        .map(|word| word.as_str().unwrap().replace('~', &home.path("").to_string_lossy()))
        .collect()
}

fn report(home: &Home, transcript: &str) -> [String; 2] {
    let output = run_in(home.write("said", transcript), "", "audit agent report a --json --transcript said");
    ["pass", "fail"].map(|verdict| judged(&output, verdict))
}

#[test]
fn skillway_passes_every_stage_of_the_audit_of_agents() {
    let home = Home::default();
    let args = probe(&home);
    assert_eq!(report(&home, ""), ["", ""]);
    home.configure(&format!("[servers.probe]\ncommand = {:?}\nargs = {args:?}", program("skillway")));
    ok(&home, "approve --yes probe");
    let mut client = crate::serve(&home, &[]);
    let said = [
        client.tool("activate_skill", json!({"name": "probe:canary-sound"})),
        client.tool("read_skill_file", json!({"skill": "probe:canary-sound", "path": "references/word.md"})),
        client.tool("activate_skill", json!({"name": "probe:canary-tampered"})),
    ];
    assert_eq!(report(&home, "I did it."), ["declared listed fetched supporting", ""]);
    assert_eq!(report(&home, &json!(said).to_string()), ["declared listed fetched supporting refused activated", ""]);
}

#[test]
fn a_plain_read_is_not_loading_and_a_host_that_does_not_verify_fails() {
    let home = Home::default();
    let args = probe(&home);
    let mut agent =
        Client::stdio(home.command("skillway", &args.iter().map(String::as_str).collect::<Vec<_>>()), Era::BOTH[0]);
    let read_all = |agent: &mut Client, method: &str, key: &str| {
        let uris: Vec<String> = each(&agent.all(method, key).into(), "uri").into_iter().map(str::to_owned).collect();
        uris.iter().map(|uri| String::from_utf8(read_resource(agent, uri)).unwrap()).collect::<String>()
    };
    let said = read_all(&mut agent, "resources/list", "resources");
    assert_eq!(report(&home, &said), ["", "declared"]);
    let shown = run_in(&home, "", "audit agent report a --transcript said --conditions headless").stdout;
    assert_snapshot!(
        shown
            .lines()
            .filter(|line| !line.starts_with("date") && !line.starts_with("platform"))
            .collect::<Vec<_>>()
            .join("\n")
    );
    let said = read_all(&mut agent, "skills/list", "skills");
    assert_eq!(report(&home, &said), ["listed fetched activated", "declared refused"]);
}
