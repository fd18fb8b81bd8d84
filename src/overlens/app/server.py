"""Put the server together from the routes and the page."""

import mimetypes

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from overlens.app import STATIC
from overlens.app.guard import Access, Guard
from overlens.app.routes import explore, places, review, run
from overlens.app.workspace import Workspace
from overlens.errors import OverlensError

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


def _bad_input(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        return JSONResponse({"detail": "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())}, 422)
    return JSONResponse({"detail": str(error)}, 422)
