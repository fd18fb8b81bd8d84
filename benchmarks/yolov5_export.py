"""Write our YOLOv3 in YOLOv5's layout, which overlens, SAHI and GeoDeep all read: MODEL OUT.onnx"""

import json
import sys

import onnx
import torch

from overlens.models.detector import Detector
from overlens.training.detectors.networks import build_detector, inherit


class AsYoloV5(torch.nn.Module):
    def __init__(self, parent):
        super().__init__()
        self.card = parent.card
        self.network = build_detector(self.card.network, len(self.card.classes), oriented=False, pretrained=False)
        inherit(self.network, self.card.classes, parent)

    def forward(self, image):
        mean, std = (torch.tensor(each)[:, None, None] for each in (self.card.mean, self.card.std))
        values, boxes = (
            torch.cat(each, dim=1) for each in zip(*self.network._predict((image - mean) / std), strict=True)
        )
        return torch.cat([boxes, values[..., 4:].sigmoid()], dim=2)


def export_for_all(yolo, path):
    torch.onnx.export(AsYoloV5(yolo).eval(), (torch.zeros(1, 3, 640, 640),), path, input_names=["images"], dynamo=False)
    model, names = onnx.load(path), json.dumps(dict(enumerate(yolo.card.classes)))
    onnx.helper.set_model_props(model, {"resolution": "25", "det_conf": "0.1", "class_names": names})
    onnx.save(model, path)


export_for_all(Detector(sys.argv[1]), sys.argv[2])
