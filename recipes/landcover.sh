#!/usr/bin/env bash
# Rebuild the land-cover starter: recipes/landcover.sh SEMANTIC_DRONE_FOLDER OUT.onnx
set -euo pipefail
here=$(dirname "$0") work=$(mktemp -d)/drone
python "$here/drone_splits.py" "$1" "$work"
# The photos carry no scale. This is the median that their cars give.
overlens train landcover "$work/train" --gsd 0.034 --config "$here/landcover.toml" --steps 18000 --workers 1 -o "$2"
