"""Lay imagery and shapes on the map, even those that have no place on Web Mercator."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from affine import Affine

from overlens.arrays import Floats, Ids, Shapes
from overlens.errors import ImageryError
from overlens.imagery.ground import (
    affine_points,
    apply_affine,
    parse_crs,
    reproject,
    reproject_extent,
    reproject_points,
)
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.pairings import without_phase
from overlens.imagery.source import Source
from overlens.imagery.tile_names import EQUATOR_M, WEB_MERCATOR
from overlens.review.longitudes import in_one_piece

NOWHERE = -1
_PACIFIC = "+proj=webmerc +datum=WGS84 +lon_0=180 +type=crs"  # the map, with the antimeridian down its middle
_MERCATORS = (WEB_MERCATOR, _PACIFIC)
_ASSUMED_GSD = 0.5
_GUTTER = 1.04


@dataclass(frozen=True)
class Frame:
    """Coordinates go to `crs`, and then by their cell's transform to the map's metres.

    Images with no georeference lie side by side, a cell for each. Everything else has one cell.
    """

    crs: str | None = WEB_MERCATOR
    cells: tuple[Affine, ...] = (Affine.identity(),)
    images: dict[str, int] = field(default_factory=dict)  # each file's cell
    boxes: tuple[Any, ...] = ()  # each cell's pixels, on the map
    measurable: bool = True

    @property
    def on_earth(self) -> bool:
        return self.crs in _MERCATORS and self.cells[0].is_identity

    @property
    def map_crs(self) -> str:
        """What the map's metres are in. The page is told their degrees as if it were always Web Mercator."""
        return _PACIFIC if self.crs == _PACIFIC else WEB_MERCATOR

    @classmethod
    def around(cls, mosaics: Sequence[Mosaic], *, one_pair: bool = False) -> "Frame":
        first = mosaics[0]
        if not first.placed:
            return cls._side_by_side(mosaics, one_pair)
        if crs := mercator_for((mosaic.bounds, mosaic.crs) for mosaic in mosaics):
            return cls(crs)
        if len({source.crs for mosaic in mosaics for source in mosaic.sources}) > 1:
            raise ImageryError(
                f"{first.name} is off Web Mercator, where files can be shown only in one CRS. Warp them."
            )
        across, down = first.unit_metres or (1, 1)
        return cls.flat(first.bounds, first.crs, Affine.scale(across, down), first.measurable)

    @classmethod
    def flat(cls, bounds: Sequence[float], crs: str | None, to_metres: Affine, measurable: bool = False) -> "Frame":
        """Draw coordinates as they are, at the middle of the map, where its metres are true."""
        centre = Affine.translation(-(bounds[0] + bounds[2]) / 2, -(bounds[1] + bounds[3]) / 2)
        return cls(crs, (to_metres @ centre,), measurable=measurable)

    @classmethod
    def _side_by_side(cls, mosaics: Sequence[Mosaic], one_pair: bool) -> "Frame":
        views = defaultdict(list)  # of one place, before and after
        for source in (mosaic.sources[0] for mosaic in mosaics):
            views["" if one_pair else without_phase(Path(source.name).stem)].append(source)
        groups = [views[name] for name in sorted(views)]
        gsd = mosaics[0].stated_gsd or _ASSUMED_GSD
        width, height = np.max([mosaic.bounds[2:] for mosaic in mosaics], axis=0) * _GUTTER
        columns = math.ceil(math.sqrt(len(groups) * height / width))
        places = (divmod(i, columns) for i in range(len(groups)))
        cells = tuple(Affine.scale(gsd, -gsd) @ Affine.translation(col * width, row * height) for row, col in places)
        images = {source.name: i for i, group in enumerate(groups) for source in group}
        boxes = tuple(apply_affine(group[0].outline, cell) for group, cell in zip(groups, cells, strict=True))
        return cls(None, cells, images, boxes, mosaics[0].measurable)

    def cell_of(self, image: str | None) -> int:
        """Return the cell of an image's name, with any extension."""
        if len(self.cells) == 1:
            return 0
        namesakes = (cell for name, cell in self.images.items() if Path(name).stem == Path(image or "").stem)
        return self.images[image] if image in self.images else next(namesakes, NOWHERE)

    def lay(self, source: Source) -> Source:
        """Return the raster as it lies on the map."""
        if self.on_earth:
            return source
        transform = self.cells[self.cell_of(source.name)] @ source.transform
        return replace(source, transform=transform, crs=WEB_MERCATOR, placed_by="the map")

    def points(self, points: Floats, crs: str | None, cells: Ids) -> Floats:
        """Move (n, 2) points onto the map. Those that are in no cell become NaN."""
        moved = reproject_points(points, crs, self.crs)
        if len(self.cells) == 1:
            return moved if self.on_earth else affine_points(moved, self.cells[0])
        a, _, c, _, e, f = np.array([*(cell[:6] for cell in self.cells), [np.nan] * 6])[cells].T
        return np.column_stack([a * moved[:, 0] + c, e * moved[:, 1] + f])

    def shapes(self, shapes: Shapes, crs: str | None, cells: Ids) -> Shapes:
        of_points = np.repeat(cells, shapely.get_num_coordinates(shapes))
        return np.asarray(shapely.transform(shapes, lambda points: self.points(points, crs, of_points)))

    def off_the_map(self, shape: Any, crs: str | None, cell: int) -> Any:
        moved = reproject(apply_affine(shape, ~self.cells[cell]), self.crs, crs)
        return shapely.transform(moved, lambda points: in_one_piece(points, crs))

    def cells_under(self, shape: Any) -> list[int]:
        """Return the cells that a shape on the map reaches, the nearest first."""
        if not self.boxes:
            return [0]
        shared = shapely.area(shapely.intersection(self.boxes, shape))
        return [int(cell) for cell in np.argsort(-shared) if shared[cell]]


def mercator_for(extents: Iterable[tuple[Sequence[float], str | None]]) -> str | None:
    """Return the Mercator that shows these bounds whole and together. There is none for the poles, or a local grid."""
    boxes = [(shapely.box(*bounds), crs) for bounds, crs in extents]
    if any(crs is None or parse_crs(crs).is_engineering for _, crs in boxes):
        return None
    fitting = []
    for mercator in _MERCATORS:
        bounds = shapely.bounds([reproject_extent(box, crs, mercator) for box, crs in boxes])
        if max(np.abs(bounds).max(), (bounds[:, 2] - bounds[:, 0]).max()) < EQUATOR_M / 2:
            if np.ptp(bounds[:, ::2]) < EQUATOR_M / 2:
                return mercator
            fitting.append(mercator)
    return next(iter(fitting), None)
