"""Read a STAC item: which of its assets hold the picture, and where they are."""

import base64
import json
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from overlens.errors import ImageryError
from overlens.imagery.bands import COLOURS
from overlens.imagery.remote import pauses, remedy_for, request_url, unreachable
from overlens.links import is_url, public_name

_SUFFIXES = (".json", ".geojson")
_RASTER_SUFFIXES = (".tif", ".tiff", ".jp2")
_IN_API = re.compile(r"/collections/[^/]+/items/[^/]+/?$")
_NOT_THE_PICTURE = re.compile("thumbnail|overview|preview|metadata|mask|cloud|snow|saturation")
_MOST_BYTES = 16 << 20
_TIMEOUT_S = 60

_fetched: dict[str, "Item"] = {}


@dataclass(frozen=True)
class Item:
    assets: tuple[str, ...]  # one raster, or the red, the green and the blue one
    colours: tuple[int, ...] | None  # the numbers of those bands in the one raster, if the item tells
    properties: dict[str, Any]


def is_item(path: str) -> bool:
    """Whether a scene is to be read as a STAC item. A URL is judged by its form."""
    if is_url(path):
        place = path.partition("?")[0].lower()
        return place.endswith(_SUFFIXES) or (bool(_IN_API.search(place)) and not place.endswith(_RASTER_SUFFIXES))
    if not (path.lower().endswith(_SUFFIXES) and Path(path).is_file() and Path(path).stat().st_size <= _MOST_BYTES):
        return False
    text = Path(path).read_bytes().replace(b"\0", b"")  # PowerShell saves UTF-16
    return b'"stac_version"' in text and b'"FeatureCollection"' not in text


def find_item(path: str) -> Item | None:
    """Return the item that a scene is, if it is one."""
    if not is_item(path):
        return None
    if not is_url(path):
        return _parse(path, Path(path).read_bytes(), path)
    return _fetched.get(path) or _fetched.setdefault(path, _parse(path, *_fetch(path)))


def forget_item(path: str) -> None:
    """Have an item fetched anew, as the signatures in it expire."""
    _fetched.pop(path, None)


def _fetch(name: str) -> tuple[bytes, str]:
    """Return the document, and the URL that its links are relative to."""
    from http.client import HTTPException, IncompleteRead
    from urllib.request import Request, urlopen

    if not (url := request_url(name)).lower().startswith(("http://", "https://")):
        raise ImageryError(f"{name} is a STAC item, and those are not read from buckets. Give its https:// address.")
    waits = pauses(answered_before=False)
    while True:
        try:
            parts = urlsplit(url)
            login, _, host = parts.netloc.rpartition("@")
            request = Request(parts._replace(netloc=host).geturl(), headers={"User-Agent": "overlens"})
            if login:
                request.add_unredirected_header("Authorization", f"Basic {_base64(unquote(login))}")
            with urlopen(request, timeout=_TIMEOUT_S) as response:
                if len(text := response.read(_MOST_BYTES + 1)) > _MOST_BYTES:
                    raise ImageryError(f"{name} is over {_MOST_BYTES >> 20} MB. Give one STAC item.")
                if response.length:
                    raise IncompleteRead(text, response.length)
                final = urlsplit(response.url)
            return text, (final._replace(netloc=parts.netloc) if final[:2] == (parts.scheme, host) else final).geturl()
        except (OSError, HTTPException, ValueError) as error:
            cause = str(error)
        if remedy_for(cause) or not waits:
            raise unreachable(name, cause)
        time.sleep(waits.pop(0))


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _parse(name: str, text: bytes, base: str) -> Item:
    try:
        document = json.loads(text)
        if (kind := document.get("type")) != "Feature":
            raise ImageryError(f"{name} is not a STAC item: its type is {kind!r}. Give one item, or several.")
        chosen = _choose(name, document["assets"])
        names = _band_names(chosen[0])
        colours = tuple(names.index(colour) + 1 for colour in COLOURS) if set(COLOURS) <= set(names) else None
        assets = tuple(_locate(name, base, asset["href"]) for asset in chosen)
        return Item(assets, colours, dict(document["properties"]))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ImageryError(f"{name} cannot be read as a STAC item: {cause}. Give an item, or a raster.") from None


def _choose(name: str, assets: dict[str, Any]) -> list[Any]:
    """Take the picture made for viewing, else a raster with all three colours, else one for each, else the only one."""
    rasters = {key: asset for key, asset in assets.items() if _is_picture(key, asset)}

    def only(keys: list[str]) -> Any:
        # Some catalogues offer each raster as JPEG 2000 too.
        keys = [key for key in keys if "jp2" not in (rasters[key].get("type") or "")] or keys
        return rasters[keys[0]] if len(keys) == 1 else None

    bands = {key: _band_names(asset) for key, asset in rasters.items()}
    choices = (
        [rasters.get("visual")],
        [only([key for key in rasters if "visual" in (rasters[key].get("roles") or ()) and len(bands[key]) != 1])],
        [only([key for key in rasters if set(COLOURS) <= set(bands[key])])],
        [rasters.get(colour) or only([key for key in rasters if bands[key] == [colour]]) for colour in COLOURS],
        [only(list(rasters))],
    )
    if chosen := next(filter(all, choices), None):
        return chosen
    raise ImageryError(
        f"{name} does not tell which of its assets is the colour picture: {', '.join(assets) or 'it has none'}. "
        "Give that asset's own address."
    )


def _is_picture(key: str, asset: Any) -> bool:
    kind, roles = asset.get("type") or "", asset.get("roles") or ()
    raster = "tiff" in kind or "jp2" in kind or asset["href"].partition("?")[0].lower().endswith(_RASTER_SUFFIXES)
    return raster and (key == "visual" or not any(map(_NOT_THE_PICTURE.search, (key, *roles))))


def _band_names(asset: Any) -> list[str]:
    """STAC 1.1 moved `eo:bands` into `bands`, and lets an asset of one band speak for it."""
    bands = asset.get("eo:bands") or asset.get("bands") or ([asset] if "eo:common_name" in asset else [])
    names = (band.get("common_name") or band.get("eo:common_name") or band.get("name") or "" for band in bands)
    return [name.lower() for name in names]


def _locate(name: str, base: str, href: str) -> str:
    if is_url(base):
        href = urljoin(base, href)
        if urlsplit(href).scheme not in ("http", "https", "s3"):
            raise ImageryError(f"{name} has its picture at {public_name(href)}. Only HTTP and S3 are followed.")
    if is_url(href):
        return public_name(href)
    file = Path(base).parent / href
    return str(file if file.exists() else Path(base).parent / unquote(href))
