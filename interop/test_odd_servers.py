"""The same odd servers go to the official clients directly, and to Skillway. Whatever they accept, we accept."""

import base64
import json
import sys
from contextlib import ExitStack
from pathlib import Path

import anyio
import pytest
from mcp import StdioServerParameters
from mcp.client.client import Client

import odd_server
from harness import SKILLWAY

HERE = Path(__file__).parent
EVERYWHERE = [*odd_server.RESULTS, *odd_server.OF_MESSAGES]
CASES = [
    *((quirk, "stdio") for quirk in [*EVERYWHERE, *odd_server.SCHEMAS, *odd_server.OF_PIPES]),
    *((quirk, "json") for quirk in [*odd_server.OF_MESSAGES, *odd_server.OF_BODIES]),
    *((quirk, "events") for quirk in [*EVERYWHERE, *odd_server.OF_EVENTS]),
]
# Neither client takes these. The list shows when that changes, and that every other case is really compared.
REFUSED_BY_BOTH = {"list-for-properties"}


def essence(result):
    def block(block):
        return block["type"], block.get("text"), base64.b64decode(block.get("data", "") + "==")

    return [*map(block, result["content"])], result.get("structuredContent"), bool(result.get("isError"))


def by_typescript(home, *target, patience=60):
    done = home.run("env", f"TIMEOUT_MS={patience * 1000}", "node", HERE / "official_client.mjs", *target)
    return json.loads(done.stdout) if done.returncode == 0 else None


async def by_python(home, command, *args):
    server = command if command.startswith("http") else StdioServerParameters(command=command, args=[*args])
    try:
        with anyio.fail_after(5):
            async with Client(server, mode="legacy") as client:
                await client.list_tools()
                return (await client.call_tool("hello", {})).model_dump(by_alias=True)
    except Exception:
        return None


@pytest.mark.parametrize(("quirk", "transport"), CASES)
def test_we_give_what_an_official_client_gets_directly(home, quirk, transport):
    target = [sys.executable, str(HERE / "odd_server.py"), quirk, transport]
    with ExitStack() as stack:
        stack.callback(home.run, SKILLWAY, "stop")
        if transport == "stdio":
            home.write("config.toml", f"[servers.odd]\ncommand = {target[0]!r}\nargs = {target[1:]}")
        else:
            target = [stack.enter_context(home.serving(target))]
            home.write("config.toml", f"servers.odd.url = {target[0]!r}")
        direct = by_typescript(home, *target, patience=3) or anyio.run(by_python, home, *target)
        called = home.run(SKILLWAY, "call", "--json", "odd", "hello")
        through_gateway = by_typescript(home, SKILLWAY, "serve", "--surface", "direct")
    assert "error" not in json.loads(called.stdout), called.stderr
    assert through_gateway is not None
    assert essence(through_gateway) == essence(json.loads(called.stdout))
    assert (direct is None) == (quirk in REFUSED_BY_BOTH)
    if direct is not None:
        assert essence(through_gateway) == essence(direct)
        assert through_gateway.get("cost") == direct.get("cost")
