"""`overlens train`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import overlens
from overlens.cli import summaries
from overlens.cli.forwarding import forward
from overlens.cli.options import (
    Aoi,
    Bands,
    ClassColumn,
    Classes,
    Complete,
    Data,
    Dsm,
    Gsd,
    Hierarchy,
    Json,
    Layer,
    Look,
    ObjectSize,
    Overwrite,
    Workers,
)
from overlens.cli.synthesis import BACKGROUNDS, METHOD, BackgroundGsd, Blender, Mesh, Screen


def train(
    task: Annotated[str, Argument(help="What to learn: buildings, damage, objects, landcover, classify or blender.")],
    data: Data,
    output: Annotated[Path, Option("--output", "-o", help="The .onnx file to write.")],
    minutes: Annotated[float | None, Option(help="The time for the whole command. By default 10.")] = None,
    steps: Annotated[int | None, Option(help="Train for this many steps, which a processor repeats exactly.")] = None,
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
    """Train a model. Ctrl-C keeps the best one so far, and after a crash the same command resumes."""
    forward(locals(), overlens.train, in_words)


def in_words(summary: dict[str, Any]) -> str:
    resumed = f"Resumed from step {summary['resumed_from']:,}.\n" if summary["resumed_from"] else ""
    return resumed + (_blender if summary["task"] == "blender" else summaries.train)(summary)


def _blender(summary: dict[str, Any]) -> str:
    wrote = "{0} {steps:,} steps. Wrote {output} (licence: {licence}).".format(
        "Interrupted after" if summary["interrupted"] else "Trained for", **summary
    )
    if not summary["validation"]:
        return f"{wrote}\nThere was too little imagery to hold any out, so the blender is not scored."
    scored = (
        "On {pairs:,} held-out pairs its colours are off by {error:.1f} levels of 255, "
        "and those of a plain paste by {paste_error:.1f}."
    ).format(**summary["validation"])
    kept = [] if summary["kept_at"] else ["Training gained nothing, so the weights that it started from are kept."]
    return "\n".join([wrote, *kept, scored])
