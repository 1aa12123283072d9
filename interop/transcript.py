"""Following a page of the manual in a real terminal, as its reader would."""

import os
import pty
import re
import select
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from harness import PATIENCE

PROMPT = "<prompt>"
QUESTION = "[y/N] "
# A reader takes a moment between commands. A server needs 50 ms of that to write a call to the history.
TYPING_SECONDS = 0.3
# What the pages show in place of the home folder.
SHOWN_HOME = "/home/you"


@dataclass(frozen=True)
class Command:
    line: str
    output: str


@dataclass(frozen=True)
class File:
    path: str
    content: str


def steps(page: str) -> Iterator[Command | File]:
    """Each command of a `console` block, and each other block that follows a line which ends in "`PATH`:"."""
    for block in re.finditer(r"(?:`([^`\n]+)`:\n\n)?```(\w+)\n(.*?)```", page, re.DOTALL):
        path, language, text = block.groups()
        if language == "console":
            for command in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                line, _, output = command.partition("\n")
                yield Command(line, output.strip("\n"))
        elif path and language != "sh":
            yield File(path, text)


def what_matters(text: str) -> str:
    """`text` without what differs from run to run: hashes, numbers, and the blanks that align those."""
    text = re.sub(r"\b[0-9a-f]{12,}\b", "HASH", text)
    text = re.sub(r"\d[\d,]*(\.\d+)?", lambda number: number[0] if re.fullmatch(r"\d", number[0]) else "N", text)
    text = re.sub(r"\b\d (?=ms|process)", "N ", text)
    # Servers that start side by side answer in any order.
    text = re.sub(r"(\[\d/\d\]) \w+: \w+ tools", r"\1 SERVER", text)
    return "\n".join(" ".join(line.split()) for line in text.strip().splitlines())


def matches(shown: str, printed: str) -> bool:
    """In `shown`, `...` stands for any text."""
    pattern = ".*".join(re.escape(part.strip()) for part in what_matters(shown).split("..."))
    return re.fullmatch(pattern, what_matters(printed), re.DOTALL) is not None


class Terminal:
    """A shell, in which every question is answered with `y`."""

    def __init__(self, descriptor: int, home: Path) -> None:
        self.descriptor = descriptor
        self.home = home
        self.read_to_prompt()

    def read_to_prompt(self) -> str:
        text = b""
        while not text.endswith(PROMPT.encode()):
            assert select.select([self.descriptor], [], [], PATIENCE)[0], text
            text += os.read(self.descriptor, 65536)
            if text.endswith(QUESTION.encode()):
                os.write(self.descriptor, b"y\n")
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", text.decode()).removesuffix(PROMPT).replace("\r\n", "\n")

    def run(self, line: str) -> str:
        time.sleep(TYPING_SECONDS)
        os.write(self.descriptor, f"{line}\n".encode())
        _echo, _, output = self.read_to_prompt().partition("\n")
        return output.replace(str(self.home), SHOWN_HOME).strip("\n")

    def write(self, file: File) -> None:
        folder = self.run("pwd").replace(SHOWN_HOME, str(self.home))
        path = self.home / file.path[2:] if file.path.startswith("~/") else Path(folder, file.path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(file.content)


@contextmanager
def terminal(home: Path, variables: dict[str, str]) -> Iterator[Terminal]:
    shell, descriptor = pty.fork()
    if shell == 0:
        os.chdir(home)
        environment = variables | {"HOME": str(home), "PS1": PROMPT, "TERM": "dumb"}
        os.execve("/bin/bash", ["bash", "--norc", "--noediting"], environment)
    opened = Terminal(descriptor, home)
    try:
        yield opened
    finally:
        with suppress(AssertionError):
            opened.run("kill $(jobs -p); skillway stop")
        os.kill(shell, signal.SIGKILL)
        os.waitpid(shell, 0)
        os.close(descriptor)
