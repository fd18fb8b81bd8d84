"""The model file, its card, the runtime and the starters."""

import os

# ONNX Runtime reports each model that it opens to Microsoft, unless it finds this as it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
