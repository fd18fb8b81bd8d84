"""What a model costs to store and to run."""

import math
import timeit
from typing import Any

import numpy as np

from overlens.models.card import ClassifierCard, TiledCard, parse_card
from overlens.models.graphs import Graph, read_graph
from overlens.models.lookup import find_model
from overlens.models.sessions import Session

FRAME = (768, 1152)


def costs(name: str, task: str) -> dict[str, Any]:
    """`latency_s` is the bare network's on one core: for a `FRAME`, or for one cut-out."""
    path = find_model(name, task)
    graph, weights = Graph.read(path), read_graph(path).graph.initializer
    session, card = Session(graph), parse_card(graph.metadata, name)
    shape, runs = FRAME, 1
    if isinstance(card, ClassifierCard):
        shape = (card.framing.side,) * 2
    elif isinstance(card, TiledCard) and card.window:
        shape = (card.window,) * 2
        runs = math.prod(math.ceil((side - 2 * card.halo) / (card.window - 2 * card.halo)) for side in FRAME)
    noise = np.random.default_rng(0).standard_normal((1, len(card.bands), *shape), dtype=np.float32)
    return {
        "parameters": sum(math.prod(tensor.dims) for tensor in weights if not tensor.name.endswith(("_mean", "_var"))),
        "megabytes": path.stat().st_size / 1e6,
        "latency_s": runs * min(timeit.repeat(lambda: session.run(noise), number=1, repeat=4)),
    }
