"""`overlens.demo`."""

import json
from pathlib import Path

import numpy as np
import shapely

from overlens.api.buildings import buildings
from overlens.api.result import Result
from overlens.colours import YELLOW
from overlens.files import PathLike, check_output, publishing
from overlens.imagery.grid import plan_grid
from overlens.imagery.mosaic import open_mosaics
from overlens.imagery.picture import Outlines, draw_scene, encode_picture
from overlens.labels.vectors import read_vectors
from overlens.links import public_name
from overlens.models.dense import Model
from overlens.progress import Progress, silent
from overlens.scoring.drawing import draw_comparison
from overlens.scoring.matching import compare
from overlens.synthesis.sample import write_town

_PICTURE_PX = 3000


def demo(
    scene: PathLike | None = None,
    output: PathLike = "overlens-demo",
    *,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Result:
    """Find the buildings in a rendered town, or in `scene`, and leave the results in the folder `output`.

    The rendered town's true footprints are known, so it is scored too.
    """
    folder = Path(output)
    scene = None if scene is None else public_name(str(scene))
    prefix = "town" if scene is None else Path(scene).stem
    layer, picture, score = (folder / f"{prefix}-{end}" for end in ("buildings.gpkg", "buildings.png", "score.json"))
    for path in (layer, picture, score):
        check_output(path, overwrite=overwrite)
    imagery, truth = str(scene or folder / "town.tif"), folder / "town-truth.gpkg"
    if scene is None:
        write_town(Path(imagery), truth, overwrite=overwrite)

    summary = buildings(imagery, layer, overwrite=overwrite, progress=progress)
    summary |= {"scene": imagery, "rendered": scene is None, "picture": str(picture), "score": None}
    mosaic = open_mosaics([imagery])[0]
    grid = plan_grid(mosaic, Model("starter").card.scale)
    found = read_vectors(layer)
    if scene is None:
        comparison = compare(
            read_vectors(truth).shapes,
            found.shapes,
            np.ones(len(found.shapes)),
            region=shapely.box(*mosaic.bounds),
        )
        summary["score"] = comparison.counts.summary(interval=True)
        with publishing(score, overwrite=overwrite) as draft:
            draft.write_text(json.dumps({"rendered": True, **summary["score"]}, indent=2), encoding="utf-8")
        drawing = draw_comparison(mosaic, grid, comparison, "Rendered scene", _PICTURE_PX // 2)
    else:
        shown = found.shapes if mosaic.placed else found.shapes[found.images == mosaic.sources[0].name]
        drawing = draw_scene(mosaic, grid, [Outlines("buildings", YELLOW, shown)], "", _PICTURE_PX)
    with publishing(picture, overwrite=overwrite) as draft:
        draft.write_bytes(encode_picture(drawing, ".png"))
    return summary
