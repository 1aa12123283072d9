//! Bearer tokens: who gets in, and that a scope holds on every route and method.

use std::io::{Read, Write};

use serde_json::{Value, json};
use skillway_testkit::{Client, Era, Home, Script, eventually, text};

use crate::{each, listening, ok, request, token, with_server, with_two_servers};

/// The workspace `a` has `notes` without `purge`. `b` has `tides` and the skill `recipes`.
pub fn team() -> Home {
    let home = with_two_servers();
    home.write("mine/recipes/references/soup.md", "Boil.");
    home.configure(
        "[workspaces.a]\ninclude = ['notes']\ndeny = ['notes.purge']\n[workspaces.b]\ninclude = ['tides', 'recipes']",
    );
    ok(&home, "refresh");
    home
}

/// Every route that has something of `b`, with a method that works there.
pub const ROUTES_OF_B: [(&str, &str); 8] = [
    ("POST", "/workspaces/b/mcp"),
    ("GET", "/workspaces/b/sse"),
    ("POST", "/servers/tides/mcp"),
    ("GET", "/servers/tides/sse"),
    ("GET", "/workspaces/b/.well-known/agent-skills/index.json"),
    ("GET", "/workspaces/b/.well-known/agent-skills/recipes.tar.gz"),
    ("HEAD", "/.well-known/agent-skills/recipes.tar.gz"),
    ("GET", "/.well-known/agent-skills/tides.tar.gz"),
];
/// Those that give each caller their own view.
pub const COMMON_ROUTES: [(&str, &str); 3] =
    [("POST", "/mcp"), ("GET", "/sse"), ("GET", "/.well-known/agent-skills/index.json")];

#[test]
fn every_route_is_tried_with_no_wrong_expired_revoked_and_other_tokens() {
    let home = team();
    let [all, a, b, expired, revoked, observer] =
        ["all", "a --workspace a", "b --workspace b", "old --expires 1s", "gone", "eye --metrics"]
            .map(|line| token(&home, line));
    let server = listening(&home, &[]);
    let status = |method, path: &str, token: &str| request(method, &server.url(path), Some(token), &[]).status;
    eventually("the token expires", || status("POST", "/mcp", &expired) != 200);
    assert_eq!(status("POST", "/mcp", &revoked), 200);
    ok(&home, "token revoke gone");

    let stored = home.read("config.tokens.json");
    let wrong = format!("{all}x");
    let hash = serde_json::from_str::<Value>(&stored).unwrap()["tokens"][0]["hash"].as_str().unwrap().to_owned();
    for (_, path) in ROUTES_OF_B.into_iter().chain(COMMON_ROUTES).chain([("GET", "/metrics"), ("GET", "/other")]) {
        for method in ["GET", "POST", "DELETE"] {
            let bare = request(method, &server.url(&format!("{path}?access_token={all}")), None, &[]);
            assert_eq!((bare.status, bare.header("www-authenticate")), (401, r#"Bearer realm="skillway""#), "{path}");
            for bad in [&wrong, &expired, &revoked, &hash] {
                let refused = request(method, &server.url(path), Some(bad), &[]);
                assert!(refused.status == 401, "{path}");
                assert!(refused.header("www-authenticate").contains(r#"error="invalid_token""#), "{path}");
            }
        }
    }
    let unknown = request("POST", &server.url("/workspaces/none/mcp"), Some(&a), &[]);
    for (method, path) in ROUTES_OF_B {
        assert_eq!([&all, &b, &a, &observer].map(|token| status(method, path, token)), [200, 200, 404, 404], "{path}");
        assert!(method == "HEAD" || request(method, &server.url(path), Some(&a), &[]).bytes == unknown.bytes, "{path}");
    }
    for (method, path) in COMMON_ROUTES {
        assert_eq!([&all, &a].map(|token| status(method, path, token)), [200, 200], "{path}");
    }
    assert_eq!([&all, &observer, &a].map(|token| status("GET", "/metrics", token)), [200, 200, 403]);
    assert_eq!(["/healthz", "/readyz"].map(|path| request("GET", &server.url(path), None, &[]).status), [200, 200]);
    assert!(!(stored + &ok(&home, "token list --json").stdout + &server.log().concat()).contains(&all));
}

#[test]
fn what_a_token_lacks_is_answered_as_what_does_not_exist() {
    let home = team();
    let a = token(&home, "a --workspace a");
    // The same token, on a server that has nothing else.
    let bare = Home::default();
    bare.server(
        "notes",
        Script { tools: Some(vec![crate::tool("find", true)]), ..Script::default() },
        "[workspaces.a]\ninclude = ['notes']",
    );
    bare.write("config.tokens.json", home.read("config.tokens.json"));
    ok(&bare, "refresh");

    let tool = |name: &str, arguments: Value| ("tools/call", json!({"name": name, "arguments": arguments}));
    let shell = |skill: &str, tool: &str| {
        (
            "tools/call",
            json!({"name": "call_tool", "arguments": {"skill": skill, "tool": tool}, "_meta": {"skillway/shell": {}}}),
        )
    };
    let mut requests = Vec::from(
        ["tools/list", "prompts/list", "skills/list", "resources/list", "resources/templates/list"]
            .map(|method| (method, json!({}))),
    );
    for skill in ["tides", "recipes", "recipe"] {
        requests.extend([
            tool("activate_skill", json!({"name": skill})),
            tool("search_skills", json!({"query": format!("{skill} purge record")})),
            tool("read_skill_file", json!({"skill": skill, "path": "SKILL.md"})),
            tool("call_tool", json!({"skill": skill, "tool": "find"})),
            tool("get_skill_body", json!({"skill_id": skill})),
            shell(skill, "find"),
            ("prompts/get", json!({"name": skill})),
            ("skills/get", json!({"uri": format!("skill://{skill}/SKILL.md")})),
            ("resources/read", json!({"uri": format!("skill://{skill}/SKILL.md")})),
            ("resources/directory/read", json!({"uri": format!("skill://{skill}")})),
        ]);
    }
    requests.extend([shell("notes", "purge"), shell("*", "purge"), shell("*", "record"), tool("purge", json!({}))]);
    requests.extend([
        tool("activate_skill", json!({"name": "notes"})),
        tool("read_skill_file", json!({"skill": "notes", "path": "purge"})),
    ]);
    requests.push(("resources/read", json!({"uri": "skills://catalog/markdown"})));

    for surface in ["lazy", "direct", "agentskills"] {
        let servers = [&home, &bare].map(|home| listening(home, &["--surface", surface]));
        for (route, era) in ["/mcp", "/workspaces/a/mcp", "/servers/notes/mcp"]
            .into_iter()
            .flat_map(|route| Era::BOTH.map(|era| (route, era)))
        {
            let mut clients = servers.each_ref().map(|server| Client::at(server.url(route), &a, era));
            assert_eq!(clients[0].hello, clients[1].hello);
            for (method, params) in &requests {
                let [ours, theirs] = clients.each_mut().map(|client| {
                    let id = client.send(method, params.clone());
                    client.answer(id)
                });
                assert_eq!(ours, theirs, "{surface} {route} {method} {params}");
                assert_ne!(ours["result"]["cacheScope"], "public", "{method}");
            }
        }
    }
    assert_eq!((home.times("tides", "start"), home.times("notes", "tools/call purge")), (1, 0));
}

#[test]
fn several_workspaces_add_up_and_a_read_only_token_has_only_such_tools() {
    let home = team();
    let both = token(&home, "both --workspace a --workspace b");
    let reader = token(&home, "reader --read-only");
    let server = listening(&home, &["--surface", "direct"]);
    let tools = |token: &str, route| {
        each(&Client::at(server.url(route), token, Era::Modern).result("tools/list", json!({}))["tools"], "name")
            .join(" ")
    };
    assert_eq!(tools(&both, "/mcp"), "notes_find tides_find record");
    assert_eq!(
        [tools(&reader, "/mcp"), tools(&reader, "/workspaces/b/mcp"), tools(&reader, "/servers/tides/mcp")],
        ["notes_find tides_find", "find", "find"]
    );
    assert_eq!(home.run(&["token", "create", "both"]).code, 2);
    assert!(home.run(&["token", "create", "c", "--workspace", "c"]).stderr.contains("there is no workspace `c`"));
    assert_eq!(ok(&home, "token list").stdout, "both: a, b\nreader: everything; read-only\n");
}

#[test]
fn sessions_long_results_waiting_calls_and_copies_are_each_callers_own() {
    let home = with_server(Script { talkative: true, ..Script::default() }, "per_caller = true\nmax_callers = 2");
    let [ada, bob, eve] = ["ada", "bob", "eve"].map(|name| token(&home, name));
    let server = listening(&home, &[]);
    let connect = |token: &str, era: Era| Client::at(server.url("/mcp"), token, era.answering());
    let mut first = connect(&ada, Era::Modern);
    let mut second = connect(&bob, Era::Modern);
    let count = |client: &mut Client| text(&client.call("s", "count", json!({})));
    assert_eq!([count(&mut first), count(&mut first), count(&mut second)], ["1", "2", "1"]);
    assert!(count(&mut connect(&eve, Era::Modern)).contains("`max_callers`"));

    let long = text(&first.call("s", "echo", json!({"message": "word ".repeat(9000)})));
    let read = json!({"skill": "s", "path": long[long.find(".results/").unwrap()..].split('"').next()});
    assert!(text(&second.tool("read_skill_file", read.clone())).contains("no longer kept"));
    assert!(text(&first.tool("read_skill_file", read)).contains("word word"));

    let mut asking = json!({"name": "call_tool", "arguments": {"skill": "s", "tool": "ask"}});
    asking["requestState"] = first.result("tools/call", asking.clone())["requestState"].take();
    assert_eq!(second.error_code("tools/call", asking), -32602);
    // A file server would open whatever folder a caller names as a root.
    assert_eq!(
        second
            .converse(json!({"name": "call_tool", "arguments": {"skill": "s", "tool": "roots"}}), &json!({"roots": []}))
            .0
            .len(),
        0
    );

    let legacy = connect(&ada, Era::BOTH[1]);
    let status =
        |token| request("GET", &server.url("/mcp"), Some(token), &[("Mcp-Session-Id", legacy.session())]).status;
    assert_eq!([status(&bob), status(&ada)], [404, 200]);
    eventually("the history names the callers", || {
        each(&ok(&home, "log --json").json()["calls"], "caller").starts_with(&["ada", "ada", "bob", "eve"])
    });
}

#[test]
fn a_caller_learns_nothing_of_this_machine_and_a_server_nothing_of_the_token() {
    let home = with_server(Script::default(), "[skills.mine]\npath = 'mine'");
    let site = skillway_testkit::Site::start(&home, "far", skillway_testkit::Authentication::Open);
    home.server("common", Script::default(), "shared = true");
    home.skill("mine/recipes", "Finds recipes.", "Cook.")
        .configure(&format!("[servers.far]\nurl = {:?}", site.url("/mcp")));
    // The first token comes after the start.
    let server = listening(&home, &[]);
    let ada = token(&home, "ada");
    let mut client = Client::at(server.url("/mcp"), &ada, Era::Modern);
    let said = [client.tool("activate_skill", json!({"name": "recipes"})), client.call("s", "crash", json!({}))]
        .map(|result| text(&result));
    assert!(said[0] == "Cook.", "{said:?}");
    assert!(said[1].contains("stopped during the call"), "{said:?}");
    assert!(!said[1].contains("cheese"), "{said:?}");
    let shared = text(&client.call("common", "crash", json!({})));
    assert!(shared.contains("stopped during the call"), "{shared}");
    assert!(!shared.contains("cheese"), "{shared}");
    let seen = [client.call("s", "env", json!({})), client.call("far", "count", json!({}))].map(|result| text(&result));
    assert!(seen[1] == "1");
    assert!(!(seen.concat() + &site.state().requests.concat()).contains(&ada));
}

#[test]
fn a_revocation_ends_an_open_stream_and_no_state_of_the_file_lets_anyone_in() {
    let home = team();
    let server = listening(&home, &[]);
    let status = |token| request("POST", &server.url("/mcp"), token, &[]).status;
    assert_eq!(status(None), 200);
    let [ada, bob] = ["ada", "bob"].map(|name| token(&home, name));
    let mut stream = std::net::TcpStream::connect(&server.root["http://".len()..]).unwrap();
    stream.set_read_timeout(Some(skillway_testkit::PATIENCE)).unwrap();
    write!(stream, "GET /sse HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nAuthorization: bearer {ada}\r\n\r\n")
        .unwrap();
    let mut head = [0; 12];
    stream.read_exact(&mut head).unwrap();
    ok(&home, "token revoke ada");
    assert!(&head == b"HTTP/1.1 200");
    assert!(stream.read_to_end(&mut Vec::new()).is_ok());

    home.write("config.tokens.json", "{\"tokens\": [");
    assert_eq!([status(None), status(Some(&ada)), status(Some(&bob))], [401, 401, 401]);
    assert!(home.run(&["serve", "--listen", "0"]).stderr.contains("is damaged"));
    std::fs::remove_file(home.path("config.tokens.json")).unwrap();
    assert_eq!([status(None), status(Some(&bob))], [401, 401]);
}

#[test]
fn other_hosts_and_origins_need_the_config_and_that_needs_authentication() {
    let home = Home::default();
    home.configure("[http]\nurl = 'https://tools.example'\nallowed_origins = ['https://app.example']");
    let refused = home.run(&["serve", "--listen", "0"]);
    assert!(refused.code == 2, "{refused}");
    assert!(refused.stderr.contains("tools.example can be reached from other machines"), "{refused}");
    assert_eq!(
        request("POST", &listening(&home, &["--allow-anyone-without-authentication"]).url("/mcp"), None, &[]).status,
        200
    );

    let ada = token(&home, "ada");
    let server = listening(&home, &[]);
    let with = |method, token, header| request(method, &server.url("/mcp"), token, &[header]);
    for (header, status) in [
        (("Host", "tools.example"), 200),
        (("Host", "192.0.2.7:7433"), 200),
        (("Host", "app.example"), 403),
        (("Origin", "https://app.example"), 200),
        (("Origin", "https://app.example.evil.example"), 403),
        (("Origin", "http://192.0.2.7"), 403),
    ] {
        assert_eq!(with("POST", Some(&ada), header).status, status, "{header:?}");
    }
    for (method, status) in [("OPTIONS", 204), ("POST", 401)] {
        let answer = with(method, None, ("Origin", "https://app.example"));
        assert_eq!((answer.status, answer.header("access-control-allow-origin")), (status, "https://app.example"));
    }
    home.configure("tokens_flie = 'other.json'");
    assert!(home.run(&["serve", "--listen", "0"]).stderr.contains("did you mean `tokens_file`?"));
}

fn offered(url: String, token: &str) -> String {
    let mut client = Client::at(url, token, Era::Modern);
    client.result("tools/list", json!({})).to_string()
}

#[test]
fn a_denial_holds_whatever_becomes_of_a_guidance_skill_and_a_misspelt_guard_is_not_taken() {
    let home = with_server(Script::default(), "[workspaces.w]\ninclude = ['s']\ndeny = ['renamed-guide.count']");
    ok(&home, "refresh");
    let ada = token(&home, "ada --workspace w");
    let server = listening(&home, &["--surface", "direct"]);
    let is_narrow = || {
        let tools = offered(server.url("/mcp"), &ada);
        tools.contains("\"echo\"") && !tools.contains("\"count\"")
    };
    assert!(is_narrow());
    assert!(ok(&home, "serve --check --http").stderr.contains("denies `count` of every server"));

    let config = std::fs::read_to_string(home.path("config.toml")).unwrap();
    home.write("config.toml", config.replace("deny =", "denny ="));
    let admin = token(&home, "admin");
    eventually("it is refused", || {
        let metrics = request("GET", &server.url("/metrics"), Some(&admin), &[]).bytes;
        String::from_utf8_lossy(&metrics).contains("config_current 0")
    });
    assert!(is_narrow());
    assert!(home.run(&["list", "--workspace", "w"]).stderr.contains("did you mean `deny`?"));

    home.configure("[http]\nmax_request = 3");
    assert!(home.run(&["token", "revoke", "ada"]).stderr.contains("nothing was revoked"));
}

#[test]
fn paths_keep_their_workspaces_and_follow_the_guards() {
    let home = team();
    let ada = token(&home, "ada --workspace b");
    let server = listening(&home, &[home.path("mine").to_str().unwrap()]);
    assert!(offered(server.url("/workspaces/b/mcp"), &ada).contains("recipes"));
    home.configure("[http]\ntokens_file = 'other.json'");
    eventually("the other file counts", || request("POST", &server.url("/mcp"), Some(&ada), &[]).status == 401);
}
