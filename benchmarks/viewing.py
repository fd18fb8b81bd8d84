"""What the web map's benchmarks share: a server of their own on loopback, and a layer to show."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import shapely

from overlens.labels.names import GRADES
from overlens.labels.output import Features, VectorOutput

_AT_ONCE = 50_000
_L_SHAPE = np.array([(-1, -1), (1, -1), (1, 0.2), (0.2, 0.2), (0.2, 1), (-1, 1)])


@contextmanager
def viewing(folder: Path, *paths: Path) -> Iterator[tuple[subprocess.Popen[str], httpx.Client]]:
    command = [sys.executable, "-m", "overlens", "view", *paths, "-o", folder / "made", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            with httpx.Client(base_url=server.stdout.readline().split()[-1], trust_env=False, timeout=600) as client:
                yield server, client
        finally:
            server.terminate()


def only_layer(client: httpx.Client) -> tuple[str, str, dict[str, Any]]:
    """Return the addresses of the first place and of its layer, and the layer's description once it is loaded."""
    place = "/api/places/" + client.get("/api/places").json()["places"][0]["id"]
    layer = f"{place}/layers/" + client.get(f"{place}/contents").json()["layers"][0]["id"]
    while not (info := client.get(layer).json())["ready"]:
        pass
    return place, layer, info


def write_graded(path: Path, count: int, bounds: Sequence[float], crs: str) -> None:
    """Write L-shaped footprints at random, with the columns of a damage result that the map uses."""
    rng = np.random.default_rng(0)
    chances = [f"p_{grade}".replace("-", "_") for grade in GRADES]

    def batch(size: int) -> Features:
        centres = rng.uniform(bounds[:2], bounds[2:], (size, 2))
        odds = rng.dirichlet((3, 0.5, 0.5, 1), size).round(4)
        columns = {"damage": np.array(GRADES)[odds.argmax(axis=1)], "score": odds.max(axis=1)}
        shapes = shapely.polygons(centres[:, None] + _L_SHAPE * rng.uniform(2, 4, (size, 1, 2)))
        return Features(shapes, columns | dict(zip(chances, odds.T, strict=True)))

    batches = (batch(min(_AT_ONCE, count - start)) for start in range(0, count, _AT_ONCE))
    types = {"damage": "string"} | dict.fromkeys(("score", *chances), "float64")
    VectorOutput(path, overwrite=False).write(batches, types, crs)
