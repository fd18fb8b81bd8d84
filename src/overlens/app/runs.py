"""Turn what was picked in the page into a call of a public function."""

import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import overlens
from overlens.app.catalogue import id_of
from overlens.app.jobs import Work
from overlens.app.layers import Layer
from overlens.app.place import Place
from overlens.errors import OverlensError
from overlens.imagery.mosaic import Mosaic
from overlens.labels.output import Features, VectorOutput
from overlens.progress import Progress
from overlens.review.origin import Origin
from overlens.review.result import CLASSIFIERS
from overlens.review.store import Reviews


def files_of(mosaics: Sequence[Mosaic]) -> list[str]:
    """Strips are held latest first, and given latest last."""
    return [source.path for mosaic in reversed(mosaics) for source in mosaic.sources]


def imagery_of(place: Place, layer: Layer) -> dict[str, Any]:
    """Return the part of the place's imagery that a result came from, as arguments."""
    if not place.sides:
        raise OverlensError(f"This needs the imagery of {layer.path.name}. Give it to `overlens view` too.")
    before, after = (files_of([strip.mosaic for strip in place.sides.get(side, ())]) for side in ("before", "after"))
    reading = {"gsd": place.options.gsd, "bands": place.options.bands}
    if layer.reviews.result.task == "damage":
        used_before = any(layer.reviews.result.text("pre_image").unique().to_pylist())
        return reading | {"scenes": after or before, "pre": before if after and used_before else None}
    used = set(layer.reviews.result.text("image").unique().to_pylist())
    own = [mosaic for mosaic in place.mosaics if any(source.name in used for source in mosaic.sources)]
    return reading | {"scenes": files_of(own or place.mosaics)}


def plan_run(
    place: Place, task: str, model: str, scenes: set[str], area: Any, shapes: Path | None, polygons: bool
) -> Work:
    """`area` is on the map, and `shapes` are the footprints or the sites. Land cover can come as `polygons`."""
    picked = {
        side: [
            mosaic
            for mosaic, outline in imagery.outlines.items()
            if id_of(mosaic.sources[0].path) in scenes and (area is None or outline.intersects(area))
        ]
        for side, imagery in place.imagery.items()
    }
    before, after = (files_of(picked.get(side, [])) for side in ("before", "after"))
    inputs, pre = (after, before) if task == "damage" else (before + after, [])
    if not inputs:
        wanted = "a scene from after the disaster" if task == "damage" else "a scene"
        raise OverlensError(f"Pick {wanted}{'' if area is None else ' that reaches into the area'}.")
    if task == "classify" and shapes is None:
        raise OverlensError("Pick the layer that holds the sites.")

    gsd, bands = place.options.gsd, place.options.bands
    options: dict[str, Any] = {"model": model, "gsd": gsd, "bands": bands, "workers": place.options.workers}
    if task == "damage":
        options |= {"pre": pre or None, "footprints": shapes, "embeddings": True}
    if task == "classify":
        options |= {"sites": shapes, "embeddings": True}
    cells = [] if area is None else place.frame.cells_under(area)
    notes = ["The area reaches several images, so each of them was run whole."] if len(cells) > 1 else []
    if len(cells) == 1:
        options["aoi"] = _write_area(place, area, cells[0])

    def work(progress: Progress) -> dict[str, Any]:
        output = place.new_name(task, "" if task == "landcover" and not polygons else ".gpkg")
        summary = getattr(overlens, task)(inputs, output, progress=progress, **options)
        if task not in CLASSIFIERS and output.suffix:  # a classifier's embeddings come with this
            Reviews(output).remember(Origin.of(inputs, None, model, gsd=gsd, bands=bands))
        kept = {name: summary.get(name) for name in ("output", "seconds", "licence")}
        return kept | {"result": id_of(output), "notes": notes + summary["notes"]}

    return work


def _write_area(place: Place, area: Any, cell: int) -> Path:
    path, crs = place.scratch / f"area-{uuid.uuid4().hex[:8]}.gpkg", place.frame.crs
    shapes = np.array([place.frame.off_the_map(area, crs, cell)])
    VectorOutput(path, overwrite=False).write([Features(shapes, {})], {}, crs)
    return path
