"""Find labels that cannot be right, whatever the image shows."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely

from overlens.arrays import Floats, Mask
from overlens.imagery.ground import apply_affine
from overlens.labels.boxes.dataset import BoxData, BoxScene
from overlens.labels.boxes.sheets import box_corners, boxes_from, upright_corners

_SAME_IOU = 0.9
_LEAST_AREA_PX = 0.01
_OVERHANG_PX = 1  # rounding, and formats that count pixels from 1, give this much
_OUTSIZED_SPREADS = 4
_OUTSIZED_FACTOR = 3  # however alike the others are
_FEWEST_TO_COMPARE = 8


class Fault(NamedTuple):
    scene: int
    label: int
    kind: str  # duplicate, empty, out-of-image or outsized
    detail: str
    fatal: bool = True  # whether `cleaned` drops the label


def find_faults(dataset: BoxData) -> list[Fault]:
    """Return at most one fault for each label, in their order."""
    faults = {(f.scene, f.label): f for i, scene in enumerate(dataset.scenes) for f in _scene_faults(i, scene)}
    for fault in _outsized(dataset, {key for key, fault in faults.items() if fault.fatal}):
        faults[fault.scene, fault.label] = fault
    return sorted(faults.values())


def cleaned(dataset: BoxData) -> BoxData:
    """Drop empty, duplicate and wholly outside boxes, and clip upright ones to the image."""
    scenes, counts = [], Counter[str]()
    for i, scene in enumerate(dataset.scenes):
        kept, overhanging = np.ones(len(scene.boxes), dtype=bool), []
        for fault in _scene_faults(i, scene):
            kept[fault.label] = not fault.fatal
            if fault.fatal:
                counts[f"{fault.kind} dropped"] += 1
            elif not dataset.turned_in_pixels:
                overhanging.append(fault.label)
                counts["clipped to the image"] += 1
        scenes.append(with_labels(_clipped(scene, overhanging) if overhanging else scene, kept))
    notes = ["Faulty boxes: " + ", ".join(f"{n:,} {what}" for what, n in counts.items()) + "."] if counts else []
    return replace(dataset, scenes=scenes, notes=dataset.notes + notes)


def with_labels(scene: BoxScene, kept: Mask) -> BoxScene:
    """Return a scene with only these of its labels."""
    rows = np.flatnonzero(kept).tolist()
    return replace(
        scene,
        boxes=scene.boxes[kept],
        outlines=scene.outlines[kept],
        classes=[scene.classes[row] for row in rows],
        ignored=scene.ignored[kept],
        origins=[scene.origins[row] for row in rows],
    )


def _scene_faults(number: int, scene: BoxScene) -> Iterator[Fault]:
    if not scene.classes:
        return
    pixel = abs(scene.mosaic.sources[0].transform.determinant)
    boxes = scene.boxes.copy()
    crossed = ~shapely.is_valid(boxes)  # corners in the wrong order still mark an object
    boxes[crossed] = shapely.convex_hull(boxes[crossed])
    areas = shapely.area(boxes)
    empty = areas < _LEAST_AREA_PX * pixel
    imaged = shapely.union_all(scene.mosaic.outlines)
    allowed = imaged.buffer(_OVERHANG_PX * pixel**0.5 * 1.001, join_style="mitre")
    shapely.prepare([imaged, allowed])
    inside = areas.copy()
    crossing = ~empty & ~shapely.contains_properly(imaged, boxes)
    inside[crossing] = shapely.area(shapely.intersection(boxes[crossing], imaged))
    outside = ~empty & (inside < _LEAST_AREA_PX * pixel)

    boxes[empty | outside] = None
    later, earlier = shapely.STRtree(boxes).query(boxes)
    classes = np.array(scene.classes)
    alike = (later != earlier) & (classes[later] == classes[earlier]) & (areas[later] > _SAME_IOU * areas[earlier])
    # Of an ignored label and an ordinary one, the ordinary one stays.
    rank = np.arange(len(boxes)) + scene.ignored * len(boxes)
    later, earlier = (rows[alike & (rank[later] > rank[earlier])] for rows in (later, earlier))
    shared = shapely.area(shapely.intersection(boxes[later], boxes[earlier]))
    same = shared > _SAME_IOU * (areas[later] + areas[earlier] - shared)
    repeats = dict(zip(later[same].tolist(), earlier[same].tolist(), strict=True))

    for row in np.flatnonzero(empty).tolist():
        yield Fault(number, row, "empty", "has no area")
    for row in np.flatnonzero(outside).tolist():
        yield Fault(number, row, "out-of-image", "lies wholly outside the image")
    for row, first in repeats.items():
        yield Fault(number, row, "duplicate", f"repeats {scene.origins[first]}")
    for row in np.flatnonzero(crossing & ~outside).tolist():
        if row not in repeats and not allowed.covers(boxes[row]):
            yield Fault(number, row, "out-of-image", f"{1 - inside[row] / areas[row]:.0%} is outside the image", False)


def _clipped(scene: BoxScene, rows: list[int]) -> BoxScene:
    transform, imaged = scene.mosaic.sources[0].transform, shapely.union_all(scene.mosaic.outlines)
    boxes, outlines = scene.boxes.copy(), scene.outlines.copy()
    parts = apply_affine(shapely.intersection(boxes[rows], imaged), ~transform)
    boxes[rows] = apply_affine(boxes_from(upright_corners(shapely.bounds(parts))), transform)
    hulls = shapely.convex_hull(shapely.intersection(outlines[rows], imaged))
    outlines[rows] = np.where(shapely.area(hulls) > 0, hulls, np.full(len(rows), None))
    return replace(scene, boxes=boxes, outlines=outlines)


def _outsized(dataset: BoxData, skipped: set[tuple[int, int]]) -> Iterator[Fault]:
    """Compare each box with the median of its class: in metres, or in pixels among images of unknown scale."""
    groups = defaultdict(list)
    for i, scene in enumerate(dataset.scenes):
        unit = scene.mosaic.unit_metres
        for row, length in enumerate(_lengths(box_corners(scene.boxes) * (unit or 1)).tolist()):
            if (i, row) not in skipped and not scene.ignored[row]:
                groups[scene.classes[row], "m" if unit else "px"].append((i, row, length))
    for (name, measure), members in groups.items():
        if len(members) < _FEWEST_TO_COMPARE:
            continue
        sizes = np.log([length for _, _, length in members])
        usual = np.median(sizes)
        spread = 1.4826 * np.median(np.abs(sizes - usual))
        for j in np.flatnonzero(sizes - usual > max(_OUTSIZED_SPREADS * spread, np.log(_OUTSIZED_FACTOR))):
            i, row, length = members[j]
            detail = f"is {length:.0f} {measure} long, where the usual {name} is {np.exp(usual):.0f} {measure}"
            yield Fault(i, row, "outsized", detail, False)


def _lengths(corners: Floats) -> Floats:
    return np.asarray(np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max(axis=1))
