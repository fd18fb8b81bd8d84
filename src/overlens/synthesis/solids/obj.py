"""Read a Wavefront OBJ model, with the plain colours of its materials."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath

import numpy as np

from overlens.arrays import Floats
from overlens.errors import ModelError
from overlens.files import material_files

log = logging.getLogger(__name__)

MAX_FACES = 100_000

_NAMING = ("mtllib", "newmtl", "usemtl")  # a name may hold a #, as in `Material #25`


def read_obj(path: Path) -> tuple[Floats, Floats]:
    """Return a mesh that stands on the origin and is one unit at its longest, and each face's RGB, NaN if it has none.

    The file has y up, as modelling programs export it.
    """
    points: list[list[float]] = []
    faces: list[list[int]] = []
    colours: list[list[float]] = []
    materials: dict[str, list[float]] = {}
    beside = {file.name.casefold(): file for file in material_files(path)}
    colour = unpainted = [np.nan] * 3
    painted = False
    for number, keyword, values in _statements(path):
        try:
            if keyword == "v":
                x, y, z = map(float, values[:3])
                points.append([x, z, y])
            elif keyword == "f":
                corners = [int(value.partition("/")[0]) for value in values]
                if len(corners) < 3 or not all(0 < abs(corner) <= len(points) for corner in corners):
                    raise ValueError
                corners = [corner - 1 if corner > 0 else len(points) + corner for corner in corners]
                fan = [[corners[0], *corners[i : i + 2], corners[i + 1]] for i in range(1, len(corners) - 1)]
                faces += fan
                colours += [colour] * len(fan)
            elif keyword == "mtllib":
                for name in _file_names(values):
                    materials |= _materials(beside.pop(name)) if name in beside else {}
            elif keyword == "usemtl":
                colour, painted = materials.get(" ".join(values), unpainted), True
        except ValueError:
            raise ModelError(
                f"{path}, line {number}, is not a point or a face of earlier points. Export it again."
            ) from None
        if len(faces) > MAX_FACES or len(points) > 3 * MAX_FACES:
            raise ModelError(f"{path} has over {MAX_FACES:,} triangles. Simplify it: a few hundred show from above.")
    mesh = np.array(points).reshape(-1, 3)[np.array(faces, dtype=int).reshape(-1, 4)]
    if not len(mesh) or not np.isfinite(mesh).all() or not np.ptp(mesh, axis=(0, 1))[:2].any():
        raise ModelError(f"{path} has no faces that show from above. Give a Wavefront OBJ file with y up.")
    if painted and not materials:
        log.warning("%s is drawn in grey, because no .mtl file beside it gives its colours.", path)
    low, high = mesh.min(axis=(0, 1)), mesh.max(axis=(0, 1))
    return (mesh - np.append((low + high)[:2] / 2, low[2])) / (high - low).max(), np.array(colours)


def _file_names(words: Sequence[str]) -> list[str]:
    """Spaces may part several files, or be in the name of one."""
    return [PureWindowsPath(name.strip('"')).name.casefold() for name in (" ".join(words), *words)]


def _materials(path: Path) -> dict[str, list[float]]:
    colours, name = {}, ""
    for number, keyword, values in _statements(path):
        if keyword == "newmtl":
            name = " ".join(values)
        elif keyword == "Kd":
            try:
                colours[name] = (255 * np.broadcast_to(np.array(values, dtype=float), 3).clip(0, 1)).tolist()
            except ValueError:
                raise ModelError(
                    f"{path}, line {number}, is not a colour. Give `Kd red green blue`, from 0 to 1."
                ) from None
    return colours


def _statements(path: Path) -> Iterator[tuple[int, str, list[str]]]:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            fields: list[str] = []
            for number, line in enumerate(file, 1):
                text = (line if line.lstrip().startswith(_NAMING) else line.partition("#")[0]).rstrip()
                fields += text.removesuffix("\\").split()
                if len(fields) > 3 * MAX_FACES:
                    raise ModelError(f"{path}, line {number}, has over {3 * MAX_FACES:,} values. Export it again.")
                if fields and not text.endswith("\\"):  # or it goes on in the next line
                    yield number, fields[0], fields[1:]
                    fields = []
    except OSError as error:
        raise ModelError(f"{path} cannot be read: {error.strerror}. Give an OBJ file, or: turbine, pylon.") from error
