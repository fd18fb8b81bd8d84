"""Draw a scene's footprints against its labels."""

from overlens.arrays import Pixels
from overlens.colours import SKY_BLUE, VERMILION, YELLOW
from overlens.imagery.grid import Grid
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.picture import Outlines, draw_scene
from overlens.scoring.matching import Comparison


def draw_comparison(mosaic: Mosaic, grid: Grid, comparison: Comparison, caption: str, longest: int) -> Pixels:
    layers = (
        Outlines("missed", SKY_BLUE, comparison.misses),
        Outlines("false", VERMILION, comparison.false_alarms),
        Outlines("found", YELLOW, comparison.hits),
    )
    return draw_scene(mosaic, grid, layers, caption, longest)
