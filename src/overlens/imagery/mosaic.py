"""Group files into mosaics: the scenes that everything else works on."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from overlens.arrays import Floats, Shapes
from overlens.errors import ImageryError
from overlens.files import PathLike
from overlens.imagery.adjoining import adjoining_groups, outlines_in
from overlens.imagery.bands import BLUE_FIRST, HEIGHT, RED_FIRST
from overlens.imagery.dsm import Dsm, open_dsm
from overlens.imagery.ground import WGS84, areas_m2, reproject_extent, reproject_points
from overlens.imagery.look import Look, LookLike, parse_look
from overlens.imagery.opening import gdal_settings
from overlens.imagery.source import Source, find_rasters, open_source
from overlens.imagery.viewing import Viewing, shared_viewing

_MIN_DSM_COVER = 0.9  # a survey's DSM and its orthophoto end in slightly different places


@dataclass(frozen=True, eq=False)
class Mosaic:
    """Adjoining files, or one file, in the coordinates of the first."""

    sources: tuple[Source, ...]
    stated_gsd: float | None = None  # the user's word on the pixel size, which outranks the files'
    dsm: Dsm | None = None
    roles: tuple[str, ...] = ()  # of the bands that are read after the colours
    stated_look: Look | None = None  # the user's or a data set's word on it, which outranks the files'
    stated_sun: float | None = None

    @property
    def sources_and_dsm(self) -> tuple[Source, ...]:
        return (*self.sources, self.dsm.source) if self.dsm else self.sources

    @property
    def name(self) -> str:
        others = len(self.sources) - 1
        return self.sources[0].path + (f" (with {others} adjoining)" if others else "")

    @property
    def crs(self) -> str | None:
        return self.sources[0].crs

    @property
    def placed(self) -> bool:
        """Whether coordinates are on a map. If not they are pixels, x right and y down."""
        return self.sources[0].placed_by is not None

    @cached_property
    def viewing(self) -> Viewing | None:
        """What the files say of the look and the sun, if they agree."""
        return shared_viewing(self.sources)

    @property
    def look(self) -> Look | None:
        return self.stated_look or (self.viewing.look if self.viewing else None)

    @property
    def sun_azimuth(self) -> float | None:
        if self.stated_sun is not None:
            return self.stated_sun
        return self.viewing.sun_azimuth if self.viewing else None

    @cached_property
    def outlines(self) -> Shapes:
        return outlines_in(self.crs, self.sources)

    @cached_property
    def index(self) -> Any:
        return shapely.STRtree(self.outlines)

    @cached_property
    def bounds(self) -> tuple[float, float, float, float]:
        west, south, east, north = shapely.total_bounds(self.outlines).tolist()
        return west, south, east, north

    @cached_property
    def unit_metres(self) -> tuple[float, float] | None:
        """The metres in one unit of x and of y at the centre, or None when the scale is unknown."""
        first = self.sources[0]
        if not self.placed:
            return None if self.stated_gsd is None else (self.stated_gsd, self.stated_gsd)
        west, south, east, north = self.bounds
        across, down = first.unit_metres((west + east) / 2, (south + north) / 2)
        if abs(across / down - 1) < 0.02:  # Web Mercator is off square by up to 0.7%: not worth resampling for
            across = down = math.sqrt(across * down)
        stated = (self.stated_gsd or 0) / math.sqrt(math.prod(first.pixel_metres((across, down))))
        return (across * stated, down * stated) if stated else (across, down)

    @cached_property
    def gsds(self) -> list[float]:
        """Each file's pixel size in metres: the side of a square of equal area. Empty when unknown."""
        if self.unit_metres is None:
            return []
        pixels = np.array([source.width * source.height for source in self.sources], dtype=float)
        return list(np.sqrt(shapely.area(self.outlines) * math.prod(self.unit_metres) / pixels).tolist())

    @property
    def gsd(self) -> float | None:
        return min(self.gsds, default=None)

    @property
    def measurable(self) -> bool:
        """Whether areas in square metres are known, not guessed."""
        return self.crs is not None or self.stated_gsd is not None

    def areas_m2(self, shapes: Shapes) -> Floats:
        """Return ground areas of shapes in this mosaic's coordinates; NaN where the scale is unknown."""
        if self.stated_gsd is None and self.crs is not None:
            return areas_m2(shapes, self.crs)
        square_unit = math.prod(self.unit_metres) if self.measurable and self.unit_metres else math.nan
        return np.asarray(shapely.area(shapes) * square_unit)

    def with_bands(self, roles: Sequence[str]) -> "Mosaic":
        """Return the mosaic with these bands read after its colours. Those that it lacks read as zero."""
        if tuple(roles) == self.roles:
            return self
        return replace(self, sources=tuple(source.with_bands(roles) for source in self.sources), roles=tuple(roles))

    def with_look(self, look: LookLike | None) -> "Mosaic":
        """Return the mosaic with the user's word on its look, if there is one."""
        return self if look is None else replace(self, stated_look=parse_look(look))

    def with_dsm(self, dsm: Dsm) -> "Mosaic":
        """Return the mosaic with a DSM to take the band `height` from."""
        source, first = dsm.source, self.sources[0]
        if source.placed_by and self.placed:
            source = replace(source, crs=source.crs or self.crs)
            ground = reproject_extent(shapely.union_all(self.outlines), self.crs, source.crs)
            share = (ground & source.outline).area / ground.area if ground.is_valid else 0
            if share < _MIN_DSM_COVER:
                raise ImageryError(
                    f"{source.path} covers {share:.0%} of {self.name}. Give a DSM of the whole scene, or check its CRS."
                )
        elif len(self.sources) == 1 and (laid := source.laid_over(first)):
            source = laid
        else:
            raise ImageryError(f"{source.path} has neither the georeference nor the shape of {self.name}. Give it one.")
        return replace(self, dsm=replace(dsm, source=source))

    def file_names_at(self, shapes: Shapes) -> list[str]:
        """Name the file under each shape."""
        if len(self.sources) == 1:
            return [self.sources[0].name] * len(shapes)
        _, nearest = self.index.query_nearest(shapely.centroid(shapes), all_matches=False)
        return [self.sources[i].name for i in nearest]


def open_mosaics(
    paths: Iterable[str], *, bands: Sequence[int] | None = None, gsd: float | None = None, dsm: PathLike | None = None
) -> list[Mosaic]:
    """Open files and folders. Georeferenced files that touch or overlap become one mosaic.

    Files with nearly the same extent are views of one place, such as two dates, and stay apart.
    Mosaics with a CRS come first, and those with no georeference last.
    """
    files = [file for file in find_rasters(paths) if dsm is None or Path(file).resolve() != Path(dsm).resolve()]
    if not files:
        raise ImageryError(f"{dsm} is both the DSM and the only imagery. Give the orthophoto as the scene.")
    with gdal_settings():
        sources = [open_source(file, bands) for file in files]
    return attach_dsm(join_sources(sources, gsd), dsm)


def attach_dsm(mosaics: Sequence[Mosaic], path: PathLike | None) -> list[Mosaic]:
    """Give each mosaic the DSM, if there is one."""
    if path is None:
        return list(mosaics)
    dsm = open_dsm(str(path))
    if len(mosaics) > 1 and not (dsm.source.placed_by and all(mosaic.placed for mosaic in mosaics)):
        raise ImageryError(f"{path} can serve several scenes only if it and they are georeferenced. Run one at a time.")
    return [mosaic.with_dsm(dsm) for mosaic in mosaics]


def shared_roles(mosaics: Sequence[Mosaic]) -> tuple[str, ...]:
    """Return the further bands that every file has, in the first one's order, and `height` if each has a DSM."""
    first, *others = (dict(source.other_bands) for mosaic in mosaics for source in mosaic.sources)
    roles = tuple(role for role in first if all(role in other for other in others))
    return (*roles, HEIGHT) if all(mosaic.dsm for mosaic in mosaics) else roles


def join_sources(sources: Sequence[Source], gsd: float | None, max_overlap_px: float = math.inf) -> list[Mosaic]:
    """Make mosaics as `open_mosaics` does. Files that overlap by more than `max_overlap_px` are not joined."""
    mapped = [source for source in sources if source.crs]
    # With no CRS, files can only be compared with others of their kind.
    floating = [source for source in sources if source.placed_by and not source.crs]
    groups = [group for kind in (mapped, floating) for group in adjoining_groups(kind, max_overlap_px)]
    groups += [[source] for source in sources if not source.placed_by]
    return [Mosaic(_in_one_band_order(group), gsd) for group in groups]


def overlap_widely(outlines: Shapes) -> bool:
    """Whether these cover much of the same ground twice, as tiles with a margin do not."""
    return bool(len(outlines) > 1 and shapely.area(outlines).sum() > 1.3 * shapely.union_all(outlines).area)


def common_crs(mosaics: Sequence[Mosaic], others: Sequence[tuple[Any, str | None]] = ()) -> str | None:
    """Return the CRS for one layer of results on these mosaics, and in `others`: bounds, each with their CRS."""
    first = mosaics[0]
    for mosaic in mosaics:
        if (first.crs is None, first.placed) != (mosaic.crs is None, mosaic.placed):
            raise ImageryError(
                f"{first.name} is georeferenced but {mosaic.name} has no CRS, so one layer cannot hold "
                "the results of both. Run them separately."
            )
    # A projection for one region has no sound coordinates for the other side of the world.
    for bounds, crs in (*((mosaic.bounds, mosaic.crs) for mosaic in mosaics), *others):
        corners = np.reshape(bounds, (2, 2))
        back = reproject_points(reproject_points(corners, crs, first.crs), first.crs, crs)
        if not np.allclose(back, corners, rtol=1e-6, atol=1e-5):
            return WGS84
    return first.crs


def _in_one_band_order(sources: list[Source]) -> tuple[Source, ...]:
    """Files whose pixels had to tell their order follow the majority, as a tile of water or cloud tells nothing."""
    votes = [source.bands for source in sources]
    order = max((RED_FIRST, BLUE_FIRST), key=votes.count)
    return tuple(replace(s, bands=order) if s.bands in (RED_FIRST, BLUE_FIRST) else s for s in sources)
