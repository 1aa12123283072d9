"""`skillway chat` on a terminal, with a real server and a scripted model."""

import json
import os
import pty
import select
import subprocess

from harness import NODE_PROGRAMS, PATIENCE, SKILLWAY
from scripted_model import Call, scripted

TOGGLE = Call("s_toggle-simulated-logging", {})
SLOW = Call("s_trigger-long-running-operation", {"duration": 300, "steps": 3000})


class Terminal:
    def __init__(self, home, *words):
        self.screen, theirs = pty.openpty()
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
        environment = home.environment | {"TERM": "xterm"}
        self.process = subprocess.Popen(
            ["setsid", "--ctty", SKILLWAY, *words], cwd=home.path, env=environment, **streams
        )
        os.close(theirs)
        self.unread = ""

    def see(self, *texts):
        for text in texts:
            while text not in self.unread:
                assert select.select([self.screen], [], [], PATIENCE)[0], f"{text!r} never came: {self.unread!r}"
                self.unread += os.read(self.screen, 4096).decode(errors="replace")
            self.unread = self.unread.partition(text)[2]

    def type(self, keys, *texts):
        os.write(self.screen, keys.encode())
        self.see(*texts)


def test_a_person_approves_refuses_and_cancels(home):
    home.write("config.toml", f'servers.s.command = "{NODE_PROGRAMS}/mcp-server-everything"')
    with scripted([Call("activate_skill", {"name": "s"}), TOGGLE, TOGGLE, SLOW, TOGGLE]) as model:
        terminal = Terminal(home, "chat", "--base-url", model.url, "--model", "any")
        try:
            terminal.see("/help", "> ")
            terminal.type("Go.\r", "+ s is active", "Allow s.toggle-simulated-logging?")
            terminal.type("n\r", "did not allow", "Allow s.toggle")
            terminal.type("y\r", "Started", "/3000]")
            terminal.type("\x03", "Cancelled.", "> ")
            terminal.type("Again.\r", "Allow s.toggle")
            terminal.type("\x03", "Cancelled.", "> ")
            terminal.type("\x1b[A\r", "Finished.", "> ")
            terminal.type("/deactivate s\r", "no longer active", "> ")
            terminal.type("/log\r", "failed", "ok", "cancelled", "> ")
            terminal.type("\x04")
            assert terminal.process.wait(PATIENCE) == 0
        finally:
            terminal.process.kill()
    messages = json.loads(model.turns[-1])["messages"]
    assert [message["content"] for message in messages if message["role"] == "user"] == ["Go.", "Again.", "Again."]
    assert sum(len(message.get("tool_calls", [])) for message in messages) == 5
    assert sum(message["role"] == "tool" for message in messages) == 5
    assert home.processes("mcp-server-everything") == []
    assert (home.path / "state/chat-history").read_text().startswith("#V2\nGo.\n")
