"""An analysis of footprints as tables of text, for the terminal and the report alike."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, NamedTuple, TypeAlias

Figures: TypeAlias = Mapping[str, Any]
Series: TypeAlias = Mapping[str, Figures]  # the analyses that stand side by side, by name

RENDERED = "This includes rendered imagery, so the figures do not say how a model does on real imagery."

_COUNTS = ["F1", "95% interval", "Precision", "Recall", "Found", "False", "Missed"]


class Table(NamedTuple):
    headings: list[str]
    rows: list[list[str]]


def series_of(summary: Figures) -> Series:
    """Return one analysis for each model, and for each of the before- and the after-images."""
    models = [summary, *summary.get("against", ())]
    series: dict[str, Figures] = {}
    for each, name in zip(models, _short_names(models), strict=True):
        if each.get("views") == "both":
            lead = f"{name}, " if len(models) > 1 else ""
            series |= {f"{lead}before": each, f"{lead}after": each["after"]}
        else:
            series[name] = each
    return series


def overview(series: Series) -> Table:
    return Table(["", *_COUNTS], [[name, *count_cells(each)] for name, each in series.items()])


def count_cells(counts: Figures) -> list[str]:
    interval = "{:.3f} to {:.3f}".format(*counts["f1_interval"])
    shares = [share(counts[key]) for key in ("precision", "recall")]
    return [share(counts["f1"]), interval, *shares, *(f"{counts[key]:,}" for key in ("tp", "fp", "fn"))]


def data_sets(data: list[Figures]) -> Table:
    rows = [[d["path"] + " (rendered)" * d["rendered"], *count_cells(d), d["labelled_ground"]] for d in data]
    return Table(["Data", *_COUNTS, "Labelled ground"], rows)


def breakdown(series: Series, key: str, heading: str) -> Table:
    """Tabulate groups of images. Where the groups span several bins of angle, each bin's F1 follows."""
    groups = [(group, name, counts) for name, each in series.items() for group, counts in each[key].items()]
    if key == "by_collect":
        groups.sort(key=lambda group: group[0])  # a disaster's before and after stand together
    bins = names_in(series, "angle_bins") if any("angle_bins" in counts for *_, counts in groups) else []
    bins = bins if len(bins) > 1 else []
    rows = [
        [group, name, *count_cells(counts), *(share(counts["angle_bins"].get(each, {}).get("f1")) for each in bins)]
        for group, name, counts in groups
    ]
    return _without_lone_name(Table([heading, "", *_COUNTS, *(f"F1 at {each}" for each in bins)], rows), series)


def angle_bins(series: Series) -> Table:
    table = breakdown(series, "angle_bins", "Degrees off nadir")
    blanks = [""] * (len(_COUNTS) - 1)
    means = [
        ["mean of the bins", name, share(each["angle_mean_f1"]), *blanks]
        for name, each in series.items()
        if len(each["angle_bins"]) > 1
    ]
    return Table(table.headings, table.rows + _without_lone_name(Table([], means), series).rows)


def recall_by_iou(series: Series) -> Table:
    ious = list(next(iter(series.values()))["recall_by_iou"])
    rows = [[iou, *(share(each["recall_by_iou"][iou]) for each in series.values())] for iou in ious]
    return Table(["IoU above", *_titles(series, "Recall")], rows)


def recall_by_area(series: Series) -> Table:
    def cell(counts: Figures | None) -> str:
        return "-" if counts is None else "{recall:.3f} of {labels:,}".format(**counts)

    areas = names_in(series, "recall_by_area")
    rows = [[area, *(cell(each["recall_by_area"].get(area)) for each in series.values())] for area in areas]
    return Table(["Square metres", *_titles(series, "Recall")], rows)


def outlines_and_scores(series: Series) -> Table:
    rows = [
        [
            name,
            *("-" if each[key] is None else f"{each[key]:g}" for key in ("median_corners", "labels_median_corners")),
            share(each["calibration"] and each["calibration"]["error"]),
        ]
        for name, each in series.items()
    ]
    return Table(["", "Median corners", "In the labels", "Calibration error"], rows)


def reliability(series: Series) -> Table:
    rows = [
        ["{from:g} to {to:g}".format(**part), name, f"{part['count']:,}", share(part["score"]), share(part["right"])]
        for name, each in series.items()
        if each["calibration"]
        for part in each["calibration"]["bins"]
    ]
    return _without_lone_name(Table(["Score", "", "Footprints", "Mean score", "Share right"], rows), series)


def agreement(summary: Figures) -> Table:
    if not (counts := summary.get("agreement")):
        return Table([], [])
    parts = [(key, counts[key]) for key in ("none", "some", "all")]
    parts += [(f"only {name}", n) for name, n in zip(_short_names(summary["models"]), counts["alone"], strict=True)]
    total = max(1, sum(counts["found_by"]))
    return Table(["Found by", "Buildings", "Share"], [[name, f"{n:,}", f"{n / total:.1%}"] for name, n in parts])


def names_in(series: Series, key: str) -> list[str]:
    """List the bins that any analysis has, from low to high. Their names are like: under 40, 40-100, over 100."""

    def start(name: str) -> float:
        return -1 if name.startswith("under") else float(name.removeprefix("over ").partition("-")[0])

    return sorted({name for each in series.values() for name in each[key]}, key=start)


def share(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _short_names(models: list[Figures]) -> list[str]:
    """Leave out the folders, unless they are what tells two models apart."""
    names = [PurePath(each["model"]).name for each in models]
    return names if len(set(names)) == len(names) else [each["model"] for each in models]


def _titles(series: Series, alone: str) -> list[str]:
    return [f"{alone}: {name}" for name in series] if len(series) > 1 else [alone]


def _without_lone_name(table: Table, series: Series) -> Table:
    """The second column names the analysis, which says nothing when there is only one."""
    if len(series) > 1:
        return table
    headings, *rows = (row[:1] + row[2:] for row in (table.headings, *table.rows))
    return Table(headings, rows)
