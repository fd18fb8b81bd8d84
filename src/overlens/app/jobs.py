"""Work that takes a while: each job has a thread, tells where it stands, and can be cancelled."""

import logging
import threading
import time
import uuid
from collections.abc import Callable
from typing import Any, TypeAlias

from overlens.errors import OverlensError
from overlens.progress import Progress

Work: TypeAlias = Callable[[Progress], dict[str, Any]]

_log = logging.getLogger("overlens")


class _Cancelled(BaseException):
    """Unwinds a job as Ctrl-C unwinds a command, which removes its drafts."""


class Job:
    def __init__(self, place: str, kind: str, work: Work) -> None:
        self.id, self.place, self.kind = uuid.uuid4().hex, place, kind
        self.state = "running"  # then done, failed or cancelled
        self._stage, self._share, self._stage_started = "Starting", 0.0, time.monotonic()
        self._outcome: dict[str, Any] = {}
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(work,))
        self._thread.start()

    def cancel(self) -> None:
        self._stop.set()

    def wait(self) -> None:
        self._thread.join()

    def describe(self) -> dict[str, Any]:
        spent, share = time.monotonic() - self._stage_started, self._share
        timed = self.state == "running" and share and spent > 3
        return {
            "id": self.id,
            "kind": self.kind,
            "state": self.state,
            "stage": "Stopping" if self._stop.is_set() else self._stage,
            "share": share,
            "seconds_left": round(spent * (1 - share) / share) if timed else None,
            **self._outcome,
        }

    def _progress(self, stage: str, done: float, total: float) -> None:
        if self._stop.is_set():
            raise _Cancelled
        if stage != self._stage:
            self._stage, self._stage_started = stage, time.monotonic()
        self._share = min(1, done / total) if total else 0

    def _run(self, work: Work) -> None:
        try:
            self._outcome, self.state = work(self._progress), "done"
        except _Cancelled:
            self.state = "cancelled"
        except (OverlensError, OSError) as error:
            self._outcome, self.state = {"error": str(error)}, "failed"
        except Exception:
            _log.exception("The %s failed.", self.kind)
            self._outcome, self.state = {"error": "That went wrong. The terminal says how."}, "failed"
