"""What each part of the benchmark is given, and what it reports."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

from harness import Home

BUILT = Path(os.environ["CARGO_TARGET_DIR"]) / "bench"
PEERS = BUILT / "release" / "peers"


@dataclass(frozen=True)
class Comparison:
    """One figure of ours beside a peer's. Less is better."""

    work: str
    unit: str
    ours: float
    peer: str
    theirs: float
    # The most that ours may be, as a share of theirs.
    target: float | None = None

    def __str__(self) -> str:
        def said(share: float) -> str:
            return f"1/{1 / share:.3g}" if share < 1 else f"{share:.3g} times"

        share = self.ours / self.theirs
        verdict = f"; target {said(self.target)}: {met(share, self.target)}" if self.target else ""
        figures = f"{number(self.ours)} {self.unit}; {self.peer} {number(self.theirs)} {self.unit}"
        return f"{self.work}: {figures}; {said(share)}{verdict}"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def met(value: float, most: float) -> str:
    return "met" if value <= most else "MISSED"


def within(what: str, value: float, unit: str, most: float) -> None:
    print(f"{what}: {number(value)} {unit}; target {most:,g}: {met(value, most)}")


def pss_mib(processes: Iterable[psutil.Process]) -> float:
    """Their proportional set size, in which a page that several processes share counts once."""
    return sum(int(process.memory_full_info().pss) for process in processes) / 2**20


@contextmanager
def scratch() -> Iterator[Home]:
    with tempfile.TemporaryDirectory() as folder:
        yield Home(Path(folder))


@cache
def counter() -> subprocess.Popen[str]:
    return subprocess.Popen([BUILT / "release" / "count"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def tokens(value: object) -> int:
    """Those of a text, or of anything else as compact JSON, in `o200k_base`."""
    text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    process = counter()
    assert process.stdin and process.stdout
    print(json.dumps(text), file=process.stdin, flush=True)
    return int(process.stdout.readline())
