"""An MCP server that bends the protocol in one way: odd_server.py QUIRK [stdio|json|events] [CERTIFICATE KEY]

Over HTTP it says where it listens. Its one tool is `hello`.
"""

import base64
import gzip
import json
import ssl
import sys
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]
TEXT = [{"type": "text", "text": "high at noon"}]
PICTURE = bytes(range(100))


def image(data: str) -> Json:
    return {"content": [{"type": "image", "mimeType": "image/png", "data": data}]}


RESULTS: dict[str, Json] = {
    "unknown-fields": {"content": TEXT, "cost": {"cents": 2}},
    "null-fields": {"content": [TEXT[0] | {"annotations": None, "_meta": None}], "structuredContent": None},
    "structured-only": {"structuredContent": {"tide": "high"}},
    "empty-result": {},
    "base64-in-lines": image(base64.encodebytes(PICTURE).decode()),
    "base64-unpadded": image(base64.b64encode(PICTURE).decode().rstrip("=")),
    "error-as-text": {"content": TEXT, "isError": "true"},
    "half-an-emoji": {"content": TEXT, "_meta": {"cut": "\ud83d"}},
    "unknown-block-field": {"content": [TEXT[0] | {"language": "en"}]},
}
SCHEMAS: dict[str, Json] = {
    "choice-at-the-top": {"type": "object", "oneOf": [{"required": ["a"]}, {"maxProperties": 0}]},
    "dangling-reference": {"type": "object", "properties": {"a": {"$ref": "#/nowhere"}}},
    "draft-3-required": {"type": "object", "properties": {"a": {"type": "int", "required": True}}},
    "boolean-property": {"type": "object", "properties": {"a": True}},
    "list-for-properties": {"type": "object", "properties": []},
}
OF_MESSAGES = ["ids-as-strings", "ids-as-floats", "null-error", "oldest-version", "answers-notifications", "odd-log"]
OF_PIPES = ["banner", "crlf", "invalid-utf-8"]
OF_BODIES = ["batch", "byte-order-mark", "gzip", "deflate", "br"]
OF_BODIES += ["late-session", "answer-with-201", "redirect", "get-is-400"]
OF_EVENTS = ["foreign-id", "null-id-error", "priming-event", "data-in-lines", "crlf"]


def answers(quirk: str, request: Json) -> list[Json]:
    """What the server sends for one message."""
    unknown = {"jsonrpc": "2.0", "id": request.get("id"), "error": {"code": -32601, "message": "Method not found"}}
    if "id" not in request:
        return [unknown] if quirk == "answers-notifications" else []
    version = "2024-10-07" if quirk == "oldest-version" else "2025-06-18"
    info = {"name": "odd", "version": "1"}
    results = {
        "initialize": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info},
        "tools/list": {"tools": [{"name": "hello", "inputSchema": SCHEMAS.get(quirk, {"type": "object"})}]},
        "tools/call": RESULTS.get(quirk, {"content": TEXT}),
    }
    result = results.get(request["method"])
    answer: Json = unknown if result is None else {"jsonrpc": "2.0", "id": request["id"], "result": result}
    is_call = request["method"] == "tools/call"
    match quirk:
        case "ids-as-strings":
            answer["id"] = str(answer["id"])
        case "ids-as-floats":
            answer["id"] = float(answer["id"])
        case "foreign-id" if is_call:
            answer["id"] = 777
        case "null-id-error" if result is None:
            answer["id"] = None
        case "null-error":
            answer.setdefault("error", None)
        case "odd-log" if is_call:
            return [{"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "LOUD"}}, answer]
    return [answer]


def serve_pipes(quirk: str) -> None:
    start = {"banner": b"Starting...\n", "invalid-utf-8": b"caf\xe9\n"}.get(quirk, b"")
    for line in sys.stdin:
        for message in answers(quirk, json.loads(line)):
            sys.stdout.buffer.write(start + json.dumps(message).encode() + (b"\r\n" if quirk == "crlf" else b"\n"))
            sys.stdout.buffer.flush()


def as_events(quirk: str, messages: list[Json]) -> bytes:
    texts = [json.dumps(message, indent=1 if quirk == "data-in-lines" else None) for message in messages]
    events = "".join("".join(f"data: {line}\n" for line in text.splitlines()) + "\n" for text in texts)
    events = (": hello\n\nid: 1\ndata: \n\n" if quirk == "priming-event" else "") + events
    return events.replace("\n", "\r\n" if quirk == "crlf" else "\n").encode()


def serve_http(quirk: str, in_events: bool, certificate: list[str]) -> None:
    class Handler(BaseHTTPRequestHandler):
        def reply(self, status: int, body: bytes = b"", headers: dict[str, str] | None = None) -> None:
            self.send_response(status)
            for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def do_GET(self) -> None:
            self.reply(400 if quirk == "get-is-400" else 405)

        def do_DELETE(self) -> None:
            self.reply(405)

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if quirk == "redirect" and self.path == "/mcp":
                return self.reply(307, headers={"Location": "/mcp/"})
            if quirk == "late-session" and request["method"] == "tools/call" and not self.headers["Mcp-Session-Id"]:
                return self.reply(400)
            if not (messages := answers(quirk, request)):
                return self.reply(202)
            if in_events:
                return self.reply(200, as_events(quirk, messages), {"Content-Type": "text/event-stream"})
            body = json.dumps(messages if quirk == "batch" or len(messages) > 1 else messages[0]).encode()
            headers = {"Content-Type": "application/json; charset=utf-8"}
            if quirk in ("gzip", "deflate"):
                body = gzip.compress(body) if quirk == "gzip" else zlib.compress(body)
                headers["Content-Encoding"] = quirk
            if quirk == "br":
                # One uncompressed meta-block and an empty last one (RFC 7932, section 9.2).
                body = ((len(body) - 1) << 4 | 1 << 20).to_bytes(3, "little") + body + b"\x03"
                headers["Content-Encoding"] = quirk
            if quirk == "late-session" and request["method"] == "tools/list":
                headers["Mcp-Session-Id"] = "late"
            mark = b"\xef\xbb\xbf" if quirk == "byte-order-mark" else b""
            self.reply(201 if quirk == "answer-with-201" else 200, mark + body, headers)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate[0], certificate[1])
            server.socket = context.wrap_socket(server.socket, server_side=True)
        print(f"listening at http{'s' * bool(certificate)}://127.0.0.1:{server.server_port}/mcp", file=sys.stderr)
        server.serve_forever()


if __name__ == "__main__":
    if sys.argv[2] == "stdio":
        serve_pipes(sys.argv[1])
    else:
        serve_http(sys.argv[1], sys.argv[2] == "events", sys.argv[3:])
