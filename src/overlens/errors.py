"""Errors that users can act on. Each message gives the file, the cause and the remedy."""

from collections.abc import Callable, Iterable
from difflib import get_close_matches


class OverlensError(Exception):
    """Bad input. The command prints the message and exits with status 2."""


class ImageryError(OverlensError):
    """A raster cannot be read, or does not suit the model."""


class LabelError(OverlensError):
    """A vector file or a data set cannot be used."""


class ModelError(OverlensError):
    """A model file or a training config cannot be used."""


class OutputError(OverlensError):
    """A result cannot be written where it was asked for."""


def did_you_mean(typed: str, known: Iterable[str], *, quote: Callable[[str], str] = repr) -> str:
    """Return a question, and a space, if a known name is near the one that was typed.

    >>> did_you_mean("Watter", ["grass", "water"]), did_you_mean("llama", ["grass", "water"])
    ("Did you mean 'water'? ", '')
    """
    names = {name.casefold(): name for name in known}
    nearest = get_close_matches(typed.casefold(), names, n=1)
    return f"Did you mean {quote(names[nearest[0]])}? " if nearest else ""


def require_paths(**options: object) -> None:
    """Refuse an array, an open data set or a frame, alone or in a list, where only files will do."""
    for name, given in options.items():
        for each in given if isinstance(given, list | tuple) else [given]:
            if getattr(each, "ndim", 0) > 1 or hasattr(each, "crs"):
                raise OverlensError(f"{name} is of type {type(each).__name__}. Save it to a file, and give the path.")


def require_score(min_score: float | None) -> None:
    if min_score is not None and not 0 <= min_score <= 1:
        raise OverlensError(f"--min-score is {min_score}. Give a number from 0 to 1.")


def require_positive(**options: float | None) -> None:
    """Refuse any of these options that is given but is not a finite number above zero."""
    for name, value in options.items():
        if value is not None and not 0 < value < float("inf"):
            raise OverlensError(f"--{name} is {value}. Give a number above zero.")


def require_seed(seed: int) -> None:
    if not 0 <= seed < 2**63:
        raise OverlensError(f"--seed is {seed}. Give a whole number from 0 up.")


def require_device(device: str) -> None:
    if device not in ("auto", "cpu", "cuda"):
        raise OverlensError(f"--device is {device!r}. Choose from: auto, cpu, cuda.")
