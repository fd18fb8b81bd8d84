"""Time a land-cover model on one 768 x 1152 frame and one core, beside the published networks in PyTorch.

python benchmarks/cover_latency.py MODEL...
"""

import sys
import timeit

import numpy as np
import segmentation_models_pytorch as smp
import torch

from overlens.models.costs import FRAME
from overlens.models.landcover import LandCoverModel
from overlens.tasks.landcover.logits import class_ids

PUBLISHED = (("unet", "mobilenet_v2"), ("unet", "efficientnet-b3"), ("fpn", "efficientnet-b3"))


def best_of(call):
    return min(timeit.repeat(call, number=1, repeat=4))


def main():
    torch.set_num_threads(1)
    pixels = np.kron(np.random.default_rng(0).integers(256, size=(24, 36, 3)), np.ones((32, 32, 1))).astype(np.uint8)
    for model in map(LandCoverModel, sys.argv[1:]):
        seconds = best_of(lambda model=model: class_ids(model(pixels), FRAME))
        print(f"{model.name}, from pixels to ids: {seconds:.3f} s")
    for decoder, encoder in PUBLISHED:
        network = smp.create_model(decoder, encoder, None, classes=23).eval()
        with torch.inference_mode():
            seconds = best_of(lambda network=network: network(torch.randn(1, 3, *FRAME)))
        print(f"{decoder} on {encoder}, the bare network: {seconds:.3f} s")


if __name__ == "__main__":
    main()
