"""`overlens.view`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from overlens.errors import require_paths, require_positive
from overlens.extras import require_extra
from overlens.files import PathLike, as_list


def view(
    paths: PathLike | Iterable[PathLike] | None = None,
    *,
    port: int | None = None,
    browser: bool = True,
    host: str = "127.0.0.1",
    output: PathLike = "overlens-results",
    gsd: float | None = None,
    bands: Sequence[int] | None = None,
    workers: int | None = None,
) -> None:
    """Serve a web map of imagery, results and models, given as files or folders, until it is interrupted.

    With no `paths` it offers rendered disasters. What is made in the map goes into the folder `output`.
    `port` is by default 8420, or any free one if that is taken. A `host` other than loopback needs the token
    in the address that is printed.
    """
    require_paths(paths=paths)
    require_positive(gsd=gsd, workers=workers)
    require_extra("app")
    from overlens.app.catalogue import Options
    from overlens.app.serving import serve

    options = Options(Path(output), gsd, bands, workers)
    serve([] if paths is None else as_list(paths), options, host=host, port=port, browser=browser)
