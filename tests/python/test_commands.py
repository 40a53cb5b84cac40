import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import FASHION, pictures
from PIL import Image

import omforge

COMMAND = [sys.executable, "-m", "omforge"]
QUICK = {"output": "m.omf", "quant": "int8", "calib_method": "minmax"}
PIXELS = {"color": "gray", "mean": [73], "std": 90}


def peer_scores(model, images):
    session = onnxruntime.InferenceSession(model)
    return np.concatenate([session.run(None, {session.get_inputs()[0].name: image[None]})[0] for image in images])


def only_output(outputs):
    [value] = outputs.values()
    return value


def test_the_main_job_gives_the_commands_container_and_report():
    omforge.keygen("keys")
    flags = {"soc": "npu310", "quant": "int8", "min_agreement": 0.9, "sign_key": "keys/sign.pem"}
    report = omforge.convert(FASHION / "model.onnx", output="m.omf", report="m.json", **flags)
    ours = Path("m.omf").read_bytes()
    typed = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
    printed = subprocess.check_output(
        [*COMMAND, "convert", FASHION / "model.onnx", "--output=m.omf", "--report=m.json", *typed], text=True
    )
    assert Path("m.omf").read_bytes() == ours
    assert report == json.loads(Path("m.json").read_text())
    assert str(report) == printed.rstrip()
    assert report["signed"] and report["compute"]["int8_share"] > 0.9


def test_none_unsets_what_a_config_says():
    assert "metric" in omforge.convert(FASHION / "model.onnx", "m.omf")["task"]
    assert "metric" not in omforge.convert(FASHION / "model.onnx", "m.omf", labels=None)["task"]


def test_a_loaded_container_runs_a_batch_as_the_peer_does(model, images):
    omforge.keygen(".")
    omforge.convert(onnx.load(model), "m.omf", sign_key="sign.pem", encrypt_key="encrypt.key")
    loaded = omforge.load("m.omf", verify_key="verify.pem", decrypt_key="encrypt.key", threads=2)
    expected = peer_scores(model, images[:5])
    np.testing.assert_allclose(only_output(loaded.run(images[:5])), expected, atol=1e-4)
    as_dict = {loaded.input_names[0]: images[0].astype(">f8")}
    np.testing.assert_allclose(only_output(loaded.run(as_dict)), expected[:1], atol=1e-4)
    with pytest.raises(omforge.InputError, match=r"needs \[1,1,28,28\]"):
        loaded.run(images[:, :, :27])


def test_pixels_are_normalized_as_the_container_says(model, images):
    omforge.convert(model, "m.omf", **PIXELS)
    pixels = np.asarray(Image.open(pictures("eval")[0]))[None]
    np.testing.assert_allclose(
        only_output(omforge.load("m.omf").run(pixels)), peer_scores(model, images[:1]), atol=1e-4
    )


class Indexed:
    def __init__(self, images, classes):
        self.images, self.classes = images, classes

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        return self.images[index], int(self.classes[index])


FORMS = {
    "stack": lambda x, y: {"eval": x, "labels": y},
    "pairs": lambda x, y: {"eval": list(zip(x, y, strict=True))},
    "dataset": lambda x, y: {"eval": Indexed(x, y)},
    "batches, once": lambda x, y: {"eval": ((x[at : at + 7], y[at : at + 7]) for at in range(0, len(x), 7))},
    "dicts": lambda x, y: {"eval": [{"pixels": image, "label": label} for image, label in zip(x, y, strict=True)]},
    "paths": lambda x, y: {"eval": pictures("eval"), "labels": list(y), **PIXELS},
    "pictures": lambda x, y: {"eval": zip(map(Image.open, pictures("eval")), y, strict=True), **PIXELS},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_samples_gives_the_peers_top1(form, model, images, classes):
    report = omforge.convert(model, "m.omf", **FORMS[form](images, classes))
    assert report["accuracy"]["samples"] == len(images)
    assert report["task"]["metric"]["before"] == pytest.approx((peer_scores(model, images).argmax(1) == classes).mean())


@pytest.mark.parametrize(
    ("flags", "kind", "words"),
    [
        ({"qant": "int8"}, omforge.UsageError, "did you mean '?--quant"),
        ({"quant": "int7"}, omforge.UsageError, "must be one of"),
        ({"soc": object()}, omforge.UsageError, "soc takes"),
        ({"calib": "nowhere"}, omforge.InputError, "does not exist"),
        ({"calib": iter([])}, omforge.InputError, "no samples"),
        ({"calib": 3}, omforge.InputError, "samples are"),
        ({"calib": np.zeros((2, 1, 28, 28)), "labels": [1]}, omforge.InputError, "fewer labels"),
        ({"calib": np.zeros((1, 1, 28, 28)), "labels": [1, 2]}, omforge.InputError, "more labels"),
        ({"calib": np.full((1, 1, 28, 28), np.nan)}, omforge.InputError, "NaN"),
    ],
)
def test_bad_input_raises_its_kind_and_writes_nothing(flags, kind, words, model):
    with pytest.raises(kind, match=words):
        omforge.convert(model, "m.omf", **flags)
    assert not Path("m.omf").exists()


def test_another_key_is_a_verification_error(model):
    omforge.keygen("ours")
    omforge.keygen("theirs")
    omforge.convert(model, "m.omf", sign_key="ours/sign.pem")
    with pytest.raises(omforge.VerificationError):
        omforge.load("m.omf", verify_key="theirs/verify.pem")


def test_a_missed_gate_carries_its_report(model, images):
    with pytest.raises(omforge.GateError, match="--max-size is not met") as missed:
        omforge.convert(model, calib=images, max_size=1000, **QUICK)
    assert not missed.value.report["passed"] and not Path("m.omf").exists()
    assert pickle.loads(pickle.dumps(missed.value)).report == missed.value.report
    assert "&lt;script" in missed.value.report._repr_html_()


def true_class_leads(outputs, label):
    return only_output(outputs).argmax() == label


@pytest.mark.parametrize("form", ["stack", "paths"])
def test_an_own_metric_is_reported(form, model, images, classes):
    report = omforge.convert(model, "m.omf", metric=true_class_leads, **FORMS[form](images, classes))
    metric = report["task"]["metric"]
    assert metric["name"] == "true_class_leads"
    assert metric["after"] == pytest.approx((peer_scores(model, images).argmax(1) == classes).mean())


def test_the_search_meets_a_gate_on_an_own_metric(model, images):
    def closeness(outputs, expected):
        return np.exp(-np.abs(only_output(outputs) - expected).max())

    flags = {"quant": "int8", "calib": images[:24], "eval": images[24:48], "metric": closeness}
    flags["labels"] = list(peer_scores(model, images[24:48]))
    plain = omforge.convert(model, "m.omf", **flags)
    allowed = 0.7 * (1 - plain["task"]["metric"]["after"])
    searched = omforge.convert(model, "m.omf", max_metric_drop=allowed, **flags)
    assert searched["task"]["metric"]["after"] >= 1 - allowed - 1e-4
    assert searched["compute"]["int8_share"] < plain["compute"]["int8_share"]


def test_a_faulty_metric_stops_the_conversion(model, images):
    with pytest.raises(omforge.UsageError, match="from 0 to 1"):
        omforge.convert(model, "m.omf", eval=images, metric=lambda outputs, label: 87.5)
    with pytest.raises(KeyError, match="no such output"):
        omforge.convert(model, "m.omf", eval=images, metric=lambda outputs, label: outputs["no such output"])
    assert not Path("m.omf").exists()


def test_compare_export_and_inspect(model, images):
    converted = omforge.convert(model, calib=images, eval=images, **QUICK)
    assert omforge.compare(model, "m.omf", images)["accuracy"]["outputs"] == converted["accuracy"]["outputs"]
    assert omforge.export("m.omf", "q.onnx", format="onnx")["files"] == ["q.onnx"]
    assert (peer_scores("q.onnx", images).argmax(1) == peer_scores(model, images).argmax(1)).mean() > 0.9
    assert omforge.inspect("m.omf")["shapes"][0]["inputs"][0]["shape"] == [1, 1, 28, 28]
    assert omforge.inspect(onnx.load(model))["source"]["nodes"]["Conv"] > 0


def text_model(signature, body):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> g {signature} {{ {body} }}')


def test_state_is_carried_reset_saved_and_restored():
    adder = text_model("(float[1] x, float[1] sum) => (float[1] y, float[1] next)", "next = Add(x, sum) y = Neg(next)")
    omforge.convert(adder, "m.omf", state={"sum": "next"})
    loaded = omforge.load("m.omf")
    assert loaded.run(np.array([1, 2, 3]))["y"].tolist() == [-1, -3, -6]
    saved = loaded.save_state()
    loaded.reset_state()
    assert loaded.run(np.ones(1))["y"] == -1
    loaded.restore_state(saved)
    assert loaded.run(np.ones(1))["y"] == -7
    with pytest.raises(omforge.InputError, match="another model"):
        loaded.restore_state(saved + b"?")


@pytest.mark.parametrize("sizes", ["1..9", (3, 5)])
def test_the_arrays_choose_the_length(sizes):
    omforge.convert(text_model("(float[1, n] x) => (float[1, n] y)", "y = Neg(x)"), "m.omf", dim={"n": sizes})
    loaded = omforge.load("m.omf")
    for length in (5, 3):
        assert loaded.run(np.ones((1, length)))["y"].tolist() == [[-1] * length]


def test_a_batch_gives_its_summary(model):
    summary = omforge.batch(model.parent, output_dir="out", summary="junit.xml", no_cache=True)
    assert [job["status"] for job in summary["jobs"]] == ["passed"]
    assert Path("out/fashion.omf").exists() and "<testsuite" in Path("junit.xml").read_text()
    with pytest.raises(omforge.BatchError) as failed:
        omforge.batch(model.parent, output_dir="out", max_size="1kB")
    assert failed.value.summary["jobs"][0]["status"] == "gate_missed"
    with pytest.raises(omforge.UsageError, match="--soc"):
        omforge.batch(model.parent, sok="cpu")
