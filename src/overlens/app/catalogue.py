"""Sort the given files and folders into places to open."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from overlens.app.frames import fits_the_map
from overlens.errors import LabelError, OverlensError
from overlens.files import files_under
from overlens.imagery.ground import WGS84, reproject_extent
from overlens.imagery.mosaic import join_sources
from overlens.imagery.pairings import pair_strips, phase_of, without_phase
from overlens.imagery.source import RASTER_SUFFIXES, Source, gdal_settings, open_dataset, open_source
from overlens.imagery.strips import Strip
from overlens.labels.tables import read_unchecked
from overlens.labels.vector_files import OBJECT_SUFFIXES, label_files
from overlens.labels.xbd import GSD as XBD_GSD
from overlens.labels.xbd import xbd_labels
from overlens.tasks.landcover.rasters import MODEL_TAG

_NOT_A_PICTURE = re.compile(r"\.confidence\.tiff$|(?<![a-z])d[set]m(?![a-z])", re.IGNORECASE)
_LABEL_FOLDERS = ("masks", "labels", "targets")
_SLOW_TO_READ = 20 << 20  # bytes
_ENOUGH_SHAPES = 500


class Options(NamedTuple):
    output: Path = Path("overlens-results")
    gsd: float | None = None
    bands: Sequence[int] | None = None
    workers: int | None = None


@dataclass(eq=False)
class Entry:
    """A place, before anything of it is read."""

    name: str
    id: str
    scenes: list[str] = field(default_factory=list)
    results: list[Path] = field(default_factory=list)  # vectors, and rasters of land cover
    extent: Any = None  # in `crs`. None for images with no georeference
    crs: str | None = None
    gsd: float | None = None
    xbd: Path | None = None  # the folder, for a disaster of xBD
    rendered: str | None = None  # the kind, for a scenario


def id_of(path: Path | str) -> str:
    """The page knows files only by these. They last from one session to the next, as addresses should."""
    return hashlib.sha256(os.fsencode(Path(path).resolve())).hexdigest()[:8]


def is_cover(path: Path | str) -> bool:
    if Path(path).suffix.lower() not in (".tif", ".tiff"):
        return False
    with ExitStack() as closing, gdal_settings():
        return MODEL_TAG in open_dataset(str(path), closing).tags()


class Catalogue:
    """A file that was named must be readable. One that was only found in a folder is passed over, with a note."""

    def __init__(self, paths: Sequence[str], options: Options) -> None:
        self.entries: list[Entry] = []
        self.models: list[Path] = []
        self.notes: list[str] = []
        self._options, self._named = options, set(paths)
        sources, results = [], []
        for file in dict.fromkeys(file for path in paths for file in self._files_of(path)):
            with self._excusing(file):
                if (suffix := Path(file).suffix.lower()) == ".onnx":
                    self.models.append(Path(file))
                elif suffix in OBJECT_SUFFIXES or is_cover(file):
                    results.append(Path(file))
                else:
                    sources.append(open_source(file, options.bands))
        self.entries += _places_of(sources)
        places = list(self.entries)
        for result in results:
            with self._excusing(str(result)):
                self._attach(result, places)
        if paths and not self.entries and not self.models:
            cause = self.notes[0] if self.notes else "Give rasters or results, or a folder that has some."
            raise OverlensError(f"{paths[0]} holds nothing to show. {cause}")

    @contextmanager
    def _excusing(self, file: str) -> Iterator[None]:
        try:
            yield
        except OverlensError as error:
            if Path(file) in map(Path, self._named):
                raise
            self.notes.append(str(error))

    def _files_of(self, path: str) -> list[str]:
        folder, output = Path(path), self._options.output.resolve()
        if "://" not in path and not folder.exists():
            raise OverlensError(f"{path} does not exist. Check the path.")
        if not folder.is_dir():
            return [path]
        labels = xbd_labels(folder)
        xbd = {label.parent.parent for label in labels}
        self.entries += (entry for root in sorted(xbd) for entry in _disasters_of(root))
        pictures = [
            file
            for file in files_under(folder, RASTER_SUFFIXES | {".onnx"})
            if not _NOT_A_PICTURE.search(file.name)
            and (file.parent == folder or file.parent.name not in _LABEL_FOLDERS)
        ]
        # What was made in the map is found with its place.
        made = set() if folder.resolve().is_relative_to(output) else {output}
        files = (file for file in pictures + label_files(folder) if file.parent.parent not in xbd)
        return [str(file) for file in files if made.isdisjoint(file.resolve().parents)]

    def _attach(self, result: Path, places: list[Entry]) -> None:
        """A result goes with the imagery under it. If that is in several places, or none, it gets its own."""
        if len(places) == 1 and result.stat().st_size > _SLOW_TO_READ:
            places[0].results.append(result)
            return
        extent, crs, stems = _whereabouts(result)
        if extent is None and len(places) != 1:
            raise LabelError(f"{result} has no features. To draw some, give it with its own scene alone.")
        lying_on = [place for place in places if extent is None or _lies_on(place, extent, crs, stems)]
        if not lying_on and crs is None and len(places) == 1 and places[0].extent is None:
            lying_on = places
        if len(lying_on) == 1:
            lying_on[0].results.append(result)
            return
        scenes = [scene for place in lying_on for scene in place.scenes]
        gsd = lying_on[0].gsd if lying_on else None
        self.entries.insert(0, Entry(result.stem, id_of(result), scenes, [result], extent, crs, gsd))


def _disasters_of(root: Path) -> list[Entry]:
    images = defaultdict(list)
    for image in files_under(root / "images", RASTER_SUFFIXES):
        images[image.stem.rsplit("_", 3)[0]].append(str(image))
    return [Entry(name, id_of(files[0]), files, gsd=XBD_GSD, xbd=root) for name, files in images.items()]


def _places_of(sources: list[Source]) -> list[Entry]:
    """Georeferenced files make a place where they touch. The others make one for each folder."""
    folders, kinds = defaultdict(list), defaultdict(list)
    for source in sources:
        if source.placed_by:  # what is off the map, such as a picture of the whole world, keeps to its own CRS
            kinds[fits_the_map(source.outline.bounds, source.crs) or source.crs].append(source)
        else:
            folders[_home(source.path)].append(source.path)
    places = [_entry(files) for files in folders.values()]
    for kind in kinds.values():
        for pairing in pair_strips([], [Strip(mosaic) for mosaic in join_sources(kind, None)]):
            own = {source.path for mosaic in pairing.mosaics for source in mosaic.sources}
            crs = pairing.mosaics[0].crs
            boxes = [reproject_extent(shapely.box(*mosaic.bounds), mosaic.crs, crs) for mosaic in pairing.mosaics]
            extent = shapely.box(*shapely.total_bounds(boxes))
            places.append(_entry([source.path for source in kind if source.path in own], extent=extent, crs=crs))
    names = Counter(place.name for place in places)
    for place in (place for place in places if names[place.name] > 1):
        place.name = f"{_home(place.scenes[0]).name}: {Path(place.scenes[0]).stem}"
    return sorted(places, key=lambda place: place.name.casefold())


def _entry(files: list[str], **where: Any) -> Entry:
    latest = min(files, key=lambda file: (phase_of(Path(file).stem) == "before", file))
    stems = [without_phase(Path(file).stem) if phase_of(Path(file).stem) else Path(file).stem for file in files]
    shared = os.path.commonprefix(stems).strip(" _-.") if len(files) < 5 else ""  # noqa: RUF071
    return Entry(shared if len(shared) > 2 else _home(latest).name or "Imagery", id_of(latest), files, **where)


def _home(file: str) -> Path:
    folder = Path(file).absolute().parent
    return folder.parent if phase_of(folder.name) or folder.name == "images" else folder


def _whereabouts(result: Path) -> tuple[Any, str | None, set[str]]:
    """Return a result's rough extent (None if it is empty), its CRS, and the images whose pixels it could be in."""
    if is_cover(result):
        source = open_source(str(result))
        return source.outline, source.crs, {result.stem}
    table = read_unchecked(result)
    some = table.store.taken(np.arange(0, len(table.store), 1 + len(table.store) // _ENOUGH_SHAPES))
    names = table.columns["image"].unique().to_pylist() if "image" in table.columns.column_names else ()
    extent = shapely.box(*some.total_bounds) if len(some) else None
    return extent, some.crs, {Path(str(name)).stem for name in names} or {result.stem}


def _lies_on(place: Entry, extent: Any, crs: str | None, stems: set[str]) -> bool:
    if place.extent is None:
        return (crs is None or place.xbd is not None) and any(Path(file).stem in stems for file in place.scenes)
    if place.crs != crs and place.crs and not fits_the_map(place.extent.bounds, place.crs):
        return False
    if crs is None or place.crs is None:
        return crs is None and bool(place.extent.intersects(extent))
    return bool(reproject_extent(place.extent, place.crs, WGS84).intersects(reproject_extent(extent, crs, WGS84)))
