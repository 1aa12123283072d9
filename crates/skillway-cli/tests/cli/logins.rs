//! Logins to issuers that behave as hosted services do.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use serde_json::{Value, json};
use skillway_testkit::{Home, Mock, Page, Received, fetch};

use crate::odd_servers::{home_of, plain_server};
use crate::{ok, run_in};

/// A server that is its own issuer, and asks for a token only at a call. `differently` may answer in its place.
fn service(mut differently: impl FnMut(&Received) -> Option<Page> + Send + 'static) -> Mock {
    Mock::start(move |request| {
        let origin = &request.origin;
        differently(request).unwrap_or_else(|| match &*request.route {
            "GET /.well-known/oauth-protected-resource/mcp" => Page::new(200, json!({"resource": format!("{origin}/mcp"), "authorization_servers": [origin], "scopes_supported": ["read", "admin"]})),
            "GET /.well-known/oauth-authorization-server" => Page::new(200, metadata(origin)),
            "POST /register" => Page::new(201, json!({"client_id": "registered", "redirect_uris": []})),
            "POST /token" => Page::new(200, tokens("first")),
            _ if request.json["method"] == "tools/call" && request.header("authorization").is_empty() => challenge(),
            _ => plain_server(request),
        })
    })
}

fn metadata(origin: &str) -> Value {
    json!({
        "issuer": origin, "authorization_endpoint": format!("{origin}/authorize"), "token_endpoint": format!("{origin}/token"),
        "registration_endpoint": format!("{origin}/register"), "response_types_supported": ["code"],
        "code_challenge_methods_supported": ["S256"], "scopes_supported": ["read", "admin", "offline_access"],
    })
}

fn tokens(name: &str) -> Value {
    json!({"access_token": format!("{name}-access"), "refresh_token": format!("{name}-refresh"), "token_type": "Bearer"})
}

fn challenge() -> Page {
    Page::new(401, "").with("WWW-Authenticate: Bearer")
}

fn parameter(link: &str, name: &str) -> String {
    let mut pairs = form_urlencoded::parse(link.split_once('?').unwrap().1.as_bytes());
    pairs.find(|(key, _)| key == name).unwrap().1.into_owned()
}

/// Runs `login`, and sends the browser back with `query`. Returns the link, and the error if there is one.
fn log_in(home: &Home, query: &str) -> (String, Option<String>) {
    let mut command = home.command("skillway", &["login", "s", "--no-browser"]);
    let mut login = command.stdin(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut output = BufReader::new(login.stderr.take().unwrap());
    let mut said = String::new();
    while !said.contains("/authorize?") && output.read_line(&mut said).unwrap() > 0 {}
    let link = said.split_whitespace().find(|word| word.contains("/authorize?")).unwrap_or_default().to_owned();
    if !link.is_empty() {
        let back = parameter(&link, "redirect_uri").replace("localhost", "127.0.0.1");
        fetch("GET", &format!("{back}?state={}&{query}", parameter(&link, "state")), &[], "");
    }
    output.read_to_string(&mut said).unwrap();
    (link, (!login.wait().unwrap().success()).then_some(said))
}

#[test]
fn a_server_that_challenges_only_at_a_call_says_to_log_in_and_configured_scopes_are_a_ceiling() {
    let needs_more =
        Page::new(403, "").with(r#"WWW-Authenticate: Bearer error="insufficient_scope", scope="read admin""#);
    let mock =
        service(move |request| request.json["params"]["arguments"]["all"].is_boolean().then(|| needs_more.clone()));
    let home = home_of(&mock, "oauth.scopes = ['read']");
    assert!(run_in(&home, "", "call s hello").stderr.contains("The user can run: skillway login"));
    let (link, error) = log_in(&home, "code=yes");
    assert_eq!(error, None);
    assert_eq!(parameter(&link, "scope"), "read");
    assert_eq!(ok(&home, "call s hello").stdout, "hello\n");
    let refused = run_in(&home, "", r#"call s hello {"all":true}"#);
    assert!(refused.stderr.contains("(admin); add that to `oauth.scopes`"), "{refused}");
}

#[test]
fn a_refresh_may_be_answered_with_201_and_an_unknown_client_needs_a_new_login() {
    let mut calls = 0;
    let mock = service(move |request| {
        calls += u32::from(request.json["method"] == "tools/call");
        match request.header("authorization") {
            "Bearer first-access" if calls > 0 => Some(challenge()),
            "Bearer second-access" if calls > 2 => Some(challenge()),
            _ if request.body.contains("refresh_token=first-refresh") => Some(Page::new(201, tokens("second"))),
            _ if request.body.contains("refresh_token=second-refresh") => {
                Some(Page::new(401, json!({"error": "invalid_client"})))
            }
            _ => None,
        }
    });
    let home = home_of(&mock, "");
    assert_eq!(log_in(&home, "code=yes").1, None);
    assert_eq!(ok(&home, "call s hello").stdout, "hello\n");
    let refused = run_in(&home, "", "call s hello");
    assert!(refused.stderr.contains("The user can run: skillway login"), "{refused}");
    assert!(mock.received().iter().any(|request| request.body.contains("refresh_token=second-refresh")));
}

#[test]
fn without_registration_the_advice_is_a_client_id_whose_callback_is_sent_as_written() {
    let mock = service(|request| (request.route == "POST /register").then(|| Page::new(403, "Forbidden")));
    let error = log_in(&home_of(&mock, ""), "").1.unwrap();
    assert!(error.contains("oauth.client_id"), "{error}");
    assert!(!error.contains("private_network"), "{error}");
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let callback = format!("http://localhost:{port}/oauth/done");
    let (link, error) =
        log_in(&home_of(&mock, &format!("oauth = {{ client_id = 'mine', redirect_uri = '{callback}' }}")), "code=yes");
    assert_eq!(error, None);
    assert_eq!(parameter(&link, "redirect_uri"), callback);
}

#[test]
fn an_issuer_under_another_name_is_taken_only_once_the_config_names_it() {
    let mock = service(|request| {
        let mut renamed = metadata(&request.origin);
        renamed["issuer"] = "https://other.example".into();
        (request.route == "GET /.well-known/oauth-authorization-server").then(|| Page::new(200, renamed))
    });
    let error = log_in(&home_of(&mock, ""), "").1.unwrap();
    assert!(error.contains(r#"oauth.issuer = "https://other.example""#), "{error}");
    assert!(log_in(&home_of(&mock, "oauth.issuer = 'https://third.example'"), "").1.is_some());
    let home = home_of(&mock, "oauth.issuer = 'https://other.example'");
    assert_eq!(log_in(&home, "code=yes&iss=https%3A%2F%2Fother.example").1, None);
    assert_eq!(ok(&home, "call s hello").stdout, "hello\n");
}

#[test]
fn a_denial_is_reported_in_the_services_words() {
    let error =
        log_in(&home_of(&service(|_| None), ""), "error=access_denied&error_description=Ask+an+admin").1.unwrap();
    assert!(error.contains("access_denied: Ask an admin"), "{error}");
}
