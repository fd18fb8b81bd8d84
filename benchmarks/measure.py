"""What the benchmarks share: timing whole commands, and peers in environments of their own."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

OVERLENS = Path(sys.executable).with_name("overlens")
_PEERS = Path(__file__).with_name(".peers")


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mb: float
    stdout: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_mb:.0f} MB"


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds scenes/, xbd/ and buildings/")
    return parser


def timed(*command: object, repeats: int = 1) -> Timing:
    """Run a command, and return its median wall time and its largest resident memory. Needs Linux."""
    seconds, peaks = [], []
    for _ in range(repeats):
        started = time.perf_counter()
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout
            stdout = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{command} failed")
        seconds.append(time.perf_counter() - started)
        peaks.append(usage.ru_maxrss / 1024)
    return Timing(statistics.median(seconds), max(peaks), stdout)


@contextmanager
def dask_processes(folder: Path) -> Iterator[Any]:
    """Yield a scheduler and two one-thread workers on loopback, as the tests start them."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from clusters import Processes

    with Processes(folder) as processes:
        yield processes.wait()


def peer(name: str, *installs: str) -> Path:
    """Return the bin folder of a peer's environment, first running `pip install` with each of `installs`."""
    folder = _PEERS / name
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        for packages in installs:
            subprocess.run([folder / "bin" / "pip", "install", "--quiet", *packages.split()], check=True)
        (folder / "ready").touch()
    return folder / "bin"
