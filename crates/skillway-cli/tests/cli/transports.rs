//! Handshakes, the HTTP guard, and shutting down.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::json;
use skillway_testkit::{Client, Era, Home, Script, eventually, own_authorization, text};

use crate::{every_client, serve};

#[test]
fn every_legacy_version_is_accepted_on_both_transports() {
    let home = Home::default();
    home.skill("s", "A skill.", "Do it.");
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        for connect in [Client::stdio, Client::http] {
            let mut client = connect(home.command("skillway", &["serve", "s"]), Era::Legacy(version));
            assert_eq!(client.hello["protocolVersion"], version);
            assert!(text(&client.tool("activate_skill", json!({"name": "s"}))).starts_with("Do it."));
        }
    }
}

#[test]
fn no_handshake_or_listing_waits_for_a_server_or_starts_one() {
    let home = Home::default();
    home.server("mute", Script { mute: true, ..Script::default() }, "");
    for mut client in every_client(&home, &[]) {
        assert!(
            client.hello["instructions"].as_str().unwrap().find("look for one that fits").is_some_and(|at| at < 200)
        );
        assert!(client.result("tools/list", json!({})).to_string().contains("- mute: "));
        let skills = client.all("skills/list", "skills");
        crate::verify(&mut client, &skills[0]);
        assert_eq!(client.all("prompts/list", "prompts").len(), 1);
    }
    assert_eq!(home.times("mute", "start"), 0);
}

#[test]
fn a_foreign_host_or_origin_is_refused_on_every_route() {
    let home = Home::default();
    let client = Client::http(home.command("skillway", &["serve"]), Era::Modern);
    let address = client.url().trim_start_matches("http://").trim_end_matches("/mcp");
    let status = |path: &str, headers: &str| {
        let body = r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}"#;
        let mut stream = TcpStream::connect(address).unwrap();
        let fixed = format!(
            "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n{}Content-Length: {}",
            own_authorization(address),
            body.len()
        );
        stream.write_all(format!("POST {path} HTTP/1.1\r\n{headers}\r\n{fixed}\r\n\r\n{body}").as_bytes()).unwrap();
        BufReader::new(stream).lines().next().unwrap().unwrap()[9..12].to_owned()
    };
    for allowed in ["Host: localhost:1", "Host: [::1]", "Host: 127.0.0.1\r\nOrigin: http://localhost:6274"] {
        assert_eq!([status("/mcp", allowed), status("/other", allowed)], ["200", "404"], "{allowed}");
    }
    for refused in [
        "Host: evil.example",
        "Host: localhost.evil.example",
        "Host: localhost\r\nOrigin: https://evil.example",
        "Host: localhost\r\nOrigin: http://127.0.0.1.evil.example",
        "Host: localhost\r\nOrigin: null",
    ] {
        assert_eq!([status("/mcp", refused), status("/other", refused)], ["403", "403"], "{refused}");
    }
}

#[test]
fn an_answer_can_be_resumed_until_later_ones_displace_it_or_for_longer_if_it_was_not_sent() {
    let home = Home::default();
    let gate = home.path("gate");
    home.server("s", Script { held_by: Some(gate.clone()), ..Script::default() }, "");
    let mut client = Client::http(home.command("skillway", &["serve"]), Era::Legacy("2025-11-25"));
    let address = client.url().trim_start_matches("http://").trim_end_matches("/mcp").to_owned();
    let session = client.session().to_owned();
    let lines = |method: &str, header: &str, body: &str| {
        let mut stream = TcpStream::connect(&address).unwrap();
        let kinds = "Content-Type: application/json\r\nAccept: application/json, text/event-stream";
        let header = own_authorization(&address) + header;
        let head = format!("Host: {address}\r\nMcp-Session-Id: {session}\r\nConnection: close\r\n{kinds}\r\n{header}");
        write!(stream, "{method} /mcp HTTP/1.1\r\n{head}Content-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        BufReader::new(stream).lines().map_while(Result::ok)
    };
    let count = |id: &str| {
        let params = json!({"name": "call_tool", "arguments": {"skill": "s", "tool": "count", "arguments": {}}});
        let request = json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params});
        let mut stream = lines("POST", "", &request.to_string());
        (stream.find_map(|line| Some(line.strip_prefix("id: ")?.to_owned())).unwrap(), stream)
    };
    let is_kept =
        |event: &str| lines("GET", &format!("Last-Event-ID: {event}\r\n"), "").any(|line| line.contains("\"result\""));

    home.write("gate", "");
    let (broken, _) = count("broken");
    // By its answer the server has seen the other connection close.
    client.result("ping", json!({}));
    std::fs::remove_file(gate).unwrap();
    let (whole, rest) = count("whole");
    assert_eq!(rest.filter(|line| line.contains("\"result\"")).count(), 1);
    assert!(is_kept(&whole));
    eventually("the answer that was sent is forgotten", || {
        client.result("ping", json!({}));
        !is_kept(&whole)
    });
    assert!(is_kept(&broken));
    assert_eq!(text(&client.call("s", "count", json!({}))), "3");
}

#[test]
fn listening_beyond_this_machine_or_on_a_taken_port_is_explained() {
    let home = Home::default();
    let exposed = home.run(&["serve", "--listen", "0.0.0.0:0"]);
    assert!(exposed.code == 2, "{exposed}");
    assert!(exposed.stderr.contains("anyone there could run your tools"), "{exposed}");
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let busy = home.run(&["serve", "--listen", &taken.local_addr().unwrap().port().to_string()]);
    assert!(busy.code == 1, "{busy}");
    assert!(busy.stderr.contains("choose another port"), "{busy}");
}

#[test]
fn closing_the_input_ends_subscriptions_properly_and_exits() {
    let home = Home::default();
    let mut client = serve(&home, &[]);
    let subscription = client.send("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
    client.notification("notifications/subscriptions/acknowledged");
    assert!(client.close().success());
    assert_eq!(client.answer(subscription)["result"]["resultType"], "complete");
}
