"""Make synthetic images: real layouts on new ground, painted by one of the methods."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely

from overlens.arrays import Floats
from overlens.errors import ImageryError, LabelError
from overlens.files import PathLike
from overlens.imagery.mosaic import Mosaic
from overlens.labels.boxes.dataset import BoxData
from overlens.synthesis.composing.backgrounds import Backgrounds, Known, file_of, known_objects
from overlens.synthesis.composing.census import Census, Specimen
from overlens.synthesis.composing.methods import Methods
from overlens.synthesis.composing.parts import Composite, Painter, Piece, covered
from overlens.synthesis.composing.reading import Readers
from overlens.synthesis.composing.screening import Screen
from overlens.synthesis.composing.site import Site

# New imagery is more often coarser than the labelled kind, and an enlarged cut-out is soft.
_UNKNOWN_ZOOM, _KNOWN_ZOOM = (0.3, 1.8), (0.9, 1.1)
_UNKNOWN_CROWD = 4  # if the count followed so wide a zoom, nearly all objects would be small
_SIDES_PX = (608, 2048)
_LEAST_PX = 3
_MOST_GROUPS, _SPARE_GROUPS, _ATTEMPTS = 8, 3, 40


@dataclass(frozen=True)
class Recipe:
    """What `synth` and `train` are told about synthetic images."""

    backgrounds: Sequence[BoxData]
    method: str
    mesh: Sequence[str] = ()
    blender: PathLike | None = None
    screen: PathLike | None = None
    size: int | None = None


class Synthesiser:
    """Makes images from any number of threads. Close it to close the files."""

    def __init__(
        self, datasets: Sequence[BoxData], recipe: Recipe, withheld: Sequence[tuple[Mosaic, Any]] = ()
    ) -> None:
        """Nothing is taken from `withheld`, which has areas of the data's mosaics, for objects or for ground."""
        self.datasets, self.recipe, self._readers = datasets, recipe, Readers()
        self.classes = list(dict.fromkeys(name for data in datasets for name in data.classes))
        counted = [name for name in self.classes if any(data.counts[name] for data in datasets)]
        self._methods = Methods(recipe.method, counted, recipe.mesh, recipe.blender, self._readers)
        self._census = census = Census(datasets, self._methods.classes, {id(m): area for m, area in withheld})
        self.oriented = census.oriented

        scenes = [scene for data in (*datasets, *recipe.backgrounds) for scene in data.scenes]
        known = [known_objects(scene, self.classes, self.oriented) for scene in scenes if scene.classes]
        for mosaic, area in withheld:
            known.append(Known(mosaic, shapely.STRtree(parts := shapely.get_parts(area)), [None] * len(parts)))
        screen = str(recipe.screen or ("objects" if self._methods.has_turbines else "none"))
        self._screened = screen != "none"
        self._backgrounds = Backgrounds(
            recipe.backgrounds,
            known,
            {file_of(scene.mosaic) for scene in scenes if scene.region is not None},
            self._readers,
            Screen(screen) if self._screened else None,
            side=recipe.size or int(np.clip(3 * np.quantile(census.lengths, 0.9) / (census.gsd or 1), *_SIDES_PX)),
            objects_gsd=census.gsd,
            gsd_is_stated=any(scene.mosaic.stated_gsd for data in datasets for scene in data.scenes),
        )
        self._partly_labelled = False

    def close(self) -> None:
        self._readers.close()

    def zooms(self, count: int) -> Floats:
        """Return an even spread of how large the objects come out, against the real ones."""
        unknown = any(sheet.gsd is None for sheet in self._backgrounds.sheets)
        return np.geomspace(*(_UNKNOWN_ZOOM if unknown else _KNOWN_ZOOM), count)

    def order(self, rng: np.random.Generator) -> list[int]:
        """Return turns for `make` that use every background once."""
        return list(rng.permutation(len(self._backgrounds.cells)).tolist())

    def make(self, turn: int, rng: np.random.Generator) -> Composite:
        """Return an image with at least one synthetic object."""
        for _ in range(_ATTEMPTS):
            background, taken = self._backgrounds.draw(turn, rng)
            zoom = math.exp(rng.uniform(*np.log(_KNOWN_ZOOM if background.gsd else _UNKNOWN_ZOOM)))
            scale = zoom / (background.gsd or self._census.gsd or 1)  # pixels to the metre
            first = self._census.draw(rng)
            method, painter = self._methods.painter(first.name, scale, self.oriented, rng)
            area = background.valid.size * (zoom / scale) ** 2 * (1 if background.gsd else _UNKNOWN_CROWD)
            if pieces := self._arrange(first, painter, Site(background, taken), area, scale, rng):
                self._partly_labelled |= background.partial
                pixels = painter.paint(background.pixels, pieces)
                real = covered(taken, background.valid.shape)
                pixels[real] = background.pixels[real]
                return replace(
                    background,
                    pixels=pixels * background.valid[..., None],
                    labels=[*background.labels, *(piece.label for piece in pieces)],
                    origin=background.origin | {"method": method, "zoom": round(zoom, 3), **painter.origin()},
                )
            turn = int(rng.integers(len(self._backgrounds.cells)))
        length = float(np.median(self._census.lengths)) * scale / zoom
        rows, cols = background.valid.shape
        if _LEAST_PX < length < min(rows, cols) / 2 and not taken and background.valid.all():
            raise LabelError(f"{self.datasets[0].path} has no object that lies whole on its imagery. Check the labels.")
        raise ImageryError(
            f"{self._backgrounds.path} has no room for the objects, which are about {length:.0f} px long on its "
            f"images of {cols} x {rows} px. Give other backgrounds, or correct --background-gsd or --size."
        )

    def notes(self) -> list[str]:
        """Say what was assumed, and what has been left out so far."""
        notes, backgrounds = self._methods.notes(), self._backgrounds
        if any(sheet.gsd is None for sheet in backgrounds.sheets):
            options = "--background-gsd" if self._census.gsd else "--gsd and --background-gsd"
            notes.append(
                "Pixel sizes are unknown, so objects are {:g} to {:g} times their size in pixels. ".format(
                    *_UNKNOWN_ZOOM
                )
                + f"Give {options} to keep their true size."
            )
        if suspected := backgrounds.suspected.values():
            notes.append(
                f"{len(suspected):,} background(s) are left out because they seem to show objects, such as "
                f"{min(suspected)}."
            )
        if self._partly_labelled:
            notes.append("Some backgrounds are only partly labelled, so they may show objects that have no label.")
        elif not self._screened:
            notes.append("The backgrounds are taken to show no unlabelled object. --screen M has a model check them.")
        return notes

    def _arrange(
        self,
        first: Specimen,
        painter: Painter,
        site: Site,
        area: float,
        scale: float,
        rng: np.random.Generator,
    ) -> list[Piece]:
        """Copy groups of real neighbours until the ground that they came from has this area."""
        pieces: list[Piece] = []
        failures = 0
        for number in range(_MOST_GROUPS + _SPARE_GROUPS):
            specimen = self._census.draw(rng) if number else first
            if number - failures == _MOST_GROUPS or (pieces and rng.random() > area / specimen.source.area):
                break
            group = self._census.group_of(specimen, site.diagonal / scale)
            turn = painter.turn(group)
            posed = painter.pose(specimen, turn) if specimen.length * scale >= _LEAST_PX else None
            if posed is None or (anchor := site.start_group(posed, rng)) is None:
                failures += 1
                continue
            pieces.append(anchor)
            area -= specimen.source.area
            for other in group[1:]:
                at = anchor.at + turn @ (other.centre - specimen.centre) * scale
                piece = painter.pose(other, turn) if site.shows(at) and other.length * scale >= _LEAST_PX else None
                if piece and site.join_group(piece := piece.moved(at)):
                    pieces.append(piece)
        return pieces
