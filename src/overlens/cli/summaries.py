"""The summaries of the commands that map, train and look at data, in words."""

import os
import shlex

from overlens.cli.layout import LISTED, Summary, outline, plain, shares, table
from overlens.cli.scores import counts_in_words, headline


def buildings(summary: Summary) -> str:
    wrote = (
        "Wrote {buildings:,} building(s) to {output}. Searched {megapixels:,.1f} megapixels "
        "of {files:,} file(s) in {seconds:.1f} s."
    )
    lines = [wrote.format(**summary)]
    looks = [scene for scene in summary["scenes"] if scene["look"]]
    for scene in looks[:LISTED]:
        lines.append(
            "{0}: {angle:.0f} degrees off nadir, azimuth {azimuth:.0f}.".format(scene["name"], **scene["look"])
        )
    if len(looks) > LISTED:
        lines.append(f"And {len(looks) - LISTED:,} more look(s), which --json lists.")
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
    lines += shares(summary["grades"])
    if summary["hidden_by"]:
        lines.append(
            "Not observed: " + ", ".join(f"{count:,} {cause}" for cause, count in summary["hidden_by"].items()) + "."
        )
    if summary["pre"] and summary["without_pre"]:
        lines.append(f"{summary['without_pre']:,} had no clear before-view, and are graded from the after-image alone.")
    used = [strip for strip in summary["post"] if strip["buildings"]]
    for strip in used[:LISTED]:
        moves = (("shift_m", "the before-image"), ("offset_m", "the footprints"))
        shifts = [f"({strip[key][0]:+.1f}, {strip[key][1]:+.1f}) m from {what}" for key, what in moves if strip[key]]
        aligned = f"{strip['aligned']:,} aligned; it lies {' and '.join(shifts)}" if shifts else "none aligned"
        lines.append(f"{strip['name']} ({strip['date'] or 'undated'}): {strip['buildings']:,} graded, {aligned}.")
    if len(used) > LISTED:
        lines.append(f"And {len(used) - LISTED} more strip(s), which --json lists.")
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
    rows = shares(found) if found and len(summary["classes"]) > 1 else []
    return "\n".join([wrote, *rows, *(f"Submission: {path}" for path in summary["submissions"])])


def wrap(summary: Summary) -> str:
    return "Wrote {output}: {layout} at {window} px, with the class(es) {0}.".format(
        plain(summary["classes"]), **summary
    )


def convert(summary: Summary) -> str:
    return "Wrote {images:,} image(s) and {labels:,} label(s) to {output} as {format}.".format(**summary)


def synth(summary: Summary) -> str:
    wrote = "Wrote {images:,} synthetic image(s) with {labels:,} object(s) to {output} in {seconds:.1f} s ({0})."
    methods = ", ".join(f"{count:,} by {method}" for method, count in summary["methods"].items())
    rows = shares(summary["classes"]) if len(summary["classes"]) > 1 else []
    return "\n".join([wrote.format(methods, **summary), *rows, f"Contact sheet: {summary['contact_sheet']}"])


def audit(summary: Summary) -> str:
    counts = ", ".join(f"{count:,} {kind}" for kind, count in summary["counts"].items()) or "nothing amiss"
    lines = [f"Among {summary['labels']:,} label(s): {counts}."]
    for key in ("faults", "doubts"):
        lines += ["  {kind}: {where}: {detail}".format(**finding) for finding in summary[key][: 2 * LISTED]]
        if (more := len(summary[key]) - 2 * LISTED) > 0:
            lines.append(f"  And {more:,} more {key}, which --json and --findings list.")
    written = (("Cleaned copy", summary["output"]), ("Findings", summary["findings"]))
    return "\n".join(lines + [f"{what}: {path}" for what, path in written if path])


def classify(summary: Summary) -> str:
    wrote = "Wrote {sites:,} site(s) to {output} in {seconds:.1f} s.".format(**summary)
    return "\n".join([wrote, *shares(summary["classes"])])


def train(summary: Summary) -> str:
    stopped = "Interrupted after" if summary["interrupted"] else "Trained for"
    lines = [f"{stopped} {summary['steps']:,} steps. Wrote {summary['output']} (licence: {summary['licence']})."]
    if made := summary.get("synthetic"):
        lines.append("It also saw {images:,} synthetic image(s), in {ratio:g} crops for each real one.".format(**made))
    if summary["kept_at"] == 0 and not summary["few_labels"]:
        lines.append("Training did not beat the model it started from, so that model's weights are kept.")
    if not summary["validation"]:
        lines.append("There were too few labels to hold any out, so the model is not scored.")
    else:
        lines.append(f"On held-out ground: {headline(summary['task'], summary['validation'])}")
        if summary["few_labels"] and not summary["interrupted"]:
            lines.append("That is too few labels to tune on, so the last steps trained on them too.")
    return "\n".join(lines)


def quantise(summary: Summary) -> str:
    rows = table(["", *summary["float"]], [[kind, *summary[kind].values()] for kind in ("float", "int8")])
    outcome = f"Wrote {summary['output']}." if summary["kept"] else "That costs a point or more, so nothing is written."
    return "\n".join([*rows, outcome])


def demo(summary: Summary) -> str:
    lines = [buildings(summary), f"Picture: {summary['picture']}"]
    if summary["rendered"]:
        lines.insert(0, f"The scene, {summary['scene']}, is rendered. It is not real imagery.")
        lines.append(f"Score on the rendered scene: {counts_in_words(summary['score'])}")
    files = [summary["scene"], summary["output"]]
    quoted = " ".join(f'"{file}"' for file in files) if os.name == "nt" else shlex.join(files)
    lines.append(f"Open it in the web map: overlens view {quoted}")
    return "\n".join(lines)


def inspect(summary: Summary) -> str:
    return "\n".join(outline({key: value for key, value in summary.items() if key != "notes"}, ""))
