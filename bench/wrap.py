"""`wrap` in front of server-everything, beside that server itself."""

import json
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

from figures import Comparison, pss_mib, scratch, within
from harness import NODE_PROGRAMS, SKILLWAY, Home
from pipe import Pipe, piped

STARTS = 11
ROUNDS, CALLS_IN_A_ROUND = 50, 100
DIRECT: list[str | Path] = [NODE_PROGRAMS / "mcp-server-everything"]
WRAPPED: list[str | Path] = [SKILLWAY, "wrap", "everything", "--", *DIRECT]


def ask(client: Pipe, method: str, **params: object) -> dict[str, Any]:
    """Sends a request as a client of MCP 2025-11-25 does, and skips the notices before its answer."""
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    answer = json.loads(client.exchange(f"{json.dumps(request)}\n".encode()))
    while "method" in answer:
        answer = json.loads(client.output.readline())
    return dict(answer["result"])


@contextmanager
def listed(home: Home, command: list[str | Path]) -> Iterator[Pipe]:
    """A client that has made the handshake and has the tools."""
    with piped(home, *command) as client:
        client_info = {"name": "bench", "version": "1"}
        ask(client, "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client_info)
        client.input.write(b'{"jsonrpc": "2.0", "method": "notifications/initialized"}\n')
        assert "echo" in [tool["name"] for tool in ask(client, "tools/list")["tools"]]
        yield client


def start(home: Home, command: list[str | Path]) -> tuple[float, float]:
    """Milliseconds from the start of the process to the tools, and the memory of all its processes then."""
    with listed(home, command) as client:
        took = client.age()
        time.sleep(0.5)
        process = psutil.Process(client.pid)
        return took, pss_mib([process, *process.children(recursive=True)])


def echo(client: Pipe) -> float:
    began = time.perf_counter()
    result = ask(client, "tools/call", name="echo", arguments={"message": "hi"})
    took = time.perf_counter() - began
    assert result["content"][0]["text"] == "Echo: hi"
    return took * 1000


def measure() -> Iterator[Comparison]:
    with scratch() as home:
        # The first start fills the cache.
        starts = [[start(home, command) for command in [WRAPPED, DIRECT]] for _ in range(1 + STARTS)][1:]
        ours, theirs = ([*map(statistics.median, zip(*way, strict=True))] for way in zip(*starts, strict=True))
        yield Comparison("Wrapped, to the list of tools", "ms", ours[0], "server-everything", theirs[0], 1 / 20)
        yield Comparison("Wrapped, memory until a call", "MiB", ours[1], "server-everything", theirs[1], 1 / 10)

        times: tuple[list[float], list[float]] = ([], [])
        with listed(home, WRAPPED) as wrapped, listed(home, DIRECT) as direct:
            for _ in range(2 * ROUNDS):
                for client, samples in zip([wrapped, direct], times, strict=True):
                    samples += [echo(client) for _ in range(CALLS_IN_A_ROUND)]
        [recorded] = json.loads(home.run(SKILLWAY, "log", "--totals", "--json").stdout)["totals"]
        assert recorded["calls"] == len(times[0]), f"not every call is in the history: {recorded}"
    # The first half warms up.
    through, alone = (statistics.median(samples[len(samples) // 2 :]) for samples in times)
    yield Comparison("Wrapped, a small call", "ms", through, "server-everything", alone)
    within("What wrap adds to that call", through - alone, "ms", 0.2)
    print(f"The first call, which starts the server: {times[0][0]:.0f} ms")
