"""A real Dask scheduler and its workers, as processes on loopback."""

import json
import subprocess
import sys
import time


class Processes:
    """The workers run in a folder of their own, as they would on another machine."""

    def __init__(self, folder, workers=2):
        self.folder, self.workers, file = folder, [], folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", file)
        while not (file.exists() and file.read_text().endswith("}")):
            assert self.scheduler.poll() is None, self.logs()
            time.sleep(0.05)
        self.address = json.loads(file.read_text())["address"]
        for _ in range(workers):
            self.add_worker()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()

    def add_worker(self):
        self.workers.append(self._start("worker", self.address, "--nthreads", "1", "--no-nanny"))

    def kill_worker(self):
        worker = self.workers.pop(0)
        worker.kill()
        worker.wait()

    def wait(self):
        """Return once every worker has joined."""
        from distributed import Client

        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(len(self.workers), timeout=120)
        return self

    def logs(self):
        return (self.folder / "log").read_text()

    def _start(self, *arguments):
        loopback = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        with (self.folder / "log").open("a") as log:
            command = [sys.executable, "-m", "dask", *map(str, arguments), *loopback]
            return subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
