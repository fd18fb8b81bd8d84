"""The names that a raster of land cover gives its ids, in the tags of its band."""

import re
from collections.abc import Mapping
from typing import Any


def class_names(dataset: Any) -> dict[int, str]:
    tags = ((re.fullmatch(r"CLASS_(\d{1,9})", key), name) for key, name in dataset.tags(1).items())
    return dict(sorted((int(key[1]), name) for key, name in tags if key))


def name_classes(dataset: Any, names: Mapping[int, str]) -> None:
    dataset.update_tags(1, **{f"CLASS_{value}": name for value, name in names.items()})
