//! `skillway setup`, where it moves servers out of an agent's file: behind the gateway, or into skills.

use serde_json::{Value, json};
use skillway_testkit::{Authentication, Client, Home, Script, Site, program, text};

use crate::setup::{as_agent, big_entry, entry, write_servers};
use crate::{each, ok, ok_in, parsed, run_in, tool};

const GEMINI: &str = ".gemini/settings.json";

fn served(client: &mut Client) -> Vec<String> {
    client.all("prompts/list", "prompts").iter().map(|prompt| prompt["name"].as_str().unwrap().to_owned()).collect()
}

/// The gateway that the agent of `file` starts when it works in `folder`.
fn gateway_of(home: &Home, file: &str, folder: &str) -> Client {
    home.write(format!("./{folder}/.keep"), "");
    as_agent(home, folder, &parsed(home, file)["mcpServers"]["skillway"], &[])
}

fn runs(agent: &mut Client, server: &str, tool: &str) -> bool {
    agent.call(server, tool, json!({}))["isError"] != true
}

/// The way of each server in a plan's only agent.
fn ways(home: &Home, line: &str) -> Vec<String> {
    let plan = ok(home, line).json();
    each(&plan["agents"][0]["servers"], "via").into_iter().map(str::to_owned).collect()
}

#[test]
fn the_gateway_is_chosen_only_where_it_pays_and_treats_calls_as_before() {
    let home = Home::default();
    let mut servers = json!({"small": entry(&home, "small")});
    write_servers(&home, GEMINI, servers.clone());
    assert_eq!(ways(&home, "setup --dry-run --json"), ["wrap"]);

    for name in ["big", "hooked", "allowed", "novel"] {
        servers[name] = big_entry(&home, name);
    }
    servers["novel"]["someNewSetting"] = true.into();
    let site = Site::start(&home, "remote", Authentication::Open);
    servers["remote"] = json!({"httpUrl": site.url("/mcp")});
    let hooks = json!({"BeforeTool": [{"matcher": "mcp_hooked_count"}]});
    home.write(GEMINI, json!({"mcpServers": servers, "hooks": hooks}).to_string());
    home.write(".gemini/policies/a.toml", "[[rule]]\nmcpName = 'allowed'\ntoolName = 'env'\ndecision = 'allow'");
    assert_eq!(ways(&home, "setup --dry-run --json"), ["mcp", "mcp", "wrap", "wrap", "wrap", "null"]);
}

#[test]
fn a_server_whose_guard_would_be_lost_stays_and_the_plan_says_why() {
    let home = Home::default();
    let servers =
        json!({"hooked": entry(&home, "hooked"), "helper": entry(&home, "helper"), "plain": entry(&home, "plain")});
    write_servers(&home, ".claude.json", servers.clone());
    home.write(".claude/settings.json", json!({"hooks": {"PreToolUse": [{"matcher": "mcp__hooked__.*"}]}}).to_string());
    home.write(
        ".claude/agents/a.md",
        "---\nname: a\ndisallowedTools: Bash, mcp__helper__grow\n---\nmcp__plain__echo\n",
    );
    let plan = ok(&home, "setup --yes --via mcp").stdout;
    assert!(plan.contains("a hook would not see the tool's own name"), "{plan}");
    assert!(plan.contains("`mcp__helper__grow` in ~/.claude/agents/a.md"), "{plan}");
    assert!(plan.contains("costs more than it saves"), "{plan}");
    let after = parsed(&home, ".claude.json")["mcpServers"].take();
    assert_eq!(after.as_object().unwrap().keys().collect::<Vec<_>>(), ["hooked", "helper", "skillway"]);
    assert_eq!(after["hooked"], servers["hooked"]);
}

#[test]
fn one_agents_filter_never_binds_another() {
    let home = Home::default();
    let mut notes = entry(&home, "notes");
    write_servers(&home, ".claude.json", json!({"notes": notes}));
    home.write(".claude/settings.json", r#"{"permissions": {"deny": ["mcp__notes__count"]}}"#);
    notes["excludeTools"] = json!(["env"]);
    write_servers(&home, GEMINI, json!({"notes": notes}));
    ok(&home, "setup --yes --via mcp");
    let tried = |file| ["count", "env"].map(|tool| runs(&mut gateway_of(&home, file, ""), "notes", tool));
    assert_eq!(tried(".claude.json"), [false, true]);
    assert_eq!(tried(GEMINI), [true, false]);

    let mut homeless = home.command("skillway", &["call", "notes", "count"]);
    let refused = home.finish(homeless.env_remove("HOME").env_remove("USERPROFILE"));
    assert!(refused.stderr.contains("the agents' rules cannot be read: there is no home folder"), "{refused}");
}

#[test]
fn the_rules_of_a_project_that_setup_never_saw_hold_there_and_only_there() {
    let home = Home::default();
    write_servers(&home, ".claude.json", json!({"notes": entry(&home, "notes"), "tides": entry(&home, "tides")}));
    ok(&home, "setup --yes --via mcp");
    let rules = json!({"permissions": {"deny": ["mcp__notes__count"]}, "hooks": {"PreToolUse": [{"matcher": "mcp__notes__env"}]}});
    home.write("app/.claude/settings.json", rules.to_string());
    let mut config = parsed(&home, ".claude.json");
    config["projects"] = json!({home.path("app").to_str().unwrap(): {"disabledMcpServers": ["tides"]}});
    home.write(".claude.json", config.to_string());

    let mut in_project = gateway_of(&home, ".claude.json", "app");
    assert_eq!(served(&mut in_project), ["notes"]);
    assert!(!runs(&mut in_project, "notes", "count"));
    let call = json!({"name": "call_tool", "arguments": {"skill": "notes", "tool": "env"}});
    let (questions, _) = in_project.converse(call, &json!({"action": "decline"}));
    assert_eq!(questions.len(), 1);
    assert_eq!(home.times("notes", "tools/call env"), 0);
    assert_eq!(run_in(&home, "app", "call notes count").code, 4);

    let mut elsewhere = gateway_of(&home, ".claude.json", "other");
    assert_eq!(served(&mut elsewhere), ["notes", "tides"]);
    assert!(runs(&mut elsewhere, "notes", "count"));

    assert!(run_in(&home, "app", "doctor").stdout.contains("PreToolUse hook mcp__notes__env"));
    ok_in(&home, "app", "setup --yes");
    assert_eq!(parsed(&home, ".claude.json")["mcpServers"]["notes"]["args"][0], "wrap");
}

#[test]
fn a_variable_that_is_meant_for_one_server_reaches_no_other() {
    let home = Home::default();
    let mut hub = big_entry(&home, "hub");
    hub["env"] = json!({"HUB_TOKEN": "$HUB_TOKEN"});
    write_servers(&home, GEMINI, json!({"hub": hub, "other": entry(&home, "other")}));
    assert_eq!(home.finish(home.command("skillway", &["setup", "--yes"]).env("HUB_TOKEN", "hunter2")).code, 0);

    let expanded = parsed(&home, GEMINI)["mcpServers"]["skillway"].to_string();
    let expanded = expanded.replace("${HUB_TOKEN}", "hunter2").replace("$HUB_TOKEN", "hunter2");
    let mut agent = as_agent(&home, "", &serde_json::from_str(&expanded).unwrap(), &[("EDITOR", "vi")]);
    let mut seen_by = |server| serde_json::from_str::<Value>(&text(&agent.call(server, "env", json!({})))).unwrap();
    assert_eq!(seen_by("hub")["env"]["HUB_TOKEN"], "hunter2");
    let other = seen_by("other");
    assert_eq!(other["env"]["EDITOR"], "vi");
    assert!(!other.to_string().contains("hunter2"), "{other}");
}

#[test]
fn an_agent_that_calls_tools_from_code_gets_their_real_names_and_whole_results() {
    let home = Home::default();
    let notes = entry(&home, "notes");
    home.write(
        ".codex/config.toml",
        format!("[mcp_servers.notes]\ncommand = {}\nargs = {}", notes["command"], notes["args"]),
    );
    ok(&home, "setup --yes --via mcp");
    let servers = parsed(&home, ".codex/config.toml")["mcp_servers"].take();
    // A project's settings for `notes` need an entry to be merged over.
    assert_eq!(servers["notes"]["enabled"], false);
    let mut agent = as_agent(&home, "", &servers["skillway"], &[]);
    assert!(each(&agent.all("tools/list", "tools").into(), "name").contains(&"notes__reply"));
    let result =
        json!({"content": [{"type": "text", "text": "x".repeat(200_000)}], "structuredContent": {"rows": [1]}});
    assert!(agent.tool("notes__reply", json!({"result": result})) == result);
}

#[test]
fn a_tool_for_apps_alone_is_hidden_and_one_that_needs_the_user_is_confirmed() {
    let mut tools = ["widget", "pay", "find"].map(|name| tool(name, false));
    tools[0]["_meta"] = json!({"ui": {"visibility": ["app"]}});
    tools[1]["_meta"] = json!({"anthropic/requiresUserInteraction": true});
    let home = crate::with_server(Script { tools: Some(tools.to_vec()), ..Script::default() }, "");
    let mut agent = crate::serve(&home, &[]);
    assert_eq!(["widget", "pay", "find"].map(|tool| runs(&mut agent, "s", tool)), [false, false, true]);
    assert!(!text(&agent.tool("search_skills", json!({"query": "widget"}))).contains("Does widget"));
    ok(&home, "export s --to out");
    assert!(!home.read("out/s/SKILL.md").contains("widget"));
    assert_eq!(run_in(&home, "", "call s pay").code, 4);
    assert_eq!(home.times("s", "tools/call widget") + home.times("s", "tools/call pay"), 0);
}

#[test]
fn progress_keeps_a_call_alive() {
    let script = Script { tools: Some(vec![json!({"name": "slow", "inputSchema": {}})]), ..Script::default() };
    let home = crate::with_server(script, "call_timeout = '2s'");
    assert_eq!(text(&crate::serve(&home, &[]).call("s", "slow", json!({"steps": 30, "pause": 100}))), "done");
}

#[test]
fn a_tool_that_any_agent_denies_stays_denied() {
    for (file, top, rule_file, rules) in [
        (
            ".claude.json",
            "mcpServers",
            ".claude/settings.json",
            r#"{"permissions": {"deny": ["mcp__my_notes__drop_all"]}}"#,
        ),
        (".claude.json", "mcpServers", "app/.claude/settings.json", r#"{"permissions": {"deny": ["mcp__*__drop*"]}}"#),
        (
            ".gemini/settings.json",
            "mcpServers",
            ".gemini/policies/a.toml",
            "[[rule]]\nmcpName = 'my.notes'\ntoolName = 'drop.all'\ndecision = 'deny'",
        ),
        (
            ".codeium/windsurf/mcp_config.json",
            "mcpServers",
            "app/.devin/config.json",
            r#"{"permissions": {"deny": ["mcp__my.notes__drop*"]}}"#,
        ),
        (".config/opencode/opencode.json", "mcp", "app/opencode.json", r#"{"tools": {"my_notes_drop_all": false}}"#),
    ] {
        let home = Home::default();
        let notes = entry(&home, "notes");
        home.rewrite_script(
            "notes",
            Script { tools: Some(vec![tool("drop.all", false), tool("find", true)]), ..Script::default() },
        );
        home.write(file, json!({top: {"my.notes": notes}}).to_string()).write(rule_file, rules).write("app/.keep", "");
        ok_in(&home, "app", "setup --yes --via mcp");
        let codes = ["find", "drop.all"].map(|tool| run_in(&home, "app", &format!("call my-notes {tool}")).code);
        assert_eq!(codes, [0, 4], "{rules}");
    }
}

#[test]
fn variables_still_reach_a_server_and_each_agent_keeps_its_own() {
    let home = Home::default();
    let notes = entry(&home, "notes");
    home.write(
        ".codex/config.toml",
        format!("[mcp_servers.notes]\ncommand = {}\nargs = {}\nenv_vars = ['KEY']", notes["command"], notes["args"]),
    );
    write_servers(&home, ".claude.json", json!({"tides": entry(&home, "tides")}));
    ok(&home, "setup --yes --via mcp");
    let codex = parsed(&home, ".codex/config.toml");
    let claude = parsed(&home, ".claude.json");
    assert_eq!(codex["mcp_servers"]["skillway"]["env_vars"], json!(["KEY"]));
    for (entry, server) in [(&codex["mcp_servers"]["skillway"], "notes"), (&claude["mcpServers"]["skillway"], "tides")]
    {
        let mut agent = as_agent(&home, "", entry, &[("KEY", "k")]);
        let seen: Value = serde_json::from_str(&text(&agent.call(server, "env", json!({})))).unwrap();
        assert_eq!((served(&mut agent), &seen["env"]["KEY"]), (vec![server.to_owned()], &json!("k")));
    }

    ok(&home, "add later -e A=${LATER_KEY:-none} -- x");
    assert!(run_in(&home, "", "doctor").stdout.contains("does not give Skillway LATER_KEY"));
    ok(&home, "setup --yes --via mcp");
    assert_eq!(parsed(&home, ".codex/config.toml")["mcp_servers"]["skillway"]["env_vars"], json!(["KEY", "LATER_KEY"]));
}

#[test]
fn an_agent_can_get_skills_in_place_of_an_entry() {
    let home = Home::default();
    write_servers(&home, ".pi/agent/mcp.json", json!({"notes": entry(&home, "notes"), "tides": entry(&home, "tides")}));
    let original = home.read(".pi/agent/mcp.json");
    let setup = |path: &std::path::Path| {
        home.finish(home.command("skillway", &["setup", "--yes", "--via", "skills"]).env("PATH", path))
    };
    assert!(setup(&home.path("empty")).stdout.contains("`skillway` is not on PATH"));
    assert_eq!(home.read(".pi/agent/mcp.json"), original);
    let done = setup(program("skillway").parent().unwrap());
    assert_eq!(each(&ok(&home, "installed --json").json()["skills"], "state"), ["current"; 2], "{done}");
    assert_eq!(parsed(&home, ".pi/agent/mcp.json"), json!({"mcpServers": {}}));
    home.write(".pi/agent/skills/tides/mine.md", "Mine.");
    ok(&home, "setup --undo");
    assert_eq!(["notes", "tides"].map(|name| home.path(".pi/agent/skills").join(name).exists()), [false, true]);
    assert_eq!(home.read(".pi/agent/mcp.json"), original);
}

#[test]
fn one_servers_short_timeout_does_not_become_every_servers() {
    let gemini = ".gemini/settings.json";
    let cline = ".cline/data/settings/cline_mcp_settings.json";
    for (file, limit, is_carried) in
        [(gemini, 5000, false), (gemini, 900_000, true), (cline, 10, false), (cline, 90, true)]
    {
        let home = Home::default();
        let mut timed = entry(&home, "timed");
        timed["timeout"] = limit.into();
        write_servers(&home, file, json!({"timed": timed, "plain": entry(&home, "plain")}));
        ok(&home, "setup --yes --via mcp");
        assert_eq!(parsed(&home, file)["mcpServers"]["skillway"]["timeout"], json!(is_carried.then_some(limit)));
    }
}

#[test]
fn a_server_that_would_mean_another_folder_behind_us_stays_and_a_hidden_switch_is_mentioned() {
    let home = Home::default();
    let mut files = entry(&home, "files");
    files["env"] = json!({"ROOT": "${workspaceFolder}"});
    write_servers(&home, ".cursor/mcp.json", json!({"files": files, "notes": entry(&home, "notes")}));
    let plan = ok(&home, "setup --yes --via mcp").stdout;
    assert!(plan.contains("files: it names whichever project"), "{plan}");
    assert!(plan.contains("only in the settings of cursor"), "{plan}");
    assert_eq!((&parsed(&home, ".cursor/mcp.json")["mcpServers"]["files"], home.times("files", "start")), (&files, 0));
}

#[test]
#[cfg(target_os = "linux")]
fn our_entry_asks_its_client_for_nothing_that_could_keep_it_from_starting() {
    let home = Home::default();
    let mut asking = entry(&home, "asking");
    let notes = entry(&home, "notes");
    asking["env"] = json!({"KEY": "${input:tide-key}"});
    let code = ".config/Code/User/mcp.json";
    let inputs = json!([{"id": "tide-key", "default": "none"}]);
    home.write(code, json!({"inputs": inputs, "servers": {"asking": asking}}).to_string());
    let goose = ".config/goose/config.yaml";
    let command = &notes["command"];
    let args = &notes["args"];
    home.write(goose, format!("extensions:\n  notes:\n    cmd: {command}\n    args: {args}\n    env_keys: [OWN]\n"));
    ok(&home, "add other -e A=${OTHER} -- x");
    let setup = |variables: &[&str]| {
        let mut command = home.command("skillway", &["setup", "--yes", "--via", "mcp"]);
        home.finish(command.envs(variables.iter().map(|name| (name, "x")))).stdout
    };

    assert!(setup(&["OWN", "OTHER"]).contains("set the variable TIDE_KEY to it, and run setup again"));
    assert!(home.read(goose).contains("OWN"), "{}", home.read(goose));
    assert!(!home.read(goose).contains("OTHER"), "{}", home.read(goose));
    setup(&["TIDE_KEY"]);
    let servers = parsed(&home, code)["servers"].take();
    assert_eq!(servers["asking"], Value::Null);
    assert_eq!(servers["skillway"]["env"]["SKILLWAY_PRIVATE_TIDE_KEY"], "${env:TIDE_KEY}");
}

#[test]
fn gooses_rules_are_read_beside_a_config_that_is_named() {
    let home = Home::default();
    let notes = entry(&home, "notes");
    home.write(
        "moved/config.yaml",
        format!("extensions:\n  notes:\n    cmd: {}\n    args: {}\n", notes["command"], notes["args"]),
    );
    home.write("moved/permission.yaml", "user:\n  never_allow: [notes__env]\n");
    ok(&home, "setup --yes --via mcp moved/config.yaml");
    assert_eq!(["count", "env"].map(|tool| run_in(&home, "", &format!("call notes {tool}")).code), [0, 4]);
}

#[test]
fn a_server_that_an_administrator_has_a_rule_for_is_wrapped() {
    let home = Home::default();
    write_servers(&home, GEMINI, json!({"ruled": big_entry(&home, "ruled"), "free": big_entry(&home, "free")}));
    home.write("system/settings.json", json!({"adminPolicyPaths": [home.path("system/rules")]}).to_string());
    home.write("system/rules/a.toml", "[[rule]]\nmcpName = 'ruled'\ntoolName = 'env'\ndecision = 'deny'");
    let mut setup = home.command("skillway", &["setup", "--dry-run", "--json"]);
    let plan = home.finish(setup.env("GEMINI_CLI_SYSTEM_SETTINGS_PATH", home.path("system/settings.json"))).json();
    assert_eq!(each(&plan["agents"][0]["servers"], "via"), ["wrap", "mcp"]);
}
