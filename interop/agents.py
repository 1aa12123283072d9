"""Five real coding agents: how each is configured, how it is run, and how its model calls a tool."""

import json
import os
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from harness import NODE_PROGRAMS, PATIENCE, SKILLWAY, Home
from loopback import reserved_port
from scripted_model import Call, Json, Model, scripted

PROMPT = "Do the task."


@dataclass(frozen=True)
class Witness:
    """A server that is run by witness.py, and what has reached it."""

    script: Path

    @classmethod
    def create(cls, home: Home, name: str, script: Json) -> "Witness":
        return cls(home.write(f"witnesses/{name}.json", json.dumps(script)))

    @property
    def entry(self) -> Json:
        return {"command": sys.executable, "args": [str(Path(__file__).with_name("witness.py")), str(self.script)]}

    def take_events(self) -> list[Json]:
        """What it has recorded since the last time."""
        log = self.script.with_suffix(".jsonl")
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return [json.loads(line) for line in lines]

    def take_calls(self) -> list[str]:
        """The tools that were called since the last time."""
        return [event["params"]["name"] for event in self.take_events() if event.get("method") == "tools/call"]


def tool(name: str, **more: object) -> Json:
    """The definition of a tool for a witness."""
    numbers = {"seconds": {"type": "number"}, "rows": {"type": "number"}}
    return {
        "name": name,
        "description": f"Does {name}.",
        "inputSchema": {"type": "object", "properties": numbers},
    } | more


@dataclass
class Agent(ABC):
    home: Home
    variables: dict[str, str] = field(default_factory=dict)
    """What the user's shell has besides the basic variables."""
    moved: dict[str, str] = field(default_factory=dict)
    """The servers that `setup` has put behind the gateway, and their names there."""
    model_port: int = field(default_factory=reserved_port)
    """It stays the same from run to run, as a real model's address does: servers see it among their variables."""
    waits_for_servers: bool = True
    """Codex goes on without a server that takes over a second to start, which a busy machine makes common."""

    id: ClassVar[str]
    file: ClassVar[str]
    skills: ClassVar[str]
    calls_from_code: ClassVar[bool] = False

    @property
    def project(self) -> Path:
        (self.home.path / "project").mkdir(exist_ok=True)
        return self.home.path / "project"

    @abstractmethod
    def configure(self, servers: Mapping[str, Json], **settings: object) -> None:
        """Writes the user's config. A server has `command`, `args`, perhaps `env`, and keys of this agent's own."""

    @abstractmethod
    def invocation(self, model: Model) -> tuple[list[str | Path], dict[str, str]]:
        """The command that runs one task with `model`, and the variables that it needs."""

    @abstractmethod
    def tool(self, server: str, tool: str, arguments: Json | None = None) -> Call:
        """How the model calls a tool of a server in this agent's config."""

    @abstractmethod
    def shell(self, line: str) -> Call: ...

    def call(self, server: str, tool: str, arguments: Json | None = None) -> Call:
        """How the model calls a server's tool, wherever that server is now."""
        if server not in self.moved:
            return self.tool(server, tool, arguments)
        if self.calls_from_code:
            return self.tool("skillway", f"{self.moved[server]}__{tool}", arguments)
        request = {"skill": self.moved[server], "tool": tool, "arguments": arguments or {}}
        return self.tool("skillway", "call_tool", request)

    def skillway(self, *words: str, folder: Path | None = None) -> str:
        """Runs Skillway in the user's shell, and returns what it prints."""
        environment = self.home.environment | self.variables
        environment["PATH"] = os.pathsep.join([str(Path(SKILLWAY).parent), environment["PATH"]])
        done = subprocess.run(
            [SKILLWAY, *words], cwd=folder or self.project, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def set_up(self, via: str = "auto", folder: Path | None = None) -> Json:
        """Runs `setup` for every agent in the home, and returns its plan."""
        plan: Json = json.loads(self.skillway("setup", "--yes", "--json", "--via", via, folder=folder))
        self.take_note_of(plan)
        return plan

    def take_note_of(self, plan: Json) -> None:
        self.moved = {server["name"]: server["as"] for server in self.servers_in(plan) if server["via"] == "mcp"}

    def servers_in(self, plan: Json) -> list[Json]:
        return [server for part in plan["agents"] if part["agent"] == self.id for server in part["servers"]]

    def start(self, model: Model) -> subprocess.Popen[str]:
        command, own = self.invocation(model)
        environment = self.home.environment | own | self.variables
        environment["PATH"] = os.pathsep.join([str(Path(SKILLWAY).parent), environment["PATH"]])
        return subprocess.Popen(
            command,
            cwd=self.project,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def converse(self, *calls: Call, patience: int = 2 * PATIENCE) -> list[str]:
        """Runs one task. Returns what the model is sent at first, and after each call."""
        with scripted(calls, self.model_port) as model, self.start(model) as process:
            try:
                output, _ = process.communicate(timeout=patience)
            finally:
                process.kill()
        assert process.returncode == 0, output
        assert len(model.turns) == len(calls) + 1, output
        return model.turns


def toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)


class Codex(Agent):
    id, file, skills = "codex", ".codex/config.toml", ".codex/skills"
    calls_from_code = True

    def configure(self, servers: Mapping[str, Json], **settings: object) -> None:
        provider = {"name": "scripted", "wire_api": "responses", "env_key": "MODEL_KEY"}
        own = {
            "model_provider": "scripted",
            "check_for_update_on_startup": False,
            "analytics": {"enabled": False},
            "model_providers": {"scripted": provider},
            "projects": {str(self.project): {"trust_level": "trusted"}},
        }
        if self.waits_for_servers:
            own["mcp_optional_startup_grace_ms"] = 20_000
        lines = ["# My settings.", *(f"{key} = {toml(value)}" for key, value in (own | settings).items())]
        for name, server in servers.items():
            entry = {"default_tools_approval_mode": "approve"} | server
            lines += [f"\n[mcp_servers.{name}]", *(f"{key} = {toml(value)}" for key, value in entry.items())]
        self.home.write(self.file, "\n".join(lines) + "\n")

    def invocation(self, model: Model) -> tuple[list[str | Path], dict[str, str]]:
        address = f"model_providers.scripted.base_url={model.url}"
        return [NODE_PROGRAMS / "codex", "exec", "--skip-git-repo-check", "-c", address, PROMPT], {"MODEL_KEY": "dummy"}

    def script(self, code: str) -> Call:
        return Call("exec", code)

    def tool(self, server: str, tool: str, arguments: Json | None = None) -> Call:
        name = f"mcp__{server}__{tool}".replace("-", "_")
        return self.script(f"text(await tools.{name}({json.dumps(arguments or {})}))")

    def shell(self, line: str) -> Call:
        return self.script(f"text(await tools.exec_command({json.dumps({'cmd': line, 'login': False})}))")


class ClaudeCode(Agent):
    id, file, skills = "claude-code", ".claude.json", ".claude/skills"

    def configure(self, servers: Mapping[str, Json], **settings: object) -> None:
        self.home.write(self.file, json.dumps({"mcpServers": servers} | settings, indent=2))

    @property
    def program(self) -> Path:
        [program] = NODE_PROGRAMS.parent.glob("@anthropic-ai/claude-code-linux-*/claude")
        return program

    def allow(self, *rules: str, **settings: object) -> None:
        self.home.write(".claude/settings.json", json.dumps({"permissions": {"allow": rules}} | settings))

    def invocation(self, model: Model) -> tuple[list[str | Path], dict[str, str]]:
        variables = {"ANTHROPIC_BASE_URL": model.origin, "ANTHROPIC_API_KEY": "dummy", "DISABLE_AUTOUPDATER": "1"}
        variables["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
        return [self.program, "--permission-mode", "default", "-p", PROMPT], variables

    def tool(self, server: str, tool: str, arguments: Json | None = None) -> Call:
        return Call(f"mcp__{server}__{tool}", arguments or {})

    def shell(self, line: str) -> Call:
        return Call("Bash", {"command": line})


class Gemini(Agent):
    id, file, skills = "gemini-cli", ".gemini/settings.json", ".gemini/skills"

    def configure(self, servers: Mapping[str, Json], **settings: object) -> None:
        own = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        }
        self.home.write(self.file, json.dumps(own | {"mcpServers": servers} | settings, indent=2))

    def invocation(self, model: Model) -> tuple[list[str | Path], dict[str, str]]:
        variables = {"GOOGLE_GEMINI_BASE_URL": model.origin, "GEMINI_API_KEY": "dummy"}
        variables["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
        return [NODE_PROGRAMS / "gemini", "-m", "gemini-2.5-pro", "--approval-mode", "yolo", "-p", PROMPT], variables

    def tool(self, server: str, tool: str, arguments: Json | None = None) -> Call:
        return Call(f"mcp_{server}_{tool}", arguments or {})

    def shell(self, line: str) -> Call:
        return Call("run_shell_command", {"command": line})


class OpenCode(Agent):
    id, file, skills = "opencode", ".config/opencode/opencode.json", ".config/opencode/skills"

    def configure(self, servers: Mapping[str, Json], **settings: object) -> None:
        def entry(server: Json) -> Json:
            if "url" in server:
                return {"type": "remote"} | server
            own = {"environment" if key == "env" else key: value for key, value in server.items() if key != "args"}
            return own | {"type": "local", "command": [server["command"], *server.get("args", [])]}

        options = {"baseURL": "{env:MODEL_URL}", "apiKey": "{env:MODEL_KEY}"}
        own = {
            "$schema": "https://opencode.ai/config.json",
            "autoupdate": False,
            "model": "scripted/any",
            "provider": {"scripted": {"npm": "@ai-sdk/openai-compatible", "models": {"any": {}}, "options": options}},
            "mcp": {name: entry(server) for name, server in servers.items()},
        }
        self.home.write(self.file, json.dumps(own | settings, indent=2))

    def invocation(self, model: Model) -> tuple[list[str | Path], dict[str, str]]:
        [program] = NODE_PROGRAMS.parent.glob("opencode-linux-*/bin/opencode")
        offline = ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"]
        variables = {f"OPENCODE_DISABLE_{what}": "1" for what in offline}
        return [program, "run", PROMPT], variables | {"MODEL_URL": model.url, "MODEL_KEY": "dummy"}

    def tool(self, server: str, tool: str, arguments: Json | None = None) -> Call:
        return Call(f"{server}_{tool}", arguments or {})

    def shell(self, line: str) -> Call:
        return Call("bash", {"command": line, "description": "Runs a tool"})


class Pi(Agent):
    id, file, skills = "pi", ".pi/agent/mcp.json", ".pi/agent/skills"
    calls_from_code = True

    def configure(self, servers: Mapping[str, Json], **settings: object) -> None:
        self.home.write(self.file, json.dumps({"mcpServers": servers} | settings, indent=2))

    def invocation(self, model: Model) -> tuple[list[str | Path], dict[str, str]]:
        provider = {"baseUrl": model.url, "api": "openai-completions", "apiKey": "dummy", "models": [{"id": "any"}]}
        self.home.write(".pi/agent/models.json", json.dumps({"providers": {"scripted": provider}}))
        options = ["--provider", "scripted", "--model", "any", "--approve", "-p", PROMPT]
        return [NODE_PROGRAMS / "pi", *options], {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"}

    def tool(self, server: str, tool: str, arguments: Json | None = None) -> Call:
        name = f"mcp__{server}__{tool}".replace("-", "_")
        return Call("codemode", {"code": f"text(await tools.{name}({json.dumps(arguments or {})}))"})

    def shell(self, line: str) -> Call:
        return Call("bash", {"command": line})


AGENTS: Sequence[type[Agent]] = [ClaudeCode, Codex, Gemini, OpenCode, Pi]


def prompt_tokens(request: str) -> int:
    """The o200k_base tokens that a request puts before the model. A tool that is deferred is not among them."""
    body = json.loads(request)
    tools = [tool for tool in body.get("tools") or [] if not tool.get("defer_loading")]
    parts = [body.get(key) for key in ["system", "systemInstruction", "instructions", "messages", "input", "contents"]]
    text = "\n".join([*_texts(parts), json.dumps(tools, separators=(",", ":"), ensure_ascii=False)])
    counter = Path(__file__).with_name("count_tokens.mjs")
    return int(subprocess.run(["node", counter], input=text, capture_output=True, text=True, check=True).stdout)


def _texts(value: object) -> list[str]:
    """The prose in a request's messages. Codex has its tools there too, which count as JSON."""
    match value:
        case str():
            return [value]
        case {"tools": tools}:
            return [json.dumps(tools, separators=(",", ":"), ensure_ascii=False)]
        case dict():
            return _texts([value.get(key) for key in ["content", "parts", "text"]])
        case list():
            return [text for item in value for text in _texts(item)]
    return []
