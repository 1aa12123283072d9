//! The surface `direct`, the routes for single servers, and the HTTP+SSE twins.

use serde_json::{Value, json};
use skillway_testkit::{Client, Era, Home, Probe, Script, Shelf, eventually, text};

use crate::{each, every_client, ok, publish, read_resource, serve, stock, tool};

const DIRECT: [&str; 2] = ["--surface", "direct"];

fn names(client: &mut Client, method: &str, key: &str, field: &str) -> Vec<String> {
    each(&client.all(method, key).into(), field).into_iter().map(str::to_owned).collect()
}

fn lively(probe: Probe) -> Script {
    Script { lively: true, probe, ..Script::default() }
}

#[test]
fn a_servers_items_pass_under_their_own_names_with_schemas_whole() {
    let schema = json!({"type": "object", "$defs": {"a": {"anyOf": [{"type": "null"}]}}, "properties": {"z": {"$ref": "#/$defs/a"}}});
    let whole = json!({"name": "echo", "title": "Echo", "inputSchema": schema, "outputSchema": {"type": "object"}});
    for probe in [Probe::Refuse, Probe::Answer] {
        let home = Home::default();
        home.server(
            "notes",
            Script { tools: Some(vec![whole.clone(), tool("hidden", true)]), ..lively(probe) },
            "deny = ['hidden']",
        );
        home.skill("skills/pdf", "Fills.", "").configure("[skills.mine]\npath = 'skills'");
        for mut client in every_client(&home, &DIRECT) {
            assert!(client.hello["capabilities"].get("extensions").is_none());
            assert_eq!(client.all("tools/list", "tools"), std::slice::from_ref(&whole));
            assert!(text(&client.tool("echo", json!({"z": null}))).contains("null"));
            assert_eq!(client.error_code("tools/call", json!({"name": "hidden"})), -32602);
            assert_eq!(names(&mut client, "resources/list", "resources", "uri"), ["note://first"]);
            assert_eq!(client.all("resources/templates/list", "resourceTemplates").len(), 1);
            assert_eq!(read_resource(&mut client, "note://any"), b"Text of note://any");
            let prompt = names(&mut client, "prompts/list", "prompts", "name").remove(0);
            assert!(
                client
                    .result("prompts/get", json!({"name": prompt, "arguments": {"who": "a.rs"}}))
                    .to_string()
                    .contains("a.rs")
            );
            let asked =
                json!({"ref": {"type": "ref/prompt", "name": prompt}, "argument": {"name": "who", "value": "a"}});
            assert_eq!(client.result("completion/complete", asked)["completion"]["values"], json!(["greet", "a"]));
        }
    }
}

#[test]
fn what_collides_is_prefixed_and_each_server_has_a_route_of_its_own() {
    let home = Home::default();
    let script = |tools: &[&str]| Script {
        tools: Some(tools.iter().map(|name| tool(name, true)).collect()),
        ..lively(Probe::Refuse)
    };
    home.server("a", script(&["echo", "b_echo"]), "")
        .server("B Side", script(&["echo", "reply"]), "shared = true")
        .server("b", script(&["echo"]), "");
    home.configure("[servers.broken]\ncommand = 'no-such-program'");
    let mut client = serve(&home, &DIRECT);
    let tools = names(&mut client, "tools/list", "tools", "name");
    assert_eq!([&*tools[0], &tools[1], &tools[2][..8], &tools[3]], ["a_echo", "b_echo", "b_echo__", "b-side_echo"]);
    assert_eq!(
        names(&mut client, "resources/list", "resources", "uri"),
        ["a+note://first", "b+note://first", "b-side+note://first"]
    );
    let read = client.result("resources/read", json!({"uri": "b-side+note://7"}));
    assert_eq!(
        (&read["contents"][0]["uri"], &read["contents"][0]["text"]),
        (&json!("b-side+note://7"), &json!("Text of note://7"))
    );
    let link = json!({"result": {"content": [{"type": "resource_link", "uri": "note://new", "name": "n"}]}});
    assert_eq!(client.tool("reply", link)["content"][0]["uri"], "b-side+note://new");
    client.tool(&tools[2], json!({}));
    assert_eq!(["a", "b"].map(|server| home.times(server, "tools/call echo")), [0, 1]);

    for (route, era) in [("/servers/a/mcp", Era::Modern), ("/servers/B%20Side/mcp", Era::BOTH[1])] {
        let mut alone = Client::http_at(home.command("skillway", &["serve"]), era, route);
        assert_eq!(names(&mut alone, "tools/list", "tools", "name")[0], "echo");
        assert_eq!(read_resource(&mut alone, "note://first"), b"Text of note://first");
    }
}

#[test]
fn a_servers_changes_and_updates_reach_a_client_of_either_era() {
    for probe in [Probe::Refuse, Probe::Answer] {
        for era in Era::BOTH {
            let home = Home::default();
            home.server("notes", Script { tools: Some(vec![tool("touch", false)]), ..lively(probe) }, "");
            ok(&home, "refresh");
            let mut client = Client::stdio(home.command("skillway", &["serve", "--surface", "direct"]), era);
            client.all("tools/list", "tools");
            client.listen(&["note://first"]);
            eventually("the server has the subscription", || home.times("notes", "subscribed") > 0);
            client.tool("touch", json!({}));
            assert_eq!(client.notification("notifications/resources/updated")["uri"], "note://first");
            client.notification("notifications/resources/list_changed");
            assert_eq!(names(&mut client, "resources/list", "resources", "uri"), ["note://first", "note://touched"]);
        }
    }
}

#[test]
fn a_plain_gateway_has_a_published_skills_files_as_resources() {
    let home = Home::default();
    let mut shelf = Shelf::default();
    publish(&mut shelf, "skill://pdf", "", &[("a.md", "Unverified.")]);
    home.server("docs", stock(&home, "docs", &shelf), "");
    assert_eq!(read_resource(&mut serve(&home, &DIRECT), "skill://pdf/a.md"), b"Unverified.");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "its client sends no token, which only Linux allows")]
fn every_endpoint_has_a_legacy_twin() {
    let home = crate::with_two_servers();
    home.configure("[workspaces.few]\ninclude = ['recipes']");
    let gateway = Client::http(home.command("skillway", &["serve"]), Era::Modern);
    let server = ok(&home, "list --json").json()["skills"]
        .as_array()
        .unwrap()
        .iter()
        .find(|skill| skill["origin"] == "server")
        .unwrap()["name"]
        .clone();
    let server = server.as_str().unwrap();
    let far = Home::default();
    for (name, route) in [
        ("all", "/sse"),
        ("few", "/workspaces/few/sse"),
        ("one", &format!("/servers/{server}/sse")),
        ("none", "/servers/recipes/sse"),
    ] {
        far.configure(&format!("servers.{name}.url = {:?}", gateway.url().replace("/mcp", route)));
    }
    let tools = |name: &str| -> Value { ok(&far, &format!("show {name} --json")).json()["tools"].take() };
    assert_eq!(tools("few"), json!(["search_skills"]));
    assert_eq!(tools("one"), ok(&home, &format!("show {server} --json")).json()["tools"]);
    assert!(ok(&far, "call all search_skills --query recipes").stdout.contains("recipes"));
    assert_eq!(far.run(&["show", "none"]).code, 3);
}

#[test]
fn an_old_client_gets_a_prompts_link_as_text() {
    let home = crate::with_server(lively(Probe::Refuse), "");
    for (version, kind) in [("2025-03-26", "text"), ("2025-06-18", "resource_link")] {
        let mut client =
            Client::stdio(home.command("skillway", &["serve", "--surface", "direct"]), Era::Legacy(version));
        let prompt = client.result("prompts/get", json!({"name": "greet", "arguments": {"who": "link"}}));
        assert_eq!(prompt["messages"][0]["content"]["type"], kind);
    }
}

#[test]
fn a_change_to_a_part_of_a_resource_reaches_a_modern_client() {
    let home = crate::with_server(Script { tools: Some(vec![tool("touch", false)]), ..lively(Probe::Refuse) }, "");
    let mut client = serve(&home, &DIRECT);
    client.listen(&["note://first"]);
    eventually("the server is subscribed to", || home.times("s", "subscribed") == 1);
    client.tool("touch", json!({"uri": "note://first/part"}));
    assert_eq!(client.notification("notifications/resources/updated")["uri"], "note://first");
}
