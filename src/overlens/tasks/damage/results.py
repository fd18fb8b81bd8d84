"""The columns of a damage layer, and its summary."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from overlens.arrays import Floats, Ids
from overlens.imagery.strips import Strip
from overlens.labels.annotated import Part, probability_columns
from overlens.labels.names import GRADES, NOT_OBSERVED
from overlens.tasks.damage.grading import Grades

NAMES = np.array([*GRADES, NOT_OBSERVED], dtype=object)  # by grade, with NONE the last


class Graded(NamedTuple):
    part: Part
    grades: Grades
    zones: Any = None  # each row's name
    image: Any = None  # each row's file, for shapes in pixels, which mean nothing without it


def columns_of(graded: Graded, rows: Ids) -> dict[str, Any]:
    grades = graded.grades
    shifts = {
        f"{name}_{axis}_m": values[rows, i].astype(float).round(2)
        for name, values in (("shift", grades.shift_m), ("offset", grades.offset_m))
        for i, axis in enumerate("xy")
    }
    return {
        "damage": NAMES[grades.grade[rows]],
        **probability_columns(grades.probabilities[rows], grades.grade[rows], GRADES),
        "hidden_by": grades.hidden_by[rows],
        "class": np.full(len(rows), "building", dtype=object),
        "image": (grades.after_file if graded.image is None else graded.image)[rows],
        "date": _dates(grades.after[rows]),
        "pre_image": grades.before_file[rows],
        "pre_date": _dates(grades.before[rows]),
        **shifts,
        **({} if graded.zones is None else {"zone": graded.zones[rows]}),
    }


def count_grades(results: Sequence[Graded]) -> dict[str, int]:
    counts = Counter(name for graded in results for name in NAMES[graded.grades.grade[graded.part.rows]].tolist())
    return {name: counts[name] for name in NAMES}


def count_hidden(results: Sequence[Graded]) -> dict[str, int]:
    return dict(Counter(filter(None, (c for graded in results for c in graded.grades.hidden_by[graded.part.rows]))))


def count_zones(results: Sequence[Graded], names: Sequence[str]) -> list[dict[str, Any]]:
    """Count the grades in each zone, and under the zone None those in none."""
    counts: Counter[tuple[str | None, str]] = Counter()
    for part, grades, zones, _ in results:
        counts.update(zip(zones[part.rows], NAMES[grades.grade[part.rows]], strict=True))
    listed = [*dict.fromkeys(names), *({None} & {zone for zone, _ in counts})]
    rows = [(zone, {name: counts[zone, name] for name in NAMES}) for zone in listed]
    return [{"zone": zone, "buildings": sum(grades.values()), "grades": grades} for zone, grades in rows]


def describe_strips(results: Sequence[Graded], before: Sequence[Strip], after: Sequence[Strip]) -> dict[str, Any]:
    """Say how many buildings each strip served and, for the after-strips, how they were aligned."""
    served: Counter[Strip] = Counter()
    moves = defaultdict(list)
    for part, grades, *_ in results:
        rows = part.rows[grades.grade[part.rows] >= 0]
        served.update(grades.before[rows])
        by_strip = defaultdict(list)
        for row, strip in zip(rows.tolist(), grades.after[rows], strict=True):
            by_strip[strip].append(row)
        for strip, members in by_strip.items():
            served[strip] += len(members)
            moves[strip].append(np.hstack([grades.shift_m[members], grades.offset_m[members]]))

    def plain(strip: Strip) -> dict[str, Any]:
        return {"name": strip.mosaic.name, "date": strip.date, "gsd": strip.mosaic.gsd, "buildings": served[strip]}

    def aligned(strip: Strip) -> dict[str, Any]:
        shifts, offsets = np.hsplit(np.concatenate([np.empty((0, 4)), *moves[strip]]), 2)
        count = int(np.isfinite(offsets[:, 0]).sum())
        return plain(strip) | {"aligned": count, "shift_m": _median(shifts), "offset_m": _median(offsets)}

    return {"pre": list(map(plain, before)), "post": list(map(aligned, after))}


def _median(vectors: Floats) -> list[float] | None:
    known = vectors[np.isfinite(vectors[:, 0])]
    return list((np.median(known, axis=0).round(2) + 0).tolist()) if len(known) else None


def _dates(strips: Any) -> Any:
    dates = {strip: strip and strip.date for strip in set(strips)}
    return np.array([dates[strip] for strip in strips], dtype=object)
