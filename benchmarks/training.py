"""How long a training waits for data, and whether kills change its model.

    python benchmarks/training.py --kills 10 -- buildings DATA --from starter --steps 2000

What follows `--` goes to `overlens train`. Each kill comes at a random moment, start-up and export included.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def train(arguments: list[str], output: Path, kill_after: float | None = None) -> dict | None:
    """Return the summary; None if the run was killed."""
    command = [sys.executable, "-m", "overlens", "train", *arguments, "-o", str(output), "--json", "--overwrite"]
    try:
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, timeout=kill_after, check=True).stdout)
    except subprocess.TimeoutExpired:
        return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("arguments", nargs="+")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        unbroken, broken, started = Path(folder, "unbroken.onnx"), Path(folder, "broken.onnx"), time.monotonic()
        summary, seconds = train(options.arguments, unbroken), time.monotonic() - started
        print("{steps} steps on {device} in {precision}; waited for data {data_wait:.1%} of the time".format(**summary))

        rng, kills = random.Random(options.seed), 0

        def moment(kills: int) -> float | None:
            return rng.uniform(0, seconds) if kills < options.kills else None

        while kills < options.kills:
            while not (summary := train(options.arguments, broken, moment(kills))):
                kills += 1
            same = broken.read_bytes() == unbroken.read_bytes()
            left = [path.name for path in Path(folder).glob(".*")]
            print(
                f"{kills} kills so far; resumed from {summary['resumed_from']}; same bytes: {same}; left over: {left}"
            )


if __name__ == "__main__":
    main()
