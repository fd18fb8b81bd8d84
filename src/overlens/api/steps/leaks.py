"""Check that no test image is in training or among the backgrounds."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from overlens.api.steps.data import mosaics_of, opened, options_of, paths_of, scenes_in, sources_of
from overlens.errors import LabelError
from overlens.imagery.ground import reproject_extent
from overlens.labels.aoi import areas_of_interest
from overlens.pipeline.leaks import View, fingerprint, shared, shared_ground
from overlens.pipeline.steps import Done, Made
from overlens.synthesis.composing.backgrounds import open_backgrounds

_LISTED = 5


def fingerprints(folder: Path, data: Done) -> Made:
    views = _views(data)
    np.save(folder / "fingerprints.npy", np.stack([fingerprint(*view) for view in views]))
    return Made({"names": [view.source.name for view in views], "mapped": any(view.source.crs for view in views)})


def check(folder: Path, role: str, tests: Done, others: Done, data: Sequence[Done]) -> None:
    """`tests` and `others` are the fingerprints of the two sets in `data`."""
    pairs = shared(*(np.load(each.folder / "fingerprints.npy") for each in (tests, others)))
    if not pairs and tests.result["mapped"] and others.result["mapped"]:
        pairs = shared_ground(_views(data[0]), _views(data[1]))
    if pairs:
        listed = ", ".join(f"{tests.result['names'][i]} is {others.result['names'][j]}" for i, j in pairs[:_LISTED])
        raise LabelError(
            f"{len({i for i, _ in pairs}):,} image(s) of `test` are also in `{role}`, so the scores would be too good: "
            f"{listed}{', and more' * (len(pairs) > _LISTED)}. Leave them out with `{role}.exclude`, or give each side "
            "an `aoi` of its own."
        )


def _views(data: Done) -> list[View]:
    if data.result["role"] == "backgrounds":
        scenes = scenes_in(open_backgrounds(paths_of(data), None, None))
        return [View(source, None) for scene in scenes for source in sources_of(scene)]
    pairs = [(mosaic, scene) for scene in scenes_in(opened(data)) for mosaic in mosaics_of(scene)]
    mosaics, aoi = [mosaic for mosaic, _ in pairs], options_of(data).get("aoi")
    # One scene may serve both sides, each with its own labelled ground.
    regions = areas_of_interest(aoi, mosaics) if aoi else [getattr(scene, "region", None) for _, scene in pairs]
    return [
        View(source, None if region is None else reproject_extent(region, mosaic.crs, source.crs))
        for mosaic, region in zip(mosaics, regions, strict=True)
        for source in mosaic.sources
    ]
