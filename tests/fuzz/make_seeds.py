"""Fills a folder with first inputs for each fuzzer: make_seeds.py OMFORGE ONNX_TEST_DATA FOLDER."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests/data"
LARGEST_MODEL = 6000
TEXTS = {
    "config/aipp": "aipp_op {\n aipp_mode: static\n input_format: RGB888_U8\n mean_chn_0: 12\n var_reci_chn_0: 0.5\n}",
    "config/ini": "[common_quant_param]\nquant_type=FULL_QUANT\n[data_preprocess_param]\ncalibrate_path=x:d\n",
    "config/shapes": '{"input-shape": "a:1,3;b:c:4", "max-size": "7MB", "resize": "center-crop:9", "min-cosine": 0.9}',
    "config/matrix": '{"matrix": {"model": ["a"], "kind": [{"name": "b", "soc": "cpu"}]}, "output-dir": "c"}',
    "config/head": "topk:k=2,softmax=true,classes=3",
    "labels/csv": 'file,class\r\n"a.bin","dog"\r\n',
    "labels/spaces": "a.bin 1\nb.bin\t0\n",
}
GROWING = """<ir_version: 8, opset_import: ["" : 17]>
growing (float[n,4] x, float[past,4] old) => (float[] y, float[] new) {
  new = Concat<axis = 0>(old, x) scores = Gemm<transB = 1>(x, new) y = Flatten<axis = 0>(scores)
}"""


def write_model(case, folder):
    """All inputs but the first become constants, as they are in real models."""
    model = onnx.load(case / "model.onnx")
    values = [onnx.load_tensor(file) for file in sorted((case / "test_data_set_0").glob("input_*.pb"))]
    for value, port in list(zip(values, model.graph.input, strict=False))[1:]:
        value.name = port.name
        model.graph.initializer.append(value)
        model.graph.input.remove(port)
    if values and model.ByteSize() <= LARGEST_MODEL:
        onnx.save(model, folder / f"{case.name}.onnx")
        np.save(folder / f"{case.name}.npy", numpy_helper.to_array(values[0]))


def write_requests(folder):
    """For the model that request_fuzzer.cpp serves, as JSON and with a binary tensor."""
    tensor = {"name": "x", "datatype": "FP32", "shape": [1, 4, 6, 6]}
    values = np.ones(tensor["shape"], np.float32)
    as_json = {"inputs": [{**tensor, "data": values.ravel().tolist()}], "id": "1"}
    as_bytes = {"inputs": [{**tensor, "parameters": {"binary_data_size": values.nbytes}}], "outputs": []}
    line = b"POST /v2/models/operators/infer\n"
    folder.mkdir(exist_ok=True)
    (folder / "json").write_bytes(line + json.dumps(as_json).encode())
    (folder / "binary").write_bytes(line + json.dumps(as_bytes).encode() + b"\n" + values.tobytes())
    (folder / "response").write_bytes(line + json.dumps({"outputs": as_json["inputs"]}).encode())
    (folder / "status").write_text("GET /v2/models/operators/versions/0/omforge\n")


def main(omforge, onnx_test_data, seeds):
    for name in ("arrays", "config", "container", "labels", "onnx", "tflite"):
        (seeds / name).mkdir(parents=True, exist_ok=True)
    for case in [*onnx_test_data.glob("node/*"), *onnx_test_data.glob("pytorch-*/*")]:
        if all(port.type.HasField("tensor_type") for port in onnx.load(case / "model.onnx").graph.input):
            write_model(case, seeds / "onnx")

    def convert(model, name, *flags):
        subprocess.run([omforge, "convert", model, "-o", seeds / f"container/{name}.omf", *flags], capture_output=True)

    for sample in list((seeds / "onnx").glob("*.npy")):
        convert(sample.with_suffix(".onnx"), sample.stem, "--no-compress")
        if any(layer in sample.stem.lower() for layer in ("conv", "gemm", "matmul", "linear")):
            convert(
                sample.with_suffix(".onnx"),
                f"{sample.stem}-int8",
                "--no-compress",
                "--quant=int8",
                "--calib-method=minmax",
                "--calib",
                sample,
            )
        sample.unlink()
    model = shutil.copy(DATA / "v1/model.onnx", seeds / "onnx")
    int8 = ["--soc=npu310", "--quant=int8", "--calib", DATA / "v1/input.bin", "--mean=100"]
    convert(model, "compressed", *int8)
    convert(model, "ports", *int8, "--no-compress", "--input-type=uint8", "--resize=letterbox")
    convert(model, "cropped", "--quant=fp16", "--no-compress", "--resize=center-crop:9")
    growing = seeds / "onnx/growing.onnx"
    onnx.save(onnx.parser.parse_model(GROWING), growing)
    convert(growing, "ranged", "--no-compress", "--dim=n=1..9", "--dim=past=0..20")
    convert(growing, "cached", "--no-compress", "--dim=n=2", "--dim=past=0..20", "--state=old=new")
    # The first release wrote this one, unsealed. Mutations of it reach the upgrade from format version 1.
    shutil.copy(ROOT / "tests/fuzz/version1.omf", seeds / "container")

    # Exports give one operator at a time, and the tests' models all that only TFLite has.
    for container in sorted((seeds / "container").glob("*.omf")):
        target = seeds / f"tflite/{container.stem}.tflite"
        subprocess.run([omforge, "export", container, "--format=tflite", "-o", target], capture_output=True)
    for name, build in runpy.run_path(ROOT / "tests/export/tflite_models.py")["MODELS"].items():
        (seeds / f"tflite/{name}.tflite").write_bytes(build())

    for file in [*DATA.glob("v1/*.json"), *ROOT.glob("optimizer/socs/*.json")]:
        shutil.copy(file, seeds / "config")
    write_requests(seeds / "request")
    for name, text in TEXTS.items():
        (seeds / name).write_text(text)
    np.savez_compressed(seeds / "arrays/compressed", x=np.ones((2, 3), ">f2", order="F"))
    np.savez(seeds / "arrays/stored", x=np.arange(4))
    shutil.copytree(DATA / "arrays", seeds / "arrays", dirs_exist_ok=True)
    shutil.copytree(DATA / "images", seeds / "picture", dirs_exist_ok=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
