"""`overlens.classify`."""

import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine

from overlens.api.result import Result
from overlens.api.staging import Layer, Scene, Scenes, Staging, staged
from overlens.arrays import Ids
from overlens.engine.cluster import Cluster
from overlens.engine.compute import Compute
from overlens.errors import LabelError, require_positive
from overlens.files import PathLike
from overlens.imagery.describe import assumptions, missing_bands
from overlens.imagery.ground import crs_name
from overlens.imagery.source import find_rasters
from overlens.imagery.strips import open_strips
from overlens.labels.annotated import Part, probability_columns, write_annotated
from overlens.labels.aoi import file_and_layer
from overlens.labels.areas import read_areas
from overlens.labels.names import NOT_OBSERVED
from overlens.labels.output import VectorOutput
from overlens.labels.tables import read_table
from overlens.models.classifier import Classifier, choose_classes
from overlens.progress import Progress, silent
from overlens.review.embeddings import keep_embeddings
from overlens.review.origin import Origin
from overlens.review.store import Reviews
from overlens.tasks.sites import View, name_sites


@staged
def classify(
    scenes: Scenes,
    output: PathLike | None = None,
    *,
    sites: Layer,
    model: PathLike,
    mask: Layer | Scene | None = None,
    embeddings: bool = False,
    transform: Affine | None = None,
    crs: object = None,
    gsd: float | None = None,
    bands: Sequence[int] | None = None,
    aoi: Layer | None = None,
    layer: str | None = None,
    workers: int | None = None,
    device: str = "auto",
    cluster: "Cluster | None" = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Result:
    """Name each polygon of `sites`, write them to `output` in their order and with their columns, and summarise.

    Where several scenes show a site, their probabilities are averaged. Sites inside `mask` are not observed.
    `embeddings` keeps what `refit` needs beside the output.
    Arrays, open data sets, GeoDataFrames and a run with no `output` are as in `buildings`.
    """
    started = time.monotonic()
    require_positive(gsd=gsd)
    compute = Compute(workers, device, cluster)
    staging = Staging(transform, crs)
    scenes, output = staging.scenes(scenes), staging.output(output, "sites.gpkg")
    sites, mask, aoi = staging.file(sites, "sites"), staging.file(mask, "mask"), staging.file(aoi, "aoi")
    mosaics = [strip.mosaic for strip in open_strips(find_rasters(scenes), bands, gsd)]
    inputs = [Path(source.path) for mosaic in mosaics for source in mosaic.sources]
    inputs += [file_and_layer(path, None)[0] for path in (sites, mask, aoi) if path is not None]
    destination = VectorOutput(Path(output), overwrite=overwrite, inputs=inputs)
    classifier = Classifier(str(model), "classify", device=device)
    width = Classifier(str(model), "classify").embedding_width() if embeddings else 0  # needs no GPU here
    card, table = classifier.card, read_table(*file_and_layer(sites, layer))
    store, notes = table.store, list(table.notes)

    kept = np.arange(len(store))
    kept = kept if aoi is None else kept[read_areas(aoi, mosaics, "--aoi").holding(store, kept) >= 0]
    views = [View(m, store, np.intersect1d(table.rows_on([m], alone=len(mosaics) == 1), kept)) for m in mosaics]
    if len(store) and not any(len(view.rows) for view in views):
        where = "" if aoi is None else f" inside {aoi}"
        raise LabelError(f"No site of {table.path} lies on {mosaics[0].name}{where}. Check their CRS and place.")
    if mask is not None:
        hidden = read_areas(mask, mosaics, "--mask")
        notes += hidden.notes
        clear = kept[hidden.holding(store, kept) < 0]
        views = [view._replace(rows=np.intersect1d(view.rows, clear)) for view in views]

    names = np.array([*card.classes, NOT_OBSERVED], dtype=object)

    def columns(_: int, rows: Ids) -> dict[str, Any]:
        probabilities = probability_columns(totals[rows], chosen[rows], card.classes)
        return {"class": names[chosen[rows]], **probabilities, "image": images[rows], "views": seen[rows]}

    with compute.resumable(Path(output)):
        totals, vectors, seen, images = name_sites(views, classifier, compute, progress, width)
        chosen = np.where(seen, choose_classes(totals, card.class_weights), -1)
        count, crs = write_annotated(destination, [Part(store, kept, table.columns)], columns, mosaics)
        if embeddings:
            keep_embeddings(Reviews(output), Origin.of(scenes, None, model, gsd=gsd, bands=bands), vectors[kept])
    counts = Counter(names[chosen[kept]])
    summary = {
        "output": str(output),
        "sites": count,
        "classes": {name: counts[name] for name in names},
        "crs": crs_name(crs),
        "model": str(model),
        "licence": card.licence,
        "reused_blocks": compute.reused,
        "seconds": round(time.monotonic() - started, 2),
        "notes": notes + assumptions(mosaics, card.scale, overlaps=False) + missing_bands(mosaics, card.bands[3:]),
    }
    return staging.result(summary, mosaics, crs)
