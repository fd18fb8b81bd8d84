"""From targets to polygons."""

import numpy as np
import rasterio.features
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import agreement

from overlens.engine.blocks import Prediction
from overlens.engine.joining import Joiner
from overlens.imagery.grid import Window
from overlens.tasks.buildings.footprints import DEFAULT_THRESHOLDS, find_pieces, finish
from overlens.tasks.buildings.outlines import smooth, trace
from overlens.tasks.buildings.targets import encode

WHOLE = Window(0, 0, 128, 128)


def footprints_from_targets(shapes, cut=128):
    ids = rasterio.features.rasterize([(shape, i + 1) for i, shape in enumerate(shapes)], WHOLE.shape, dtype="uint16")
    joiner = Joiner()
    for core in (Window(0, 0, cut, 128), Window(cut, 0, 128, 128)):
        joiner.add(
            core, find_pieces(Prediction(WHOLE, core, encode(ids), np.ones(WHOLE.shape, bool)), DEFAULT_THRESHOLDS)
        )
    return finish(joiner.finish(), DEFAULT_THRESHOLDS).shapes


@given(angle=st.sampled_from([0, 10, 30, 45, 90]), cut=st.sampled_from([40, 44, 50, 64, 70, 128]))
def test_touching_buildings_stay_apart_even_on_a_block_border(angle, cut):
    terrace = np.array(
        [shapely.affinity.rotate(shapely.box(x, 50, x + 20, 78), angle, (64, 64)) for x in (24, 44, 64, 84)]
    )
    assert agreement(terrace, footprints_from_targets(terrace, cut), iou=0.85) == 1


@given(angle=st.integers(0, 90))
def test_a_slanted_wall_is_a_line_and_not_a_staircase(angle):
    house = shapely.affinity.rotate(shapely.box(30, 45, 98, 83), angle)
    (shape,) = footprints_from_targets([house])
    assert len(shape.exterior.coords) <= 11
    assert shape.hausdorff_distance(house) < 1.7


def test_courtyards_stay_and_pinholes_go():
    block = shapely.box(10, 10, 110, 110) - shapely.box(30, 30, 60, 60) - shapely.box(80, 80, 82, 82)
    (shape,) = footprints_from_targets([block])
    assert [round(shapely.Polygon(ring).area, -2) for ring in shape.interiors] == [900]


@given(mask=arrays(bool, (12, 12), fill=st.nothing()).filter(np.any))
def test_any_pixels_trace_exactly_and_smooth_validly(mask):
    outline = trace(mask, 5, 7)
    rows, cols = np.nonzero(mask)
    assert outline.equals(shapely.union_all(shapely.box(cols + 5, rows + 7, cols + 6, rows + 8)))
    (polygon,) = smooth(np.array([outline]))
    assert polygon.is_valid
    assert polygon.geom_type == "Polygon"
