"""Run a graph with ONNX Runtime, on the processor or a GPU."""

import threading
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from overlens.arrays import Floats
from overlens.errors import ModelError, require_device
from overlens.models.gpus import OnGpu, choose_device
from overlens.models.graphs import Graph, one_line, open_session, session_options

Run: TypeAlias = Callable[[list[str], dict[str, Any]], list[Any]]


class Session:
    """A graph that is opened on first use, and can then be run from any number of threads.

    It pickles as its bytes and settings, so that another machine finds its own device.
    """

    def __init__(self, graph: Graph, threads: int = 1, device: str = "cpu") -> None:
        require_device(device)
        self.graph, self._threads, self._asked = graph, max(1, threads), device
        self._lock = threading.Lock()
        self._opened: Run | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Session, (self.graph, self._threads, self._asked)

    @property
    def device(self) -> str:
        return choose_device(self._asked)

    def use_threads(self, threads: int) -> None:
        with self._lock:
            if max(1, threads) != self._threads:
                self._threads, self._opened = max(1, threads), None

    def close(self) -> None:
        with self._lock:
            self._opened = None

    def run(self, images: Floats, outputs: list[str] | None = None) -> list[Floats]:
        """Return the first output, or those that are named, in float32."""
        graph, run = self.graph, self._open()
        feed = {graph.input: images.astype(np.float16 if graph.half else np.float32, copy=False)}
        try:
            return [np.asarray(each, dtype=np.float32) for each in run(outputs or graph.outputs[:1], feed)]
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            short = any(words in str(error).lower() for words in ("alloc", "out of memory"))
            remedy = "Try a smaller --tile, or fewer --workers" if short else "Export it again"
            raise ModelError(
                f"{graph.name} does not run on images of {list(images.shape)}: {one_line(error)}. "
                f"{remedy}{', or use --device cpu' if self.device == 'cuda' else ''}."
            ) from error

    def _open(self) -> Run:
        with self._lock:
            if self._opened is None and self.device == "cuda":
                self._opened = OnGpu(self.graph).run
            elif self._opened is None:
                self._opened = open_session(self.graph.stored, self.graph.name, session_options(self._threads)).run
            return self._opened
