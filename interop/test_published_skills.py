"""Skillway as the host, and the auditor, of the skills that agentskills-mcp-server publishes."""

import json

import pytest
from mcp import StdioServerParameters
from mcp.client.client import Client

from harness import SKILLWAY


@pytest.mark.anyio
async def test_a_real_servers_skill_is_approved_activated_and_installed(home, publisher):
    assert home.run(SKILLWAY, "add", "ref", "--", *publisher).returncode == 0
    ours = StdioServerParameters(command=SKILLWAY, args=["serve"], env=home.environment)

    async def activate():
        async with Client(ours) as client:
            return (await client.call_tool("activate_skill", {"name": "ref:tides"})).content[0].text

    assert "is not approved" in await activate()
    assert home.run(SKILLWAY, "approve", "--yes", "ref:tides").returncode == 0
    activated = await activate()
    assert "Consult the table." in activated and "references/table.md" in activated

    installed = home.run(SKILLWAY, "install", "ref:tides", "--agent", "claude-code")
    assert installed.returncode == 0, installed.stderr
    for file in ["references/table.md", "assets/chart.png"]:
        original = (home.path / "published/tides" / file).read_bytes()
        assert (home.path / ".claude/skills/tides" / file).read_bytes() == original

    home.write("published/tides/references/table.md", "High water at noon.")
    assert "changed: references/table.md" in await activate()


@pytest.mark.parametrize("profile", ["spec", "openai", "claude-code"])
def test_a_real_server_passes_the_audit(home, publisher, profile):
    run = home.run(SKILLWAY, "audit", "server", "--json", "--profile", profile, "--", *publisher)
    checks = json.loads(run.stdout)["checks"]
    assert [check for check in checks if check["verdict"] == "fail"] == []
    assert run.returncode == 0 and any(check["verdict"] == "pass" for check in checks)
