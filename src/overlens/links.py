"""Keep the secrets of URLs out of everything that is shown or stored.

A URL goes by its public name, in which the query and `user:password` are replaced. Only the code that makes a
request asks for the whole URL, which is held in memory.
"""

import re
from typing import Any
from urllib.parse import quote

_LOGIN = r"[^/?]*|[^/?:@\[]+:(?!\d*[/?])[^@]*"  # people paste passwords that hold slashes
_PARTS = re.compile(rf"(.*?://)(?:({_LOGIN})@)?([^?]*)(?:\?(.*))?", re.DOTALL)
_AS_PATH = re.compile(r"(https?|s3):[/\\](?![/\\])", re.IGNORECASE)  # what pathlib makes of a URL
_IN_TEXT = re.compile(r"(?<=\S\?)[\w.%-]+=[^\s'\"]*|(?<=://)[^/?\s]+(?=@)")
_HIDDEN = "hidden"
_HIDDEN_QUERY = re.compile(rf"{_HIDDEN}(-[0-9a-f]{{8}})?")
# The parameters of Amazon's, Google's and Azure's signatures, which do not say which file is meant.
_SIGNING = re.compile(
    r"(x-amz-.*|x-goog-.*|s[eprtv]|sig|spr|sk[a-z]+|signature|expires|policy|key-pair-id|awsaccesskeyid|"
    r"(access_)?token|password|api_?key)=",
    re.IGNORECASE,
)
# A token signs the address of a file. In that of a download page, it says which file is meant.
_A_FILE = re.compile(r"\.(tiff?|gtiff|vrt|png|jpe?g|jp2|webp|bmp|img|ntf|(geo)?json)$|/items/[^/]+$", re.IGNORECASE)
_TOKEN = re.compile(r"(?<![^&])token=[^&]*", re.IGNORECASE)
_SHORTEST_SECRET = 4

_urls: dict[str, str] = {}
_secrets: set[str] = set()


class _Name(str):
    """A public name that takes its URL along to a worker in another process."""

    def __reduce__(self) -> tuple[Any, ...]:
        return public_name, (_urls[self],)


def is_url(path: str) -> bool:
    return "://" in path


def public_name(path: str) -> str:
    """Return a URL without its secrets, and any other path as it is. Signing a URL anew does not change its name.

    >>> public_name("https://me:pw@host/a.tif?X-Amz-Signature=abc"), public_name("a.tif")
    ('https://hidden@host/a.tif?hidden', 'a.tif')
    >>> public_name("/vsis3/bucket/a.tif"), public_name("/vsicurl/https://host/a.tif")
    ('s3://bucket/a.tif', 'https://host/a.tif')
    """
    if path.startswith("/vsi"):  # as GDAL writes a URL
        path = re.sub("^/vsis3/", "s3://", path).removeprefix("/vsicurl/")
    if mangled := _AS_PATH.match(path):
        path = f"{mangled[1]}://" + path[mangled.end() :].replace("\\", "/")
    if not is_url(path):
        return path
    if lacks_secrets(path):
        return _Name(path) if path in _urls else path
    start, login, place, query = _split(path.strip())
    if not (login or query):
        return start + place
    name = start + (f"{_HIDDEN}@" if login else "") + place + (f"?{_HIDDEN}" if query else "")
    # Two files can differ by their queries alone.
    telling = [part for part in query.split("&") if part and not _SIGNING.match(part)]
    if not telling and not _A_FILE.search(place):
        telling = _TOKEN.findall(query)
    if telling:
        import hashlib  # slow to load

        name += "-" + hashlib.sha256("&".join(telling).encode()).hexdigest()[:8]
    _urls[name] = path.strip()
    # GDAL names a file by what follows the last slash, even one in a signature.
    parts = (login, quote(login, safe="%:"), query, query.rpartition("/")[2])
    forms = (form for part in parts for form in (part, _escaped(part), _escaped(part).replace("&", "&amp;")))
    _secrets.update(form for form in forms if len(form) >= _SHORTEST_SECRET)
    return _Name(name)


def whole_url(name: str) -> str:
    """Return the URL that a public name was made from, if that was in this process."""
    return _urls.get(name, name)


def lacks_secrets(url: str) -> bool:
    """Whether this is a public name from which something was left out."""
    _, login, _, query = _split(url)
    return login == _HIDDEN or bool(_HIDDEN_QUERY.fullmatch(query))


def requestable(url: str) -> str:
    """Encode a URL as it was typed. Unlike the rest of it, a password cannot hold a slash or a #.

    >>> requestable("https://me:p/w#d@host/São Tomé%21.tif?a=b")
    'https://me:p%2Fw%23d@host/S%C3%A3o%20Tom%C3%A9%21.tif?a=b'
    """
    start, login, _, _ = _split(url)
    return start + quote(login, safe="%:") + _escaped(url[len(start + login) :])


def without_secrets(text: str) -> str:
    """Clean a message that another library wrote.

    >>> without_secrets("'/vsicurl/https://you:pw@host/b.tif?key=1&sig=2' is gone")
    "'/vsicurl/https://hidden@host/b.tif?hidden' is gone"
    """
    for secret in sorted(_secrets.copy(), key=len, reverse=True):
        text = text.replace(secret, _HIDDEN)
    return _IN_TEXT.sub(_HIDDEN, text)  # a redirect or a VRT can bring in URLs that were never given


def _escaped(url: str) -> str:
    """Encode spaces and accents, and leave alone what is encoded already."""
    return quote(url, safe="%/:?#[]@!$&'()*+,;=")


def _split(url: str) -> tuple[str, ...]:
    parts = _PARTS.fullmatch(url)
    return parts.groups("") if parts else ("", "", url, "")
