"""Cross-entropy and Lovász-softmax, on a sample of the labelled pixels."""

import torch
from torch import Tensor
from torch.nn import functional


def point_loss(logits: Tensor, points: Tensor, labels: Tensor, lovasz: float) -> Tensor:
    """Mix the two losses. `points` is (batch, n, 2) from -1 to 1, and `labels` (batch, n) with -1 for none.

    The logits are interpolated as in prediction, so coarse ones learn to place a border between their cells.
    """
    sampled = functional.grid_sample(logits, points[:, None], padding_mode="border", align_corners=False)
    known = labels.flatten() >= 0
    scores, truth = sampled[:, :, 0].transpose(0, 1).flatten(1)[:, known], labels.flatten()[known]
    if not len(truth):
        return logits.sum() * 0
    log_odds = scores.log_softmax(dim=0)
    entropy = -log_odds.gather(0, truth[None]).mean()
    return (1 - lovasz) * entropy + lovasz * lovasz_softmax(log_odds.exp(), truth) if lovasz else entropy


def lovasz_softmax(probabilities: Tensor, truth: Tensor) -> Tensor:
    """Return the Lovász extension of 1 - IoU (Berman et al., 2018), as a mean over the classes that occur.

    `probabilities` is (classes, n). For certain answers it is 1 - mIoU itself:

    >>> lovasz_softmax(torch.tensor([[1.0, 1, 1, 0], [0, 0, 0, 1]]), torch.tensor([0, 0, 1, 1])).round(decimals=3)
    tensor(0.4170)
    """
    present = torch.bincount(truth).nonzero()[:, 0]
    members = (truth == present[:, None]).float()
    errors, order = (members - probabilities[present]).abs().sort(dim=1, descending=True)
    members = members.gather(1, order)
    sizes = members.sum(dim=1, keepdim=True)
    # The loss in IoU if the pixels up to each one were wrong. An error weighs what its pixel adds to that.
    lost = 1 - (sizes - members.cumsum(dim=1)) / (sizes + (1 - members).cumsum(dim=1))
    return (errors * lost.diff(dim=1, prepend=torch.zeros_like(sizes))).sum(dim=1).mean()
