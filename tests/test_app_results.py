"""Results that were made, changed or replaced outside the map."""

import os
import shutil

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from support import HALF_METRE, UTM, painted, write_vectors
from web import corners, counts, serving

import overlens
from overlens.app.catalogue import Catalogue, Options, id_of
from overlens.imagery.ground import apply_affine
from overlens.labels.store import ShapeStore
from overlens.review.store import Reviews

ROOFS = shapely.box(*np.array([(20, 20, 50, 44), (100, 60, 130, 90)]).T)


def edit(site, url, action, **details):
    return site.ask(f"{url}/edits", {"action": action, "tab": "", "layout": site.ask(url)["layout"], **details})


def test_a_plain_damage_result_is_refitted_and_reported_on_its_imagery(disaster, assess, tmp_path):
    assess("dégâts 1.csv")
    with serving([tmp_path / "dégâts 1.csv", disaster.post, disaster.pre, disaster.model], tmp_path / "out") as site:
        url, _ = site.layer()
        assert "data:image/jpeg" in site.get(f"{url}/report").text
        assert not Reviews(tmp_path / "dégâts 1.csv").log.path.exists()
        edit(site, url, "accept", feature=0)
        site.ask(f"{url}/refit", {"model": id_of(disaster.model)})
        assert site.last_job(site.place()).get("error") is None


def test_a_refit_from_outside_shows_and_spares_the_labels_in_a_corrected_layer(disaster, assess, tmp_path):
    assess("a.gpkg")
    Reviews(tmp_path / "a.gpkg").record("regrade", 1, label="minor-damage")
    overlens.export(tmp_path / "a.gpkg", path := tmp_path / "b.gpkg")
    Reviews(path).record_all({"action": "regrade", "feature": row, "label": "major-damage"} for row in (0, 3, 6, 9))
    with serving([path], tmp_path / "out") as site:
        url, _ = site.layer()
        summary = overlens.refit(path, scenes=disaster.post, pre=disaster.pre, model=disaster.model, workers=1)
        assert summary["changed"]
        assert counts(site, url) == {name: count for name, count in summary["after"].items() if count}
        assert [site.ask(f"{url}/features/1")[key] for key in ("label", "judged")] == ["minor-damage", True]


def test_a_result_that_is_replaced_is_read_again_and_a_repeated_edit_is_made_once(tmp_path):
    roofs = apply_affine(ROOFS, HALF_METRE)
    path = write_vectors(tmp_path / "a.gpkg", roofs[:1])
    with serving([path], tmp_path / "out") as site:
        url, old = site.layer()
        edit(site, url, "reject", feature=0)
        write_vectors(tmp_path / "new.gpkg", roofs[::-1]).replace(path)
        stale = site.post(f"{url}/edits", json={"action": "reject", "feature": 0, "tab": "", "layout": old["layout"]})
        assert stale.status_code == 409
        for _ in range(2):
            edit(site, url, "add", corners=corners(roofs[1].buffer(9), UTM), id="once")
        assert counts(site, url) == {"building": 2, "rejected": 1}
        assert site.ask(f"{url}/features/1")["label"] == "rejected"


def test_the_demos_folder_is_one_place_that_opens_on_its_result(tmp_path):
    scene = painted(ROOFS)
    scene.save(tmp_path / "town.tif")
    os.utime(write_vectors(tmp_path / "town-truth.gpkg", apply_affine(ROOFS, HALF_METRE)), (1e9, 1e9))
    shutil.copy(tmp_path / "town-truth.gpkg", tmp_path / "town-buildings.gpkg")
    scene.but(transform=None, crs=None).save(tmp_path / "town-buildings.png")
    (place,) = Catalogue([str(tmp_path)], Options()).entries
    assert [path.name for path in place.results] == ["town-truth.gpkg", "town-buildings.gpkg"]


@pytest.mark.parametrize("suffix", ["geojson", "csv"])
def test_an_empty_result_in_pixels_can_be_drawn_on(tmp_path, bright, suffix):
    scene = painted([]).but(transform=None, crs=None).save(tmp_path / "photo.png")
    overlens.buildings(scene, path := tmp_path / f"none.{suffix}", model=bright, workers=1)
    with serving([scene, path], tmp_path / "out") as site:
        url, _ = site.layer()
        west, south, east, north = site.ask(site.place())["bounds"]
        edit(site, url, "add", corners=corners(shapely.box(west, (south + north) / 2, east, north)))
        assert counts(site, url) == {"building": 1}
        assert site.get(f"{url}/download/gpkg").status_code == 200
    assert Reviews(path).current()[-1].shape.bounds == pytest.approx((0, 0, 256, 128), abs=0.01)


@given(st.lists(st.tuples(st.integers(-99, 99), st.integers(0, 6))))
def test_quick_bounds_are_shapelys(rows):
    def shape(x, kind):
        disc = shapely.Point(x, 2 * x).buffer(3, quad_segs=1 + x % 3)
        others = (disc - disc.buffer(-1), shapely.MultiPolygon([disc]), shapely.force_3d(disc), shapely.Polygon(), None)
        return (disc, disc.envelope, *others)[kind]

    shapes = np.array([shape(*row) for row in rows], dtype=object)
    some = np.arange(len(rows))[::-1]
    np.testing.assert_array_equal(ShapeStore.of(shapes, None).bounds_as_given(some), shapely.bounds(shapes[some]))
