"""`.ci/python` runs these on the package in the build folder, and `.ci/wheel` on the wheel, with PyTorch too."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

FASHION = Path(__file__).parents[2] / "samples/fashion"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pictures(split):
    return sorted((FASHION / split).rglob("*.png"))


def normalized(path):
    config = json.loads((FASHION / "model.omforge.json").read_text())
    return ((np.asarray(Image.open(path), np.float32) - config["mean"][0]) / config["std"][0])[None]


@pytest.fixture
def model(tmp_path):
    """The sample classifier, away from its config."""
    path = tmp_path / "fashion.onnx"
    path.write_bytes((FASHION / "model.onnx").read_bytes())
    return path


@pytest.fixture(scope="session")
def images():
    return np.stack([normalized(path) for path in pictures("eval")])


@pytest.fixture(scope="session")
def classes():
    names = (FASHION / "classes.txt").read_text().splitlines()
    return np.array([names.index(path.parent.name) for path in pictures("eval")])
