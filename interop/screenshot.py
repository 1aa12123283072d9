"""Draws the README's picture of the dashboard, with real servers after `setup`: screenshot.py FILE

Run it as `interop/screenshot`, which installs what it needs.
"""

import json
import sys
import tempfile
from pathlib import Path

from browser import dashboard
from harness import NODE_PROGRAMS, PYTHON_PROGRAMS, SKILLWAY, Home


def set_up(home: Home) -> None:
    """Gives two agents the same servers, and runs `setup`."""
    notes = home.write("notes/todo.md", "").parent
    servers = {
        "everything": {"command": str(NODE_PROGRAMS / "mcp-server-everything")},
        "files": {"command": str(NODE_PROGRAMS / "mcp-server-filesystem"), "args": [str(notes)]},
        "git": {"command": str(PYTHON_PROGRAMS / "mcp-server-git")},
        "memory": {"command": str(NODE_PROGRAMS / "mcp-server-memory")},
    }
    for file in [".claude.json", ".gemini/settings.json"]:
        home.write(file, json.dumps({"mcpServers": servers}))
    home.write(".claude/settings.json", "{}")
    home.run(SKILLWAY, "setup", "--yes").check_returncode()


def main(picture: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder))
        set_up(home)
        with dashboard(home, height=620) as ui:
            ui.open("/agents")
            ui.page.screenshot(path=picture)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
