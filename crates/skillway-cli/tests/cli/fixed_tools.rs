//! What a model reads: the tool list, activations, searches and files.

use insta::assert_snapshot;
use serde_json::{Value, json};
use skillway_testkit::{Client, Home, Script, text};

use crate::{each, serve};

fn tool_names(client: &mut Client) -> Vec<String> {
    each(&client.all("tools/list", "tools").into(), "name").into_iter().map(str::to_owned).collect()
}

#[test]
fn the_tool_list_and_instructions_are_these() {
    let home = Home::default();
    home.skill("skills/tides", "Lists tides.", "").configure("[skills.s]\npath = 'skills'").server(
        "box",
        Script::default(),
        "pin = 'echo'",
    );
    home.run(&["refresh"]);
    let mut client = serve(&home, &[]);
    let tools = Value::from(client.all("tools/list", "tools"));
    assert_snapshot!(format!("{}\n\n{tools:#}", client.hello["instructions"].as_str().unwrap()));
}

#[test]
fn tools_without_a_use_are_not_listed() {
    let home = Home::default();
    assert_eq!(tool_names(&mut serve(&home, &[])), [""; 0]);
    home.skill("s", "A skill.", "");
    assert_eq!(tool_names(&mut serve(&home, &["s"])), ["activate_skill", "search_skills", "read_skill_file"]);
    home.server("writer", Script::default(), "allow = ['count']").run(&["refresh"]);
    assert_eq!(
        tool_names(&mut serve(&home, &[])),
        ["activate_skill", "search_skills", "read_skill_file", "call_tool", "run_code"]
    );
}

#[test]
fn an_activation_gives_instructions_files_and_folder() {
    let home = Home::default();
    home.skill("s", "A skill.", "# Steps\n\nRun `scripts/go.sh`.")
        .write("s/scripts/go.sh", "touch ran")
        .write("s/LICENSE", "");
    let mut client = serve(&home, &["s"]);
    assert_snapshot!(home.anonymise(&text(&client.tool("activate_skill", json!({"name": "s"})))), @"
    # Steps

    Run `scripts/go.sh`.

    Files of the skill `s`, for read_skill_file:
    - LICENSE
    - scripts/go.sh

    Relative paths start from the skill's folder, where its scripts can be run: ~/s
    ");
    assert_eq!(text(&client.tool("read_skill_file", json!({"skill": "s", "path": "scripts/"}))), "go.sh (9 bytes)\n");
}

#[test]
#[cfg_attr(windows, ignore = "its snapshot has the paths or the system messages of Unix")]
fn a_search_gives_signatures_and_says_what_it_could_not_search() {
    let home = Home::default();
    home.skill("skills/voice", "Echoes a message aloud.", "").configure("[skills.s]\npath = 'skills'").server(
        "box",
        Script::default(),
        "",
    );
    home.server("down", Script { broken_by: Some(home.path("fault")), ..Script::default() }, "")
        .write("fault", "no licence");
    let mut client = serve(&home, &[]);
    let reply = text(&client.tool("search_skills", json!({"query": "echo a message", "limit": null})));
    assert_snapshot!(reply.split(" [(").next().unwrap());

    let starts = home.times("down", "start");
    assert_eq!(text(&client.tool("search_skills", json!({"query": "echo a message"}))), reply);
    assert_eq!((home.times("down", "start"), home.times("box", "start"), home.is_running("box")), (starts, 1, false));
}

/// A skill whose `guide.md` and `SKILL.md` have forty chapters of a thousand characters.
fn with_long_files() -> (Home, String) {
    let chapter = |n: usize| format!("## Chapter {n}\n\n{}Marke Ü{n}.\n\n", "wörd ".repeat(195));
    let guide: String = (0..40).map(chapter).collect();
    let home = Home::default();
    home.skill("s", "A skill.", &guide).write("s/guide.md", &guide);
    (home, guide)
}

fn read(client: &mut Client, more: Value) -> String {
    let mut arguments = json!({"skill": "s", "path": "guide.md"});
    arguments.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let reply = text(&client.tool("read_skill_file", arguments));
    assert!(reply.chars().count() <= 20_000);
    reply
}

#[test]
fn a_long_file_gives_its_beginning_and_its_outline() {
    let (home, guide) = with_long_files();
    let mut client = serve(&home, &["s"]);
    let offset = guide[..guide.find("## Chapter 39").unwrap()].chars().count();
    let reply = read(&mut client, json!({}));
    assert!(reply.starts_with("## Chapter 0"), "{reply}");
    assert!(reply.ends_with(&format!("\n{offset} ## Chapter 39\n")), "{reply}");

    let activation = text(&client.tool("activate_skill", json!({"name": "s"})));
    assert!(activation.starts_with("## Chapter 0"));
    assert!(activation.contains(" ## Chapter 39\n"));
    assert!(activation.chars().count() < 20_000);
    assert!(activation.contains(r#"read_skill_file(skill: "s", path: "SKILL.md", offset: "#));
}

#[test]
fn following_the_offsets_gives_the_whole_file_exactly() {
    let (home, guide) = with_long_files();
    let mut client = serve(&home, &["s"]);
    let mut whole = String::new();
    let mut reply = read(&mut client, json!({}));
    while let Some((page, notice)) = reply.split_once("\n[Shown up to character ") {
        whole.push_str(page);
        reply = read(&mut client, json!({"offset": notice.split(' ').next().unwrap().parse::<usize>().unwrap()}));
    }
    assert!(whole + &reply == guide);
    assert!(read(&mut client, json!({"offset": 99_999})).starts_with("The offset 99999 is past the end"));
}

#[test]
fn a_file_is_read_by_section_or_searched() {
    let (home, guide) = with_long_files();
    let mut client = serve(&home, &["s"]);
    let seventh = &guide[guide.find("## Chapter 7").unwrap()..guide.find("## Chapter 8").unwrap()];
    for title in ["Chapter 7", "## chapter 7", "chapter-7"] {
        assert_eq!(read(&mut client, json!({"section": title})), seventh);
    }
    assert!(read(&mut client, json!({"section": "Chaptre 7"})).contains("Did you mean `Chapter 7`?"));

    let found = read(&mut client, json!({"find": "marke ü33"}));
    let (offset, shown) = found.lines().nth(1).unwrap().split_once(": ").unwrap();
    assert!(found.starts_with("[1 occurrence."), "{found}");
    assert!(shown.ends_with("Marke Ü33."), "{found}");
    assert!(read(&mut client, json!({"offset": offset.parse::<usize>().unwrap()})).starts_with(shown));
    assert!(read(&mut client, json!({"find": "wörd"})).contains("[There are more from offset "));
}

#[test]
fn a_small_binary_file_is_returned_and_a_large_one_is_refused_with_the_limit() {
    let home = Home::default();
    home.skill("s", "A skill.", "")
        .write("s/a.png", [0x89, 0])
        .write("s/b.bin", vec![0xff; 70_000])
        .write("s/w.md", b"\xff\xfeH\0i\0");
    let mut client = serve(&home, &["s"]);
    let small = client.tool("read_skill_file", json!({"skill": "s", "path": "a.png"}));
    assert_eq!(
        small["content"][0]["resource"],
        json!({"uri": "skill://s/a.png", "mimeType": "image/png", "blob": "iQA="})
    );
    assert!(
        read(&mut client, json!({"path": "b.bin"})).contains("70000 bytes, and the limit for one in a reply is 65536")
    );
    assert_eq!(read(&mut client, json!({"path": "w.md"})), "Hi");
}

#[test]
fn a_mistaken_call_runs_nothing_and_says_how_to_mend_it() {
    let home = Home::default();
    home.server("box", Script::default(), "confirm = ['cra*']").run(&["refresh"]);
    let mut client = serve(&home, &[]);
    let results = [
        client.call("bx", "echo", json!({})),
        client.call("elsewhere", "echo", json!({})),
        client.call("box", "ecko", json!({"message": "hi"})),
        client.call("box", "echo", json!({"times": "twice", "tone": "loudd"})),
        client.call("box", "echo", json!({"message": "hi", "Times": 2})),
        client.call("box", "crash", json!({})),
        client.tool("call_tool", json!({"skill": "box", "tool": "echo", "arguments": {"message": "hi"}, "times": 2})),
        client.tool("call_read_only_tool", json!({"skill": "box", "tool": "count"})),
        client.tool("activate_skill", json!({"skill": "box"})),
    ];
    assert!(results.iter().all(|result| result["isError"] == true));
    assert!(!home.read("box.journal").contains("tools/call"));
    assert_snapshot!(results.map(|result| text(&result)).join("\n=====\n"));
}

#[test]
fn arguments_may_be_json_text_and_a_tool_may_have_its_full_name() {
    let home = Home::default();
    let mut client = serve(home.server("box", Script::default(), ""), &[]);
    assert_eq!(text(&client.call("box", "box.echo", json!(r#"{"message": "007"}"#))), r#"{"message":"007"}"#);
    assert_eq!(
        text(&client.tool(
            "call_read_only_tool",
            json!({"skill": "box", "tool": "echo", "arguments": {"message": "x", "times": 1}})
        )),
        r#"{"message":"x","times":1}"#
    );
}
