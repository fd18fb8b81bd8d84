"""Two one-core Dask workers against the local engine on two cores, and what a block costs each part of a cluster."""

import os
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil
from measure import arguments, dask_processes
from scale import repeated

import overlens
from overlens.synthesis.sample import write_town

_WORKERS, _IDLE_S = 100, 3
_OPTIONS = {"buildings": ("out.gpkg", {}), "landcover": ("out.tif", {"gsd": 0.04})}


class Run(NamedTuple):
    seconds: float
    blocks: int
    megapixels: float  # valid ones, at the model's pixel size
    writing: float  # the seconds after the last block, which no cluster shortens
    writing_cpu: float


def run(task: str, scene: Path, **options: object) -> Run:
    def progress(stage: str, *_: float) -> None:
        moments.setdefault(stage, []).append((time.perf_counter(), time.process_time()))

    moments: dict[str, list[tuple[float, float]]] = {}
    name, own = _OPTIONS[task]
    started = time.perf_counter()
    summary = getattr(overlens, task)(scene, scene.with_name(name), overwrite=True, progress=progress, **own, **options)
    ended, (_, *blocks) = time.perf_counter(), next(iter(moments.values()))
    last, last_cpu = blocks[-1]
    return Run(ended - started, len(blocks), summary["megapixels"], ended - last, time.process_time() - last_cpu)


def cpu_seconds(*pids: int) -> float:
    return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)


def report(task: str, local: Run, dask: Run, spent: dict[str, float]) -> None:
    print(
        f"{task}: {local.seconds:.1f} s here, {dask.seconds:.1f} s on Dask, {local.seconds / dask.seconds:.0%} as fast"
    )
    costs = ", ".join(f"{part} {1000 * seconds / dask.blocks:.1f} ms" for part, seconds in spent.items())
    print(f"  CPU for each of {dask.blocks} blocks: {costs}")
    # The client and the scheduler each count as one core, which their Python code is held to.
    limit, times = max(("client", "scheduler"), key=spent.__getitem__), 10_000 / dask.megapixels
    print(
        f"  By those costs the {limit} keeps up with {spent['workers'] / spent[limit]:.0f} workers. For 10,000 MP at "
        f"the model's pixel size, {_WORKERS} take {times * max(spent['workers'] / _WORKERS, spent[limit]):,.0f} s, "
        f"and writing the output {times * dask.writing:,.0f} s more."
    )


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--copies", type=int, default=2, help="of Namie, side by side")
    parser.add_argument("--scene", type=Path, help="in place of Namie")
    parser.add_argument("--tasks", nargs="+", choices=list(_OPTIONS), default=list(_OPTIONS))
    given = parser.parse_args()
    # The scheduler and the client get no cores of their own.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with tempfile.TemporaryDirectory() as name, dask_processes(Path(name)) as cluster:
        scene, small = Path(name, "scene.vrt"), Path(name, "town.tif")
        repeated(given.scene or given.data / "scenes" / "namie.tif", given.copies, 1, scene)
        write_town(small, small.with_suffix(".gpkg"), side=240, seed=0)
        parts = {
            "workers": [worker.pid for worker in cluster.workers],
            "scheduler": [cluster.scheduler.pid],
            "client": [os.getpid()],
        }
        before = cpu_seconds(cluster.scheduler.pid)
        time.sleep(_IDLE_S)
        idling = (cpu_seconds(cluster.scheduler.pid) - before) / _IDLE_S
        for task in given.tasks:
            run(task, small, cluster=cluster.address, tile=128)  # so that every process has loaded its libraries
            local = run(task, scene, workers=2)
            starts = {part: cpu_seconds(*pids) for part, pids in parts.items()}
            dask = run(task, scene, workers=2, cluster=cluster.address)
            spent = {part: cpu_seconds(*pids) - starts[part] for part, pids in parts.items()}
            spent["scheduler"] -= idling * dask.seconds
            spent["client"] -= dask.writing_cpu
            report(task, local, dask, spent)


if __name__ == "__main__":
    main()
