"""Exports, run by ONNX Runtime, LiteRT and MindSpore Lite. `.ci/exports` sets those up."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from accuracy import cosine
from export_runners import INTEGER_LAYERS, RUNNERS, optimized_operators, run_onnx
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


# Five layers, of which only the fourth has just a Relu and a quantized result.
FUSED_LAYERS = """c = Conv(x, w, b) s = Sigmoid(c) m = Mul(c, s) d = Conv<group = 8, pads = [1, 1, 1, 1]>(m, dw)
    p = PRelu(d, slope) e = Conv<group = 2, pads = [1, 1, 1, 1]>(p, gw) a = Add(e, m) h = HardSwish(a)
    f = Conv<pads = [1, 1, 1, 1]>(h, w) r = Relu(f) y = Conv(r, w)"""
MINMAX = "--calib-method=minmax"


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


def convert(folder, nodes, *flags, shape="1,8,6,10", calibrates=True):
    """Gives two samples."""
    random = np.random.default_rng(0)
    header = '<ir_version: 8, opset_import: ["" : 17]>'
    model = onnx.parser.parse_model(f"{header} g (float[{shape}] x) => (float[] y) <{CONSTANTS}> {{ {nodes} }}")
    for name, dims in WEIGHTS.items():
        model.graph.initializer.append(numpy_helper.from_array(random.normal(0, 0.3, dims).astype(np.float32), name))
    model.graph.initializer.append(numpy_helper.from_array(np.triu(np.full((6, 6), -np.inf, np.float32), 1), "causal"))
    onnx.save(model, folder / "m.onnx")
    inputs = random.normal(0, 1, (16, 1, 8, 6, 10)).astype(np.float32)
    np.save(folder / "calib.npy", inputs)
    omforge("convert", folder / "m.onnx", *(["--calib", folder / "calib.npy"] if calibrates else []), *flags)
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


def test_a_dense_layer_with_a_scale_per_channel_stays_integer_for_ascend(tmp_path):
    samples = convert(tmp_path, "f = Flatten<axis = 3>(x) y = MatMul(f, matrix)", "--quant=int8", "--soc=cpu", MINMAX)
    exported = export(tmp_path, "ascend")
    assert INTEGER_LAYERS["ascend"](exported) == 1
    actual = RUNNERS["ascend"](exported, samples)
    np.testing.assert_allclose(actual[0][0], run_container(tmp_path, samples)[0][0], atol=1e-4)


@pytest.mark.parametrize("name", RUNNERS)
def test_int8_layers_stay_integer_whatever_follows_them(tmp_path, name):
    samples = convert(tmp_path, FUSED_LAYERS, "--quant=int8", MINMAX)
    exported = export(tmp_path, name)
    assert INTEGER_LAYERS[name](exported) == 5
    assert cosine(RUNNERS[name](exported, samples)[0][0], run_container(tmp_path, samples)[0][0]) > 0.998


@pytest.mark.parametrize("name", RUNNERS)
def test_a_container_for_an_export_computes_what_the_export_does(tmp_path, name):
    def distance(*flags):
        samples = convert(tmp_path, FUSED_LAYERS, "--quant=int8", MINMAX, *flags)
        return 1 - cosine(RUNNERS[name](export(tmp_path, name), samples)[0][0], run_container(tmp_path, samples)[0][0])

    assert distance(f"--for-export={name}") <= max(distance() / 2, 1e-6)


@pytest.mark.parametrize("name", RUNNERS)
@pytest.mark.parametrize(("quant", "most"), [("fp16", 0.53), ("weight-int8", 0.3), ("weight-int4", 0.3)])
def test_layers_in_float_keep_their_small_weights(tmp_path, quant, most, name):
    random = np.random.default_rng(0)
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
        g (int64[2] x) => (float[] y) <int64[4] picture = {1, 128, 2, 2}> {
        e = Gather(table, x) m = MatMul(e, matrix) r = Reshape(m, picture) c = Conv(r, w) y = ConvTranspose(c, up) }""")
    shapes = {"table": (200, 256), "matrix": (256, 256), "w": (96, 128, 2, 2), "up": (96, 64, 3, 3)}
    for key, shape in shapes.items():
        model.graph.initializer.append(numpy_helper.from_array(random.normal(0, 0.1, shape).astype(np.float32), key))
    onnx.save(model, tmp_path / "m.onnx")
    omforge("convert", tmp_path / "m.onnx", f"--quant={quant}")
    exported, samples = export(tmp_path, name), [{"x": np.array([3, 199])}]
    most = max(most, 0.45) if name == "ms" else most  # Its wider convolutions have FP16 weights.
    assert exported.stat().st_size < most * (tmp_path / "m.onnx").stat().st_size
    assert cosine(RUNNERS[name](exported, samples)[0][0], run_container(tmp_path, samples)[0][0]) > 0.9995


@pytest.mark.parametrize("shapes", [["1,8,6,10", "4,8,6,10"], ["1,8,6,10", "1,8,8,12"], ["2,8,6,10", "3,8,8,10"]])
def test_one_ascend_file_serves_every_gear(tmp_path, shapes):
    nodes = """c = Conv(x, w, b) r = Resize<mode = "nearest">(c, , twice) d = Conv(r, w)
        l = Resize<mode = "linear">(d, , twice) y = Flatten(l)"""
    convert(tmp_path, nodes, *(f"--input-shape=x:{shape}" for shape in shapes), shape="N,8,H,W", calibrates=False)
    exported, source = export(tmp_path, "ascend"), peer_session(tmp_path / "m.onnx")
    for shape in shapes:
        sample = {"x": np.random.default_rng(0).normal(0, 1, [int(dim) for dim in shape.split(",")]).astype(np.float32)}
        np.testing.assert_allclose(run_onnx(exported, [sample])[0][0], source.run(None, sample)[0], atol=1e-3)


@pytest.mark.parametrize("name", RUNNERS)
@pytest.mark.parametrize(
    ("head", "shape"), [("yolov8:score=0.6", (1, 7, 21)), ("yolox:score=0.4", (1, 21, 8)), ("ctc", (1, 42, 4))]
)
def test_a_head_gives_the_same_rows(tmp_path, head, shape, name):
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 17]>
        g (float[1,3,32,32] x) => (float[] y)
        <int64[1] all = {{-1}}, int64[1] start = {{0}}, int64[1] end = {{{np.prod(shape)}}},
         int64[3] shape = {{{", ".join(map(str, shape))}}}> {{
        f = Reshape(x, all) s = Slice(f, start, end) y = Reshape(s, shape) }}""")
    onnx.save(model, tmp_path / "m.onnx")
    omforge("convert", tmp_path / "m.onnx", "--postprocess", head)
    noise = np.random.default_rng(0).uniform(0, 1, (1, 3, 32, 32)).astype(np.float32)
    samples = [{"x": 0.7 * noise}, {"x": noise}, {"x": 0 * noise}, {"x": 1 - noise}]  # Their counts rise and fall.
    ours = run_container(tmp_path, samples)
    assert len(ours[1][0]) > 2
    if name != "ms":
        np.save(tmp_path / "noise.npy", noise)
        judged = [tmp_path / "m.onnx", export(tmp_path, name), "--data", tmp_path / "noise.npy"]
        assert "Passed" in omforge("compare", *judged, "--min-agreement=1")
    for actual, expected in zip(RUNNERS[name](export(tmp_path, name), samples), ours, strict=True):
        if name == "ms":
            actual = [output[: actual[-1].item()] for output in actual[:-1]]
        for output, wanted in zip(actual, expected, strict=True):
            np.testing.assert_allclose(output, wanted, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", RUNNERS)
@pytest.mark.parametrize(
    ("cell", "gates"), [("LSTM<", 4), ("GRU<linear_before_reset = 0, ", 3), ("GRU<linear_before_reset = 1, ", 3)]
)
def test_a_recurrent_layer_matches_the_source_model(tmp_path, cell, gates, name):
    random = np.random.default_rng(0)
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 17]>
        g (float[5,2,3] x, int32[2] lengths) => (float[] y, float[] h) {{
        y, h = {cell} hidden_size = 4, direction = "bidirectional">(x, w, r, b, lengths) }}""")
    for key, shape in {"w": (2, 4 * gates, 3), "r": (2, 4 * gates, 4), "b": (2, 8 * gates)}.items():
        model.graph.initializer.append(numpy_helper.from_array(random.normal(0, 0.7, shape).astype(np.float32), key))
    onnx.save(model, tmp_path / "m.onnx")
    omforge("convert", tmp_path / "m.onnx")
    sample = {"x": random.normal(0, 1, (5, 2, 3)).astype(np.float32), "lengths": np.array([5, 3], np.int32)}
    exported = export(tmp_path, name)
    expected = peer_session(tmp_path / "m.onnx").run(None, sample)
    for actual, wanted in zip(RUNNERS[name](exported, [sample])[0], expected, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-3)
    if name == "ascend":
        assert all(node.op_type != "GRU" for node in onnx.load(exported).graph.node)


@pytest.mark.parametrize("name", RUNNERS)
def test_a_transformer_block_matches_the_source_model(tmp_path, name):
    random = np.random.default_rng(0)
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
        g (int64[1,6] ids) => (float[] y, int64[] best)
        <int64 padding = {0}, int64 one = {1}, float far = {-10000}, float two = {2}, int64[4] heads = {1, 6, 2, 4},
         int64[3] joined = {1, 6, 8}> {
        blank = Equal(ids, padding) real = Not(blank) mask = Cast<to = 7>(real) positions = CumSum(mask, one)
        words = Gather(table, ids) places = Gather(table, positions) e = Add(words, places)
        n = LayerNormalization(e, gain, gain) p = MatMul(n, matrix) s = Reshape(p, heads)
        q = Transpose<perm = [0, 2, 1, 3]>(s) k = Transpose<perm = [0, 2, 3, 1]>(s) scores = MatMul(q, k)
        masked = Where(real, scores, far) shares = Softmax(masked) v = MatMul(shares, q)
        t = Transpose<perm = [0, 2, 1, 3]>(v) r = Reshape(t, joined) squares = Pow(r, two) waves = Sin(squares)
        y = LogSoftmax(waves) best = ArgMax<axis = 2>(y) }""")
    for key, shape in {"table": (9, 8), "gain": (8,), "matrix": (8, 8)}.items():
        model.graph.initializer.append(numpy_helper.from_array(random.normal(0, 0.6, shape).astype(np.float32), key))
    onnx.save(model, tmp_path / "m.onnx")
    omforge("convert", tmp_path / "m.onnx")
    sample = {"ids": np.array([[4, 8, 1, 5, 0, 0]])}
    expected = peer_session(tmp_path / "m.onnx").run(None, sample)
    for actual, wanted in zip(RUNNERS[name](export(tmp_path, name), [sample])[0], expected, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=2e-3)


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
