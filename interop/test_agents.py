"""Five real agents, with a scripted model, before and after `skillway setup`."""

import json

import pytest

from agents import AGENTS, ClaudeCode, Codex, OpenCode, Witness, tool
from harness import NODE_PROGRAMS, SKILLWAY

EVERYTHING = {"command": str(NODE_PROGRAMS / "mcp-server-everything")}
SUM = {"a": 19, "b": 23}
# What the agents make up anew for each run. A server gets them, with other values.
PER_RUN = ("SESSION_ID", "THREAD_ID", "_PID", "RUN_ID", "CLAUDE_CODE_MESSAGING_", "CLAUDE_CODE_CHILD_")


@pytest.fixture(params=AGENTS)
def agent(request, home):
    agent = request.param(home, {"TIDE_REGION": "north-by-west"})
    if isinstance(agent, ClaudeCode):
        agent.allow("mcp__db", "mcp__idle", "mcp__everything", "mcp__skillway", "Bash")
    yield agent
    home.run(SKILLWAY, "stop")


def shape(value):
    """A `_meta` with its ids and times left out."""
    return {key: shape(item) for key, item in value.items()} if isinstance(value, dict) else type(value).__name__


def observe(agent, server):
    """What a server gets when the model calls it."""
    _, answered = agent.converse(agent.call("db", "query", {"seconds": 0}))
    assert "Witnessed query." in answered, answered[-2000:]
    events = server.take_events()
    start = [event["start"] for event in events if "start" in event][-1]
    [call] = [event["params"] for event in events if event.get("method") == "tools/call"]
    variables = {
        name: "per run" if any(part in name for part in PER_RUN) else value
        for name, value in start["variables"].items()
    }
    # OpenCode has this one only in its very first run, when it installs its own packages.
    variables.pop("npm_config_user_agent", None)
    greetings = [event["params"] for event in events if event.get("method") == "initialize"]
    return {
        "folder": start["folder"],
        "variables": variables,
        "call": (call["name"], call["arguments"]),
        "_meta": shape(call.get("_meta", {})),
        "greeting": greetings[-1:],
    }


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_a_wrapped_server_gets_what_it_got_before_and_runs_only_when_it_is_called(home, agent, era):
    script = {"tools": [tool("query")], "modern": era == "modern", "instructions": "Holds the orders."}
    script["capabilities"] = {"tools": {"listChanged": True}, "prompts": {}, "resources": {}, "logging": {}}
    db = Witness.create(home, "db", script)
    idle = Witness.create(home, "idle", script)
    agent.configure({"db": db.entry | {"env": {"DB_PASSWORD": "open-sesame"}}, "idle": idle.entry})
    before = observe(agent, db)
    original = (home.path / agent.file).read_text()

    assert [server["via"] for server in agent.servers_in(agent.set_up())] == ["wrap", "wrap"]
    db.take_events()
    assert observe(agent, db) == before
    idle.take_events()
    assert observe(agent, db) == before
    assert idle.take_events() == []
    agent.converse()
    assert db.take_events() + idle.take_events() == []

    calls = json.loads(agent.skillway("log", "--json"))["calls"]
    assert [(call["skill"], call["outcome"]) for call in calls] == [("db", "ok")] * 2
    assert home.processes("witness.py") + home.processes(" wrap ") == []
    agent.skillway("setup", "--undo")
    # Claude Code writes to its file on every run.
    if isinstance(agent, ClaudeCode):
        assert json.loads((home.path / agent.file).read_text())["mcpServers"] == json.loads(original)["mcpServers"]
    else:
        assert (home.path / agent.file).read_text() == original


def test_a_server_behind_the_gateway_gets_the_same_call_variables_and_meta(home, agent):
    db = Witness.create(home, "db", {"tools": [tool("query")]})
    idle = Witness.create(home, "idle", {"tools": [tool("query")]})
    agent.configure({"db": db.entry | {"env": {"DB_PASSWORD": "open-sesame"}}, "idle": idle.entry})
    before = observe(agent, db)
    agent.set_up("mcp")
    assert list(agent.moved) == ["db", "idle"]
    db.take_events()
    idle.take_events()

    after = observe(agent, db)
    assert after["call"] == before["call"]
    assert after["folder"] == before["folder"]
    assert after["variables"] == before["variables"]
    # The gateway always asks for progress, which keeps a long call alive.
    assert after["_meta"] | {"progressToken": ""} == before["_meta"] | {"progressToken": ""}
    assert idle.take_events() == []


def test_an_agent_calls_a_real_server_whichever_way_it_takes(home, agent):
    agent.configure({"everything": EVERYTHING})
    for via in ["auto", "mcp"]:
        agent.set_up(via)
        _, summed = agent.converse(agent.call("everything", "get-sum", SUM))
        assert "The sum of 19 and 23 is 42." in summed, summed[-2000:]
    assert agent.moved == {"everything": "everything"}


def test_an_agent_calls_a_real_server_through_an_installed_skill(home, agent):
    agent.configure({"everything": EVERYTHING})
    agent.set_up("skills")
    script = home.path / agent.skills / "everything/scripts/call"
    first, summed = agent.converse(agent.shell(f"{script} get-sum --a 19 --b 23"))
    assert "call_tool" not in first
    assert "The sum of 19 and 23 is 42." in summed, summed[-2000:]


@pytest.mark.parametrize("agent", [Codex, OpenCode], indirect=True)
def test_an_agent_activates_a_skill_that_a_real_server_publishes(home, agent, publisher):
    agent.configure({"everything": EVERYTHING})
    agent.set_up("mcp")
    agent.skillway("add", "ref", "--", *publisher)
    activate = agent.tool("skillway", "activate_skill", {"name": "ref:tides"})
    _, refused = agent.converse(activate)
    assert "skillway approve ref:tides" in refused, refused[-2000:]
    assert "Consult the table" not in refused

    agent.skillway("approve", "--yes", "ref:tides")
    reference = agent.tool("skillway", "read_skill_file", {"skill": "ref:tides", "path": "references/table.md"})
    _, activated, read = agent.converse(activate, reference)
    assert "Consult the table" in activated, activated[-2000:]
    assert "comes from the MCP server `ref`" in activated
    assert "High water" not in activated
    assert "High water at 06:12" in read


@pytest.mark.parametrize("agent", [ClaudeCode], indirect=True)
def test_an_agent_without_servers_looks_up_our_skills_unasked(home, agent):
    agent.configure({})
    agent.allow()
    home.write("mine/tides/SKILL.md", "---\nname: tides\ndescription: Gives the tides.\n---\nConsult the table.\n")
    agent.skillway("add", "mine", str(home.path / "mine"))
    agent.set_up()
    _, activated = agent.converse(agent.tool("skillway", "activate_skill", {"name": "tides"}))
    assert "Consult the table" in activated, activated[-2000:]
