"""Time every command, its Python function and the web map beside the peers, and print one Markdown table.

A peer's cell is its time over ours. `outside` is the share of CPU time outside the networks and image decoding.
"""

import os
import subprocess
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

from measure import arguments
from timing.rows import COLUMNS, Rows


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("rows", nargs="*", default=["*"], help="names or patterns, such as buildings-namie or '*-chip'")
    parser.add_argument("--full", action="store_true", help="1,000 chips and 1,000 MP for every task, and every peer")
    parser.add_argument("--size", type=float, default=1, help="the share of the long inputs, for a quick try")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the inputs for the next run")
    given = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as name:
        (folder := (given.keep or Path(name)).resolve()).mkdir(exist_ok=True)
        rows = Rows(given.data.resolve(), folder, full=given.full, size=given.size).by_name()
        if not (chosen := [row for row in rows if any(fnmatch(row, pattern) for pattern in given.rows)]):
            parser.error(f"the rows are: {', '.join(rows)}")
        print_row("row", *COLUMNS)
        print("|---" * (1 + len(COLUMNS)) + "|")
        failed = []
        for row in chosen:
            try:
                cells = rows[row]()
            except subprocess.CalledProcessError:
                cells = {"notes": "failed"}
                failed.append(row)
            print_row(row, *(cells.get(column, "") for column in COLUMNS))
    sys.exit(f"These failed: {', '.join(failed)}" if failed else 0)


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
