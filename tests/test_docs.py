"""The manual's examples run, its reference matches the code, and its links lead somewhere."""

import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import manual
import numpy as np
import pytest
import shapely
from manual import COMMAND, ROOT, blocks, check, commands, file_name, follow, inline, save_files, tokens
from support import Scene, read_layer, write_vectors

import overlens
from overlens.api.steps.options import check_options
from overlens.api.steps.plan import Plan
from overlens.imagery.ground import apply_affine
from overlens.labels.boxes.families import read_hierarchy
from overlens.labels.output import WRITERS
from overlens.pipeline.spec import read_experiment
from overlens.synthesis.disasters import write_disaster
from overlens.tasks.objects.results import column_types
from overlens.training.config import read_config
from overlens.training.trainable import TRAINABLE

DOCS = sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/**/*.md"))
PAGES = ["README.md", "CHANGELOG.md", *DOCS]


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """The files that the examples name: a rendered town before and after a fire, and a field of tanks."""
    folder = tmp_path_factory.mktemp("examples")
    fire = write_disaster("fire", tmp_path_factory.mktemp("fire"), side=192)
    for name, file in (("city", fire.pre), ("country", fire.pre), ("before", fire.pre), ("after", fire.post)):
        shutil.copy(file, folder / f"{name}.tif")
    shapes, crs = read_layer(fire.truth)[0], "EPSG:32625"
    west, south, east, north = shapely.total_bounds(shapes)
    halves = shapely.box([west, (west + east) / 2], south, [(west + east) / 2, east], north)
    layers = {"outlines": shapes, "footprints": shapes, "old-map": shapes[::2]}
    for name, layer in (layers | {"test-area": halves[:1], "training-area": halves[1:]}).items():
        write_vectors(folder / f"{name}.gpkg", layer, crs)
    write_vectors(folder / "districts.gpkg", halves, crs, {"name": ["West", "East"]})

    ground = Scene(np.random.default_rng(0).integers(60, 90, (3, 256, 320), np.uint8))
    centres = shapely.points([(x, y) for x in range(32, 320, 64) for y in range(32, 256, 64)])
    tanks = apply_affine(shapely.buffer(centres, 9), ground.transform)
    ground.coloured(tanks, (230, 230, 220)).save(folder / "survey.tif")
    ground.moved(5000, 0).save(folder / "empty-ground.tif")
    write_vectors(folder / "labels.gpkg", shapely.envelope(tanks))
    return folder


@pytest.fixture
def folder(examples, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(examples, tmp_path / "work"))
    return Path.cwd()


def columns(file):
    return read_layer(file)[1]


def test_the_readme_runs(folder):
    assert len(follow("README.md")["footprints"]) == len(columns("buildings.gpkg")["score"]) > 10
    assert "destroyed" in columns("damage.gpkg")["damage"]


def test_the_python_page_runs(folder):
    left = follow("docs/python.md")
    assert left["placed"]["buildings"] == len(left["frame"]) > 10
    assert set(columns("destroyed.gpkg")["damage"]) == {"destroyed"}


def test_the_guide_to_buildings_runs(folder):
    follow("docs/guides/buildings.md")
    assert {"new", "matched"} <= set(columns("changes.gpkg")["status"])
    assert len(columns("better.gpkg")["score"]) > 10


def test_the_guide_to_a_disaster_runs(folder):
    follow("docs/guides/disaster.md")
    corrected = columns("corrected.gpkg")
    assert set(corrected["zone"]) == {"West", "East"}
    assert "accepted" in corrected["reviewed"]
    assert all(total["estimate"] is not None for total in overlens.estimate("damage.gpkg")["totals"])


def test_the_guide_to_a_detector_runs(folder):
    follow("docs/guides/detector.md")
    assert overlens.inspect("tanks-3.onnx")["task"] == "objects"


def test_the_guide_to_a_cluster_runs(folder, cluster):
    follow("docs/guides/cluster.md", cluster.address)
    assert len(columns("buildings.gpkg")["score"]) == overlens.buildings("country.tif")["buildings"]
    assert (folder / "turbines.gpkg").exists()


def test_the_extensions_on_the_architecture_page_work(folder):
    """They are added to a copy of the package, so this page needs a process of its own."""
    shutil.copytree(Path(overlens.__file__).parent, folder / "src" / "overlens")
    save_files(page := "docs/architecture.md", folder)
    subprocess.run([sys.executable, manual.__file__, page], env=os.environ | {"PYTHONPATH": "src"}, check=True)
    assert 0.2 < columns("green.gpkg")["green"].mean() < 1
    assert overlens.inspect("shuffle.onnx")["network"]["decoder"] == "shuffle"
    assert len((folder / "converted" / "boxes.csv").read_text().splitlines()) == 1 + 20
    assert len(columns("buildings.sqlite")["score"]) > 10


@pytest.mark.parametrize("page", [page for page in PAGES if page != "docs/architecture.md"])  # it adds a command
def test_every_command_line_is_accepted(page):
    typed = [line[2:] for block in blocks(page, "console") for line in block.content.splitlines() if line[:2] == "$ "]
    for text in [*typed, *(block.content for block in blocks(page, "sh", "bat"))]:
        for words in commands(text):
            check(words)


def options_of(command):
    return {name for each in command.params for name in (*each.opts, *each.secondary_opts) if name[0] == "-"}


def options_in(text):
    return set(re.findall(r"(?<![\w-])(?:--[a-z][\w-]*|-o\b)", text))


@pytest.mark.parametrize("page", PAGES)
def test_every_option_in_the_text_exists(page):
    files = (*ROOT.glob("benchmarks/*.py"), *ROOT.glob("recipes/*.py"))
    scripts = "".join(file.read_text(encoding="utf-8") for file in files)
    known = {"--help", "--no-deps", *options_in(scripts)}.union(*map(options_of, [COMMAND, *COMMAND.commands.values()]))
    for code in inline(page, "code_inline"):
        words = code.content.removeprefix("overlens ").split() or [""]
        if code.content.startswith("overlens ") and not words[0].startswith("-"):
            assert words[0] in COMMAND.commands
        command = COMMAND.commands.get(words[0])
        assert options_in(code.content) <= (options_of(command) if command else known), code.content


def sections(page, level):
    parts = re.split(rf"(?m)^{'#' * level} (.*)\n", (ROOT / page).read_text(encoding="utf-8"))
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def first_column(text):
    """Return what is set as code in the first cells of the tables."""
    return [code for cell in re.findall(r"(?m)^\| (.*?) \|", text) for code in re.findall("`(.*?)`", cell)]


def test_the_reference_has_every_command_and_function():
    assert set(sections("docs/commands.md", 2)) - {"Shared options"} == set(COMMAND.commands)
    assert {name for name in overlens.__all__ if name.islower()} == set(COMMAND.commands)


@pytest.mark.parametrize("name", COMMAND.commands)
def test_the_reference_has_exactly_the_options_of(name):
    reference = sections("docs/commands.md", 2)
    own, _, shared = reference[name].partition("\nShared:")
    assert options_in(shared) <= options_in(" ".join(first_column(reference["Shared options"])))
    options = options_of(COMMAND.commands[name])
    assert options == options_in(" ".join([*first_column(own), shared]))

    parameters = inspect.signature(getattr(overlens, name)).parameters
    positional = [key for key, each in parameters.items() if each.kind != each.KEYWORD_ONLY]
    assert f"`overlens.{name}({', '.join(positional)})`" in own
    keywords = {option[2:].replace("-", "_") for option in options}
    exceptions = first_column(sections("docs/python.md", 2)["Arguments"])
    assert set(parameters) <= {*positional, *keywords, *exceptions}


def test_the_reference_has_exactly_the_output_formats_and_columns(folder, runs):
    assert set(first_column(sections("docs/outputs.md", 2)["Formats"])) == set(WRITERS)

    overlens.buildings("city.tif", "buildings.gpkg", existing="old-map.gpkg")
    overlens.damage("after.tif", "damage.gpkg", footprints="footprints.gpkg", zones="districts.gpkg")
    overlens.landing(overlens.landcover("survey.tif", gsd=0.05), "landing.gpkg", radius=0.2)
    overlens.landcover("survey.tif", "landcover.gpkg", gsd=0.05)
    overlens.classify(output="classify.gpkg", **runs.options["classify"])
    overlens.export("damage.gpkg", "export.gpkg")
    overlens.estimate("damage.gpkg", sample="estimate.gpkg")
    overlens.audit(["survey.tif", "labels.gpkg"], findings="audit.gpkg")
    written = {name: set(columns(file)) for name in COMMAND.commands if (file := folder / f"{name}.gpkg").exists()}
    written["export"] -= written["damage"]
    written["classify"] = {re.sub("^p_.*", "p_NAME", name) for name in written["classify"]}
    kinds = (column_types(measurable=measurable, oriented=True, families=True) for measurable in (True, False))
    written["objects"] = set().union(*kinds)
    assert {name: set(first_column(text)) for name, text in sections("docs/outputs.md", 3).items()} == written


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml")])
def test_every_toml_block_fits_its_schema(page, tmp_path):
    for block in blocks(page, "toml"):
        assert file_name(block), "start the block with a comment that names its kind, such as `# objects.toml`"
        file, text = tmp_path / file_name(block), block.content
        if "continued" in text.splitlines()[0]:
            text = file.read_text().partition("[arms]")[0] + text
        file.write_text(text)
        if file.stem == "families":
            assert read_hierarchy(file)
        elif file.stem == "experiment":
            for name in re.findall(r'"(\w+/\w+)"', text):
                (tmp_path / name).mkdir(parents=True, exist_ok=True)
            experiment = read_experiment(file, {})
            assert Plan(experiment, "cpu").trials
            check_options([trial.settings for trial in experiment.trials])
        else:
            config = read_config(file, TRAINABLE[file.stem].config)
            if "defaults" in text.splitlines()[0]:
                assert_defaults(config, text)


def assert_defaults(config, text):
    """Every key is shown, with its default. One whose default depends on the data is None in the schema."""
    shown = config.model_dump()
    for table, keys in type(config)().model_dump(exclude={"card"}).items():
        for key, default in keys.items():
            assert f"{key} = " in text
            assert default in (None, shown[table][key]), key


def anchors(page):
    headings = (
        text for opening, text in zip(tokens(page), tokens(page)[1:], strict=False) if opening.type == "heading_open"
    )
    return {re.sub(r"[^\w -]", "", heading.content.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Yield each relative link's file and anchor."""
    for link in inline(page, "link_open", "image"):
        name, _, anchor = (link.attrs.get("href") or link.attrs["src"]).partition("#")
        if "://" not in name:
            yield ((ROOT / page).parent / name if name else ROOT / page).resolve(), anchor


@pytest.mark.parametrize("page", PAGES)
def test_every_link_resolves(page):
    assert [f"{file}#{at}" for file, at in links(page) if not file.exists() or (at and at not in anchors(file))] == []


def test_the_index_links_to_every_page():
    assert {(ROOT / page).resolve() for page in DOCS if page != "docs/README.md"} <= dict(
        links("docs/README.md")
    ).keys()


def test_the_pages_that_messages_name_exist():
    source = "".join(file.read_text(encoding="utf-8") for file in (ROOT / "src").rglob("*.py"))
    assert set(re.findall(r"docs/[\w/-]+\.md", source)) <= set(DOCS)
