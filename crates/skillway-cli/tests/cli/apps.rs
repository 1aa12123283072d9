//! MCP Apps through the plain gateway and through pinned tools.

use serde_json::{Value, json};
use skillway_testkit::{Client, Era, Manner, Mock, text};

use crate::odd_servers::{answer, home_of, plain_server};
use crate::{each, ok, serve};

/// A server whose app is not among its listed resources, and is the text `page`.
fn with_app(page: &'static str) -> Mock {
    let tool = |name: &str, ui: Value| json!({"name": name, "inputSchema": {"type": "object"}, "_meta": {"ui": ui}});
    let tools =
        json!([tool("show", json!({"resourceUri": "ui://app"})), tool("order", json!({"visibility": ["app"]}))]);
    Mock::start(move |request| match request.json["method"].as_str() {
        Some("tools/list") => answer(request, json!({"tools": tools})),
        Some("resources/read") if request.json["params"]["uri"] == "ui://app" => answer(
            request,
            json!({"contents": [{"uri": "ui://app", "mimeType": "text/html;profile=mcp-app", "text": page}]}),
        ),
        _ => plain_server(request),
    })
}

fn page_of(client: &mut Client, tool: &str) -> Value {
    let listed = client.all("tools/list", "tools");
    let link = &listed.iter().find(|listed| listed["name"] == tool).unwrap()["_meta"]["ui"]["resourceUri"];
    assert!(link.as_str().unwrap().starts_with("ui://"), "{link}");
    let read = client.result("resources/read", json!({"uri": link}));
    assert_eq!(read["contents"][0]["uri"], *link);
    read["contents"][0]["text"].clone()
}

#[test]
fn two_servers_with_one_address_each_show_their_own_app() {
    let first = with_app("first");
    let second = with_app("second");
    assert_eq!(page_of(&mut serve(&home_of(&first, ""), &["--surface", "direct"]), "show"), "first");
    let home = home_of(&first, &format!("[servers.t]\nurl = '{}/mcp'", second.origin));
    ok(&home, "refresh");
    let mut client = serve(&home, &["--surface", "direct"]);
    assert_eq!(page_of(&mut client, "s_show"), "first");
    assert_eq!(page_of(&mut client, "t_show"), "second");
}

#[test]
fn a_pinned_tools_app_is_shown_and_only_a_host_of_apps_gets_the_tools_for_it() {
    let mock = with_app("page");
    let home = home_of(&mock, "pin = ['show']");
    ok(&home, "refresh");
    for era in Era::BOTH {
        let capabilities =
            json!({"extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}}});
        let mut host = Client::stdio(home.command("skillway", &["serve"]), Manner::new(era, capabilities));
        assert_eq!(page_of(&mut host, "s_show"), "page");
        let listed = host.all("tools/list", "tools");
        assert_eq!(
            listed.iter().find(|tool| tool["name"] == "order").unwrap()["_meta"]["ui"]["visibility"],
            json!(["app"])
        );
        assert_eq!(text(&host.tool("order", json!({}))), "hello");
        assert_eq!(host.call("s", "order", json!({}))["isError"], true);
    }
    let mut other = serve(&home, &[]);
    assert!(!each(&other.all("tools/list", "tools").into(), "name").contains(&"order"));
    assert_eq!(other.error_code("tools/call", json!({"name": "order"})), -32602);
}
