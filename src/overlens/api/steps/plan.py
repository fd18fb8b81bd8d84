"""Turn an experiment's trials into steps. Trials that need the same step share it."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from overlens.errors import OverlensError
from overlens.files import material_files
from overlens.labels.names import TASKS
from overlens.models.lookup import STARTERS
from overlens.pipeline.checks import require_count, require_known
from overlens.pipeline.digests import digest
from overlens.pipeline.spec import Experiment, Trial
from overlens.pipeline.steps import Step, Table, in_order, leaves, mapped

_FOR_FRESH_IMAGES = ("synthetic_ratio", "method", "mesh", "blender", "screen", "background_gsd")
_LABELLED = ("path", "images", "objects", "only", "exclude", "gsd", "bands", "layer", "class_column", "object_size")
_LABELLED_GROUND = ("classes", "dsm", "aoi", "complete")
DATA_KEYS = {
    **dict.fromkeys(("real", "test"), (*_LABELLED, *_LABELLED_GROUND)),
    "backgrounds": ("path", "images", "without", "exclude"),
}


def _starters_of(options: Table) -> list[str]:
    """Return those that synthesis may use."""
    return ["blender"] * ("gp-gan" in options.values()) + ["objects"] * (options.get("screen") != "none")


def _starters_for(task: str) -> list[str]:
    return ["clouds"] * (task == "damage")


class Plan:
    def __init__(self, experiment: Experiment, device: str = "auto") -> None:
        self._device = device
        self.data: set[Path] = set()  # that workers have to see
        self._shared: dict[str, Step] = {}
        self.checks: list[Step] = []  # to pass before any training, which does not otherwise depend on the test set
        self._needs: list[tuple[Trial, list[Step]]] = []
        self.trials = list(map(self._trial, experiment.trials))
        arguments = {"title": experiment.title, "figures": experiment.figures, "trials": self.trials}
        self.report = Step("report", "overlens.pipeline.report:report", arguments)

    def labels(self) -> dict[Step, str]:
        """Name each step by what sets apart the trials that need it."""
        users, compared = defaultdict(list), len({trial.arm for trial, _ in self._needs}) > 1
        for trial, goals in self._needs:
            words = [f"{axis} {value}" for axis, value in trial.condition.items()]
            words += [*[trial.arm] * compared, f"seed {trial.seed}"]
            for step in in_order(goals):
                users[step].append(words)
        labels = {}
        for step, (first, *others) in users.items():
            shared = [word for word in first if all(word in each for each in others)]
            subject = step.arguments["data"] if step.name == "fingerprint" else step
            labels[step] = ", ".join(filter(None, [subject.arguments.get("role"), *shared]))
        return labels

    def _step(
        self, name: str, action: str, *, unused: tuple[str, ...] = (), starters: Sequence[str] = (), **arguments: Any
    ) -> Step:
        identity = digest([action, mapped(arguments, lambda value: id(value) if isinstance(value, Step) else value)])
        meshes = [mesh for _, mesh in leaves(arguments) if isinstance(mesh, Path) and mesh.suffix.lower() == ".obj"]
        files = (*(STARTERS / f"{name}.onnx" for name in starters), *(f for m in meshes for f in material_files(m)))
        return self._shared.setdefault(identity, Step(name, f"overlens.api.steps.{action}", arguments, unused, files))

    def _trial(self, trial: Trial) -> dict[str, Any]:
        settings, seed = trial.settings, trial.seed
        if not isinstance(task := settings.get("task"), str):
            raise OverlensError(
                f'it names no task. Add a line such as task = "objects", with one of: {", ".join(TASKS)}.'
            )
        require_known([task], TASKS)
        synth, options = settings["synth"], settings["train"]
        data = {"real": self._prepare(settings, "real", seed), "test": self._prepare(settings, "test", 0)}
        negatives, fresh = require_count("negatives", settings.get("negatives", 0), 0), options.get("synthetic_ratio")
        synthesised = bool(synth) and synth.get("count") != 0
        backgrounds = self._prepare(settings, "backgrounds", 0) if synthesised or fresh else None
        if synthesised:
            data["synthetic"] = self._step(
                "synthesise",
                "synthesise:synthesise",
                starters=_starters_of(synth),
                real=data["real"],
                backgrounds=backgrounds,
                seed=seed,
                synth=synth,
            )
        if negatives:
            data["negative"] = self._prepare(settings, "backgrounds", seed, images=negatives)
        checks = [self._check(data["test"], each) for each in (data["real"], backgrounds, data.get("negative")) if each]
        self.checks += checks

        extra = [data[role] for role in ("synthetic", "negative") if role in data]
        model = self._train("train", task, options, seed, data["real"], extra, backgrounds if fresh else None)
        trainings, submission = [model], None
        if settings["localiser"]:
            localiser = self._train("train the localiser", "buildings", settings["localiser"], seed, data["real"])
            trainings, submission = [localiser, model], self._submission(data["test"], localiser, model)
            score = self._step("score", "damage:score", test=data["test"], submission=submission)
        else:
            score = self._score(task, model, data["test"])
        self._needs.append((trial, [*checks, score]))
        names = {"condition": trial.condition, "arm": trial.arm, "seed": seed}
        return names | {"score": score, "trainings": trainings, "data": data, "submission": submission}

    def _prepare(self, settings: Table, role: str, seed: int, **changes: Any) -> Step:
        table = settings[role] | changes
        require_known(table, DATA_KEYS[role], f"{role}.")
        if not table.get("path"):
            raise OverlensError(f'`{role}` has no path. Add a line such as {role} = "folder".')
        self.data.update(Path(path) for _, path in leaves(table["path"]))
        seed = seed if "images" in table or "objects" in table else 0  # a whole set serves every repeat
        return self._step("prepare", "prepare:prepare", task=settings["task"], role=role, table=table, seed=seed)

    def _check(self, test: Step, other: Step) -> Step:
        tests, others = (self._step("fingerprint", "leaks:fingerprints", data=each) for each in (test, other))
        role = other.arguments["role"]
        return self._step("check", "leaks:check", role=role, tests=tests, others=others, data=[test, other])

    def _train(
        self,
        name: str,
        task: str,
        train: Table,
        seed: int,
        real: Step,
        extra: Sequence[Step] = (),
        backgrounds: Step | None = None,
    ) -> Step:
        options = {key: value for key, value in train.items() if key not in _FOR_FRESH_IMAGES or backgrounds}
        parent = task if train.get("from") == "starter" else train.get("from")
        starters = ([parent] if isinstance(parent, str) else []) + _starters_for(task)
        return self._step(
            "train the classifier" if task == "damage" else name,
            "train:train",
            unused=() if backgrounds else ("overlens.synthesis", "overlens.api.synth"),
            starters=starters + _starters_of(train) * bool(backgrounds),
            task=task,
            real=real,
            extra=list(extra),
            backgrounds=backgrounds,
            seed=seed,
            train=options if self._device == "auto" else options | {"device": self._device},
        )

    def _score(self, task: str, model: Step, test: Step) -> Step:
        inputs: Table = {"model": model, "test": test, "device": self._device}
        if task == "objects":
            return self._step("score", "score:score", found=self._step("predict", "predict:predict", **inputs))
        return self._step("predict and score", "evaluate:evaluate", starters=_starters_for(task), task=task, **inputs)

    def _submission(self, test: Step, localiser: Step, classifier: Step) -> Step:
        # Classifiers that frame buildings alike share the footprints and the cut-outs.
        view = self._step("read the framing", "damage:framing", model=classifier)
        observing: Table = {"starters": ["clouds"], "test": test, "view": view, "device": self._device}
        found = self._step("localise", "damage:localise", model=localiser, **observing)
        cutouts = self._step("cut out", "damage:cut_out", found=found, **observing)
        grades = self._step("classify", "damage:classify", model=classifier, cutouts=cutouts, device=self._device)
        return self._step("write the submission", "damage:submit", test=test, found=found, grades=grades)
