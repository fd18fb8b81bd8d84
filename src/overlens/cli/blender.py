"""The summary of `overlens train blender`, in words."""

from typing import Any


def blender_summary(summary: dict[str, Any]) -> str:
    wrote = "{0} {steps:,} steps. Wrote {output} (licence: {licence}).".format(
        "Interrupted after" if summary["interrupted"] else "Trained for", **summary
    )
    if not summary["validation"]:
        return f"{wrote}\nThere was too little imagery to hold any out, so the blender is not scored."
    scored = (
        "On {pairs:,} held-out pairs its colours are off by {error:.1f} levels of 255, "
        "and those of a plain paste by {paste_error:.1f}."
    ).format(**summary["validation"])
    kept = [] if summary["kept_at"] else ["Training gained nothing, so the weights that it started from are kept."]
    return "\n".join([wrote, *kept, scored])
