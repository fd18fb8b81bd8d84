#!/usr/bin/env bash
# Rebuild the land-cover starter: recipes/landcover.sh SEMANTIC_DRONE_FOLDER OUT.onnx
set -euo pipefail
here=$(dirname "$0") work=$(mktemp -d)/drone
python "$here/drone_splits.py" "$1" "$work"

settings() {
    { cat "$here/landcover.toml"; printf '%s\n' "$@"; } > "$work/stage.toml"
}

train() {
    # The photos carry no scale. This is the median that their cars give.
    overlens train landcover "$work/train" --gsd 0.034 --config "$work/stage.toml" --workers 1 "$@"
}

settings 'crop = 224' 'batch = 6' 'zoom = [0.7, 1.6]' 'learning_rate = 0.0012'
train --steps 18000 -o "$work/first.onnx"

# Large crops show the network the context that it has in prediction. Two are too few for batch norm's statistics.
large=('batch = 2' 'freeze_norms = true' 'phases = [{ epochs = 1, lovasz = 0.7 }]')
settings "${large[@]}" 'crop = 384' 'zoom = [0.8, 1.35]' 'learning_rate = 0.00012'
train --steps 1500 --seed 1 --from "$work/first.onnx" -o "$work/second.onnx"

settings "${large[@]}" 'crop = 352' 'zoom = [0.75, 1.4]' 'learning_rate = 0.00022' 'mix = 0.3'
train --steps 6500 --seed 2 --from "$work/second.onnx" -o "$2"
