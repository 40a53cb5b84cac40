"""TFLite files on the way in and on the way out, with LiteRT as the judge. `.ci/exports` sets it up."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from onnx import numpy_helper
from test_exports import convert, export, omforge, run_container
from tflite_models import MODELS

from accuracy import cosine
from export_runners import run_tflite

# LiteRT knows this one's custom operator only in its XNNPACK delegate, which needs the shapes that the others lack.
KERNELS = dict.fromkeys(MODELS, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES) | {"mediapipe": OpResolverType.AUTO}


def sample_for(path):
    random = np.random.default_rng(1)

    def values(shape, dtype):
        if dtype == np.float32:
            return random.normal(size=shape).astype(dtype)
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    return {port["name"]: values(port["shape"], port["dtype"]) for port in Interpreter(str(path)).get_input_details()}


def assert_alike(actual, expected, tolerance=1e-4):
    assert len(actual) == len(expected)
    for index, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), f"output {index}"
        one_level = got.dtype in (np.int8, np.uint8)
        np.testing.assert_allclose(
            got.astype(float), wanted, rtol=tolerance, atol=1 if one_level else tolerance, err_msg=f"output {index}"
        )


def imported(folder, name):
    source = folder / "m.tflite"
    source.write_bytes(MODELS[name]())
    omforge("convert", source, "--report", folder / "report.json")
    return source, sample_for(source)


@pytest.mark.parametrize("name", MODELS)
def test_an_imported_model_gives_the_answers_of_litert(tmp_path, name):
    source, sample = imported(tmp_path, name)
    expected = run_tflite(source, [sample], KERNELS[name])[0]
    # We do not round to 16 bits.
    assert_alike(run_container(tmp_path, [sample])[0], expected, 3e-4 if name == "int16_activations" else 1e-4)
    if name in ("int8", "uint8"):
        assert json.loads((tmp_path / "report.json").read_text())["compute"]["int8_share"] == 1


NOT_EXPORTED = {"functions", "indexing", "loop_that_ends_by_its_data"}  # They have ATAN2, SCATTER_ND and a body.


@pytest.mark.parametrize("name", sorted(MODELS.keys() - NOT_EXPORTED))
def test_an_imported_model_survives_its_export(tmp_path, name):
    _, sample = imported(tmp_path, name)
    ours = run_container(tmp_path, [sample])[0]
    exported = export(tmp_path, "tflite")
    states = Interpreter(str(exported)).get_input_details()[len(sample) :]
    sample |= {port["name"]: np.zeros(port["shape"], port["dtype"]) for port in states}
    theirs = run_tflite(exported, [sample])[0]
    assert_alike(theirs[: len(theirs) - len(states)], ours)


def test_an_exported_state_carries_on_as_a_variable_does(tmp_path):
    source, sample = imported(tmp_path, "recurrent")
    exported = export(tmp_path, "tflite")
    ports = Interpreter(str(exported)).get_input_details()[len(sample) :]
    states = {port["name"]: np.zeros(port["shape"], port["dtype"]) for port in ports}
    for expected in run_tflite(source, [sample] * 3, KERNELS["recurrent"]):
        actual = run_tflite(exported, [sample | states])[0]
        assert_alike(actual[: len(expected)], expected)
        states = dict(zip(states, actual[len(expected) :], strict=True))


@pytest.mark.parametrize("port_type", ["uint8", "int8"])
def test_a_model_with_8_bit_ports_has_no_float_tensor(tmp_path, port_type):
    nodes = "c = Conv<pads = [1, 1, 1, 1]>(x, w, b) r = Relu(c) d = Conv<group = 8>(r, dw) y = Conv(d, w)"
    convert(
        tmp_path,
        nodes,
        "--quant=int8",
        "--calib-method=minmax",
        f"--input-type={port_type}",
        f"--output-type={port_type}",
    )
    runner = Interpreter(str(export(tmp_path, "tflite")))
    assert all(tensor["dtype"] != np.float32 for tensor in runner.get_tensor_details())
    assert runner.get_signature_list() == {"serving_default": {"inputs": ["x"], "outputs": ["y"]}}
    for port in (*runner.get_input_details(), *runner.get_output_details()):
        assert np.dtype(port["dtype"]) == port_type and port["quantization"][0] > 0


@pytest.mark.parametrize("mode", ["fp16", "weight-int8"])
def test_small_weights_stay_small(tmp_path, mode):
    sample = Path(__file__).parents[2] / "samples/fashion/model.onnx"
    omforge("convert", sample, f"--quant={mode}", "-o", tmp_path / "m.omf")
    exported = export(tmp_path, "tflite")
    assert exported.stat().st_size < 0.75 * sample.stat().st_size
    image = sample_for(exported)
    assert cosine(run_tflite(exported, [image])[0][0], run_container(tmp_path, [image])[0][0]) > 0.999


def test_onnx_test_models_run_in_litert(tmp_path):
    exported = 0
    for test in sorted(Path("/usr/share/libonnx-testdata/data/node").iterdir()):
        try:
            omforge("convert", test / "model.onnx", "-o", tmp_path / "m.omf")
            path = export(tmp_path, "tflite")
        except RuntimeError:
            continue
        values = [
            numpy_helper.to_array(onnx.load_tensor(file)) for file in sorted(test.glob("test_data_set_0/input_*.pb"))
        ]
        if any(np.isnan(value).any() or value.size == 0 for value in values):
            continue
        ports = Interpreter(str(path)).get_input_details()
        sample = {port["name"]: value.astype(port["dtype"]) for port, value in zip(ports, values, strict=True)}
        try:
            assert_alike(run_tflite(path, [sample])[0], run_container(tmp_path, [sample])[0], 1e-3)
        except (AssertionError, RuntimeError) as error:
            raise AssertionError(test.name) from error
        exported += 1
    assert exported > 500
