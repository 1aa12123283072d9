//! Running the HTTP server: limits, metrics, logs, draining, replicas and the index.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};
use skillway::format::Digest;
use skillway_testkit::{Client, Era, Home, Listening, PATIENCE, Script, eventually, text};

use crate::access::team;
use crate::{each, listening, ok, request, token, with_server};

fn connect(server: &Listening, sent: &str) -> TcpStream {
    let mut stream = TcpStream::connect(&server.root["http://".len()..]).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(sent.as_bytes()).unwrap();
    stream
}

/// All that comes until the server closes the connection.
fn rest(mut stream: TcpStream) -> String {
    let mut said = String::new();
    stream.read_to_string(&mut said).unwrap();
    said
}

fn hang(client: &mut Client) -> u64 {
    client.send("tools/call", json!({"name": "call_tool", "arguments": {"skill": "s", "tool": "hang"}}))
}

#[test]
fn requests_in_flight_are_capped_for_a_server_a_caller_and_all() {
    let home = with_server(Script::default(), "max_calls = 2\n[http]\nmax_requests_per_caller = 2\nmax_requests = 3");
    home.server("well", Script::default(), "");
    let [ada, bob, eve] = ["ada", "bob", "eve"].map(|name| token(&home, name));
    let server = listening(&home, &[]);
    let [mut first, mut second] = [&ada, &bob].map(|token| Client::at(server.url("/mcp"), token, Era::BOTH[1]));
    let ids = [hang(&mut first), hang(&mut first)];
    eventually("both arrive", || home.times("s", "tools/call hang") == 2);
    let refused = request("POST", &server.url("/mcp"), Some(&ada), &[]);
    assert_eq!((refused.status, refused.header("retry-after")), (429, "1"));
    assert!(text(&second.call("s", "count", json!({}))).contains("`max_calls`"));
    eventually("its place is free", || request("GET", &server.url("/metrics"), Some(&eve), &[]).status == 200);

    first.notify("notifications/cancelled", json!({"requestId": ids[0]}));
    eventually("a caller at the limit can cancel", || {
        request("GET", &server.url("/metrics"), Some(&ada), &[]).status == 200
    });
    hang(&mut first);
    eventually("the next arrives", || home.times("s", "tools/call hang") == 3);

    second.send("tools/call", json!({"name": "call_tool", "arguments": {"skill": "well", "tool": "hang"}}));
    eventually("the other server takes a call", || home.times("well", "tools/call hang") == 1);
    assert_eq!(request("POST", &server.url("/mcp"), Some(&eve), &[]).status, 503);
    assert_eq!(
        (request("GET", &server.url("/healthz"), None, &[]).status, home.times("s", "tools/call count")),
        (200, 0)
    );
}

#[test]
fn calls_that_outlive_their_requests_still_count_as_their_callers() {
    let home = with_server(Script::default(), "[http]\nmax_requests_per_caller = 2");
    let [ada, bob] = ["ada", "bob"].map(|name| token(&home, name));
    let server = listening(&home, &[]);
    let mut stream = BufReader::new(connect(
        &server,
        &format!("GET /sse HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {ada}\r\n\r\n"),
    ));
    let mut event =
        |wanted: &str| (&mut stream).lines().map(Result::unwrap).find(|line| line.contains(wanted)).unwrap();
    let endpoint = event("data: ")["data: ".len()..].to_owned();
    let post = |mut message: serde_json::Value| {
        message["jsonrpc"] = "2.0".into();
        let body = message.to_string();
        let head =
            format!("POST {endpoint} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {ada}\r\nConnection: close");
        let sent = format!("{head}\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        assert!(rest(connect(&server, &sent)).starts_with("HTTP/1.1 202"));
    };
    let hello =
        json!({"protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    post(json!({"id": 0, "method": "initialize", "params": hello}));
    post(json!({"method": "notifications/initialized"}));
    for id in 1..=3 {
        let params = json!({"name": "call_tool", "arguments": {"skill": "s", "tool": "hang"}});
        post(json!({"id": id, "method": "tools/call", "params": params}));
    }
    event("you have 2 calls in flight");
    assert_eq!(text(&Client::at(server.url("/mcp"), &bob, Era::Modern).call("s", "count", json!({}))), "1");
}

#[test]
fn rate_sessions_size_and_slowness_are_refused_with_their_limit() {
    let home = Home::default();
    home.configure("[http]\nrequests_per_second = 5\nmax_sessions_per_caller = 1\nmax_sessions = 2\nmax_body_bytes = 1000\nread_timeout = '300ms'");
    let [ada, bob, eve] = ["ada", "bob", "eve"].map(|name| token(&home, name));
    let server = listening(&home, &[]);
    let open = |token: &str| request("POST", &server.url("/mcp"), Some(token), &[]);
    let first = open(&ada);
    assert!(open(&ada).text().contains("You have 1 sessions open"));
    assert!(open(&bob).text().contains("serverInfo"));
    assert!(open(&eve).text().contains("The server has 2 sessions open"));
    request("DELETE", &server.url("/mcp"), Some(&ada), &[("Mcp-Session-Id", first.header("mcp-session-id"))]);
    eventually("its place is free", || open(&eve).text().contains("serverInfo"));
    eventually("the rate is reached", || open(&ada).text().contains("limit of 5 requests a second"));

    let listen = || {
        let mut stream =
            connect(&server, &format!("GET /sse HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {bob}\r\n\r\n"));
        let mut head = [0; 12];
        stream.read_exact(&mut head).unwrap();
        (head, stream)
    };
    assert_eq!([listen(), listen()].map(|(head, _)| head), [*b"HTTP/1.1 200", *b"HTTP/1.1 429"]);

    let post = |more: &str| {
        rest(connect(
            &server,
            &format!("POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {bob}\r\n{more}"),
        ))
    };
    assert!(post("Content-Length: 1001\r\n\r\n").contains("has 1001 bytes or more, and the limit is 1000"));
    assert!(
        post(&format!("Transfer-Encoding: chunked\r\n\r\n3e9\r\n{}", "x".repeat(1001))).starts_with("HTTP/1.1 413")
    );
    assert!(post("Content-Length: 9\r\n\r\n{").starts_with("HTTP/1.1 408"));
    assert_eq!(post("X-Never: ends"), "");
}

#[test]
fn connections_beyond_the_limit_are_told_so() {
    let home = Home::default();
    home.configure("http.max_connections = 1");
    let server = listening(&home, &[]);
    let idle = connect(&server, "");
    assert!(rest(connect(&server, "GET /healthz HTTP/1.1\r\n\r\n")).starts_with("HTTP/1.1 503"));
    drop(idle);
    eventually("there is room", || request("GET", &server.url("/healthz"), None, &[]).status == 200);
}

#[test]
fn metrics_and_the_log_have_each_call_and_refusal() {
    let odd = "say \"hi\"\\";
    let home = with_server(Script { tools: Some(vec![crate::tool(odd, true)]), ..Script::default() }, "");
    let ada = token(&home, "ada");
    let server = listening(&home, &["--log-format", "json"]);
    let mut client = Client::at(server.url("/mcp"), &ada, Era::Modern);
    request("GET", &server.url("/mcp"), None, &[]);
    for (skill, tool) in [("s", odd), ("s", "made-up"), ("made-up", "made-up")] {
        client.call(skill, tool, json!({}));
    }
    eventually("all are logged", || server.log().concat().matches(r#""event":"call""#).count() == 3);
    let metrics = request("GET", &server.url("/metrics"), Some(&ada), &[]).text();
    for line in [
        r#"skillway_calls_total{skill="s",tool="say \"hi\"\\",outcome="ok"} 1"#,
        r#"skillway_calls_total{skill="",tool="",outcome="invalid"} 1"#,
        r#"skillway_call_duration_seconds_count{skill="s"} 2"#,
        r#"skillway_refusals_total{reason="no_token"} 1"#,
        "skillway_config_current 1",
    ] {
        assert!(metrics.lines().any(|own| own == line), "{line} in {metrics}");
        assert!(!metrics.contains("made-up"), "{line} in {metrics}");
    }
    let log: Vec<Value> = server.log().iter().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(log.iter().any(|line| line["caller"] == "ada" && line["tool"] == odd && line["outcome"] == "ok"));
    assert!(log.iter().any(|line| line["status"] == 401 && line["path"] == "/mcp"));
}

#[cfg(unix)]
#[test]
fn a_stop_waits_for_the_calls_in_hand_but_not_for_streams_or_beyond_its_time() {
    for (era, limit, is_answered) in
        [(Era::Modern, "1m", true), (Era::BOTH[1], "1m", true), (Era::BOTH[1], "1500ms", false)]
    {
        let home = with_server(
            Script::default(),
            &format!("call_timeout = '{}'\n[http]\ndrain_timeout = '{limit}'", if is_answered { "2s" } else { "1h" }),
        );
        let mut server = listening(&home, &[]);
        let mut client = Client::at(server.url("/mcp"), "none", era);
        let stream = connect(&server, "GET /sse HTTP/1.1\r\nHost: localhost\r\n\r\n");
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let id = hang(&mut client);
                if is_answered {
                    assert!(client.answer(id).to_string().contains("did not answer within 2s"));
                }
            });
            eventually("the call arrives", || home.times("s", "tools/call hang") == 1);
            server.terminate();
        });
        assert!(server.exit().success());
        assert!(rest(stream).contains("event: endpoint"));
        assert!(!home.is_running("s"));
        if !is_answered {
            assert_eq!(client.unread_answers(), [Value::Null; 0], "a call that is cut off gets no made-up answer");
            assert_eq!(home.times("s", "tools/call hang"), 1);
        }
        eventually("it says what it cut short", || server.log().concat().contains("drain_timeout") != is_answered);
    }
}

#[test]
fn replicas_share_cursors_digests_and_revocations() {
    let home = team();
    (0..300).for_each(|n| _ = home.skill(&format!("mine/skill-{n}"), "One of many.", "Text."));
    home.configure("[http]\nurl = 'https://tools.example'");
    let ada = token(&home, "ada");
    let config = home.path("config.toml").to_string_lossy().into_owned();
    let apart = Home::default();
    let replicas = [&home, &apart].map(|home| listening(home, &["--config", &config]));
    let mut clients = replicas.each_ref().map(|replica| Client::at(replica.url("/mcp"), &ada, Era::Modern));
    let cursor = clients[0].result("skills/list", json!({}))["nextCursor"].take();
    assert_eq!(clients[1].result("skills/list", json!({"cursor": cursor}))["skills"].as_array().unwrap().len(), 53);

    let get = |at: usize, file: &str| {
        request("GET", &replicas[at].url(&format!("/.well-known/agent-skills/{file}")), Some(&ada), &[])
    };
    for listing in get(0, "index.json").json()["skills"].as_array().unwrap().iter().take(4) {
        assert_eq!(listing["digest"], Digest::of(get(1, listing["url"].as_str().unwrap()).bytes).to_string());
    }
    ok(&home, "token revoke ada");
    assert_eq!([get(0, "index.json").status, get(1, "index.json").status], [401, 401]);
}

#[test]
fn the_index_has_the_callers_skills_follows_edits_and_is_a_source() {
    let home = team();
    let b = token(&home, "b --workspace b");
    let server = listening(&home, &[]);
    let index =
        |more: &[(&str, &str)]| request("GET", &server.url("/.well-known/agent-skills/index.json"), Some(&b), more);
    let first = index(&[]);
    assert_eq!(
        (each(&first.json()["skills"], "url"), first.header("cache-control")),
        (vec!["recipes.tar.gz", "tides.tar.gz"], "private, no-cache")
    );
    assert_eq!(index(&[("If-None-Match", first.header("etag"))]).status, 304);
    std::fs::remove_dir_all(home.path("mine/recipes/references")).unwrap();
    eventually("it is one file", || index(&[]).json()["skills"][0]["type"] == "skill-md");

    let other = Home::default();
    other.configure(&format!("[skills.team]\nurl = {:?}\nheaders.Authorization = 'Bearer {b}'", server.root));
    assert_eq!(ok(&other, "show recipes").stdout, home.read("mine/recipes/SKILL.md"));
    assert!(
        ok(&other, "show tides scripts/call")
            .stdout
            .contains(&format!("--endpoint '{}/' --workspace 'b' --skill 'tides'", server.root))
    );

    let call = |token: &str, workspace| {
        let words = ["call", "--endpoint", &server.root, "--workspace", workspace, "tides", "record"];
        other.finish(other.command("skillway", &words).env("SKILLWAY_TOKEN", token))
    };
    assert_eq!(call(&b, "b").stdout, "{}\n");
    for (refused, code, advice) in [
        (call("", "b"), 4, "set SKILLWAY_TOKEN. Nothing was run."),
        (call("skw_wrong", "b"), 4, "wrong, expired or revoked"),
        (call(&b, "a"), 3, "that the token has the workspace"),
    ] {
        assert!(refused.stderr.contains(server.root.trim_start_matches("http://")), "{refused}");
        assert!(refused.code == code, "{refused}");
        assert!(refused.stderr.contains(advice), "{refused}");
    }
}
