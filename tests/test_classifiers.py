import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import shapely
from affine import Affine
from onnx import numpy_helper
from support import HALF_METRE, Scene, command, read_layer, write_vectors

import overlens
from overlens.errors import LabelError, ModelError
from overlens.imagery.ground import apply_affine
from overlens.labels.tasks import open_classed
from overlens.models.classifier import Classifier
from overlens.training.cutouts.samples import Pool, Sample
from overlens.training.cutouts.validation import hold_out

STORED = Path(__file__).parent / "stored"
COLOURS = {"pond": (30, 60, 200), "yard": (200, 160, 40)}
SMALL = '[network]\nencoder = ""\nshallow = 8\nhidden = 16\n[cutout]\nside = 32\n'
SMALL += "[training]\ncolour = 0\nlearning_rate = 0.01\n"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "small.toml"
    path.write_text(SMALL)
    return path


def estate(seed=0):
    """Return a scene, its sites and their classes."""
    rng = np.random.default_rng(seed)
    x, y = np.mgrid[30:600:100, 30:600:100].reshape(2, -1)
    shapes = apply_affine(shapely.box(x, y, x + rng.integers(12, 30, 36), y + rng.integers(12, 30, 36)), HALF_METRE)
    classes = rng.choice(list(COLOURS), 36)
    scene = Scene(rng.integers(70, 110, (3, 640, 640), dtype=np.uint8))
    for name, colour in COLOURS.items():
        scene = scene.coloured(shapes[classes == name], colour)
    return scene, shapes, classes.tolist()


@pytest.fixture(scope="module")
def site_model(tmp_path_factory, small):
    folder = tmp_path_factory.mktemp("estate")
    scene, shapes, classes = estate()
    scene.save(folder / "scene.tif")
    write_vectors(
        folder / "sites.gpkg", shapes, columns={"Kind": [c.upper() if i == 3 else c for i, c in enumerate(classes)]}
    )
    path = folder / "sites.onnx"
    summary = overlens.train("classify", folder, path, steps=80, config=small, class_column="kind", complete=True)
    assert summary["classes"] == ["false-detection", "pond", "yard"]
    return path


def test_sites_are_named_and_unseen_ones_are_not(site_model, tmp_path):
    scene, shapes, classes = estate(seed=1)
    empty, outside = apply_affine(shapely.box([75, 9000], 75, [95, 9020], 95), HALF_METRE)
    sites = write_vectors(tmp_path / "s.gpkg", [*shapes, empty, outside], columns={"class": ["?"] * 38})
    views = [scene.save(tmp_path / "june.tif"), scene.crop(0, 0, 400, 640).save(tmp_path / "july.tif")]
    result = command("classify", *views, "--sites", sites, "--model", site_model, "-o", tmp_path / "o.gpkg", "--json")
    _, columns = read_layer(tmp_path / "o.gpkg")
    assert columns["class"].tolist() == [*classes, "false-detection", "not-observed"]
    assert columns["views"].tolist() == [2] * 24 + [1] * 12 + [2, 0]
    assert set(columns["input_class"]) == {"?"}
    assert json.loads(result.stdout)["classes"]["pond"] == classes.count("pond")


def test_a_site_of_any_size_is_read_at_a_scale_that_suits_it(site_model, tmp_path):
    site = apply_affine(shapely.box(500, 500, 2500, 2500), HALF_METRE)
    scene = Scene(np.full((3, 3000, 3000), 90, dtype=np.uint8)).coloured([site], COLOURS["pond"])
    sites = write_vectors(tmp_path / "s.gpkg", [site])
    summary = overlens.classify(scene.save(tmp_path / "a.tif"), tmp_path / "o.gpkg", sites=sites, model=site_model)
    assert summary["classes"]["pond"] == 1


def test_the_last_layer_maps_the_embedding_to_the_probabilities(site_model):
    model = Classifier(str(site_model), "classify")
    weights = {t.name: numpy_helper.to_array(t) for t in onnx.load(site_model).graph.initializer}
    cutouts = np.random.default_rng(0).integers(256, size=(3, 32, 32, 3), dtype=np.uint8)
    odds = np.exp(model(cutouts, "embedding").astype(float) @ weights["0.head.weight.half"].T + weights["0.head.bias"])
    np.testing.assert_allclose(odds / odds.sum(axis=1, keepdims=True), model(cutouts), atol=1e-4)


def test_class_folders_carry_a_model_to_new_classes(site_model, tmp_path):
    for name, colour in {"pond": COLOURS["pond"], "<lawn>": (20, 200, 20)}.items():
        for i in range(6):
            pixels = np.full((3, 20 + i, 24), np.array(colour, dtype=np.uint8)[:, None, None])
            Scene(pixels, None, None).save(tmp_path / "data" / name / f"202{i % 2}" / f"{i}.png")
    summary = overlens.train("classify", tmp_path / "data", tmp_path / "m.onnx", steps=120, from_model=site_model)
    assert (summary["data"][0]["layout"], summary["classes"]) == ("class folders", ["<lawn>", "pond"])
    assert overlens.evaluate(tmp_path / "m.onnx", tmp_path / "data", report=tmp_path / "r.html")["macro_f1"] == 1
    assert "<lawn>" not in (tmp_path / "r.html").read_text()
    with pytest.raises(LabelError, match="has the class '<lawn>'"):
        overlens.evaluate(site_model, tmp_path / "data")


def test_fmow_learns_from_bands_beyond_the_colours(tmp_path, small):
    rng = np.random.default_rng(0)
    for name, infrared in (("crop_field", 1900), ("false_detection", 150)):
        for site in range(6):
            for view, count in enumerate((4, 8)):
                pixels = rng.integers(100, 2000, (count, 60, 60), dtype=np.uint16)
                pixels[3 if count == 4 else 6, 15:45, 15:45] = infrared
                stem = tmp_path / "train" / name / f"{name}_{site}" / f"{name}_{site}_{view}"
                for product, bands in (("ms", pixels), ("rgb", pixels[:3])):
                    Scene(bands, None, None).save(Path(f"{stem}_{product}.tif"))
                    boxes = [{"ID": site, "category": name, "box": [15, 15, 30, 30]}]
                    Path(f"{stem}_{product}.json").write_text(json.dumps({"bounding_boxes": boxes}))
    summary = overlens.train("classify", tmp_path / "train", tmp_path / "m.onnx", steps=80, config=small)
    assert summary["bands"] == ["red", "green", "blue", "coastal", "nir", "nir2", "rededge", "yellow"]
    assert (summary["classes"], summary["cutouts"]) == (["crop_field", "false-detection"], 24)
    figures = overlens.evaluate(tmp_path / "m.onnx", tmp_path / "train")
    assert (figures["labels"], figures["macro_f1"]) == (12, 1)

    scene, shapes, _ = estate()
    sites = write_vectors(tmp_path / "s.gpkg", shapes)
    summary = overlens.classify(
        scene.save(tmp_path / "a.tif"), tmp_path / "o.csv", sites=sites, model=tmp_path / "m.onnx"
    )
    assert "lacks the model's band(s)" in summary["notes"][0]


@pytest.mark.parametrize("task", ["damage", "classify"])
def test_a_deep_encoder_beside_a_shallow_network_is_reproducible(disaster, tmp_path, task):
    (tmp_path / "c.toml").write_text(
        "[network]\npretrained = false\nshallow = 4\n[cutout]\nside = 64\n[training]\nbatch = 4"
    )
    data = [disaster.post, disaster.footprints]
    for name in ("a.onnx", "b.onnx"):
        overlens.train(task, data, tmp_path / name, steps=2, config=tmp_path / "c.toml", class_column="damage")
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()


def test_damage_is_learnt_from_a_pair_of_scenes(disaster, assess, tmp_path, small):
    result = command("train", "damage", disaster.folder, "-o", tmp_path / "m.onnx", "--steps", 80, "--config", small)
    assert "Trained for 80 steps" in result.stdout
    for pre in (disaster.pre, None):
        assert np.mean(assess(model=tmp_path / "m.onnx", pre=pre)[2]["damage"] == disaster.grades) > 0.95


def test_fine_tuning_the_starter_keeps_its_terms(disaster, tmp_path):
    summary = overlens.train("damage", disaster.folder, tmp_path / "m.onnx", steps=1, from_model="starter")
    assert "non-commercial" in summary["licence"]
    with pytest.raises(ModelError, match="no starter for classify"):
        overlens.train("classify", disaster.folder, tmp_path / "n.onnx", steps=1, from_model="starter")


@pytest.mark.parametrize("task", ["damage", "classify"])
def test_stored_models_still_run_and_train(disaster, tmp_path, task):
    stored, data = STORED / f"format-1-{task}.onnx", [disaster.post, disaster.footprints]
    assert overlens.evaluate(stored, data, class_column="damage")["accuracy"] > 0.95
    overlens.train(task, data, tmp_path / "m.onnx", steps=1, from_model=stored, class_column="damage")
    assert overlens.evaluate(tmp_path / "m.onnx", data, class_column="damage")["accuracy"] > 0.9


def test_grades_are_read_as_people_type_them(disaster, tmp_path):
    def read(*grades, scenes=(disaster.pre, disaster.post)):
        path = write_vectors(tmp_path / "g.gpkg", disaster.shapes[: len(grades)], disaster.crs, {"DAMAGE": grades})
        return open_classed("damage", list(map(str, (*scenes, path))))[0].scenes[0]

    assert read("No Damage", " minor", "MAJOR_DAMAGE", None, "un-classified").labels == [
        "no-damage",
        "minor-damage",
        "major-damage",
        "",
        "",
    ]
    with pytest.raises(LabelError, match="Did you mean 'destroyed'"):
        read("destoryed")
    with pytest.raises(LabelError, match="has the grade '2'"):
        read(2)
    dated = [disaster.after.save(tmp_path / name) for name in ("b_20200101.tif", "a_20210101.tif")]
    assert [strip.date for strip in read("none", scenes=dated).imagery.before] == ["2020-01-01"]
    with pytest.raises(LabelError, match="not clear which"):
        read("none", scenes=[disaster.after.save(tmp_path / name) for name in ("a.tif", "b.tif")])


def test_xbd_pairs_its_images_and_keeps_lone_after_images(disaster, tmp_path):
    shapes = apply_affine(disaster.shapes, ~disaster.after.transform)
    (tmp_path / "labels").mkdir()
    for stem in ("big-fire_00000001_pre", "big-fire_00000001_post", "flood_00000002_post"):
        scene = disaster.before if stem.endswith("pre") else disaster.after
        scene.but(transform=Affine.identity(), crs=None).save(tmp_path / "images" / f"{stem}_disaster.png")
        features = [{"wkt": s.wkt, "properties": {"subtype": g}} for s, g in zip(shapes, disaster.grades, strict=True)]
        (tmp_path / "labels" / f"{stem}_disaster.json").write_text(json.dumps({"features": {"xy": features}}))
    summary = overlens.evaluate(disaster.model, tmp_path)
    assert [(group["name"], group["accuracy"]) for group in summary["disasters"]] == [("big-fire", 1), ("flood", 1)]
    assert overlens.inspect(tmp_path, task="damage")["data"][0]["images"] == 3


def samples(labels, places):
    return [Sample(Path(), 0, (), label, str(place)) for label, place in zip(labels, places, strict=True)]


def test_rare_classes_are_oversampled_by_a_known_factor():
    pool = Pool(samples([0] * 900 + [1] * 100, range(1000)), classes=2, balance=0.5)
    drawn, log_oversampling = pool.draw(20_000, np.random.default_rng(0))
    share = np.mean([sample.label for sample in drawn])
    assert share == pytest.approx(0.25, abs=0.02)
    assert np.exp(np.diff(log_oversampling[0]))[0] == pytest.approx(9 * share / (1 - share), rel=0.05)


@pytest.mark.parametrize("rare_place", range(10))
def test_held_out_places_are_not_trained_on_and_take_no_class_away(rare_place):
    places = np.arange(100) % 10
    training, held = hold_out(samples((places == rare_place).astype(int).tolist(), places), most=100)
    assert not {sample.place for sample in training} & {sample.place for sample in held}
    assert {sample.label for sample in training} == {0, 1}
