"""YOLOv3 (Redmon and Farhadi, 2018): three anchors at each of three strides, on any encoder."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_convert, box_iou

from overlens.arrays import Floats
from overlens.training.detectors.base import BoxNetwork, ClassLayer
from overlens.training.networks import feature_encoder

_STRIDES, _ANCHORS = (32, 16, 8), 3
_FIXED_VALUES = 5  # the box, and whether there is an object
_FINER_BONUS = 0.1  # in IoU. Where objects are all alike so are the anchors, and small ones must not go to stride 32
_LEAST_SCORE, _NEAR_IOU = 0.01, 0.5


class YoloV3(BoxNetwork):
    """`width` is the neck's at stride 8. On Darknet-53, 128 gives the published network."""

    name = "yolov3"

    def __init__(
        self, encoder: str, classes: int, *, pretrained: bool, anchors: Sequence[Sequence[float]], width: int = 32
    ) -> None:
        super().__init__()
        self.encoder = feature_encoder(encoder, _STRIDES, pretrained)
        self.anchors = np.reshape(anchors, (len(_STRIDES), _ANCHORS, 2)).tolist()  # the largest first
        self.reducers, self.necks, self.heads = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        self._outputs = [nn.Conv2d(2 * width * s // 8, _ANCHORS * (_FIXED_VALUES + classes), 1) for s in _STRIDES]
        for stride, channels, output in zip(
            _STRIDES, self.encoder.feature_info.channels()[::-1], self._outputs, strict=True
        ):
            thin = width * stride // 8
            if self.necks:
                self.reducers.append(_leaky(2 * thin, thin, 1))
            inputs = channels + (thin if self.necks else 0)
            pairs = (layer for _ in range(2) for layer in (_leaky(thin, 2 * thin, 3), _leaky(2 * thin, thin, 1)))
            self.necks.append(nn.Sequential(_leaky(inputs, thin, 1), *pairs))
            self.heads.append(nn.Sequential(_leaky(thin, 2 * thin, 3), output))
            assert output.bias is not None
            nn.init.constant_(output.bias.view(_ANCHORS, -1)[:, 4], -5)

    @classmethod
    def options_for(cls, sides: Floats) -> dict[str, Any]:
        return {"anchors": _cluster_anchors(np.vstack([sides, sides[:, ::-1]]))}  # crops are turned

    def class_layers(self) -> list[ClassLayer]:
        return [ClassLayer(layer, _ANCHORS, _FIXED_VALUES) for layer in self._outputs]

    def detect(self, image: Tensor) -> Tensor:
        values, boxes = (torch.cat(each, dim=1)[0] for each in zip(*self._predict(image), strict=True))
        scores, classes = (values[:, 4:5].sigmoid() * values[:, 5:].sigmoid()).max(dim=1, keepdim=True)
        rows = torch.cat([boxes, torch.zeros_like(scores), scores, classes.float()], dim=1)
        return rows.index_select(0, (scores[:, 0] > _LEAST_SCORE).nonzero()[:, 0])

    def loss(self, images: Tensor, objects: Tensor, ground: Tensor) -> Tensor:
        values, boxes = (torch.cat(each, dim=1) for each in zip(*self._predict(images), strict=True))
        image, number = (objects[..., 5] >= 0).nonzero().unbind(1)
        true, side = objects[image, number], images.shape[2]

        # Each object falls to the anchor that is most like it, in the cell of its centre.
        anchors, strides = true.new_tensor(self.anchors).flatten(0, 1), true.new_tensor(_STRIDES)
        finer = _FINER_BONUS * (torch.arange(len(anchors), device=true.device) // _ANCHORS)
        best = (_shape_ious(true[:, 2:4], anchors) + finer).argmax(dim=1)
        level, across = best // _ANCHORS, side / strides
        place = true[:, :2].clamp(0, side - 0.01) / strides[level, None]
        starts = (_ANCHORS * across**2).cumsum(0) - _ANCHORS * across**2
        cell = (best % _ANCHORS * across[level] + place[:, 1].floor()) * across[level] + place[:, 0].floor()
        slot = (starts[level] + cell).long()
        chosen = values[image, slot]

        # A box that is nearly right is not pushed towards "no object".
        present, counted = torch.zeros_like(values[..., 4]), torch.ones_like(values[..., 4])
        for i, (own, predicted) in enumerate(zip(objects, boxes.detach(), strict=True)):
            ious = box_iou(*(box_convert(each, "cxcywh", "xyxy") for each in (own[:, :4], predicted)))
            counted[i] = (ious * (own[:, 5:] >= 0)).amax(dim=0) < _NEAR_IOU
        present[image, slot] = counted[image, slot] = 1

        def entropy(logits: Tensor, wanted: Tensor, weight: Tensor | None = None) -> Tensor:
            return functional.binary_cross_entropy_with_logits(logits, wanted, weight, reduction="sum")

        names = functional.one_hot(true[:, 5].long(), chosen.shape[1] - _FIXED_VALUES).float()
        sizes = functional.mse_loss(chosen[:, 2:4], (true[:, 2:4] / anchors[best]).log(), reduction="sum")
        of_boxes = 2 * entropy(chosen[:, :2], place.frac()) + sizes
        return (entropy(values[..., 4], present, counted) + of_boxes + entropy(chosen[:, 5:], names)) / len(images)

    def _predict(self, image: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Return, for each stride, the raw values and the boxes of all its anchors."""
        levels = []
        above: Any = None
        for i, features in enumerate(self.encoder(image)[::-1]):
            if i:
                features = torch.cat(
                    [features, functional.interpolate(self.reducers[i - 1](above), scale_factor=2.0)], 1
                )
            above = self.necks[i](features)
            maps = self.heads[i](above).float()
            batch, channels, rows, cols = maps.shape
            values = maps.reshape(batch, _ANCHORS, channels // _ANCHORS, rows, cols).permute(0, 1, 3, 4, 2)
            ones = torch.ones_like(values[..., 0])
            cells = torch.stack([ones.cumsum(3), ones.cumsum(2)], dim=4) - 1
            sides = values[..., 2:4].clamp(max=4).exp() * maps.new_tensor(self.anchors[i])[:, None, None]
            boxes = torch.cat([(cells + values[..., :2].sigmoid()) * _STRIDES[i], sides], dim=4)
            levels.append((values.flatten(1, 3), boxes.flatten(1, 3)))
        return levels


def _cluster_anchors(sides: Floats) -> list[list[float]]:
    """Return nine widths and heights, the largest first, by k-means with IoU for closeness."""
    ranked = torch.from_numpy(sides[np.argsort(-sides.prod(axis=1))])
    count = len(_STRIDES) * _ANCHORS
    anchors = ranked[((torch.arange(count) + 0.5) * len(ranked) / count).long()]
    for _ in range(30):
        nearest = _shape_ious(ranked, anchors).argmax(dim=1)
        for i in set(nearest.tolist()):
            anchors[i] = ranked[nearest == i].mean(dim=0)
    return list(anchors[anchors.prod(dim=1).argsort(descending=True)].round(decimals=1).tolist())


def _shape_ious(sides: Tensor, anchors: Tensor) -> Tensor:
    shared = torch.minimum(sides[:, None], anchors).prod(dim=2)
    return shared / (sides.prod(dim=1, keepdim=True) + anchors.prod(dim=1) - shared)


def _leaky(inputs: int, outputs: int, kernel: int) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.LeakyReLU(0.1, inplace=True))
