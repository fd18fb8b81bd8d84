"""The places that come with true grades to compare with: rendered scenarios, and xBD's disasters."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from overlens.imagery.ground import apply_affine, reproject
from overlens.imagery.mosaic import Mosaic
from overlens.labels.folder_formats.xbd import xbd_images
from overlens.labels.names import GRADES, NOT_OBSERVED
from overlens.labels.output import Features, VectorOutput
from overlens.synthesis.disasters import write_disaster


def render_scenario(kind: str, folder: Path) -> tuple[list[str], Path]:
    """Return its scenes and its true grades, rendering them unless the folder has them."""
    if len(made := sorted(folder.glob(f"rendered-{kind}-*.*[fg]"))) != 3:
        made = sorted(write_disaster(kind, folder, overwrite=True))
    *scenes, truth = made
    return list(map(str, scenes)), truth


def write_xbd_grades(
    root: Path, disaster: str, mosaics: Sequence[Mosaic], bands: Sequence[int] | None, path: Path
) -> None:
    """Write the labels as a layer like any other, which a run can take its footprints from."""
    sources, crs = {source.name: source for mosaic in mosaics for source in mosaic.sources}, mosaics[0].crs

    def batches() -> Iterator[Features]:
        for image in xbd_images(root, bands, None, f"{disaster}_*_post_disaster.json"):
            source = sources[image.mosaic.sources[0].name]
            grades = [grade if grade in GRADES else NOT_OBSERVED for grade in image.grades]
            shapes = reproject(apply_affine(image.shapes, source.transform), source.crs, crs)
            yield Features(shapes, {"damage": grades, "image": [source.name] * len(grades)})

    VectorOutput(path, overwrite=True).write(batches(), {"damage": "string", "image": "string"}, crs)
