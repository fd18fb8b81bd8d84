"""Start the server and the browser, and stop at Ctrl-C."""

import socket
import sys
import threading
import webbrowser
from collections.abc import Sequence
from contextlib import closing, suppress

from overlens.app import STATIC
from overlens.app.catalogue import Options
from overlens.app.guard import Access
from overlens.app.workspace import Workspace
from overlens.errors import OverlensError
from overlens.tasks.landcover.rasters import small_cache

_USUAL_PORT = 8420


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
        address = _address(access, listener.getsockname()[1])
        print(f"The map is at {address}", flush=True)
        print(f"What you make in it goes into {options.output.absolute()}. Ctrl-C stops it.", file=sys.stderr)
        if browser:  # a text browser would not return
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        with small_cache(), suppress(KeyboardInterrupt):
            workspace.read_ahead()
            _run(workspace, access, listener)


def _address(access: Access, port: int) -> str:
    name = socket.gethostname() if access.host in ("0.0.0.0", "::") else access.host
    return f"http://{f'[{name}]' if ':' in name else name}:{port}/" + (f"?token={access.token}" if access.token else "")


def _run(workspace: Workspace, access: Access, listener: socket.socket) -> None:
    """Serve from a thread, because in a notebook this one has an event loop already."""
    # Imported only now, so that FastAPI loads while the browser starts and the result is read.
    from overlens.app.server import create_server

    server = create_server(workspace, access)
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
