"""`overlens.landcover`."""

import time
from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path

from affine import Affine

from overlens.api.result import Result
from overlens.api.searches import no_valid_pixel, open_scenes, search_summary
from overlens.api.staging import Layer, Scene, Scenes, Staging, staged
from overlens.engine.cluster import Cluster
from overlens.engine.compute import Compute
from overlens.errors import OutputError, require_positive
from overlens.files import PathLike
from overlens.imagery.mosaic import common_crs
from overlens.imagery.opening import rasters_of
from overlens.labels.output import WRITERS, VectorOutput
from overlens.models.landcover import LandCoverModel
from overlens.progress import Progress, silent
from overlens.tasks.landcover.patches import Patch
from overlens.tasks.landcover.polygons import polygons
from overlens.tasks.landcover.rasters import confidence_path
from overlens.tasks.landcover.results import GEOTIFF_SUFFIXES, RasterOutput
from overlens.tasks.landcover.scenes import Mapping
from overlens.tasks.landcover.tally import Tally


@staged
def landcover(
    scenes: Scenes,
    output: PathLike | None = None,
    *,
    model: PathLike = "starter",
    confidence: bool = True,
    dsm: Scene | None = None,
    transform: Affine | None = None,
    crs: object = None,
    gsd: float | None = None,
    bands: Sequence[int] | None = None,
    aoi: Layer | None = None,
    layer: str | None = None,
    tile: int | None = None,
    workers: int | None = None,
    device: str = "auto",
    cluster: "Cluster | None" = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Result:
    """Name every pixel of files or folders of imagery, write the result to `output`, and return a summary.

    `output` is a .tif for one scene, a folder for several, or a vector file for polygons. With `confidence`,
    each raster has a `<stem>.confidence.tiff` beside it, which `landing` needs. `dsm` is for a model that
    was trained with height. The other options are those of `buildings`.
    """
    started = time.monotonic()
    require_positive(gsd=gsd)
    compute = Compute(workers, device, cluster)
    staging = Staging(transform, crs)
    scenes, aoi, dsm = staging.scenes(scenes), staging.file(aoi, "aoi"), staging.file(dsm, "dsm")
    output = staging.output(output, "landcover" if scenes[1:] or Path(scenes[0]).is_dir() else "landcover.tif")
    path, network = Path(output), LandCoverModel(str(model), device=device)
    as_polygons = _is_vector(path)
    card = network.card
    mosaics, areas = open_scenes(scenes, bands=bands, gsd=gsd, aoi=aoi, layer=layer, dsm=dsm)
    inputs = [Path(file) for mosaic in mosaics for source in mosaic.sources for file in rasters_of(source.path)]
    inputs += [*staging.originals, network.path, *(Path(file) for file in (dsm, aoi) if file)]
    mapping = Mapping(mosaics, network, compute, areas=areas, tile=tile, joined=as_polygons)
    tally = Tally(card.classes, card.ids)

    def counted() -> Generator[Patch, None, None]:
        with closing(mapping.patches(progress, confidence=confidence or as_polygons)) as patches:
            for patch in patches:
                tally.add(patch)
                yield patch
        network.free_memory()  # writing a wide result needs room of its own
        if not tally.pixels.any():
            raise no_valid_pixel(mosaics[0], aoi)

    files, count, crs = [], None, mosaics[0].crs
    with compute.resumable(path), closing(counted()) as patches:
        if as_polygons:
            vectors, crs = VectorOutput(path, overwrite=overwrite, inputs=inputs), common_crs(mosaics)
            columns = {"class": "string", "area_m2": "float64", "image": "string", "score": "float64"}
            if not mosaics[0].measurable:
                del columns["area_m2"]
            with closing(polygons(patches, card.classes, crs, path, compute.workers, progress)) as batches:
                count = vectors.write(batches, columns, crs, fills=dict(zip(card.classes, card.colours, strict=True)))
        else:
            sheets = [sheet for run in mapping.runs for sheet in run.sheets]
            rasters = RasterOutput(path, sheets, overwrite=overwrite, inputs=inputs)
            rasters.write(patches, network, confidence=confidence, workers=compute.workers, progress=progress)
            files, mosaics = list(rasters.files.values()), [sheet.mosaic for sheet in rasters.files]

    summary = {
        "output": str(output),
        "rasters": list(map(str, files)),
        "confidence": [str(confidence_path(file)) for file in files if confidence],
        "polygons": count,
        "classes": tally.by_class(),
        "model": str(model),
        **search_summary(mapping.runs, card, crs, compute, started, mapping.notes()),
    }
    return staging.result(summary, mosaics, crs)


def _is_vector(path: Path) -> bool:
    """Tell a vector file from a GeoTIFF or a folder, whose name may hold a dot, as in `june-2.5`."""
    end = path.suffix.lower()
    if path.is_dir() or end in GEOTIFF_SUFFIXES or not end[1:2].isalpha():
        return False
    if end not in WRITERS:
        raise OutputError(f"{path} is in no known format. Give a folder, or one of: .tif, {', '.join(WRITERS)}.")
    return True
