//! Which folders are skills, which files belong to them, and who gets which name.

use serde_json::{Value, json};
use skillway_testkit::{Home, text};

use crate::{each, serve, verify};

fn list(home: &Home, paths: &[&str]) -> Value {
    home.run(&[&["list", "--json"], paths].concat()).json()
}

#[test]
fn skills_are_found_at_any_depth_but_not_among_dependencies() {
    let home = Home::default();
    for folder in [
        "a/b/c/d/e/f/g/h/deep",
        ".github/skills/dotted",
        "outer",
        "outer/more/inner",
        "env/lib/packaged",
        ".git/old",
        "target/built",
    ] {
        home.skill(&format!("tree/{folder}"), "A skill.", "");
    }
    home.write("tree/env/pyvenv.cfg", "").write("tree/target/CACHEDIR.TAG", "");
    let listed = list(&home, &["tree"]);
    assert_eq!(
        (each(&listed["skills"], "name"), &listed["problems"]),
        (vec!["deep", "dotted", "inner", "outer"], &json!([]))
    );
}

#[test]
fn a_skill_keeps_all_its_files_but_credentials_and_dependencies() {
    let home = Home::default();
    home.skill("s", "A skill.", "");
    for file in [
        "top.txt",
        "themes/dark/a.css",
        ".env",
        "docs/.secret",
        "docs/.GIT/config",
        ".git/config",
        "node_modules/x/i.js",
        "lib/__pycache__/m.pyc",
    ] {
        home.write(format!("s/{file}"), "x");
    }
    assert_eq!(list(&home, &["s"])["skills"][0]["files"], json!(["SKILL.md", "themes/dark/a.css", "top.txt"]));
    let mut client = serve(&home, &["s"]);
    for path in [".env", "../s/.env", "/etc/passwd", "themes/../../config.toml"] {
        assert_eq!(client.tool("read_skill_file", json!({"skill": "s", "path": path}))["isError"], true, "{path}");
        assert_eq!(client.error_code("resources/read", json!({"uri": format!("skill://s/{path}")})), -32602, "{path}");
    }
}

#[test]
fn a_path_may_be_a_skill_its_file_or_the_current_folder() {
    let home = Home::default();
    home.skill("tides", "A skill.", "");
    let from_inside =
        |path| home.finish(home.command("skillway", &["list", "--json", path]).current_dir(home.path("tides"))).json();
    for listed in [
        list(&home, &["tides/SKILL.md"]),
        list(&home, &["tides/"]),
        from_inside("."),
        from_inside("SKILL.md"),
        list(&home, &["tides", "."]),
    ] {
        assert_eq!((each(&listed["skills"], "name"), &listed["problems"]), (vec!["tides"], &json!([])));
    }
}

#[cfg(unix)]
#[test]
fn links_are_followed_into_a_skill_and_never_out_of_it() {
    let home = Home::default();
    home.skill("store/linked", "A skill.", "")
        .write("store/text.md", "---\nname: s\ndescription: A skill.\n---\n")
        .write("secret.txt", "x");
    home.link("tree/linked", "../store/linked").link("tree/again", "../store/linked").link("tree/gone", "nowhere");
    home.link("tree/s/SKILL.md", "../../store/text.md").write("tree/s/real/a.md", "a").write("tree/s/.env", "x");
    home.link("tree/s/inside.md", home.path("tree/s/real/a.md").to_str().unwrap()).link("tree/s/alias", "real");
    home.link("tree/s/out.txt", "../../secret.txt").link("tree/s/env.txt", ".env");

    let listed = list(&home, &["tree"]);
    assert_eq!(each(&listed["skills"], "name"), ["linked", "s"]);
    assert_eq!(listed["skills"][1]["files"], json!(["SKILL.md", "alias/a.md", "inside.md", "real/a.md"]));
    assert_eq!(each(&listed["problems"], "path"), ["tree/gone", "tree/s/env.txt", "tree/s/out.txt"]);
    let mut client = serve(&home, &["tree"]);
    let skills = client.all("skills/list", "skills");
    verify(&mut client, &skills[1]);

    // Not even a link that appears after the scan, to a file with the listed bytes.
    std::fs::remove_file(home.path("tree/s/real/a.md")).unwrap();
    home.write("twin.md", "a").link("tree/s/real/a.md", "../../../twin.md");
    assert_eq!(client.error_code("resources/read", json!({"uri": "skill://s/real/a.md"})), -32602);
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_that_cannot_be_served_costs_only_itself() {
    use std::os::unix::ffi::OsStrExt;
    let home = Home::default();
    home.skill("s", "A skill.", "").write("s/back\\slash", "").write(std::ffi::OsStr::from_bytes(b"s/caf\xe9"), "");
    assert!(std::process::Command::new("mkfifo").arg(home.path("s/pipe")).status().unwrap().success());
    std::fs::File::create(home.path("s/vast.bin")).unwrap().set_len(1 << 36).unwrap();
    let listed = list(&home, &["s"]);
    assert_eq!(listed["skills"][0]["files"], json!(["SKILL.md"]));
    assert_eq!(
        each(&listed["problems"], "code"),
        ["file-name", "file-name", "file-special", "file-too-large", "skill-too-large"]
    );
}

#[test]
fn skills_of_one_name_all_stay_addressable() {
    let home = Home::default();
    home.skill("mine/pdf", "Mine.", "").skill("team/a/pdf", "First.", "").skill("team/b/pdf", "Second.", "").skill(
        "team/copy/pdf",
        "Mine.",
        "",
    );
    home.configure("[skills.mine]\npath = 'mine'\n[skills.'Our Team']\npath = 'team'");
    let listed = list(&home, &[]);
    assert_eq!(each(&listed["skills"], "name"), ["our-team.2:pdf", "our-team:pdf", "pdf"]);
    assert_eq!(each(&listed["skills"], "description"), ["Second.", "First.", "Mine."]);
    assert_eq!(each(&listed["problems"], "code"), ["name-taken", "name-taken"]);

    let mut client = serve(&home, &[]);
    let skills = Value::from(client.all("skills/list", "skills"));
    assert_eq!(
        each(&skills, "uri"),
        ["skill://_our-team.2/pdf/SKILL.md", "skill://_our-team/pdf/SKILL.md", "skill://pdf/SKILL.md"]
    );
    skills.as_array().unwrap().iter().for_each(|skill| verify(&mut client, skill));
    assert!(text(&client.tool("activate_skill", json!({"name": "our-team:pdf"}))).starts_with("First."));
}

#[test]
fn a_skill_over_the_extensions_limits_stays_usable_through_tools() {
    let home = Home::default();
    home.skill("tree/many", "Many files.", "Do it.")
        .skill("tree/heavy", "Big files.", "")
        .write("tree/heavy/a.txt", vec![b'a'; 17 << 20]);
    (0..512).for_each(|n| _ = home.write(format!("tree/many/parts/{n}.txt"), n.to_string()));
    let listed = list(&home, &["tree"]);
    let messages = each(&listed["problems"], "message");
    assert!(messages[0].contains("bytes, and the Skills extension allows 16777216"), "{messages:?}");
    assert!(messages[1].contains("513 files"), "{messages:?}");

    let mut client = serve(&home, &["tree"]);
    assert_eq!(client.all("skills/list", "skills"), [] as [Value; 0]);
    assert_eq!(client.error_code("skills/get", json!({"uri": "skill://many/SKILL.md"})), -32602);
    assert!(text(&client.tool("activate_skill", json!({"name": "many"}))).contains("more; reading a folder lists it"));
    assert_eq!(text(&client.tool("read_skill_file", json!({"skill": "many", "path": "parts/511.txt"}))), "511");
    assert_eq!(
        text(&client.tool("read_skill_file", json!({"skill": "heavy", "path": "a.txt", "offset": (17 << 20) - 2}))),
        "aa"
    );
}

#[test]
fn with_nothing_configured_the_agents_usual_folders_are_used() {
    let home = Home::default();
    home.skill(".claude/skills/pdf", "The user's.", "").skill(".config/opencode/skills/notes", "Notes.", "").skill(
        "project/.agents/skills/pdf",
        "The project's.",
        "",
    );
    let list = || home.finish(home.command("skillway", &["list", "--json"]).current_dir(home.path("project"))).json();
    assert_eq!(each(&list()["skills"], "name"), ["notes", "pdf", "user:pdf"]);
    assert_eq!(list()["skills"][1]["description"], "The project's.");
    crate::token(&home, "ada");
    assert!(crate::ok(&home, "serve --check --http").stdout.starts_with("Would serve 0 skills"));

    home.skill("chosen/one", "Chosen.", "").configure("[skills.chosen]\npath = 'chosen'");
    assert_eq!(each(&list()["skills"], "name"), ["one"]);
}
