"""The client that the conformance suite runs: conformance_client.py URL

It speaks no MCP itself. It writes a config and runs Skillway's commands, as a person would:
logging in when told to, and taking a form's defaults or saying `y`.
"""

import json
import os
import pty
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness import SKILLWAY, Home

MAX_LOGINS = 3
BROWSER = f"#!{sys.executable}\nimport sys, urllib.request\nurllib.request.urlopen(sys.argv[1])\n"


class Person:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.logins = 0
        self.browser = home.write("browser", BROWSER)
        self.browser.chmod(0o755)

    def at_terminal(self, *words: str) -> subprocess.CompletedProcess[str]:
        """Runs a command whose standard input and error are a terminal, and agrees to its forms."""
        ours, theirs = pty.openpty()
        environment = self.home.environment | {"BROWSER": str(self.browser)}
        with subprocess.Popen(
            [SKILLWAY, *words], env=environment, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE, text=True
        ) as command:
            os.close(theirs)
            shown = ""
            with suppress(OSError):
                while text := os.read(ours, 4096).decode(errors="replace"):
                    shown += text
                    if shown.endswith(("[y/N] ", ": ", "[r]ead its files ")):
                        os.write(ours, b"\n" if shown.endswith("]: ") else b"y\n")
            printed, _ = command.communicate()
        os.close(ours)
        print(words, command.returncode, shown, file=sys.stderr)
        return subprocess.CompletedProcess(words, command.returncode, printed, shown)

    def run(self, *words: str) -> str:
        while "skillway login" in (done := self.at_terminal(*words)).stderr and self.logins < MAX_LOGINS:
            self.logins += 1
            if self.at_terminal("login", "s").returncode != 0:
                sys.exit(1)
        if done.returncode == 3:
            sys.exit(1)
        return done.stdout


def sample(schema: dict[str, Any]) -> dict[str, Any]:
    values = {"number": 1, "integer": 1, "boolean": True}
    return {name: values.get(schema["properties"][name].get("type"), "x") for name in schema.get("required", [])}


def exercise(person: Person, context: dict[str, Any]) -> None:
    skill = json.loads(person.run("show", "s", "--json"))
    schemas = {
        tool: json.loads(person.run("show", "s", tool, "--json"))["tool"]["inputSchema"] for tool in skill["tools"]
    }
    calls = context.get("toolCalls") or [
        {"name": name, "arguments": sample(schema)} for name, schema in schemas.items()
    ]
    if "json_schema_echo" in schemas:
        calls = [{"name": "json_schema_echo", "arguments": {"schema": schemas["json_schema_2020_12_tool"]}}]
    for call in calls:
        # One scenario gives null for a boolean, which Skillway refuses to send. Leaving it out is its other case.
        arguments = {name: value for name, value in call["arguments"].items() if value is not None}
        person.run("call", "s", call["name"], json.dumps(arguments))
    for line in skill["text"].partition("## Resources and prompts")[2].splitlines():
        if line.startswith("- `"):
            person.run("show", "s", line.split("`")[1])


def load_skills(person: Person, scenario: str) -> None:
    """Lists and approves. Then, unless that is all that is asked, follows each skill to its reference."""
    person.run("refresh")
    person.run("approve", "s")
    published = [skill["name"] for skill in json.loads(person.run("list", "--json"))["skills"] if skill.get("uri")]
    if not published:
        sys.exit(1)
    for name in [] if scenario.endswith("no-prefetch") else published:
        if person.run("show", name):
            person.run("show", name, "references/FORMS.md")


def main(url: str) -> None:
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    oauth = {key: context[key] for key in ["client_id", "client_secret"] if key in context}
    oauth["client_metadata_url"] = "https://conformance-test.local/client-metadata.json"
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder))
        home.write(
            "config.toml",
            f'[servers.s]\nurl = "{url}"\n' + "".join(f'oauth.{key} = "{value}"\n' for key, value in oauth.items()),
        )
        try:
            if (scenario := os.environ.get("MCP_CONFORMANCE_SCENARIO", "")).startswith("sep-2640-"):
                load_skills(Person(home), scenario)
            else:
                exercise(Person(home), context)
        finally:
            home.run(SKILLWAY, "stop")


if __name__ == "__main__":
    main(sys.argv[-1])
