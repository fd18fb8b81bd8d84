"""Check that no test image is in training or among the backgrounds."""

from pathlib import Path
from typing import Any

import numpy as np

from overlens.api.steps.data import mosaics_of, opened, options_of, paths_of, scenes_in
from overlens.errors import LabelError
from overlens.imagery.ground import reproject_extent
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.source import find_rasters, open_source
from overlens.labels.aoi import areas_of_interest
from overlens.pipeline.leaks import fingerprint, shared
from overlens.pipeline.steps import Done, Made

_LISTED = 5


def fingerprints(folder: Path, data: Done) -> Made:
    regions: list[Any]
    if data.result["role"] == "backgrounds":
        mosaics = [Mosaic((open_source(file),)) for file in find_rasters(paths_of(data))]
        regions = [None] * len(mosaics)
    else:
        views = [(mosaic, scene) for scene in scenes_in(opened(data)) for mosaic in mosaics_of(scene)]
        mosaics, aoi = [mosaic for mosaic, _ in views], options_of(data).get("aoi")
        # One scene may serve both sides, each with its own labelled ground.
        regions = areas_of_interest(aoi, mosaics) if aoi else [getattr(scene, "region", None) for _, scene in views]
    prints = [
        fingerprint(source, None if region is None else reproject_extent(region, mosaic.crs, source.crs))
        for mosaic, region in zip(mosaics, regions, strict=True)
        for source in mosaic.sources
    ]
    np.save(folder / "fingerprints.npy", np.stack(prints))
    return Made({"names": [source.name for mosaic in mosaics for source in mosaic.sources]})


def check(folder: Path, role: str, tests: Done, others: Done) -> None:
    if pairs := shared(*(np.load(each.folder / "fingerprints.npy") for each in (tests, others))):
        listed = ", ".join(f"{tests.result['names'][i]} is {others.result['names'][j]}" for i, j in pairs[:_LISTED])
        raise LabelError(
            f"{len({i for i, _ in pairs}):,} image(s) of `test` are also in `{role}`, so the scores would be too good: "
            f"{listed}{', and more' * (len(pairs) > _LISTED)}. Leave them out with `{role}.exclude`, or give each side "
            "an `aoi` of its own."
        )
