"""The default detector: each cell at stride 4 says how near it is to a centre, and gives that box and class."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from overlens.training.crops import LABELLED, PRESUMED_EMPTY, UNLABELLED
from overlens.training.detectors.base import GROUND_STRIDE, BoxNetwork, ClassLayer
from overlens.training.networks import Trunk

_BOX_VALUES = 7
_USUAL_SIDE_PX = 24
_LEAST_HEAT = 0.01
_SPREAD, _LEAST_SPREAD_PX = 1 / 6, 2.0  # of the bump of heat on each centre; the first is a share of the box's sides
_HEAT_WEIGHT, _CLASS_WEIGHT = 0.7, 0.7  # against the box's 1
_PRESUMED_WEIGHT, _SUSPECT_HEAT = 0.25, 0.33
_RIM_WEIGHT, _RIM_HEAT = 0.15, 0.5  # the rim of a bump starts a fifth of the box's side from its centre


class LeanDetector(BoxNetwork):
    name = "lean"
    orients = weighs_ground = True

    def __init__(
        self, encoder: str, classes: int, *, pretrained: bool, oriented: bool, width: int = 32, stride: int = 16
    ) -> None:
        super().__init__()
        self.stride, self.oriented = stride, oriented
        self.trunk = Trunk(encoder, [each for each in (4, 8, 16, 32) if each <= stride], width, pretrained)
        self.head = nn.Conv2d(width, 1 + _BOX_VALUES + classes, 3, padding=1)
        assert self.head.bias is not None
        nn.init.normal_(self.head.weight, std=0.005)
        nn.init.zeros_(self.head.bias)
        nn.init.constant_(self.head.bias[:1], -4)  # most cells are ground

    def usual_batch(self, largest: int) -> tuple[int, int]:
        """Many small crops show it more objects for the same work."""
        return super().usual_batch(largest) if self.stride > 16 else (16, 96 if largest <= 96 else 128)

    def class_layers(self) -> list[ClassLayer]:
        return [ClassLayer(self.head, 1, 1 + _BOX_VALUES)]

    def detect(self, image: Tensor) -> Tensor:
        maps = self.head(self.trunk.features(image))
        heat = maps[:, :1].sigmoid()
        peaks = (heat == functional.max_pool2d(heat, 3, 1, 1)) & (heat > _LEAST_HEAT)
        places = peaks[0, 0].nonzero()
        values = maps[0].flatten(1).index_select(1, peaks.flatten().nonzero()[:, 0]).t()
        sureness, classes = values[:, 1 + _BOX_VALUES :].softmax(dim=1).max(dim=1, keepdim=True)
        boxes = _decode(values[:, 1 : 1 + _BOX_VALUES], (places.flip(1) + 0.5) * GROUND_STRIDE, self.oriented)
        return torch.cat([boxes, values[:, :1].sigmoid() * sureness, classes.float()], dim=1)

    def loss(self, images: Tensor, objects: Tensor, ground: Tensor) -> Tensor:
        maps = self.head(self.trunk.features(images)).float()
        with torch.autocast(maps.device.type, enabled=False):
            cells = _cell_centres(maps)
            heat, owners = _bumps(objects, cells).max(dim=1)
            mass = torch.zeros_like(objects[..., 0]).scatter_add(1, owners, heat).gather(1, owners).clamp(min=1)
            near = heat > 0.05
            trust = _trust_in_bumps(maps[:, :1].detach(), heat, ground)
            image, cell = near.nonzero().unbind(1)
            values, true = maps.flatten(2)[image, 1:, cell], objects[image, owners[image, cell]]

            # Each object counts the same, however many cells it has.
            errors = (values[:, :_BOX_VALUES] - _encode(true, cells[cell])).abs()
            boxes = (errors * _box_weights(true, self.oriented)).sum(dim=1)
            classes = functional.cross_entropy(values[:, _BOX_VALUES:], true[:, 5].long(), reduction="none")
            of_objects = ((boxes + _CLASS_WEIGHT * classes) * (trust * heat / mass)[near]).sum()

            logits = maps[:, 0].flatten(1)
            weights = torch.where(near, 2 * trust * mass.rsqrt(), _ground_weights(maps[:, :1].detach(), ground))
            errors = functional.binary_cross_entropy_with_logits(logits, heat, reduction="none")
            of_heat = (errors * (logits.sigmoid() - heat).square() * weights).sum() * _HEAT_WEIGHT
            return torch.div(of_heat + of_objects, (objects[..., 5] >= 0).sum().clamp(min=len(images) / 2))


def _cell_centres(maps: Tensor) -> Tensor:
    rows, cols = (torch.arange(side, device=maps.device) + 0.5 for side in maps.shape[2:])
    return torch.stack(torch.meshgrid(cols, rows, indexing="xy"), dim=2).flatten(0, 1) * GROUND_STRIDE


def _bumps(objects: Tensor, cells: Tensor) -> Tensor:
    """Return (batch, objects, cells): a Gaussian of each box's shape that is 1 in its nearest cell."""
    cos, sin = objects[..., 4].cos(), objects[..., 4].sin()
    axes = torch.stack([torch.stack([cos, sin], dim=2), torch.stack([-sin, cos], dim=2)], dim=2)
    axes = axes / (objects[..., 2:4, None] * _SPREAD).clamp(min=_LEAST_SPREAD_PX)
    along, across = (axes @ cells.t()).sub_(axes @ objects[..., :2, None]).square_().unbind(2)
    distances = along + across
    bumps = (distances.amin(dim=2, keepdim=True) - distances).clamp_(min=-40).mul_(0.5).exp_()
    return bumps.mul_(objects[..., 5:] >= 0)


def _ground_weights(logits: Tensor, ground: Tensor) -> Tensor:
    """Ground that nobody labelled is mostly empty. It counts as such, except where the network suspects an object."""
    suspect = functional.max_pool2d(logits, 7, 1, 3)[:, 0].sigmoid() > _SUSPECT_HEAT
    presumed = (ground == PRESUMED_EMPTY) & ~suspect
    return (((ground != UNLABELLED) & (ground <= LABELLED)) + _PRESUMED_WEIGHT * presumed).flatten(1)


def _trust_in_bumps(logits: Tensor, heat: Tensor, ground: Tensor) -> Tensor:
    """Where labels are partial, the rim of a bump may hold the centre of an unlabelled neighbour.

    So it counts for little, and for nothing around a peak that the network sees there.
    """
    rim = (ground == PRESUMED_EMPTY) & (heat.view_as(ground) < _RIM_HEAT)
    peaks = (logits == functional.max_pool2d(logits, 3, 1, 1)) & (logits.sigmoid() > _SUSPECT_HEAT) & rim[:, None]
    suspect = functional.max_pool2d(peaks.float(), 3, 1, 1)[:, 0]
    return torch.where(rim, _RIM_WEIGHT * (1 - suspect), 1).flatten(1)


def _encode(boxes: Tensor, cells: Tensor) -> Tensor:
    """Describe boxes by values that do not jump as a box turns or its sides swap.

    They are the centre's offset, the log of the size, the elongation as a vector at twice the angle, and a unit
    vector at four times the angle, which still orients a square.
    """
    logs, angle = (boxes[:, 2:4] / _USUAL_SIDE_PX).log(), boxes[:, 4:5]
    size, elongation = logs.mean(dim=1, keepdim=True), logs[:, :1] - logs[:, 1:]
    turns = [elongation * (2 * angle).cos(), elongation * (2 * angle).sin(), (4 * angle).cos(), (4 * angle).sin()]
    return torch.cat([(boxes[:, :2] - cells) / (2 * GROUND_STRIDE), size, *turns], dim=1)


def _decode(values: Tensor, cells: Tensor, oriented: bool) -> Tensor:
    size, cos2, sin2, cos4, sin4 = (values[:, i : i + 1] for i in range(2, _BOX_VALUES))
    angle = torch.zeros_like(size)
    if oriented:  # both vectors tell the angle, the first the better the longer the box
        angle = torch.atan2(sin4 + 2 * cos2 * sin2, cos4 + cos2 * cos2 - sin2 * sin2 + 1e-9) / 4
    half = (cos2 * (2 * angle).cos() + sin2 * (2 * angle).sin()) / 2
    sides = torch.cat([size + half, size - half], dim=1).clamp(max=5).exp() * _USUAL_SIDE_PX
    return torch.cat([cells + values[:, :2] * (2 * GROUND_STRIDE), sides, angle], dim=1)


def _box_weights(boxes: Tensor, oriented: bool) -> Tensor:
    """Weigh each value's error by roughly what it costs in IoU."""
    sides = boxes[:, 2:4].prod(dim=1, keepdim=True).sqrt().expand(-1, 2) if oriented else boxes[:, 2:4]
    shape = boxes.new_tensor((2, 1, 1, 0.3, 0.3) if oriented else (2, 1, 0, 0, 0))
    return torch.cat([4 * GROUND_STRIDE / sides.clamp(min=8), shape.expand(len(boxes), -1)], dim=1)
