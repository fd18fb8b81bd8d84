"""SAHI with an ONNX file in YOLOv5's layout, or with an untrained detector of torchvision's."""

import json
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
from sahi.models.base import DetectionModel
from sahi.predict import get_sliced_prediction
from sahi.prediction import ObjectPrediction

WINDOW, LEAST_SCORE = 640, 0.1


class OnnxYolo(DetectionModel):
    def load_model(self):
        self.model = onnxruntime.InferenceSession(self.model_path)

    def perform_inference(self, image):
        self._zoom = max(image.shape[:2]) / WINDOW
        image = cv2.resize(image, None, fx=1 / self._zoom, fy=1 / self._zoom) if self._zoom != 1 else image
        image = np.pad(image, ((0, WINDOW - len(image)), (0, WINDOW - image.shape[1]), (0, 0)))
        self._original_predictions = self.model.run(None, {"images": cv2.dnn.blobFromImage(image, 1 / 255)})[0][0]

    def _create_object_prediction_list_from_original_predictions(self, shift_amount_list, full_shape_list):
        rows = self._original_predictions[self._original_predictions[:, 4] >= LEAST_SCORE]
        scores, classes = rows[:, 4] * rows[:, 5:].max(axis=1), rows[:, 5:].argmax(axis=1)
        boxes = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, 2:4]]) * self._zoom
        shift, shape = (np.reshape(each, -1).tolist() for each in (shift_amount_list, full_shape_list))
        found = []
        for i in cv2.dnn.NMSBoxesBatched(boxes, scores, classes, LEAST_SCORE, 0.5):
            bounds = np.append(boxes[i, :2], boxes[i, :2] + boxes[i, 2:]).clip(0).tolist()
            named = {"category_id": int(classes[i]), "category_name": str(classes[i])}
            found.append(
                ObjectPrediction(bounds, score=float(scores[i]), shift_amount=shift, full_shape=shape, **named)
            )
        self._object_prediction_list_per_image = [found]


def open_detector(model):
    if model != "torchvision":
        return OnnxYolo(model, confidence_threshold=LEAST_SCORE, device="cpu")
    from sahi.models.torchvision import TorchVisionDetectionModel
    from torchvision.models.detection import fasterrcnn_mobilenet_v3_large_fpn

    network = fasterrcnn_mobilenet_v3_large_fpn(weights_backbone=None, min_size=WINDOW)
    return TorchVisionDetectionModel(model=network, device="cpu")


def detect(scene, detector, output):
    result = get_sliced_prediction(scene, detector, WINDOW, WINDOW, verbose=0)
    rows = [[*each.bbox.to_xyxy(), each.score.value, each.category.id] for each in result.object_prediction_list]
    Path(output).write_text(json.dumps(np.array(rows, dtype=float).tolist()))
