"""Sort the given files and folders into places to open."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import shapely

from overlens.app.frames import mercator_for
from overlens.app.whereabouts import Gazetteer, Whereabouts, is_cover
from overlens.errors import LabelError, OverlensError
from overlens.files import files_under
from overlens.imagery.ground import reproject_extent
from overlens.imagery.mosaic import join_sources
from overlens.imagery.pairings import pair_strips, phase_of, without_phase
from overlens.imagery.source import RASTER_SUFFIXES, Source, open_source
from overlens.imagery.stac import is_item
from overlens.imagery.strips import Strip
from overlens.labels.folder_formats.xbd import GSD as XBD_GSD
from overlens.labels.folder_formats.xbd import xbd_labels
from overlens.labels.vector_files import OBJECT_SUFFIXES, label_files

_NOT_A_PICTURE = re.compile(r"\.confidence\.tiff$|(?<![a-z])d[set]m(?![a-z])", re.IGNORECASE)
_LABEL_FOLDERS = ("masks", "labels", "targets")
_SLOW_TO_READ = 20 << 20  # bytes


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
                elif (suffix in OBJECT_SUFFIXES and not is_item(file)) or is_cover(file):
                    results.append(Path(file))
                else:
                    sources.append(open_source(file, options.bands))
        found = self._locate(results)
        # A picture with no georeference, named after a result that has one, is a drawing of that result.
        drawn = {result.with_suffix("") for result, where in found.items() if where and where.crs}
        self.entries += _places_of(
            [s for s in sources if s.placed_by or s.path in paths or Path(s.path).with_suffix("") not in drawn]
        )
        self._attach(found)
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

    def _locate(self, results: list[Path]) -> dict[Path, Whereabouts | None]:
        """Return the results, the newest last, since the map opens on that. A large one is not read yet."""
        found: dict[Path, Whereabouts | None] = {}
        for result in sorted(results, key=os.path.getmtime):
            with self._excusing(str(result)):
                found[result] = None if result.stat().st_size > _SLOW_TO_READ else Whereabouts.of(result)
        return found

    def _attach(self, results: dict[Path, Whereabouts | None]) -> None:
        """A result goes with the imagery under it. If that is in several places, or none, it gets its own."""
        places = list(self.entries)
        index = Gazetteer([Whereabouts(p.extent, p.crs, {Path(file).stem for file in p.scenes}) for p in places])
        for result, known in results.items():
            if len(places) == 1 and _could_lie_on(places[0], known):
                places[0].results.append(result)
                continue
            with self._excusing(str(result)):
                if (where := known or Whereabouts.of(result)).extent is None:
                    raise LabelError(f"{result} has no features. To draw some, give it with its own scene alone.")
                named = {number for number in index.named_by(where) if where.crs is None or places[number].xbd}
                under = [places[number] for number in sorted(named | index.under(where))]
                if len(under) == 1:
                    under[0].results.append(result)
                    continue
                scenes, gsd = [scene for place in under for scene in place.scenes], under[0].gsd if under else None
                self.entries.insert(0, Entry(result.stem, id_of(result), scenes, [result], *where[:2], gsd))


def _could_lie_on(place: Entry, result: Whereabouts | None) -> bool:
    """Nothing tells against a result that is not read yet, is empty, or is in pixels as the place is."""
    return result is None or result.extent is None or (result.crs is None and place.extent is None)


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
            kinds[bool(mercator_for([(source.outline.bounds, source.crs)])) or source.crs].append(source)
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
