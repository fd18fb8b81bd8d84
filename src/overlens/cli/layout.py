"""Lay a summary's values out as tables and indented lists."""

from collections.abc import Iterator
from typing import Any, TypeAlias

Summary: TypeAlias = dict[str, Any]

LISTED = 10  # the rest of a long list is left to --json


def table(headings: list[str], rows: list[list[Any]]) -> list[str]:
    """Line up columns: the first to the left, and the others to the right."""
    formats = {int: "{:,}", float: "{:.3f}"}
    cells = [[formats.get(type(value), "{}").format(value) for value in row] for row in (headings, *rows)]
    first, *others = (max(map(len, column)) for column in zip(*cells, strict=True))
    return ["  " + "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]) for row in cells]


def shares(counts: dict[str, int]) -> list[str]:
    total = max(1, sum(counts.values()))
    return table(["", "count", "share"], [[name, count, f"{count / total:.1%}"] for name, count in counts.items()])


def outline(fields: Summary, indent: str) -> Iterator[str]:
    for key, value in fields.items():
        label = f"{indent}{key.replace('_', ' ')}:"
        if value and isinstance(value, dict):
            yield label
            yield from outline(value, indent + "  ")
        elif value and isinstance(value, list) and isinstance(value[0], dict):
            yield label
            for item in value[:LISTED]:
                first, *rest = outline(item, indent + "    ")
                yield from (f"{indent}  - {first.lstrip()}", *rest)
            if len(value) > LISTED:
                yield f"{indent}  and {len(value) - LISTED} more, which --json lists"
        else:
            yield f"{label} {plain(value)}"


def plain(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(plain, value)) or "none"
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1 else f"{value:.10g}"
    return "none" if value is None or value == {} else str(value)
