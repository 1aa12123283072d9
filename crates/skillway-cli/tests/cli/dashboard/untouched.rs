//! An action changes only what was asked for, and asks before it costs something else.

use serde_json::json;
use skillway_testkit::{Home, Script, program};

use super::{Ui, address};
use crate::{ok, parsed, token, with_server, with_two_servers};

fn save(ui: &Ui) -> String {
    address(&ui.get("/server?name=s&tab=settings"), "/server/save")
}

fn entry(home: &Home) -> serde_json::Value {
    parsed(home, "config.toml")["servers"]["s"].take()
}

#[test]
fn a_command_line_replaces_the_arguments_and_a_program_alone_keeps_them() {
    let home = Home::default();
    home.write("old.js", "").configure("[servers.s]\ncommand = 'node'\nargs = ['old.js']");
    let ui = Ui::start(&home, &[]);
    ui.act(&save(&ui), &[("command", "bun"), ("args", "old.js")]);
    assert_eq!(entry(&home), json!({"command": "bun", "args": ["old.js"]}));
    ui.act(&save(&ui), &[("command", "npx -y 'a b'"), ("args", "old.js")]);
    assert_eq!(entry(&home), json!({"command": "npx", "args": ["-y", "a b"]}));
}

#[test]
fn pasted_variables_are_an_env_file_and_a_change_of_kind_asks_before_it_drops_them() {
    let home = Home::default();
    home.configure("[servers.s]\ncommand = 'x'\nenv.PORT = 80\npass_env = ['A']");
    let ui = Ui::start(&home, &[]);
    ui.act(&save(&ui), &[("command", "x"), ("env", "PORT=80\r\nA=\"x\"\r\nexport B=1\r\nC = x")]);
    assert_eq!(entry(&home)["env"], json!({"PORT": 80, "A": "x", "B": "1", "C": "x"}));

    let as_address = [("kind", "url"), ("url", "http://127.0.0.1:1/mcp")];
    assert!(ui.question(&save(&ui), &as_address).ends_with("• `command`\n• `env`\n• `pass_env`"));
    assert_eq!(entry(&home)["command"], "x");
    ui.agree(&save(&ui), &as_address);
    assert_eq!(entry(&home), json!({"url": "http://127.0.0.1:1/mcp"}));
}

#[test]
fn a_plan_that_is_out_of_date_gives_a_new_plan_and_so_does_an_undo() {
    let home = with_server(Script::default(), "");
    let server = json!({"command": program("scripted-server"), "args": [home.path("s.json")]});
    let theirs = |servers| _ = home.write(".cursor/mcp.json", json!({"mcpServers": servers}).to_string());
    theirs(json!({"a": server}));
    let ui = Ui::start(&home, &[]);
    let first = address(&ui.part("/setup/plan", &[]), "/setup/run");
    assert!(ui.part(&first, &[("keep", "a")]).contains("There is nothing to change"));

    let second = address(&ui.part("/setup/plan", &[]), "/setup/run");
    theirs(json!({"a": server, "b": server}));
    let third = ui.part(&second, &[]);
    assert!(third.contains("This is the new plan"), "{third}");
    assert!(!home.read(".cursor/mcp.json").contains("wrap"));
    ui.act(&address(&third, "/setup/run"), &[]);
    assert_eq!(ui.get("/agents/reach").matches(">Wrapped<").count(), 2);

    let undo = address(&ui.part("/setup/undo", &[]), "/setup/undo?seen");
    home.write(".cursor/mcp.json", home.read(".cursor/mcp.json").replacen('{', "{\"mine\": 1,", 1));
    assert!(ui.part(&undo, &[]).contains("nothing was undone"));
    assert!(home.read(".cursor/mcp.json").contains("wrap"));
}

#[test]
fn what_depends_on_an_entry_is_named_before_it_goes() {
    let home = with_two_servers();
    home.configure("[workspaces.w]\ninclude = ['notes', 'recipes']");
    home.write("mine/recipes/workflows/look.js", "/* ---\ndescription: Looks.\nservers: [notes]\n--- */\nreturn 1");
    ok(&home, "install notes --workspace w --agent codex");
    token(&home, "ada --workspace w");
    let before = home.read("config.toml");
    let ui = Ui::start(&home, &[]);
    let install = "The installed skill";
    for (path, dependents) in [
        ("/server/remove?name=notes", &["The workspace `w`", "The skill `recipes` uses", install][..]),
        ("/server/enable?name=notes", &["The workspace `w`", install]),
        ("/workspace/remove?name=w", &["The token `ada`", install]),
        ("/skills/remove?name=mine", &["has `recipes` as a member"]),
    ] {
        let question = ui.question(path, &[]);
        dependents.iter().for_each(|dependent| assert!(question.contains(dependent), "{question}"));
    }
    assert_eq!(home.read("config.toml"), before);
    assert!(ok(&home, "remove notes --dry-run").stderr.contains("The workspace `w`"));
    assert!(ok(&home, "workspace remove w --dry-run").stderr.contains("The token `ada`"));
    ui.act("/server/enable?name=tides", &[]);
}

#[test]
fn a_folder_is_listed_and_removed_without_the_server_of_its_name() {
    let home = with_server(Script::default(), "");
    home.skill("mine/recipes", "Finds recipes.", "Cook.").configure("[skills.s]\npath = 'mine'");
    let ui = Ui::start(&home, &[]);
    assert!(ui.get("/skills/folders").contains("1 skill<"));
    ui.agree("/skills/remove?name=s", &[]);
    assert!(!ui.get("/skills").contains("recipes"));
    assert!(entry(&home).is_object());
    assert!(home.path("mine/recipes/SKILL.md").exists());
}

#[test]
fn a_known_agent_is_replaced_only_after_a_yes_and_a_path_is_read_as_a_shell_would() {
    let home = with_two_servers();
    home.skill("my skills/tea", "Brews.", "Boil.");
    let ui = Ui::start(&home, &[]);
    let codex = [("name", "Codex"), ("path", "$HOME/x")];
    assert!(ui.question("/agents/add", &codex).contains("in place of ~"));
    ui.agree("/agents/add", &codex);
    assert_eq!(parsed(&home, "config.toml")["agents"]["codex"]["path"], "${HOME}/x");

    for folder in ["$HOME/out", "\"~/out\"", "'out'"] {
        ui.act("/generate/export?skill=recipes", &[("folder", folder)]);
        std::fs::remove_dir_all(home.path("out/recipes")).unwrap();
    }
    assert!(
        ui.post("/generate/export?skill=recipes", &[("folder", "$UNSET/x")]).to_string().contains("UNSET is not set")
    );
    ui.act("/skills/add", &[("name", "more"), ("path", &format!("\"{}\"", home.path("my skills").display()))]);
    assert!(ui.get("/skills").contains("Brews."));
}

#[test]
fn a_sandbox_a_lock_and_a_secret_are_set_on_the_servers_page() {
    let home = with_server(Script::default(), "env = { API_KEY = 'hunter22', B = '${NOBODY_SETS_THIS}' }");
    let ui = Ui::start(&home, &[]);
    let page = || ui.get("/server?name=s&tab=guards");
    ["Not confined", "Written out", "Not set here"].iter().for_each(|text| assert!(page().contains(text), "{text}"));
    ui.act(&address(&page(), "/server/sandbox"), &[("sandbox", "on"), ("preset", "on"), ("network", "on")]);
    assert_eq!(entry(&home)["sandbox"], true);
    ui.act(&address(&page(), "/server/sandbox"), &[("sandbox", "on"), ("write", "$HOME/notes")]);
    assert_eq!(entry(&home)["sandbox"], json!({"write": ["${HOME}/notes"], "network": false}));
    assert!(page().contains("notes, a private folder"));

    ui.act("/server/lock?name=s", &[("on", "on")]);
    ui.act("/server/secret?name=s", &[("variable", "TOKEN"), ("command", "pass show 'a b'")]);
    assert_eq!(entry(&home)["lock_tools"], true);
    assert_eq!(entry(&home)["secrets"], json!(["TOKEN"]));
    assert_eq!(parsed(&home, "config.toml")["secrets"]["TOKEN"]["command"], json!(["pass", "show", "a b"]));
    assert!(page().contains("From a command"));
}
