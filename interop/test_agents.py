"""Real Codex and OpenCode, with a scripted model, before and after `skillway setup`."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import NODE_PROGRAMS, PATIENCE, SKILLWAY
from scripted_model import Call, scripted

SERVER = str(NODE_PROGRAMS / "mcp-server-everything")
SUM = {"skill": "everything", "tool": "get-sum", "arguments": {"a": 19, "b": 23}}
ENV = {"skill": "everything", "tool": "get-env"}


class Codex:
    file, skills = ".codex/config.toml", ".codex/skills"
    config = f"""# My settings.
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false

[model_providers.scripted]
name = "scripted"
wire_api = "responses"
env_key = "MODEL_KEY"

[mcp_servers.everything]
command = "{SERVER}"
env_vars = ["TIDE_REGION"]
disabled_tools = ["echo"]
default_tools_approval_mode = "approve"
"""

    def start(self, url):
        address = f"model_providers.scripted.base_url={url}"
        return [NODE_PROGRAMS / "codex", "exec", "--skip-git-repo-check", "-c", address, "Add them."]

    def tool(self, arguments, name="call_tool"):
        return Call("exec", f"text(await tools.mcp__skillway__{name}({json.dumps(arguments)}))")

    def shell(self, line):
        return Call("exec", f"text(await tools.exec_command({json.dumps({'cmd': line, 'login': False})}))")


class OpenCode:
    file, skills = ".config/opencode/opencode.json", ".config/opencode/skills"
    config = json.dumps(
        {
            "$schema": "https://opencode.ai/config.json",
            "autoupdate": False,
            "model": "scripted/any",
            "provider": {
                "scripted": {
                    "npm": "@ai-sdk/openai-compatible",
                    "models": {"any": {}},
                    "options": {"baseURL": "{env:MODEL_URL}", "apiKey": "{env:MODEL_KEY}"},
                }
            },
            "mcp": {"everything": {"type": "local", "command": [SERVER]}},
            "tools": {"everything_echo": False},
        },
        indent=2,
    )

    def start(self, _url):
        [program] = NODE_PROGRAMS.parent.glob("opencode-linux-*/bin/opencode")
        return [program, "run", "Add them."]

    def tool(self, arguments, name="call_tool"):
        return Call(f"skillway_{name}", arguments)

    def shell(self, line):
        return Call("bash", {"command": line, "description": "Runs a tool"})


@pytest.fixture(params=[Codex, OpenCode])
def agent(request, home):
    home.write(request.param.file, request.param.config)
    (home.path / "project").mkdir()
    yield request.param()
    home.run(SKILLWAY, "stop")


def set_up(home, *options):
    done = home.run(SKILLWAY, "setup", "--yes", *options)
    assert done.returncode == 0 and "move   everything" in done.stdout, done.stdout + done.stderr


def converse(home, agent, *calls):
    """What the model is sent at first, and after each call."""
    with scripted(calls) as model:
        offline = ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"]
        environment = home.environment | {f"OPENCODE_DISABLE_{what}": "1" for what in offline}
        environment |= {"MODEL_URL": model.url, "MODEL_KEY": "dummy", "TIDE_REGION": "north-by-west"}
        environment["PATH"] = f"{Path(SKILLWAY).parent}:{environment['PATH']}"
        assert shutil.which("skillway", path=environment["PATH"])
        done = subprocess.run(
            agent.start(model.url),
            cwd=home.path / "project",
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=2 * PATIENCE,
        )
    assert done.returncode == 0 and len(model.turns) == len(calls) + 1, done.stdout + done.stderr
    return model.turns


def test_an_agent_calls_a_real_server_through_our_tools(home, agent):
    set_up(home)
    denied = SUM | {"tool": "echo", "arguments": {"message": "hi"}}
    first, summed, variables, last = converse(home, agent, *map(agent.tool, [SUM, ENV, denied]))
    assert "get-tiny-image" not in first and "get_tiny_image" not in first
    assert "The sum of 19 and 23 is 42." in summed, summed[-2000:]
    assert "north-by-west" in variables and "Echo: hi" not in last
    calls = json.loads(home.run(SKILLWAY, "log", "--json").stdout)["calls"]
    assert sorted(call["outcome"] for call in calls) == ["ok", "ok", "refused"]
    assert home.run(SKILLWAY, "setup", "--undo").returncode == 0
    assert (home.path / agent.file).read_text() == agent.config


def test_an_agent_calls_a_real_server_through_an_installed_skill(home, agent):
    set_up(home, "--via", "skills")
    script = home.path / agent.skills / "everything/scripts/call"
    first, summed = converse(home, agent, agent.shell(f"{script} get-sum --a 19 --b 23"))
    assert first.count("everything/SKILL.md") == 1 and "call_tool" not in first
    assert "The sum of 19 and 23 is 42." in summed, summed[-2000:]


def test_an_agent_activates_a_skill_that_a_real_server_publishes(home, agent, publisher):
    set_up(home)
    assert home.run(SKILLWAY, "add", "ref", "--", *publisher).returncode == 0
    activate = agent.tool({"name": "ref:tides"}, "activate_skill")
    _, refused = converse(home, agent, activate)
    assert "skillway approve ref:tides" in refused and "Consult the table" not in refused, refused[-2000:]

    assert home.run(SKILLWAY, "approve", "--yes", "ref:tides").returncode == 0
    reference = agent.tool({"skill": "ref:tides", "path": "references/table.md"}, "read_skill_file")
    _, activated, read = converse(home, agent, activate, reference)
    assert "Consult the table" in activated and "comes from the MCP server `ref`" in activated, activated[-2000:]
    assert "High water at 06:12" in read and "High water" not in activated
