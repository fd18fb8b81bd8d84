"""The sections of a report that show an analysis of footprints."""

from overlens.scoring import analysis_tables as tables
from overlens.scoring.analysis_tables import Figures, Series, Table
from overlens.scoring.charts import bar_chart, line_chart
from overlens.scoring.report import paragraphs, table

_ANGLE = "Degrees off nadir"


def analysis_sections(summary: Figures) -> dict[str, str]:
    """Return markup by heading, for `page`. A breakdown that the data cannot give is left out."""
    series = tables.series_of(summary)
    sections = {
        "In all": _shown(tables.overview(series)),
        "Which buildings the models find": _shown(tables.agreement(summary)),
        "By look angle": _by_angle(series),
        "By direction": _by_direction(series),
        "By disaster or collect": _shown(tables.breakdown(series, "by_collect", "Name")),
        "Recall by IoU threshold": _by_iou(series),
        "Recall by area": _by_area(series),
        "Outlines and scores": _shown(tables.outlines_and_scores(series)) + _calibration(series),
    }
    return {heading: markup for heading, markup in sections.items() if markup}


def _shown(rows: Table) -> str:
    return f'<figure style="font-size: .8rem">{table(*rows)}</figure>' if rows.rows else ""


def _by_angle(series: Series) -> str:
    if not (angles := tables.names_in(series, "by_angle")):
        return ""
    ticks = range(0, max(60, int(angles[-1]) + 9) + 1, 10)
    charts = [_f1_in_bins(series, series)]
    for measure, title in (("f1", "F1"), ("precision", "Precision"), ("recall", "Recall")):
        lines = {
            name: [(float(angle), counts[measure]) for angle, counts in each["by_angle"].items()]
            for name, each in series.items()
        }
        charts.append(line_chart(lines, _ANGLE, title, ticks=ticks))
    bins, each_angle = _shown(tables.angle_bins(series)), _shown(tables.breakdown(series, "by_angle", _ANGLE))
    return f"{''.join(charts)}{bins}<details><summary>Each angle</summary>{each_angle}</details>"


def _by_direction(series: Series) -> str:
    parts = []
    for key in ("by_direction", "by_sun"):
        ways = dict.fromkeys(way for each in series.values() for way in each[key])  # so that each keeps its colour
        for name, each in series.items():
            lead = f"{name}: looking" if len(series) > 1 else "looking"
            if len(each[key]) > 1:
                named = {f"{lead} {way}": each[key].get(way, {"angle_bins": {}}) for way in ways}
                parts.append(_f1_in_bins(named, series))
    return "".join(parts + [_shown(tables.breakdown(series, key, "Looking")) for key in ("by_direction", "by_sun")])


def _f1_in_bins(named: Series, series: Series) -> str:
    bars = {name: {key: counts["f1"] for key, counts in each["angle_bins"].items()} for name, each in named.items()}
    return bar_chart(bars, tables.names_in(series, "angle_bins"), _ANGLE, "F1")


def _by_iou(series: Series) -> str:
    lines = {name: [(float(iou), r) for iou, r in each["recall_by_iou"].items()] for name, each in series.items()}
    return line_chart(lines, "IoU threshold", "Recall") + _shown(tables.recall_by_iou(series))


def _by_area(series: Series) -> str:
    if not (areas := tables.names_in(series, "recall_by_area")):
        return ""
    bars = {name: {key: c["recall"] for key, c in each["recall_by_area"].items()} for name, each in series.items()}
    return bar_chart(bars, areas, "Square metres", "Recall") + _shown(tables.recall_by_area(series))


def _calibration(series: Series) -> str:
    lines = {
        name: [(part["score"], part["right"]) for part in each["calibration"]["bins"]]
        for name, each in series.items()
        if each["calibration"]
    }
    if not lines:
        return ""
    advice = paragraphs("On the dashed line, a footprint's score is its chance of matching a labelled building.")
    chart = line_chart(lines, "Score", "Share right", diagonal=True)
    return advice + chart + _shown(tables.reliability(series))
