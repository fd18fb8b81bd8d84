"""Turn a run's patches into its output, rasters or polygons, and add up the classes on the way."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from itertools import groupby, product
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely

from overlens.engine.workers import map_in_order
from overlens.errors import OutputError
from overlens.files import check_output, publishing, remove_drafts, require_apart, scratch_beside
from overlens.imagery.grid import Window
from overlens.imagery.ground import apply_affine, reproject
from overlens.labels.output import Features
from overlens.models.card import NO_DATA
from overlens.models.landcover import LandCoverModel
from overlens.progress import Progress
from overlens.tasks.landcover.logits import row_batches
from overlens.tasks.landcover.patches import Patch
from overlens.tasks.landcover.rasters import GSD_TAG, MODEL_TAG, Journal, companions, confidence_path, small_cache
from overlens.tasks.landcover.regions import BLOCK_PX, Region, find_regions
from overlens.tasks.landcover.sheets import Sheet

GEOTIFF_SUFFIXES = (".tif", ".tiff")


class Tally:
    """The pixels and the ground of each class. Areas are NaN once a scene's scale is unknown."""

    def __init__(self, classes: Sequence[str], ids: Sequence[int]) -> None:
        self._classes, self._ids = classes, ids
        self.pixels, self._areas = np.zeros(len(classes), dtype=np.int64), np.zeros(len(classes))

    def add(self, patch: Patch) -> None:
        # OpenCV counts in float32, which is exact only for a part of a large patch.
        parts = (cv2.calcHist([patch.ids[rows]], [0], None, [256], [0, 256]) for rows in row_batches(patch.ids.shape))
        counts = np.sum([part.ravel()[: len(self._classes)] for part in parts], axis=0, dtype=np.int64)
        self.pixels += counts
        self._areas += counts * patch.sheet.pixel_areas_m2(np.array([patch.window.box]))

    def by_class(self) -> dict[str, dict[str, Any]]:
        measured = bool(np.isfinite(self._areas).all())
        shares = self._areas / self._areas.sum() if measured else self.pixels / self.pixels.sum()
        return {
            name: {"id": self._ids[i], "pixels": int(self.pixels[i]), "share": round(float(shares[i]), 6)}
            | ({"area_m2": round(float(self._areas[i]), 2)} if measured else {})
            for i, name in enumerate(self._classes)
        }


class RasterOutput:
    """One GeoTIFF, or a folder with one for each sheet. It is checked at once, and appears only when complete."""

    def __init__(self, path: Path, sheets: Sequence[Sheet], *, overwrite: bool, inputs: Iterable[Path]) -> None:
        self._path, self._overwrite = path, overwrite
        single = path.suffix.lower() in GEOTIFF_SUFFIXES and not path.is_dir()
        if single and len(sheets) > 1:
            raise OutputError(f"{path} can hold one scene, and there are {len(sheets)}. Give the name of a folder.")
        if not single and path.is_file():
            raise OutputError(f"{path} is a file. Give a folder, or a name that ends in .tif.")
        sources = {sheet: sheet.mosaic.sources[0] for sheet in sheets}
        self.files = {sheet: path if single else path / f"{Path(sources[sheet].name).stem}.tif" for sheet in sheets}
        first_with: dict[str, Sheet] = {}
        for sheet, file in self.files.items():
            if (other := first_with.setdefault(file.name.casefold(), sheet)) is not sheet:
                raise OutputError(
                    f"{sources[other].path} and {sources[sheet].path} would both be written to {file}. "
                    "Rename one, or run them separately."
                )
        require_apart((each for file in self.files.values() for each in (file, *companions(file))), inputs)
        for file in self.files.values():
            check_output(file, overwrite=overwrite, companions=companions(file))

    def write(
        self, patches: Iterable[Patch], model: LandCoverModel, *, confidence: bool, workers: int, progress: Progress
    ) -> None:
        first, *others = (each for file in self.files.values() for each in (file, *companions(file)))
        remove_drafts(self.files.values())
        with ExitStack() as stack:
            if not self._path.exists():
                stack.callback(_remove_if_empty, self._path)
            first_draft = stack.enter_context(publishing(first, overwrite=self._overwrite, companions=others))
            journals, conversions = {}, []
            for sheet, file in self.files.items():
                draft = first_draft if file == first else first_draft.with_name(file.name)
                journals[sheet] = ids, percent = _open_journals(sheet, draft)
                stated = sheet.mosaic.stated_gsd and sheet.grid.gsd
                tags = {MODEL_TAG: model.path.name} | ({GSD_TAG: repr(stated)} if stated else {})
                conversions.append(
                    partial(ids.save_classes, draft, draft.with_name(f"{file.name}.aux.xml"), model.card, tags)
                )
                if confidence:
                    conversions.append(partial(percent.save, confidence_path(draft), "confidence, in per cent"))
            written_as = np.full(256, NO_DATA, dtype=np.uint8)
            written_as[: len(model.card.ids)] = model.card.ids
            for patch in patches:
                _record(replace(patch, ids=cv2.LUT(patch.ids, written_as)), *journals[patch.sheet])
            progress("Writing GeoTIFFs", 0, len(conversions))
            with small_cache(), closing(map_in_order(lambda convert: convert(), conversions, workers)) as converted:
                for done, _ in enumerate(converted, 1):
                    progress("Writing GeoTIFFs", done, len(conversions))


def polygons(
    patches: Iterable[Patch], classes: Sequence[str], crs: str | None, output: Path, workers: int, progress: Progress
) -> Generator[Features, None, None]:
    """Yield a polygon for each connected region. A sheet's patches must come together, with their confidence."""
    for sheet, own in groupby(patches, key=lambda patch: patch.sheet):
        with scratch_beside(output) as scratch:
            ids, percent = _open_journals(sheet, scratch / output.name)
            corners: set[tuple[int, int]] = set()
            for patch in own:
                _record(patch, ids, percent)
                left, top, right, bottom = patch.window.aligned(BLOCK_PX)
                corners.update(product(range(top, bottom, BLOCK_PX), range(left, right, BLOCK_PX)))
            blocks = [Window(x, y, x + BLOCK_PX, y + BLOCK_PX).clipped(sheet.grid.window) for y, x in sorted(corners)]
            with closing(find_regions(ids, percent, blocks, workers, progress)) as batches:
                yield from (_as_features(regions, sheet, classes, crs) for regions in batches if regions)


def _as_features(regions: list[Region], sheet: Sheet, classes: Sequence[str], crs: str | None) -> Features:
    outlines = np.array([region.outline() for region in regions])
    shapes = apply_affine(outlines, sheet.grid.transform)
    columns = {
        "class": [classes[region.class_id] for region in regions],
        "area_m2": np.round(sheet.pixel_areas_m2(outlines) * [region.pixels for region in regions], 6),
        "image": sheet.mosaic.file_names_at(reproject(shapely.centroid(shapes), sheet.grid.crs, sheet.mosaic.crs)),
        "score": [round(region.percent / region.pixels / 100, 4) for region in regions],
    }
    return Features(shapely.orient_polygons(reproject(shapes, sheet.grid.crs, crs)), columns)


def _open_journals(sheet: Sheet, draft: Path) -> tuple[Journal, Journal]:
    return Journal(Path(f"{draft}.ids"), sheet.grid), Journal(Path(f"{draft}.confidence"), sheet.grid)


def _record(patch: Patch, ids: Journal, percent: Journal) -> None:
    ids.write(patch.window, patch.ids)
    if patch.confidence is not None:
        percent.write(patch.window, patch.confidence)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
