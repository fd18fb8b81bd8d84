"""Give a call files in place of the arrays, data sets and frames that its user holds in memory."""

import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from contextvars import ContextVar
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, ParamSpec, Protocol, TypeAlias, TypeVar, overload

from affine import Affine
from rasterio.crs import CRS

from overlens.api.result import Result
from overlens.engine.cluster import ClusterError
from overlens.errors import ImageryError, OutputError, OverlensError
from overlens.files import PathLike, as_list, require_apart
from overlens.imagery import held_datasets
from overlens.imagery.held_arrays import save_array, save_xarray
from overlens.imagery.mosaic import Mosaic


class Array(Protocol):
    """A NumPy array, or an xarray DataArray."""

    def __array__(self) -> Any: ...


class Dataset(Protocol):
    """An open rasterio data set."""

    def read_masks(self) -> Any: ...


class Frame(Protocol):
    """A GeoDataFrame, or a GeoSeries."""

    def to_crs(self, crs: Any) -> Any: ...


Scene: TypeAlias = PathLike | Dataset | Array
Scenes: TypeAlias = Scene | Iterable[Scene]
Layer: TypeAlias = PathLike | Frame

_P = ParamSpec("_P")
_R = TypeVar("_R")
_call: ContextVar[ExitStack] = ContextVar("call")


def staged(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Let a function make a `Staging`, which is closed when the function ends."""

    @wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        with ExitStack() as closing:
            closing.callback(_call.reset, _call.set(closing))
            return function(*args, **kwargs)

    return call


class Staging:
    """The temporary files of one call to a `staged` function. They go with its result, or at its end if it has none."""

    def __init__(self, transform: Affine | None = None, crs: object = None) -> None:
        self._transform, self._crs = transform, _checked_crs(transform, crs)
        self.originals: list[Path] = []  # the files behind data sets, which no output may replace
        self._files: list[Path] = []
        self._earlier: list[Result] = []  # results that were given as inputs, whose files this one may need
        self._placed = self._handed_over = False
        _call.get().push(self._close)

    def scene_or_layer(self, given: Scene | Layer) -> PathLike:
        path = self.file(given, "frame") if hasattr(given, "to_crs") else self._raster(given, "array", "array")
        self._require_placed()
        return path

    def scenes(self, given: Scenes) -> list[str]:
        names = self._scenes(given, "array")
        self._require_placed()
        return names

    def sides(self, pre: Scenes | None, post: Scenes) -> tuple[list[str] | None, list[str]]:
        names = None if pre is None else self._scenes(pre, "pre"), self._scenes(post, "post")
        self._require_placed()
        return names

    @overload
    def file(self, given: Scene | Layer, name: str) -> PathLike: ...
    @overload
    def file(self, given: Scene | Layer | None, name: str) -> PathLike | None: ...
    def file(self, given: Any, name: str) -> PathLike | None:
        """Return a file for a layer, or for a raster that goes with the scene. Such an array is laid over it."""
        if hasattr(given, "to_crs"):
            from overlens.labels.frames import save_frame  # loads a second GDAL, which can otherwise wait

            save_frame(given, path := self._new(name, f"{name}.parquet"))
            return path
        return None if given is None else self._raster(given, name, name, placing=False)

    def output(self, given: PathLike | None, name: str) -> PathLike:
        if given is None:
            return self._new("output", name)
        require_apart([Path(given)], self.originals)
        return given

    def result(self, summary: dict[str, Any], mosaics: Sequence[Mosaic], crs: str | None) -> Result:
        """Return the result, which keeps the files from now on."""
        self._handed_over = True
        # As --json prints it, even if an option was one of NumPy's numbers.
        summary = json.loads(json.dumps(summary, default=lambda value: value.tolist()))
        summary["notes"] = [self._plainly(note) for note in summary["notes"]]
        return Result(summary, mosaics, crs, keeps=self)

    def _close(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, ClusterError) and self._files and str(self._folder) in str(error):
            error.args = (
                "The cluster's workers cannot see imagery that is in this program's memory. Save it where they can, "
                'and give its path or URL; or use cluster="local".',
            )
        elif isinstance(error, OverlensError):
            error.args = (self._plainly(str(error)),)
        if self._files and (error or not self._handed_over):
            shutil.rmtree(self._folder, ignore_errors=True)

    def _scenes(self, given: Any, role: str) -> list[str]:
        alone = isinstance(given, str | bytes | os.PathLike | Mapping) or not isinstance(given, Iterable)
        if alone or _is_array(given):
            return as_list(self._raster(given, role, role))
        return as_list([self._raster(each, role, f"{role}-{number}") for number, each in enumerate(given, 1)])

    def _raster(self, given: Any, role: str, stem: str, *, placing: bool = True) -> PathLike:
        if isinstance(given, Result):
            self._earlier.append(given)
            return os.fspath(given)
        if isinstance(given, str | os.PathLike):
            return given
        if hasattr(given, "read_masks"):
            if given.closed:
                raise ImageryError(f"The data set given as {stem} is closed. Give it inside its `with` block.")
            self.originals += held_datasets.files_behind(given)
            name = held_datasets.file_name(given) or f"{stem}.tif"
            return held_datasets.as_file(given, self._new(role, name))
        if not _is_array(given) or hasattr(given, "columns"):
            raise OverlensError(
                f"{'A scene' if placing else role} is of type {type(given).__name__}. "
                "Give a path; or for imagery an open rasterio data set or an array; or for shapes a GeoDataFrame."
            )
        path = self._new(role, f"{stem}.tif")
        try:
            if hasattr(given, "dims"):
                save_xarray(given, path)
            else:
                save_array(given, path, *((self._transform, self._crs) if placing else ()))
                self._placed |= placing
        except OSError as error:
            raise OutputError(
                f"{stem} cannot be copied to {self._folder.parent}: {error}. Make room there, or set TMPDIR."
            ) from error
        return path

    def _require_placed(self) -> None:
        if self._transform is not None and not self._placed:
            raise OverlensError("transform= and crs= place a NumPy array, and no scene is one. Leave them out.")

    @cached_property
    def _folder(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="overlens-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return folder

    def _new(self, role: str, name: str) -> Path:
        """Scenes of one role share a folder, as the tiles of one strip must."""
        path = self._folder / role / name
        if path.exists():
            path = path.with_stem(f"{len(self._files)}-{path.stem}")
        path.parent.mkdir(exist_ok=True)
        self._files.append(path)
        return path

    def _plainly(self, message: str) -> str:
        """Leave out the temporary folders, which mean nothing to the user."""
        for folder in {file.parent for file in self._files}:
            message = message.replace(f"{folder}{os.sep}", "")
        return message


def _is_array(given: Any) -> bool:
    return getattr(given, "ndim", 0) >= 2  # with one dimension it may be a list of paths


def _checked_crs(transform: Affine | None, crs: object) -> Any:
    if (transform is not None or crs is not None) and not isinstance(transform, Affine):
        raise OverlensError(
            f"transform= is {transform!r}. To place an array, give an Affine, such as a data set's `transform`."
        )
    try:
        return None if crs is None else CRS.from_user_input(crs)
    except ValueError as error:
        raise OverlensError(f"crs= is not a CRS: {error} Give one such as 'EPSG:32633'.") from error
