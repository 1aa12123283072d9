"""The official Python client reaches real servers through us."""

import json
import os
import re
import shlex
from contextlib import asynccontextmanager

import pytest
from mcp import StdioServerParameters
from mcp.client.client import Client
from mcp_types import ElicitResult

from harness import NODE_PROGRAMS, PYTHON_PROGRAMS, REPOSITORY, SKILLWAY

pytestmark = pytest.mark.anyio


@pytest.fixture
def home(home):
    home.write(
        "config.toml",
        f"""
        servers.everything.command = "{NODE_PROGRAMS}/mcp-server-everything"
        servers.git.command = "{PYTHON_PROGRAMS}/mcp-server-git"
        [servers.memory]
        command = "{NODE_PROGRAMS}/mcp-server-memory"
        env = {{ MEMORY_FILE_PATH = "${{HOME}}/memory.jsonl" }}
        pin = ["read_graph"]
        """,
    )
    home.write("repository/new-file.txt", "")
    assert home.run("git", "init", "repository").returncode == 0
    return home


@asynccontextmanager
async def connect(home, transport, mode):
    if transport == "http":
        with home.serving([SKILLWAY, "serve"]) as url:
            async with Client(url, mode=mode) as client:
                yield client
    else:
        server = StdioServerParameters(command=SKILLWAY, args=["serve"], env=home.environment, cwd=home.path)
        async with Client(server, mode=mode) as client:
            yield client


async def ask(client, fixed_tool, **arguments):
    result = await client.call_tool(fixed_tool, arguments)
    assert not result.is_error, result
    return result.content[0].text


@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
async def test_search_activate_and_call_start_each_server_only_for_its_call(home, transport, mode, version):
    assert home.run(SKILLWAY, "refresh").returncode == 0
    async with connect(home, transport, mode) as client:
        assert client.protocol_version == version
        catalog = (await client.list_tools()).tools[0].description
        assert all(f"- {name}: " in catalog for name in ["everything", "git", "memory"])
        for query, skill, signature in [
            ("sum of two numbers", "everything", "get-sum(a: number, b: number)"),
            ("working tree status", "git", "git_status(repo_path: string"),
            ("create entities in the knowledge graph", "memory", "create_entities(entities: {name: string"),
        ]:
            best = (await ask(client, "search_skills", query=query)).splitlines()[0]
            assert best.startswith(f"- skill `{skill}`") and signature in best
            assert signature in await ask(client, "activate_skill", name=skill)
        assert home.processes("mcp-server-") == []

        entity = {"name": "Ada", "entityType": "person", "observations": ["sails"]}
        await ask(client, "call_tool", skill="memory", tool="create_entities", arguments={"entities": [entity]})
        memory = home.processes("mcp-server-")
        assert len(memory) == 1
        assert json.loads(await ask(client, "memory_read_graph"))["entities"] == [entity]
        found = await client.call_tool(
            "call_read_only_tool", {"skill": "memory", "tool": "search_nodes", "arguments": {"query": "sails"}}
        )
        assert found.structured_content["entities"] == [entity]
        assert home.processes("mcp-server-") == memory

        assert "5" in await ask(client, "call_tool", skill="everything", tool="get-sum", arguments={"a": 2, "b": 3})
        image = await client.call_tool("call_tool", {"skill": "everything", "tool": "get-tiny-image"})
        assert [block.mime_type for block in image.content if block.type == "image"] == ["image/png"]
        assert home.processes("mcp-server-git") == []

        repository = {"repo_path": str(home.path / "repository")}
        assert "new-file.txt" in await ask(client, "call_tool", skill="git", tool="git_status", arguments=repository)
        assert len(home.processes("mcp-server-")) == 3
    assert home.processes() == []


async def test_a_first_search_indexes_the_servers_and_leaves_none_running(home):
    async with connect(home, "stdio", "auto") as client:
        await client.list_tools()
        assert home.processes("mcp-server-") == []
        found = await ask(client, "search_skills", query="commit logs")
        assert "git_log(" in found and "Not searched" not in found
        assert home.processes("mcp-server-") == []


async def test_the_readmes_first_command_serves_the_examples(home):
    command = re.search(r"^cargo run .*", (REPOSITORY / "README.md").read_text(), re.MULTILINE)[0]
    rust = {name: value for name, value in os.environ.items() if name.startswith(("CARGO_", "RUSTUP_"))}
    with home.serving(shlex.split(command), cwd=REPOSITORY, more=rust) as url:
        async with Client(url) as client:
            assert "fibonacci(n: integer)" in await ask(client, "activate_skill", name="mcp-math")
            assert await ask(client, "call_tool", skill="math", tool="fibonacci", arguments={"n": 10}) == "55"
            assert await ask(client, "call_tool", skill="files", tool="list_directory") == "notes/\nsupplies.csv"
    assert home.processes() == []


ARGUMENTS_OF_EVERYTHING = {
    "echo": {"message": "Hello."},
    "get-annotated-message": {"messageType": "success"},
    "get-structured-content": {"location": "Chicago"},
    "get-sum": {"a": 1, "b": 2},
    "gzip-file-as-resource": {"data": "data:text/plain,tides"},
    "simulate-research-query": {"topic": "tides", "ambiguous": True},
    "trigger-long-running-operation": {"duration": 1, "steps": 1},
    "trigger-url-elicitation": {"url": "https://login.example/device"},
}


async def test_every_tool_of_everything_runs_through_call_tool_and_the_shell(home):
    asked = []

    async def agree(_, question):
        asked.append(question.message)
        return ElicitResult(action="accept" if question.mode == "url" else "decline")

    assert home.run(SKILLWAY, "refresh", "everything").returncode == 0
    skills = json.loads(home.run(SKILLWAY, "list", "--json").stdout)["skills"]
    [tools] = [skill["tools"] for skill in skills if skill["name"] == "everything"]
    assert {*ARGUMENTS_OF_EVERYTHING} < {*tools}
    server = StdioServerParameters(command=SKILLWAY, args=["serve"], env=home.environment, cwd=home.path)
    async with Client(server, elicitation_callback=agree) as client:
        for tool in tools:
            arguments = ARGUMENTS_OF_EVERYTHING.get(tool, {})
            result = await client.call_tool("call_tool", {"skill": "everything", "tool": tool, "arguments": arguments})
            assert not result.is_error, (tool, result)
    assert len(asked) == 3
    try:
        for tool in tools:
            called = home.run(SKILLWAY, "call", "everything", tool, json.dumps(ARGUMENTS_OF_EVERYTHING.get(tool, {})))
            assert called.returncode == 0, (tool, called.stdout, called.stderr)
            assert ("Research Report" in called.stdout) == (tool == "simulate-research-query")
            assert ("Open this link" in called.stderr) == (tool == "trigger-url-elicitation")
    finally:
        home.run(SKILLWAY, "stop")
