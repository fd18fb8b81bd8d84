"""`overlens.damage`."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from affine import Affine

from overlens.api.result import Result
from overlens.api.staging import Layer, Scene, Scenes, Staging, staged
from overlens.arrays import Ids, Pixels
from overlens.engine.cluster import Cluster
from overlens.engine.compute import Compute
from overlens.errors import LabelError, OutputError, require_positive
from overlens.files import PathLike, check_output, publishing, require_apart
from overlens.imagery.describe import assumptions
from overlens.imagery.ground import crs_name
from overlens.imagery.pairings import Pairing, open_sides, pair_strips
from overlens.imagery.picture import encode_picture
from overlens.imagery.source import Source
from overlens.labels.annotated import Part, write_annotated
from overlens.labels.aoi import areas_of_interest, file_and_layer
from overlens.labels.areas import Areas, read_areas, read_zones
from overlens.labels.output import VectorOutput
from overlens.labels.tables import Table, read_table
from overlens.models.classifier import Classifier
from overlens.progress import Progress, silent
from overlens.review.embeddings import keep_embeddings
from overlens.review.origin import Origin
from overlens.review.store import Reviews
from overlens.tasks.damage import results
from overlens.tasks.damage.drawing import draw_grades, draw_masks, localisation_file, submission_files
from overlens.tasks.damage.grading import MASK, grade, grade_located
from overlens.tasks.damage.locating import Located, locate
from overlens.tasks.damage.notes import doubts_about_strips, limits_of_finding, sharp_enough, unaligned
from overlens.tasks.damage.results import Graded
from overlens.tasks.damage.survey import Survey, plan_blocks
from overlens.tasks.damage.views import Ground

Shown = dict[Pairing, tuple[Ground, int, Ids]]  # for each pairing: its ground, and which rows of which result it holds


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
    masks = {} if xview2 is None else submission_files(pairings, Path(xview2))
    _check_drawings(picture, [*masks, *map(localisation_file, masks)], [*inputs, *staging.originals], overwrite)

    survey = Survey(classifier.card.framing, compute, progress, align=align)
    grounds = [Ground.planned(pairing, classifier.card.scale) for pairing in pairings]
    hidden = None if mask is None else read_areas(mask, later, "--mask")
    districts = None if zones is None else read_zones(zones, later, zone_column)
    areas = None if aoi is None else areas_of_interest(aoi, mosaics, None if footprints else layer)
    with compute.resumable(Path(output)):
        if footprints is None:
            notes += limits_of_finding(before, after)
            found = locate(
                grounds, str(localiser), survey, dict(zip(mosaics, areas, strict=True)) if areas else None, tile
            )
            graded, shown = _grade_found(found, classifier, survey, width)
        else:
            table = read_table(*file_and_layer(footprints, layer), buildings=True)
            rows = np.arange(len(table.store))
            rows = rows if aoi is None else rows[read_areas(aoi, later, "--aoi").holding(table.store, rows) >= 0]
            notes += table.notes
            graded, shown = grade_supplied(table, rows, grounds, classifier, survey, width)

        graded = [_located_in(each, hidden, districts) for each in graded]
        if not mosaics[0].placed:
            graded = _with_image_names(graded, shown)
        count, crs = write_annotated(
            destination,
            [each.part for each in graded],
            lambda i, rows: results.columns_of(graded[i], rows),
            mosaics,
            keep_order=embeddings,
        )
        if embeddings:
            keep_embeddings(Reviews(output), origin, np.concatenate([g.grades.embeddings[g.part.rows] for g in graded]))

        _save_masks(masks, graded, shown, overwrite)
        if picture is not None:
            ground, i, rows = max((s for s in shown.values() if s[0].pairing.after), key=lambda s: len(s[2]))
            _save(Path(picture), draw_grades(ground, graded[i].part.store, rows, graded[i].grades), overwrite)
            if len(grounds) > 1:
                notes.append(f"The imagery is of {len(grounds)} separate places. The picture shows the most built-up.")

    strips = results.describe_strips(graded, before, after)
    notes += assumptions(mosaics, classifier.card.scale, overlaps=False) + doubts_about_strips(pairings)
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


def grade_supplied(
    table: Table, rows: Ids, grounds: list[Ground], model: Classifier, survey: Survey, width: int
) -> tuple[list[Graded], Shown]:
    shown: Shown = {}
    blocks = []
    for ground in (ground for ground in grounds if ground.pairing.after):
        mosaics = ground.pairing.mosaics
        members = np.intersect1d(table.rows_on(mosaics, alone=len(grounds) == 1), rows, assume_unique=True)
        shown[ground.pairing] = ground, 0, members
        blocks += plan_blocks(ground, table.store, members)
    if len(table.store) and not blocks:
        name = next(iter(shown)).after[0].mosaic.name
        raise LabelError(f"No footprint of {table.path} lies on {name}. Check that both have the right CRS and place.")
    return [Graded(Part(table.store, rows, table.columns), *grade(blocks, [table.store], model, survey, width))], shown


def _grade_found(found: list[Located], model: Classifier, survey: Survey, width: int) -> tuple[list[Graded], Shown]:
    graded = [
        Graded(Part(located.store, rows), grades)
        for located, (rows, grades) in zip(found, grade_located(found, model, survey, width), strict=True)
    ]
    return graded, {f.ground.pairing: (f.ground, i, graded[i].part.rows) for i, f in enumerate(found)}


def _located_in(graded: Graded, hidden: Areas | None, districts: Areas | None) -> Graded:
    store, rows, _ = graded.part
    if hidden:
        graded.grades.hide(rows[hidden.holding(store, rows) >= 0], MASK)
    if districts is None:
        return graded
    names = np.array([*districts.names, None], dtype=object)
    return graded._replace(zones=names[districts.holding(store, np.arange(len(store)))])


def _with_image_names(graded: list[Graded], shown: Shown) -> list[Graded]:
    names = [each.grades.after_file.copy() for each in graded]
    for pairing, (_, i, rows) in shown.items():
        unnamed = rows[np.equal(names[i][rows], np.array(None))]
        names[i][unnamed] = (pairing.after or pairing.before)[0].mosaic.sources[0].name
    return [each._replace(image=image) for each, image in zip(graded, names, strict=True)]


def _check_drawings(picture: PathLike | None, masks: list[Path], inputs: list[Path], overwrite: bool) -> None:
    if picture is not None and Path(picture).suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise OutputError(f"{picture} is not the name of a picture. End it in .png or .jpg.")
    files = masks if picture is None else [*masks, Path(picture)]
    require_apart(files, inputs)
    for file in files:
        check_output(file, overwrite=overwrite)


def _save_masks(masks: dict[Path, tuple[Pairing, Source]], graded: list[Graded], shown: Shown, overwrite: bool) -> None:
    for path, (pairing, source) in masks.items():
        _, i, rows = shown.get(pairing, (None, 0, np.empty(0, dtype=int)))
        drawn = draw_masks(source, graded[i].part.store, rows, graded[i].grades.grade)
        for file, pixels in zip((localisation_file(path), path), drawn, strict=True):
            _save(file, pixels, overwrite)


def _save(path: Path, pixels: Pixels, overwrite: bool) -> None:
    with publishing(path, overwrite=overwrite) as draft:
        draft.write_bytes(encode_picture(pixels, draft.suffix))
