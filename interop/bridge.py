"""Offers a stdio MCP server over Streamable HTTP, and changes no message: bridge.py COMMAND [ARGUMENT...]

The conformance suite speaks only HTTP. A legacy session gets a process of its own, as an agent would start one,
and the requests of the modern era share two. One gets only the lists, since `wrap` caches no list of a server that
has been used. The bridge checks no header, so the scenarios for those fail with any server behind it.
"""

import itertools
import json
import queue
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

type Json = dict[str, Any]

SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"
VERSION = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"


class Connection:
    """One process, and the requests that it has yet to answer."""

    def __init__(self) -> None:
        self.process = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.streams: dict[int, queue.Queue[Json]] = {}
        self.numbers = itertools.count(1)
        self.writing = threading.Lock()
        threading.Thread(target=self.read, daemon=True).start()

    def read(self) -> None:
        assert self.process.stdout
        for line in self.process.stdout:
            message = json.loads(line)
            subscription = (message.get("params") or {}).get("_meta", {}).get(SUBSCRIPTION)
            latest = max(self.streams, default=0)
            number = (subscription or latest) if "method" in message else message.get("id")
            self.streams.get(number or latest, queue.Queue()).put(message)

    def send(self, message: Json) -> None:
        assert self.process.stdin
        with self.writing:
            print(json.dumps(message), file=self.process.stdin, flush=True)


def is_modern_list(message: Json) -> bool:
    """Whether it asks for a list, and validly: the suite also sends such requests with a broken `_meta`."""
    meta = (message.get("params") or {}).get("_meta") or {}
    is_valid = meta.get(VERSION) == "2026-07-28" and CAPABILITIES in meta
    return is_valid and message.get("method", "").endswith(("/discover", "/list"))


CONNECTIONS: dict[str, Connection] = {}
CONNECTING = threading.Lock()


class Handler(BaseHTTPRequestHandler):
    def begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self) -> None:
        self.begin(405, {})

    def do_DELETE(self) -> None:
        self.begin(405, {})

    def do_POST(self) -> None:
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_new_session = message.get("method") == "initialize"
        session = str(uuid.uuid4()) if is_new_session else self.headers.get("Mcp-Session-Id", "")
        if not session and is_modern_list(message):
            session = "lists"
        with CONNECTING:
            connection = CONNECTIONS.get(session) or CONNECTIONS.setdefault(session, Connection())
        if "method" in message and "id" in message:
            self.relay(connection, message, {"Mcp-Session-Id": session} if is_new_session else {})
        else:
            connection.send(message)
            self.begin(202, {})

    def relay(self, connection: Connection, request: Json, headers: dict[str, str]) -> None:
        """Requests share a pipe, so each goes under a number of its own."""
        number = next(connection.numbers)
        stream = connection.streams[number] = queue.Queue()
        connection.send(request | {"id": number})
        reply = stream.get()
        is_answer = "method" not in reply
        self.begin(200, headers | {"Content-Type": "application/json" if is_answer else "text/event-stream"})
        frame = "{}" if is_answer else "data: {}\n\n"
        while "method" in reply:
            meta = (reply.get("params") or {}).get("_meta", {})
            meta |= {SUBSCRIPTION: request["id"]} if SUBSCRIPTION in meta else {}
            self.wfile.write(frame.format(json.dumps(reply)).encode())
            reply = stream.get()
        del connection.streams[number]
        self.wfile.write(frame.format(json.dumps(reply | {"id": request["id"]})).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        print(f"listening at http://127.0.0.1:{server.server_port}/mcp", file=sys.stderr, flush=True)
        server.serve_forever()
