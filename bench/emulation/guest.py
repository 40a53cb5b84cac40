"""What runs on the emulated core: for each file, one inference to warm up and one between two marks of the profiler.

    guest.py LIBRARY FILE...

Inputs are zeros, since the kernels do not branch on their data. Prints the address of the library's omf_version.
"""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable
from typing import Any


class TensorInfo(ctypes.Structure):
    """The start of omf_tensor_info."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("type", ctypes.c_int),
        ("rank", ctypes.c_size_t),
        ("dims", ctypes.c_void_p),
        ("bytes", ctypes.c_size_t),
    )


def load_container(runtime: Any, path: str) -> Callable[[], object]:
    runtime.omf_last_error.restype = ctypes.c_char_p
    runtime.omf_model_input.restype = ctypes.POINTER(TensorInfo)
    model, session, size = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t

    def call(function: Any, *arguments: object) -> None:
        if function(*arguments) != 0:
            sys.exit(f"{path}: {runtime.omf_last_error().decode()}")

    call(runtime.omf_model_load, os.fsencode(path), None, ctypes.byref(model))
    call(runtime.omf_session_create, model, None, ctypes.byref(session))
    inputs: list[bytes] = []
    while info := runtime.omf_model_input(model, size(0), size(len(inputs))):
        inputs.append(bytes(info.contents.bytes))

    def infer() -> None:
        for index, zeros in enumerate(inputs):
            call(runtime.omf_session_set_input, session, size(index), zeros, size(len(zeros)))
        call(runtime.omf_session_run, session, ctypes.c_uint64(0))

    return infer


def load_onnx(path: str) -> Callable[[], object]:
    """The inputs come from PATH.npz, since the model may leave their shapes open."""
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options)
    inputs = {name: np.zeros_like(value) for name, value in np.load(f"{path}.npz").items()}
    return lambda: session.run(None, inputs)


def load_tflite(path: str) -> Callable[[], object]:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(path, num_threads=1)
    interpreter.allocate_tensors()
    return lambda: interpreter.invoke()


def mark() -> None:
    os.sched_get_priority_min(os.SCHED_OTHER)


def main() -> None:
    runtime = ctypes.CDLL(sys.argv[1])
    print(ctypes.cast(runtime.omf_version, ctypes.c_void_p).value)
    for path in sys.argv[2:]:
        if path.endswith(".omf"):
            infer = load_container(runtime, path)
        else:
            infer = load_onnx(path) if path.endswith(".onnx") else load_tflite(path)
        infer()
        mark()
        infer()
        mark()


if __name__ == "__main__":
    main()
