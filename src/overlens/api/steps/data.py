"""Open what the `prepare` step has left, and pass on options."""

from collections.abc import Iterable, Sequence
from typing import Any

from overlens.api.labelled import Labelled
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.source import Source
from overlens.labels.classed import ClassedScene
from overlens.labels.splits import Purpose
from overlens.pipeline.steps import Done, Table


def paths_of(data: Done) -> list[str]:
    return [str(data.folder / name) for name in data.result["copies"]] or (data.in_place or {})["paths"]


def options_of(data: Done) -> dict[str, Any]:
    """Return the options that say how to read it."""
    return dict(data.result["options"] | (data.in_place["options"] if data.in_place else {}))


def as_options(table: Table) -> Table:
    """Turn [train] or [synth] into the function's own arguments."""
    options = {"from_model" if key == "from" else key: value for key, value in table.items()}
    if isinstance(meshes := options.get("mesh"), dict):
        options["mesh"] = [f"{name}={mesh}" for name, mesh in meshes.items()]
    return options


def purpose_of(role: str) -> Purpose:
    return "evaluate" if role == "test" else "train"


def labelled(data: Done) -> Labelled:
    return Labelled(paths_of(data), **options_of(data))


def opened(data: Done) -> Sequence[Any]:
    return labelled(data).open(data.result["task"], purpose_of(data.result["role"]))


def scenes_in(datasets: Iterable[Any]) -> list[Any]:
    return [scene for dataset in datasets for scene in dataset.scenes]


def mosaics_of(scene: Any) -> list[Mosaic]:
    """Take a scene of any task."""
    return scene.mosaics if isinstance(scene, ClassedScene) else [scene.mosaic]


def sources_of(scene: Any) -> list[Source]:
    return [source for mosaic in mosaics_of(scene) for source in mosaic.sources]
