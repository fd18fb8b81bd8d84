"""Keep other sites, and other machines, away from the user's files."""

import ipaddress
import secrets
import socket
from dataclasses import dataclass

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; object-src 'none'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",  # another session may serve other files at the same address
}


@dataclass(frozen=True)
class Access:
    """Who is served: this machine alone, or anyone who has the token."""

    host: str = "127.0.0.1"
    token: str | None = None

    @classmethod
    def on(cls, host: str) -> "Access":
        return cls(host, None if _is_loopback(host) else secrets.token_urlsafe(24))

    def knows(self, name: str) -> bool:
        """Another site can point its own name at this machine, but it cannot take over an address."""
        if self.token is None:
            return _is_loopback(name)
        return _address(name) is not None or name in ("localhost", self.host.lower(), socket.gethostname().lower())


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._refusal(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> Response | None:
        host = request.headers.get("host", "").lower()
        name, _, port = host.rpartition(":") if host.rpartition(":")[2].isdigit() else (host, "", "80")
        if not self._access.knows(name.strip("[]")):
            return PlainTextResponse("Open the map at the address that `overlens view` printed.", 400)
        opening = request.method == "GET" and request.scope["path"] == "/"
        own_origin = request.headers.get("origin") in (None, f"http://{host}")
        if not opening and not (own_origin and request.headers.get("sec-fetch-site") in (None, "same-origin", "none")):
            return PlainTextResponse("Only the map's own page may ask this.", 403)
        if (token := self._access.token) is None:
            return None
        cookie = f"overlens-{port}"  # browsers share cookies between ports
        if opening and secrets.compare_digest(request.query_params.get("token", "").encode(), token.encode()):
            welcome = RedirectResponse("/", 303)  # so that the token does not stay in the address bar
            welcome.set_cookie(cookie, token, httponly=True, samesite="lax")
            return welcome
        if secrets.compare_digest(request.cookies.get(cookie, "").encode(), token.encode()):
            return None
        return PlainTextResponse("This map needs its token. Open the whole address that `overlens view` printed.", 401)


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    return address.is_loopback if (address := _address(name)) else name == "localhost"
