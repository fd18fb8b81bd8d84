"""Put MapLibre GL, at the version in package-lock.json, among the web map's files when the package is built."""

import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_VENDOR = "src/overlens/app/static/vendor"
_LOCK = "package-lock.json"
_FILES = ("dist/maplibre-gl.mjs", "dist/maplibre-gl-worker.mjs", "dist/maplibre-gl.css", "LICENSE.txt")


class MapLibreHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        build_data["artifacts"].append(f"/{_VENDOR}")  # git ignores it
        if (stamp := root / _VENDOR / _LOCK).exists() and stamp.read_bytes() == (root / _LOCK).read_bytes():
            return
        try:
            _fetch(root)
        except (OSError, subprocess.SubprocessError) as error:
            # Everything but `overlens view` works without it, and that says what is missing.
            self.app.display_warning(f"The web map is left out, because npm could not fetch MapLibre: {error}")


def _fetch(root: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name in ("package.json", _LOCK):
            shutil.copy(root / name, folder)
        npm = shutil.which("npm") or "npm"  # on Windows it is npm.cmd
        subprocess.run([npm, "ci", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=folder, check=True, timeout=300)
        (root / _VENDOR).mkdir(exist_ok=True)
        for file in (*(Path(folder, "node_modules", "maplibre-gl", name) for name in _FILES), root / _LOCK):
            shutil.copy(file, root / _VENDOR)
