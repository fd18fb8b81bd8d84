"""Kill the web map's server while several tabs edit, many times, and count the acknowledged edits lost."""

import argparse
import random
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
from viewing import only_layer, viewing, write_graded

from overlens.labels.names import GRADES
from overlens.review.store import Reviews

FEATURES, TABS = 1000, 3


def edit_until_killed(
    client: httpx.Client, layer: str, layout: str, tab: str, begun: threading.Event
) -> dict[str, tuple]:
    """Return what each edit that was acknowledged said, by its id."""
    rng, acknowledged = random.Random(tab), {}
    with suppress(httpx.TransportError):
        while True:
            edit = {"action": "regrade", "feature": rng.randrange(FEATURES), "label": rng.choice(GRADES)}
            answer = client.post(f"{layer}/edits", json=edit | {"tab": tab, "layout": layout}).raise_for_status()
            acknowledged[answer.json()["id"]] = tuple(edit.values())
            begun.set()
    return acknowledged


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    kills, rng = parser.parse_args().kills, random.Random(0)
    acknowledged, lost, mid_write = {}, set(), 0
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(TABS) as pool:
        write_graded(result := Path(name, "graded.gpkg"), FEATURES, (0, 0, 1000, 1000), "EPSG:3857")
        for kill in range(kills):
            with viewing(Path(name), result) as (server, client):
                (_, layer, info), begun = only_layer(client), threading.Event()
                tabs = [
                    pool.submit(edit_until_killed, client, layer, info["layout"], f"{kill}-{tab}", begun)
                    for tab in range(TABS)
                ]
                begun.wait(60)
                time.sleep(rng.uniform(0, 0.5))
                server.kill()
                for tab in tabs:
                    acknowledged |= tab.result()
            mid_write += any(Path(name).glob("*-journal"))
            stored = {edit.id: (edit.action, edit.feature, edit.label) for edit in Reviews(result).since(0)}
            lost |= {id for id, edit in acknowledged.items() if stored.get(id) != edit}
    print(
        f"{kills} kills, {mid_write} of them in mid-write: {len(acknowledged):,} edits acknowledged, {len(lost)} lost"
    )
    sys.exit(bool(lost) or not acknowledged)


if __name__ == "__main__":
    main()
