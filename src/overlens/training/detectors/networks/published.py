"""torchvision's SSD, RetinaNet and Faster R-CNN, on any encoder and with anchors for overhead objects."""

from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.ssd import SSD, SSDHead
from torchvision.ops import FeaturePyramidNetwork, MultiScaleRoIAlign, box_convert

from overlens.training.detectors.base import BoxNetwork, ClassLayer
from overlens.training.networks import feature_encoder

_WINDOW = 512
_STRIDES = (8, 16, 32)
_SIZES, _SHAPES = ((12, 17, 24), (34, 48, 64), (84, 110, 144)), (0.5, 1.0, 2.0)
_ANCHORS = len(_SIZES[0]) * len(_SHAPES)
_MOST_BOXES = (_WINDOW // 8) ** 2  # one for each of the finest cells, where torchvision stops at 100 to 300
_LEAST_SCORE, _MAX_IOU = 0.01, 0.7  # the engine suppresses again, by the card's rule


class _Published(BoxNetwork):
    window = _WINDOW
    _first_class = 1  # class 0 is the background

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model: Any = model
        self.model.transform = _AsGiven()

    def detect(self, image: Tensor) -> Tensor:
        found = self.model(image)[0]
        scores, classes = found["scores"][:, None], (found["labels"][:, None] - self._first_class).float()
        near, far = found["boxes"][:, :2], found["boxes"][:, 2:]
        return torch.cat([(near + far) / 2, far - near, torch.zeros_like(scores), scores, classes], dim=1)

    def loss(self, images: Tensor, objects: Tensor, ground: Tensor) -> Tensor:
        targets = [
            {"boxes": box_convert(own[:, :4], "cxcywh", "xyxy"), "labels": own[:, 5].long() + self._first_class}
            for own in (padded[padded[:, 5] >= 0] for padded in objects)
        ]
        return torch.stack([loss.float() for loss in self.model(images, targets).values()]).sum()


class Ssd(_Published):
    name = "ssd"

    def __init__(self, encoder: str, classes: int, *, pretrained: bool) -> None:
        backbone = _Backbone(encoder, pretrained, None)
        head = SSDHead(backbone.encoder.feature_info.channels(), [_ANCHORS] * len(_STRIDES), classes + 1)
        caps = {"detections_per_img": _MOST_BOXES, "topk_candidates": _MOST_BOXES, "nms_thresh": _MAX_IOU}
        super().__init__(SSD(backbone, _anchors(), (_WINDOW, _WINDOW), classes + 1, head=head, **caps))

    def class_layers(self) -> list[ClassLayer]:
        return [ClassLayer(layer, _ANCHORS, 1) for layer in self.model.head.classification_head.module_list]


class RetinaNet(_Published):
    name = "retinanet"
    _first_class = 0

    def __init__(self, encoder: str, classes: int, *, pretrained: bool, width: int = 64) -> None:
        caps = {"detections_per_img": _MOST_BOXES, "topk_candidates": _MOST_BOXES, "nms_thresh": _MAX_IOU}
        backbone = _Backbone(encoder, pretrained, width)
        super().__init__(detection.RetinaNet(backbone, classes, anchor_generator=_anchors(), **caps))
        # Its towers start out scaled for 256 channels, and narrower ones would let the signal fade.
        for tower in (self.model.head.classification_head.conv, self.model.head.regression_head.conv):
            for block in tower:
                nn.init.kaiming_normal_(block[0].weight)

    def class_layers(self) -> list[ClassLayer]:
        return [ClassLayer(self.model.head.classification_head.cls_logits, _ANCHORS, 0)]


class FasterRcnn(_Published):
    name = "faster-rcnn"

    def __init__(self, encoder: str, classes: int, *, pretrained: bool, width: int = 64, proposals: int = 1000) -> None:
        model = detection.FasterRCNN(
            _Backbone(encoder, pretrained, width),
            rpn_anchor_generator=_anchors(),
            rpn_pre_nms_top_n_train=300,
            rpn_post_nms_top_n_train=300,
            rpn_pre_nms_top_n_test=_MOST_BOXES,
            rpn_post_nms_top_n_test=proposals,
            rpn_score_thresh=0,  # the exported graph fails where there is no proposal at all
            box_roi_pool=MultiScaleRoIAlign([str(s) for s in _STRIDES], 7, 2, canonical_scale=48, canonical_level=4),
            box_head=TwoMLPHead(width * 7**2, 4 * width),
            box_predictor=FastRCNNPredictor(4 * width, classes + 1),
            box_batch_size_per_image=64,
            box_score_thresh=_LEAST_SCORE,
            box_nms_thresh=_MAX_IOU,
            box_detections_per_img=_MOST_BOXES,
        )
        super().__init__(model)

    def class_layers(self) -> list[ClassLayer]:
        predictor = self.model.roi_heads.box_predictor
        return [ClassLayer(predictor.cls_score, 1, 1), ClassLayer(predictor.bbox_pred, 1, 4, 4)]


class _Backbone(nn.Module):
    """An encoder's features, through a pyramid if that has a `width`."""

    def __init__(self, encoder: str, pretrained: bool, width: int | None) -> None:
        super().__init__()
        self.encoder, self.out_channels = feature_encoder(encoder, _STRIDES, pretrained), width
        self.pyramid = FeaturePyramidNetwork(self.encoder.feature_info.channels(), width) if width else nn.Identity()

    def forward(self, image: Tensor) -> Any:
        return self.pyramid(OrderedDict(zip(map(str, _STRIDES), self.encoder(image), strict=True)))


class _AsGiven(nn.Module):
    """Takes the place of torchvision's own resizing and normalising."""

    def forward(self, images: Tensor, targets: Any) -> tuple[Any, Any]:
        return ImageList(images, [(images.shape[2], images.shape[3])] * int(images.shape[0])), targets

    def postprocess(self, found: Any, *sizes: Any) -> Any:
        return found


def _anchors() -> Any:
    return AnchorGenerator(_SIZES, (_SHAPES,) * len(_STRIDES))
