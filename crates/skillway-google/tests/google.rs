//! The two skills against a mock on loopback. The interop suite holds its answers to Google's discovery documents.

#![expect(clippy::unwrap_used, reason = "a failed test may panic")]

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, LazyLock, Mutex};

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{KeyPair, RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use serde_json::{Value, json};
use skillway::{Hub, ToolCall};
use skillway_google::{Credentials, Google, SCOPES, TokenSource, reqwest};

const ACCOUNT: &str = "reader@project.iam.gserviceaccount.com";
const AS_READ: &str = "?includeTabsContent=true&suggestionsViewMode=PREVIEW_WITHOUT_SUGGESTIONS";
static KEY: LazyLock<RsaKeyPair> = LazyLock::new(|| RsaKeyPair::generate(KeySize::Rsa2048).unwrap());

#[derive(Default)]
struct Mock {
    url: String,
    /// The path of each request.
    seen: Mutex<Vec<String>>,
    /// The statuses with which the next requests for a file are refused.
    refusals: Mutex<VecDeque<u16>>,
}

impl Mock {
    fn is_granted(&self, body: &str) -> Option<bool> {
        let form: HashMap<_, _> = form_urlencoded::parse(body.as_bytes()).collect();
        if form.get("grant_type")? == "refresh_token" {
            return Some(
                [&form["client_id"], &form["client_secret"], &form["refresh_token"]] == ["id", "s&cret", "1//r"],
            );
        }
        let decode = |part: &str| BASE64_URL_SAFE_NO_PAD.decode(part).ok();
        let (signed, signature) = form.get("assertion")?.rsplit_once('.')?;
        UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, KEY.public_key())
            .verify(signed.as_bytes(), &decode(signature)?)
            .ok()?;
        let claims: Value = serde_json::from_slice(&decode(signed.split_once('.')?.1)?).ok()?;
        let expected = json!({"iss": ACCOUNT, "scope": SCOPES.join(" "), "aud": format!("{}/token", self.url), "iat": claims["iat"], "exp": claims["iat"].as_u64()? + 3600});
        Some(claims == expected && form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer")
    }

    fn times(&self, path: &str) -> usize {
        self.seen.lock().unwrap().iter().filter(|seen| seen.starts_with(path)).count()
    }

    fn service_account(&self, key: &RsaKeyPair) -> Credentials {
        let pem = format!(
            "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n",
            BASE64_STANDARD.encode(key.as_der().unwrap().as_ref())
        );
        let file = json!({"type": "service_account", "client_email": ACCOUNT, "private_key": pem, "token_uri": format!("{}/token", self.url)});
        Credentials::from_json(&file.to_string()).unwrap()
    }

    async fn hub(&self, tokens: impl TokenSource) -> Hub {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let google = Google::with_client(client, tokens).endpoint(&self.url).unwrap();
        let hub = Hub::new();
        hub.register(google.docs()).await.unwrap();
        hub.register(google.slides()).await.unwrap();
        hub
    }
}

async fn answer(
    State(mock): State<Arc<Mock>>,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> impl axum::response::IntoResponse {
    mock.seen.lock().unwrap().push(uri.to_string());
    mock.seen.lock().unwrap().extend(headers.get("x-goog-user-project").map(|project| format!("quota {project:?}")));
    let (status, body) = match &*uri.to_string().replace(AS_READ, "?read") {
        "/token" if mock.is_granted(&body) == Some(true) => (200, r#"{"access_token": "t", "expires_in": 3599}"#),
        "/token" => (400, r#"{"error": "invalid_grant"}"#),
        _ if headers["authorization"] != "Bearer t" => (401, ""),
        _ if let Some(status) = mock.refusals.lock().unwrap().pop_front() => {
            (status, r#"{"error": {"message": "No."}}"#)
        }
        "/v1/documents/doc1?read" => (200, include_str!("answers/document.json")),
        "/v1/presentations/deck1" => (200, include_str!("answers/presentation.json")),
        "/v1/documents/empty?read" | "/v1/presentations/empty" => (200, "{}"),
        _ => (404, ""),
    };
    (StatusCode::from_u16(status).unwrap(), [("retry-after", if status == 502 { "soon" } else { "0" })], body)
}

async fn start() -> (Arc<Mock>, Hub) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mock = Arc::new(Mock { url: format!("http://{}", listener.local_addr().unwrap()), ..Mock::default() });
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer).with_state(mock.clone())).into_future());
    let hub = mock.hub(mock.service_account(&KEY)).await;
    (mock, hub)
}

/// The structured result, or the text of the failure.
async fn call(hub: &Hub, tool: &str, id: &str, mut more: Value) -> Value {
    let (skill, key) = if tool.contains("document") { ("docs", "document_id") } else { ("slides", "presentation_id") };
    more[key] = id.into();
    let result = hub.call(skill, ToolCall::new(tool, more.as_object().unwrap().clone())).await.unwrap();
    assert_eq!(result.is_error == Some(true), result.structured_content.is_none());
    result.structured_content.unwrap_or_else(|| result.content[0].as_text().unwrap().text.as_str().into())
}

async fn get(hub: &Hub, tool: &str, id: &str) -> Value {
    call(hub, tool, id, json!({})).await
}

#[tokio::test]
async fn a_document_is_read_with_all_its_tabs() {
    let (mock, hub) = start().await;
    let metadata = json!({
        "title": "Harbour guide", "document_id": "doc1", "revision_id": "r7", "word_count": 9, "char_count": 61,
        "image_count": 3, "table_count": 1, "header_count": 1, "footer_count": 1,
    });
    assert_eq!(get(&hub, "get_document", "doc1").await, metadata);
    assert_eq!(get(&hub, "get_document_metadata", "doc1").await, metadata);
    let asking = "Ask office@example.com at the café.";
    assert_eq!(
        get(&hub, "get_document_paragraphs", "doc1").await["paragraphs"],
        json!(["Tides", asking, "Mooring", "None yet."])
    );
    assert_eq!(
        get(&hub, "get_document_text", "doc1").await["text"],
        format!("\n---\nTides\n{asking}\n\nHigh\tLow\t\n06:12\t\t\n\n---\nMooring\n\n---\nNone yet.\n")
    );

    let flags = json!({"include_images": true, "include_tables": true, "include_headers": true, "include_footers": true, "include_metadata": true});
    let image = |id, content, source, title, description| json!({"object_id": id, "content_uri": content, "source_uri": source, "title": title, "description": description});
    let expected = json!({
        "title": "Harbour guide",
        "sections": [
            {"type": "heading", "level": 1, "text": "Tides", "style_id": "TITLE", "tab": "Guide"},
            {"type": "paragraph", "level": 0, "text": asking, "style_id": "NORMAL_TEXT", "tab": "Guide"},
            {"type": "heading", "level": 3, "text": "Mooring", "style_id": "HEADING_3", "tab": "Fees"},
            {"type": "paragraph", "level": 0, "text": "None yet.", "style_id": "NORMAL_TEXT", "tab": "Notes"},
        ],
        "images": [
            image("i1", "https://example.com/i1", "https://example.com/map.png", "Map", "The quay"),
            image("p1", "https://example.com/p1", "", "", ""),
            image("i2", "", "", "", ""),
        ],
        "tables": [{"rows": 2, "columns": 2, "cells": [["High", "Low"], ["06:12", ""]]}],
        "headers": ["Draft"], "footers": [], "metadata": metadata,
    });
    assert_eq!(call(&hub, "get_document_content", "doc1", flags).await, expected);
    assert_eq!(get(&hub, "get_document_content", "empty").await, json!({"title": "", "sections": []}));
    assert_eq!(mock.times("/token"), 1);
    assert!(hub.activate("docs").await.unwrap().instructions().contains("get_document_paragraphs"));
}

#[tokio::test]
async fn a_presentation_is_read_with_its_groups_and_notes() {
    let (_, hub) = start().await;
    assert_eq!(
        get(&hub, "get_presentation", "deck1").await,
        json!({"title": "Spring tides", "slide_count": 2, "locale": "en", "revision_id": ""})
    );
    let listed = json!([{"object_id": "s1", "index": 0, "title": "Why they happen", "element_count": 5}, {"object_id": "s2", "index": 1, "title": "", "element_count": 0}]);
    assert_eq!(get(&hub, "list_slides", "deck1").await["slides"], listed);
    assert_eq!(get(&hub, "list_slides", "empty").await, json!({"slides": []}));

    let texts = json!(["Why they happen", "潮".repeat(51), "Sun | Moon", "In 1 line NOW"]);
    let images =
        json!([{"object_id": "h", "content_url": "https://example.com/h", "source_url": "", "alt_text": "Orbit"}]);
    let cut = "潮".repeat(50) + "...";
    let summary = [
        ("a", "placeholder:centered_title", "Why they happen"),
        ("b", "shape:text_box", &cut),
        ("c", "table", ""),
        ("d", "group", ""),
        ("i", "chart", "Heights"),
    ];
    let summary = summary.map(|(id, kind, description)| json!({"object_id": id, "element_type": kind, "description": description, "image_url": ""}));
    assert_eq!(
        call(&hub, "get_slide", "deck1", json!({"slide_index": 0, "slide_object_id": "s2"})).await,
        json!({"index": 0, "title": "Why they happen", "text_content": texts, "element_summary": summary, "images": images})
    );
    assert_eq!(
        call(&hub, "get_slide_notes", "deck1", json!({"slide_object_id": "s1"})).await,
        json!({"notes": "Pause here."})
    );
    assert_eq!(
        get(&hub, "get_slide", "'https://docs.google.com/presentation/d/deck1/edit#slide=id.s2'").await["index"],
        1
    );
    assert_eq!(
        call(&hub, "get_presentation_content", "deck1", json!({"include_notes": true})).await["slides"],
        json!([
            {"index": 0, "object_id": "s1", "title": "Why they happen", "text_content": texts, "images": images, "notes": "Pause here."},
            {"index": 1, "object_id": "s2", "title": "", "text_content": [], "images": [], "notes": ""},
        ])
    );
    for (selector, said) in [
        (json!({}), "Give slide_index"),
        (json!({"slide_index": 2}), "are 2 slides"),
        (json!({"slide_object_id": "x"}), "No slide"),
    ] {
        assert!(call(&hub, "get_slide", "deck1", selector).await.to_string().contains(said));
    }
}

#[tokio::test]
async fn any_usual_link_is_an_id_and_nothing_else_reaches_the_url() {
    let (mock, hub) = start().await;
    for link in [
        " doc1 ",
        "<https://docs.google.com/document/d/doc1/edit?tab=t.0#heading=h.1>",
        "docs.google.com/document/u/1/d/doc1",
        "HTTP://Docs.Google.com/a/example.com/Document/D/doc1/",
        "https://drive.google.com/file/d/doc1/view",
        "https://drive.google.com/open?id=doc1",
    ] {
        assert_eq!(get(&hub, "get_document", link).await["document_id"], "doc1", "{link}");
    }
    for (link, said) in [
        ("https://docs.google.com.example.com/document/d/doc1", "neither an ID"),
        ("", "neither an ID"),
        ("https://docs.google.com/spreadsheets/d/doc1", "`spreadsheets`"),
        ("https://docs.google.com/document/d/e/2PACX/pub", "published copy"),
    ] {
        assert!(get(&hub, "get_document", link).await.to_string().contains(said), "{link}");
    }
    let mut seeded = proptest::test_runner::TestRunner::deterministic();
    for _ in 0..200 {
        let given = r"(docs\.google\.com/(document/d/|open\?id=))?(a|/|\.\.|\?|#|%2f|:|é){0,5}"
            .new_tree(&mut seeded)
            .unwrap()
            .current();
        get(&hub, "get_document", &given).await;
    }
    let ids = mock.seen.lock().unwrap().split_off(1);
    let is_plain = |path: &String| {
        path.strip_prefix("/v1/documents/")
            .and_then(|rest| rest.strip_suffix(AS_READ))
            .is_some_and(|id| id.chars().all(|c| c.is_ascii_alphanumeric()))
    };
    assert!(ids.len() > 6, "{ids:?}");
    assert!(ids.iter().all(is_plain), "{ids:?}");
}

#[tokio::test]
async fn a_refusal_says_what_to_do_and_a_passing_failure_is_tried_again() {
    let (mock, hub) = start().await;
    let cases: [(&[u16], &str, usize); 5] = [
        (&[429, 502, 503], "Harbour guide", 4),
        (&[500; 5], "Try again later", 5),
        (&[403], "Share it with reader@project.iam.gserviceaccount.com", 1),
        (&[404], "Check the ID", 1),
        (&[401], "Harbour guide", 2),
    ];
    for (refusals, said, requests) in cases {
        mock.refusals.lock().unwrap().extend(refusals);
        let before = mock.times("/v1");
        let answer = get(&hub, "get_document", "doc1").await.to_string();
        assert!(answer.contains(said), "{refusals:?}: {answer}");
        assert!(mock.times("/v1") - before == requests, "{refusals:?}: {answer}");
    }
    assert_eq!(mock.times("/token"), 2);
}

#[tokio::test]
async fn tokens_come_from_a_users_file_or_the_caller_and_not_from_a_wrong_key() {
    let (mock, _) = start().await;
    let user = json!({"type": "authorized_user", "client_id": "id", "client_secret": "s&cret", "refresh_token": "1//r", "token_uri": format!("{}/token", mock.url)});
    for hub in [mock.hub(Credentials::from_json(&user.to_string()).unwrap()).await, mock.hub("t".to_owned()).await] {
        assert_eq!(get(&hub, "get_document", "doc1").await["title"], "Harbour guide");
    }
    let stranger = mock.hub(mock.service_account(&RsaKeyPair::generate(KeySize::Rsa2048).unwrap())).await;
    assert!(get(&stranger, "get_document", "doc1").await.to_string().contains("invalid_grant"));

    let unusable = [
        (json!({"type": "external_account"}), "must be service_account"),
        (json!({"type": "service_account", "private_key": "s&cret"}), "not an RSA key"),
        (
            json!({"client_id": "id", "client_secret": "s&cret", "refresh_token": "r", "token_uri": "http://example.com"}),
            "https://",
        ),
    ];
    for (file, said) in unusable {
        let error = Credentials::from_json(&file.to_string()).unwrap_err().to_string();
        assert!(error.contains(said), "{error}");
        assert!(!error.contains("s&cret"), "{error}");
    }
}

#[tokio::test]
async fn a_users_quota_project_is_named() {
    let (mock, _) = start().await;
    let file = json!({
        "type": "authorized_user", "client_id": "id", "client_secret": "s&cret", "refresh_token": "1//r",
        "quota_project_id": "harbour", "token_uri": format!("{}/token", mock.url),
    });
    get(&mock.hub(Credentials::from_json(&file.to_string()).unwrap()).await, "get_document", "doc1").await;
    assert_eq!(mock.times(r#"quota "harbour""#), 1);
}
