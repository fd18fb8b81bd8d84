"""Put the server together, and run it."""

import mimetypes
import socket
import sys
import threading
import webbrowser
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from overlens.app.catalogue import Options
from overlens.app.guard import Access, Guard
from overlens.app.routes import explore, places, review, run
from overlens.app.workspace import Workspace
from overlens.errors import OverlensError
from overlens.tasks.landcover.rasters import small_cache

STATIC = Path(__file__).with_name("static")

_USUAL_PORT = 8420
# The Windows registry often calls these plain text, which no browser uses.
_MEDIA_TYPES = {".js": "text/javascript", ".mjs": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def create_app(workspace: Workspace, access: Access) -> Guard:
    for suffix, kind in _MEDIA_TYPES.items():
        mimetypes.add_type(kind, suffix)
    app = FastAPI(openapi_url=None)
    app.state.workspace = workspace
    for module in (places, explore, review, run):
        app.include_router(module.router, prefix="/api")
    app.mount("/", StaticFiles(directory=STATIC, html=True))
    for error in (OverlensError, RequestValidationError):
        app.add_exception_handler(error, _bad_input)
    return Guard(app, access)


def create_server(workspace: Workspace, access: Access) -> uvicorn.Server:
    plain = uvicorn.Config(
        create_app(workspace, access),
        log_level="warning",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=2,
    )
    return uvicorn.Server(plain)


def serve(paths: Sequence[str], options: Options, *, host: str, port: int | None, browser: bool) -> None:
    if not (STATIC / "vendor" / "maplibre-gl.mjs").exists():
        raise OverlensError(
            "This install has no MapLibre, which draws the map: npm could not fetch it at the time. "
            'Install Node.js from nodejs.org, then in the clone run: pip install ".[app]"'
        )
    access = Access.on(host)
    with closing(_listen(host, port)) as listener, closing(Workspace(paths, options)) as workspace:
        for note in workspace.catalogue.notes:
            print(f"Note: {note}", file=sys.stderr)
        name = {"0.0.0.0": socket.gethostname(), "::": socket.gethostname()}.get(
            host, f"[{host}]" if ":" in host else host
        )
        address = f"http://{name}:{listener.getsockname()[1]}/" + (f"?token={access.token}" if access.token else "")
        print(f"The map is at {address}", flush=True)
        print(f"What you make in it goes into {options.output.absolute()}. Ctrl-C stops it.", file=sys.stderr)
        if browser:  # a text browser would not return
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        with small_cache(), suppress(KeyboardInterrupt):
            workspace.read_ahead()
            _run(create_server(workspace, access), listener)


def _run(server: uvicorn.Server, listener: socket.socket) -> None:
    """Serve from a thread, because in a notebook this one has an event loop already."""
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        while thread.is_alive():
            thread.join(0.5)  # on Windows, Ctrl-C does not end a wait
    finally:
        server.should_exit = True
        thread.join(5)


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, _USUAL_PORT if port is None else port), family=family)
    except (OSError, OverflowError) as error:
        if port is None:
            return _listen(host, 0)
        raise OverlensError(
            f"Cannot listen on {host}, port {port}: {error}. Choose another --port or --host."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each small answer waits 40 ms for an ACK
    return listener


def _bad_input(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        return JSONResponse({"detail": "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())}, 422)
    return JSONResponse({"detail": str(error)}, 422)
