"""What differs on Windows and macOS, as far as it can be acted out here, and what an install says it lacks."""

import ast
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

from overlens import OverlensError, extras
from overlens.files import publishing, require_apart

ROOT = Path(__file__).parents[1]
POSIX_ONLY = {"fcntl", "grp", "pty", "pwd", "resource", "termios", "tty"}


def test_an_output_that_is_open_elsewhere_is_refused_before_the_work(tmp_path, monkeypatch):
    old = [tmp_path / "a.shp", tmp_path / "a.dbf"]
    for file in old:
        file.write_bytes(b"old")

    def rename_as_windows_does(path, _):
        if path.suffix == ".dbf":
            raise PermissionError

    monkeypatch.setattr(Path, "rename", rename_as_windows_does)
    with (
        pytest.raises(OverlensError, match=r"a\.dbf is locked"),
        publishing(old[0], overwrite=True, companions=old[1:]),
    ):
        pytest.fail("the work began")
    assert [file.read_bytes() for file in old] == [b"old", b"old"]


def test_a_draft_is_as_open_to_others_as_any_new_folder(tmp_path):
    (plain := tmp_path / "plain").mkdir()
    with publishing(tmp_path / "a.txt", overwrite=False) as draft:
        draft.touch()
        assert draft.parent.stat().st_mode == plain.stat().st_mode


def test_an_input_is_kept_under_a_name_in_another_case(tmp_path):
    scene, shouted = tmp_path / "city.tif", tmp_path / "CITY.TIF"
    scene.touch()
    if not shouted.exists():
        shouted.touch()
        require_apart([shouted], [scene])  # here they are two files
        shouted.unlink()
        shouted.hardlink_to(scene)
    with pytest.raises(OverlensError, match="part of the input"):
        require_apart([shouted], [scene])


def test_the_source_names_its_encodings_and_imports_nothing_that_windows_lacks():
    faults = []
    for file in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                wrong = POSIX_ONLY & {getattr(node, "module", None) or name.name for name in node.names}
            else:
                text = isinstance(node, ast.Call) and getattr(node.func, "attr", "") in ("read_text", "write_text")
                wrong = text and "encoding" not in [keyword.arg for keyword in node.keywords]
            faults += [f"{file}:{node.lineno}"] if wrong else []
    assert not faults


@pytest.mark.parametrize("extra", extras._EXTRAS)
def test_a_missing_extra_gives_the_libraries_that_the_project_declares(extra, monkeypatch):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
    lines = [f"{library}; extra == '{name}'" for name in declared for library in declared[name]]
    monkeypatch.setattr("importlib.metadata.distributions", lambda name: [SimpleNamespace(requires=["numpy", *lines])])
    modules = extras._EXTRAS[extra][1]
    assert len(modules) == len(declared[extra])
    monkeypatch.setitem(sys.modules, modules[-1], None)
    with pytest.raises(OverlensError, match=rf'(?s){modules[-1]}.*pip install "\.\[{extra}\]"') as refusal:
        extras.require_extra(extra)
    assert str(refusal.value).endswith("pip install " + " ".join(f'"{library}"' for library in declared[extra]))
