"""An open place: its imagery from before and after, its results, and the folder for new ones."""

import itertools
import re
import threading
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from affine import Affine

from overlens.app.catalogue import Entry, Options, id_of
from overlens.app.cover import Cover
from overlens.app.frames import Frame, mercator_for
from overlens.app.imagery import Imagery
from overlens.app.layers import Layer, time_written
from overlens.app.references import render_scenario, write_xbd_grades
from overlens.app.sides import sort_sides
from overlens.errors import OutputError, OverlensError
from overlens.imagery.ground import metres_per_unit
from overlens.imagery.mosaic import Mosaic, overlap_widely
from overlens.imagery.pairings import extents
from overlens.imagery.source import open_source
from overlens.tasks.landcover.results import GEOTIFF_SUFFIXES

_RESULT_NAME = re.compile(r"\w.*\.gpkg|landcover-\d+")


class Place:
    def __init__(self, entry: Entry, options: Options, scratch: Path) -> None:
        self.entry, self.options, self.scratch = entry, options._replace(gsd=options.gsd or entry.gsd), scratch
        slug = re.sub(r"\W+", "-", entry.name.lower())[:60]
        self.folder = options.output.absolute() / (slug if entry.rendered else f"{slug}-{entry.id}")
        self._lock = threading.Lock()
        self._layers: dict[str, Layer] = {}
        self._covers: dict[str, Cover] = {}

        files, truth = (
            render_scenario(entry.rendered, self.folder / "rendered") if entry.rendered else (entry.scenes, None)
        )
        self.sides, self.notes = sort_sides(files, options.bands, self.options.gsd)
        self.mosaics = [strip.mosaic for strips in self.sides.values() for strip in strips]
        self.frame = self._frame()
        self.imagery = {side: Imagery([s.mosaic for s in strips], self.frame) for side, strips in self.sides.items()}
        if entry.xbd:
            grades = scratch / f"{entry.id}-xbd.gpkg"
            write_xbd_grades(entry.xbd, entry.name, self.mosaics, options.bands, grades)
            self._add_layer(grades, "xBD's labels")
        if truth:
            self._add_layer(truth, "True grades")
        for path in (path for path in entry.results if path.suffix.lower() not in GEOTIFF_SUFFIXES):
            self._add_layer(path)
        for rasters in _by_cover(entry.results):
            self._add_cover(rasters[0].parent if rasters[1:] else rasters[0], rasters)

    def results(self) -> tuple[dict[str, Layer], dict[str, Cover]]:
        """Return those that were given, and those in the place's folder, the newest last."""
        with self._lock:
            made = (path for path in self.folder.glob("*") if _RESULT_NAME.fullmatch(path.name))
            for path in sorted(made, key=lambda path: path.stat().st_mtime):
                if path.suffix == ".gpkg":
                    self._add_layer(path)
                elif rasters := sorted(path.glob("*.tif")):
                    # Its files arrive one by one, and a spoilt one must not shut the place.
                    with suppress(OverlensError):
                        if not any(path.glob(".*.tif.*")):
                            self._add_cover(path, rasters)
            return dict(self._layers), dict(self._covers)

    def up_to_date(self, id: str) -> Layer:
        """Return a layer, opened anew if a command has replaced its file."""
        with self._lock:
            layer = self._layers[id]
            if time_written(layer.path) not in (None, layer.written):
                del self._layers[id]
                self._add_layer(layer.path, layer.truth)
            return self._layers[id]

    def new_name(self, kind: str, suffix: str = "") -> Path:
        """Return a path in the place's folder that nothing has or had: not even the reviews of a deleted result.

        What an unfinished run leaves is hidden, and takes no name. So the next run finds it, and carries on.
        """
        with self._lock:
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise OutputError(f"Cannot write in {self.folder}: {error.strerror}. Start with another -o.") from error
            used = [path for path in self.folder.glob("[!.]*") if path.is_file() or any(path.glob("[!.]*"))]
            used += [layer.path for layer in self._layers.values()] + [cover.path for cover in self._covers.values()]
            taken = {path.name.partition(".")[0] for path in used if path.parent == self.folder}
            return self.folder / (next(s for n in itertools.count(1) if (s := f"{kind}-{n}") not in taken) + suffix)

    def outline(self) -> Any:
        """Return all that there is to see, on the map."""
        if outlines := [outline for side in self.imagery.values() for outline in side.outlines.values()]:
            return shapely.box(*shapely.total_bounds(outlines))
        return self.frame.shapes(np.array([self.entry.extent]), self.entry.crs, np.zeros(1, dtype=int))[0]

    def _add_layer(self, path: Path, truth: str | None = None) -> None:
        if id_of(path) not in self._layers:
            own_crs = self.mosaics[0].crs if self.mosaics else None
            self._layers[id_of(path)] = Layer(path, self.frame, own_crs, truth)

    def _add_cover(self, path: Path, files: list[Path]) -> None:
        if id_of(path) not in self._covers:
            self._covers[id_of(path)] = Cover(path, files, self.frame)

    def _frame(self) -> Frame:
        if self.mosaics:
            return Frame.around(self.mosaics, one_pair=len(self.mosaics) == len(self.sides) == 2)
        extent, crs = self.entry.extent, self.entry.crs
        if mercator := mercator_for([(extent.bounds, crs)]):
            return Frame(mercator)
        unit = metres_per_unit(crs, shapely.get_coordinates(extent.centroid))[0] if crs else (0.5, -0.5)
        return Frame.flat(extent.bounds, crs, Affine.scale(*unit), measurable=crs is not None)


def _by_cover(results: list[Path]) -> list[list[Path]]:
    """The rasters of one folder are one result, unless they are of the same ground."""
    folders = defaultdict(list)
    for path in (path for path in results if path.suffix.lower() in GEOTIFF_SUFFIXES):
        folders[path.parent].append(path)
    groups = []
    for files in folders.values():
        mosaics = [Mosaic((open_source(str(file)),)) for file in files]
        groups += [[file] for file in files] if mosaics[0].placed and overlap_widely(extents(mosaics)) else [files]
    return groups
