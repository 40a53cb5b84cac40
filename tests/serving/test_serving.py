"""`omforge serve` with Triton's client, under load, and as an aarch64 device under emulation."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException

from harness import OMFORGE
from serving import infer, serve

ROOT = Path(__file__).resolve().parents[2]
MODEL = ROOT / "samples/fashion/model.onnx"


def omforge(*arguments):
    return subprocess.run([OMFORGE, *map(str, arguments)], capture_output=True, text=True)


def picture(seed):
    return np.random.default_rng(seed).standard_normal((1, 1, 28, 28), np.float32)


@pytest.fixture(scope="module")
def container(tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "fashion.omf"
    assert omforge("convert", MODEL, "--quant=none", "--soc=cpu", "-o", path).returncode == 0
    return path


@pytest.fixture(scope="module")
def expected():
    peer = onnxruntime.InferenceSession(MODEL)
    return [peer.run(None, {"image": picture(seed)})[0] for seed in range(64)]


def test_tritons_client_gets_metadata_answers_and_errors(container, expected):
    with serve([OMFORGE, "serve", container]) as server:
        client = triton.InferenceServerClient(server.address)
        assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("fashion")
        assert not client.is_model_ready("other")
        assert client.get_model_metadata("fashion")["inputs"][0]["shape"] == [1, 1, 28, 28]
        given = triton.InferInput("image", [1, 1, 28, 28], "FP32")
        for binary in (True, False):
            for compression in (None, "gzip", "deflate"):
                given.set_data_from_numpy(picture(0), binary_data=binary)
                wanted = [triton.InferRequestedOutput("logits", binary_data=binary)]
                result = client.infer("fashion", [given], outputs=wanted, request_compression_algorithm=compression)
                np.testing.assert_allclose(result.as_numpy("logits"), expected[0], atol=1e-4)
        with pytest.raises(InferenceServerException, match=r"must be float32\[1,1,28,28\]"):
            infer(client, "fashion", {"image": picture(0)[0]})


def test_64_clients_get_their_own_answers_in_flat_memory(container, expected):
    with serve([OMFORGE, "serve", container]) as server:

        def wrong_answers(seed):
            with triton.InferenceServerClient(server.address) as client:
                answers = [infer(client, "fashion", {"image": picture(seed)}).as_numpy("logits") for _ in range(50)]
            return sum(not np.allclose(answer, expected[seed], atol=1e-4) for answer in answers)

        resident_kib = []
        for _ in range(6):
            with ThreadPoolExecutor(64) as clients:
                assert sum(clients.map(wrong_answers, range(64))) == 0
            status = Path(f"/proc/{server.pid}/status").read_text()
            resident_kib.append(int(status.split("VmRSS:")[1].split()[0]))
        print("Resident KiB after each 3,200 requests:", resident_kib)
        # By the third round, each of the server's threads has had a connection and so touched its memory.
        assert resident_kib[-1] - resident_kib[2] < 1024


def test_an_emulated_board_gives_the_verdict(tmp_path):
    omforge("keygen", "--output-dir", tmp_path)
    container, report = tmp_path / "int8.omf", tmp_path / "report.json"
    converted = omforge(
        "convert", MODEL, "--quant=int8", "--soc=npu310", "-o", container, "--sign-key", tmp_path / "sign.pem"
    )
    assert converted.returncode == 0
    board = ["qemu-aarch64", "-cpu", "cortex-a76", ROOT / "build-aarch64/bin/omforge-bench", "serve"]
    with serve([*board, "--accept-uploads", "--verify-key", tmp_path / "verify.pem"]) as server:
        device = ["--device", f"http://{server.address}"]
        compare = ["compare", MODEL, container, "--data", MODEL.parent / "eval", *device, "--report", report]
        assert omforge(*compare, "--upload", "--min-agreement", "0.95").returncode == 0
        found = json.loads(report.read_text())
        assert found["device"]["simd"] == "neon_dot" and found["device"]["latency_ms"]["p50"] > 0
        # It has no NPU, and the CPU's answers must not pass for one's.
        assert found["compute"]["backend_share"] == 0
        assert omforge(*compare, "--min-npu-share", "0.5").returncode == 3
        assert json.loads(omforge("bench", container, *device, "--json", "--runs", "3").stdout)["simd"] == "neon_dot"
