"""Each command's summary, in words."""

import os
import shlex
from collections.abc import Iterator
from typing import Any, TypeAlias

Summary: TypeAlias = dict[str, Any]

_LISTED = 10


def buildings(summary: Summary) -> str:
    wrote = (
        "Wrote {buildings:,} building(s) to {output}. Searched {megapixels:,.1f} megapixels "
        "of {files:,} file(s) in {seconds:.1f} s."
    )
    lines = [wrote.format(**summary)]
    looks = [scene for scene in summary["scenes"] if scene["look"]]
    for scene in looks[:_LISTED]:
        lines.append(
            "{0}: {angle:.0f} degrees off nadir, azimuth {azimuth:.0f}.".format(scene["name"], **scene["look"])
        )
    if len(looks) > _LISTED:
        lines.append(f"And {len(looks) - _LISTED:,} more look(s), which --json lists.")
    if existing := summary["existing"]:
        lines.append(
            "Found {found:,} of the {mapped:,} building(s) on your map. The rest are added.".format(**existing)
        )
        lines += table(["status", "rows"], list(map(list, existing["status"].items())))
        if any(existing["shift_m"]):
            lines.append(
                "Allowed for: the imagery lies ({:+.1f}, {:+.1f}) m from the map.".format(*existing["shift_m"])
            )
    return "\n".join(lines + ([f"Submission: {summary['submission']}"] if summary["submission"] else []))


def damage(summary: Summary) -> str:
    lines = ["Wrote {buildings:,} building(s) to {output} in {seconds:.1f} s.".format(**summary)]
    lines += _shares(summary["grades"])
    if summary["hidden_by"]:
        lines.append(
            "Not observed: " + ", ".join(f"{count:,} {cause}" for cause, count in summary["hidden_by"].items()) + "."
        )
    if summary["pre"] and summary["without_pre"]:
        lines.append(f"{summary['without_pre']:,} had no clear before-view, and are graded from the after-image alone.")
    used = [strip for strip in summary["post"] if strip["buildings"]]
    for strip in used[:_LISTED]:
        moves = (("shift_m", "the before-image"), ("offset_m", "the footprints"))
        shifts = [f"({strip[key][0]:+.1f}, {strip[key][1]:+.1f}) m from {what}" for key, what in moves if strip[key]]
        aligned = f"{strip['aligned']:,} aligned; it lies {' and '.join(shifts)}" if shifts else "none aligned"
        lines.append(f"{strip['name']} ({strip['date'] or 'undated'}): {strip['buildings']:,} graded, {aligned}.")
    if len(used) > _LISTED:
        lines.append(f"And {len(used) - _LISTED} more strip(s), which --json lists.")
    if summary["zones"]:
        rows = [[zone["zone"] or "(in no zone)", *zone["grades"].values()] for zone in summary["zones"]]
        lines += table(["zone", *summary["grades"]], rows)
    drawn = (("Picture", summary["picture"]), ("xView2 masks", summary["xview2"]))
    return "\n".join(lines + [f"{what}: {path}" for what, path in drawn if path])


def objects(summary: Summary) -> str:
    wrote = (
        "Wrote {objects:,} object(s) that score {min_score:g} or more to {output}. "
        "Searched {megapixels:,.1f} megapixels of {files:,} file(s) in {seconds:.1f} s."
    ).format(**summary)
    found = {name: count for name, count in summary["classes"].items() if count}
    shares = _shares(found) if found and len(summary["classes"]) > 1 else []
    return "\n".join([wrote, *shares, *(f"Submission: {path}" for path in summary["submissions"])])


def wrap(summary: Summary) -> str:
    return "Wrote {output}: {layout} at {window} px, with the class(es) {0}.".format(
        _plain(summary["classes"]), **summary
    )


def convert(summary: Summary) -> str:
    return "Wrote {images:,} image(s) and {labels:,} label(s) to {output} as {format}.".format(**summary)


def synth(summary: Summary) -> str:
    wrote = "Wrote {images:,} synthetic image(s) with {labels:,} object(s) to {output} in {seconds:.1f} s ({0})."
    methods = ", ".join(f"{count:,} by {method}" for method, count in summary["methods"].items())
    shares = _shares(summary["classes"]) if len(summary["classes"]) > 1 else []
    return "\n".join([wrote.format(methods, **summary), *shares, f"Contact sheet: {summary['contact_sheet']}"])


def audit(summary: Summary) -> str:
    counts = ", ".join(f"{count:,} {kind}" for kind, count in summary["counts"].items()) or "nothing amiss"
    lines = [f"Among {summary['labels']:,} label(s): {counts}."]
    for key in ("faults", "doubts"):
        lines += ["  {kind}: {where}: {detail}".format(**finding) for finding in summary[key][: 2 * _LISTED]]
        if (more := len(summary[key]) - 2 * _LISTED) > 0:
            lines.append(f"  And {more:,} more {key}, which --json and --findings list.")
    written = (("Cleaned copy", summary["output"]), ("Findings", summary["findings"]))
    return "\n".join(lines + [f"{what}: {path}" for what, path in written if path])


def classify(summary: Summary) -> str:
    wrote = "Wrote {sites:,} site(s) to {output} in {seconds:.1f} s.".format(**summary)
    return "\n".join([wrote, *_shares(summary["classes"])])


def train(summary: Summary) -> str:
    figures = {"buildings": _counts, "objects": _detections, "landcover": _cover}.get(summary["task"], _class_figures)
    stopped = "Interrupted after" if summary["interrupted"] else "Trained for"
    lines = [f"{stopped} {summary['steps']:,} steps. Wrote {summary['output']} (licence: {summary['licence']})."]
    if made := summary.get("synthetic"):
        lines.append("It also saw {images:,} synthetic image(s), in {ratio:g} crops for each real one.".format(**made))
    if summary["kept_at"] == 0 and not summary["few_labels"]:
        lines.append("Training did not beat the model it started from, so that model's weights are kept.")
    if not summary["validation"]:
        lines.append("There were too few labels to hold any out, so the model is not scored.")
    else:
        lines.append(f"On held-out ground: {figures(summary['validation'])}")
        if summary["few_labels"] and not summary["interrupted"]:
            lines.append("That is too few labels to tune on, so the last steps trained on them too.")
    return "\n".join(lines)


def evaluate(summary: Summary) -> str:
    if models := summary.get("models"):
        return "\n".join(table(list(models[0]), [list(model.values()) for model in models]))
    kinds = {"buildings": _evaluate_buildings, "objects": _evaluate_detector, "landcover": _evaluate_cover}
    return kinds.get(summary["task"], _evaluate_classifier)(summary)


def quantise(summary: Summary) -> str:
    rows = table(["", *summary["float"]], [[kind, *summary[kind].values()] for kind in ("float", "int8")])
    outcome = f"Wrote {summary['output']}." if summary["kept"] else "That costs a point or more, so nothing is written."
    return "\n".join([*rows, outcome])


def _evaluate_cover(summary: Summary) -> str:
    return "\n".join([*table(["class", "IoU"], list(map(list, summary["class_iou"].items()))), _cover(summary)])


def _evaluate_buildings(summary: Summary) -> str:
    lines = [f"{data['path']}: {_counts(data)} Labelled ground: {data['labelled_ground']}." for data in summary["data"]]
    return "\n".join([*lines, f"In all: {_counts(summary)}"] if len(lines) > 1 else lines)


def _evaluate_detector(summary: Summary) -> str:
    lines = []
    if len(summary["classes"]) > 1:
        labels = dict(zip(summary["classes"], map(sum, summary["confusion"]), strict=False))
        lines += table(
            ["class", "labels", "AP50"], [[name, labels[name], ap] for name, ap in summary["class_ap50"].items()]
        )
        lines.append(f"AP50 ignoring class: {summary['ap50_any_class']:.3f}")
    if summary["families"]:
        lines.append(
            "AP50 by family: {ap50:.3f}. Of the objects found, {right:,} are named right, {within:,} wrong "
            "within their family and {between:,} wrong between families.".format(**summary["families"])
        )
    return "\n".join([*lines, _detections(summary)])


def _evaluate_classifier(summary: Summary) -> str:
    rows = [
        [name, *counts, summary["class_f1"][name]]
        for name, counts in zip(summary["classes"], summary["confusion"], strict=True)
    ]
    lines = [_class_figures(summary), *table(["true \\ called", *summary["classes"], "not-observed", "F1"], rows)]
    if summary["task"] == "damage":
        rows = [
            [
                group["name"],
                group["labels"],
                *(
                    f1 if sum(true) else "-"
                    for f1, true in zip(group["class_f1_by_area"].values(), group["confusion"], strict=True)
                ),
            ]
            for group in summary["disasters"]
        ]
        lines += table(["F1 by area", "buildings", *summary["classes"]], rows)
        lines.append(f"Damage F1 with the true footprints (harmonic, by area): {summary['damage_f1']:.3f}")
        if summary["xview2"]:
            lines.append(f"End to end: {_xview2(summary['xview2'])}")
    return "\n".join(lines)


def score(summary: Summary) -> str:
    if summary["challenge"] == "xview2":
        return _xview2(summary)
    if "ap" in summary:
        others = [[name, value] for name, value in summary.items() if name != "score" and isinstance(value, float)]
        lines = table(["class", "AP"], [list(pair) for pair in summary["ap"].items()]) + table(["", ""], others)
        return "\n".join([*lines, f"Score: {summary['score']:.6f}"])
    lines = [f"{name}: {_counts(counts)}" for name, counts in summary["groups"].items()]
    return "\n".join([*lines, f"Score (the mean F1 of the groups): {summary['score']:.6f}"])


def demo(summary: Summary) -> str:
    lines = [buildings(summary), f"Picture: {summary['picture']}"]
    if summary["rendered"]:
        lines.insert(0, f"The scene, {summary['scene']}, is rendered. It is not real imagery.")
        lines.append(f"Score on the rendered scene: {_counts(summary['score'])}")
    files = [summary["scene"], summary["output"]]
    quoted = " ".join(f'"{file}"' for file in files) if os.name == "nt" else shlex.join(files)
    lines.append(f"Open it in the web map: overlens view {quoted}")
    return "\n".join(lines)


def inspect(summary: Summary) -> str:
    return "\n".join(_outline({key: value for key, value in summary.items() if key != "notes"}, ""))


def _counts(counts: Summary) -> str:
    interval = " (95% interval {:.2f} to {:.2f})".format(*counts["f1_interval"]) if "f1_interval" in counts else ""
    return "F1 {f1:.3f}{0}; {tp:,} found, {fp:,} false, {fn:,} missed.".format(interval, **counts)


def _cover(figures: Summary) -> str:
    return "mIoU {miou:.3f} pooled and {miou_per_image:.3f} per image; pixel accuracy {accuracy:.3f}.".format(**figures)


def _detections(figures: Summary) -> str:
    return f"AP50 {figures['ap50']:.3f}. {_counts(figures)}"


def _class_figures(figures: Summary) -> str:
    return (
        "Macro F1 {macro_f1:.3f} and accuracy {accuracy:.3f} on {labels:,} label(s); "
        "calibration error {calibration_error:.3f}."
    ).format(**figures)


def _xview2(scores: Summary) -> str:
    return "xView2 score {score:.6f} (localisation F1 {localization_f1:.4f}, damage F1 {damage_f1:.4f}).".format(
        **scores
    )


def _shares(counts: dict[str, int]) -> list[str]:
    total = max(1, sum(counts.values()))
    return table(["", "count", "share"], [[name, count, f"{count / total:.1%}"] for name, count in counts.items()])


def table(headings: list[str], rows: list[list[Any]]) -> list[str]:
    """Line up columns: the first to the left, and the others to the right."""
    formats = {int: "{:,}", float: "{:.3f}"}
    cells = [[formats.get(type(value), "{}").format(value) for value in row] for row in (headings, *rows)]
    first, *others = (max(map(len, column)) for column in zip(*cells, strict=True))
    return ["  " + "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]) for row in cells]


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
