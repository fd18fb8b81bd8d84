"""What the models of all tasks share."""

import hashlib
from functools import cached_property
from typing import Generic, TypeVar, cast

from overlens.errors import ModelError
from overlens.imagery.bands import HEIGHT
from overlens.imagery.mosaic import Mosaic
from overlens.models.card import Card, parse_card
from overlens.models.graphs import Graph
from overlens.models.lookup import find_model
from overlens.models.sessions import Session

AnyCard = TypeVar("AnyCard", bound=Card)


def read_card(name: str, task: str) -> Card:
    """`task` only says which model `starter` means."""
    return parse_card(Graph.read(find_model(name, task)).metadata, name)


class Runnable(Generic[AnyCard]):
    """A model for one task, ready to be called from any number of threads. It pickles as its bytes and settings.

    `device` is `cpu`, `cuda`, or `auto` for a GPU if there is one. It is looked for where the model first runs.
    """

    def __init__(self, name: str, task: str, threads: int = 1, *, device: str = "cpu") -> None:
        self.name = name
        self.path = find_model(name, task)
        graph = Graph.read(self.path)
        card = parse_card(graph.metadata, name)
        if card.task != task:
            raise ModelError(
                f"{name} is a model for {card.task}, and one for {task} is needed here. Give another model."
            )
        if isinstance(graph.shape[1], int) and graph.shape[1] != len(card.bands):
            raise ModelError(f"{name} takes {graph.shape}, but its card names {len(card.bands)} bands. Get a new copy.")
        self.card = cast(AnyCard, card)
        self._session = Session(graph, threads, device)

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the file."""
        return hashlib.sha256(self._session.graph.stored).hexdigest()

    @property
    def device(self) -> str:
        """`cpu` or `cuda`. It is an error if a GPU was asked for, and none works."""
        return self._session.device

    def use_threads(self, threads: int) -> None:
        """Set how many cores work inside each call."""
        self._session.use_threads(threads)

    def free_memory(self) -> None:
        """Give back what the runtime holds, some 150 MB for each worker. A later call takes it again."""
        self._session.close()

    def require_height_of(self, mosaic: Mosaic) -> None:
        """Refuse a scene that has a DSM if the model takes none, and the other way round."""
        if HEIGHT in self.card.bands and not mosaic.dsm:
            raise ModelError(f"{self.name} was trained with height. Give the DSM of {mosaic.name} with --dsm.")
        if HEIGHT not in self.card.bands and mosaic.dsm:
            raise ModelError(f"{self.name} was trained without height. Leave out --dsm, or train a model with it.")
