"""Any two commands keep off each other's outputs, and the next one clears up after a kill."""

import errno
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import shapely
from support import Scene, files_end_at

from overlens.api.staging import Staging, staged
from overlens.claims import claiming
from overlens.errors import OutputError
from overlens.files import check_output, publishing
from overlens.imagery.held_arrays import save_array
from overlens.imagery.source import open_source
from overlens.labels.boxes.copies import ImageFolder
from overlens.labels.boxes.folders import FolderOutput

OLD, NEW = dict.fromkeys(("a.shp", "a.dbf", "a.qix"), "old"), dict.fromkeys(("a.shp", "a.dbf", "a.shx"), "new")


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.is_file() and path.read_text() for path in folder.rglob("*")}


def fill(folder, texts):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (folder / name).write_text(text)


def write_shapefile(folder, overwrite=True):
    companions = [folder / f"a.{end}" for end in ("dbf", "qix", "shx")]
    with publishing(folder / "a.shp", overwrite=overwrite, companions=companions) as draft:
        fill(draft.parent, NEW)


def write_folder(folder):
    with FolderOutput(folder / "out", True, lambda _: True).publishing() as draft:
        fill(draft, NEW)


def kills(write, folder, monkeypatch):
    """Return copies of the folder as a kill before each rename, and after the last, would leave it."""
    copies, replace = [], Path.replace

    def copy():
        copies.append(shutil.copytree(folder, folder.with_name(str(len(copies)))))

    def watched(source, target):
        if not copies:
            copy()
        replace(source, target)
        copy()

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", watched)
        write(folder)
    return copies


@pytest.mark.parametrize("old", [OLD, {}])
def test_a_kill_among_the_renames_is_undone_by_the_next_run(tmp_path, monkeypatch, old):
    fill(tmp_path / "run", old)
    *unfinished, finished = kills(write_shapefile, tmp_path / "run", monkeypatch)
    assert len(unfinished) == len(old) + len(NEW)
    for folder in unfinished:
        check_output(folder / "a.shp", overwrite=bool(old), companions=[folder / "a.dbf"])
        assert contents(folder) == old
    check_output(finished / "a.shp", overwrite=True)
    assert contents(finished) == NEW


def test_undoing_spares_a_file_that_the_user_has_put_there_since(tmp_path, monkeypatch):
    folder = kills(write_shapefile, tmp_path / "run", monkeypatch)[-2]
    fill(folder, {"a.dbf": "the user's"})
    with pytest.raises(OutputError, match=r"a\.dbf already exists"):
        write_shapefile(folder, overwrite=False)
    assert contents(folder) == {"a.dbf": "the user's"}


def test_a_kill_while_a_folder_is_replaced_keeps_the_old_one(tmp_path, monkeypatch):
    fill(tmp_path / "run" / "out", OLD)
    for folder, expected in zip(kills(write_folder, tmp_path / "run", monkeypatch), (OLD, OLD, NEW), strict=True):
        FolderOutput(folder / "out", True, lambda _: True).check()
        assert (list(folder.iterdir()), contents(folder / "out")) == ([folder / "out"], expected)


@pytest.mark.parametrize("failures", [1, 2])  # the second is that of putting the old one back
def test_a_failed_rename_does_not_lose_the_old_folder(tmp_path, monkeypatch, failures):
    fill(tmp_path / "out", OLD)
    calls, replace = iter(range(99)), Path.replace

    def flaky(source, target):
        if 0 < next(calls) <= failures:
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", flaky)
    with pytest.raises(OutputError, match="Access is denied"):
        write_folder(tmp_path)
    FolderOutput(tmp_path / "out", True, lambda _: True).check()
    assert (list(tmp_path.iterdir()), contents(tmp_path / "out")) == ([tmp_path / "out"], OLD)


def test_a_run_neither_starts_on_nor_removes_the_draft_of_any_other_command(tmp_path):
    def run():
        with claiming(tmp_path / "a.shp"):
            pass

    with ThreadPoolExecutor(1) as other, publishing(tmp_path / "a.shp", overwrite=True) as draft:
        draft.write_text("first")
        for second in (run, lambda: write_shapefile(tmp_path)):
            with pytest.raises(OutputError, match="Another run is writing"):
                other.submit(second).result()
    assert contents(tmp_path) == {"a.shp": "first"}


@pytest.mark.parametrize("name", ["a" * 250, "a" * 300, "file/a"])
def test_an_output_that_cannot_be_made_is_refused_and_leaves_nothing(tmp_path, name):
    fill(tmp_path, {"file": "text"})
    with pytest.raises(OutputError, match="Cannot write"), publishing(tmp_path / f"{name}.csv", overwrite=False):
        pytest.fail("the work began")
    assert contents(tmp_path) == {"file": "text"}


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("short", [1, 100, 5000, 20_000])
def test_a_geotiff_that_the_disk_cuts_short_is_an_error(tmp_path, short):
    scene = Scene(np.random.default_rng(0).integers(1, 255, (3, 100, 100), dtype=np.uint8))
    source, area = open_source(str(scene.save(tmp_path / "a.tif"))), shapely.box(0, 0, 90, 90)
    copies = ImageFolder(tmp_path / "copies")
    size = copies.cut(source, area)[0].stat().st_size
    with pytest.raises(OSError, match="too large"), files_end_at(size - short):
        copies.cut(source, area)

    save_array(scene.pixels, whole := tmp_path / "array.tif")
    with pytest.raises(OutputError, match="Make room"), files_end_at(whole.stat().st_size - short):
        staged(lambda: Staging().scenes(scene.pixels))()
