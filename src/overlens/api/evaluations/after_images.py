"""Make xBD's after-images fit to score buildings on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely
from affine import Affine

from overlens.api.evaluations.predictions import plain_grid
from overlens.engine.workers import map_in_order
from overlens.imagery.grid import Grid
from overlens.imagery.ground import apply_affine
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.reader import Image, Reader
from overlens.labels.dataset import Dataset, LabelledScene
from overlens.progress import Progress
from overlens.tasks.buildings.laying import shift_onto
from overlens.tasks.cutouts import fill, imaged, rings_of


class AfterImages(NamedTuple):
    datasets: list[Dataset]
    aligned: int
    unaligned: int  # have buildings, but no shift stands out, so their labels stay where they are


def after_images(datasets: Sequence[Dataset], workers: int, progress: Progress) -> AfterImages:
    """Return the after-images with their labels moved onto them, and all but the lightly damaged ignored.

    The shifts come from the labels and the pixels alone, so every model is scored against the same shapes.
    """
    results = []
    done = aligned = unaligned = 0
    total = sum(scene.loose for dataset in datasets for scene in dataset.scenes)
    for dataset in datasets:
        before = {scene.place: scene.mosaic for scene in dataset.scenes if not scene.loose}
        pairs = [(scene, before.get(scene.place)) for scene in dataset.scenes if scene.loose]
        scenes: list[LabelledScene] = []
        for (scene, _), move in zip(pairs, map_in_order(lambda pair: _measure(*pair), pairs, workers), strict=True):
            scenes.append(_lightly_damaged(scene if move is None else _moved(scene, move)))
            aligned += move is not None
            unaligned += move is None and len(scenes[-1].buildings) > 0
            done += 1
            progress("Aligning labels", done, total)
        if scenes:
            results.append(replace(dataset, scenes=scenes))
    return AfterImages(results, aligned, unaligned)


def _measure(scene: LabelledScene, before: Mosaic | None) -> Affine | None:
    """Return the move, in the scene's coordinates, that lays the labels on the image's edges."""
    if not len(scene.buildings):
        return None
    grid = plain_grid(scene.mosaic)
    if (after := _read(scene.mosaic, grid)) is None:
        return None
    images = [image for image in (before and _read(before, grid), after) if image]
    drawing = np.zeros(grid.window.shape, dtype=np.uint8)
    for rings in rings_of(grid.to_pixels(np.concatenate([scene.buildings, scene.ignored]), scene.mosaic.crs)):
        fill(drawing, rings)
    shift = shift_onto(images, drawing, grid.gsd)
    return None if shift is None else grid.transform @ Affine.translation(*shift) @ ~grid.transform


def _read(mosaic: Mosaic, grid: Grid) -> Image | None:
    with Reader(mosaic, grid) as reader:
        image = reader.read(grid.window)
    return image and Image(image.pixels, imaged(image, mosaic))


def _moved(scene: LabelledScene, move: Affine) -> LabelledScene:
    # The strip that the labels move away from shows ground that nobody labelled.
    labelled = apply_affine(shapely.box(*scene.mosaic.bounds), move)
    return replace(
        scene,
        buildings=apply_affine(scene.buildings, move),
        ignored=apply_affine(scene.ignored, move),
        region=labelled if scene.region is None else labelled & scene.region,
    )


def _lightly_damaged(scene: LabelledScene) -> LabelledScene:
    if scene.damaged is None:
        return scene
    ignored = np.concatenate([scene.ignored, scene.buildings[scene.damaged]])
    return replace(scene, buildings=scene.buildings[~scene.damaged], ignored=ignored, damaged=None)
