#!/usr/bin/env bash
# Rebuild the land-cover starter, best on a GPU: recipes/landcover.sh SEMANTIC_DRONE_FOLDER OUT.onnx [train options]
set -euo pipefail
here=$(dirname "$0") work=$(mktemp -d)/drone
python "$here/drone_splits.py" "$1" "$work"
# The photos carry no scale. Whole cars, taken for 4.4 m long, give a median of 0.034 m a pixel in 27 of them.
python -m overlens train landcover "$work/train" --gsd 0.034 --config "$here/landcover.toml" -o "${@:2}"
