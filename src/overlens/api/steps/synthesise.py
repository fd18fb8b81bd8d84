"""Make synthetic training images."""

import inspect
from pathlib import Path

from overlens.api.steps.data import as_options, options_of, paths_of
from overlens.api.synth import synth as synthesise_images
from overlens.pipeline.steps import Done, Made, Table


def synthesise(folder: Path, real: Done, backgrounds: Done, seed: int, synth: Table) -> Made:
    taken = inspect.signature(synthesise_images).parameters
    options = {key: value for key, value in options_of(real).items() if key in taken} | as_options(synth)
    synthesise_images(
        paths_of(real), folder / "synthetic", backgrounds=paths_of(backgrounds), seed=seed, workers=1, **options
    )
    return Made({"copies": ["synthetic"], "images": synth["count"]})
