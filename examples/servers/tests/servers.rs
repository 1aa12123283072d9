//! The example servers, on their own and behind Skillway.

use serde_json::json;
use skillway_testkit::{Client, Era, Home, program, text};

#[test]
fn the_math_server_computes_and_refuses_what_it_cannot() {
    let home = Home::default();
    for era in Era::BOTH {
        let mut math = Client::stdio(home.command("math-server", &[]), era);
        for (tool, arguments, answer) in [
            ("add", json!({"a": 2, "b": 0.5}), "2.5"),
            ("multiply", json!({"a": -3, "b": 4}), "-12"),
            ("multiply", json!({"a": 1e308, "b": 10}), "The result is too large to hold."),
            ("fibonacci", json!({"n": 0}), "0"),
            ("fibonacci", json!({"n": 10}), "55"),
            ("fibonacci", json!({"n": 186}), "332825110087067562321196029789634457848"),
            ("fibonacci", json!({"n": 187}), "n is 187, and the limit is 186."),
            ("is_prime", json!({"number": 1}), "1 is not prime."),
            ("is_prime", json!({"number": 2}), "2 is prime."),
            ("is_prime", json!({"number": 49}), "49 is not prime: it is 7 × 7."),
            ("is_prime", json!({"number": 2_147_483_647}), "2147483647 is prime."),
        ] {
            assert_eq!(text(&math.tool(tool, arguments)), answer);
        }
    }
}

#[test]
fn the_file_server_reads_its_folder_and_nothing_else() {
    let home = Home::default();
    home.write("shown/a.txt", "1\n2\n3\n").write("shown/sub/b.txt", "").write("secret.txt", "private");
    #[cfg(unix)]
    home.link("shown/sub/out.txt", "../../secret.txt");
    let mut files = Client::stdio(home.command("files-server", &["shown"]), Era::Modern);
    assert_eq!(text(&files.tool("list_directory", json!({}))), "a.txt\nsub/");
    assert_eq!(text(&files.tool("read_file", json!({"path": "a.txt", "max_lines": 2}))), "1\n2\n[2 of 3 lines]");
    assert!(
        text(&files.tool("file_info", json!({"path": "a.txt"})))
            .starts_with(r#"{"path":"a.txt","kind":"file","bytes":6,"#)
    );
    for path in [json!("../secret.txt"), json!(home.path("secret.txt")), json!("sub/out.txt"), json!("..")] {
        for tool in ["read_file", "file_info", "list_directory"] {
            assert_eq!(files.tool(tool, json!({"path": path}))["isError"], true, "{tool} {path}");
        }
    }
}

#[test]
fn the_example_skills_are_sound_and_guide_their_servers() {
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
    let home = Home::default();
    assert_eq!(home.run(&["check", "--strict", &format!("{examples}/skills")]).code, 0);
    let listed = home.run(&["list", "--json", "--config", &format!("{examples}/skillway.toml")]).json();
    let servers: Vec<_> = listed["skills"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|skill| json!([skill["name"], skill["server"]]))
        .collect();
    assert_eq!(
        json!([servers, listed["problems"]]),
        json!([[["example-servers", null], ["mcp-files", "files"], ["mcp-math", "math"]], []])
    );

    // The example config starts the servers through Cargo, which the interop suite covers.
    home.configure(&format!(
        "[skills.examples]\npath = {:?}\n[servers.math]\ncommand = {:?}",
        format!("{examples}/skills"),
        program("math-server")
    ));
    let mut client = Client::stdio(home.command("skillway", &["serve"]), Era::Modern);
    let activation = text(&client.tool("activate_skill", json!({"name": "math"})));
    assert!(activation.starts_with("# Math") && activation.contains("`fibonacci(n: integer)`"), "{activation}");
    assert_eq!(text(&client.call("mcp-math", "fibonacci", json!({"n": 10}))), "55");
}
