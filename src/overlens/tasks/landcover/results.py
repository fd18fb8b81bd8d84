"""Write a run's patches as GeoTIFFs."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from overlens.engine.workers import map_in_order
from overlens.errors import OutputError
from overlens.files import check_output, publishing, require_apart
from overlens.models.card import NO_DATA
from overlens.models.landcover import LandCoverModel
from overlens.progress import Progress
from overlens.tasks.landcover.canvas import Canvas
from overlens.tasks.landcover.patches import Patch
from overlens.tasks.landcover.rasters import GSD_TAG, MODEL_TAG, companions, confidence_path, small_cache
from overlens.tasks.landcover.sheets import Sheet

GEOTIFF_SUFFIXES = (".tif", ".tiff")


class SheetCanvas(NamedTuple):
    ids: Canvas
    confidence: Canvas

    @classmethod
    def beside(cls, draft: Path, sheet: Sheet) -> "SheetCanvas":
        return cls(*(Canvas(Path(f"{draft}.{name}"), sheet.grid) for name in cls._fields))

    def add(self, patch: Patch) -> None:
        self.ids.write(patch.window, patch.ids)
        if patch.confidence is not None:
            self.confidence.write(patch.window, patch.confidence)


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
        with ExitStack() as stack:
            if not self._path.exists():
                stack.callback(_remove_if_empty, self._path)
            first_draft = stack.enter_context(publishing(first, overwrite=self._overwrite, companions=others))
            canvases, conversions = {}, []
            for sheet, file in self.files.items():
                draft = first_draft if file == first else first_draft.with_name(file.name)
                canvases[sheet] = ids, percent = SheetCanvas.beside(draft, sheet)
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
                canvases[patch.sheet].add(replace(patch, ids=cv2.LUT(patch.ids, written_as)))
            progress("Writing GeoTIFFs", 0, len(conversions))
            with small_cache(), closing(map_in_order(lambda convert: convert(), conversions, workers)) as converted:
                for done, _ in enumerate(converted, 1):
                    progress("Writing GeoTIFFs", done, len(conversions))


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
