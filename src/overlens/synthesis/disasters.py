"""Render a town before and after a fire, a flood or a storm."""

from pathlib import Path
from typing import NamedTuple

KINDS = ("fire", "flood", "wind")


class Scenario(NamedTuple):
    pre: Path  # rendered-KIND-pre.tif
    post: Path  # rendered-KIND-post.tif
    truth: Path  # rendered-KIND-truth.gpkg: the footprints, with their true grades under `damage`


def write_disaster(
    kind: str, folder: Path, *, side: float = 400, gsd: float = 0.5, seed: int = 0, overwrite: bool = False
) -> Scenario:
    """Render one of KINDS in a town `side` metres across, and write its three files into `folder`."""
    raise NotImplementedError
