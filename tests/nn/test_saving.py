import errno
import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch

import nn


def build(m=nn, outputs=2):
    return m.Sequential(m.Conv2d(1, 2, 2), m.ReLU(), m.Linear(3, outputs))


def weights(model):
    return {key: array.tolist() for key, array in model.state_dict().items()}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "权重 1.safetensors"


@pytest.mark.parametrize("make", [build, lambda: nn.Neuron(2), lambda: nn.LSTMCell(2, 2)])
def test_weights_come_back_exactly(make, path):
    model, twin = make(), make()
    nn.save(model, path)
    nn.load(twin, str(path))
    assert weights(twin) == weights(model)


def test_a_version_1_file_keeps_opening():
    model = nn.MLP(2, [2, 1])
    nn.load(model, Path(__file__).parent / "data" / "xor-v1.safetensors")
    assert [model(x).data for x in ([0, 0], [0, 1], [1, 0], [1, 1])] == [0, 1, 1, 0]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_files_go_to_and_from_pytorch(dtype, path):
    ours, theirs, back = build(), build(torch.nn).to(dtype), build(torch.nn).to(dtype)
    safetensors.torch.save_file(theirs.state_dict(), path)
    nn.load(ours, path)
    nn.save(ours, path)
    back.load_state_dict(safetensors.torch.load_file(path))
    assert weights(ours) == weights(theirs) == weights(back)


def write(path, metadata=None, **changes):
    safetensors.numpy.save_file(build().state_dict() | changes, path, metadata)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda p: p.write_bytes(p.read_bytes()[:-5]), "cut off"),
        (lambda p: p.write_bytes(b""), "cut off"),
        (lambda p: p.write_text("x,y\n1,2\n3,4\n"), "not a safetensors file"),
        (lambda p: torch.save({}, p), "torch.save"),
        (lambda p: write(p, {"stepgrad_format": "2"}), "format version 2"),
        (lambda p: write(p, extra=np.zeros(1)), "'extra' is not in the model"),
        (lambda p: write(p, extra=np.zeros(1, np.int64)), "holds I64"),
        (lambda p: nn.save(build(outputs=5), p), r"'2.weight' has shape \(5, 3\).*\(2, 3\)"),
        (lambda p: nn.save(build()[:1], p), "'2.weight' is missing"),
    ],
)
def test_a_wrong_file_is_refused_and_changes_nothing(spoil, message, path):
    nn.save(build(), path)
    spoil(path)
    model = build()
    before = weights(model)
    with pytest.raises(ValueError, match=message):
        nn.load(model, path)
    assert weights(model) == before


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    nn.save(build(), path)
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=f"No space.*{path.name}"):
        nn.save(build(), path)
    assert list(path.parent.iterdir()) == [path] and path.read_bytes() == before


@pytest.mark.skipif(os.name != "posix", reason="file modes")
def test_a_file_keeps_its_mode(path):
    path.touch(0o600)
    nn.save(build(), path)
    assert path.stat().st_mode & 0o777 == 0o600 and path.stat().st_size


def test_a_read_only_file_is_refused(path):
    path.touch(0o444)
    with pytest.raises(PermissionError, match=path.name):
        nn.save(build(), path)
    assert list(path.parent.iterdir()) == [path] and not path.stat().st_size
