#!/usr/bin/env bash
# Rebuild the objects starter: recipes/objects.sh DATA OUT.onnx
# It also leaves OUT-iowa.onnx, which has seen nothing of dryland and so measures a new region.
set -euo pipefail
here=$(dirname "$0") turbines=$1/turbines work=$(mktemp -d) iowa=${2%.onnx}-iowa.onnx

train() {
    overlens train objects "${labelled[@]}" "${empty[@]}" --gsd 1 --workers 1 "$@"
}

python "$here/turbine_negatives.py" "$1/scenes/namie.tif" "$work/namie"
empty=("$turbines/iowa/backgrounds" "$work/namie")
python "$here/turbines.py" "$work/first/rendered" "${empty[@]}" --count 2500
labelled=("$turbines/iowa/train" "$work/first/rendered")
train --config "$here/objects.toml" --steps 5000 -o "$iowa"

mkdir "$work/dryland-backgrounds"
cp "$turbines"/dryland/backgrounds/* "$work/dryland-backgrounds"
rm -f "$work/dryland-backgrounds/004.jpg"  # it shows two small turbines
empty+=("$work/dryland-backgrounds")
python "$here/turbines.py" "$work/second/rendered" "${empty[@]}" --count 1500 --seed 1
labelled=("$turbines/iowa/train" "$turbines/dryland/dev" "$work/second/rendered")
train --config "$here/objects.toml" --steps 4000 --from "$iowa" -o "$work/second.onnx"

# Real scenes are nearly all ground, so the last stage sees more of it and asks for a higher score.
sed 's/^\[training\]/&\non_objects = 0.4\nlearning_rate = 0.0007\nmin_score = 0.6/' "$here/objects.toml" > "$work/last.toml"
train --config "$work/last.toml" --steps 2200 --seed 1 --from "$work/second.onnx" -o "$2"
