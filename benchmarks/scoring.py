"""Time the SpaceNet scorer on 20,000 generated buildings in one image, beside solaris."""

import json
import tempfile
from pathlib import Path

import numpy as np
import shapely
from measure import OVERLENS, peer, timed

from overlens.arrays import Floats

COUNT = 20_000

# Importing solaris whole needs TensorFlow and GDAL's bindings, so its two parent packages are left empty.
SOLARIS = """
import os, sys, sysconfig, types, warnings
warnings.simplefilter("ignore")
os.environ["TQDM_DISABLE"] = "1"
for name in ("solaris", "solaris.eval"):
    sys.modules[name] = types.ModuleType(name)
    sys.modules[name].__path__ = [os.path.join(sysconfig.get_path("purelib"), *name.split("."))]
from solaris.eval.base import Evaluator
evaluator = Evaluator(sys.argv[1])
evaluator.load_proposal(sys.argv[2], conf_field_list=["Confidence"], proposalCSV=True)
(counts,) = evaluator.eval_iou_spacenet_csv(miniou=0.5, min_area=20)
print([int(counts[key]) for key in ("TruePos", "FalsePos", "FalseNeg")])
"""


def write(path: Path, corners: Floats, last_column: str, values: Floats) -> Path:
    outlines = shapely.to_wkt(shapely.polygons(corners), rounding_precision=2)
    rows = (f'AOI_1_City_img1,{i},"{outline}",{values[i]}\n' for i, outline in enumerate(outlines))
    path.write_text(f"ImageId,BuildingId,PolygonWKT_Pix,{last_column}\n" + "".join(rows))
    return path


def main() -> None:
    solaris = peer(
        "solaris", "geopandas==0.12.2 fiona<1.10 pandas<2 numpy<2 shapely==2.0.7 tqdm", "--no-deps solaris==0.4.0"
    )
    rng = np.random.default_rng(COUNT)
    centres = 40.0 * np.column_stack(np.divmod(np.arange(COUNT), 142))[:, None]
    angles = np.linspace(0, 2 * np.pi, 8, endpoint=False) + rng.uniform(0, 1, (COUNT, 1))
    corners = centres + np.dstack([np.cos(angles), np.sin(angles)]) * rng.uniform(10, 18, (COUNT, 8, 1))
    with tempfile.TemporaryDirectory() as name:
        truth = write(Path(name, "truth.csv"), corners, "PolygonWKT_Geo", np.ones(COUNT))
        moved = corners + rng.normal(0, 4, (COUNT, 1, 2))
        proposals = write(Path(name, "proposals.csv"), moved, "Confidence", rng.random(COUNT))
        ours = timed(OVERLENS, "score", "spacenet", truth, proposals, "--json", repeats=5)
        theirs = timed(solaris / "python", "-c", SOLARIS, truth, proposals)
    print(f"overlens: {ours}, counts {[json.loads(ours.stdout)[key] for key in ('tp', 'fp', 'fn')]}")
    print(f"solaris: {theirs}, counts {theirs.stdout.strip()}, {theirs.seconds / ours.seconds:.0f} times as long")


if __name__ == "__main__":
    main()
