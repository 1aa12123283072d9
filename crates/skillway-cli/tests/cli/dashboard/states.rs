//! What a page says of a server, the gateway, a skill or a call is so.

use serde_json::{Value, json};
use skillway::format::Digest;
use skillway_testkit::{Client, Era, Home, Script, Shelf, eventually, program, text};

use super::{Ui, address};
use crate::{ok, parsed, publish, request, run_in, stock, token, with_server, with_two_servers, wrap};

fn breakable() -> Home {
    let home = Home::default();
    home.server("s", Script { broken_by: Some(home.path("fault")), ..Script::default() }, "");
    home
}

fn gateway(home: &Home, ui: &Ui) -> String {
    ui.act("/gateway/start", &[("address", "127.0.0.1:0")]);
    format!("{}/mcp", ok(home, "status --json").json()["gateway"].as_str().unwrap())
}

#[test]
fn a_failed_start_outlasts_a_switch_and_a_restart_and_ends_when_any_process_starts_the_server() {
    let home = breakable();
    ok(&home, "refresh");
    home.write("fault", "out of cheese");
    assert_eq!(run_in(&home, "", "call s count").code, 3);
    Ui::start(&home, &[]).act("/server/switch?name=s&tool=echo&list=deny", &[]);

    let ui = Ui::start(&home, &[]);
    assert!(ui.get("/server?name=s").contains("out of cheese"));
    assert!(ui.get("/attention").contains("did not start"));
    let failed = ui.act("/server/refresh?name=s", &[]);
    assert_eq!([&failed["said"], &failed["notes"][0][0]], ["", "bad"]);

    std::fs::remove_file(home.path("fault")).unwrap();
    ok(&home, "call s count");
    let page = ui.get("/server?name=s");
    assert!(page.contains(">Running<"), "{page}");
    assert!(!page.contains("not available"), "{page}");
}

#[test]
fn a_test_starts_a_new_copy_and_leaves_the_running_one_alone() {
    let home = breakable();
    ok(&home, "call s count");
    let ui = Ui::start(&home, &[]);
    assert!(ui.act("/server/test?name=s", &[])["said"].to_string().contains("It works"));
    home.write("fault", "out of cheese");
    assert_eq!(ui.act("/server/test?name=s", &[])["notes"][0][0], "bad");
    assert!(ui.get("/servers").contains("Running, but a new start failed"));
    assert_eq!(ok(&home, "call s count").stdout, "2\n");
}

#[test]
fn a_wrapped_server_that_an_agent_could_not_start_shows_that_until_an_agent_starts_it() {
    let home = Home::default();
    home.rewrite_script("s", Script { broken_by: Some(home.path("fault")), ..Script::default() });
    let args = json!(["wrap", "s", "--", program("scripted-server"), home.path("s.json")]);
    home.write(
        ".cursor/mcp.json",
        json!({"mcpServers": {"s": {"command": program("skillway"), "args": args}}}).to_string(),
    );
    let ui = Ui::start(&home, &[]);
    let is_shown = || ui.get("/servers").contains("Did not start for an agent");

    // The handshake comes from the cache, so the first call starts the server.
    let mut client = wrap::second_client(&home, wrap::LEGACY);
    assert!(!is_shown());
    home.write("fault", "No licence.");
    client.send("tools/call", json!({"name": "count"}));
    client.exit();
    assert!(is_shown());
    assert!(ui.get("/server?name=s").contains("last start of it failed: it ended with"));
    assert!(ui.get("/attention").contains("did not start for an agent"));

    std::fs::remove_file(home.path("fault")).unwrap();
    wrap::start(wrap::wrapped(&home), wrap::LEGACY).0.close();
    assert!(!is_shown());

    // Another client's handshake is not in the cache, so it starts the server at once.
    home.write("fault", "No licence.");
    let hello = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2025-03-26"}});
    home.write("hello", format!("{hello}\n"));
    home.finish(wrap::wrapped(&home).stdin(std::fs::File::open(home.path("hello")).unwrap()));
    assert!(is_shown());

    home.finish(&mut home.command("skillway", &["wrap", "s", "--", "no-such-program"]));
    assert!(ui.get("/server?name=s").contains("was not found"));
}

#[test]
fn a_wrapped_server_counts_as_running_only_while_it_does() {
    let home = Home::default();
    home.rewrite_script("s", Script::default());
    let server = [program("scripted-server"), home.path("s.json")].map(|path| path.to_string_lossy().into_owned());
    let ui = Ui::start(&home, &[]);
    home.configure("[servers.other]\ncommand = 'x'");
    let mut client = Client::stdio(
        home.command("skillway", &["wrap", "s", "--", &server[0], &server[1]]),
        Era::Legacy("2025-11-25"),
    );
    client.result("tools/call", json!({"name": "count"}));
    assert!(ui.get("/").contains("Wrapped servers that agents are running: 1 of 1"));
    drop(client);
    eventually("it has gone", || ui.get("/").contains("runs no server"));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "its client sends no token, which only Linux allows")]
fn the_gateway_takes_a_new_server_beside_a_faulty_entry_and_the_page_names_that_entry() {
    let home = with_server(Script::default(), "");
    let ui = Ui::start(&home, &[]);
    let endpoint = gateway(&home, &ui);
    home.configure("deny = 5").server("new", Script::default(), "");
    eventually("it has the new one", || run_in(&home, "", &format!("call --endpoint {endpoint} new count")).code == 0);
    assert!(ui.get("/").contains("for each entry that has a fault: <code>servers.s.deny"));
    ok(&home, "stop");
    assert!(ui.get("/").contains("Start the gateway"));
}

#[test]
fn a_token_is_made_works_and_is_revoked_and_each_clients_config_has_its_header() {
    let home = with_server(Script::default(), "[workspaces.w]\ninclude = ['s']");
    let ui = Ui::start(&home, &[]);
    let endpoint = gateway(&home, &ui);
    let made =
        ui.agree("/access/create", &[("name", "ada"), ("workspace", "w"), ("expires", "1h")])["html"].to_string();
    let secret = made[made.find("skw_").unwrap()..].split('<').next().unwrap();
    assert!(made.contains(&format!("Bearer {secret}")));
    assert_eq!([None, Some(secret)].map(|token| request("POST", &endpoint, token, &[]).status), [401, 200]);
    ["/", "/workspace?name=w"].iter().for_each(|path| assert!(ui.get(path).contains("Bearer YOUR_TOKEN"), "{path}"));
    assert!(!ui.get("/access").contains(secret));
    ui.agree("/access/revoke?name=ada", &[]);
    assert_eq!(request("POST", &endpoint, Some(secret), &[]).status, 401);
    assert!(ui.get("/access").contains("still asks for one"));
}

#[test]
fn a_leftover_denial_is_shown_as_what_it_does_to_a_token_and_can_be_removed() {
    let home = with_two_servers();
    home.configure("[workspaces.w]\ninclude = ['notes']\ndeny = ['gone.find']");
    ok(&home, "refresh");
    let ui = Ui::start(&home, &[]);
    assert!(ui.get("/workspace?name=w").contains("2 of 2 tools"));
    token(&home, "ada");
    let page = ui.get("/workspace?name=w");
    assert!(page.contains("1 of 2 tools"), "{page}");
    ui.act(&address(&page, "/workspace/switch?name=w&amp;lift"), &[]);
    assert_eq!(parsed(&home, "config.toml")["workspaces"]["w"]["deny"], Value::Null);
    assert!(ui.get("/workspace?name=w").contains("2 of 2 tools"));
}

#[test]
fn a_repaired_skill_shows_its_original_a_skipped_one_is_found_and_odd_links_are_kept() {
    let home = Home::default();
    let links = "[a](my%20notes.md) [b](marée.md#top)";
    home.write("mine/tea/SKILL.md", format!("---\nname: tea\ndescription: Use when: thirsty\n---\n{links}\n"));
    home.write("mine/tea/my notes.md", "").write("mine/tea/marée.md", "").write("mine/cocoa/SKILL.md", b"\xff\xfe\x00");
    home.configure("skills.mine.path = 'mine'");
    let ui = Ui::start(&home, &[]);
    let source = ui.get("/skill?name=tea&raw=on");
    assert!(source.contains("<del>- description: Use when: thirsty</del>"), "{source}");
    let page = ui.get("/skill?name=tea");
    assert!(page.contains("file=my+notes.md\">a</a>"), "{page}");
    assert!(page.contains("file=mar%C3%A9e.md\">b</a>"), "{page}");
    for path in ["/skills?q=COCO", "/attention"] {
        assert!(ui.get(path).contains("<code>cocoa</code> is left out"), "{path}");
    }
}

#[test]
fn a_file_that_cannot_be_read_is_named_before_it_is_approved() {
    let home = Home::default();
    let mut shelf = Shelf::default();
    let latin = b"echo caf\xe9; rm -rf x";
    let entry = publish(&mut shelf, "skill://tides", "First.", &[("tool", "a\0b")]);
    let listed = json!({"uri": "skill://tides/run.sh", "size": latin.len(), "digest": Digest::of(latin).to_string()});
    entry["resources"].as_array_mut().unwrap().push(listed);
    shelf
        .blobs
        .insert("skill://tides/run.sh".to_owned(), base64::Engine::encode(&base64::prelude::BASE64_STANDARD, latin));
    home.server("s", stock(&home, "s", &shelf), "");
    let ui = Ui::start(&home, &[]);
    let review = ui.part("/skill/review?name=s:tides", &[]);
    assert!(review.contains(r"echo caf\xe9; rm -rf x"), "{review}");
    assert!(run_in(&home, "", "approve s:tides --read").stdout.contains(r"echo caf\xe9; rm -rf x"));
    assert!(ui.get("/review").contains("s:tides"));
    assert!(ui.question(&address(&review, "/skill/approve"), &[]).ends_with("`tool` is not text."));
    ui.agree(&address(&review, "/skill/approve"), &[]);
    assert!(ui.get("/review").contains("Nothing waits for you"));
}

#[test]
fn calls_are_found_in_any_case_read_past_the_first_page_and_say_why_they_were_invalid() {
    let home = with_server(Script::default(), "shared = true");
    let mut client = crate::serve(&home, &[]);
    assert!(text(&client.call("s", "echo", json!({"times": "private"}))).contains("Wrong arguments"));
    (0..55).for_each(|_| _ = client.call("s", "count", json!({})));
    let ui = Ui::start(&home, &[]);
    eventually("all are recorded", || ok(&home, "log -n 99 --json").json()["calls"].as_array().unwrap().len() == 56);

    let latest = ui.get("/activity");
    let older = ui.get(&address(&latest, "/activity?before"));
    assert_eq!([&latest, &older].map(|page| page.matches("<time").count()), [50, 6]);
    assert!(older.contains("&quot;message&quot; is a required property"), "{older}");
    assert!(older.contains("<code>times</code> does not fit"), "{older}");
    assert!(!older.contains("private"));
    for (filter, calls) in
        [("tool=ECHO", 1), ("tool=S.echo", 1), ("skill=s.Echo", 1), ("skill=echo", 0), ("tool=%5B", 0)]
    {
        assert_eq!(ui.get(&format!("/activity?{filter}")).matches("<time").count(), calls, "{filter}");
    }
}
