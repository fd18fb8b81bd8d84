"""Pool an experiment's repeats into means, intervals and gains."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

_STUDENT = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)  # 97.5%, from 1 degree of freedom

Run = Mapping[str, Any]  # its condition, arm, seed, figures, curve and budget


def interval(values: Sequence[float], least: float, most: float) -> list[float] | None:
    """Return Student's 95% interval for the mean, within what is possible; None for a single value.

    >>> [round(end, 3) for end in interval([0.4, 0.5, 0.6], 0, 1)], interval([0.4], 0, 1)
    ([0.252, 0.748], None)
    """
    if (freedom := len(values) - 1) < 1:
        return None
    student = _STUDENT[freedom - 1] if freedom <= len(_STUDENT) else 1.96 + 2.37 / freedom + 3.1 / freedom**2
    half = student * stdev(values) / math.sqrt(len(values))
    return [max(least, fmean(values) - half), min(most, fmean(values) + half)]


def pool(runs: Sequence[Run], figures: Sequence[str]) -> list[dict[str, Any]]:
    """Return each condition with its arms, of which the first is the baseline."""
    groups: defaultdict[Any, defaultdict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        groups[tuple(run["condition"].items())][run["arm"]].append(run)
    return [
        {
            "condition": dict(condition),
            "arms": [_arm(own, next(iter(arms.values())), figures) for own in arms.values()],
        }
        for condition, arms in groups.items()
    ]


def _arm(runs: list[Run], baseline: list[Run], figures: Sequence[str]) -> dict[str, Any]:
    curves = [run["curve"] for run in runs if run["curve"]]
    budgets = [run["budget"] for run in runs]
    return {
        "arm": runs[0]["arm"],
        "seeds": [run["seed"] for run in runs],
        "figures": {name: _figure(name, runs, [] if runs is baseline else baseline) for name in figures},
        "budget": {key: round(fmean(each[key] for each in budgets), 1) for key in budgets[0]},
        "precision_at_recall": [round(fmean(level), 4) for level in zip(*curves, strict=True)] or None,
    }


def _figure(name: str, runs: list[Run], baseline: list[Run]) -> dict[str, Any]:
    """Repeats with one seed draw the same real images, so a gain is measured between such pairs."""
    values, before = ({run["seed"]: run["figures"][name] for run in side} for side in (runs, baseline))
    own, paired, gain = list(values.values()), [seed for seed in values if seed in before], None
    most = 1 if max([*own, *before.values()]) <= 1 else math.inf  # a share, or else a count
    if paired:
        gains, base = [values[seed] - before[seed] for seed in paired], fmean(before[seed] for seed in paired)
        gain = {
            "mean": fmean(gains),
            "interval": interval(gains, -most, most),
            "relative": fmean(gains) / base if base else None,
        }
    return {
        "mean": fmean(own),
        "interval": interval(own, 0, most),
        "values": own,
        "gain": gain,
    }
