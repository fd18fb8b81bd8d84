"""Names for the arrays that pass between packages. Images are (rows, cols, bands)."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# OpenCV's stubs do not track element types, so these name the intent without enforcing it.
Pixels: TypeAlias = NDArray[Any]  # uint8, unless the function says otherwise
Mask: TypeAlias = NDArray[np.bool_]
Ids: TypeAlias = NDArray[Any]  # integers; in a raster, 0 is no object
Floats: TypeAlias = NDArray[Any]
Shapes: TypeAlias = NDArray[np.object_]  # shapely geometries
