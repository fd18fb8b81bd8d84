"""`overlens.wrap`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from overlens.errors import require_positive
from overlens.files import PathLike, publishing, require_apart, require_model_name
from overlens.models.wrapping import wrap_yolo


def wrap(
    model: PathLike,
    output: PathLike,
    *,
    classes: Sequence[str] | None = None,
    gsd: float | None = None,
    layout: str | None = None,
    licence: str | None = None,
    min_score: float = 0.25,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Copy a YOLO ONNX file to `output` with a card, so that `objects` and `evaluate` can run it.

    `classes` names its classes in order, if the file does not. `gsd` is the pixel size, in metres, that it was
    trained at; without it, imagery is run at its own resolution. `layout` is needed only if the file is ambiguous.
    """
    require_positive(gsd=gsd)
    require_model_name(Path(output))
    require_apart([Path(output)], [Path(model)])
    with publishing(Path(output), overwrite=overwrite) as draft:
        card = wrap_yolo(
            Path(model), draft, classes=classes, gsd=gsd, layout=layout, licence=licence, min_score=min_score
        )
    fields = card.model_dump(mode="json", include={"classes", "oriented", "window", "halo", "licence"})
    notes = [] if gsd else ["No --gsd is given, so the model will see any imagery at its own resolution."]
    return {"output": str(output), "layout": card.output, **fields, "gsd": gsd, "notes": notes}
