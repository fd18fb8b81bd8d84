"""The optional parts of an install, and what to say when one is missing."""

from importlib.util import find_spec

from overlens.errors import OverlensError

# For each extra in pyproject.toml: what needs it, and the modules that it brings.
_EXTRAS = {
    "train": (
        "Training",
        ("torch", "torchvision", "timm", "accelerate", "segmentation_models_pytorch", "safetensors", "sklearn"),
    ),
    "app": ("The web map", ("fastapi", "uvicorn")),
    "cluster": ("Running on a cluster", ("distributed",)),
    "geopandas": ("to_geopandas()", ("geopandas",)),
}


def require_extra(extra: str) -> None:
    """Refuse, with the commands that install it, if any library of an extra is missing. Nothing is imported."""
    purpose, modules = _EXTRAS[extra]
    if missing := [module for module in modules if not find_spec(module)]:
        # Asking an index for overlens by name could bring someone else's package.
        raise OverlensError(
            f"{purpose} needs {', '.join(missing)}, which this install lacks.\n"
            f'In a clone of overlens, run: pip install ".[{extra}]"\n'
            f"Or, anywhere: pip install {' '.join(_requirements(extra))}"
        )


def _requirements(extra: str) -> list[str]:
    from importlib.metadata import distributions  # slow to load

    lines = (line.partition(";") for own in distributions(name="overlens") for line in own.requires or ())
    return list(dict.fromkeys(f'"{library.strip()}"' for library, _, marker in lines if extra in marker))
