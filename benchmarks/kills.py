"""Kill every task at random moments, run it again, and compare its output with that of an unbroken run."""

import random
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import arguments, dask_processes

CLASSIFIER = Path(__file__).parents[1] / "tests" / "stored" / "format-1-classify.onnx"
_START_S = {"train": 8}  # about how long a command takes to begin its work, where that is over a second


def run_logged(log: str) -> None:
    """Be `overlens`, noting when each block is begun and when it is safe in the journal."""
    from overlens.engine.journal import Page

    get, put, file = Page.get, Page.put, Path(log).open("ab", buffering=0)  # noqa: SIM115

    def note(event: str, page: Page, job: int) -> None:
        file.write(f"{event} {page.stage}-{job} {time.time()}\n".encode())

    Page.get = lambda page, job: get(page, job) or note("begun", page, job)
    Page.put = lambda page, job, result: put(page, job, result) or note("kept", page, job)
    runpy.run_module("overlens", run_name="__main__")


def start(command: list, output: Path) -> subprocess.Popen:
    (log := output.with_name("log")).write_text("")
    words = [sys.executable, __file__, "--logged", log, *command, "-o", output, "--overwrite"]
    with output.with_name("stderr").open("w") as stderr:
        return subprocess.Popen(list(map(str, words)), stdout=subprocess.DEVNULL, stderr=stderr)


def finished(process: subprocess.Popen, output: Path) -> object:
    """Wait for a run, and return what it wrote."""
    if process.wait():
        sys.exit(output.with_name("stderr").read_text())
    assert not list(output.parent.glob(".*")), "a journal or a draft was left behind"
    return contents(output)


def contents(output: Path) -> object:
    if output.suffix == ".gpkg":  # which holds the time of writing
        import pyogrio  # not in the runs that are killed, which start from this file too

        return repr(pyogrio.raw.read_arrow(output, layer=0)[1].to_pydict())
    return [file.read_bytes() for file in sorted(output.parent.glob(f"{output.stem}.*"))]


def events(output: Path) -> dict[str, dict[str, float]]:
    found: dict[str, dict[str, float]] = {"begun": {}, "kept": {}}
    for event, block, moment in map(str.split, output.with_name("log").read_text().splitlines()):
        found[event][block] = float(moment)
    return found


def kill_often(command: list, output: Path, kills: int, rng: random.Random) -> object:
    """One run is killed several times. If it ends before the kills do, another begins."""
    started = time.monotonic()
    expected = finished(start(command, output), output)
    seconds, starting = time.monotonic() - started, _START_S.get(command[0], 1)
    equal, lost, unfinished = [], [], True
    while len(lost) < kills or unfinished:
        process = start(command, output)
        try:
            process.wait(rng.uniform(0, starting + 3 * seconds / max(kills, 3)) if len(lost) < kills else None)
        except subprocess.TimeoutExpired:
            process.kill()
            now = time.time()
            process.wait()
            begun, safe = events(output).values()
            lost.append(max((now - moment for block, moment in begun.items() if block not in safe), default=0))
            assert contents(output) == expected, "a kill spoiled the old output"
        else:
            equal.append(finished(process, output) == expected)
        unfinished = process.returncode != 0
    redone = "" if command[0] == "train" else f"; at most {max(lost):.2f} s of prediction redone"
    print(f"{command[0]}: {seconds:.1f} s unbroken; {kills} kills; {sum(equal)} of {len(equal)} outputs equal{redone}")
    return expected


def kill_a_worker(command: list, output: Path, expected: object) -> None:
    with dask_processes(output.parent.parent) as cluster:
        process = start([*command, "--cluster", cluster.address], output)
        while process.poll() is None and not events(output)["kept"]:
            time.sleep(0.02)
        cluster.kill_worker()
        print("A Dask worker killed mid-run: output", "equal" if finished(process, output) == expected else "DIFFERS")


def write_middle(scene: Path, side: int, path: Path) -> None:
    import rasterio.windows

    with rasterio.open(scene) as file:
        cols, rows = min(side, file.width), min(side, file.height)
        window = rasterio.windows.Window((file.width - cols) // 2, (file.height - rows) // 2, cols, rows)
        layout = {"width": cols, "height": rows, "count": file.count, "dtype": "uint8", "tiled": True}
        with rasterio.open(path, "w", crs=file.crs, transform=file.window_transform(window), **layout) as part:
            part.write(file.read(window=window))


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--side", type=int, default=8000, help="the pixels across the part of Namie that is used")
    parser.add_argument("--steps", type=int, default=100, help="of training; 0 leaves it out")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    rng = random.Random(given.seed)
    with tempfile.TemporaryDirectory() as name:
        scene, footprints = Path(name, "buildings", "scene.tif"), Path(name, "buildings", "out.gpkg")
        scene.parent.mkdir()
        write_middle(given.data / "scenes" / "namie.tif", given.side, scene)
        commands = [
            (".gpkg", ["buildings", scene]),
            (".gpkg", ["damage", "--post", scene]),
            (".gpkg", ["objects", scene, "--gsd", 0.6, "--min-score", 0.02]),
            (".tif", ["landcover", scene, "--gsd", 0.04]),
            (".gpkg", ["classify", scene, "--sites", footprints, "--model", CLASSIFIER]),
            (".onnx", ["train", "buildings", scene.parent, "--from", "starter", "--steps", given.steps, "--seed", 0]),
        ][: 5 + bool(given.steps)]
        for i, (suffix, command) in enumerate(commands):
            output = Path(name, command[0], f"out{suffix}")
            output.parent.mkdir(exist_ok=True)
            expected = kill_often(command, output, max(1, len(range(i, given.kills, len(commands)))), rng)
            if command[0] == "buildings":
                kill_a_worker(command, output, expected)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--logged"]:
        _, log = sys.argv.pop(1), sys.argv.pop(1)
        run_logged(log)
    else:
        main()
