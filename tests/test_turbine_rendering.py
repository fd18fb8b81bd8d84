import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from overlens.synthesis import windfarm
from overlens.synthesis.mesh import box, placed
from overlens.synthesis.projection import View, cast_shadows, draw

ROOT = Path(__file__).parents[1]
VIEW = View(lean=np.array([0.5, 0]), shadow=np.array([0, 1]), shade=np.full(3, 0.5), sky=np.full(3, 0.7), blur=0.3)
BLOCK = placed(box(10, 10, 20), np.array([20, 20]))
FIELD = np.full((120, 90, 3), (70, 110, 60), dtype=np.uint8)


def grey():
    return np.full((64, 64, 3), 100, dtype=np.float32)


def bounds(mask):
    return cv2.boundingRect(mask.astype(np.uint8))


def test_a_solid_leans_and_its_top_hides_its_walls():
    image = grey()
    draw(image, BLOCK, np.full(3, 250), VIEW)
    assert bounds(image[..., 0] > 150) == (15, 15, 20, 10)
    assert image[20, 30, 0] > image[20, 20, 0] + 30


def test_crossing_shadows_are_no_darker_than_one():
    image = grey()
    cast_shadows(image, [BLOCK, BLOCK], VIEW)
    assert bounds(image[..., 0] < 75) == (15, 15, 10, 30)
    assert image.min() == pytest.approx(50, abs=0.1)


def test_a_mesh_outside_the_image_changes_nothing():
    image, far = grey(), placed(BLOCK, np.array([-200, 300]))
    cast_shadows(image, [far], VIEW)
    draw(image, far, np.full(3, 250), VIEW)
    assert (image == 100).all()


def test_a_fringe_parts_red_from_blue():
    image = grey()
    draw(image, BLOCK, np.full(3, 250), VIEW, fringe=np.array([2, 0]))
    assert [bounds(image[..., band] > 150)[0] for band in range(3)] == [17, 15, 13]


@pytest.mark.parametrize("seed", range(12))
def test_outlines_fit_the_turbines_and_not_their_shadows(seed, monkeypatch):
    def render():
        return windfarm.render_windfarm(FIELD, 256, np.random.default_rng(seed))

    image, outlines = render()
    parts = windfarm._turbine_parts
    monkeypatch.setattr(windfarm, "_turbine_parts", lambda *given: [replace(p, opacity=0) for p in parts(*given)])
    changed = (render()[0] != image).any(axis=2)
    for outline in outlines:
        low, high = outline.min(axis=0).astype(int), outline.max(axis=0).astype(int)
        assert low.min() >= 0
        assert high.max() <= 256
        if low.min() > 0 and high.max() < 256:
            _, _, *size = bounds(changed[low[1] : high[1], low[0] : high[0]])
            assert size == pytest.approx(high - low, abs=7)


def recipe(*arguments):
    command = [sys.executable, ROOT / "recipes" / "turbines.py", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, "PYTHONPATH": str(ROOT / "src")})


def test_the_recipe_writes_the_same_polygons_with_any_number_of_workers(tmp_path):
    cv2.imwrite(str(tmp_path / "field.png"), FIELD)
    written = []
    for workers in (1, 2):
        output = tmp_path / str(workers)
        assert recipe(output, tmp_path, "--count", 34, "--workers", workers).returncode == 0
        written.append({path.name: path.read_bytes() for path in output.rglob("*.*")})
    assert written[0] == written[1]
    assert len(written[0]) == 2 * 34 + 1
    rows = [line.split() for path in output.glob("labels/*") for line in path.read_text().splitlines()]
    assert len(rows) > 34
    assert all(len(row) % 2 and len(row) not in (1, 3, 5, 9) for row in rows)
    assert all(0 <= float(value) <= 1 for row in rows for value in row)


def test_the_recipe_refuses_a_folder_without_images(tmp_path):
    result = recipe(tmp_path / "out", tmp_path, "--count", 1)
    assert result.returncode == 2
    assert "folder of images" in result.stderr
