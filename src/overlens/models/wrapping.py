"""Give another tool's YOLO file a card."""

import ast
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from overlens.errors import ModelError
from overlens.limits import MAX_WINDOW_PX
from overlens.models.card import FORMAT, DetectorCard
from overlens.models.graphs import Graph, read_graph, write_graph
from overlens.models.sessions import Session
from overlens.schemas import list_faults

_USUAL_WINDOW, _MOST_NAMES_CHARS = 640, 200_000
# For each layout: the axis of its output that holds one box's values, and how many of those are not class scores.
_LAYOUTS = {"yolov8": (1, 4), "yolov8-obb": (1, 5), "yolov5": (2, 5), "yolo-nms": (2, 6), "yolo-nms-obb": (2, 7)}


def wrap_yolo(
    source: Path,
    path: Path,
    *,
    classes: Sequence[str] | None,
    gsd: float | None,
    layout: str | None,
    licence: str | None,
    min_score: float,
) -> DetectorCard:
    """Write the model to `path` with its graph unchanged, and return its card."""
    if not source.is_file():
        raise ModelError(f"{source} does not exist. Check the path.")
    graph = Graph.read(source)
    metadata = graph.metadata
    names = list(classes or _stored_names(metadata.get("names", ""), source))
    window, shape = _probe(graph, source)
    layout = _layout(source, shape, len(names), layout, metadata)
    halo = max(16, round(window / 160) * 16)
    size = gsd or 1.0
    try:
        card = DetectorCard.model_validate(
            {
                "format": FORMAT,
                "task": "objects",
                "classes": names,
                "bands": ["red", "green", "blue"],
                "mean": [0] * 3,
                "std": [1] * 3,
                "gsd": {"finest": size / 1.1, "coarsest": size * 1.1, "assumed": size},
                "measured": gsd is not None,
                "stride": 16,
                "halo": halo,
                "window": window,
                "output": layout,
                "oriented": layout.endswith("obb"),
                "largest": 2 * halo,
                "passes": 2,
                "thresholds": {"score": min_score, "overlap": 0.5},
                "families": {},
                "network": {},
                "training_data": [],
                "licence": licence or metadata.get("license", "not stated"),
                "scores": {},
            }
        )
    except ValidationError as error:
        raise ModelError(f"{source} cannot be given a card ({list_faults(error)}). Check the options.") from error
    write_graph(read_graph(source), card, path)
    return card


def _stored_names(text: str, source: Path) -> list[str]:
    """Ultralytics stores the names as the text of a Python dict or list."""
    try:
        names = ast.literal_eval(text[:_MOST_NAMES_CHARS])
        return [str(names[i]) for i in range(len(names))]
    except (ValueError, SyntaxError, TypeError, KeyError, MemoryError, RecursionError) as error:
        raise ModelError(f"{source} does not name its classes. Give them in order with --classes.") from error


def _probe(graph: Graph, source: Path) -> tuple[int, tuple[int, ...]]:
    """Return the side of the model's input, and the shape of its output."""
    sides = [side if isinstance(side, int) else None for side in graph.shape]
    if sides[0] not in (1, None) or sides[1] not in (3, None) or sides[2] != sides[3]:
        raise ModelError(f"{source} takes {graph.shape}. Export it for one square RGB image, as [1, 3, 640, 640].")
    trained_at = graph.metadata.get("imgsz", "").strip("[]").partition(",")[0]
    side = sides[2] or (int(trained_at[:20]) if trained_at.isdecimal() else _USUAL_WINDOW)
    if side > MAX_WINDOW_PX:
        raise ModelError(f"{source} takes images of {side:,} px, over {MAX_WINDOW_PX:,}. Export it for a smaller size.")
    return side, Session(graph).run(np.zeros((1, 3, side, side), dtype=np.float32))[0].shape


def _layout(source: Path, shape: tuple[int, ...], classes: int, asked: str | None, metadata: dict[str, str]) -> str:
    if (task := metadata.get("task")) not in (None, "detect", "obb"):
        raise ModelError(f"{source} is a YOLO model for {task}. Give one for detection.")
    widths = {name: (axis, more + (0 if "nms" in name else classes)) for name, (axis, more) in _LAYOUTS.items()}
    fitting = [name for name, (axis, width) in widths.items() if len(shape) == 3 and shape[axis] == width]
    if not asked:
        # Only the metadata tells an angle from one class more. Without it, a model that suppresses its own boxes is
        # known by giving a few hundred.
        stated = "'nms': True" in metadata.get("args", "") or metadata.get("end2end") == "True"
        suppressed = stated or (len(shape) == 3 and shape[1] <= 1000 and shape[2] <= 7)
        fitting = [name for name in fitting if ("obb" in name, "nms" in name) == (task == "obb", suppressed)]
    if asked in fitting or (len(fitting) == 1 and not asked):
        return asked or fitting[0]
    raise ModelError(
        f"{source} gives an output of shape {list(shape)}, which for {classes} class(es) fits "
        f"{' and '.join(fitting) or 'no usual layout'}. Check --classes, or name its --layout: "
        f"{', '.join(_LAYOUTS)}."
    )
