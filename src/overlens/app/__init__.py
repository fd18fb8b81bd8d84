"""The web map: a FastAPI server, and the MapLibre page in `static`."""

from pathlib import Path

STATIC = Path(__file__).with_name("static")
