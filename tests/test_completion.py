import shlex

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from overlens.cli.commands import app
from overlens.cli.completion import CHOICES

SHELLS = ["bash", "zsh", "fish", "powershell"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "best.onnx").touch()
    (tmp_path / "objects.gpkg").touch()
    monkeypatch.chdir(tmp_path)


def completed(line, shell="bash"):
    """Ask as the shell's script does."""
    words = f"overlens {line}".split(" ")
    environment = {
        "_OVERLENS_COMPLETE": f"complete_{shell}",
        "COMP_WORDS": shlex.join(words),
        "COMP_CWORD": str(len(words) - 1),
        "_TYPER_COMPLETE_ARGS": " ".join(words),
        "_TYPER_COMPLETE_WORD_TO_COMPLETE": words[-1],
        "_TYPER_COMPLETE_FISH_ACTION": "get-args",
    }
    return CliRunner().invoke(app, env=environment, prog_name="overlens").stdout


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("land", "landcover landing"),
        ("buildings --over", "--overwrite"),
        ("train b", "buildings blender"),
        ("inspect data --task b", "buildings"),
        ("score xv", "xview2 xview"),
        ("evaluate o", "objects"),
        ("train objects data --from s", "starter"),
        ("buildings a.tif --model b", ""),  # nothing, so the shell offers best.onnx
        ("buildings ", ""),
        ("buildings a.tif -o ", ""),
    ],
)
def test_what_is_suggested(line, expected):
    assert completed(line).split() == expected.split()


@pytest.mark.parametrize("shell", SHELLS)
def test_each_shell_gets_a_script_and_an_answer(shell):
    assert f"complete_{shell}" in CliRunner().invoke(app, ["--show-completion", shell]).stdout
    answer = completed("train d", shell)
    assert ("damage" in answer, "objects" in answer) == (True, False)


def test_the_suggested_choices_are_those_of_the_help():
    parameters = [parameter for command in get_command(app).commands.values() for parameter in command.params]
    for name, words in CHOICES.items():
        helps = " ".join(parameter.help for parameter in parameters if parameter.name == name)
        assert all(word in helps for word in words), name
