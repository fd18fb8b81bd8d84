"""Score turbine models on the test tiles, on Iowa's at other scales, and on towns that have no turbine."""

import shutil
import tempfile
from pathlib import Path

import cv2
from measure import arguments

import overlens


def rescaled(source, factor, folder):
    shutil.copytree(source, folder, copy_function=shutil.copyfile, ignore=shutil.ignore_patterns("*.jpg"))
    (folder / "images").chmod(0o755)
    for image in (source / "images").iterdir():
        kernel = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
        pixels = cv2.resize(cv2.imread(str(image)), None, fx=factor, fy=factor, interpolation=kernel)
        cv2.imwrite(str(folder / "images" / f"{image.stem}.png"), pixels)
    return folder


def main():
    parser = arguments(__doc__)
    parser.add_argument("models", nargs="*", default=["objects"])
    given = parser.parse_args()
    iowa = given.data / "turbines/iowa/test"
    with tempfile.TemporaryDirectory() as name:
        sets = {"iowa": iowa, "dryland": given.data / "turbines/dryland/test"}
        sets |= {f"iowa x {factor}": rescaled(iowa, factor, Path(name, str(factor))) for factor in (0.5, 2)}
        for model in given.models:
            for label, data in sets.items():
                scores = overlens.evaluate(model, data)
                print(model, label, {key: round(scores[key], 3) for key in ("ap50", "ap25", "precision", "recall")})
            towns = sorted((given.data / "xbd/test/images").glob("*pre_disaster*"))
            found = overlens.objects(towns, Path(name, "towns.gpkg"), model=model, gsd=0.5, overwrite=True)
            print(model, f"{found['objects']} false turbines in {len(towns) * 0.512**2:.1f} square km of xBD")


if __name__ == "__main__":
    main()
