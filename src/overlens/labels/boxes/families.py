"""Group fine-grained classes into families, such as kinds of truck."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from overlens.errors import LabelError
from overlens.files import PathLike
from overlens.labels.boxes.xview_classes import CHILDREN, NAMES, OTHER_SPELLINGS
from overlens.labels.spelling import class_key
from overlens.limits import parse_toml, read_settings

_FORM = 'Give each family a list of classes, as in `Truck = ["Pickup", "Tanker"]`.'


def read_hierarchy(name_or_path: PathLike) -> dict[str, str]:
    """Return each class's family, from `xview` or from a TOML or JSON file.

    >>> read_hierarchy("xview")["Bus"]
    'Passenger Vehicle'
    """
    if str(name_or_path).lower() == "xview":
        parents = {i: NAMES[parent] for parent, children in CHILDREN.items() for i in (parent, *children)}
        ids = {name: i for i, name in NAMES.items()} | OTHER_SPELLINGS
        return {name: parents[i] for name, i in ids.items() if i in parents}
    path = Path(name_or_path)
    if not path.is_file():
        raise LabelError(f"{path} is not a file. Give a hierarchy in TOML or JSON, or `xview` for the built-in one.")
    try:
        families = (json.loads if path.suffix.lower() == ".json" else parse_toml)(read_settings(path))
    except (OSError, ValueError, RecursionError) as error:
        raise LabelError(f"{path} cannot be read: {error}. {_FORM}") from error
    if not isinstance(families, dict) or not families:
        raise LabelError(f"{path} names no family. {_FORM}")
    seen: dict[str, str] = {}
    for family, classes in families.items():
        if not isinstance(classes, list) or not all(isinstance(name, str) for name in classes):
            raise LabelError(f"{path} does not give {family!r} a list of names. {_FORM}")
        for name in classes:
            if (first := seen.setdefault(class_key(name), family)) != family:
                raise LabelError(f"{path} has {name!r} in both {first!r} and {family!r}. Keep it in one.")
    return {name: family for family, classes in families.items() for name in classes}


def families_of(classes: Iterable[str], hierarchy: Mapping[str, str]) -> dict[str, str]:
    """Return the family of each of these classes. One that has none is its own.

    >>> families_of(["small-car", "truck", "pylon"], {"Small Car": "Car", "Tanker": "Truck"})
    {'small-car': 'Car', 'truck': 'Truck', 'pylon': 'pylon'}
    """
    known = {class_key(family): family for family in hierarchy.values()}
    known |= {class_key(name): family for name, family in hierarchy.items()}
    return {name: known.get(class_key(name), name) for name in classes}
