"""Each command is a thin shell over the public function of the same name."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import overlens
from overlens.cli import summaries
from overlens.cli.options import (
    Aoi,
    Bands,
    ClassColumn,
    Complete,
    Data,
    Gsd,
    Json,
    Layer,
    Localiser,
    Mask,
    Output,
    Overwrite,
    Scenes,
    Tile,
    Workers,
    band_numbers,
)
from overlens.cli.terminal import reporting, show

app = Typer(
    help=overlens.__doc__,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # importing rich would double the time that --help takes
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.command()
def buildings(
    scenes: Scenes,
    output: Output,
    model: Annotated[list[str] | None, Option(metavar="M", help="A model file. Repeat for an ensemble.")] = None,
    gsd: Gsd = None,
    bands: Bands = None,
    aoi: Aoi = None,
    layer: Layer = None,
    tile: Tile = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Find building footprints."""
    with reporting() as progress:
        summary = overlens.buildings(
            scenes,
            output,
            model=model or "starter",
            gsd=gsd,
            bands=band_numbers(bands),
            aoi=aoi,
            layer=layer,
            tile=tile,
            workers=workers,
            overwrite=overwrite,
            progress=progress,
        )
    show(summary, summaries.buildings, as_json=json)


@app.command()
def damage(
    post: Annotated[list[str], Option(metavar="SCENE", help="Imagery from after: a file or a folder. Repeatable.")],
    output: Output,
    pre: Annotated[list[str] | None, Option(metavar="SCENE", help="Imagery from before. Repeatable.")] = None,
    footprints: Annotated[Path | None, Option(metavar="FILE", help="The buildings. By default they are found.")] = None,
    model: Annotated[str, Option(metavar="M", help="A damage model.")] = "starter",
    localiser: Localiser = "starter",
    mask: Mask = None,
    zones: Annotated[Path | None, Option(metavar="FILE[:LAYER]", help="Districts to count the grades in.")] = None,
    zone_column: Annotated[str | None, Option(metavar="NAME", help="The column that names the districts.")] = None,
    picture: Annotated[Path | None, Option(metavar="F.png", help="Also draw the grades on the imagery.")] = None,
    xview2: Annotated[Path | None, Option(metavar="FOLDER", help="Also write xView2's submission masks.")] = None,
    align: Annotated[bool, Option(help="Correct shifts between the images and the footprints.")] = True,
    gsd: Gsd = None,
    bands: Bands = None,
    pre_bands: Annotated[str | None, Option(metavar="R,G,B", help="The before-image's bands, if they differ.")] = None,
    aoi: Aoi = None,
    layer: Layer = None,
    tile: Tile = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Grade the damage to each building."""
    with reporting() as progress:
        summary = overlens.damage(
            post,
            output,
            pre=pre or None,
            footprints=footprints,
            model=model,
            localiser=localiser,
            mask=mask,
            zones=zones,
            zone_column=zone_column,
            picture=picture,
            xview2=xview2,
            align=align,
            pre_bands=band_numbers(pre_bands),
            gsd=gsd,
            bands=band_numbers(bands),
            aoi=aoi,
            layer=layer,
            tile=tile,
            workers=workers,
            overwrite=overwrite,
            progress=progress,
        )
    show(summary, summaries.damage, as_json=json)


@app.command()
def classify(
    scenes: Scenes,
    output: Output,
    sites: Annotated[Path, Option(metavar="FILE", help="The polygons to name.")],
    model: Annotated[str, Option(metavar="M", help="A model from `overlens train classify`.")],
    mask: Mask = None,
    gsd: Gsd = None,
    bands: Bands = None,
    aoi: Aoi = None,
    layer: Layer = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Say what kind of site each polygon is."""
    with reporting() as progress:
        summary = overlens.classify(
            scenes,
            output,
            sites=sites,
            model=model,
            mask=mask,
            gsd=gsd,
            bands=band_numbers(bands),
            aoi=aoi,
            layer=layer,
            workers=workers,
            overwrite=overwrite,
            progress=progress,
        )
    show(summary, summaries.classify, as_json=json)


@app.command()
def train(
    task: Annotated[str, Argument(help="What to learn: buildings, damage or classify.")],
    data: Data,
    output: Annotated[Path, Option("--output", "-o", help="The .onnx file to write.")],
    minutes: Annotated[float | None, Option(help="The time for the whole command. By default 10.")] = None,
    steps: Annotated[int | None, Option(help="Train for this many steps, which is reproducible.")] = None,
    from_model: Annotated[str | None, Option("--from", metavar="M", help="A model to go on from, or: starter.")] = None,
    config: Annotated[Path | None, Option(metavar="F.toml", help="The network, loss and settings.")] = None,
    seed: Annotated[int, Option(help="Seeds the weights and the crops.")] = 0,
    gsd: Gsd = None,
    bands: Bands = None,
    layer: Layer = None,
    class_column: ClassColumn = None,
    aoi: Aoi = None,
    complete: Complete = False,
    workers: Workers = None,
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
            seed=seed,
            gsd=gsd,
            bands=band_numbers(bands),
            layer=layer,
            class_column=class_column,
            aoi=aoi,
            complete=complete,
            workers=workers,
            overwrite=overwrite,
            progress=progress,
        )
    show(summary, summaries.train, as_json=json)


@app.command()
def evaluate(
    model: Annotated[str, Argument(help="A model file, or a starter: buildings, damage.")],
    data: Data,
    report: Annotated[Path | None, Option(metavar="F.html", help="Also write a page with pictures.")] = None,
    gsd: Gsd = None,
    bands: Bands = None,
    layer: Layer = None,
    class_column: ClassColumn = None,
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
            gsd=gsd,
            bands=band_numbers(bands),
            layer=layer,
            class_column=class_column,
            localiser=localiser,
            aoi=aoi,
            complete=complete,
            tile=tile,
            workers=workers,
            overwrite=overwrite,
            progress=progress,
        )
    show(summary, summaries.evaluate, as_json=json)


@app.command()
def score(
    challenge: Annotated[str, Argument(help="Whose rules to score by: spacenet, xview2, xview, dota or coco.")],
    truth: Annotated[Path, Argument(help="The challenge's truth file, or folder.")],
    predictions: Annotated[Path, Argument(help="A submission.")],
    min_area: Annotated[float, Option(metavar="PIXELS", help="Leave out SpaceNet's polygons under this area.")] = 20,
    masks: Annotated[bool, Option("--masks", help="Score COCO's masks, where there are boxes too.")] = False,
    max_detections: Annotated[int, Option(metavar="N", help="COCO's limit for each image and class.")] = 100,
    json: Json = False,
) -> None:
    """Score a submission as a challenge's own scorer does."""
    summary = overlens.score(
        challenge, truth, predictions, min_area=min_area, masks=masks, max_detections=max_detections
    )
    show(summary, summaries.score, as_json=json)


@app.command()
def inspect(
    path: Annotated[str, Argument(help="A scene, a data set, a vector file, a model file, or: starter.")],
    model: Annotated[str, Option(metavar="M", help="The model whose view of a scene to show.")] = "starter",
    gsd: Gsd = None,
    bands: Bands = None,
    layer: Layer = None,
    task: Annotated[str, Option(help="Read a data set as training for this task would.")] = "buildings",
    class_column: ClassColumn = None,
    json: Json = False,
) -> None:
    """Show how a scene, data set or model is understood."""
    summary = overlens.inspect(
        path, model=model, gsd=gsd, bands=band_numbers(bands), layer=layer, task=task, class_column=class_column
    )
    show(summary, summaries.inspect, as_json=json)


@app.command()
def demo(
    scene: Annotated[str | None, Argument(help="Your own imagery, in place of the rendered town.")] = None,
    output: Annotated[Path, Option("--output", "-o", help="The folder for the results.")] = Path("overlens-demo"),
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Find the buildings in a rendered town, and score them."""
    with reporting() as progress:
        summary = overlens.demo(scene, output, overwrite=overwrite, progress=progress)
    show(summary, summaries.demo, as_json=json)
