"""Cut backgrounds from images or large scenes, minding the objects that are already on them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from affine import Affine

from overlens.errors import ImageryError
from overlens.imagery.grid import Grid, Window, own_grid
from overlens.imagery.ground import WGS84, apply_affine, reproject_extent
from overlens.imagery.mosaic import Mosaic, open_mosaics
from overlens.imagery.reader import cells_touching
from overlens.labels.boxes.dataset import BoxData, BoxScene
from overlens.labels.boxes.formats import NEGATIVES
from overlens.labels.boxes.layouts import open_boxes, open_pixel_formats
from overlens.labels.boxes.listing import training_images
from overlens.labels.spelling import class_numbers
from overlens.labels.vector_files import OBJECT_SUFFIXES, label_files
from overlens.synthesis.composing.census import trainable
from overlens.synthesis.composing.parts import Composite, Label, covered
from overlens.synthesis.composing.reading import Readers
from overlens.synthesis.composing.screening import Screen

_MOST_ENLARGED = 2  # beyond this, cut-outs would be plainly softer than the ground
_LEAST_VALID, _LEAST_VISIBLE = 0.25, 0.5
_SAME_OBJECT_IOU = 0.5


class Known(NamedTuple):
    """Labels that may lie on a background. One that cannot stay a label there has no class."""

    mosaic: Mosaic
    shapes: Any  # an STRtree
    classes: Sequence[str | None]


class _Sheet(NamedTuple):
    mosaic: Mosaic
    grid: Grid
    gsd: float | None
    mapped: bool


def open_backgrounds(paths: Sequence[str], bands: Sequence[int] | None, gsd: float | None) -> list[BoxData]:
    """Open imagery, with its labels if it has any."""
    datasets, others = open_pixel_formats(paths, bands, gsd, "train")
    if any(label_files(path, None) if path.is_dir() else path.suffix.lower() in OBJECT_SUFFIXES for path in others):
        return datasets + open_boxes(list(map(str, others)), bands=bands, gsd=gsd, purpose="train")
    nothing = np.empty(0, dtype=object)
    for path in others:
        files, notes = training_images(path)
        scenes = [
            BoxScene(mosaic, nothing, nothing, [], np.zeros(0, dtype=bool), [], mosaic.name)
            for mosaic in open_mosaics(files, bands=bands, gsd=gsd)
        ]
        datasets.append(BoxData(path, NEGATIVES, scenes, (), False, notes=notes))
    return datasets


def known_objects(scene: BoxScene, classes: Sequence[str], oriented: bool) -> Known:
    """Labels of other classes than these only take up room, and have an empty name."""
    outlined = (shapely.area(scene.outlines) > 0) & (not oriented)
    numbers = class_numbers(scene.classes, classes).tolist()
    names = ["" if n < 0 else classes[n] if kept else None for n, kept in zip(numbers, trainable(scene), strict=True)]
    return Known(scene.mosaic, shapely.STRtree(np.where(outlined, scene.outlines, scene.boxes)), names)


class Backgrounds:
    """The cells of the backgrounds, which are read only as they are drawn."""

    def __init__(
        self,
        datasets: Sequence[BoxData],
        known: Sequence[Known],
        partial: Collection[str],
        readers: Readers,
        screen: Screen | None,
        *,
        side: int,
        objects_gsd: float | None,
        gsd_is_stated: bool,
    ) -> None:
        """`partial` has the resolved paths of imagery that is only partly labelled."""
        self.path, self._partial, self._readers, self._screen = datasets[0].path, partial, readers, screen
        self.sheets = [_sheet(s.mosaic, objects_gsd, gsd_is_stated) for data in datasets for s in data.scenes]
        self.cells = [(sheet, cell) for sheet in self.sheets for cell in _cells(sheet, side)]
        self._by_file = defaultdict(list)
        for each in known:
            self._by_file[file_of(each.mosaic)].append(each)
        self._mapped = [each for each in known if each.mosaic.crs]
        self._extents = shapely.STRtree([_extent(each.mosaic) for each in self._mapped])
        self._usable: dict[int, bool] = {}
        self.suspected: dict[int, str] = {}

    def draw(self, turn: int, rng: np.random.Generator) -> tuple[Composite, list[Any]]:
        """Return a background and the shapes of all that is on it. Each `turn` has a cell, if that one is usable."""
        found = self._read(turn % len(self.cells))
        for number in () if found else rng.permutation(len(self.cells)).tolist():
            if found := self._read(number):
                break
        if not found:
            raise ImageryError(
                f"All of {self.path} seems to show objects without labels. Give other backgrounds, or --screen none."
                if self.suspected
                else f"{self.path} has too little valid imagery to put objects on. Give other backgrounds."
            )
        return found

    def _read(self, number: int) -> tuple[Composite, list[Any]] | None:
        (mosaic, grid, gsd, mapped), cell = self.cells[number]
        if not self._usable.get(number, True) or (image := self._readers.read(mosaic, grid, cell)) is None:
            self._usable[number] = False
            return None
        rows, cols = cell.shape
        grid = replace(grid, transform=grid.transform @ Affine.translation(*cell[:2]), size=(cols, rows))
        labels, shapes, hidden = self._objects_on(mosaic, grid)
        valid = image.valid & ~covered(hidden, cell.shape)
        pixels = image.pixels * valid[..., None]
        name = mosaic.file_names_at(np.array([shapely.Point(grid.transform @ (cols / 2, rows / 2))]))[0]
        if number not in self._usable:
            suspects = self._screen.suspects(pixels, mosaic.gsd and grid.gsd) if self._screen else np.empty((0, 2))
            if not shapely.intersects_xy(shapely.union_all(shapely.envelope(shapes)), suspects).all():
                self.suspected[number] = name
            self._usable[number] = valid.mean() >= _LEAST_VALID and number not in self.suspected
        if not self._usable[number]:
            return None
        origin = {"background": name, "window": list(cell)}
        partial = file_of(mosaic) in self._partial
        return Composite(pixels, valid, labels, gsd, grid if mapped else None, partial, origin), shapes

    def _objects_on(self, mosaic: Mosaic, grid: Grid) -> tuple[list[Label], list[Any], list[Any]]:
        """Return the labels that stay, the shapes of all objects, and those that have to be blacked out."""
        labels: list[Label] = []
        shapes, doubted, frame = [], [], grid.window.box
        for shape, name in self._known_on(mosaic, grid):
            shapes.append(shape)
            inside = shape.convex_hull & frame
            if name and inside.area >= _LEAST_VISIBLE * shape.area:
                if not _among(shape, labels):
                    labels.append(Label(name, shape.convex_hull, {"real": True}))
            elif name != "":
                doubted.append(shape)
        hidden = [shape.envelope for shape in doubted if not _among(shape, labels)]
        blank = shapely.union_all(hidden)
        gone = [(label.outline & blank).area > (1 - _LEAST_VISIBLE) * label.outline.area for label in labels]
        return [label for label, out in zip(labels, gone, strict=True) if not out], shapes, hidden

    def _known_on(self, mosaic: Mosaic, grid: Grid) -> Iterator[tuple[Any, str | None]]:
        own = self._by_file.get(file_of(mosaic), [])
        near = [self._mapped[i] for i in sorted(self._extents.query(_extent(mosaic)))] if mosaic.crs else []
        window = apply_affine(grid.window.box, grid.transform)
        for known in own + [each for each in near if not any(each is other for other in own)]:
            found = np.sort(known.shapes.query(reproject_extent(window, mosaic.crs, known.mosaic.crs), "intersects"))
            # Other imagery of the same ground may not show the object, or not quite there.
            trusted = any(known is each for each in own)
            for i, shape in zip(found, grid.to_pixels(known.shapes.geometries[found], known.mosaic.crs), strict=True):
                yield shape, known.classes[i] if trusted or known.classes[i] == "" else None


def file_of(mosaic: Mosaic) -> str:
    return str(Path(mosaic.sources[0].path).resolve())


def _sheet(mosaic: Mosaic, objects_gsd: float | None, gsd_is_stated: bool) -> _Sheet:
    """An image that cannot say its own pixel size is given that of the real ones, which `train` takes it for."""
    grid = own_grid(mosaic, 1)
    if objects_gsd is None or mosaic.gsd is None:
        return _Sheet(mosaic, grid, None, False)
    mapped = mosaic.placed and mosaic.stated_gsd is None
    gsd = max(grid.gsd, objects_gsd / _MOST_ENLARGED) if mapped and not gsd_is_stated else objects_gsd
    return _Sheet(mosaic, grid.scaled(gsd / grid.gsd), gsd, mapped)


def _cells(sheet: _Sheet, about: int) -> Iterator[Window]:
    """The last in a row or a column overlaps the one before, where it would be a sliver."""
    side = sheet.grid.even_side(about)
    for _, _, right, bottom in cells_touching(sheet.mosaic, sheet.grid, side):
        yield Window(max(0, right - side), max(0, bottom - side), right, bottom)


def _extent(mosaic: Mosaic) -> Any:
    return reproject_extent(shapely.box(*mosaic.bounds), mosaic.crs, WGS84)


def _among(shape: Any, labels: Sequence[Label]) -> bool:
    """Whether an object has a label already, as when the data are their own backgrounds."""
    hull, others = shape.convex_hull, np.array([label.outline for label in labels], dtype=object)
    near = others[shapely.intersects(hull, others)]
    return any((hull & other).area > _SAME_OBJECT_IOU * (hull | other).area for other in near)
