"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

Data = Annotated[list[str], Argument(help="Rasters beside a vector file, or a data set such as xBD, YOLO or COCO.")]
Scenes = Annotated[list[str], Argument(help="Rasters, folders of them, URLs or STAC items.")]
Output = Annotated[Path, Option("--output", "-o", help="A .gpkg, .geojson, .fgb, .parquet, .shp or .csv file.")]
Mask = Annotated[Path | None, Option(metavar="FILE[:LAYER]", help="Polygons, or a raster, of ground that is hidden.")]
Localiser = Annotated[str, Option(metavar="M", help="The buildings model that finds the buildings to grade.")]
Json = Annotated[bool, Option("--json", help="Print the summary as one JSON object.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]
Gsd = Annotated[float | None, Option(metavar="METRES", help="The imagery's pixel size, if it lacks a true one.")]
Bands = Annotated[str | None, Option(metavar="R,G,B", help="The red, green and blue bands, or one grey band.")]
Look = Annotated[
    str | None, Option(metavar="ANGLE,AZIMUTH", help="Degrees off nadir, and the bearing along which roofs lean.")
]
Aoi = Annotated[Path | None, Option(metavar="FILE[:LAYER]", help="Work only inside these polygons.")]
Layer = Annotated[str | None, Option(metavar="NAME", help="The layer to read, in a file that has several.")]
ClassColumn = Annotated[str | None, Option(metavar="NAME", help="The column that holds the grades or classes.")]
ObjectSize = Annotated[float | None, Option(metavar="METRES", help="The side of the box around a point label.")]
Hierarchy = Annotated[str | None, Option(metavar="FILE", help="The families of the classes, or: xview.")]
SecondLook = Annotated[str | None, Option(metavar="M", help="A classifier that names each box again.")]
Dsm = Annotated[Path | None, Option(metavar="FILE", help="A raster of the surface's elevation.")]
Classes = Annotated[Path | None, Option(metavar="FILE", help="A CSV or JSON table that names the masks' values.")]
Flips = Annotated[bool, Option("--flips", help="Average four mirrored views of buildings. Four times as slow.")]
Fine = Annotated[bool, Option("--fine", help="Find more small buildings, at the finest pixel size. Slower.")]
Complete = Annotated[bool, Option("--complete", help="Nothing in the imagery is left unlabelled.")]
Embeddings = Annotated[bool, Option("--embeddings", help="Keep what `refit` needs beside the output.")]
Tile = Annotated[int | None, Option(metavar="PIXELS", help="The side of a block. Smaller ones take less memory.")]
Workers = Annotated[int | None, Option(metavar="N", help="How many cores to use. By default, all.")]
Device = Annotated[str, Option(metavar="NAME", help="cpu, cuda, or auto for a GPU if there is one.")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler to work on, or: local.")]


def band_numbers(text: str | None) -> list[int] | None:
    if text is None:
        return None
    try:
        return [int(band) for band in text.replace(",", " ").split()]
    except ValueError:
        raise BadParameter(f"{text!r} is not a list of band numbers such as 3,2,1.", param_hint="--bands") from None
