"""From targets to polygons."""

import numpy as np
import pytest
import rasterio.features
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import agreement

from overlens.engine.blocks import Prediction
from overlens.engine.joining import Joiner
from overlens.imagery.grid import Window
from overlens.tasks.buildings.footprints import DEFAULT_THRESHOLDS, OUTLINES, find_pieces, finish
from overlens.tasks.buildings.outlines import smooth, trace
from overlens.tasks.buildings.runs import Runs
from overlens.tasks.buildings.squaring import regularise
from overlens.tasks.buildings.targets import encode

WHOLE = Window(0, 0, 128, 128)
BLOCK = shapely.box(30, 40, 98, 88)
SQUARE = {
    "shed": shapely.box(57, 59, 71, 68),
    "L": BLOCK - shapely.box(60, 60, 98, 88),
    "T": BLOCK - shapely.box(30, 60, 54, 88) - shapely.box(74, 60, 98, 88),
    "U": BLOCK - shapely.box(50, 60, 78, 88),
    "courtyard": BLOCK - shapely.box(48, 54, 80, 74),
}
SLANTED = {
    "trapezium": shapely.Polygon([(30, 40), (98, 40), (74, 88), (30, 88)]),
    "cut corner": BLOCK - shapely.Polygon([(78, 88), (98, 88), (98, 68)]),
    "triangle": shapely.Polygon([(30, 40), (98, 40), (55, 90)]),
    "bent": shapely.LineString([(25, 60), (64, 60), (95, 85)]).buffer(10, cap_style="flat", join_style="mitre"),
}


def turned(shape, angle):
    return shapely.affinity.rotate(shape, angle, (64, 64))


def footprints_from_targets(shapes, cut=128, outlines="regular"):
    ids = rasterio.features.rasterize([(shape, i + 1) for i, shape in enumerate(shapes)], WHOLE.shape, dtype="uint16")
    joiner = Joiner()
    for core in (Window(0, 0, cut, 128), Window(cut, 0, 128, 128)):
        joiner.add(find_pieces(Prediction(WHOLE, core, encode(ids), np.ones(WHOLE.shape, bool)), DEFAULT_THRESHOLDS))
    return finish(joiner.release(), DEFAULT_THRESHOLDS, outlines=outlines).shapes


def corner_angles(ring):
    """Return how sharply, in degrees, a ring turns at each corner."""
    sides = np.diff(np.array(ring.simplify(1e-4).coords) @ (1, 1j))
    return np.abs(np.angle(sides / np.roll(sides, 1), deg=True))


@given(angle=st.sampled_from([0, 10, 30, 45, 90]), cut=st.sampled_from([40, 44, 50, 64, 70, 128]))
def test_touching_buildings_stay_apart_even_on_a_block_border(angle, cut):
    terrace = np.array([turned(shapely.box(x, 50, x + 20, 78), angle) for x in (24, 44, 64, 84)])
    assert agreement(terrace, footprints_from_targets(terrace, cut), iou=0.85) == 1


@settings(max_examples=15)
@given(angle=st.integers(0, 90))
def test_a_terrace_shares_its_walls(angle):
    terrace = [turned(shapely.box(x, 50, x + 20, 78), angle) for x in (24, 44, 64, 84)]
    shapes = footprints_from_targets(terrace)
    assert shapely.coverage_is_valid(shapes)
    whole = shapely.union_all(shapes)
    assert (whole.geom_type, len(whole.interiors)) == ("Polygon", 0)
    assert (shapely.length(shapes).sum() - whole.length) / 2 == pytest.approx(3 * 28, abs=5)


@settings(max_examples=25)
@given(name=st.sampled_from(sorted(SQUARE)), angle=st.integers(0, 359))
def test_square_buildings_get_exactly_their_corners(name, angle):
    house = turned(SQUARE[name], angle)
    (shape,) = footprints_from_targets([house], cut=64)
    assert shapely.get_num_coordinates(shape) == shapely.get_num_coordinates(house)
    for ring in shapely.get_rings(shape):
        assert corner_angles(ring) == pytest.approx(90, abs=0.001)
    assert shape.hausdorff_distance(house) < 1.3


@settings(max_examples=25)
@given(name=st.sampled_from(sorted(SLANTED)), angle=st.integers(0, 359))
def test_walls_that_are_really_slanted_stay_so(name, angle):
    house = turned(SLANTED[name], angle)
    (shape,) = footprints_from_targets([house])
    assert len(shape.exterior.coords) <= len(house.exterior.coords) + 2
    assert (shape ^ house).area < 0.05 * house.area


@settings(max_examples=10)
@given(radius=st.integers(8, 50))
def test_a_tank_stays_round(radius):
    tank = shapely.Point(63.3, 64.6).buffer(radius)
    (shape,) = footprints_from_targets([tank])
    assert corner_angles(shape.exterior).max() < 23
    assert shape.hausdorff_distance(tank) < 0.6


@pytest.mark.parametrize("angle", [0, 17, 45])
def test_a_curved_wall_is_not_made_a_staircase(angle):
    oval = turned(shapely.affinity.scale(shapely.Point(64, 64).buffer(30), 1.8, 1), angle)
    (shape,) = footprints_from_targets([oval])
    assert shape.area == pytest.approx(shape.convex_hull.area, rel=0.01)
    assert (shape ^ oval).area < 0.04 * oval.area


def test_a_small_building_is_outlined_between_pixels():
    hut, y, x = (40.3, 50.4, 49.6, 56.7), *(np.mgrid[:128, :128] + 0.5)
    depth = np.minimum.reduce([x - hut[0], y - hut[1], hut[2] - x, hut[3] - y])
    output = np.array([(0.4 + 0.45 * depth).clip(0, 1), 0 * x, 0 * x], dtype=np.float32)
    pieces = find_pieces(Prediction(WHOLE, WHOLE, output, np.ones(WHOLE.shape, bool)), DEFAULT_THRESHOLDS)
    assert finish(pieces, DEFAULT_THRESHOLDS).shapes[0].bounds == pytest.approx(hut, abs=0.15)


def test_plain_outlines_are_not_squared():
    house = shapely.Polygon([(30, 30), (60, 30), (63, 60), (30, 60)])
    regular, plain = (footprints_from_targets([house], outlines=kind)[0] for kind in OUTLINES)
    assert np.ptp(corner_angles(regular.exterior)) < 0.001 < 5 < np.ptp(corner_angles(plain.exterior))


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
    (outline,) = trace([mask], np.array([[5, 7]]))
    rows, cols = np.nonzero(mask)
    assert outline.equals(shapely.union_all(shapely.box(cols + 5, rows + 7, cols + 6, rows + 8)))
    for (polygon,) in (smooth(np.array([outline])), regularise(np.array([outline]), [])):
        assert polygon.is_valid
        assert polygon.geom_type == "Polygon"


@given(arrays(np.int32, (6, 9), elements=st.sampled_from([0, 0, 2, 3, 7])).filter(np.any))
def test_runs_measure_each_object_as_its_pixels_do(ids):
    values = np.random.default_rng(0).random(ids.shape)
    runs = Runs(ids, ids > 0)
    assert runs.numbers.tolist() == sorted(set(ids[ids > 0].tolist()))
    for number, size, bounds, mean in zip(
        runs.numbers, runs.sizes, runs.bounds(), runs.means(values[ids > 0]), strict=True
    ):
        rows, cols = np.nonzero(ids == number)
        assert (size, *bounds) == (len(rows), cols.min(), rows.min(), cols.max(), rows.max())
        assert mean == pytest.approx(values[rows, cols].mean())
