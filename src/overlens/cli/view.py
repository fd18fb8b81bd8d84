"""The command that opens the web map."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import overlens
from overlens.cli.options import Bands, Gsd, Workers, band_numbers


def view(
    paths: Annotated[
        list[str] | None, Argument(help="Imagery, results and models, or folders of them. By default, rendered ones.")
    ] = None,
    port: Annotated[int | None, Option(metavar="N", min=0, max=65535, help="By default 8420, or a free one.")] = None,
    browser: Annotated[bool, Option(help="Open the map in the browser.")] = True,
    host: Annotated[str, Option(metavar="ADDRESS", help="Any other than loopback needs a token.")] = "127.0.0.1",
    output: Annotated[Path, Option("--output", "-o", help="The folder for what is made in the map.")] = Path(
        "overlens-results"
    ),
    gsd: Gsd = None,
    bands: Bands = None,
    workers: Workers = None,
) -> None:
    """Explore, run, correct and estimate in a web map."""
    overlens.view(
        paths or None,
        port=port,
        browser=browser,
        host=host,
        output=output,
        gsd=gsd,
        bands=band_numbers(bands),
        workers=workers,
    )
