"""Write a run's patches as GeoTIFFs."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from overlens.engine.workers import map_in_order
from overlens.errors import OutputError
from overlens.files import check_output, publishing, require_apart
from overlens.labels.class_tags import name_classes
from overlens.models.card import NO_DATA, LandCoverCard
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
    def beside(cls, draft: Path, sheet: Sheet, describe_ids: Callable[[Any], None] = lambda _: None) -> "SheetCanvas":
        ids, confidence = (Path(f"{draft}.{name}") for name in cls._fields)
        return cls(Canvas(ids, sheet.grid, describe_ids), Canvas(confidence, sheet.grid, _describe_confidence))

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
                describe = partial(_describe_classes, model, sheet)
                canvases[sheet] = ids, percent = SheetCanvas.beside(draft, sheet, describe)
                legend = draft.with_name(f"{file.name}.aux.xml")
                conversions.append(partial(_save_classes, ids, draft, legend, model.card))
                if confidence:
                    conversions.append(partial(percent.save, confidence_path(draft)))
            written_as = np.full(256, NO_DATA, dtype=np.uint8)
            written_as[: len(model.card.ids)] = model.card.ids
            for patch in patches:
                canvases[patch.sheet].add(replace(patch, ids=cv2.LUT(patch.ids, written_as)))
            progress("Writing GeoTIFFs", 0, len(conversions))
            with small_cache(), closing(map_in_order(lambda convert: convert(), conversions, workers)) as converted:
                for done, _ in enumerate(converted, 1):
                    progress("Writing GeoTIFFs", done, len(conversions))


def _describe_classes(model: LandCoverModel, sheet: Sheet, dataset: Any) -> None:
    card, stated = model.card, sheet.mosaic.stated_gsd and sheet.grid.gsd
    dataset.write_colormap(1, dict(zip(card.ids, card.colours, strict=True)))
    dataset.update_tags(**{MODEL_TAG: model.path.name} | ({GSD_TAG: repr(stated)} if stated else {}))
    name_classes(dataset, dict(zip(card.ids, card.classes, strict=True)))
    dataset.set_band_description(1, "class")


def _describe_confidence(dataset: Any) -> None:
    dataset.set_band_description(1, "confidence, in per cent")


def _save_classes(ids: Canvas, path: Path, legend: Path, card: LandCoverCard) -> None:
    ids.save(path)
    # GIS programs take the names for a legend only from an .aux.xml.
    named = dict(zip(card.ids, card.classes, strict=True))
    names = "".join(f"<Category>{escape(named.get(i, ''), quote=False)}</Category>" for i in range(max(named) + 1))
    band = f'<PAMRasterBand band="1"><CategoryNames>{names}</CategoryNames></PAMRasterBand>'
    legend.write_text(f"<PAMDataset>{band}</PAMDataset>", encoding="utf-8")


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
