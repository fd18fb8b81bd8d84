"""Damage grading on xBD's test pairs: accuracy, shifted after-images, cloud, and disasters left out of training."""

import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import rasterio
import shapely
from affine import Affine
from measure import arguments

import overlens
from overlens.imagery.ground import apply_affine
from overlens.labels.folder_formats.xbd import GSD, XbdImage, xbd_images, xbd_labels
from overlens.labels.names import GRADES
from overlens.labels.output import Features, VectorOutput
from overlens.labels.tables import read_table
from overlens.scoring.confusion import class_f1

CRS, MAX_SHIFT_PX = "EPSG:32616", 30


class Pairs:
    """xBD's pairs as GeoTIFFs, each at a place of its own, with their footprints and xView2 targets."""

    def __init__(self, xbd: Path, folder: Path, model: str) -> None:
        self.folder, self.model = folder, model
        images = list(xbd_images(xbd, None, None))
        self.images = [image for image in images if image.after]
        self.places = {i.place: Affine(GSD, 0, 400_000 + 1000 * n, 0, -GSD, 4e6) for n, i in enumerate(self.images)}
        for image in (image for image in images if not image.after):
            self._write(image, "pre", _pixels(image), self.places[image.place])
        batches = [Features(apply_affine(image.shapes, self.places[image.place]), {}) for image in self.images]
        VectorOutput(folder / "footprints.gpkg", overwrite=False).write(batches, {}, CRS)
        (folder / "targets").mkdir()
        for image in self.images:
            mask = np.zeros((1024, 1024), dtype=np.uint8)
            for shape, grade in zip(image.shapes, image.grades, strict=True):
                # As the challenge's winner drew them: rounded vertices, and un-classified as undamaged.
                rings = [
                    shapely.get_coordinates(r).round().astype(np.int32)
                    for r in shapely.get_rings(shapely.get_parts(shape))
                ]
                cv2.fillPoly(mask, rings, GRADES.index(grade) + 1 if grade in GRADES else 1)
            for kind, target in (("localization", mask.clip(max=1)), ("damage", mask)):
                cv2.imwrite(str(folder / "targets" / f"test_{kind}_{image.place.replace('_', '-')}_target.png"), target)

    def rewrite(self, change: Callable[[int, np.ndarray], np.ndarray], shifts: np.ndarray | None = None) -> None:
        """Write the after-images again: changed, and with their georeference off by `shifts` in pixels."""
        for number, image in enumerate(self.images):
            error = Affine.translation(*((0, 0) if shifts is None else shifts[number]))
            self._write(image, "post", change(number, _pixels(image)), self.places[image.place] @ error)

    def _write(self, image: XbdImage, side: str, pixels: np.ndarray, transform: Affine) -> None:
        (self.folder / side).mkdir(exist_ok=True)
        layout = {"width": 1024, "height": 1024, "count": 3, "dtype": "uint8", "crs": CRS, "transform": transform}
        with rasterio.open(self.folder / side / f"{image.place}.tif", "w", **layout) as file:
            file.write(pixels.transpose(2, 0, 1))

    def run(self, *, supplied: bool, **options: object) -> tuple[dict, dict]:
        """Return the summary, and the xView2 scores."""
        options = {
            "pre": self.folder / "pre",
            "footprints": self.folder / "footprints.gpkg" if supplied else None,
        } | options
        masks = self.folder / "masks"
        summary = overlens.damage(
            self.folder / "post",
            self.folder / "out.gpkg",
            model=self.model,
            xview2=masks,
            overwrite=True,
            **options,
        )
        return summary, overlens.score("xview2", self.folder / "targets", masks)


def _pixels(image: XbdImage) -> np.ndarray:
    return cv2.imread(image.mosaic.sources[0].path, cv2.IMREAD_COLOR_RGB)


def described(scores: dict) -> str:
    grades = ", ".join(f"{f1:.2f}" for key, f1 in scores.items() if key.startswith("damage_f1_"))
    return (
        "score {score:.3f}, localisation {localization_f1:.3f}, damage {damage_f1:.3f}".format(**scores)
        + f" ({grades})"
    )


def accuracy_and_shifts(pairs: Pairs) -> None:
    pairs.rewrite(lambda _, pixels: pixels)
    plain, scores = pairs.run(supplied=False)
    print(f"end to end: {described(scores)}")
    print(f"end to end, not aligned: {described(pairs.run(supplied=False, align=False)[1])}")
    print(f"true footprints: {described(pairs.run(supplied=True)[1])}")
    print(f"true footprints, no before-image: {described(pairs.run(supplied=True, pre=None)[1])}")

    rng = np.random.default_rng(0)
    angles, lengths = rng.uniform(0, 2 * np.pi, len(pairs.images)), MAX_SHIFT_PX * rng.random(len(pairs.images)) ** 0.5
    shifts = np.column_stack([np.cos(angles), np.sin(angles)]) * lengths[:, None]
    pairs.rewrite(
        lambda i, p: cv2.warpAffine(p, np.column_stack([np.eye(2), shifts[i]]), (1024, 1024), flags=cv2.INTER_CUBIC)
    )
    cropped, scores = pairs.run(supplied=False)
    print(f"shifted within the frame, so that {cropped['hidden_by']} are lost: {described(scores)}")
    pairs.rewrite(lambda _, pixels: pixels, shifts)
    shifted, scores = pairs.run(supplied=False)
    print(f"shifted: {described(scores)}")
    print(f"shifted, not aligned: {described(pairs.run(supplied=False, align=False)[1])}")

    # The pairs are not quite aligned to begin with, so it is the change in the measured shift that must be right.
    first, second = (
        {Path(s["name"]).stem: s["shift_m"] for s in run["post"] if s["buildings"]} for run in (plain, shifted)
    )
    errors = [
        np.hypot(*(np.subtract(second[stem], first[stem]) / (GSD, -GSD) - shift))
        if first[stem] and second.get(stem)
        else np.inf
        for image, shift in zip(pairs.images, shifts, strict=True)
        if (stem := image.place) in first
    ]
    print(
        f"{np.less_equal(errors, 1).sum()} of {len(errors)} shifts within 1 px; median error {np.median(errors):.2f} px"
    )


def clouds(pairs: Pairs, photograph: Path) -> None:
    """Lay the opaque parts of a real cloud over each after-image, in blobs with soft edges."""
    with rasterio.open(photograph) as file:
        cloud = file.read().transpose(1, 2, 0)
    brightness = cv2.blur(cloud.min(axis=2), (256, 256))[128:-128, 128:-128]
    top, left = np.unravel_index(brightness.argmax(), brightness.shape)
    texture = cv2.resize(cloud[top : top + 256, left : left + 256], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    texture = np.pad(texture, ((0, 896), (0, 896), (0, 0)), mode="symmetric")
    rng, covers = np.random.default_rng(0), []

    def overcast(gain: float, number: int, pixels: np.ndarray) -> np.ndarray:
        opacity = (5 * cv2.resize(rng.standard_normal((5, 5)), (1024, 1024), interpolation=cv2.INTER_CUBIC)).clip(0, 1)
        for left, top, right, bottom in shapely.bounds(pairs.images[number].shapes).clip(0, 1023).astype(int):
            covers.append(opacity[top : bottom + 1, left : right + 1].mean())
        return (pixels + (texture * gain - pixels.astype(float)) * opacity[..., None]).astype(np.uint8)

    def not_observed() -> np.ndarray:
        pairs.run(supplied=True)
        return np.array(read_table(pairs.folder / "out.gpkg").columns["damage"]) == "not-observed"

    pairs.rewrite(lambda _, pixels: pixels)
    print(f"without cloud: {not_observed().mean():.2%} not observed")
    for name, gain in (("dull cloud", 1), ("white cloud", 250 / texture.max(axis=(0, 1)))):
        covers.clear()
        pairs.rewrite(partial(overcast, gain))
        hidden, covered, clear = not_observed(), np.array(covers) > 0.99, np.array(covers) < 0.01
        print(f"under {name}: {hidden[covered].mean():.2%} of {covered.sum()}", end="; ")
        print(f"beside it: {hidden[clear].mean():.2%} of {clear.sum()}")


def linked(labels: list[Path], folder: Path) -> Path:
    for label in labels:
        for file in (label, *(label.parents[1] / "images").glob(f"{label.stem}.*")):
            (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
            (folder / file.parent.name / file.name).symlink_to(file.resolve())
    return folder


def left_out(xbd: Path, disaster: str, steps: int) -> None:
    """Train without a disaster, and grade all of its buildings from the after-images alone."""
    labels = [label for part in ("train", "post_only") for label in xbd_labels(xbd / part)]
    own = [label for label in labels + xbd_labels(xbd / "test") if label.name.startswith(disaster)]
    with tempfile.TemporaryDirectory() as name:
        rest, model = linked([label for label in labels if label not in own], Path(name, "rest")), Path(name, "m.onnx")
        overlens.train("damage", rest, model, steps=steps, workers=1)
        after = linked([label for label in own if "_post_" in label.name], Path(name, "after"))
        matrix = np.array(overlens.evaluate(model, after, workers=1)["confusion"])
    figures = (
        f"{grade} {f1:.2f} of {count}"
        for grade, f1, count in zip(GRADES, class_f1(matrix), matrix.sum(axis=1), strict=True)
    )
    print(f"{disaster} left out: {', '.join(figures)}", flush=True)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--model", default="damage")
    parser.add_argument("--part", default="test", help="the folder of xbd/ to measure on")
    parser.add_argument("--left-out", action="append", metavar="DISASTER", help="train without it, and grade it")
    parser.add_argument("--steps", type=int, default=1000, help="of each training without a disaster")
    options = parser.parse_args()
    xbd = options.data / "xbd"
    for disaster in options.left_out or ():
        left_out(xbd, disaster, options.steps)
    if not options.left_out:
        summary = overlens.evaluate(options.model, xbd / options.part)
        print(
            json.dumps(
                {
                    key: summary[key]
                    for key in ("damage_f1", "class_f1_by_area", "class_f1", "calibration_error", "xview2")
                }
            )
        )
        with tempfile.TemporaryDirectory() as name:
            pairs = Pairs(xbd / options.part, Path(name), options.model)
            accuracy_and_shifts(pairs)
            clouds(pairs, options.data / "formats" / "image_2000px.tif")


if __name__ == "__main__":
    main()
