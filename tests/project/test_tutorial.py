"""The tutorial's own code and commands, on a small model."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support.paths import ROOT

PAGE = (ROOT / "docs/tutorial.md").read_text("utf-8")
SMALL_MODEL = """
import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(
    nn.MaxPool2d(7), nn.Conv2d(3, 8, 3, 2), nn.BatchNorm2d(8), nn.ReLU(),
    nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 3),
)
"""


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.S)


@pytest.mark.emulator
@pytest.mark.usefixtures("board")
def test_each_step_works(tmp_path):
    pytest.importorskip("torch", reason="needs PyTorch: make torch")
    _, export = blocks("python")
    subprocess.run([sys.executable, "-c", SMALL_MODEL + export], cwd=tmp_path, check=True)
    (tmp_path / "pictures").mkdir()
    colours = np.random.default_rng(0).integers(0, 256, (25, 2, 2, 3), np.uint8)
    for name, pixels in zip(["cat", *(f"pictures/{n}" for n in range(24))], colours, strict=True):
        Image.fromarray(pixels).save(tmp_path / f"{name}.jpg")
    (tmp_path / "labels.txt").write_text("cat\ndog\nbird\n")

    commands = re.findall(r"^\$ (.*)", "".join(blocks("console")), re.M)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    script = ["sh", "-ec", "; echo @@; ".join(commands)]
    printed = subprocess.check_output(script, cwd=tmp_path, env=environment, text=True)
    _, in_float, inspect, quantize, here, profile, compare, on_board = printed.split("@@\n")
    assert in_float.split()[2::3] == here.split()[2::3]
    assert "Rough estimate, which `vx profile` refines" in inspect
    assert "100.0% in uint8.\nIt takes an estimated" in quantize
    assert "On imx8mp, every output passes" in quantize
    assert "Estimate for imx8mp" in profile
    assert "every layer is within 1 step(s) of driver" in compare
    assert on_board == here
