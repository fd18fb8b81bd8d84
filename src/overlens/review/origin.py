"""The imagery and the model that a result came from."""

import json
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from overlens.files import PathLike, as_list
from overlens.models.lookup import starter_names


@dataclass(frozen=True)
class Origin:
    """The arguments of the run that made a result, as far as they decide which pixels a feature has."""

    scenes: Sequence[str]  # for damage, those from after
    pre: Sequence[str] = ()
    model: str = "starter"
    gsd: float | None = None
    bands: Sequence[int] | None = None
    pre_bands: Sequence[int] | None = None
    align: bool = True

    @classmethod
    def of(
        cls,
        scenes: PathLike | Iterable[PathLike],
        pre: PathLike | Iterable[PathLike] | None = None,
        model: PathLike | None = None,
        **options: Any,
    ) -> "Origin":
        """Take the arguments as the public functions do."""
        return cls(as_list(scenes), [] if pre is None else as_list(pre), os.fspath(model or "starter"), **options)

    def stored_in(self, folder: Path) -> str:
        """Return JSON. Paths under `folder` are relative, so that the folder can be moved with all that is in it."""
        home = folder.resolve()

        def stored(name: str) -> str:
            path = Path(name).parent.resolve() / Path(name).name  # a link keeps its name, which the result records
            return "./" + path.relative_to(home).as_posix() if path.is_relative_to(home) else str(path)

        return json.dumps(asdict(self._with_paths(stored)))

    @classmethod
    def read_in(cls, folder: Path, text: str | bytes) -> "Origin":
        return cls(**json.loads(text))._with_paths(lambda name: str(folder.resolve() / name))

    def _with_paths(self, change: Callable[[str], str]) -> "Origin":
        scenes, pre = ([name if "://" in name else change(name) for name in side] for side in (self.scenes, self.pre))
        return replace(
            self, scenes=scenes, pre=pre, model=self.model if self.model in starter_names() else change(self.model)
        )
