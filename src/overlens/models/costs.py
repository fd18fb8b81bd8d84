"""What a model costs to store and to run."""

import math
import timeit
from typing import Any

import numpy as np
import onnx

from overlens.models.card import ClassifierCard, TiledCard
from overlens.models.runtime import find_model, load

FRAME = (768, 1152)


def costs(name: str, task: str) -> dict[str, Any]:
    """`latency_s` is the bare network's on one core: for a `FRAME`, or for one cut-out."""
    path, (session, card) = find_model(name, task), load(name, task)
    weights = onnx.load_model_from_string(path.read_bytes()).graph.initializer
    shape, runs = FRAME, 1
    if isinstance(card, ClassifierCard):
        shape = (card.framing.side,) * 2
    elif isinstance(card, TiledCard) and card.window:
        shape = (card.window,) * 2
        runs = math.prod(math.ceil((side - 2 * card.halo) / (card.window - 2 * card.halo)) for side in FRAME)
    image = session.get_inputs()[0]
    noise = np.random.default_rng(0).standard_normal((1, len(card.bands), *shape))
    feed = {image.name: noise.astype(np.float16 if "float16" in image.type else np.float32)}
    return {
        "parameters": sum(math.prod(tensor.dims) for tensor in weights if not tensor.name.endswith(("_mean", "_var"))),
        "megabytes": path.stat().st_size / 1e6,
        "latency_s": runs * min(timeit.repeat(lambda: session.run(None, feed), number=1, repeat=4)),
    }
