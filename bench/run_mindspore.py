"""Runs a .ms file in MindSpore Lite, replacing each .npz of inputs with one of outputs. It has to suit Python 3.7."""

import sys

import mindspore_lite
import numpy as np


def main() -> None:
    context = mindspore_lite.Context()
    context.target = ["cpu"]
    context.cpu.thread_num = 1
    model = mindspore_lite.Model()
    model.build_from_file(sys.argv[1], mindspore_lite.ModelType.MINDIR_LITE, context)
    for path in sys.argv[2:]:
        sample = dict(np.load(path))
        inputs = model.get_inputs()
        for tensor in inputs:
            tensor.set_data_from_numpy(np.ascontiguousarray(sample[tensor.name]))
        np.savez(path, *(output.get_data_to_numpy() for output in model.predict(inputs)))


if __name__ == "__main__":
    main()
