"""Hits, false alarms and misses, and the figures that follow from them."""

import math
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Counts:
    """Figures that are undefined are 0.

    >>> (Counts(tp=6, fp=1) + Counts(fn=3)).f1, Counts().f1
    (0.75, 0.0)
    """

    tp: int = 0
    fp: int = 0
    fn: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.tp + other.tp, self.fp + other.fp, self.fn + other.fn)

    @property
    def f1(self) -> float:
        return 2 * self.tp / max(1, 2 * self.tp + self.fp + self.fn)

    @property
    def f1_interval(self) -> tuple[float, float]:
        """A 95% interval: Wilson's for TP / (TP + FP + FN), of which F1 is a rising function."""
        n, z = self.tp + self.fp + self.fn, 1.96
        if not n:
            return 0.0, 1.0
        centre, half = self.tp + z * z / 2, z * math.sqrt(self.tp * (n - self.tp) / n + z * z / 4)
        low, high = (max(0.0, centre - half) / (n + z * z), min(1.0, (centre + half) / (n + z * z)))
        return 2 * low / (1 + low), 2 * high / (1 + high)

    def summary(self, *, interval: bool = False) -> dict[str, Any]:
        return {
            "tp": self.tp,
            "fp": self.fp,
            "fn": self.fn,
            "precision": self.tp / max(1, self.tp + self.fp),
            "recall": self.tp / max(1, self.tp + self.fn),
            "f1": self.f1,
            **({"f1_interval": list(self.f1_interval)} if interval else {}),
        }
