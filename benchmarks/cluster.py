"""Two one-core Dask workers against the local engine on two cores, and what a block costs each part of a cluster."""

import os
import tempfile
import time
from pathlib import Path

import psutil
from measure import arguments, dask_processes
from scale import repeated

import overlens
from overlens.synthesis.sample import write_town

_WORKERS = 100
_OPTIONS = {"buildings": ("out.gpkg", {}), "landcover": ("out.tif", {"gsd": 0.04})}


def run(task: str, scene: Path, **options: object) -> tuple[float, int, float]:
    """Return the seconds, the number of blocks, and the valid megapixels."""
    stages = []
    name, own = _OPTIONS[task]
    started = time.perf_counter()
    summary = getattr(overlens, task)(
        scene, scene.with_name(name), overwrite=True, progress=lambda s, *_: stages.append(s), **own, **options
    )
    return time.perf_counter() - started, stages.count(stages[0]) - 1, summary["megapixels"]


def cpu_seconds(*pids: int) -> float:
    return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--copies", type=int, default=3, help="of Namie, side by side")
    parser.add_argument("--scene", type=Path, help="in place of Namie")
    parser.add_argument("--tasks", nargs="+", choices=list(_OPTIONS), default=list(_OPTIONS))
    given = parser.parse_args()
    os.sched_setaffinity(
        0, sorted(os.sched_getaffinity(0))[:2]
    )  # the scheduler and the client get no cores of their own
    with tempfile.TemporaryDirectory() as name, dask_processes(Path(name)) as cluster:
        scene, small = Path(name, "scene.vrt"), Path(name, "town.tif")
        repeated(given.scene or given.data / "scenes" / "namie.tif", given.copies, 1, scene)
        write_town(small, small.with_suffix(".gpkg"), side=240, seed=0)
        parts = {
            "workers": [worker.pid for worker in cluster.workers],
            "scheduler": [cluster.scheduler.pid],
            "client": [os.getpid()],
        }
        for task in given.tasks:
            run(task, small, cluster=cluster.address, tile=128)  # so that every process has loaded its libraries
            local, blocks, megapixels = run(task, scene, workers=2)
            before = {part: cpu_seconds(*pids) for part, pids in parts.items()}
            seconds, *_ = run(task, scene, workers=2, cluster=cluster.address)
            costs = {part: (cpu_seconds(*pids) - before[part]) / blocks for part, pids in parts.items()}
            print(
                f"{task}, {blocks} blocks: {local:.1f} s here, {seconds:.1f} s on Dask: {local / seconds:.0%} as fast"
            )
            print("  CPU a block:", ", ".join(f"{part} {1000 * cost:.1f} ms" for part, cost in costs.items()))
            # The client and the scheduler each count as one core, which their Python code is held to.
            limit = max(("client", "scheduler"), key=costs.__getitem__)
            pace = max(costs["workers"] / _WORKERS, costs[limit])
            print(
                f"  By those costs, {_WORKERS} workers take {pace * blocks / megapixels * 10_000:,.0f} s for 10,000 MP "
                f"at the model's pixel size, and the {limit} keeps up with {costs['workers'] / costs[limit]:.0f}."
            )


if __name__ == "__main__":
    main()
