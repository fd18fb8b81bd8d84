"""`overlens.inspect`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import shapely
from affine import Affine

from overlens.api.labelled import Labelled
from overlens.api.staging import Layer, Scene, Staging, staged
from overlens.errors import ImageryError, OverlensError, require_positive
from overlens.files import PathLike, files_under
from overlens.imagery.describe import assumptions, describe_mosaic
from overlens.imagery.ground import crs_name
from overlens.imagery.mosaic import Mosaic, open_mosaics
from overlens.imagery.reader import Reader
from overlens.imagery.stac import is_item
from overlens.labels.layouts import holds_labels
from overlens.labels.names import TASKS
from overlens.labels.vector_files import NAMED_SUFFIXES
from overlens.labels.vectors import read_vectors
from overlens.links import public_name
from overlens.models.card import Card, parse_card, stored_format
from overlens.models.graphs import Graph
from overlens.models.grids import grid_for
from overlens.models.lookup import find_model, starter_names
from overlens.models.runtime import read_card


@staged
def inspect(
    path: Scene | Layer,
    *,
    model: PathLike = "starter",
    transform: Affine | None = None,
    crs: object = None,
    gsd: float | None = None,
    bands: Sequence[int] | None = None,
    layer: str | None = None,
    task: str = "buildings",
    class_column: str | None = None,
    object_size: float | None = None,
    classes: PathLike | None = None,
) -> dict[str, Any]:
    """Say how a scene, a data set, a vector file or a model is understood. `kind` tells which it is.

    For a scene, this includes what `model` would see of it, or why it would refuse.
    With any `task` but buildings, the path is read as training data for it.
    """
    require_positive(gsd=gsd)
    staging = Staging(transform, crs)
    path = staging.scene_or_layer(path)
    name = public_name(str(path))
    file = Path(name)
    if file.suffix.lower() == ".onnx" or (name in starter_names() and not file.exists()):
        return _describe_model(name)
    if task not in TASKS:
        raise OverlensError(f"There is no task named {task!r}. Choose from: {', '.join(TASKS)}.")
    if task != "buildings" or (file.is_dir() and holds_labels(file)):
        datasets = Labelled([name], gsd, bands, layer, class_column, object_size, classes).open(task, "all")
        data = [each.summary() | (each.describe_looks() if task == "buildings" else {}) for each in datasets]
        return {"kind": "data set", "data": data}
    if file.suffix.lower() in NAMED_SUFFIXES and not is_item(name):
        return _describe_vectors(file, layer)

    mosaics = open_mosaics([name], bands=bands, gsd=gsd)
    card = read_card(str(model), "buildings")
    scenes = [describe_mosaic(mosaic) | _as_seen(mosaic, card) for mosaic in mosaics]
    usable = [mosaic for mosaic, scene in zip(mosaics, scenes, strict=True) if "refused" not in scene]
    notes = assumptions(usable, card.scale if getattr(card, "measured", True) else None)
    if (file / "masks").is_dir():
        notes.append("To read the folder `masks` as labels, pass --task landcover.")
    elif file.is_dir() and files_under(file, {".txt", ".xml", ".json"}):
        notes.append("To read the text files here as labels of objects, pass --task objects.")
    return {"kind": "imagery", "scenes": scenes, "notes": notes}


def _describe_model(name: str) -> dict[str, Any]:
    path = find_model(name, "buildings")
    metadata = Graph.read(path).metadata
    fields = parse_card(metadata, name).model_dump(mode="json", exclude={"filter": {"asked", "cuts", "leaves"}})
    return {"kind": "model", "path": str(path), **fields, "format": stored_format(metadata)}


def _as_seen(mosaic: Mosaic, card: Card) -> dict[str, Any]:
    try:
        grid = grid_for(mosaic, card)
    except ImageryError as error:
        return {"refused": str(error)}
    with Reader(mosaic, grid) as reader:
        stretches = {dtype: {"low": s.low.tolist(), "high": s.high.tolist()} for dtype, s in reader.stretches.items()}
    return {
        "run_at_gsd": grid.gsd,
        "run_at_size": list(grid.window.shape[::-1]),
        "stretch": stretches or None,
    }


def _describe_vectors(path: Path, layer: str | None) -> dict[str, Any]:
    vectors = read_vectors(path, layer)
    return {
        "kind": "vectors",
        "polygons": len(vectors.shapes),
        "repaired": vectors.faults["repaired"],
        "dropped": vectors.faults["dropped"],
        "crs": crs_name(vectors.crs),
        "bounds": shapely.total_bounds(vectors.shapes).tolist() if len(vectors.shapes) else None,
    }
