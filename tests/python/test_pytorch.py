import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import omforge

torch = pytest.importorskip("torch")
nn = torch.nn
COMMAND = [sys.executable, "-m", "omforge"]


@pytest.fixture
def network():
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Dropout(), nn.Linear(8 * 6 * 6, 5)]
    return nn.Sequential(*layers).eval()


@pytest.fixture
def dataset(network):
    inputs = torch.randn(20, 3, 8, 8)
    return torch.utils.data.TensorDataset(inputs, network(inputs).argmax(1))


def assert_runs_like(module, inputs, container="m.omf"):
    ours = omforge.load(container).run(inputs)["output"]
    np.testing.assert_allclose(ours, module(inputs).detach(), atol=1e-5)


@pytest.mark.parametrize("batch_size", [None, 8])
def test_a_module_converts_with_a_dataset_or_a_loader(batch_size, network, dataset):
    samples = torch.utils.data.DataLoader(dataset, batch_size) if batch_size else dataset
    report = omforge.convert(network, "m.omf", soc="npu310", quant="int8", calib=samples, min_agreement=0.9)
    assert report["compute"]["int8_share"] > 0.9
    assert report["task"]["metric"]["before"] == 1 and report["task"]["labelled_samples"] == 20


def test_training_mode_is_noticed_and_left_as_it_was(network, dataset):
    network.train()[1].eval()
    with pytest.warns(UserWarning, match="training mode"):
        omforge.convert(network, "m.omf", example_inputs=torch.rand(1, 3, 8, 8))
    assert network[4].training and not network[1].training
    with pytest.raises(omforge.ExportError, match="training mode"):
        omforge.convert(torch.export.export(network, (torch.rand(1, 3, 8, 8),)), "other.omf")
    assert_runs_like(network.eval(), dataset.tensors[0])


def test_an_export_that_computes_something_else_is_caught():
    class TwoFaced(nn.Module):
        def forward(self, x):
            return 2 * x if torch.onnx.is_in_onnx_export() else 3 * x

    with pytest.raises(omforge.ExportError, match="does not compute what the model does"):
        omforge.convert(TwoFaced().eval(), "m.omf", calib=torch.randn(4, 16))
    assert not Path("m.omf").exists()


def test_dicts_name_the_inputs_and_the_outputs():
    class Masked(nn.Module):
        def forward(self, values=None, unused=None, mask=None, labels=None):
            return {"sum": (values * mask).sum(1), "doubled": 2 * values}

    batch = {"mask": torch.tensor([[1, 0, 1]] * 2), "values": torch.rand(2, 3)}
    omforge.convert(Masked().eval(), "m.omf", eval=[batch])
    ours = omforge.load("m.omf").run(batch)
    for name, expected in Masked()(**batch).items():
        np.testing.assert_allclose(ours[name], expected, atol=1e-6)


def test_a_transformers_model_takes_what_its_tokenizer_gives():
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    bert = transformers.BertModel(transformers.BertConfig(vocab_size=50, **sizes)).eval()
    batch = transformers.BatchEncoding(
        {"input_ids": torch.randint(50, (2, 6)), "attention_mask": torch.ones(2, 6).long()}
    )
    omforge.convert(bert, "m.omf", eval=batch)
    ours = omforge.load("m.omf").run(batch)
    for name, expected in bert(**batch).items():
        np.testing.assert_allclose(ours[name], expected.detach(), atol=1e-4)


def test_an_exported_program_keeps_its_open_dimension():
    module = nn.Linear(4, 2).eval()
    program = torch.export.export(module, (torch.rand(1, 5, 4),), dynamic_shapes=({1: torch.export.Dim("n", max=64)},))
    omforge.convert(program, "m.omf", input_shape="input:1,2..64,4")
    assert_runs_like(module, torch.rand(1, 9, 4))


def test_files_alone_cannot_stand_for_an_example(network):
    with pytest.raises(omforge.UsageError, match="example_inputs"):
        omforge.convert(network, "m.omf", calib=".")


def test_the_command_takes_a_pt2_file(network, dataset):
    torch.export.save(torch.export.export(network, (torch.rand(1, 3, 8, 8),)), "net.pt2")
    Path("net.omforge.json").write_text('{"model-version": 7}')
    done = subprocess.run([*COMMAND, "convert", "net.pt2"], capture_output=True, text=True, check=True)
    assert "can run code" in done.stderr
    assert omforge.inspect("net.omf")["container"]["model_version"] == 7
    assert_runs_like(network, dataset.tensors[0], "net.omf")


def test_the_advice_for_a_pt_file_works(network, dataset):
    torch.save(network, "model.pt")
    refused = subprocess.run([*COMMAND, "convert", "model.pt"], capture_output=True, text=True)
    assert refused.returncode == 1
    advice = [line.strip() for line in refused.stderr.splitlines()[-2:]]
    exec("\n".join(advice), {"torch": torch, "omforge": omforge, "samples": dataset})
    assert omforge.inspect("model.omf")["quantization"] == "int8"
