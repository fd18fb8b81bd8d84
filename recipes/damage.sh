#!/usr/bin/env bash
# Rebuild the damage starter: recipes/damage.sh DATA OUT.onnx
set -euo pipefail
overlens train damage "$1"/xbd/{train,post_only} --steps 12000 --workers 1 -o "$2"
