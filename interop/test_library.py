"""Servers that are built on the library, judged by the conformance suite and the official Python client."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from mcp import StdioServerParameters
from mcp.client.client import Client
from mcp.client.sse import sse_client

from harness import BUILT, NODE_PROGRAMS, SKILLWAY

FIXTURE = BUILT / "examples/conformance"
LISTING = subprocess.run(
    [NODE_PROGRAMS / "conformance", "list", "--server"], capture_output=True, text=True, check=True
)
SCENARIOS = dict(re.findall(r"^  - (\S+) \[(.*)\]", LISTING.stdout, re.MULTILINE))


def test_only_extensions_are_left_out():
    left_out = [name for name, versions in SCENARIOS.items() if not re.search("2025-11-25|2026-07-28", versions)]
    assert (len(SCENARIOS), len(left_out)) == (65, 13)
    assert all(name.startswith(("tasks-", "sep-2640-")) for name in left_out)


def run_scenarios(home, url, version):
    """The checks of each scenario for that version of MCP."""
    report = Path(tempfile.mkdtemp(dir=home.path))
    options = ["--url", url, "--suite", "all", "--spec-version", version, "-o", report]
    home.run(NODE_PROGRAMS / "conformance", "server", *options)
    expected = [name for name, versions in SCENARIOS.items() if version in versions]
    assert len(expected) > 30
    return {name: json.loads(next(report.glob(f"server-{name}-20*/checks.json")).read_text()) for name in expected}


def assert_conforms(home, url, version):
    faults = {}
    for name, checks in run_scenarios(home, url, version).items():
        found = [
            (check["id"], check.get("errorMessage")) for check in checks if check["status"] in ("FAILURE", "WARNING")
        ]
        if found or not any(check["status"] == "SUCCESS" for check in checks):
            faults[name] = found
    assert faults == {}, json.dumps(faults, indent=1)


@pytest.mark.parametrize("version", ["2025-11-25", "2026-07-28"])
def test_a_server_of_the_library_passes_the_core_scenarios(home, version):
    with home.serving([FIXTURE, "http"]) as url:
        assert_conforms(home, url, version)


@pytest.mark.parametrize("version", ["2025-11-25", "2026-07-28"])
def test_it_passes_them_again_behind_the_plain_gateway(home, version):
    home.write("config.toml", f'servers.fixture.command = "{FIXTURE}"')
    with home.serving([SKILLWAY, "serve", "--surface", "direct"]) as url:
        assert_conforms(home, url, version)


ABOUT_HEADERS = {
    "server-stateless",
    "dns-rebinding-protection",
    "http-header-validation",
    "http-custom-header-server-validation",
}


@pytest.mark.parametrize("version", ["2025-11-25", "2026-07-28"])
def test_the_scenarios_give_the_same_results_through_wrap_as_without_it(home, version):
    def verdicts(*command):
        with home.serving([sys.executable, Path(__file__).with_name("bridge.py"), *command]) as url:
            results = run_scenarios(home, url, version)
        return {name: [(check["id"], check["status"]) for check in checks] for name, checks in results.items()}

    direct = verdicts(FIXTURE)
    failing = [name for name, checks in direct.items() if any(status == "FAILURE" for _, status in checks)]
    assert {*failing} <= ABOUT_HEADERS
    assert verdicts(SKILLWAY, "wrap", "fixture", "--", FIXTURE) == direct
    assert list((home.path / "cache/wrapped").iterdir()) != []
    assert verdicts(SKILLWAY, "wrap", "fixture", "--", FIXTURE) == direct


async def assert_echoes(server):
    async with Client(server) as client:
        assert "test_custom_header" in [tool.name for tool in (await client.list_tools()).tools]
        result = await client.call_tool("test_custom_header", {"region": "north"})
        assert (result.structured_content, result.is_error) == ({"region": "north"}, False)


@pytest.mark.anyio
async def test_the_python_client_calls_one_skill_over_all_three_transports(home):
    await assert_echoes(StdioServerParameters(command=str(FIXTURE), env=home.environment))
    with home.serving([FIXTURE, "http"]) as url:
        await assert_echoes(url)
    with home.serving([FIXTURE, "sse"]) as url:
        await assert_echoes(sse_client(url))
