"""`overlens.refit`."""

import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from overlens.api.origins import Paths, embed, open_reviews, origin_of
from overlens.arrays import Floats, Mask
from overlens.engine.workers import core_count
from overlens.errors import LabelError, ModelError, require_positive
from overlens.files import PathLike, check_output, publishing, require_apart, require_model_name
from overlens.labels.names import NOT_OBSERVED
from overlens.labels.output import VectorOutput
from overlens.labels.spelling import class_numbers
from overlens.models.card import ClassifierCard, CutoutsCredit
from overlens.models.classifier import Classifier, choose_classes
from overlens.models.head import HeadFile
from overlens.progress import Progress, silent
from overlens.review.corrected import write_corrected
from overlens.review.embeddings import keep_embeddings, read_embeddings
from overlens.review.fitting import label_numbers, probabilities_of
from overlens.review.regrading import refit_scene
from overlens.review.result import CLASSIFIERS, REVIEWED, Predictions, Result
from overlens.review.store import Reviews
from overlens.review.surroundings import Surroundings

_SAME_RUN = 0.9  # the share of a result's classes that its own model and imagery give again


def refit(
    result: PathLike | Reviews,
    output: PathLike | None = None,
    *,
    regraded: PathLike | None = None,
    scenes: Paths | None = None,
    pre: Paths | None = None,
    model: PathLike | None = None,
    gsd: float | None = None,
    bands: Sequence[int] | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Fit the last layer of a `damage` or `classify` model to a result's reviews, and regrade the result's features.

    The new grades are kept with the reviews (`Reviews.predictions`); the result is not touched. Those of damage also
    draw on each building's surroundings. `output` names a model to save, and `regraded` a new result.
    `scenes`, `pre`, `model`, `gsd` and `bands` are those of the run that made
    the result, and are needed only if `Reviews.remember` has not been told them.

    The summary has `output`, `regraded`, `reviews` (the labels fitted), `corrections` (those that differ from the
    result), `changed` (other features whose class now differs from the result's), `before` and `after` (counts by
    class), `seconds` and `notes`.
    """
    started = time.monotonic()
    require_positive(gsd=gsd, workers=workers)
    reviews = open_reviews(result)
    if (task := reviews.result.task) not in CLASSIFIERS:
        raise LabelError(
            f"{reviews.path} is a result of {task}, and only those of damage and classify can be refitted. "
            f"Use `overlens export --training`, and then `overlens train {task} --from M`."
        )
    origin = origin_of(reviews, scenes, pre, model, gsd=gsd, bands=bands)
    classifier = Classifier(origin.model, task)
    card, file = classifier.card, HeadFile(classifier.path)
    destination = None if regraded is None else VectorOutput(Path(regraded), overwrite=overwrite, inputs=[reviews.path])
    if output is not None:
        require_model_name(Path(output))
        require_apart([Path(output)], [classifier.path])
        check_output(Path(output), overwrite=overwrite)
    before, labels = reviews.result.predictions, reviews.labels()
    by_model = before.labels(np.delete(np.arange(len(before.chosen)), reviews.result.settled))
    if foreign := set(by_model) - {*card.classes, NOT_OBSERVED}:
        raise ModelError(f"{origin.model} has no class {min(foreign)!r}. Give the model that {reviews.path} came from.")
    if not labels and (output is not None or regraded is not None):
        raise LabelError(f"{reviews.path} has no reviews to fit to. Review some features in `overlens view`.")

    notes: list[str] = []
    if (embeddings := read_embeddings(reviews, origin)) is None:
        embeddings = embed(reviews.result, origin, classifier, workers or core_count(), progress)
        notes += _check_origin(reviews.result, embeddings, file.head, card, named=model is not None)
        keep_embeddings(reviews, origin, embeddings)
    seen = np.isfinite(embeddings[:, 0]) & (before.chosen >= 0)
    reviewed = np.fromiter(labels, dtype=int)
    numbers = label_numbers(list(labels.values()), card.classes)
    usable = seen[reviewed] & (numbers >= 0)
    rows = np.flatnonzero(seen)
    around = Surroundings.of(reviews.result, rows)
    file.head, local = refit_scene(embeddings, file.head, around, reviewed[usable], numbers[usable], rows)
    probabilities = probabilities_of(embeddings, file.head)
    if local is not None:
        probabilities[rows] = local
    if local is not None and output is not None:
        notes.append("The new grades also draw on each building's surroundings. The saved model grades each by itself.")
    if left_out := int((~usable).sum()):
        notes.append(
            f"{left_out:,} review(s) are not fitted: they are rejected, unobserved, or of no class of the model."
        )

    after = _regraded(before, seen, probabilities, card)
    reviews.keep_predictions(after)
    if output is not None:
        name = f"reviews of {reviews.path.name}"
        credit = CutoutsCredit(name=name, licence="unknown", images=len(origin.scenes), labels=int(usable.sum()))
        _save(file, credit, Path(output), overwrite=overwrite)
    if destination is not None and regraded is not None:
        write_corrected(reviews, destination)
        Reviews(regraded).remember(origin)

    old, new = before.labels(), after.labels()
    new[reviewed] = list(labels.values())
    differs, counts = old != new, (Counter(old), Counter(new))
    names = [name for name in dict.fromkeys([*card.classes, *counts[1], NOT_OBSERVED]) if name]
    return {
        "output": None if output is None else str(output),
        "regraded": None if regraded is None else str(regraded),
        "reviews": int(usable.sum()),
        "corrections": int(differs[reviewed[usable]].sum()),
        "changed": int(differs.sum() - differs[reviewed].sum()),
        "before": {name: counts[0][name] for name in names},
        "after": {name: counts[1][name] for name in names},
        "seconds": round(time.monotonic() - started, 2),
        "notes": notes,
    }


def _save(file: HeadFile, credit: CutoutsCredit, output: Path, *, overwrite: bool) -> None:
    # The old scores are not this model's, but `train --from` tells a quantised one by that entry.
    scores: dict[str, Any] = {"int8": {}} if "int8" in file.card.scores else {}
    card = file.card.model_copy(update={"training_data": (*file.card.training_data, credit), "scores": scores})
    with publishing(output, overwrite=overwrite) as draft:
        file.save(draft, card)


def _regraded(before: Predictions, seen: Mask, probabilities: Floats, card: ClassifierCard) -> Predictions:
    """A row without an embedding keeps its class, and so one that was not observed stays so."""
    classes = tuple(dict.fromkeys([*card.classes, *before.classes]))
    chosen = np.append(class_numbers(before.classes, classes), -1)[before.chosen].astype(np.int16)
    chosen[seen] = choose_classes(probabilities[seen], card.class_weights)
    probabilities = np.pad(probabilities, ((0, 0), (0, len(classes) - len(card.classes))))
    probabilities[~seen] = np.nan
    return Predictions.of(classes, chosen, probabilities)


def _check_origin(result: Result, embeddings: Floats, head: Floats, card: ClassifierCard, *, named: bool) -> list[str]:
    """Refuse to take the starter, or the wrong imagery, for what a result came from."""
    old = result.predictions
    if not (observed := old.chosen >= 0).any() or old.probabilities is None or REVIEWED in result.own_names:
        return []
    new = _regraded(
        old._replace(chosen=np.full(len(result), -1)),
        np.isfinite(embeddings[:, 0]),
        probabilities_of(embeddings, head),
        card,
    )
    if (same := (old.labels(observed) == new.labels(observed)).mean()) >= _SAME_RUN:
        return []
    doubt = f"This model and imagery give only {same:.0%} of {result.path} the class that it has"
    if not named:
        raise ModelError(f"{doubt}. Name those that it came from, the model with --model.")
    return [f"{doubt}, so they are not what it came from."]
