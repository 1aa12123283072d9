//! Getting the search model, with a hub that does not have it. `interop/test_search.py` has the real one.

use skillway_testkit::{Home, Output, Pages};

use crate::{ok, with_two_servers};

const VOCABULARY: &str = "/sentence-transformers/all-MiniLM-L6-v2/resolve/main/tokenizer.json";

fn with_hub(home: &Home, hub: &str, line: &str) -> Output {
    home.finish(home.command("skillway", &line.split(' ').collect::<Vec<_>>()).env("HF_ENDPOINT", hub))
}

#[test]
fn nothing_is_downloaded_unasked_and_search_is_said_to_be_by_keywords() {
    let home = with_two_servers();
    let hub = Pages::start();
    home.write(".cursor/mcp.json", r#"{"mcpServers": {}}"#);
    for line in ["model", "doctor", "setup --yes"] {
        let output = with_hub(&home, &hub.url(""), line);
        assert!(output.stdout.contains("by keywords alone; `skillway model download`"), "{line}: {output}");
    }
    assert_eq!(with_hub(&home, &hub.url(""), "search --json recipes").json()["by_meaning"], false);
    assert_eq!(hub.requests(), [""; 0]);
}

#[test]
fn what_is_not_the_pinned_model_is_never_kept() {
    let home = Home::default();
    let hub = Pages::start();
    let fails = |line: &str, code: i32, reason: &str| {
        let output = with_hub(&home, &hub.url("/").replace("://", "://me:hunter2@"), line);
        assert!(output.code == code, "{output}");
        assert!(output.stderr.contains(reason), "{output}");
        assert!(!output.stderr.contains("hunter2"), "{output}");
        assert!(!home.path("cache/models").exists());
    };
    fails("model download", 3, "404");
    hub.put(VOCABULARY, "{}");
    fails("model download", 4, "tokenizer.json has the SHA-256 44136fa3");
    hub.put(VOCABULARY, vec![b' '; 500_000]);
    fails("model download", 3, "longer than its 466247 bytes");
    fails("model download --from copy", 2, "has no tokenizer.json");
    home.write("copy/tokenizer.json", "{}");
    fails("model download --from copy", 4, "so it is not used");
}

#[test]
fn a_damaged_model_is_named_costs_no_search_and_can_be_removed() {
    let home = with_two_servers();
    home.write("cache/models/all-MiniLM-L6-v2/model.safetensors", "half");
    let status = home.run(&["model"]);
    assert!(status.code == 1, "{status}");
    assert!(status.stderr.contains("is damaged (tokenizer.json is missing)"), "{status}");
    assert!(ok(&home, "search recipes").stdout.starts_with("recipes\n"));
    assert_eq!(ok(&home, "model remove --json").json()["downloaded"], false);
}
