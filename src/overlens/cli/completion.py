"""Shell completion. typer completes commands and options, and the shell completes paths where nothing is suggested."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, get_args

from typer import Exit, Option
from typer._completion_classes import completion_init
from typer._completion_shared import Shells, get_completion_script
from typer.models import ArgumentInfo

from overlens.labels.names import TASKS
from overlens.models.lookup import starter_names

# By the parameter's name. The modules that act on these words are too slow to import at each key press.
CHOICES = {
    "task": TASKS,
    "device": ("auto", "cpu", "cuda"),
    "challenge": ("spacenet", "xview2", "xview", "dota", "coco"),
    "to": ("yolo", "coco", "voc", "xview", "dota", "gis"),
    "outlines": ("regular", "plain"),
    "views": ("before", "after", "both"),
    "method": ("auto", "matte", "paste", "poisson", "gp-gan", "render"),
}
_TAKE_A_STARTER = {("evaluate", "model"), ("quantise", "model")}  # arguments; such an option has the metavar M

completion_init()


def _print_script(shell: Shells | None) -> None:
    if shell:
        print(get_completion_script(prog_name="overlens", complete_var="_OVERLENS_COMPLETE", shell=shell.value))
        raise Exit


def options(
    show_completion: Annotated[
        Shells | None,
        Option(
            metavar="SHELL",
            callback=_print_script,
            help="Print the script that completes this command in bash, zsh, fish or powershell.",
        ),
    ] = None,
) -> None:
    """The options that come before any command."""


def with_suggestions(command: Callable[..., None]) -> Callable[..., None]:
    """Have each of a command's parameters suggest its choices, or the starters."""
    for name, annotation in command.__annotations__.items():
        for info in get_args(annotation)[1:]:
            if name == "task" and isinstance(info, ArgumentInfo):
                info.autocompletion = _suggesting((*TASKS, "blender"))
            elif name in CHOICES:
                info.autocompletion = _suggesting(CHOICES[name])
            elif info.metavar == "M" or (command.__name__, name) in _TAKE_A_STARTER:
                info.autocompletion = _starters
    return command


def _suggesting(words: Sequence[str]) -> Callable[[], Sequence[str]]:
    return lambda: words  # typer keeps those that begin with what is typed


def _starters(incomplete: str) -> list[str]:
    """Give way to the shell's paths when a model or a folder here begins with what is typed."""
    alike = (path for path in Path().iterdir() if incomplete and path.name.startswith(incomplete))
    return [] if any(path.suffix.lower() == ".onnx" or path.is_dir() for path in alike) else starter_names()
