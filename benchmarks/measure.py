"""What the benchmarks share: timing whole commands, and peers in environments of their own."""

import argparse
import json
import statistics
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

OVERLENS = Path(sys.executable).with_name("overlens")
_PEERS = Path(__file__).with_name(".peers")
# A child's peak memory starts from its parent's, so a small process stands between.
_LAUNCHER = """
import json, resource, subprocess, sys, time
started, limit = time.perf_counter(), json.loads(sys.argv[1])
try:
    stdout = subprocess.run(sys.argv[2:], stdout=subprocess.PIPE, text=True, timeout=limit, check=True).stdout
except subprocess.TimeoutExpired:
    stdout = None
seconds, used = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps(dict(seconds=seconds, peak_mb=used.ru_maxrss / 1024, stdout=stdout)))
"""


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mb: float
    stdout: str | None  # None if it was stopped at its limit

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_mb:.0f} MB"


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds scenes/, xbd/ and buildings/")
    return parser


def timed(*command: object, repeats: int = 1, limit: float | None = None) -> Timing:
    """Run a command, and return its median wall time and its largest resident memory. Needs Linux."""
    runs = []
    for _ in range(repeats):
        launch = [sys.executable, "-S", "-c", _LAUNCHER, json.dumps(limit), *map(str, command)]
        runs.append(Timing(**json.loads(subprocess.run(launch, stdout=subprocess.PIPE, check=True).stdout)))
    seconds, peak_mb = statistics.median(run.seconds for run in runs), max(run.peak_mb for run in runs)
    return replace(runs[-1], seconds=seconds, peak_mb=peak_mb)


@contextmanager
def dask_processes(folder: Path) -> Iterator[Any]:
    """Yield a scheduler and two one-thread workers on loopback, as the tests start them."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from clusters import Processes

    with Processes(folder) as processes:
        yield processes.wait()


def peer(name: str, *installs: str, borrowing: bool = False) -> Path:
    """Return the bin folder of a peer's environment, first running `pip install` with each of `installs`.

    One that is `borrowing` also sees our packages, which spares it a download of torch.
    """
    folder = _PEERS / name
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        if borrowing:
            (next(folder.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        for packages in installs:
            subprocess.run([folder / "bin" / "pip", "install", "--quiet", *packages.split()], check=True)
        (folder / "ready").touch()
    return folder / "bin"
