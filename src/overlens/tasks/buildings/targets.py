"""What the network learns to predict for each pixel."""

import cv2
import numpy as np

from overlens.arrays import Floats, Ids

CHANNELS = ("body", "edge", "contact")
MAX_OFFSET_PX = 64  # an output of 0 or 1 puts a base this far from its roof

_EDGE = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_CONTACT = np.ones((5, 5), dtype=np.uint8)


def encode(ids: Ids) -> Floats:
    """Turn (rows, cols) uint16 building ids into (3, rows, cols) of zeros and ones.

    The edge is the pixel on either side of an outline. Contact is within two pixels of two buildings.

    >>> encode(np.array([[0, 0, 1, 1, 1, 1, 2, 2, 2, 2]], dtype=np.uint16))[:, 0].astype(int).tolist()
    [[0, 0, 1, 1, 1, 1, 1, 1, 1, 1], [0, 1, 1, 0, 0, 1, 1, 0, 0, 0], [0, 0, 0, 0, 1, 1, 1, 1, 0, 0]]
    """
    body = ids > 0
    edge = cv2.dilate(ids, _EDGE) != cv2.erode(ids, _EDGE)
    lowest_near = cv2.erode(np.where(body, ids, np.uint16(65535)), _CONTACT)
    contact = cv2.dilate(ids, _CONTACT) > lowest_near
    return np.array([body, edge, contact], dtype=np.float32)


def encode_offsets(ids: Ids, offsets: Floats) -> Floats:
    """Return (2, rows, cols) from 0 to 1, given each id's way to its base in pixels. The ground is NaN."""
    coded = (0.5 + offsets.T / (2 * MAX_OFFSET_PX)).clip(0, 1)
    return np.pad(coded, ((0, 0), (1, 0)), constant_values=np.nan).astype(np.float32).take(ids, axis=1)
