"""Render towns from 7 to 54 degrees off nadir, as a data set of buildings with their bases and roofs."""

import argparse
from pathlib import Path

from overlens.errors import OverlensError
from overlens.synthesis.views import write_views


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--towns", type=int, required=True)
    looks = parser.add_mutually_exclusive_group(required=True)
    looks.add_argument("--views", type=int, help="how many random looks at each town")
    looks.add_argument("--ladder", action="store_true", help="twelve fixed angles, each with and against the sun")
    parser.add_argument("--seed", type=int, default=0, help="another seed gives other towns, in other places")
    parser.add_argument("--no-roofs", action="store_true", help="label the bases alone")
    parser.add_argument("--overwrite", action="store_true")
    given = parser.parse_args()
    if given.towns < 1 or given.seed < 0 or (not given.ladder and given.views < 1):
        parser.error("give 1 or more for --towns and --views, and 0 or more for --seed")
    options = {"seed": given.seed, "views": given.views, "roofs": not given.no_roofs, "overwrite": given.overwrite}
    try:
        buildings = sum(write_views(given.output, number, **options) for number in range(given.towns))
    except OverlensError as error:
        parser.exit(2, f"{error}\n")
    print(f"{given.towns} rendered towns with {buildings} buildings in {given.output}")


if __name__ == "__main__":
    main()
