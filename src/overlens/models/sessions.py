"""Run an ONNX graph with ONNX Runtime, on the processor or a GPU."""

import threading
from typing import Any

import onnxruntime

from overlens.errors import ModelError, OverlensError, require_device

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


class Session:
    """A graph that is opened on first use, and can then be run from any number of threads.

    It pickles as its bytes and settings, so that another machine finds its own device.
    """

    def __init__(self, stored: bytes, name: str, threads: int = 1, device: str = "cpu") -> None:
        require_device(device)
        self.stored, self._name, self._threads, self._asked = stored, name, threads, device
        self._lock = threading.Lock()
        self._opened: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Session, (self.stored, self._name, self._threads, self._asked)

    def use_threads(self, threads: int) -> None:
        with self._lock:
            if threads != self._threads:
                self._threads, self._opened = threads, None

    @property
    def device(self) -> str:
        return "cuda" if _CUDA in self._open().get_providers() else "cpu"

    def run(self, outputs: list[str] | None, feed: dict[str, Any]) -> Any:
        return self._open().run(outputs, feed)

    def _open(self) -> Any:
        with self._lock:
            if self._opened is None:
                gpu = self._asked != "cpu" and _CUDA in onnxruntime.get_available_providers()
                if self._asked == "cuda" and not gpu:
                    raise OverlensError("--device is cuda, but ONNX Runtime has no GPU support. Use cpu.")
                self._opened = open_stored(self.stored, self._name, self._threads, [_CUDA, _CPU] if gpu else [_CPU])
            return self._opened


def open_stored(stored: bytes, name: str, threads: int = 1, providers: list[str] | None = None) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False  # it reserves a new buffer for every shape of block
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # outlining needs the cores next
    options.log_severity_level = 4
    # A model can name other files as its weights. They are sought in this "folder", where there can be none.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", __file__)
    try:
        return onnxruntime.InferenceSession(stored, options, providers or [_CPU])
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        if "external data" in str(error).lower():
            raise weights_elsewhere(name) from error
        raise ModelError(f"{name} is not a readable ONNX model: {error} Get a new copy.") from error


def weights_elsewhere(name: str) -> ModelError:
    return ModelError(f"{name} takes its weights from other files, which are never read. Export it as one file.")
