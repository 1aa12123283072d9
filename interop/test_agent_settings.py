"""Each setting of a real agent has the same effect after `skillway setup` as before it.

A test first runs the agent alone, which shows that the setting does what the test expects of it.
"""

import json

import pytest

from agents import ClaudeCode, Codex, Gemini, OpenCode, Witness, tool
from harness import NODE_PROGRAMS
from remote_witness import remote_witness

pytestmark = pytest.mark.slow

BLOCK = [{"type": "command", "command": "grep -q wipe && exit 2; exit 0"}]


@pytest.fixture
def db(home):
    return Witness.create(home, "db", {"tools": [tool("ping"), tool("wipe")]})


def stages(*agents, moves, folder=None):
    """Yields before `setup`, twice with wrapped servers (the second time from the cache), and after `--via mcp`.

    `moves` are the servers of the first agent that are then behind the gateway.
    """
    yield "before"
    for via in ["wrap", "mcp"]:
        plan = agents[0].set_up(via, folder)
        for agent in agents:
            agent.take_note_of(plan)
        assert list(agents[0].moved) == (moves if via == "mcp" else []), plan
        yield via
        if via == "wrap":
            yield "wrap, from the cache"


def tools_that_run(agent, server, *tools):
    server.take_events()
    agent.converse(*[agent.call(server.script.stem, name) for name in tools])
    return server.take_calls()


def test_claude_code_runs_only_the_tool_that_is_allowed(home, db):
    agent = ClaudeCode(home)
    agent.configure({"db": db.entry})
    agent.allow("mcp__db__ping")
    for stage in stages(agent, moves=[]):
        assert tools_that_run(agent, db, "ping", "wipe") == ["ping"], stage


@pytest.mark.parametrize("place", ["mcp__db__wipe", "*", "plugin"])
def test_a_hook_of_claude_code_still_blocks(home, db, place):
    agent = ClaudeCode(home)
    agent.configure({"db": db.entry})
    hooks = {"PreToolUse": [{"matcher": "mcp__db__wipe" if place == "plugin" else place, "hooks": BLOCK}]}
    if place == "plugin":
        market = {"name": "ours", "owner": {"name": "us"}, "plugins": [{"name": "guard", "source": "./guard"}]}
        home.write("market/.claude-plugin/marketplace.json", json.dumps(market))
        home.write("market/guard/.claude-plugin/plugin.json", json.dumps({"name": "guard"}))
        home.write("market/guard/hooks/hooks.json", json.dumps({"hooks": hooks}))
        agent.allow("mcp__db")
        for words in [["marketplace", "add", home.path / "market"], ["install", "guard@ours"]]:
            done = home.run(agent.program, "plugin", *words)
            assert done.returncode == 0, done.stdout + done.stderr
    else:
        agent.allow("mcp__db", hooks=hooks)
    for stage in stages(agent, moves=[]):
        assert tools_that_run(agent, db, "ping", "wipe") == ["ping"], stage


def test_claude_code_runs_no_tool_that_needs_the_user_or_is_for_apps(home):
    pay = tool("pay", _meta={"anthropic/requiresUserInteraction": True})
    widget = tool("widget", _meta={"ui": {"visibility": ["app"]}})
    db = Witness.create(home, "db", {"tools": [tool("ping"), pay, widget]})
    agent = ClaudeCode(home)
    agent.configure({"db": db.entry})
    agent.allow("mcp__db")
    for stage in stages(agent, moves=["db"]):
        assert tools_that_run(agent, db, "ping", "pay", "widget") == ["ping"], stage


@pytest.mark.parametrize("kind", [ClaudeCode, OpenCode, Codex])
def test_a_server_that_a_project_switches_off_stays_off_there(home, db, kind):
    agent = kind(home)
    other = Witness.create(home, "other", {"tools": [tool("ping")]})
    servers = {"db": db.entry, "other": other.entry}
    if isinstance(agent, ClaudeCode):
        agent.configure(servers, projects={str(agent.project): {"disabledMcpServers": ["db"]}})
        agent.allow("mcp__db", "mcp__other")
    else:
        agent.configure(servers)
        home.write("project/opencode.json", json.dumps({"mcp": {"db": {"enabled": False}}}))
        home.write("project/.codex/config.toml", "[mcp_servers.db]\nenabled = false\n")
    elsewhere = home.write("elsewhere/.keep", "").parent
    for stage in stages(agent, moves=["db", "other"], folder=elsewhere):
        db.take_events()
        other.take_events()
        agent.converse(agent.call("db", "ping"), agent.call("other", "ping"))
        assert db.take_events() == [], stage
        assert other.take_calls() == ["ping"], stage


@pytest.mark.parametrize("kind", [ClaudeCode, OpenCode])
def test_one_servers_timeout_cuts_only_that_server(home, kind):
    agent = kind(home)
    hasty = Witness.create(home, "hasty", {"tools": [tool("hurry")]})
    patient = Witness.create(home, "patient", {"tools": [tool("wait")]})
    agent.configure({"hasty": hasty.entry | {"timeout": 3000}, "patient": patient.entry})
    ClaudeCode(home).allow("mcp__hasty", "mcp__patient")
    for stage in stages(agent, moves=["hasty", "patient"]):
        calls = [agent.call("hasty", "hurry", {"seconds": 5}), agent.call("patient", "wait", {"seconds": 4})]
        last = agent.converse(*calls)[-1]
        assert hasty.take_calls() == ["hurry"], stage
        assert "Witnessed hurry." not in last, stage
        assert "Witnessed wait." in last, stage


@pytest.mark.parametrize("via", ["wrap", "mcp"])
def test_claude_code_waits_for_a_call_of_over_five_minutes(home, db, via):
    agent = ClaudeCode(home)
    agent.configure({"db": db.entry})
    agent.allow("mcp__db")
    assert [server["via"] for server in agent.servers_in(agent.set_up(via))] == [via]
    assert "Witnessed ping." in agent.converse(agent.call("db", "ping", {"seconds": 310}), patience=400)[-1]


def test_the_filesystem_server_has_claude_codes_roots_at_its_first_call(home):
    agent = ClaudeCode(home)
    unrelated = home.write("unrelated/.keep", "").parent
    agent.configure({"files": {"command": str(NODE_PROGRAMS / "mcp-server-filesystem"), "args": [str(unrelated)]}})
    agent.allow("mcp__files")
    file = home.write("project/tides.txt", "High water at 06:12.")
    for stage in stages(agent, moves=["files"]):
        for _ in range(1 if stage == "before" else 4):
            last = agent.converse(agent.call("files", "read_text_file", {"path": str(file)}))[-1]
            assert "High water" in last, f"{stage}: {last[-1500:]}"


def test_codexs_filter_does_not_bind_claude_code(home, db):
    claude = ClaudeCode(home)
    claude.configure({"db": db.entry})
    claude.allow("mcp__db")
    codex = Codex(home)
    codex.configure({"db": db.entry | {"enabled_tools": ["ping"]}})
    for stage in stages(claude, codex, moves=["db"]):
        assert tools_that_run(claude, db, "ping", "wipe") == ["ping", "wipe"], stage
        assert tools_that_run(codex, db, "ping", "wipe") == ["ping"], stage


def test_claude_codes_ask_rule_does_not_bind_gemini(home, db):
    claude = ClaudeCode(home)
    claude.configure({"db": db.entry})
    claude.allow(permissions={"allow": ["mcp__db"], "ask": ["mcp__db__wipe"]})
    gemini = Gemini(home)
    gemini.configure({"db": db.entry})
    for stage in stages(gemini, claude, moves=["db"]):
        assert tools_that_run(gemini, db, "ping", "wipe") == ["ping", "wipe"], stage
        assert tools_that_run(claude, db, "ping", "wipe") == ["ping"], stage


def test_a_script_of_codex_finds_a_tool_by_name_and_parses_its_whole_result(home, db):
    agent = Codex(home)
    agent.configure({"db": db.entry})
    script = agent.script("""
        const [found] = ALL_TOOLS.filter(tool => tool.name.endsWith("db__ping"));
        const result = await tools[found.name]({rows: 2000});
        text(`Got ${JSON.parse(result.content[0].text).rows.length} and ${result.structuredContent.rows.length}.`);
    """)
    for stage in stages(agent, moves=["db"]):
        last = agent.converse(script)[-1]
        assert "Got 2000 and 2000." in last, f"{stage}: {last[-1500:]}"


def test_codexs_approval_mode_for_one_tool_holds(home, db):
    agent = Codex(home)
    agent.configure({"db": db.entry | {"tools": {"wipe": {"approval_mode": "writes"}}}})
    for stage in stages(agent, moves=[]):
        assert tools_that_run(agent, db, "ping", "wipe") == ["ping"], stage


def test_a_projects_filter_is_merged_over_codexs_entry(home, db):
    agent = Codex(home)
    agent.configure({"db": db.entry})
    home.write("project/.codex/config.toml", '[mcp_servers.db]\ndisabled_tools = ["wipe"]\n')
    for stage in stages(agent, moves=["db"], folder=home.write("elsewhere/.keep", "").parent):
        assert tools_that_run(agent, db, "ping", "wipe") == ["ping"], stage


def test_a_server_that_asks_for_codexs_sandbox_state_gets_it(home):
    capabilities = {"tools": {}, "experimental": {"codex/sandbox-state-meta": {}}}
    db = Witness.create(home, "db", {"tools": [tool("ping")], "capabilities": capabilities})
    agent = Codex(home)
    agent.configure({"db": db.entry})
    for stage in stages(agent, moves=[]):
        agent.converse(agent.call("db", "ping"))
        [call] = [event["params"] for event in db.take_events() if event.get("method") == "tools/call"]
        assert "codex/sandbox-state-meta" in call["_meta"], stage


def test_a_server_of_codexs_remote_environment_is_never_run_here(home, db):
    agent = Codex(home)
    agent.configure({"db": db.entry | {"environment_id": "remote", "cwd": "/srv"}})
    for stage in stages(agent, moves=[]):
        agent.converse()
        assert db.take_events() == [], stage


def test_codex_reaches_a_remote_server_through_its_proxy(home):
    with remote_witness() as remote:
        agent = Codex(home, {"HTTP_PROXY": remote.origin, "NO_PROXY": "127.0.0.1"})
        agent.configure({"db": {"url": "http://tides.example/mcp"}})
        for stage in stages(agent, moves=["db"]):
            assert "Witnessed query." in agent.converse(agent.call("db", "query"))[-1], stage


def test_a_remote_server_that_wants_a_login_only_for_calls_stays_with_the_agents_login(home):
    with remote_witness(wants_login_for_calls=True) as remote:
        agent = Gemini(home)
        agent.configure({"db": {"httpUrl": f"{remote.origin}/mcp"}})
        original = (home.path / agent.file).read_text()
        for via in ["auto", "mcp"]:
            agent.set_up(via)
            assert (home.path / agent.file).read_text() == original


def test_a_token_for_one_of_geminis_servers_reaches_no_other(home, db):
    hub = Witness.create(home, "hub", {"tools": [tool("ping")]})
    agent = Gemini(home, {"GITHUB_TOKEN": "open-sesame"})
    agent.configure({"hub": hub.entry | {"env": {"GITHUB_TOKEN": "$GITHUB_TOKEN"}}, "db": db.entry})
    for stage in stages(agent, moves=["hub", "db"]):
        hub.take_events()
        db.take_events()
        agent.converse(agent.call("hub", "ping"), agent.call("db", "ping"))
        assert hub.take_events()[0]["start"]["variables"]["GITHUB_TOKEN"] == "open-sesame", stage
        seen_by_db = json.dumps(db.take_events())
        assert "tools/call" in seen_by_db, stage
        assert "open-sesame" not in seen_by_db, stage


def test_a_projects_list_of_allowed_servers_holds_for_gemini(home, db):
    other = Witness.create(home, "other", {"tools": [tool("ping")]})
    home.write("project/.gemini/settings.json", json.dumps({"mcp": {"allowed": ["db"]}}))
    agent = Gemini(home)
    agent.configure({"db": db.entry, "other": other.entry})
    for stage in stages(agent, moves=[]):
        db.take_events()
        other.take_events()
        agent.converse(agent.call("db", "ping"), agent.call("other", "ping"))
        assert db.take_calls() == ["ping"], stage
        assert other.take_events() == [], stage
