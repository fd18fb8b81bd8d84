#!/usr/bin/env bash
# Print the arguments of trial.py for one table, a run on each line:
#   benchmarks/trials.sh TABLE SETS | xargs -L 1 python benchmarks/trial.py
# SETS is the output of object_sets.py, with that of recipes/drone_splits.py in SETS/drone.
sets=$2 recipes=$(dirname "$0")/../recipes minutes=${MINUTES:-2.5} steps=${STEPS:-600}
nwpu="objects $sets/nwpu/fit $sets/nwpu/dev --workers 1"
vehicles="objects $sets/vehicles/fit $sets/vehicles/dev --workers 1"
drone="landcover $sets/drone/train $sets/drone/test --workers 1 --minutes $minutes"

case $1 in
detectors)
    for name in lean yolov3 ssd retinanet faster-rcnn; do
        echo "$nwpu --minutes $minutes --keep $sets/$name.onnx \"network.detector='$name'\""
    done ;;
dota)
    echo "objects $sets/dota/fit $sets/dota/test --workers 1 --steps $((2 * steps)) --keep $sets/dota.onnx"
    echo "objects $sets/dota/fit $sets/dota/test --workers 1 --steps $((2 * steps)) --keep $sets/dota-yolo.onnx" \
        "training.gsd=1 \"network.detector='yolov3'\"" ;;
effects)  # after dota
    for data in "$nwpu" "$vehicles"; do
        for change in "--seed 0" "--seed 1" "\"training.turns='none'\"" "\"training.turns='quarter'\"" \
            "\"training.turns='any'\"" training.colour=0 training.colour=0.8 network.pretrained=false; do
            echo "$data --steps $steps $change"
        done
    done
    for change in "training.crop=96 training.batch=28" "training.crop=192 training.batch=7" "--from-model $sets/dota.onnx"; do
        echo "$nwpu --steps $steps $change"
    done ;;
landcover)
    echo "$drone --keep $sets/cover.onnx"
    echo "$drone training.phases=[{epochs=1}]"
    for config in "$recipes"/drone-*.toml; do
        echo "$drone --config $config --keep $sets/$(basename "$config" .toml).onnx"
    done ;;
esac
