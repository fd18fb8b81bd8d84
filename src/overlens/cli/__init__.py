"""The `overlens` command."""

import gc
import io
import os
import signal
import sys

from overlens.errors import OverlensError

_MAPPING = {"buildings", "damage", "objects", "landcover", "classify", "landing", "inspect", "demo", "view"}


def main() -> None:
    # Nothing here multiplies large matrices in NumPy, whose idle threads would take time from the workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A VRT can have any format as a member, and these write files when they are read.
    os.environ.setdefault("GDAL_SKIP", "MRF OGR_VRT")
    os.environ.setdefault("GDAL_ENABLE_WMS_CACHE", "NO")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file name must not fail a finished run
    # Unwinding removes the drafts, where the default action would leave them behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Imports make many objects that live to the end. Collecting among them, then and at exit, only takes time.
    gc.set_threshold(250_000)
    # PyTorch and Dask take stock of what is installed, so their commands see it all.
    if _MAPPING.intersection(sys.argv[1:2]) and not any(word.startswith("--cluster") for word in sys.argv):
        sys.meta_path.insert(0, _WithoutPandas())
    from overlens.cli.commands import app

    try:
        app(prog_name="overlens")
    except (OverlensError, OSError) as error:
        from overlens.links import public_name, without_secrets

        for argument in sys.argv:  # a URL may have been given where only a file will do
            public_name(argument)
        print(f"Error: {without_secrets(str(error))}", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()


class _WithoutPandas:
    """Keeps pyogrio and Arrow from importing pandas unasked, which takes a quarter of a short run."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name in ("pandas", "geopandas"):
            raise ModuleNotFoundError(f"This command leaves {name} out.", name=name)
