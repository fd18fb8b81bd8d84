"""Keep a run's state on disk, so that the same command can go on after a kill, a crash or a full disk."""

import json
import logging
import os
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import safetensors
import safetensors.torch
import torch
from torch import Tensor

log = logging.getLogger(__name__)

FORMAT = "1"
_LEAST_SECONDS = 3  # between saves
_MOST_SHARE = 0.015  # of the time, which makes a large network save less often
_DAMAGED = "The checkpoint of the last run is damaged, so this one starts afresh."

State: TypeAlias = dict[str, Any]  # any nesting of dicts and lists, of tensors and of what JSON holds


class Stateful(Protocol):
    def state_dict(self) -> State: ...

    def load_state_dict(self, state: State, /) -> Any: ...


class Savepoint:
    """One safetensors file, with all but the tensors as JSON in its header. Reading it can run no code.

    `request` is a digest of what is known before the data is prepared, and `inputs` one of the rest.
    """

    def __init__(self, path: Path, request: str, scratch: Path) -> None:
        """`scratch` is a folder on the same disk."""
        self._path, self._draft, self._due = path, scratch / path.name, 0.0
        self._identity = {"format": FORMAT, "request": request}
        self._header = self._read_header()

    def plan(self) -> State | None:
        """Return the choices that an earlier run of this request made by the clock."""
        if not self._identity.items() <= self._header.items():
            return None
        return dict(json.loads(self._header["plan"]))

    def load(self, inputs: str) -> State | None:
        """Return the state of an earlier run with this request and these inputs."""
        self._identity["inputs"], self._due = inputs, time.monotonic() + _LEAST_SECONDS
        if self._identity.items() <= self._header.items():
            tensors = safetensors.torch.load(self._path.read_bytes())  # Windows cannot replace a mapped file
            if self._header["tensors"] == _checksum(tensors):
                return dict(_restored(json.loads(self._header["state"]), tensors))
            log.warning(_DAMAGED)
        elif self._header:
            log.info("The data, a model, an option or overlens has changed since the last run, so this starts afresh.")
        return None

    def save_if_due(self, plan: State, state: Callable[[], State]) -> None:
        if (started := time.monotonic()) < self._due:
            return
        tensors: dict[str, Tensor] = {}
        header = self._identity | {"plan": json.dumps(plan), "state": json.dumps(_flattened(state(), tensors))}
        header["tensors"] = _checksum(tensors)
        with self._draft.open("wb") as file:
            file.write(safetensors.torch.save(tensors, header))
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave the new name on unwritten bytes
        self._draft.replace(self._path)
        now = time.monotonic()
        self._due = now + max(_LEAST_SECONDS, (now - started) / _MOST_SHARE)

    def _read_header(self) -> dict[str, str]:
        if self._path.exists():
            try:
                with safetensors.safe_open(self._path, "pt") as file:
                    return file.metadata() or {}
            except safetensors.SafetensorError:
                log.warning(_DAMAGED)
        return {}


def _checksum(tensors: dict[str, Tensor]) -> str:
    """safetensors has none, and would load spoilt weights without a word."""
    return str(sum(zlib.crc32(tensor.flatten().view(torch.uint8).numpy().data) for tensor in tensors.values()))


def _flattened(value: Any, tensors: dict[str, Tensor]) -> Any:
    """Return a tree for JSON, and move its tensors to `tensors`. A dict becomes pairs, as its keys may be numbers."""
    if isinstance(value, Tensor):
        name = str(len(tensors))
        tensors[name] = value.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        return {"tensor": name, "strides": value.stride()}
    if isinstance(value, dict):
        return {"pairs": [(key, _flattened(item, tensors)) for key, item in value.items()]}
    return [_flattened(item, tensors) for item in value] if isinstance(value, list | tuple) else value


def _restored(node: Any, tensors: dict[str, Tensor]) -> Any:
    match node:
        case {"tensor": name, "strides": strides}:
            # The fused optimiser takes its moments to lie in memory as their weights do, and does not check.
            return torch.empty_strided(tensors[name].shape, strides, dtype=tensors[name].dtype).copy_(tensors[name])
        case {"pairs": pairs}:
            return {key: _restored(item, tensors) for key, item in pairs}
    return [_restored(item, tensors) for item in node] if isinstance(node, list) else node
