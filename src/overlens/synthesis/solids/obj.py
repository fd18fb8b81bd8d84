"""Read a Wavefront OBJ model, with the plain colours of its materials."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from overlens.arrays import Floats
from overlens.errors import ModelError
from overlens.files import material_files
from overlens.synthesis.solids.faces import triangulate

log = logging.getLogger(__name__)

MAX_FACES = 100_000

_NAMING = ("mtllib", "newmtl", "usemtl")  # a name may hold a #, as in `Material #25`


class _Face(NamedTuple):
    corners: list[int]
    material: str | None
    line: int


def read_obj(path: Path) -> tuple[Floats, Floats]:
    """Return a mesh that stands on the origin and is one unit at its longest, and each face's RGB, NaN if it has none.

    The file has y up, as modelling programs export it.
    """
    points: list[list[float]] = []
    faces: list[_Face] = []
    libraries: list[str] = []
    material, triangles = None, 0
    for number, keyword, values in _statements(path):
        try:
            if keyword == "v":
                x, y, z = map(float, values[:3])
                points.append([x, z, y])
            elif keyword == "f":
                faces.append(_Face(_corners(values, len(points)), material, number))
                triangles += len(values) - 2
            elif keyword == "mtllib":
                libraries += _file_names(values)
            elif keyword == "usemtl":
                material = " ".join(values)
        except ValueError:
            raise _broken(path, number) from None
        if triangles > MAX_FACES or len(points) > 3 * MAX_FACES:
            raise ModelError(f"{path} has over {MAX_FACES:,} triangles. Simplify it: a few hundred show from above.")
    if astray := next((face for face in faces if max(face.corners) >= len(points)), None):
        raise _broken(path, astray.line)
    mesh, owners = triangulate(np.array(points).reshape(-1, 3), [face.corners for face in faces])
    if not len(mesh) or not np.isfinite(mesh).all() or not np.ptp(mesh, axis=(0, 1))[:2].any():
        raise ModelError(f"{path} has no faces that show from above. Give a Wavefront OBJ file with y up.")
    paints = _paints(path, libraries)
    if not paints and material is not None:
        log.warning("%s is drawn in grey, because no .mtl file beside it gives its colours.", path)
    colours = np.array([paints.get(face.material, [np.nan] * 3) for face in faces])[owners]
    low, high = mesh.min(axis=(0, 1)), mesh.max(axis=(0, 1))
    return (mesh - np.append((low + high)[:2] / 2, low[2])) / (high - low).max(), colours


def _corners(values: Sequence[str], known: int) -> list[int]:
    """The file counts from 1, or back from the last of the points that are known so far."""
    numbers = [int(value.partition("/")[0]) for value in values]
    if len(numbers) < 3 or 0 in numbers or min(numbers) < -known:
        raise ValueError
    return [number - 1 if number > 0 else known + number for number in numbers]


def _broken(path: Path, line: int) -> ModelError:
    return ModelError(f"{path}, line {line}, is not a point or a face of its points. Export it again.")


def _paints(mesh: Path, libraries: Sequence[str]) -> dict[str | None, list[float]]:
    """Where several libraries have a material, the first that is named counts."""
    beside = {file.name.casefold(): file for file in material_files(mesh)}
    named = [beside[name] for name in dict.fromkeys(libraries) if name in beside]
    return {name: colour for file in reversed(named) for name, colour in _materials(file).items()}


def _file_names(words: Sequence[str]) -> list[str]:
    """Spaces may part several files, or be in the name of one."""
    return [PureWindowsPath(name.strip('"')).name.casefold() for name in (" ".join(words), *words)]


def _materials(path: Path) -> dict[str, list[float]]:
    colours, name = {}, ""
    for number, keyword, values in _statements(path):
        if keyword == "newmtl":
            name = " ".join(values)
        elif keyword == "Kd" and values[:1] not in (["spectral"], ["xyz"]):  # those are left grey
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
