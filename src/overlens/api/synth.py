"""`overlens.synth`."""

import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from overlens.api.labelled import Labelled
from overlens.engine.workers import core_count
from overlens.errors import OverlensError, require_positive, require_seed
from overlens.files import PathLike, as_list
from overlens.labels.boxes.folders import record_output, recorded_output
from overlens.labels.boxes.listing import CONTACT_SHEET, PROVENANCE
from overlens.labels.boxes.writing import require_apart_from_data
from overlens.progress import Progress, silent
from overlens.synthesis.composing.backgrounds import open_backgrounds
from overlens.synthesis.composing.methods import check_method
from overlens.synthesis.composing.synthesiser import Recipe, Synthesiser
from overlens.synthesis.composing.writing import write_images

_KIND = "synthetic"
_SIZES_PX, _MOST_IMAGES = (64, 4096), 100_000


def synth(
    data: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    backgrounds: PathLike | Iterable[PathLike],
    count: int,
    method: str = "auto",
    seed: int = 0,
    mesh: PathLike | Iterable[PathLike] | None = None,
    blender: PathLike | None = None,
    screen: PathLike | None = None,
    size: int | None = None,
    gsd: float | None = None,
    background_gsd: float | None = None,
    bands: Sequence[int] | None = None,
    layer: str | None = None,
    class_column: str | None = None,
    object_size: float | None = None,
    aoi: PathLike | None = None,
    complete: bool = False,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Put objects like those of `data` on the backgrounds, and write `count` images as a data set in a folder.

    `method` is auto, matte, paste, poisson, gp-gan or render. `mesh` is a 3D model to render: turbine, pylon or an OBJ
    file, with several classes as CLASS=MODEL. `screen` is a detector that leaves out backgrounds with objects, or
    "none". `gsd` is for `data` only. The same `seed` gives the same images.
    """
    started, folder = time.monotonic(), Path(output)
    require_positive(count=count, workers=workers)
    require_seed(seed)
    if count > _MOST_IMAGES:
        raise OverlensError(f"--count is {count:,}. Give at most {_MOST_IMAGES:,}.")
    destination = recorded_output(folder, _KIND, overwrite=overwrite)
    recipe = open_recipe(backgrounds, method, mesh, blender, screen, bands, background_gsd, size)
    labelled = Labelled(as_list(data), gsd, bands, layer, class_column, object_size, aoi=aoi, complete=complete)
    datasets = labelled.open("objects", "train")
    require_apart_from_data(folder, [*datasets, *recipe.backgrounds])

    with closing(Synthesiser(datasets, recipe)) as synthesiser, destination.publishing() as draft:
        written = write_images(synthesiser, draft, count, seed, workers or core_count(), progress)
        record_output(draft, _KIND)
    return {
        "output": str(output),
        "method": method,
        **written,
        "contact_sheet": str(folder / CONTACT_SHEET),
        "provenance": str(folder / PROVENANCE),
        "data": [dataset.summary() for dataset in datasets],
        "notes": [note for dataset in (*datasets, *recipe.backgrounds) for note in dataset.notes] + synthesiser.notes(),
        "seconds": round(time.monotonic() - started, 1),
    }


def open_recipe(
    backgrounds: PathLike | Iterable[PathLike],
    method: str,
    mesh: PathLike | Iterable[PathLike] | None,
    blender: PathLike | None,
    screen: PathLike | None,
    bands: Sequence[int] | None,
    gsd: float | None,
    size: int | None = None,
) -> Recipe:
    meshes = as_list(mesh) if mesh else []
    check_method(method, meshes, blender)
    require_positive(**{"background-gsd": gsd})
    if size is not None and not _SIZES_PX[0] <= size <= _SIZES_PX[1]:
        raise OverlensError("--size is {}. Give {} to {} pixels.".format(size, *_SIZES_PX))
    return Recipe(open_backgrounds(as_list(backgrounds), bands, gsd), method, meshes, blender, screen, size)
