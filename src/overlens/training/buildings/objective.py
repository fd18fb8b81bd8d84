"""What a dense network is trained to minimise."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from overlens.arrays import Floats
from overlens.tasks.buildings.targets import CHANNELS, MAX_OFFSET_PX
from overlens.training.buildings.crops import Batch
from overlens.training.buildings.losses import OverlapLoss, PixelLoss, channel_losses
from overlens.training.devices import Forward

_ALIGN_FROM = 0.05  # of the budget; before that the network's outlines are no guide
_TEACHER_SHARE = 0.5  # of the targets, where there are labels
_OFFSET_WEIGHT = 0.05  # for each pixel of error


@dataclass(frozen=True)
class DenseObjective:
    pixel: PixelLoss
    overlap: OverlapLoss
    channel_weights: Sequence[float]
    slack_px: int  # how far loose labels may be moved

    def __call__(self, forward: Forward, batch: Batch, spent: float) -> Tensor:
        logits, targets = forward(batch.images), batch.targets
        if self.slack_px and spent >= _ALIGN_FROM:
            for i in np.flatnonzero(batch.loose):
                predicted = torch.sigmoid(logits[i, :1].detach()).cpu().numpy()
                targets[i] = align(targets[i], predicted, batch.known[i, 0], self.slack_px)
        labels, known, taught = (torch.as_tensor(a, device=logits.device) for a in (targets, batch.known, batch.taught))
        maps = len(CHANNELS)
        wanted, weight, offsets = labels.split_with_sizes([maps, 1, 2], dim=1)
        if taught.numel():  # a teacher also speaks for the ground that has no labels
            wanted, weight = taught.lerp(wanted, (1 - _TEACHER_SHARE) * known), weight.where(known > 0, 1)
        else:
            weight = weight * known
        losses = channel_losses(logits[:, :maps], wanted, weight, self.pixel, self.overlap)
        loss = losses @ logits.new_tensor(self.channel_weights)
        if logits.shape[1] > maps and (given := offsets.isfinite()).any():
            errors = 2 * MAX_OFFSET_PX * (torch.sigmoid(logits[:, maps:][given]) - offsets[given])
            loss = loss + _OFFSET_WEIGHT * functional.smooth_l1_loss(errors, torch.zeros_like(errors))
        return loss


def align(targets: Floats, predicted: Floats, known: Floats, slack: int) -> Floats:
    """Slide (channels, rows, cols) targets by up to `slack` pixels to where they best fit the prediction.

    Outlines drawn on another date's image would otherwise teach the network to blur its edges.
    """
    padded = np.pad(targets, ((0, 0), (slack, slack), (slack, slack)), mode="edge")
    evidence = predicted[0] * known
    evidence -= known * (evidence.sum() / max(1, known.sum()))
    fit = cv2.matchTemplate(padded[0], evidence, cv2.TM_CCORR)
    top, left = np.unravel_index(fit.argmax(), fit.shape)
    if fit[top, left] <= 1.02 * abs(fit[slack, slack]):
        return targets
    return padded[:, top : top + targets.shape[1], left : left + targets.shape[2]]
