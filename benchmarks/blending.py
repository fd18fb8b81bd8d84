"""Time GP-GAN blending on one core, and measure what its network adds. It needs the folder that holds turbines/.

Errors are measured on dryland/dev, which the starter has not seen.
"""

import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import onnx
from measure import arguments

from overlens.synthesis.gaussian_poisson import COLOUR_WEIGHT
from overlens.synthesis.gpgan import Blender
from overlens.training.colour import vary_colours

SIDE = 608
OBJECTS = ((120, 130, 35), (420, 170, 53), (260, 440, 70))  # centre and radius: windows of 100, 150 and 200 px
WINDOW = 160


class PasteAsGuide(Blender):
    def guide(self, paste):
        return paste[..., :3].transpose(2, 0, 1).astype(np.float32)


def without_layers(blender):
    """Return the blender with its last layer at zero, as before training, which leaves the matching of rims."""
    model = onnx.load(blender.model.path)
    (head,) = (tensor for tensor in model.graph.initializer if ".head." in tensor.name)
    head.raw_data = bytes(len(head.raw_data))
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, Path(folder, "m.onnx"))
        return Blender(Path(folder, "m.onnx"), blender.colour_weight)


def read(path):
    return cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)


def disc(side, x, y, radius):
    return cv2.circle(np.zeros((side, side), dtype=np.uint8), (x, y), radius, 1, cv2.FILLED) > 0


def paste(background, source, mask):
    return np.where(mask[..., None], source, background)


def clone(background, source, mask):
    """OpenCV's Poisson blend, one call for each piece."""
    _, pieces, extents, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    for piece, (left, top, width, height, _) in enumerate(extents[1:].tolist(), 1):
        inside, centre = (pieces == piece) * np.uint8(255), (left + width // 2, top + height // 2)
        background = cv2.seamlessClone(source, background, inside, centre, cv2.NORMAL_CLONE)
    return background


def speed(blender, background, source, repeats):
    mask = np.any([disc(SIDE, *each) for each in OBJECTS], axis=0)
    methods = {
        "gp-gan": blender,
        "the same solve over the whole image": lambda b, s, m: blender.change(b, paste(b, s, m), m.view(np.uint8)),
        "seamlessClone": clone,
    }
    for name, method in methods.items():
        seconds = []
        for _ in range(repeats):
            started = time.process_time()
            method(background, source, mask)
            seconds.append(time.process_time() - started)
        print(f"{name:40}{1000 * statistics.median(seconds):8.1f} ms")


def turbines(folder):
    """Yield a window around each whole turbine, and its silhouette."""
    for path in sorted((folder / "images").iterdir()):
        photo, drawn = read(path), cv2.imread(str(folder / "masks" / f"{path.stem}.png"), cv2.IMREAD_GRAYSCALE)
        _, pieces, _, centres = cv2.connectedComponentsWithStats((drawn > 0).view(np.uint8))
        for piece, (left, top) in enumerate((centres[1:] - WINDOW / 2).astype(int), 1):
            if 0 <= min(left, top) <= max(left, top) <= SIDE - WINDOW:
                window = np.s_[top : top + WINDOW, left : left + WINDOW]
                yield photo[window].copy(), pieces[window] == piece


def contrast(image, silhouette):
    """Return how far the brighter half of a turbine stands out from the ground beside it."""
    grey = image.mean(axis=2)
    beside = cv2.dilate(silhouette.view(np.uint8), np.ones((9, 9), dtype=np.uint8)).astype(bool) & ~silhouette
    return np.quantile(grey[silhouette], 0.75) - np.median(grey[beside])


def quality(methods, samples, backgrounds, rounds):
    """Put each turbine back in its photo after recolouring it, which has a right answer, and on other ground."""
    rng, figures = np.random.default_rng(0), defaultdict(list)
    for photo, silhouette in samples * rounds:
        mask = disc(WINDOW, WINDOW // 2, WINDOW // 2, int(rng.integers(40, 58)))
        recoloured = vary_colours(photo, np.array([[0.0] * 3, [255.0] * 3]), 1, rng)
        elsewhere = read(backgrounds[rng.integers(len(backgrounds))])[:WINDOW, :WINDOW].copy()
        for name, method in methods.items():
            home, away = method(photo, recoloured, mask), method(elsewhere, photo, mask)
            error = np.square(home - photo.astype(float)).sum() / mask.sum() / 3
            foreign = np.square(away - elsewhere.astype(float))[mask & ~silhouette].mean()
            figures[name].append((error, foreign, contrast(away, silhouette) / contrast(photo, silhouette)))
    print(f"\n{len(samples)} turbines, {rounds} times each. Errors are root mean squares, in levels of 255.")
    print(f"{'':40}{'recoloured':>14}{'other ground':>14}{'contrast kept':>14}")
    for name, rows in figures.items():
        errors, foreign, kept = np.transpose(rows)
        print(f"{name:40}{np.sqrt(errors.mean()):14.1f}{np.sqrt(foreign.mean()):14.1f}{np.median(kept):14.2f}")


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--model", default="starter")
    parser.add_argument("--colour-weights", type=float, nargs="+", default=[COLOUR_WEIGHT])
    parser.add_argument("--repeats", type=int, default=30)
    parser.add_argument("--rounds", type=int, default=4)
    options = parser.parse_args()
    cv2.setNumThreads(1)

    dev = options.data / "turbines/dryland/dev"
    first, second = map(read, sorted((dev / "images").iterdir())[:2])
    speed(Blender(options.model), first, second, options.repeats)
    compared = {"paste": paste, "seamlessClone": clone}
    for weight in options.colour_weights:
        compared[f"the paste as the guide, weight {weight:g}"] = PasteAsGuide(options.model, weight)
        compared[f"rims matched only, weight {weight:g}"] = without_layers(Blender(options.model, weight))
        compared[f"gp-gan, weight {weight:g}"] = Blender(options.model, weight)
    quality(
        compared, list(turbines(dev)), sorted((options.data / "turbines/iowa/backgrounds").iterdir()), options.rounds
    )
