"""Cut a town without turbines into chips at several pixel sizes: recipes/turbine_negatives.py SCENE OUT"""

import sys
from pathlib import Path

from overlens.imagery.grid import Scale, plan_grid
from overlens.imagery.mosaic import open_mosaics
from overlens.imagery.picture import encode_picture
from overlens.imagery.reader import Reader, cells_touching

(mosaic,), out = open_mosaics([sys.argv[1]]), Path(sys.argv[2])
out.mkdir(parents=True, exist_ok=True)
for gsd in (0.5, 1, 2, 4):
    grid = plan_grid(mosaic, Scale(gsd, gsd, gsd))
    with Reader(mosaic, grid) as reader:
        for cell in cells_touching(mosaic, grid, 320):
            if (image := reader.read(cell)) and image.valid.sum() > 0.7 * 320**2:
                (out / f"town {gsd} m {cell.left} {cell.top}.jpg").write_bytes(encode_picture(image.pixels, ".jpg"))
