"""Times the dashboard with 100 servers and 10,000 skills, beside one `skillway list` of them all."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle

import httpx2

from figures import scratch
from harness import SKILLWAY, Home
from team import scripted

PAGES = ["/", "/tokens", "/attention", "/servers", "/server?name=s7", "/skills", "/skills?q=report+42"]
PAGES += ["/skill?name=skill-42", "/workspace?name=all", "/workspace/tokens?name=all", "/activity"]


def fill(home: Home) -> None:
    for number in range(10_000):
        text = f"---\nname: skill-{number}\ndescription: Drafts report {number}.\n---\n{'Some text. ' * 300}"
        for file in ["SKILL.md", "references/a.md", "references/b.md"]:
            home.write(f"skills/skill-{number}/{file}", text)
    entries = []
    for number in range(100):
        fields = {f"field_{n}": {"type": "string", "description": f"Aspect {n} of kind {number}."} for n in range(6)}
        schema = {"type": "object", "properties": fields}
        tools = [{"name": f"tool_{n}", "description": f"Adjusts part {n}.", "inputSchema": schema} for n in range(20)]
        entries.append(scripted(home, f"s{number}", {"tools": tools}))
    home.write(
        "config.toml", "".join(entries) + "[skills.mine]\npath = 'skills'\n[workspaces.all]\ndeny = ['*.tool_0']"
    )
    home.run(SKILLWAY, "refresh").check_returncode()


def report(name: str, work: Callable[[], object]) -> None:
    times = []
    for _ in range(6):
        began = time.perf_counter()
        work()
        times.append((time.perf_counter() - began) * 1000)
    print(f"{name:32} first {times[0]:6.0f} ms, then {statistics.median(times[1:]):6.0f} ms")


def browse(home: Home) -> None:
    fill(home)
    report("skillway list", lambda: home.run(SKILLWAY, "list").check_returncode())
    with subprocess.Popen(
        [SKILLWAY, "ui", "--json"], cwd=home.path, env=home.environment, stdout=subprocess.PIPE
    ) as ui:
        assert ui.stdout is not None
        link = json.loads(ui.stdout.readline())["url"]
        root = link.split("/?")[0]
        try:
            headers = {"Origin": root, "Authorization": f"Bearer {link.split('token=')[1]}"}
            with httpx2.Client(base_url=root, headers=headers, timeout=60) as browser:

                def get(path: str) -> None:
                    browser.get(path).raise_for_status()

                def switch() -> None:
                    action = f"/server/switch?name=s7&tool=tool_1&list=deny&on={next(states)}"
                    browser.post(action).raise_for_status()
                    get("/server?name=s7")

                states = cycle(["", "on"])
                for path in PAGES:
                    report(path, partial(get, path))
                report("a switch, and its page", switch)
        finally:
            ui.terminate()


def measure() -> None:
    with scratch() as home:
        browse(home)
