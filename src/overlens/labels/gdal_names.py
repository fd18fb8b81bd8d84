"""Name a vector file so that GDAL opens that one, and nothing else."""

import zipfile
from pathlib import Path, PurePosixPath, PureWindowsPath

from overlens.errors import LabelError
from overlens.labels.vector_formats import suffixes_in_folders
from overlens.limits import MAX_DECODED_BYTES, RECIPE_HEAD, holds_recipe, is_recipe

MISREAD = "a `!` in its path, or a `;` in its name, is taken for part of an address. Rename the file or its folder."

_MOST_PACKING = 500


def gdal_name(path: Path) -> str:
    """Return what GDAL opens for a file. Left to itself, it looks only at the top of an archive that ends in `.zip`."""
    if path.suffix.lower() != ".zip":
        if path.suffix.lower() != ".vrt" and holds_recipe(path):
            raise _disguised(path)
        if misread_by_pyogrio(path):
            raise LabelError(f"{path} cannot be read as vectors: {MISREAD}")
        return str(path.absolute())
    with zipfile.ZipFile(path) as archive:
        _require_plain(path, archive)
        members = [PurePosixPath(name) for name in archive.namelist()]
    suffixes = suffixes_in_folders()
    found = [m for m in members if m.suffix.lower() in suffixes and not m.name.startswith(".")]
    # The Shapefiles of one folder are its layers, and so are the tables of a file geodatabase.
    folders = {m.parent for m in members if m.suffix.lower() == ".gdbtable"}
    folders |= {m.parent for m in found if m.suffix.lower() == ".shp"}
    if len(inside := folders or set(found)) != 1:
        held = f"vectors in several places, such as {min(inside)} and {max(inside)}" if inside else "no vector file"
        raise LabelError(f"{path} holds {held}. Unzip it, and give the file that is meant.")
    return "/".join((f"/vsizip/{{{path}}}", *inside.pop().parts))


def misread_by_pyogrio(path: Path) -> bool:
    """Whether it would open another file than this one. It parses paths as URLs, unless they start with a drive."""
    if not set("!;") & set(whole := str(path.absolute())):
        return False
    from pyogrio.util import vsi_path

    return bool(vsi_path(whole) != whole)


def _require_plain(path: Path, archive: zipfile.ZipFile) -> None:
    size = sum(member.file_size for member in archive.infolist())
    if size > max(MAX_DECODED_BYTES, _MOST_PACKING * path.stat().st_size):
        raise LabelError(
            f"{path} unpacks to {size / 1e9:,.1f} GB, over {_MOST_PACKING} times its size. If you trust it, unzip it."
        )
    for member in archive.infolist():
        name = PureWindowsPath(member.filename)
        if ".." in name.parts:
            raise LabelError(f"{path} holds {member.filename!r}, which leads out of it. Zip the files again.")
        if name.suffix.lower() in suffixes_in_folders() - {".shp"}:  # a Shapefile is opened by its folder
            with archive.open(member) as file:
                if is_recipe(file.read(RECIPE_HEAD)):
                    raise _disguised(path)


def _disguised(path: Path) -> LabelError:
    return LabelError(f"{path} holds instructions for GDAL, which its name hides. Give the vectors themselves.")
