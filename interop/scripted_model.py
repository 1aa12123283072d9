"""A model on loopback that makes given tool calls, one a turn, and keeps what it is sent."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from typing import Any

from loopback import serving

type Json = dict[str, Any]


@dataclass(frozen=True)
class Call:
    """A call of the agent's tool `name`. A text in place of arguments is a custom tool's input."""

    name: str
    arguments: Json | str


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


def _message(call_id: str, call: Call | None) -> list[Json]:
    block: Json = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": "Finished."}
    if call is not None:
        block = {"type": "tool_use", "id": call_id, "name": call.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
    usage = {"input_tokens": 1, "output_tokens": 1}
    opening = {"id": f"for_{call_id}", "type": "message", "role": "assistant", "content": [], "usage": usage}
    return [
        {"type": "message_start", "message": opening | {"model": "scripted"}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def _candidate(_call_id: str, call: Call | None) -> list[Json]:
    part = {"functionCall": {"name": call.name, "args": call.arguments}} if call else {"text": "Finished."}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


# By the end of the path: OpenAI's Responses and Chat Completions, Anthropic's Messages, and Gemini's API.
_APIS: dict[str, Callable[[str, Call | None], list[Json]]] = {
    "/responses": _response,
    "/chat/completions": _completion,
    "/messages": _message,
    ":streamGenerateContent": _candidate,
}


@dataclass
class Model:
    """It speaks four vendors' APIs, all streamed."""

    calls: list[Call]
    before_answer: Callable[[], None]
    origin: str = ""
    turns: list[str] = field(default_factory=list)
    """The body of each request of the task, as opposed to one for a title."""

    @property
    def url(self) -> str:
        return f"{self.origin}/v1"

    def answer(self, path: str, body: str) -> list[Json] | None:
        """The events of the reply, or None for a request that only counts tokens."""
        api = next((api for ending, api in _APIS.items() if path.split("?")[0].endswith(ending)), None)
        if api is None:
            return None
        request = json.loads(body)
        is_turn = bool(request.get("tools") or request.get("input"))
        if is_turn:
            self.turns.append(body)
            self.before_answer()
        return api(f"call_{len(self.turns)}", self.calls.pop(0) if is_turn and self.calls else None)


def _event(event: Json) -> bytes:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


@contextmanager
def scripted(calls: Sequence[Call], port: int = 0, before_answer: Callable[[], None] = lambda: None) -> Iterator[Model]:
    model = Model(list(calls), before_answer)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            events = model.answer(self.path, self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream" if events else "application/json")
            self.end_headers()
            self.wfile.writelines(map(_event, events) if events else [b'{"input_tokens": 1, "totalTokens": 1}'])

        def log_message(self, format: str, *args: object) -> None:
            pass

    with serving(Handler, port) as origin:
        model.origin = origin
        yield model
