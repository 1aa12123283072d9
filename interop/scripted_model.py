"""A model on loopback that makes given tool calls, one a turn, and keeps what it is sent."""

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

type Json = dict[str, Any]


@dataclass(frozen=True)
class Call:
    """A call of the agent's tool `name`. A text in place of arguments is a custom tool's input."""

    name: str
    arguments: Json | str


@dataclass
class Model:
    """It speaks OpenAI's Responses and Chat Completions, both streamed."""

    calls: list[Call]
    url: str = ""
    turns: list[str] = field(default_factory=list)
    """The body of each request of the task, as opposed to one for a title."""

    def answer(self, path: str, body: str) -> list[Json]:
        request = json.loads(body)
        is_turn = bool(request.get("tools") or request.get("input"))
        self.turns += [body] if is_turn else []
        call = self.calls.pop(0) if is_turn and self.calls else None
        return (_response if path.endswith("/responses") else _completion)(f"call_{len(self.turns)}", call)


def _response(call_id: str, call: Call | None) -> list[Json]:
    item: Json
    if call is None:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Finished."}]}
    elif isinstance(call.arguments, str):
        item = {"type": "custom_tool_call", "call_id": call_id, "name": call.name, "input": call.arguments}
    else:
        item = {"type": "function_call", "call_id": call_id, "name": call.name, "arguments": json.dumps(call.arguments)}
    return [
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"for_{call_id}"}},
    ]


def _completion(call_id: str, call: Call | None) -> list[Json]:
    choice: Json = {"delta": {"content": "Finished."}, "finish_reason": "stop"}
    if call is not None:
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        made = {"index": 0, "id": call_id, "type": "function", "function": function}
        choice = {"delta": {"tool_calls": [made]}, "finish_reason": "tool_calls"}
    return [{"id": f"for_{call_id}", "choices": [{"index": 0} | choice]}]


@contextmanager
def scripted(calls: Sequence[Call]) -> Iterator[Model]:
    model = Model(list(calls))

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            events = model.answer(self.path, self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            self.wfile.writelines(f"data: {json.dumps(event)}\n\n".encode() for event in events)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        model.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield model
        finally:
            server.shutdown()
