"""How the package behaves as a guest in someone's process."""

import os
import pty
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import omforge

NOISE = """
import numpy as np, omforge
def noise(count, side=28):
    random = np.random.default_rng(0)
    return (random.normal(size=(1, side, side)).astype(np.float32) for _ in range(count))
"""


def python(script):
    return subprocess.check_output([sys.executable, "-c", script], text=True)


def test_two_threads_convert_together(model, images):
    both_are_inside = threading.Barrier(2, timeout=60)

    def convert(name):
        first_call = iter([True])

        def meet(outputs, label):
            if next(first_call, False):
                both_are_inside.wait()
            return 1

        omforge.convert(model, name, quant="int8", calib=images, metric=meet)
        return Path(name).read_bytes()

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(convert, ["a.omf", "b.omf"])
    assert first == second


@pytest.fixture
def ctrl_c_enabled():
    """A shell starts a background job with that signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_stops_a_conversion_and_leaves_nothing(model, images, ctrl_c_enabled):
    interrupted = threading.Event()
    calls = []

    def interrupt(outputs, label):
        calls.append(label)
        if len(calls) == 1:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            interrupted.wait(60)
        return 1

    with pytest.raises(KeyboardInterrupt):
        omforge.convert(model, "m.omf", eval=images, metric=interrupt, report="m.json", threads=1)
    interrupted.set()
    for thread in threading.enumerate():
        if thread.name.startswith("omforge"):
            thread.join()
    assert len(calls) == 2  # The first sample, for the float model and for the container.
    assert list(model.parent.iterdir()) == [model]


def test_signal_handlers_are_left_alone(model, images):
    def dispositions():
        lines = Path("/proc/thread-self/status").read_text().splitlines()
        # The C library takes two signals above 31 when a process starts its first thread.
        return [int(line.split()[1], 16) % 2**31 for line in lines if line.startswith(("SigBlk", "SigIgn", "SigCgt"))]

    before = dispositions()
    omforge.convert(model, "m.omf", quant="int8", calib=images)
    omforge.batch(".", output_dir="out")
    assert dispositions() == before


def test_memory_is_flat_from_100_to_1000_samples():
    script = """
import onnx, resource
text = "g (float[1, 1, 256, 256] x) => (float[1, 1, 1, 1] y) {{ y = GlobalAveragePool(x) }}"
model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + text)
omforge.convert(model, "m.omf", quant="int8", calib=noise({0}, 256), eval=noise({0}, 256))
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
    few, many = (int(python(NOISE + script.format(count))) for count in (100, 1000))
    further_samples_kib = 900 * 256
    assert many - few < further_samples_kib / 10


def test_a_terminal_sees_progress_and_a_pipe_does_not(model):
    script = f"""{NOISE}
import time
omforge.convert("fashion.onnx", eval=noise(8), threads=1, metric=lambda *_: time.sleep(0.1) or 1)
"""
    screen, terminal = pty.openpty()
    subprocess.run(
        [sys.executable, "-c", script],
        stderr=terminal,
        check=True,
        env=os.environ | {"TQDM_NCOLS": "80", "TQDM_NROWS": "24"},
    )
    assert b"checking the container" in os.read(screen, 1 << 16)
    assert b"checking" not in subprocess.run([sys.executable, "-c", script], capture_output=True).stderr


def test_the_package_needs_neither_torch_nor_onnx(model):
    script = (
        NOISE
        + "import sys\nomforge.convert('fashion.onnx', calib=noise(2))\nprint({'torch', 'onnx'} & set(sys.modules))"
    )
    assert python(script) == "set()\n"


@pytest.mark.parametrize("order", ["omforge, torch, onnx, onnxruntime", "onnxruntime, onnx, torch, omforge"])
def test_it_shares_a_process_with_other_users_of_protobuf(order, model):
    pytest.importorskip("torch")
    script = f"""
import {order}
omforge.convert(onnx.load("fashion.onnx"), "m.omf")
omforge.export("m.omf", "m.onnx", format="onnx")
onnx.checker.check_model("m.onnx")
picture = torch.ones(1, 1, 28, 28)
[ours] = omforge.load("m.omf").run(picture).values()
session = onnxruntime.InferenceSession("m.onnx")
print(abs(session.run(None, {{session.get_inputs()[0].name: picture.numpy()}})[0] - ours).max())
"""
    assert float(python(script)) < 1e-4
