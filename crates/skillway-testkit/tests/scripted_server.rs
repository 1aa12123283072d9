//! The instruments that other tests rely on. Having a test also makes Cargo build the server.

use serde_json::json;
use skillway_testkit::{Client, Era, Home, Script, text};

#[test]
fn a_home_sees_a_scripted_server_start_work_and_end() {
    let home = Home::default();
    home.rewrite_script("s", Script::default());
    assert!(!home.is_running("s"));
    let mut client = Client::stdio(home.command("scripted-server", &["s.json"]), Era::Legacy("2024-11-05"));
    assert_eq!(text(&client.tool("count", json!({}))), "1");
    assert_eq!((home.is_running("s"), home.times("s", "start"), home.times("s", "tools/call count")), (true, 1, 1));
    assert!(client.close().success());
    assert!(!home.is_running("s"));
}
