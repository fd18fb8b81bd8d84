"""Find an NVIDIA GPU that works, and run a graph on it."""

import io
import threading
from contextlib import redirect_stdout
from functools import cache
from typing import Any

import numpy as np
import onnxruntime

from overlens.errors import OverlensError
from overlens.models.graphs import CPU, Graph, folded, one_line, open_session, session_options

CUDA = "CUDAExecutionProvider"
# By default cuDNN searches among all its algorithms for each new shape, and a scene's blocks have many shapes.
_PROVIDER = (CUDA, {"cudnn_conv_algo_search": "HEURISTIC"})
_PROBE = """
<ir_version: 8, opset_import: ["" : 17]>
probe (float[1, 1, 2, 2] image) => (float[1, 1, 2, 2] doubled) <float[1, 1, 1, 1] two = {2}> {
    doubled = Conv(image, two)
}
"""
_probing = threading.Lock()


def choose_device(asked: str) -> str:
    """Turn `auto`, `cpu` or `cuda` into one of the last two."""
    if asked == "cpu":
        return "cpu"
    with _probing:
        fault = gpu_fault()
    if fault and asked == "cuda":
        raise OverlensError(f"--device is cuda, but {fault}, or use --device cpu.")
    return "cpu" if fault else "cuda"


@cache
def gpu_fault() -> str | None:
    """Say why no GPU can be used, and what to do.

    ONNX Runtime lists CUDA whenever it was built for it. Without a driver or a library it goes on with the processor,
    or fails at the first convolution, so one is tried.
    """
    if CUDA not in onnxruntime.get_available_providers():
        return (
            "this ONNX Runtime has no GPU support. "
            'Run `pip uninstall onnxruntime onnxruntime-gpu`, then `pip install "onnxruntime-gpu[cuda,cudnn]"`'
        )
    from onnx.parser import parse_model

    onnxruntime.set_default_logger_severity(4)
    options = session_options()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    printed = io.StringIO()
    try:
        with redirect_stdout(printed):  # stdout is for results
            onnxruntime.preload_dlls()  # finds the CUDA and cuDNN that pip installed
            session = open_session(parse_model(_PROBE).SerializeToString(), "", options, (_PROVIDER,))
        if CUDA in session.get_providers():
            session.run(None, {"image": np.ones((1, 1, 2, 2), dtype=np.float32)})
            return None
        cause = "its libraries did not load"
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        cause = one_line(error.__cause__ or error)
    cause = next((line for line in printed.getvalue().splitlines() if line.startswith("Failed to load")), cause)
    return (
        f"CUDA does not start ({cause}). "
        'Check that `nvidia-smi` shows a GPU, and run `pip install "onnxruntime-gpu[cuda,cudnn]"`'
    )


class OnGpu:
    """A graph in half precision, which goes back to float32 for good if a value overflows.

    It takes one call at a time, so the GPU's memory does not grow with the number of workers.
    """

    def __init__(self, graph: Graph) -> None:
        from overlens.models.half import CHECKSUM, to_half  # imports onnx

        self._graph, self._lock = graph, threading.Lock()
        half = None if graph.half else to_half(folded(graph))
        self._checks = [CHECKSUM] if half else []
        self._session = self._open(half or graph.stored)

    def run(self, outputs: list[str], feed: dict[str, Any]) -> list[Any]:
        with self._lock:
            values = self._session.run([*outputs, *self._checks], feed)
            if not np.isfinite(values[len(outputs) :]).all():
                self._session, self._checks = self._open(self._graph.stored), []
                values = self._session.run(outputs, feed)
            return list(values[: len(outputs)])

    def _open(self, stored: bytes) -> Any:
        return open_session(stored, self._graph.name, session_options(), (_PROVIDER, CPU))
