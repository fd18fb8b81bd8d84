"""Evaluate a land-cover model."""

from collections.abc import Sequence

import numpy as np

from overlens.api.evaluations import Render, Summary
from overlens.engine.compute import Compute
from overlens.errors import LabelError
from overlens.imagery.picture import encode_picture
from overlens.labels.cover.dataset import CoverData
from overlens.models.card import LandCoverCard
from overlens.models.landcover import LandCoverModel
from overlens.progress import Progress
from overlens.scoring.charts import line_chart
from overlens.scoring.cover import mean_iou, summarise
from overlens.scoring.report import PICTURES, figures_of, legend, page, table
from overlens.tasks.landcover.evaluation import Compared, compare_with_labels, model_classes
from overlens.tasks.landcover.scenes import Mapping

_LOSSES = {"training_loss": "training loss", "loss": "held-out cross-entropy"}
_SCORES = {"accuracy": "pixel accuracy", "miou_per_image": "mIoU per image", "miou": "mIoU, pooled"}


def evaluate_landcover(
    datasets: Sequence[CoverData], name: str, tile: int | None, compute: Compute, progress: Progress
) -> tuple[Summary, Render]:
    model = LandCoverModel(name, device=compute.device)
    scenes = [scene for dataset in datasets for scene in dataset.scenes]
    card, numbers = model.card, model_classes(datasets[0], model.card)
    mapping = Mapping([s.mosaic for s in scenes], model, compute, areas=[s.region for s in scenes], tile=tile)
    if (numbers < 0).all() or not (compared := compare_with_labels(mapping, scenes, numbers, progress)):
        raise LabelError(
            f"{datasets[0].path} has no label of the model's classes on valid imagery. They are: "
            f"{', '.join(card.classes)}. Name the labels' classes with --classes."
        )
    notes = mapping.notes() + [note for dataset in datasets for note in dataset.notes]
    if unknown := [label for label, number in zip(datasets[0].classes, numbers, strict=True) if number < 0]:
        notes.append(f"Labels of classes that {name} lacks are left out: {', '.join(unknown)}.")
    summary = {
        "model": name,
        "task": "landcover",
        **summarise([each.matrix for each in compared], card.classes),
        "data": [dataset.summary() for dataset in datasets],
        "notes": notes,
    }
    return summary, lambda: _report(summary, compared, card)


def _report(summary: Summary, compared: list[Compared], card: LandCoverCard) -> str:
    lead = (
        "Pixel accuracy is {accuracy:.3f}. mIoU is {miou:.3f} with the pixels of all images pooled, and "
        "{miou_per_image:.3f} per image: the mean of each image's own, over the classes in its labels."
    ).format(**summary)
    rows = [
        [
            name,
            f"{summary['class_iou'][name]:.3f}",
            *(f"{100 * count / sum(counts):.0f}" if count else "" for count in counts),
        ]
        for name, counts in zip(card.classes, summary["confusion"], strict=True)
        if sum(counts)
    ]
    sections = {"IoU, and what each class was called, in per cent": table(["", "IoU", *card.classes], rows)}
    if len(history := card.scores.get("history", ())) > 1:
        sections["Training"] = "".join(
            line_chart(_curves(history, keys), "Share of the budget", up)
            for keys, up in ((_LOSSES, "Loss"), (_SCORES, "Score"))
        )
    ranked = sorted(compared, key=lambda each: mean_iou(each.matrix))
    shown = [ranked[i] for i in np.unique(np.linspace(0, len(ranked) - 1, PICTURES).round().astype(int))]
    pictures = [
        (
            f"{each.sheet.mosaic.name}: mIoU {mean_iou(each.matrix):.2f}",
            encode_picture(each.side_by_side(card.colours), ".jpg"),
        )
        for each in shown
    ]
    key = legend(card.classes, card.colours)
    sections["Imagery, labels and result, from the worst to the best"] = key + figures_of(pictures)
    return page(summary["model"], lead, sections)


def _curves(history: Sequence[dict[str, float]], names: dict[str, str]) -> dict[str, list[tuple[float, float]]]:
    return {name: [(point["spent"], point[key]) for point in history if key in point] for key, name in names.items()}
