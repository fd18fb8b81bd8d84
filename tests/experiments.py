"""Cheap steps, and a small real experiment."""

import sys
from functools import partial

import cv2
import numpy as np
import pytest

from overlens.pipeline.cache import Cache
from overlens.pipeline.graph import Graph
from overlens.pipeline.steps import Step
from overlens.pipeline.workers import local_crew

TOYS = {
    "__init__": "",
    "tools": "def clean(text): return text.strip()",
    "reading": """
def read(folder, file):
    from toys import tools
    (folder / 't').write_text(tools.clean(file.read_text()))
""",
    "writing": """
import errno, os, time
def repeat(folder, text, times, trap=''):
    (folder / 't').write_text('half')
    with open(folder.parents[2] / 'calls', 'a') as calls: calls.write('x')
    if os.path.exists(trap): os._exit(9)
    if os.path.exists(trap + '-once'): os.remove(trap + '-once'), os._exit(9)
    if os.path.exists(trap + '-full'): raise OSError(errno.ENOSPC, 'No space left on device')
    time.sleep(0.05)
    (folder / 't').write_text((text.folder / 't').read_text() * times)
    with open(folder.parents[2] / 'calls', 'a') as calls: calls.write('.')
""",
}
EXPERIMENT = """
task = "objects"
real = { path = "real", images = 4 }
backgrounds = "ground"
test = "check"
[train]
steps = 2
config = { network.pretrained = false, training = { crop = 64, batch = 2 } }
"""


@pytest.fixture(name="toys")
def toys_fixture(tmp_path, monkeypatch):
    """Return a function that plans two repeats of the text in `tmp_path/text`, by steps in a package there."""
    (tmp_path / "toys").mkdir()
    for name, source in TOYS.items():
        (tmp_path / "toys" / f"{name}.py").write_text(source)
    (tmp_path / "text").write_text("ab")
    monkeypatch.syspath_prepend(tmp_path)
    for name in [name for name in sys.modules if name.startswith("toys")]:
        monkeypatch.delitem(sys.modules, name)

    def plan(times=2, title="", **more):
        text = Step("read", "toys.reading:read", {"file": tmp_path / "text"})
        twice = Step("twice", "toys.writing:repeat", {"text": text, "times": times, **more})
        thrice = Step("thrice", "toys.writing:repeat", {"text": text, "times": 3})
        return Graph([twice, thrice], Cache(tmp_path / "c"), title)

    return plan


def ran(graph, workers=1):
    graph.run(partial(local_crew, workers=workers))
    return sorted(step.name for step in graph.ran)


def texts(graph):
    return [(graph.done[step].folder / "t").read_text() for step in graph.steps]


def field(seed, side=128):
    """Plain ground of one colour, with a road in the same place each time."""
    texture = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(side, side)), (0, 0), 2) * 12
    pixels = texture[..., None] + (70, 120, 90)
    pixels[60:64] = 200
    return pixels.astype(np.uint8)


@pytest.fixture(name="yard")
def yard_fixture(tmp_path):
    """An experiment on fields that each have two white squares, and its backgrounds."""
    for number, name in enumerate(["real"] * 6 + ["check"] * 2 + ["ground"] * 2):
        (folder := tmp_path / name).mkdir(exist_ok=True)
        pixels = field(number)
        if name != "ground":
            pixels[16:32, 16:32] = pixels[96:112, 80:96] = 255
            (folder / f"{number}.txt").write_text("0 0.1875 0.1875 0.125 0.125\n0 0.6875 0.8125 0.125 0.125\n")
        cv2.imwrite(str(folder / f"{number}.png"), pixels)
    (tmp_path / "e.toml").write_text(EXPERIMENT)
    return tmp_path
