"""Cut labelled shapes out of their scenes, through the same code as prediction."""

import logging
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from overlens.arrays import Ids, Pixels
from overlens.engine.compute import Compute
from overlens.labels.classed import ClassedScene
from overlens.models.card import ClassifierCard
from overlens.progress import Progress
from overlens.tasks.cutouts import Cutouts
from overlens.tasks.damage.survey import Survey, plan_blocks
from overlens.tasks.damage.views import NONE, Ground, Observation
from overlens.tasks.sites import View, cut_sites
from overlens.training.cutouts.samples import ROOM, Sample
from overlens.training.split import shuffled

log = logging.getLogger(__name__)

_STAGE = "Cutting out"
_PLACES_ACROSS = 8  # a scene with many labels is split into areas, so that some can be held out
_ONE_PLACE = 0.1  # the largest share of all labels that a scene can have and stay one place
_LEAST_WIDTH_PX, _PAIR_WEIGHT = 10, 2.5
_ENOUGH_TO_START = 200

Cuts = Generator[tuple[ClassedScene, Ids, list[Pixels]], None, None]


def prepare(
    scenes: Sequence[ClassedScene],
    card: ClassifierCard,
    file: Path,
    workers: int,
    progress: Progress,
    is_late: Callable[[int], bool] | None = None,
) -> list[Sample]:
    """Write the cut-outs that have a class and can be seen to `file`, as many as there is time for."""
    scenes = sorted(scenes, key=lambda scene: shuffled(scene.place))  # a cut-off then takes from all data alike
    numbers = {name: number for number, name in enumerate(card.classes)}
    total = sum(len(scene.labels) for scene in scenes)
    places = {scene: _places(scene, split=len(scene.labels) > _ONE_PLACE * total) for scene in scenes}
    samples = []
    cuts = (_damage_cuts if card.task == "damage" else _site_cuts)(scenes, card, workers, progress)
    with closing(cuts), file.open("wb") as stream:
        for scene, rows, cutouts in cuts:
            for row, pixels in zip(rows.tolist(), cutouts, strict=True):
                if label := scene.labels[row]:
                    sample = Sample(file, stream.tell(), pixels.shape, numbers[label], places[scene][row], scene.group)
                    samples.append(_weighed(sample, pixels) if card.task == "damage" else sample)
                    stream.write(pixels.tobytes())
            if is_late and len(samples) >= _ENOUGH_TO_START and is_late(len(samples)):
                log.warning("There was time to cut out only %d labels. Raise --minutes to use all.", len(samples))
                break
    return samples


def _weighed(sample: Sample, pixels: Pixels) -> Sample:
    """Large buildings show more and matter more, and only pairs teach the use of the before-view."""
    paired, width = bool(pixels[..., :3].any()), np.sqrt(np.count_nonzero(pixels[..., 6]))
    return sample._replace(paired=paired, weight=max(width, _LEAST_WIDTH_PX) * (_PAIR_WEIGHT if paired else 1))


def _stored(cutouts: Cutouts, card: ClassifierCard) -> list[Pixels]:
    """Small ones are stored as they are, and enlarged as they are drawn."""
    sides = cutouts.squares[:, 2].clip(max=card.framing.side * ROOM).round().astype(int)
    return [cutouts.pixels(i, side) for i, side in enumerate(sides.tolist())]


def _site_cuts(scenes: Sequence[ClassedScene], card: ClassifierCard, workers: int, progress: Progress) -> Cuts:
    views = [View(scene.mosaics[0], scene.store, np.arange(len(scene.store))) for scene in scenes]
    cuts = cut_sites(
        views, card, lambda c: _stored(c, card), compute=Compute(workers), progress=progress, stage=_STAGE, room=ROOM
    )
    with closing(cuts):
        yield from ((scenes[view], rows, cutouts) for view, rows, cutouts in cuts)


def _damage_cuts(scenes: Sequence[ClassedScene], card: ClassifierCard, workers: int, progress: Progress) -> Cuts:
    grounds = {Ground.planned(scene.imagery, card.scale): scene for scene in scenes}
    blocks = [block for ground, scene in grounds.items() for block in plan_blocks(ground, scene.store)]

    def use(seen: Observation) -> tuple[ClassedScene, Ids, list[Pixels]]:
        members = np.flatnonzero(seen.after.strip != NONE)
        return grounds[seen.block.ground], seen.block.rows[members], _stored(seen.cutouts(members), card)

    return Survey(card.framing, Compute(workers), progress, room=ROOM).each(blocks, use, _STAGE)


def _places(scene: ClassedScene, *, split: bool) -> list[str]:
    """Name the place of each shape. Views of one site share it."""
    if not scene.place:
        return scene.sites or [""] * len(scene.labels)
    if not split or (scene.sites and len(scene.labels) == 1):
        return [scene.place] * len(scene.labels)
    corners = np.nan_to_num(scene.store.bounds[:, :2])
    cells = (corners - corners.min(axis=0)) // (np.ptp(corners, axis=0).max() / _PLACES_ACROSS or 1)
    return [f"{scene.place} {col:.0f} {row:.0f}" for col, row in cells.tolist()]
