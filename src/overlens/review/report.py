"""A one-file situation report."""

from collections import Counter
from datetime import UTC, datetime
from html import escape
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from overlens.colours import GREY, REJECTED, Colour
from overlens.labels.names import NOT_OBSERVED
from overlens.review.corrected import corrected
from overlens.review.map import draw_map
from overlens.review.origin import Origin
from overlens.review.store import Reviews
from overlens.review.totals import UNCLEAR
from overlens.scoring.report import legend, paragraphs, table, titled_page
from overlens.tasks.damage.drawing import COLOURS

_NOUNS = {"buildings": "building", "damage": "building", "objects": "object", "classify": "site"}
_MORE_COLOURS = ((0, 158, 115), (230, 159, 0), (0, 114, 178))  # the rest of Okabe and Ito's
_CHART_PX, _NAME_PX, _ROW_PX = 420, 130, 30


def limits(summary: dict[str, Any]) -> list[str]:
    """Say what the totals leave out."""
    noun = _NOUNS[summary["task"]]
    lines = [f"{noun.capitalize()}s that the model missed, or that its input lacks, are not counted."]
    if summary["added"]:
        lines.append(f"Nor are the {summary['added']:,} that were added in review, since nobody searched at random.")
    if hidden := summary["not_observed"]:
        share = hidden / summary["features"]
        lines.append(f"{hidden:,} {noun}(s), {share:.1%} of all, were not observed and are in none of the totals.")
    return lines


def situation_report(reviews: Reviews, summary: dict[str, Any], imagery: Origin | None) -> str:
    noun, totals = _NOUNS[summary["task"]], summary["totals"]
    names = [total["name"] for total in totals if total["name"] not in (REJECTED, UNCLEAR)]
    colours = dict(zip(names, cycle((*COLOURS[:-1], *_MORE_COLOURS)), strict=False))
    lead = "{features:,} {0}s are mapped, and {observed:,} of them were observed. ".format(noun, **summary) + (
        "Too little of the random sample has been reviewed for an estimate, so these are the map's own counts."
        if summary["width"] is None
        else f"The totals are estimated from a random sample of {summary['sampled']:,} that was reviewed."
    )
    hidden = f"{summary['not_observed'] / max(1, summary['features']):.1%} of the mapped {noun}s were not observed"
    causes = Counter(filter(None, reviews.result.text("hidden_by").to_pylist()))
    why = ", ".join(f"{count:,} {cause}" for cause, count in causes.most_common())
    sections = {
        "Totals": _totals(summary, noun) + _chart(totals, colours),
        "Map": _map(reviews, colours, imagery),
        "What is not counted": paragraphs(
            f"{hidden} ({why})." if why else f"{hidden}.", " ".join(limits(summary | {"not_observed": 0}))
        ),
        "Method": _method(reviews, summary, noun),
    }
    return titled_page(f"Situation report: {reviews.path.stem}", lead, sections)


def _totals(summary: dict[str, Any], noun: str) -> str:
    words = {REJECTED: f"no such {noun}", UNCLEAR: "could not be judged"}
    rows = []
    for total in summary["totals"]:
        found = ["-"] * 3
        if total["estimate"] is not None:
            share = total["estimate"] / summary["observed"]
            found = [f"{total['estimate']:,}", "{low:,} to {high:,}".format(**total), f"{share:.1%}"]
        rows.append([words.get(total["name"], total["name"]), *found, f"{total['mapped']:,}"])
    return table(["", "Estimate", "95% interval", "Share", "On the map"], rows)


def _chart(totals: list[dict[str, Any]], colours: dict[str, Colour]) -> str:
    shown = [total for total in totals if total["name"] in colours and total["estimate"] is not None]
    if not shown:
        return ""
    scale, parts = _CHART_PX / max(1, *(total["high"] for total in shown)), []
    for i, total in enumerate(shown):
        y, (low, high) = (i + 0.5) * _ROW_PX, (_NAME_PX + total[end] * scale for end in ("low", "high"))
        parts.append(
            f'<text x="{_NAME_PX - 8}" y="{y + 4}" text-anchor="end">{escape(total["name"])}</text>'
            f'<path d="M{_NAME_PX} {y}h{total["estimate"] * scale:.1f}" stroke="rgb{colours[total["name"]]}" '
            f'stroke-width="20"/><path d="M{low:.1f} {y - 5}v10m0 -5H{high:.1f}m0 -5v10" stroke="#000" fill="none"/>'
        )
    width, height = _NAME_PX + _CHART_PX + 4, len(shown) * _ROW_PX
    frame = f'role="img" aria-label="Estimates and intervals" width="{width}" viewBox="0 0 {width} {height}"'
    return f"<p><svg {frame}>{''.join(parts)}</svg></p>"


def _map(reviews: Reviews, colours: dict[str, Colour], imagery: Origin | None) -> str:
    layer, image = corrected(reviews), None
    shown, caption = ~layer.rejected, "The model's classes, with the corrections that have been made."
    # A CSV file states no CRS either, but its shapes share one map.
    if layer.store.crs is None and reviews.path.suffix.lower() != ".csv" and len(names := Counter(layer.images)) > 1:
        image = names.most_common(1)[0][0]
        shown &= layer.images == image
        caption += f" Of {len(names)} images without a georeference, this is {image}."
    key = legend([*colours, NOT_OBSERVED], [*colours.values(), GREY])
    colours = {NOT_OBSERVED: GREY} | colours
    layers = [(np.flatnonzero(shown & (layer.labels == name)), colour) for name, colour in colours.items()]
    return draw_map(layer.store, layers, imagery, image) + key + paragraphs(caption)


def _method(reviews: Reviews, summary: dict[str, Any], noun: str) -> str:
    source = f"The map is {reviews.path.name}"
    if origin := reviews.origin():
        scenes = [Path(name).name for name in (*origin.pre, *origin.scenes)]
        listed = ", ".join(scenes[:4]) + (f" and {len(scenes) - 4} more" if len(scenes) > 4 else "")
        source += f", made from {listed} with the model {Path(origin.model).name}"
    more = "About {more_reviews:,} more reviews would narrow every interval to {wanted_width:.0%} of the observed."
    return paragraphs(
        f"{source}. This report was written by overlens on {datetime.now(UTC):%Y-%m-%d at %H:%M} UTC.",
        f"The observed {noun}s were divided into {summary['strata']} strata by the model's class and score, and "
        f"put in a random order within each. {summary['sampled']:,} were reviewed in that order, and each verdict "
        "is weighted by the size of its stratum. Reviews of other features change the map, but not the estimate.",
        "The intervals are stratified score (Wilson) intervals, each for one total. They allow for the chance of "
        "sampling, and take the verdicts to be true. Damage or detail that imagery does not show is beyond them. "
        + (more.format(**summary) if summary["more_reviews"] else ""),
    )
