"""What stands between Skillway and a hosted server: an OAuth issuer, certificates and proxies."""

import json
import re
import select
import socket
import socketserver
import subprocess
import sys
import threading
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import PATIENCE, SKILLWAY

HERE = Path(__file__).parent


@pytest.fixture(autouse=True)
def stop_the_daemon(home):
    yield
    home.run(SKILLWAY, "stop")


def test_a_real_issuer_completes_a_login_a_call_and_two_refreshes(home):
    with home.serving(["node", HERE / "issuer.mjs"]) as url:
        home.write("config.toml", f"servers.tides.url = {url!r}")
        command = [SKILLWAY, "login", "tides", "--no-browser"]
        options = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=home.environment, cwd=home.path, **options) as login:
            said = ""
            while not (link := re.search(r"http://\S+code_challenge\S+", said)):
                said += (line := login.stderr.readline())
                assert line, said
            browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor())
            assert b"Logged in" in browser.open(link[0], timeout=PATIENCE).read()
            assert login.wait(PATIENCE) == 0
        for _ in range(3):
            called = home.run(SKILLWAY, "call", "tides", "whoami")
            assert called.stdout == "tester tides\n", called.stderr
        grants = json.load(urllib.request.urlopen(url.replace("/mcp", "/grants")))
    assert grants == ["authorization_code", "refresh_token", "refresh_token"]


def certificate(home, name, subject, *more):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
    made = home.run("openssl", "req", "-x509", *key, "-out", f"{name}.pem", "-subj", f"/CN={subject}", *more)
    assert made.returncode == 0, made.stderr


def signed_by_own_authority(home, host):
    certificate(home, "ca", "Authority")
    leaf = ["-addext", f"subjectAltName=DNS:{host}", "-addext", "basicConstraints=CA:FALSE"]
    certificate(home, "server", "Server", "-CA", "ca.pem", "-CAkey", "ca.key", *leaf)


@contextmanager
def over_https(home, host):
    """Configures a server with `server.pem` under the name `host`."""
    with home.serving([sys.executable, HERE / "odd_server.py", "none", "json", "server.pem", "server.key"]) as url:
        home.write("config.toml", f"servers.s.url = {url.replace('127.0.0.1', host)!r}")
        yield


def call(home, **variables):
    """What a call prints, on either stream."""
    done = home.run("env", *(f"{name}={value}" for name, value in variables.items()), SKILLWAY, "call", "s", "hello")
    home.run(SKILLWAY, "stop")
    return done.stdout + done.stderr


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"])
def test_a_private_authority_is_trusted_only_when_named_and_only_for_its_names(home, variable):
    signed_by_own_authority(home, "localhost")
    with over_https(home, "localhost"):
        assert "its certificate is not trusted" in call(home)
        assert call(home, **{variable: home.path / "ca.pem"}) == "high at noon\n"
    with over_https(home, "127.0.0.1"):
        assert "its certificate is not trusted" in call(home, **{variable: home.path / "ca.pem"})


@pytest.mark.parametrize(
    ("subject", "more", "is_trusted"),
    [
        ("localhost", [], True),
        ("Server", ["-addext", "subjectAltName=DNS:localhost"], True),
        ("other.example", [], False),
        ("localhost", ["-addext", "subjectAltName=DNS:other.example"], False),
        ("localhost", ["-not_before", "20200101000000Z", "-not_after", "20200102000000Z"], False),
    ],
)
def test_a_self_signed_certificate_is_judged_as_node_judges_it(home, subject, more, is_trusted):
    certificate(home, "server", subject, *more)
    certificate(home, "another", subject, *more)
    with over_https(home, "localhost"):
        url = re.search(r"https://[^']+", (home.path / "config.toml").read_text())[0]
        by_node = home.run("env", "NODE_EXTRA_CA_CERTS=server.pem", "node", HERE / "official_client.mjs", url)
        assert (by_node.returncode == 0) == is_trusted
        assert (call(home, SSL_CERT_FILE=home.path / "server.pem") == "high at noon\n") == is_trusted
        assert "its certificate is not trusted" in call(home, SSL_CERT_FILE=home.path / "another.pem")


def test_plain_http_needs_no_certificates(home):
    with home.serving([sys.executable, HERE / "odd_server.py", "none", "json"]) as url:
        home.write("config.toml", f"servers.s.url = {url!r}")
        assert call(home, SSL_CERT_FILE=home.write("empty.pem", ""), SSL_CERT_DIR="nowhere") == "high at noon\n"


class Tunnel(socketserver.BaseRequestHandler):
    """A proxy that speaks CONNECT and SOCKS 5, and finds every host on loopback."""

    def handle(self):
        first = self.request.recv(4096)
        if first.startswith(b"CONNECT"):
            port = int(first.split()[1].split(b":")[1])
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            self.request.sendall(b"\x05\x00")
            port = int.from_bytes(self.request.recv(4096)[-2:])
            self.request.sendall(b"\x05\x00\x00\x01" + bytes(6))
        self.server.requests.append(first)
        with socket.create_connection(("127.0.0.1", port)) as server:
            other = {self.request: server, server: self.request}
            while data := (ready := select.select([*other], [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


def test_https_goes_through_either_kind_of_proxy_unless_no_proxy_names_the_host(home):
    signed_by_own_authority(home, "tides.example")
    trusted = {"SSL_CERT_FILE": home.path / "ca.pem"}
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy, over_https(home, "tides.example"):
        proxy.requests = []
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{proxy.server_address[1]}"
        assert "cannot be reached" in call(home, HTTPS_PROXY=address, NO_PROXY=".example", **trusted)
        assert proxy.requests == []
        assert call(home, HTTPS_PROXY=f"http://user:secret@{address}", **trusted) == "high at noon\n"
        assert b"Basic dXNlcjpzZWNyZXQ=" in proxy.requests[0]
        for scheme in ["socks5", "socks5h"]:
            assert call(home, ALL_PROXY=f"{scheme}://{address}", **trusted) == "high at noon\n"
        proxy.shutdown()
