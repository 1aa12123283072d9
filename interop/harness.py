"""Starting Skillway in a scratch home, and seeing which processes run there."""

import os
import re
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

REPOSITORY = Path(__file__).resolve().parent.parent
NODE_PROGRAMS = REPOSITORY / "interop" / "node_modules" / ".bin"
PYTHON_PROGRAMS = Path(sys.executable).parent
SKILLWAY = os.environ["SKILLWAY_PROGRAM"]
BUILT = Path(os.environ.get("CARGO_TARGET_DIR", REPOSITORY / "target")) / "debug"
APART = PYTHON_PROGRAMS.parent / "apart"
PATIENCE = 90


@dataclass(frozen=True)
class Home:
    """A folder that is HOME, SKILLWAY_HOME and the working folder of all that a test starts."""

    path: Path

    @property
    def environment(self) -> dict[str, str]:
        return {"PATH": os.environ["PATH"], "HOME": str(self.path), "SKILLWAY_HOME": str(self.path)}

    def write(self, relative: str, content: str | bytes) -> Path:
        file = self.path / relative
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    def run(self, *command: str | Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command,
            cwd=self.path,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    def processes(self, word: str = "") -> list[int]:
        """The processes, whoever their parent is, that have this home and `word` in their command."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("HOME") == str(self.path) and word in " ".join(process.cmdline()):
                    found.append(process.pid)
        return found

    @contextmanager
    def serving(
        self, command: Sequence[str | Path], cwd: Path | None = None, more: dict[str, str] | None = None
    ) -> Iterator[str]:
        """Runs a server that says where it listens, `skillway serve` on a free port, and gives its URL."""
        with subprocess.Popen(
            [*command, *(["--listen", "127.0.0.1:0"] if "serve" in command else [])],
            cwd=cwd or self.path,
            env=self.environment | (more or {}),
            stderr=subprocess.PIPE,
            text=True,
        ) as server:
            assert server.stderr is not None
            try:
                log = ""
                while not (url := re.search(r"listening at (\S+)", log)):
                    line = server.stderr.readline()
                    assert line, f"Skillway did not start:\n{log}"
                    log += line
                threading.Thread(target=server.stderr.read, daemon=True).start()
                yield url[1]
            finally:
                server.terminate()
                server.wait(PATIENCE)
