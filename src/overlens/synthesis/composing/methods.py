"""Choose how each image is painted."""

from collections.abc import Sequence

import numpy as np

from overlens.errors import OverlensError
from overlens.files import PathLike
from overlens.synthesis.composing.parts import Painter
from overlens.synthesis.composing.reading import Readers
from overlens.synthesis.cutouts.blends import Blend, paste, poisson
from overlens.synthesis.cutouts.cutting import Cutter
from overlens.synthesis.cutouts.laying import CutoutPainter
from overlens.synthesis.solids.shapes import TURBINE, shapes_for
from overlens.synthesis.solids.staging import SolidPainter

METHODS = ("auto", "matte", "paste", "poisson", "gp-gan", "render")

_RENDERED_SHARE = 0.5  # under `auto`, of the images of a class that has a 3D model


def check_method(method: str, mesh: Sequence[str], blender: PathLike | None) -> None:
    if method not in METHODS:
        raise OverlensError(f"There is no method named {method!r}. Choose from: {', '.join(METHODS)}.")
    if mesh and method not in ("auto", "render"):
        raise OverlensError(f"--mesh is for the methods render and auto, not {method}. Leave it out.")
    if blender is not None and method != "gp-gan":
        raise OverlensError(f"--blender is for the method gp-gan, not {method}. Add --method gp-gan, or leave it out.")


class Methods:
    def __init__(
        self, method: str, classes: Sequence[str], mesh: Sequence[str], blender: PathLike | None, readers: Readers
    ) -> None:
        self._method, self._cutter = method, Cutter(readers)
        self._shapes = shapes_for(classes, mesh)
        self._alone = len(classes) == 1
        self.has_turbines = TURBINE in self._shapes.values()
        self.classes = [name for name in classes if name in self._shapes or method != "render"]
        self._left_out = [name for name in classes if name not in self.classes]
        if classes and not self.classes:
            raise OverlensError(
                f"There is no 3D model of {', '.join(classes)}. Give --mesh turbine, --mesh pylon or --mesh FILE.obj, "
                "or choose another --method."
            )
        self._blend: Blend | None = {"paste": paste, "poisson": poisson}.get(method)
        if method == "gp-gan":
            from overlens.synthesis.gpgan import Blender

            self._blend = Blender(blender or "starter")

    def painter(self, name: str, scale: float, oriented: bool, rng: np.random.Generator) -> tuple[str, Painter]:
        """Return the method and the painter for an image that starts with an object of this class."""
        auto = self._method == "auto"
        if self._method == "render" or (auto and name in self._shapes and rng.random() < _RENDERED_SHARE):
            return "render", SolidPainter(self._shapes, scale, oriented, rng, alone=self._alone)
        return "matte" if auto else self._method, CutoutPainter(self._cutter, self._blend, scale, oriented, rng)

    def notes(self) -> list[str]:
        return [f"Classes without a 3D model are left out: {', '.join(self._left_out)}."] if self._left_out else []
