"""Make synthetic images while a detector trains, and take a share of its crops from them."""

import zlib
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely

from overlens.arrays import Floats
from overlens.boxes import from_bounds, from_corners, longest_sides
from overlens.engine.keys import key_of
from overlens.files import material_files
from overlens.imagery.stretch import Stretch
from overlens.labels.boxes.dataset import BoxData
from overlens.labels.boxes.sheets import box_corners
from overlens.labels.spelling import class_numbers
from overlens.models.card import DetectorCard, ObjectsCredit
from overlens.synthesis.composing.parts import Composite
from overlens.synthesis.composing.synthesiser import Recipe, Synthesiser
from overlens.tasks.objects.fingerprints import fingerprints
from overlens.tasks.objects.passes import PASS_FACTOR, sizes_of_pass
from overlens.training.config import CardConfig
from overlens.training.crops import LABELLED, Chip, ChipArrays
from overlens.training.detectors.config import DetectorTrainingConfig
from overlens.training.detectors.crops import ChipObjects, Place
from overlens.training.detectors.prepare import Boxed, extremes
from overlens.training.pool import Pool
from overlens.training.provenance import credit
from overlens.training.savepoint import State

_KEPT, _AT_FIRST = 48, 8  # crops are mixed from the latest chips
_LEAST_CROPS, _CROPS_AN_OBJECT, _PIXELS_A_CROP = 8, 2, 12_000  # what one image is good for
_ZOOMS = 16


class FreshImages:
    """On one thread, the same seed gives the same crops."""

    def __init__(self, datasets: Sequence[BoxData], recipe: Recipe, ratio: float, seed: int) -> None:
        self._ratio = ratio
        self._early = self._late = Synthesiser(datasets, recipe)
        self._turns = self._late.order(np.random.default_rng(seed))
        self._chips: deque[tuple[Chip, ChipObjects]] = deque(maxlen=_KEPT)
        self._origins: deque[tuple[int, bool, Any]] = deque(maxlen=_KEPT)  # what their images were made from
        self._made, self._crops_left = 0, 0.0
        with closing(self._late):
            self._late.make(self._turns[0], np.random.default_rng(seed))  # what cannot work is refused before training

    def close(self) -> None:
        self._early.close()
        self._late.close()

    def zooms(self) -> Floats:
        """Return an even spread of the sizes that real and synthetic objects have, against the real ones."""
        synthetic = round(_ZOOMS * self._ratio / (1 + self._ratio))
        return np.append(np.ones(_ZOOMS - synthetic), self._late.zooms(synthetic))

    def begin(self, card: DetectorCard, examples: Sequence[Boxed]) -> None:
        """Use neither the objects nor the ground of these examples while they serve for validation."""
        self._card = card
        areas, mosaics = defaultdict(list), {id(example.mosaic): example.mosaic for example in examples}
        for example in (example for example in examples if not example.level):
            areas[id(example.mosaic)].append(example.area)
        withheld = [(mosaics[key], shapely.union_all(parts)) for key, parts in areas.items()]
        self._early = Synthesiser(self._late.datasets, self._late.recipe, withheld)

    def places(
        self, batch: int, settings: DetectorTrainingConfig, rng: np.random.Generator, *, late: bool
    ) -> list[Place]:
        """Return where to take the synthetic crops of one batch. If `late`, nothing is withheld any more."""
        count = int(batch * self._ratio / (1 + self._ratio) + rng.random())
        self._crops_left -= count
        while self._crops_left < 0 or self._made < _AT_FIRST:
            turn, self._made = self._turns[self._made % len(self._turns)], self._made + 1
            image = self._make(turn, late, rng)
            worth = max(_LEAST_CROPS, _CROPS_AN_OBJECT * len(image.labels), image.valid.sum() / _PIXELS_A_CROP)
            self._crops_left = min(self._crops_left, 0) + worth
        chips = list(self._chips)
        if not any(len(chip.objects) for chip, _ in chips):
            return []
        classes = [objects.classes[objects.own] for _, objects in chips]
        pool = Pool([chip for chip, _ in chips], [0] * len(chips), classes, settings.balance, settings.on_objects)
        return [(*chips[home], point) for home, point in (pool.draw(rng) for _ in range(count))]

    def state_dict(self) -> State:
        return {"made": self._made, "crops_left": float(self._crops_left), "origins": list(self._origins)}

    def load_state_dict(self, state: State) -> None:
        """The latest images are made again, which costs less than saving them every few seconds."""
        self._made, self._crops_left, rng = state["made"], state["crops_left"], np.random.default_rng(0)
        for turn, late, generator in state["origins"]:
            rng.bit_generator.state = generator
            self._make(turn, late, rng)

    def _make(self, turn: int, late: bool, rng: np.random.Generator) -> Composite:
        self._origins.append((turn, late, rng.bit_generator.state))
        image = (self._late if late else self._early).make(turn, rng)
        self._chips.extend(_chips(image, self._card))
        return image

    def credits(self, config: CardConfig) -> list[ObjectsCredit]:
        recipe = self._late.recipe
        use = f", under synthetic objects ({recipe.method}, {self._ratio:g} images for each real one)"
        return [
            ObjectsCredit(
                **(fields := credit(data, config)) | {"name": fields["name"] + use},
                labels=data.counts.total(),
                fingerprints=fingerprints(data) if data.counts else (),
            )
            for data in recipe.backgrounds
        ]

    def summary(self) -> dict[str, Any]:
        made = {"method": self._late.recipe.method, "ratio": self._ratio, "images": self._made}
        return {"synthetic": made, "notes": self._early.notes()}


def sources_key(datasets: Sequence[BoxData], recipe: Recipe) -> str:
    """Return a digest of all that the images are made from: imagery, labels, meshes and models."""
    names = (*recipe.mesh, *(mesh.partition("=")[2] for mesh in recipe.mesh), recipe.blender, recipe.screen)
    named = [Path(name) for name in names if name and Path(name).is_file()]
    contents = [zlib.crc32(file.read_bytes()) for path in named for file in (path, *material_files(path))]
    scenes = [[replace(scene, origins=[]) for scene in data.scenes] for data in (*datasets, *recipe.backgrounds)]
    return key_of(scenes, recipe.mesh, contents)


def _chips(image: Composite, card: DetectorCard) -> Iterator[tuple[Chip, ChipObjects]]:
    """Yield the image as the finest pass sees it, and as each coarser one does that has an object to find in it."""
    own_gsd, (rows, cols) = image.gsd or card.gsd.assumed, image.valid.shape
    outlines = np.array([label.outline for label in image.labels])
    if card.oriented:
        points = box_corners(shapely.oriented_envelope(outlines))
    else:
        points = np.array([extremes(shapely.get_coordinates(outline)) for outline in outlines])
    classes = class_numbers([label.name for label in image.labels], card.classes)
    shaped = card.oriented or all(label.shaped for label in image.labels)
    for level in range(card.passes):
        gsd = card.scale.working_gsd(own_gsd) * PASS_FACTOR**level
        size = (max(1, round(cols * own_gsd / gsd)), max(1, round(rows * own_gsd / gsd)))
        scaled = points * size / (cols, rows)
        boxes = from_corners(scaled) if card.oriented else from_bounds(np.hstack([scaled.min(1), scaled.max(1)]))
        least, most = sizes_of_pass(level, card)
        own = (classes >= 0) & (longest_sides(boxes) > least) & (longest_sides(boxes) <= most)
        ground = cv2.resize(image.valid * np.uint8(LABELLED), size, interpolation=cv2.INTER_NEAREST)
        if (own.any() or not level) and ground.any():
            pixels = cv2.resize(image.pixels, size, interpolation=cv2.INTER_AREA if gsd > own_gsd else cv2.INTER_CUBIC)
            objects = ChipObjects(scaled, classes, classes >= 0, own, shaped, image.partial)
            yield _chip(ChipArrays(pixels, np.empty(0), ground), boxes[own, :2], gsd), objects


def _chip(arrays: ChipArrays, centres: Floats, gsd: float) -> Chip:
    valid = np.argwhere(arrays.ground)
    spread = valid[np.linspace(0, len(valid) - 1, 257, dtype=int)]
    stretch = Stretch.fit(arrays.pixels[tuple(spread.T)])
    return Chip(lambda: arrays, gsd, centres, spread[:, ::-1], len(valid), np.array([stretch.low, stretch.high]), True)
