"""Find the file that a model's name stands for."""

from pathlib import Path

from overlens.errors import ModelError

STARTERS = Path(__file__).parent / "starters"


def starter_names() -> list[str]:
    return ["starter", *sorted(path.stem for path in STARTERS.glob("*.onnx"))]


def find_model(name: str, task: str) -> Path:
    """Return the file for a path, a starter's name, or `starter` for the task's own."""
    if Path(name).is_file():
        return Path(name)
    starters = starter_names()
    if name == "starter" and task not in starters:
        raise ModelError(f"There is no starter for {task}. Make a model with `overlens train {task}`.")
    if name in starters:
        return STARTERS / f"{task if name == 'starter' else name}.onnx"
    raise ModelError(f"{name} is neither a file nor a starter. Give an .onnx file or one of: {', '.join(starters)}.")
