"""Find an image's look, and its sun, in its metadata. Vendors differ on which way an azimuth points."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from overlens.errors import OverlensError
from overlens.imagery import atlanta
from overlens.imagery.look import Look, parse_look
from overlens.imagery.opening import gdal_settings, is_remote, open_dataset
from overlens.imagery.source import Source
from overlens.imagery.stac import find_item

LOOK_TAGS = ("OFF_NADIR", "LOOK_AZIMUTH", "SUN_AZIMUTH")

_SAME_LEAN = 0.1  # a metre on a building of ten. The tiles of one strip differ by much less
_UNREADABLE = (OSError, OverlensError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError)
_NITF_TAGS = ("NITF_CSEXRA_OBLIQUITY_ANGLE", "NITF_CSEXRA_AZ_OF_OBLIQUITY", "NITF_CSEXRA_SUN_AZIMUTH")
_MAXAR_KEYS = ("meanOffNadirViewAngle", "meanSatAz", "meanSunAz")
_MAXAR_TILE = re.compile(r"_R\d+C\d+(?=-)")
_MAXAR_HEAD = 100_000  # bytes; megabytes of ephemeris can follow the angles
_ASSET = re.compile(r"(-(visual|ms|pan)|_([13][AB]_|visual|analytic|pansharpened|panchromatic).*)$", re.IGNORECASE)


class Viewing(NamedTuple):
    look: Look
    sun_azimuth: float | None
    told_by: str


def shared_viewing(sources: Iterable[Source]) -> Viewing | None:
    """Return the first file's viewing, if every other file has nearly the same look."""
    found = map(find_viewing, sources)
    first = next(found)
    if first and all(other and math.dist(other.look.lean, first.look.lean) <= _SAME_LEAN for other in found):
        return first
    return None


def find_viewing(source: Source) -> Viewing | None:
    """Return what the first readable clue says."""
    path = Path(source.path)
    product = _ASSET.sub("", path.stem)
    items = dict.fromkeys((f"{path.stem}.json", f"{product}.json", f"{product}_metadata.json"))
    labels = [path.absolute().parent.parent / "labels" / f"{path.stem}.json"] if path.stem.endswith("_disaster") else []
    maxar = [_MAXAR_TILE.sub("", path.stem) + end for end in (".IMD", ".imd", ".XML", ".xml")]
    clues = (
        *([partial(_from_properties, item.properties)] if (item := find_item(source.path)) else []),
        *(partial(_from_json, file) for file in (*(path.parent / name for name in items), *labels)),
        *(partial(_from_maxar_file, path.parent / name) for name in maxar),
        partial(_from_spacenet_name, source.path),
        partial(_from_tags, source.path),
    )
    for clue in clues:
        with suppress(*_UNREADABLE, RecursionError):
            return clue()
    return None


def xbd_viewing(document: Any) -> Viewing | None:
    with suppress(*_UNREADABLE):
        return _from_xbd(document["metadata"])
    return None


def _viewing(told_by: str, angle: Any, azimuth: Any, sun: Any, *, to_sensor: bool = False) -> Viewing:
    """`to_sensor` says that the azimuth is the bearing from the ground to the sensor, the opposite of a look's."""
    look = parse_look((abs(float(angle)), azimuth))
    if to_sensor:
        look = Look(look.angle, round((look.azimuth + 180) % 360, 6))
    with suppress(TypeError, ValueError):
        if abs(float(sun)) <= 360:
            return Viewing(look, float(sun) % 360, told_by)
    return Viewing(look, None, told_by)


def _from_xbd(told: Any) -> Viewing:
    return _viewing("its xBD label", *map(told.get, ("off_nadir_angle", "target_azimuth", "sun_azimuth")))


def _from_json(path: Path) -> Viewing:
    document = json.loads(path.read_bytes())
    if "properties" not in document:
        return _from_xbd(document["metadata"])
    return _from_properties(document["properties"])


def _from_properties(told: Any) -> Viewing:
    if "view:azimuth" not in told:
        angles = map(told.get, ("view_angle", "satellite_azimuth", "sun_azimuth"))
        return _viewing("Planet's metadata", *angles, to_sensor=True)
    # STAC measures the azimuth at the sensor, but Maxar's and Planet's items hold their own, measured at the ground.
    to_sensor = any(key == "ard_metadata_version" or key.startswith("pl:") for key in told)
    angle = told.get("view:off_nadir", told.get("view:incidence_angle"))
    return _viewing("its STAC item", angle, told["view:azimuth"], told.get("view:sun_azimuth"), to_sensor=to_sensor)


def _from_maxar_file(path: Path) -> Viewing:
    with path.open("rb") as file:
        return _from_maxar(file.read(_MAXAR_HEAD).decode("latin-1"))


def _from_maxar(text: str) -> Viewing:
    """Read `meanSatAz = 24.1;` or `<MEANSATAZ>2.41e+01</MEANSATAZ>`."""
    found = (re.search(rf"\b{key}\s*[=>]\s*([-+.\de]+)", text, re.IGNORECASE) for key in _MAXAR_KEYS)
    return _viewing("Maxar's metadata", *(match and match[1] for match in found), to_sensor=True)


def _from_spacenet_name(path: str) -> Viewing:
    collect, angle = atlanta.find_collect(path)
    return _viewing("its SpaceNet 4 name", angle, atlanta.AZIMUTHS[collect], atlanta.SUN_AZIMUTH)


def _from_tags(path: str) -> Viewing:
    with ExitStack() as closing, gdal_settings():
        dataset = open_dataset(path, closing)
        tags = dataset.tags()
        if LOOK_TAGS[0] in tags:
            return _viewing("its tags", *map(tags.get, LOOK_TAGS))
        if _NITF_TAGS[0] in tags:
            return _viewing("its NITF header", *map(tags.get, _NITF_TAGS), to_sensor=True)
        # For this domain GDAL tries dozens of vendors' file names, and over a network each is a request.
        vendors = {} if is_remote(path) else dataset.tags(ns="IMD")
    if centres := [key for key, value in vendors.items() if key.endswith(".LOCATION_TYPE") and value == "Center"]:
        return _from_dimap(vendors, centres[0].removesuffix("LOCATION_TYPE"))
    return _from_maxar("\n".join(f"{key}={value}" for key, value in vendors.items()))


def _from_dimap(tags: Mapping[str, str], centre: str) -> Viewing:
    """AZIMUTH_ANGLE is the direction of the scan. The two incidences place the satellite about it."""
    scan, across, along, angle = (
        float(tags[f"{centre}Acquisition_Angles.{name}"])
        for name in ("AZIMUTH_ANGLE", "INCIDENCE_ANGLE_ACROSS_TRACK", "INCIDENCE_ANGLE_ALONG_TRACK", "VIEWING_ANGLE")
    )
    aside = math.degrees(math.atan2(math.tan(math.radians(across)), math.tan(math.radians(along))))
    sun = tags.get(f"{centre}Solar_Incidences.SUN_AZIMUTH")
    return _viewing("Airbus's metadata", angle, (scan - aside) % 360, sun, to_sensor=True)
