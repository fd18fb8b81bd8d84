"""Names for the arrays that pass between packages. Images are (rows, cols, bands)."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# OpenCV's stubs do not track element types, so these name the intent without enforcing it.
Pixels: TypeAlias = NDArray[Any]  # uint8, unless the function says otherwise
Mask: TypeAlias = NDArray[np.bool_]
Ids: TypeAlias = NDArray[Any]  # integers; in a raster, 0 is no object
Floats: TypeAlias = NDArray[Any]
Shapes: TypeAlias = NDArray[np.object_]  # shapely geometries


def spread_order(count: int) -> Ids:
    """Order the numbers below `count` by the golden ratio, so that any first few are spread over them all."""
    return np.argsort(np.arange(count) * (5**0.5 - 1) / 2 % 1)


def four_bands_at_a_time(operation: Callable[[Pixels], Pixels], image: Pixels) -> Pixels:
    """Apply an OpenCV resampling to an image with any number of bands. Most of them take up to four."""
    if image.ndim == 2 or image.shape[2] <= 4:
        return operation(image)
    return np.dstack([operation(image[..., first : first + 4]) for first in range(0, image.shape[2], 4)])
