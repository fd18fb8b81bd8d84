"""`overlens.Result`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import rasterio

from overlens.errors import OverlensError
from overlens.extras import require_extra
from overlens.imagery.mosaic import Mosaic

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


@dataclass(frozen=True)
class _Behind:
    """What a result has besides its summary. Copies share it."""

    mosaics: Sequence[Mosaic]
    keeps: object = None

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle may be saved or passed on, and remote imagery would take its signatures and passwords along."""
        sources = (source for mosaic in self.mosaics for source in mosaic.sources_and_dsm)
        return _Behind, (() if any(source.storage.remote for source in sources) else self.mosaics,)


class Result(dict[str, Any]):
    """A run's summary, which can also read its output back and show it in a notebook.

    It stands for its output wherever a path does. An output that was given no name lasts as long as this does.
    """

    def __init__(
        self, summary: Any = (), mosaics: Sequence[Mosaic] = (), crs: str | None = None, keeps: object = None
    ) -> None:
        """For rasters, `mosaics` has one for each. `keeps` owns the temporary files."""
        super().__init__(summary)
        self._behind, self._crs, self._folder = _Behind(mosaics, keeps), crs, Path.cwd()

    def __fspath__(self) -> str:
        return str(self._file(self["rasters"][0] if len(self.get("rasters", ())) == 1 else self["output"]))

    def to_geopandas(self) -> "GeoDataFrame":
        """Return the features in the scene's CRS, or in pixels with no CRS. Land cover gives its regions' polygons."""
        require_extra("geopandas")
        from overlens.labels.frames import as_frame, read_output
        from overlens.tasks.landcover.outlining import outline_rasters

        if rasters := self._rasters():
            table = outline_rasters(rasters, self._mosaics)
            return as_frame(table, table.store.crs)
        return as_frame(read_output(self._file(self["output"]), self._crs), self._crs)

    def to_numpy(self, index: int | None = None) -> np.ma.MaskedArray[Any, np.dtype[np.uint8]]:
        """Return land cover's class ids on the scene's own pixels, masked where there is no data.

        `index` chooses among several `rasters`.
        """
        if not (rasters := self._rasters()):
            raise OverlensError(f"{self['output']} holds shapes, not pixels. Use to_geopandas().")
        if index is None and len(rasters) > 1:
            raise OverlensError(f"{self['output']} holds {len(rasters)} rasters. Choose one, as in to_numpy(0).")
        with rasterio.open(rasters[index or 0]) as raster:
            return np.ma.asarray(raster.read(1, masked=True))

    def _repr_html_(self) -> str:
        from overlens.api import preview

        try:
            if rasters := self._rasters():
                return preview.as_html(self, preview.draw_cover(rasters[0], self._mosaics[0]))
            return preview.as_html(self, preview.draw_layer(self, self._file(self["output"]), self._mosaics, self._crs))
        except OverlensError as error:
            return preview.as_html(self, preview.Drawing(None, {}, f"There is no picture. {error}"))

    @property
    def _mosaics(self) -> Sequence[Mosaic]:
        if not self._behind.mosaics:
            raise OverlensError(f"{self['output']} is of remote imagery, which a pickle leaves out. Run again.")
        return self._behind.mosaics

    def _rasters(self) -> list[Path]:
        return [self._file(name) for name in self.get("rasters", ())]

    def _file(self, name: str) -> Path:
        if not (path := self._folder / name).exists():
            raise OverlensError(f"{name} is gone. Run again, and to keep the result give it an output.")
        return path
