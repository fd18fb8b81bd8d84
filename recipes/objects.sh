#!/usr/bin/env bash
# Rebuild the objects starter, best on a GPU: recipes/objects.sh DATA OUT.onnx [train options]
# With IOWA_ONLY=1, nothing from dryland is used, which measures a region that the model has not seen.
set -euo pipefail
here=$(dirname "$0") turbines=$1/turbines work=$(mktemp -d)
python "$here/turbine_negatives.py" "$1/scenes/namie.tif" "$work/namie"
labelled=("$turbines/iowa/train") empty=("$turbines/iowa/backgrounds" "$work/namie")
if [ -z "${IOWA_ONLY:-}" ]; then
    cp -r "$turbines/dryland/backgrounds" "$work/dryland-backgrounds"
    rm "$work/dryland-backgrounds/004.jpg"  # it shows two small turbines
    labelled+=("$turbines/dryland/dev") empty+=("$work/dryland-backgrounds")
fi
python "$here/turbines.py" "$work/rendered" "${empty[@]}" --count 6000
python -m overlens train objects "${labelled[@]}" "$work/rendered" "${empty[@]}" \
    --gsd 1 --config "$here/objects.toml" -o "${@:2}"
