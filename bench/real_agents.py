"""Five real agents with seven real servers each, before and after `setup`. The model is scripted."""

import statistics
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from agents import AGENTS, Agent, prompt_tokens
from figures import Comparison, pss_mib, scratch
from harness import NODE_PROGRAMS, PATIENCE, PYTHON_PROGRAMS
from scripted_model import Json, scripted

RUNS = 3
# Some agents ask the model before their servers have started. They get this many seconds more.
SETTLING = 5


class Run(NamedTuple):
    seconds: float
    """From the agent's start to its first request."""
    running: float
    """How many of the seven servers run."""
    mib: float
    """The memory of all that the agent started for its servers, Skillway included."""
    tokens: float


def real_servers(agent: Agent) -> dict[str, Json]:
    folder = str(agent.project)
    agent.home.run("git", "init", folder)
    commands: dict[str, list[str | Path]] = {
        "everything": [NODE_PROGRAMS / "mcp-server-everything"],
        "filesystem": [NODE_PROGRAMS / "mcp-server-filesystem", folder],
        "git": [PYTHON_PROGRAMS / "mcp-server-git", "--repository", folder],
        "memory": [NODE_PROGRAMS / "mcp-server-memory"],
        "playwright": [NODE_PROGRAMS / "playwright-mcp", "--headless"],
        "thinking": [NODE_PROGRAMS / "mcp-server-sequential-thinking"],
        "time": [PYTHON_PROGRAMS / "mcp-server-time"],
    }
    return {name: {"command": str(program), "args": args} for name, (program, *args) in commands.items()}


def once(agent: Agent, servers: dict[str, Json]) -> Run:
    """Holds the model's first answer back, and meanwhile looks at the agent's processes."""
    programs = {server["command"] for server in servers.values()}
    asked, measured = threading.Event(), threading.Event()

    def hold() -> None:
        asked.set()
        measured.wait(PATIENCE)

    began = time.perf_counter()
    with scripted([], agent.model_port, hold) as model, agent.start(model) as process:
        agent.model_port = int(model.origin.rpartition(":")[2])
        try:
            assert asked.wait(PATIENCE), f"{agent.id} did not ask the model"
            seconds = time.perf_counter() - began
            time.sleep(SETTLING)
            children = psutil.Process(process.pid).children(recursive=True)
            ours = [child for child in children if child.name() == "skillway"]
            running = [child for child in children if child not in ours and programs & {*child.cmdline()}]
            mib = pss_mib(ours + running)
            measured.set()
            process.communicate(timeout=PATIENCE)
        finally:
            process.kill()
    return Run(seconds, len(running), mib, prompt_tokens(model.turns[0]))


def median_run(agent: Agent, servers: dict[str, Json]) -> Run:
    """The first run warms the disk's cache, and ours."""
    runs = [once(agent, servers) for _ in range(1 + RUNS)][1:]
    return Run(*map(statistics.median, zip(*runs, strict=True)))


def measure() -> Iterator[Comparison]:
    for kind in AGENTS:
        with scratch() as home:
            agent = kind(home, waits_for_servers=False)
            servers = real_servers(agent)
            agent.configure({})
            bare = prompt_tokens(agent.converse()[0])
            agent.configure(servers)
            before = median_run(agent, servers)
            ways = {server["via"] for server in agent.servers_in(agent.set_up())}
            after = median_run(agent, servers)
        assert before.running == len(servers), f"{agent.id} ran {before.running} servers"
        yield Comparison(f"{agent.id}, memory of seven servers", "MiB", after.mib, "direct", before.mib)
        print(
            f"  by way of {', '.join(ways)}: {before.running} to {after.running} servers running;",
            f"{before.seconds:.1f} to {after.seconds:.1f} s to the first request;",
            f"{before.tokens - bare:,} to {after.tokens - bare:,} tokens",
        )
