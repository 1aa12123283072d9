"""The commands of the README and the guides print what those pages show, and the manual's links lead somewhere.

With no network here, `npx` and `uvx` start the pinned servers, and GitHub is a local folder.
"""

import json
import os
import re

import pytest

from harness import BUILT, NODE_PROGRAMS, PYTHON_PROGRAMS, REPOSITORY, SKILLWAY
from transcript import File, matches, steps, terminal

GUIDES = sorted((REPOSITORY / "docs" / "guides").glob("*.md"))
PAGES = [*REPOSITORY.glob("*.md"), *(REPOSITORY / "docs").rglob("*.md")]
GIT_CONFIG = """
[user]
name = you
email = you@example.com
[url "file://{home}/.github/"]
insteadOf = https://github.com/
"""


def furnish(home, page):
    """Gives the home what the page's reader has, and returns the shell's variables."""
    programs = home.path / ".local/bin"
    runners = {
        "npx": f'MEMORY_FILE_PATH=$HOME/.memory.jsonl exec "{NODE_PROGRAMS}/mcp-${{2#*/}}"',
        "uvx": f'exec "{PYTHON_PROGRAMS}/$1"',
    }
    for name, script in runners.items():
        home.write(f".local/bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)
    (programs / "skillway").symlink_to(SKILLWAY)
    home.write(".gitconfig", GIT_CONFIG.format(home=home.path))

    if page.stem in ("README", "agents"):
        servers = {
            "memory": {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-memory"]},
            "git": {"command": "uvx", "args": ["mcp-server-git"]},
        }
        home.write(".claude.json", json.dumps({"mcpServers": servers}))
    elif page.stem == "project":
        home.write(".claude.json", "{}")
        home.write(".claude/settings.json", "{}")
        origin = ".github/anthropics/skills.git"
        for name in ["webapp-testing", "other"]:
            home.write(f"{origin}/skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: Stands in.\n---\nText.\n")
        for words in [["init"], ["add", "."], ["commit", "-m", "x"]]:
            home.run("git", "-C", origin, *words).check_returncode()
    elif page.stem == "library":
        [source] = [step.content for step in steps(page.read_text()) if isinstance(step, File)]
        assert source == (REPOSITORY / "examples/compose/src/bin/greeter.rs").read_text()
        (home.path / "target/debug").mkdir(parents=True)
        (home.path / "target/debug/greeter").symlink_to(BUILT / "greeter")
    return {"PATH": f"{programs}:{os.environ['PATH']}"}


@pytest.mark.parametrize("page", [REPOSITORY / "README.md", *GUIDES], ids=lambda page: page.stem)
def test_each_command_prints_what_its_page_shows(home, page):
    assert any(steps(page.read_text()))
    with terminal(home.path, furnish(home, page)) as shell:
        for step in steps(page.read_text()):
            if isinstance(step, File):
                shell.write(step)
            else:
                printed = shell.run(step.line)
                assert matches(step.output, printed), f"$ {step.line}\n{printed}"


def test_only_numbers_and_omissions_may_differ():
    assert matches("Took 12.5 ms\n...\n1 server", "Took 740.1 ms\nmore\n1 server")
    assert not matches("1 server", "2 server")
    assert not matches("Done.", "Done.\nerror: no")


def test_every_link_leads_to_a_file_and_a_heading_and_the_index_has_every_page():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []
    index = (REPOSITORY / "docs/README.md").read_text()
    assert [page.name for page in PAGES if page.name != "README.md" and f"{page.name})" not in index] == []
