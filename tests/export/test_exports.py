"""Exports, run by ONNX Runtime, LiteRT and MindSpore Lite. `.ci/exports` sets those up."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from accuracy import cosine
from export_runners import RUNNERS, optimized_operators, run_onnx
from harness import OMFORGE, execute, peer_session

WEIGHTS = {"w": (8, 8, 3, 3), "dw": (8, 1, 3, 3), "gw": (8, 4, 3, 3), "up": (8, 5, 3, 3), "b": (8,), "slope": (8, 1, 1)}
WEIGHTS |= {"matrix": (10, 7), "row": (10,)}
CONSTANTS = """float zero = {0}, float six = {6}, float[4] twice = {1, 1, 2, 2}, int64[2] rows = {8, 60},
    int64[1] one = {1}, int64[1] five = {5}, int64[1] three = {3}, int64[8] border = {0, 0, 1, 0, 0, 0, 2, 1}"""

SINGLE_LAYERS = [
    "y = Conv<pads = [1, 0, 2, 1], strides = [2, 1]>(x, w, b)",
    "c = Conv<dilations = [2, 1]>(x, w, b) y = Relu(c)",
    "c = Conv<group = 8, pads = [1, 1, 1, 1]>(x, dw, b) y = Clip(c, zero, six)",
    "y = Conv<group = 2>(x, gw)",
    "y = ConvTranspose<strides = [2, 2], pads = [1, 0, 0, 1], output_padding = [1, 0]>(x, up)",
    "m = MatMul(x, matrix) y = Relu(m)",
]
GRAPHS = [
    *SINGLE_LAYERS,
    "c = Conv<pads = [1, 1, 1, 1]>(x, w, b) r = Clip(c, zero, six) d = Conv<pads = [1, 1, 1, 1]>(r, w) "
    "s = Add(d, r) y = Conv(s, w)",
    "c = Conv(x, w, b) h = HardSwish(c) d = Conv<group = 8>(h, dw) "
    "p = PRelu(d, slope) y = Conv<pads = [1, 1, 1, 1]>(p, w)",
    "c = Conv(x, w) g = GlobalAveragePool(c) s = HardSigmoid(g) y = Mul(c, s)",
    "a = MaxPool<kernel_shape = [3, 2], pads = [1, 0, 1, 1]>(x) "
    "v = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(x) y = Concat<axis = 1>(a, v)",
    'c = Conv(x, w) y = Resize<mode = "linear">(c, , twice)',
    'c = Conv(x, w) y = Resize<mode = "nearest">(c, , twice)',
    "c = Conv(x, w) s = Slice(c, one, five, three) p = Pad(s, border, six) y = Softmax<axis = 1>(p)",
    "n = LayerNormalization(x, row, row) g = Erf(n) r = Reshape(g, rows) t = Transpose(r) y = MatMul(r, t)",
    "a = Abs(x) s = Sqrt(a) n = Neg(s) e = Exp(n) l = LeakyRelu(x) t = Tanh(l) u = Elu(t) m = Max(e, u) y = Min(m, x)",
    "k = Transpose<perm = [0, 1, 3, 2]>(x) s = MatMul(x, k) d = Div(s, six) m = Add(d, causal) "
    "p = Softmax(m) y = MatMul(p, x)",
]


def omforge(*words):
    return execute(OMFORGE, *words).output


def run_container(folder, samples):
    for index, sample in enumerate(samples):
        np.savez(folder / "sample.npz", **sample)
        omforge("run", folder / "m.omf", "--data", folder / "sample.npz", "--output-dir", folder / str(index))
    return [list(np.load(folder / f"{index}/sample.npz").values()) for index in range(len(samples))]


def export(folder, name):
    omforge("export", folder / "m.omf", "--format", name, "-o", folder / f"m.{name}.out")
    return folder / f"m.{name}.out"


def convert(folder, nodes, *flags):
    """Gives two samples."""
    random = np.random.default_rng(0)
    header = '<ir_version: 8, opset_import: ["" : 17]>'
    model = onnx.parser.parse_model(f"{header} g (float[1,8,6,10] x) => (float[] y) <{CONSTANTS}> {{ {nodes} }}")
    for name, shape in WEIGHTS.items():
        model.graph.initializer.append(numpy_helper.from_array(random.normal(0, 0.3, shape).astype(np.float32), name))
    model.graph.initializer.append(numpy_helper.from_array(np.triu(np.full((6, 6), -np.inf, np.float32), 1), "causal"))
    onnx.save(model, folder / "m.onnx")
    inputs = random.normal(0, 1, (16, 1, 8, 6, 10)).astype(np.float32)
    np.save(folder / "calib.npy", inputs)
    omforge("convert", folder / "m.onnx", "--calib", folder / "calib.npy", *flags)
    return [{"x": x} for x in inputs[:2]]


@pytest.mark.parametrize("name", RUNNERS)
@pytest.mark.parametrize("nodes", GRAPHS)
def test_a_float_export_matches_the_source_model(tmp_path, nodes, name):
    samples = convert(tmp_path, nodes)
    source = peer_session(tmp_path / "m.onnx")
    for sample, (actual,) in zip(samples, RUNNERS[name](export(tmp_path, name), samples), strict=True):
        np.testing.assert_allclose(actual, source.run(None, sample)[0], rtol=2e-3, atol=2e-4)


@pytest.mark.parametrize("name", RUNNERS)
@pytest.mark.parametrize("nodes", GRAPHS)
def test_an_int8_export_matches_the_container(tmp_path, nodes, name):
    samples = convert(tmp_path, nodes, "--quant=int8", "--soc=npu310")
    for (actual,), (ours,) in zip(
        RUNNERS[name](export(tmp_path, name), samples), run_container(tmp_path, samples), strict=True
    ):
        assert actual.shape == ours.shape
        assert cosine(actual, ours) > 0.999
        assert np.linalg.norm(actual) == pytest.approx(np.linalg.norm(ours), rel=0.01)


@pytest.mark.parametrize("name", RUNNERS)
def test_a_layer_with_a_scale_per_token_is_exported_in_float(tmp_path, name):
    nodes = (
        "k = Transpose<perm = [0, 1, 3, 2]>(x) s = MatMul(x, k) "
        "b = Add(s, causal) p = Softmax(b) o = MatMul(p, x) y = MatMul(o, matrix)"
    )
    samples = convert(tmp_path, nodes, "--quant=int8", "--report", tmp_path / "r.json")
    assert "scales per token" in (tmp_path / "r.json").read_text()
    (actual,), (ours,) = RUNNERS[name](export(tmp_path, name), samples)[0], run_container(tmp_path, samples)[0]
    np.testing.assert_allclose(actual, ours, atol=0.03)


@pytest.mark.parametrize("port_type", ["uint8", "int8"])
@pytest.mark.parametrize("nodes", SINGLE_LAYERS)
def test_a_layer_is_within_one_step_of_onnx_runtime(tmp_path, nodes, port_type):
    samples = convert(tmp_path, nodes, "--quant=int8", "--calib-method=minmax", f"--output-type={port_type}")
    for (actual,), (ours,) in zip(
        run_onnx(export(tmp_path, "onnx"), samples), run_container(tmp_path, samples), strict=True
    ):
        assert actual.dtype == ours.dtype == port_type
        assert np.abs(actual.astype(int) - ours).max() <= 1


@pytest.mark.parametrize("name", ["onnx", "ascend"])
def test_a_dilated_pool_with_a_partial_window_loads(tmp_path, name):
    pool = "y = MaxPool<kernel_shape = [2, 2], dilations = [3, 2], strides = [4, 3], ceil_mode = 1>(x)"
    samples = convert(tmp_path, pool)
    expected = peer_session(tmp_path / "m.onnx").run(None, samples[0])[0]
    np.testing.assert_array_equal(RUNNERS[name](export(tmp_path, name), samples)[0][0], expected)


@pytest.mark.parametrize("name", ["onnx", "ascend"])
@pytest.mark.parametrize("port_type", ["uint8", "int8"])
def test_a_model_with_integer_ports_keeps_them(tmp_path, port_type, name):
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 17]>
        g ({port_type}[1,2] x) => ({port_type}[1,3] y)
        <float s = {{0.5}}, {port_type} z = {{9}}, int8[2,3] w = {{1, 2, 90, -3, 5, 90}}, float ws = {{0.25}}> {{
        d = DequantizeLinear(x, s, z) v = DequantizeLinear(w, ws) m = MatMul(d, v) y = QuantizeLinear(m, s, z) }}""")
    onnx.save(model, tmp_path / "m.onnx")
    omforge("convert", tmp_path / "m.onnx")
    sample = {"x": np.array([[15, 17]], port_type)}
    expected = peer_session(tmp_path / "m.onnx").run(None, sample)[0]
    np.testing.assert_array_equal(RUNNERS[name](export(tmp_path, name), [sample])[0][0], expected, strict=True)


def test_a_layer_left_on_the_cpu_is_refused_for_ascend_with_the_cause(tmp_path):
    dense = "f = Flatten<axis = 3>(x) y = MatMul(f, matrix)"
    convert(tmp_path, dense, "--quant=int8", "--soc=npu310", "--cpu-nodes=MatMul")
    with pytest.raises(RuntimeError, match="not in --cpu-nodes"):
        export(tmp_path, "ascend")


def test_onnx_runtime_runs_the_sample_on_integer_kernels(tmp_path):
    sample = Path(__file__).parents[2] / "samples/fashion/model.onnx"
    omforge("convert", sample, "--quant=int8", "--calib-method=minmax", "-o", tmp_path / "m.omf")
    exported = export(tmp_path, "onnx")
    operators = optimized_operators(exported)
    assert operators["QLinearConv"] == sum(node.op_type == "Conv" for node in onnx.load(sample).graph.node)
    graph = onnx.load(exported).graph
    assert [port.name for port in (*graph.input, *graph.output)] == ["image", "logits"]


def test_onnx_test_models_survive_a_round_trip(tmp_path):
    exported = 0
    for test in sorted(Path("/usr/share/libonnx-testdata/data/node").iterdir()):
        try:
            omforge("convert", test / "model.onnx", "-o", tmp_path / "m.omf")
            path = export(tmp_path, "onnx")
        except RuntimeError:
            continue
        files = sorted(test.glob("test_data_set_0/input_*.pb"))
        values = [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]
        values = [value.astype(np.float32) if value.dtype == np.float64 else value for value in values]
        samples = [{port.name: value for port, value in zip(onnx.load(path).graph.input, values, strict=True)}]
        if any(np.isnan(value).any() for value in values):
            continue
        for actual, ours in zip(run_onnx(path, samples)[0], run_container(tmp_path, samples)[0], strict=True):
            assert (actual.dtype, actual.shape) == (ours.dtype, ours.shape), test.name
            np.testing.assert_allclose(
                actual.astype(float), ours.astype(float), rtol=1e-3, atol=1e-4, err_msg=test.name
            )
        exported += 1
    assert exported > 500


@pytest.mark.parametrize("name", RUNNERS)
@pytest.mark.parametrize("port_type", ["uint8", "int8"])
def test_a_model_with_an_integer_input_keeps_it(tmp_path, port_type, name):
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 17]>
        g ({port_type}[1,2] x) => (float[1,3] y)
        <float s = {{0.5}}, {port_type} z = {{9}}, int8[2,3] w = {{1, 2, 90, -3, 5, 90}}, float ws = {{0.25}}> {{
        d = DequantizeLinear(x, s, z) v = DequantizeLinear(w, ws) y = MatMul(d, v) }}""")
    onnx.save(model, tmp_path / "m.onnx")
    omforge("convert", tmp_path / "m.onnx")
    if (name, port_type) == ("ms", "int8"):
        with pytest.raises(RuntimeError, match="from int8 has no mapping"):
            export(tmp_path, name)
        return
    (actual,) = RUNNERS[name](export(tmp_path, name), [{"x": np.array([[15, 17]], port_type)}])[0]
    np.testing.assert_allclose(actual, [[-2.25, 6.5, 157.5]])
