"""Images with masks, paired by name, or with label rasters, laid on them by position."""

from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio
import shapely

from overlens.arrays import Pixels
from overlens.errors import LabelError
from overlens.imagery.grid import Grid, Window
from overlens.imagery.ground import apply_affine, reproject, reproject_extent
from overlens.imagery.handles import Handles
from overlens.imagery.mosaic import Mosaic, join_sources
from overlens.imagery.sampling import nearest, patches
from overlens.imagery.source import Source, open_source
from overlens.labels.cover.coding import Coding, work_out_coding
from overlens.labels.cover.dataset import UNLABELLED, CoverScene
from overlens.labels.cover.legend import Entry, Labelled
from overlens.labels.cover.pairs import Found, for_purpose, pair_by_name
from overlens.labels.cover.rasters import NO_VALUE, Census, read_values, runs, take_census
from overlens.labels.cover.table import ClassTable
from overlens.labels.splits import Purpose

_THREADS, _MOST_OPEN = 4, 8
_CACHE_BYTES = 64 << 20


class _Match(NamedTuple):
    mosaic: Mosaic
    masks: list[Source]  # each placed on the mosaic
    split: str | None


def read_masks(
    name: Path,
    images: list[Found],
    masks: list[Found],
    table: ClassTable | None,
    *,
    bands: Sequence[int] | None,
    gsd: float | None,
    purpose: Purpose,
) -> Labelled:
    matches, notes = _match(images, masks, bands, gsd, purpose)
    # How a table without ids is counted depends on the masks' values, and must not differ between splits.
    all_splits = table and not table.has_ids and for_purpose(masks, purpose)[0] != masks
    others = _match(images, masks, bands, gsd, "all")[0] if all_splits else []
    files = {mask.path: mask for match in others + matches for mask in match.masks}
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES), ThreadPoolExecutor(_THREADS) as pool:
        censuses = dict(zip(files, pool.map(take_census, files.values()), strict=True))
    coding = work_out_coding(name, list(censuses.values()), table or _own_table(censuses.values()))

    pixels: Counter[int] = Counter()
    outlines = {}
    for path in dict.fromkeys(mask.path for match in matches for mask in match.masks):
        census = censuses[path]
        positions = coding.classify(census, census.values)
        outlines[path] = census.outline_of(census.values[positions != UNLABELLED])
        for position, count in zip(positions.tolist(), census.pixels.values(), strict=True):
            pixels[position] += count
        census.cells.clear()

    handles = Handles(_MOST_OPEN)
    scenes = []
    for mosaic, placed, split in matches:
        parts = [_on_mosaic(outlines[mask.path], mask, mosaic) for mask in placed]
        counted = [(mask, censuses[mask.path]) for mask in placed]
        labels = partial(_read, handles, coding, counted, shapely.STRtree(parts), mosaic.crs)
        scenes.append(CoverScene(mosaic, shapely.union_all(parts), labels, split))
    layout = "colour masks" if coding.by_colour else "id masks"
    return Labelled(name, layout, scenes, coding.classes, pixels, notes + coding.notes)


def _own_table(masks: Iterable[Census]) -> ClassTable | None:
    """A result of `overlens landcover`, corrected and given back, names its own classes."""
    named = (ClassTable(Path(m.source.path), [Entry(n, i) for i, n in m.names.items()]) for m in masks)
    return next((table for table in named if table.entries), None)


def _match(
    images: list[Found], masks: list[Found], bands: Sequence[int] | None, gsd: float | None, purpose: Purpose
) -> tuple[list[_Match], list[str]]:
    image_of = pair_by_name(images, masks)
    chosen, notes = for_purpose(masks, purpose)
    matches, unnamed = [], []
    for mask in chosen:
        source = open_source(str(mask.path), [1])
        if image := image_of.get(mask):
            mosaic = Mosaic((open_source(str(image.path), bands),), gsd)
            matches.append(_Match(mosaic, [_laid(source, mosaic)], mask.split or image.split))
        elif source.placed_by:
            unnamed.append(source)
    matches = _joined(matches, gsd)

    splits, taken = {None, *(mask.split for mask in chosen)}, set(image_of.values())
    spare = [image for image in images if image not in taken and (image.split in splits or len(splits) == 1)]
    for split in dict.fromkeys(image.split for image in spare) if unnamed else ():
        sources = [open_source(str(image.path), bands) for image in spare if image.split == split]
        for mosaic in join_sources([source for source in sources if source.placed_by], gsd):
            if reaching := [placed for source in unnamed if (placed := _reaching(source, mosaic))]:
                matches.append(_Match(mosaic, reaching, split))
    if not matches:
        raise LabelError(
            f"No mask, such as {masks[0].path}, has the name or the place of an image, such as {images[0].path}. "
            "Name each mask as its image, with or without a suffix such as _mask, or georeference both."
        )
    used = {source.path for match in matches for source in (*match.mosaic.sources, *match.masks)}
    for files, what in ((spare, "image(s) have no mask"), (chosen, "mask(s) have no image")):
        if left := [file.path for file in files if str(file.path) not in used]:
            notes.append(f"{len(left):,} {what} and are left out, first {left[0]}.")
    return matches, notes


def _joined(pairs: list[_Match], gsd: float | None) -> list[_Match]:
    """Join a split's adjoining tiles unless they are 8-bit, so that they share one stretch, as in prediction."""
    matches = [pair for pair in pairs if pair.mosaic.sources[0].dtype == "uint8"]
    tiles = {pair.mosaic.sources[0].path: pair for pair in pairs if pair.mosaic.sources[0].dtype != "uint8"}
    for split in dict.fromkeys(tile.split for tile in tiles.values()):
        for mosaic in join_sources([tile.mosaic.sources[0] for tile in tiles.values() if tile.split == split], gsd):
            matches.append(_Match(mosaic, [tiles[source.path].masks[0] for source in mosaic.sources], split))
    return matches


def _laid(mask: Source, mosaic: Mosaic) -> Source:
    """Place a mask on the image of its name."""
    image = mosaic.sources[0]
    if mask.placed_by and mosaic.placed:
        if placed := _reaching(mask, mosaic):
            return placed
        raise LabelError(f"{mask.path} does not overlap {image.path}. Check that each has the right georeference.")
    if placed := mask.laid_over(image):
        return placed
    raise LabelError(
        f"{mask.path} is {mask.width} x {mask.height} px and {image.path} is {image.width} x {image.height}, "
        "another shape. Give a mask of the whole image, or georeference both."
    )


def _reaching(mask: Source, mosaic: Mosaic) -> Source | None:
    mask = replace(mask, crs=mask.crs or mosaic.crs)
    return mask if _on_mosaic(shapely.box(0, 0, mask.width, mask.height), mask, mosaic).area else None


def _on_mosaic(outline: Any, mask: Source, mosaic: Mosaic) -> Any:
    """Return the part of a shape in a mask's pixels that lies on the mosaic, in the mosaic's coordinates."""
    extent = shapely.box(*mosaic.bounds)
    # Cut first: the far parts of a national map may have no place in the mosaic's CRS.
    reach = reproject_extent(extent, mosaic.crs, mask.crs)
    near = apply_affine(outline, mask.transform) & reach if reach.is_valid else shapely.Polygon()
    if mask.crs == mosaic.crs or not near.area:
        return near.buffer(0)
    return reproject_extent(near.buffer(0), mask.crs, mosaic.crs).buffer(0) & extent


def _read(
    handles: Handles,
    coding: Coding,
    masks: list[tuple[Source, Census]],
    index: Any,
    crs: str | None,
    grid: Grid,
    window: Window,
) -> Pixels:
    found = np.full(window.shape, UNLABELLED, dtype=np.uint8)
    near = index.query(reproject(apply_affine(window.grown(1).box, grid.transform), grid.crs, crs))
    for source, census in (masks[i] for i in np.sort(near)):
        for part, stored, x, y in patches(source, grid, window):
            values, lengths = runs(nearest(read_values(handles, source, stored), stored, x, y, NO_VALUE))
            positions = np.repeat(coding.classify(census, values), lengths).reshape(part.shape)
            target = found[part.within(window)]
            np.copyto(target, positions, where=target == UNLABELLED)
    return found
