"""GP-GAN's loss: squared error, and a little of a Wasserstein critic that learns alongside."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from overlens.training.blender.pairs import Batch
from overlens.training.devices import Forward
from overlens.training.savepoint import State

_CRITIC_RATE, _CRITIC_CLIP = 2e-4, 0.01


class Objective:
    """Takes a step of the critic on each batch, and returns the network's loss on the last."""

    def __init__(self, critic: nn.Module, adversarial: float, critic_batch: int) -> None:
        self._critic, self._adversarial, self._seen = critic, adversarial, slice(critic_batch)
        self._optimiser = torch.optim.Adam(critic.parameters(), _CRITIC_RATE, betas=(0.5, 0.999), fused=True)
        self._clip()

    def __call__(self, forward: Forward, batches: Sequence[Batch], spent: float) -> Tensor:
        for batch in batches:
            with torch.set_grad_enabled(batch is batches[-1]):
                guides = forward(batch.images)
            photos = torch.as_tensor(batch.targets, device=guides.device)
            if self._adversarial:
                self._teach_critic(photos[self._seen], guides[self._seen].detach())
        error = functional.mse_loss(guides, photos)
        if not self._adversarial:
            return error
        return (1 - self._adversarial) * error + self._adversarial * self._fakeness(guides[self._seen])

    def state_dict(self) -> State:
        return {"critic": self._critic.state_dict(), "optimiser": self._optimiser.state_dict()}

    def load_state_dict(self, state: State) -> None:
        self._critic.load_state_dict(state["critic"])
        self._optimiser.load_state_dict(state["optimiser"])

    def _teach_critic(self, photos: Tensor, guides: Tensor) -> None:
        self._critic.requires_grad_(True)
        torch.autograd.backward(self._fakeness(photos) - self._fakeness(guides))
        self._optimiser.step()
        self._optimiser.zero_grad()
        self._critic.requires_grad_(False)
        self._clip()

    def _fakeness(self, images: Tensor) -> Tensor:
        scores: Tensor = self._critic(images.contiguous(memory_format=torch.channels_last))
        return scores.mean()

    def _clip(self) -> None:
        for weights in self._critic.parameters():
            weights.data.clamp_(-_CRITIC_CLIP, _CRITIC_CLIP)
