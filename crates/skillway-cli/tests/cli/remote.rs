//! Servers over HTTP: transports, headers and logins.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::Stdio;

use serde_json::json;
use skillway_testkit::{Authentication, Client, Era, Home, Script, Site, eventually, text};

use crate::serve;

fn with_site(guard: Authentication, path: &str, more: &str) -> (Home, Site) {
    let home = Home::default();
    let site = Site::start(&home, "s", guard);
    home.configure(&format!("[servers.s]\nurl = '{}'\n{more}", site.url(path)));
    (home, site)
}

fn count(client: &mut Client) -> String {
    text(&client.call("s", "count", json!({})))
}

#[test]
fn the_transport_is_found_by_trying_and_remembered() {
    for (path, first_request) in [("/mcp", "POST /mcp"), ("/sse", "GET /sse")] {
        let (home, site) = with_site(Authentication::Token("t"), path, "headers.Authorization = 'Bearer ${TOKEN:-t}'");
        assert_eq!(count(&mut serve(&home, &[])), "1");
        let probes = home.times("s", "server/discover");
        site.state().requests.clear();
        assert_eq!(home.run(&["call", "s", "count"]).stdout, "2\n");
        assert_eq!(
            (site.state().requests[0].clone(), home.times("s", "server/discover")),
            (first_request.to_owned(), probes)
        );
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "its client sends no token, which only Linux allows")]
fn a_modern_server_is_reached_over_http() {
    let far = Home::default();
    let near = Home::default();
    let server = Client::http(far.skill("s", "A skill.", "Do it.").command("skillway", &["serve", "s"]), Era::Modern);
    near.configure(&format!("[servers.far]\nurl = '{}'", server.url()));
    assert!(near.run(&["call", "far", "search_skills", "--query", "s"]).stdout.contains("A skill."));
}

#[test]
fn an_expired_session_is_opened_again_and_the_call_runs_once() {
    let (home, site) = with_site(Authentication::Open, "/mcp", "");
    let mut client = serve(&home, &[]);
    count(&mut client);
    site.state().session += 1;
    assert_eq!((count(&mut client), home.times("s", "initialize")), ("2".to_owned(), 2));
}

#[test]
fn a_new_session_is_listed_and_subscribed_to_again() {
    let home = Home::default();
    let site = Site::of(&home, "s", Authentication::Open, Script { lively: true, ..Script::default() });
    home.configure(&format!("[servers.s]\nurl = '{}'", site.url("/mcp")));
    let mut client = serve(&home, &["--surface", "direct"]);
    client.tool("count", json!({}));
    client.listen(&["note://first"]);
    eventually("the server has the subscription", || home.times("s", "subscribed") == 1);
    let listings = home.times("s", "tools/list");
    site.state().session += 1;
    client.tool("count", json!({}));
    assert_eq!(client.notification("notifications/resources/updated")["uri"], "note://first");
    assert_eq!(home.times("s", "subscribed"), 2);
    eventually("its tools are listed again", || home.times("s", "tools/list") > listings);
}

#[test]
fn a_stream_that_cannot_be_resumed_fails_its_call_without_waiting_for_the_deadline() {
    let (home, site) = with_site(Authentication::Open, "/mcp", "call_timeout = 30");
    assert_eq!(home.run(&["call", "s", "count"]).stdout, "1\n");
    site.state().dying = true;
    let died = home.run(&["call", "s", "count"]);
    assert!(died.code == 3, "{died}");
    assert!(died.stderr.contains("was not repeated"), "{died}");
    site.state().dying = false;
    assert_eq!(home.run(&["call", "s", "count"]).stdout, "3\n");
    assert_eq!(home.times("s", "initialize"), 1, "the session, with its other calls, goes on");
}

#[test]
fn a_wrong_header_or_address_is_explained() {
    for (guard, path, cause) in [
        (Authentication::Token("t"), "/mcp", "refuses the credentials"),
        (Authentication::Open, "/wrong", "check its `url`"),
    ] {
        let (home, _site) = with_site(guard, path, "headers.Authorization = 'Bearer other'");
        let failed = home.run(&["call", "s", "count"]);
        assert!(failed.code == 3, "{failed}");
        assert!(failed.stderr.contains(cause), "{failed}");
    }
}

/// Runs `skillway login`, and brings the answer back by `pasting` it or as a browser does. Returns its link.
pub fn log_in(home: &Home, pasting: bool) -> String {
    let mut command = home.command("skillway", &["login", "s", "--no-browser"]);
    let mut login = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(login.stderr.take().unwrap()).lines().map(Result::unwrap);
    let link = said.find(|line| line.contains("/authorize?")).unwrap();
    let callback = Site::agree(&link);
    if pasting {
        writeln!(login.stdin.as_ref().unwrap(), "{callback}").unwrap();
    } else {
        let (address, path) = callback.trim_start_matches("http://").split_once('/').unwrap();
        for (path, page) in [("callback?code=forged&state=other", "not the login"), (path, "Logged in.")] {
            let mut browser = std::net::TcpStream::connect(address).unwrap();
            let mut shown = String::new();
            browser
                .write_all(format!("GET /{path} HTTP/1.1\r\n\r\n").as_bytes())
                .and_then(|()| browser.read_to_string(&mut shown))
                .unwrap();
            assert!(shown.contains(page), "{shown}");
        }
    }
    assert!(login.wait().unwrap().success(), "{:?}", said.collect::<Vec<_>>());
    link
}

#[test]
fn a_login_asks_for_the_scopes_that_the_server_names_and_not_for_all_of_the_issuers() {
    for (demanded, more, asked) in
        [("", "", None), ("read", "", Some("read")), ("read", "oauth.scopes = ['own']", Some("own"))]
    {
        let (home, site) = with_site(Authentication::OAuth, "/mcp", more);
        site.state().demanded = demanded;
        let link = log_in(&home, true);
        assert_eq!(link.split(['?', '&']).find_map(|pair| pair.strip_prefix("scope=")), asked, "{link}");
    }
}

#[test]
fn a_refused_token_is_renewed_on_both_transports() {
    for path in ["/mcp", "/sse"] {
        let (home, site) = with_site(Authentication::OAuth, path, "");
        log_in(&home, true);
        let mut client = serve(&home, &[]);
        count(&mut client);
        site.state().expired = true;
        assert_eq!((count(&mut client), site.state().generation), ("2".to_owned(), 2), "{path}");
    }
}

#[test]
fn a_renewal_is_stored_though_its_call_has_given_up() {
    let (home, site) = with_site(Authentication::OAuth, "/mcp", "call_timeout = 2");
    log_in(&home, true);
    let mut client = serve(&home, &[]);
    count(&mut client);
    site.state().withholds_tokens = true;
    site.state().expired = true;
    assert_eq!(client.call("s", "count", json!({}))["isError"], true);
    eventually("the token is spent", || site.state().generation == 2);
    std::thread::scope(|scope| {
        let closing = scope.spawn(|| client.close());
        // Longer than a connection waits for its requests when it closes.
        std::thread::sleep(std::time::Duration::from_secs(4));
        site.state().withholds_tokens = false;
        closing.join().unwrap();
    });
    let after = home.run(&["call", "s", "count"]);
    assert_eq!((after.code, site.state().spent_refreshes), (0, 0), "{after}");
}

#[test]
fn a_login_by_browser_or_pasted_link_lasts_until_logout() {
    for (path, pasting) in [("/mcp", false), ("/sse", true)] {
        let (home, _site) = with_site(Authentication::OAuth, path, "");
        let refused = home.run(&["call", "s", "count"]);
        assert!(refused.code == 3, "{refused}");
        assert!(refused.stderr.contains("skillway login \"s\""), "{refused}");
        log_in(&home, pasting);
        assert_eq!(home.run(&["call", "s", "count"]).stdout, "1\n");
        #[cfg(unix)]
        for file in std::fs::read_dir(home.path("state/logins"))
            .unwrap()
            .flatten()
            .map(|file| file.metadata().unwrap())
            .filter(|file| file.len() > 0)
        {
            assert_eq!(std::os::unix::fs::PermissionsExt::mode(&file.permissions()) & 0o777, 0o600);
        }
        assert_eq!((home.run(&["logout", "s"]).code, home.run(&["call", "s", "count"]).code), (0, 3));
    }
}

#[test]
fn processes_that_refresh_together_never_spend_a_token_twice() {
    let (home, site) = with_site(Authentication::OAuth, "/mcp", "");
    log_in(&home, true);
    site.state().expired = true;
    let racers: Vec<_> = (0..6)
        .map(|_| home.command("skillway", &["refresh"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
        .collect();
    racers.into_iter().for_each(|mut racer| assert!(racer.wait().unwrap().success()));
    assert_eq!(site.state().generation, 2);
    let after = home.run(&["call", "s", "count"]);
    assert_eq!((&*after.stdout, site.state().spent_refreshes), ("1\n", 0), "{after}");
}

#[test]
fn a_secret_is_in_no_output_history_log_cache_or_command_line() {
    const CANARY: &str = "canary-9f27c1e4b8";
    let (home, site) =
        with_site(Authentication::Token(CANARY), "/mcp?key=${CANARY}", "headers.Authorization = 'Bearer ${CANARY}'");
    home.configure(&format!(
        "[servers.wrong]\nurl = '{}'\nheaders.Authorization = 'Bearer ${{CANARY}}'",
        site.url("/wrong?key=${CANARY}")
    ));
    home.server("local", Script::default(), "env.KEY = '${CANARY}'").write("fault", "");
    home.server("broken", Script { broken_by: Some(home.path("fault")), ..Script::default() }, "env.KEY = '${CANARY}'")
        .configure("[history]\ncontent = true");
    let run = |args: &[&str]| home.finish(home.command("skillway", args).env("CANARY", CANARY));
    assert!(run(&["call", "local", "env"]).stdout.contains(CANARY));
    assert_eq!(run(&["call", "s", "count"]).code, 0);

    let commands: [&[&str]; 6] = [
        &["call", "broken", "count"],
        &["call", "wrong", "count"],
        &["doctor"],
        &["status"],
        &["list", "--json"],
        &["log", "broken", "--stderr"],
    ];
    let mut seen: String = commands.iter().map(|args| run(args).to_string()).collect();
    let status = run(&["status", "--json"]).json();
    for pid in [&status["pid"], &status["servers"][0]["pid"]] {
        seen.extend(std::fs::read_to_string(format!("/proc/{pid}/cmdline")));
    }
    seen.extend(std::fs::read_to_string(format!("/proc/{}/environ", status["pid"])));
    run(&["stop"]);
    assert!(run(&["log", "local"]).stdout.contains(r#""KEY":"[secret]""#));
    let files = ["state", "cache"].into_iter().flat_map(|folder| crate::files_under(&home.path(folder)));
    seen.extend(files.map(|file| String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned()));
    assert!(seen.contains("[secret]"), "{seen}");
    assert!(!seen.contains(CANARY), "{seen}");
}

#[test]
fn an_error_without_an_id_ends_its_call_or_renews_the_session() {
    let home = Home::default();
    let site = Site::start(&home, "s", Authentication::Open);
    home.configure(&format!("servers.s.url = {:?}", site.url("/mcp")));
    site.state().is_terse = true;
    assert_eq!(home.run(&["call", "s", "count"]).stdout, "1\n");
    site.state().session += 1;
    assert_eq!(home.run(&["call", "s", "count"]).stdout, "2\n");
    let failed = home.run(&["call", "s", "noisy"]);
    assert!(failed.code == 1, "{failed}");
    assert!(failed.stderr.contains("db down"), "{failed}");
}

#[test]
fn a_login_belongs_to_its_entry_and_not_to_the_url() {
    let (home, site) = with_site(Authentication::OAuth, "/mcp", "");
    home.configure(&format!("[servers.other]\nurl = '{}'", site.url("/mcp")));
    log_in(&home, true);
    assert!(home.run(&["call", "other", "count"]).stderr.contains("skillway login \"other\""));
    assert_eq!(home.run(&["logout", "other", "--json"]).json()["logged_out"], false);
    assert_eq!(home.run(&["call", "s", "count"]).stdout, "1\n");
}
