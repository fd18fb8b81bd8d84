"""The rows of the table. Each is a function that measures something and returns its cells."""

import json
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import psutil
from measure import OVERLENS, peer, timed

from overlens.engine.workers import core_count
from overlens.models.lookup import find_model
from overlens.review.sample import next_in_sample
from overlens.review.store import Reviews
from timing import scorers
from timing.calls import Call, call, warm_command
from timing.networks import bare_rate, for_peers, unet
from timing.peers import LIMIT_S, Rival, time_peer
from timing.scenes import CHIP, Scene, Scenes

COLUMNS = ("seconds", "MB", "warm call", "usual peer", "peer with our network", "of bare rate", "outside", "notes")
Cells: TypeAlias = dict[str, str]

_TASKS = ("buildings", "objects", "landcover", "damage", "classify")
# Stated, so that these starters see the very pixels that the peers see.
_GSD = {"objects": 1.3, "landcover": 0.04}
_PEERS = {"buildings": ("GeoDeep", "geoai"), "landcover": ("GeoDeep", "geoai"), "objects": ("GeoDeep", "SAHI")}
_WHOLE_MP = {"chip": 0, "chips": 1000 * CHIP**2 / 1e6, "dense": 1000}
_SHORT_MP = {"chip": 0, "chips": 200 * CHIP**2 / 1e6, "dense": 38}
_WARM_MP, _SAME_MP, _USUAL_MP = 17, 9, 4  # of a long input: for the warm call, and for peers by their network
_STEPS = 30
_EXPERIMENT = """
task = "objects"
real = {{ path = '{0}/iowa/train', images = 20 }}
backgrounds = '{0}/iowa/backgrounds'
test = '{0}/dryland/dev'
synth = {{ count = 10, screen = "none" }}
train = {{ steps = 10 }}
"""


class Rows:
    def __init__(self, data: Path, folder: Path, *, full: bool, size: float) -> None:
        self._data, self._folder, self._full, self._size = data, folder, full, size
        self._scenes = Scenes(data, folder)

    def by_name(self) -> dict[str, Callable[[], Cells]]:
        rows = {}
        for scene in ("chip", "namie", "chips", "dense"):
            rows |= {f"{task}-{scene}": partial(self._mapping, task, scene) for task in _TASKS}
            rows[f"view-{scene}"] = partial(self._view, scene)
        rows |= {f"score-{name}": partial(self._score, name) for name in ("spacenet", "coco", "xview", "dota")}
        rows |= {name: lambda make=make: self._twice(make()) for name, make in self._small_calls().items()}
        rows |= {f"train-{task}": partial(self._train, task) for task in (*_TASKS, "blender")}
        return rows | {"run": self._experiment}

    def _scene(self, name: str, task: str, most_mp: float = 1000) -> Scene:
        if name == "namie":
            return self._scenes.namie()
        wanted = (_WHOLE_MP if self._full or task == "buildings" else _SHORT_MP)[name]
        make = self._scenes.dense if name == "dense" else self._scenes.chips
        return make(min(wanted, most_mp) * self._size)

    def _call(self, task: str, scene: Scene, **options: Any) -> Call:
        output = self._folder / (f"{task}.gpkg" if task != "landcover" else "cover" + ".tif" * scene.post.is_file())
        if task == "damage":
            return call(task, post=scene.post, pre=scene.pre, footprints=scene.footprints, output=output, **options)
        if task == "classify":
            sites = scene.footprints or self._made(self._call("buildings", scene))
            model = self._folder / "classify.onnx"
            if not model.exists():
                self._made(self._training("classify", 1))
            return call(task, scene.post, sites=sites, model=model, output=output)
        return call(task, scene.pre or scene.post, gsd=_GSD.get(task), output=output)

    def _mapping(self, task: str, name: str) -> Cells:
        scene, part = self._scene(name, task), self._scene(name, task, _WARM_MP)
        run = timed(OVERLENS, *self._call(task, scene).words, repeats={"chip": 3}.get(name, 1))
        warming = self._call(task, self._scene("chip", task))
        warm = json.loads(timed(*warm_command(warming, self._call(task, part))).stdout)
        summary, times = json.loads(run.stdout), scene.megapixels / part.megapixels
        cells = _costs(run) | {"warm call": f"{'about ' * (times > 1)}{warm['seconds'] * times:.2f}"}
        files = len(list(scene.post.iterdir())) if scene.post.is_dir() else 0
        size = f"{files:,} chips" if files else f"{scene.megapixels:,.4g} MP"
        counts = (f"{summary[key]:,} {key}" for key in ("buildings", "objects", "sites") if key in summary)
        cells["notes"] = ", ".join([size, *counts])
        if name != "chip":  # whose one block runs on threads of the runtime's own
            bare = summary["megapixels"] / bare_rate(task) if task in _PEERS else warm["network"] * times / core_count()
            cells["of bare rate"] = f"{bare / run.seconds:.0%}"
            cells["outside"] = f"{1 - (warm['network'] + warm['decoding']) / warm['cpu']:.0%}"
        if task in _PEERS:
            cells["usual peer"] = self._fastest(task, name, usual=True).against(run.seconds)
            cells["peer with our network"] = self._fastest(task, name, usual=False).against(run.seconds)
        return cells

    def _fastest(self, task: str, name: str, *, usual: bool) -> Rival:
        scene, part = self._scene(name, task), self._scene(name, task, _USUAL_MP if usual else _SAME_MP)
        # geoai is always the slower of its pair, so by default it only shows that once.
        names = [
            each for each in _PEERS[task] if each != "geoai" or self._full or (task, name) == ("buildings", "chip")
        ]
        if usual and task == "objects":
            names, model = ["SAHI"], "torchvision"
        else:
            model = (unet if usual else for_peers)(task, self._folder)
        path, share = part.pre or part.post, part.megapixels / scene.megapixels
        repeats = 3 if name == "chip" and not usual else 1
        rivals = [
            time_peer(each, task, path, model, self._folder / "theirs", share, 1 if each == "geoai" else repeats)
            for each in names
        ]
        print(*(f"  {rival.name}: {rival.seconds:.1f} s" for rival in rivals), file=sys.stderr)
        return min(rivals, key=lambda rival: rival.seconds)

    def _view(self, name: str) -> Cells:
        from playwright.sync_api import sync_playwright
        from viewing import viewing
        from webmap import first_map

        scene = self._scene(name, "buildings")
        layer = scene.footprints or self._made(self._call("buildings", scene))
        with sync_playwright() as playwright, redirect_stdout(sys.stderr):
            where = shutil.which("chromium")
            page = playwright.chromium.launch(executable_path=where, args=["--enable-unsafe-swiftshader"]).new_page()
            started = time.perf_counter()
            with viewing(self._folder, scene.post, layer) as (server, client):
                if listed := scene.post.is_dir():  # chips that do not adjoin are a place each
                    client.get("/api/places").raise_for_status()
                    page.goto(str(client.base_url))
                else:
                    first_map(page, client, started, server.pid)
                seconds, used = time.perf_counter() - started, psutil.Process(server.pid).memory_info().rss
        shown = "the list of places" if listed else "footprints on screen"
        return {"seconds": f"{seconds:.2f}", "MB": f"{used / 2**20:.0f}", "notes": f"to {shown}"}

    def _score(self, challenge: str) -> Cells:
        files = getattr(scorers, f"{challenge}_files")(self._folder)
        cells = self._twice(call("score", challenge, *files))
        if challenge == "spacenet":
            installs = "geopandas==0.12.2 fiona<1.10 pandas<2 numpy<2 shapely==2.0.7 tqdm", "--no-deps solaris==0.4.0"
            name, command = "solaris", (peer("solaris", *installs) / "python", "-c", scorers.SOLARIS)
        elif challenge == "coco":
            name, command = "pycocotools", (sys.executable, "-c", scorers.PYCOCOTOOLS)
        else:
            return cells
        run = timed(*command, *files, limit=None if self._full else LIMIT_S)
        cells["usual peer"] = Rival(name, run.seconds, run.stdout is None).against(float(cells["seconds"]))
        return cells | ({"notes": f"{cells['notes']}; theirs {float(run.stdout):.6f}"} if run.stdout else {})

    def _small_calls(self) -> dict[str, Callable[[], Call]]:
        out, turbines = self._folder, self._data / "turbines"
        boxes, grounds, detector = turbines / "dryland" / "dev", turbines / "iowa" / "backgrounds", _starter("objects")
        xview2 = self._data / "scoring" / "xview2" / "case-a"
        return {
            "score-xview2": lambda: call("score", "xview2", xview2 / "targets", xview2 / "predictions"),
            "inspect": lambda: call("inspect", self._scenes.namie().post),
            "evaluate": lambda: call("evaluate", _starter("buildings"), self._data / "buildings" / "banepa"),
            "convert": lambda: call("convert", turbines / "iowa" / "train", to="coco", output=out / "converted"),
            "audit": lambda: call("audit", turbines / "iowa" / "train"),
            "wrap": lambda: call("wrap", for_peers("objects", out), layout="yolov5", output=out / "wrapped.onnx"),
            "quantise": lambda: call("quantise", detector, boxes, output=out / "int8.onnx"),
            "synth": lambda: call("synth", boxes, backgrounds=grounds, count=20, output=out / "synthetic"),
            "landing": lambda: call("landing", self._cover(), radius=1, output=out / "spots.gpkg"),
            "refit": lambda: call("refit", self._reviewed(), output=out / "refitted.onnx"),
            "estimate": lambda: call("estimate", self._reviewed()),
            "export": lambda: call("export", self._reviewed(), output=out / "corrected.gpkg"),
            "demo": lambda: call("demo", output=out / "demo"),
        }

    def _twice(self, made: Call) -> Cells:
        run = timed(OVERLENS, *made.words)
        cells = _costs(run) | {"warm call": f"{json.loads(timed(*warm_command(made, made)).stdout)['seconds']:.2f}"}
        return cells | ({"notes": f"score {json.loads(run.stdout)['score']:.6f}"} if made.function == "score" else {})

    def _training(self, task: str, steps: int) -> Call:
        labelled, turbines = self._scenes.dense(9).post.parent, self._data / "turbines" / "iowa"
        data = {"objects": turbines / "train", "blender": turbines / "backgrounds"}.get(task, labelled)
        column = "grade" if task in ("landcover", "damage", "classify") else None
        return call("train", task, data, steps=steps, class_column=column, output=self._folder / f"{task}.onnx")

    def _train(self, task: str) -> Cells:
        steps = max(1, round(_STEPS * self._size * (10 if self._full else 1)))
        run = timed(OVERLENS, *self._training(task, steps).words)
        waited = json.loads(run.stdout).get("data_wait")
        return _costs(run) | {"notes": f"{steps} steps" + ("" if waited is None else f", `data_wait` {waited:.1%}")}

    def _experiment(self) -> Cells:
        file, cache = self._folder / "experiment.toml", self._folder / "cache"
        file.write_text(_EXPERIMENT.format(self._data / "turbines"))
        shutil.rmtree(cache, ignore_errors=True)
        first = timed(OVERLENS, *(made := call("run", file, cache=cache)).words)
        again = self._twice(made)
        return again | _costs(first) | {"notes": f"{again['seconds']} s from the cache, as is the warm call"}

    def _cover(self) -> Path:
        return self._made(self._call("landcover", self._scenes.dense(9)))

    def _reviewed(self) -> Path:
        if not (result := self._folder / "reviewed.gpkg").exists():
            graded = self._call("damage", self._scenes.dense(9), embeddings=True)
            self._made(graded._replace(options=graded.options | {"output": result}))
            grades = ("no-damage", "destroyed")
            reviews = Reviews(result)
            for i, row in enumerate(next_in_sample(reviews, 50)):
                reviews.record("regrade", row, label=grades[i % 2], sample=True)
        return result

    def _made(self, made: Call) -> Path:
        timed(OVERLENS, *made.words)
        return made.options["output"]


def _starter(task: str) -> Path:
    return find_model("starter", task)


def _costs(run: Any) -> Cells:
    return {"seconds": f"{run.seconds:.2f}", "MB": f"{run.peak_mb:.0f}"}
