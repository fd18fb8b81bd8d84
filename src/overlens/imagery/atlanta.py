"""SpaceNet 4's 27 collects of Atlanta, all from one pass of WorldView-2."""

import re

SUN_AZIMUTH = 164.0
# The azimuth of each collect's look, in the order taken: the opposite of `meanSatAz` in Maxar's metadata,
# as the Atlanta scene-selection notebook of uw-cryo/asp_plot lists it.
AZIMUTHS = {
    "103001000392F600": 182.8,
    "1030010003315300": 181.1,
    "103001000307D800": 178.8,
    "1030010003127500": 175.5,
    "1030010002649200": 170.3,
    "1030010002B7D800": 162.2,
    "1030010003993E00": 152.0,
    "1030010003D22F00": 124.5,
    "10300100023BC100": 83.8,
    "1030010003CAF100": 56.5,
    "10300100039AB000": 42.6,
    "1030010003C92000": 35.2,
    "103001000352C200": 30.9,
    "1030010003472200": 28.1,
    "10300100036D5200": 26.1,
    "1030010003697400": 25.5,
    "1030010003895500": 24.3,
    "1030010003832800": 23.3,
    "10300100035D1B00": 22.5,
    "1030010003CCD700": 21.9,
    "1030010003713C00": 21.3,
    "10300100033C5200": 20.8,
    "1030010003492700": 20.5,
    "10300100039E6200": 20.1,
    "1030010003BDDC00": 19.8,
    "1030010003CD4300": 19.5,
    "1030010003193D00": 18.9,
}
_NAME = re.compile(r"nadir(\d+)_catid_([0-9A-F]{16})", re.IGNORECASE)


def find_collect(path: str) -> tuple[str, float | None]:
    """Return the catalogue id and the angle that a file or its folders are named for.

    >>> find_collect("Atlanta_nadir7_catid_1030010003D22F00/Pan-Sharpen/a.tif"), find_collect("a.tif")
    (('1030010003D22F00', 7.0), ('', None))
    """
    names = _NAME.findall(path)
    return (names[-1][1].upper(), float(names[-1][0])) if names else ("", None)
