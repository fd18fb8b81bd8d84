"""Losses for dense networks with one sigmoid for each channel."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

PixelLoss = Literal["cross-entropy", "focal"]
OverlapLoss = Literal["dice", "jaccard"]


def channel_losses(logits: Tensor, targets: Tensor, known: Tensor, pixel: PixelLoss, overlap: OverlapLoss) -> Tensor:
    """Return each channel's pixel loss plus its overlap loss, over the batch's `known` pixels alone.

    `logits` and `targets` are (batch, channels, rows, cols), and `known` is (batch, 1, rows, cols) of weights.
    """
    all_but_channels = (0, 2, 3)
    probabilities = torch.sigmoid(logits)
    errors = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    if pixel == "focal":
        errors = 4 * (probabilities - targets).square() * errors  # equal to cross-entropy at even odds
    pixel_loss = (errors * known).sum(all_but_channels) / known.sum().clamp(min=1)

    predicted = probabilities * known
    shared = (predicted * targets).sum(all_but_channels)
    both = predicted.sum(all_but_channels) + (targets * known).sum(all_but_channels)
    agreement = (2 * shared + 1) / (both + 1) if overlap == "dice" else (shared + 1) / (both - shared + 1)
    return pixel_loss + 1 - agreement
