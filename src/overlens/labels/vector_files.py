"""Tell which files are vectors, without loading a library that reads them."""

from pathlib import Path

from overlens.files import PathLike, files_under
from overlens.labels.vector_formats import formats, suffixes_in_folders

VECTOR_SUFFIXES = suffixes_in_folders()
NAMED_SUFFIXES = VECTOR_SUFFIXES | {".zip"}  # labels when they are named; in a folder they could be anything
OBJECT_SUFFIXES = frozenset(formats())


def label_files(folder: Path, but: PathLike | None = None) -> list[Path]:
    """List a folder's vector files, passing over JSON that is only the imagery's metadata."""
    passed_over = None if but is None else Path(but).resolve()
    return [
        path
        for path in files_under(folder, VECTOR_SUFFIXES)
        if path.resolve() != passed_over
        and (path.suffix.lower() != ".json" or b'"FeatureCollection"' in path.read_bytes())
    ]
