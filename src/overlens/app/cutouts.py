"""One feature up close: its cut-outs from before and after, its probabilities and its columns."""

import math
from typing import Any

import numpy as np
import shapely
import shapely.affinity

from overlens.app.layers import Layer
from overlens.app.place import Place
from overlens.app.tiling import MAX_ZOOM, degrees, encode_image, grid_of, pixel_size, window_over, zoom_for
from overlens.imagery.grid import Window
from overlens.imagery.ground import apply_affine, metres_per_unit
from overlens.imagery.tile_names import WEB_MERCATOR
from overlens.labels.names import NOT_OBSERVED
from overlens.review.edits import Review
from overlens.tasks.cutouts import rings_of

_SIDE_PX = 200  # at least, and at most twice that
_LEAST_OWN_PX = 40  # of the imagery's, for a small feature


class CloseUp:
    def __init__(self, place: Place, layer: Layer, position: int) -> None:
        self._place, self._layer, self._position = place, layer, position
        self._shown = layer.shown()
        self._feature = int(self._shown.features[position])
        self._shape = self._shown.shapes(np.array([position]))[0]
        own = layer.reviews.result.columns
        self._columns = own.slice(self._feature, 1).to_pylist()[0] if self._feature >= 0 and own.num_columns else {}

    def describe(self) -> dict[str, Any]:
        model, row = self._layer.predictions, self._feature
        review = self._layer.standing().get(row, Review(row))
        known = row >= 0 and model.probabilities is not None and model.labels(row) != NOT_OBSERVED
        chances = model.probabilities[row] if known and model.probabilities is not None else np.empty(0)
        return {
            "feature": row,
            "label": self._shown.classes[self._shown.kinds[self._position]],
            "predicted": model.labels(row) if row >= 0 else None,
            "score": _number(model.scores[row]) if row >= 0 else None,
            "probabilities": [[name, _number(p)] for name, p in zip(model.classes, chances, strict=False)],
            "judged": review.rejected or review.label is not None,
            "columns": [[name, str(value)] for name, value in self._columns.items() if value not in (None, "")],
            "geometry": shapely.geometry.mapping(degrees(self._shape)),
            "bounds": degrees(self._shape).bounds,
            "cutouts": {side: self._rings(side) for side in self._place.imagery},
        }

    def picture(self, side: str) -> bytes:
        named = self._columns.get("pre_image" if side == "before" else "image")
        return encode_image(self._place.imagery[side].read(*self._square(side), first=str(named or "")))

    def _rings(self, side: str) -> list[Any]:
        """Return the outline on the picture, from 0 to 1."""
        zoom, window = self._square(side)
        on_picture = apply_affine(self._as_seen(side), ~grid_of(window, zoom).transform)
        return [(ring / window.shape[0]).round(4).tolist() for ring in rings_of(np.array([on_picture]))[0]]

    def _square(self, side: str) -> tuple[int, Window]:
        west, south, east, north = self._as_seen(side).bounds
        sharpest = max(imagery.zoom for imagery in self._place.imagery.values())
        width = max(1.8 * max(east - west, north - south), _LEAST_OWN_PX * pixel_size(sharpest - 1))
        zoom = min(zoom_for(width / _SIDE_PX), sharpest + 2, MAX_ZOOM)
        centre = window_over([(west + east) / 2, (south + north) / 2] * 2, zoom)
        return zoom, Window(*centre[:2], *centre[:2]).grown(round(width / pixel_size(zoom) / 2))

    def _as_seen(self, side: str) -> Any:
        """A damage result says how far from the footprint each image shows the building."""
        if self._position in self._shown.drawn or "offset_x_m" not in self._columns:
            return self._shape
        offset, shift = ([_number(self._columns.get(f"{n}_{a}_m")) or 0 for a in "xy"] for n in ("offset", "shift"))
        metres = np.subtract(offset, shift) if side == "before" else np.array(offset)
        units = metres / metres_per_unit(WEB_MERCATOR, shapely.get_coordinates(self._shape)[:1])[0]
        return shapely.affinity.translate(self._shape, *units)


def _number(value: Any) -> float | None:
    """JSON has no NaN, and a CSV file's numbers are text."""
    try:
        return round(float(value), 4) if math.isfinite(float(value)) else None
    except (TypeError, ValueError):
        return None
