"""Times `echo` on server-everything from a shell, three ways.

Each way has a warm server of its own. A time runs from the start of a process to its exit. The
ways take turns, so that a change in the machine's load reaches all of them.
"""

import json
import os
import socket
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from figures import BUILT, Comparison
from harness import NODE_PROGRAMS, SKILLWAY

HOME = Path(os.environ["HOME"])
ROUNDS, CALLS_IN_A_ROUND = 10, 20
WARM_UP_CALLS = 30


def request(method: str, params: dict[str, object]) -> str:
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


@contextmanager
def skillway(program: str, server: str) -> Iterator[list[str]]:
    os.environ["SKILLWAY_HOME"] = str(HOME)
    (HOME / "config.toml").write_text(f"[servers.everything]\ncommand = {json.dumps(server)}\n")
    try:
        yield [program, "call", "everything", "echo", "--message", "hi"]
    finally:
        subprocess.run([program, "stop"], check=True, stdout=subprocess.DEVNULL)


@contextmanager
def compressor(program: str, server: str) -> Iterator[list[str]]:
    scripts = HOME / ".local" / "bin"
    scripts.mkdir(parents=True)
    os.environ["PATH"] += f"{os.pathsep}{scripts}"
    command = [program, "--cli-mode", "-n", "everything", "--", server]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as bridge:
        try:
            if not any(b"CLI ready" in line for line in bridge.stdout or []):
                sys.exit("mcp-compressor did not start")
            yield [str(scripts / "everything"), "echo", "--message", "hi"]
        finally:
            bridge.terminate()


@contextmanager
def bare(program: str, server: str) -> Iterator[list[str]]:
    """A relay that hands each line from a socket to the server unread, and the answer back."""
    address = str(HOME / "bare.sock")
    with (
        subprocess.Popen([server], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child,
        socket.create_server(address, family=socket.AF_UNIX) as listener,
    ):

        def exchange(line: bytes) -> bytes:
            assert child.stdin and child.stdout
            child.stdin.write(line)
            child.stdin.flush()
            return next(answer for answer in child.stdout if b'"id":1' in answer)

        def relay() -> None:
            while True:
                with listener.accept()[0] as client:
                    client.sendall(exchange(client.recv(4096)))

        client_info = {"name": "bare", "version": "1"}
        hello = request("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client_info})
        exchange(f"{hello}\n".encode())
        threading.Thread(target=relay, daemon=True).start()
        try:
            yield [program, address, request("tools/call", {"name": "echo", "arguments": {"message": "hi"}})]
        finally:
            child.terminate()


def milliseconds(command: list[str]) -> float:
    began = time.perf_counter()
    run = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=True)
    took = time.perf_counter() - began
    if b"Echo: hi" not in run.stdout:
        sys.exit(f"{command[0]} did not echo: {run.stdout!r}")
    return took * 1000


def measure() -> Iterator[Comparison]:
    os.chdir(HOME)
    server = str(NODE_PROGRAMS / "mcp-server-everything")
    with ExitStack() as stack:
        commands = [
            stack.enter_context(skillway(SKILLWAY, server)),
            stack.enter_context(compressor(str(BUILT / "peer" / "bin" / "mcp-compressor"), server)),
            stack.enter_context(bare(str(BUILT / "bare_client"), server)),
        ]
        times: list[list[float]] = [[] for _ in commands]
        for calls in [WARM_UP_CALLS] + [CALLS_IN_A_ROUND] * ROUNDS:
            for samples, command in zip(times, commands, strict=True):
                samples += [milliseconds(command) for _ in range(calls)]
    ours, peer, floor = (statistics.median(samples[WARM_UP_CALLS:]) for samples in times)
    yield Comparison("A warm shell call", "ms", ours, "mcp-compressor", peer, 1 / 15)
    yield Comparison("The same, beside the least possible", "ms", ours, "bare socket client", floor, 2.5)
