"""The `overlens` command."""

import os
import sys

from overlens.errors import OverlensError


def main() -> None:
    # Nothing here multiplies large matrices in NumPy, whose idle threads would take time from the workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from overlens.cli.commands import app

    try:
        app(prog_name="overlens")
    except OverlensError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
