"""Time the writing of footprints in each vector format, and show how time and memory grow with their number."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import shapely
from measure import timed

from overlens.labels.output import Features, VectorOutput

SUFFIXES = (".gpkg", ".fgb", ".parquet", ".shp", ".csv", ".geojson")
COLUMNS = {"score": "float64", "image": "string", "area_m2": "float64", "class": "string"}
BATCH = 5000


def footprints(count):
    for start in range(0, count, BATCH):
        row, column = np.divmod(np.arange(start, min(start + BATCH, count)), 1000)
        east, north = 500_000.123 + 20 * column, 5_000_000.456 + 20 * row
        values = np.random.default_rng(start).random(len(row)).round(4)
        names = {"image": ["scene.tif"] * len(row), "class": ["building"] * len(row)}
        yield Features(shapely.box(east, north, east + 12, north + 9), {"score": values, "area_m2": values} | names)


def write(suffix, count):
    """Print the CPU seconds, once a first file has loaded the libraries."""
    with tempfile.TemporaryDirectory() as folder:
        output = VectorOutput(Path(folder, f"a{suffix}"), overwrite=True)
        output.write(footprints(1), COLUMNS, "EPSG:32633")
        started = time.process_time()
        output.write(footprints(count), COLUMNS, "EPSG:32633")
        print(time.process_time() - started)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs="+", default=[100, 100_000, 1_000_000])
    parser.add_argument("--formats", nargs="+", default=SUFFIXES)
    parser.add_argument("--here", action="store_true", help="write the first of each in this process")
    options = parser.parse_args()
    if options.here:
        return write(options.formats[0], options.counts[0])
    for suffix in options.formats:
        for count in options.counts:
            run = timed(sys.executable, __file__, "--here", "--formats", suffix, "--counts", count)
            print(f"{suffix:9} {count:>9,} features: {float(run.stdout):.3f} s of CPU, {run.peak_mb:.0f} MB")
    return None


if __name__ == "__main__":
    main()
