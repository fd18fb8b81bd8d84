"""Install overlens as users do, each way into a clean environment outside the checkout, and predict with it.

It needs git, `uv` (pip install uv) and, for the wheel, Node.js. What is installed is the last commit.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
WAYS = ("wheel", "git", "sdist", "lowest", "platforms")
PLATFORMS = ("x86_64-pc-windows-msvc", "aarch64-apple-darwin", "x86_64-apple-darwin", "aarch64-manylinux_2_28")
_BINARY_ONLY = ("--only-binary", ":all:", "--no-binary", "overlens")
_GIT_NEEDS = ("git", "basename", "dirname", "expr", "grep", "sed", "sh", "uname")
_MOST_MB = 1000

# Runs in the new environment. It prints what each prediction found, and what each missing extra says.
_USE = """
import json, shutil, sys
from importlib.util import find_spec
import overlens, rasterio

assert not find_spec("torch") and "site-packages" in overlens.__file__
town, truth = "overlens-demo/town.tif", "overlens-demo/town-truth.gpkg"
report = {"demo F1": overlens.demo()["score"]["f1"]}
with rasterio.open(town) as file:
    cover = overlens.landcover(file.read()[:, :256, :256], gsd=0.05)
    formats = ("gpkg", "geojson", "fgb", "parquet", "shp", "csv")
    results = [overlens.buildings(file.read()[:, :320, :320], f"found.{end}") for end in formats]
    report["buildings"] = [result["buildings"] for result in results]
    report["graded"] = overlens.damage(file, "graded.gpkg", pre=town, footprints=truth)["buildings"]
report["objects"] = overlens.objects(town)["objects"]
report["sites"] = overlens.classify(town, sites=truth, model=sys.argv[1])["sites"]
report["cover"] = list(cover.to_numpy().shape)
report["spots"] = overlens.landing(cover, radius=0.5)["spots"]
assert all("<img" in result._repr_html_() for result in (cover, *results))
for extra, call in {
    "train": lambda: overlens.train("buildings", town, "mine.onnx"),
    "app": overlens.view,
    "cluster": lambda: overlens.buildings(town, cluster="local"),
    "geopandas": cover.to_geopandas,
}.items():
    try:
        call()
    except overlens.OverlensError as error:
        assert f'pip install ".[{extra}]"' in str(error), error
        report[extra] = str(error).rpartition("pip install ")[2]
    else:
        sys.exit(f"{extra} is not missed")
print(json.dumps(report))
"""


def run(*command: object, cwd: Path, path: str | None = None, check: bool = True) -> subprocess.CompletedProcess[str]:
    environment = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "VIRTUAL_ENV")}
    environment |= {"PATH": path} if path else {}
    done = subprocess.run([*map(str, command)], cwd=cwd, env=environment, capture_output=True, encoding="utf-8")
    if check and done.returncode:
        sys.exit(f"{' '.join(map(str, command))[:200]} failed:\n{done.stderr}")
    return done


class Trial:
    def __init__(self, folder: Path, uv: str, python: str) -> None:
        self.folder, self.uv, self.python, self.clone = folder, uv, python, folder / "clone"
        run("git", "clone", "--quiet", CHECKOUT, self.clone, cwd=folder)
        # A search path with git but no Node.js, and no compiler.
        (tools := folder / "tools").mkdir()
        for tool in filter(None, map(shutil.which, _GIT_NEEDS)):
            (tools / Path(tool).name).symlink_to(tool)
        self.bare_path = str(tools)

    def build(self, kind: str, *, node: bool) -> Path:
        shutil.rmtree(self.clone / "src/overlens/app/static/vendor", ignore_errors=True)
        options = (f"--{kind}", "--python", self.python, "--out-dir", out := Path(tempfile.mkdtemp(dir=self.folder)))
        run(self.uv, "build", *options, cwd=self.clone, path=None if node else self.bare_path)
        return next(out.glob("overlens-*"))

    def install(self, way: str, source: object, *options: str, has_map: bool) -> None:
        (home := self.folder / way).mkdir()
        scripts = home / "env" / ("Scripts" if os.name == "nt" else "bin")
        run(self.uv, "venv", "--python", self.python, "env", cwd=home)
        pip = (self.uv, "pip", "install", "--python", "env", *options)
        run(*pip, *(_BINARY_ONLY[:2] if has_map else _BINARY_ONLY), source, cwd=home, path=self.bare_path)
        model = self.clone / "tests/stored/format-1-classify.onnx"
        report = json.loads(run(scripts / "python", "-c", _USE, model, cwd=home, path=self.bare_path).stdout)
        megabytes = sum(file.lstat().st_size for file in (home / "env").rglob("*")) / 1e6
        print(f"{way}: {megabytes:.0f} MB, {report}", flush=True)
        assert megabytes < _MOST_MB
        run(*pip, *report["app"].replace('"', "").split(), cwd=home)  # the command that the error gave
        if not has_map:
            refusal = run(scripts / "overlens", "view", "--no-browser", cwd=home, check=False)
            print(f"  view exits {refusal.returncode}: {refusal.stderr.strip()}")
            assert refusal.returncode == 2
            assert "Node.js" in refusal.stderr

    def platforms(self, versions: list[str]) -> None:
        """Say where the core, and then every extra, can be had as wheels alone."""
        every = [f"--extra={extra}" for extra in ("app", "cluster", "geopandas", "train")]
        for platform in PLATFORMS:
            for version in versions:
                options = ("--only-binary", ":all:", "--python-platform", platform, "--python-version", version)
                solve = (self.uv, "pip", "compile", "--python", self.python, "pyproject.toml", *options)
                core, extras = (run(*solve, *more, cwd=self.clone, check=False) for more in ((), every))
                print(f"{platform}, Python {version}: core {_verdict(core)}; extras {_verdict(extras)}", flush=True)


def _verdict(solved: subprocess.CompletedProcess[str]) -> str:
    return f"no ({' '.join(solved.stderr.split())[:250]})" if solved.returncode else "yes"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS, help="`lowest` takes each lower bound")
    parser.add_argument("--python", default=sys.executable, help="the interpreter to install for")
    parser.add_argument("--versions", nargs="+", default=["3.11", "3.12", "3.13", "3.14"], help="for `platforms`")
    args = parser.parse_args()
    os.environ.setdefault("MACOSX_DEPLOYMENT_TARGET", "14.0")
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(Path(folder), shutil.which("uv") or sys.exit("Install uv first."), args.python)
        if "wheel" in args.ways:
            wheel = trial.build("wheel", node=True)
            with zipfile.ZipFile(wheel) as archive:
                assert {"overlens/py.typed", "overlens/app/static/vendor/maplibre-gl.mjs"} <= set(archive.namelist())
            print(f"The wheel is {wheel.stat().st_size / 1e6:.1f} MB, and holds the web map.")
            trial.install("wheel", wheel, "--compile-bytecode", has_map=True)  # pip does, and it takes room
        if "git" in args.ways:
            trial.install("git", f"git+{trial.clone.as_uri()}", has_map=False)
        if "sdist" in args.ways:
            trial.install("sdist", trial.build("sdist", node=False), has_map=False)
        if "lowest" in args.ways:
            bounds = ("--resolution", "lowest-direct", "-r", str(trial.clone / "pyproject.toml"))
            trial.install("lowest", trial.build("wheel", node=True), *bounds, has_map=True)
        if "platforms" in args.ways:
            trial.platforms(args.versions)


if __name__ == "__main__":
    main()
