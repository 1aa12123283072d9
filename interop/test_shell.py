"""`skillway call` on real servers."""

import ctypes
import functools
import http.server
import os
import platform
import re
import shutil
import struct
import subprocess
import threading
import time
from pathlib import Path

import pytest

from conformance_client import Person
from harness import NODE_PROGRAMS, SKILLWAY
from loopback import reserved_port


@pytest.fixture(autouse=True)
def stop_the_daemon(home):
    yield
    home.run(SKILLWAY, "stop")


def call(home, *words):
    done = home.run(SKILLWAY, "call", *words)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_browser_keeps_its_page_between_calls_and_a_screenshot_is_a_file(home):
    home.write("site/index.html", "<title>Harbour</title><h1>High tide at noon</h1>")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=home.path / "site")
    arguments = ["--headless", "--isolated", "--executable-path", shutil.which("chromium")]
    arguments += ["--no-sandbox"] if os.geteuid() == 0 else []
    home.write("config.toml", f'[servers.browser]\ncommand = "{NODE_PROGRAMS}/playwright-mcp"\nargs = {arguments}')
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        call(home, "browser", "browser_navigate", "--url", f"http://127.0.0.1:{site.server_port}/")
        assert "High tide at noon" in call(home, "browser", "browser_snapshot")
        printed = call(home, "browser", "browser_take_screenshot", "--scale", "css")
        site.shutdown()
    picture = re.search(r"^\[image/png, \d+ bytes\] (.*)$", printed, re.MULTILINE)[1]
    assert Path(picture).read_bytes().startswith(b"\x89PNG") and len(printed) < 1000
    assert home.processes("chromium") != []
    home.run(SKILLWAY, "stop")
    assert home.processes("playwright") == []


@pytest.mark.parametrize(("mode", "path"), [("streamableHttp", "mcp"), ("sse", "sse")])
def test_the_everything_server_is_reached_over_each_http_transport(home, mode, path):
    port = reserved_port()
    home.write("config.toml", f'servers.far.url = "http://127.0.0.1:{port}/{path}"')
    command = [NODE_PROGRAMS / "mcp-server-everything", mode]
    with subprocess.Popen(command, env=home.environment | {"PORT": str(port)}, stdout=subprocess.DEVNULL) as server:
        try:
            while "nothing listens there" in home.run(SKILLWAY, "refresh").stderr:
                assert server.poll() is None
                time.sleep(0.1)
            assert call(home, "far", "echo", "--message", "007") == "Echo: 007\n"
            assert "Paris" in home.run(SKILLWAY, "show", "far", "prompt:args-prompt?city=Paris").stdout
        finally:
            server.terminate()


def forbid_sockets():
    """A seccomp filter that fails `connect` and `bind`, as Codex's sandbox does."""
    connect, bind = {"x86_64": (42, 49), "aarch64": (203, 200)}[platform.machine()]
    load, equals, returns, allow, eperm = 0x20, 0x15, 0x06, 0x7FFF0000, 0x00050001
    steps = [
        (load, 0, 0, 0),
        (equals, 2, 0, connect),
        (equals, 1, 0, bind),
        (returns, 0, 0, allow),
        (returns, 0, 0, eperm),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    libc, no_new_privileges, set_seccomp = ctypes.CDLL(None), 38, 22
    assert libc.prctl(no_new_privileges, 1, 0, 0, 0) == 0
    assert libc.prctl(set_seccomp, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0) == 0


@pytest.mark.parametrize("read_only", [False, True])
def test_a_sandbox_without_sockets_gets_its_call_and_one_note(home, read_only):
    home.write(
        "config.toml",
        f'servers.s.command = "{NODE_PROGRAMS}/mcp-server-everything"\nservers.far.url = "http://127.0.0.1:9"',
    )
    mount = 'mount --bind "$HOME" "$HOME" && mount -o remount,bind,ro "$HOME" && ! touch "$HOME/x" 2>&- && exec "$@"'
    sandbox = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"] if read_only else []

    def run(*words):
        command = [*sandbox, SKILLWAY, "call", *words]
        return subprocess.run(
            command, env=home.environment, preexec_fn=forbid_sockets, capture_output=True, text=True, timeout=60
        )

    done = run("s", "echo", "--message", "hi")
    assert (done.stdout, done.returncode, done.stderr.count("\n")) == ("Echo: hi\n", 0, 1), done.stderr
    assert "its state is not kept" in done.stderr and home.processes() == []
    blocked = run("far", "echo")
    assert blocked.returncode == 3 and "a sandbox or a firewall forbids connections" in blocked.stderr


def test_a_terminal_shows_progress_and_asks_before_a_confirmed_call(home):
    home.write("config.toml", f'[servers.s]\ncommand = "{NODE_PROGRAMS}/mcp-server-everything"\nconfirm = ["get-sum"]')
    person = Person(home)
    slow = person.at_terminal("call", "s", "trigger-long-running-operation", "--duration", "0.2", "--steps", "2")
    assert "[1/2]" in slow.stderr and "completed" in slow.stdout
    summed = person.at_terminal("call", "s", "get-sum", "--a", "2", "--b", "3")
    assert "Allow s.get-sum?" in summed.stderr and "5" in summed.stdout
    assert home.run(SKILLWAY, "call", "s", "get-sum", "--a", "2", "--b", "3").returncode == 4
