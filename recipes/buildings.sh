#!/usr/bin/env bash
# Rebuild the buildings starter: recipes/buildings.sh DATA OUT.onnx
set -euo pipefail
data=$1
first=$(mktemp -d)/first.onnx

train() {
    overlens train buildings "$data"/xbd/{train,post_only} "$data"/buildings/{atlanta,banepa,openaerialmap} \
        --complete --config "$(dirname "$0")/buildings.toml" --workers 1 "$@"
}

train --steps 40000 --seed 0 -o "$first"
train --steps 10000 --seed 1 --from "$first" -o "$2"
