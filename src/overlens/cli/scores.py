"""The summaries of `evaluate` and `score`, in words."""

from overlens.cli.layout import Summary, table
from overlens.scoring import analysis_tables as tables


def evaluate(summary: Summary) -> str:
    kinds = {"buildings": _evaluate_buildings, "objects": _evaluate_detector, "landcover": _evaluate_cover}
    text = _compared(summary) if summary.get("models") else kinds.get(summary["task"], _evaluate_classifier)(summary)
    return _with_analysis(text, summary)


def score(summary: Summary) -> str:
    return _with_analysis(_compared(summary) if summary.get("models") else _challenge(summary), summary)


def headline(task: str, figures: Summary) -> str:
    return {"buildings": counts_in_words, "objects": _detections, "landcover": _cover}.get(task, _class_figures)(
        figures
    )


def counts_in_words(counts: Summary) -> str:
    interval = " (95% interval {:.2f} to {:.2f})".format(*counts["f1_interval"]) if "f1_interval" in counts else ""
    return "F1 {f1:.3f}{0}; {tp:,} found, {fp:,} false, {fn:,} missed.".format(interval, **counts)


def _compared(summary: Summary) -> str:
    models = summary["models"]
    return "\n".join(table(list(models[0]), [list(model.values()) for model in models]))


def _with_analysis(text: str, summary: Summary) -> str:
    if "angle_bins" not in summary:
        return text
    series = tables.series_of(summary)
    shown = [
        *([tables.overview(series)] if summary.get("views") == "both" else []),
        tables.agreement(summary),
        tables.angle_bins(series),
        *([tables.breakdown(series, "by_collect", "Disaster")] if "after" in summary else []),
        tables.recall_by_area(series),
        tables.outlines_and_scores(series),
    ]
    lines = [tables.RENDERED] * summary["rendered"]
    lines.append(text)
    for headings, rows in (each for each in shown if each.rows):
        lines += ["", *map(str.rstrip, table(headings, rows))]
    return "\n".join(lines)


def _challenge(summary: Summary) -> str:
    if summary["challenge"] == "xview2":
        return _xview2(summary)
    if "ap" in summary:
        others = [[name, value] for name, value in summary.items() if name != "score" and isinstance(value, float)]
        lines = table(["class", "AP"], [list(pair) for pair in summary["ap"].items()]) + table(["", ""], others)
        return "\n".join([*lines, f"Score: {summary['score']:.6f}"])
    lines = [f"{name}: {counts_in_words(counts)}" for name, counts in summary["groups"].items()]
    return "\n".join([*lines, f"Score (the mean F1 of the groups): {summary['score']:.6f}"])


def _evaluate_cover(summary: Summary) -> str:
    return "\n".join([*table(["class", "IoU"], list(map(list, summary["class_iou"].items()))), _cover(summary)])


def _evaluate_buildings(summary: Summary) -> str:
    lines = [
        f"{data['path']}: {counts_in_words(data)} Labelled ground: {data['labelled_ground']}."
        for data in summary["data"]
    ]
    return "\n".join([*lines, f"In all: {counts_in_words(summary)}"] if len(lines) > 1 else lines)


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
        rows = [[group["name"], group["labels"], *_f1_by_area(group)] for group in summary["disasters"]]
        lines += table(["F1 by area", "buildings", *summary["classes"]], rows)
        lines.append(f"Damage F1 with the true footprints (harmonic, by area): {summary['damage_f1']:.3f}")
        if summary["xview2"]:
            lines.append(f"End to end: {_xview2(summary['xview2'])}")
    return "\n".join(lines)


def _f1_by_area(group: Summary) -> list[float | str]:
    """A grade that the disaster does not have gets a dash."""
    pairs = zip(group["class_f1_by_area"].values(), group["confusion"], strict=True)
    return [f1 if sum(true) else "-" for f1, true in pairs]


def _cover(figures: Summary) -> str:
    return "mIoU {miou:.3f} pooled and {miou_per_image:.3f} per image; pixel accuracy {accuracy:.3f}.".format(**figures)


def _detections(figures: Summary) -> str:
    return f"AP50 {figures['ap50']:.3f}. {counts_in_words(figures)}"


def _class_figures(figures: Summary) -> str:
    return (
        "Macro F1 {macro_f1:.3f} and accuracy {accuracy:.3f} on {labels:,} label(s); "
        "calibration error {calibration_error:.3f}."
    ).format(**figures)


def _xview2(scores: Summary) -> str:
    return "xView2 score {score:.6f} (localisation F1 {localization_f1:.4f}, damage F1 {damage_f1:.4f}).".format(
        **scores
    )
