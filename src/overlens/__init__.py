"""Turn satellite, aerial and drone imagery into map layers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from overlens.errors import OverlensError

if TYPE_CHECKING:
    from overlens.api.audit import audit
    from overlens.api.buildings import buildings
    from overlens.api.classify import classify
    from overlens.api.convert import convert
    from overlens.api.damage import damage
    from overlens.api.demo import demo
    from overlens.api.estimate import estimate
    from overlens.api.evaluate import evaluate
    from overlens.api.export import export
    from overlens.api.inspect import inspect
    from overlens.api.landcover import landcover
    from overlens.api.landing import landing
    from overlens.api.objects import objects
    from overlens.api.quantise import quantise
    from overlens.api.refit import refit
    from overlens.api.result import Result
    from overlens.api.run import run
    from overlens.api.score import score
    from overlens.api.synth import synth
    from overlens.api.train import train
    from overlens.api.view import view
    from overlens.api.wrap import wrap

__all__ = [
    "OverlensError",
    "Result",
    "audit",
    "buildings",
    "classify",
    "convert",
    "damage",
    "demo",
    "estimate",
    "evaluate",
    "export",
    "inspect",
    "landcover",
    "landing",
    "objects",
    "quantise",
    "refit",
    "run",
    "score",
    "synth",
    "train",
    "view",
    "wrap",
]


if not TYPE_CHECKING:  # a type checker that saw this would accept any misspelt name

    def __getattr__(name: str) -> Any:
        # Each function loads its libraries on first use, which keeps start-up short.
        if name in __all__:
            return getattr(import_module(f"overlens.api.{name.lower()}"), name)
        raise AttributeError(f"module 'overlens' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
