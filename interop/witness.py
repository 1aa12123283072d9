"""A stdio MCP server that records all that reaches it: witness.py SCRIPT.json

The script is a JSON object, and a capture of a real server's `tools` and `instructions` is one. It may also have:

- `capabilities`, in place of tools alone;
- `modern`: true to answer `server/discover`, as a server of MCP 2026-07-28 does;
- `asks_for_roots`: true to ask for the client's roots as soon as the handshake ends.

Each start and each message becomes a line of SCRIPT.jsonl. A call's `seconds` delays its answer, and its `rows`
makes the answer a JSON list of that length.
"""

import json
import os
import sys
import threading
import time
from pathlib import Path
from typing import Any

type Json = dict[str, Any]

SCRIPT_FILE = Path(sys.argv[1])
SCRIPT: Json = json.loads(SCRIPT_FILE.read_text())
OUTPUT = threading.Lock()


def record(event: Json) -> None:
    with SCRIPT_FILE.with_suffix(".jsonl").open("a") as log:
        log.write(json.dumps(event) + "\n")


def send(message: Json) -> None:
    with OUTPUT:
        print(json.dumps({"jsonrpc": "2.0"} | message), flush=True)


def run_tool(params: Json) -> Json:
    arguments = params.get("arguments") or {}
    time.sleep(arguments.get("seconds", 0))
    if "rows" not in arguments:
        return {"content": [{"type": "text", "text": f"Witnessed {params['name']}."}]}
    table = {"rows": [{"number": number, "text": "x" * 30} for number in range(arguments["rows"])]}
    return {"content": [{"type": "text", "text": json.dumps(table)}], "structuredContent": table}


def result_of(method: str, params: Json) -> Json | None:
    about = {"capabilities": SCRIPT.get("capabilities", {"tools": {}})}
    about |= {"instructions": SCRIPT["instructions"]} if SCRIPT.get("instructions") else {}
    info = {"name": SCRIPT_FILE.stem, "version": "1"}
    match method:
        case "server/discover" if SCRIPT.get("modern"):
            return about | {"supportedVersions": ["2026-07-28"], "_meta": {"io.modelcontextprotocol/serverInfo": info}}
        case "initialize":
            return about | {"protocolVersion": params["protocolVersion"], "serverInfo": info}
        case "tools/list":
            return {"tools": SCRIPT["tools"]}
        case "prompts/list":
            return {"prompts": []}
        case "resources/list":
            return {"resources": []}
        case "tools/call":
            return run_tool(params)
        case "ping" | "logging/setLevel":
            return {}
    return None


def answer(request: Json) -> None:
    result = result_of(request["method"], request.get("params") or {})
    if result is None:
        send({"id": request["id"], "error": {"code": -32601, "message": "Method not found"}})
    else:
        modern = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"} if SCRIPT.get("modern") else {}
        send({"id": request["id"], "result": result | modern})


def main() -> None:
    record({"start": {"variables": dict(os.environ), "folder": os.getcwd(), "parent": os.getppid()}})
    for line in sys.stdin:
        message = json.loads(line)
        record(message)
        match message.get("method"):
            case "notifications/initialized" if SCRIPT.get("asks_for_roots"):
                send({"id": "roots", "method": "roots/list"})
            case "subscriptions/listen":
                stream = {"io.modelcontextprotocol/subscriptionId": message["id"]}
                accepted = {"notifications": message["params"]["notifications"], "_meta": stream}
                send({"method": "notifications/subscriptions/acknowledged", "params": accepted})
            case str() if "id" in message:
                threading.Thread(target=answer, args=[message], daemon=True).start()


if __name__ == "__main__":
    main()
