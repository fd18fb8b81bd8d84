"""What a model's graph may not do, and how it runs on a GPU, for which the processor stands in."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx.parser import parse_model
from support import write_brightness_model, write_magenta_model

import overlens
from overlens.errors import ModelError, OverlensError
from overlens.models.classifier import Classifier
from overlens.models.dense import Model
from overlens.models.gpus import CUDA, gpu_fault
from overlens.models.graphs import CPU, Graph, folded
from overlens.models.half import to_half
from overlens.models.head import HeadFile
from overlens.models.int8 import write_int8
from overlens.models.lookup import STARTERS
from overlens.models.sessions import Session

ONES = np.ones((1, 1, 2, 2), dtype=np.float32)


def parsed(body, kind="float"):
    return parse_model(f'<ir_version: 8, opset_import: ["" : 17]> g ({kind}[1,1,2,2] x) => ({kind}[1,1,2,2] y) {body}')


def stored(model, folder):
    onnx.save(model, folder / "m.onnx")
    return Graph.read(folder / "m.onnx")


def test_a_loop_is_refused_however_deep(tmp_path):
    loop = 'a = Loop("", yes, x) <body = b (int64 i, bool go, float[1,1,2,2] v) => (bool go, float[1,1,2,2] v) {}>'
    branches = f"then_branch = t () => (a) {{ {loop} }}, else_branch = e () => (a) {{ a = Identity(x) }}"
    with pytest.raises(ModelError, match="has a Loop"):
        stored(parsed(f"<bool yes = {{1}}> {{ y = If(yes) <{branches}> }}"), tmp_path)


def test_the_word_alone_is_no_loop(tmp_path):
    assert stored(parsed("{ Loop = Relu(x) location = Relu(Loop) y = Relu(location) }"), tmp_path).outputs == ["y"]


def test_an_attribute_cannot_come_from_another_file(tmp_path):
    model = parsed("{ c = Constant <value = float {1}> () y = Add(x, c) }")
    tensor = model.graph.node[0].attribute[0].t
    tensor.data_location = tensor.EXTERNAL
    tensor.external_data.add(key="location", value="c.bin")
    with pytest.raises(ModelError, match="from other files"):
        stored(model, tmp_path)


def test_a_tensor_beyond_any_memory_is_an_error(tmp_path):
    body = "<int64[2] s = {1000000000, 1000000}> { c = ConstantOfShape(s) m = ReduceMax(c) y = Add(x, m) }"
    with pytest.raises(ModelError, match="smaller --tile"):
        Session(stored(parsed(body), tmp_path)).run(ONES)


def test_a_model_takes_floats(tmp_path):
    with pytest.raises(ModelError, match=r"takes tensor\(uint8"):
        stored(parsed("{ y = Identity(x) }", "uint8"), tmp_path)


def test_a_head_that_is_stored_transposed_is_not_refitted(tmp_path):
    model = onnx.load(write_magenta_model(tmp_path / "m.onnx"))
    del model.graph.node[-2].attribute[:]
    onnx.save(model, tmp_path / "m.onnx")
    with pytest.raises(ModelError, match="plain linear layer"):
        HeadFile(tmp_path / "m.onnx")


def test_int8_needs_convolutions(tmp_path):
    stored(parsed("{ y = Relu(x) }"), tmp_path)
    with pytest.raises(ModelError, match="no float32 convolutions"):
        write_int8(tmp_path / "m.onnx", tmp_path / "int8.onnx", [ONES])


def test_inspect_gives_the_format_of_the_file():
    folder = Path(__file__).with_name("stored")
    assert [overlens.inspect(folder / f"format-{n}.onnx")["format"] for n in (1, 2)] == [1, 2]


def test_telemetry_is_off_before_the_runtime_loads():
    code = "import os, sys, overlens.models; print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).split() == ["1", "False"]


@pytest.fixture
def gpu(monkeypatch):
    """A build of ONNX Runtime for CUDA, whose `state` can be changed until a model first runs."""
    gpu = SimpleNamespace(state="working", shapes=[])

    class StandIn(onnxruntime.InferenceSession):
        def __init__(self, model, options, providers, **settings):
            self.cuda = providers[0] != CPU and gpu.state != "no libraries"
            if self.cuda and gpu.state == "no driver":
                raise RuntimeError("CUDA failure 35")
            super().__init__(model, options if providers[0] == CPU else None, [CPU], **settings)

        def get_providers(self):
            return [CUDA, CPU] if self.cuda else [CPU]

        def run(self, outputs, feed):
            if self.cuda and gpu.state == "no cuDNN":
                raise RuntimeError("cuDNN is unavailable")
            gpu.shapes += [images.shape for images in feed.values() if self.cuda]
            return super().run(outputs, feed)

    monkeypatch.setattr(onnxruntime, "InferenceSession", StandIn)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: print("Skip loading"))
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CPU] if gpu.state == "absent" else [CUDA, CPU])
    gpu_fault.cache_clear()
    yield gpu
    gpu_fault.cache_clear()


@pytest.mark.parametrize("state", ["absent", "no libraries", "no driver", "no cuDNN"])
def test_without_a_working_gpu_cuda_is_an_error_and_auto_is_quiet(gpu, bright, capsys, state):
    gpu.state, pixels = state, np.full((16, 16, 3), 200, np.uint8)
    with pytest.raises(OverlensError, match=r"onnxruntime-gpu.*--device cpu"):
        Model(str(bright), device="cuda")(pixels)
    model = Model(str(bright), device="auto")
    assert (model.device, model(pixels)[0].min() > 0.9, *capsys.readouterr()) == ("cpu", True, "", "")


def test_an_unknown_device_is_refused(bright):
    with pytest.raises(OverlensError, match="auto, cpu, cuda"):
        Model(str(bright), device="gpu")


@pytest.mark.parametrize("name", sorted(path.name for path in STARTERS.iterdir()))
def test_each_starter_agrees_in_half_precision(gpu, name):
    graph = Graph.read(STARTERS / name)
    sides = [side if isinstance(side, int) else 64 for side in graph.shape[1:]]
    images = np.random.default_rng(0).normal(0, 0.3, (1, *sides)).astype(np.float32)
    [exact], [half] = Session(graph).run(images), Session(graph, device="auto").run(images)
    assert gpu.shapes[1:] == [images.shape]  # after the probe, once
    np.testing.assert_allclose(half, exact, atol=0.02 * abs(exact).max(initial=0))


def test_arithmetic_after_the_last_convolution_keeps_its_precision(gpu, tmp_path):
    body = "<float[1,1,1,1] w = {0.1}, float far = {4000}> { a = Conv(x, w) b = Add(a, far) y = Mul(b, x) }"
    [result] = Session(stored(parsed(body), tmp_path), device="cuda").run(ONES)
    np.testing.assert_allclose(result, 4000.1, atol=0.001)


def test_an_overflow_goes_back_to_float32(gpu, tmp_path):
    session = Session(stored(parsed("<float[1,1,1,1] w = {1e6}> { y = Conv(x, w) }"), tmp_path), device="cuda")
    assert [session.run(ONES)[0].max() for _ in range(2)] == [1e6, 1e6]
    assert len(gpu.shapes[1:]) == 3


def test_int8_is_left_alone(tmp_path, bright):
    model = onnx.load(bright)
    convolution = model.graph.node[0]
    for step, source in enumerate(["image", "0"]):  # the first and last convolutions are never quantised
        model.graph.node.insert(step, onnx.helper.make_node("Conv", [source, "w", "b"], [str(step)]))
    convolution.input[0] = "1"
    assert to_half(folded(stored(model, tmp_path)))
    write_int8(tmp_path / "m.onnx", tmp_path / "int8.onnx", [np.ones((1, 3, 4, 4), np.float32)])
    assert to_half(folded(Graph.read(tmp_path / "int8.onnx"))) is None


def test_a_classifiers_batches_have_one_shape_on_a_gpu(gpu):
    on_cpu, on_gpu = (Classifier("clouds", "classify", device=device) for device in ("cpu", "cuda"))

    @settings(max_examples=6)
    @given(st.sampled_from([0, 1, 63, 64, 65, 130]))
    def agree(count):
        cutouts = np.random.default_rng(count).integers(256, size=(count, 32, 32, len(on_cpu.card.bands)), dtype="u1")
        np.testing.assert_allclose(on_gpu(cutouts), on_cpu(cutouts), atol=0.01)

    agree()
    assert {shape[0] for shape in gpu.shapes[1:]} == {64}


def test_the_runtimes_own_format_is_refused(tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "m.ort"), 4
    onnxruntime.InferenceSession(parsed("{ y = Relu(x) }").SerializeToString(), options, [CPU])
    with pytest.raises(ModelError, match="not a readable ONNX"):
        Graph.read(tmp_path / "m.ort")


def test_an_output_that_belies_the_card_is_an_error(tmp_path):
    model = Model(str(write_brightness_model(tmp_path / "m.onnx", offsets=True)))
    with pytest.raises(ModelError, match="its card says"):
        model(np.zeros((16, 16, 3), np.uint8))
