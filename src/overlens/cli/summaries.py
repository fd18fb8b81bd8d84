"""Each command's summary, in words."""

from collections.abc import Iterator
from typing import Any, TypeAlias

Summary: TypeAlias = dict[str, Any]

_LISTED = 10


def buildings(summary: Summary) -> str:
    return (
        "Wrote {buildings:,} building(s) to {output}. Searched {megapixels:,.1f} megapixels "
        "of {files:,} file(s) in {seconds:.1f} s."
    ).format(**summary)


def train(summary: Summary) -> str:
    stopped = "Interrupted after" if summary["interrupted"] else "Trained for"
    lines = [f"{stopped} {summary['steps']:,} steps. Wrote {summary['output']} (licence: {summary['licence']})."]
    if summary["kept_at"] == 0 and not summary["few_labels"]:
        lines.append("Training did not beat the model it started from, so that model's weights are kept.")
    if not summary["validation"]:
        lines.append("There were too few labels to hold any out, so the model is not scored.")
    else:
        lines.append(f"On held-out ground: {_counts(summary['validation'])}")
        if summary["few_labels"] and not summary["interrupted"]:
            lines.append("That is too few buildings to tune thresholds on, so the last steps trained on them too.")
    return "\n".join(lines)


def evaluate(summary: Summary) -> str:
    lines = [f"{data['path']}: {_counts(data)} Labelled ground: {data['labelled_ground']}." for data in summary["data"]]
    return "\n".join([*lines, f"In all: {_counts(summary)}"] if len(lines) > 1 else lines)


def score(summary: Summary) -> str:
    lines = [f"{name}: {_counts(counts)}" for name, counts in summary["groups"].items()]
    return "\n".join([*lines, f"Score (the mean F1 of the groups): {summary['score']:.6f}"])


def demo(summary: Summary) -> str:
    lines = [buildings(summary), f"Picture: {summary['picture']}"]
    if summary["rendered"]:
        lines.insert(0, f"The scene, {summary['scene']}, is rendered. It is not real imagery.")
        lines.append(f"Score on the rendered scene: {_counts(summary['score'])}")
    return "\n".join(lines)


def inspect(summary: Summary) -> str:
    return "\n".join(_outline({key: value for key, value in summary.items() if key != "notes"}, ""))


def _counts(counts: Summary) -> str:
    interval = " (95% interval {:.2f} to {:.2f})".format(*counts["f1_interval"]) if "f1_interval" in counts else ""
    return "F1 {f1:.3f}{0}; {tp:,} found, {fp:,} false, {fn:,} missed.".format(interval, **counts)


def _outline(fields: Summary, indent: str) -> Iterator[str]:
    for key, value in fields.items():
        label = f"{indent}{key.replace('_', ' ')}:"
        if value and isinstance(value, dict):
            yield label
            yield from _outline(value, indent + "  ")
        elif value and isinstance(value, list) and isinstance(value[0], dict):
            yield label
            for item in value[:_LISTED]:
                first, *rest = _outline(item, indent + "    ")
                yield from (f"{indent}  - {first.lstrip()}", *rest)
            if len(value) > _LISTED:
                yield f"{indent}  and {len(value) - _LISTED} more, which --json lists"
        else:
            yield f"{label} {_plain(value)}"


def _plain(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_plain, value)) or "none"
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1 else f"{value:.10g}"
    return "none" if value is None or value == {} else str(value)
