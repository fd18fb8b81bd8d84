#!/usr/bin/env bash
# Rebuild the blender starter: recipes/blender.sh DATA OUT.onnx
set -euo pipefail
turbines=$1/turbines
overlens train blender "$turbines"/iowa/{train,backgrounds} "$turbines/dryland/backgrounds" "$1/scenes/namie.tif" \
    --config "$(dirname "$0")/blender.toml" --steps 2500 --workers 1 -o "$2"
