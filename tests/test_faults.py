"""Runs that are cut short lose nothing, and carry on to the same result."""

import errno
import logging
import os
import pickle
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import shapely
from five_tasks import KINDS, after, interrupt
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from support import files_end_at, write_brightness_model, write_vectors

import overlens
from overlens.engine import packing
from overlens.engine.joining import Piece
from overlens.engine.keys import key_of
from overlens.errors import ImageryError, OutputError, OverlensError
from overlens.files import publishing
from overlens.imagery.grid import Window

JOURNAL = Path(".out.gpkg.overlens", "journal.sqlite")


def hidden(folder):
    return sorted(path.name for path in folder.rglob(".*"))


def cut_short(runs, kind, folder, blocks=2, **changes):
    with pytest.raises(KeyboardInterrupt):
        runs(kind, folder, progress=after(blocks, interrupt), **changes)


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_resumes_from_its_last_stage_to_the_same_result(runs, tmp_path, kind, caplog, monkeypatch):
    steps = []
    expected, written = runs(
        kind,
        tmp_path / "whole",
        progress=lambda stage, done, _: done and stage[:4] not in ("Writ", "Outl") and steps.append(1),
    )
    assert (expected["reused_blocks"], hidden(tmp_path)) == (0, [])
    cut_short(runs, kind, tmp_path, len(steps) - 1)
    assert (list(tmp_path.glob("out*")), len(hidden(tmp_path))) == ([], 1)

    monkeypatch.chdir(runs.file.parent)  # from another folder, and with other workers
    names = {key: path.name for key, path in runs.options[kind].items() if key in ("scenes", "pre", "post")}
    with caplog.at_level(logging.INFO, "overlens"):
        summary, resumed = runs(kind, tmp_path, workers=2, **names)
    assert resumed == written
    assert summary["reused_blocks"] >= len(steps) - 1 > 0
    assert "blocks from an earlier run" in caplog.text
    differing = {key for key in summary if summary[key] != expected[key]}
    assert differing <= {"output", "rasters", "confidence", "seconds", "reused_blocks", "scenes", "pre", "post"}
    assert hidden(tmp_path) == []


def test_after_a_kill_the_lock_is_free_and_the_draft_is_removed(runs, tmp_path):
    script = (
        "import os, sys, overlens; overlens.buildings(*sys.argv[1:3], model=sys.argv[3], tile=128, workers=1, "
        "progress=lambda _, done, total: done > total / 2 and os._exit(9))"
    )
    killed = subprocess.run([sys.executable, "-c", script, runs.file, tmp_path / "out.gpkg", runs.bright])
    assert (killed.returncode, len(list(tmp_path.glob(".*/draft-*")))) == (9, 1)
    summary, written = runs("buildings", tmp_path)
    assert (summary["reused_blocks"] > 5, written, hidden(tmp_path)) == (True, runs.unbroken("buildings"), [])


@pytest.mark.parametrize(
    "change", ["pixel", "model", "min_score", "outlines", "bands", "gsd", "aoi", "flips", "device"]
)
def test_nothing_is_reused_after_a_change(runs, tmp_path, change):
    inputs = {"scenes": shutil.copy(runs.file, tmp_path), "model": shutil.copy(runs.bright, tmp_path)}
    cut_short(runs, "buildings", tmp_path, **inputs)
    if change == "pixel":
        times, data = Path(inputs["scenes"]).stat(), Path(inputs["scenes"]).read_bytes()
        Path(inputs["scenes"]).write_bytes(data[:-9] + b"\xff" + data[-8:])
        os.utime(inputs["scenes"], ns=(times.st_atime_ns, times.st_mtime_ns))
    elif change == "model":
        write_brightness_model(inputs["model"], mean=[0.4] * 3)
    elif change == "aoi":
        inputs["aoi"] = write_vectors(tmp_path / "aoi.gpkg", [shapely.box(500_000, 4_999_900, 500_100, 5_000_000)])
    else:
        others = {
            "min_score": 0.6,
            "outlines": "plain",
            "bands": [3, 2, 1],
            "gsd": 0.49,
            "flips": True,
            "device": "cpu",
        }
        inputs[change] = others[change]
    assert runs("buildings", tmp_path, **inputs)[0]["reused_blocks"] == 0


def test_nothing_is_reused_for_other_sites(runs, tmp_path):
    def sites(east):
        boxes = [shapely.box(x, 4_999_940, x + east, 4_999_980) for x in (500_010, 500_700)]
        return write_vectors(tmp_path / "sites.geojson", boxes)

    cut_short(runs, "classify", tmp_path, 1, sites=sites(20))
    assert runs("classify", tmp_path, sites=sites(21))[0]["reused_blocks"] == 0


def test_a_closure_cannot_be_journalled():
    with pytest.raises(TypeError, match="key"):
        key_of(lambda: 0)


@pytest.mark.parametrize("damage", ["garbage", "cut", "format", "pickle", "index"])
def test_a_damaged_journal_only_costs_time(runs, tmp_path, damage):
    cut_short(runs, "buildings", tmp_path)
    file = tmp_path / JOURNAL
    if damage in ("garbage", "cut"):
        file.write_bytes(b"x" * 5000 if damage == "garbage" else file.read_bytes()[:6000])
    else:
        with closing(sqlite3.connect(file, isolation_level=None)) as database:
            if damage == "format":
                database.execute("PRAGMA user_version = 99")
            elif damage == "index":  # as if the table's page had reached the disk, and the index's had not
                index = slice(2 * 4096, 3 * 4096)
                stale = file.read_bytes()[index]
                database.execute("UPDATE results SET job = job + 99")
                (data := bytearray(file.read_bytes()))[index] = stale
                file.write_bytes(data)
            else:
                database.execute("UPDATE results SET result = ?", [pickle.dumps([1])])
    summary, written = runs("buildings", tmp_path)
    assert (summary["reused_blocks"], written) == (0, runs.unbroken("buildings"))


def test_a_second_run_on_one_output_is_refused(runs, tmp_path):
    def second():
        with pytest.raises(OutputError, match="Another run is writing"):
            runs("buildings", tmp_path)
        refusals.append(1)

    refusals = []
    assert runs("buildings", tmp_path, progress=after(2, second))[1] == runs.unbroken("buildings")
    assert refusals


def test_a_folder_of_rasters_resumes(runs, tmp_path):
    for name, left in (("a", 0), ("b", 800)):
        runs.scene.crop(left, 0, left + 200, 192).save(tmp_path / "scenes" / f"{name}.tif")
    (tmp_path / "existing").mkdir()
    for output in (tmp_path / "new", tmp_path / "existing"):
        with pytest.raises(KeyboardInterrupt):
            overlens.landcover(tmp_path / "scenes", output, gsd=0.05, workers=1, progress=after(1, interrupt))
        assert not list(output.glob("*.tif"))
        assert overlens.landcover(tmp_path / "scenes", output, gsd=0.05, workers=1)["reused_blocks"]
        assert (len(list(output.glob("*.tif"))), hidden(tmp_path)) == (2, [])


def test_an_unreadable_block_is_an_error_with_its_place(runs, tmp_path):
    file = runs.scene.save(tmp_path / "cut.tif", driver="COG", blocksize=128, overviews=())
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 7 // 10])
    with pytest.raises(ImageryError, match=r"cut\.tif cannot be read near column \d+, row \d+ \(x "):
        runs("buildings", tmp_path, scenes=file)
    assert not (tmp_path / "out.gpkg").exists()


@pytest.mark.parametrize(("kind", "size"), [("buildings", 20_000), ("buildings", 60_000), ("landcover", 40_000)])
def test_a_full_disk_keeps_the_old_output_and_the_journal(runs, tmp_path, kind, size):
    runs(kind, tmp_path)
    old = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(OutputError, match="cannot be written"), files_end_at(size):
        runs(kind, tmp_path)
    assert {file: file.read_bytes() for file in tmp_path.glob("out*")} == old
    summary, written = runs(kind, tmp_path)
    assert (summary["reused_blocks"] > 0, written) == (True, runs.unbroken(kind))


def test_a_disk_that_is_full_from_the_start_is_left_as_it_was(runs, tmp_path):
    with pytest.raises(OutputError, match="cannot be written"), files_end_at(100):
        runs("buildings", tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("failing", range(6))
def test_a_failed_rename_puts_every_old_file_back(tmp_path, monkeypatch, failing):
    main, *companions = files = [tmp_path / f"a.{end}" for end in ("shp", "dbf", "qix", "shx")]
    for file in files[:3]:
        file.write_text("old")
    calls, replace = iter(range(99)), Path.replace

    def flaky(source, target):
        if next(calls) == failing:
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(source, target)

    def publish():
        with publishing(main, overwrite=True, companions=companions) as draft:
            for end in (".shp", ".dbf", ".shx"):
                draft.with_suffix(end).write_text("new")

    monkeypatch.setattr(Path, "replace", flaky)
    with pytest.raises(OutputError, match="No space"):
        publish()
    assert {file: file.read_text() for file in tmp_path.iterdir()} == dict.fromkeys(files[:3], "old")
    publish()
    assert {file.suffix: file.read_text() for file in tmp_path.iterdir()} == {
        ".shp": "new",
        ".dbf": "new",
        ".shx": "new",
    }


def test_an_absent_device_is_an_error(runs, tmp_path):
    import onnxruntime

    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        pytest.skip("this ONNX Runtime can use a GPU")
    for kind in KINDS:
        with pytest.raises(OverlensError, match="cuda"):
            runs(kind, tmp_path, device="cuda")
    assert not list(tmp_path.iterdir())


LEAVES = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(),
    st.builds(Window, *[st.integers()] * 4),
    st.builds(shapely.Point, st.floats(-1e9, 1e9), st.floats(-1e9, 1e9)),
    arrays(st.sampled_from([bool, "u1", "f2", "f8", "i8"]), array_shapes(min_side=0, max_side=3)),
)


@given(st.recursive(LEAVES, lambda x: st.lists(x) | st.tuples(x, x) | st.dictionaries(st.integers(), x), max_leaves=8))
def test_packing_gives_back_what_it_was_given(value):
    assert repr(packing.unpack(packing.pack(value))) == repr(value)


def test_only_overlens_records_are_unpacked(monkeypatch):
    piece = Piece(shapely.box(0, 0, 1, 1), np.ones(2), frozenset({(0, 1, 2)}))
    assert repr(packing.unpack(packing.pack(piece))) == repr(piece)
    monkeypatch.setattr(packing, "_flatten", lambda *_: ["record", "pathlib", "Path", "a"])
    with pytest.raises(TypeError, match="not one of overlens"):
        packing.unpack(packing.pack(None))
