"""The SpaceNet building challenges' F1, as solaris computes it."""

import csv
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from overlens.arrays import Floats, Mask, Shapes
from overlens.errors import LabelError
from overlens.imagery import atlanta
from overlens.limits import wkt_excess
from overlens.scoring.analysis import Conditions, Outcome, analyse, angle_bin
from overlens.scoring.counts import Counts
from overlens.scoring.matching import Comparison, match

MIN_AREA_PX = 20
_COLLECT = re.compile(r"Atlanta_nadir(\d+)_catid_")
_ATLANTA_GSD = 0.5  # every collect is resampled to it
_MAX_FIELD = 2**28  # characters; csv's own limit is less than a long outline


class _Rows(NamedTuple):
    shapes: Shapes
    confidences: Floats
    by_image: dict[str, list[int]]


def compare_spacenet(
    truth: Path, submissions: Sequence[Path], min_area: float = MIN_AREA_PX
) -> list[dict[str, Comparison]]:
    """Match each submission with the truth, in every image that either of the two lists."""
    true = _read(truth, ranked=False)
    if not true.by_image:
        raise LabelError(f"{truth} lists no images. Give the challenge's truth file first.")
    # The official rules: areas are taken before any repair, and only proposals are repaired.
    kept = shapely.area(true.shapes) >= min_area
    true.shapes[~shapely.is_valid(true.shapes)] = None
    return [_compare(true, kept, _read(path, ranked=True), min_area) for path in submissions]


def _compare(true: _Rows, true_kept: Mask, proposed: _Rows, min_area: float) -> dict[str, Comparison]:
    proposed_kept = shapely.area(proposed.shapes) > min_area
    broken = ~shapely.is_valid(proposed.shapes)
    proposed.shapes[broken] = shapely.buffer(proposed.shapes[broken], 0)
    images = {}
    for image in sorted(true.by_image.keys() | proposed.by_image.keys()):
        rows = np.array([i for i in true.by_image.get(image, ()) if true_kept[i]], dtype=int)
        offers = [i for i in proposed.by_image.get(image, ()) if proposed_kept[i]]
        truths, proposals, scores = true.shapes[rows], proposed.shapes[offers], proposed.confidences[offers]
        taken = match(truths, proposals, scores)
        images[image] = Comparison(truths, rows, proposals, scores, taken, np.array(offers, dtype=int))
    return images


def score_spacenet(comparisons: Mapping[str, Comparison]) -> dict[str, Any]:
    """`score` is the mean F1 of the cities, or of the look-angle bins."""
    images = {image: comparison.counts for image, comparison in comparisons.items()}
    groups: defaultdict[str, Counts] = defaultdict(Counts)
    for image, counts in images.items():
        groups[group_of(image)] += counts
    return {
        "score": sum(counts.f1 for counts in groups.values()) / len(groups),
        **sum(groups.values(), Counts()).summary(),
        "groups": {name: counts.summary() for name, counts in sorted(groups.items())},
        "images": {name: counts.summary() for name, counts in images.items()},
    }


def analyse_spacenet(comparisons: Mapping[str, Comparison], gsd: float | None) -> dict[str, Any]:
    """Analyse a submission by what its ImageIds tell. `gsd` is the pixel size, which SpaceNet 4's do not need."""
    outcomes = []
    for image, comparison in comparisons.items():
        collect, angle = atlanta.find_collect(image)
        conditions = Conditions(angle, atlanta.AZIMUTHS.get(collect), atlanta.SUN_AZIMUTH, collect)
        pixel = gsd or (_ATLANTA_GSD if _COLLECT.search(image) else np.nan)
        outcomes.append(Outcome(comparison, shapely.area(comparison.truths) * pixel**2, conditions))
    total = sum((comparison.counts for comparison in comparisons.values()), Counts())
    rendered = any("rendered" in image.lower() for image in comparisons)
    return {**total.summary(interval=True), "rendered": rendered, **analyse(outcomes)}


def group_of(image: str) -> str:
    """Return an image's look-angle bin in SpaceNet 4, and otherwise its city.

    >>> group_of("Atlanta_nadir27_catid_1030010003472200_743501_3728739"), group_of("AOI_2_Vegas_img3457")
    ('Off-Nadir', 'AOI_2_Vegas')
    """
    if collect := _COLLECT.search(image):
        return ("Nadir", "Off-Nadir", "Very-Off-Nadir")[angle_bin(int(collect[1]))]
    return image.rpartition("_")[0] or "all"


def _read(path: Path, *, ranked: bool) -> _Rows:
    lines, (images, outlines, *ranks) = _read_columns(path, ["ImageId", "PolygonWKT_Pix", *["Confidence"] * ranked])
    for line, outline in zip(lines, outlines, strict=True):
        if excess := wkt_excess(outline):
            raise LabelError(f"{path}, line {line} has a shape that {excess}. Give a simpler polygon.")
    with np.errstate(invalid="ignore", over="ignore"):
        try:
            shapes = shapely.from_wkt(np.array(outlines, dtype=object), on_invalid="ignore")
        except NotImplementedError as error:
            raise LabelError(f"{path} has a curved shape. Give polygons with straight sides.") from error
        unreadable = ~np.isfinite(shapely.area(shapes))
    confidences = np.array([_number(text) for text in ranks[0]]) if ranked else np.ones(len(shapes))
    confidences[shapely.is_empty(shapes)] = 0
    for bad, texts, kind in (
        (unreadable, outlines, "a polygon in WKT, in quotes"),
        (np.isnan(confidences), ranks[0] if ranked else [], "a number for Confidence"),
        (np.array([not image for image in images], dtype=bool), images, "an ImageId"),
    ):
        if bad.any():
            i = int(bad.argmax())
            raise LabelError(f"{path}, line {lines[i]}: found {texts[i][:60]!r}. Give {kind}.")
    by_image = defaultdict(list)
    for i, image in enumerate(images):
        by_image[image].append(i)
    return _Rows(shapes, confidences, by_image)


def _read_columns(path: Path, names: list[str]) -> tuple[list[int], list[list[str]]]:
    """Return the line numbers of the rows, and the named columns. Spreadsheets' own habits are allowed for."""
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeError) as error:
        raise LabelError(f"{path} cannot be read: {error}. Give a CSV file in UTF-8.") from error
    start = next((i for i, line in enumerate(lines) if "imageid" in line.lower()), 0)
    delimiter = max(",;\t|", key=lines[start].count)
    csv.field_size_limit(_MAX_FIELD)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    header = [name.strip().lower() for name in next(reader, [])]
    if unclear := [name for name in names if header.count(name.lower()) != 1]:
        raise LabelError(
            f"{path} needs exactly one column named {unclear[0]}. Its header must have: {', '.join(names)}."
        )

    rows = {}
    for row in (row for row in reader if any(map(str.strip, row))):
        line = start + reader.line_num
        if any(map(str.strip, row[len(header) :])):
            raise LabelError(f"{path}, line {line} has more fields than the header. Put each polygon in quotes.")
        rows[line] = row
    places = [header.index(name.lower()) for name in names]
    return list(rows), [[row[i].strip() if i < len(row) else "" for row in rows.values()] for i in places]


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return np.nan
