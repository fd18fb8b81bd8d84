"""The peers: how each is installed, and how long it takes on a scene."""

from pathlib import Path
from typing import Any, NamedTuple

from measure import peer, timed

LIMIT_S = 15
# What a peer borrows from our environment, and what its segmentation never imports, is left out.
_INSTALLS = {
    "GeoDeep": ("geodeep==0.9.13",),
    "geoai": ("--no-deps geoai-py==0.40.1", "leafmap rioxarray"),
    "SAHI": ("--no-deps sahi==0.12.8", "requests fire"),
}


class Rival(NamedTuple):
    name: str
    seconds: float
    stopped: bool = False  # so that it takes longer than that
    share: float = 1  # of the input that it was run on

    def against(self, seconds: float) -> str:
        sign = "over " if self.stopped else "about " * (self.share < 1)
        part = f", from {self.share:.1%}" * (self.share < 1)
        return f"{sign}{self.seconds / seconds:.1f} ({self.name}{part})"


def peer_command(name: str) -> list[Any]:
    python = peer(name.lower(), *_INSTALLS[name], borrowing=name != "GeoDeep") / "python"
    return [python, "-W", "ignore", Path(__file__).with_name("peer_run.py"), name]


def time_peer(name: str, task: str, scene: Path, model: object, output: Path, share: float, repeats: int) -> Rival:
    """Return the peer's time for an input of which `scene` is a `share`. Its start-up counts once."""
    run = timed(*peer_command(name), task, scene, model, output, repeats=repeats, limit=LIMIT_S)
    working = LIMIT_S / 2 if run.stdout is None else float(run.stdout.split()[-1])  # none takes longer to start
    return Rival(name, run.seconds + working * (1 / share - 1), run.stdout is None, share)
