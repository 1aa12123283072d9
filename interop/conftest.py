import json
import shutil
import socket
import sys

import pytest

from harness import NODE_PROGRAMS, REPOSITORY, SKILLWAY, Home

# Beyond the cases: repairs whose result another YAML parser has to agree with.
AWKWARD = {
    "utf-16": "\ufeff---\nname: utf-16\ndescription: Saved by Notepad.\n---\n".encode("utf-16-le"),
    "late-fence": "\n--- \nname: late-fence\ndescription: After a blank line.\n---\n",
    "4096": "---\nname: 4096\ndescription: 1.10\nlimit: .inf\nbig: 123456789012345678901234567890\n---\n",
    "wrapped": '---\r\nName: Wrapped\r\ndescription: "One\r\ntwo --- three"\r\nmetadata:\r\n\tby: a: b\r\n---\r\n',
    "dated": "---\nname: dated\ndescription: Typed values.\nday: 2026-01-02\non: yes\nmode: 0755\nsize: 1e3\n---\n",
    "demanding": f"---\nname: demanding\ndescription: Needs much.\ncompatibility: {'Needs a tool. ' * 50}\n---\n",
}


@pytest.fixture(scope="session", autouse=True)
def isolated():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == [], "use interop/run"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)


@pytest.fixture
def skills(home):
    """Configures every awkward skill, a clash of names, nested skills and a real server. Gives their number."""
    cases = shutil.copytree(REPOSITORY / "crates/skillway-cli/tests/cases/skills", home.path / "cases")
    count = 0
    for file in cases.glob("*/expected.json"):
        expected = json.loads(file.read_text())
        count += expected["loads"]
        for link, target in expected.get("links", {}).items():
            (file.parent / link).symlink_to(target)
    for name, content in AWKWARD.items():
        home.write(f"more/{name}/SKILL.md", content)
    # The directory scenario looks only at the first skill, and fails if that has no folder.
    home.write("more/4096/references/a.md", "A reference.")
    home.write("more/mcp-memory/SKILL.md", "---\nname: mcp-memory\ndescription: Use when: recalling.\n---\nGuide.\n")
    home.write("more/tide-table/SKILL.md", "---\nname: tide-table\ndescription: A namesake.\n---\n")
    home.write(
        "config.toml",
        f"""
        skills.cases.path = "cases"
        skills.more.path = "more"
        skills.examples.path = "{REPOSITORY}/examples/skills"
        servers.memory.command = "{NODE_PROGRAMS}/mcp-server-memory"
        servers.everything.command = "{NODE_PROGRAMS}/mcp-server-everything"
        """,
    )
    assert home.run(SKILLWAY, "refresh").returncode == 0
    return count + len(AWKWARD) + len(["mcp-memory", "tide-table", "everything"]) + 3


@pytest.fixture
def publisher(home):
    """The command of agentskills-mcp-server, publishing the skill `tides` from the folder `published`."""
    frontmatter = "name: tides\ndescription: >\n  Gives the tides.\nmetadata:\n  version: '1.0'\n"
    home.write("published/tides/SKILL.md", f"---\n{frontmatter}---\nConsult the table.\n")
    home.write("published/tides/references/table.md", "High water at 06:12.\r\n")
    home.write("published/tides/assets/chart.png", b"\x89PNG\x00\xff")
    entry = {"id": "tides", "provider": "fs", "options": {"root": str(home.path / "published")}}
    config = home.write("server.json", json.dumps({"name": "reference", "skills": [entry]}))
    return [sys.executable, "-m", "agentskills_mcp_server", "--config", str(config)]
