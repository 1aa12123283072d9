"""The input tokens and turns of whole tasks, replayed on real catalogs. docs/performance.md has the method."""

import json
import re
import sqlite3
import statistics
import time
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import retrieval
from figures import Comparison, scratch, tokens
from harness import SKILLWAY, Home
from pipe import Pipe, piped
from retrieval import Servers, add_model, configure, tools_in
from team import scripted

# Tokens of the host's own prompt, the user's request, a call, and a real tool's result.
HOST, REQUEST, CALL, RESULT = 25_000, 100, 50, 500
# The price of a token that is read from the prompt cache, and of one that is written to it.
CACHE_READ, CACHE_WRITE = 0.1, 1.25
SIZES = [1, 5, 20]

# What the agent would search for, and the `SERVER:TOOL` that it needs.
type Step = list[str]


@dataclass(frozen=True)
class Replay:
    # Tokens of tools and skills in every turn.
    idle: int
    # Those of each reply that the model reads: every one takes another turn.
    replies: list[int]

    def cost(self, is_cached: bool) -> float:
        old, new = (CACHE_READ, CACHE_WRITE) if is_cached else (1, 1)
        sent, total = HOST + self.idle, 0.0
        for added in [REQUEST, *(CALL + reply for reply in self.replies)]:
            total += old * sent + new * added
            sent += added
        return total


def lazy(client: Pipe, pins: set[str], steps: list[Step], activates: bool = False) -> Replay:
    """For a tool whose signature it has not seen, it searches or `activates` the skill. Then it searches by name."""
    idle = tokens(client.result("server/discover")["instructions"]) + tokens(client.result("tools/list")["tools"])
    seen, replies = set(pins), []
    for query, tool in steps:
        server, name = tool.split(":")
        if activates and server not in seen:
            reply = client.tool("activate_skill", name=server)
            seen.update([server, *(f"{server}:{own}" for own in re.findall(r"`([\w-]+)\(", reply))])
            replies.append(tokens(reply))
        for attempt in [f"{server}.{name}"] if activates else [query, f"{server}.{name}"]:
            if tool not in seen:
                reply = client.tool("search_skills", query=attempt)
                seen.update(tools_in(reply))
                replies.append(tokens(reply))
        assert tool in seen, f"{tool} is not found by its name"
        replies.append(RESULT)
    return Replay(idle, replies)


def installed(home: Home, steps: list[Step]) -> Replay:
    """It reads the right skill at once, and a tool's `--help` where the skill does not have its signature."""
    files = {file.parent.name: file.read_text() for file in home.path.glob("exported/*/SKILL.md")}
    idle = sum(tokens(text.split("---")[1].split("metadata:")[0]) for text in files.values())
    read, replies = {}, []
    for server, tool in (tool.split(":") for _, tool in steps):
        if server not in read:
            [read[server]] = [text for name, text in files.items() if name.removeprefix("mcp-") == server]
            replies.append(tokens(read[server]))
        if f"`{tool}(" not in read[server]:
            usage = home.run(SKILLWAY, "call", server, tool, "--help")
            usage.check_returncode()
            read[server] += f"`{tool}("
            replies.append(tokens(usage.stdout))
        replies.append(RESULT)
    return Replay(idle, replies)


def suggested_pins(home: Home, past: list[list[Step]]) -> set[str]:
    """What `cost` suggests to one who did each of the `past` tasks on a day of its own."""
    home.run(SKILLWAY, "log").check_returncode()
    with closing(sqlite3.connect(home.path / "state/history/calls.sqlite")) as history, history:
        history.execute("DELETE FROM calls")
        for day, steps in enumerate(past, 1):
            calls = [(int(time.time() - day * 86_400) * 1000, *tool.split(":")) for _, tool in steps]
            history.executemany("INSERT INTO calls VALUES (NULL, ?, 'agent', ?, ?, 1, 'ok', 0, 0, NULL, NULL)", calls)
    return {f"{pin['skill']}:{pin['tool']}" for pin in json.loads(home.run(SKILLWAY, "cost", "--json").stdout)["pins"]}


def replays(home: Home, servers: Servers) -> dict[tuple[int, str], list[Replay]]:
    """Each task is cut into pieces of each size. Its pins come from the other tasks alone."""
    tasks: list[list[Step]] = list(tomllib.loads(Path(__file__).with_name("tasks.toml").read_text()).values())
    direct = json.loads(home.run(SKILLWAY, "cost", "--json").stdout)["direct"]
    found = defaultdict(list)
    for task in tasks:
        pins = suggested_pins(home, [other for other in tasks if other is not task])
        own = {name: [pin.split(":")[1] for pin in pins if pin.startswith(f"{name}:")] for name in servers}
        home.write("pinned.toml", "".join(f"{scripted(home, name, servers[name])}pin = {own[name]}\n" for name in own))
        with (
            piped(home, SKILLWAY, "serve") as plain,
            piped(home, SKILLWAY, "serve", "--config", "pinned.toml") as pinned,
        ):
            for size in SIZES:
                for steps in (task[start : start + size] for start in range(0, len(task), size)):
                    found[size, "direct"].append(Replay(direct, [RESULT] * size))
                    found[size, "lazy"].append(lazy(plain, set(), steps))
                    found[size, "lazy with pins"].append(lazy(pinned, pins, steps))
                    found[size, "lazy, activating"].append(lazy(plain, set(), steps, activates=True))
                    found[size, "installed skills"].append(installed(home, steps))
    return found


def break_even(size: int, cost: float, is_cached: bool) -> float:
    """The tokens of direct tools at which a task costs as much."""
    free, one = (Replay(idle, [RESULT] * size).cost(is_cached) for idle in [0, 1])
    return (cost - free) / (one - free)


def measure() -> Iterator[Comparison]:
    if not retrieval.CATALOGS:
        return print("SKIPPED: whole tasks need SKILLWAY_CATALOGS")
    with scratch() as home:
        configure(home, retrieval.catalogs())
        add_model(home)
        home.run(SKILLWAY, "export", "--to", "exported").check_returncode()
        found = replays(home, retrieval.catalogs())
        home.run(SKILLWAY, "stop")

    def mean(size: int, way: str, is_cached: bool) -> float:
        return statistics.mean(replay.cost(is_cached) for replay in found[size, way])

    print("| Calls | Way | Idle | Turns | Tokens | With caching | Break-even | With caching |")
    for (size, way), runs in found.items():
        costs = [mean(size, way, is_cached) for is_cached in [False, True]]
        even = [break_even(size, cost, bool(is_cached)) for is_cached, cost in enumerate(costs)]
        idle, turns = statistics.mean(run.idle for run in runs), statistics.mean(len(run.replies) + 1 for run in runs)
        rounded = [f"{round(figure, -2):,.0f}" for figure in costs + even]
        print(f"| {size} | {way} | {idle:,.0f} | {turns:.1f} | {' | '.join(rounded)} |")
    yield Comparison(
        "Five calls, if every schema is sent", "tokens", mean(5, "lazy", False), "direct MCP", mean(5, "direct", False)
    )
