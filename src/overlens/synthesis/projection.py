"""Draw a mesh and its shadow on an overhead image. Images are float32 RGB, changed in place; units are pixels."""

from dataclasses import dataclass

import cv2
import numpy as np

from overlens.arrays import Floats

_SHIFT = 4  # bits of a coordinate that OpenCV reads as its fraction
_BORDER = 4  # room for blur and fringes


@dataclass(frozen=True)
class View:
    """The camera and the light that everything in one image shares."""

    lean: Floats  # how far a point appears moved, (x, y), for each unit of its height
    shadow: Floats  # the same for its shadow
    shade: Floats  # the share of red, green and blue that is left on shadowed ground
    sky: Floats  # the same on a face that is turned from the sun
    blur: float  # the standard deviation of the lens's blur
    glare: float = 1  # above 1, thin bright things fill more of a pixel than their width would


def random_darkness(rng: np.random.Generator) -> float:
    """Return the share of the light that is left in a shadow. Now and then the sky is hazy."""
    return float(rng.triangular(0.15, 0.32, 0.58) if rng.random() < 0.87 else rng.uniform(0.58, 0.97))


def skylit(darkness: float, rng: np.random.Generator) -> Floats:
    """Return a view's `shade`, which the sky makes blue."""
    return np.asarray(darkness + (1 - darkness) * np.array([-0.03, 0.02, 0.17]) * rng.uniform(0, 1.3))


def flatten(mesh: Floats, slant: Floats) -> Floats:
    """Return where a mesh's corners fall on the ground, along a view's `lean` or `shadow`.

    >>> flatten(np.array([5, 5, 10]), np.array([0.5, 0])).tolist()
    [10.0, 5.0]
    """
    return np.asarray(mesh[..., :2] + mesh[..., 2:] * slant)


def cast_shadows(image: Floats, meshes: list[Floats], view: View) -> None:
    """Darken the ground under all the meshes at once, so that crossing shadows are no darker than one."""
    cover = np.zeros(image.shape[:2], dtype=np.float32)
    for mesh in meshes:
        if drawn := _rasterise(flatten(mesh, view.shadow), [[255]] * len(mesh), image, view.blur):
            window, layer = drawn
            cover[window] = np.maximum(cover[window], layer / 255)
    under = cover > 0
    image[under] *= 1 - cover[under][:, None] * (1 - view.shade)


def draw(
    image: Floats, mesh: Floats, colour: Floats, view: View, *, opacity: float = 1, fringe: Floats | None = None
) -> None:
    """Paint a mesh whose `colour` in full sun is one RGB or one for each face.

    `fringe` moves red one way and blue the other, as when a camera's bands see a moving part at different times.
    """
    camera, sun = np.append(-view.lean, 1), np.append(-view.shadow, 1)
    normals = np.cross(mesh[:, 2] - mesh[:, 0], mesh[:, -1] - mesh[:, 1])
    normals = normals * (np.sign(normals @ camera) / (np.linalg.norm(normals, axis=1) + 1e-9))[:, None]
    sunlit = (0.2 + 1.4 * normals @ sun / np.linalg.norm(sun)).clip(0, 1)[:, None]  # white paint saturates early
    colours = np.column_stack([(colour * (view.sky + sunlit * (1 - view.sky))).clip(0, 255), np.full(len(mesh), 255)])
    order = np.argsort(mesh.mean(axis=1) @ camera)
    if drawn := _rasterise(flatten(mesh[order], view.lean), colours[order].tolist(), image, view.blur):
        window, layer = drawn
        layer *= opacity * view.glare / (1 + (view.glare - 1) * layer[..., 3:] / 255)
        paint, cover = layer[..., :3], np.repeat(layer[..., 3:] / 255, 3, axis=2)
        if fringe is not None:
            for band, move in ((0, fringe), (2, -fringe)):
                for plane in (paint[..., band], cover[..., band]):
                    plane[:] = cv2.warpAffine(plane, np.column_stack([np.eye(2), move]), plane.shape[::-1])
        image[window] = image[window] * (1 - cover) + paint


def _rasterise(
    faces: Floats, colours: list[list[int]], image: Floats, blur: float
) -> tuple[tuple[slice, slice], Floats] | None:
    """Return the window of the image that flat faces touch, and their supersampled picture; None if they miss it."""
    low = np.floor(faces.min(axis=(0, 1)) - _BORDER).clip(0).astype(int)
    high = np.minimum(np.ceil(faces.max(axis=(0, 1)) + _BORDER), image.shape[1::-1]).astype(int)
    width, height = (high - low).tolist()
    if min(width, height) <= 0:
        return None
    # OpenCV fills every cell that an edge touches, which would fatten small things unless their cells were finer.
    halvings = 3 if width * height < 2000 else 2 if width * height < 25000 else 1
    fine = np.zeros((height << halvings, width << halvings, len(colours[0])), dtype=np.uint8)
    corners = (((faces - low) * 2**halvings - 0.5) * 2**_SHIFT).round().astype(np.int32)
    for face, colour in zip(corners, colours, strict=True):
        cv2.fillConvexPoly(fine, face, colour, cv2.LINE_8, _SHIFT)
    layer: Floats = fine
    for _ in range(halvings):  # several times faster than one larger step
        layer = cv2.resize(layer, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return np.s_[low[1] : high[1], low[0] : high[0]], cv2.GaussianBlur(layer.astype(np.float32), (0, 0), blur)
