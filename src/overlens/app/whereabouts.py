"""Tell where a result lies, and on which imagery."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from overlens.app.frames import mercator_for
from overlens.imagery.ground import WGS84, reproject_extent
from overlens.imagery.opening import gdal_settings, open_dataset
from overlens.imagery.source import open_source
from overlens.labels.tables import read_unchecked
from overlens.review.longitudes import in_one_piece
from overlens.tasks.landcover.rasters import MODEL_TAG

_ENOUGH_SHAPES = 500


class Whereabouts(NamedTuple):
    extent: Any  # in `crs`. None for an empty result, and for images with no georeference
    crs: str | None
    stems: set[str]  # of the images whose pixels it could be in

    @classmethod
    def of(cls, result: Path) -> "Whereabouts":
        if is_cover(result):
            source = open_source(str(result))
            return cls(source.outline, source.crs, {result.stem})
        table = read_unchecked(result)
        store = table.store
        points = shapely.get_coordinates(store.repaired(np.arange(0, len(store), 1 + len(store) // _ENOUGH_SHAPES)))
        names = table.columns["image"].unique().to_pylist() if "image" in table.columns.column_names else ()
        extent = shapely.multipoints(in_one_piece(points, store.crs)).envelope if len(points) else None
        return cls(extent, store.crs, {Path(str(name)).stem for name in names} or {result.stem})

    def in_degrees(self) -> Any:
        """By way of its Mercator, so that what crosses the antimeridian comes out at both ends of the world."""
        if self.extent is None or not (mercator := mercator_for([(self.extent.bounds, self.crs)])):
            return None
        return reproject_extent(reproject_extent(self.extent, self.crs, mercator), mercator, WGS84)


class Gazetteer:
    """An index of places, because a folder can hold thousands of tiles with a file of labels for each."""

    def __init__(self, places: Sequence[Whereabouts]) -> None:
        self._places, self._by_stem = places, defaultdict(list)
        self._as_given = shapely.STRtree([place.extent for place in places])
        self._in_degrees = shapely.STRtree([place.in_degrees() for place in places])
        for number, place in enumerate(places):
            for stem in place.stems if place.extent is None else ():
                self._by_stem[stem].append(number)

    def named_by(self, result: Whereabouts) -> set[int]:
        """Return the places without an extent that have one of the result's images."""
        return {number for stem in result.stems for number in self._by_stem.get(stem, ())}

    def under(self, result: Whereabouts) -> set[int]:
        """Return the places that a result reaches. One that states no CRS could be in that of any."""
        alike = (n for n in self._as_given.query(result.extent).tolist() if result.crs in (None, self._places[n].crs))
        return {*alike, *self._in_degrees.query(result.in_degrees(), "intersects").tolist()}


def is_cover(path: Path | str) -> bool:
    if Path(path).suffix.lower() not in (".tif", ".tiff"):
        return False
    with ExitStack() as closing, gdal_settings():
        return MODEL_TAG in open_dataset(str(path), closing).tags()
