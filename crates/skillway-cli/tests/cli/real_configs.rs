//! Entries mean what they mean to the client that they were written for.

use serde_json::json;
use skillway_testkit::{Home, Script};

use crate::{ok, parsed, with_server};

#[test]
fn a_server_gets_an_env_files_values_as_written_and_the_desktops_variables() {
    let home = with_server(Script::default(), "env_file = 'settings.env'");
    home.write("settings.env", "\u{feff}GREETING=high tide\r\nPRICE=5$each\r\nexport FOLDER=C:\\new\r\n");
    let called = home.finish(home.command("skillway", &["call", "s", "env"]).env("WAYLAND_DISPLAY", "wayland-0"));
    for value in ["high tide", "5$each", r"C:\\new", "wayland-0"] {
        assert!(called.stdout.contains(value), "{value}: {called}");
    }
}

#[test]
fn a_whole_command_line_is_split_and_an_argument_keeps_the_entrys_own_variable() {
    let home = Home::default();
    let servers = json!({
        "line": {"command": "npx -y '@tides/my server'"},
        "spaced": {"command": "/opt/My Tools/server"},
        "bridge": {"command": "npx", "args": ["Authorization:${AUTH}", "${OTHER}"], "env": {"AUTH": "Bearer ${env:KEY}"}},
    });
    home.write(".cursor/mcp.json", json!({"mcpServers": servers}).to_string());
    ok(&home, "import");
    let imported = &parsed(&home, "config.toml")["servers"];
    assert_eq!(imported["line"]["args"], json!(["-y", "@tides/my server"]));
    assert_eq!(imported["spaced"]["command"], "/opt/My Tools/server");
    assert_eq!(imported["bridge"]["args"], json!(["Authorization:$${AUTH}", "${OTHER}"]));
}

#[test]
fn the_address_of_a_repositorys_page_is_added_as_that_repository() {
    let pages = [
        ("github.com/a/b", json!({"git": "https://github.com/a/b"})),
        (
            "github.com/a/b/tree/main/my%20skills?tab=readme",
            json!({"git": "https://github.com/a/b", "rev": "main", "subdir": "my skills"}),
        ),
        ("github.com/a/b/blob/v1/pdf/SKILL.md", json!({"git": "https://github.com/a/b", "rev": "v1", "subdir": "pdf"})),
        ("gitlab.com/a/b/c/-/tree/main", json!({"git": "https://gitlab.com/a/b/c", "rev": "main"})),
    ];
    for (page, entry) in pages {
        let home = Home::default();
        // Git finds no such protocol, so nothing leaves this machine.
        home.write(".gitconfig", "[url \"nowhere://\"]\ninsteadOf = https://");
        ok(&home, &format!("add team https://{page}"));
        assert_eq!(parsed(&home, "config.toml")["skills"]["team"], entry);
    }
}
