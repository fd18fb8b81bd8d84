"""The commands that make and measure models."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import overlens
from overlens.cli import analysis, summaries
from overlens.cli.blender import blender_summary
from overlens.cli.options import (
    Aoi,
    Bands,
    ClassColumn,
    Classes,
    Complete,
    Data,
    Dsm,
    Fine,
    Flips,
    Gsd,
    Hierarchy,
    Json,
    Layer,
    Localiser,
    Look,
    ObjectSize,
    Overwrite,
    SecondLook,
    Tile,
    Workers,
    band_numbers,
)
from overlens.cli.synthesis import BACKGROUNDS, METHOD, BackgroundGsd, Blender, Mesh, Screen
from overlens.cli.terminal import reporting, show


def train(
    task: Annotated[str, Argument(help="What to learn: buildings, damage, objects, landcover, classify or blender.")],
    data: Data,
    output: Annotated[Path, Option("--output", "-o", help="The .onnx file to write.")],
    minutes: Annotated[float | None, Option(help="The time for the whole command. By default 10.")] = None,
    steps: Annotated[int | None, Option(help="Train for this many steps, which is reproducible.")] = None,
    from_model: Annotated[str | None, Option("--from", metavar="M", help="A model to go on from, or: starter.")] = None,
    config: Annotated[Path | None, Option(metavar="F.toml", help="The network, loss and settings.")] = None,
    teachers: Annotated[
        list[str] | None,
        Option("--teacher", metavar="M", help="A buildings model to learn from as well. Repeat for an ensemble."),
    ] = None,
    seed: Annotated[int, Option(help="Seeds the weights and the crops.")] = 0,
    look: Look = None,
    gsd: Gsd = None,
    bands: Bands = None,
    layer: Layer = None,
    class_column: ClassColumn = None,
    object_size: ObjectSize = None,
    hierarchy: Hierarchy = None,
    classes: Classes = None,
    dsm: Dsm = None,
    aoi: Aoi = None,
    complete: Complete = False,
    backgrounds: Annotated[list[str] | None, BACKGROUNDS] = None,
    synthetic_ratio: Annotated[
        float | None, Option(metavar="R", help="Synthetic images for each real one. By default 0.75.")
    ] = None,
    method: Annotated[str | None, METHOD] = None,
    mesh: Mesh = None,
    blender: Blender = None,
    screen: Screen = None,
    background_gsd: BackgroundGsd = None,
    workers: Workers = None,
    device: Annotated[str, Option(metavar="NAME", help="auto, cpu or cuda.")] = "auto",
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Train a model. Ctrl-C keeps the best one so far."""
    with reporting() as progress:
        summary = overlens.train(
            task,
            data,
            output,
            minutes=minutes,
            steps=steps,
            from_model=from_model,
            config=config,
            teachers=teachers,
            seed=seed,
            look=look,
            gsd=gsd,
            bands=band_numbers(bands),
            layer=layer,
            class_column=class_column,
            object_size=object_size,
            hierarchy=hierarchy,
            classes=classes,
            dsm=dsm,
            device=device,
            aoi=aoi,
            complete=complete,
            backgrounds=backgrounds,
            synthetic_ratio=synthetic_ratio,
            method=method,
            mesh=mesh,
            blender=blender,
            screen=screen,
            background_gsd=background_gsd,
            workers=workers,
            overwrite=overwrite,
            progress=progress,
        )
    show(summary, blender_summary if task == "blender" else summaries.train, as_json=json)


def evaluate(
    model: Annotated[
        str, Argument(help="A model file, a file of footprints, or a starter: buildings, damage, objects, landcover.")
    ],
    data: Data,
    report: Annotated[Path | None, Option(metavar="F.html", help="Also write a page with pictures.")] = None,
    against: Annotated[list[str] | None, Option(metavar="M", help="Compare with this model. Repeatable.")] = None,
    views: Annotated[str, Option(metavar="WHICH", help="Of xBD, the images: before, after or both.")] = "before",
    look: Look = None,
    flips: Flips = False,
    fine: Fine = False,
    gsd: Gsd = None,
    bands: Bands = None,
    layer: Layer = None,
    class_column: ClassColumn = None,
    object_size: ObjectSize = None,
    hierarchy: Hierarchy = None,
    classes: Classes = None,
    dsm: Dsm = None,
    second_look: SecondLook = None,
    localiser: Localiser = "starter",
    aoi: Aoi = None,
    complete: Complete = False,
    tile: Tile = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Measure a model on labelled data."""
    with reporting() as progress:
        summary = overlens.evaluate(
            model,
            data,
            report=report,
            against=against,
            views=views,
            look=look,
            flips=flips,
            fine=fine,
            gsd=gsd,
            bands=band_numbers(bands),
            layer=layer,
            class_column=class_column,
            object_size=object_size,
            hierarchy=hierarchy,
            classes=classes,
            dsm=dsm,
            second_look=second_look,
            localiser=localiser,
            aoi=aoi,
            complete=complete,
            tile=tile,
            workers=workers,
            overwrite=overwrite,
            progress=progress,
        )
    show(summary, analysis.evaluate, as_json=json)


def quantise(
    model: Annotated[str, Argument(help="A model file, or a starter.")],
    data: Data,
    output: Annotated[Path, Option("--output", "-o", help="The .onnx file to write.")],
    gsd: Gsd = None,
    bands: Bands = None,
    layer: Layer = None,
    class_column: ClassColumn = None,
    object_size: ObjectSize = None,
    classes: Classes = None,
    dsm: Dsm = None,
    aoi: Aoi = None,
    complete: Complete = False,
    workers: Workers = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Write an int8 copy of a model, if that costs under one point on the data."""
    with reporting() as progress:
        summary = overlens.quantise(
            model,
            data,
            output,
            gsd=gsd,
            bands=band_numbers(bands),
            layer=layer,
            class_column=class_column,
            object_size=object_size,
            classes=classes,
            dsm=dsm,
            aoi=aoi,
            complete=complete,
            workers=workers,
            overwrite=overwrite,
            progress=progress,
        )
    show(summary, summaries.quantise, as_json=json)


def wrap(
    model: Annotated[Path, Argument(help="A YOLO detector, exported to ONNX.")],
    output: Annotated[Path, Option("--output", "-o", help="The .onnx file to write.")],
    classes: Annotated[str | None, Option(metavar="A,B,C", help="Its classes in order, if it lacks them.")] = None,
    gsd: Annotated[float | None, Option(metavar="METRES", help="The pixel size that it was trained at.")] = None,
    layout: Annotated[str | None, Option(metavar="NAME", help="Such as yolov8, if the file is ambiguous.")] = None,
    licence: Annotated[str | None, Option(metavar="TEXT", help="The model's licence.")] = None,
    min_score: Annotated[float, Option(metavar="S", help="The threshold to store.")] = 0.25,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Give a YOLO model a card, so that overlens can run it."""
    names = [name.strip() for name in classes.split(",") if name.strip()] if classes else None
    summary = overlens.wrap(
        model, output, classes=names, gsd=gsd, layout=layout, licence=licence, min_score=min_score, overwrite=overwrite
    )
    show(summary, summaries.wrap, as_json=json)


def score(
    challenge: Annotated[str, Argument(help="Whose rules to score by: spacenet, xview2, xview, dota or coco.")],
    truth: Annotated[Path, Argument(help="The challenge's truth file, or folder.")],
    predictions: Annotated[list[Path], Argument(help="A submission, or for SpaceNet several to compare.")],
    min_area: Annotated[float, Option(metavar="PIXELS", help="Leave out SpaceNet's polygons under this area.")] = 20,
    masks: Annotated[bool, Option("--masks", help="Score COCO's masks, where there are boxes too.")] = False,
    max_detections: Annotated[int, Option(metavar="N", help="COCO's limit for each image and class.")] = 100,
    analyse: Annotated[bool, Option("--analyse", help="Break SpaceNet's F1 down by angle, area and more.")] = False,
    report: Annotated[Path | None, Option(metavar="F.html", help="Also write that analysis as a page.")] = None,
    gsd: Annotated[float | None, Option(metavar="METRES", help="The pixel size, for recall by area.")] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Score a submission as a challenge's own scorer does."""
    summary = overlens.score(
        challenge,
        truth,
        predictions,
        min_area=min_area,
        masks=masks,
        max_detections=max_detections,
        analyse=analyse,
        report=report,
        gsd=gsd,
        overwrite=overwrite,
    )
    show(summary, analysis.score, as_json=json)
