#!/usr/bin/env bash
# Rebuild the buildings starter: recipes/buildings.sh DATA OUT.onnx
set -euo pipefail
data=$1
overlens train buildings "$data"/xbd/{train,post_only} "$data"/buildings/{atlanta,banepa,openaerialmap} \
    --complete --config "$(dirname "$0")/buildings.toml" --steps 40000 --seed 0 -o "$2"
