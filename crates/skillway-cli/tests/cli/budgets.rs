//! What Skillway costs a model, counted with the real `o200k_base` tokenizer.

use serde_json::{Value, json};
use skillway_testkit::{Client, Home, Script, text};

use crate::{announce, read_resource, serve};

fn tokens(text: &str) -> usize {
    tiktoken_rs::o200k_base_singleton().encode_ordinary(text).len()
}

/// The catalog that the model sees, and the tokens of all that it sees on every turn.
fn idle(client: &mut Client) -> (String, usize) {
    let tools = Value::from(client.all("tools/list", "tools"));
    let catalog = tools[0]["description"].as_str().unwrap().to_owned();
    let total = tokens(&tools.to_string()) + tokens(client.hello["instructions"].as_str().unwrap());
    assert!(total <= 1500, "{total} tokens: {catalog}");
    assert!(catalog.chars().count() <= 4000, "{total} tokens: {catalog}");
    (catalog, total)
}

/// The tokens of a server's `SKILL.md` or of the reply to its activation, whichever is more.
fn activated(client: &mut Client, name: &str) -> usize {
    let reply = text(&client.tool("activate_skill", json!({"name": name})));
    assert!(reply.contains("## Tools"), "{reply}");
    assert!(!reply.contains("[Shown up to"), "{reply}");
    let skill_md = String::from_utf8(read_resource(client, &format!("skill://{name}/SKILL.md"))).unwrap();
    let most = tokens(&reply).max(tokens(&skill_md));
    assert!(most <= 5000, "{name} takes {most} tokens");
    most
}

#[test]
fn the_catalog_gives_up_descriptions_then_names_to_stay_within_its_budget() {
    let english =
        "Drafts the quarterly report from a spreadsheet. Use when asked for figures, charts or a summary. ".repeat(4);
    for description in [english, "整理书架并按主题给每本书分类。".repeat(30), "🧭⚓ Ξεκίνα 0x9f3a_qz7 ".repeat(20)]
    {
        let home = Home::default();
        let mut made = 0;
        for (skills, expected) in
            [(3, "- report-writer-2: "), (120, ", report-writer-99"), (900, "900 skills, too many to list")]
        {
            (made..skills).for_each(|n| _ = home.skill(&format!("skills/report-writer-{n}"), &description, ""));
            made = skills;
            let (catalog, _) = idle(&mut serve(&home, &["skills"]));
            assert!(catalog.contains(expected), "{catalog}");
        }
    }
}

#[test]
fn a_server_of_any_size_renders_within_its_budget() {
    let home = Home::default();
    let tool = |n: usize| {
        let field = |field: usize| {
            (
                format!("field_{field}"),
                json!({"type": "string", "description": format!("Sets aspect {field} of widget kind {n}.")}),
            )
        };
        let schema = json!({"type": "object", "properties": (0..12).map(field).collect::<serde_json::Map<_, _>>(), "required": ["field_0"]});
        json!({"name": format!("adjust_widget_{n}"), "description": "Adjusts one kind of widget. ".repeat(30), "inputSchema": schema})
    };
    let sizes = [4, 40, 150, 400, 1500];
    for size in sizes {
        let script = Script {
            tools: Some((0..size).map(tool).collect()),
            instructions: Some("Mind the widgets.\n\n".repeat(2000)),
            ..Script::default()
        };
        home.server(&format!("s{size}"), script, "");
    }
    home.run(&["refresh"]);
    let mut client = serve(&home, &[]);
    for size in &sizes[..4] {
        activated(&mut client, &format!("s{size}"));
    }
    assert!(tokens(&text(&client.tool("activate_skill", json!({"name": "s1500"})))) <= 5000);
    let found = text(&client.tool("search_skills", json!({"query": "adjust_widget_1499"})));
    assert!(found.starts_with("- skill `s1500`, tool `adjust_widget_1499(field_0: string"), "{found}");
    assert!(tokens(&found) <= 600, "{found}");
}

/// `SKILLWAY_CATALOGS` names a folder of real servers' lists, each a [`Script`]. They are other
/// people's work, and so not in this repository.
#[test]
#[ignore = "needs SKILLWAY_CATALOGS; see docs/tests.md"]
fn real_servers_stay_within_every_budget() {
    let folder = std::env::var_os("SKILLWAY_CATALOGS").expect("SKILLWAY_CATALOGS is set");
    let home = Home::default();
    let mut servers = Vec::new();
    let mut direct = 0;
    for file in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let script: Script = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        let shown = |tool: &Value| {
            tokens(
                &json!({"name": tool["name"], "description": tool["description"], "inputSchema": tool["inputSchema"]})
                    .to_string(),
            )
        };
        direct += script.tools.iter().flatten().map(shown).sum::<usize>();
        let name = file.file_stem().unwrap().to_str().unwrap().to_owned();
        home.server(&name, script.clone(), "");
        servers.push((name, script));
    }
    assert_eq!(home.run(&["refresh"]).code, 0);

    let mut client = serve(&home, &[]);
    let (catalog, idle_tokens) = idle(&mut client);
    assert!(servers.iter().all(|(name, _)| catalog.contains(&format!("- {name}: "))), "{catalog}");
    let mut sizes: Vec<usize> = servers.iter().map(|(name, _)| activated(&mut client, name)).collect();
    sizes.sort_unstable();
    let found = text(&client.tool("search_skills", json!({"query": "create an issue on GitHub"})));
    assert!(tokens(&found) <= 600, "{found}");
    assert!(
        found.starts_with(
            "- skill `github`, tool `create_issue(owner: string, repo: string, title: string, body?: string"
        ),
        "{found}"
    );
    let created = client.call("github", "create_issue", json!({"owner": "o", "repo": "r", "title": "t"}));
    assert!(created["isError"].is_null(), "{created}");

    for (name, script) in &servers[..10] {
        home.server(&format!("{name}-too"), script.clone(), "");
    }
    home.run(&["refresh"]);
    let (crowded, crowded_tokens) = idle(&mut serve(&home, &[]));
    assert_eq!(crowded.matches("\n- ").count(), servers.len() + 10, "{crowded}");
    announce(&format!(
        "{} real servers, in tokens: direct {direct}, idle {idle_tokens}, idle with ten more {crowded_tokens}, activations {sizes:?}, search {}",
        servers.len(),
        tokens(&found)
    ));
}
