"""A remote MCP server on loopback that records the tools that are called. It is also its own HTTP proxy."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler

from agents import tool
from loopback import serving
from scripted_model import Json


@dataclass
class RemoteWitness:
    origin: str = ""
    calls: list[str] = field(default_factory=list)


def _answer(request: Json) -> Json:
    match request["method"]:
        case "initialize":
            version = request["params"]["protocolVersion"]
            info = {"name": "remote", "version": "1"}
            return {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info}}
        case "tools/list":
            return {"result": {"tools": [tool("query")]}}
        case "tools/call":
            return {"result": {"content": [{"type": "text", "text": "Witnessed query."}]}}
    return {"error": {"code": -32601, "message": "Method not found"}}


@contextmanager
def remote_witness(wants_login_for_calls: bool = False) -> Iterator[RemoteWitness]:
    witness = RemoteWitness()

    class Handler(BaseHTTPRequestHandler):
        def reply(self, status: int, body: Json | None = None) -> None:
            content = json.dumps(body).encode() if body else b""
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def do_GET(self) -> None:
            if wants_login_for_calls and "/.well-known/oauth-protected-resource" in self.path:
                self.reply(200, {"resource": f"{witness.origin}/mcp", "authorization_servers": [witness.origin]})
            else:
                self.reply(404 if "/.well-known/" in self.path else 405)

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            is_call = request["method"] == "tools/call"
            if is_call and wants_login_for_calls:
                self.reply(401)
            elif "id" not in request:
                self.reply(202)
            else:
                witness.calls += [request["params"]["name"]] if is_call else []
                self.reply(200, {"jsonrpc": "2.0", "id": request["id"]} | _answer(request))

        def log_message(self, format: str, *args: object) -> None:
            pass

    with serving(Handler) as origin:
        witness.origin = origin
        yield witness
