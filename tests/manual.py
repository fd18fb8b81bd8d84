"""Read the pages of the manual, and follow their examples as a reader would."""

import re
import shlex
import sys
import tomllib
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from unittest import mock

import pytest
import typer
from markdown_it import MarkdownIt
from support import read_layer

from overlens.cli.commands import app

ROOT = Path(__file__).parents[1]
COMMAND = typer.main.get_command(app)
SCHEDULER, SHARED_DRIVE = "tcp://10.0.0.5:8786", "/shared/"  # as the examples name them


@cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse((ROOT / page).read_text(encoding="utf-8"))


def inline(page, *kinds):
    return [child for token in tokens(page) for child in token.children or () if child.type in kinds]


def blocks(page, *languages):
    return [token for token in tokens(page) if token.type == "fence" and token.info in languages]


def file_name(block):
    """A block that starts with a comment such as `# buildings.toml` stands for that file."""
    named = re.match(r"# (\S+\.(?:py|toml))", block.content)
    return named and named[1]


def commands(text):
    """Return the words of each line of a shell block."""
    lines = (re.sub(r"^py -m ", "", line) for line in text.replace("\\\n", " ").splitlines())
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def check(words):
    """Fail unless the program would accept this line. Nothing is run."""
    match words:
        case ["overlens", name, *arguments]:
            COMMAND.commands[name].make_context(name, arguments)
        case ["pip", "install", *_, target] if target.startswith("."):
            project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
            assert set(re.findall(r"\w+", target)) <= set(project["optional-dependencies"])
        case ["make", target]:
            assert f"\n{target}:" in (ROOT / "Makefile").read_text(encoding="utf-8")
        case ["python", script, *arguments]:
            source = (ROOT / script).read_text(encoding="utf-8")
            assert all(f'"{word}"' in source for word in arguments if word.startswith("--"))
        case ["dask", name, *arguments]:
            pytest.importorskip(f"distributed.cli.dask_{name}").main.make_context(name, arguments)
        case [program, *_]:
            assert program in ("pip", "pytest", "playwright", "export"), f"no check is written for {program}"


def save_files(page, folder):
    """Write the page's files, and make the changes in its diffs."""
    for block in filter(file_name, blocks(page, "python", "toml")):
        (folder / file_name(block)).write_text(block.content, encoding="utf-8")
    for diff in (diff for block in blocks(page, "diff") for diff in block.content.split("--- ")[1:]):
        name, _, hunks = diff.partition("\n")
        text = (folder / name).read_text(encoding="utf-8")
        for lines in (hunk.splitlines(keepends=True) for hunk in hunks.split("@@\n")):
            old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
            assert text.count(old) == 1, f"{name} does not have {old!r} just once"
            text = text.replace(old, new)
        (folder / name).write_text(text, encoding="utf-8")


def follow(page, scheduler="tcp://127.0.0.1:0"):
    """Run the page's examples in the current folder, and return the variables that its Python leaves."""
    variables = {}
    for block in blocks(page, "sh", "python"):
        assert "://" not in block.content.replace(SCHEDULER, ""), "an example that is run must not leave this machine"
        text = block.content.replace(SCHEDULER, scheduler).replace(SHARED_DRIVE, "")
        if block.info == "sh":
            for words in commands(text):
                check(words)
                _run(words)
        elif not file_name(block):
            exec(compile(text, f"{page}:{block.map[0] + 1}", "exec"), variables)
    return variables


def _run(words):
    """Installing is left out, and the tests' own cluster stands for the lines that start Dask."""
    match words:
        case ["make", "demo"]:
            _run(["overlens", "demo"])
        case ["pytest", file, *options]:
            assert pytest.main([str(ROOT / file), "-q", "-p", "no:cacheprovider", *options]) == 0
        case ["overlens", *arguments]:
            if "--minutes" in arguments:
                start = arguments.index("--minutes")
                arguments[start : start + 2] = "--steps", "2"
            with (
                mock.patch("overlens.app.serving.serve", _review) if arguments[0] == "view" else nullcontext(),
                _without_downloads() if arguments[0] == "train" else nullcontext(),
            ):
                assert not COMMAND.main(arguments, standalone_mode=False)


def _without_downloads():
    import timm

    create = timm.create_model
    return mock.patch("timm.create_model", lambda name, **options: create(name, **options | {"pretrained": False}))


def _review(paths, options, **_):
    """Open the map on imagery and its result, and then review as the guides ask."""
    from web import serving

    from overlens.review.queue import next_to_review
    from overlens.review.sample import next_in_sample
    from overlens.review.store import Reviews

    with serving(paths, options.output) as site:
        assert len(site.ask("/api/places")["places"]) == 1
        site.layer()
    reviews = Reviews(paths[-1])
    for row in next_to_review(reviews, 10):
        reviews.record("accept", row)
    if reviews.result.task == "damage":
        for row in next_in_sample(reviews, 20):
            reviews.record("accept", row, sample=True)
    elif paths[-1] == "found.gpkg":  # after two steps of training, the detector has missed nearly everything
        for shape in read_layer("labels.gpkg")[0]:
            reviews.record("add", shape=shape, label="object")


if __name__ == "__main__":
    follow(sys.argv[1])
