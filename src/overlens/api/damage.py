"""`overlens.damage`."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from affine import Affine

from overlens.api.result import Result
from overlens.api.staging import Layer, Scene, Scenes, Staging, staged
from overlens.engine.cluster import Cluster
from overlens.engine.compute import Compute
from overlens.errors import require_positive
from overlens.files import PathLike
from overlens.imagery.describe import assumptions
from overlens.imagery.ground import crs_name
from overlens.imagery.pairings import open_sides, pair_strips
from overlens.labels.annotated import write_annotated
from overlens.labels.aoi import areas_of_interest, file_and_layer
from overlens.labels.areas import read_areas, read_zones
from overlens.labels.output import VectorOutput
from overlens.labels.tables import read_table
from overlens.models.classifier import Classifier
from overlens.progress import Progress, silent
from overlens.review.embeddings import keep_embeddings
from overlens.review.origin import Origin
from overlens.review.store import Reviews
from overlens.tasks.damage import results
from overlens.tasks.damage.assessment import grade_found, grade_supplied, located_in, with_image_names
from overlens.tasks.damage.locating import locate
from overlens.tasks.damage.notes import doubts_about_strips, limits_of_finding, sharp_enough, unaligned
from overlens.tasks.damage.pictures import Pictures
from overlens.tasks.damage.survey import Survey
from overlens.tasks.damage.views import Ground


@staged
def damage(
    post: Scenes,
    output: PathLike | None = None,
    *,
    pre: Scenes | None = None,
    footprints: Layer | None = None,
    model: PathLike = "starter",
    localiser: PathLike = "starter",
    mask: Layer | Scene | None = None,
    zones: Layer | None = None,
    zone_column: str | None = None,
    picture: PathLike | None = None,
    xview2: PathLike | None = None,
    align: bool = True,
    embeddings: bool = False,
    transform: Affine | None = None,
    crs: object = None,
    gsd: float | None = None,
    bands: Sequence[int] | None = None,
    pre_bands: Sequence[int] | None = None,
    aoi: Layer | None = None,
    layer: str | None = None,
    tile: int | None = None,
    workers: int | None = None,
    device: str = "auto",
    cluster: "Cluster | None" = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Result:
    """Grade each building from imagery after a disaster, and before it if there is any; write `output`; summarise.

    Buildings are the `footprints`, in their order and with their columns, or else those that the buildings model
    `localiser` finds. Those inside `mask` are not observed, and `zones` are districts to count by.
    `picture` names a PNG or JPEG to draw, and `xview2` a folder for that challenge's masks.
    `pre_bands` chooses the bands of the before-images, where `bands` does not suit them.
    `embeddings` keeps what `refit` needs beside the output.
    Arrays, open data sets, GeoDataFrames and a run with no `output` are as in `buildings`.
    """
    started = time.monotonic()
    require_positive(gsd=gsd)
    compute = Compute(workers, device, cluster)
    staging = Staging(transform, crs)
    (pre, post), output = staging.sides(pre, post), staging.output(output, "damage.gpkg")
    footprints, zones = staging.file(footprints, "footprints"), staging.file(zones, "zones")
    mask, aoi = staging.file(mask, "mask"), staging.file(aoi, "aoi")
    classifier = Classifier(str(model), "damage", device=device)
    width = Classifier(str(model), "damage").embedding_width() if embeddings else 0  # needs no GPU here
    origin = Origin.of(post, pre, model, gsd=gsd, bands=bands, pre_bands=pre_bands, align=align)
    sides = open_sides(origin.pre, origin.scenes, bands, gsd, pre_bands)
    (before, early_notes), (after, late_notes) = (sharp_enough(side, classifier.card.scale) for side in sides)
    notes = early_notes + late_notes
    pairings = pair_strips(before, after)
    mosaics, later = [strip.mosaic for strip in before + after], [strip.mosaic for strip in after]

    inputs = [Path(source.path) for side in sides for strip in side for source in strip.mosaic.sources]
    inputs += [file_and_layer(path, None)[0] for path in (footprints, mask, zones, aoi) if path is not None]
    destination = VectorOutput(Path(output), overwrite=overwrite, inputs=inputs)
    pictures = Pictures(picture, xview2, pairings, [*inputs, *staging.originals], overwrite=overwrite)

    survey = Survey(classifier.card.framing, compute, progress, align=align)
    grounds = [Ground.planned(pairing, classifier.card.scale) for pairing in pairings]
    hidden = None if mask is None else read_areas(mask, later, "--mask")
    districts = None if zones is None else read_zones(zones, later, zone_column)
    areas = None
    if aoi is not None:
        areas = dict(zip(mosaics, areas_of_interest(aoi, mosaics, None if footprints else layer), strict=True))
    with compute.resumable(Path(output)):
        if footprints is None:
            notes += limits_of_finding(before, after)
            found = locate(grounds, str(localiser), survey, areas, tile)
            graded, shown = grade_found(found, classifier, survey, width)
        else:
            table = read_table(*file_and_layer(footprints, layer), buildings=True)
            rows = np.arange(len(table.store))
            rows = rows if aoi is None else rows[read_areas(aoi, later, "--aoi").holding(table.store, rows) >= 0]
            notes += table.notes
            graded, shown = grade_supplied(table, rows, grounds, classifier, survey, width)

        graded = [located_in(each, hidden, districts) for each in graded]
        if not mosaics[0].placed:
            graded = with_image_names(graded, shown)
        count, crs = write_annotated(
            destination,
            [each.part for each in graded],
            lambda i, rows: results.columns_of(graded[i], rows),
            mosaics,
            keep_order=embeddings,
        )
        if embeddings:
            keep_embeddings(Reviews(output), origin, np.concatenate([g.grades.embeddings[g.part.rows] for g in graded]))
        pictures.write(graded, shown)

    strips = results.describe_strips(graded, before, after)
    notes += assumptions(mosaics, classifier.card.scale, overlaps=False) + doubts_about_strips(pairings)
    if picture is not None and len(grounds) > 1:
        notes.append(f"The imagery is of {len(grounds)} separate places. The picture shows the most built-up.")
    notes += (hidden.notes if hidden else []) + (unaligned(strips["post"]) if align else [])
    summary = {
        "output": str(output),
        "buildings": count,
        "grades": results.count_grades(graded),
        "hidden_by": results.count_hidden(graded),
        "without_pre": sum(strip["buildings"] for strip in strips["post"]) - sum(s["buildings"] for s in strips["pre"]),
        "zones": None if districts is None else results.count_zones(graded, districts.names),
        **strips,
        "picture": None if picture is None else str(picture),
        "xview2": None if xview2 is None else str(xview2),
        "crs": crs_name(crs),
        "model": str(model),
        "licence": classifier.card.licence,
        "reused_blocks": compute.reused,
        "seconds": round(time.monotonic() - started, 2),
        "notes": notes,
    }
    return staging.result(summary, later, crs)
