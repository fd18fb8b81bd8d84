"""The summaries of `evaluate` and `score`, followed by the gist of any analysis of footprints."""

from overlens.cli import summaries
from overlens.cli.summaries import Summary
from overlens.scoring import analysis_tables as tables


def evaluate(summary: Summary) -> str:
    return _with_analysis(summaries.evaluate(summary), summary)


def score(summary: Summary) -> str:
    return _with_analysis((summaries.evaluate if "models" in summary else summaries.score)(summary), summary)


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
        lines += ["", *map(str.rstrip, summaries.table(headings, rows))]
    return "\n".join(lines)
