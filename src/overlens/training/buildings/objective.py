"""What a dense network is trained to minimise."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from overlens.arrays import Floats
from overlens.training.buildings.losses import OverlapLoss, PixelLoss, channel_losses
from overlens.training.crops import Batch
from overlens.training.devices import Forward

_ALIGN_FROM = 0.05  # of the budget; before that the network's outlines are no guide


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
                predicted = torch.sigmoid(logits[i].detach()).cpu().numpy()
                targets[i] = align(targets[i], predicted, batch.known[i, 0], self.slack_px)
        wanted, known = (torch.as_tensor(array, device=logits.device) for array in (targets, batch.known))
        return channel_losses(logits, wanted, known, self.pixel, self.overlap) @ logits.new_tensor(self.channel_weights)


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
