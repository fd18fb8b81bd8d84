"""The web map: a FastAPI server, and the MapLibre page in `static`."""
