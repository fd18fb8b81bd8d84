"""A result with its reviews and its latest refit applied."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow
import shapely

from overlens.arrays import Floats, Ids, Mask, Shapes
from overlens.imagery.ground import areas_m2
from overlens.labels.annotated import RESERVED, free_names, probability_columns
from overlens.labels.names import NOT_OBSERVED
from overlens.labels.output import Features, VectorOutput
from overlens.labels.store import ShapeStore
from overlens.review.result import BUILDING, DRAWN, LABELLED, REVIEWED, Result
from overlens.review.store import Reviews

_NUMBERS = re.compile(r"score|views|angle|p_.*|.*_(m|m2|px)")
_OF_THE_BOX = ("length_m", "width_m", "length_px", "width_px", "angle")
_OF_THE_LABEL = ("hidden_by", "family")


class Corrected(NamedTuple):
    """The result's rows and then the features that it lacks, rejected ones included."""

    store: ShapeStore
    labels: Shapes  # a person's, or else the model's
    images: Shapes
    by_person: Mask
    rejected: Mask
    drawn: Mask


def corrected(reviews: Reviews) -> Corrected:
    result, current = reviews.result, reviews.current()
    extra = sorted((feature for feature in current if feature < 0), reverse=True)
    position = {feature: len(result) + i for i, feature in enumerate(extra)}
    count = len(result) + len(extra)
    labels = np.concatenate([reviews.predictions().labels(), np.full(len(extra), NOT_OBSERVED, dtype=object)])
    images = np.concatenate([result.text("image").to_numpy(zero_copy_only=False), [current[f].image for f in extra]])
    by_person, rejected, drawn = np.zeros((3, count), dtype=bool)
    for feature, label in (reviews.labels() | {f: current[f].label for f in extra}).items():
        if label:
            labels[position.get(feature, feature)], by_person[position.get(feature, feature)] = label, True

    sources = np.arange(count)
    shapes: list[Any] = []
    for feature, review in current.items():
        rejected[row := position.get(feature, feature)] = review.rejected
        if review.shape is not None:
            sources[row], drawn[row] = len(result) + len(shapes), True
            shapes.append(review.shape)
    wkb = pyarrow.concat_arrays([result.store.wkb, ShapeStore.of(np.array(shapes, dtype=object), None).wkb])
    return Corrected(ShapeStore(wkb.take(sources), result.store.crs), labels, images, by_person, rejected, drawn)


def write_corrected(reviews: Reviews, destination: VectorOutput) -> int:
    """Write the features that are not rejected, in their order and with their columns, and return their count."""
    layer = corrected(reviews)
    table = _columns(reviews, layer)

    def features() -> Iterator[Features]:
        for rows in layer.store.batches(np.flatnonzero(~layer.rejected)):
            lot = table.take(rows)
            yield Features(layer.store.as_given(rows), {name: lot[name].combine_chunks() for name in lot.column_names})

    types = {field.name: field.type for field in table.schema}
    return destination.write(features(), types, layer.store.crs, keep_order=True)


def _columns(reviews: Reviews, layer: Corrected) -> Any:
    """Return the result's columns in their order, with ours brought up to date and `REVIEWED` among them."""
    result, count = reviews.result, len(layer.labels)
    new = _numbers(reviews, layer) | _texts(result, layer)
    in_csv = result.path.suffix.lower() == ".csv"
    own = result.columns.drop_columns([n for n in result.columns.column_names if in_csv and n.lower() == "wkt"])
    replaced = {*result.own_names, result.label_column, "image"} & set(new)
    kept = [name for name in own.column_names if name not in replaced]
    names = dict(zip(kept, free_names(kept, [*new, *RESERVED]), strict=True))
    rows = pyarrow.array(np.arange(count), mask=np.arange(count) >= len(result))
    columns = {names.get(name, name): own[name].take(rows) if name in names else None for name in own.column_names}
    kinds = {name: "string" if values.dtype == object else None for name, values in new.items()}
    return pyarrow.table(columns | {n: pyarrow.array(v, kinds[n], from_pandas=True) for n, v in new.items()})


def _numbers(reviews: Reviews, layer: Corrected) -> dict[str, Any]:
    result, shown = reviews.result, reviews.predictions()
    numbers = {name: result.numbers(name) for name in result.own_names if _NUMBERS.fullmatch(name)}
    if shown is not result.predictions and shown.probabilities is not None:
        score, *probabilities = probability_columns(shown.probabilities, shown.chosen, shown.classes).values()
        named, refitted = result.columns_for(shown.classes), dict(zip(shown.classes, probabilities, strict=True))
        numbers |= {"score": score} | {column: refitted[name] for name, column in named.items() if name in refitted}
    numbers = {name: _padded(values, layer, np.nan) for name, values in numbers.items()}
    numbers["score"] = np.where(layer.by_person, 1, numbers.get("score", np.nan))
    numbers["score"][layer.labels == NOT_OBSERVED] = np.nan
    for name in set(_OF_THE_BOX) & set(numbers):
        numbers[name][layer.drawn] = np.nan
    if "area_m2" in numbers:
        numbers["area_m2"][layer.drawn] = _areas(layer.store.repaired(np.flatnonzero(layer.drawn)), result).round(2)
    if "views" in numbers:
        numbers["views"] = np.nan_to_num(numbers["views"]).astype(int)
    return numbers


def _texts(result: Result, layer: Corrected) -> dict[str, Any]:
    def text(name: str) -> Any:
        values = _padded(result.text(name).to_numpy(zero_copy_only=False), layer, None)
        return np.where(values == "", np.array(None), values)

    count = len(layer.labels)
    added, changed = np.arange(count) >= len(result), layer.labels != _padded(result.predictions.labels(), layer, None)
    texts = {name: np.where(changed, np.array(None), text(name)) for name in _OF_THE_LABEL if name in result.own_names}
    if result.task == "damage" and result.own_names:
        texts["class"] = np.full(count, BUILDING, dtype=object)
    earlier = text(REVIEWED) if REVIEWED in result.own_names else np.full(count, None)
    return texts | {
        result.label_column: layer.labels,
        "image": np.where(added, layer.images, text("image")),
        REVIEWED: _states(earlier, layer, added, changed),
    }


def _padded(values: Any, layer: Corrected, filler: Any) -> Any:
    """Lengthen one of the result's columns for the features that were added."""
    return np.concatenate([values, np.full(len(layer.labels) - len(values), filler)])


def _states(states: Shapes, layer: Corrected, added: Mask, changed: Mask) -> Shapes:
    accepted, altered, new = LABELLED
    states[layer.drawn] = DRAWN
    states[layer.by_person & np.equal(states, np.array(None))] = accepted
    states[layer.by_person & (changed | (states == DRAWN))] = altered
    states[layer.by_person & added] = new
    return states


def _areas(shapes: Shapes, result: Result) -> Floats:
    if result.store.crs:
        return areas_m2(shapes, result.store.crs) if len(shapes) else np.empty(0)
    some: Ids = np.arange(min(len(result), 100))  # these tell the size of a pixel
    units = np.nansum(shapely.area(result.store.repaired(some))) or np.nan
    return np.asarray(shapely.area(shapes) * np.nansum(result.numbers("area_m2")[some]) / units)
