"""Refitting: its speed, and what 50 reviews gain in disasters that the model has not seen."""

import tempfile
import time
from pathlib import Path

import numpy as np
import shapely
from replay import TUNED_ON, Disaster, disasters, left_out_model, replay_arguments

import overlens
from overlens.labels.annotated import probability_columns
from overlens.labels.names import GRADES
from overlens.labels.output import Features, VectorOutput
from overlens.models.head import HeadFile
from overlens.review.embeddings import keep_embeddings
from overlens.review.origin import Origin
from overlens.review.queue import most_informative, next_to_review
from overlens.review.store import Reviews
from overlens.review.surroundings import Surroundings

REVIEWS, AT_A_TIME = 50, 10
SHARE_DRAWN = 0.8  # the queue has no chance in it, so each repeat is on another part of the disaster


def queued(part: Disaster, model: HeadFile, counted: np.ndarray) -> np.ndarray:
    picks, around = np.empty(0, dtype=int), Surroundings(part.places, part.rows)
    while counted[picks].sum() < REVIEWS:
        known = (np.delete(part.rows, picks), picks, part.truth[picks])
        more = most_informative(part.embeddings, model.head, model.card.class_weights, *known, AT_A_TIME, around)
        picks = np.append(picks, more)
    return picks


def replay(disaster: Disaster, model: HeadFile, repeats: int, only_corrections: bool) -> None:
    rng, count, outcomes = np.random.default_rng(0), len(disaster.truth), {}
    for _ in range(repeats):
        drawn = rng.choice(count, int(SHARE_DRAWN * count), replace=False)
        part = Disaster(*(values[drawn] for values in disaster))
        wrong = part.chosen != part.truth
        counted = wrong | (not only_corrections)
        for name, order in {
            "the queue": queued(part, model, counted),
            "at random": rng.permutation(part.rows),
            "lowest scores": np.argsort(part.probabilities[part.rows, part.chosen]),
        }.items():
            picks = order[: np.searchsorted(counted[order].cumsum(), REVIEWS) + 1]
            still = (each.chosen != part.truth for each in part.refitted(model, picks))
            fewer = (1 - np.delete(each, picks).sum() / np.delete(wrong, picks).sum() for each in still)
            outcomes.setdefault(name, []).append((*fewer, wrong[picks].sum(), len(picks)))
    for name, values in outcomes.items():
        (fewer, saved, corrections, reviews), error = np.mean(values, axis=0), np.std(values, axis=0)[0] / repeats**0.5
        print(
            f"  {name}: {fewer:.1%} ± {error:.1%} fewer other errors, and {saved:.1%} by the saved model; "
            f"{corrections:.0f} of {reviews:.0f} corrected"
        )


def speed(disaster: Disaster, model: Path, count: int) -> None:
    """Time the public functions on a layer of copies of the disaster's buildings."""
    copies, rows = np.divmod(np.arange(count), len(disaster.truth))
    x, y = (disaster.places[rows] - disaster.places.mean(axis=0) + 50 * copies[:, None] + (500_000, 4_000_000)).T
    columns = {"damage": np.array(GRADES)[disaster.chosen[rows]]}
    columns |= probability_columns(disaster.probabilities[rows], disaster.chosen[rows], GRADES)
    with tempfile.TemporaryDirectory() as folder:
        result, types = Path(folder, "damage.gpkg"), dict.fromkeys(columns, "float64") | {"damage": "string"}
        features = Features(shapely.box(x, y, x + 12, y + 9), columns)
        VectorOutput(result, overwrite=False).write([features], types, "EPSG:32616")
        reviews = Reviews(result)
        keep_embeddings(reviews, Origin.of("after.tif", model=model), disaster.embeddings[rows])
        picks = next_to_review(reviews, REVIEWS)
        reviews.record_all(
            {"action": "regrade", "feature": row, "label": GRADES[disaster.truth[rows[row]]]} for row in picks
        )
        for name, job in {
            "open the result and its reviews": lambda: Reviews(result).current(),
            "record an edit": lambda: reviews.record("accept", 0),
            "the next ten of the queue": lambda: next_to_review(reviews, AT_A_TIME),
            "refit and regrade, once open": lambda: overlens.refit(reviews),
            "open, refit, regrade and save the model": lambda: overlens.refit(result, Path(folder, "m.onnx")),
            "estimate, once open": lambda: overlens.estimate(reviews),
        }.items():
            started = np.array([time.perf_counter(), time.process_time()])
            job()
            wall, cpu = (time.perf_counter(), time.process_time()) - started
            print(f"{count:,} buildings, {name}: {wall:.2f} s, {cpu:.2f} s of CPU")


def main() -> None:
    parser = replay_arguments(__doc__)
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--buildings", type=int, default=100_000, help="for the timings")
    parser.add_argument("--corrections", action="store_true", help="go on until 50 reviews have changed a grade")
    options = parser.parse_args()
    graded, model = disasters(options), left_out_model(options)
    for name, disaster in graded.items() if options.repeats else ():
        wrong = (disaster.chosen != disaster.truth).mean()
        print(f"{name}{' (tuned on)' * (name in TUNED_ON)}: {len(disaster.truth):,} buildings, {wrong:.1%} wrong")
        replay(disaster, HeadFile(model), options.repeats, options.corrections)
    if options.buildings:
        speed(next(iter(graded.values())), model, options.buildings)


if __name__ == "__main__":
    main()
